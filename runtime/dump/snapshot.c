// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <limits.h>

#include "dump/snapshot.h"
#include "uapi/shm/evidence.h"

const void *npuq_operand_data(struct npuq_run *run, const struct npuq_shm_operand *operand)
{
	struct npuq_shm *shm = npuq_shm_of(run->group);
	struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, npuq_handle_index(operand->handle));

	if (operand->place == NPUQ_IN_MBUF)
		return npuq_shm_at(shm, npuq_shm_place(shm, mbuf) + operand->offset, operand->size);
	return operand->place == NPUQ_IN_PROCESS ? (const void *)(uintptr_t)operand->offset : NULL;
}

static bool is_in_reach(struct npuq_run *run, const struct npuq_shm_operand *operand)
{
	if (operand->place == NPUQ_ON_DEVICE)
		return run->device_reader;
	return npuq_operand_data(run, operand);
}

bool npuq_operand_read(struct npuq_run *run, const struct npuq_shm_operand *operand, void *to)
{
	struct npuq_device_reader *reader = run->device_reader;
	const void *data = npuq_operand_data(run, operand);

	if (data) {
		memcpy(to, data, operand->size);
		return true;
	}
	return operand->place == NPUQ_ON_DEVICE && reader &&
	       !reader->read(reader, operand->offset, to, operand->size);
}

void npuq_tensor_fill(struct npuq_run *run, struct npuq_dump_tensor *tensor,
		      const struct npuq_shm_operand *operand)
{
	bool fits = operand && operand->size == tensor->tensor.size;
	const void *data = fits ? npuq_operand_data(run, operand) : NULL;
	void *room = (void *)tensor->tensor.data;

	if (tensor->mark == NPUQ_DUMP_MISSING)
		return;
	if (data)
		npuq_pool_copy(room, data, operand->size);
	else if (!fits || !npuq_operand_read(run, operand, room))
		tensor->mark = NPUQ_DUMP_MISSING;
}

const struct npuq_shm_operand *npuq_operand_of(const struct npuq_shm_op *op,
					       const struct npuq_dump_tensor *tensor)
{
	enum npuq_role role = tensor->role == NPUQ_DUMP_INPUT ? NPUQ_INPUT : NPUQ_OUTPUT;

	for (uint32_t i = 0, index = 0; i < npuq_op_operand_count(op); i++)
		if (op->operands[i].role == role && index++ == tensor->index)
			return &op->operands[i];
	return NULL;
}

static uint64_t address_of(struct npuq_run *run, const struct npuq_shm_operand *operand)
{
	return operand->place == NPUQ_ON_DEVICE ? operand->offset :
						  (uintptr_t)npuq_operand_data(run, operand);
}

static bool overlap(struct npuq_run *run, const struct npuq_shm_operand *a,
		    const struct npuq_shm_operand *b)
{
	uint64_t at_a = address_of(run, a), at_b = address_of(run, b);

	return (a->place == NPUQ_ON_DEVICE) == (b->place == NPUQ_ON_DEVICE) && at_a && at_b &&
	       at_a < at_b + b->size && at_b < at_a + a->size;
}

uint64_t npuq_op_overwritten_inputs(struct npuq_run *run, const struct npuq_shm_op *op)
{
	uint32_t count = npuq_op_operand_count(op);
	uint64_t inputs = 0;

	for (uint32_t written = 0; written < count; written++) {
		if (op->operands[written].role == NPUQ_INPUT)
			continue;
		for (uint32_t i = 0; i < count; i++)
			if (op->operands[i].role == NPUQ_INPUT &&
			    overlap(run, &op->operands[i], &op->operands[written]))
				inputs |= 1ULL << i;
	}
	return inputs;
}

bool npuq_op_inputs_are_ready(const struct npuq_run *run)
{
	for (uint32_t first = 0; first < run->op_count; first += 64) {
		for (uint64_t open = npuq_observe(&run->area->open[first / 64]); open;
		     open &= open - 1) {
			uint32_t slot = npuq_bound(first + __ffs64(open), run->op_count);

			if (run->area->ops[slot].op_index != NPUQ_OP_WHOLE_MODEL)
				return false;
		}
	}
	return true;
}

/* Only as much of the record as an incident reads: clearing it all would cost more than the rest. */
static void fill_record(struct npuq_record *record, struct npuq_run *run,
			const struct npuq_shm_op *op)
{
	struct npuq_shm *shm = npuq_shm_of(run->group);

	memset(record, 0, offsetof(struct npuq_record, op_name));
	record->op_name[0] = record->op_type[0] = record->note[0] = '\0';
	record->op = (struct npuq_record_op){
		.step = op->step,
		.stream = op->stream,
		.task = op->task,
		.op_index = op->op_index,
	};
	for (uint32_t i = 0; i < npuq_op_operand_count(op); i++) {
		const struct npuq_shm_operand *operand = &op->operands[i];
		struct npuq_record_tensor *tensor = &record->tensors[record->tensor_count];

		if (operand->role == NPUQ_WORKSPACE)
			continue;
		*tensor = (struct npuq_record_tensor){ { .size = operand->size }, operand->role };
		if (operand->place == NPUQ_IN_MBUF)
			npuq_describe_from_mbuf(
				shm, npuq_shm_mbuf(shm, npuq_handle_index(operand->handle)),
				operand->offset, operand->size, &tensor->device);
		record->tensor_count++;
	}
}

/*
 * With dynamic shapes the model knows a tensor's type but not its extent. It is then taken as one
 * row, so that it can still be summed up and checked for overflow.
 */
static int flatten_if_unfit(struct npuq_incident *incident, struct npuq_dump_tensor *each)
{
	const struct npuq_dbg_op *known = incident->op;
	bool input = each->role == NPUQ_DUMP_INPUT;
	struct npuq_tensor *tensor = &each->tensor;
	enum npuq_dtype dtype = tensor->dtype;
	uint64_t needed;
	int64_t length;

	if (dtype == NPUQ_DT_UNDEFINED && known &&
	    each->index < (input ? known->input_count : known->output_count))
		dtype = (input ? known->inputs : known->outputs)[each->index].dtype;
	if (!npuq_dtype_bits(dtype) ||
	    (dtype == tensor->dtype &&
	     !npuq_tensor_size(dtype, tensor->shape.dims, tensor->shape.rank, &needed) &&
	     needed <= tensor->size))
		return 0;
	length = (int64_t)(tensor->size * CHAR_BIT / npuq_dtype_bits(dtype));
	*tensor = (struct npuq_tensor){
		dtype,
		NPUQ_FORMAT_ND,
		.shape = { npuq_arena_copy(&incident->arena, &length, sizeof(length)), 1 },
		.original_format = NPUQ_FORMAT_RESERVED,
		.size = tensor->size,
	};
	return tensor->shape.dims ? 0 : npuq_fail_nomem();
}

static int locate(struct npuq_snapshot *snapshot, const struct npuq_shm_op *op,
		  struct npuq_dump_tensor *tensor)
{
	const struct npuq_shm_operand *operand = npuq_operand_of(op, tensor);
	int ret;

	/* Only exception dumps have these two. */
	tensor->arg_index = tensor->input_type = 0;
	if (!operand || operand->size != tensor->tensor.size ||
	    !is_in_reach(snapshot->run, operand))
		return 0;
	ret = flatten_if_unfit(&snapshot->incident, tensor);
	tensor->mark = NPUQ_DUMP_INTACT;
	tensor->tensor.data = npuq_operand_data(snapshot->run, operand);
	tensor->address = operand->place == NPUQ_ON_DEVICE ? operand->offset : 0;
	return ret;
}

int npuq_snapshot_open(struct npuq_snapshot *snapshot, struct npuq_run *run, struct npuq_plan *plan,
		       const struct npuq_shm_op *op)
{
	struct npuq_incident *incident = &snapshot->incident;
	int ret;

	snapshot->run = run;
	snapshot->plan = plan;
	fill_record(&snapshot->record, run, op);
	*incident = (struct npuq_incident){ run->group, &snapshot->record };
	if (run->model)
		incident->model = run->model->info;
	ret = npuq_incident_describe(incident);
	snapshot->tensors = (struct npuq_dump_tensor *)incident->dump.tensors;
	for (size_t i = 0; !ret && i < incident->dump.tensor_count; i++)
		ret = locate(snapshot, op, &snapshot->tensors[i]);
	if (ret) {
		npuq_spool_fail(plan->config, op->step, ret);
		npuq_snapshot_close(snapshot);
	}
	return ret;
}

void npuq_snapshot_close(struct npuq_snapshot *snapshot)
{
	/* The model is the run's. */
	snapshot->incident.model = (struct npuq_model_info){};
	npuq_incident_close(&snapshot->incident);
}

void npuq_snapshot_narrow(struct npuq_snapshot *snapshot)
{
	const struct npuq_dump_config *config = &snapshot->plan->config->public;
	const struct npuq_dump_choice *choice =
		npuq_plan_choice(snapshot->plan, snapshot->record.op.op_index);
	struct npuq_dump *dump = &snapshot->incident.dump;
	size_t kept = 0;

	for (size_t i = 0; i < dump->tensor_count; i++) {
		const struct npuq_dump_tensor *tensor = &snapshot->tensors[i];
		bool input = tensor->role == NPUQ_DUMP_INPUT;

		if ((input ? config->inputs : config->outputs) &&
		    !npuq_is_dropped(input ? choice->dropped_inputs : choice->dropped_outputs,
				     tensor->index))
			snapshot->tensors[kept++] = *tensor;
	}
	dump->tensor_count = kept;
}

struct npuq_job *npuq_snapshot_reserve(const struct npuq_snapshot *snapshot,
				       const struct npuq_dump *dump)
{
	const struct npuq_plan *plan = snapshot->plan;
	const char *folder = plan->folder;
	uint64_t step = snapshot->record.op.step;
	char step_folder[PATH_MAX];
	bool empty = true;

	for (size_t i = 0; i < dump->tensor_count; i++)
		empty &= !dump->tensors[i].tensor.size;
	if (empty)
		return NULL;
	if (plan->has_steps) {
		snprintf(step_folder, sizeof(step_folder), "%s/%" PRIu64, plan->folder, step);
		folder = step_folder;
	}
	return npuq_spool_reserve(plan->config, folder, step, dump);
}

/* Readers put dumps in order by their times. */
void npuq_plan_submit(struct npuq_plan *plan, struct npuq_job *job)
{
	uint64_t now = npuq_wall_time() / 1000, last = plan->last_time_us;

	do {
		job->dump.time_us = npuq_max(now, last + 1);
	} while (!atomic_compare_exchange_weak(&plan->last_time_us, &last, job->dump.time_us));
	npuq_spool_submit(job);
}
