// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "failure.h"
#include "heap.h"
#include "lease.h"
#include "lease_record.h"
#include "queue.h"
#include "run.h"

#define EXIT_KNOWN (1U << 16)
/* Its share of the group limits it long before this, unless messages are small. */
#define FAILED_QUEUE_DEPTH 4096

static struct npuq_shm_failure *note_of(struct npuq_shm *shm, __u32 failure)
{
	return &shm->header->failures
			.notes[(failure >> NPUQ_FAILURE_CAUSE_BITS) % NPUQ_FAILURE_NOTES];
}

__u32 npuq_failure_note(struct npuq_shm *shm, __u64 state, enum npuq_failure_cause cause,
			const char *text)
{
	__u64 number = npuq_fetch_add(&shm->header->failures.count, 1);
	__u32 failure = (number << NPUQ_FAILURE_CAUSE_BITS | cause) & NPUQ_INDEX_MASK;
	struct npuq_shm_member *member = npuq_shm_member(shm, npuq_state_who(state));
	struct npuq_shm_failure *note = note_of(shm, failure);

	WRITE_ONCE(note->failure, 0);
	/* Pairs with npuq_failure_read(). */
	smp_wmb();
	memset(note, 0, sizeof(*note));
	note->deliveries = npuq_lease_count(state);
	note->member = READ_ONCE(member->status);
	note->pid = member->pid;
	note->supervisor = member->supervisor;
	if (cause != NPUQ_FAILURE_ERROR)
		npuq_runs_name_open_op(shm, npuq_state_who(state), note->op_name,
				       sizeof(note->op_name), note->op_type, sizeof(note->op_type));
	memcpy(note->text, text, strnlen(text, sizeof(note->text) - 1));
	npuq_publish(&note->failure, failure);
	return failure;
}

bool npuq_failure_read(struct npuq_shm *shm, __u32 failure, struct npuq_shm_failure *out)
{
	const struct npuq_shm_failure *note = note_of(shm, failure);
	bool was_there = npuq_observe(&note->failure) == failure;

	*out = *note;
	out->op_name[sizeof(out->op_name) - 1] = '\0';
	out->op_type[sizeof(out->op_type) - 1] = '\0';
	out->text[sizeof(out->text) - 1] = '\0';
	/* Pairs with npuq_failure_note(). */
	smp_rmb();
	if (was_there && READ_ONCE(note->failure) == failure)
		return true;
	memset(out, 0, sizeof(*out));
	return false;
}

void npuq_exit_note(struct npuq_shm *shm, __u32 member, __u16 status)
{
	npuq_publish(&shm->header->failures.exits[member % NPUQ_EXITS],
		     (__u64)member << 32 | EXIT_KNOWN | status);
}

int npuq_exit_read(struct npuq_shm *shm, __u32 member)
{
	__u64 word = npuq_observe(&shm->header->failures.exits[member % NPUQ_EXITS]);

	return word >> 32 == member && word & EXIT_KNOWN ? (__u16)word : -1;
}

/* Under the lock. Unless the user has created it otherwise, it drops rather than stop the workers. */
static int load_failed_queue(struct npuq_shm *shm, __u32 source, struct npuq_ring *ring)
{
	struct npuq_ioc_queue_open request = { .policy =
						       NPUQ_QUEUE_OVERWRITE | NPUQ_QUEUE_CUSTOM_IDS,
					       .depth = FAILED_QUEUE_DEPTH - NPUQ_EOS_PLACES };
	int id;

	memcpy(request.name, npuq_shm_queue(shm, source)->name,
	       sizeof(request.name) - sizeof(NPUQ_FAILED_SUFFIX));
	memcpy(request.name + strlen(request.name), NPUQ_FAILED_SUFFIX, sizeof(NPUQ_FAILED_SUFFIX));
	if (!npuq_ring_find(shm, request.name, ring))
		return 0;
	id = npuq_shm_queue_create(shm, &request);
	return id < 0 ? id : npuq_ring_load(shm, id, ring);
}

/* Under the lock, which keeps both queues there. Returns whether the message has left. */
static bool set_aside(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, __u64 state)
{
	struct npuq_shm_lease *lease = npuq_shm_lease(shm, mbuf);
	struct npuq_head *head = npuq_shm_head(shm, mbuf);
	struct npuq_ring failed;

	head->call = 0;
	head->failure = READ_ONCE(lease->failure);
	head->transaction_id = head->transaction_id ?: READ_ONCE(lease->position) + 1;
	if (state & NPUQ_LEASE_UNRECORDED) {
		/* With the module, that is for the kernel. */
		if (!shm->records)
			return false;
		npuq_record_failed(shm, mbuf, READ_ONCE(lease->failure));
		state &= ~NPUQ_LEASE_UNRECORDED;
		npuq_publish(&mbuf->state, state);
	}
	if (load_failed_queue(shm, npuq_lease_queue(state), &failed))
		return false;
	WRITE_ONCE(lease->failed_state, state);
	return npuq_ring_enqueue_unchecked(&failed, NULL, mbuf, &(__u64){ 0 });
}

int npuq_set_aside(struct npuq_shm *shm)
{
	__u64 waiting = npuq_observe(&shm->header->failures.waiting);
	bool locked = false, all_placed = true;

	if (!npuq_has_failures_waiting(shm))
		return 0;
	for (__u32 index = 1; index < npuq_shm_mbuf_top(shm); index++) {
		struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, index);
		__u64 state = npuq_observe(&mbuf->state);

		npuq_shm_cond_resched(index);
		if (npuq_state_kind(state) != NPUQ_RETURNED || !(state & NPUQ_LEASE_FAILED))
			continue;
		if (!locked && npuq_shm_lock(shm))
			return -ENOLCK;
		locked = true;
		if (npuq_observe(&mbuf->state) != state ||
		    !npuq_shm_spend_budget(shm, NPUQ_SHARE_STEPS, npuq_shm_queue_top(shm)) ||
		    !set_aside(shm, mbuf, state))
			all_placed = false;
	}
	if (locked)
		npuq_shm_unlock(shm);
	if (all_placed)
		WRITE_ONCE(shm->header->failures.placed, waiting);
	return 0;
}

/* A returned state has no member, so the sender of such a move is 0. */
void npuq_set_aside_undo(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf)
{
	__u64 state = npuq_observe(&mbuf->state);
	struct npuq_ring ring;

	if (npuq_state_kind(state) == NPUQ_QUEUED && !READ_ONCE(mbuf->sender) &&
	    !npuq_ring_load(shm, npuq_state_who(state), &ring) &&
	    npuq_ring_waiting_at(&ring, npuq_state_detail(state)) != mbuf)
		npuq_cas(&mbuf->state, state, READ_ONCE(npuq_shm_lease(shm, mbuf)->failed_state));
}
