/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Many small allocations that end together. */
#ifndef NPUQ_COMMON_ARENA_H
#define NPUQ_COMMON_ARENA_H

#include "common/array.h"

/* All zeros is empty. Each block starts with a copy of the struct that held the one before. */
struct npuq_arena {
	npuq_byte_array block;
};

/* These return null with the error set. Memory is zeroed, and given even for no items. */
void *npuq_arena_alloc(struct npuq_arena *arena, size_t count, size_t size);
void *npuq_arena_copy(struct npuq_arena *arena, const void *data, size_t size);
char *npuq_arena_text(struct npuq_arena *arena, const char *text, size_t length);
void npuq_arena_free(struct npuq_arena *arena);

#define arena_new(arena, type, count) ((type *)npuq_arena_alloc(arena, count, sizeof(type)))

#endif
