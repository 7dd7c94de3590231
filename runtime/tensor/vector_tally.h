/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Statistics in one pass, for vector_kernels.h. */
#ifndef NPUQ_TENSOR_VECTOR_TALLY_H
#define NPUQ_TENSOR_VECTOR_TALLY_H

#include "tensor/vector_decode.h"

/* A block is still in the cache if it needs a second look, and its bytes' sums fit in 32 bits. */
#define BLOCK ((size_t)16384)
/* Two steps at once hide the latency of addition. */
#define STRIDE (2 * LANES)
#define FOLD (8 * LANES)
#define CACHE_LINE 64
#define PREFETCH_BYTES 3072

INLINE void tally_extremes(struct npuq_tally *tally, long double least, long double most)
{
	if (least < tally->min)
		tally->min = least;
	if (most > tally->max)
		tally->max = most;
}

INLINE void tally_float_extremes(struct npuq_tally *tally, vfloat least, vfloat most)
{
	tally_extremes(tally, min_lane(min_doubles(low_doubles(least), high_doubles(least))),
		       max_lane(max_doubles(low_doubles(most), high_doubles(most))));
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

/* Only one pair of the extremes is used: the doubles if the encoding is wide. */
struct tally_lanes {
	vdouble sums[4], squares[4];
	vfloat least[2], most[2];
	vdouble wide_least, wide_most;
};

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
		if (is_wide(encoding)) {
			lanes->wide_least = min_doubles(v, lanes->wide_least);
			lanes->wide_most = max_doubles(v, lanes->wide_most);
		} else if (i % 2) {
			add_extremes(lanes, i / 2, load_floats(encoding, step));
		}
	}
}

INLINE void add_widened(struct tally_lanes *lanes, vfloat sum, vfloat squares)
{
	lanes->sums[0] += low_doubles(sum);
	lanes->sums[1] += high_doubles(sum);
	lanes->squares[0] += low_doubles(squares);
	lanes->squares[1] += high_doubles(squares);
}

/* Widening is the costliest part, so a few values are added up as floats first. */
INLINE void add_fold(enum npuq_encoding encoding, const struct code_table *table,
		     const uint8_t *data, struct tally_lanes *lanes)
{
	vfloat sum = load_unordered(encoding, table, data, 0), squares = sum * sum;

	add_extremes(lanes, 0, sum);
#pragma GCC unroll 8
	for (size_t step = 1; step < FOLD / LANES; step++) {
		vfloat v = load_unordered(encoding, table, data, step);

		sum += v;
		squares += v * v;
		add_extremes(lanes, step, v);
	}
	add_widened(lanes, sum, squares);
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
	};
	size_t bytes = npuq_encoding_bytes(encoding), done = 0;
	struct code_table table;
	double sum;

	if (encoding == NPUQ_HIF8 && count >= FOLD)
		fill_table(encoding, &table);
	for (; npuq_encoding_is_folded(encoding) && done + FOLD <= count; done += FOLD) {
		prefetch_ahead(data + done * bytes, FOLD * bytes);
		add_fold(encoding, &table, data + done * bytes, &lanes);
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

/* Of codes with a sign and a magnitude, these three include the least value and the greatest. */
struct extreme_codes {
	vbytes least, most, most_positive;
};

struct float_sums {
	vfloat values, squares;
};

INLINE struct float_sums add_sums(struct float_sums a, struct float_sums b)
{
	return (struct float_sums){ a.values + b.values, a.squares + b.squares };
}

INLINE struct float_sums sum_codes(enum npuq_encoding encoding, const uint8_t *data,
				   struct extreme_codes *extremes)
{
	vbytes codes = *(const vbytes *)data;
	vfloat a = load_scaled(encoding, data, 0), b = load_scaled(encoding, data, 1);
	vfloat c = load_scaled(encoding, data, 2), d = load_scaled(encoding, data, 3);

	extremes->least = min_bytes(codes, extremes->least);
	extremes->most = max_bytes(codes, extremes->most);
	extremes->most_positive = max_signed_bytes(codes, extremes->most_positive);
	return (struct float_sums){ a + b + c + d, a * a + b * b + c * c + d * d };
}

/* Added in pairs, four of these are rounded no more often than the values of one add_fold(). */
INLINE struct float_sums sum_fold(enum npuq_encoding encoding, const uint8_t *data,
				  struct extreme_codes *extremes)
{
	prefetch_ahead(data, FOLD);
	return add_sums(sum_codes(encoding, data, extremes),
			sum_codes(encoding, data + VECTOR_BYTES, extremes));
}

/* One whole block of E5M2 or E4M3. Returns false, having added nothing, unless all is finite. */
INLINE bool tally_finite_codes(enum npuq_encoding encoding, const uint8_t *data,
			       struct npuq_tally *tally)
{
	const vbytes first = *(const vbytes *)data;
	struct extreme_codes extremes = { first, first, first };
	double scale = encoding == NPUQ_E4M3 ? 256 : 1;
	struct tally_lanes lanes = { .least = { floats_of(INFINITY) },
				     .most = { floats_of(-INFINITY) } };
	vfloat total = {};

	for (const uint8_t *end = data + BLOCK; data < end; data += 4 * FOLD) {
		struct float_sums sums =
			add_sums(add_sums(sum_fold(encoding, data, &extremes),
					  sum_fold(encoding, data + FOLD, &extremes)),
				 add_sums(sum_fold(encoding, data + 2 * FOLD, &extremes),
					  sum_fold(encoding, data + 3 * FOLD, &extremes)));

		add_widened(&lanes, sums.values, sums.squares);
	}
	for (size_t i = 0; i < sizeof(extremes); i += LANES) {
		vfloat v = load_floats(encoding, (const uint8_t *)&extremes + i);

		add_extremes(&lanes, 0, v);
		total += v;
	}
	if (!isfinite(sum_lanes(low_doubles(total) + high_doubles(total))))
		return false;
	tally_float_extremes(tally, lanes.least[0], lanes.most[0]);
	tally->sum += sum_of_four(lanes.sums) * scale;
	tally->squares += sum_of_four(lanes.squares) * scale * scale;
	return true;
}

/* A double would round these. The compiler vectorises the loop, given a constant @count. */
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
		tally_bytes(encoding == NPUQ_I8 ? 0x80 : 0, data, tally);
		return;
	}
	if ((encoding == NPUQ_E5M2 || encoding == NPUQ_E4M3) && count == BLOCK &&
	    tally_finite_codes(encoding, data, tally))
		return;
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
