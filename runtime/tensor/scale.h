/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* How large a tensor's ordinary values are, whatever masks and outliers lie among them. */
#ifndef NPUQ_TENSOR_SCALE_H
#define NPUQ_TENSOR_SCALE_H

#include "tensor/plan.h"

#define NPUQ_BINS_PER_OCTAVE 4

/* A histogram of magnitudes, on a logarithmic scale that spans all finite doubles. */
struct npuq_magnitudes {
	uint32_t bins[2048 * NPUQ_BINS_PER_OCTAVE];
	/* Only the bins from @low up to, but not including, @end are in use. */
	size_t low, end;
	/* The zeros are in neither the bins nor @count. */
	uint64_t count, zeros;
};

void npuq_magnitudes_init(struct npuq_magnitudes *magnitudes);

/* NaN and infinity are passed over. */
void npuq_magnitudes_add(struct npuq_magnitudes *magnitudes, const double *values, size_t count);

/* The magnitude, to within a tenth, that @rank others lie below. @rank is less than the count. */
double npuq_magnitudes_at(const struct npuq_magnitudes *magnitudes, uint64_t rank);

struct npuq_scale {
	/* Of the magnitudes, without zeros and masks. The mean also leaves out outliers. */
	double median, mean;
	/* Magnitudes from here up are a mask's. */
	double mask_floor;
	/* Of a group of small values that lies apart, below many large ones. Both are 0 if none does. */
	double small_median, small_ceiling;
};

/* Small values are sought only below values of this size. */
#define NPUQ_LEAST_LARGE 8

/* Judges by about @samples values from all over the tensor, or by more if those say too little. */
struct npuq_scale npuq_plan_scale(const struct npuq_plan *plan, uint64_t samples);

/* The place, below @range, of sample number @index. Samples spread evenly, without a period. */
static inline uint64_t npuq_sample_place(uint64_t index, uint64_t range)
{
	uint64_t fraction = (index + 1) * 0x9e3779b97f4a7c15 >> 12;

	return (uint64_t)((double)fraction * 0x1p-52 * (double)range);
}

/* Among values that are typically this large, one cannot be told for a mask's fill. */
#define NPUQ_LARGE_VALUE 512
/* No mask is filled with more than this, which is -10,000 with scores added and rounded. */
#define NPUQ_HIGHEST_FILL (-9800.0)

/*
 * Whether both are what attention masks are filled with. That depends on the type: a model may use
 * -10,000 or -65,504 in FLOAT16, where its reference has -1e9, a float's lowest, or minus infinity.
 */
bool npuq_both_masked(double value, double reference);

/* Sets both sides to @fill where they are masked in different ways, and counts those places. */
size_t npuq_clear_unlike_masks(double *values, double *references, size_t count, double fill);

#endif
