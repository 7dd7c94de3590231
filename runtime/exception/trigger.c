// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdio.h>
#include <stdlib.h>

#include <npuq/trigger.h>

#include "collect/background.h"
#include "common/error.h"
#include "core/evidence.h"
#include "exception/run.h"
#include "queue/flow.h"
#include "queue/mbuf.h"

/* A program's own trigger, on its way to the back end. */
struct firing {
	struct npuq_group *group;
	struct npuq_device_reader *device_reader;
	bool lacked_room;
	struct npuq_ioc_trigger request;
	struct npuq_ioc_tensor tensors[NPUQ_MAX_TENSORS];
};

/* Only this process can read its device, so it takes that snapshot itself. */
static void snapshot_device(struct firing *firing, uint64_t address, struct npuq_ioc_tensor *tensor)
{
	struct npuq_device_reader *reader = firing->device_reader;
	struct npuq_shm *shm = npuq_shm_of(firing->group);
	struct npuq_shm_mbuf *copy;

	if (!reader)
		return;
	if (npuq_patiently(shm, npuq_shm_alloc_in(shm, NPUQ_HEAP_EVIDENCE, NPUQ_HELD, tensor->size,
						  &copy))) {
		firing->lacked_room = true;
		return;
	}
	if (reader->read(reader, address, npuq_data_of(shm, copy), tensor->size)) {
		npuq_shm_free(shm, NULL, copy);
		return;
	}
	tensor->source = NPUQ_SOURCE_SNAPSHOT;
	tensor->handle = npuq_shm_handle(shm, copy);
}

static struct npuq_ioc_tensor *add_operand(struct firing *firing,
					   const struct npuq_shm_operand *operand)
{
	struct npuq_ioc_tensor *tensor = &firing->tensors[firing->request.tensor_count++];

	tensor->role = operand->role;
	tensor->size = operand->size;
	if (operand->place == NPUQ_ON_DEVICE) {
		snapshot_device(firing, operand->offset, tensor);
	} else if (operand->handle || operand->offset) {
		tensor->source = operand->handle ? NPUQ_SOURCE_MBUF : NPUQ_SOURCE_ADDRESS;
		tensor->handle = operand->handle;
		tensor->offset = operand->offset;
	}
	return tensor;
}

static int add_tensor(struct firing *firing, const struct npuq_trigger_tensor *given)
{
	struct npuq_record_desc device, original;
	struct npuq_shm_operand operand;
	struct npuq_ioc_tensor *tensor;
	struct npuq_shm_mbuf *mbuf;
	uint64_t size;
	int ret;

	if (firing->request.tensor_count == NPUQ_MAX_TENSORS)
		return npuq_fail(-E2BIG, "a record has at most %d tensors", NPUQ_MAX_TENSORS);
	ret = npuq_desc_for_record(given->original, &original, &size);
	if (!ret)
		ret = npuq_desc_for_record(given->desc, &device, &size);
	if (!ret)
		ret = npuq_operand_place(firing->group, &given->operand, &operand, &mbuf);
	if (ret)
		return ret;
	if (!mbuf && !operand.size)
		operand.size = size;
	if (size > operand.size)
		return npuq_fail(-EMSGSIZE, "its description needs more than its %llu bytes",
				 operand.size);
	tensor = add_operand(firing, &operand);
	tensor->device = device;
	tensor->original = original;
	return 0;
}

static int set_text(char *to, size_t size, const char *text)
{
	size_t length = text ? strnlen(text, size) : 0;

	if (length == size)
		return npuq_fail(-ENAMETOOLONG, "'%.32s...' is longer than %zu bytes", text,
				 size - 1);
	if (length)
		memcpy(to, text, length);
	return 0;
}

static void set_note(struct firing *firing, const char *note)
{
	snprintf(
		firing->request.note, NPUQ_NOTE_SIZE, "%s%s",
		firing->lacked_room ?
			"the group had no room to copy a tensor from the device; collect its records, or raise its --size\n" :
			"",
		note ?: "");
}

static void add_long_note(struct firing *firing, const char *note)
{
	const struct npuq_shm_operand text = { .offset = (uintptr_t)note,
					       .size = strlen(note) + 1,
					       .role = NPUQ_WORKSPACE,
					       .place = NPUQ_IN_PROCESS };

	if (text.size <= NPUQ_NOTE_SIZE || firing->request.tensor_count == NPUQ_MAX_TENSORS)
		return;
	add_operand(firing, &text)->device =
		(struct npuq_record_desc){ true, NPUQ_DT_STRING, NPUQ_FORMAT_ND };
	if (firing->request.flags & NPUQ_TRIGGER_IN_MODEL)
		firing->request.op_tensor_count++;
}

static int prepare(struct firing *firing, const struct npuq_trigger_opts *opts)
{
	struct npuq_run *run = opts->op ? opts->op->run : opts->run;
	struct npuq_ioc_trigger *request = &firing->request;
	struct npuq_shm_op *slot = NULL;
	int ret;

	ret = set_text(request->op_name, sizeof(request->op_name), opts->task.name);
	if (!ret)
		ret = set_text(request->op_type, sizeof(request->op_type), opts->op_type);
	if (!ret && opts->op)
		ret = npuq_op_find(opts->op, &slot);
	if (ret)
		return ret;
	if ((run && run->group != firing->group) ||
	    (opts->model && opts->model->group != firing->group))
		return npuq_fail(-EXDEV, "the run or model belongs to another group or member");
	if (opts->in_model && (!slot || slot->op_index != NPUQ_OP_WHOLE_MODEL))
		return npuq_fail(-EINVAL, "in_model needs an open bracket around a whole model");
	firing->device_reader = opts->device_reader ?: (run ? run->device_reader : NULL);
	request->error_code = opts->error_code;
	request->device = opts->device;
	request->stream = opts->task.stream;
	request->task = opts->task.task;
	request->run = run ? run->entry - npuq_shm_of(run->group)->header->runs + 1 : 0;
	request->op_serial = slot ? opts->op->serial : 0;
	request->model =
		opts->model ? npuq_shm_handle(npuq_shm_of(firing->group), opts->model->mbuf) : 0;
	request->flags = (opts->in_model ? NPUQ_TRIGGER_IN_MODEL : 0) |
			 (opts->exception ? NPUQ_TRIGGER_EXCEPTION : 0) |
			 (opts->device_fault ? NPUQ_TRIGGER_DEVICE : 0) |
			 (run && run->queued ? NPUQ_TRIGGER_QUEUED : 0);
	request->op_tensor_count = opts->in_model ? opts->tensor_count : 0;

	for (uint32_t i = 0; slot && i < npuq_op_given_count(slot); i++)
		npuq_describe_operand(slot, i, &add_operand(firing, &slot->operands[i])->device);
	for (unsigned int i = 0; i < opts->tensor_count; i++) {
		ret = add_tensor(firing, &opts->tensors[i]);
		if (ret)
			return npuq_fail(ret, "tensor %u: %s", i, npuq_last_error());
	}
	set_note(firing, opts->note);
	if (opts->exception && opts->note)
		add_long_note(firing, opts->note);
	return 0;
}

static int fire(struct npuq_group *group, struct npuq_ioc_trigger *request,
		struct npuq_ioc_tensor *tensors)
{
	int ret = group->membership.backend->trigger(&group->membership, request, tensors);

	if (ret == -ESRCH)
		return npuq_fail(ret, "group '%s' has no member %u", group->name, request->member);
	if (ret == -ENOSPC)
		return npuq_fail(ret, "group '%s' has %d records pending; collect them",
				 group->name, NPUQ_MAX_RECORDS);
	return ret < 0 ? npuq_group_fail(group, ret, "fire a trigger") : ret;
}

int npuq_trigger(struct npuq_group *group, const struct npuq_trigger_opts *opts)
{
	struct npuq_shm_mbuf *snapshots[NPUQ_MAX_TENSORS];
	struct npuq_shm *shm = npuq_shm_of(group);
	struct npuq_trigger_opts ours = {};
	struct firing *firing;
	size_t count = 0;
	int ret = npuq_group_check(group);

	if (!ret)
		ret = npuq_copy_opts(&ours, offsetof(typeof(ours), reserved), opts);
	if (ret)
		return ret;
	firing = calloc(1, sizeof(*firing));
	if (!firing)
		return npuq_fail_nomem();
	firing->group = group;
	ret = prepare(firing, &ours);
	for (uint32_t i = 0; i < firing->request.tensor_count; i++)
		if (firing->tensors[i].source == NPUQ_SOURCE_SNAPSHOT)
			snapshots[count++] =
				npuq_shm_mbuf(shm, npuq_handle_index(firing->tensors[i].handle));
	if (!ret)
		ret = fire(group, &firing->request, firing->tensors);
	while (count)
		npuq_shm_free(shm, NULL, snapshots[--count]);
	free(firing);
	if (ret < 0)
		return ret;
	/* The record is safe whether or not this process can write it. */
	if (npuq_background_start(group))
		npuq_log(NPUQ_LOG_WARNING, "%s", npuq_last_error());
	return 0;
}

int npuq_trigger_member(struct npuq_group *group, uint32_t member, uint32_t error_code)
{
	struct npuq_ioc_trigger request = { .member = member, .error_code = error_code };

	if (!member)
		return npuq_fail(-ESRCH, "no member has the id 0");
	return group->open ? fire(group, &request, NULL) : npuq_group_closed(group);
}

static int change_stream(struct npuq_group *group, struct npuq_ioc_stream request)
{
	int ret = npuq_group_check(group);

	if (ret)
		return ret;
	ret = group->membership.backend->stream(&group->membership, &request);
	if (ret == -EBUSY || ret == -ENOENT)
		return npuq_fail(ret, "stream %u of device %u is %s", request.stream,
				 request.device,
				 ret == -EBUSY ? "another member's" : "not this member's");
	return ret ? npuq_group_fail(group, ret, "register a stream") : 0;
}

int npuq_stream_register(struct npuq_group *group, uint32_t device, uint32_t stream)
{
	return change_stream(group, (struct npuq_ioc_stream){ device, stream });
}

int npuq_stream_unregister(struct npuq_group *group, uint32_t device, uint32_t stream)
{
	return change_stream(group,
			     (struct npuq_ioc_stream){ device, stream, NPUQ_STREAM_UNREGISTER });
}
