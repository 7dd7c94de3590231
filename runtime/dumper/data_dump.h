/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Dumping a selected operator's tensors, or their statistics. */
#ifndef NPUQ_DUMPER_DATA_DUMP_H
#define NPUQ_DUMPER_DATA_DUMP_H

#include "dumper/plan.h"

/* What an operator's begin leaves for its end. */
struct npuq_data_dump {
	/* Whether a job has been asked for. If so, null means that there will be none. */
	bool reserved;
	/* There is none although it had bytes to dump, which has been counted. */
	bool lost;
	struct npuq_job *job;
	/* Bit N is set once operand N is dealt with. */
	uint64_t copied;
};

void npuq_data_dump_begin(struct npuq_data_dump *dump, struct npuq_dumped_run *run,
			  struct npuq_dump_plan *plan, const struct npuq_shm_op *op);
void npuq_data_dump_end(struct npuq_data_dump *dump, struct npuq_dumped_run *run,
			struct npuq_dump_plan *plan, const struct npuq_shm_op *op);
/* Ends @op as @completed, which has more outputs. */
void npuq_data_dump_complete(struct npuq_data_dump *dump, struct npuq_dumped_run *run,
			     struct npuq_dump_plan *plan, const struct npuq_shm_op *op,
			     const struct npuq_shm_op *completed);

#endif
