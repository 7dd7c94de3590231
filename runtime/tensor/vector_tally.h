/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Statistics in one pass, for vector_kernels.h. */
#ifndef NPUQ_TENSOR_VECTOR_TALLY_H
#define NPUQ_TENSOR_VECTOR_TALLY_H

#include "tensor/vector_codes.h"

/* A block is still in the cache if it needs a second look, and its bytes' sums fit in 32 bits. */
#define BLOCK ((size_t)16384)
/* Two steps at once hide the latency of addition. */
#define STRIDE (2 * LANES)
#define FOLD (8 * LANES)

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

/* Only one pair of the extremes is used: the first whose type holds every value. */
struct tally_lanes {
	vdouble sums[4], squares[4];
	vfloat least[2], most[2];
	vdouble wide_least, wide_most;
	vlong long_least[2], long_most[2];
};

/* Flipping the top bit puts unsigned numbers in signed order. */
INLINE int64_t flip_of(enum npuq_encoding encoding)
{
	return encoding == NPUQ_U64 ? INT64_MIN : 0;
}

INLINE void tally_long_extremes(enum npuq_encoding encoding, struct npuq_tally *tally,
				int64_t least, int64_t most)
{
	tally_extremes(tally, (long double)least - flip_of(encoding),
		       (long double)most - flip_of(encoding));
}

INLINE void add_extremes(struct tally_lanes *lanes, size_t step, vfloat v)
{
	lanes->least[step % 2] = min_floats(v, lanes->least[step % 2]);
	lanes->most[step % 2] = max_floats(v, lanes->most[step % 2]);
}

INLINE void add_stride(enum npuq_encoding encoding, const uint8_t *data, struct tally_lanes *lanes)
{
#pragma GCC unroll 4
	for (size_t i = 0; i < 4; i++) {
		const uint8_t *step = data + i / 2 * LANES * npuq_encoding_bytes(encoding);
		struct doubles values = load_doubles(encoding, step);
		vdouble v = i % 2 ? values.high : values.low;

		lanes->sums[i] += v;
		lanes->squares[i] += v * v;
		if (encoding >= NPUQ_I64) {
			vlong ordered = ((const vlong *)data)[i] ^ flip_of(encoding);

			lanes->long_least[i % 2] = min_longs(ordered, lanes->long_least[i % 2]);
			lanes->long_most[i % 2] = max_longs(ordered, lanes->long_most[i % 2]);
		} else if (is_wide(encoding)) {
			lanes->wide_least = min_doubles(v, lanes->wide_least);
			lanes->wide_most = max_doubles(v, lanes->wide_most);
		} else if (i % 2) {
			add_extremes(lanes, i / 2, load_floats(encoding, step));
		}
	}
}

/* Widening is the costliest part, so a few values are added up as floats first. */
INLINE void add_fold(enum npuq_encoding encoding, const uint8_t *data, struct tally_lanes *lanes)
{
	vfloat sum = load_floats(encoding, data), squares = sum * sum;

	add_extremes(lanes, 0, sum);
#pragma GCC unroll 8
	for (size_t step = 1; step < FOLD / LANES; step++) {
		vfloat v =
			load_floats(encoding, data + step * LANES * npuq_encoding_bytes(encoding));

		sum += v;
		squares += v * v;
		add_extremes(lanes, step, v);
	}
	add_widened(lanes->sums, sum);
	add_widened(lanes->squares, squares);
}

INLINE double sum_of_four(const vdouble v[4])
{
	return sum_lanes(v[0] + v[1] + v[2] + v[3]);
}

/* @count is a multiple of STRIDE. NaN and infinity are counted only where the sum shows them. */
INLINE void tally_strides(enum npuq_encoding encoding, const uint8_t *data, size_t count,
			  struct npuq_tally *tally)
{
	struct tally_lanes lanes = {
		.least = { floats_of(INFINITY), floats_of(INFINITY) },
		.most = { floats_of(-INFINITY), floats_of(-INFINITY) },
		.wide_least = doubles_of(INFINITY),
		.wide_most = doubles_of(-INFINITY),
		.long_least = { (vlong){} + INT64_MAX, (vlong){} + INT64_MAX },
		.long_most = { (vlong){} + INT64_MIN, (vlong){} + INT64_MIN },
	};
	size_t bytes = npuq_encoding_bytes(encoding), done = 0;
	double sum;

	for (; (encoding == NPUQ_F16 || encoding == NPUQ_BF16) && done + FOLD <= count;
	     done += FOLD) {
		prefetch_ahead(data + done * bytes, FOLD * bytes);
		add_fold(encoding, data + done * bytes, &lanes);
	}
	for (; done < count; done += STRIDE) {
		prefetch_ahead(data + done * bytes, STRIDE * bytes);
		add_stride(encoding, data + done * bytes, &lanes);
	}
	if (!is_wide(encoding))
		tally_float_extremes(tally, min_floats(lanes.least[0], lanes.least[1]),
				     max_floats(lanes.most[0], lanes.most[1]));
	else if (encoding < NPUQ_I64)
		tally_extremes(tally, min_lane(lanes.wide_least), max_lane(lanes.wide_most));
	for (size_t i = 0; encoding >= NPUQ_I64 && i < 2 * DOUBLE_LANES; i++)
		tally_long_extremes(encoding, tally, lanes.long_least[i % 2][i / 2],
				    lanes.long_most[i % 2][i / 2]);
	sum = sum_of_four(lanes.sums);
	tally->sum += sum;
	tally->squares += sum_of_four(lanes.squares);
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

/* One whole block, in integers. Flipping the top bit puts signed bytes in unsigned order. */
INLINE void tally_bytes(uint8_t flip, const uint8_t *data, struct npuq_tally *tally)
{
	vbytes most = {}, least = ~most;
	vint sums = {}, squares = {};
	uint8_t lowest = UINT8_MAX, highest = 0;
	int64_t sum = 0, square = 0;

	for (size_t i = 0; i < BLOCK; i += VECTOR_BYTES) {
		vbytes ordered = *(const vbytes *)(data + i) ^ flip;
		vwords even = (vwords)ordered & 0xff, odd = (vwords)ordered >> 8;

		prefetch_ahead(data + i, 1);
		least = min_bytes(ordered, least);
		most = max_bytes(ordered, most);
		sums += add_products(even + odd, (vwords){} + 1);
		squares += add_products(even, even) + add_products(odd, odd);
	}
	for (size_t i = 0; i < VECTOR_BYTES; i++) {
		lowest = least[i] < lowest ? least[i] : lowest;
		highest = most[i] > highest ? most[i] : highest;
	}
	for (size_t i = 0; i < LANES; i++) {
		sum += sums[i];
		square += squares[i];
	}
	tally_extremes(tally, lowest - flip, highest - flip);
	tally->sum += (double)(sum - flip * (int64_t)BLOCK);
	tally->squares += (double)(square + flip * (flip * (int64_t)BLOCK - 2 * sum));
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
		if (encoding < NPUQ_I64) {
			tally_extremes(tally, values[i], values[i]);
		} else {
			int64_t ordered;

			memcpy(&ordered, data + i * sizeof(ordered), sizeof(ordered));
			ordered ^= flip_of(encoding);
			tally_long_extremes(encoding, tally, ordered, ordered);
		}
	}
}

INLINE void tally_block(enum npuq_encoding encoding, const struct code_table *table,
			const uint8_t *data, size_t count, struct npuq_tally *tally)
{
	size_t rest = count % STRIDE, whole = count - rest, done = 0;

	if ((encoding == NPUQ_I8 || encoding == NPUQ_U8) && count == BLOCK) {
		tally_bytes(encoding == NPUQ_I8 ? 0x80 : 0, data, tally);
		return;
	}
	if (is_signed_code(encoding))
		done = tally_codes(encoding, table, data, count, tally);
	if (done < whole)
		tally_strides(encoding, data + done, whole - done, tally);
	if (rest)
		tally_rest(encoding, data + whole * npuq_encoding_bytes(encoding), rest, tally);
}

static TARGET void tally_values(enum npuq_encoding encoding, const void *data, size_t count,
				struct npuq_tally *tally)
{
	struct code_table table;

	if (encoding == NPUQ_HIF8)
		fill_table(&table);
	for (size_t done = 0; done < count; done += BLOCK) {
		const uint8_t *block = (const uint8_t *)data + done * npuq_encoding_bytes(encoding);
		size_t length = count - done < BLOCK ? count - done : BLOCK;

#define CASE(name, ...)                                                 \
	case NPUQ_##name:                                               \
		tally_block(NPUQ_##name, &table, block, length, tally); \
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
