// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Moving messages. A _fast function is inline, and makes one attempt at the plain case. All else (a
 * policy, a trace, a lost race, a wait) takes enqueue_slow() or read_slow(), which share one loop.
 */
#include <inttypes.h>

#include "common/error.h"
#include "core/lease.h"
#include "core/share.h"
#include "core/stream.h"
#include "queue/cache.h"
#include "queue/mbuf.h"
#include "queue/transfer.h"

#define MAX_PACE_NS 1500
#define PACE_NS_PER_SLOT 6

enum move {
	ENQUEUE = NPUQ_SPAN_ENQUEUE,
	DEQUEUE = NPUQ_SPAN_DEQUEUE,
	PEEK = NPUQ_SPAN_PEEK,
	READ_AHEAD = NPUQ_SPAN_READ_AHEAD,
	/* A trace shows both as a dequeue. */
	LEASE = NPUQ_SPAN_KINDS,
	LEASE_MORE,
};

struct transfer {
	enum move move;
	struct npuq_shm_mbuf *mbuf;
	struct npuq_receipt receipt;
	bool redelivered;
};

static uint32_t pace_ns(const struct npuq_queue *queue, enum npuq_side side)
{
	if (!READ_ONCE(queue->paces[side].streaming))
		return 0;
	return npuq_min(MAX_PACE_NS, (uint64_t)queue->ring.depth * PACE_NS_PER_SLOT);
}

/*
 * Each look at the other side takes cache lines from it. Two sides that look after every few
 * messages slow each other down so much that they never get further apart, so in a stream a call
 * that may wait looks only so often. A lone message, as in a request and its reply, never waits.
 */
static void keep_pace(struct npuq_queue *queue, enum npuq_side side, uint64_t position)
{
	struct npuq_pace *pace = &queue->paces[side];
	uint64_t moved = position - READ_ONCE(pace->position);
	/* If that is this thread, waiting cannot let it get ahead. */
	bool on_both_sides = READ_ONCE(queue->group->queue_handles[queue->ring.id].sides[!side]);

	WRITE_ONCE(pace->position, position);
	WRITE_ONCE(pace->streaming, moved > 1 && !on_both_sides);
	if (READ_ONCE(pace->streaming))
		WRITE_ONCE(pace->time,
			   npuq_spin_until(READ_ONCE(pace->time) + pace_ns(queue, side)));
}

static int attempt_lease(struct npuq_ring *ring, struct npuq_cache *cache,
			 struct transfer *transfer)
{
	enum npuq_lease_result result =
		npuq_ring_lease(ring, cache, transfer->move == LEASE, &transfer->mbuf);

	if (result == NPUQ_LEASE_NONE)
		return -EAGAIN;
	if (result == NPUQ_LEASE_END_OF_STREAM)
		return -ESHUTDOWN;
	transfer->redelivered = result == NPUQ_LEASE_REDELIVERED;
	transfer->receipt.position = npuq_shm_lease(ring->shm, transfer->mbuf)->position;
	return 0;
}

/* -EAGAIN if the queue is full or empty. */
static int attempt(struct npuq_queue *queue, struct transfer *transfer)
{
	struct npuq_cache *cache = npuq_cache_of(queue->group);
	__u64 *position = &transfer->receipt.position;
	struct npuq_ring *ring = &queue->ring;
	int ret;

	switch (transfer->move) {
	case ENQUEUE:
		/* A producer that drops never waits, which is how others hear of deleted files. */
		if (npuq_policy_drops(ring->policy, ring->max_age_ns) &&
		    npuq_ring_is_full(ring, READ_ONCE(ring->queue->tail)))
			npuq_group_poll_removal(queue->group);
		ret = npuq_ring_enqueue(ring, cache, transfer->mbuf, &transfer->receipt);
		return ret == -ENOSPC ? -EAGAIN : ret;
	case PEEK:
		ret = npuq_ring_peek(ring, cache, &transfer->mbuf, position);
		return ret == -ENODATA ? -EAGAIN : ret;
	case DEQUEUE:
		transfer->mbuf = npuq_ring_dequeue(ring, cache, position);
		if (transfer->mbuf)
			return 0;
		/* A copy of an end has no position. */
		*position = UINT64_MAX;
		ret = npuq_stream_make_end(ring, cache, &transfer->mbuf);
		return ret == -ENODATA ? -EAGAIN : ret;
	case LEASE:
	case LEASE_MORE:
		return attempt_lease(ring, cache, transfer);
	case READ_AHEAD:
		transfer->mbuf = npuq_ring_read_ahead(ring, position);
		if (!transfer->mbuf)
			npuq_share_await_next(ring);
		break;
	}
	return transfer->mbuf ? 0 : -EAGAIN;
}

static const char *fullness(struct npuq_ring *ring)
{
	struct npuq_queue_stats stats;

	npuq_ring_stats(ring, &stats);
	return stats.full && stats.length < stats.depth ?
		       "is full at its share of the group's memory" :
		       "is full";
}

static int failed(struct npuq_queue *queue, enum npuq_side side, int error)
{
	bool producing = side == NPUQ_PRODUCERS;

	switch (error) {
	case -EAGAIN:
		return npuq_fail_fast(error,
				      producing ? "the queue is full" : "the queue is empty");
	case -EIDRM:
		return npuq_group_removed(queue->group);
	case -EPIPE:
		return npuq_fail(error, "the %s of queue '%s' have all gone",
				 producing ? "consumers" : "producers", queue->name);
	case -ESHUTDOWN:
		return npuq_fail(error, "the stream in queue '%s' has ended", queue->name);
	case -EPROTO:
		return npuq_fail(
			error,
			"the message has a custom transaction id, and queue '%s' was not created to allow those",
			queue->name);
	case -EBUSY:
		return npuq_fail(error,
				 "an open operator has the mbuf: end it, or send a reference copy");
	case -ENOBUFS:
	case -ENOLCK:
		return npuq_group_fail(queue->group, error, "peek, or copy an end of stream");
	default:
		return npuq_wait_fail(error, "queue", queue->name,
				      producing ? fullness(&queue->ring) : "is empty");
	}
}

static void trace_move(struct npuq_queue *queue, const struct transfer *transfer,
		       struct npuq_timing timing, uint64_t bytes, int outcome)
{
	struct npuq_shm *shm = queue->ring.shm;
	struct npuq_shm_span span = { .kind = transfer->move, .outcome = outcome, .bytes = bytes };

	/* A loop that polls would drown all else. */
	if (outcome == -EAGAIN || outcome == -ESHUTDOWN ||
	    (outcome && transfer->move == LEASE_MORE))
		return;
	if (transfer->move >= LEASE)
		span.kind = NPUQ_SPAN_DEQUEUE;
	if (!outcome)
		span.position = transfer->receipt.position + 1;
	if (transfer->move == ENQUEUE && !outcome)
		span.transaction_id = transfer->receipt.transaction_id;
	else if (transfer->mbuf)
		npuq_span_describe(&span, shm, transfer->mbuf);
	npuq_span_end(queue->group, timing, &queue->label, queue->name, NULL, &span);
}

static int move_or_wait(struct npuq_queue *queue, struct transfer *transfer, int64_t timeout_ns)
{
	enum npuq_side side = transfer->move == ENQUEUE ? NPUQ_PRODUCERS : NPUQ_CONSUMERS;
	struct npuq_wait wait = { queue->group, &queue->watches[side], timeout_ns,
				  pace_ns(queue, side),
				  side == NPUQ_PRODUCERS ? queue->ring.max_age_ns : 0 };
	struct npuq_timing timing = npuq_span_begin(queue->ring.shm);
	uint64_t bytes = 0;
	int ret;

	/* Afterwards the mbuf is another's, and tracing may begin while the call waits. */
	if (transfer->move == ENQUEUE && (timing.session || timeout_ns))
		bytes = npuq_message_bytes(queue->ring.shm, transfer->mbuf);
	do {
		/* Looked at first, so that a message sent just before the hang-up is not missed. */
		bool hung_up = queue->use & NPUQ_HANGUP &&
			       npuq_shm_is_hung_up(queue->ring.shm, wait.exported->request.event);

		ret = hung_up && side == NPUQ_PRODUCERS ? -EAGAIN : attempt(queue, transfer);
		if (ret == -EAGAIN && hung_up)
			ret = npuq_shm_is_removed(queue->ring.shm) ? -EIDRM : -EPIPE;
		if (ret != -EAGAIN && ret != -ENOLCK)
			break;
		if (ret == -EAGAIN && wait.phase == NPUQ_WAIT_STARTING)
			npuq_ring_count_blocked(&queue->ring, side);
		if (ret == -EAGAIN && wait.phase != NPUQ_WAIT_SPINNING)
			npuq_pay_owed_wake_up(&queue->ring, !side);
		ret = ret == -EAGAIN ? npuq_wait(&wait) : npuq_wait_for_lock(&wait);
	} while (!ret);
	if (npuq_is_traced(queue->ring.shm))
		trace_move(queue, transfer, timing, bytes, ret);
	return npuq_wait_end(&wait, ret) ? failed(queue, side, ret) : 0;
}

/* An exclusive writer commits @position, or without it one more than its last. */
static __attribute__((noinline)) int enqueue_slow(struct npuq_queue *queue,
						  struct npuq_mbuf *handle, int64_t timeout_ns,
						  const uint64_t *position)
{
	struct npuq_found found;
	int ret;

	ret = npuq_queue_attach_within(queue, NPUQ_PRODUCERS, timeout_ns);
	if (!ret)
		ret = npuq_mbuf_find(queue->group, handle, NPUQ_OWN, &found);
	if (ret)
		return ret;
	if (npuq_queue_is_exclusive(queue, NPUQ_PRODUCERS))
		npuq_ring_mark(&queue->ring,
			       position ? *position : npuq_ring_marked(&queue->ring) + 1);
	return move_or_wait(queue, &(struct transfer){ ENQUEUE, found.mbuf }, timeout_ns);
}

/* Dequeues, peeks or reads ahead. */
static __attribute__((noinline)) int read_slow(struct npuq_queue *queue, int64_t timeout_ns,
					       struct npuq_mbuf **out, enum move move,
					       uint64_t *position)
{
	int ret = move == PEEK ? npuq_group_check(queue->group) :
				 npuq_queue_attach_within(queue, NPUQ_CONSUMERS, timeout_ns);
	struct transfer transfer = { move };

	if (!ret)
		ret = move_or_wait(queue, &transfer, timeout_ns);
	if (ret)
		return ret;
	*out = npuq_mbuf_for(queue->group, transfer.mbuf);
	if (position)
		*position = transfer.receipt.position + 1;
	return 0;
}

int npuq_queue_lease_next(struct npuq_queue *queue, bool first, int64_t timeout_ns,
			  struct npuq_shm_mbuf **out)
{
	struct transfer transfer = { first ? LEASE : LEASE_MORE };
	int ret = move_or_wait(queue, &transfer, timeout_ns);

	*out = transfer.mbuf;
	return ret ? ret : transfer.redelivered;
}

static __always_inline bool is_plain(struct npuq_queue *queue, enum npuq_side side)
{
	return atomic_load_explicit(&queue->plain[side], memory_order_acquire);
}

/* The slow path once the room that was last seen is used up. */
static __attribute__((noinline)) int enqueue_slow_at_limit(struct npuq_queue *queue,
							   struct npuq_mbuf *mbuf,
							   int64_t timeout_ns, bool paced)
{
	if (paced)
		keep_pace(queue, NPUQ_PRODUCERS, READ_ONCE(queue->ring.queue->tail));
	return enqueue_slow(queue, mbuf, timeout_ns, NULL);
}

/* The later messages of a batch that may wait have no timeout, but are still @paced. */
static __always_inline int enqueue_fast(struct npuq_queue *queue, struct npuq_mbuf *mbuf,
					int64_t timeout_ns, bool paced)
{
	struct npuq_shm_mbuf *owned = npuq_mbuf_owned(queue->group, mbuf);
	struct npuq_ring *ring = &queue->ring;
	uint64_t tail, limit;

	if (unlikely(!owned || !is_plain(queue, NPUQ_PRODUCERS) ||
		     !npuq_shm_is_plain(ring->shm, owned) || npuq_is_traced(ring->shm)))
		return enqueue_slow(queue, mbuf, timeout_ns, NULL);
	tail = npuq_observe(&ring->queue->tail);
	limit = npuq_observe(&ring->queue->limit);
	if (unlikely(tail >= limit))
		return enqueue_slow_at_limit(queue, mbuf, timeout_ns, paced);
	npuq_ring_prefetch_slots(ring, tail, limit);
	if (unlikely(!npuq_ring_try_enqueue_at(ring, owned, tail)))
		return enqueue_slow(queue, mbuf, timeout_ns, NULL);
	npuq_ring_notify(ring, NPUQ_CONSUMERS);
	return 0;
}

int npuq_enqueue(struct npuq_queue *queue, struct npuq_mbuf *mbuf, int64_t timeout_ns)
{
	return enqueue_fast(queue, mbuf, timeout_ns, timeout_ns);
}

static __always_inline int dequeue_fast_at(struct npuq_queue *queue, int64_t timeout_ns,
					   struct npuq_mbuf **out, uint64_t head)
{
	uint64_t key = queue->group->key, handle = npuq_ring_try_dequeue_at(&queue->ring, head);

	if (unlikely(!handle))
		return read_slow(queue, timeout_ns, out, DEQUEUE, NULL);
	*out = npuq_mbuf_pointer(key, handle);
	npuq_ring_notify(&queue->ring, NPUQ_PRODUCERS);
	return 0;
}

/* The slow path once the messages that were last seen are used up. */
static __attribute__((noinline)) int dequeue_slow_past_scan(struct npuq_queue *queue,
							    int64_t timeout_ns,
							    struct npuq_mbuf **out, uint64_t head,
							    bool paced)
{
	if (paced)
		keep_pace(queue, NPUQ_CONSUMERS, head);
	if (npuq_ring_is_filled(&queue->ring, head)) {
		npuq_ring_scan(&queue->ring, head);
		return dequeue_fast_at(queue, timeout_ns, out, head);
	}
	if (timeout_ns || queue->use & NPUQ_HANGUP || queue->watches[NPUQ_CONSUMERS].fd >= 0 ||
	    npuq_ring_has_returns(&queue->ring) || npuq_group_poll_removal(queue->group))
		return read_slow(queue, timeout_ns, out, DEQUEUE, NULL);
	/* The shorter a polling loop's turn, the sooner it sees its message. */
	npuq_ring_count_blocked(&queue->ring, NPUQ_CONSUMERS);
	return failed(queue, NPUQ_CONSUMERS, -EAGAIN);
}

static __always_inline int dequeue_fast(struct npuq_queue *queue, int64_t timeout_ns,
					struct npuq_mbuf **out, bool paced)
{
	uint64_t head, scanned;

	if (unlikely(!queue->group->open || !is_plain(queue, NPUQ_CONSUMERS) ||
		     npuq_is_traced(queue->ring.shm)))
		return read_slow(queue, timeout_ns, out, DEQUEUE, NULL);
	head = npuq_observe(&queue->ring.queue->head);
	scanned = READ_ONCE(queue->ring.queue->scanned);
	if (unlikely(npuq_ring_owes_end(&queue->ring)))
		return read_slow(queue, timeout_ns, out, DEQUEUE, NULL);
	if (unlikely(head >= scanned))
		return dequeue_slow_past_scan(queue, timeout_ns, out, head, paced);
	npuq_ring_prefetch_ahead(&queue->ring, head, scanned);
	return dequeue_fast_at(queue, timeout_ns, out, head);
}

int npuq_dequeue(struct npuq_queue *queue, int64_t timeout_ns, struct npuq_mbuf **out)
{
	return dequeue_fast(queue, timeout_ns, out, timeout_ns);
}

int npuq_enqueue_batch(struct npuq_queue *queue, struct npuq_mbuf *const *mbufs, unsigned int count,
		       int64_t timeout_ns)
{
	for (unsigned int done = 0; done < count; done++) {
		int ret = enqueue_fast(queue, mbufs[done], done ? 0 : timeout_ns, timeout_ns);

		if (ret)
			return done ? (int)done : ret;
	}
	return count;
}

int npuq_dequeue_batch(struct npuq_queue *queue, int64_t timeout_ns, struct npuq_mbuf **out,
		       unsigned int count)
{
	for (unsigned int done = 0; done < count; done++) {
		int ret = dequeue_fast(queue, done ? 0 : timeout_ns, &out[done], timeout_ns);

		if (ret)
			return done ? (int)done : ret;
	}
	return count;
}

int npuq_queue_peek(struct npuq_queue *queue, int64_t timeout_ns, struct npuq_mbuf **out,
		    uint64_t *position)
{
	return read_slow(queue, timeout_ns, out, PEEK, position);
}

static int check_exclusive(struct npuq_queue *queue, enum npuq_side side)
{
	if (npuq_queue_is_exclusive(queue, side))
		return npuq_group_check(queue->group);
	return npuq_fail(-EPERM, "this handle is not the exclusive %s of queue '%s'",
			 side == NPUQ_PRODUCERS ? "writer" : "reader", queue->name);
}

int npuq_enqueue_at(struct npuq_queue *queue, struct npuq_mbuf *mbuf, uint64_t position,
		    int64_t timeout_ns)
{
	struct npuq_shm_mbuf *owned = npuq_mbuf_owned(queue->group, mbuf);
	struct npuq_ring *ring = &queue->ring;
	int ret;

	if (likely(owned && npuq_queue_is_exclusive(queue, NPUQ_PRODUCERS) &&
		   !(queue->use & NPUQ_HANGUP) && !ring->policy && !ring->max_age_ns &&
		   npuq_shm_is_plain(ring->shm, owned) && !npuq_is_traced(ring->shm) &&
		   npuq_ring_try_enqueue_marked(ring, owned, position)))
		return 0;
	ret = check_exclusive(queue, NPUQ_PRODUCERS);
	return ret ? ret : enqueue_slow(queue, mbuf, timeout_ns, &position);
}

int npuq_queue_read_ahead(struct npuq_queue *queue, int64_t timeout_ns, struct npuq_mbuf **out,
			  uint64_t *position)
{
	int ret = check_exclusive(queue, NPUQ_CONSUMERS);

	return ret ? ret : read_slow(queue, timeout_ns, out, READ_AHEAD, position);
}

static int consume_oldest(struct npuq_queue *queue, uint64_t position)
{
	struct npuq_ring *ring = &queue->ring;
	struct npuq_shm_mbuf *mbuf = npuq_ring_waiting_at(ring, position - 1);

	if (position > npuq_ring_head(ring) + 1)
		return npuq_fail(-ERANGE, "message %" PRIu64 " is not the oldest in queue '%s'",
				 position, queue->name);
	if (!mbuf || !npuq_ring_dequeue_mbuf(ring, mbuf, position - 1))
		return npuq_fail(-EALREADY, "message %" PRIu64 " has left queue '%s'", position,
				 queue->name);
	npuq_shm_free(ring->shm, npuq_cache_of(queue->group), mbuf);
	return 0;
}

/* For the exclusive reader, whom nobody races. */
static void consume_up_to(struct npuq_queue *queue, uint64_t position)
{
	struct npuq_cache *cache = npuq_cache_of(queue->group);
	struct npuq_ring *ring = &queue->ring;

	for (uint64_t head = npuq_ring_head(ring); head < position; head++) {
		uint64_t handle = npuq_ring_try_dequeue_at(ring, head);

		if (handle)
			npuq_shm_free(ring->shm, cache,
				      npuq_shm_mbuf(ring->shm, npuq_handle_index(handle)));
		npuq_ring_notify(ring, NPUQ_PRODUCERS);
	}
}

int npuq_queue_consume(struct npuq_queue *queue, uint64_t position)
{
	struct npuq_ring *ring = &queue->ring;
	int ret = npuq_queue_attach(queue, NPUQ_CONSUMERS);

	if (ret)
		return ret;
	/* The tail is the producers' line, so it is read only when the cursor cannot vouch. */
	if (position > READ_ONCE(ring->queue->cursor) && position > npuq_ring_tail(ring))
		return npuq_fail(
			-ERANGE,
			"queue '%s' has had %llu messages, so there is no message %" PRIu64,
			queue->name, npuq_ring_tail(ring), position);
	if (!npuq_queue_is_exclusive(queue, NPUQ_CONSUMERS))
		return consume_oldest(queue, position);
	consume_up_to(queue, position);
	return 0;
}
