// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/error.h"
#include "common/growbuf.h"

#define FIRST_CAPACITY 1024
#define LARGEST_ON_HEAP (256 << 10)
#define HUGE_PAGE_SIZE (2 << 20)

static uint8_t *grow_mapping(const struct npuq_growbuf *buffer, size_t capacity)
{
	void *data;

	if (buffer->capacity > LARGEST_ON_HEAP) {
		data = mremap(buffer->data, buffer->capacity, capacity, MREMAP_MAYMOVE);
		return data == MAP_FAILED ? NULL : data;
	}
	data = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (data == MAP_FAILED)
		return NULL;
	madvise(data, capacity, MADV_HUGEPAGE);
	if (buffer->size)
		memcpy(data, buffer->data, buffer->size);
	free(buffer->data);
	return data;
}

int npuq_growbuf_reserve(struct npuq_growbuf *buffer, size_t more)
{
	size_t capacity = buffer->capacity ?: FIRST_CAPACITY;
	uint8_t *data;

	if (more > SIZE_MAX / 2 - buffer->size)
		return npuq_fail_nomem();
	while (capacity < buffer->size + more)
		capacity *= 2;
	if (capacity == buffer->capacity)
		return 0;
	if (capacity <= LARGEST_ON_HEAP) {
		data = realloc(buffer->data, capacity);
	} else {
		capacity = ALIGN(capacity, HUGE_PAGE_SIZE);
		data = grow_mapping(buffer, capacity);
	}
	if (!data)
		return npuq_fail_nomem();
	buffer->data = data;
	buffer->capacity = capacity;
	return 0;
}

void npuq_growbuf_fini(struct npuq_growbuf *buffer)
{
	if (buffer->capacity > LARGEST_ON_HEAP)
		munmap(buffer->data, buffer->capacity);
	else
		free(buffer->data);
	*buffer = (struct npuq_growbuf){};
}
