/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * An mbuf is a message: data in the group's memory, and a head that describes it.
 *
 * It has one owner, a member, and one of that member's threads uses it at a time. The pointer is
 * only a handle, so misuse is caught and damages nothing:
 *
 * -EBADF	null, made up, or of a group that is closed or was inherited across fork
 * -EALREADY	already freed
 * -ESTALE	enqueued, or freed and since reused
 * -EXDEV	of another group or member
 * -EPERM	only borrowed, from a chain, by reading ahead or on lease, and the call needs more
 *
 * Calls that return something other than an errno give null or 0 for these.
 */
#ifndef NPUQ_MBUF_H
#define NPUQ_MBUF_H

#include <npuq/group.h>

struct npuq_mbuf;

/*
 * Gives an mbuf of @size bytes, which may be 0, aligned to 64. Its length starts as @size, its head
 * as zeros, and its data as whatever was there. Waits while the group is full; -EMSGSIZE if it
 * could never fit.
 */
NPUQ_API int npuq_mbuf_alloc(struct npuq_group *group, size_t size, int64_t timeout_ns,
			     struct npuq_mbuf **out);

/* The same, aligned to a power of two up to the page size (else -EINVAL). */
NPUQ_API int npuq_mbuf_alloc_aligned(struct npuq_group *group, size_t size, size_t align,
				     int64_t timeout_ns, struct npuq_mbuf **out);

/* Waits for the first of @count mbufs only. Returns how many it gave, or the first one's error. */
NPUQ_API int npuq_mbuf_alloc_batch(struct npuq_group *group, size_t size, int64_t timeout_ns,
				   struct npuq_mbuf **out, unsigned int count);

/*
 * Frees an mbuf with its chain, and never waits. Data that an open operator, a reference copy or a
 * record has stays until they are done. Null is ignored, and misuse is logged.
 */
NPUQ_API void npuq_mbuf_free(struct npuq_mbuf *mbuf);

/* Frees all that it can. Returns 0, or the error of the last one that was misused. */
NPUQ_API int npuq_mbuf_free_batch(struct npuq_mbuf *const *mbufs, unsigned int count);

/* Valid while the mbuf is owned or borrowed. */
NPUQ_API void *npuq_mbuf_data(struct npuq_mbuf *mbuf);
NPUQ_API size_t npuq_mbuf_size(struct npuq_mbuf *mbuf);

/* How many bytes of the data count. A length above the size is -EMSGSIZE. */
NPUQ_API size_t npuq_mbuf_length(struct npuq_mbuf *mbuf);
NPUQ_API int npuq_mbuf_set_length(struct npuq_mbuf *mbuf, size_t length);

/*
 * Gives a second mbuf, or chain, with the same data: a write through one shows in the other. Heads
 * and lengths are copied. -ENOBUFS if the group has no mbuf to spare.
 */
NPUQ_API int npuq_mbuf_ref(struct npuq_mbuf *mbuf, struct npuq_mbuf **out);

/*
 * Keeps the data of this one mbuf in place for this member, even once the mbuf has been enqueued or
 * freed, until npuq_mbuf_release_data() is given the same handle. Unlike a reference copy, this
 * never waits or fails for a stopped member. Calls nest; one release too many is -EALREADY.
 */
NPUQ_API int npuq_mbuf_keep_data(struct npuq_mbuf *mbuf);
NPUQ_API int npuq_mbuf_release_data(struct npuq_mbuf *mbuf);

/*
 * Puts @tail's chain at the end of @first's, making one message that takes one place in a queue.
 * From then on @tail is only borrowed. -E2BIG past 128 mbufs.
 */
NPUQ_API int npuq_mbuf_append(struct npuq_mbuf *first, struct npuq_mbuf *tail);
NPUQ_API unsigned int npuq_mbuf_chain_count(struct npuq_mbuf *first);

/* Lends the chain's mbuf at @index, counted from 0, for as long as the chain. Else -ERANGE. */
NPUQ_API int npuq_mbuf_chain_get(struct npuq_mbuf *first, unsigned int index,
				 struct npuq_mbuf **out);

/* A bare buffer in the group, for code that wants only a pointer. It is this member's. */
NPUQ_API int npuq_buffer_alloc(struct npuq_group *group, size_t size, int64_t timeout_ns,
			       void **out);

/* -EFAULT, here and in wrap, for a pointer that is not one of this member's bare buffers. */
NPUQ_API int npuq_buffer_free(struct npuq_group *group, void *buffer);

/* Turns a bare buffer into an mbuf of this length, without a copy. -EMSGSIZE if it is shorter. */
NPUQ_API int npuq_mbuf_wrap(struct npuq_group *group, void *buffer, size_t length,
			    struct npuq_mbuf **out);

/* The reverse. -EBUSY if it is chained, or if anything else has its data. */
NPUQ_API int npuq_mbuf_unwrap(struct npuq_mbuf *mbuf, void **buffer, size_t *size);

/* Between an mbuf and the handle in struct npuq_ioc_mbuf. Neither checks it. */
NPUQ_API uint64_t npuq_mbuf_handle(struct npuq_mbuf *mbuf);
NPUQ_API struct npuq_mbuf *npuq_mbuf_from_handle(struct npuq_group *group, uint64_t handle);

#endif
