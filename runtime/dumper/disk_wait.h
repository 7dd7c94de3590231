/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A run's wait for the dump disk. It is counted and shown, and no open operator ages by it. */
#ifndef NPUQ_DUMPER_DISK_WAIT_H
#define NPUQ_DUMPER_DISK_WAIT_H

#include "config/config.h"
#include "dumper/operand.h"

struct npuq_disk_wait {
	/* Null until it has begun. */
	struct npuq_dumped_run *run;
	struct npuq_shm_shown_wait *shown;
	uint64_t start;
};

/* It may log, so the caller holds no lock. */
struct npuq_disk_wait npuq_disk_wait_begin(struct npuq_dumped_run *run, struct npuq_config *config);
/* @wait need not have begun. */
void npuq_disk_wait_end(const struct npuq_disk_wait *wait);

#endif
