/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Statistics of the 8-bit floats that have a sign, a whole vector of codes at a time. */
#ifndef NPUQ_TENSOR_VECTOR_CODES_H
#define NPUQ_TENSOR_VECTOR_CODES_H

#include "tensor/vector_decode.h"

/* The codes whose sums are widened together. */
#define CODE_RUN (8 * (size_t)VECTOR_BYTES)
#define HIF8_NAN 0x80
/* HIF8 has no negative zero, so in its table that stands for NaN. */
#define HIF8_NAN_TOP 0x8000

INLINE bool is_signed_code(enum npuq_encoding encoding)
{
	return encoding == NPUQ_E5M2 || encoding == NPUQ_E4M3 || encoding == NPUQ_HIF8;
}

/* HIF8 costs less to look up than to decode. This has each code's value as the top of a float. */
struct code_table {
	uint16_t tops[256];
};

INLINE void fill_table(struct code_table *table)
{
	vnarrow codes = {};

	for (size_t lane = 0; lane < LANES; lane++)
		codes[lane] = lane;
	for (size_t i = 0; i < 128; i += LANES, codes += (uint8_t)LANES) {
		vuint bits = (vuint)load_floats(NPUQ_HIF8, &codes);
		vhalf tops = __builtin_convertvector(bits >> 16, vhalf);

		*(vhalf *)&table->tops[i] = tops;
		*(vhalf *)&table->tops[i + 128] = tops | 0x8000;
	}
}

#ifndef look_up
/* For every second code, from the first or the one after it. */
INLINE vwords look_up(const uint16_t table[256], vbytes codes, bool odd)
{
	vwords found = {};

#pragma GCC unroll 16
	for (size_t i = 0; i < 2 * LANES; i++)
		found[i] = table[codes[2 * i + odd]];
	return found;
}
#endif

/*
 * Every second code as a float of 16 bits: BF16 for HIF8, and otherwise F16. E4M3 is left 256 times
 * too small, and NaN is not kept.
 */
INLINE vwords widen_codes(enum npuq_encoding encoding, const struct code_table *table, vbytes codes,
			  bool odd)
{
	vwords raised = (vwords)codes << (odd ? 0 : 8);

	if (encoding == NPUQ_HIF8)
		return look_up(table->tops, codes, odd);
	if (encoding == NPUQ_E4M3)
		return (vwords)((vshort)raised >> 1) & 0xbf80;
	if (odd)
		return raised & 0xff00;
	return raised;
}

/* Half of what widen_codes() gave, in any order. */
INLINE vfloat floats_in(enum npuq_encoding encoding, vwords widened, bool second)
{
	union {
		vwords whole;
		vhalf parts[2];
	} halves = { widened };

	if (encoding != NPUQ_HIF8)
		return halves_to_floats(halves.parts[second]);
	if (second)
		return (vfloat)((vuint)widened & 0xffff0000);
	return (vfloat)((vuint)widened << 16);
}

/*
 * Of numbers with a sign and a magnitude, these three include the least value and the greatest.
 * HIF8's codes are not in order, so for it they are of the table's values instead.
 */
struct extreme_codes {
	vbytes least, most, most_positive;
};

INLINE struct extreme_codes first_extremes(enum npuq_encoding encoding,
					   const struct code_table *table, vbytes codes)
{
	if (encoding == NPUQ_HIF8)
		codes = (vbytes)look_up(table->tops, codes, false);
	return (struct extreme_codes){ codes, codes, codes };
}

INLINE void add_extreme_tops(struct extreme_codes *to, vwords tops)
{
	to->least = (vbytes)min_signed_words(tops, (vwords)to->least);
	to->most = (vbytes)max_words(tops, (vwords)to->most);
	to->most_positive = (vbytes)max_signed_words(tops, (vwords)to->most_positive);
}

/* @even and @odd are @codes, widened. */
INLINE void add_extreme_codes(enum npuq_encoding encoding, struct extreme_codes *to, vbytes codes,
			      vwords even, vwords odd)
{
	if (encoding == NPUQ_HIF8) {
		add_extreme_tops(to, even);
		add_extreme_tops(to, odd);
		return;
	}
	to->least = min_bytes(codes, to->least);
	to->most = max_bytes(codes, to->most);
	to->most_positive = max_signed_bytes(codes, to->most_positive);
}

/* Returns whether they are all finite. If one is NaN, others may be lost. */
INLINE bool decode_extremes(enum npuq_encoding encoding, const struct extreme_codes *extremes,
			    vfloat *least, vfloat *most)
{
	enum npuq_encoding kept = encoding == NPUQ_HIF8 ? NPUQ_BF16 : encoding;
	vfloat total = {};

	*least = floats_of(INFINITY);
	*most = floats_of(-INFINITY);
	for (size_t i = 0; i < sizeof(*extremes); i += LANES * npuq_encoding_bytes(kept)) {
		vfloat v = load_floats(kept, (const uint8_t *)extremes + i);

		if (encoding == NPUQ_HIF8)
			v = pick_floats((vuint)v >> 16 == HIF8_NAN_TOP, floats_of(NAN), v);
		*least = min_floats(v, *least);
		*most = max_floats(v, *most);
		total += v;
	}
	return isfinite(sum_lanes(low_doubles(total) + high_doubles(total)));
}

struct float_sums {
	vfloat values, squares;
};

INLINE struct float_sums add_sums(struct float_sums a, struct float_sums b)
{
	return (struct float_sums){ a.values + b.values, a.squares + b.squares };
}

INLINE struct float_sums sum_codes(enum npuq_encoding encoding, const struct code_table *table,
				   const uint8_t *data, struct extreme_codes *extremes)
{
	vbytes codes = *(const vbytes *)data;
	vwords even = widen_codes(encoding, table, codes, false);
	vwords odd = widen_codes(encoding, table, codes, true);
	vfloat a = floats_in(encoding, even, false), b = floats_in(encoding, even, true);
	vfloat c = floats_in(encoding, odd, false), d = floats_in(encoding, odd, true);

	add_extreme_codes(encoding, extremes, codes, even, odd);
	return (struct float_sums){ a + b + c + d, a * a + b * b + c * c + d * d };
}

/* Added in pairs, four of these are rounded no more often than eight values in a row. */
INLINE struct float_sums sum_two(enum npuq_encoding encoding, const struct code_table *table,
				 const uint8_t *data, struct extreme_codes *extremes)
{
	prefetch_ahead(data, CODE_RUN / 4);
	return add_sums(sum_codes(encoding, table, data, extremes),
			sum_codes(encoding, table, data + VECTOR_BYTES, extremes));
}

/* Returns false, having added nothing, unless all is finite. */
INLINE bool tally_finite_codes(enum npuq_encoding encoding, const struct code_table *table,
			       const uint8_t *data, size_t count, struct npuq_tally *tally)
{
	struct extreme_codes extremes = first_extremes(encoding, table, *(const vbytes *)data);
	const double scale = encoding == NPUQ_E4M3 ? 256 : 1;
	const size_t step = CODE_RUN / 4;
	vdouble values[2] = {}, squares[2] = {};
	vfloat least, most;

	for (const uint8_t *end = data + count; data < end; data += CODE_RUN) {
		struct float_sums sums =
			add_sums(add_sums(sum_two(encoding, table, data, &extremes),
					  sum_two(encoding, table, data + step, &extremes)),
				 add_sums(sum_two(encoding, table, data + 2 * step, &extremes),
					  sum_two(encoding, table, data + 3 * step, &extremes)));

		add_widened(values, sums.values);
		add_widened(squares, sums.squares);
	}
	if (!decode_extremes(encoding, &extremes, &least, &most))
		return false;
	tally_float_extremes(tally, least, most);
	tally->sum += sum_lanes(values[0] + values[1]) * scale;
	tally->squares += sum_lanes(squares[0] + squares[1]) * scale * scale;
	return true;
}

INLINE vchar find_nans(enum npuq_encoding encoding, vbytes codes)
{
	if (encoding == NPUQ_HIF8)
		return codes == HIF8_NAN;
	if (encoding == NPUQ_E4M3)
		return (codes & 0x7f) == 0x7f;
	return (vchar)(codes & 0x7f) > 0x7c;
}

INLINE vchar find_infinities(enum npuq_encoding encoding, vbytes codes, uint8_t sign)
{
	if (encoding == NPUQ_E4M3)
		return (vchar){};
	return codes == (uint8_t)((encoding == NPUQ_HIF8 ? 0x6f : 0x7c) | sign);
}

INLINE uint64_t sum_counts(vchar counts)
{
	vint sums = add_products(((vwords)counts & 0xff) + ((vwords)counts >> 8), (vwords){} + 1);
	uint64_t sum = 0;

	for (size_t i = 0; i < LANES; i++)
		sum += sums[i];
	return sum;
}

/* The first code that is not NaN, or else the last, in every lane. */
INLINE vbytes any_number(enum npuq_encoding encoding, const uint8_t *data, size_t count)
{
	size_t i = 0;

	/* Where a fault has spread, whole tensors are NaN. */
	while (i + VECTOR_BYTES < count &&
	       sum_counts(-find_nans(encoding, *(const vbytes *)(data + i))) == VECTOR_BYTES)
		i += VECTOR_BYTES;
	while (i + 1 < count && find_nans(encoding, (vbytes){} + data[i])[0])
		i++;
	return (vbytes){} + data[i];
}

/* Leaves the sums out. For the extremes, some number among the codes takes the place of each NaN. */
INLINE void tally_nonfinite_codes(enum npuq_encoding encoding, const struct code_table *table,
				  const uint8_t *data, size_t count, struct npuq_tally *tally)
{
	/* Each lane counts in a signed byte. */
	const size_t most_at_once = INT8_MAX * (size_t)VECTOR_BYTES;
	const vbytes number = any_number(encoding, data, count);
	struct extreme_codes extremes = first_extremes(encoding, table, number);
	vfloat least, most;

	for (size_t i = 0; i < count;) {
		size_t end = count - i < most_at_once ? count : i + most_at_once;
		vchar nans = {}, negative = {}, positive = {};

		for (; i < end; i += VECTOR_BYTES) {
			vbytes codes = *(const vbytes *)(data + i);
			vchar is_nan = find_nans(encoding, codes);

			prefetch_ahead(data + i, 1);
			nans -= is_nan;
			negative -= find_infinities(encoding, codes, 0x80);
			positive -= find_infinities(encoding, codes, 0);
			codes = pick(is_nan, number, codes);
			add_extreme_codes(encoding, &extremes, codes,
					  widen_codes(encoding, table, codes, false),
					  widen_codes(encoding, table, codes, true));
		}
		tally->nans += sum_counts(nans);
		tally->negative_infs += sum_counts(negative);
		tally->positive_infs += sum_counts(positive);
	}
	decode_extremes(encoding, &extremes, &least, &most);
	tally_float_extremes(tally, least, most);
}

INLINE void tally_runs(enum npuq_encoding encoding, const struct code_table *table,
		       const uint8_t *data, size_t count, struct npuq_tally *tally)
{
	bool spoilt = tally->nans || tally->negative_infs || tally->positive_infs;

	if (spoilt || !tally_finite_codes(encoding, table, data, count, tally))
		tally_nonfinite_codes(encoding, table, data, count, tally);
}

/* Takes as many whole runs as there are, and returns how many codes that was. */
static TARGET size_t tally_codes(enum npuq_encoding encoding, const struct code_table *table,
				 const uint8_t *data, size_t count, struct npuq_tally *tally)
{
	count -= count % CODE_RUN;
	if (!count)
		return 0;
	if (encoding == NPUQ_E5M2)
		tally_runs(NPUQ_E5M2, table, data, count, tally);
	else if (encoding == NPUQ_E4M3)
		tally_runs(NPUQ_E4M3, table, data, count, tally);
	else
		tally_runs(NPUQ_HIF8, table, data, count, tally);
	return count;
}

#endif
