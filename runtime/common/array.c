// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <string.h>
#include <sys/mman.h>

#include "common/array.h"
#include "common/error.h"

#define FIRST_SIZE 1024
#define LARGEST_ON_HEAP (256 << 10)
#define HUGE_PAGE_SIZE (2 << 20)

/* 0 for an array on the heap. */
static size_t mapped_size(const struct npuq_array *array, size_t item_size)
{
	size_t size = array->capacity * item_size;

	return size > LARGEST_ON_HEAP ? ALIGN(size, HUGE_PAGE_SIZE) : 0;
}

static void *grow_mapping(const struct npuq_array *array, size_t item_size, size_t size)
{
	size_t mapped = mapped_size(array, item_size);
	void *items;

	if (mapped) {
		items = mremap(array->items, mapped, size, MREMAP_MAYMOVE);
		return items == MAP_FAILED ? NULL : items;
	}
	items = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (items == MAP_FAILED)
		return NULL;
	madvise(items, size, MADV_HUGEPAGE);
	if (array->count)
		memcpy(items, array->items, array->count * item_size);
	free(array->items);
	return items;
}

int npuq_array_grow(struct npuq_array *array, size_t item_size, size_t more)
{
	size_t size = FIRST_SIZE;
	void *items;

	if (more > SIZE_MAX / 2 / item_size - array->count)
		return npuq_fail_nomem();
	while (size < (array->count + more) * item_size)
		size *= 2;
	if (size <= LARGEST_ON_HEAP) {
		items = realloc(array->items, size);
	} else {
		size = ALIGN(size, HUGE_PAGE_SIZE);
		items = grow_mapping(array, item_size, size);
	}
	if (!items)
		return npuq_fail_nomem();
	array->items = items;
	array->capacity = size / item_size;
	return 0;
}

void npuq_array_free(struct npuq_array *array, size_t item_size)
{
	size_t mapped = mapped_size(array, item_size);

	if (mapped)
		munmap(array->items, mapped);
	else
		free(array->items);
	*array = (struct npuq_array){};
}
