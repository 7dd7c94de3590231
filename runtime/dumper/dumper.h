/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What a run calls to have its operators dumped. */
#ifndef NPUQ_DUMPER_DUMPER_H
#define NPUQ_DUMPER_DUMPER_H

#include "config/live.h"
#include "dumper/plan.h"

/* But for the pending operators, only the thread that begins operators uses it. */
struct npuq_dumper {
	/* While the settings have this stamp, nothing is dumped. */
	uint64_t idle_stamp;
	struct npuq_dumped_run run;
	uint64_t stamp;
	struct npuq_dump_plan *plan;
	struct npuq_run_opts opts;
	pid_t pid;
	/* By slot. */
	struct npuq_pending_dump *pending;
};

/* The one test that an operator pays for while nothing is dumped. */
static inline bool npuq_dumper_is_idle(const struct npuq_dumper *dumper, struct npuq_group *group)
{
	return likely(npuq_settings_stamp(group) == dumper->idle_stamp);
}

/* @dumper is all zeros, which may be closed too. Close it whether or not this succeeds. */
int npuq_dumper_open(struct npuq_dumper *dumper, struct npuq_dumped_run run,
		     const struct npuq_run_opts *opts);
void npuq_dumper_close(struct npuq_dumper *dumper);

/* Whether the settings in force now choose @op. If so, the dumper has a plan. */
bool npuq_dumper_wants(struct npuq_dumper *dumper, struct npuq_dumped_op op, uint64_t step);

/* @op is filled in and about to open. If this returns true, an end or a cancel must follow. */
bool npuq_dumper_begin(struct npuq_dumper *dumper, struct npuq_shm_op *op);
/* @op is still open. @completed is null, or a copy of it with outputs after its given operands. */
void npuq_dumper_end(struct npuq_dumper *dumper, struct npuq_shm_op *op,
		     const struct npuq_shm_op *completed);
void npuq_dumper_cancel(struct npuq_dumper *dumper, struct npuq_shm_op *op);

#endif
