/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* An operator of a run, described as a dump, and the copying of its tensors into a job. */
#ifndef NPUQ_DUMP_SNAPSHOT_H
#define NPUQ_DUMP_SNAPSHOT_H

#include "dump/incident.h"
#include "dump/plan.h"
#include "dump/spool.h"

struct npuq_snapshot {
	struct npuq_run *run;
	struct npuq_plan *plan;
	/* Its dump has the inputs and outputs. Data is set only where it is in this process. */
	struct npuq_incident incident;
	struct npuq_dump_tensor *tensors;
	struct npuq_record record;
};

/* A failure is counted as a lost dump, and leaves nothing to close. */
int npuq_snapshot_open(struct npuq_snapshot *snapshot, struct npuq_run *run, struct npuq_plan *plan,
		       const struct npuq_shm_op *op);
void npuq_snapshot_close(struct npuq_snapshot *snapshot);

/* Leaves out the tensors that the mode or a blacklist does not want. */
void npuq_snapshot_narrow(struct npuq_snapshot *snapshot);

/* A job for @dump in the snapshot's folder. Null if it is lost, or there is not a byte to dump. */
struct npuq_job *npuq_snapshot_reserve(const struct npuq_snapshot *snapshot,
				       const struct npuq_dump *dump);

/* Stamps @job with a time that is later than that of the plan's other dumps. */
void npuq_plan_submit(struct npuq_plan *plan, struct npuq_job *job);

/* The operand of @op that @tensor describes, or null. */
const struct npuq_shm_operand *npuq_operand_of(const struct npuq_shm_op *op,
					       const struct npuq_dump_tensor *tensor);

/* Where this process can read @operand, or null. */
const void *npuq_operand_data(struct npuq_run *run, const struct npuq_shm_operand *operand);

/* Copies @operand's bytes, from wherever they are. False if they are out of reach. */
bool npuq_operand_read(struct npuq_run *run, const struct npuq_shm_operand *operand, void *to);

/* Fills a job's @tensor from @operand, or marks it missing. */
void npuq_tensor_fill(struct npuq_run *run, struct npuq_dump_tensor *tensor,
		      const struct npuq_shm_operand *operand);

/* Bit N is set if operand N is an input that shares bytes with an output or a workspace. */
uint64_t npuq_op_overwritten_inputs(struct npuq_run *run, const struct npuq_shm_op *op);

/* Whether no operator that might still be producing @op's inputs is open. */
bool npuq_op_inputs_are_ready(const struct npuq_run *run);

#endif
