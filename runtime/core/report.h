/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A driver's report. Its interrupt handler matches it to an operator and drafts the record, before
 * the program can go on. Committing needs the lock, so that comes later.
 */
#ifndef NPUQ_CORE_REPORT_H
#define NPUQ_CORE_REPORT_H

#include "evidence.h"

/* What an NPU driver knows of a fault. */
struct npuq_fault {
	__u32 device;
	__u32 stream;
	__u32 task;
	__u32 error_code;
	const __u8 *data;
	__u64 data_size;
};

struct npuq_report {
	struct npuq_shm_record draft;
	bool has_op;
	struct npuq_shm_span traced;
};

/*
 * Finds the run of @subject's member, and if it can the operator, that @fault belongs to; without a
 * fault, the run that was busy last. @found holds the run. Any context, like the next two.
 */
void npuq_find_subject(struct npuq_shm *shm, const struct npuq_fault *fault,
		       struct npuq_subject *subject, struct npuq_run_view *found);

/* Flags the open operator of @member's that @fault belongs to, with its error code as the status. */
void npuq_report_flag_overflow(struct npuq_shm *shm, __u32 member, const struct npuq_fault *fault);

/* The caller keeps reports_waiting set from before this until after the commit. */
void npuq_report_draft(struct npuq_shm *shm, __u32 member, const struct npuq_fault *fault,
		       struct npuq_report *report);

/* Needs shm->records. -ENOLCK, having done nothing. */
int npuq_report_commit(struct npuq_shm *shm, const struct npuq_report *report);

#endif
