// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "queue.h"
#include "chain.h"
#include "heap.h"
#include "lease.h"
#include "share.h"

#define KNOWN_POLICIES (NPUQ_QUEUE_OVERWRITE | NPUQ_QUEUE_CUSTOM_IDS)
/* Even a short queue gets 64 slots, so that their lap count takes years to wrap. */
#define MIN_RING_ORDER 6

/* A queue that is full of trifles has this fraction of the group. */
#define TRIFLE_DIVISOR 256

__u32 npuq_members_count(const struct npuq_shm_members *members)
{
	__u32 count = 0;

	for (__u32 word = 0; word < NPUQ_MAX_MEMBERS / 64; word++)
		for (__u64 bits = npuq_observe(&members->bits[word]); bits; bits &= bits - 1)
			count++;
	return count;
}

bool npuq_ring_has_dead_user(struct npuq_ring *ring)
{
	for (__u32 slot = 1; slot < NPUQ_MAX_MEMBERS; slot++) {
		__u64 status = npuq_observe(&npuq_shm_member(ring->shm, slot)->status);

		if (npuq_status_life(status) == NPUQ_DEAD && npuq_queue_has_user(ring->queue, slot))
			return true;
	}
	return false;
}

static __u32 ring_order(const struct npuq_ring *ring)
{
	return npuq_max(fls64((npuq_ring_capacity(ring) - 1) | 1), MIN_RING_ORDER);
}

int npuq_ring_load(struct npuq_shm *shm, __u32 id, struct npuq_ring *ring)
{
	struct npuq_shm_queue *queue = npuq_shm_queue(shm, id);
	__u64 offset;

	if (id >= shm->queue_count || !npuq_observe(&queue->live))
		return -EBADF;
	offset = READ_ONCE(queue->ring);
	*ring = (struct npuq_ring){
		.shm = shm,
		.queue = queue,
		.id = id,
		.depth = npuq_bound(READ_ONCE(queue->depth), NPUQ_MAX_DEPTH + 1),
		.policy = READ_ONCE(queue->policy),
		.max_age_ns = READ_ONCE(queue->max_age_ns),
	};
	ring->ends_had = npuq_ring_end_count(ring);
	if (!ring->depth || offset % NPUQ_LINE)
		return -EBADF;
	ring->trifle_size = ~0ULL;
	if (npuq_ring_has_share(ring))
		ring->trifle_size =
			npuq_max(shm->geometry.size / TRIFLE_DIVISOR / ring->depth, NPUQ_LINE);
	ring->order = ring_order(ring);
	ring->mask = (1ULL << ring->order) - 1;
	ring->slots = npuq_shm_at(shm, offset, sizeof(*ring->slots) << ring->order);
	return ring->slots ? 0 : -EBADF;
}

/* Under the lock. The id of the queue called @name, or with a null @name of an unused one. */
static int find(struct npuq_shm *shm, const char *name)
{
	__u32 top = npuq_shm_queue_top(shm);

	for (__u32 id = 0; id < top; id++) {
		struct npuq_shm_queue *queue = &shm->queues[id];

		if (name ? queue->live && !strncmp(queue->name, name, sizeof(queue->name)) :
			   !queue->live)
			return id;
	}
	return name || top == shm->queue_count ? -ENOENT : (int)top;
}

int npuq_ring_find(struct npuq_shm *shm, const char *name, struct npuq_ring *ring)
{
	int id = find(shm, name);

	return id < 0 || npuq_ring_load(shm, id, ring) ? -ENOENT : 0;
}

int npuq_shm_queue_create(struct npuq_shm *shm, const struct npuq_ioc_queue_open *request)
{
	__u32 depth = request->depth ?: NPUQ_DEFAULT_DEPTH, block;
	struct npuq_ring ring = { .depth = depth,
				  .policy = request->policy,
				  .max_age_ns = request->max_age_ns };
	__u64 size = sizeof(__u64) << ring_order(&ring), offset;
	struct npuq_shm_queue *queue;
	int id = find(shm, NULL);
	__u64 *slots;

	if (id < 0)
		return -ENFILE;
	block = npuq_system_block_alloc(shm, size);
	offset = READ_ONCE(npuq_shm_block(shm, block)->offset);
	slots = npuq_shm_at(shm, offset, size);
	if (!block || !slots)
		return -ENOBUFS;
	memset(slots, 0, size);

	queue = npuq_shm_queue(shm, id);
	memset(queue, 0, sizeof(*queue));
	queue->ring = offset;
	queue->block = block;
	queue->depth = depth;
	queue->policy = request->policy;
	queue->max_age_ns = request->max_age_ns;
	memcpy(queue->name, request->name, strlen(request->name));
	WRITE_ONCE(shm->header->queue_top, npuq_max(shm->header->queue_top, id + 1));
	npuq_publish(&queue->live, true);
	return id;
}

static bool suits(const struct npuq_shm_queue *queue, const struct npuq_ioc_queue_open *request)
{
	return !(request->flags & NPUQ_OPEN_NEW) && !(request->policy & ~queue->policy) &&
	       (!request->depth || request->depth == queue->depth) &&
	       (!request->max_age_ns || request->max_age_ns == queue->max_age_ns);
}

int npuq_shm_queue_open(struct npuq_shm *shm, struct npuq_ioc_queue_open *request,
			enum npuq_opener opener)
{
	int id;

	if (strnlen(request->name, sizeof(request->name)) == sizeof(request->name))
		return -ENAMETOOLONG;
	if (!request->name[0] || request->flags > NPUQ_OPEN_NEW ||
	    request->policy & ~KNOWN_POLICIES || request->depth > NPUQ_MAX_DEPTH)
		return -EINVAL;
	if (npuq_shm_lock(shm))
		return -ENOLCK;
	id = find(shm, request->name);
	if (id >= 0 && !suits(npuq_shm_queue(shm, id), request))
		id = -EEXIST;
	else if (id < 0 && !(request->flags & NPUQ_OPEN_EXISTING))
		id = npuq_shm_queue_create(shm, request);
	if (id >= 0) {
		struct npuq_shm_queue *queue = npuq_shm_queue(shm, id);

		/* Whoever was first, a depth that is asked for is kept. */
		if (request->depth)
			WRITE_ONCE(queue->has_given_depth, true);
		npuq_members_add(&queue->users[opener], shm->slot);
		request->queue = id;
	}
	npuq_shm_unlock(shm);
	return id < 0 ? id : 0;
}

/* Under the lock. Oldest first, so that a kill leaves a shorter queue. */
static void drain(struct npuq_ring *ring)
{
	__u64 head = npuq_ring_head(ring);

	for (__u64 position = head; position - head <= ring->mask; position++) {
		struct npuq_shm_mbuf *mbuf = npuq_ring_waiting_at(ring, position);

		if (mbuf)
			npuq_chain_dissolve(ring->shm, mbuf);
	}
	for (__u32 index = npuq_shm_mbuf_top(ring->shm); ring->queue->has_leases && index-- > 1;) {
		__u64 state = npuq_observe(&ring->shm->mbufs[index].state);

		npuq_shm_cond_resched(index);
		if (npuq_state_kind(state) == NPUQ_RETURNED && npuq_lease_queue(state) == ring->id)
			npuq_chain_dissolve(ring->shm, &ring->shm->mbufs[index]);
	}
}

int npuq_shm_queue_remove(struct npuq_shm *shm, const char *name)
{
	struct npuq_ring ring;
	int ret;

	if (npuq_shm_lock(shm))
		return -ENOLCK;
	ret = find(shm, name);
	if (ret >= 0)
		ret = npuq_ring_load(shm, ret, &ring);
	if (!ret && npuq_ring_has_dead_user(&ring))
		ret = -ENOLCK;
	if (!ret && (npuq_members_count(&ring.queue->users[NPUQ_BY_LIBRARY]) ||
		     npuq_members_count(&ring.queue->users[NPUQ_BY_DEVICE])))
		ret = -EBUSY;
	if (!ret) {
		drain(&ring);
		npuq_publish(&ring.queue->live, false);
		npuq_block_put(shm, ring.queue->block);
		if (ring.queue->annex)
			npuq_block_put(shm, ring.queue->annex);
	}
	npuq_shm_unlock(shm);
	npuq_share_notify_freed(shm, shm->geometry.size);
	npuq_shm_notify_group(shm, NPUQ_EVENT_MEMORY);
	return ret;
}

void *npuq_ring_annex(const struct npuq_ring *ring, __u64 size)
{
	/* Pairs with npuq_ring_make_annex(). */
	__u32 index = smp_load_acquire(&ring->queue->annex);
	struct npuq_shm_block *block = npuq_shm_block(ring->shm, index);

	if (!index || READ_ONCE(block->size) < size)
		return NULL;
	return npuq_shm_at(ring->shm, READ_ONCE(block->offset), size);
}

int npuq_ring_make_annex(struct npuq_ring *ring, __u64 size)
{
	struct npuq_shm *shm = ring->shm;
	__u32 block;
	void *annex;

	if (READ_ONCE(ring->queue->annex))
		return 0;
	if (npuq_shm_lock(shm))
		return -ENOLCK;
	block = npuq_system_block_alloc(shm, size);
	annex = block ? npuq_shm_at(shm, READ_ONCE(npuq_shm_block(shm, block)->offset), size) :
			NULL;
	if (annex) {
		memset(annex, 0, size);
		/* Whoever finds it finds the zeros. */
		smp_store_release(&ring->queue->annex, block);
	}
	npuq_shm_unlock(shm);
	return annex ? 0 : -ENOBUFS;
}

int npuq_ring_attach(struct npuq_ring *ring, enum npuq_side side_id, bool exclusive)
{
	struct npuq_shm_side *side = &ring->queue->sides[side_id];
	__u32 slot = ring->shm->slot;

	/* Each kind of member shows itself and then looks for the other kind. */
	if (exclusive) {
		if (!npuq_cas(&side->exclusive, 0, slot))
			return -EBUSY;
		if (npuq_members_count(&side->members)) {
			npuq_publish(&side->exclusive, 0);
			return -EBUSY;
		}
		npuq_members_add(&side->members, slot);
		return 0;
	}
	if (npuq_members_has(&side->members, slot))
		return READ_ONCE(side->exclusive) == slot ? -EBUSY : 0;
	npuq_members_add(&side->members, slot);
	if (!READ_ONCE(side->exclusive))
		return 0;
	npuq_members_remove(&side->members, slot);
	return -EBUSY;
}

static __u64 position_of(struct npuq_ring *ring, enum npuq_side side)
{
	return side == NPUQ_PRODUCERS ? npuq_ring_marked(ring) : npuq_ring_head(ring);
}

__u64 npuq_ring_start_checkpoint(struct npuq_ring *ring, enum npuq_side side, __u64 count)
{
	struct npuq_shm_checkpoint *checkpoint = &ring->queue->sides[side].checkpoint;
	__u64 base = position_of(ring, side) - count;

	npuq_publish(&checkpoint->base, base);
	npuq_publish(&checkpoint->running, true);
	return base;
}

/* Nobody else can move the position yet, so this may be cut short and repeated. */
static void stop_checkpoint(struct npuq_ring *ring, enum npuq_side side)
{
	struct npuq_shm_checkpoint *checkpoint = &ring->queue->sides[side].checkpoint;

	if (!npuq_observe(&checkpoint->running))
		return;
	npuq_publish(&checkpoint->count, position_of(ring, side) - READ_ONCE(checkpoint->base));
	npuq_publish(&checkpoint->running, false);
}

void npuq_ring_detach(struct npuq_ring *ring, enum npuq_side side_id, __u32 slot, bool died)
{
	struct npuq_shm_side *side = &ring->queue->sides[side_id];
	bool exclusive = READ_ONCE(side->exclusive) == slot;

	if (exclusive && side_id == NPUQ_PRODUCERS)
		npuq_ring_settle_marks(ring);
	if (exclusive)
		stop_checkpoint(ring, side_id);
	if (exclusive && side_id == NPUQ_CONSUMERS)
		WRITE_ONCE(ring->queue->cursor, 0);
	if (npuq_members_has(&side->members, slot)) {
		WRITE_ONCE(side->last_to_leave,
			   (__u64)npuq_shm_member(ring->shm, slot)->pid << 1 | died);
		npuq_fetch_add(&side->departures, 1);
		npuq_fetch_add(&side->deaths, died);
		npuq_members_remove(&side->members, slot);
		npuq_ring_notify(ring, !side_id);
	}
	if (exclusive)
		npuq_publish(&side->exclusive, 0);
}

static void leave_sides(struct npuq_ring *ring, __u32 slot, bool died)
{
	npuq_ring_detach(ring, NPUQ_CONSUMERS, slot, died);
	npuq_ring_detach(ring, NPUQ_PRODUCERS, slot, died);
}

void npuq_shm_queue_close(struct npuq_ring *ring, enum npuq_opener opener)
{
	__u32 slot = ring->shm->slot;

	if (!npuq_members_has(&ring->queue->users[!opener], slot)) {
		npuq_leases_end(ring->shm, ring, slot, false);
		leave_sides(ring, slot, false);
	}
	npuq_members_remove(&ring->queue->users[opener], slot);
}

void npuq_shm_queue_leave(struct npuq_ring *ring, __u32 slot, bool died)
{
	leave_sides(ring, slot, died);
	npuq_members_remove(&ring->queue->users[NPUQ_BY_LIBRARY], slot);
	npuq_members_remove(&ring->queue->users[NPUQ_BY_DEVICE], slot);
}

static struct npuq_ioc_side_stats side_stats(struct npuq_ring *ring, enum npuq_side side_id)
{
	const struct npuq_shm_side *side = &ring->queue->sides[side_id];
	__u64 exclusive = READ_ONCE(side->exclusive);

	return (struct npuq_ioc_side_stats){
		.members = npuq_members_count(&side->members),
		.deaths = READ_ONCE(side->deaths),
		.exclusive =
			exclusive ? READ_ONCE(npuq_shm_member(ring->shm, exclusive)->status) : 0,
		.blocked = READ_ONCE(*npuq_ring_blocked(ring, side_id)),
	};
}

void npuq_ring_read_stats(struct npuq_ring *ring, struct npuq_ioc_queue_stats *stats)
{
	/* In this order, so that no difference can come out negative. */
	__u64 overwritten = npuq_observe(&ring->queue->overwritten);
	__u64 aged_out = npuq_observe(&ring->queue->aged_out);
	__u64 head = npuq_ring_head(ring), tail = npuq_ring_tail(ring);
	struct npuq_lease_counts leases = npuq_ring_count_leases(ring);

	head = npuq_max(head, tail - npuq_min(tail, npuq_ring_capacity(ring)));
	*stats = (struct npuq_ioc_queue_stats){
		.queue = ring->id,
		.depth = ring->depth,
		.policy = ring->policy,
		.length = tail - head,
		.max_age_ns = ring->max_age_ns,
		.enqueued = tail,
		.dequeued = head - overwritten - aged_out,
		.overwritten = overwritten,
		.aged_out = aged_out,
		.reader_position = head,
		.writer_position = npuq_ring_marked(ring),
		.producers = side_stats(ring, NPUQ_PRODUCERS),
		.consumers = side_stats(ring, NPUQ_CONSUMERS),
		.full = npuq_ring_is_full(ring, tail),
		.leased = leases.leased,
		.returned = leases.returned,
		.redelivered = READ_ONCE(ring->queue->redelivered),
		.failed = READ_ONCE(ring->queue->failed),
	};
}
