// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A worker's side of leases. */
#include <npuq/lease.h>

#include "core/call.h"
#include "core/failure.h"
#include "core/lease.h"
#include "core/share.h"
#include "queue/cache.h"
#include "queue/deadline.h"
#include "queue/mbuf.h"
#include "queue/transfer.h"

/* How often one caller must have been alone before a batch stops waiting for others. */
#define LONE_CALLS 2
/* A batch below this fraction of the group is not worth a look at what is free. */
#define SMALL_BATCH_DIVISOR 64

int npuq_lease_configure(struct npuq_queue *queue, const struct npuq_lease_opts *opts)
{
	struct npuq_shm *shm = queue->ring.shm;
	struct npuq_lease_opts ours;
	int ret = npuq_group_check(queue->group);

	if (!ret)
		ret = npuq_copy_opts(&ours, sizeof(ours), opts);
	if (ret)
		return ret;
	if (npuq_ring_configure_leases(&queue->ring, ours.max_deliveries, ours.deadline_ns))
		return npuq_fail(-EINVAL, "a message can be delivered up to %d times, not %u",
				 NPUQ_MAX_DELIVERIES, ours.max_deliveries);
	if (ours.deadline_ns) {
		ret = npuq_deadlines_keep(queue->group);
		if (ret)
			return ret;
	}
	queue->worker.deadline_ns = npuq_min(ours.deadline_ns, INT64_MAX);
	if (ours.supervisor)
		WRITE_ONCE(npuq_shm_member(shm, shm->slot)->supervisor, ours.supervisor);
	return 0;
}

static int check_worker(struct npuq_queue *queue, int64_t timeout_ns)
{
	if (unlikely(npuq_queue_is_exclusive(queue, NPUQ_CONSUMERS)))
		return npuq_fail(-EPERM, "the exclusive reader of queue '%s' cannot take leases",
				 queue->name);
	if (unlikely(!npuq_has_room_for_suffix(queue->name)))
		return npuq_fail(-ENAMETOOLONG,
				 "the name of queue '%s' leaves no room for '" NPUQ_FAILED_SUFFIX
				 "'",
				 queue->name);
	return npuq_queue_attach_within(queue, NPUQ_CONSUMERS, timeout_ns);
}

/* Who waits for this request and can send nothing else meanwhile, or 0. */
static uint64_t blocked_caller(struct npuq_shm *shm, struct npuq_shm_mbuf *request)
{
	const struct npuq_shm_call *call = npuq_call_of(shm, request);

	return call ? READ_ONCE(call->blocked_thread) : 0;
}

/* Whether a batch of @bytes may grow, and still leave room for results and the next requests. */
static bool may_grow(struct npuq_shm *shm, uint64_t bytes)
{
	return bytes < shm->geometry.size / SMALL_BATCH_DIVISOR ||
	       npuq_share_has_free(shm, 2 * bytes, 0);
}

/* Adds to a batch that has its @first message. Returns its length. */
static unsigned int fill_batch(struct npuq_queue *queue, struct npuq_shm_mbuf *first,
			       uint64_t max_wait_ns, struct npuq_mbuf **out, unsigned int count)
{
	struct npuq_worker *worker = &queue->worker;
	uint64_t caller = max_wait_ns ? blocked_caller(queue->ring.shm, first) : 0, end = 0;
	unsigned int lone = caller == READ_ONCE(worker->caller) ? READ_ONCE(worker->lone_calls) : 0;
	uint64_t bytes = npuq_message_bytes(queue->ring.shm, first);
	struct npuq_shm_mbuf *mbuf;
	unsigned int done = 1;

	if (max_wait_ns && lone < LONE_CALLS)
		end = npuq_now() + npuq_min(max_wait_ns, INT64_MAX);
	while (done < count && may_grow(queue->ring.shm, bytes) &&
	       !npuq_queue_lease_next(queue, false, end ? (int64_t)npuq_time_until(end) : 0,
				      &mbuf)) {
		bytes += npuq_message_bytes(queue->ring.shm, mbuf);
		out[done++] = npuq_mbuf_for(queue->group, mbuf);
	}
	WRITE_ONCE(worker->caller, caller);
	WRITE_ONCE(worker->lone_calls, caller && done == 1 ? npuq_min(lone + 1, LONE_CALLS) : 0);
	return done;
}

static void start_work(struct npuq_queue *queue, struct npuq_mbuf **leased, unsigned int count)
{
	uint64_t due = queue->worker.deadline_ns ? npuq_now() + queue->worker.deadline_ns : 0;
	struct npuq_shm *shm = queue->ring.shm;
	struct npuq_timing timing = npuq_span_begin(shm);

	for (unsigned int i = 0; i < count; i++) {
		struct npuq_shm_mbuf *mbuf =
			npuq_shm_mbuf(shm, npuq_handle_index(npuq_handle_of(leased[i])));

		npuq_shm_lease(shm, mbuf)->traced = timing;
		if (due)
			npuq_lease_set_due(shm, mbuf, due);
	}
}

int npuq_lease_batch(struct npuq_queue *queue, int64_t timeout_ns, uint64_t max_wait_ns,
		     struct npuq_mbuf **out, unsigned int count)
{
	struct npuq_shm_mbuf *first;
	int ret = check_worker(queue, timeout_ns);

	if (ret || !count)
		return ret;
	npuq_retry_setting_aside(queue->ring.shm, &queue->worker.set_aside_time);
	if (unlikely(!READ_ONCE(queue->ring.holder)))
		WRITE_ONCE(queue->ring.holder, (uint32_t)((uintptr_t)queue / sizeof(*queue)));
	ret = npuq_queue_lease_next(queue, true, timeout_ns, &first);
	if (ret < 0)
		return ret;
	out[0] = npuq_mbuf_for(queue->group, first);
	count = ret || count == 1 ? 1 : fill_batch(queue, first, max_wait_ns, out, count);
	start_work(queue, out, count);
	return (int)count;
}

int npuq_lease(struct npuq_queue *queue, int64_t timeout_ns, struct npuq_mbuf **out)
{
	int ret = npuq_lease_batch(queue, timeout_ns, 0, out, 1);

	return ret < 0 ? ret : 0;
}

unsigned int npuq_lease_deliveries(struct npuq_mbuf *leased)
{
	struct npuq_found found;

	if (npuq_mbuf_look_up(NULL, leased, NPUQ_BORROW, &found) ||
	    npuq_state_kind(npuq_shm_state(found.mbuf)) != NPUQ_LEASED)
		return 0;
	return npuq_lease_count(npuq_shm_state(found.mbuf));
}

static int find_lease(struct npuq_queue *queue, struct npuq_mbuf *leased,
		      struct npuq_shm_mbuf **out)
{
	struct npuq_found found;
	int ret = npuq_mbuf_look_up(queue->group, leased, NPUQ_BORROW, &found);
	uint64_t state;

	if (ret)
		return ret;
	state = npuq_shm_state(found.mbuf);
	if (npuq_state_kind(state) != NPUQ_LEASED || npuq_lease_queue(state) != queue->ring.id)
		return npuq_fail(-EPERM, "the mbuf is not leased from queue '%s'", queue->name);
	*out = found.mbuf;
	return 0;
}

/* Before the outcome, after which the caller's time of sending is gone. */
static void trace_work(struct npuq_queue *queue, struct npuq_shm_mbuf *mbuf, int outcome)
{
	struct npuq_shm *shm = queue->ring.shm;
	const struct npuq_shm_lease *lease = npuq_shm_lease(shm, mbuf);
	const struct npuq_shm_call *call = npuq_call_of(shm, mbuf);
	struct npuq_shm_span span = { .kind = NPUQ_SPAN_WORK,
				      .position = lease->position + 1,
				      .outcome = (int16_t)outcome };

	npuq_span_describe(&span, shm, mbuf);
	npuq_span_end(queue->group, lease->traced, &queue->label, queue->name, NULL, &span);
	if (!span.label || !call || call->traced.session != npuq_session(shm))
		return;
	span.kind = NPUQ_SPAN_WAITING;
	span.end = span.begin;
	span.begin = npuq_min(call->traced.begin, span.end);
	npuq_span_write(queue->group, call->traced.session, &span);
}

static int publish(struct npuq_queue *queue, struct npuq_shm_mbuf *request,
		   struct npuq_mbuf *result, struct npuq_queue *output, int64_t timeout_ns)
{
	struct npuq_found found;
	int ret = npuq_mbuf_find(queue->group, result, NPUQ_OWN, &found);

	if (ret)
		return ret;
	npuq_lease_pass_identity(found.shm, request, found.mbuf);
	if (READ_ONCE(queue->ring.tracks_ends) && npuq_ends_stream(found.shm, found.mbuf))
		npuq_shm_head(found.shm, found.mbuf)->flow_flags &= ~NPUQ_FLOW_EOS;
	npuq_lease_prepare(found.shm, request, found.mbuf);
	ret = npuq_enqueue(output, result, timeout_ns);
	if (ret)
		npuq_lease_resume(request);
	return ret;
}

static int check_not_in_op(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf)
{
	if (likely(!(mbuf->in_op | mbuf->next)) || !npuq_shm_leave_operators(shm, mbuf))
		return 0;
	return npuq_fail(-EBUSY, "an open operator has the mbuf: end it first");
}

/* For a message that others are to have next. */
static int find_idle_lease(struct npuq_queue *queue, struct npuq_mbuf *leased,
			   struct npuq_shm_mbuf **out)
{
	int ret = find_lease(queue, leased, out);

	return ret ? ret : check_not_in_op(queue->ring.shm, *out);
}

static int finish_call(struct npuq_queue *queue, struct npuq_shm_mbuf *request,
		       struct npuq_mbuf *result, int64_t timeout_ns)
{
	struct npuq_found found;
	int ret = result ? 0 : npuq_mbuf_alloc(queue->group, 0, timeout_ns, &result);

	if (!ret)
		ret = npuq_mbuf_find(queue->group, result, NPUQ_OWN, &found);
	if (!ret)
		ret = check_not_in_op(found.shm, found.mbuf);
	if (ret)
		return ret;
	npuq_lease_pass_identity(found.shm, request, found.mbuf);
	if (npuq_is_traced(found.shm))
		trace_work(queue, request, 0);
	npuq_lease_reply(&queue->ring, npuq_cache_of(queue->group), request, found.mbuf);
	return 0;
}

int npuq_lease_finish(struct npuq_queue *queue, struct npuq_mbuf *leased, struct npuq_mbuf *result,
		      struct npuq_queue *output, int64_t timeout_ns)
{
	struct npuq_shm_mbuf *request;
	int ret = find_lease(queue, leased, &request);

	if (ret)
		return ret;
	if (npuq_is_call(queue->ring.shm, request))
		return finish_call(queue, request, result, timeout_ns);
	if (result && output)
		ret = publish(queue, request, result, output, timeout_ns);
	else
		ret = npuq_mbuf_free_batch(&result, 1);
	if (ret)
		return ret;
	if (npuq_is_traced(queue->ring.shm))
		trace_work(queue, request, 0);
	npuq_lease_release(&queue->ring, npuq_cache_of(queue->group), request);
	return 0;
}

/* A caller gets all of the text if there is room for it, and else the part that a note holds. */
static bool reply_with_error(struct npuq_queue *queue, struct npuq_shm_mbuf *request,
			     const char *text)
{
	size_t length = strnlen(text, NPUQ_FAILURE_TEXT_SIZE - 1);
	struct npuq_shm *shm = queue->ring.shm;
	struct npuq_shm_mbuf *error;

	if (!npuq_call_of(shm, request) ||
	    npuq_shm_alloc(shm, npuq_cache_of(queue->group), length, 0, NPUQ_THOROUGH, &error))
		return false;
	memcpy(npuq_data_of(shm, error), text, length);
	npuq_shm_head(shm, error)->failure =
		npuq_failure_note(shm, npuq_shm_state(request), NPUQ_FAILURE_ERROR, "");
	npuq_fetch_add(&queue->ring.queue->failed, 1);
	npuq_lease_reply(&queue->ring, npuq_cache_of(queue->group), request, error);
	return true;
}

int npuq_lease_fail(struct npuq_queue *queue, struct npuq_mbuf *leased, const char *text)
{
	struct npuq_shm_mbuf *request;
	int ret = find_idle_lease(queue, leased, &request);

	if (ret)
		return ret;
	if (npuq_is_traced(queue->ring.shm))
		trace_work(queue, request, -EREMOTEIO);
	if (reply_with_error(queue, request, text ?: ""))
		return 0;
	npuq_lease_reject(&queue->ring, npuq_cache_of(queue->group), request, text ?: "");
	npuq_set_aside_soon(queue->group);
	return 0;
}

int npuq_lease_give_back(struct npuq_queue *queue, struct npuq_mbuf *leased)
{
	struct npuq_shm_mbuf *request;
	int ret = find_idle_lease(queue, leased, &request);

	if (!ret)
		npuq_lease_give_back_to(&queue->ring, request);
	return ret;
}

int npuq_lease_abandon(struct npuq_queue *queue, struct npuq_mbuf *leased)
{
	struct npuq_shm_mbuf *request;
	int ret = find_idle_lease(queue, leased, &request);

	if (ret)
		return ret;
	npuq_lease_leave(&queue->ring, request);
	npuq_set_aside_soon(queue->group);
	return 0;
}

int npuq_lease_renew(struct npuq_queue *queue, struct npuq_mbuf *leased, uint64_t deadline_ns)
{
	struct npuq_shm_mbuf *request;
	int ret = find_lease(queue, leased, &request);

	if (ret)
		return ret;
	if (!queue->worker.deadline_ns)
		return npuq_fail(-EINVAL, "the leases of queue '%s' have no deadline", queue->name);
	npuq_lease_set_due(queue->ring.shm, request,
			   deadline_ns ? npuq_now() + npuq_min(deadline_ns, INT64_MAX) :
					 UINT64_MAX);
	return 0;
}
