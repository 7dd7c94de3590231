// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <string.h>

#include "core/port.h"
#include "dumper/pool.h"

#define WHOLE_LINES_FROM (32 << 10)
#define MOST_PREFETCHED (8 << 10)

static struct npuq_block *take_after(struct npuq_pool *pool, struct npuq_block *previous,
				     size_t limit, size_t size)
{
	char *base = (char *)pool->file->header, *start = (char *)previous + previous->size;
	char *end = base + npuq_min(limit, pool->file->size);
	struct npuq_block *block;

	if (previous->next && (char *)previous->next < end)
		end = (char *)previous->next;
	if (end < start || (size_t)(end - start) < size ||
	    npuq_backlog_file_reserve(pool->file, start - base + size))
		return NULL;
	block = npuq_backlog_file_add(pool->file, previous, start, size);
	pool->newest = block;
	if (!block->next)
		pool->last = block;
	WRITE_ONCE(pool->likely_start, start + size);
	WRITE_ONCE(pool->likely_size,
		   npuq_min(sizeof(*pool->file->header) + size, MOST_PREFETCHED));
	return block;
}

/*
 * Blocks come back in about the order taken, so three places are enough to look. Starting low keeps
 * to the few pages that a writer who keeps up needs.
 */
struct npuq_block *npuq_pool_take(struct npuq_pool *pool, size_t limit, size_t size)
{
	struct npuq_block *block;

	if (size > limit)
		return NULL;
	if (pool->file && pool->file->size != limit)
		npuq_pool_rest(pool);
	if (!pool->file) {
		if (npuq_backlog_file_create(limit, &pool->file))
			return NULL;
		pool->newest = pool->last = &pool->file->header->first;
	}
	block = take_after(pool, &pool->file->header->first, limit, size);
	if (!block)
		block = take_after(pool, pool->newest, limit, size);
	if (!block)
		block = take_after(pool, pool->last, limit, size);
	return block;
}

void npuq_pool_give(struct npuq_pool *pool, struct npuq_block *block)
{
	if (pool->newest == block)
		pool->newest = block->previous;
	if (pool->last == block)
		pool->last = block->previous;
	npuq_backlog_file_remove(block);
	if (npuq_pool_is_empty(pool))
		WRITE_ONCE(pool->likely_start, (char *)pool->file->header);
}

/* A wrong guess does no harm, even one that is no longer mapped. */
void npuq_pool_prefetch(const struct npuq_pool *pool)
{
	const char *start = READ_ONCE(pool->likely_start);
	size_t size = start ? READ_ONCE(pool->likely_size) : 0;

	for (size_t offset = 0; offset < size; offset += NPUQ_BLOCK_ALIGN)
		prefetchw(start + offset);
}

void npuq_pool_rest(struct npuq_pool *pool)
{
	if (!pool->file || !npuq_pool_is_empty(pool))
		return;
	npuq_backlog_file_destroy(pool->file);
	pool->file = NULL;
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
