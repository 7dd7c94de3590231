/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The writer that takes dumps off the inference path. Its threads start with the first dump. */
#ifndef NPUQ_DUMPER_SPOOL_H
#define NPUQ_DUMPER_SPOOL_H

#include "dumper/job.h"

/* Says that a reserve is coming. The memory that it takes was last in a writer's cache. */
void npuq_spool_prefetch(void);

/*
 * Makes room for @dump, whose tensors are in the order of their roles, waiting if @config says so.
 * The caller copies the tensors' bytes in, and then submits or cancels the job. Null means that the
 * dump is lost, and has been counted.
 */
struct npuq_job *npuq_spool_reserve(struct npuq_config *config, struct npuq_job_place place,
				    const struct npuq_dump *dump);
void npuq_spool_submit(struct npuq_job *job);
void npuq_spool_cancel(struct npuq_job *job);

/* Waits until the jobs submitted so far are written, or lost. */
void npuq_spool_drain(void);

/* The same, and records the losses beside the dumps. */
void npuq_spool_finish(void);

/* Counts a dump that failed before it had a job, for the thread's last error. */
void npuq_spool_fail(struct npuq_config *config, uint64_t step, int error);

#endif
