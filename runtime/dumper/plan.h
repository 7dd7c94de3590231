/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Settings worked out for one run. An operator ends under the plan that it began under. */
#ifndef NPUQ_DUMPER_PLAN_H
#define NPUQ_DUMPER_PLAN_H

#include "dumper/job.h"
#include "dumper/operand.h"

struct npuq_dump_plan {
	atomic_uint references;
	struct npuq_config *config;
	/* Null for a run without a model. */
	const struct npuq_dump_selection *selection;
	/* What the selection was made from. Both are the run's. */
	const struct npuq_dbg *dbg;
	const char *model_file;
	/* For a whole model, or a task that the selection does not cover. */
	struct npuq_dump_choice otherwise;
	/* Unless the run is of single operators, the step follows. */
	char *folder;
	bool has_steps;
	_Atomic uint64_t last_time_us;
	atomic_bool warned_of_unchecked;
	/* For a watcher: each watched operator as it last ran. It has no operands until then. */
	pthread_mutex_t watched_lock;
	struct npuq_shm_op *watched;
	size_t watched_count;
};

/* Gives null if @config dumps nothing of the run that @opts describe. */
int npuq_dump_plan_create(struct npuq_config *config, const struct npuq_dumped_run *run,
			  const struct npuq_run_opts *opts, struct npuq_dump_plan **out);
/* @plan may be null. */
void npuq_dump_plan_put(struct npuq_dump_plan *plan);

/* Hands @job to the writer, with a time that is later than that of the plan's other dumps. */
void npuq_dump_plan_submit(struct npuq_dump_plan *plan, struct npuq_job *job);

/* Which operator it is. The name and the type count only for NPUQ_OP_UNDECLARED. */
struct npuq_dumped_op {
	uint32_t index;
	const char *name;
	const char *type;
};

static inline struct npuq_dumped_op npuq_dumped_op_of(const struct npuq_shm_op *op)
{
	return (struct npuq_dumped_op){ op->op_index, op->name, op->type };
}

struct npuq_dump_choice npuq_dump_plan_choose_undeclared(const struct npuq_dump_plan *plan,
							 const char *name, const char *type);

static inline struct npuq_dump_choice npuq_dump_plan_choice(const struct npuq_dump_plan *plan,
							    struct npuq_dumped_op op)
{
	if (plan->selection && op.index < plan->selection->op_count)
		return plan->selection->ops[op.index];
	if (plan->selection && op.index == NPUQ_OP_UNDECLARED)
		return npuq_dump_plan_choose_undeclared(plan, op.name, op.type);
	return plan->otherwise;
}

#endif
