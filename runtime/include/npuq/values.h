/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The values in a tensor: reading, summing up, saving and comparing them.
 *
 * Every call is thread-safe, takes at most 8 MiB of heap for each thread that it uses, and fails
 * with -EINVAL if the tensor has fewer bytes than its shape needs. A complex element is two values.
 * A type without numbers, such as UNDEFINED or STRING, is read as flat INT8.
 */
#ifndef NPUQ_VALUES_H
#define NPUQ_VALUES_H

#include <npuq/tensor.h>

enum npuq_order {
	/* The original layout, without padding; or the device's, if the original is unknown. */
	NPUQ_ORDER_ORIGINAL,
	/* As stored, padding included. */
	NPUQ_ORDER_DEVICE,
};

/* What a tensor looks like in one order. */
struct npuq_view {
	enum npuq_format format;
	/* One of the tensor's two shapes. Rank 0 stands for a single row of all the elements. */
	struct npuq_shape shape;
	uint64_t elements;
	uint64_t values;
	/* Whether the type holds numbers at all. */
	bool numeric;
	/* Whether this is another layout than the device's. */
	bool converted;
	/* Why the original layout was asked for but cannot be had, or null. */
	const char *caveat;
};

NPUQ_API int npuq_tensor_view(const struct npuq_tensor *tensor, enum npuq_order order,
			      struct npuq_view *out);

/*
 * Copies @count elements, from the @first on, or fails with -ERANGE. They keep their type, except
 * that those narrower than a byte become FLOAT.
 */
NPUQ_API int npuq_tensor_read(const struct npuq_tensor *tensor, enum npuq_order order,
			      uint64_t first, size_t count, void *out);

/* The same for values, as doubles. */
NPUQ_API int npuq_tensor_read_values(const struct npuq_tensor *tensor, enum npuq_order order,
				     uint64_t first, size_t count, double *out);

struct npuq_stats {
	uint64_t count;
	uint64_t nan_count;
	uint64_t negative_inf_count;
	uint64_t positive_inf_count;
	/* Exact for 64-bit integers too. They pass over NaN, and are NaN if nothing else is there. */
	long double min, max;
	/*
	 * NaN and infinity carry into these, as in IEEE arithmetic. For floats of 16 bits or fewer they
	 * are good to seven digits of the values' size; otherwise to a double's.
	 */
	double mean, l2norm;
	bool integer;
};

/* Makes one pass over the values, on the calling thread. */
NPUQ_API int npuq_tensor_stats(const struct npuq_tensor *tensor, enum npuq_order order,
			       struct npuq_stats *out);

/* Looks for NaN or infinity outside the padding, and stops at the first. Integers are not read. */
NPUQ_API int npuq_tensor_has_nonfinite(const struct npuq_tensor *tensor, bool *out);

/* Counts the finite values in @count equal bins from @low to @high, which it finds. */
NPUQ_API int npuq_tensor_histogram(const struct npuq_tensor *tensor, enum npuq_order order,
				   uint64_t *bins, size_t count, double *low, double *high);

/*
 * Writes a file for numpy.load(). A type that numpy lacks widens to float32 or complex64.
 * @flags is as for npuq_file_save().
 */
NPUQ_API int npuq_tensor_save_npy(const struct npuq_tensor *tensor, enum npuq_order order,
				  const char *path, uint32_t flags);

/* A part of a tensor: along the last axis, at one index of it, or across the last two. */
enum npuq_patch {
	NPUQ_PATCH_NONE,
	NPUQ_PATCH_ROW,
	NPUQ_PATCH_COLUMN,
	NPUQ_PATCH_TILE,
	NPUQ_PATCH_PLANE,
};

/* How far a tensor is from a reference. Documentation/compare.md defines each figure. */
struct npuq_metrics {
	double cosine;
	double max_absolute_error;
	double accumulated_relative_error;
	double relative_distance;
	double kl_divergence;
	double mean, deviation, reference_mean, reference_deviation;
	double mean_absolute_error;
	double root_mean_square_error;
	double max_relative_error;
	double mean_relative_error;
	/* The Euclidean norms, and the reference's largest magnitude. */
	double norm, reference_norm, reference_peak;
	/* The values that the figures cover. */
	uint64_t count;
	/* Places where both have NaN, or the same infinity. The figures leave these out. */
	uint64_t shared_nonfinite;
	/* The other places with NaN or infinity. These carry into the figures. */
	uint64_t lone_nonfinite;
	/* Whether all the values are equal; exact for 64-bit integers of one type too. */
	bool identical;
	/* Whether the shapes differ although no layout explains it. The lengths are the same. */
	bool shapes_differ;
	/* Whether all of the reference lies between 0 and 1. */
	bool of_probabilities;
	/* Places where both have a mask's fill, but not the same. The figures take both for 0. */
	uint64_t unlike_masks;
	/* The size of the reference's ordinary values. No robust error is measured against less. */
	double typical_size;
	/* Of the robust errors, which no mask or outlier hides: root mean square, and largest. */
	double robust_distance, largest_robust_error;
	/*
	 * The rest is 0 unless an error is above 0.0125. The worst patch's root mean square; the
	 * lower quartile; and the mean signed error, over the median magnitude.
	 */
	double patch_error, noise, offset;
	enum npuq_patch patch;
	/* Counted in values: where that patch starts, and where the largest robust error is. */
	uint64_t patch_place, largest_place;
};

/*
 * Compares in double precision. With NPUQ_ORDER_ORIGINAL, the two may differ in layout, and each
 * supplies what the other does not know of the original. Unless @view is null it receives the order
 * used. Fails with -EINVAL if the lengths differ. Large tensors are shared among threads, which end
 * before the call returns.
 */
NPUQ_API int npuq_tensor_compare(const struct npuq_tensor *tensor,
				 const struct npuq_tensor *reference, enum npuq_order order,
				 struct npuq_metrics *out, struct npuq_view *view);

#endif
