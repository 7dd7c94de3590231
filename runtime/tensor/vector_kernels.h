/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The one source of every kernel set. The including file defines VECTOR_BYTES, TARGET, KERNELS and
 * the few operations that compilers do not derive well from vector C:
 *
 *   widen_bytes(pointer), widen_halves(vhalf)   zero-extend to vhalf and to vint
 *   halves_to_floats(vhalf)
 *   low_doubles(vfloat), high_doubles(vfloat)
 *   min_floats(v, least), max_floats(v, most), and the same for doubles
 *                                               yield the second operand where the first is NaN
 *   min_bytes(a, b), max_bytes(a, b), max_signed_bytes(a, b)
 *   max_words(a, b), min_signed_words(a, b), max_signed_words(a, b)
 *   min_longs(a, b), max_longs(a, b)
 *   add_products(vwords, vwords)                sums neighbouring products, each below 2^16
 *   look_up(table, codes, odd)                  optional; vector_codes.h has the plain form
 */
#include "tensor/vector_decode.h"
#include "tensor/vector_errors.h"
#include "tensor/vector_pairs.h"
#include "tensor/vector_tally.h"

const struct npuq_kernels KERNELS = {
	.to_floats = to_floats,
	.to_doubles = to_doubles,
	.tally = tally_values,
	.has_nonfinite = has_nonfinite,
	.sum_pairs = sum_pairs,
	.spread_pairs = spread_pairs,
	.size_row = size_row,
	.weigh_errors = weigh_errors,
};
