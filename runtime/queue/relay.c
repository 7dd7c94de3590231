// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "core/chain.h"
#include "core/stream.h"
#include "queue/cache.h"
#include "queue/mbuf.h"
#include "queue/relay.h"

/* Progress is a position, above one more than the id of the last queue that has the message. */
#define STEP_BITS 13
#define LAST_STEP ((1U << STEP_BITS) - 1)
_Static_assert(NPUQ_MAX_QUEUES < LAST_STEP, "every queue has a step");

/* Up to here, copying the bytes costs less than the allocator's lock, which a reference takes. */
#define COPIED_SIZE 512

int npuq_relay_open(struct npuq_group *group, const char *name, struct npuq_queue **out)
{
	struct npuq_queue *queue;
	int ret = npuq_queue_open(group, name, NULL, &queue);

	if (ret)
		return ret;
	/* Only reading ahead rules out a queue that drops, and a relay does not. */
	queue->use = NPUQ_EXCLUSIVE_READER;
	ret = npuq_queue_attach(queue, NPUQ_CONSUMERS);
	if (ret)
		npuq_queue_close(queue);
	else
		*out = queue;
	return ret;
}

/* Whether what was read from @front's mbuf counts. */
static bool still_waits(struct npuq_ring *ring, const struct npuq_front *front)
{
	smp_rmb();
	return npuq_shm_state(front->mbuf) == npuq_ring_state(ring, front->position);
}

bool npuq_relay_look(struct npuq_queue *from, struct npuq_front *front)
{
	static const struct npuq_head no_head;
	struct npuq_ring *ring = &from->ring;
	struct npuq_shm *shm = ring->shm;
	const struct npuq_head *head;
	struct npuq_shm_mbuf *mbuf;

	if (ring->max_age_ns)
		npuq_ring_drop_aged(ring, npuq_cache_of(from->group));
	front->position = npuq_ring_head(ring);
	mbuf = npuq_ring_waiting_at(ring, front->position);
	if (!mbuf)
		return false;
	if (front->position >= READ_ONCE(ring->queue->scanned))
		npuq_ring_scan(ring, front->position);
	npuq_ring_prefetch_ahead(ring, front->position, READ_ONCE(ring->queue->scanned));
	front->mbuf = mbuf;
	front->transaction_id = *npuq_shm_transaction_id(shm, mbuf) ?: front->position + 1;
	head = mbuf->has_head ? &shm->heads[npuq_shm_index(shm, mbuf)] : &no_head;
	front->route_label = head->route_label;
	front->ends_stream = head->flow_flags & NPUQ_FLOW_EOS;
	front->is_bare_end = front->ends_stream && npuq_is_bare_end(shm, mbuf);
	memcpy(front->deals, head->deals, sizeof(front->deals));
	return still_waits(ring, front);
}

static uint64_t progress_of(const struct npuq_front *front, uint32_t step)
{
	return front->position << STEP_BITS | step;
}

uint64_t npuq_relay_begun(struct npuq_queue *from)
{
	uint64_t progress = from->ring.queue->relay.progress;

	return progress ? (progress >> STEP_BITS) + 1 : 0;
}

bool npuq_relay_has_begun(struct npuq_queue *from, const struct npuq_front *front)
{
	return npuq_relay_begun(from) > front->position;
}

/* Null unless the message is small, nothing else has its data, and there is room. */
static struct npuq_shm_mbuf *copy_bytes(struct npuq_shm *shm, struct npuq_cache *cache,
					struct npuq_shm_mbuf *mbuf)
{
	/* The same class has the same alignment. */
	uint64_t room = (uint64_t)READ_ONCE(mbuf->size_class) * NPUQ_LINE;
	struct npuq_shm_mbuf *copy;

	if (!cache || !room || room > COPIED_SIZE || mbuf->next || READ_ONCE(mbuf->shared))
		return NULL;
	if (npuq_shm_alloc(shm, cache, room, 0, NPUQ_QUICK, &copy))
		return NULL;
	memcpy(npuq_data_of(shm, copy), npuq_data_of(shm, mbuf), room);
	copy->size = mbuf->size;
	copy->length = mbuf->length;
	copy->has_head = mbuf->has_head;
	if (copy->has_head)
		shm->heads[npuq_shm_index(shm, copy)] = shm->heads[npuq_shm_index(shm, mbuf)];
	return copy;
}

static int make_copy(struct npuq_ring *ring, struct npuq_cache *cache,
		     const struct npuq_front *front, struct npuq_shm_mbuf **copy)
{
	struct npuq_shm *shm = ring->shm;
	int ret;

	*copy = copy_bytes(shm, cache, front->mbuf);
	if (*copy) {
		ret = still_waits(ring, front) ? 0 : -ESTALE;
	} else {
		ret = npuq_chain_copy(shm, front->mbuf, npuq_ring_state(ring, front->position),
				      copy);
		if (ret)
			return ret;
		/* Copies may wait in queues for long, so half the reserve is left to others. */
		if (READ_ONCE(shm->header->mbufs_taken) >
		    shm->geometry.max_mbufs + NPUQ_RESERVED_MBUFS / 2)
			ret = -ENOBUFS;
	}
	if (ret)
		npuq_shm_free(shm, cache, *copy);
	else
		*npuq_shm_transaction_id(shm, *copy) = front->transaction_id;
	return ret;
}

static void adapt_head(struct npuq_shm *shm, struct npuq_shm_mbuf *copy,
		       const struct npuq_front *front, uint64_t latest)
{
	struct npuq_head *head;

	if (!latest && !copy->has_head)
		return;
	head = npuq_shm_head(shm, copy);
	head->deals[0] = latest ?: front->deals[0];
	head->deals[1] = front->deals[latest ? 0 : 1];
	if (!front->ends_stream)
		head->flow_flags &= ~NPUQ_FLOW_EOS;
}

/* The plain case, at the first try. */
static bool try_enqueue_plain(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf)
{
	uint64_t tail = npuq_observe(&ring->queue->tail), limit = npuq_observe(&ring->queue->limit);

	if (ring->policy || ring->max_age_ns || tail >= limit ||
	    !npuq_shm_is_plain(ring->shm, mbuf) || npuq_is_traced(ring->shm))
		return false;
	npuq_ring_prefetch_slots(ring, tail, limit);
	return npuq_ring_try_enqueue_at(ring, mbuf, tail);
}

/* The message has left its queue, as far as a timeline goes, once the first copy is under way. */
static void trace_taking(struct npuq_queue *from, const struct npuq_front *front,
			 struct npuq_shm_mbuf *copy)
{
	struct npuq_shm_span span = { .kind = NPUQ_SPAN_DEQUEUE, .position = front->position + 1 };

	npuq_span_describe(&span, from->ring.shm, copy);
	npuq_span_end(from->group, (struct npuq_timing){}, &from->label, from->name, NULL, &span);
}

static int enqueue_traced(struct npuq_queue *to, struct npuq_cache *cache,
			  struct npuq_shm_mbuf *copy)
{
	struct npuq_timing timing = npuq_span_begin(to->ring.shm);
	struct npuq_shm_span span = { .kind = NPUQ_SPAN_ENQUEUE };
	struct npuq_receipt receipt;
	int ret;

	if (timing.session)
		npuq_span_describe(&span, to->ring.shm, copy);
	ret = npuq_ring_enqueue(&to->ring, cache, copy, &receipt);
	if (ret || !timing.session)
		return ret;
	span.position = receipt.position + 1;
	npuq_span_end(to->group, timing, &to->label, to->name, NULL, &span);
	return 0;
}

static int enqueue_copy(struct npuq_shm_relay *relay, uint64_t progress, struct npuq_queue *queue,
			struct npuq_cache *cache, struct npuq_shm_mbuf *copy)
{
	struct npuq_ring *to = &queue->ring;
	int ret;

	npuq_publish(&relay->next_progress, progress);
	npuq_publish(&relay->copy, npuq_shm_handle(to->shm, copy));
	ret = try_enqueue_plain(to, copy) ? 0 : enqueue_traced(queue, cache, copy);
	if (!ret)
		npuq_publish(&relay->progress, progress);
	npuq_publish(&relay->copy, 0);
	if (ret)
		npuq_shm_free(to->shm, cache, copy);
	return ret == -ENOSPC ? -EAGAIN : ret;
}

int npuq_relay_pass(struct npuq_queue *from, const struct npuq_front *front,
		    const struct npuq_relay_target *to, unsigned int count,
		    struct npuq_queue **stuck)
{
	struct npuq_cache *cache = npuq_cache_of(from->group);
	struct npuq_ring *ring = &from->ring;
	struct npuq_shm_relay *relay = &ring->queue->relay;

	for (unsigned int i = 0; i < count; i++) {
		uint64_t progress = progress_of(front, to[i].queue->ring.id + 1);
		struct npuq_shm_mbuf *copy;
		int ret;

		if (relay->progress >= progress)
			continue;
		/* Whatever queues a successor serves, it then has only to consume the message. */
		if (i == count - 1)
			progress = progress_of(front, LAST_STEP);
		*stuck = to[i].queue;
		if (npuq_ring_is_blocked(&to[i].queue->ring))
			return -EAGAIN;
		if (to[i].only_end)
			ret = npuq_alloc_bare_end(ring->shm, cache, &copy);
		else
			ret = make_copy(ring, cache, front, &copy);
		if (ret)
			return ret;
		adapt_head(ring->shm, copy, front, to[i].deal);
		if (npuq_is_traced(ring->shm) && !npuq_relay_has_begun(from, front))
			trace_taking(from, front, copy);
		ret = enqueue_copy(relay, progress, to[i].queue, cache, copy);
		if (ret)
			return ret;
	}
	if (npuq_ring_try_dequeue_mbuf(ring, front->mbuf, front->position,
				       npuq_shm_next_serial(front->mbuf)))
		npuq_shm_free(ring->shm, cache, front->mbuf);
	return 0;
}
