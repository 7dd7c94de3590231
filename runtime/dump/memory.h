/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Copies in an arena, and arrays that grow. */
#ifndef NPUQ_DUMP_MEMORY_H
#define NPUQ_DUMP_MEMORY_H

#include <stdbool.h>

#include "common/util.h"
#include "model/arena.h"

/* These return null if memory is short. */
void *npuq_arena_copy(struct npuq_arena *arena, const void *data, size_t size);
char *npuq_arena_text(struct npuq_arena *arena, const char *text, size_t length);

/* Makes sure that *@array, which has *@room items, has one at index @count. */
#define npuq_make_room(array, room, count)                                                  \
	({                                                                                  \
		void *grown_ = npuq_grow(*(array), room, count, sizeof(typeof(**(array)))); \
		if (grown_)                                                                 \
			*(array) = grown_;                                                  \
		grown_ != NULL;                                                             \
	})

void *npuq_grow(void *array, size_t *room, size_t count, size_t item_size);

#endif
