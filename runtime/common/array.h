/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Typed arrays that grow on the heap. */
#ifndef NPUQ_COMMON_ARRAY_H
#define NPUQ_COMMON_ARRAY_H

#include <stdbool.h>
#include <stddef.h>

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
