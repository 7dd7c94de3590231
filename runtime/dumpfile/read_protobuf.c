// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Decoding the header of a dump of version 2, or the whole of a legacy one. */
#include <inttypes.h>

#include "common/protobuf.h"
#include "dumpfile/container.pb-c.h"
#include "dumpfile/reader.h"
#include "tensor/types.h"

/* Two bytes of header can ask for a whole message, so what they may take is capped. */
#define MAX_DECODED_BYTES (64 << 20)

static struct npuq_shape decode_dims(const NpuqPb__Dims *message)
{
	return message ? (struct npuq_shape){ message->dims, message->n_dims } :
			 (struct npuq_shape){};
}

static void decode_origin(struct npuq_dump_tensor *to, const NpuqPb__Origin *origin)
{
	if (!origin)
		return;
	to->original_name = origin->name;
	to->original_index = origin->index;
	to->original_dtype = origin->dtype;
	to->tensor.original_format = NPUQ_FORMAT_PRIMARY(origin->format);
}

/* A mark of a later release is taken as a reason for doubt. */
static void decode_mark(struct npuq_dump_tensor *to, const NpuqPb__Mark *mark)
{
	if (!mark)
		return;
	to->of_model = mark->of_model;
	to->part = mark->part;
	to->part_of = mark->part_of;
	to->name = mark->name;
	if (mark->groups_unknown)
		to->tensor.groups = NPUQ_GROUPS_UNKNOWN;
	if (mark->kind == NPUQ_DUMP_INTACT)
		return;
	to->mark = mark->kind == NPUQ_DUMP_MISSING ? NPUQ_DUMP_MISSING : NPUQ_DUMP_MAY_HAVE_CHANGED;
	if (to->mark == NPUQ_DUMP_MISSING) {
		to->tensor.data = NULL;
		to->tensor.size = mark->size;
		to->tensor.shape = decode_dims(mark->shape);
	}
}

/* Inputs and outputs have these fields under the same names, but different numbers. */
#define DECODE_BLOCK(to, message, legacy)                                             \
	do {                                                                          \
		(to)->tensor.data = (message)->data.data;                             \
		(to)->tensor.size = (legacy) ? (message)->data.len : (message)->size; \
		(to)->arg_index = (message)->arg_index;                               \
		decode_mark(to, (message)->mark);                                     \
	} while (0)

static uint32_t stored_dtype(uint32_t dtype, const NpuqPb__Mark *mark)
{
	return dtype || !mark ? dtype : mark->dtype;
}

/* A brief dump records neither type nor format, and 0 would read as NCHW. */
#define DECODE_TENSOR(to, message, legacy)                                                        \
	do {                                                                                      \
		uint32_t dtype = stored_dtype((message)->dtype, (message)->mark);                 \
                                                                                                  \
		(to)->tensor.dtype = npuq_dtype_from_dump(dtype);                                 \
		if (dtype || (message)->format)                                                   \
			(to)->tensor.format = NPUQ_FORMAT_PRIMARY((message)->format);             \
		(to)->tensor.groups = (message)->groups ?: NPUQ_FORMAT_GROUPS((message)->format); \
		(to)->tensor.shape = decode_dims((message)->shape);                               \
		(to)->tensor.original_shape = decode_dims((message)->original_shape);             \
		(to)->address = (message)->address;                                               \
		(to)->offset = (message)->offset;                                                 \
		decode_origin(to, (message)->origin);                                             \
		DECODE_BLOCK(to, message, legacy);                                                \
	} while (0)

static void add_blocks(struct npuq_reader *reader, enum npuq_role role,
		       NpuqPb__Block *const *blocks, size_t count, bool legacy)
{
	for (size_t i = 0; i < count; i++) {
		struct npuq_dump_tensor *to = npuq_reader_add(reader, role);

		DECODE_BLOCK(to, blocks[i], legacy);
	}
}

static void add_tensors(struct npuq_reader *reader, const NpuqPb__Header *header, bool legacy,
			bool exception)
{
	for (size_t i = 0; i < header->n_inputs; i++) {
		struct npuq_dump_tensor *to = npuq_reader_add(reader, NPUQ_INPUT);

		DECODE_TENSOR(to, header->inputs[i], legacy);
		to->input_type = header->inputs[i]->input_type;
		exception |= to->input_type != 0;
	}
	for (size_t i = 0; i < header->n_outputs; i++) {
		struct npuq_dump_tensor *to = npuq_reader_add(reader, NPUQ_OUTPUT);

		DECODE_TENSOR(to, header->outputs[i], legacy);
		if (exception && !header->outputs[i]->argument_case && to->offset <= UINT32_MAX) {
			to->arg_index = to->offset;
			to->offset = 0;
		}
	}
	add_blocks(reader, NPUQ_L1_BUFFER, header->buffers, header->n_buffers, legacy);
	add_blocks(reader, NPUQ_WORKSPACE, header->workspaces, header->n_workspaces, legacy);
}

static int add_attrs(struct npuq_reader *reader, const NpuqPb__Header *header)
{
	struct npuq_dump_attr *attrs =
		npuq_arena_alloc(&reader->arena, header->n_attrs, sizeof(*attrs));

	if (!attrs)
		return npuq_fail_nomem();
	for (size_t i = 0; i < header->n_attrs; i++)
		attrs[i] =
			(struct npuq_dump_attr){ header->attrs[i]->name, header->attrs[i]->value };
	reader->dump.attrs = attrs;
	reader->dump.attr_count = header->n_attrs;
	return 0;
}

int npuq_read_protobuf(struct npuq_reader *reader, struct npuq_bytes bytes, bool legacy,
		       const struct npuq_name_fields *name)
{
	const NpuqPb__Header *header;
	ProtobufCMessage *message;
	size_t count;
	int ret;

	ret = npuq_protobuf_unpack(&reader->arena, bytes.size + MAX_DECODED_BYTES,
				   &npuq_pb__header__descriptor, bytes, &message);
	if (ret == -ENOMEM)
		return ret;
	if (ret == -E2BIG)
		return npuq_damaged("its header has more entries than fit in %d MiB",
				    MAX_DECODED_BYTES >> 20);
	if (ret)
		return npuq_damaged(
			legacy ? "not a dump, or a legacy one that is damaged or cut short" :
				 "damaged: its header does not decode");
	header = (NpuqPb__Header *)message;
	count = header->n_inputs + header->n_outputs + header->n_buffers + header->n_workspaces;
	if (!count && (legacy || !*header->version))
		return npuq_damaged("not a dump: it describes no tensors");
	if (npuq_reader_reserve(reader, count) || add_attrs(reader, header))
		return npuq_fail_nomem();
	reader->dump.op_name = header->op_name;
	reader->dump.stream_id = header->stream_id;
	reader->dump.task_id = header->task_id;
	reader->dump.time_us = header->time_us;
	reader->dump.dfx_message = header->dfx_message;
	add_tensors(reader, header, legacy, name->exception || *header->dfx_message);
	return 0;
}
