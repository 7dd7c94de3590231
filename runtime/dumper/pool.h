/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The memory that dumps wait in. It is reused, because copying into fresh pages takes several times
 * as long as the copy itself. The caller does the locking.
 */
#ifndef NPUQ_DUMPER_POOL_H
#define NPUQ_DUMPER_POOL_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

#define NPUQ_POOL_ALIGN 64

/* Stands at the start of each block. */
struct npuq_block {
	TAILQ_ENTRY(npuq_block) by_address;
	size_t size;
	bool outside;
};

/* All zeros is a pool without memory. */
struct npuq_pool {
	char *base;
	size_t size;
	TAILQ_HEAD(npuq_blocks, npuq_block) blocks;
	struct npuq_block *newest;
	/* A guess at the next block, which is read without the lock. */
	char *likely_start;
	size_t likely_size;
};

/*
 * Gives @size bytes, a multiple of NPUQ_POOL_ALIGN, or null if there is no room at the moment. An
 * empty pool first becomes @limit bytes large.
 */
struct npuq_block *npuq_pool_take(struct npuq_pool *pool, size_t limit, size_t size);
void npuq_pool_give(struct npuq_pool *pool, struct npuq_block *block);

/* Starts to fetch the room that the next take will probably give. It needs no lock. */
void npuq_pool_prefetch(const struct npuq_pool *pool);

/* Copies to room in a block, for a writer to read. It needs no lock. */
void npuq_pool_copy(void *to, const void *from, size_t size);

/* Lets the kernel have the pages of an empty pool, should it need them. */
void npuq_pool_rest(struct npuq_pool *pool);

/* A block of its own, for what no wait would make room for. These two need no lock. */
struct npuq_block *npuq_block_map(size_t size);
void npuq_block_unmap(struct npuq_block *block);

#endif
