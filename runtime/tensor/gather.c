// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Copying elements out of a payload, along a plan's axes. */
#include <assert.h>
#include <string.h>
#include <sys/param.h>

#include "tensor/plan.h"
#include "tensor/transpose.h"

/* How many rows advance together when each is made of short runs. */
#define ROWS_AT_ONCE 8
#define CACHE_LINE 64

static uint64_t place_on(const struct npuq_axis *axis, uint64_t index)
{
	assert(axis->block);
	return index / axis->block * axis->block_step + index % axis->block * axis->step;
}

/* Rows of the result that lie close in the payload, and so are copied together. In bytes. */
struct rows {
	size_t count, in_step, out_step;
};

/* The next square's start. The last one overlaps its neighbour instead of sticking out. */
INLINE size_t square_at(size_t start, size_t side, size_t limit)
{
	return start + side <= limit ? start : limit - side;
}

/* Fills @length elements of each row from elements that lie @step bytes apart. */
INLINE void copy_strided(size_t bytes, const uint8_t *in, size_t step, size_t length,
			 struct rows rows, uint8_t *out)
{
	const size_t side = VECTOR_BYTES / bytes, strip = 512 / bytes;

	if (rows.in_step != bytes || rows.count < side || length < side) {
		for (size_t row = 0; row < rows.count; row++)
			for (size_t i = 0; i < length; i++)
				memcpy(out + row * rows.out_step + i * bytes,
				       in + row * rows.in_step + i * step, bytes);
		return;
	}
	/* Strips finish whole cache lines of a few rows before they turn to the next rows. */
	for (size_t start = 0; start < length; start += strip) {
		for (size_t top = 0; top < rows.count; top += side) {
			size_t row = square_at(top, side, rows.count);

			for (size_t left = start; left < start + strip && left < length;
			     left += side) {
				size_t i = square_at(left, side, length);

				/* The next strip, a share for each square of this one. */
				for (size_t line = 0; line < side * VECTOR_BYTES;
				     line += CACHE_LINE)
					__builtin_prefetch(in + (i + strip) * step +
							   row * VECTOR_BYTES + line);
				transpose_square(bytes, in + i * step + row * bytes, step,
						 out + row * rows.out_step + i * bytes,
						 rows.out_step);
			}
		}
	}
}

INLINE void copy_runs(size_t run, const uint8_t *in, struct rows rows, uint8_t *out)
{
	for (size_t row = 0; row < rows.count; row++) {
		/* The rows after these. There are too many streams for the processor to follow. */
		__builtin_prefetch(in + (row + ROWS_AT_ONCE) * rows.in_step, 0, 2);
		__builtin_prefetch(out + (row + ROWS_AT_ONCE) * rows.out_step, 1, 2);
		memcpy(out + row * rows.out_step, in + row * rows.in_step, run);
	}
}

/* The common sizes are spelt out, so that each gets a loop of its own. */
static void copy_piece(size_t bytes, const uint8_t *in, size_t step, size_t length,
		       struct rows rows, uint8_t *out)
{
	if (step == bytes && length * bytes == 32)
		copy_runs(32, in, rows, out);
	else if (step == bytes && length * bytes == 64)
		copy_runs(64, in, rows, out);
	else if (step == bytes)
		copy_runs(length * bytes, in, rows, out);
	else if (bytes == 1)
		copy_strided(1, in, step, length, rows, out);
	else if (bytes == 2)
		copy_strided(2, in, step, length, rows, out);
	else if (bytes == 4)
		copy_strided(4, in, step, length, rows, out);
	else if (bytes == 8)
		copy_strided(8, in, step, length, rows, out);
	else
		copy_strided(16, in, step, length, rows, out);
}

struct walk {
	const struct npuq_axis *axes;
	size_t last, bytes;
	/* The axis along which rows are copied together. */
	size_t row_axis;
	/* The elements that one index on each axis stands for. */
	uint64_t extents[NPUQ_MAX_RANK];
};

/* Copies all that lies under indexes @from to @to of the axis at @depth. */
static void copy_indexes(const struct walk *walk, size_t depth, uint64_t from, uint64_t to,
			 const uint8_t *in, struct rows rows, uint8_t *out)
{
	const struct npuq_axis *axis = &walk->axes[depth];
	size_t step = axis->step * walk->bytes, extent = walk->extents[depth] * walk->bytes;
	uint64_t within = 0;

	if (from) {
		in += place_on(axis, from) * walk->bytes;
		within = from % axis->block;
		in -= within * step;
	}
	while (from < to) {
		uint64_t take = MIN(to - from, axis->block - within);

		if (depth == walk->last) {
			copy_piece(walk->bytes, in + within * step, step, take, rows, out);
		} else {
			if (depth != walk->row_axis)
				take = 1;
			else if (axis->step != 1 && take > ROWS_AT_ONCE)
				take = ROWS_AT_ONCE;
			copy_indexes(walk, depth + 1, 0, axis[1].size, in + within * step,
				     depth == walk->row_axis ? (struct rows){ take, step, extent } :
							       rows,
				     out);
		}
		from += take;
		out += take * extent;
		within += take;
		if (within == axis->block && from < to) {
			in += axis->block_step * walk->bytes;
			within = 0;
		}
	}
}

/* A range is part of one index, some whole ones, and part of another. */
static void copy_range(const struct walk *walk, size_t depth, uint64_t first, uint64_t count,
		       const uint8_t *in, uint8_t *out)
{
	uint64_t extent = walk->extents[depth];

	while (count) {
		uint64_t index = first / extent, within = first % extent, take;

		if (within || count < extent) {
			take = MIN(count, extent - within);
			copy_range(walk, depth + 1, within, take,
				   in + place_on(&walk->axes[depth], index) * walk->bytes, out);
		} else {
			take = count - count % extent;
			copy_indexes(walk, depth, index, index + take / extent, in,
				     (struct rows){ .count = 1 }, out);
		}
		first += take;
		count -= take;
		out += take * walk->bytes;
	}
}

static void gather_along_axes(const struct npuq_plan *plan, uint64_t first, size_t count, void *out)
{
	struct walk walk = { plan->axes, plan->axis_count - 1, plan->element_bytes };

	walk.row_axis = walk.last - 1;
	walk.extents[walk.last] = 1;
	for (size_t i = walk.last; i--;) {
		walk.extents[i] = walk.extents[i + 1] * plan->axes[i + 1].size;
		if (plan->axes[i].step < plan->axes[walk.row_axis].step)
			walk.row_axis = i;
	}
	copy_range(&walk, 0, first, count, plan->data, out);
}

/* Where in the payload the element at @position of the result lies. */
static uint64_t place_of(const struct npuq_plan *plan, uint64_t position)
{
	const struct npuq_grouping *grouping = &plan->grouping;
	uint64_t indexes[NPUQ_MAX_RANK] = {}, place = 0;

	for (size_t i = plan->axis_count; i--; position /= plan->axes[i].size)
		indexes[i] = position % plan->axes[i].size;
	if (grouping->kernels_per_group) {
		uint64_t group = indexes[grouping->kernel_axis] / grouping->kernels_per_group;

		place = group / grouping->groups_per_matrix * grouping->matrix_step;
		indexes[grouping->kernel_axis] %=
			grouping->groups_per_matrix * grouping->kernels_per_group;
		indexes[grouping->channel_axis] += group % grouping->groups_per_matrix *
						   plan->axes[grouping->channel_axis].size;
	}
	for (size_t i = 0; i < plan->axis_count; i++)
		place += place_on(&plan->axes[i], indexes[i]);
	return place;
}

/* A sign, an exponent and a mantissa, with subnormals but neither infinity nor NaN. */
static float decode_small_float(unsigned int code, int exponent_bits, int mantissa_bits, int bias)
{
	int exponent = (int)(code >> mantissa_bits) & ((1 << exponent_bits) - 1);
	int mantissa = (int)(code & ((1U << mantissa_bits) - 1)) | (exponent != 0) << mantissa_bits;
	float magnitude = ldexpf((float)mantissa, (exponent ?: 1) - bias - mantissa_bits);

	return code >> (exponent_bits + mantissa_bits) ? -magnitude : magnitude;
}

static float decode_packed(enum npuq_dtype dtype, unsigned int code)
{
	switch (dtype) {
	case NPUQ_DT_INT4:
		return (float)((int)(code ^ 8) - 8);
	case NPUQ_DT_INT2:
		return (float)((int)(code ^ 2) - 2);
	case NPUQ_DT_FLOAT6_E3M2:
		return decode_small_float(code, 3, 2, 3);
	case NPUQ_DT_FLOAT6_E2M3:
		return decode_small_float(code, 2, 3, 1);
	case NPUQ_DT_FLOAT4_E2M1:
		return decode_small_float(code, 2, 1, 1);
	case NPUQ_DT_FLOAT4_E1M2:
		return decode_small_float(code, 1, 2, 1);
	default:
		return (float)code;
	}
}

/* Elements fill a byte from its low end, except single bits. */
static void gather_packed(const struct npuq_plan *plan, uint64_t first, size_t count, uint8_t *out)
{
	unsigned int bits = plan->packed_bits, mask = (1U << bits) - 1, flip = bits == 1 ? 7 : 0;
	const uint8_t *data = plan->data;
	bool in_order = !plan->axis_count;
	float values[1 << 7];

	for (unsigned int code = 0; code <= mask; code++)
		values[code] = decode_packed(plan->dtype, code);
	for (size_t i = 0; i < count; i++) {
		uint64_t bit = (in_order ? first + i : place_of(plan, first + i)) * bits;
		unsigned int window = data[bit / 8] | data[(bit + bits - 1) / 8] << 8;

		memcpy(out + i * sizeof(float), &values[window >> (bit % 8 ^ flip) & mask],
		       sizeof(float));
	}
}

void npuq_plan_gather(const struct npuq_plan *plan, uint64_t first, size_t count, void *out)
{
	size_t bytes = plan->element_bytes;

	if (plan->packed_bits)
		gather_packed(plan, first, count, out);
	else if (!plan->axis_count)
		memcpy(out, plan->data + first * bytes, count * bytes);
	else if (!plan->grouping.kernels_per_group)
		gather_along_axes(plan, first, count, out);
	else
		for (size_t i = 0; i < count; i++)
			memcpy((uint8_t *)out + i * bytes,
			       plan->data + place_of(plan, first + i) * bytes, bytes);
}
