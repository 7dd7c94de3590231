// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "lease_record.h"
#include "chain.h"
#include "evidence.h"
#include "failure.h"
#include "heap.h"
#include "lease.h"
#include "records.h"

#define LOCK_RETRY_NS 10000000ULL
#define LONGEST_DEADLINE_NS (1ULL << 60)

/* Adds the chain at @first as an input, if it stays in @state meanwhile. Nobody writes it. */
static void add_message(struct npuq_shm *shm, struct npuq_shm_record *slot,
			struct npuq_shm_mbuf *first, __u64 state)
{
	struct npuq_record *record = &slot->record;
	__u32 start = record->tensor_count, index = start;

	for (struct npuq_shm_mbuf *mbuf = first; mbuf && index < NPUQ_MAX_TENSORS; index++) {
		struct npuq_record_tensor *tensor = &record->tensors[index];
		__u64 length = npuq_min(READ_ONCE(mbuf->length), READ_ONCE(mbuf->size));

		npuq_shm_share(mbuf);
		*tensor = (struct npuq_record_tensor){ .role = NPUQ_INPUT };
		npuq_describe_from_mbuf(shm, mbuf, 0, length, &tensor->device);
		npuq_identify_mbuf(shm, mbuf, &record->mbufs[index]);
		tensor->bytes = npuq_records_pin(shm, slot, index, mbuf, 0, length);
		tensor->evidence =
			tensor->bytes.offset ? NPUQ_EVIDENCE_EXACT : NPUQ_EVIDENCE_MISSING;
		mbuf = npuq_chain_next(shm, mbuf);
	}
	/* What was read above counts only if the state still holds after it. */
	smp_rmb();
	if ((READ_ONCE(first->state) ^ state) & ~NPUQ_LEASE_FINISHING) {
		while (index > start)
			slot->pins[--index] = 0;
	}
	record->tensor_count = index;
	record->op.transaction_id = record->mbufs[0].transaction_id;
}

static void add_note(struct npuq_shm *shm, struct npuq_record *record, const char *words,
		     __u64 state)
{
	const char *queue = npuq_shm_queue(shm, npuq_lease_queue(state))->name;

	memcpy(record->note, words, strlen(words));
	memcpy(record->note + strlen(words), queue, NPUQ_QUEUE_NAME_SIZE - 1);
}

void npuq_record_failed(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, __u32 failure)
{
	bool hung = npuq_failure_cause_of(failure) == NPUQ_FAILURE_DEADLINE;
	struct npuq_subject subject = { hung ? NPUQ_CAUSE_DEADLINE : NPUQ_CAUSE_DEATH };
	__u64 state = npuq_shm_state(mbuf);
	struct npuq_shm_record *slot;
	struct npuq_shm_failure note;

	npuq_failure_read(shm, failure, &note);
	subject.member = note.member;
	subject.op_name = note.op_name;
	slot = npuq_start_record(shm, &subject);
	if (!slot)
		return;
	slot->record.pid = note.pid;
	memcpy(slot->record.op_name, note.op_name, sizeof(note.op_name));
	memcpy(slot->record.op_type, note.op_type, sizeof(note.op_type));
	add_note(shm, &slot->record, "the input failed on its last delivery from queue ", state);
	add_message(shm, slot, mbuf, state);
	npuq_records_commit(shm, slot);
}

/* When the lease of mbuf @index, which is in @state, needs a record. All ones for never. */
static __u64 due_of(struct npuq_shm *shm, __u32 index, __u64 state)
{
	const struct npuq_shm_lease *lease = &shm->leases[index];

	if (!npuq_lease_is_timed(lease, state) || READ_ONCE(lease->recorded))
		return ~0ULL;
	return READ_ONCE(lease->due);
}

/* Under the lock. */
static void record_overdue(struct npuq_shm *shm, __u32 member, __u64 now)
{
	struct npuq_subject subject = { NPUQ_CAUSE_DEADLINE, .member = member };
	struct npuq_shm_record *slot = npuq_start_record(shm, &subject);

	for (__u32 index = 1; index < npuq_shm_mbuf_top(shm); index++) {
		struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, index);
		__u64 state = npuq_observe(&mbuf->state);

		npuq_shm_cond_resched(index);
		if (npuq_state_who(state) != npuq_member_slot(member) ||
		    due_of(shm, npuq_shm_index(shm, mbuf), state) > now)
			continue;
		WRITE_ONCE(npuq_shm_lease(shm, mbuf)->overdue, true);
		WRITE_ONCE(npuq_shm_lease(shm, mbuf)->recorded, true);
		if (!slot)
			continue;
		add_note(shm, &slot->record, "its lease outlasted the deadline of queue ", state);
		add_message(shm, slot, mbuf, state);
	}
	if (!slot || !slot->record.tensor_count)
		return;
	npuq_runs_name_open_op(shm, npuq_member_slot(member), slot->record.op_name,
			       NPUQ_OP_NAME_SIZE, slot->record.op_type, NPUQ_OP_TYPE_SIZE);
	npuq_records_commit(shm, slot);
}

/* The id of the member in @slot, if it is alive and is @member, or that is 0. */
static __u32 watched_member(struct npuq_shm *shm, __u32 slot, __u32 member)
{
	__u32 id = READ_ONCE(npuq_shm_member(shm, slot)->status);

	return npuq_shm_is_alive(shm, id) && (!member || id == member) ? id : 0;
}

__u64 npuq_record_overdue_leases(struct npuq_shm *shm, __u32 member)
{
	__u64 now = npuq_now(), next = ~0ULL;

	for (__u32 slot = 1; slot < NPUQ_MAX_MEMBERS; slot++) {
		__u64 deadline = READ_ONCE(npuq_shm_member(shm, slot)->lease_deadline_ns);

		if (deadline && watched_member(shm, slot, member))
			next = npuq_min(next, now + npuq_min(deadline, LONGEST_DEADLINE_NS));
	}
	if (next == ~0ULL)
		return 0;
	for (__u32 index = npuq_shm_mbuf_top(shm); index-- > 1;) {
		__u64 state = npuq_observe(&shm->mbufs[index].state);
		__u64 due = due_of(shm, index, state);
		__u32 worker =
			due == ~0ULL ? 0 : watched_member(shm, npuq_state_who(state), member);

		npuq_shm_cond_resched(index);
		if (!worker)
			continue;
		if (due > now) {
			next = npuq_min(next, due);
			continue;
		}
		if (!npuq_shm_may_sweep(shm) || npuq_shm_lock(shm))
			return now + LOCK_RETRY_NS;
		record_overdue(shm, worker, now);
		npuq_shm_unlock(shm);
	}
	return next;
}
