/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Lending messages to workers. A lease is a state of the mbuf that names the worker, the queue and
 * the count of deliveries, so taking one is a single compare-and-swap, like a dequeue. When the
 * worker goes, the mbuf is returned: it waits outside the ring for the next lease.
 */
#ifndef NPUQ_CORE_LEASE_H
#define NPUQ_CORE_LEASE_H

#include "ring.h"

#define NPUQ_DEFAULT_DELIVERIES 3
#define NPUQ_MAX_DELIVERIES 255

/* Above the serial, a leased or returned state has the queue, the deliveries and these flags. */
#define NPUQ_LEASE_QUEUE_SHIFT 40
#define NPUQ_LEASE_DELIVERIES_SHIFT 52
/* Leased: its result is on the way, and the lease ends if that arrives. */
#define NPUQ_LEASE_FINISHING (1ULL << 60)
/* Returned: it is bound for the failed queue. */
#define NPUQ_LEASE_FAILED (1ULL << 61)
/* And no record has it yet. */
#define NPUQ_LEASE_UNRECORDED (1ULL << 62)

struct npuq_lease_counts {
	__u32 leased;
	__u32 returned;
};

static inline __u32 npuq_lease_queue(__u64 state)
{
	return state >> NPUQ_LEASE_QUEUE_SHIFT & (NPUQ_MAX_QUEUES - 1);
}

static inline __u32 npuq_lease_count(__u64 state)
{
	return state >> NPUQ_LEASE_DELIVERIES_SHIFT & NPUQ_MAX_DELIVERIES;
}

static inline struct npuq_shm_lease *npuq_shm_lease(struct npuq_shm *shm,
						    const struct npuq_shm_mbuf *mbuf)
{
	return &shm->leases[npuq_shm_index(shm, mbuf)];
}

/* Whether a message may have been returned since the last search for one. */
static inline bool npuq_ring_has_returns(const struct npuq_ring *ring)
{
	return READ_ONCE(ring->queue->returns) != READ_ONCE(ring->queue->returns_searched);
}

/* Whether a lease that is in @state was made for this tenure and has a deadline. */
static inline bool npuq_lease_is_timed(const struct npuq_shm_lease *lease, __u64 state)
{
	return npuq_state_kind(state) == NPUQ_LEASED &&
	       npuq_observe(&lease->timed) == npuq_state_serial(state) + 1;
}

enum npuq_lease_result {
	NPUQ_LEASE_NONE,
	NPUQ_LEASE_NEW,
	/* It must go alone. */
	NPUQ_LEASE_REDELIVERED,
	NPUQ_LEASE_END_OF_STREAM,
};

/*
 * Leases the next message to this member, which has the queue open. The last two results are only
 * for the @first of a batch. A call whose caller has gone is freed, and not leased.
 */
enum npuq_lease_result npuq_ring_lease(struct npuq_ring *ring, struct npuq_cache *cache, bool first,
				       struct npuq_shm_mbuf **out);

/* For a plain dequeue that finds the ring empty: the oldest returned message, to keep. Or null. */
struct npuq_shm_mbuf *npuq_ring_dequeue_returned(struct npuq_ring *ring, __u64 *at);

/* Either may be 0, to change nothing. Whoever keeps the deadlines must then be told. -EINVAL. */
int npuq_ring_configure_leases(struct npuq_ring *ring, __u32 max_deliveries, __u64 deadline_ns);

/* Makes this member's lease overdue at @due. Its member's lease_deadline_ns must be set. */
void npuq_lease_set_due(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, __u64 due);

/*
 * Before sending @result, which this member holds: if it dies now, the lease is finished if and only
 * if the result has left. Then comes npuq_lease_release(), or npuq_lease_resume() if it has not.
 */
void npuq_lease_prepare(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf,
			struct npuq_shm_mbuf *result);
void npuq_lease_resume(struct npuq_shm_mbuf *mbuf);

/* Gives @result what lets a reader, or a merge, tell which request it belongs to. */
void npuq_lease_pass_identity(struct npuq_shm *shm, struct npuq_shm_mbuf *request,
			      struct npuq_shm_mbuf *result);
/* Ends the lease of a call with @result, whether or not its caller still waits. */
void npuq_lease_reply(struct npuq_ring *ring, struct npuq_cache *cache,
		      struct npuq_shm_mbuf *request, struct npuq_shm_mbuf *result);

/* Frees a leased message. */
void npuq_lease_release(struct npuq_ring *ring, struct npuq_cache *cache,
			struct npuq_shm_mbuf *mbuf);
/* Returns it for another delivery. This one does not count. */
void npuq_lease_give_back_to(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf);
/* Ends it as its worker's leaving would. It may then wait for npuq_set_aside(). */
void npuq_lease_leave(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf);
/* Ends the lease with an error. A caller is told; any other message waits for npuq_set_aside(). */
void npuq_lease_reject(struct npuq_ring *ring, struct npuq_cache *cache, struct npuq_shm_mbuf *mbuf,
		       const char *text);

/*
 * Ends the leases that the member in @slot has of queue @only, or with null of every queue: each is
 * finished, returned, or after its last delivery failed. Needs no lock, and may be repeated.
 */
void npuq_leases_end(struct npuq_shm *shm, struct npuq_ring *only, __u32 slot, bool died);

struct npuq_lease_counts npuq_ring_count_leases(struct npuq_ring *ring);

#endif
