/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Where in a tensor its error lies, each value's error measured against the size of its like. */
#ifndef NPUQ_TENSOR_LOCATE_H
#define NPUQ_TENSOR_LOCATE_H

#include "tensor/scale.h"

/* A tensor without a larger robust error is not searched, and has no error worth locating. */
#define NPUQ_NEGLIGIBLE_ERROR 0.0125

#define NPUQ_PICTURE_ROWS 64
#define NPUQ_PICTURE_COLUMNS 128
#define NPUQ_PICTURE_BINS 64

/* A comparison of two tensors, to be looked at. */
struct npuq_picture {
	/* The values are taken in rows of @width. Each cell holds the largest error of its share. */
	uint64_t width, height;
	size_t columns, rows;
	float cells[NPUQ_PICTURE_ROWS][NPUQ_PICTURE_COLUMNS];
	/* The tensor's values, then the reference's. The end bins also take what lies beyond. */
	double low, high;
	uint64_t bins[2][NPUQ_PICTURE_BINS];
};

/* What the first pass of a comparison found. */
struct npuq_pair_survey {
	/* The extremes of the tensor and of the reference. */
	double min[2], max[2];
	bool has_unlike_masks;
};

/* No value's error is measured against less than this, given the reference's typical @size. */
double npuq_least_size(const struct npuq_plan plans[2], double size, double reference_peak);

/* Whether the robust figures of the first pass, which are in @metrics, may fall short. */
bool npuq_worth_locating(const struct npuq_plan plans[2], const struct npuq_metrics *metrics);

/* Fills in the robust figures of @metrics, and @picture unless that is null. */
int npuq_locate_error(const struct npuq_plan plans[2], const struct npuq_pair_survey *survey,
		      struct npuq_metrics *metrics, struct npuq_picture *picture);

/* As npuq_tensor_compare(), for a picture. */
int npuq_tensor_picture(const struct npuq_tensor *tensor, const struct npuq_tensor *reference,
			enum npuq_order order, struct npuq_picture *out);

#endif
