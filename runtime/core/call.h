/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Calls. The caller keeps a ticket, a small mbuf that the request's head names. One
 * compare-and-swap on the ticket's state gives the call its outcome: a reply, a failure, or
 * cancellation. A dead caller's tickets are swept up like its other mbufs.
 */
#ifndef NPUQ_CORE_CALL_H
#define NPUQ_CORE_CALL_H

#include "ring.h"

/* In a head's call, the queue lies above the ticket's handle. */
#define NPUQ_CALL_QUEUE_SHIFT (2 * NPUQ_INDEX_BITS)

/* Null if the mapping is damaged. */
static inline struct npuq_shm_call *npuq_ticket_call(struct npuq_shm *shm,
						     const struct npuq_shm_mbuf *ticket)
{
	__u64 place = npuq_shm_place(shm, ticket);

	return place % NPUQ_LINE ? NULL : npuq_shm_at(shm, place, sizeof(struct npuq_shm_call));
}

static inline bool npuq_ticket_is_pending(__u64 state)
{
	return npuq_state_kind(state) == NPUQ_TICKET && npuq_state_detail(state) <= NPUQ_INDEX_MASK;
}

static inline bool npuq_is_call(struct npuq_shm *shm, struct npuq_shm_mbuf *request)
{
	return READ_ONCE(request->has_head) &&
	       READ_ONCE(shm->heads[npuq_shm_index(shm, request)].call);
}

/* For a head that goes to another message, or to another group. */
static inline void npuq_head_forget_call(struct npuq_head *head)
{
	head->call = 0;
	head->call_number = 0;
	head->failure = 0;
}

/* The call that waits for @request's outcome, or null. What it says may go stale at any time. */
struct npuq_shm_call *npuq_call_of(struct npuq_shm *shm, struct npuq_shm_mbuf *request);

/* Whether @request was sent to this queue as a call, and nobody waits for it any more. */
bool npuq_call_is_abandoned(struct npuq_ring *ring, struct npuq_shm_mbuf *request);

/* Gives @reply, which this member holds, to @request's caller. False if that waits no more. */
bool npuq_call_reply(struct npuq_shm *shm, struct npuq_shm_mbuf *request,
		     struct npuq_shm_mbuf *reply);
/* The same for a failure; see npuq_failure_note(). */
bool npuq_call_fail(struct npuq_shm *shm, struct npuq_shm_mbuf *request, __u32 failure);

/* If the dead member in @slot had marked @mbuf as a reply, and no ticket has it, undoes that. */
void npuq_call_undo_reply(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, __u32 slot);

/* What an ended call's ticket, in @state, says: its failure, or 0 if it has a reply. */
static inline __u32 npuq_ticket_failure(__u64 state)
{
	if (npuq_state_kind(state) != NPUQ_FAILED_TICKET)
		return 0;
	return npuq_state_detail(state) >> NPUQ_INDEX_BITS;
}

/* Frees a ticket, which cancels its call. Returns the reply if one has come, held by the caller. */
struct npuq_shm_mbuf *npuq_ticket_close(struct npuq_shm *shm, struct npuq_cache *cache,
					struct npuq_shm_mbuf *ticket);

#endif
