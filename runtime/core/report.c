// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "report.h"
#include "heap.h"
#include "records.h"
#include "tracing.h"

/* Interrupts may be off. This is enough for every run that a group can have, at 64 operators each. */
#define MOST_OPS_SEARCHED 16384

/* How well an operator explains a fault; higher is better. */
enum match {
	MATCH_NONE,
	MATCH_RUN,
	MATCH_STREAM,
	MATCH_ENDED_TASK,
	MATCH_OPEN_MODEL,
	MATCH_OPEN_TASK,
};

static enum match match_op(const struct npuq_run_view *run, const struct npuq_shm_op *op,
			   const struct npuq_fault *fault)
{
	bool open = npuq_op_is_open(run->area, op);

	if (!fault || READ_ONCE(op->stream) != fault->stream)
		return MATCH_RUN;
	if (READ_ONCE(op->op_index) == NPUQ_OP_WHOLE_MODEL)
		return open ? MATCH_OPEN_MODEL : MATCH_STREAM;
	if (READ_ONCE(op->task) != fault->task)
		return MATCH_STREAM;
	return open ? MATCH_OPEN_TASK : MATCH_ENDED_TASK;
}

/* A stream runs in order, so of several open matches the oldest is the one. */
static enum match search(struct npuq_shm *shm, const struct npuq_fault *fault, bool only_open,
			 struct npuq_subject *subject, struct npuq_run_view *found)
{
	__u32 left = MOST_OPS_SEARCHED;
	enum match best = MATCH_NONE;
	struct npuq_run_view run;
	__u64 best_time = 0;

	for (__u32 index = 0; index < npuq_shm_run_top(shm); index++) {
		if (!npuq_run_load_for(shm, index, npuq_member_slot(subject->member), &run) ||
		    (fault && run.run.device != fault->device))
			continue;
		for (__u32 i = 0; left && i < run.run.op_count; i++) {
			struct npuq_shm_op *op = &run.area->ops[i];
			__u64 serial, time;
			enum match match;
			bool later;

			if (only_open && !npuq_op_is_open(run.area, op))
				continue;
			left--;
			serial = npuq_observe(&op->serial);
			time = READ_ONCE(op->begin_time);
			match = serial ? match_op(&run, op, fault) : MATCH_RUN;
			later = time > best_time || (time == best_time && serial > subject->serial);
			if (match < best || (match == best && later == (match >= MATCH_OPEN_MODEL)))
				continue;
			best = match;
			best_time = time;
			*found = run;
			subject->run = found;
			subject->op = match >= MATCH_ENDED_TASK ? op : NULL;
			subject->serial = serial;
		}
	}
	return best;
}

void npuq_find_subject(struct npuq_shm *shm, const struct npuq_fault *fault,
		       struct npuq_subject *subject, struct npuq_run_view *found)
{
	if (search(shm, fault, true, subject, found) < MATCH_OPEN_MODEL)
		search(shm, fault, false, subject, found);
}

void npuq_report_flag_overflow(struct npuq_shm *shm, __u32 member, const struct npuq_fault *fault)
{
	struct npuq_subject subject = { .member = member };
	struct npuq_run_view run;

	search(shm, fault, true, &subject, &run);
	if (subject.op)
		npuq_op_set_overflow(subject.op, subject.serial, fault->error_code);
}

void npuq_report_draft(struct npuq_shm *shm, __u32 member, const struct npuq_fault *fault,
		       struct npuq_report *report)
{
	struct npuq_subject subject = { NPUQ_CAUSE_DRIVER, fault->error_code, member };
	struct npuq_record *record = &report->draft.record;
	struct npuq_run_view run;

	npuq_find_subject(shm, fault, &subject, &run);
	npuq_draft_record(shm, &subject, &report->draft);
	report->has_op = subject.op && npuq_pin_op(shm, &subject, &report->draft);
	if (report->has_op)
		npuq_tracing_describe(subject.op, READ_ONCE(shm->header->tracing.session),
				      &report->traced);
	else
		record->op.op_index = NPUQ_OP_BY_ID;
	record->device = fault->device;
	record->op.stream = fault->stream;
	record->op.task = fault->task;
	record->driver_data_size = npuq_min(fault->data_size, NPUQ_DRIVER_DATA_SIZE);
	if (record->driver_data_size)
		memcpy(record->driver_data, fault->data, record->driver_data_size);
}

int npuq_report_commit(struct npuq_shm *shm, const struct npuq_report *report)
{
	const struct npuq_record *record = &report->draft.record;
	struct npuq_subject subject = { record->cause, record->error_code, record->member,
					.traced = report->has_op ? &report->traced : NULL };
	struct npuq_shm_record *slot;

	if (npuq_shm_lock(shm))
		return -ENOLCK;
	npuq_tracing_announce(shm, &subject);
	slot = npuq_records_reserve(shm);
	if (slot) {
		memcpy(slot->pins, report->draft.pins, sizeof(slot->pins));
		slot->record = *record;
		npuq_records_commit(shm, slot);
	}
	npuq_shm_unlock(shm);
	return 0;
}
