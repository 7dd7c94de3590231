// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dbg/workload.h"

#define MAX_INPUTS 3

/* What one description points to. */
struct op_parts {
	char name[56];
	struct npuq_text original_names[2];
	int64_t shape[5], original_shape[4];
	struct npuq_dbg_memory memory;
	struct npuq_dbg_tensor tensors[];
};

void must(int ret)
{
	if (ret)
		errx(1, "%s", npuq_last_error());
}

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		err(1, "calloc");
	return memory;
}

static void make_op(struct npuq_dbg_op *op, uint32_t index)
{
	static const char *const types[] = { "Conv2D", "TransData", "Add", "StridedSliceD",
					     "Cast" };
	uint32_t mixed = index * 2654435761U >> 8, inputs = 1 + mixed % MAX_INPUTS;
	struct op_parts *parts =
		allocate(1, sizeof(*parts) + (inputs + 1) * sizeof(parts->tensors[0]));
	const char *type = types[mixed % 5];
	int64_t side = 7 << mixed % 4, blocks = 1 + mixed % 31;
	uint64_t size = 32 * blocks * side * side;
	size_t length = snprintf(parts->name, sizeof(parts->name), "/backbone/layer.%u/%s_fused",
				 index, type);

	memcpy(parts->shape, (int64_t[]){ 1, blocks, side, side, 16 }, sizeof(parts->shape));
	memcpy(parts->original_shape, (int64_t[]){ 1, 16 * blocks, side, side },
	       sizeof(parts->original_shape));
	parts->original_names[0] = (struct npuq_text){ parts->name, length - strlen("_fused") };
	parts->original_names[1] = (struct npuq_text){ parts->name + 1, length - 1 };
	parts->memory =
		(struct npuq_dbg_memory){ inputs * size, size, .total = (inputs + 1) * size };
	for (uint32_t i = 0; i <= inputs; i++)
		parts->tensors[i] = (struct npuq_dbg_tensor){
			.dtype = NPUQ_DT_FLOAT16,
			.format = NPUQ_FORMAT_NC1HWC0,
			.shape = { parts->shape, 5 },
			.size = size,
			.address_type = NPUQ_ADDRESS_WORK,
			.address = (uint64_t)(mixed % 65536 + i) * 512,
			.original.shape = { parts->original_shape, 4 },
		};
	parts->tensors[inputs].original.name = parts->original_names[0];
	*op = (struct npuq_dbg_op){
		.name = { parts->name, length },
		.type = { type, strlen(type) },
		.task_id = index,
		.block_dim = 1 + mixed % 32,
		.original_names = parts->original_names,
		.original_name_count = 1 + mixed / 7 % 2,
		.inputs = parts->tensors,
		.input_count = inputs,
		.outputs = parts->tensors + inputs,
		.output_count = 1,
		.memory = &parts->memory,
		.memory_count = 1,
	};
}

struct npuq_dbg_op *make_ops(size_t count)
{
	struct npuq_dbg_op *ops = allocate(count, sizeof(*ops));

	for (size_t i = 0; i < count; i++)
		make_op(&ops[i], i);
	return ops;
}

/* What one message points to, kept together as a description's parts are. */
struct peer_parts {
	Peer__Op op;
	Peer__Memory memory;
	ProtobufCBinaryData original_names[2];
	Peer__Tensor *pointers[MAX_INPUTS + 1];
	Peer__Tensor tensors[];
};

static ProtobufCBinaryData binary(struct npuq_text text)
{
	return (ProtobufCBinaryData){ text.length, (uint8_t *)text.data };
}

static void copy_tensor(Peer__Tensor *to, const struct npuq_dbg_tensor *from)
{
	peer__tensor__init(to);
	to->dtype = from->dtype;
	to->format = from->format;
	to->address_type = from->address_type;
	to->address = from->address;
	to->size = from->size;
	to->shape = (int64_t *)from->shape.dims;
	to->n_shape = from->shape.rank;
	to->original_shape = (int64_t *)from->original.shape.dims;
	to->n_original_shape = from->original.shape.rank;
	to->original_name = binary(from->original.name);
}

static Peer__Op *copy_op(const struct npuq_dbg_op *from)
{
	size_t inputs = from->input_count;
	struct peer_parts *parts =
		allocate(1, sizeof(*parts) + (inputs + 1) * sizeof(Peer__Tensor));
	Peer__Op *op = &parts->op;

	for (size_t i = 0; i <= inputs; i++) {
		parts->pointers[i] = &parts->tensors[i];
		copy_tensor(&parts->tensors[i], i < inputs ? &from->inputs[i] : from->outputs);
	}
	for (size_t i = 0; i < from->original_name_count; i++)
		parts->original_names[i] = binary(from->original_names[i]);
	peer__memory__init(&parts->memory);
	parts->memory.input = from->memory->input;
	parts->memory.output = from->memory->output;
	parts->memory.total = from->memory->total;
	peer__op__init(op);
	op->task_id = from->task_id;
	op->block_dim = from->block_dim;
	op->name = binary(from->name);
	op->type = binary(from->type);
	op->original_names = parts->original_names;
	op->n_original_names = from->original_name_count;
	op->inputs = parts->pointers;
	op->n_inputs = inputs;
	op->outputs = parts->pointers + inputs;
	op->n_outputs = 1;
	op->memory = &parts->memory;
	return op;
}

Peer__Table *make_table(const struct npuq_dbg_op *ops, size_t count)
{
	Peer__Table *table = allocate(1, sizeof(*table));

	peer__table__init(table);
	table->name = binary(NPUQ_TEXT("bench"));
	table->ops = allocate(count, sizeof(Peer__Op *));
	table->n_ops = count;
	for (size_t i = 0; i < count; i++)
		table->ops[i] = copy_op(&ops[i]);
	return table;
}

uint64_t digest_op(const struct npuq_dbg_op *op)
{
	uint64_t sum = op->name.length + op->original_name_count + op->memory->total +
		       op->outputs->original.name.length + op->outputs->shape.dims[1];

	for (size_t i = 0; i < op->input_count; i++)
		sum += op->inputs[i].address + op->inputs[i].original.shape.dims[3];
	return sum * (op->task_id + 1);
}

uint64_t digest_table(const Peer__Table *table)
{
	uint64_t digest = 0;

	for (size_t at = 0; at < table->n_ops; at++) {
		const Peer__Op *op = table->ops[at];
		uint64_t sum = op->name.len + op->n_original_names + op->memory->total +
			       op->outputs[0]->original_name.len + op->outputs[0]->shape[1];

		for (size_t i = 0; i < op->n_inputs; i++)
			sum += op->inputs[i]->address + op->inputs[i]->original_shape[3];
		digest += sum * (op->task_id + 1);
	}
	return digest;
}
