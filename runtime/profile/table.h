/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A set of byte strings, numbered in the order that they were added. It has no lock. */
#ifndef NPUQ_PROFILE_TABLE_H
#define NPUQ_PROFILE_TABLE_H

#include <npuq/names.h>

#include "common/arena.h"

/* All zeros is empty. */
struct npuq_table {
	struct npuq_arena arena;
	struct npuq_growbuf entries;
	/* Open addressing. Each is a hash above one more than an index, or 0. */
	struct npuq_growbuf slots;
	uint32_t mask;
};

/*
 * The entry that has @text, which is new unless its index is below the count before the call. Its
 * text is aligned for a struct, and its id is the caller's to use. Null, with the error set.
 */
struct npuq_name *npuq_table_add(struct npuq_table *table, struct npuq_text text);
struct npuq_name *npuq_table_find(const struct npuq_table *table, struct npuq_text text);
/* Saves growing step by step. */
int npuq_table_reserve(struct npuq_table *table, uint32_t more);
/* Starts to fetch what adding @text will read. */
void npuq_table_prefetch(const struct npuq_table *table, struct npuq_text text);
void npuq_table_free(struct npuq_table *table);

/* An object's bytes, which must not include padding. */
#define npuq_key(object) ((struct npuq_text){ (const char *)&(object), sizeof(object) })

static inline uint32_t npuq_table_count(const struct npuq_table *table)
{
	return table->entries.size / sizeof(struct npuq_name *);
}

static inline struct npuq_name *npuq_table_at(const struct npuq_table *table, uint32_t index)
{
	return ((struct npuq_name **)table->entries.data)[index];
}

#endif
