/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * Enqueue and dequeue. A message is accepted by one compare-and-swap on a slot of the ring, and
 * taken by one on its mbuf's state, which names the new owner in the same step. Nothing else
 * decides anything, so a member may stop or die between any two instructions.
 */
#ifndef NPUQ_SHM_RING_H
#define NPUQ_SHM_RING_H

#include "mbuf.h"

#define NPUQ_LAP_MASK (~0ULL >> NPUQ_INDEX_BITS)
/* Far more than any ring needs to catch up with a stale hint. */
#define NPUQ_RING_TRIES (8 * NPUQ_MAX_DEPTH)
#define NPUQ_DEQUEUE_LOOKAHEAD 8

/* A private, checked copy of what does not change in a queue. */
struct npuq_ring {
	struct npuq_shm *shm;
	struct npuq_shm_queue *queue;
	__u64 *slots;
	__u64 mask;
	__u32 order;
	__u32 id;
	__u32 depth;
	__u32 policy;
	__u64 max_age_ns;
};

/* How many messages the queue has accepted, and how many of them have been taken. */
__u64 npuq_ring_tail(struct npuq_ring *ring);
__u64 npuq_ring_head(struct npuq_ring *ring);
/* The position of the next message for the exclusive reader. */
__u64 npuq_ring_cursor(struct npuq_ring *ring);

/* Whether a message may be accepted at @position, the tail. */
bool npuq_ring_has_room(struct npuq_ring *ring, __u64 position);
/* The mbuf that waits at @position, or null. */
struct npuq_shm_mbuf *npuq_ring_waiting_at(struct npuq_ring *ring, __u64 position);

/* With every policy and check. -ENOSPC, -EPROTO or -EBUSY, and the caller keeps the mbuf. */
int npuq_ring_enqueue(struct npuq_ring *ring, struct npuq_cache *cache, struct npuq_shm_mbuf *mbuf);
/* With every policy. Null if the queue is empty. */
struct npuq_shm_mbuf *npuq_ring_dequeue(struct npuq_ring *ring, struct npuq_cache *cache);
/* A reference copy of the message that dequeue would take. -ENODATA, -ENOBUFS or -ENOLCK. */
int npuq_ring_peek(struct npuq_ring *ring, struct npuq_cache *cache, struct npuq_shm_mbuf **out,
		   __u64 *at);

/* For the exclusive reader: the next message, which stays in the queue. Null if there is none. */
struct npuq_shm_mbuf *npuq_ring_read_ahead(struct npuq_ring *ring, __u64 *position);

/* For the exclusive writer: the position that its next enqueue will commit, and the last one's. */
void npuq_ring_mark(struct npuq_ring *ring, __u64 position);
__u64 npuq_ring_marked(struct npuq_ring *ring);
/* Forgets a mark whose enqueue did not happen. */
void npuq_ring_settle_marks(struct npuq_ring *ring);

static inline __u64 npuq_ring_state(const struct npuq_ring *ring, __u64 position)
{
	return npuq_state(NPUQ_QUEUED, ring->id, position);
}

static inline __u64 *npuq_ring_slot(const struct npuq_ring *ring, __u64 position)
{
	return &ring->slots[position & ring->mask];
}

/* How often the slot has been filled from @position on: 0 if not yet, 1 if it holds that message. */
static inline __u64 npuq_ring_fills(const struct npuq_ring *ring, __u64 slot, __u64 position)
{
	return ((slot >> NPUQ_INDEX_BITS) - (position >> ring->order)) & NPUQ_LAP_MASK;
}

/* The first position that is not known to be passed, given that @laps at this slot are. */
static inline __u64 npuq_ring_skip(const struct npuq_ring *ring, __u64 position, __u64 laps)
{
	return position + ((laps - 1) << ring->order) + 1;
}

static inline void npuq_ring_notify(struct npuq_ring *ring, enum npuq_side side)
{
	npuq_shm_notify(ring->shm, &ring->queue->waits[side], npuq_side_event(ring->id, side));
}

/* A message that has no transaction id gets it from its position. */
static inline void npuq_ring_give_id(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf,
				     __u64 position)
{
	__u64 *id = npuq_shm_transaction_id(ring->shm, mbuf);

	if (!*id)
		*id = position + 1;
}

static inline __u64 *npuq_ring_blocked(struct npuq_ring *ring, enum npuq_side side)
{
	return side == NPUQ_PRODUCERS ? &ring->queue->found_full : &ring->queue->found_empty;
}

static inline void npuq_ring_count_blocked(struct npuq_ring *ring, enum npuq_side side)
{
	npuq_fetch_add(npuq_ring_blocked(ring, side), 1);
}

/* Whether npuq_ring_push() alone can enqueue @mbuf, on a queue without policies. */
static inline bool npuq_shm_is_plain(const struct npuq_shm_mbuf *mbuf)
{
	return !(mbuf->next | mbuf->has_head | mbuf->in_op);
}

/* Returns false, and the caller keeps the mbuf, if the queue is full. */
static __always_inline bool npuq_ring_push(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf)
{
	struct npuq_shm_queue *queue = ring->queue;
	__u64 position = npuq_observe(&queue->tail), held = npuq_shm_state(mbuf);
	__u32 index = npuq_shm_index(ring->shm, mbuf);

	WRITE_ONCE(mbuf->sender, ring->shm->slot);
	for (__u32 try = 0; try < NPUQ_RING_TRIES; try++) {
		__u64 *slot = npuq_ring_slot(ring, position), old = npuq_observe(slot);
		__u64 fills = npuq_ring_fills(ring, old, position);

		if (unlikely(fills)) {
			position = npuq_ring_skip(ring, position, fills);
			continue;
		}
		if (unlikely(position >= npuq_observe(&queue->limit)) &&
		    !npuq_ring_has_room(ring, position))
			break;
		npuq_publish(&mbuf->state, npuq_ring_state(ring, position));
		if (likely(npuq_cas(slot, old, (old | NPUQ_INDEX_MASK) + 1 + index))) {
			npuq_publish(&queue->tail, position + 1);
			npuq_ring_notify(ring, NPUQ_CONSUMERS);
			return true;
		}
	}
	WRITE_ONCE(mbuf->state, held);
	return false;
}

static inline void npuq_ring_prefetch(struct npuq_ring *ring, __u64 slot)
{
	struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(ring->shm, slot & NPUQ_INDEX_MASK);

	prefetchw(mbuf);
	prefetch((char *)ring->shm->header + npuq_shm_place(ring->shm, mbuf));
}

/* Takes @mbuf if it still waits at @position, the head. */
static __always_inline bool npuq_ring_take(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf,
					   __u64 position)
{
	if (!npuq_shm_seize(ring->shm, mbuf, npuq_ring_state(ring, position)))
		return false;
	npuq_publish(&ring->queue->head, position + 1);
	npuq_ring_give_id(ring, mbuf, position);
	npuq_ring_notify(ring, NPUQ_PRODUCERS);
	return true;
}

/* Returns null if the queue is empty. */
static __always_inline struct npuq_shm_mbuf *npuq_ring_pop(struct npuq_ring *ring)
{
	__u64 position = npuq_observe(&ring->queue->head);

	for (__u32 try = 0; try < NPUQ_RING_TRIES; try++) {
		__u64 slot = npuq_observe(npuq_ring_slot(ring, position)), later;
		__u64 fills = npuq_ring_fills(ring, slot, position);
		struct npuq_shm_mbuf *mbuf;

		if (!fills)
			break;
		if (unlikely(fills > 1)) {
			position = npuq_ring_skip(ring, position, fills - 1);
			continue;
		}
		npuq_ring_prefetch(ring, slot);
		later = READ_ONCE(*npuq_ring_slot(ring, position + NPUQ_DEQUEUE_LOOKAHEAD));
		if (npuq_ring_fills(ring, later, position + NPUQ_DEQUEUE_LOOKAHEAD))
			npuq_ring_prefetch(ring, later);
		mbuf = npuq_shm_mbuf(ring->shm, slot & NPUQ_INDEX_MASK);
		if (likely(npuq_ring_take(ring, mbuf, position)))
			return mbuf;
		position++;
	}
	return NULL;
}

#endif
