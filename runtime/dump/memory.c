// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>
#include <string.h>

#include "dump/memory.h"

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

void *npuq_grow(void *array, size_t *room, size_t count, size_t item_size)
{
	if (count < *room)
		return array;
	array = reallocarray(array, 2 * count + 1, item_size);
	if (array)
		*room = 2 * count + 1;
	return array;
}
