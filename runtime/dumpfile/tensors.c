// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Building a dump's list of tensors, and describing them from a .dbg file. */
#include <string.h>

#include "dumpfile/reader.h"
#include "tensor/types.h"

/* CANN rounds a tensor's size up to 32 bytes, and adds 32. */
#define MAX_FILLER 64

int npuq_fail_in_tensor(int error, const struct npuq_dump_tensor *tensor)
{
	return npuq_fail(error, "%s %u: %s", npuq_role_name(tensor->role), tensor->index,
			 npuq_last_error());
}

int npuq_reader_reserve(struct npuq_reader *reader, size_t count)
{
	reader->tensors = npuq_arena_alloc(&reader->arena, count, sizeof(*reader->tensors));
	reader->dump.tensors = reader->tensors;
	return reader->tensors ? 0 : npuq_fail_nomem();
}

struct npuq_dump_tensor *npuq_reader_add(struct npuq_reader *reader, enum npuq_role role)
{
	struct npuq_dump_tensor *tensor = &reader->tensors[reader->dump.tensor_count++];

	*tensor = (struct npuq_dump_tensor){
		.role = role,
		.index = tensor > reader->tensors && tensor[-1].role == role ?
				 tensor[-1].index + 1 :
				 0,
		.tensor = { .dtype = NPUQ_DT_UNDEFINED,
			    .format = NPUQ_FORMAT_ND,
			    .original_format = NPUQ_FORMAT_RESERVED },
		.original_name = "",
		.original_dtype = NPUQ_DT_UNDEFINED,
	};
	return tensor;
}

int npuq_shape_copy(struct npuq_arena *arena, struct npuq_shape *to, struct npuq_shape from)
{
	to->dims = npuq_arena_copy(arena, from.dims, from.rank * sizeof(int64_t));
	to->rank = from.rank;
	return to->dims ? 0 : npuq_fail_nomem();
}

int npuq_dump_tensor_describe(struct npuq_arena *arena, struct npuq_dump_tensor *to,
			      const struct npuq_dbg_tensor *from)
{
	const struct npuq_original *original = &from->original;
	struct npuq_tensor *tensor = &to->tensor;
	int ret = 0;

	if (tensor->dtype == NPUQ_DT_UNDEFINED) {
		tensor->dtype = from->dtype;
		tensor->format = NPUQ_FORMAT_PRIMARY(from->format);
		tensor->groups = NPUQ_FORMAT_GROUPS(from->format);
		/* Generating a .dbg drops the count, so that none there does not mean no groups. */
		if (!tensor->groups && npuq_format_has_groups(from->format))
			tensor->groups = NPUQ_GROUPS_UNKNOWN;
		ret = npuq_shape_copy(arena, &tensor->shape, from->shape);
	}
	if (!ret && !tensor->original_shape.rank)
		ret = npuq_shape_copy(arena, &tensor->original_shape, original->shape);
	if (tensor->original_format == NPUQ_FORMAT_RESERVED)
		tensor->original_format = NPUQ_FORMAT_PRIMARY(original->format);
	if (ret || *to->original_name || !original->name.length)
		return ret;
	to->original_index =
		original->output_index < 0 ? to->index : (uint32_t)original->output_index;
	to->original_dtype = original->dtype;
	to->original_name = npuq_arena_text(arena, original->name.data, original->name.length);
	return to->original_name ? 0 : npuq_fail_nomem();
}

bool npuq_fills_payload(uint64_t needed, uint64_t size)
{
	return needed <= size && size - needed <= MAX_FILLER;
}

static bool shapes_equal(struct npuq_shape shape, struct npuq_shape other)
{
	return shape.rank == other.rank &&
	       (!shape.rank || !memcmp(shape.dims, other.dims, shape.rank * sizeof(int64_t)));
}

bool npuq_is_same_tensor(const struct npuq_tensor *tensor, const struct npuq_dbg_tensor *known)
{
	if (tensor->dtype == NPUQ_DT_UNDEFINED)
		return npuq_fills_payload(known->size, tensor->size) &&
		       (!tensor->shape.rank || shapes_equal(tensor->shape, known->shape) ||
			shapes_equal(tensor->shape, known->original.shape));
	return tensor->dtype == known->dtype &&
	       tensor->format == NPUQ_FORMAT_PRIMARY(known->format) &&
	       shapes_equal(tensor->shape, known->shape);
}
