/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The writer that takes dumps off the inference path. Its threads start with the first dump. */
#ifndef NPUQ_DUMPER_BACKLOG_H
#define NPUQ_DUMPER_BACKLOG_H

#include "dumper/job.h"
#include "dumper/operand.h"

/* Says that a reserve is coming. The memory that it takes was last in a writer's cache. */
void npuq_backlog_prefetch(void);

/*
 * Makes room for @dump, whose tensors are in the order of their roles, waiting if @config says so.
 * The caller copies the tensors' bytes in, and then submits or cancels the job. Null means that the
 * dump is lost, and has been counted. Once submitted it outlives the process. A wait is @run's.
 */
struct npuq_job *npuq_backlog_reserve(struct npuq_dumped_run *run, struct npuq_config *config,
				      struct npuq_job_place place, const struct npuq_dump *dump);
void npuq_backlog_submit(struct npuq_job *job);
void npuq_backlog_cancel(struct npuq_job *job);

/* Says that this process has dumps on, and starts to finish what dead ones have left. */
void npuq_backlog_inherit(struct npuq_config *config);

/*
 * Waits until the jobs submitted so far are written, or lost, and records the losses beside them.
 * Finishes leftovers too, if @always or once the process has had dumps on.
 */
void npuq_backlog_finish(bool always);

/* Removes the pool's file if nothing waits in it, and when @exiting even if operators are open. */
void npuq_backlog_rest(bool exiting);

/* Counts a dump that failed before it had a job, for the thread's last error. */
void npuq_backlog_fail(struct npuq_config *config, uint64_t step, int error);

#endif
