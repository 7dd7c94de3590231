/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Allocating and freeing. A freed mbuf keeps its block and becomes NPUQ_CACHED, and allocating is
 * one compare-and-swap on such an mbuf. Caches and depots only say where to try: they own nothing,
 * so a thread that dies or stops takes nothing with it.
 */
#ifndef NPUQ_CORE_MBUF_H
#define NPUQ_CORE_MBUF_H

#include "event.h"

#define NPUQ_CACHE_SIZE (2 * NPUQ_BATCH)
/* How many mbufs ahead the lines are fetched from the processor that last had them. */
#define NPUQ_ALLOC_LOOKAHEAD 8
/* Mbufs up to this size are fetched whole. The processor's own prefetcher serves larger ones. */
#define NPUQ_MAX_FETCHED_SIZE 4096

struct npuq_cache_bin {
	__u32 taken;
	__u32 added;
	__u32 batch; /* how many it passes on, once it lists twice as many */
	__u32 last_spill; /* the cache's count of spilled mbufs then */
	bool owes_wake_up; /* a call in npuq_cache_take() would slow every allocation */
	__u32 mbufs[NPUQ_CACHE_SIZE]; /* each within bounds */
};

/* Private memory that one thread uses at a time. */
struct npuq_cache {
	struct npuq_cache_bin bins[NPUQ_SIZE_CLASSES];
	__u32 favourite_batch;
	__u32 spilled;
};

enum npuq_effort {
	NPUQ_QUICK,
	NPUQ_THOROUGH, /* also look in other threads' caches */
};

/* How a handle may be used. */
enum npuq_access {
	NPUQ_OWN,
	NPUQ_WRITE, /* also if it is inside our chain, or we have read ahead to it */
	NPUQ_BORROW, /* also if we have leased it */
};

void npuq_cache_init(struct npuq_shm *shm, struct npuq_cache *cache, __u32 seed);
void npuq_cache_spill(struct npuq_shm *shm, struct npuq_cache *cache, __u32 size_class);

/* @align is 0 or a power of two. -EINVAL, -EMSGSIZE, -ENOBUFS or -ENOLCK. */
int npuq_shm_alloc(struct npuq_shm *shm, struct npuq_cache *cache, __u64 size, __u64 align,
		   enum npuq_effort effort, struct npuq_shm_mbuf **out);
/* For npuq's own needs: an mbuf that is never cached, and may come from the reserve. */
int npuq_shm_alloc_in(struct npuq_shm *shm, enum npuq_heap_id heap, enum npuq_kind kind, __u64 size,
		      struct npuq_shm_mbuf **out);

/* Finds the mbuf of a handle, or says what is wrong with it as struct npuq_ioc_batch lists. */
int npuq_shm_resolve(struct npuq_shm *shm, __u64 handle, enum npuq_access access,
		     struct npuq_shm_mbuf **out);

/* Frees a chain that a member, alive or dead, has in @state. Never waits. @cache may be null. */
void npuq_shm_discard(struct npuq_shm *shm, struct npuq_cache *cache, struct npuq_shm_mbuf *mbuf,
		      __u64 state);
/* Frees @mbuf if it is parked and no operator has it any more. */
void npuq_shm_unpark(struct npuq_shm *shm, struct npuq_cache *cache, struct npuq_shm_mbuf *mbuf);

/*
 * Keeps the block of an mbuf that this member has, after it has given the mbuf away. When that is
 * freed it stays released until its last keeper is gone. Neither call needs the lock.
 */
void npuq_shm_keep_data(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf);
void npuq_shm_release_data(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, __u32 slot);

/* The head, zeroed first if nobody has looked at it yet. */
struct npuq_head *npuq_shm_head(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf);

/* Eight classes for each doubling, in lines. Class 0 is never cached. */
static inline __u32 npuq_size_class(__u64 size)
{
	__u64 lines = (size - !!size) / NPUQ_LINE;
	__u32 shift = fls64(lines | 8) - 4;

	return 1 + 8 * shift + (lines >> shift);
}

static inline __u64 npuq_class_size(__u32 size_class)
{
	__u32 shift = size_class > 16 ? (size_class - 9) / 8 : 0;

	return (__u64)(size_class - 8 * shift) * NPUQ_LINE << shift;
}

static inline __u64 *npuq_shm_transaction_id(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf)
{
	if (unlikely(READ_ONCE(mbuf->has_head)))
		return &shm->heads[npuq_shm_index(shm, mbuf)].transaction_id;
	return &mbuf->transaction_id;
}

static inline bool npuq_shm_has_custom_id(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf)
{
	const struct npuq_head *head = &shm->heads[npuq_shm_index(shm, mbuf)];

	return mbuf->has_head && head->data_flags & NPUQ_DATA_CUSTOM_ID && head->transaction_id;
}

/* The mbuf of a handle that this member owns, or null. */
static inline struct npuq_shm_mbuf *npuq_shm_owned(struct npuq_shm *shm, __u64 handle)
{
	struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, npuq_handle_index(handle));
	__u64 held = npuq_state(NPUQ_HELD, shm->slot, npuq_handle_serial(handle));

	return likely(READ_ONCE(mbuf->state) == held) ? mbuf : NULL;
}

static inline __u32 npuq_shm_next_serial(const struct npuq_shm_mbuf *mbuf)
{
	return (READ_ONCE(mbuf->serial) + 1) & NPUQ_INDEX_MASK;
}

/* Makes @mbuf this member's, with a new @serial, if it is still in @state. */
static inline bool npuq_shm_try_hold(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, __u64 state,
				     __u32 serial)
{
	if (unlikely(!npuq_cas(&mbuf->state, state, npuq_state(NPUQ_HELD, shm->slot, serial))))
		return false;
	WRITE_ONCE(mbuf->serial, serial);
	return true;
}

/* The state of an mbuf that the caller has. */
static inline __u64 npuq_shm_state(const struct npuq_shm_mbuf *mbuf)
{
	return READ_ONCE(mbuf->state);
}

static inline void npuq_shm_reset(struct npuq_shm_mbuf *mbuf, __u64 size)
{
	WRITE_ONCE(mbuf->size, size);
	WRITE_ONCE(mbuf->length, size);
	WRITE_ONCE(mbuf->transaction_id, 0);
	WRITE_ONCE(mbuf->has_head, false);
}

static inline void npuq_shm_prefetch_for_writing(struct npuq_shm *shm, __u32 index)
{
	prefetchw(&shm->mbufs[index]);
	npuq_prefetchw_data((char *)shm->header + READ_ONCE(shm->places[index]));
}

/* Enqueue's compare-and-swap waits for every store to the data, and these misses overlap better. */
static inline void npuq_shm_prefetch_whole(struct npuq_shm *shm, __u32 index, __u64 size)
{
	const char *data = (char *)shm->header + READ_ONCE(shm->places[index]);

	for (__u64 offset = NPUQ_LINE; offset < size; offset += NPUQ_LINE)
		npuq_prefetchw_data(data + offset);
}

static inline void npuq_shm_prefetch_head(struct npuq_shm *shm, __u32 index)
{
	for (__u32 offset = 0; offset < sizeof(*shm->heads); offset += NPUQ_LINE)
		prefetchw((char *)&shm->heads[index] + offset);
}

static inline __u32 npuq_bin_count(const struct npuq_cache_bin *bin)
{
	return bin->added - bin->taken;
}

/* One try at the next mbuf that a bin lists, for @size bytes. Returns its handle, or 0. */
static __always_inline __u64 npuq_cache_take(struct npuq_shm *shm, struct npuq_cache_bin *bin,
					     __u32 size_class, __u64 size)
{
	__u32 taken = bin->taken, index = bin->mbufs[taken % NPUQ_CACHE_SIZE];
	struct npuq_shm_mbuf *mbuf = &shm->mbufs[index];
	__u32 serial = npuq_shm_next_serial(mbuf);

	if (likely(npuq_bin_count(bin) > NPUQ_ALLOC_LOOKAHEAD)) {
		__u32 later = bin->mbufs[(taken + NPUQ_ALLOC_LOOKAHEAD) % NPUQ_CACHE_SIZE];

		npuq_shm_prefetch_for_writing(shm, later);
		/* If this one had a head last time, the next ones will likely get one. */
		if (unlikely(READ_ONCE(mbuf->has_head)))
			npuq_shm_prefetch_head(shm, later);
	}
	if (unlikely(size > NPUQ_LINE) && size <= NPUQ_MAX_FETCHED_SIZE)
		npuq_shm_prefetch_whole(shm, index, size);
	bin->taken = taken + 1;
	if (!npuq_shm_try_hold(shm, mbuf, npuq_state(NPUQ_CACHED, size_class, 0), serial))
		return 0;
	/* It was pinned just as it was freed; see npuq_shm_share(). */
	if (unlikely(READ_ONCE(mbuf->shared))) {
		npuq_publish(&mbuf->state, NPUQ_RELEASED);
		bin->owes_wake_up = true;
		return 0;
	}
	npuq_shm_reset(mbuf, size);
	return npuq_handle(index, serial);
}

/* Frees an unchained and unshared mbuf, if it is still in @state. */
static __always_inline void npuq_cache_put(struct npuq_shm *shm, struct npuq_cache *cache,
					   struct npuq_shm_mbuf *mbuf, __u64 state)
{
	__u32 size_class = npuq_bound(READ_ONCE(mbuf->size_class), NPUQ_SIZE_CLASSES);
	struct npuq_cache_bin *bin = &cache->bins[size_class];

	if (unlikely(!npuq_cas(&mbuf->state, state, npuq_state(NPUQ_CACHED, size_class, 0))))
		return;
	bin->mbufs[bin->added++ % NPUQ_CACHE_SIZE] = npuq_shm_index(shm, mbuf);
	if (unlikely(npuq_bin_count(bin) >= 2 * bin->batch))
		npuq_cache_spill(shm, cache, size_class);
	npuq_shm_notify_group(shm, NPUQ_EVENT_MEMORY);
}

/* Frees a chain that this member owns. Never waits. */
static __always_inline void npuq_shm_free(struct npuq_shm *shm, struct npuq_cache *cache,
					  struct npuq_shm_mbuf *mbuf)
{
	if (likely(cache && mbuf->size_class &&
		   !(mbuf->next | mbuf->in_op | READ_ONCE(mbuf->shared))))
		npuq_cache_put(shm, cache, mbuf, npuq_shm_state(mbuf));
	else
		npuq_shm_discard(shm, cache, mbuf, npuq_shm_state(mbuf));
}

#endif
