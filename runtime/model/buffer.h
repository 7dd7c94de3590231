/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Bytes that grow at their end. Large ones use huge pages: faults would outweigh the work. */
#ifndef NPUQ_MODEL_BUFFER_H
#define NPUQ_MODEL_BUFFER_H

#include <stddef.h>
#include <stdint.h>

/* All zeros is empty. */
struct npuq_buffer {
	uint8_t *data;
	size_t size;
	size_t capacity;
};

/* Makes room for @more bytes after @buffer->size. The data may move. */
int npuq_buffer_reserve(struct npuq_buffer *buffer, size_t more);
void npuq_buffer_fini(struct npuq_buffer *buffer);

/* Returns @size new bytes at the end, or null with the error set. */
static inline void *npuq_buffer_append(struct npuq_buffer *buffer, size_t size)
{
	if (buffer->capacity - buffer->size < size && npuq_buffer_reserve(buffer, size))
		return NULL;
	buffer->size += size;
	return buffer->data + buffer->size - size;
}

#endif
