// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A client's side of calls. */
#include <stdlib.h>
#include <sys/queue.h>

#include <npuq/call.h>

#include "core/call.h"
#include "core/share.h"
#include "queue/cache.h"
#include "queue/failure.h"
#include "queue/mbuf.h"
#include "queue/queue.h"

/* A queue's calls may take this fraction of what other queues' calls and records leave. */
#define ROOM_DIVISOR 3
/* A look at the group's free memory may be long, so it holds for replies of this fraction of it. */
#define LOOK_DIVISOR 1024
/* A caller that shows no life for this long before it has sent its request loses its turn. */
#define TURN_NS 1000000000ULL
#define LOOKS_PER_TURN 4

struct npuq_client {
	struct npuq_queue *queue;
	uint32_t lane;
	/* What the last look found, and for how many more bytes. Threads may garble them at no harm. */
	bool has_room;
	uint64_t bytes_to_next_look;
	/* For npuq_client_next(), whose descriptor a wait for one call must not quiet. */
	struct npuq_exported_watch any_call;
	struct npuq_exported_watch one_call;
	pthread_mutex_t lock;
	/* Calls that have a tag which has not been given yet, oldest first. */
	TAILQ_HEAD(, npuq_call) tagged;
};

struct npuq_call {
	struct npuq_client *client;
	/* Null once the outcome has been taken. */
	struct npuq_shm_mbuf *ticket;
	struct npuq_shm_call *shared;
	bool sent;
	uint64_t tag;
	/* Under the client's lock. */
	bool listed;
	TAILQ_ENTRY(npuq_call) link;
	struct npuq_timing timing;
	struct npuq_shm_span span;
};

int npuq_client_open(struct npuq_group *group, const char *name, struct npuq_client **out)
{
	const struct npuq_queue_opts opts = { sizeof(opts), .use = NPUQ_PRODUCER };
	struct npuq_client *client = calloc(1, sizeof(*client));
	struct npuq_ring *ring;
	int ret = client ? npuq_queue_open(group, name, &opts, &client->queue) : npuq_fail_nomem();

	if (ret)
		goto free_client;
	ring = &client->queue->ring;
	if (npuq_policy_drops(ring->policy, ring->max_age_ns)) {
		ret = npuq_fail(-EINVAL, "queue '%s' drops messages, so a call might never end",
				name);
		goto close_queue;
	}
	client->lane = npuq_fetch_add(&ring->shm->header->clients, 1) % NPUQ_REPLY_LANES;
	client->any_call = (struct npuq_exported_watch){ { NPUQ_EVENT_REPLY(client->lane) }, -1 };
	client->one_call = (struct npuq_exported_watch){ client->any_call.request, -1 };
	pthread_mutex_init(&client->lock, NULL);
	TAILQ_INIT(&client->tagged);
	*out = client;
	return 0;

close_queue:
	npuq_queue_close(client->queue);
free_client:
	free(client);
	return ret;
}

void npuq_client_close(struct npuq_client *client)
{
	if (!client)
		return;
	npuq_watch_unexport(client->queue->group, &client->any_call);
	npuq_queue_close(client->queue);
	pthread_mutex_destroy(&client->lock);
	free(client);
}

int npuq_client_fd(struct npuq_client *client)
{
	return npuq_watch_export(client->queue->group, &client->any_call);
}

/*
 * A call's number is the count of bytes in all the queue's calls up to it. So the calls that are still
 * open take no more than its distance from calls_done, and only beyond that are they added up.
 */
static bool has_turn(struct npuq_ring *ring, struct npuq_shm_call *ours)
{
	struct npuq_shm *shm = ring->shm;
	uint64_t taken = READ_ONCE(shm->header->data_recorded), earlier = 0, stopped = 0, now;

	if (!ours->size || ours->number - READ_ONCE(ring->queue->calls_done) <=
				   shm->geometry.size / ROOM_DIVISOR / ROOM_DIVISOR)
		return true;
	now = npuq_now_coarse();
	WRITE_ONCE(ours->awake_until, now + TURN_NS);
	for (uint32_t index = npuq_shm_mbuf_top(shm); index-- > 1;) {
		const struct npuq_shm_call *call = npuq_ticket_call(shm, &shm->mbufs[index]);

		if (!npuq_ticket_is_pending(npuq_observe(&shm->mbufs[index].state)) || !call)
			continue;
		if (READ_ONCE(call->queue) == ring->id) {
			if (READ_ONCE(call->number) >= ours->number)
				continue;
			if (now <= READ_ONCE(call->awake_until)) {
				earlier += READ_ONCE(call->size);
				continue;
			}
			stopped += READ_ONCE(call->size);
		}
		taken += READ_ONCE(call->admitted) ? READ_ONCE(call->size) : 0;
	}
	WRITE_ONCE(ring->queue->calls_done, ours->number - ours->size - earlier - stopped);
	taken = npuq_min(taken, shm->geometry.size);
	return !earlier || earlier + ours->size <= (shm->geometry.size - taken) / ROOM_DIVISOR;
}

/* An earlier call that ends frees its request or its ticket. */
static int await_turn(struct npuq_call *call, int64_t timeout_ns)
{
	struct npuq_queue *queue = call->client->queue;
	struct npuq_wait wait = { queue->group, &queue->group->watches.memory, timeout_ns,
				  .longest_sleep_ns = TURN_NS / LOOKS_PER_TURN };
	int ret = 0;

	while (!ret && !has_turn(&queue->ring, call->shared))
		ret = npuq_wait(&wait);
	WRITE_ONCE(call->shared->admitted, true);
	if (wait.phase == NPUQ_WAIT_STARTING && !ret)
		return 0;
	if (npuq_wait_end(&wait, ret))
		return npuq_wait_fail(ret, "queue", queue->name,
				      "has calls that take their share of the group's memory");
	return 0;
}

static void trace_call(struct npuq_call *call, int outcome)
{
	struct npuq_queue *queue = call->client->queue;

	call->span.outcome = (int16_t)outcome;
	npuq_span_end(queue->group, call->timing, &queue->label, queue->name, NULL, &call->span);
}

/* Cancels the call unless it is over. Returns its reply, or null. */
static struct npuq_shm_mbuf *close_ticket(struct npuq_call *call)
{
	struct npuq_client *client = call->client;
	struct npuq_group *group = client->queue->group;
	struct npuq_shm_mbuf *ticket = call->ticket;

	if (call->tag) {
		pthread_mutex_lock(&client->lock);
		if (call->listed)
			TAILQ_REMOVE(&client->tagged, call, link);
		call->listed = false;
		pthread_mutex_unlock(&client->lock);
	}
	call->ticket = NULL;
	if (!ticket || !group->open)
		return NULL;
	return npuq_ticket_close(npuq_shm_of(group), npuq_cache_of(group), ticket);
}

static void cancel(struct npuq_call *call, int outcome)
{
	struct npuq_group *group = call->client->queue->group;
	bool was_sent = call->ticket && call->sent && group->open;
	struct npuq_shm_mbuf *reply = close_ticket(call);

	if (reply)
		npuq_shm_free(npuq_shm_of(group), npuq_cache_of(group), reply);
	if (was_sent && npuq_is_traced(npuq_shm_of(group)))
		trace_call(call, outcome);
}

static int begin(struct npuq_client *client, const struct npuq_call_opts *opts, int64_t timeout_ns,
		 struct npuq_call *call)
{
	struct npuq_ring *ring = &client->queue->ring;
	struct npuq_shm *shm = ring->shm;
	uint64_t size = npuq_min(opts->size, shm->geometry.size);
	struct npuq_mbuf *ticket;
	int ret = npuq_mbuf_alloc(client->queue->group, sizeof(*call->shared), timeout_ns, &ticket);

	if (ret)
		return ret;
	*call = (struct npuq_call){ client,
				    npuq_shm_mbuf(shm, npuq_handle_index(npuq_handle_of(ticket))),
				    .tag = opts->tag, .timing = npuq_span_begin(shm),
				    .span = { .kind = NPUQ_SPAN_CALL } };
	call->shared = npuq_data_of(shm, call->ticket);
	*call->shared = (struct npuq_shm_call){
		.number = npuq_fetch_add(&ring->queue->calls, size + 1) + size + 1,
		.size = size,
		.awake_until = npuq_now_coarse() + TURN_NS,
		/* Only ever compared, and the same thread's address tells it from its neighbours. */
		.blocked_thread = opts->tag ? 0 : (uint64_t)pthread_self() + shm->member,
		.traced = call->timing,
		.queue = ring->id,
		.lane = client->lane,
	};
	npuq_publish(&call->ticket->state,
		     npuq_state(NPUQ_TICKET, shm->slot, call->ticket->serial));
	ret = await_turn(call, timeout_ns);
	if (ret)
		cancel(call, ret);
	return ret;
}

int npuq_call_open(struct npuq_client *client, const struct npuq_call_opts *opts,
		   int64_t timeout_ns, struct npuq_call **out)
{
	struct npuq_call *call = malloc(sizeof(*call));
	struct npuq_call_opts ours;
	int ret = call ? npuq_copy_opts(&ours, sizeof(ours), opts) : npuq_fail_nomem();

	if (!ret)
		ret = begin(client, &ours, timeout_ns, call);
	if (ret) {
		free(call);
		return ret;
	}
	if (call->tag) {
		pthread_mutex_lock(&client->lock);
		TAILQ_INSERT_TAIL(&client->tagged, call, link);
		call->listed = true;
		pthread_mutex_unlock(&client->lock);
	}
	*out = call;
	return 0;
}

void npuq_call_close(struct npuq_call *call)
{
	if (call)
		cancel(call, -ECANCELED);
	free(call);
}

int npuq_call_send(struct npuq_call *call, struct npuq_mbuf *request, int64_t timeout_ns)
{
	struct npuq_queue *queue = call->client->queue;
	struct npuq_found found;
	struct npuq_head *head;
	int ret = npuq_mbuf_find(queue->group, request, NPUQ_OWN, &found);

	if (ret)
		return ret;
	if (call->sent)
		return npuq_fail(-EALREADY, "the call has sent its request already");
	head = npuq_shm_head(found.shm, found.mbuf);
	if (head->flow_flags & NPUQ_FLOW_EOS)
		return npuq_fail(-EINVAL, "a call's request cannot end a stream");
	head->call = (uint64_t)queue->ring.id << NPUQ_CALL_QUEUE_SHIFT |
		     npuq_shm_handle(found.shm, call->ticket);
	head->call_number = (uint32_t)call->shared->number;
	head->failure = 0;
	if (call->timing.session)
		npuq_span_describe(&call->span, found.shm, found.mbuf);
	/* First, since another thread may hear of the outcome before this one is back. */
	call->sent = true;
	WRITE_ONCE(call->shared->awake_until, UINT64_MAX);
	ret = npuq_enqueue(queue, request, timeout_ns);
	if (ret) {
		call->sent = false;
		npuq_head_forget_call(head);
	}
	return ret;
}

static bool has_outcome(struct npuq_call *call)
{
	uint64_t state = npuq_observe(&call->ticket->state);
	uint32_t failure = npuq_ticket_failure(state);

	return !npuq_ticket_is_pending(state) &&
	       (!failure || npuq_failure_is_settled(call->client->queue->ring.shm, failure));
}

/* A reply that is a worker's error brings the text, and is freed here. */
static int report_failure(struct npuq_call *call, uint32_t word, struct npuq_shm_mbuf *error,
			  struct npuq_failure *failure)
{
	struct npuq_queue *queue = call->client->queue;
	struct npuq_shm *shm = queue->ring.shm;
	struct npuq_failure ours;
	char line[512];

	npuq_failure_describe(shm, word, &ours);
	if (error) {
		snprintf(ours.text, sizeof(ours.text), "%.*s",
			 (int)npuq_min(error->length, sizeof(ours.text)),
			 (const char *)npuq_data_of(shm, error));
		npuq_shm_free(shm, npuq_cache_of(queue->group), error);
	}
	if (failure && npuq_copy_stats(failure, &ours, sizeof(ours)))
		return -EINVAL;
	return npuq_fail(-EREMOTEIO, "a request to '%s' failed: %s", queue->name,
			 npuq_printable(line, sizeof(line), ours.text, strcspn(ours.text, "\n")));
}

static int take_outcome(struct npuq_call *call, struct npuq_mbuf **reply,
			struct npuq_failure *failure)
{
	struct npuq_shm *shm = call->client->queue->ring.shm;
	uint32_t word = npuq_ticket_failure(npuq_observe(&call->ticket->state));
	struct npuq_shm_mbuf *mbuf = close_ticket(call);
	int ret = 0;

	if (mbuf && mbuf->has_head)
		word = npuq_shm_head(shm, mbuf)->failure;
	if (mbuf)
		call->span.transaction_id = *npuq_shm_transaction_id(shm, mbuf);
	if (word || !mbuf)
		ret = report_failure(call, word, mbuf, failure);
	else
		*reply = npuq_mbuf_for(call->client->queue->group, mbuf);
	if (npuq_is_traced(shm))
		trace_call(call, ret);
	return ret;
}

int npuq_call_wait(struct npuq_call *call, int64_t timeout_ns, struct npuq_mbuf **reply,
		   struct npuq_failure *failure)
{
	struct npuq_queue *queue = call->client->queue;
	struct npuq_wait wait = { queue->group, &call->client->one_call, timeout_ns };
	int ret = npuq_group_check(queue->group);

	if (ret)
		return ret;
	if (!call->ticket || !call->sent)
		return npuq_fail(-EALREADY, "the call has no outcome to come");
	while (!ret && !has_outcome(call))
		ret = npuq_wait(&wait);
	npuq_wait_end(&wait, ret);
	/* When the time is up, a failure that lacks its signal is better than none. */
	if (!ret || (ret == -ETIMEDOUT && !npuq_ticket_is_pending(npuq_shm_state(call->ticket))))
		return take_outcome(call, reply, failure);
	if (ret == -EAGAIN)
		return npuq_fail_fast(ret, "there is no reply yet");
	return npuq_wait_fail(ret, "queue", queue->name,
			      npuq_members_count(
				      &queue->ring.queue->sides[NPUQ_CONSUMERS].members) ?
				      "has not answered" :
				      "has no worker");
}

/* The last nanosecond stays, so that the next step reports the timeout. */
static int64_t time_left(int64_t timeout_ns, uint64_t end)
{
	return timeout_ns > 0 ? (int64_t)npuq_max(npuq_time_until(end), 1) : timeout_ns;
}

int npuq_call(struct npuq_client *client, struct npuq_mbuf *request, int64_t timeout_ns,
	      struct npuq_mbuf **reply, struct npuq_failure *failure)
{
	uint64_t end = timeout_ns > 0 ? npuq_now() + timeout_ns : 0;
	struct npuq_call call = { client };
	struct npuq_found found;
	int ret = npuq_mbuf_find(client->queue->group, request, NPUQ_OWN, &found);

	if (ret)
		return ret;
	ret = begin(client, &(struct npuq_call_opts){}, timeout_ns, &call);
	if (!ret)
		ret = npuq_call_send(&call, request, time_left(timeout_ns, end));
	if (ret)
		npuq_mbuf_free(request);
	else
		ret = npuq_call_wait(&call, time_left(timeout_ns, end), reply, failure);
	cancel(&call, ret);
	return ret;
}

bool npuq_client_may_keep(struct npuq_client *client, struct npuq_mbuf *reply)
{
	struct npuq_shm *shm = client->queue->ring.shm;
	const struct npuq_shm_geometry *geometry = &shm->geometry;
	uint64_t size = npuq_max(npuq_mbuf_size(reply), geometry->size / geometry->max_mbufs);
	uint64_t left = READ_ONCE(client->bytes_to_next_look);

	if (size < left) {
		WRITE_ONCE(client->bytes_to_next_look, left - size);
	} else if (client->queue->group->open) {
		WRITE_ONCE(client->has_room,
			   npuq_share_has_free(shm, geometry->size / 2, geometry->max_mbufs / 2));
		WRITE_ONCE(client->bytes_to_next_look, geometry->size / LOOK_DIVISOR);
	}
	return READ_ONCE(client->has_room);
}

/* 0 if no call that is listed has an outcome. */
static uint64_t next_tag(struct npuq_client *client)
{
	struct npuq_call *call;
	uint64_t tag = 0;

	pthread_mutex_lock(&client->lock);
	for (call = TAILQ_FIRST(&client->tagged); call && !has_outcome(call);)
		call = TAILQ_NEXT(call, link);
	if (call) {
		TAILQ_REMOVE(&client->tagged, call, link);
		call->listed = false;
		tag = call->tag;
	}
	pthread_mutex_unlock(&client->lock);
	return tag;
}

int npuq_client_next(struct npuq_client *client, int64_t timeout_ns, uint64_t *tag)
{
	struct npuq_wait wait = { client->queue->group, &client->any_call, timeout_ns };
	int ret = npuq_group_check(client->queue->group);

	if (ret)
		return ret;
	while (!ret && !(*tag = next_tag(client)))
		ret = npuq_wait(&wait);
	if (npuq_wait_end(&wait, ret))
		return npuq_wait_fail(ret, "queue", client->queue->name, "has answered no call");
	return 0;
}
