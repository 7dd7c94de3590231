// SPDX-License-Identifier: GPL-2.0-only OR MIT
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/error.h"
#include "common/table.h"
#include "common/text.h"

#define FIRST_SLOTS 128
#define MAX_ENTRIES (1U << 31)
#define LINKS_AHEAD 16

/* Not CANN's id of a name, whose collisions are easily had in any number. */
static uint32_t hash_of(struct npuq_text key)
{
	return XXH3_64bits(key.data, key.length);
}

static struct npuq_table_slot *slot_at(const struct npuq_table *table, uint32_t at)
{
	return &table->slots.items[at & (table->slots.count - 1)];
}

/* The slot that has @hash, or else the empty one where it belongs. */
static inline struct npuq_table_slot *slot_for(const struct npuq_table *table, uint32_t hash)
{
	uint32_t at = hash;

	while (slot_at(table, at)->end && slot_at(table, at)->hash != hash)
		at++;
	return slot_at(table, at);
}

/* The entry after @entry, or the first if that is null, that has @key in the ring of @slot. */
static inline struct npuq_table_entry *next_match(const struct npuq_table *table,
						  struct npuq_table_slot slot, struct npuq_text key,
						  const struct npuq_table_entry *entry)
{
	const struct npuq_table_entry *last = slot.end ? &table->entries.items[slot.end - 1] : NULL;

	while (entry != last) {
		struct npuq_table_entry *next = &table->entries.items[(entry ?: last)->next];

		if (text_equal(next->key, key))
			return next;
		entry = next;
	}
	return NULL;
}

/* Makes the entry at @index the last of the ring of @slot. */
static inline void link_entry(struct npuq_table_entry *entries, uint32_t index,
			      struct npuq_table_slot *slot)
{
	uint32_t end = slot->end;

	*slot = (struct npuq_table_slot){ entries[index].hash, index + 1 };
	entries[index].next = index;
	if (end) {
		entries[index].next = entries[end - 1].next;
		entries[end - 1].next = index;
	}
}

static int grow_slots(struct npuq_table *table, size_t entry_count)
{
	struct npuq_table grown = {};
	size_t count = FIRST_SLOTS;

	if (entry_count > MAX_ENTRIES)
		return npuq_fail(-ENOMEM, "a table has at most %u names", MAX_ENTRIES);
	while (count / 2 < entry_count)
		count *= 2;
	if (array_reserve(&grown.slots, count))
		return -ENOMEM;
	memset(grown.slots.items, 0, count * sizeof(*grown.slots.items));
	grown.slots.count = count;
	for (size_t i = 0; i < table->slots.count; i++)
		if (table->slots.items[i].end)
			*slot_for(&grown, table->slots.items[i].hash) = table->slots.items[i];
	array_free(&table->slots);
	table->slots = grown.slots;
	return 0;
}

int npuq_table_reserve(struct npuq_table *table, size_t more)
{
	size_t wanted = table->entries.count + more;

	if (wanted > table->slots.count / 2 && grow_slots(table, wanted))
		return -ENOMEM;
	return array_reserve(&table->entries, more);
}

int npuq_table_add(struct npuq_table *table, struct npuq_text key, uint32_t value)
{
	struct npuq_table_entry entry = { key, value, .hash = hash_of(key) };

	return array_push(&table->entries, entry);
}

/* Linking many at once compares no keys, and lets the cache misses overlap. */
int npuq_table_link(struct npuq_table *table)
{
	struct npuq_table_entry *entries = table->entries.items;
	size_t count = table->entries.count;

	if (npuq_table_reserve(table, 0))
		return -ENOMEM;
	for (size_t i = table->linked; i < count; i++) {
		if (i + LINKS_AHEAD < count)
			prefetch(slot_at(table, entries[i + LINKS_AHEAD].hash));
		link_entry(entries, i, slot_for(table, entries[i].hash));
	}
	table->linked = count;
	return 0;
}

struct npuq_table_entry *npuq_table_intern(struct npuq_table *table, struct npuq_text key)
{
	uint32_t hash = hash_of(key), index = table->entries.count;
	struct npuq_table_entry *entry;
	struct npuq_table_slot *slot;
	char *copy;

	if (npuq_table_reserve(table, 1))
		return NULL;
	slot = slot_for(table, hash);
	entry = next_match(table, *slot, key, NULL);
	if (entry)
		return entry;
	copy = npuq_arena_alloc(&table->copies, 1, table->headroom + key.length + 1);
	if (!copy)
		return NULL;
	key.data = memcpy(copy + table->headroom, key.data ?: "", key.length);
	entry = &table->entries.items[table->entries.count++];
	*entry = (struct npuq_table_entry){ key, index, .hash = hash };
	link_entry(table->entries.items, table->linked++, slot);
	return entry;
}

const struct npuq_table_entry *npuq_table_next(const struct npuq_table *table, struct npuq_text key,
					       const struct npuq_table_entry *entry)
{
	return table->linked ? next_match(table, *slot_for(table, hash_of(key)), key, entry) : NULL;
}

size_t npuq_table_find(const struct npuq_table *table, struct npuq_text key, uint32_t *values,
		       size_t room)
{
	struct npuq_table_entry *entry = NULL;
	struct npuq_table_slot slot;
	size_t found = 0;

	if (!table->linked)
		return 0;
	slot = *slot_for(table, hash_of(key));
	while (found < room && (entry = next_match(table, slot, key, entry)))
		if (!found || values[found - 1] != entry->value)
			values[found++] = entry->value;
	return found;
}

void npuq_table_prefetch(const struct npuq_table *table, struct npuq_text key)
{
	if (table->slots.count)
		prefetch(slot_at(table, hash_of(key)));
}

void npuq_table_free(struct npuq_table *table)
{
	array_free(&table->entries);
	array_free(&table->slots);
	npuq_arena_free(&table->copies);
	table->linked = 0;
}
