/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The allocator behind the caches: blocks of any size, and the mbufs that have none. All of it runs
 * under the group's one lock. A holder may die at any point, so whoever takes the lock from the
 * dead first works out all the lists and counts again.
 */
#ifndef NPUQ_CORE_HEAP_H
#define NPUQ_CORE_HEAP_H

#include "view.h"

/* Prepares zeroed memory. */
void npuq_shm_format(struct npuq_shm *shm);

/* Spins for a few microseconds at most, then gives -ENOLCK. */
int npuq_shm_lock(struct npuq_shm *shm);
/* The same for a caller that can do without it, and so does not count as refused. */
int npuq_shm_try_lock(struct npuq_shm *shm);
/* When the present holder first kept the member in @slot from the lock, or 0. */
__u64 npuq_shm_refused_since(struct npuq_shm *shm, __u32 slot);
void npuq_shm_unlock(struct npuq_shm *shm);

/* A new block with one user, from @heap or else from the data heap. 0 if there is no room. */
__u32 npuq_block_alloc(struct npuq_shm *shm, enum npuq_heap_id heap, __u64 size);
/* The same for a block that no mbuf will have, taking cached mbufs back if it must. */
__u32 npuq_system_block_alloc(struct npuq_shm *shm, __u64 size);
void npuq_block_put(struct npuq_shm *shm, __u32 index);

/* Marks a block as a record's. Returns the bytes of the data heap that this adds to theirs. */
__u64 npuq_block_mark_recorded(struct npuq_shm *shm, __u32 index);
/* Marks just the blocks of pending records, and counts them. Needs shm->records. */
void npuq_shm_count_recorded(struct npuq_shm *shm);

/* An unused mbuf, or null. It stays NPUQ_UNUSED until the caller publishes another state. */
struct npuq_shm_mbuf *npuq_unused_take(struct npuq_shm *shm, bool from_reserve);
void npuq_unused_put(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf);

/*
 * If @mbuf is still in @state, makes it unused and lets go of its block. While a driver's report
 * waits that may have it, or a member keeps its data, it is only released.
 */
void npuq_shm_dissolve(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, __u64 state);
/* Dissolves every cached and released mbuf, whoever's cache lists it. */
void npuq_shm_take_back(struct npuq_shm *shm);

#endif
