/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A hash table from strings of bytes to numbers, without a lock. It is filled in one of two ways:
 * by adding keys, which may repeat, and then linking them; or by interning each key once.
 */
#ifndef NPUQ_COMMON_TABLE_H
#define NPUQ_COMMON_TABLE_H

#include <npuq/base.h>

#include "common/arena.h"

struct npuq_table_entry {
	struct npuq_text key;
	uint32_t value;
	union {
		/* Until it is linked. */
		uint32_t hash;
		/* The entries that have one hash form a ring, in the order added. */
		uint32_t next;
	};
};

/* Open addressing, with one slot for each ring. */
struct npuq_table_slot {
	uint32_t hash;
	/* One more than the index of the ring's last entry, or 0. */
	uint32_t end;
};

/* All zeros is empty. */
struct npuq_table {
	array_of(struct npuq_table_entry) entries;
	array_of(struct npuq_table_slot) slots;
	size_t linked;
	struct npuq_arena copies;
	/* How many zeroed bytes, for the owner's use, interning leaves before each copy. */
	size_t headroom;
};

/* An object's bytes, which must not include padding. */
#define npuq_key(object) ((struct npuq_text){ (const char *)&(object), sizeof(object) })

/* @key is not copied, and is not found until the next npuq_table_link(). */
int npuq_table_add(struct npuq_table *table, struct npuq_text key, uint32_t value);
int npuq_table_link(struct npuq_table *table);

/*
 * The entry that has @key, valid until the next is made; or null, with the error set. A new one has
 * its own index as its value, and a terminated copy of @key that is aligned for a struct.
 */
struct npuq_table_entry *npuq_table_intern(struct npuq_table *table, struct npuq_text key);

/* The entry with @key that was added after @entry, or the first if that is null; or null. */
const struct npuq_table_entry *npuq_table_next(const struct npuq_table *table, struct npuq_text key,
					       const struct npuq_table_entry *entry);

/*
 * Stores the first @room values of @key in the order added, and returns how many it stored. A value
 * added twice in a row counts once.
 */
size_t npuq_table_find(const struct npuq_table *table, struct npuq_text key, uint32_t *values,
		       size_t room);

/* Saves growing step by step. */
int npuq_table_reserve(struct npuq_table *table, size_t more);
/* Starts to fetch what interning @key will read. */
void npuq_table_prefetch(const struct npuq_table *table, struct npuq_text key);
void npuq_table_free(struct npuq_table *table);

#endif
