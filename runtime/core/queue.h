/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The table of queues, and who uses each. */
#ifndef NPUQ_CORE_QUEUE_H
#define NPUQ_CORE_QUEUE_H

#include "ring.h"

static inline bool npuq_is_reserved_name(const char *name)
{
	return !strncmp(name, NPUQ_RESERVED_PREFIX, sizeof(NPUQ_RESERVED_PREFIX) - 1);
}

static inline bool npuq_queue_has_user(const struct npuq_shm_queue *queue, __u32 slot)
{
	return npuq_members_has(&queue->users[NPUQ_BY_LIBRARY], slot) ||
	       npuq_members_has(&queue->users[NPUQ_BY_DEVICE], slot);
}

/* Without the lock, for an onlooker: the queue may go at any time. 0 or -ENOENT. */
int npuq_ring_find(struct npuq_shm *shm, const char *name, struct npuq_ring *ring);

/* Under the lock, for a valid request whose name is not taken. The id, -ENFILE or -ENOBUFS. */
int npuq_shm_queue_create(struct npuq_shm *shm, const struct npuq_ioc_queue_open *request);
/* Finds or creates a queue, as NPUQ_IOCTL_QUEUE_OPEN describes, and counts us among its users. */
int npuq_shm_queue_open(struct npuq_shm *shm, struct npuq_ioc_queue_open *request,
			enum npuq_opener opener);
/* Undoes that. The member stays on its sides while the other opener has the queue. */
void npuq_shm_queue_close(struct npuq_ring *ring, enum npuq_opener opener);
/* Takes the member in @slot off both sides and off the users. */
void npuq_shm_queue_leave(struct npuq_ring *ring, __u32 slot, bool died);
/* Frees the queue's messages too. -EBUSY while it has users; -ENOENT; -ENOLCK. */
int npuq_shm_queue_remove(struct npuq_shm *shm, const char *name);

/* -EBADF unless @id is a queue. */
int npuq_ring_load(struct npuq_shm *shm, __u32 id, struct npuq_ring *ring);

/* For the exclusive writer. Gives the queue @size zeros for life, once. -ENOBUFS or -ENOLCK. */
int npuq_ring_make_annex(struct npuq_ring *ring, __u64 size);
/* Null unless the queue has an annex of at least @size. */
void *npuq_ring_annex(const struct npuq_ring *ring, __u64 size);

void npuq_ring_read_stats(struct npuq_ring *ring, struct npuq_ioc_queue_stats *stats);

/* Joins a side. -EBUSY if an exclusive member has it, or if @exclusive and anyone is on it. */
int npuq_ring_attach(struct npuq_ring *ring, enum npuq_side side, bool exclusive);
void npuq_ring_detach(struct npuq_ring *ring, enum npuq_side side, __u32 slot, bool died);

/*
 * For @side's exclusive member. Sets the checkpoint to @count, in one step. It then follows the reader's
 * or writer's position until this member leaves or dies. Returns the position, less @count.
 */
__u64 npuq_ring_start_checkpoint(struct npuq_ring *ring, enum npuq_side side, __u64 count);

/* Where the checkpoint stopped, whoever has used the queue since. */
static inline __u64 npuq_ring_stopped_checkpoint(const struct npuq_ring *ring, enum npuq_side side)
{
	return READ_ONCE(ring->queue->sides[side].checkpoint.count);
}

/* Whether one of its users has died, and is not yet cleaned up after. */
bool npuq_ring_has_dead_user(struct npuq_ring *ring);

__u32 npuq_members_count(const struct npuq_shm_members *members);

#endif
