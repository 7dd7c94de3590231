/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* An operator of a run, described as a dump. */
#ifndef NPUQ_DUMPER_SNAPSHOT_H
#define NPUQ_DUMPER_SNAPSHOT_H

#include "collect/incident.h"
#include "dumper/backlog.h"
#include "dumper/operand.h"
#include "dumper/plan.h"

struct npuq_snapshot {
	struct npuq_dumped_run *run;
	struct npuq_dump_plan *plan;
	struct npuq_dump_choice choice;
	/* Its dump has the inputs and outputs. Data is set only where it is in this process. */
	struct npuq_incident incident;
	struct npuq_dump_tensor *tensors;
	struct npuq_record record;
};

/* A failure is counted as a lost dump, and leaves nothing to close. */
int npuq_snapshot_open(struct npuq_snapshot *snapshot, struct npuq_dumped_run *run,
		       struct npuq_dump_plan *plan, const struct npuq_shm_op *op);
void npuq_snapshot_close(struct npuq_snapshot *snapshot);

/* Leaves out the tensors that the mode or a blacklist does not want. */
void npuq_snapshot_narrow(struct npuq_snapshot *snapshot);

bool npuq_dump_is_empty(const struct npuq_dump *dump);

/* A job for @dump in the snapshot's folder. Null if it is lost, or there is not a byte to dump. */
struct npuq_job *npuq_snapshot_reserve(const struct npuq_snapshot *snapshot,
				       const struct npuq_dump *dump);

#endif
