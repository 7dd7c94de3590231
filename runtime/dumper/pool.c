// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <string.h>
#include <sys/mman.h>

#include "core/port.h"
#include "dumper/pool.h"

#define WHOLE_LINES_FROM (32 << 10)
#define MOST_PREFETCHED (8 << 10)

static void *map(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_HUGEPAGE);
	/* After a fork every page would have to be copied once more. */
	madvise(memory, size, MADV_DONTFORK);
	return memory;
}

struct npuq_block *npuq_block_map(size_t size)
{
	struct npuq_block *block = map(size);

	if (block)
		*block = (struct npuq_block){ .size = size, .outside = true };
	return block;
}

void npuq_block_unmap(struct npuq_block *block)
{
	munmap(block, block->size);
}

static void resize(struct npuq_pool *pool, size_t size)
{
	if (pool->base)
		munmap(pool->base, pool->size);
	pool->base = map(size);
	pool->size = pool->base ? size : 0;
	TAILQ_INIT(&pool->blocks);
}

/* Null @before stands for the pool's start. */
static struct npuq_block *take_after(struct npuq_pool *pool, struct npuq_block *before, size_t size)
{
	struct npuq_block *next =
		before ? TAILQ_NEXT(before, by_address) : TAILQ_FIRST(&pool->blocks);
	char *start = before ? (char *)before + before->size : pool->base;
	char *end = next ? (char *)next : pool->base + pool->size;
	struct npuq_block *block = (struct npuq_block *)start;

	if ((size_t)(end - start) < size)
		return NULL;
	*block = (struct npuq_block){ .size = size };
	if (before)
		TAILQ_INSERT_AFTER(&pool->blocks, before, block, by_address);
	else
		TAILQ_INSERT_HEAD(&pool->blocks, block, by_address);
	pool->newest = block;
	WRITE_ONCE(pool->likely_start, start + size);
	WRITE_ONCE(pool->likely_size, npuq_min(size, MOST_PREFETCHED));
	return block;
}

/*
 * Blocks come back in about the order taken, so three places are enough to look. Starting low keeps
 * to the few pages that a writer who keeps up needs.
 */
struct npuq_block *npuq_pool_take(struct npuq_pool *pool, size_t limit, size_t size)
{
	struct npuq_block *block;

	if (TAILQ_EMPTY(&pool->blocks) && pool->size != limit)
		resize(pool, limit);
	if (!pool->base)
		return NULL;
	block = take_after(pool, NULL, size);
	if (!block)
		block = take_after(pool, pool->newest, size);
	if (!block)
		block = take_after(pool, TAILQ_LAST(&pool->blocks, npuq_blocks), size);
	return block;
}

void npuq_pool_give(struct npuq_pool *pool, struct npuq_block *block)
{
	if (pool->newest == block)
		pool->newest = TAILQ_PREV(block, npuq_blocks, by_address);
	TAILQ_REMOVE(&pool->blocks, block, by_address);
	if (TAILQ_EMPTY(&pool->blocks))
		WRITE_ONCE(pool->likely_start, pool->base);
}

/* A wrong guess does no harm, even one that is no longer mapped. */
void npuq_pool_prefetch(const struct npuq_pool *pool)
{
	const char *start = READ_ONCE(pool->likely_start);
	size_t size = start ? READ_ONCE(pool->likely_size) : 0;

	for (size_t offset = 0; offset < size; offset += NPUQ_POOL_ALIGN)
		prefetchw(start + offset);
}

void npuq_pool_rest(struct npuq_pool *pool)
{
	if (pool->base && TAILQ_EMPTY(&pool->blocks))
		madvise(pool->base, pool->size, MADV_FREE);
}

/*
 * A writer's processor last read these lines. The vector stores of memcpy() fetch each one back from
 * its cache, which can take five times as long as the copy; the string instruction does not.
 */
void npuq_pool_copy(void *to, const void *from, size_t size)
{
#ifdef __x86_64__
	if (size >= WHOLE_LINES_FROM) {
		__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
		return;
	}
#endif
	memcpy(to, from, size);
}
