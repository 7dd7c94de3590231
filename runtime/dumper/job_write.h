/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Turning jobs into files, on a writer's thread. */
#ifndef NPUQ_DUMPER_JOB_WRITE_H
#define NPUQ_DUMPER_JOB_WRITE_H

#include <liburing.h>

#include "dumper/job.h"

#define NPUQ_JOB_BATCH 16

/*
 * Writes up to NPUQ_JOB_BATCH jobs, and counts and marks each as done. @ring may be null. Returns
 * false if the ring has failed and must not be used again.
 */
bool npuq_jobs_write(struct io_uring *ring, struct npuq_job *const *jobs, size_t count);

/* Writes a job that another process left, unless its file is there already. It counts nothing. */
int npuq_job_write_again(struct npuq_job *job);

#endif
