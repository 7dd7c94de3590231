// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The short way to describe an operator: a name, a type and tensor descriptions. */
#include <stdlib.h>

#include "common/error.h"
#include "common/text.h"
#include "model/dbg.h"
#include "model/size.h"

static int describe(const struct npuq_tensor_desc *desc, struct npuq_dbg_tensor *tensor)
{
	const struct npuq_shape shape = { desc->shape.dims, desc->shape.rank };
	enum npuq_format format = NPUQ_FORMAT_PRIMARY(desc->format);

	if (shape.rank > NPUQ_MAX_RANK)
		return npuq_fail(-EINVAL, "rank %zu is above %d", shape.rank, NPUQ_MAX_RANK);
	*tensor = (struct npuq_dbg_tensor){
		.dtype = desc->dtype,
		.format = format,
		.shape = shape,
		.address_type = NPUQ_ADDRESS_WORK,
		.original.output_index = -1,
		.original.dtype = desc->dtype,
		.original.format = format,
		.original.shape = shape,
	};
	return npuq_dbg_tensor_size(desc->dtype, format, shape, &tensor->size);
}

static int describe_all(const struct npuq_tensor_desc *descs, size_t count, struct npuq_text name,
			const char *side, struct npuq_dbg_tensor *tensors)
{
	for (size_t i = 0; i < count; i++) {
		int ret = describe(&descs[i], &tensors[i]);

		if (ret)
			return npuq_fail(ret, "operator '%.*s': %s %zu: %s", TEXT_ARGS(name), side,
					 i, npuq_last_error());
	}
	return 0;
}

int npuq_dbg_builder_add_kernel(struct npuq_dbg_builder *builder, const char *name,
				const char *type, const struct npuq_tensor_desc *inputs,
				size_t input_count, const struct npuq_tensor_desc *outputs,
				size_t output_count)
{
	struct npuq_dbg_tensor *tensors = calloc(input_count + output_count + 1, sizeof(*tensors));
	struct npuq_dbg_memory memory;
	struct npuq_dbg_op op = {
		.name = text_of(name),
		.type = text_of(type),
		.task_id = npuq_dbg_builder_count(builder),
		.block_dim = 1,
		.input_count = input_count,
		.output_count = output_count,
		.memory = &memory,
		.memory_count = 1,
	};
	int ret;

	if (!tensors)
		return npuq_dbg_builder_note(builder, npuq_fail_nomem());
	op.inputs = tensors;
	op.outputs = tensors + input_count;
	ret = describe_all(inputs, input_count, op.name, "input", tensors);
	if (!ret)
		ret = describe_all(outputs, output_count, op.name, "output", tensors + input_count);
	memory = npuq_dbg_plain_memory(&op);
	if (!ret)
		ret = npuq_dbg_builder_add(builder, &op);
	free(tensors);
	return npuq_dbg_builder_note(builder, ret);
}
