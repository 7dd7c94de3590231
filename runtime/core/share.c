// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "share.h"
#include "queue.h"

/* Of what is free only in caches, a look grants no more than this fraction of the group. */
#define CACHED_GRANT_DIVISOR 256
/* Freeing an mbuf of less than this fraction of the group is not worth a look at every queue. */
#define NOTABLE_DIVISOR 1024

struct amount {
	__u64 bytes;
	__u64 mbufs;
};

static __u64 less(__u64 amount, __u64 taken)
{
	return amount - npuq_min(amount, taken);
}

/* Freeing takes no lock, so the heap counts cached mbufs as used. */
static void add_cached(struct npuq_shm *shm, struct amount *free)
{
	__u32 top = npuq_shm_mbuf_top(shm);

	if (!npuq_shm_may_sweep(shm))
		return;
	for (__u32 index = 1; index < top; index++) {
		__u64 state = READ_ONCE(shm->mbufs[index].state);

		npuq_shm_cond_resched(index);
		if (npuq_state_kind(state) != NPUQ_CACHED)
			continue;
		free->bytes +=
			npuq_class_size(npuq_bound(npuq_state_who(state), NPUQ_SIZE_CLASSES));
		free->mbufs++;
	}
}

static struct amount free_in_heap(struct npuq_shm *shm)
{
	return (struct amount){ less(shm->geometry.size, READ_ONCE(shm->header->data_used)),
				less(shm->geometry.max_mbufs,
				     READ_ONCE(shm->header->mbufs_taken)) };
}

bool npuq_share_has_free(struct npuq_shm *shm, __u64 bytes, __u64 mbufs)
{
	struct amount free = free_in_heap(shm);

	if (free.bytes < bytes || free.mbufs < mbufs)
		add_cached(shm, &free);
	return free.bytes >= bytes && free.mbufs >= mbufs;
}

static struct amount held_by(struct npuq_ring *ring, __u64 tail, __u64 units_in)
{
	__u64 head = npuq_ring_head(ring);
	struct npuq_shm_mbuf *oldest = npuq_ring_waiting_at(ring, head);
	__s32 units = oldest ? units_in - READ_ONCE(oldest->units_before) : 0;

	/* If it has just been taken, its count may be another queue's. There is room for one then. */
	smp_rmb();
	if (head >= tail || units < 0 || npuq_ring_waiting_at(ring, head) != oldest || !oldest)
		return (struct amount){};
	return (struct amount){ (__u64)units * NPUQ_SHARE_UNIT, tail - head };
}

/* Mbufs are plentiful beside a queue's depth, so of those it may have as many as are free. */
static bool is_within(struct amount held, struct amount free)
{
	return held.bytes <= free.bytes / NPUQ_SHARE_DIVISOR && held.mbufs <= free.mbufs;
}

static __u64 room_in_share(struct npuq_ring *ring, __u64 position)
{
	const struct npuq_shm_geometry *geometry = &ring->shm->geometry;
	struct npuq_shm_header *header = ring->shm->header;
	__u64 units_in = READ_ONCE(ring->queue->units_in), used = READ_ONCE(header->data_used);
	struct amount free = free_in_heap(ring->shm);
	__u64 grant = free.bytes / NPUQ_SHARE_DIVISOR;
	struct amount held;

	if (likely(npuq_ring_has_grant(ring, units_in) && free.mbufs >= 2ULL * ring->depth))
		return ring->depth;
	held = held_by(ring, position, units_in);
	if (!is_within(held, free)) {
		/* The search is long, so it is only for a queue that has under half of any share. */
		if (held.bytes > npuq_max(grant, geometry->size / (2 * NPUQ_SHARE_DIVISOR + 2)))
			return 0;
		add_cached(ring->shm, &free);
		if (!is_within(held, free))
			return 0;
		grant = npuq_min(free.bytes / NPUQ_SHARE_DIVISOR,
				 held.bytes + geometry->size / CACHED_GRANT_DIVISOR);
	}
	WRITE_ONCE(ring->queue->used_at_grant, used);
	WRITE_ONCE(ring->queue->units_limit, units_in + (grant - held.bytes) / NPUQ_SHARE_UNIT);
	return 1 + (free.mbufs - held.mbufs) / 2;
}

__u64 npuq_share_room(struct npuq_ring *ring, __u64 position)
{
	__u64 room = room_in_share(ring, position);

	if (!room && READ_ONCE(ring->queue->awaited) == position + 1)
		return 1;
	return room;
}

void npuq_share_await_next(struct npuq_ring *ring)
{
	WRITE_ONCE(ring->queue->awaited, npuq_ring_cursor(ring) + 1);
	/* Pairs with npuq_shm_arm(). */
	smp_mb();
}

bool npuq_share_reclaim(struct npuq_shm *shm)
{
	struct npuq_ring ring;
	bool dropped = false;

	/* The caller searches the heap after each round. */
	if (!npuq_shm_spend_budget(shm, NPUQ_SHARE_STEPS, shm->block_count / NPUQ_MBUFS_PER_STEP))
		return false;
	for (__u32 id = npuq_shm_queue_top(shm);
	     id-- && npuq_shm_spend_budget(shm, NPUQ_SHARE_STEPS, 1);)
		dropped |= !npuq_ring_load(shm, id, &ring) && npuq_ring_shed(&ring);
	return dropped;
}

void npuq_share_notify_freed(struct npuq_shm *shm, __u64 size)
{
	struct npuq_ring ring;

	if (size < shm->geometry.size / NOTABLE_DIVISOR)
		return;
	/* Pairs with npuq_shm_arm(). */
	smp_mb();
	for (__u32 id = npuq_shm_queue_top(shm);
	     id-- && npuq_shm_spend_budget(shm, NPUQ_SHARE_STEPS, 1);)
		if (!npuq_ring_load(shm, id, &ring) && npuq_ring_has_share(&ring))
			npuq_pay_owed_wake_up(&ring, NPUQ_PRODUCERS);
}
