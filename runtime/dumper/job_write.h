/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Turning jobs into files, on a writer's thread. */
#ifndef NPUQ_DUMPER_JOB_WRITE_H
#define NPUQ_DUMPER_JOB_WRITE_H

#include <liburing.h>

#include "dumper/job.h"

#define NPUQ_JOB_BATCH 16

/*
 * Writes up to NPUQ_JOB_BATCH jobs and counts each in its counters. @ring may be null. Returns false
 * if the ring has failed and must not be used again.
 */
bool npuq_jobs_write(struct io_uring *ring, struct npuq_job *const *jobs, size_t count);

#endif
