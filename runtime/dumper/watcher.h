/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Dumping some operators' outputs after others have run, to find who overwrites them. */
#ifndef NPUQ_DUMPER_WATCHER_H
#define NPUQ_DUMPER_WATCHER_H

#include "dumper/plan.h"

/* @op, which is selected or watched, is about to end. */
void npuq_watcher_look(struct npuq_dumped_run *run, struct npuq_dump_plan *plan,
		       const struct npuq_shm_op *op);

#endif
