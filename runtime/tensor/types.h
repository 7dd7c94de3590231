/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What only the library needs to know of data types and layouts. */
#ifndef NPUQ_TENSOR_TYPES_H
#define NPUQ_TENSOR_TYPES_H

#include <npuq/tensor.h>

#include "tensor/kernels.h"

/* How a type's values are stored, and how many make an element: 0 if it holds no numbers. */
struct npuq_storage {
	enum npuq_encoding encoding;
	uint8_t values;
};

struct npuq_storage npuq_dtype_storage(enum npuq_dtype dtype);

/* Dump files number the types differently. An unknown number becomes UNDEFINED either way. */
uint32_t npuq_dtype_to_dump(enum npuq_dtype dtype);
enum npuq_dtype npuq_dtype_from_dump(uint32_t number);

/* Whether a filter in this layout may be stored in groups. */
static inline bool npuq_format_has_groups(enum npuq_format format)
{
	return NPUQ_FORMAT_PRIMARY(format) == NPUQ_FORMAT_FRACTAL_Z ||
	       NPUQ_FORMAT_PRIMARY(format) == NPUQ_FORMAT_FRACTAL_Z_3D;
}

/* The count may be in the format's word instead of its own field. */
static inline uint32_t npuq_tensor_groups(const struct npuq_tensor *tensor)
{
	return tensor->groups ?: NPUQ_FORMAT_GROUPS(tensor->format);
}

/* Such as "float32". Never null. */
const char *npuq_dtype_numpy_name(enum npuq_dtype dtype);

#endif
