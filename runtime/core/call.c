// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "call.h"

/* What a worker has found at the place that a request names. */
struct pending {
	struct npuq_shm_mbuf *ticket;
	struct npuq_shm_call *call;
	__u64 state;
	__u32 event;
};

static bool find_pending(struct npuq_shm *shm, struct npuq_shm_mbuf *request, struct pending *found)
{
	const struct npuq_head *head = &shm->heads[npuq_shm_index(shm, request)];
	__u64 handle = READ_ONCE(head->call);

	if (!npuq_is_call(shm, request))
		return false;
	found->ticket = npuq_shm_mbuf(shm, npuq_handle_index(handle));
	found->state = npuq_observe(&found->ticket->state);
	found->call = npuq_ticket_call(shm, found->ticket);
	/* A caller reuses its tickets so fast that serials come round while a server restarts. */
	if (!npuq_ticket_is_pending(found->state) ||
	    npuq_state_serial(found->state) != npuq_handle_serial(handle) || !found->call ||
	    (__u32)READ_ONCE(found->call->number) != READ_ONCE(head->call_number))
		return false;
	found->event = NPUQ_EVENT_REPLY(READ_ONCE(found->call->lane) % NPUQ_REPLY_LANES);
	return true;
}

static bool settle(struct npuq_shm *shm, const struct pending *found, enum npuq_kind kind,
		   __u64 outcome)
{
	__u64 detail = outcome << NPUQ_INDEX_BITS | npuq_state_serial(found->state);

	if (!npuq_cas(&found->ticket->state, found->state,
		      npuq_state(kind, npuq_state_who(found->state), detail)))
		return false;
	npuq_shm_notify(shm, npuq_shm_wait_of(shm, found->event), found->event);
	return true;
}

struct npuq_shm_call *npuq_call_of(struct npuq_shm *shm, struct npuq_shm_mbuf *request)
{
	struct pending found;

	return find_pending(shm, request, &found) ? found.call : NULL;
}

/* A copy that a route has passed on is work for its own queue, whatever became of the call. */
bool npuq_call_is_abandoned(struct npuq_ring *ring, struct npuq_shm_mbuf *request)
{
	const struct npuq_head *head = &ring->shm->heads[npuq_shm_index(ring->shm, request)];

	return npuq_is_call(ring->shm, request) &&
	       READ_ONCE(head->call) >> NPUQ_CALL_QUEUE_SHIFT == ring->id &&
	       !npuq_call_of(ring->shm, request);
}

static __u64 reply_state(struct npuq_shm *shm, struct npuq_shm_mbuf *ticket,
			 struct npuq_shm_mbuf *reply)
{
	return npuq_state(NPUQ_REPLY, 0,
			  (__u64)npuq_shm_index(shm, ticket) << NPUQ_INDEX_BITS |
				  (READ_ONCE(reply->serial) & NPUQ_INDEX_MASK));
}

/* As an enqueue does, it marks the mbuf and then commits elsewhere. */
bool npuq_call_reply(struct npuq_shm *shm, struct npuq_shm_mbuf *request,
		     struct npuq_shm_mbuf *reply)
{
	__u64 held = npuq_shm_state(reply);
	struct pending found;

	if (!find_pending(shm, request, &found))
		return false;
	WRITE_ONCE(reply->sender, npuq_state_who(held));
	npuq_publish(&reply->state, reply_state(shm, found.ticket, reply));
	if (settle(shm, &found, NPUQ_TICKET, npuq_shm_index(shm, reply)))
		return true;
	npuq_publish(&reply->state, held);
	return false;
}

bool npuq_call_fail(struct npuq_shm *shm, struct npuq_shm_mbuf *request, __u32 failure)
{
	struct pending found;

	return find_pending(shm, request, &found) &&
	       settle(shm, &found, NPUQ_FAILED_TICKET, failure & NPUQ_INDEX_MASK);
}

/* The mbuf that an answered ticket or a reply names. */
static struct npuq_shm_mbuf *partner(struct npuq_shm *shm, __u64 state)
{
	return npuq_shm_mbuf(shm, npuq_state_detail(state) >> NPUQ_INDEX_BITS);
}

void npuq_call_undo_reply(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, __u32 slot)
{
	__u64 state = npuq_observe(&mbuf->state), ticket;

	if (npuq_state_kind(state) != NPUQ_REPLY || READ_ONCE(mbuf->sender) != slot)
		return;
	ticket = npuq_observe(&partner(shm, state)->state);
	/* The swap fails if the ticket did have it, since a caller takes its reply first. */
	if (npuq_state_kind(ticket) != NPUQ_TICKET || partner(shm, ticket) != mbuf)
		npuq_cas(&mbuf->state, state,
			 npuq_state(NPUQ_HELD, slot, npuq_state_serial(state)));
}

struct npuq_shm_mbuf *npuq_ticket_close(struct npuq_shm *shm, struct npuq_cache *cache,
					struct npuq_shm_mbuf *ticket)
{
	__u64 state = npuq_observe(&ticket->state);
	__u32 slot = npuq_state_who(state);
	struct npuq_shm_mbuf *reply = NULL;

	if (npuq_ticket_is_pending(state))
		npuq_cas(&ticket->state, state,
			 npuq_state(NPUQ_BUFFER, slot, npuq_state_serial(state)));
	state = npuq_observe(&ticket->state);
	if (npuq_state_kind(state) == NPUQ_TICKET) {
		struct npuq_shm_mbuf *named = partner(shm, state);
		__u32 serial = npuq_shm_next_serial(named);

		if (npuq_cas(&named->state, reply_state(shm, ticket, named),
			     npuq_state(NPUQ_HELD, slot, serial))) {
			WRITE_ONCE(named->serial, serial);
			reply = named;
		}
	}
	npuq_shm_free(shm, cache, ticket);
	return reply;
}
