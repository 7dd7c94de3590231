// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* From what AscendCL tells of a fault to a trigger. */
#include <stdarg.h>
#include <stdlib.h>

#include <npuq/trigger.h>

#include "acl/fault.h"
#include "collect/background.h"
#include "common/error.h"
#include "dumpfile/reader.h"
#include "exception/run.h"

/* The lookup fails outright for a name that does not fit, and fused names grow long. */
#define NAME_SIZE 65536

struct fault {
	const struct npuq_acl_hook *hook;
	struct npuq_trigger_opts trigger;
	struct npuq_device_reader reader;
	/* The whole model that it happened in, if trigger.op points here. */
	struct npuq_op bracket;
	bool several_brackets;
	bool copy_failed;
	bool tensors_left_out;
	struct npuq_trigger_tensor tensors[NPUQ_MAX_TENSORS];
	struct npuq_tensor_desc descs[NPUQ_MAX_TENSORS];
	char note[NPUQ_NOTE_SIZE];
	char name[NAME_SIZE];
};

static void __printf(2, 3) add_note(struct fault *fault, const char *format, ...)
{
	size_t length = strlen(fault->note);
	va_list args;

	va_start(args, format);
	vsnprintf(fault->note + length, sizeof(fault->note) - length, format, args);
	va_end(args);
}

static int read_device(struct npuq_device_reader *reader, uint64_t address, void *to, size_t size)
{
	struct fault *fault = container_of(reader, struct fault, reader);
	int status = size ? fault->hook->calls.copy(to, size, (const void *)(uintptr_t)address,
						    size, ACL_DEVICE_TO_HOST) :
			    0;

	if (status && !fault->copy_failed)
		add_note(fault, "a tensor could not be copied: aclrtMemcpy() gave status %d\n",
			 status);
	fault->copy_failed |= status != 0;
	return status ? -EIO : 0;
}

/* False for a description that is incomplete or does not fit the bytes. The model's may serve. */
static bool read_desc(const struct npuq_acl_calls *acl, const struct aclTensorDesc *from,
		      struct npuq_tensor_desc *to)
{
	int dtype = acl->dtype(from), format = acl->format(from);
	size_t rank = acl->rank(from);
	uint64_t size;

	if (dtype < 0 || format < 0 || rank > NPUQ_MAX_RANK)
		return false;
	*to = (struct npuq_tensor_desc){ dtype, format, { rank } };
	for (size_t i = 0; i < rank; i++)
		if (acl->dim(from, i, &to->shape.dims[i]))
			return false;
	return !npuq_tensor_size(to->dtype, to->shape.dims, rank, &size) && size <= acl->size(from);
}

static void take_tensors(struct fault *fault, enum npuq_role role, struct aclTensorDesc *descs,
			 size_t count)
{
	const struct npuq_acl_calls *acl = &fault->hook->calls;
	size_t room = NPUQ_MAX_TENSORS - fault->trigger.tensor_count;

	fault->tensors_left_out |= count > room;
	for (size_t i = 0; i < npuq_min(count, room); i++) {
		const struct aclTensorDesc *from = acl->desc_at(descs, i);
		struct npuq_tensor_desc *desc = &fault->descs[fault->trigger.tensor_count];
		struct npuq_trigger_tensor *to = &fault->tensors[fault->trigger.tensor_count++];

		to->operand.role = role;
		if (!from)
			continue;
		to->operand.device_address = (uintptr_t)acl->address(from);
		to->operand.size = acl->size(from);
		to->desc = read_desc(acl, from, desc) ? desc : NULL;
	}
	if (descs)
		acl->destroy_descs(descs);
}

static void look_up(struct fault *fault)
{
	struct npuq_trigger_opts *trigger = &fault->trigger;
	struct aclTensorDesc *inputs = NULL, *outputs = NULL;
	size_t input_count = 0, output_count = 0;
	int status;

	status =
		fault->hook->calls.look_up(trigger->device, trigger->task.stream,
					   trigger->task.task, fault->name, sizeof(fault->name) - 1,
					   &inputs, &input_count, &outputs, &output_count);
	if (status) {
		add_note(
			fault,
			"the operator's name and tensors are missing: aclmdlCreateAndGetOpDesc() gave status %d\n",
			status);
		return;
	}
	if (strlen(fault->name) >= NPUQ_OP_NAME_SIZE) {
		fault->name[NPUQ_OP_NAME_SIZE - 1] = '\0';
		add_note(fault, "the operator's name is cut short\n");
	}
	trigger->task.name = fault->name;
	take_tensors(fault, NPUQ_INPUT, inputs, input_count);
	take_tensors(fault, NPUQ_OUTPUT, outputs, output_count);
}

static bool agrees(const struct npuq_tensor_desc *desc, const struct npuq_dbg_tensor *known)
{
	return !desc ||
	       npuq_is_same_tensor(
		       &(struct npuq_tensor){ .dtype = desc->dtype,
					      .format = NPUQ_FORMAT_PRIMARY(desc->format),
					      .shape = { desc->shape.dims, desc->shape.rank } },
		       known);
}

/* How many of the operator's tensors @model agrees on; 1 if it has the name and lists none. */
static unsigned int likeness(const struct fault *fault, const struct npuq_model *model)
{
	size_t seen[NPUQ_OUTPUT + 1] = {};
	unsigned int score = 0;
	struct npuq_dbg_op *op;
	uint32_t index;

	if (!npuq_dbg_find_name(model->info.dbg, fault->name, &index, 1) ||
	    npuq_dbg_op_read(model->info.dbg, index, &op))
		return 0;
	for (unsigned int i = 0; i < fault->trigger.tensor_count; i++) {
		const struct npuq_trigger_tensor *tensor = &fault->tensors[i];
		bool input = tensor->operand.role == NPUQ_INPUT;
		size_t place = seen[tensor->operand.role]++;

		if (place < (input ? op->input_count : op->output_count))
			score += agrees(tensor->desc,
					input ? &op->inputs[place] : &op->outputs[place]);
	}
	score += !op->input_count && !op->output_count;
	npuq_dbg_op_free(op);
	return score;
}

/* The compiler gives the same names, such as trans_Cast_0, to operators of different models. */
static void find_model(struct fault *fault)
{
	const struct npuq_acl_hook *hook = fault->hook;
	unsigned int best = 0;

	if (!fault->trigger.task.name)
		return;
	for (size_t i = 0; i < hook->models.count; i++) {
		unsigned int score = likeness(fault, hook->models.items[i]);

		if (score >= best)
			fault->trigger.model = score > best ? hook->models.items[i] : NULL;
		best = npuq_max(best, score);
	}
	if (!fault->trigger.model)
		add_note(fault, "original names and shapes are missing: %s this operator\n",
			 best ? "several attached models have" : "no attached model has");
}

/* A stream runs in order, so of a run's open models the oldest is the one at work. */
static struct npuq_op oldest_bracket(struct npuq_run *run, const uint32_t *stream)
{
	struct npuq_op oldest = {};

	for (uint32_t slot = 0; slot < run->op_count; slot++) {
		struct npuq_shm_op *op = &run->area->ops[slot];
		uint64_t serial = npuq_observe(&op->serial);

		if (serial && npuq_op_is_open(run->area, op) &&
		    READ_ONCE(op->op_index) == NPUQ_OP_WHOLE_MODEL &&
		    (!stream || READ_ONCE(op->stream) == *stream) &&
		    (!oldest.run || serial < oldest.serial))
			oldest = (struct npuq_op){ run, serial, slot };
	}
	return oldest;
}

/* Returns how many runs could be the fault's. With the runs locked. */
static unsigned int find_brackets(struct fault *fault, const uint32_t *stream)
{
	unsigned int count = 0;

	for (struct npuq_run *run = fault->hook->group->runs; run; run = run->next) {
		struct npuq_op bracket = oldest_bracket(run, stream);

		if (!bracket.run || run->entry->device != fault->trigger.device ||
		    (fault->trigger.task.name && run->model && !likeness(fault, run->model)))
			continue;
		fault->bracket = bracket;
		count++;
	}
	return count;
}

/* A model has streams of its own, which the application may not know, so any stream may do. */
static void find_bracket(struct fault *fault)
{
	unsigned int count = find_brackets(fault, &fault->trigger.task.stream);

	if (!count)
		count = find_brackets(fault, NULL);
	fault->trigger.in_model = count == 1;
	fault->trigger.op = count == 1 ? &fault->bracket : NULL;
	fault->several_brackets = count > 1;
	if (count > 1)
		add_note(
			fault,
			"%u models were running; the inputs of each are in the records that follow\n",
			count);
}

static void leave_room_for_bracket(struct fault *fault)
{
	const struct npuq_op *op = fault->trigger.op;
	uint32_t room =
		NPUQ_MAX_TENSORS - (op ? npuq_op_given_count(&op->run->area->ops[op->slot]) : 0);

	if (fault->tensors_left_out || fault->trigger.tensor_count > room)
		add_note(fault, "the operator's last tensors are missing: a record holds %d\n",
			 NPUQ_MAX_TENSORS);
	fault->trigger.tensor_count = npuq_min(fault->trigger.tensor_count, room);
}

static int fire(struct fault *fault)
{
	struct npuq_group *group = fault->hook->group;
	int ret;

	find_bracket(fault);
	if (!fault->trigger.op || !fault->bracket.run->model)
		find_model(fault);
	leave_room_for_bracket(fault);
	ret = npuq_trigger(group, &fault->trigger);
	/* Another thread may end the bracket at any moment. */
	if (ret && ret != -ENOSPC && fault->trigger.op) {
		add_note(fault, "the model's tensors are missing: %s\n", npuq_last_error());
		fault->trigger.model = fault->bracket.run->model ?: fault->trigger.model;
		fault->trigger.op = NULL;
		fault->trigger.in_model = false;
		ret = npuq_trigger(group, &fault->trigger);
	}
	if (!ret && fault->several_brackets &&
	    npuq_trigger_member(group, npuq_group_member(group), fault->trigger.error_code) < 0)
		npuq_log(NPUQ_LOG_WARNING, "%s", npuq_last_error());
	return ret;
}

int npuq_acl_record_fault(const struct npuq_acl_hook *hook, const struct aclrtExceptionInfo *info)
{
	const struct npuq_acl_calls *acl = &hook->calls;
	struct fault *fault;
	int ret = npuq_group_check(hook->group);

	if (ret)
		return ret;
	fault = calloc(1, sizeof(*fault));
	if (!fault)
		return npuq_fail_nomem();
	fault->hook = hook;
	fault->reader.read = read_device;
	fault->trigger = (struct npuq_trigger_opts){
		.struct_size = sizeof(fault->trigger),
		.error_code = acl->error_code ? acl->error_code(info) : 0,
		.task = { acl->stream_id(info), acl->task_id(info) },
		.device = acl->device_id(info),
		.tensors = fault->tensors,
		.device_reader = &fault->reader,
		.note = fault->note,
	};
	add_note(fault, "AscendCL reported a device fault%s\n",
		 acl->error_code ? "" : ", but this release does not tell the error code");
	look_up(fault);
	pthread_mutex_lock(&hook->group->runs_lock);
	ret = fire(fault);
	pthread_mutex_unlock(&hook->group->runs_lock);
	free(fault);
	/* An application may well abort next, before a thread could write the dump. */
	if (!ret && npuq_background_flush())
		npuq_log(NPUQ_LOG_WARNING, "%s", npuq_last_error());
	return ret;
}
