// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Inputs are copied at begin, before the operator can touch them, unless an earlier operator is
 * still open and may be producing them. Then they wait for the end, as outputs do, except those that
 * the operator overwrites. What is copied at the end may have been overwritten by a later operator.
 */
#include <linux/limits.h>
#include <stdlib.h>

#include "dumper/data_dump.h"
#include "dumper/pool.h"
#include "dumper/snapshot.h"

static uint64_t bit_of(const struct npuq_shm_op *op, const struct npuq_shm_operand *operand)
{
	return operand ? 1ULL << (operand - op->operands) : 0;
}

static bool is_in_chain(const struct npuq_dump_tensor *tensor, const struct npuq_dump_tensor *first)
{
	return tensor == first ||
	       (tensor->part && tensor->role == first->role && tensor->part_of == first->index);
}

/* A graph's Data node has no task and no name in the debug info, so it goes by its consumer. */
static void dump_data_node(struct npuq_snapshot *snapshot, const struct npuq_shm_op *op,
			   const struct npuq_dump_tensor *input, enum npuq_dump_mark mark)
{
	struct npuq_dump dump = snapshot->incident.dump;
	const struct npuq_dump_tensor *end = dump.tensors + dump.tensor_count;
	struct npuq_dump_tensor *outputs =
		arena_new(&snapshot->incident.arena, struct npuq_dump_tensor, end - input);
	const struct npuq_shm_operand *operands[NPUQ_MAX_CHAIN];
	struct npuq_job *job;
	char name[NAME_MAX + 1];
	size_t count = 0;

	if (!outputs) {
		npuq_backlog_fail(snapshot->plan->config, op->step, npuq_fail_nomem());
		return;
	}
	for (const struct npuq_dump_tensor *each = input; each < end && count < NPUQ_MAX_CHAIN;
	     each++) {
		if (!is_in_chain(each, input))
			continue;
		operands[count] = npuq_operand_of(op, each);
		outputs[count] = *each;
		outputs[count].role = NPUQ_OUTPUT;
		outputs[count].part_of = 0;
		outputs[count++].mark = each->mark == NPUQ_DUMP_MISSING ? NPUQ_DUMP_MISSING : mark;
	}
	snprintf(name, sizeof(name), "%.200s_input%u", dump.op_name, input->index);
	dump.op_type = "Data";
	dump.op_name = name;
	dump.tensors = outputs;
	dump.tensor_count = count;
	job = npuq_snapshot_reserve(snapshot, &dump);
	if (!job)
		return;
	for (size_t i = 0; i < count; i++) {
		npuq_tensor_fill(snapshot->run, &job->tensors[i], operands[i]);
		npuq_tensor_mark_if_overtaken(snapshot->run, op, &job->tensors[i], operands[i]);
	}
	npuq_dump_plan_submit(snapshot->plan, job);
}

/* Where only outputs are dumped, the model's own inputs would otherwise be nowhere. */
static void dump_data_nodes(struct npuq_snapshot *snapshot, const struct npuq_shm_op *op,
			    uint64_t operands, enum npuq_dump_mark mark)
{
	const struct npuq_dbg_op *known = snapshot->incident.op;
	uint64_t dropped = snapshot->choice.dropped_inputs;

	for (size_t i = 0; known && i < known->input_count; i++) {
		const struct npuq_dump_tensor *input = &snapshot->tensors[i];
		const struct npuq_shm_operand *operand = npuq_operand_of(op, input);

		if (known->inputs[i].address_type == NPUQ_ADDRESS_MODEL_IO &&
		    input->mark != NPUQ_DUMP_MISSING && bit_of(op, operand) & operands &&
		    !npuq_is_dropped(dropped, i))
			dump_data_node(snapshot, op, input, mark);
	}
}

/* Deals with @operands. Room for the operator's own dump is taken only when @reserve says so. */
static void copy(struct npuq_data_dump *dump, struct npuq_dumped_run *run,
		 struct npuq_dump_plan *plan, const struct npuq_shm_op *op, uint64_t operands,
		 enum npuq_dump_mark mark, bool reserve)
{
	struct npuq_snapshot snapshot;

	dump->copied |= operands;
	if (!dump->reserved) {
		dump->reserved = reserve;
		npuq_backlog_prefetch();
		if (npuq_snapshot_open(&snapshot, run, plan, op)) {
			dump->lost = reserve;
			return;
		}
		if (!plan->config->public.inputs && plan->has_steps)
			dump_data_nodes(&snapshot, op, operands, mark);
		npuq_snapshot_narrow(&snapshot);
		if (reserve) {
			dump->job = npuq_snapshot_reserve(&snapshot, &snapshot.incident.dump);
			dump->lost = !dump->job && !npuq_dump_is_empty(&snapshot.incident.dump);
		}
		npuq_snapshot_close(&snapshot);
	}
	for (size_t i = 0; dump->job && i < dump->job->dump.tensor_count; i++) {
		struct npuq_dump_tensor *tensor = &dump->job->tensors[i];
		const struct npuq_shm_operand *operand = npuq_operand_of(op, tensor);

		if (tensor->mark == NPUQ_DUMP_MISSING || !(bit_of(op, operand) & operands))
			continue;
		tensor->mark = mark;
		npuq_tensor_fill(run, tensor, operand);
		npuq_tensor_mark_if_overtaken(run, op, tensor, operand);
	}
}

static uint64_t inputs_of(const struct npuq_shm_op *op)
{
	uint64_t inputs = 0;

	for (uint32_t i = 0; i < npuq_op_operand_count(op); i++)
		inputs |= (uint64_t)(op->operands[i].role == NPUQ_INPUT) << i;
	return inputs;
}

/* A chain's Data node is copied when its first part is. */
static uint64_t firsts_of(const struct npuq_shm_op *op, uint64_t operands)
{
	uint64_t firsts = 0;

	for (uint32_t i = npuq_op_given_count(op); i < npuq_op_operand_count(op); i++)
		firsts |= (operands >> i & 1) << op->operands[i].chain.first % NPUQ_MAX_TENSORS;
	return firsts;
}

void npuq_data_dump_begin(struct npuq_data_dump *dump, struct npuq_dumped_run *run,
			  struct npuq_dump_plan *plan, const struct npuq_shm_op *op)
{
	bool ready = npuq_op_inputs_are_ready(run, op), wanted = plan->config->public.inputs;
	uint64_t early = ready && wanted ? inputs_of(op) : npuq_op_overwritten_inputs(run, op);

	*dump = (struct npuq_data_dump){};
	if (!wanted)
		early |= firsts_of(op, early);
	if (early)
		copy(dump, run, plan, op, early,
		     ready ? NPUQ_DUMP_INTACT : NPUQ_DUMP_MAY_HAVE_CHANGED, wanted);
}

void npuq_data_dump_end(struct npuq_data_dump *dump, struct npuq_dumped_run *run,
			struct npuq_dump_plan *plan, const struct npuq_shm_op *op)
{
	copy(dump, run, plan, op, ~dump->copied, NPUQ_DUMP_INTACT, true);
	if (dump->job)
		npuq_dump_plan_submit(plan, dump->job);
	dump->job = NULL;
}

/* The same operands in @completed, where the parts of chains have moved up. */
static uint64_t moved(uint64_t operands, const struct npuq_shm_op *op,
		      const struct npuq_shm_op *completed)
{
	uint64_t given = (1ULL << npuq_op_given_count(op) % NPUQ_MAX_TENSORS) - 1;

	return (operands & given) | (operands & ~given)
					    << (completed->operand_count - op->operand_count) % 64;
}

/* Inputs come first in a job, so each has the same place in both. */
static void take_over_inputs(struct npuq_job *job, const struct npuq_job *earlier,
			     const struct npuq_shm_op *op, uint64_t copied, uint64_t overwritten)
{
	for (size_t i = 0; i < job->dump.tensor_count && job->tensors[i].role == NPUQ_INPUT; i++) {
		struct npuq_dump_tensor *tensor = &job->tensors[i];
		uint64_t bit = bit_of(op, npuq_operand_of(op, tensor));

		if (tensor->mark == NPUQ_DUMP_MISSING)
			continue;
		if (bit & copied && earlier &&
		    (i >= earlier->dump.tensor_count ||
		     earlier->tensors[i].tensor.size != tensor->tensor.size)) {
			/* The operator has written over a message's table of contents. */
			tensor->mark = NPUQ_DUMP_MISSING;
		} else if (bit & copied && earlier) {
			tensor->mark = earlier->tensors[i].mark;
			npuq_pool_copy((void *)tensor->tensor.data, earlier->tensors[i].tensor.data,
				       tensor->tensor.size);
		} else if (bit & overwritten) {
			tensor->mark = NPUQ_DUMP_MAY_HAVE_CHANGED;
		}
	}
}

/* The job that the inputs were copied to has no room for these outputs, so another replaces it. */
void npuq_data_dump_complete(struct npuq_data_dump *dump, struct npuq_dumped_run *run,
			     struct npuq_dump_plan *plan, const struct npuq_shm_op *op,
			     const struct npuq_shm_op *completed)
{
	uint64_t copied = moved(dump->copied, op, completed);
	struct npuq_job *earlier = dump->job;

	if (dump->lost)
		return;
	*dump = (struct npuq_data_dump){};
	copy(dump, run, plan, completed, ~copied, NPUQ_DUMP_INTACT, true);
	if (dump->job) {
		take_over_inputs(dump->job, earlier, completed, copied,
				 npuq_op_overwritten_inputs(run, completed));
		npuq_dump_plan_submit(plan, dump->job);
	}
	if (earlier)
		npuq_backlog_cancel(earlier);
}
