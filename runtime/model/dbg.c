// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Open debug info: checked once from end to end, and indexed on the way. */
#include <stdlib.h>

#include "common/error.h"
#include "common/table.h"
#include "common/text.h"
#include "model/dbg.h"
#include "model/decode.h"

struct npuq_dbg {
	struct npuq_bytes file;
	struct npuq_text model_name;
	struct dbg_list operators;
	/* Where each operator starts in the table. */
	array_of(uint32_t) starts;
	struct npuq_table by_ids;
	struct npuq_table by_name;
	struct npuq_table by_original;
	bool dynamic;
	/* Where the file lives, unless the caller keeps it. */
	struct npuq_bytes mapping;
	npuq_byte_array buffer;
};

static int index_op(struct npuq_dbg *dbg, uint32_t index, struct dbg_range *table,
		    npuq_byte_array *space)
{
	const struct dbg_ids *ids = (const struct dbg_ids *)(dbg->file.data + table->start);
	struct dbg_outline outline;
	struct npuq_dbg_op *op = &outline.op;

	dbg->starts.items[index] = table->start - dbg->operators.entries.start;
	if (npuq_dbg_decode_outline(dbg->file.data, table, &outline))
		return -EBADMSG;
	if (array_reserve(space, outline.list_size))
		return -ENOMEM;
	if (npuq_dbg_decode_lists(dbg->file.data, &outline, op, space->items))
		return -EBADMSG;
	if (npuq_table_add(&dbg->by_ids, npuq_key(*ids), index) ||
	    npuq_table_add(&dbg->by_name, op->name, index))
		return -ENOMEM;
	for (size_t i = 0; i < op->original_name_count; i++)
		if (npuq_table_add(&dbg->by_original, op->original_names[i], index))
			return -ENOMEM;
	return 0;
}

static int index_file(struct npuq_dbg *dbg)
{
	npuq_byte_array space = {};
	struct dbg_range table;
	int ret;

	ret = npuq_dbg_decode_file(dbg->file, &dbg->model_name, &dbg->operators);
	if (ret)
		return ret;
	if (array_reserve(&dbg->starts, dbg->operators.count) ||
	    npuq_table_reserve(&dbg->by_ids, dbg->operators.count) ||
	    npuq_table_reserve(&dbg->by_name, dbg->operators.count))
		return -ENOMEM;
	table = dbg->operators.entries;
	for (uint32_t i = 0; !ret && i < dbg->operators.count; i++)
		ret = index_op(dbg, i, &table, &space);
	array_free(&space);
	if (!ret)
		ret = npuq_dbg_decode_end(table, "operators");
	if (!ret && (npuq_table_link(&dbg->by_ids) || npuq_table_link(&dbg->by_name) ||
		     npuq_table_link(&dbg->by_original)))
		return -ENOMEM;
	return ret;
}

int npuq_dbg_open_bytes(struct npuq_bytes bytes, struct npuq_dbg **out)
{
	struct npuq_dbg *dbg = calloc(1, sizeof(*dbg));
	int ret;

	if (!dbg)
		return npuq_fail_nomem();
	dbg->file = bytes;
	ret = index_file(dbg);
	if (ret)
		npuq_dbg_close(dbg);
	else
		*out = dbg;
	return ret;
}

int npuq_dbg_adopt_buffer(npuq_byte_array buffer, struct npuq_dbg **out)
{
	int ret = npuq_dbg_open_bytes((struct npuq_bytes){ buffer.items, buffer.count }, out);

	if (ret)
		array_free(&buffer);
	else
		(*out)->buffer = buffer;
	return ret;
}

int npuq_dbg_adopt_mapping(struct npuq_bytes mapping, struct npuq_dbg **out)
{
	int ret = npuq_dbg_open_bytes(mapping, out);

	if (ret)
		npuq_file_unmap(&mapping);
	else
		(*out)->mapping = mapping;
	return ret;
}

int npuq_dbg_open(const char *path, struct npuq_dbg **out)
{
	struct npuq_bytes mapping;
	int ret;

	ret = npuq_file_map(path, &mapping);
	if (ret)
		return ret;
	ret = npuq_dbg_adopt_mapping(mapping, out);
	return ret ? npuq_fail_in(ret, path) : 0;
}

void npuq_dbg_close(struct npuq_dbg *dbg)
{
	if (!dbg)
		return;
	npuq_table_free(&dbg->by_original);
	npuq_table_free(&dbg->by_name);
	npuq_table_free(&dbg->by_ids);
	array_free(&dbg->starts);
	array_free(&dbg->buffer);
	npuq_file_unmap(&dbg->mapping);
	free(dbg);
}

struct npuq_bytes npuq_dbg_bytes(const struct npuq_dbg *dbg)
{
	return dbg->file;
}

struct npuq_text npuq_dbg_model_name(const struct npuq_dbg *dbg)
{
	return dbg->model_name;
}

void npuq_dbg_mark_dynamic(struct npuq_dbg *dbg)
{
	dbg->dynamic = true;
}

bool npuq_dbg_is_dynamic(const struct npuq_dbg *dbg)
{
	return dbg->dynamic;
}

uint32_t npuq_dbg_op_count(const struct npuq_dbg *dbg)
{
	return dbg->operators.count;
}

static struct dbg_range table_from(const struct npuq_dbg *dbg, uint32_t index)
{
	struct dbg_range table = dbg->operators.entries;

	table.start += dbg->starts.items[index];
	return table;
}

struct dbg_ids npuq_dbg_op_ids(const struct npuq_dbg *dbg, uint32_t index)
{
	return *(const struct dbg_ids *)(dbg->file.data + table_from(dbg, index).start);
}

int npuq_dbg_op_read(const struct npuq_dbg *dbg, uint32_t index, struct npuq_dbg_op **out)
{
	struct dbg_outline outline;
	struct npuq_dbg_op *op;
	struct dbg_range table;
	int ret;

	if (index >= dbg->operators.count)
		return npuq_fail(-ENOENT, "no operator %u: the model has %zu", index,
				 dbg->operators.count);
	table = table_from(dbg, index);
	ret = npuq_dbg_decode_outline(dbg->file.data, &table, &outline);
	if (ret)
		return ret;
	op = malloc(sizeof(*op) + outline.list_size);
	if (!op)
		return npuq_fail_nomem();
	*op = outline.op;
	ret = npuq_dbg_decode_lists(dbg->file.data, &outline, op, (uint8_t *)(op + 1));
	if (ret)
		free(op);
	else
		*out = op;
	return ret;
}

void npuq_dbg_op_free(struct npuq_dbg_op *op)
{
	free(op);
}

uint32_t npuq_dbg_find_task(const struct npuq_dbg *dbg, uint32_t stream, uint32_t task)
{
	const struct dbg_ids ids = { .task = task, .stream = stream };
	uint32_t op = NPUQ_NO_OP;

	npuq_table_find(&dbg->by_ids, npuq_key(ids), &op, 1);
	return op;
}

size_t npuq_dbg_find_name(const struct npuq_dbg *dbg, const char *name, uint32_t *ops, size_t room)
{
	return npuq_table_find(&dbg->by_name, text_of(name), ops, room);
}

size_t npuq_dbg_find_original(const struct npuq_dbg *dbg, const char *name, uint32_t *ops,
			      size_t room)
{
	return npuq_table_find(&dbg->by_original, text_of(name), ops, room);
}

const char *npuq_task_type_name(enum npuq_task_type type)
{
	static const char *const names[] = {
		[NPUQ_TASK_AICORE] = "AICORE",	   [NPUQ_TASK_AICPU] = "AICPU",
		[NPUQ_TASK_DEBUG] = "DEBUG",	   [NPUQ_TASK_SDMA] = "SDMA",
		[NPUQ_TASK_FFTSPLUS] = "FFTSPLUS", [NPUQ_TASK_DSA] = "DSA",
	};

	return (size_t)type < ARRAY_SIZE(names) ? names[type] : NULL;
}

const char *npuq_address_type_name(enum npuq_address_type type)
{
	static const char *const names[] = {
		[NPUQ_ADDRESS_MODEL_IO] = "MODEL_IO",
		[NPUQ_ADDRESS_WEIGHT] = "WEIGHT",
		[NPUQ_ADDRESS_WORK] = "WORK",
	};

	return (size_t)type < ARRAY_SIZE(names) ? names[type] : NULL;
}
