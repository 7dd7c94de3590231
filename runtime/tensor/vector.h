/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Vectors of VECTOR_BYTES, for vector_kernels.h. */
#ifndef NPUQ_TENSOR_VECTOR_H
#define NPUQ_TENSOR_VECTOR_H

#include <string.h>

#include "tensor/kernels.h"

/* The values that one step takes: one vector of floats, or two of doubles. */
#define LANES ((size_t)VECTOR_BYTES / 4)
#define DOUBLE_LANES (LANES / 2)

#define INLINE static inline __attribute__((always_inline)) TARGET
#define VECTOR(bytes) __attribute__((vector_size(bytes), aligned(1), may_alias))

/* These two have as many lanes as a vfloat; the rest fill a vector. */
typedef uint8_t vnarrow VECTOR(VECTOR_BYTES / 4);
typedef uint16_t vhalf VECTOR(VECTOR_BYTES / 2);
typedef uint8_t vbytes VECTOR(VECTOR_BYTES);
typedef int8_t vchar VECTOR(VECTOR_BYTES);
typedef int16_t vshort VECTOR(VECTOR_BYTES);
typedef uint16_t vwords VECTOR(VECTOR_BYTES);
typedef int32_t vint VECTOR(VECTOR_BYTES);
typedef uint32_t vuint VECTOR(VECTOR_BYTES);
typedef float vfloat VECTOR(VECTOR_BYTES);
typedef int64_t vlong VECTOR(VECTOR_BYTES);
typedef uint64_t vulong VECTOR(VECTOR_BYTES);
typedef double vdouble VECTOR(VECTOR_BYTES);

#define CACHE_LINE 64
#define PREFETCH_BYTES 3072

#define floats_of(number) ((vfloat){} + (float)(number))
#define doubles_of(number) ((vdouble){} + (double)(number))

/* For integers of any width. */
#define pick(mask, yes, no) ((no) ^ (((yes) ^ (no)) & (typeof(no))(mask)))

INLINE vfloat pick_floats(vint mask, vfloat yes, vfloat no)
{
	return (vfloat)((mask & (vint)yes) | (~mask & (vint)no));
}

INLINE vdouble pick_doubles(vlong mask, vdouble yes, vdouble no)
{
	return (vdouble)((mask & (vlong)yes) | (~mask & (vlong)no));
}

INLINE vdouble keep_doubles(vlong mask, vdouble v)
{
	return (vdouble)(mask & (vlong)v);
}

INLINE vdouble magnitudes(vdouble v)
{
	return (vdouble)((vlong)v & INT64_MAX);
}

INLINE double sum_lanes(vdouble v)
{
	double sum = 0;

#pragma GCC unroll 8
	for (size_t i = 0; i < DOUBLE_LANES; i++)
		sum += v[i];
	return sum;
}

INLINE double min_lane(vdouble v)
{
	double least = INFINITY;

#pragma GCC unroll 8
	for (size_t i = 0; i < DOUBLE_LANES; i++)
		least = v[i] < least ? v[i] : least;
	return least;
}

INLINE double max_lane(vdouble v)
{
	return -min_lane(-v);
}

INLINE void add_widened(vdouble totals[2], vfloat v)
{
	totals[0] += low_doubles(v);
	totals[1] += high_doubles(v);
}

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

#endif
