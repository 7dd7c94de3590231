// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>

#include "common/error.h"
#include "model/size.h"

#define STRING_HEAD_BITS 128

static bool has_known_size(unsigned int primary_format)
{
	switch (primary_format) {
	case 5 ... 11:
	case 15:
	case 17 ... 18:
	case 20 ... 24:
	case 34 ... 35:
	case 39 ... 42:
	case 55 ... 255:
		return false;
	default:
		return true;
	}
}

/* Unlike npuq_tensor_size(), this stops at the first 0, sizes strings, and judges the format. */
int npuq_dbg_tensor_size(enum npuq_dtype dtype, enum npuq_format format, struct npuq_shape shape,
			 uint64_t *out)
{
	bool string = dtype == NPUQ_DT_STRING || dtype == NPUQ_DT_STRING_REF;
	int64_t bits = string ? STRING_HEAD_BITS : npuq_dtype_bits(dtype), elements = 1, size;
	bool overflow = false;

	for (size_t i = 0; i < shape.rank; i++) {
		int64_t dim = shape.dims[i];

		if (!dim) {
			*out = 0;
			return 0;
		}
		if (dim < 0)
			return npuq_fail(-EINVAL, "dimension %zu is %" PRId64 ", not a known size",
					 i, dim);
		overflow |= __builtin_mul_overflow(elements, dim, &elements);
	}
	if (!has_known_size(NPUQ_FORMAT_PRIMARY(format)))
		return npuq_fail(-EINVAL, "no size is defined for format %u (%s)",
				 NPUQ_FORMAT_PRIMARY(format),
				 npuq_format_name(format) ?: "unknown");
	if (!bits)
		return npuq_fail(-EINVAL, "no size is defined for data type %u (%s)", dtype,
				 npuq_dtype_name(dtype) ?: "unknown");
	if (overflow || __builtin_mul_overflow(elements / 8, bits, &size) ||
	    __builtin_add_overflow(size, DIV_ROUND_UP(elements % 8 * bits, 8), &size))
		return npuq_fail(-EOVERFLOW, "the shape has too many elements");
	*out = size;
	return 0;
}

struct npuq_dbg_memory npuq_dbg_plain_memory(const struct npuq_dbg_op *op)
{
	struct npuq_dbg_memory memory = {};

	for (size_t i = 0; i < op->input_count; i++) {
		memory.input += op->inputs[i].size;
		if (op->inputs[i].address_type == NPUQ_ADDRESS_WEIGHT)
			memory.weight += op->inputs[i].size;
	}
	for (size_t i = 0; i < op->output_count; i++)
		memory.output += op->outputs[i].size;
	for (size_t i = 0; i < op->workspace_count; i++)
		memory.workspace += op->workspaces[i].size;
	memory.total = dbg_memory_total(&memory);
	return memory;
}
