/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What a run calls to have its operators dumped. */
#ifndef NPUQ_DUMPER_DUMPER_H
#define NPUQ_DUMPER_DUMPER_H

#include "collect/attendant.h"
#include "exception/run.h"

/* The one test that an operator pays for while nothing is dumped. */
static inline bool npuq_engine_is_idle(struct npuq_run *run)
{
	return likely(npuq_settings_stamp(run->group) == run->idle_stamp);
}

int npuq_engine_open(struct npuq_run *run, const struct npuq_run_opts *opts);
void npuq_engine_close(struct npuq_run *run);

/* @op is filled in and about to open. If this returns true, npuq_engine_end() must follow. */
bool npuq_engine_begin(struct npuq_run *run, struct npuq_shm_op *op);
/* @op is still open. */
void npuq_engine_end(struct npuq_run *run, struct npuq_shm_op *op);

#endif
