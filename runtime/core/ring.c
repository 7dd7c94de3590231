// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "ring.h"
#include "chain.h"
#include "lease.h"
#include "run.h"
#include "share.h"
#include "stream.h"

#define MAX_SCAN 256

bool npuq_ring_may_try(struct npuq_ring *ring, __u32 try)
{
	return !try ||
	       (try < NPUQ_RING_TRIES && npuq_shm_spend_budget(ring->shm, NPUQ_RING_STEPS, 1));
}

static __u64 fills_at(struct npuq_ring *ring, __u64 position)
{
	return npuq_ring_fills(ring, npuq_observe(npuq_ring_slot(ring, position)), position);
}

static bool may_try_enqueue(struct npuq_ring *ring, __u32 try)
{
	return npuq_ring_may_try(ring, try) && !npuq_should_give_up() &&
	       !npuq_shm_is_removed(ring->shm);
}

__u64 npuq_ring_tail(struct npuq_ring *ring)
{
	__u64 position = npuq_observe(&ring->queue->tail);

	for (__u32 try = 0; npuq_ring_may_try(ring, try); try++) {
		__u64 fills = fills_at(ring, position);

		if (!fills)
			break;
		position = npuq_ring_skip(ring, position, fills);
	}
	return position;
}

struct npuq_shm_mbuf *npuq_ring_waiting_at(struct npuq_ring *ring, __u64 position)
{
	__u64 slot = npuq_observe(npuq_ring_slot(ring, position));
	struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(ring->shm, slot & NPUQ_INDEX_MASK);

	if (npuq_ring_fills(ring, slot, position) != 1 ||
	    npuq_observe(&mbuf->state) != npuq_ring_state(ring, position))
		return NULL;
	return mbuf;
}

/* A slot is only filled again once its last message has been taken. */
static __u64 past_taken(struct npuq_ring *ring, __u64 position, __u64 fills)
{
	return fills > 1 ? npuq_ring_skip(ring, position, fills - 1) : position + 1;
}

__u64 npuq_ring_head(struct npuq_ring *ring)
{
	__u64 position = npuq_observe(&ring->queue->head);

	for (__u32 try = 0; npuq_ring_may_try(ring, try); try++) {
		__u64 fills = fills_at(ring, position);

		if (!fills || npuq_ring_waiting_at(ring, position))
			break;
		position = past_taken(ring, position, fills);
	}
	return position;
}

__u64 npuq_ring_cursor(struct npuq_ring *ring)
{
	return npuq_max(READ_ONCE(ring->queue->cursor), npuq_ring_head(ring));
}

static bool is_at_depth(struct npuq_ring *ring, __u64 position, __u64 limit)
{
	/* The hint lags if a consumer stopped just after taking its message. */
	return position >= limit && npuq_ring_waiting_at(ring, position - ring->depth);
}

/* Positions from @position, the tail, up to the result have room: by the depth, and by the share. */
static __u64 find_limit(struct npuq_ring *ring, __u64 position)
{
	__u64 limit = npuq_observe(&ring->queue->head) + ring->depth;

	if (is_at_depth(ring, position, limit))
		return position;
	limit = npuq_max(limit, position + 1);
	if (!npuq_ring_has_share(ring))
		return limit;
	return npuq_min(limit, position + npuq_share_room(ring, position));
}

/* Only for those who have the queue open: another's limit might land on a new queue with its id. */
static bool renew_limit(struct npuq_ring *ring, __u64 position)
{
	__u64 limit = find_limit(ring, position);

	if (limit > position)
		npuq_publish(&ring->queue->limit, limit);
	return limit > position;
}

bool npuq_ring_is_full(struct npuq_ring *ring, __u64 tail)
{
	return tail >= npuq_observe(&ring->queue->limit) && find_limit(ring, tail) == tail;
}

/* The last message of a stream is dropped only for a newer one. */
static bool has_successor(struct npuq_ring *ring, __u64 position)
{
	struct npuq_shm_mbuf *next = npuq_ring_waiting_at(ring, position + 1);

	return next && !npuq_is_bare_end(ring->shm, next);
}

/* Whether @oldest, at @position, is to go for its age. */
static bool is_aged(struct npuq_ring *ring, struct npuq_shm_mbuf *oldest, __u64 position, __u64 now)
{
	__u64 time = READ_ONCE(oldest->enqueue_time);

	return has_successor(ring, position) && time <= now && now - time >= ring->max_age_ns;
}

/* Whether a full queue drops @oldest for a new message. By age, only a given depth makes it wait. */
static bool gives_way(struct npuq_ring *ring, struct npuq_shm_mbuf *oldest, __u64 tail)
{
	if (ring->policy & NPUQ_QUEUE_OVERWRITE)
		return true;
	return ring->max_age_ns &&
	       (!READ_ONCE(ring->queue->has_given_depth) || !is_at_depth(ring, tail, 0) ||
		READ_ONCE(oldest->enqueue_time) + ring->max_age_ns <= npuq_now());
}

bool npuq_ring_is_blocked_slow(struct npuq_ring *ring)
{
	struct npuq_shm_mbuf *oldest;
	__u64 tail;

	if (ring->policy & NPUQ_QUEUE_OVERWRITE)
		return false;
	tail = npuq_ring_tail(ring);
	if (!npuq_ring_is_full(ring, tail))
		return false;
	if (!ring->max_age_ns)
		return true;
	oldest = npuq_ring_waiting_at(ring, npuq_ring_head(ring));
	return oldest && !gives_way(ring, oldest, tail);
}

void npuq_pay_owed_wake_up(struct npuq_ring *ring, enum npuq_side side)
{
	struct npuq_shm_wait *sleepers = &ring->queue->waits[side];

	if (READ_ONCE(sleepers->armed) != READ_ONCE(sleepers->woken) &&
	    npuq_shm_is_ready(ring->shm, npuq_side_event(ring->id, side)))
		npuq_ring_notify(ring, side);
}

void npuq_ring_scan(struct npuq_ring *ring, __u64 position)
{
	__u64 end;

	npuq_ring_prefetch(ring, position);
	/* A lone message should not wait for the producers' line. */
	if (!fills_at(ring, position + 1))
		return;
	end = npuq_min(READ_ONCE(ring->queue->tail), position + MAX_SCAN);
	/* Reading a line that is still being filled would take it from the producer each time. */
	if (end > position + 2 * NPUQ_SLOTS_PER_LINE)
		end -= end % NPUQ_SLOTS_PER_LINE;
	for (__u64 later = position; later < end; later += NPUQ_SLOTS_PER_LINE)
		prefetch(npuq_ring_slot(ring, later));
	for (__u64 later = position + 1; later < end && later <= position + NPUQ_DEQUEUE_LOOKAHEAD;
	     later++)
		npuq_ring_prefetch(ring, later);
	WRITE_ONCE(ring->queue->scanned, end);
}

/* The bytes of a chain that npuq_ring_try_enqueue_at() does not count. */
static __u64 bytes_after(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf)
{
	__u64 bytes = 0;

	for (__u32 count = 1; READ_ONCE(mbuf->next) && count < NPUQ_MAX_CHAIN; count++) {
		mbuf = npuq_shm_mbuf(shm, READ_ONCE(mbuf->next));
		bytes += npuq_max(READ_ONCE(mbuf->size),
				  shm->geometry.size / shm->geometry.max_mbufs);
	}
	return bytes;
}

bool npuq_ring_enqueue_plain(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf, __u64 *at)
{
	__u64 chained = bytes_after(ring->shm, mbuf);

	for (__u32 try = 0; may_try_enqueue(ring, try); try++) {
		__u64 position = npuq_ring_tail(ring), limit = npuq_observe(&ring->queue->limit);

		if (position >= limit && !renew_limit(ring, position))
			break;
		npuq_ring_prefetch_slots(ring, position, limit);
		if (npuq_ring_try_enqueue_at(ring, mbuf, position)) {
			if (chained)
				npuq_ring_count_bytes(ring, chained);
			npuq_ring_notify(ring, NPUQ_CONSUMERS);
			*at = position;
			return true;
		}
	}
	return false;
}

struct npuq_shm_mbuf *npuq_ring_dequeue_plain(struct npuq_ring *ring, __u64 *at)
{
	__u64 position = npuq_observe(&ring->queue->head);

	for (__u32 try = 0; npuq_ring_may_try(ring, try); try++) {
		__u64 fills = fills_at(ring, position), scanned = READ_ONCE(ring->queue->scanned),
		      handle;

		/* An end that was taken before this position had been announced by then. */
		if (!fills || (npuq_ring_owes_end(ring) &&
			       npuq_stream_ends_before(ring, npuq_ring_head(ring))))
			break;
		if (position < scanned)
			npuq_ring_prefetch_ahead(ring, position, scanned);
		else
			npuq_ring_scan(ring, position);
		handle = npuq_ring_try_dequeue_at(ring, position);
		if (handle) {
			npuq_ring_notify(ring, NPUQ_PRODUCERS);
			*at = position;
			return npuq_shm_mbuf(ring->shm, npuq_handle_index(handle));
		}
		position = past_taken(ring, position, fills);
	}
	return NULL;
}

bool npuq_ring_dequeue_mbuf(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf, __u64 position)
{
	if (!npuq_ring_try_dequeue_mbuf(ring, mbuf, position, npuq_shm_next_serial(mbuf)))
		return false;
	npuq_ring_notify(ring, NPUQ_PRODUCERS);
	return true;
}

int npuq_shm_leave_operators(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf)
{
	for (__u32 count = 0; mbuf && count < NPUQ_MAX_CHAIN; count++) {
		if (mbuf->in_op && npuq_runs_use(shm, shm->slot, mbuf))
			return -EBUSY;
		mbuf->in_op = NPUQ_OP_UNUSED;
		mbuf = npuq_chain_next(shm, mbuf);
	}
	return 0;
}

/* Where programs choose ids, automatic ones go on from the highest, so that they never repeat it. */
static void count_id(struct npuq_ring *ring, __u64 *id)
{
	if (!*id)
		*id = npuq_fetch_add(&ring->queue->last_id, 1) + 1;
	for (__u32 try = 0; npuq_ring_may_try(ring, try); try++) {
		__u64 last = READ_ONCE(ring->queue->last_id);

		if (last >= *id || npuq_cas(&ring->queue->last_id, last, *id))
			break;
	}
}

/* Of the messages that a full queue drops. */
static __u64 *displaced_count(struct npuq_ring *ring)
{
	return ring->policy & NPUQ_QUEUE_OVERWRITE ? &ring->queue->overwritten :
						     &ring->queue->aged_out;
}

/* A message that a channel is sending leaves the queue as if it had been dequeued. */
static void count_dropped(struct npuq_ring *ring, __u64 position, __u64 *counter)
{
	if (position >= READ_ONCE(ring->queue->cursor))
		npuq_fetch_add(counter, 1);
}

static void drop(struct npuq_ring *ring, struct npuq_cache *cache, struct npuq_shm_mbuf *mbuf,
		 __u64 position, __u64 *counter)
{
	if (!npuq_ring_dequeue_mbuf(ring, mbuf, position))
		return;
	count_dropped(ring, position, counter);
	npuq_shm_free(ring->shm, cache, mbuf);
}

static bool enqueue_dropping(struct npuq_ring *ring, struct npuq_cache *cache,
			     struct npuq_shm_mbuf *mbuf, __u64 *at)
{
	bool is_end = npuq_is_bare_end(ring->shm, mbuf);

	for (__u32 try = 0; may_try_enqueue(ring, try); try++) {
		/* Found first, so that nothing is dropped once a consumer has made room. */
		__u64 head = npuq_ring_head(ring), tail;
		struct npuq_shm_mbuf *oldest = npuq_ring_waiting_at(ring, head);

		if (npuq_ring_enqueue_plain(ring, mbuf, at))
			return true;
		tail = npuq_ring_tail(ring);
		if (is_end && tail - head < npuq_ring_capacity(ring)) {
			if (!npuq_ring_try_enqueue_at(ring, mbuf, tail))
				continue;
			npuq_ring_notify(ring, NPUQ_CONSUMERS);
			*at = tail;
			return true;
		}
		if (!oldest)
			continue;
		if (!gives_way(ring, oldest, tail) || npuq_shm_is_removed(ring->shm))
			break;
		drop(ring, cache, oldest, head, displaced_count(ring));
	}
	return false;
}

bool npuq_ring_enqueue_unchecked(struct npuq_ring *ring, struct npuq_cache *cache,
				 struct npuq_shm_mbuf *mbuf, __u64 *at)
{
	if (ring->max_age_ns)
		WRITE_ONCE(mbuf->enqueue_time, npuq_now());
	if (npuq_policy_drops(ring->policy, ring->max_age_ns))
		return enqueue_dropping(ring, cache, mbuf, at);
	return npuq_ring_enqueue_plain(ring, mbuf, at);
}

int npuq_ring_enqueue(struct npuq_ring *ring, struct npuq_cache *cache, struct npuq_shm_mbuf *mbuf,
		      struct npuq_receipt *receipt)
{
	__u64 *id = npuq_shm_transaction_id(ring->shm, mbuf), callers_id = *id;
	int ret =
		npuq_shm_is_removed(ring->shm) ? -EIDRM : npuq_shm_leave_operators(ring->shm, mbuf);

	if (ret)
		return ret;
	if (ring->policy & NPUQ_QUEUE_CUSTOM_IDS) {
		/* Waiting for room should not use ids up. */
		if (npuq_ring_is_blocked_slow(ring))
			return -ENOSPC;
		count_id(ring, id);
	} else if (npuq_shm_has_custom_id(ring->shm, mbuf)) {
		return -EPROTO;
	}
	receipt->transaction_id = *id;
	if (npuq_ring_enqueue_unchecked(ring, cache, mbuf, &receipt->position)) {
		/* As npuq_ring_give_id() will have it. */
		receipt->transaction_id = receipt->transaction_id ?: receipt->position + 1;
		return 0;
	}
	*id = callers_id;
	return npuq_shm_is_removed(ring->shm) ? -EIDRM : -ENOSPC;
}

void npuq_ring_drop_aged(struct npuq_ring *ring, struct npuq_cache *cache)
{
	__u64 now = npuq_now();

	for (__u32 try = 0; npuq_ring_may_try(ring, try) && !npuq_should_give_up(); try++) {
		__u64 position = npuq_ring_head(ring);
		struct npuq_shm_mbuf *oldest = npuq_ring_waiting_at(ring, position);

		if (!fills_at(ring, position + 1))
			break;
		if (!oldest)
			continue;
		if (!is_aged(ring, oldest, position, now))
			break;
		drop(ring, cache, oldest, position, &ring->queue->aged_out);
	}
}

bool npuq_ring_shed(struct npuq_ring *ring)
{
	struct npuq_shm_mbuf *oldest;
	__u64 head;

	if (!npuq_policy_drops(ring->policy, ring->max_age_ns))
		return false;
	head = npuq_ring_head(ring);
	oldest = npuq_ring_waiting_at(ring, head);
	if (!oldest || !has_successor(ring, head) || npuq_share_room(ring, npuq_ring_tail(ring)) ||
	    !npuq_ring_dequeue_mbuf(ring, oldest, head))
		return false;
	count_dropped(ring, head, displaced_count(ring));
	npuq_chain_dissolve(ring->shm, oldest);
	return true;
}

struct npuq_shm_mbuf *npuq_ring_dequeue(struct npuq_ring *ring, struct npuq_cache *cache, __u64 *at)
{
	struct npuq_shm_mbuf *mbuf;

	if (ring->max_age_ns)
		npuq_ring_drop_aged(ring, cache);
	mbuf = npuq_ring_dequeue_plain(ring, at);
	if (!mbuf && unlikely(npuq_ring_has_returns(ring)))
		mbuf = npuq_ring_dequeue_returned(ring, at);
	return mbuf;
}

int npuq_ring_peek(struct npuq_ring *ring, struct npuq_cache *cache, struct npuq_shm_mbuf **out,
		   __u64 *at)
{
	if (ring->max_age_ns)
		npuq_ring_drop_aged(ring, cache);
	for (__u32 try = 0; npuq_ring_may_try(ring, try) && !npuq_should_give_up(); try++) {
		__u64 position = npuq_ring_head(ring);
		struct npuq_shm_mbuf *oldest;
		int ret = -ESTALE;

		if (!fills_at(ring, position))
			break;
		oldest = npuq_ring_waiting_at(ring, position);
		if (oldest)
			ret = npuq_chain_copy(ring->shm, oldest, npuq_ring_state(ring, position),
					      out);
		if (!ret)
			npuq_ring_give_id(ring, *out, position);
		*at = position;
		if (ret != -ESTALE)
			return ret;
	}
	return -ENODATA;
}

struct npuq_shm_mbuf *npuq_ring_read_ahead(struct npuq_ring *ring, __u64 *position)
{
	__u64 cursor = READ_ONCE(ring->queue->cursor);
	struct npuq_shm_mbuf *mbuf = npuq_ring_waiting_at(ring, cursor);

	/* A message that still waits there shows that the head has not passed the cursor. */
	if (!mbuf) {
		cursor = npuq_ring_cursor(ring);
		mbuf = npuq_ring_waiting_at(ring, cursor);
	}
	if (!mbuf)
		return NULL;
	if (npuq_ring_is_filled(ring, cursor + NPUQ_DEQUEUE_LOOKAHEAD))
		npuq_ring_prefetch(ring, cursor + NPUQ_DEQUEUE_LOOKAHEAD);
	WRITE_ONCE(mbuf->serial, npuq_shm_next_serial(mbuf));
	npuq_ring_give_id(ring, mbuf, cursor);
	WRITE_ONCE(ring->queue->cursor, cursor + 1);
	*position = cursor;
	return mbuf;
}

/* Of the two marks, the later one whose enqueue has happened. */
static struct npuq_shm_mark *committed_mark(struct npuq_ring *ring, __u64 tail)
{
	struct npuq_shm_mark *marks = ring->queue->marks;
	__u64 first = npuq_observe(&marks[0].accepted), second = npuq_observe(&marks[1].accepted);

	return &marks[first > tail || (second <= tail && second > first)];
}

static void mark_at(struct npuq_ring *ring, __u64 tail, __u64 position)
{
	struct npuq_shm_mark *marks = ring->queue->marks;
	struct npuq_shm_mark *spare = &marks[committed_mark(ring, tail) == marks];

	npuq_publish(&spare->accepted, tail + 1);
	npuq_publish(&spare->position, position);
}

void npuq_ring_mark(struct npuq_ring *ring, __u64 position)
{
	mark_at(ring, npuq_ring_tail(ring), position);
}

bool npuq_ring_try_enqueue_marked(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf,
				  __u64 position)
{
	__u64 tail = npuq_observe(&ring->queue->tail), limit = npuq_observe(&ring->queue->limit);

	/* A mark at a tail that lags would count as committed. */
	if (tail >= limit || npuq_ring_is_filled(ring, tail))
		return false;
	npuq_ring_prefetch_slots(ring, tail, limit);
	mark_at(ring, tail, position);
	if (!npuq_ring_try_enqueue_at(ring, mbuf, tail))
		return false;
	npuq_ring_notify(ring, NPUQ_CONSUMERS);
	return true;
}

__u64 npuq_ring_marked(struct npuq_ring *ring)
{
	struct npuq_shm_mark *mark = committed_mark(ring, npuq_ring_tail(ring));

	return mark->accepted ? mark->position : 0;
}

void npuq_ring_settle_marks(struct npuq_ring *ring)
{
	__u64 tail = npuq_ring_tail(ring);

	for (__u32 i = 0; i < 2; i++)
		if (ring->queue->marks[i].accepted > tail)
			npuq_publish(&ring->queue->marks[i].accepted, 0);
}
