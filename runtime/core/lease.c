// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "lease.h"
#include "call.h"
#include "failure.h"
#include "member.h"
#include "queue.h"
#include "stream.h"

/* Each search is a sweep of the mbufs, and is repeated only if another worker was first. */
#define MOST_SEARCHES 16

static __u64 lease_state(enum npuq_kind kind, __u32 slot, __u32 serial, __u32 queue,
			 __u32 deliveries)
{
	return npuq_state(kind, slot, serial) | (__u64)queue << NPUQ_LEASE_QUEUE_SHIFT |
	       npuq_min(deliveries, NPUQ_MAX_DELIVERIES) << NPUQ_LEASE_DELIVERIES_SHIFT;
}

static __u64 returned_state(__u64 leased, __u32 deliveries)
{
	return lease_state(NPUQ_RETURNED, 0, npuq_state_serial(leased), npuq_lease_queue(leased),
			   deliveries);
}

static bool is_leased_from(const struct npuq_ring *ring, __u64 state)
{
	return npuq_state_kind(state) == NPUQ_LEASED && npuq_lease_queue(state) == ring->id;
}

static bool awaits_redelivery(const struct npuq_ring *ring, __u64 state)
{
	return npuq_state_kind(state) == NPUQ_RETURNED && npuq_lease_queue(state) == ring->id &&
	       !(state & NPUQ_LEASE_FAILED);
}

static __u64 holder_of(const struct npuq_ring *ring, __u32 serial)
{
	return (__u64)READ_ONCE(ring->holder) << 32 | serial;
}

static bool try_lease(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf, __u64 state,
		      __u32 deliveries)
{
	__u32 serial = npuq_shm_next_serial(mbuf);

	if (!npuq_cas(&mbuf->state, state,
		      lease_state(NPUQ_LEASED, ring->shm->slot, serial, ring->id, deliveries)))
		return false;
	WRITE_ONCE(mbuf->serial, serial);
	WRITE_ONCE(npuq_shm_lease(ring->shm, mbuf)->holder, holder_of(ring, serial));
	return true;
}

/* Returns its state in @state. Finding none, it spares later calls the search. */
static struct npuq_shm_mbuf *oldest_returned(struct npuq_ring *ring, __u64 *state)
{
	__u64 returns = npuq_observe(&ring->queue->returns), lowest = ~0ULL;
	struct npuq_shm_mbuf *oldest = NULL;
	struct npuq_shm *shm = ring->shm;

	if (!npuq_ring_has_returns(ring) || !npuq_shm_may_sweep(shm))
		return NULL;
	for (__u32 index = npuq_shm_mbuf_top(shm); index-- > 1;) {
		__u64 its = npuq_observe(&shm->mbufs[index].state), position;

		npuq_shm_cond_resched(index);
		if (!awaits_redelivery(ring, its))
			continue;
		position = READ_ONCE(shm->leases[index].position);
		if (position > lowest)
			continue;
		lowest = position;
		oldest = &shm->mbufs[index];
		*state = its;
	}
	if (!oldest)
		WRITE_ONCE(ring->queue->returns_searched, returns);
	return oldest;
}

/* Makes the oldest returned message this member's: on lease, or else to @keep. */
static struct npuq_shm_mbuf *take_returned(struct npuq_ring *ring, bool keep)
{
	for (__u32 try = 0; try < MOST_SEARCHES; try++) {
		__u64 state = 0;
		struct npuq_shm_mbuf *mbuf = oldest_returned(ring, &state);

		if (!mbuf)
			return NULL;
		if (keep ? !npuq_shm_try_hold(ring->shm, mbuf, state, npuq_shm_next_serial(mbuf)) :
			   !try_lease(ring, mbuf, state, npuq_lease_count(state) + 1))
			continue;
		npuq_ring_give_id(ring, mbuf, READ_ONCE(npuq_shm_lease(ring->shm, mbuf)->position));
		npuq_fetch_add(&ring->queue->redelivered, npuq_lease_count(state) > 0);
		return mbuf;
	}
	/* The caller may sleep next, and there is more. */
	npuq_shm_wake(ring->shm, NPUQ_EVENT_READABLE(ring->id));
	return NULL;
}

struct npuq_shm_mbuf *npuq_ring_dequeue_returned(struct npuq_ring *ring, __u64 *at)
{
	struct npuq_shm_mbuf *mbuf = take_returned(ring, true);

	if (mbuf)
		*at = READ_ONCE(npuq_shm_lease(ring->shm, mbuf)->position);
	return mbuf;
}

/* Null if another consumer was first. */
static struct npuq_shm_mbuf *lease_at(struct npuq_ring *ring, __u64 position)
{
	struct npuq_shm_mbuf *mbuf = npuq_ring_waiting_at(ring, position);
	bool ends = mbuf && npuq_ends_stream(ring->shm, mbuf);

	if (!mbuf)
		return NULL;
	if (ends)
		npuq_stream_announce_end(ring, mbuf, position);
	/* First, so that a kill cannot lose its place. Workers that race write the same. */
	WRITE_ONCE(npuq_shm_lease(ring->shm, mbuf)->position, position);
	if (!try_lease(ring, mbuf, npuq_ring_state(ring, position), 1))
		return NULL;
	npuq_publish(&ring->queue->head, position + 1);
	npuq_ring_give_id(ring, mbuf, position);
	npuq_ring_notify(ring, NPUQ_PRODUCERS);
	if (ends)
		npuq_ring_notify(ring, NPUQ_CONSUMERS);
	return mbuf;
}

/*
 * Whether another worker may yet return a message of the stream that has ended. A handle that has
 * leases itself is not held back, or two could wait for each other.
 */
static bool others_are_at_work(struct npuq_ring *ring)
{
	struct npuq_shm *shm = ring->shm;
	bool at_work = false;

	WRITE_ONCE(ring->queue->end_awaited, true);
	/* Pairs with npuq_lease_release(). */
	smp_mb();
	if (!npuq_shm_may_sweep(shm))
		return true;
	for (__u32 index = npuq_shm_mbuf_top(shm); index-- > 1;) {
		__u64 state = npuq_observe(&shm->mbufs[index].state);

		npuq_shm_cond_resched(index);
		if (is_leased_from(ring, state) && npuq_state_who(state) == shm->slot &&
		    READ_ONCE(shm->leases[index].holder) ==
			    holder_of(ring, npuq_state_serial(state)))
			return false;
		if (is_leased_from(ring, state) || awaits_redelivery(ring, state))
			at_work |=
				npuq_stream_has_ended(ring, READ_ONCE(shm->leases[index].position));
	}
	if (at_work)
		return true;
	WRITE_ONCE(ring->queue->end_awaited, false);
	/* Pairs with npuq_shm_arm(). A worker that finishes now wakes nobody. */
	smp_mb();
	npuq_ring_notify(ring, NPUQ_CONSUMERS);
	return false;
}

static bool is_work(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf)
{
	return !npuq_is_bare_end(ring->shm, mbuf) && !npuq_call_is_abandoned(ring, mbuf);
}

enum npuq_lease_result npuq_ring_lease(struct npuq_ring *ring, struct npuq_cache *cache, bool first,
				       struct npuq_shm_mbuf **out)
{
	if (unlikely(!READ_ONCE(ring->queue->has_leases)))
		npuq_fetch_or(&ring->queue->has_leases, true);
	if (ring->max_age_ns)
		npuq_ring_drop_aged(ring, cache);
	for (__u32 try = 0; npuq_ring_may_try(ring, try) && !npuq_should_give_up(); try++) {
		struct npuq_shm_mbuf *mbuf = first ? take_returned(ring, false) : NULL;
		enum npuq_lease_result result = mbuf ? NPUQ_LEASE_REDELIVERED : NPUQ_LEASE_NEW;

		if (!mbuf) {
			__u64 head = npuq_ring_head(ring);

			if (npuq_stream_ends_before(ring, head)) {
				if (!first || others_are_at_work(ring))
					break;
				if (npuq_stream_take_end(ring))
					return NPUQ_LEASE_END_OF_STREAM;
				continue;
			}
			if (!npuq_ring_is_filled(ring, head))
				break;
			mbuf = lease_at(ring, head);
		}
		if (mbuf && is_work(ring, mbuf)) {
			*out = mbuf;
			return result;
		}
		if (mbuf)
			npuq_lease_release(ring, cache, mbuf);
	}
	return NPUQ_LEASE_NONE;
}

int npuq_ring_configure_leases(struct npuq_ring *ring, __u32 max_deliveries, __u64 deadline_ns)
{
	__u64 *shortest = &npuq_shm_member(ring->shm, ring->shm->slot)->lease_deadline_ns;

	if (max_deliveries > NPUQ_MAX_DELIVERIES)
		return -EINVAL;
	if (max_deliveries)
		WRITE_ONCE(ring->queue->max_deliveries, max_deliveries);
	if (deadline_ns)
		WRITE_ONCE(*shortest, npuq_min(*shortest ?: ~0ULL, deadline_ns));
	return 0;
}

void npuq_lease_set_due(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, __u64 due)
{
	struct npuq_shm_lease *lease = npuq_shm_lease(shm, mbuf);

	WRITE_ONCE(lease->due, due);
	WRITE_ONCE(lease->overdue, false);
	WRITE_ONCE(lease->recorded, false);
	npuq_publish(&lease->timed, npuq_state_serial(npuq_shm_state(mbuf)) + 1);
}

void npuq_lease_prepare(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf,
			struct npuq_shm_mbuf *result)
{
	WRITE_ONCE(npuq_shm_lease(shm, mbuf)->result, npuq_shm_handle(shm, result));
	npuq_publish(&mbuf->state, npuq_shm_state(mbuf) | NPUQ_LEASE_FINISHING);
}

void npuq_lease_resume(struct npuq_shm_mbuf *mbuf)
{
	npuq_publish(&mbuf->state, npuq_shm_state(mbuf) & ~NPUQ_LEASE_FINISHING);
}

void npuq_lease_release(struct npuq_ring *ring, struct npuq_cache *cache,
			struct npuq_shm_mbuf *mbuf)
{
	__u64 state = npuq_shm_state(mbuf);

	/* Serials come round again. */
	WRITE_ONCE(npuq_shm_lease(ring->shm, mbuf)->timed, 0);
	/* A chain is freed link by link, and must not be delivered again without some. */
	if (mbuf->next)
		npuq_publish(&mbuf->state, npuq_state(NPUQ_BUFFER, npuq_state_who(state),
						      npuq_state_serial(state)));
	npuq_shm_free(ring->shm, cache, mbuf);
	if (unlikely(READ_ONCE(ring->queue->end_awaited)))
		npuq_ring_notify(ring, NPUQ_CONSUMERS);
}

void npuq_lease_pass_identity(struct npuq_shm *shm, struct npuq_shm_mbuf *request,
			      struct npuq_shm_mbuf *result)
{
	const struct npuq_head *from = &shm->heads[npuq_shm_index(shm, request)];
	struct npuq_head *to = &shm->heads[npuq_shm_index(shm, result)];

	/* It may be a reference copy of the request. */
	if (result->has_head)
		npuq_head_forget_call(to);
	if (*npuq_shm_transaction_id(shm, result))
		return;
	*npuq_shm_transaction_id(shm, result) = *npuq_shm_transaction_id(shm, request);
	if (!request->has_head || !(from->deals[0] | from->route_label))
		return;
	npuq_shm_head(shm, result);
	memcpy(to->deals, from->deals, sizeof(to->deals));
	to->route_label = from->route_label;
}

void npuq_lease_reply(struct npuq_ring *ring, struct npuq_cache *cache,
		      struct npuq_shm_mbuf *request, struct npuq_shm_mbuf *result)
{
	bool taken;

	npuq_lease_prepare(ring->shm, request, result);
	taken = npuq_call_reply(ring->shm, request, result);
	npuq_lease_release(ring, cache, request);
	if (!taken)
		npuq_shm_free(ring->shm, cache, result);
}

static void put_back(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, __u64 state)
{
	mbuf->in_op = NPUQ_OP_UNUSED;
	npuq_publish(&mbuf->state, state);
}

static void announce_returns(struct npuq_ring *ring)
{
	npuq_fetch_add(&ring->queue->returns, 1);
	npuq_ring_notify(ring, NPUQ_CONSUMERS);
}

void npuq_lease_give_back_to(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf)
{
	__u64 state = npuq_shm_state(mbuf);

	put_back(ring->shm, mbuf, returned_state(state, npuq_lease_count(state) - 1));
	announce_returns(ring);
}

/* The caller is told first: should this be cut short, the next delivery finds the call over. */
static void fail(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf, __u32 failure, __u64 flags)
{
	__u64 state = npuq_shm_state(mbuf);

	WRITE_ONCE(npuq_shm_lease(ring->shm, mbuf)->failure, failure);
	npuq_call_fail(ring->shm, mbuf, failure);
	put_back(ring->shm, mbuf,
		 returned_state(state, npuq_lease_count(state)) | NPUQ_LEASE_FAILED | flags);
}

void npuq_lease_reject(struct npuq_ring *ring, struct npuq_cache *cache, struct npuq_shm_mbuf *mbuf,
		       const char *text)
{
	__u32 failure =
		npuq_failure_note(ring->shm, npuq_shm_state(mbuf), NPUQ_FAILURE_ERROR, text);

	npuq_fetch_add(&ring->queue->failed, 1);
	if (npuq_call_fail(ring->shm, mbuf, failure) || npuq_call_is_abandoned(ring, mbuf)) {
		npuq_lease_release(ring, cache, mbuf);
		return;
	}
	fail(ring, mbuf, failure, 0);
	npuq_fetch_add(&ring->shm->header->failures.waiting, 1);
	announce_returns(ring);
}

static void end_lease(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf, __u64 state, bool died)
{
	__u32 most = READ_ONCE(ring->queue->max_deliveries) ?: NPUQ_DEFAULT_DELIVERIES;
	struct npuq_shm_lease *lease = npuq_shm_lease(ring->shm, mbuf);
	enum npuq_failure_cause cause = NPUQ_FAILURE_DEATH;
	bool is_recorded = mbuf->in_op == NPUQ_OP_CAPTURED;

	if (state & NPUQ_LEASE_FINISHING &&
	    npuq_shm_has_sent(ring->shm, READ_ONCE(lease->result), npuq_state_who(state))) {
		npuq_lease_release(ring, NULL, mbuf);
		return;
	}
	if (npuq_lease_count(state) < most) {
		put_back(ring->shm, mbuf, returned_state(state, npuq_lease_count(state)));
		return;
	}
	if (npuq_lease_is_timed(lease, state) && READ_ONCE(lease->overdue))
		cause = NPUQ_FAILURE_DEADLINE;
	else if (!died)
		cause = NPUQ_FAILURE_LEFT;
	npuq_fetch_add(&ring->queue->failed, 1);
	fail(ring, mbuf, npuq_failure_note(ring->shm, state, cause, ""),
	     died && !is_recorded ? NPUQ_LEASE_UNRECORDED : 0);
}

void npuq_lease_leave(struct npuq_ring *ring, struct npuq_shm_mbuf *mbuf)
{
	end_lease(ring, mbuf, npuq_shm_state(mbuf), false);
	npuq_fetch_add(&ring->shm->header->failures.waiting, 1);
	announce_returns(ring);
}

static bool has_used_leases(struct npuq_shm_queue *queue, __u32 slot)
{
	return READ_ONCE(queue->has_leases) && npuq_queue_has_user(queue, slot);
}

void npuq_leases_end(struct npuq_shm *shm, struct npuq_ring *only, __u32 slot, bool died)
{
	__u32 first = only ? only->id : 0, end = only ? first + 1 : npuq_shm_queue_top(shm);
	struct npuq_ring ring;
	bool any = false;

	for (__u32 id = first; id < end; id++)
		any |= has_used_leases(npuq_shm_queue(shm, id), slot);
	if (!any)
		return;
	for (__u32 index = npuq_shm_mbuf_top(shm); index-- > 1;) {
		__u64 state = npuq_observe(&shm->mbufs[index].state);
		__u32 id = npuq_lease_queue(state);

		npuq_shm_cond_resched(index);
		if (npuq_state_kind(state) != NPUQ_LEASED || npuq_state_who(state) != slot ||
		    id < first || id >= end || npuq_ring_load(shm, id, &ring))
			continue;
		end_lease(&ring, &shm->mbufs[index], state, died);
		cond_resched();
	}
	/* Whatever was found: the member may have died between a change and these counts. */
	npuq_fetch_add(&shm->header->failures.waiting, 1);
	for (__u32 id = first; id < end; id++)
		if (has_used_leases(npuq_shm_queue(shm, id), slot) &&
		    !npuq_ring_load(shm, id, &ring))
			announce_returns(&ring);
}

struct npuq_lease_counts npuq_ring_count_leases(struct npuq_ring *ring)
{
	struct npuq_lease_counts counts = {};

	if (!READ_ONCE(ring->queue->has_leases))
		return counts;
	for (__u32 index = npuq_shm_mbuf_top(ring->shm); index-- > 1;) {
		__u64 state = READ_ONCE(ring->shm->mbufs[index].state);

		npuq_shm_cond_resched(index);
		counts.leased += is_leased_from(ring, state);
		counts.returned += npuq_state_kind(state) == NPUQ_RETURNED &&
				   npuq_lease_queue(state) == ring->id;
	}
	return counts;
}
