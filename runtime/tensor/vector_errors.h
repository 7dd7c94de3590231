/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The robust errors of one row, for vector_kernels.h. */
#ifndef NPUQ_TENSOR_VECTOR_ERRORS_H
#define NPUQ_TENSOR_VECTOR_ERRORS_H

#include "tensor/vector.h"

/* A sum of a row's doubles, taken as integers without this many bits, cannot overflow. */
#define LOGARITHM_SHIFT 20

/* The lanes that hold one of the first @count values. */
INLINE vlong first_lanes(size_t count)
{
	static const int64_t masks[2 * NPUQ_ROW_PADDING] = { [0 ... NPUQ_ROW_PADDING - 1] = -1 };

	return *(const vlong
			 *)&masks[NPUQ_ROW_PADDING - (count < DOUBLE_LANES ? count : DOUBLE_LANES)];
}

/* A positive double's bits are nearly its logarithm. */
static TARGET double size_row(const double *values, size_t count,
			      const struct npuq_error_frame *frame)
{
	const vdouble least = doubles_of(frame->typical);
	vulong logarithms = {};
	uint64_t mean = 0;
	double size;

	for (size_t i = 0; i < count; i += DOUBLE_LANES) {
		vdouble v = magnitudes(*(const vdouble *)&values[i]);

		v = max_doubles(keep_doubles(v < frame->mask_floor, v), least);
		logarithms += (vulong)keep_doubles(first_lanes(count - i), v) >> LOGARITHM_SHIFT;
	}
#pragma GCC unroll 8
	for (size_t i = 0; i < DOUBLE_LANES; i++)
		mean += logarithms[i];
	mean = mean / count << LOGARITHM_SHIFT;
	memcpy(&size, &mean, sizeof(size));
	return size;
}

static TARGET void weigh_errors(const double *a, const double *b, const double *least_sizes,
				size_t count, const struct npuq_error_frame *shared, double *errors,
				double *squares, struct npuq_error_sums *sums)
{
	const struct npuq_error_frame frame = *shared;
	vdouble total = {}, unmasked = {}, offsets = {}, largest = {};

	for (size_t i = 0; i < count; i += DOUBLE_LANES) {
		vdouble x = *(const vdouble *)&a[i], y = *(const vdouble *)&b[i];
		vdouble magnitude = magnitudes(y), size, error;
		vlong used = first_lanes(count - i), live = used & (magnitude < frame.mask_floor);
		/* Equal infinities, and two NaNs, have no difference that could be 0. */
		vlong differ = used & (x != y) & ((magnitudes(x) >= 0) | (magnitude >= 0));

		size = max_doubles(*(const vdouble *)&least_sizes[i], doubles_of(frame.least));
		error = magnitudes(x - y) * frame.weight / max_doubles(magnitude, size);
		error = keep_doubles(differ, min_doubles(error, doubles_of(NPUQ_GROSS_ERROR)));
		*(vdouble *)&errors[i] = error;
		largest = max_doubles(error, largest);
		*(vdouble *)&squares[i] += error * error;
		total += keep_doubles(live, error * error);
		unmasked += keep_doubles(live, doubles_of(1));
		offsets += keep_doubles(live & (magnitude < 4 * frame.typical), x - y);
	}
	*sums = (struct npuq_error_sums){ sum_lanes(total), sum_lanes(unmasked), sum_lanes(offsets),
					  max_lane(largest) };
}

#endif
