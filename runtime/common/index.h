/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A hash table from bytes to numbers: filled, sealed once, then only read. */
#ifndef NPUQ_COMMON_INDEX_H
#define NPUQ_COMMON_INDEX_H

#include <npuq/model.h>

#include "common/growbuf.h"

/* All zeros is empty. */
struct npuq_index {
	struct npuq_growbuf entries;
	struct npuq_growbuf buckets;
	uint32_t mask;
};

/* @key is not copied, and may repeat. */
int npuq_index_add(struct npuq_index *index, struct npuq_text key, uint32_t value);
int npuq_index_seal(struct npuq_index *index);

/*
 * Stores the first @room values of @key in the order added, and returns how many it stored. A value
 * added twice in a row counts once.
 */
size_t npuq_index_find(const struct npuq_index *index, struct npuq_text key, uint32_t *values,
		       size_t room);
void npuq_index_free(struct npuq_index *index);

#endif
