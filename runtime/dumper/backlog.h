/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The writer that takes dumps off the inference path. Its threads start with the first dump. */
#ifndef NPUQ_DUMPER_BACKLOG_H
#define NPUQ_DUMPER_BACKLOG_H

#include "dumper/job.h"

/* Says that a reserve is coming. The memory that it takes was last in a writer's cache. */
void npuq_backlog_prefetch(void);

/*
 * Makes room for @dump, whose tensors are in the order of their roles, waiting if @config says so.
 * The caller copies the tensors' bytes in, and then submits or cancels the job. Null means that the
 * dump is lost, and has been counted.
 */
struct npuq_job *npuq_backlog_reserve(struct npuq_config *config, struct npuq_job_place place,
				      const struct npuq_dump *dump);
void npuq_backlog_submit(struct npuq_job *job);
void npuq_backlog_cancel(struct npuq_job *job);

/* Waits until the jobs submitted so far are written, or lost. */
void npuq_backlog_drain(void);

/* The same, and records the losses beside the dumps. */
void npuq_backlog_finish(void);

/* Counts a dump that failed before it had a job, for the thread's last error. */
void npuq_backlog_fail(struct npuq_config *config, uint64_t step, int error);

#endif
