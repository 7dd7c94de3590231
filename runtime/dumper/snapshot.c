// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <limits.h>

#include "core/evidence.h"
#include "dumper/snapshot.h"

/* Only as much of the record as an incident reads: clearing it all would cost more than the rest. */
static void fill_record(struct npuq_record *record, struct npuq_dumped_run *run,
			const struct npuq_shm_op *op)
{
	struct npuq_shm *shm = npuq_shm_of(run->group);
	uint8_t positions[NPUQ_MAX_TENSORS] = {};

	memset(record, 0, offsetof(struct npuq_record, op_name));
	record->op_name[0] = record->op_type[0] = record->note[0] = '\0';
	if (op->op_index == NPUQ_OP_UNDECLARED) {
		*(char *)mempcpy(record->op_name, op->name, sizeof(op->name) - 1) = '\0';
		*(char *)mempcpy(record->op_type, op->type, sizeof(op->type) - 1) = '\0';
	}
	record->op = (struct npuq_record_op){
		.step = op->step,
		.stream = op->stream,
		.task = op->task,
		.op_index = op->op_index,
	};
	for (uint32_t i = 0; i < npuq_op_operand_count(op); i++) {
		const struct npuq_shm_operand *operand = &op->operands[i];
		struct npuq_record_tensor *tensor = &record->tensors[record->tensor_count];
		struct npuq_record_mbuf *identity = &record->mbufs[record->tensor_count];
		struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, npuq_handle_index(operand->handle));

		if (operand->role == NPUQ_WORKSPACE)
			continue;
		*tensor = (struct npuq_record_tensor){ { .size = operand->size }, operand->role };
		*identity = (struct npuq_record_mbuf){ .chain = operand->chain };
		identity->chain.first = positions[operand->chain.first % NPUQ_MAX_TENSORS];
		positions[i] = record->tensor_count++;
		npuq_describe_operand(op, i, &tensor->device);
		if (operand->place != NPUQ_IN_MBUF)
			continue;
		npuq_describe_from_mbuf(shm, mbuf, operand->offset, operand->size, &tensor->device);
		npuq_identify_mbuf(shm, mbuf, identity);
		/* The incident reads a message's table of contents there. */
		if (tensor->device.format == NPUQ_FORMAT_CONTENTS)
			tensor->bytes.offset = npuq_shm_place(shm, mbuf) + operand->offset;
	}
}

/*
 * With dynamic shapes the model knows a tensor's type but not its extent. It is then taken as one
 * row, so that it can still be summed up and checked for overflow.
 */
static int flatten_if_unfit(struct npuq_incident *incident, struct npuq_dump_tensor *each)
{
	const struct npuq_dbg_op *known = incident->op;
	bool input = each->role == NPUQ_INPUT;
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

/* Of the dump's tensors that lie in operand @place of @op, which is the record's tensor @index. */
static int locate(struct npuq_snapshot *snapshot, const struct npuq_shm_op *op, uint32_t place,
		  uint32_t index)
{
	const struct npuq_message *message = npuq_incident_message(&snapshot->incident, index);
	struct npuq_dump_tensor *tensor = snapshot->incident.dumped[index];
	const struct npuq_shm_operand *operand = &op->operands[place];
	const char *data = npuq_operand_data(snapshot->run, operand);
	int ret = 0;

	for (unsigned int i = 0; !ret && tensor && i < (message ? message->count : 1);
	     i++, tensor++) {
		tensor->arg_index = place + 1;
		if (tensor->tensor.size != (message ? message->tensors[i].size : operand->size) ||
		    !npuq_operand_is_in_reach(snapshot->run, operand))
			continue;
		ret = flatten_if_unfit(&snapshot->incident, tensor);
		tensor->mark = NPUQ_DUMP_INTACT;
		tensor->tensor.data = message ? message->tensors[i].data : data;
		tensor->offset = message ? (const char *)tensor->tensor.data - data : 0;
		tensor->address = operand->place == NPUQ_ON_DEVICE ? operand->offset : 0;
	}
	return ret;
}

static int locate_all(struct npuq_snapshot *snapshot, const struct npuq_shm_op *op)
{
	uint32_t index = 0;
	int ret = 0;

	/* Only exception dumps have these two. */
	for (size_t i = 0; i < snapshot->incident.dump.tensor_count; i++)
		snapshot->tensors[i].arg_index = snapshot->tensors[i].input_type = 0;
	for (uint32_t place = 0; !ret && place < npuq_op_operand_count(op); place++)
		if (op->operands[place].role != NPUQ_WORKSPACE)
			ret = locate(snapshot, op, place, index++);
	return ret;
}

int npuq_snapshot_open(struct npuq_snapshot *snapshot, struct npuq_dumped_run *run,
		       struct npuq_dump_plan *plan, const struct npuq_shm_op *op)
{
	struct npuq_incident *incident = &snapshot->incident;
	int ret;

	snapshot->run = run;
	snapshot->plan = plan;
	snapshot->choice = npuq_dump_plan_choice(plan, npuq_dumped_op_of(op));
	fill_record(&snapshot->record, run, op);
	*incident = (struct npuq_incident){ run->group, &snapshot->record };
	if (run->model)
		incident->model = *run->model;
	ret = npuq_incident_describe(incident);
	snapshot->tensors = incident->tensors;
	if (!ret) {
		incident->dump.dfx_message = npuq_incident_identify(incident, run->origin);
		ret = incident->dump.dfx_message ? 0 : npuq_fail_nomem();
	}
	if (!ret)
		ret = locate_all(snapshot, op);
	if (ret) {
		npuq_backlog_fail(plan->config, op->step, ret);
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
	const struct npuq_dump_choice *choice = &snapshot->choice;
	struct npuq_dump *dump = &snapshot->incident.dump;
	size_t kept = 0;

	for (size_t i = 0; i < dump->tensor_count; i++) {
		const struct npuq_dump_tensor *tensor = &snapshot->tensors[i];
		bool input = tensor->role == NPUQ_INPUT;

		if ((input ? config->inputs : config->outputs) &&
		    !npuq_is_dropped(input ? choice->dropped_inputs : choice->dropped_outputs,
				     tensor->part ? tensor->part_of : tensor->index))
			snapshot->tensors[kept++] = *tensor;
	}
	dump->tensor_count = kept;
}

bool npuq_dump_is_empty(const struct npuq_dump *dump)
{
	for (size_t i = 0; i < dump->tensor_count; i++)
		if (dump->tensors[i].tensor.size)
			return false;
	return true;
}

struct npuq_job *npuq_snapshot_reserve(const struct npuq_snapshot *snapshot,
				       const struct npuq_dump *dump)
{
	const struct npuq_dump_plan *plan = snapshot->plan;
	const struct npuq_job_place place = { plan->folder, snapshot->record.op.step,
					      plan->has_steps };

	if (npuq_dump_is_empty(dump))
		return NULL;
	return npuq_backlog_reserve(snapshot->run, plan->config, place, dump);
}
