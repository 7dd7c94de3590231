/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The two passes of a comparison, for vector_kernels.h. */
#ifndef NPUQ_TENSOR_VECTOR_PAIRS_H
#define NPUQ_TENSOR_VECTOR_PAIRS_H

#include "tensor/vector.h"

#define ALL_LANES ((vlong){} - 1)

/* The last few values, then copies of the first, which @used leaves out. */
INLINE vdouble load_rest(const double *values, size_t count, vlong *used)
{
	double padded[DOUBLE_LANES];
	int64_t mask[DOUBLE_LANES];

	for (size_t i = 0; i < DOUBLE_LANES; i++) {
		padded[i] = values[i < count ? i : 0];
		mask[i] = i < count ? -1 : 0;
	}
	*used = *(const vlong *)mask;
	return *(const vdouble *)padded;
}

struct side_lanes {
	vdouble sum, squares, min, max;
};

struct pair_lanes {
	struct side_lanes a, b;
	vdouble products, errors, squared_errors, max_error, relative_errors, max_relative_error;
	vdouble squared_robust_errors, max_robust_error;
};

INLINE vdouble add_to_side(struct side_lanes *side, vdouble v, vlong used)
{
	side->min = min_doubles(v, side->min);
	side->max = max_doubles(v, side->max);
	v = keep_doubles(used, v);
	side->sum += v;
	side->squares += v * v;
	return v;
}

INLINE void add_pair(struct pair_lanes *lanes, vdouble a, vdouble b, double per_size, vlong used)
{
	vdouble error, relative, robust;

	a = add_to_side(&lanes->a, a, used);
	b = add_to_side(&lanes->b, b, used);
	error = magnitudes(a - b);
	relative = magnitudes(a / b - 1);
	robust = min_doubles(relative, error * per_size);
	relative = keep_doubles(magnitudes(b) > NPUQ_EPSILON, relative);
	lanes->squared_robust_errors += robust * robust;
	lanes->max_robust_error = max_doubles(robust, lanes->max_robust_error);
	lanes->products += a * b;
	lanes->errors += error;
	lanes->squared_errors += error * error;
	lanes->max_error = max_doubles(error, lanes->max_error);
	lanes->relative_errors += relative;
	lanes->max_relative_error = max_doubles(relative, lanes->max_relative_error);
}

INLINE struct npuq_side_sums reduce_side(const struct side_lanes *side)
{
	return (struct npuq_side_sums){ sum_lanes(side->sum), sum_lanes(side->squares),
					min_lane(side->min), max_lane(side->max) };
}

static TARGET void sum_pairs(const double *a, const double *b, size_t count, double least_size,
			     struct npuq_pair_sums *sums)
{
	const struct side_lanes empty = { .min = doubles_of(INFINITY),
					  .max = doubles_of(-INFINITY) };
	struct pair_lanes lanes = { .a = empty, .b = empty };
	const double per_size = 1 / least_size;

	for (; count >= DOUBLE_LANES; count -= DOUBLE_LANES, a += DOUBLE_LANES, b += DOUBLE_LANES)
		add_pair(&lanes, *(const vdouble *)a, *(const vdouble *)b, per_size, ALL_LANES);
	if (count) {
		vlong used;
		vdouble last_a = load_rest(a, count, &used), last_b = load_rest(b, count, &used);

		add_pair(&lanes, last_a, last_b, per_size, used);
	}
	*sums = (struct npuq_pair_sums){
		.a = reduce_side(&lanes.a),
		.b = reduce_side(&lanes.b),
		.products = sum_lanes(lanes.products),
		.errors = sum_lanes(lanes.errors),
		.squared_errors = sum_lanes(lanes.squared_errors),
		.max_error = max_lane(lanes.max_error),
		.relative_errors = sum_lanes(lanes.relative_errors),
		.max_relative_error = max_lane(lanes.max_relative_error),
		.squared_robust_errors = sum_lanes(lanes.squared_robust_errors),
		.max_robust_error = max_lane(lanes.max_robust_error),
	};
}

/*
 * ln(p / q) for positive numbers, to within 1e-10. Subtracting their bits gives the power of two, k,
 * nearest to the ratio. With s = (p - q 2^k) / (p + q 2^k), which is then at most 0.2, the logarithm
 * is k ln 2 + 2 (s + s^3 / 3 + s^5 / 5 ...).
 */
INLINE vdouble log_ratio(vdouble p, vdouble q)
{
	const uint64_t exponent_one = 1ULL << 52;
	vulong shift = ((vulong)p - (vulong)q + exponent_one / 2) & -exponent_one;
	vdouble scaled = (vdouble)((vulong)q + shift);
	vdouble s = (p - scaled) / (p + scaled), s2 = s * s;
	/* Set in the mantissa of 2^52, an integer becomes a double without a conversion. */
	vdouble k = (vdouble)(shift >> 52 ^ (vulong)doubles_of(0x1p52 + 2048)) - (0x1p52 + 2048);
	vdouble series = s2 * (2.0 / 11) + 2.0 / 9;

	series = series * s2 + 2.0 / 7;
	series = series * s2 + 2.0 / 5;
	series = series * s2 + 2.0 / 3;
	return k * M_LN2 + s * (series * s2 + 2);
}

struct spread_lanes {
	vdouble squared_deviations, weights;
};

/* Returns the values' weights. */
INLINE vdouble spread_side(struct spread_lanes *side, struct npuq_side_frame frame, vdouble v,
			   vlong used)
{
	vdouble deviation = keep_doubles(used, v - frame.mean);
	vdouble weight = max_doubles((v - frame.origin) * frame.scale, doubles_of(NPUQ_MIN_WEIGHT));

	side->squared_deviations += deviation * deviation;
	side->weights += keep_doubles(used, weight);
	return weight;
}

INLINE vdouble spread_pair(struct spread_lanes sides[2], const struct npuq_side_frame frames[2],
			   vdouble a, vdouble b, vlong used)
{
	vdouble p = spread_side(&sides[0], frames[0], a, used);
	vdouble q = spread_side(&sides[1], frames[1], b, used);

	return keep_doubles(used, p) * log_ratio(p, q);
}

static TARGET void spread_pairs(const double *a, const double *b, size_t count,
				const struct npuq_side_frame frames[2],
				struct npuq_pair_spread *spread)
{
	struct spread_lanes sides[2] = {};
	vdouble log_ratios = {};

	for (; count >= DOUBLE_LANES; count -= DOUBLE_LANES, a += DOUBLE_LANES, b += DOUBLE_LANES)
		log_ratios += spread_pair(sides, frames, *(const vdouble *)a, *(const vdouble *)b,
					  ALL_LANES);
	if (count) {
		vlong used;
		vdouble last_a = load_rest(a, count, &used), last_b = load_rest(b, count, &used);

		log_ratios += spread_pair(sides, frames, last_a, last_b, used);
	}
	*spread = (struct npuq_pair_spread){
		.a = { sum_lanes(sides[0].squared_deviations), sum_lanes(sides[0].weights) },
		.b = { sum_lanes(sides[1].squared_deviations), sum_lanes(sides[1].weights) },
		.log_ratios = sum_lanes(log_ratios),
	};
}

#endif
