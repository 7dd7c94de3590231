// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "stream.h"

#define POSITION_MASK ((1ULL << NPUQ_END_COUNT_SHIFT) - 1)
#define COUNT_MASK (~0ULL >> NPUQ_END_COUNT_SHIFT)

bool npuq_is_bare_end(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf)
{
	return npuq_ends_stream(shm, mbuf) &&
	       (READ_ONCE(shm->heads[npuq_shm_index(shm, mbuf)].data_flags) & NPUQ_DATA_NULL ||
		!READ_ONCE(mbuf->length));
}

static bool is_last_end(__u64 ends, __u64 position)
{
	return !((ends ^ (position + 1)) & POSITION_MASK);
}

void npuq_stream_announce_end(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf, __u64 position)
{
	__u64 ends = npuq_observe(&ring->queue->ends);
	__u64 next = ((ends | POSITION_MASK) + 1) | ((position + 1) & POSITION_MASK);

	/* While it still waits, no later end can have been announced. */
	if (is_last_end(ends, position) || npuq_ring_waiting_at(ring, position) != mbuf)
		return;
	if (READ_ONCE(ring->tracks_ends))
		WRITE_ONCE(ring->queue->end_to_pass, next >> NPUQ_END_COUNT_SHIFT);
	npuq_cas(&ring->queue->ends, ends, next);
}

__u64 npuq_ring_try_dequeue_end(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf, __u64 position)
{
	__u64 had = READ_ONCE(ring->ends_had), count;

	npuq_stream_announce_end(ring, mbuf, position);
	count = npuq_ring_end_count(ring);
	if (!npuq_ring_try_dequeue_mbuf(ring, mbuf, position, npuq_shm_next_serial(mbuf)))
		return 0;
	npuq_ring_notify(ring, NPUQ_CONSUMERS);
	if (npuq_cas(&ring->ends_had, had, count) || !npuq_is_bare_end(ring->shm, mbuf))
		return npuq_shm_handle(ring->shm, mbuf);
	/* Another thread has just been given this end through the same handle. */
	npuq_shm_free(ring->shm, NULL, mbuf);
	npuq_ring_notify(ring, NPUQ_PRODUCERS);
	return 0;
}

bool npuq_stream_ends_before(struct npuq_ring *ring, __u64 position)
{
	__u64 had = npuq_observe(&ring->ends_had), ends = npuq_observe(&ring->queue->ends);
	__u64 owed = ((ends >> NPUQ_END_COUNT_SHIFT) - had) & COUNT_MASK;

	/* If the one that is owed has not been taken yet, this handle may take it itself. */
	return owed > 1 || (owed && !is_last_end(ends, position));
}

bool npuq_stream_take_end(struct npuq_ring *ring)
{
	__u64 had = npuq_observe(&ring->ends_had);

	return had != npuq_ring_end_count(ring) &&
	       npuq_cas(&ring->ends_had, had, (had + 1) & COUNT_MASK);
}

bool npuq_stream_has_ended(struct npuq_ring *ring, __u64 position)
{
	return ((READ_ONCE(ring->queue->ends) - position - 1) & POSITION_MASK) < POSITION_MASK / 2;
}

bool npuq_stream_is_passed_on(struct npuq_ring *ring)
{
	__u64 passed = npuq_observe(&ring->queue->end_relay.progress);

	return ((passed - READ_ONCE(ring->ends_had)) & COUNT_MASK) < COUNT_MASK / 2;
}

void npuq_stream_track_ends(struct npuq_ring *ring)
{
	__u64 had = READ_ONCE(ring->ends_had);

	WRITE_ONCE(ring->tracks_ends, true);
	if (had == READ_ONCE(ring->queue->end_to_pass) && !npuq_stream_is_passed_on(ring))
		WRITE_ONCE(ring->ends_had, (had - 1) & COUNT_MASK);
}

int npuq_alloc_bare_end(struct npuq_shm *shm, struct npuq_cache *cache, struct npuq_shm_mbuf **out)
{
	int ret = npuq_shm_alloc(shm, cache, 0, 0, NPUQ_QUICK, out);
	struct npuq_head *head;

	if (ret)
		ret = npuq_shm_alloc_in(shm, NPUQ_HEAP_EVIDENCE, NPUQ_HELD, 1, out);
	if (ret)
		return ret;
	npuq_shm_reset(*out, 0);
	head = npuq_shm_head(shm, *out);
	head->flow_flags = NPUQ_FLOW_EOS;
	head->data_flags = NPUQ_DATA_NULL;
	return 0;
}

int npuq_stream_make_end(struct npuq_ring *ring, struct npuq_cache *cache,
			 struct npuq_shm_mbuf **out)
{
	struct npuq_shm_mbuf *mbuf;
	int ret;

	if (!npuq_ring_owes_end(ring) || !npuq_stream_ends_before(ring, npuq_ring_head(ring)))
		return -ENODATA;
	ret = npuq_alloc_bare_end(ring->shm, cache, &mbuf);
	if (ret)
		return ret;
	if (!npuq_stream_take_end(ring)) {
		npuq_shm_free(ring->shm, cache, mbuf);
		return -ENODATA;
	}
	*out = mbuf;
	return 0;
}
