/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Bytes that grow at their end. Large ones use huge pages: faults would outweigh the work. */
#ifndef NPUQ_COMMON_GROWBUF_H
#define NPUQ_COMMON_GROWBUF_H

#include <stddef.h>
#include <stdint.h>

/* All zeros is empty. */
struct npuq_growbuf {
	uint8_t *data;
	size_t size;
	size_t capacity;
};

/* Makes room for @more bytes after @buffer->size. The data may move. */
int npuq_growbuf_reserve(struct npuq_growbuf *buffer, size_t more);
void npuq_growbuf_fini(struct npuq_growbuf *buffer);

/* Returns @size new bytes at the end, or null with the error set. */
static inline void *npuq_growbuf_append(struct npuq_growbuf *buffer, size_t size)
{
	if (buffer->capacity - buffer->size < size && npuq_growbuf_reserve(buffer, size))
		return NULL;
	buffer->size += size;
	return buffer->data + buffer->size - size;
}

#endif
