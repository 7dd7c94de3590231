/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Enqueue and dequeue. A message is accepted by one compare-and-swap on a slot of the ring, and
 * taken by one on its mbuf's state, which names the new owner in the same step. Nothing else
 * decides anything, so a member may stop or die between any two instructions.
 *
 * Enqueue and dequeue apply the queue's policies, and their _plain forms do not. A try_ form makes
 * a single attempt, which a race may defeat.
 */
#ifndef NPUQ_CORE_RING_H
#define NPUQ_CORE_RING_H

#include "mbuf.h"

#define NPUQ_LAP_MASK (~0ULL >> NPUQ_INDEX_BITS)
/* Far more than any ring needs to catch up with a stale hint. */
#define NPUQ_RING_TRIES (8 * NPUQ_MAX_DEPTH)
#define NPUQ_DEQUEUE_LOOKAHEAD 8
#define NPUQ_SLOTS_PER_LINE (NPUQ_LINE / sizeof(__u64))
#define NPUQ_SLOT_LOOKAHEAD (3 * NPUQ_SLOTS_PER_LINE)

/* Small enough to be fair to small messages, and large enough for 31 bits to count any share. */
#define NPUQ_SHARE_UNIT 256
/* Places beyond the depth of a queue that drops, so that an end of stream drops nothing. */
#define NPUQ_EOS_PLACES 32

#define NPUQ_END_COUNT_SHIFT 40

/* A private, checked copy of what does not change in a queue, and a little state of its user's. */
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
	/* A full queue of messages up to this size takes too little memory to count. */
	__u64 trifle_size;
	/* Ends of streams: those from before it was loaded, and those that it has had since. */
	__u64 ends_had;
	/* See npuq_stream_track_ends(). */
	bool tracks_ends;
	/* Tells its leases from those of its member's other handles. */
	__u32 holder;
};

/* What a queue made of a message that it accepted. */
struct npuq_receipt {
	__u64 position;
	__u64 transaction_id;
};

/* Whether a loop over the ring may go round again. */
bool npuq_ring_may_try(struct npuq_ring *ring, __u32 try);

/* How many messages the queue has accepted, and how many of them have been taken. */
__u64 npuq_ring_tail(struct npuq_ring *ring);
__u64 npuq_ring_head(struct npuq_ring *ring);
/* The position of the next message for the exclusive reader. */
__u64 npuq_ring_cursor(struct npuq_ring *ring);

/* By its depth, or by its share. */
bool npuq_ring_is_full(struct npuq_ring *ring, __u64 tail);
/* npuq_ring_is_blocked(), by the true tail. */
bool npuq_ring_is_blocked_slow(struct npuq_ring *ring);

/* Wakes @side if it can go on: a member may have moved a message, and stopped or put this off. */
void npuq_pay_owed_wake_up(struct npuq_ring *ring, enum npuq_side side);

/* Finds out how far the ring is filled beyond @position, the head, and starts fetching that. */
void npuq_ring_scan(struct npuq_ring *ring, __u64 position);
/* The mbuf that waits at @position, or null. */
struct npuq_shm_mbuf *npuq_ring_waiting_at(struct npuq_ring *ring, __u64 position);

/* Without any policy. False, and the caller keeps the mbuf, if the queue is full. */
bool npuq_ring_enqueue_plain(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf, __u64 *at);
/* Without any policy. Null if the queue is empty, or an end of stream is owed first. */
struct npuq_shm_mbuf *npuq_ring_dequeue_plain(struct npuq_ring *ring, __u64 *at);
/* Takes @mbuf if it still waits at @position, the head. */
bool npuq_ring_dequeue_mbuf(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf, __u64 position);

/* -EBUSY if an open operator of this member's has a part of the chain at @mbuf. */
int npuq_shm_leave_operators(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf);
/* With the policies that drop, but no check. Otherwise as npuq_ring_enqueue_plain(). */
bool npuq_ring_enqueue_unchecked(struct npuq_ring *ring, struct npuq_cache *cache,
				 struct npuq_shm_mbuf *mbuf, __u64 *at);
/* With every policy and check. After -ENOSPC, -EPROTO, -EBUSY or -EIDRM the mbuf is the caller's. */
int npuq_ring_enqueue(struct npuq_ring *ring, struct npuq_cache *cache, struct npuq_shm_mbuf *mbuf,
		      struct npuq_receipt *receipt);
/* For a queue that drops by age. */
void npuq_ring_drop_aged(struct npuq_ring *ring, struct npuq_cache *cache);
/*
 * Under the lock. Drops the oldest message of a queue that drops and has its share, unless that is
 * its last. Returns whether it did.
 */
bool npuq_ring_shed(struct npuq_ring *ring);
/* With every policy, and returned messages once the ring is empty. Null as above. */
struct npuq_shm_mbuf *npuq_ring_dequeue(struct npuq_ring *ring, struct npuq_cache *cache,
					__u64 *at);
/* A reference copy of the message that dequeue would take. -ENODATA, -ENOBUFS or -ENOLCK. */
int npuq_ring_peek(struct npuq_ring *ring, struct npuq_cache *cache, struct npuq_shm_mbuf **out,
		   __u64 *at);

/* For the exclusive reader: the next message, which stays in the queue. Null if there is none. */
struct npuq_shm_mbuf *npuq_ring_read_ahead(struct npuq_ring *ring, __u64 *position);

/* For the exclusive writer: the position that its next enqueue will commit, and the last one's. */
void npuq_ring_mark(struct npuq_ring *ring, __u64 position);
__u64 npuq_ring_marked(struct npuq_ring *ring);
/* One try at npuq_ring_mark() and npuq_ring_enqueue_plain(), if the hints show room. */
bool npuq_ring_try_enqueue_marked(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf,
				  __u64 position);
/* Forgets a mark whose enqueue did not happen. */
void npuq_ring_settle_marks(struct npuq_ring *ring);

/* npuq_ring_try_dequeue_at() for an mbuf that ends a stream; see stream.h. */
__u64 npuq_ring_try_dequeue_end(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf, __u64 position);

static inline __u64 npuq_ring_end_count(const struct npuq_ring *ring)
{
	return npuq_observe(&ring->queue->ends) >> NPUQ_END_COUNT_SHIFT;
}

static inline bool npuq_ring_owes_end(const struct npuq_ring *ring)
{
	return npuq_ring_end_count(ring) != READ_ONCE(ring->ends_had);
}

static inline bool npuq_ends_stream(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf)
{
	return READ_ONCE(mbuf->has_head) &&
	       READ_ONCE(shm->heads[npuq_shm_index(shm, mbuf)].flow_flags) & NPUQ_FLOW_EOS;
}

static inline bool npuq_policy_drops(__u32 policy, __u64 max_age_ns)
{
	return policy & NPUQ_QUEUE_OVERWRITE || max_age_ns;
}

/* Whether it is also full when it has its share of the group; see share.h. */
static inline bool npuq_ring_has_share(const struct npuq_ring *ring)
{
	return npuq_policy_drops(ring->policy, ring->max_age_ns) ||
	       !READ_ONCE(ring->queue->has_given_depth);
}

/* Whether an enqueue would have to wait, with what the queue's policies would drop. */
static inline bool npuq_ring_is_blocked(struct npuq_ring *ring)
{
	/* The tail may lag, so this may be wrong. An enqueue then fails, and nothing is lost. */
	return READ_ONCE(ring->queue->tail) >= READ_ONCE(ring->queue->limit) &&
	       npuq_ring_is_blocked_slow(ring);
}

/* The most messages that a queue can ever hold. */
static inline __u32 npuq_ring_capacity(const struct npuq_ring *ring)
{
	return ring->depth +
	       (npuq_policy_drops(ring->policy, ring->max_age_ns) ? NPUQ_EOS_PLACES : 0);
}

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
		WRITE_ONCE(*id, position + 1);
}

static inline __u64 *npuq_ring_blocked(struct npuq_ring *ring, enum npuq_side side)
{
	return side == NPUQ_PRODUCERS ? &ring->queue->found_full : &ring->queue->found_empty;
}

/* Not atomic: a polling loop pays for it on every turn, and a few lost counts mislead nobody. */
static inline void npuq_ring_count_blocked(struct npuq_ring *ring, enum npuq_side side)
{
	__u64 *blocked = npuq_ring_blocked(ring, side);

	WRITE_ONCE(*blocked, READ_ONCE(*blocked) + 1);
}

/* Whether npuq_ring_enqueue_plain() alone can enqueue @mbuf, on a queue without policies. */
static inline bool npuq_shm_is_plain(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf)
{
	return !(mbuf->next | mbuf->in_op) && !npuq_shm_has_custom_id(shm, mbuf);
}

/* Whether what the last look at the share granted still holds, and is not used up. */
static inline bool npuq_ring_has_grant(const struct npuq_ring *ring, __u64 units_in)
{
	return units_in < READ_ONCE(ring->queue->units_limit) &&
	       READ_ONCE(ring->shm->header->data_used) <= READ_ONCE(ring->queue->used_at_grant);
}

/* Counts accepted bytes against the share. Once the grant is used up, the next enqueue has to look. */
static inline void npuq_ring_count_bytes(struct npuq_ring *ring, __u64 bytes)
{
	__u64 units = (bytes + NPUQ_SHARE_UNIT - 1) / NPUQ_SHARE_UNIT;

	if (!npuq_ring_has_grant(ring, npuq_fetch_add(&ring->queue->units_in, units) + units))
		WRITE_ONCE(ring->queue->limit, 0);
}

/*
 * One try at @position, which is below the limit and not beyond the tail. If another producer was
 * first, or the group is removed, the caller keeps the mbuf. Else it notifies the consumers next.
 */
static __always_inline bool npuq_ring_try_enqueue_at(struct npuq_ring *ring,
						     struct npuq_shm_mbuf *mbuf, __u64 position)
{
	__u64 *slot = npuq_ring_slot(ring, position), old = npuq_observe(slot);
	__u64 held = npuq_shm_state(mbuf), next_lap = (old | NPUQ_INDEX_MASK) + 1;
	__u64 filled = next_lap | npuq_shm_index(ring->shm, mbuf);
	__u64 *tail = &ring->queue->tail, size = READ_ONCE(mbuf->size);

	if (unlikely(npuq_ring_fills(ring, old, position) || READ_ONCE(ring->shm->header->removed)))
		return false;
	WRITE_ONCE(mbuf->sender, npuq_state_who(held));
	WRITE_ONCE(mbuf->units_before, READ_ONCE(ring->queue->units_in));
	npuq_publish(&mbuf->state, npuq_ring_state(ring, position));
	if (unlikely(!npuq_cas(slot, old, filled))) {
		WRITE_ONCE(mbuf->state, held);
		return false;
	}
	npuq_publish(tail, position + 1);
	if (unlikely(size > ring->trifle_size))
		npuq_ring_count_bytes(ring, size);
	return true;
}

static inline void npuq_ring_prefetch_slots(struct npuq_ring *ring, __u64 tail, __u64 limit)
{
	/* A polling consumer has this line, and a plain load would fetch it twice. */
	prefetchw(npuq_ring_slot(ring, tail));
	/* Later slots too, unless consumers have yet to read them. */
	if (likely(tail + NPUQ_SLOT_LOOKAHEAD + NPUQ_SLOTS_PER_LINE <= limit))
		prefetchw(npuq_ring_slot(ring, tail + NPUQ_SLOT_LOOKAHEAD));
}

static inline void npuq_ring_prefetch(struct npuq_ring *ring, __u64 position)
{
	__u32 index = READ_ONCE(*npuq_ring_slot(ring, position)) & NPUQ_INDEX_MASK;
	struct npuq_shm *shm = ring->shm;

	if (unlikely(index >= shm->mbuf_count))
		return;
	prefetchw(&shm->mbufs[array_index_nospec(index, shm->mbuf_count)]);
	npuq_prefetch_data((char *)shm->header + READ_ONCE(shm->places[index]));
}

/* If one message has its id in its head, the next ones likely do too. */
static inline void npuq_ring_prefetch_id(struct npuq_ring *ring, __u64 position)
{
	struct npuq_shm *shm = ring->shm;
	__u32 index;

	if (position >= READ_ONCE(ring->queue->scanned))
		return;
	index = READ_ONCE(*npuq_ring_slot(ring, position)) & NPUQ_INDEX_MASK;
	prefetchw(&shm->heads[npuq_bound(index, shm->mbuf_count)].transaction_id);
}

/* Takes @mbuf if it still waits at @position, the head. The caller notifies the producers next. */
static __always_inline bool npuq_ring_try_dequeue_mbuf(struct npuq_ring *ring,
						       struct npuq_shm_mbuf *mbuf, __u64 position,
						       __u32 serial)
{
	__u64 *head = &ring->queue->head;

	if (!npuq_shm_try_hold(ring->shm, mbuf, npuq_ring_state(ring, position), serial))
		return false;
	npuq_publish(head, position + 1);
	npuq_ring_give_id(ring, mbuf, position);
	return true;
}

/* One try at @position, which is not beyond the head. Returns a handle, or 0. Else as above. */
static __always_inline __u64 npuq_ring_try_dequeue_at(struct npuq_ring *ring, __u64 position)
{
	__u64 slot = npuq_observe(npuq_ring_slot(ring, position));
	__u32 index = slot & NPUQ_INDEX_MASK, serial;
	struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(ring->shm, index);

	if (unlikely(npuq_ring_fills(ring, slot, position) != 1))
		return 0;
	serial = npuq_shm_next_serial(mbuf);
	if (unlikely(READ_ONCE(mbuf->has_head))) {
		npuq_ring_prefetch_id(ring, position + NPUQ_DEQUEUE_LOOKAHEAD);
		if (unlikely(npuq_ends_stream(ring->shm, mbuf)))
			return npuq_ring_try_dequeue_end(ring, mbuf, position);
	}
	return npuq_ring_try_dequeue_mbuf(ring, mbuf, position, serial) ?
		       npuq_handle(index, serial) :
		       0;
}

static inline bool npuq_ring_is_filled(struct npuq_ring *ring, __u64 position)
{
	return npuq_ring_fills(ring, npuq_observe(npuq_ring_slot(ring, position)), position);
}

/* Fetches what comes after the head, which is below what has been scanned. */
static inline void npuq_ring_prefetch_ahead(struct npuq_ring *ring, __u64 head, __u64 scanned)
{
	if (likely(head + NPUQ_DEQUEUE_LOOKAHEAD < scanned))
		npuq_ring_prefetch(ring, head + NPUQ_DEQUEUE_LOOKAHEAD);
}

#endif
