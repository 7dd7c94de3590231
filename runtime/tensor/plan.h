/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Where a tensor's elements lie in its payload, taken in a chosen order, and fetching them. */
#ifndef NPUQ_TENSOR_PLAN_H
#define NPUQ_TENSOR_PLAN_H

#include <npuq/values.h>

#include "tensor/kernels.h"

/* The most that is converted at once. */
#define NPUQ_SLAB_BYTES ((size_t)4 << 20)

/* Index i along an axis lies i / block * block_step + i % block * step elements into the payload. */
struct npuq_axis {
	uint64_t size, step, block, block_step;
};

/* In a grouped filter, a channel's place depends on the group that its kernel belongs to. */
struct npuq_grouping {
	/* Zero if there are no groups. */
	uint64_t kernels_per_group;
	/* How many groups share one matrix, along its diagonal, and the step to the next matrix. */
	uint64_t groups_per_matrix, matrix_step;
	size_t kernel_axis, channel_axis;
};

struct npuq_plan {
	struct npuq_view view;
	const uint8_t *data;
	enum npuq_dtype dtype;
	/* What fetching yields. */
	enum npuq_encoding encoding;
	size_t element_bytes, values_per_element;
	/* Elements narrower than a byte are unpacked to F32; for the others this is 0. */
	unsigned int packed_bits;
	/* Those in the payload, padding included. */
	uint64_t device_elements;
	/* Outermost first. With none, the elements are simply in order. */
	struct npuq_axis axes[NPUQ_MAX_RANK];
	size_t axis_count;
	struct npuq_grouping grouping;
};

int npuq_plan_make(const struct npuq_tensor *tensor, enum npuq_order order, struct npuq_plan *plan);

/* Gives @plan, made for the device's order, the axes of the original; or a caveat. */
void npuq_plan_restore_layout(const struct npuq_tensor *tensor, struct npuq_plan *plan);

/* Drops and merges axes where that changes nothing. */
void npuq_plan_simplify(struct npuq_plan *plan);

/* For work that takes the elements in any order: reads straight through if there is no padding. */
void npuq_plan_ignore_order(struct npuq_plan *plan);

/* Apart from dimensions of 1, which do not move anything. Rank 0 goes with any shape. */
bool npuq_same_shape(struct npuq_shape a, struct npuq_shape b);

/* The names of a plain format's axes, such as "NHWC", or null. */
const char *npuq_format_letters(enum npuq_format format);

static inline bool npuq_plan_is_direct(const struct npuq_plan *plan)
{
	return !plan->axis_count && !plan->packed_bits;
}

/* Copies @count elements, from the @first on, to @out. */
void npuq_plan_gather(const struct npuq_plan *plan, uint64_t first, size_t count, void *out);

/*
 * Points at those elements: in place if they lie in order, or else in *@copy. That is allocated if
 * it is null, may be passed again for no more elements, and is the caller's to free. Returns null
 * if memory is short.
 */
const uint8_t *npuq_plan_fetch(const struct npuq_plan *plan, uint64_t first, size_t count,
			       void **copy);

/* Hands all the values to @visit, a slab at a time, until it returns other than 0. */
int npuq_plan_scan(const struct npuq_plan *plan,
		   int (*visit)(const struct npuq_plan *plan, const uint8_t *values, size_t count,
				void *context),
		   void *context);

#endif
