// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "core/call.h"
#include "core/failure.h"
#include "core/lease.h"
#include "core/queue.h"
#include "lease.h"
#include "trace.h"
#include "watch.h"

int npuq_ioctl_lease_configure(struct npuq_member *member, void *data)
{
	struct npuq_ioc_lease_configure *request = data;
	struct npuq_ring ring;
	struct npuq_open_queue *open = npuq_load_queue(&member->view, request->queue, &ring);

	if (IS_ERR_OR_NULL(open))
		return -EBADF;
	if (npuq_ring_configure_leases(&ring, request->max_deliveries, request->deadline_ns))
		return -EINVAL;
	open->deadline_ns = min_t(u64, request->deadline_ns, S64_MAX);
	/* That starts the timer. */
	npuq_members_service(member->view.group);
	return 0;
}

static int lease(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *request, bool first)
{
	struct npuq_shm *shm = &member->view.shm;
	u32 event = NPUQ_EVENT_READABLE(queue), mark = 0;
	bool removed = npuq_shm_is_removed(shm);
	enum npuq_lease_result result;
	struct npuq_open_queue *open;
	struct npuq_shm_mbuf *mbuf;
	struct npuq_ring ring;
	int ret;

	open = npuq_load_queue(&member->view, queue, &ring);
	/* Only a queue that was opened here has a count of the ends of streams. */
	if (IS_ERR_OR_NULL(open))
		return -EBADF;
	if (!npuq_has_room_for_suffix(ring.queue->name))
		return -ENAMETOOLONG;
	ret = npuq_ring_attach(&ring, NPUQ_CONSUMERS, false);
	if (ret)
		return ret;
	npuq_retry_setting_aside(shm, &member->set_aside_time);
	if (first && npuq_ring_owes_end(&ring)) {
		mark = npuq_wake_mark(member->view.group, event);
		npuq_shm_arm(shm, event);
	}
	result = npuq_ring_lease(&ring, member->cache, first, &mbuf);
	WRITE_ONCE(open->ends_had, ring.ends_had);
	WRITE_ONCE(open->held_back_at, result == NPUQ_LEASE_NONE ? mark : 0);
	if (result == NPUQ_LEASE_END_OF_STREAM)
		return -ESHUTDOWN;
	if (result == NPUQ_LEASE_NONE) {
		npuq_ring_count_blocked(&ring, NPUQ_CONSUMERS);
		return removed ? -EIDRM : -ENODATA;
	}
	if (open->deadline_ns)
		npuq_lease_set_due(shm, mbuf, npuq_now() + open->deadline_ns);
	npuq_mbuf_describe(shm, mbuf, request);
	trace_npuq_dequeue(member, queue, request);
	return result == NPUQ_LEASE_REDELIVERED;
}

int npuq_lease_first(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *mbuf)
{
	return lease(member, queue, mbuf, true);
}

int npuq_lease_more(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *mbuf)
{
	return lease(member, queue, mbuf, false);
}

/* Finds a lease and its queue. To be delivered again, it must be in no open operator. */
static int find(struct npuq_shm *shm, u64 handle, bool to_pass_on, struct npuq_ring *ring,
		struct npuq_shm_mbuf **out)
{
	int ret = npuq_shm_resolve(shm, handle, NPUQ_BORROW, out);
	u64 state = ret ? 0 : npuq_shm_state(*out);

	if (!ret && npuq_state_kind(state) != NPUQ_LEASED)
		ret = -EPERM;
	if (!ret && to_pass_on)
		ret = npuq_shm_leave_operators(shm, *out);
	return ret ? ret : npuq_ring_load(shm, npuq_lease_queue(state), ring);
}

int npuq_lease_finish(struct npuq_member *member, u32 output, struct npuq_ioc_mbuf *request)
{
	struct npuq_shm_mbuf *leased, *result = NULL;
	struct npuq_shm *shm = &member->view.shm;
	struct npuq_ring ring;
	int ret = find(shm, request->lease, false, &ring, &leased);
	bool is_call = !ret && npuq_is_call(shm, leased);

	if (is_call && !request->handle) {
		*request = (struct npuq_ioc_mbuf){ .lease = request->lease };
		ret = npuq_mbuf_alloc(member, 0, request);
	}
	if (!ret && (is_call || request->handle))
		ret = npuq_mbuf_to_send(shm, request, &result);
	if (!ret && is_call)
		ret = npuq_shm_leave_operators(shm, result);
	if (ret)
		return ret;
	if (result)
		npuq_lease_pass_identity(shm, leased, result);
	if (is_call) {
		WRITE_ONCE(result->length, request->length);
		npuq_lease_reply(&ring, member->cache, leased, result);
		return 0;
	}
	if (result && output != NPUQ_NO_QUEUE) {
		npuq_lease_prepare(shm, leased, result);
		ret = npuq_enqueue(member, output, request);
	} else if (result) {
		npuq_shm_free(shm, member->cache, result);
	}
	if (ret)
		npuq_lease_resume(leased);
	else
		npuq_lease_release(&ring, member->cache, leased);
	return ret;
}

int npuq_lease_give_back(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *request)
{
	struct npuq_shm_mbuf *leased;
	struct npuq_ring ring;
	int ret = find(&member->view.shm, request->handle, true, &ring, &leased);

	if (!ret)
		npuq_lease_give_back_to(&ring, leased);
	return ret;
}

int npuq_ioctl_lease_fail(struct npuq_member *member, void *data)
{
	struct npuq_ioc_lease_fail *request = data;
	struct npuq_shm *shm = &member->view.shm;
	struct npuq_shm_mbuf *leased;
	struct npuq_ring ring;
	int ret = find(shm, request->handle, true, &ring, &leased);

	if (ret)
		return ret;
	request->text[sizeof(request->text) - 1] = '\0';
	npuq_lease_reject(&ring, member->cache, leased, request->text);
	npuq_patiently(shm, npuq_set_aside(shm));
	return 0;
}
