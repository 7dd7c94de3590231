// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* From what AscendCL tells of a fault to a trigger. */
#include <stdarg.h>
#include <stdlib.h>

#include <npuq/trigger.h>

#include "acl/codes.h"
#include "acl/fault.h"
#include "collect/background.h"
#include "common/error.h"
#include "common/parallel.h"
#include "dumpfile/reader.h"
#include "exception/run.h"

/* The lookup fails outright for a name that does not fit, and fused names grow long. */
#define NAME_SIZE 65536
/* The stream and task of an event that is the whole device's. */
#define NO_ID UINT32_MAX

struct fault {
	const struct npuq_acl_hook *hook;
	struct npuq_trigger_opts trigger;
	struct npuq_device_reader reader;
	/* The whole models that it may have happened in. */
	struct npuq_op brackets[NPUQ_MAX_RUNS];
	unsigned int bracket_count;
	bool copy_failed;
	bool tensors_left_out;
	struct npuq_trigger_tensor tensors[NPUQ_MAX_TENSORS];
	/* Those whose type and shape do not tell their size. */
	bool unsized[NPUQ_MAX_TENSORS];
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

/*
 * AscendCL's own size is only a bound: it takes a whole byte for a narrower element, and 8 for any
 * type that it does not know.
 */
static bool read_size(const struct npuq_acl_calls *acl, const struct aclTensorDesc *from,
		      uint64_t *out)
{
	int64_t elements = 1, dim;
	uint64_t size;

	for (size_t i = 0; i < acl->rank(from); i++)
		if (acl->dim(from, i, &dim) || dim < 0 ||
		    __builtin_mul_overflow(elements, dim, &elements))
			return false;
	if (npuq_tensor_size(acl->dtype(from), &elements, 1, &size) || size > acl->size(from))
		return false;
	*out = size;
	return true;
}

/* False for a description that is incomplete. The model's may serve. */
static bool read_desc(const struct npuq_acl_calls *acl, const struct aclTensorDesc *from,
		      struct npuq_tensor_desc *to)
{
	int format = acl->format(from);
	size_t rank = acl->rank(from);

	if (format < 0 || rank > NPUQ_MAX_RANK)
		return false;
	*to = (struct npuq_tensor_desc){ acl->dtype(from), format, { rank } };
	for (size_t i = 0; i < rank; i++)
		if (acl->dim(from, i, &to->shape.dims[i]))
			return false;
	return true;
}

static void take_tensors(struct fault *fault, enum npuq_role role, struct aclTensorDesc *descs,
			 size_t count)
{
	const struct npuq_acl_calls *acl = &fault->hook->calls;
	size_t room = NPUQ_MAX_TENSORS - fault->trigger.tensor_count;

	fault->tensors_left_out |= count > room;
	for (size_t i = 0; i < npuq_min(count, room); i++) {
		const struct aclTensorDesc *from = acl->desc_at(descs, i);
		unsigned int index = fault->trigger.tensor_count++;
		struct npuq_trigger_tensor *to = &fault->tensors[index];

		to->operand.role = role;
		if (!from)
			continue;
		to->operand.device_address = (uintptr_t)acl->address(from);
		fault->unsized[index] = !read_size(acl, from, &to->operand.size);
		if (!fault->unsized[index] && read_desc(acl, from, &fault->descs[index]))
			to->desc = &fault->descs[index];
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

/* What @model says of the operator, which the caller frees. Or null. */
static struct npuq_dbg_op *read_op(const struct fault *fault, const struct npuq_model *model)
{
	struct npuq_dbg_op *op;
	uint32_t index;

	if (!model || !npuq_dbg_find_name(model->info.dbg, fault->name, &index, 1) ||
	    npuq_dbg_op_read(model->info.dbg, index, &op))
		return NULL;
	return op;
}

/* What @op says of the fault's tensor @index, or null. */
static const struct npuq_dbg_tensor *known_tensor(const struct fault *fault,
						  const struct npuq_dbg_op *op, unsigned int index)
{
	enum npuq_role role = fault->tensors[index].operand.role;
	size_t place = 0;

	for (unsigned int i = 0; i < index; i++)
		place += fault->tensors[i].operand.role == role;
	if (role == NPUQ_INPUT)
		return place < op->input_count ? &op->inputs[place] : NULL;
	return place < op->output_count ? &op->outputs[place] : NULL;
}

/* How many of the operator's tensors @model agrees on; 1 if it has the name and lists none. */
static unsigned int likeness(const struct fault *fault, const struct npuq_model *model)
{
	struct npuq_dbg_op *op = read_op(fault, model);
	unsigned int score = op && !op->input_count && !op->output_count;

	for (unsigned int i = 0; op && i < fault->trigger.tensor_count; i++) {
		const struct npuq_dbg_tensor *known = known_tensor(fault, op, i);

		score += known && agrees(fault->tensors[i].desc, known);
	}
	npuq_dbg_op_free(op);
	return score;
}

/* A tensor whose size not even @model tells is left missing, since a guess may reach past its end. */
static void settle_sizes(struct fault *fault, const struct npuq_model *model)
{
	struct npuq_dbg_op *op = read_op(fault, model);
	bool any_unknown = false;

	for (unsigned int i = 0; i < fault->trigger.tensor_count; i++) {
		const struct npuq_dbg_tensor *known = op ? known_tensor(fault, op, i) : NULL;

		if (!fault->unsized[i])
			continue;
		if (known && known->size) {
			fault->tensors[i].operand.size = known->size;
		} else {
			fault->tensors[i].operand.device_address = 0;
			any_unknown = true;
		}
	}
	npuq_dbg_op_free(op);
	if (any_unknown)
		add_note(fault, "a tensor is missing: its type and shape do not tell its size\n");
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

/* Lists the runs that could be the fault's. With the runs locked. */
static void find_brackets(struct fault *fault, const uint32_t *stream)
{
	for (struct npuq_run *run = fault->hook->group->runs; run; run = run->next) {
		struct npuq_op bracket = oldest_bracket(run, stream);

		if (!bracket.run || run->entry->device != fault->trigger.device ||
		    (fault->trigger.task.name && run->model && !likeness(fault, run->model)))
			continue;
		fault->brackets[fault->bracket_count++] = bracket;
	}
}

/* A model has streams of its own, which the application may not know, so any stream may do. */
static void find_bracket(struct fault *fault)
{
	find_brackets(fault, &fault->trigger.task.stream);
	if (!fault->bracket_count)
		find_brackets(fault, NULL);
	fault->trigger.in_model = fault->bracket_count == 1;
	fault->trigger.op = fault->trigger.in_model ? fault->brackets : NULL;
	if (fault->bracket_count > 1)
		add_note(
			fault,
			"%u models were running; the inputs of each are in the records that follow\n",
			fault->bracket_count);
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

static void record_each_bracket(struct fault *fault)
{
	struct npuq_trigger_opts trigger = fault->trigger;

	trigger.task.name = NULL;
	trigger.tensor_count = 0;
	trigger.model = NULL;
	trigger.in_model = true;
	for (unsigned int i = 0; i < fault->bracket_count; i++) {
		snprintf(
			fault->note, sizeof(fault->note),
			"one of the %u models that were running; the ids are the fault's, which may be in another\n",
			fault->bracket_count);
		trigger.op = &fault->brackets[i];
		if (npuq_trigger(fault->hook->group, &trigger))
			npuq_log(NPUQ_LOG_WARNING, "a model's inputs have no record: %s",
				 npuq_last_error());
	}
}

static int fire(struct fault *fault)
{
	struct npuq_group *group = fault->hook->group;
	int ret;

	find_bracket(fault);
	if (fault->trigger.op)
		fault->trigger.model = fault->trigger.op->run->model;
	if (!fault->trigger.model)
		find_model(fault);
	settle_sizes(fault, fault->trigger.model);
	leave_room_for_bracket(fault);
	ret = npuq_trigger(group, &fault->trigger);
	/* Another thread may end the bracket at any moment. */
	if (ret && ret != -ENOSPC && fault->trigger.op) {
		add_note(fault, "the model's tensors are missing: %s\n", npuq_last_error());
		fault->trigger.op = NULL;
		fault->trigger.in_model = false;
		ret = npuq_trigger(group, &fault->trigger);
	}
	if (!ret && fault->bracket_count > 1)
		record_each_bracket(fault);
	return ret;
}

static void log_no_record(void)
{
	npuq_log(NPUQ_LOG_WARNING, "a device fault has no record: %s", npuq_last_error());
}

static void record(struct fault *fault)
{
	struct npuq_group *group = fault->hook->group;
	int ret;

	look_up(fault);
	pthread_mutex_lock(&group->runs_lock);
	ret = fire(fault);
	pthread_mutex_unlock(&group->runs_lock);
	if (ret)
		log_no_record();
	/* An application may well abort next, before a thread could write the dump. */
	else if (npuq_background_flush())
		npuq_log(NPUQ_LOG_WARNING, "%s", npuq_last_error());
}

static void *record_with_device_set(void *argument)
{
	struct fault *fault = argument;
	const struct npuq_acl_calls *acl = &fault->hook->calls;
	int32_t device = (int32_t)fault->trigger.device;
	int status = acl->set_device(device);

	if (status)
		add_note(fault, "aclrtSetDevice() gave status %d\n", status);
	record(fault);
	if (!status)
		acl->reset_device(device);
	return NULL;
}

/* Copying needs a context. A thread that has none is the runtime's, and not ours to give one. */
static void record_in_context(struct fault *fault)
{
	struct aclrtContext *context = NULL;
	pthread_t thread;

	if ((fault->hook->calls.context(&context) || !context) &&
	    !npuq_start_thread(&thread, record_with_device_set, fault))
		pthread_join(thread, NULL);
	else
		record(fault);
}

/* An overflow may come with every operator, so each code is told once. */
static void log_notice(struct npuq_acl_hook *hook, uint32_t device, uint32_t number)
{
	const struct npuq_acl_code *code = npuq_acl_code(number);

	if (!(hook->noticed & npuq_acl_code_bit(code)))
		npuq_log(
			NPUQ_LOG_WARNING,
			"device %u reported error %u (%s), which is no operator's fault and gets no record",
			device, number, code->meaning);
	hook->noticed |= npuq_acl_code_bit(code);
}

void npuq_acl_handle_exception(struct npuq_acl_hook *hook, const struct aclrtExceptionInfo *info)
{
	const struct npuq_acl_calls *acl = &hook->calls;
	struct npuq_task task = { acl->stream_id(info), acl->task_id(info) };
	uint32_t number = acl->error_code ? acl->error_code(info) : 0;
	const struct npuq_acl_code *code = npuq_acl_code(number);
	struct fault *fault;
	int ret;

	if (code->is_notice || (task.stream == NO_ID && task.task == NO_ID)) {
		log_notice(hook, acl->device_id(info), number);
		return;
	}
	fault = calloc(1, sizeof(*fault));
	ret = fault ? npuq_group_check(hook->group) : npuq_fail_nomem();
	if (ret) {
		log_no_record();
		free(fault);
		return;
	}
	fault->hook = hook;
	fault->reader.read = read_device;
	fault->trigger = (struct npuq_trigger_opts){
		.struct_size = sizeof(fault->trigger),
		.error_code = number,
		.task = task,
		.device = acl->device_id(info),
		.tensors = fault->tensors,
		.device_reader = &fault->reader,
		.note = fault->note,
		.device_fault = true,
	};
	if (acl->error_code)
		add_note(fault, "AscendCL error %u: %s\n", number, code->meaning);
	else
		add_note(fault, "this release of AscendCL does not tell the error code\n");
	record_in_context(fault);
	free(fault);
}
