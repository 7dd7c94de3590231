/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Dumping the operators that overflow. */
#ifndef NPUQ_DUMPER_OVERFLOW_CHECK_H
#define NPUQ_DUMPER_OVERFLOW_CHECK_H

#include "dumper/plan.h"

/* The inputs that an operator overwrites, as they were before. */
struct npuq_saved_inputs;

/* The result may be null, and is freed with free(). */
struct npuq_saved_inputs *npuq_overflow_begin(struct npuq_dumped_run *run,
					      const struct npuq_dump_plan *plan,
					      const struct npuq_shm_op *op);

void npuq_overflow_end(struct npuq_dumped_run *run, struct npuq_dump_plan *plan,
		       const struct npuq_shm_op *op, const struct npuq_saved_inputs *saved);

#endif
