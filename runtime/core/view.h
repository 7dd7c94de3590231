/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * One member's private view of a group, and the only ways into the mapping. Each keeps an index or
 * offset within bounds that the view itself holds, so whatever the mapping says, the code above
 * stays inside it.
 */
#ifndef NPUQ_CORE_VIEW_H
#define NPUQ_CORE_VIEW_H

#include "layout.h"

#define NPUQ_DEFAULT_SIZE (256ULL << 20)
#define NPUQ_MAX_SIZE (1ULL << 40)
#define NPUQ_MAX_MBUFS (1U << 22)

/* Mbufs that only runs, models, snapshots and peeks may take. */
#define NPUQ_RESERVED_MBUFS 256

/* Events share this many ways to wake a sleeper. */
#define NPUQ_BELLS 128

struct npuq_shm {
	struct npuq_shm_mbuf *mbufs;
	__u64 *places; /* where each mbuf's data is: apart, so that it stays in every cache */
	struct npuq_shm_header *header;
	__u32 mbuf_count;
	__u32 slot;
	__u64 max_cached_size;
	struct npuq_head *heads;
	struct npuq_shm_queue *queues;
	struct npuq_shm_block *blocks;
	struct npuq_shm_chunk *chunks;
	struct npuq_shm_members *keepers; /* for each mbuf; see npuq_shm_keep_data() */
	struct npuq_shm_lease *leases; /* for each mbuf */
	struct npuq_shm_records *records; /* null where they are out of reach */
	__u32 member;
	__u32 queue_count;
	__u32 block_count;
	__u32 chunk_count;
	struct npuq_shm_geometry geometry;
	struct npuq_extent heaps[NPUQ_HEAPS];
	__u64 map_size;
};

/* The module and the library each supply these two. The first wakes every sleeper on @event. */
int npuq_shm_wake(struct npuq_shm *shm, __u32 event);
/* Gives the lock's holder time, after @tries that failed. False once it has had enough. */
bool npuq_shm_pause(struct npuq_shm *shm, __u32 tries);

#define NPUQ_MBUFS_PER_STEP 16

enum npuq_budget {
	NPUQ_RING_STEPS,
	NPUQ_SHARE_STEPS,
	NPUQ_RUN_STEPS,
	NPUQ_TAKEOVERS,
	NPUQ_BUDGETS,
};

/*
 * Loops that are each bounded still multiply when a scribbled mapping makes every one run to its
 * end. So the kernel gives each operation budgets, which a sound group does not use up. May sleep.
 */
#ifdef __KERNEL__
bool npuq_shm_spend_budget(struct npuq_shm *shm, enum npuq_budget budget, __u32 steps);
#else
static inline bool npuq_shm_spend_budget(struct npuq_shm *shm, enum npuq_budget budget, __u32 steps)
{
	return true;
}
#endif

/* Repeats a call that finds the lock taken. */
#define npuq_patiently(shm, call)                                              \
	({                                                                     \
		__u32 tries_ = 0;                                              \
		int result_;                                                   \
		do {                                                           \
			result_ = (call);                                      \
		} while (result_ == -ENOLCK && npuq_shm_pause(shm, ++tries_)); \
		result_;                                                       \
	})

int npuq_shm_check_group_name(const char *name);
/* Checks a request to open a group, and fills in its defaults and the resulting @geometry. */
int npuq_shm_check_request(struct npuq_ioc_group_open *request, __u32 page_size,
			   struct npuq_shm_geometry *geometry);
/* Whether @geometry, read from a mapping, could have come from such a request. */
bool npuq_shm_is_geometry(const struct npuq_shm_geometry *geometry, __u32 page_size);
/* The bytes that a group of this geometry needs, not counting its records. */
__u64 npuq_shm_size(const struct npuq_shm_geometry *geometry);
void npuq_shm_map(struct npuq_shm *shm, struct npuq_shm_header *header,
		  const struct npuq_shm_geometry *geometry);

static inline __u64 npuq_state(enum npuq_kind kind, __u32 who, __u64 detail)
{
	return kind | who << 4 | detail << 16;
}

static inline enum npuq_kind npuq_state_kind(__u64 state)
{
	return (enum npuq_kind)(state & 0xf);
}

static inline __u32 npuq_state_who(__u64 state)
{
	return state >> 4 & 0xfff;
}

static inline __u64 npuq_state_detail(__u64 state)
{
	return state >> 16;
}

static inline __u32 npuq_state_serial(__u64 state)
{
	return npuq_state_detail(state) & NPUQ_INDEX_MASK;
}

/* A handle names one tenure of an mbuf. */
static inline __u64 npuq_handle(__u32 index, __u32 serial)
{
	return index | (__u64)(serial & NPUQ_INDEX_MASK) << NPUQ_INDEX_BITS;
}

static inline __u32 npuq_handle_index(__u64 handle)
{
	return handle & NPUQ_INDEX_MASK;
}

static inline __u32 npuq_handle_serial(__u64 handle)
{
	return handle >> NPUQ_INDEX_BITS & NPUQ_INDEX_MASK;
}

static inline __u32 npuq_member_slot(__u64 member)
{
	return member % NPUQ_MAX_MEMBERS;
}

static inline __u64 npuq_member_status(enum npuq_life life, __u32 member)
{
	return (__u64)life << 32 | member;
}

static inline enum npuq_life npuq_status_life(__u64 status)
{
	return (enum npuq_life)(status >> 32);
}

static inline struct npuq_shm_member *npuq_shm_member(struct npuq_shm *shm, __u64 member)
{
	return &shm->header->members[npuq_member_slot(member)];
}

static inline bool npuq_shm_is_alive(struct npuq_shm *shm, __u32 member)
{
	return npuq_observe(&npuq_shm_member(shm, member)->status) ==
	       npuq_member_status(NPUQ_ALIVE, member);
}

static inline bool npuq_shm_is_removed(const struct npuq_shm *shm)
{
	/* What was enqueued before the removal shows in any later look. */
	return smp_load_acquire(&shm->header->removed);
}

static inline bool npuq_members_has(const struct npuq_shm_members *members, __u32 slot)
{
	return npuq_observe(&members->bits[slot / 64]) >> slot % 64 & 1;
}

static inline void npuq_members_add(struct npuq_shm_members *members, __u32 slot)
{
	npuq_fetch_or(&members->bits[slot / 64], 1ULL << slot % 64);
}

static inline void npuq_members_remove(struct npuq_shm_members *members, __u32 slot)
{
	npuq_fetch_and(&members->bits[slot / 64], ~(1ULL << slot % 64));
}

static inline struct npuq_shm_mbuf *npuq_shm_mbuf(struct npuq_shm *shm, __u32 index)
{
	return &shm->mbufs[npuq_bound(index, shm->mbuf_count)];
}

static inline __u32 npuq_shm_index(struct npuq_shm *shm, const struct npuq_shm_mbuf *mbuf)
{
	return mbuf - shm->mbufs;
}

static inline __u64 npuq_shm_handle(struct npuq_shm *shm, const struct npuq_shm_mbuf *mbuf)
{
	return npuq_handle(npuq_shm_index(shm, mbuf), READ_ONCE(mbuf->serial));
}

static inline struct npuq_shm_members *npuq_shm_keepers(struct npuq_shm *shm,
							const struct npuq_shm_mbuf *mbuf)
{
	return &shm->keepers[npuq_shm_index(shm, mbuf)];
}

/* The offset of an mbuf's data. Only npuq_shm_at() makes it safe to follow. */
static inline __u64 npuq_shm_place(struct npuq_shm *shm, const struct npuq_shm_mbuf *mbuf)
{
	return READ_ONCE(shm->places[npuq_shm_index(shm, mbuf)]);
}

/* The address of @size bytes at @offset, or null if they are not all in the mapping. */
static inline void *npuq_shm_at(struct npuq_shm *shm, __u64 offset, __u64 size)
{
	if (offset > shm->map_size || size > shm->map_size - offset)
		return NULL;
	return (char *)shm->header + array_index_nospec(offset, shm->map_size - size + 1);
}

static inline struct npuq_shm_block *npuq_shm_block(struct npuq_shm *shm, __u32 index)
{
	return &shm->blocks[npuq_bound(index, shm->block_count)];
}

static inline struct npuq_shm_queue *npuq_shm_queue(struct npuq_shm *shm, __u32 id)
{
	return &shm->queues[npuq_bound(id, shm->queue_count)];
}

static inline __u32 npuq_shm_mbuf_top(struct npuq_shm *shm)
{
	return npuq_min(READ_ONCE(shm->header->mbuf_top), shm->mbuf_count);
}

static inline __u32 npuq_shm_queue_top(struct npuq_shm *shm)
{
	return npuq_min(READ_ONCE(shm->header->queue_top), shm->queue_count);
}

static inline __u32 npuq_shm_run_top(struct npuq_shm *shm)
{
	return npuq_min(READ_ONCE(shm->header->run_top), NPUQ_MAX_RUNS);
}

/* For a sweep of the mbufs that an operation may repeat. */
static inline bool npuq_shm_may_sweep(struct npuq_shm *shm)
{
	return npuq_shm_spend_budget(shm, NPUQ_SHARE_STEPS,
				     npuq_shm_mbuf_top(shm) / NPUQ_MBUFS_PER_STEP);
}

/* Long loops call this with their counter, so that the kernel stays responsive. */
static inline void npuq_shm_cond_resched(__u64 step)
{
	if (step % 1024 == 1023)
		cond_resched();
}

#endif
