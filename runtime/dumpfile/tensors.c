// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Building a dump's list of tensors, and describing them from a .dbg file. */
#include <string.h>

#include "dumpfile/reader.h"
#include "tensor/types.h"

/* CANN rounds a tensor's size up to 32 bytes, and adds 32. */
#define MAX_FILLER 64
#define UNKNOWN_RANK (-2)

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

struct npuq_dump_tensor npuq_blank_tensor(enum npuq_role role, uint32_t index)
{
	return (struct npuq_dump_tensor){
		.role = role,
		.index = index,
		.tensor = { .dtype = NPUQ_DT_UNDEFINED,
			    .format = NPUQ_FORMAT_ND,
			    .original_format = NPUQ_FORMAT_RESERVED },
		.name = "",
		.original_name = "",
		.original_dtype = NPUQ_DT_UNDEFINED,
	};
}

struct npuq_dump_tensor *npuq_reader_add(struct npuq_reader *reader, enum npuq_role role)
{
	struct npuq_dump_tensor *tensor = &reader->tensors[reader->dump.tensor_count++];
	bool follows = tensor > reader->tensors && tensor[-1].role == role;

	*tensor = npuq_blank_tensor(role, follows ? tensor[-1].index + 1 : 0);
	return tensor;
}

int npuq_reader_take_array(struct npuq_reader *reader, const struct npuq_tensor *array,
			   const struct npuq_name_fields *name)
{
	struct npuq_dump_tensor *only;

	if (npuq_reader_reserve(reader, 1))
		return -ENOMEM;
	reader->dump.container = "npy";
	only = npuq_reader_add(reader, name->role);
	only->index = name->index;
	only->tensor = *array;
	if (name->format != NPUQ_FORMAT_ND)
		only->tensor.format = name->format;
	return 0;
}

int npuq_shape_copy(struct npuq_arena *arena, struct npuq_shape *to, struct npuq_shape from)
{
	to->dims = npuq_arena_copy(arena, from.dims, from.rank * sizeof(int64_t));
	to->rank = from.rank;
	return to->dims ? 0 : npuq_fail_nomem();
}

/* Whether @shape is @pattern with its unknown dimensions, or its unknown rank, filled in. */
static bool shape_fits(struct npuq_shape shape, struct npuq_shape pattern)
{
	if (pattern.rank == 1 && pattern.dims[0] == UNKNOWN_RANK)
		return true;
	for (size_t i = 0; shape.rank == pattern.rank && i < shape.rank; i++)
		if (pattern.dims[i] >= 0 && pattern.dims[i] != shape.dims[i])
			return false;
	return shape.rank == pattern.rank;
}

/* Whether that dimension of @known is one of the original's as it stands, and not in blocks. */
static bool keeps_dimension(const struct npuq_dbg_tensor *known, size_t place)
{
	struct npuq_shape original = known->original.shape;

	switch (NPUQ_FORMAT_PRIMARY(known->format)) {
	case NPUQ_FORMAT_NC1HWC0:
	case NPUQ_FORMAT_NC1HWC0_C04:
		return place != 1;
	case NPUQ_FORMAT_NDC1HWC0:
		return place != 2;
	case NPUQ_FORMAT_FRACTAL_NZ:
		return place + 4 < known->shape.rank;
	default:
		return original.rank == known->shape.rank &&
		       !memcmp(original.dims, known->shape.dims, original.rank * sizeof(int64_t));
	}
}

/* The unknown dimensions of the original are those of the tensor, in order. If not, it has none. */
static int take_original_shape(struct npuq_arena *arena, struct npuq_tensor *tensor,
			       const struct npuq_dbg_tensor *known)
{
	struct npuq_shape original = known->original.shape;
	int64_t *dims = npuq_arena_copy(arena, original.dims, original.rank * sizeof(*dims));
	size_t place = 0;

	if (!dims)
		return npuq_fail_nomem();
	for (size_t i = 0; i < original.rank; i++) {
		if (dims[i] >= 0)
			continue;
		while (place < known->shape.rank && known->shape.dims[place] >= 0)
			place++;
		if (tensor->shape.rank != known->shape.rank || place == known->shape.rank ||
		    known->shape.dims[place] == UNKNOWN_RANK || !keeps_dimension(known, place) ||
		    tensor->format != NPUQ_FORMAT_PRIMARY(known->format))
			return 0;
		dims[i] = tensor->shape.dims[place++];
	}
	tensor->original_shape = (struct npuq_shape){ dims, original.rank };
	return 0;
}

/* Where the model does not know the shape, the dump's own stands; without one the bytes are a row. */
static int take_shape(struct npuq_arena *arena, struct npuq_dump_tensor *to,
		      struct npuq_shape known)
{
	struct npuq_tensor *tensor = &to->tensor;
	unsigned int bits = npuq_dtype_bits(tensor->dtype);
	int64_t length;

	if (!npuq_shape_is_unknown(known) || (to->mark == NPUQ_DUMP_MISSING && !tensor->size))
		return npuq_shape_copy(arena, &tensor->shape, known);
	if (tensor->shape.rank && shape_fits(tensor->shape, known))
		return 0;
	length = (int64_t)(bits ? tensor->size * CHAR_BIT / bits : tensor->size);
	tensor->format = NPUQ_FORMAT_ND;
	tensor->groups = 0;
	return npuq_shape_copy(arena, &tensor->shape, (struct npuq_shape){ &length, 1 });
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
		ret = take_shape(arena, to, from->shape);
	}
	if (!ret && !tensor->original_shape.rank)
		ret = take_original_shape(arena, tensor, from);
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

bool npuq_is_same_tensor(const struct npuq_tensor *tensor, const struct npuq_dbg_tensor *known)
{
	if (tensor->dtype == NPUQ_DT_UNDEFINED)
		return (npuq_shape_is_unknown(known->shape) ||
			npuq_fills_payload(known->size, tensor->size)) &&
		       (!tensor->shape.rank || shape_fits(tensor->shape, known->shape) ||
			shape_fits(tensor->shape, known->original.shape));
	return tensor->dtype == known->dtype &&
	       tensor->format == NPUQ_FORMAT_PRIMARY(known->format) &&
	       shape_fits(tensor->shape, known->shape);
}
