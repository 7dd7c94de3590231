// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "mbuf.h"
#include "chain.h"
#include "heap.h"
#include "run.h"
#include "share.h"

/* Small mbufs are made several at a time, so that there is always a next one to prefetch. */
#define SMALL_CLASS_SIZE 1024
#define SMALL_CLASS_SPARES (2ULL * NPUQ_ALLOC_LOOKAHEAD)

#define ALL_BATCHES ((1ULL << NPUQ_DEPOT_BATCHES) - 1)

/* Enough to be worth a trip to the depot. */
#define MIN_BATCH 4
#define MIN_BATCH_BYTES (16U << 10)
/* About how many other mbufs a thread frees before it passes on those of one class. */
#define SPILL_INTERVAL (4 * NPUQ_BATCH)

static __u32 limit_batch(struct npuq_shm *shm, __u32 size_class, __u64 batch)
{
	__u64 size = npuq_class_size(size_class ?: 1);
	/* A batch is a small part of the group. */
	__u64 most = npuq_min(shm->geometry.size / 16 / size, NPUQ_BATCH);

	batch = npuq_max(batch, npuq_max(MIN_BATCH, MIN_BATCH_BYTES / size));
	return npuq_min(batch, most ?: 1);
}

void npuq_cache_init(struct npuq_shm *shm, struct npuq_cache *cache, __u32 seed)
{
	cache->favourite_batch = seed % NPUQ_DEPOT_BATCHES;
	cache->spilled = 0;
	for (__u32 size_class = 0; size_class < NPUQ_SIZE_CLASSES; size_class++) {
		struct npuq_cache_bin *bin = &cache->bins[size_class];

		bin->taken = 0;
		bin->added = 0;
		bin->last_spill = 0;
		bin->owes_wake_up = false;
		bin->batch = limit_batch(shm, size_class, 0);
	}
}

/* Full batches of many classes would take the data through more memory than a processor caches. */
static void adapt_batch(struct npuq_shm *shm, struct npuq_cache *cache, __u32 size_class)
{
	struct npuq_cache_bin *bin = &cache->bins[size_class];
	bool seldom = cache->spilled - bin->last_spill > SPILL_INTERVAL;
	__u32 step = bin->batch / MIN_BATCH;

	cache->spilled += bin->batch;
	bin->last_spill = cache->spilled;
	bin->batch = limit_batch(shm, size_class, seldom ? bin->batch - step : bin->batch + step);
}

/* A set bit of @bits. Threads start from different ones, so that they seldom collide. */
static __u32 pick_batch(const struct npuq_cache *cache, __u64 bits)
{
	return __ffs64((bits & ~0ULL << cache->favourite_batch) ?: bits);
}

static void refill(struct npuq_shm *shm, struct npuq_cache *cache, __u32 size_class)
{
	struct npuq_shm_depot *depot = &shm->header->depots[size_class];
	struct npuq_cache_bin *bin = &cache->bins[size_class];
	__u64 filled = npuq_observe(&depot->filled) & ALL_BATCHES;
	__u32 added = bin->added, batch;

	if (!filled)
		return;
	batch = pick_batch(cache, filled);
	for (__u32 i = 0; i < NPUQ_BATCH; i++) {
		__u32 index = npuq_bound(READ_ONCE(depot->batches[batch][i]), shm->mbuf_count);

		if (!index)
			break;
		bin->mbufs[added++ % NPUQ_CACHE_SIZE] = index;
	}
	if (!(npuq_fetch_and(&depot->filled, ~(1ULL << batch)) & 1ULL << batch))
		return;
	for (__u32 i = bin->added; i != added && i - bin->taken < NPUQ_ALLOC_LOOKAHEAD; i++)
		npuq_shm_prefetch_for_writing(shm, bin->mbufs[i % NPUQ_CACHE_SIZE]);
	bin->added = added;
}

void npuq_cache_spill(struct npuq_shm *shm, struct npuq_cache *cache, __u32 size_class)
{
	struct npuq_shm_depot *depot = &shm->header->depots[size_class];
	struct npuq_cache_bin *bin = &cache->bins[size_class];
	__u64 vacant = ~READ_ONCE(depot->filled) & ALL_BATCHES;
	__u32 first = bin->taken, batch;

	bin->taken += bin->batch;
	if (vacant) {
		batch = pick_batch(cache, vacant);
		for (__u32 i = 0; i < bin->batch; i++)
			WRITE_ONCE(depot->batches[batch][i],
				   bin->mbufs[(first + i) % NPUQ_CACHE_SIZE]);
		if (bin->batch < NPUQ_BATCH)
			WRITE_ONCE(depot->batches[batch][bin->batch], 0);
		npuq_fetch_or(&depot->filled, 1ULL << batch);
	} else if (!npuq_shm_try_lock(shm)) {
		for (__u32 i = first; i != bin->taken; i++)
			npuq_shm_dissolve(shm, npuq_shm_mbuf(shm, bin->mbufs[i % NPUQ_CACHE_SIZE]),
					  npuq_state(NPUQ_CACHED, size_class, 0));
		npuq_shm_unlock(shm);
	}
	adapt_batch(shm, cache, size_class);
	npuq_share_notify_freed(shm, npuq_class_size(size_class ?: 1));
}

/* What an allocation asks of the heap. */
struct order {
	enum npuq_heap_id heap;
	enum npuq_kind kind;
	__u32 size_class;
	__u64 room;
	bool from_reserve;
};

static struct npuq_shm_mbuf *make_mbuf(struct npuq_shm *shm, const struct order *order)
{
	struct npuq_shm_mbuf *mbuf = npuq_unused_take(shm, order->from_reserve);
	__u32 block = mbuf ? npuq_block_alloc(shm, order->heap, order->room) : 0;

	if (!block) {
		if (mbuf)
			npuq_unused_put(shm, mbuf);
		return NULL;
	}
	WRITE_ONCE(mbuf->block, block);
	mbuf->size_class = order->size_class;
	WRITE_ONCE(mbuf->serial, npuq_shm_next_serial(mbuf));
	npuq_shm_reset(mbuf, 0);
	WRITE_ONCE(shm->places[npuq_shm_index(shm, mbuf)], npuq_shm_block(shm, block)->offset);
	npuq_publish(&mbuf->state, order->kind == NPUQ_CACHED ?
					   npuq_state(NPUQ_CACHED, order->size_class, 0) :
					   npuq_state(order->kind, shm->slot, mbuf->serial));
	return mbuf;
}

static void make_spares(struct npuq_shm *shm, struct npuq_cache_bin *bin, struct order order)
{
	order.kind = NPUQ_CACHED;
	while (npuq_bin_count(bin) < npuq_min(SMALL_CLASS_SPARES, bin->batch)) {
		struct npuq_shm_mbuf *spare = make_mbuf(shm, &order);

		if (!spare)
			break;
		bin->mbufs[bin->added++ % NPUQ_CACHE_SIZE] = npuq_shm_index(shm, spare);
	}
}

static int alloc_from_heap(struct npuq_shm *shm, struct npuq_cache *cache,
			   const struct order *order, enum npuq_effort effort,
			   struct npuq_shm_mbuf **out)
{
	struct npuq_shm_mbuf *mbuf;
	bool reclaimed = false;

	if (npuq_shm_lock(shm))
		return -ENOLCK;
	/* Else caches fill the heap, and the few mbufs that live long end up all over it. */
	if (shm->header->growth > shm->geometry.size / 4)
		npuq_shm_take_back(shm);
	mbuf = make_mbuf(shm, order);
	if (mbuf && order->size_class && order->room <= SMALL_CLASS_SIZE)
		make_spares(shm, &cache->bins[order->size_class], *order);
	if (!mbuf && effort == NPUQ_THOROUGH) {
		npuq_shm_take_back(shm);
		mbuf = make_mbuf(shm, order);
	}
	while (!mbuf && effort == NPUQ_THOROUGH && npuq_share_reclaim(shm)) {
		reclaimed = true;
		mbuf = make_mbuf(shm, order);
	}
	npuq_shm_unlock(shm);
	if (reclaimed) {
		/* Pairs with npuq_shm_arm(). What is left over may do for another. */
		smp_mb();
		npuq_shm_notify_group(shm, NPUQ_EVENT_MEMORY);
	}
	*out = mbuf;
	return mbuf ? 0 : -ENOBUFS;
}

/* Tries every hint, within reason: other threads keep adding more. */
static struct npuq_shm_mbuf *take_cached(struct npuq_shm *shm, struct npuq_cache *cache, __u64 room)
{
	__u32 size_class = npuq_size_class(room);
	struct npuq_cache_bin *bin = &cache->bins[size_class];

	for (__u32 try = 0; try < NPUQ_DEPOT_BATCHES * NPUQ_BATCH; try++) {
		__u64 handle;

		/* A sleeper may have looked while we held an mbuf only to release it. */
		if (unlikely(bin->owes_wake_up)) {
			bin->owes_wake_up = false;
			/* Pairs with npuq_shm_arm(). */
			smp_mb();
			npuq_shm_notify_group(shm, NPUQ_EVENT_MEMORY);
		}
		/* Early, so that there is always something to prefetch. */
		if (npuq_bin_count(bin) <= NPUQ_ALLOC_LOOKAHEAD)
			refill(shm, cache, size_class);
		if (!npuq_bin_count(bin))
			break;
		handle = npuq_cache_take(shm, bin, size_class, room);
		if (handle)
			return &shm->mbufs[npuq_handle_index(handle)];
	}
	return NULL;
}

int npuq_shm_alloc(struct npuq_shm *shm, struct npuq_cache *cache, __u64 size, __u64 align,
		   enum npuq_effort effort, struct npuq_shm_mbuf **out)
{
	struct order order = { .heap = NPUQ_HEAP_DATA, .kind = NPUQ_HELD };
	struct npuq_shm_mbuf *mbuf = NULL;
	int ret = 0;

	if (align & (align - 1) || align > shm->geometry.page_size)
		return -EINVAL;
	if (size > shm->geometry.size)
		return -EMSGSIZE;
	order.room = npuq_align(size ?: 1, npuq_max(align, NPUQ_LINE));
	if (cache && order.room <= shm->max_cached_size) {
		order.size_class = npuq_size_class(order.room);
		order.room = npuq_class_size(order.size_class);
		mbuf = take_cached(shm, cache, order.room);
	}
	if (!mbuf)
		ret = alloc_from_heap(shm, cache, &order, effort, &mbuf);
	if (ret)
		return ret;
	npuq_shm_reset(mbuf, size);
	*out = mbuf;
	return 0;
}

int npuq_shm_alloc_in(struct npuq_shm *shm, enum npuq_heap_id heap, enum npuq_kind kind, __u64 size,
		      struct npuq_shm_mbuf **out)
{
	struct order order = { .heap = heap, .kind = kind, .room = size, .from_reserve = true };
	int ret;

	if (size > shm->map_size)
		return -EMSGSIZE;
	ret = alloc_from_heap(shm, NULL, &order, NPUQ_THOROUGH, out);
	if (!ret)
		npuq_shm_reset(*out, size);
	return ret;
}

int npuq_shm_resolve(struct npuq_shm *shm, __u64 handle, enum npuq_access access,
		     struct npuq_shm_mbuf **out)
{
	__u32 index = npuq_handle_index(handle);
	struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, index);
	__u64 state = READ_ONCE(mbuf->state), top_state;

	if (!index || index >= npuq_shm_mbuf_top(shm) || handle >> 2 * NPUQ_INDEX_BITS)
		return -EBADF;
	if (npuq_shm_handle(shm, mbuf) != handle)
		return -ESTALE;
	top_state = npuq_chain_top_state(shm, mbuf);
	switch (npuq_state_kind(top_state)) {
	case NPUQ_HELD:
	case NPUQ_LEASED:
		if (npuq_state_who(top_state) != shm->slot)
			return -EXDEV;
		break;
	case NPUQ_QUEUED: {
		struct npuq_shm_queue *queue = npuq_shm_queue(shm, npuq_state_who(top_state));

		if (READ_ONCE(queue->sides[NPUQ_CONSUMERS].exclusive) != shm->slot ||
		    npuq_state_detail(top_state) >= READ_ONCE(queue->cursor))
			return -ESTALE;
		break;
	}
	case NPUQ_RETURNED:
	case NPUQ_REPLY:
	case NPUQ_TICKET:
	case NPUQ_FAILED_TICKET:
	case NPUQ_BUFFER:
	case NPUQ_PRIVATE:
		return -ESTALE;
	default:
		return -EALREADY;
	}
	if (access == NPUQ_OWN && npuq_state_kind(state) != NPUQ_HELD)
		return -EPERM;
	if (access == NPUQ_WRITE && npuq_state_kind(top_state) == NPUQ_LEASED)
		return -EPERM;
	*out = mbuf;
	return 0;
}

static void dissolve_released(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf)
{
	__u64 size = READ_ONCE(mbuf->size);

	/* If the lock's holder is stopped, the next allocation that runs short does this. */
	if (!npuq_shm_try_lock(shm)) {
		npuq_shm_dissolve(shm, mbuf, NPUQ_RELEASED);
		npuq_shm_unlock(shm);
		npuq_share_notify_freed(shm, size);
	}
	npuq_shm_notify_group(shm, NPUQ_EVENT_MEMORY);
}

/* Frees one mbuf that no operator has, if it is still in @state. */
static void retire(struct npuq_shm *shm, struct npuq_cache *cache, struct npuq_shm_mbuf *mbuf,
		   __u64 state)
{
	if (cache && mbuf->size_class && !READ_ONCE(mbuf->shared)) {
		npuq_cache_put(shm, cache, mbuf, state);
		return;
	}
	if (npuq_cas(&mbuf->state, state, NPUQ_RELEASED))
		dissolve_released(shm, mbuf);
}

void npuq_shm_keep_data(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf)
{
	/* First, since recovery looks for keepers only where this is set. */
	npuq_shm_share(mbuf);
	WRITE_ONCE(npuq_shm_block(shm, mbuf->block)->aliased, true);
	npuq_members_add(npuq_shm_keepers(shm, mbuf), shm->slot);
}

void npuq_shm_release_data(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, __u32 slot)
{
	/* Pairs with npuq_shm_dissolve(): it sees that we are gone, or we see that it has been. */
	npuq_members_remove(npuq_shm_keepers(shm, mbuf), slot);
	if (READ_ONCE(mbuf->state) == NPUQ_RELEASED)
		dissolve_released(shm, mbuf);
}

void npuq_shm_unpark(struct npuq_shm *shm, struct npuq_cache *cache, struct npuq_shm_mbuf *mbuf)
{
	__u64 parked = npuq_observe(&mbuf->state);
	__u32 slot = npuq_state_who(parked);
	/* No stale handle matches it. In our own name, since the mbuf may be another's by now. */
	__u64 ours = npuq_state(NPUQ_BUFFER, shm->slot, npuq_state_serial(parked));

	if (npuq_state_kind(parked) != NPUQ_PARKED || npuq_runs_use(shm, slot, mbuf) ||
	    !npuq_cas(&mbuf->state, parked, ours))
		return;
	mbuf->in_op = NPUQ_OP_UNUSED;
	retire(shm, cache, mbuf, ours);
}

void npuq_shm_discard(struct npuq_shm *shm, struct npuq_cache *cache, struct npuq_shm_mbuf *mbuf,
		      __u64 state)
{
	__u32 slot = npuq_state_who(state);

	for (__u32 count = 0; mbuf && count < NPUQ_MAX_CHAIN; count++) {
		struct npuq_shm_mbuf *next = npuq_chain_next(shm, mbuf);
		__u64 next_state = next ? npuq_state(NPUQ_HELD, slot, READ_ONCE(next->serial)) : 0;

		/* The rest of the chain gets an owner before it loses its link. */
		if (next)
			npuq_publish(&next->state, next_state);
		/* Keeps that order across a kill. */
		smp_wmb();
		WRITE_ONCE(mbuf->next, 0);
		if (mbuf->in_op && !npuq_runs_use(shm, slot, mbuf))
			mbuf->in_op = NPUQ_OP_UNUSED;
		if (!mbuf->in_op)
			retire(shm, cache, mbuf, state);
		/* Look again after parking: the operator may have ended on another thread. */
		else if (npuq_cas(&mbuf->state, state,
				  npuq_state(NPUQ_PARKED, slot, npuq_state_serial(state))))
			npuq_shm_unpark(shm, cache, mbuf);
		mbuf = next;
		state = next_state;
	}
}

struct npuq_head *npuq_shm_head(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf)
{
	struct npuq_head *head = &shm->heads[npuq_shm_index(shm, mbuf)];

	if (!READ_ONCE(mbuf->has_head)) {
		*head = (struct npuq_head){ .transaction_id = mbuf->transaction_id };
		/* Pairs with npuq_chain_copy(), which may be reading it for a peek. */
		smp_store_release(&mbuf->has_head, true);
	}
	return head;
}
