// SPDX-License-Identifier: GPL-2.0-only OR MIT
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/error.h"
#include "common/text.h"
#include "profile/table.h"

#define FIRST_SLOTS 128
#define MAX_ENTRIES (1U << 31)

/* Not CANN's id, whose collisions are easily had in any number. */
static uint32_t hash_of(struct npuq_text text)
{
	return XXH3_64bits(text.data, text.length);
}

static uint64_t *slots_of(const struct npuq_table *table)
{
	return (uint64_t *)table->slots.data;
}

/* The slot that has @text, or else the empty one where it belongs. */
static uint64_t *slot_for(const struct npuq_table *table, struct npuq_text text, uint32_t hash)
{
	for (uint32_t at = hash;; at++) {
		uint64_t *slot = &slots_of(table)[at & table->mask];

		if (!*slot || (*slot >> 32 == hash &&
			       text_equal(npuq_table_at(table, (uint32_t)*slot - 1)->text, text)))
			return slot;
	}
}

int npuq_table_reserve(struct npuq_table *table, uint32_t more)
{
	size_t old_count = table->slots.size / sizeof(uint64_t), count = old_count ?: FIRST_SLOTS;
	size_t wanted = (size_t)npuq_table_count(table) + more;
	struct npuq_growbuf buffer = {};
	uint64_t *slots;

	if (wanted <= old_count / 2)
		return 0;
	if (wanted > MAX_ENTRIES)
		return npuq_fail(-ENOMEM, "a table has at most %u names", MAX_ENTRIES);
	while (count / 2 < wanted)
		count *= 2;
	slots = npuq_growbuf_append(&buffer, count * sizeof(*slots));
	if (!slots)
		return -ENOMEM;
	memset(slots, 0, buffer.size);
	for (size_t old = 0; old < old_count; old++) {
		uint64_t slot = slots_of(table)[old], at = slot >> 32;

		if (!slot)
			continue;
		while (slots[at & (count - 1)])
			at++;
		slots[at & (count - 1)] = slot;
	}
	npuq_growbuf_fini(&table->slots);
	table->slots = buffer;
	table->mask = count - 1;
	return 0;
}

struct npuq_name *npuq_table_add(struct npuq_table *table, struct npuq_text text)
{
	uint32_t hash = hash_of(text), count = npuq_table_count(table);
	struct npuq_name *entry, **listed;
	uint64_t *slot;

	if (npuq_table_reserve(table, 1))
		return NULL;
	slot = slot_for(table, text, hash);
	if (*slot)
		return npuq_table_at(table, (uint32_t)*slot - 1);
	entry = npuq_arena_alloc(&table->arena, 1, sizeof(*entry) + text.length + 1);
	listed = entry ? npuq_growbuf_append(&table->entries, sizeof(struct npuq_name *)) : NULL;
	if (!listed)
		return NULL;
	entry->text.data = memcpy(entry + 1, text.data ?: "", text.length);
	entry->text.length = text.length;
	entry->index = count;
	*listed = entry;
	*slot = (uint64_t)hash << 32 | (count + 1);
	return entry;
}

struct npuq_name *npuq_table_find(const struct npuq_table *table, struct npuq_text text)
{
	uint64_t slot = table->mask ? *slot_for(table, text, hash_of(text)) : 0;

	return slot ? npuq_table_at(table, (uint32_t)slot - 1) : NULL;
}

void npuq_table_prefetch(const struct npuq_table *table, struct npuq_text text)
{
	if (table->mask)
		__builtin_prefetch(&slots_of(table)[hash_of(text) & table->mask]);
}

void npuq_table_free(struct npuq_table *table)
{
	npuq_arena_free(&table->arena);
	npuq_growbuf_fini(&table->entries);
	npuq_growbuf_fini(&table->slots);
	table->mask = 0;
}
