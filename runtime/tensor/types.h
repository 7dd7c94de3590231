/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The other numbers and names that data types go by. */
#ifndef NPUQ_TENSOR_TYPES_H
#define NPUQ_TENSOR_TYPES_H

#include <npuq/tensor.h>

/* Dump files number the types differently. An unknown number becomes UNDEFINED either way. */
uint32_t npuq_dtype_to_dump(enum npuq_dtype dtype);
enum npuq_dtype npuq_dtype_from_dump(uint32_t number);

/* Such as "float32". Never null. */
const char *npuq_dtype_numpy_name(enum npuq_dtype dtype);

#endif
