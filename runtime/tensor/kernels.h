/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The vectorised loops, compiled once for each instruction set. Data may have any alignment. */
#ifndef NPUQ_TENSOR_KERNELS_H
#define NPUQ_TENSOR_KERNELS_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How one value is stored: name, bytes, and numpy's code for the type that it is saved as. */
#define NPUQ_FLOAT_ENCODINGS(X) \
	X(F16, 2, "<f2")        \
	X(F32, 4, "<f4")        \
	X(F64, 8, "<f8")        \
	X(BF16, 2, NULL)        \
	X(E5M2, 1, NULL)        \
	X(E4M3, 1, NULL)        \
	X(E8M0, 1, NULL)        \
	X(HIF8, 1, NULL)

#define NPUQ_ENCODINGS(X)       \
	NPUQ_FLOAT_ENCODINGS(X) \
	X(I8, 1, "|i1")         \
	X(U8, 1, "|u1")         \
	X(I16, 2, "<i2")        \
	X(U16, 2, "<u2")        \
	X(I32, 4, "<i4")        \
	X(U32, 4, "<u4")        \
	X(I64, 8, "<i8")        \
	X(U64, 8, "<u8")

enum npuq_encoding {
#define ENUMERATE(name, bytes, numpy) NPUQ_##name,
	NPUQ_ENCODINGS(ENUMERATE)
#undef ENUMERATE
};

static inline size_t npuq_encoding_bytes(enum npuq_encoding encoding)
{
#define BYTES(name, bytes, numpy) bytes,
	static const uint8_t table[] = { NPUQ_ENCODINGS(BYTES) };
#undef BYTES

	return table[encoding];
}

static inline bool npuq_encoding_is_integer(enum npuq_encoding encoding)
{
	return encoding >= NPUQ_I8;
}

/* Whether a tally adds a few values at a time as floats, which have 13 bits or more to spare. */
static inline bool npuq_encoding_is_folded(enum npuq_encoding encoding)
{
	return encoding == NPUQ_F16 ||
	       (encoding >= NPUQ_BF16 && encoding <= NPUQ_HIF8 && encoding != NPUQ_E8M0);
}

/* Running statistics. The extremes pass over NaN. After NaN or infinity the sums mean nothing. */
struct npuq_tally {
	long double min, max;
	double sum, squares;
	uint64_t nans, negative_infs, positive_infs;
};

#define NPUQ_EMPTY_TALLY ((struct npuq_tally){ .min = INFINITY, .max = -INFINITY })

struct npuq_side_sums {
	double sum, squares, min, max;
};

/* The first pass of a comparison of a with b. */
struct npuq_pair_sums {
	struct npuq_side_sums a, b;
	double products;
	double errors, squared_errors, max_error;
	double relative_errors, max_relative_error;
	/* Of the errors over the larger of b's magnitude and a least size. */
	double squared_robust_errors, max_robust_error;
};

/* What the second pass needs of the first. A value's weight is (value - origin) * scale. */
struct npuq_side_frame {
	double mean, origin, scale;
};

struct npuq_side_spread {
	double squared_deviations, weights;
};

/* The second pass. */
struct npuq_pair_spread {
	struct npuq_side_spread a, b;
	/* The sum of p ln(p / q), where p is a's weight and q is b's. */
	double log_ratios;
};

/* The vendor's limits: a smaller reference has no relative error, and no weight is smaller. */
#define NPUQ_EPSILON 0x1p-52
#define NPUQ_MIN_WEIGHT 0x1p-23

/* No robust error counts for more. Beyond it, a value is simply unrelated. */
#define NPUQ_GROSS_ERROR 2.0
/* The arrays of a row have room for a multiple of this many values. */
#define NPUQ_ROW_PADDING 8

/* A robust error is @weight times the error, over a size that is at least @least. */
struct npuq_error_frame {
	double typical, least, weight;
	double mask_floor;
};

/* Only @largest takes in masks. @offsets adds up the signed errors of all but the large values. */
struct npuq_error_sums {
	double squares, unmasked, offsets, largest;
};

struct npuq_kernels {
	/* For the encodings that numpy lacks, and F16. */
	void (*to_floats)(enum npuq_encoding encoding, const void *data, size_t count, float *out);
	void (*to_doubles)(enum npuq_encoding encoding, const void *data, size_t count,
			   double *out);
	/* Adds to @tally. */
	void (*tally)(enum npuq_encoding encoding, const void *data, size_t count,
		      struct npuq_tally *tally);
	bool (*has_nonfinite)(enum npuq_encoding encoding, const void *data, size_t count);
	/* These two overwrite their result. */
	void (*sum_pairs)(const double *a, const double *b, size_t count, double least_size,
			  struct npuq_pair_sums *sums);
	void (*spread_pairs)(const double *a, const double *b, size_t count,
			     const struct npuq_side_frame frames[2],
			     struct npuq_pair_spread *spread);
	/* The geometric mean of a row's magnitudes, with the typical for masks and smaller ones. */
	double (*size_row)(const double *values, size_t count,
			   const struct npuq_error_frame *frame);
	/* Stores a row's robust errors, adds their squares to @squares, and overwrites @sums. */
	void (*weigh_errors)(const double *a, const double *b, const double *least_sizes,
			     size_t count, const struct npuq_error_frame *frame, double *errors,
			     double *squares, struct npuq_error_sums *sums);
};

extern const struct npuq_kernels npuq_kernels_avx512, npuq_kernels_avx2, npuq_kernels_baseline;

/* The best set for this processor. */
const struct npuq_kernels *npuq_kernels(void);

#endif
