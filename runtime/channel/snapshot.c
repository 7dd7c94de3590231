// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "channel/snapshot.h"
#include "core/chain.h"
#include "queue/cache.h"
#include "queue/mbuf.h"

/* Whether what has been read from @mbuf counts. */
static bool still_waits(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf, uint64_t at)
{
	/* Pairs with the swap of its state by whoever drops it. */
	smp_rmb();
	return npuq_shm_state(mbuf) == npuq_ring_state(ring, at);
}

static int copy_bytes(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf, uint64_t length,
		      struct npuq_message_snapshot *snapshot)
{
	const void *body = npuq_shm_at(ring->shm, npuq_shm_place(ring->shm, mbuf), length);
	struct npuq_frame *frame = &snapshot->frame;

	if (!body)
		return -ESTALE;
	*frame = (struct npuq_frame){ memcpy(snapshot->body, body, length), length };
	frame->id = READ_ONCE(*npuq_shm_transaction_id(ring->shm, mbuf)) ?: snapshot->position;
	if (READ_ONCE(mbuf->has_head)) {
		snapshot->head = ring->shm->heads[npuq_shm_index(ring->shm, mbuf)];
		snapshot->head.transaction_id = frame->id;
		frame->head = &snapshot->head;
	}
	snapshot->copy = NULL;
	return still_waits(ring, mbuf, snapshot->position - 1) ? 0 : -ESTALE;
}

int npuq_snapshot_next(struct npuq_queue *queue, uint64_t after,
		       struct npuq_message_snapshot *snapshot)
{
	struct npuq_ring *ring = &queue->ring;
	struct npuq_shm_mbuf *mbuf;
	uint64_t at, length;
	int ret;

	if (ring->max_age_ns)
		npuq_ring_drop_aged(ring, npuq_cache_of(queue->group));
	at = npuq_max(after, npuq_ring_head(ring));
	if (!npuq_ring_is_filled(ring, at))
		return -ENODATA;
	mbuf = npuq_ring_waiting_at(ring, at);
	if (!mbuf)
		return -ESTALE;
	snapshot->position = at + 1;
	length = READ_ONCE(mbuf->length);
	if (length <= sizeof(snapshot->body) && !READ_ONCE(mbuf->next))
		ret = copy_bytes(ring, mbuf, length, snapshot);
	else
		ret = npuq_chain_copy(ring->shm, mbuf, npuq_ring_state(ring, at), &snapshot->copy);
	if (ret)
		return ret;
	/* From here on, the queue does not count it if it drops it. */
	WRITE_ONCE(ring->queue->cursor, at + 1);
	if (snapshot->copy)
		npuq_ring_give_id(ring, snapshot->copy, at);
	return 0;
}

void npuq_discard_up_to(struct npuq_queue *queue, uint64_t position)
{
	struct npuq_ring *ring = &queue->ring;

	for (uint64_t at = npuq_ring_head(ring); at < position; at++) {
		struct npuq_shm_mbuf *mbuf = npuq_ring_waiting_at(ring, at);

		if (mbuf && npuq_ends_stream(ring->shm, mbuf))
			break;
		npuq_queue_consume(queue, at + 1);
	}
}
