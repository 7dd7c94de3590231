// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include "common/error.h"
#include "common/text.h"
#include "profile/names.h"

#define HIGH_FACTOR 29U
#define LOW_FACTOR 131U
#define NODES_AHEAD 8

/* Four digits at once, since each step has to wait for the last one's product. */
static uint32_t add_four(uint32_t sum, const uint8_t *digits, uint32_t base)
{
	uint32_t square = base * base;

	return sum * (square * square) +
	       ((digits[0] * base + digits[1]) * square + digits[2] * base + digits[3]);
}

uint64_t npuq_name_id(struct npuq_text text)
{
	const uint8_t *bytes = (const uint8_t *)text.data;
	uint32_t high = 0, low = 0;
	size_t i = 0;

	if (!bytes || !text.length)
		return NPUQ_NO_NAME;
	for (; i + 4 <= text.length; i += 4) {
		high = add_four(high, bytes + i, HIGH_FACTOR);
		low = add_four(low, bytes + i, LOW_FACTOR);
	}
	for (; i < text.length; i++) {
		high = high * HIGH_FACTOR + bytes[i];
		low = low * LOW_FACTOR + bytes[i];
	}
	return (uint64_t)high << 32 | low;
}

struct npuq_text npuq_name_origin(struct npuq_text name)
{
	const struct npuq_text markers[] = { NPUQ_TEXT("_MemSet"), NPUQ_TEXT("_AtomicClean") };
	size_t end = name.length;

	/* The compiler numbers them when an operator has several. */
	while (end && (isdigit((unsigned char)name.data[end - 1]) || name.data[end - 1] == '_'))
		end--;
	for (size_t i = 0; i < ARRAY_SIZE(markers); i++) {
		size_t length = markers[i].length;

		if (end > length && !memcmp(name.data + end - length, markers[i].data, length))
			return (struct npuq_text){ name.data, end - length };
	}
	return (struct npuq_text){};
}

int npuq_names_create(struct npuq_names **out)
{
	struct npuq_names *names = calloc(1, sizeof(*names));

	if (!names)
		return npuq_fail_nomem();
	pthread_mutex_init(&names->lock, NULL);
	names->table.headroom = sizeof(struct npuq_name);
	*out = names;
	return 0;
}

void npuq_names_destroy(struct npuq_names *names)
{
	if (!names)
		return;
	npuq_table_free(&names->table);
	npuq_table_free(&names->ids);
	free(names);
}

const struct npuq_name *npuq_names_add(struct npuq_names *names, struct npuq_text text,
				       const uint64_t *id)
{
	uint32_t count = names->table.entries.count;
	const struct npuq_table_entry *entry = npuq_table_intern(&names->table, text);
	struct npuq_name *name = entry ? npuq_name_at(names, entry->value) : NULL;

	if (entry && entry->value == count)
		*name = (struct npuq_name){ id ? *id : npuq_name_id(text), entry->key, count };
	return name;
}

static int intern(struct npuq_names *names, struct npuq_text text, const struct npuq_name **out)
{
	const struct npuq_name *name = NULL;

	if (text.data && text.length) {
		name = npuq_names_add(names, text, NULL);
		if (!name)
			return -ENOMEM;
	}
	*out = name;
	return 0;
}

int npuq_names_intern(struct npuq_names *names, struct npuq_text text, const struct npuq_name **out)
{
	int ret;

	pthread_mutex_lock(&names->lock);
	ret = intern(names, text, out);
	pthread_mutex_unlock(&names->lock);
	return ret;
}

/* Left until a search, since most tables never have one. */
static int index_ids(struct npuq_names *names)
{
	for (uint32_t i = names->ids.entries.count; i < names->table.entries.count; i++)
		if (npuq_table_add(&names->ids, npuq_key(npuq_name_at(names, i)->id), i))
			return -ENOMEM;
	return npuq_table_link(&names->ids);
}

int npuq_names_find(struct npuq_names *names, uint64_t id, const struct npuq_name **found,
		    unsigned int room)
{
	const struct npuq_table_entry *entry = NULL;
	unsigned int count = 0;
	int ret;

	pthread_mutex_lock(&names->lock);
	ret = index_ids(names);
	while (!ret && count < room && (entry = npuq_table_next(&names->ids, npuq_key(id), entry)))
		found[count++] = npuq_name_at(names, entry->value);
	pthread_mutex_unlock(&names->lock);
	return ret ? ret : (int)count;
}

/* In CANN's order, which is that of the dictionary. */
static int intern_node(struct npuq_names *names, struct npuq_node_text node,
		       struct npuq_node_names *row)
{
	if (!node.name.data || !node.name.length)
		node.name = node.type = NPUQ_TEXT(NPUQ_UNKNOWN_NAME);
	row->owner = NPUQ_NO_OP;
	if (intern(names, node.kernel_type, &row->kernel_type) ||
	    intern(names, npuq_name_origin(node.name), &row->origin) ||
	    intern(names, node.type, &row->type))
		return -ENOMEM;
	return intern(names, node.name, &row->name);
}

/* An owner may come before or after the node that clears its memory. */
static int find_owners(const struct npuq_names *names, struct npuq_node_names *rows, uint32_t count)
{
	/* By a name's index: one more than the first row that has it. */
	uint32_t *first_row = calloc(names->table.entries.count + 1, sizeof(*first_row));

	_Static_assert(NPUQ_NO_OP == 0U - 1, "a name without a row leaves no owner");
	if (!first_row)
		return npuq_fail_nomem();
	for (uint32_t row = count; row--;)
		first_row[rows[row].name->index] = row + 1;
	for (uint32_t row = 0; row < count; row++)
		if (rows[row].origin)
			rows[row].owner = first_row[rows[row].origin->index] - 1;
	free(first_row);
	return 0;
}

int npuq_names_intern_nodes(struct npuq_names *names, const struct npuq_node_text *nodes,
			    uint32_t count, struct npuq_node_names *rows)
{
	int ret;

	pthread_mutex_lock(&names->lock);
	ret = npuq_table_reserve(&names->table, count);
	for (uint32_t index = 0; !ret && index < count; index++) {
		if (count - index > NODES_AHEAD && nodes[index + NODES_AHEAD].name.data)
			npuq_table_prefetch(&names->table, nodes[index + NODES_AHEAD].name);
		ret = intern_node(names, nodes[index], &rows[index]);
	}
	if (!ret)
		ret = find_owners(names, rows, count);
	pthread_mutex_unlock(&names->lock);
	return ret;
}

int npuq_names_intern_dbg(struct npuq_names *names, const struct npuq_dbg *dbg,
			  struct npuq_node_names *rows)
{
	uint32_t count = npuq_dbg_op_count(dbg);
	struct npuq_node_text *nodes = calloc(count + 1ULL, sizeof(*nodes));
	int ret = nodes ? 0 : npuq_fail_nomem();

	for (uint32_t index = 0; !ret && index < count; index++) {
		struct npuq_dbg_op *op;

		ret = npuq_dbg_op_read(dbg, index, &op);
		if (ret)
			break;
		nodes[index] = (struct npuq_node_text){ op->name, op->type };
		npuq_dbg_op_free(op);
	}
	if (!ret)
		ret = npuq_names_intern_nodes(names, nodes, count, rows);
	free(nodes);
	return ret;
}
