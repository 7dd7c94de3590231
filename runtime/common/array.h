/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Arrays that grow at their end. Large ones use huge pages: faults would outweigh the work. */
#ifndef NPUQ_COMMON_ARRAY_H
#define NPUQ_COMMON_ARRAY_H

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>

struct npuq_array {
	void *items;
	size_t count, capacity;
};

/* All zeros is empty. The items move as it grows, and only array_free() may free them. */
#define array_of(type)                          \
	union {                                 \
		struct {                        \
			typeof(type) *items;    \
			size_t count, capacity; \
		};                              \
		struct npuq_array untyped;      \
	}

typedef array_of(uint8_t) npuq_byte_array;

int npuq_array_grow(struct npuq_array *array, size_t item_size, size_t more);
void npuq_array_free(struct npuq_array *array, size_t item_size);

static inline int npuq_array_reserve(struct npuq_array *array, size_t item_size, size_t more)
{
	if (array->items && more <= array->capacity - array->count)
		return 0;
	return npuq_array_grow(array, item_size, more);
}

/* The macros below evaluate @array more than once. */
#define array_item_size(array) sizeof(typeof(*(array)->items))

/* Makes room for @more items after the last, which leaves the items non-null. 0 or -ENOMEM. */
#define array_reserve(array, more) \
	npuq_array_reserve(&(array)->untyped, array_item_size(array), more)

/* Appends one item, which must not lie in the array. 0 or -ENOMEM. */
#define array_push(array, ...) \
	(array_reserve(array, 1) ? -ENOMEM : ((array)->items[(array)->count++] = (__VA_ARGS__), 0))

#define array_sort(array, compare)                                                                 \
	((array)->count ? qsort((array)->items, (array)->count, array_item_size(array), compare) : \
			  (void)0)

/* The item of a sorted array that equals *@key, or null. */
#define array_search(array, key, compare)                                                        \
	((array)->count ?                                                                        \
		 bsearch(key, (array)->items, (array)->count, array_item_size(array), compare) : \
		 NULL)

#define array_free(array) npuq_array_free(&(array)->untyped, array_item_size(array))

#endif
