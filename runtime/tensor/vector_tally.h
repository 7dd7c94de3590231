/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Statistics in one pass, for vector_kernels.h. */
#ifndef NPUQ_TENSOR_VECTOR_TALLY_H
#define NPUQ_TENSOR_VECTOR_TALLY_H

#include "tensor/vector_decode.h"

/* A block is still in the cache if it needs a second look, and its bytes' sums fit in 32 bits. */
#define BLOCK ((size_t)16384)
/* Two steps at once hide the latency of addition. */
#define STRIDE (2 * LANES)
#define CACHE_LINE 64
#define PREFETCH_BYTES 2048

INLINE void tally_extremes(struct npuq_tally *tally, long double least, long double most)
{
	if (least < tally->min)
		tally->min = least;
	if (most > tally->max)
		tally->max = most;
}

INLINE void prefetch_ahead(const uint8_t *data, size_t bytes)
{
#pragma GCC unroll 4
	for (size_t line = 0; line < bytes; line += CACHE_LINE)
		__builtin_prefetch(data + line + PREFETCH_BYTES);
}

INLINE void count_nonfinite(enum npuq_encoding encoding, const uint8_t *data, size_t count,
			    struct npuq_tally *tally)
{
	size_t bytes = npuq_encoding_bytes(encoding);
	vint numbers = {}, negative = {}, positive = {};

	for (size_t i = 0; i < count; i += LANES) {
		vfloat v = load_floats(encoding, data + i * bytes);

		numbers -= v <= INFINITY;
		negative -= v == -INFINITY;
		positive -= v == INFINITY;
	}
	tally->nans += count;
	for (size_t i = 0; i < LANES; i++) {
		tally->nans -= numbers[i];
		tally->negative_infs += negative[i];
		tally->positive_infs += positive[i];
	}
}

INLINE void count_one(double value, struct npuq_tally *tally)
{
	tally->nans += isnan(value) != 0;
	tally->negative_infs += value == -INFINITY;
	tally->positive_infs += value == INFINITY;
}

struct lane_sums {
	vdouble sum, squares;
};

INLINE void add_lanes(struct lane_sums *sums, vdouble v)
{
	sums->sum += v;
	sums->squares += v * v;
}

/* @count is a multiple of STRIDE. NaN and infinity are counted only where the sum shows them. */
INLINE void tally_strides(enum npuq_encoding encoding, const uint8_t *data, size_t count,
			  struct npuq_tally *tally)
{
	vfloat least = floats_of(INFINITY), most = -least;
	vdouble wide_least = doubles_of(INFINITY), wide_most = -wide_least;
	size_t bytes = npuq_encoding_bytes(encoding);
	struct lane_sums sums[4] = {};
	struct doubles values;
	double sum;

	for (size_t i = 0; i < count; i += STRIDE) {
		prefetch_ahead(data + i * bytes, STRIDE * bytes);
#pragma GCC unroll 2
		for (size_t step = 0; step < 2; step++) {
			const uint8_t *at = data + (i + step * LANES) * bytes;

			values = load_doubles(encoding, at);
			add_lanes(&sums[2 * step], values.low);
			add_lanes(&sums[2 * step + 1], values.high);
			if (is_wide(encoding)) {
				wide_least = min_doubles(values.low, wide_least);
				wide_least = min_doubles(values.high, wide_least);
				wide_most = max_doubles(values.low, wide_most);
				wide_most = max_doubles(values.high, wide_most);
			} else {
				least = min_floats(load_floats(encoding, at), least);
				most = max_floats(load_floats(encoding, at), most);
			}
		}
	}
	if (!is_wide(encoding)) {
		wide_least = min_doubles(low_doubles(least), high_doubles(least));
		wide_most = max_doubles(low_doubles(most), high_doubles(most));
	}
	if (encoding < NPUQ_I64)
		tally_extremes(tally, min_lane(wide_least), max_lane(wide_most));
	sum = sum_lanes(sums[0].sum + sums[1].sum + sums[2].sum + sums[3].sum);
	tally->sum += sum;
	tally->squares +=
		sum_lanes(sums[0].squares + sums[1].squares + sums[2].squares + sums[3].squares);
	if (isfinite(sum) || npuq_encoding_is_integer(encoding))
		return;
	if (encoding != NPUQ_F64) {
		count_nonfinite(encoding, data, count, tally);
		return;
	}
	for (size_t i = 0; i < count; i += DOUBLE_LANES)
		for (size_t lane = 0; lane < DOUBLE_LANES; lane++)
			count_one(load_wide(encoding, data + i * bytes)[lane], tally);
}

/* The compiler vectorises the next two loops itself, given a constant @count. */
INLINE void tally_bytes(bool is_signed, const uint8_t *data, size_t count, struct npuq_tally *tally)
{
	/* Flipping the top bit puts signed bytes in unsigned order. */
	int flip = is_signed ? 0x80 : 0, sum = 0, squares = 0;
	uint8_t least = UINT8_MAX, most = 0;

	for (size_t i = 0; i < count; i++) {
		uint8_t ordered = data[i] ^ flip;
		int16_t value = is_signed ? (int8_t)data[i] : data[i];

		least = ordered < least ? ordered : least;
		most = ordered > most ? ordered : most;
		sum += ordered;
		squares += value * value;
	}
	tally_extremes(tally, least - flip, most - flip);
	tally->sum += sum - flip * (int)count;
	tally->squares += squares;
}

/* A double would round these. */
INLINE void tally_long_extremes(bool is_signed, const uint8_t *data, size_t count,
				struct npuq_tally *tally)
{
	typedef int64_t packed_long __attribute__((aligned(1), may_alias));
	int64_t flip = is_signed ? 0 : INT64_MIN, least = INT64_MAX, most = INT64_MIN;

	for (size_t i = 0; i < count; i++) {
		int64_t ordered = ((const packed_long *)data)[i] ^ flip;

		least = ordered < least ? ordered : least;
		most = ordered > most ? ordered : most;
	}
	tally_extremes(tally, (long double)least - flip, (long double)most - flip);
}

static TARGET void tally_rest(enum npuq_encoding encoding, const uint8_t *data, size_t count,
			      struct npuq_tally *tally)
{
	double values[STRIDE];

	to_doubles(encoding, data, count, values);
	for (size_t i = 0; i < count; i++) {
		tally->sum += values[i];
		tally->squares += values[i] * values[i];
		count_one(values[i], tally);
		if (encoding < NPUQ_I64)
			tally_extremes(tally, values[i], values[i]);
	}
}

INLINE void tally_block(enum npuq_encoding encoding, const uint8_t *data, size_t count,
			struct npuq_tally *tally)
{
	size_t rest = count % STRIDE, whole = count - rest;

	if ((encoding == NPUQ_I8 || encoding == NPUQ_U8) && count == BLOCK) {
		tally_bytes(encoding == NPUQ_I8, data, BLOCK, tally);
		return;
	}
	tally_strides(encoding, data, whole, tally);
	if (rest)
		tally_rest(encoding, data + whole * npuq_encoding_bytes(encoding), rest, tally);
	if (encoding >= NPUQ_I64 && count == BLOCK)
		tally_long_extremes(encoding == NPUQ_I64, data, BLOCK, tally);
	else if (encoding >= NPUQ_I64)
		tally_long_extremes(encoding == NPUQ_I64, data, count, tally);
}

static TARGET void tally_values(enum npuq_encoding encoding, const void *data, size_t count,
				struct npuq_tally *tally)
{
	for (size_t done = 0; done < count; done += BLOCK) {
		const uint8_t *block = (const uint8_t *)data + done * npuq_encoding_bytes(encoding);
		size_t length = count - done < BLOCK ? count - done : BLOCK;

#define CASE(name, ...)                                         \
	case NPUQ_##name:                                       \
		tally_block(NPUQ_##name, block, length, tally); \
		break;
		switch (encoding) {
			NPUQ_ENCODINGS(CASE)
		}
#undef CASE
	}
}

/* Zero times a value is zero, but NaN for NaN and for infinity. */
INLINE bool strides_have_nonfinite(enum npuq_encoding encoding, const uint8_t *data, size_t count)
{
	size_t bytes = npuq_encoding_bytes(encoding);
	vint seen = {};
	int32_t any = 0;

	for (size_t i = 0; i < count * bytes; i += LANES * (is_wide(encoding) ? 4 : bytes)) {
		prefetch_ahead(data + i, 1);
		if (is_wide(encoding))
			seen |= (vint)magnitudes(load_wide(encoding, data + i) * 0);
		else
			seen |= (vint)(load_floats(encoding, data + i) * 0) & INT32_MAX;
	}
	for (size_t i = 0; i < LANES; i++)
		any |= seen[i];
	return any;
}

static TARGET bool has_nonfinite(enum npuq_encoding encoding, const void *data, size_t count)
{
	size_t bytes = npuq_encoding_bytes(encoding), whole = count - count % STRIDE;
	struct npuq_tally rest = NPUQ_EMPTY_TALLY;
	bool found = false;

	for (size_t done = 0; done < whole && !found; done += BLOCK) {
		const uint8_t *block = (const uint8_t *)data + done * bytes;
		size_t length = whole - done < BLOCK ? whole - done : BLOCK;

#define CASE(name, ...)                                                     \
	case NPUQ_##name:                                                   \
		found = strides_have_nonfinite(NPUQ_##name, block, length); \
		break;
		switch (encoding) {
			NPUQ_FLOAT_ENCODINGS(CASE)
		default:
			break;
		}
#undef CASE
	}
	tally_rest(encoding, (const uint8_t *)data + whole * bytes, count - whole, &rest);
	return found || rest.nans || rest.negative_infs || rest.positive_infs;
}

#endif
