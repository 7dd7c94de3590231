// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <string.h>
#include <sys/param.h>

#include "common/arena.h"
#include "common/error.h"

#define FIRST_BLOCK_SIZE (32 << 10)

static int add_block(struct npuq_arena *arena, size_t size)
{
	size_t usual = 2 * arena->block.capacity ?: FIRST_BLOCK_SIZE;
	npuq_byte_array block = {};
	int ret;

	ret = array_reserve(&block, MAX(sizeof(*arena) + size, usual));
	if (ret)
		return ret;
	memcpy(block.items, arena, sizeof(*arena));
	block.count = sizeof(*arena);
	arena->block = block;
	return 0;
}

void *npuq_arena_alloc(struct npuq_arena *arena, size_t count, size_t size)
{
	if (__builtin_mul_overflow(count, size, &size) || size > PTRDIFF_MAX) {
		npuq_set_error(-ENOMEM, "out of memory");
		return NULL;
	}
	size = ALIGN(size, sizeof(uint64_t));
	if (arena->block.capacity - arena->block.count <= size && add_block(arena, size))
		return NULL;
	arena->block.count += size;
	return memset(arena->block.items + arena->block.count - size, 0, size);
}

void *npuq_arena_copy(struct npuq_arena *arena, const void *data, size_t size)
{
	void *copy = npuq_arena_alloc(arena, 1, size);

	return copy && size ? memcpy(copy, data, size) : copy;
}

char *npuq_arena_text(struct npuq_arena *arena, const char *text, size_t length)
{
	char *copy = npuq_arena_alloc(arena, 1, length + 1);

	if (copy)
		*(char *)mempcpy(copy, text ?: "", length) = '\0';
	return copy;
}

void npuq_arena_free(struct npuq_arena *arena)
{
	while (arena->block.items) {
		npuq_byte_array block = arena->block;

		memcpy(arena, block.items, sizeof(*arena));
		array_free(&block);
	}
}
