/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The memory that dumps wait in. It is reused, because copying into fresh pages takes several times
 * as long as the copy itself. The caller does the locking.
 */
#ifndef NPUQ_DUMPER_POOL_H
#define NPUQ_DUMPER_POOL_H

#include "dumper/backlog_file.h"

/* All zeros is a pool without memory. */
struct npuq_pool {
	struct npuq_backlog_file *file;
	struct npuq_block *newest, *last;
	/* A guess at the next block, which is read without the lock. */
	char *likely_start;
	size_t likely_size;
};

/*
 * Gives @size bytes, a multiple of NPUQ_BLOCK_ALIGN, among the pool's first @limit; or null if
 * there is no room at the moment.
 */
struct npuq_block *npuq_pool_take(struct npuq_pool *pool, size_t limit, size_t size);
void npuq_pool_give(struct npuq_pool *pool, struct npuq_block *block);

/* Starts to fetch the room that the next take will probably give. It needs no lock. */
void npuq_pool_prefetch(const struct npuq_pool *pool);

/* Copies to room in a block, for a writer to read. It needs no lock. */
void npuq_pool_copy(void *to, const void *from, size_t size);

static inline bool npuq_pool_is_empty(const struct npuq_pool *pool)
{
	return !pool->file || !pool->file->header->first.next;
}

/* Gives up the memory and the file of an empty pool, until the next take. */
void npuq_pool_rest(struct npuq_pool *pool);

#endif
