// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "member.h"
#include "call.h"
#include "capture.h"
#include "failure.h"
#include "heap.h"
#include "lease.h"
#include "queue.h"
#include "records.h"
#include "run.h"
#include "tracing.h"

/* Of a slot's ids, which have 32 bits. */
#define LAST_GENERATION (~0U / NPUQ_MAX_MEMBERS - 1)

static void set_life(struct npuq_shm *shm, __u32 slot, enum npuq_life life)
{
	__u64 *status = &npuq_shm_member(shm, slot)->status;

	npuq_publish(status, npuq_member_status(life, READ_ONCE(*status)));
}

void npuq_shm_enter(struct npuq_shm *shm, __u32 slot)
{
	__u64 *status = &npuq_shm_member(shm, slot)->status;
	__u32 generation = (__u32)READ_ONCE(*status) / NPUQ_MAX_MEMBERS % LAST_GENERATION + 1;

	shm->slot = slot;
	shm->member = generation * NPUQ_MAX_MEMBERS + slot;
	npuq_publish(status, npuq_member_status(NPUQ_ALIVE, shm->member));
}

void npuq_shm_introduce(struct npuq_shm *shm, __u32 pid, const char comm[NPUQ_COMM_SIZE],
			const char *name)
{
	struct npuq_shm_member *member = npuq_shm_member(shm, shm->slot);

	member->pid = pid;
	WRITE_ONCE(member->death_time, 0);
	member->refused_at = 0;
	WRITE_ONCE(member->lease_deadline_ns, 0);
	member->supervisor = 0;
	WRITE_ONCE(member->exiting, false);
	memset(member->waits, 0, sizeof(member->waits));
	memcpy(member->comm, comm, NPUQ_COMM_SIZE);
	memset(member->name, 0, sizeof(member->name));
	if (*name)
		memcpy(member->name, name, strnlen(name, sizeof(member->name) - 1));
	else
		memcpy(member->name, comm, NPUQ_COMM_SIZE);
}

void npuq_shm_declare_dead(struct npuq_shm *shm, __u32 slot)
{
	set_life(shm, slot, NPUQ_DEAD);
}

void npuq_shm_vacate(struct npuq_shm *shm, __u32 slot)
{
	set_life(shm, slot, NPUQ_VACANT);
	/* They hear of a worker's death only once its record and failed messages are there. */
	npuq_shm_notify_callers(shm);
}

static int free_the_lock(struct npuq_shm *shm)
{
	__u64 holder = READ_ONCE(shm->header->lock);

	if (!holder || npuq_shm_is_alive(shm, holder))
		return 0;
	if (npuq_shm_lock(shm))
		return -ENOLCK;
	npuq_shm_unlock(shm);
	return 0;
}

static void close_runs(struct npuq_shm *shm, __u32 slot)
{
	for (__u32 index = npuq_shm_run_top(shm); index--;) {
		struct npuq_shm_run *run = &shm->header->runs[index];

		if (npuq_member_slot(READ_ONCE(run->owner)) == slot)
			npuq_run_withdraw(run);
	}
}

/*
 * A sender marks an mbuf as queued just before the ring accepts it, and may die in between. It then
 * has the queue open, which keeps a new queue with the same id and positions from taking its place.
 */
static void undo_enqueue(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, __u32 slot)
{
	__u64 state = npuq_observe(&mbuf->state);
	struct npuq_ring ring;

	if (npuq_state_kind(state) != NPUQ_QUEUED || READ_ONCE(mbuf->sender) != slot ||
	    !npuq_queue_has_user(npuq_shm_queue(shm, npuq_state_who(state)), slot) ||
	    npuq_ring_load(shm, npuq_state_who(state), &ring) ||
	    npuq_ring_waiting_at(&ring, npuq_state_detail(state)) == mbuf)
		return;
	/* This fails if the ring did accept it and a consumer has just taken it. */
	npuq_cas(&mbuf->state, state, npuq_state(NPUQ_HELD, slot, mbuf->serial & NPUQ_INDEX_MASK));
}

bool npuq_shm_has_sent(struct npuq_shm *shm, __u64 handle, __u32 slot)
{
	struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, npuq_handle_index(handle));

	undo_enqueue(shm, mbuf, slot);
	npuq_call_undo_reply(shm, mbuf, slot);
	return npuq_shm_state(mbuf) != npuq_state(NPUQ_HELD, slot, npuq_handle_serial(handle));
}

static void settle_relay(struct npuq_shm *shm, struct npuq_shm_relay *relay, __u32 slot)
{
	__u64 copy = npuq_observe(&relay->copy);

	if (!copy)
		return;
	if (npuq_shm_has_sent(shm, copy, slot))
		npuq_publish(&relay->progress, READ_ONCE(relay->next_progress));
	npuq_publish(&relay->copy, 0);
}

static void settle_relays(struct npuq_shm *shm, __u32 slot)
{
	for (__u32 id = npuq_shm_queue_top(shm); id--;) {
		struct npuq_shm_queue *queue = &shm->queues[id];

		if (READ_ONCE(queue->sides[NPUQ_CONSUMERS].exclusive) == slot)
			settle_relay(shm, &queue->relay, slot);
		if (READ_ONCE(queue->end_passer) == slot) {
			settle_relay(shm, &queue->end_relay, slot);
			npuq_publish(&queue->end_passer, 0);
		}
	}
}

static void cancel_call(struct npuq_shm *shm, struct npuq_shm_mbuf *ticket)
{
	struct npuq_shm_mbuf *reply = npuq_ticket_close(shm, NULL, ticket);

	if (reply)
		npuq_shm_free(shm, NULL, reply);
}

static void reclaim_mbufs(struct npuq_shm *shm, __u32 slot, bool died)
{
	for (__u32 index = npuq_shm_mbuf_top(shm); index-- > 1;) {
		struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, index);
		__u64 state;

		npuq_shm_cond_resched(index);
		if (READ_ONCE(mbuf->shared) && npuq_members_has(npuq_shm_keepers(shm, mbuf), slot))
			npuq_shm_release_data(shm, mbuf, slot);
		undo_enqueue(shm, mbuf, slot);
		npuq_call_undo_reply(shm, mbuf, slot);
		state = npuq_observe(&mbuf->state);
		if (npuq_state_kind(state) < NPUQ_HELD || npuq_state_who(state) != slot)
			continue;
		if (died && npuq_state_kind(state) == NPUQ_HELD && mbuf->in_op != NPUQ_OP_CAPTURED)
			npuq_fetch_add(&shm->header->mbufs_lost, 1);
		if (npuq_state_kind(state) == NPUQ_TICKET)
			cancel_call(shm, mbuf);
		else
			npuq_shm_discard(shm, NULL, mbuf, state);
		cond_resched();
	}
}

static void leave_queues(struct npuq_shm *shm, __u32 slot, bool died)
{
	struct npuq_ring ring;

	for (__u32 id = npuq_shm_queue_top(shm); id--;) {
		if (npuq_queue_has_user(&shm->queues[id], slot) && !npuq_ring_load(shm, id, &ring))
			npuq_shm_queue_leave(&ring, slot, died);
		cond_resched();
	}
}

int npuq_shm_recover(struct npuq_shm *shm, __u32 slot, bool gone)
{
	/* An exit is no death, though it too stops the other threads at any instruction. */
	bool died = gone && !READ_ONCE(npuq_shm_member(shm, slot)->exiting);
	int ret;

	npuq_tracing_release(shm, slot);
	if ((gone && free_the_lock(shm)) || (died && npuq_capture_death(shm, slot)))
		return -ENOLCK;
	npuq_leases_end(shm, NULL, slot, died);
	close_runs(shm, slot);
	settle_relays(shm, slot);
	reclaim_mbufs(shm, slot, died);
	leave_queues(shm, slot, died);
	npuq_records_release_claims(shm, slot);
	ret = npuq_set_aside(shm);
	npuq_fetch_add(&shm->header->members_died, died && !ret);
	npuq_shm_notify_all(shm);
	return gone ? ret : 0;
}
