/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Dumping some operators' outputs after others have run, to find who overwrites them. */
#ifndef NPUQ_DUMPER_WATCHER_H
#define NPUQ_DUMPER_WATCHER_H

#include "dumper/plan.h"

int npuq_watcher_create(const struct npuq_dump_selection *selection, struct npuq_watcher **out);
/* @watcher may be null. */
void npuq_watcher_destroy(struct npuq_watcher *watcher);

/* @op, which is selected or watched, is about to end. */
void npuq_watcher_look(struct npuq_run *run, struct npuq_dump_plan *plan,
		       const struct npuq_shm_op *op);

#endif
