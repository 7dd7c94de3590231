// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Encoding the header of a dump file. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "dumpfile/container.pb-c.h"
#include "dumpfile/writer.h"
#include "tensor/types.h"

/* The messages that describe one tensor. */
struct tensor_messages {
	union {
		NpuqPb__Input input;
		NpuqPb__Output output;
		NpuqPb__Block block;
	};
	NpuqPb__Dims shape, original_shape, missing_shape;
	NpuqPb__Origin origin;
	NpuqPb__Mark mark;
	/* The type goes into the mark, and not into the tensor's own field. */
	bool hides_dtype;
};

/* protobuf-c's messages are not const, but packing only reads them. */
static char *text_field(const char *text)
{
	return (char *)(text ?: "");
}

static NpuqPb__Dims *encode_dims(NpuqPb__Dims *message, struct npuq_shape shape)
{
	npuq_pb__dims__init(message);
	message->dims = (int64_t *)shape.dims;
	message->n_dims = shape.rank;
	return message;
}

static NpuqPb__Dims *encode_shape(struct tensor_messages *messages,
				  const struct npuq_dump_tensor *from)
{
	static const int64_t zero;
	const struct npuq_shape empty = { &zero, 1 };

	return encode_dims(&messages->shape,
			   from->mark == NPUQ_DUMP_MISSING ? empty : from->tensor.shape);
}

static NpuqPb__Mark *encode_mark(struct tensor_messages *messages,
				 const struct npuq_dump_tensor *from)
{
	bool groups_unknown = from->tensor.groups == NPUQ_GROUPS_UNKNOWN;
	NpuqPb__Mark *mark = &messages->mark;

	if (from->mark == NPUQ_DUMP_INTACT && !from->of_model && !groups_unknown && !from->part &&
	    !messages->hides_dtype && !*text_field(from->name))
		return NULL;
	npuq_pb__mark__init(mark);
	mark->kind = from->mark;
	mark->of_model = from->of_model;
	mark->part = from->part;
	mark->part_of = from->part_of;
	mark->name = text_field(from->name);
	mark->groups_unknown = groups_unknown;
	if (messages->hides_dtype)
		mark->dtype = npuq_dtype_to_dump(from->tensor.dtype);
	if (from->mark == NPUQ_DUMP_MISSING) {
		mark->size = from->tensor.size;
		mark->shape = encode_dims(&messages->missing_shape, from->tensor.shape);
	}
	return mark;
}

static NpuqPb__Origin *encode_origin(NpuqPb__Origin *origin, const struct npuq_dump_tensor *from)
{
	bool has_format = from->tensor.original_shape.rank &&
			  from->tensor.original_format != NPUQ_FORMAT_RESERVED;

	if (!has_format && !*text_field(from->original_name))
		return NULL;
	npuq_pb__origin__init(origin);
	origin->name = text_field(from->original_name);
	origin->index = from->original_index;
	origin->dtype = from->original_dtype;
	origin->format = NPUQ_FORMAT_PRIMARY(from->tensor.original_format);
	return origin;
}

/* Inputs and outputs have these fields under the same names, but different numbers. */
#define ENCODE_BLOCK(message, messages, from)                                                  \
	do {                                                                                   \
		(message)->size = (from)->mark == NPUQ_DUMP_MISSING ? 0 : (from)->tensor.size; \
		(message)->arg_index = (from)->arg_index;                                      \
		(message)->mark = encode_mark(messages, from);                                 \
	} while (0)

#define ENCODE_TENSOR(message, messages, from)                                                   \
	do {                                                                                     \
		ENCODE_BLOCK(message, messages, from);                                           \
		if (!(messages)->hides_dtype)                                                    \
			(message)->dtype = npuq_dtype_to_dump((from)->tensor.dtype);             \
		(message)->format = NPUQ_FORMAT_PRIMARY((from)->tensor.format);                  \
		if ((from)->tensor.groups != NPUQ_GROUPS_UNKNOWN)                                \
			(message)->groups = npuq_tensor_groups(&(from)->tensor);                 \
		(message)->shape = encode_shape(messages, from);                                 \
		(message)->original_shape =                                                      \
			encode_dims(&(messages)->original_shape, (from)->tensor.original_shape); \
		(message)->origin = encode_origin(&(messages)->origin, from);                    \
		(message)->address = (from)->address;                                            \
		(message)->offset = (from)->offset;                                              \
	} while (0)

/* An empty tensor keeps its type in a data dump, as it does in CANN's. */
static bool hides_dtype(const struct npuq_dump_tensor *from, enum npuq_dump_naming naming)
{
	if (from->role > NPUQ_OUTPUT || from->tensor.dtype == NPUQ_DT_UNDEFINED)
		return false;
	return from->mark == NPUQ_DUMP_MISSING ||
	       (!from->tensor.size && naming != NPUQ_DUMP_NAME_DATA);
}

static void add_tensor(NpuqPb__Header *header, struct tensor_messages *messages,
		       const struct npuq_dump_tensor *from, enum npuq_dump_naming naming)
{
	messages->hides_dtype = hides_dtype(from, naming);
	switch (from->role) {
	case NPUQ_INPUT:
		npuq_pb__input__init(&messages->input);
		ENCODE_TENSOR(&messages->input, messages, from);
		messages->input.input_type = from->input_type;
		header->inputs[header->n_inputs++] = &messages->input;
		break;
	case NPUQ_OUTPUT:
		npuq_pb__output__init(&messages->output);
		ENCODE_TENSOR(&messages->output, messages, from);
		if (from->arg_index || from->offset)
			messages->output.argument_case = NPUQ_PB__OUTPUT__ARGUMENT_ARG_INDEX;
		header->outputs[header->n_outputs++] = &messages->output;
		break;
	case NPUQ_L1_BUFFER:
	case NPUQ_WORKSPACE:
		npuq_pb__block__init(&messages->block);
		ENCODE_BLOCK(&messages->block, messages, from);
		if (from->role == NPUQ_L1_BUFFER)
			header->buffers[header->n_buffers++] = &messages->block;
		else
			header->workspaces[header->n_workspaces++] = &messages->block;
		break;
	}
}

static int pack(const NpuqPb__Header *header, uint8_t **out, size_t *size)
{
	size_t length = npuq_pb__header__get_packed_size(header);
	uint64_t prefix = htole64(length);
	uint8_t *bytes;

	if (length > NPUQ_DUMP_MAX_HEADER)
		return npuq_fail(-E2BIG, "a dump's header may take %d bytes, not %zu",
				 NPUQ_DUMP_MAX_HEADER, length);
	bytes = malloc(sizeof(prefix) + length);
	if (!bytes)
		return npuq_fail_nomem();
	memcpy(bytes, &prefix, sizeof(prefix));
	*size = sizeof(prefix) + npuq_pb__header__pack(header, bytes + sizeof(prefix));
	*out = bytes;
	return 0;
}

int npuq_dump_encode_header(const struct npuq_dump *dump, enum npuq_dump_naming naming,
			    uint8_t **out, size_t *size)
{
	NpuqPb__Header header = NPUQ_PB__HEADER__INIT;
	size_t count = dump->tensor_count;
	struct tensor_messages *messages;
	NpuqPb__Attr *attrs;
	void **lists;
	int ret;

	for (size_t i = 0; i < count; i++)
		if (dump->tensors[i].role > NPUQ_L1_BUFFER ||
		    dump->tensors[i].mark > NPUQ_DUMP_MISSING)
			return npuq_fail(-EINVAL, "tensor %zu has an unknown role or mark", i);
	messages = calloc(count + 1, sizeof(*messages));
	attrs = calloc(dump->attr_count + 1, sizeof(*attrs));
	lists = calloc(4 * count + dump->attr_count + 1, sizeof(*lists));
	if (!messages || !attrs || !lists) {
		ret = npuq_fail_nomem();
		goto free_messages;
	}
	header.version = text_field("2.0");
	header.time_us = dump->time_us;
	header.op_name = text_field(dump->op_name);
	header.dfx_message = text_field(dump->dfx_message);
	if (naming == NPUQ_DUMP_NAME_EXCEPTION || naming == NPUQ_DUMP_NAME_CUSTOM) {
		header.stream_id = dump->stream_id;
		header.task_id = dump->task_id;
	}
	header.inputs = (NpuqPb__Input **)lists;
	header.outputs = (NpuqPb__Output **)(lists + count);
	header.buffers = (NpuqPb__Block **)(lists + 2 * count);
	header.workspaces = (NpuqPb__Block **)(lists + 3 * count);
	header.attrs = (NpuqPb__Attr **)(lists + 4 * count);
	for (size_t i = 0; i < count; i++)
		add_tensor(&header, &messages[i], &dump->tensors[i], naming);
	for (size_t i = 0; i < dump->attr_count; i++) {
		npuq_pb__attr__init(&attrs[i]);
		attrs[i].name = text_field(dump->attrs[i].name);
		attrs[i].value = text_field(dump->attrs[i].value);
		header.attrs[header.n_attrs++] = &attrs[i];
	}
	ret = pack(&header, out, size);
free_messages:
	free(lists);
	free(attrs);
	free(messages);
	return ret;
}
