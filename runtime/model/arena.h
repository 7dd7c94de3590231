/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Many small allocations that end together. */
#ifndef NPUQ_MODEL_ARENA_H
#define NPUQ_MODEL_ARENA_H

#include "model/buffer.h"

/* All zeros is empty. Each block starts with a copy of the struct that held the one before. */
struct npuq_arena {
	struct npuq_buffer block;
};

/* Returns zeroed memory, even for no items, or null with the error set. */
void *npuq_arena_alloc(struct npuq_arena *arena, size_t count, size_t size);
void npuq_arena_free(struct npuq_arena *arena);

#define arena_new(arena, type, count) ((type *)npuq_arena_alloc(arena, count, sizeof(type)))

#endif
