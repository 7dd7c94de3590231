// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "capture.h"
#include "evidence.h"
#include "heap.h"
#include "lease_record.h"
#include "records.h"
#include "report.h"

/* Operators are stamped by the coarse clock, which lags by up to a tick. */
#define TICK_NS 10000000ULL
#define LONGEST_DEADLINE_NS (1ULL << 60)

/* Under the lock. Returns false if there was no room. */
static bool capture(struct npuq_shm *shm, const struct npuq_subject *subject)
{
	struct npuq_shm_record *slot = npuq_start_record(shm, subject);

	if (!slot)
		return false;
	if (subject->op)
		npuq_pin_op(shm, subject, slot);
	/* One that has ended meanwhile hangs no more, and may have let go of its tensors. */
	if (subject->cause != NPUQ_CAUSE_DEADLINE ||
	    npuq_op_lasts(subject->run->area, subject->op, subject->serial))
		npuq_records_commit(shm, slot);
	return true;
}

/* Under the lock. Oldest first, since later ones may find no room. Returns how many were open. */
static __u32 capture_open_ops(struct npuq_shm *shm, struct npuq_subject subject, __u32 *kept)
{
	struct npuq_run_view run;
	__u32 open = 0;

	subject.run = &run;
	for (__u32 index = 0; index < npuq_shm_run_top(shm); index++) {
		if (!npuq_run_load_for(shm, index, npuq_member_slot(subject.member), &run))
			continue;
		run.end_time = subject.end_time;
		subject.serial = 0;
		subject.member = run.run.owner;
		for (__u32 left = run.run.op_count; left; left--, open++) {
			subject.op = npuq_run_op_after(&run, subject.serial);
			if (!subject.op)
				break;
			subject.serial = npuq_max(subject.serial, READ_ONCE(subject.op->serial));
			*kept += capture(shm, &subject);
			cond_resched();
		}
	}
	return open;
}

static bool has_open_op(struct npuq_shm *shm, __u32 slot)
{
	struct npuq_run_view run;

	for (__u32 index = npuq_shm_run_top(shm); index--;)
		if (npuq_run_load_for(shm, index, slot, &run) && npuq_run_op_after(&run, 0))
			return true;
	return false;
}

static __u64 last_begin_time(struct npuq_shm *shm, __u32 slot)
{
	struct npuq_run_view run;
	__u64 last = 0;

	for (__u32 index = npuq_shm_run_top(shm); index--;) {
		if (!npuq_run_load_for(shm, index, slot, &run))
			continue;
		for (__u32 i = 0; i < run.run.op_count; i++)
			last = npuq_max(last, READ_ONCE(run.area->ops[i].begin_time));
		cond_resched();
	}
	return last;
}

int npuq_capture_death(struct npuq_shm *shm, __u32 slot)
{
	struct npuq_subject subject = { .cause = NPUQ_CAUSE_DEATH, .member = slot };
	__u32 kept = 0;

	if (!has_open_op(shm, slot))
		return 0;
	subject.end_time = READ_ONCE(npuq_shm_member(shm, slot)->death_time);
	/* Without the module, hours may pass before anyone finds a member dead. */
	if (!subject.end_time) {
		subject.end_time = last_begin_time(shm, slot);
		subject.unseen_ns = npuq_max(npuq_now(), subject.end_time + 1) - subject.end_time;
	}
	if (npuq_shm_lock(shm))
		return -ENOLCK;
	capture_open_ops(shm, subject, &kept);
	npuq_shm_unlock(shm);
	return 0;
}

/* Returns when this run next needs a look. */
static __u64 capture_overdue_in(struct npuq_shm *shm, __u32 index, const struct npuq_run_view *run,
				__u64 now)
{
	struct npuq_subject subject = { .cause = NPUQ_CAUSE_DEADLINE,
					.member = run->run.owner,
					.run = run };
	__u64 allowed = npuq_min(run->run.deadline_ns, LONGEST_DEADLINE_NS) + TICK_NS;
	__u64 serial = 0;

	for (__u32 left = run->run.op_count; left; left--) {
		struct npuq_shm_op *op = npuq_run_op_after(run, serial);
		struct npuq_run_view again;
		__u64 due, disk_waits;

		if (!op)
			break;
		cond_resched();
		serial = npuq_max(serial, npuq_observe(&op->serial));
		if (READ_ONCE(op->overdue) == serial)
			continue;
		/* Pairs with npuq_disk_wait_end(), which first moves the begin time on. */
		disk_waits = npuq_observe(&run->area->disk_waits);
		due = READ_ONCE(op->begin_time) + allowed;
		if (due > now)
			return due;
		if (disk_waits || npuq_shm_lock(shm))
			return now + TICK_NS;
		/* Only under the lock does the run's memory stay the run's. */
		if (npuq_run_load(shm, index, &again) && again.area == run->area &&
		    again.run.op_count == run->run.op_count &&
		    npuq_op_lasts(run->area, op, serial) && op->overdue != serial) {
			subject.op = op;
			subject.serial = serial;
			capture(shm, &subject);
			WRITE_ONCE(op->overdue, serial);
		}
		npuq_shm_unlock(shm);
	}
	return now + allowed - TICK_NS / 2;
}

__u64 npuq_capture_overdue(struct npuq_shm *shm, __u32 member)
{
	__u64 now = npuq_now(), next = npuq_record_overdue_leases(shm, member);
	struct npuq_run_view run;

	for (__u32 index = npuq_shm_run_top(shm); index--;) {
		if (!npuq_run_load(shm, index, &run) || !run.run.deadline_ns ||
		    (member && run.run.owner != member) || !npuq_shm_is_alive(shm, run.run.owner))
			continue;
		next = npuq_min(next ?: ~0ULL, capture_overdue_in(shm, index, &run, now));
	}
	return next;
}

int npuq_capture_member(struct npuq_shm *shm, __u32 member, __u32 error_code)
{
	struct npuq_subject subject = { NPUQ_CAUSE_REQUEST, error_code, member };
	struct npuq_run_view run;
	__u32 kept = 0;

	if (!npuq_member_slot(member) || !npuq_shm_is_alive(shm, member))
		return -ESRCH;
	if (npuq_shm_lock(shm))
		return -ENOLCK;
	if (!capture_open_ops(shm, subject, &kept)) {
		npuq_find_subject(shm, NULL, &subject, &run);
		kept = capture(shm, &subject);
	}
	npuq_shm_unlock(shm);
	return kept ? (int)kept : -ENOSPC;
}
