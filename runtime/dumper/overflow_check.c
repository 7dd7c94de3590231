// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include <npuq/values.h>

#include "dumper/overflow_check.h"
#include "dumper/snapshot.h"

#define MESSAGE_SIZE 80
/* For want of a device's. CANN's tool takes a status of 0 to mean that nothing overflowed. */
#define DEFAULT_STATUS 1

struct npuq_saved_inputs {
	/* An earlier operator may still have been writing them. */
	bool doubtful;
	/* By operand; null for those that were not saved. */
	const uint8_t *copies[NPUQ_MAX_TENSORS];
	/* If it ends with more, the parts of its chains have moved. */
	uint32_t operand_count;
	uint8_t bytes[];
};

/* Few operators overflow, so only what could not be had later is copied now. */
struct npuq_saved_inputs *npuq_overflow_begin(struct npuq_dumped_run *run,
					      const struct npuq_dump_plan *plan,
					      const struct npuq_shm_op *op)
{
	uint64_t overwritten = npuq_op_overwritten_inputs(run, op);
	bool ready = npuq_op_inputs_are_ready(run, op);
	struct npuq_saved_inputs *saved;
	size_t size = sizeof(*saved);
	uint8_t *next;

	/* Outputs that come only at its end may turn out to be any of its inputs. */
	for (uint32_t i = 0; op->synchronous && i < npuq_op_given_count(op); i++)
		overwritten |= (uint64_t)(op->operands[i].role == NPUQ_INPUT) << i;
	for (uint64_t left = overwritten; left; left &= left - 1)
		if (__builtin_add_overflow(size, op->operands[__ffs64(left)].size, &size))
			return NULL;
	/* Its dump would be dropped. */
	if (plan->config->public.drop && size - sizeof(*saved) > plan->config->public.memory)
		return NULL;
	saved = overwritten ? malloc(size) : NULL;
	if (!saved)
		return NULL;
	*saved = (struct npuq_saved_inputs){ .doubtful = !ready,
					     .operand_count = op->operand_count };
	next = saved->bytes;
	for (uint64_t left = overwritten; left; left &= left - 1) {
		const struct npuq_shm_operand *operand = &op->operands[__ffs64(left)];

		if (npuq_operand_read(run, operand, next))
			saved->copies[__ffs64(left)] = next;
		next += operand->size;
	}
	return saved;
}

/* Silence would pass for a clean run, so the first that cannot be checked is named. */
static bool can_check(const struct npuq_snapshot *snapshot, const struct npuq_dump_tensor *output)
{
	bool missing = output->mark == NPUQ_DUMP_MISSING;

	if (!missing && output->tensor.dtype != NPUQ_DT_UNDEFINED)
		return true;
	if (!atomic_exchange(&snapshot->plan->warned_of_unchecked, true))
		npuq_log(NPUQ_LOG_WARNING, "cannot check output %u of %s for overflow: %s",
			 output->index, snapshot->incident.dump.op_name,
			 missing ? "it is out of reach" : "its type is unknown");
	return false;
}

static bool holds_nonfinite(struct npuq_snapshot *snapshot, const struct npuq_dump_tensor *output,
			    const struct npuq_shm_operand *operand)
{
	struct npuq_tensor tensor = output->tensor;
	void *copy = NULL;
	bool found = false;

	if (!tensor.data) {
		copy = malloc(tensor.size);
		if (copy && npuq_operand_read(snapshot->run, operand, copy))
			tensor.data = copy;
		else
			npuq_set_error(-EIO, "cannot read it from the device");
	}
	if (!tensor.data || npuq_tensor_has_nonfinite(&tensor, &found))
		npuq_backlog_fail(snapshot->plan->config, snapshot->record.op.step,
				  npuq_fail(-EIO, "cannot check output %u of %s for overflow: %s",
					    output->index, snapshot->incident.dump.op_name,
					    npuq_last_error()));
	free(copy);
	return found;
}

static bool find_nonfinite(struct npuq_snapshot *snapshot, const struct npuq_shm_op *op,
			   char message[MESSAGE_SIZE])
{
	for (size_t i = 0; i < snapshot->incident.dump.tensor_count; i++) {
		const struct npuq_dump_tensor *tensor = &snapshot->tensors[i];

		if (tensor->role != NPUQ_OUTPUT || !tensor->tensor.size ||
		    !can_check(snapshot, tensor) ||
		    !holds_nonfinite(snapshot, tensor, npuq_operand_of(op, tensor)))
			continue;
		snprintf(message, MESSAGE_SIZE, "overflow: output %u holds NaN or infinity\n",
			 tensor->index);
		return true;
	}
	return false;
}

static void fill_from_saved(struct npuq_dump_tensor *tensor, const struct npuq_saved_inputs *saved,
			    const struct npuq_shm_op *op, size_t operand)
{
	if (!saved || !saved->copies[operand] ||
	    (tensor->part && saved->operand_count != op->operand_count)) {
		tensor->mark = NPUQ_DUMP_MISSING;
		return;
	}
	memcpy((void *)tensor->tensor.data, saved->copies[operand] + tensor->offset,
	       tensor->tensor.size);
	tensor->mark = saved->doubtful ? NPUQ_DUMP_MAY_HAVE_CHANGED : NPUQ_DUMP_INTACT;
}

static void dump_operator(struct npuq_snapshot *snapshot, const struct npuq_shm_op *op,
			  const struct npuq_saved_inputs *saved)
{
	struct npuq_job *job = npuq_snapshot_reserve(snapshot, &snapshot->incident.dump);
	uint64_t overwritten = npuq_op_overwritten_inputs(snapshot->run, op);

	if (!job)
		return;
	for (size_t i = 0; i < job->dump.tensor_count; i++) {
		struct npuq_dump_tensor *tensor = &job->tensors[i];
		const struct npuq_shm_operand *operand = npuq_operand_of(op, tensor);

		if (tensor->mark != NPUQ_DUMP_MISSING &&
		    (overwritten >> (operand - op->operands) & 1 ||
		     (op->synchronous && tensor->role == NPUQ_INPUT && !tensor->part))) {
			fill_from_saved(tensor, saved, op, operand - op->operands);
		} else {
			npuq_tensor_fill(snapshot->run, tensor, operand);
			npuq_tensor_mark_if_overtaken(snapshot->run, op, tensor, operand);
		}
	}
	npuq_dump_plan_submit(snapshot->plan, job);
}

static void dump_opdebug(struct npuq_snapshot *snapshot, const struct npuq_shm_op *op,
			 uint32_t status)
{
	static const int64_t length = NPUQ_OVERFLOW_SIZE;
	const struct npuq_dbg_op *known = snapshot->incident.op;
	struct npuq_overflow overflow = {
		.model_id = snapshot->run->entry->model_id,
		.stream_id = op->stream,
		.task_id = op->task,
		.task_type = known ? known->task_type : NPUQ_TASK_AICORE,
		.status = status ?: DEFAULT_STATUS,
	};
	const struct npuq_dump_tensor payload = {
		.role = NPUQ_OUTPUT,
		.tensor = { NPUQ_DT_UINT8, NPUQ_FORMAT_ND, .shape = { &length, 1 },
			    .original_format = NPUQ_FORMAT_RESERVED, .size = NPUQ_OVERFLOW_SIZE },
	};
	const struct npuq_dump dump = {
		NPUQ_OVERFLOW_OP_NAME, NPUQ_OVERFLOW_OP_TYPE, op->task, op->stream,
		.tensors = &payload,   .tensor_count = 1,
	};
	struct npuq_job *job = npuq_snapshot_reserve(snapshot, &dump);

	if (!job)
		return;
	if (overflow.task_type == NPUQ_TASK_AICPU)
		overflow.unit = NPUQ_OVERFLOW_AICPU;
	else if (overflow.task_type == NPUQ_TASK_SDMA)
		overflow.unit = NPUQ_OVERFLOW_SDMA;
	npuq_overflow_encode(&overflow, (uint8_t *)job->tensors->tensor.data);
	npuq_dump_plan_submit(snapshot->plan, job);
}

void npuq_overflow_end(struct npuq_dumped_run *run, struct npuq_dump_plan *plan,
		       const struct npuq_shm_op *op, const struct npuq_saved_inputs *saved)
{
	struct npuq_snapshot snapshot;
	char message[MESSAGE_SIZE];
	bool flagged = npuq_observe(&op->overflowed) == op->serial;
	uint32_t status = flagged ? READ_ONCE(op->overflow_status) : 0;

	if (npuq_snapshot_open(&snapshot, run, plan, op))
		return;
	if (flagged)
		snprintf(message, sizeof(message),
			 "overflow: the device says so, with status %#x\n", status);
	if (flagged || find_nonfinite(&snapshot, op, message)) {
		const char *identity = snapshot.incident.dump.dfx_message;
		char *both = arena_new(&snapshot.incident.arena, char,
				       strlen(message) + strlen(identity) + 1);

		if (both)
			stpcpy(stpcpy(both, message), identity);
		snapshot.incident.dump.dfx_message = both ?: message;
		dump_operator(&snapshot, op, saved);
		dump_opdebug(&snapshot, op, status);
	}
	npuq_snapshot_close(&snapshot);
}
