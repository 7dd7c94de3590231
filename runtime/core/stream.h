/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Ends of streams. One consumer takes the message, and first announces it in a word of the queue's.
 * Each handle counts the ends that it has had, so the others find that they are owed one.
 */
#ifndef NPUQ_CORE_STREAM_H
#define NPUQ_CORE_STREAM_H

#include "ring.h"

/* Whether @mbuf ends a stream and has no data. */
bool npuq_is_bare_end(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf);

/* Makes one, even in a full group. -ENOBUFS or -ENOLCK. */
int npuq_alloc_bare_end(struct npuq_shm *shm, struct npuq_cache *cache, struct npuq_shm_mbuf **out);

/* Before taking @mbuf, which ends a stream, from @position. May be repeated. */
void npuq_stream_announce_end(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf, __u64 position);

/* Whether this handle must be given an end before the message at @position, the head. */
bool npuq_stream_ends_before(struct npuq_ring *ring, __u64 position);
/* Counts one as given. False if another thread has had it. */
bool npuq_stream_take_end(struct npuq_ring *ring);

/* Whether the message from @position is no later than the last end. */
bool npuq_stream_has_ended(struct npuq_ring *ring, __u64 position);

/* For a worker that passes ends on. It is owed one that such a worker took, and did not pass on. */
void npuq_stream_track_ends(struct npuq_ring *ring);
/* Whether the last end that this handle has had has been passed on. */
bool npuq_stream_is_passed_on(struct npuq_ring *ring);

/* A new end of stream, if this handle is owed one. -ENODATA if not; -ENOBUFS or -ENOLCK. */
int npuq_stream_make_end(struct npuq_ring *ring, struct npuq_cache *cache,
			 struct npuq_shm_mbuf **out);

#endif
