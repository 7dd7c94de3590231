/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Why leased messages failed, and setting them aside in their queue's failed queue. */
#ifndef NPUQ_CORE_FAILURE_H
#define NPUQ_CORE_FAILURE_H

#include "view.h"

/* A failure has 24 bits: the number of its note, above its cause. It is never 0. */
#define NPUQ_FAILURE_CAUSE_BITS 3
#define NPUQ_SET_ASIDE_INTERVAL_NS 100000000

/* Whether a queue of this name, which is padded with zeros, can have a failed queue. */
static inline bool npuq_has_room_for_suffix(const char name[NPUQ_QUEUE_NAME_SIZE])
{
	return !name[NPUQ_QUEUE_NAME_SIZE - sizeof(NPUQ_FAILED_SUFFIX)];
}

static inline enum npuq_failure_cause npuq_failure_cause_of(__u32 failure)
{
	return (enum npuq_failure_cause)(failure & ((1U << NPUQ_FAILURE_CAUSE_BITS) - 1));
}

/* Notes why the lease in @state fails, with its worker's open operator. Returns the failure. */
__u32 npuq_failure_note(struct npuq_shm *shm, __u64 state, enum npuq_failure_cause cause,
			const char *text);

/* Copies the note. False if later ones have taken its place. */
bool npuq_failure_read(struct npuq_shm *shm, __u32 failure, struct npuq_shm_failure *out);

/* Whoever knows how a member's process ended, as waitpid() tells it, says so for its failures. */
void npuq_exit_note(struct npuq_shm *shm, __u32 member, __u16 status);
/* That status, or -1. */
int npuq_exit_read(struct npuq_shm *shm, __u32 member);

/* Whether a failed message may still be waiting for npuq_set_aside(). */
static inline bool npuq_has_failures_waiting(struct npuq_shm *shm)
{
	return READ_ONCE(shm->header->failures.waiting) != READ_ONCE(shm->header->failures.placed);
}

/*
 * Moves failed messages to their failed queues, and records those that a worker died on. One that
 * finds no room there goes on waiting. 0 or -ENOLCK.
 */
int npuq_set_aside(struct npuq_shm *shm);

/* For workers, since nothing tells when room or the lock comes free. @due keeps it seldom. */
static inline void npuq_retry_setting_aside(struct npuq_shm *shm, __u64 *due)
{
	if (likely(!npuq_has_failures_waiting(shm)) || npuq_now_coarse() < READ_ONCE(*due))
		return;
	WRITE_ONCE(*due, npuq_now_coarse() + NPUQ_SET_ASIDE_INTERVAL_NS);
	npuq_set_aside(shm);
}

/* For whoever takes the lock from the dead: undoes a move of @mbuf that was cut short. */
void npuq_set_aside_undo(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf);

#endif
