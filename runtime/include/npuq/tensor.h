/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Data types, layouts and shapes. Every call here is thread-safe. */
#ifndef NPUQ_TENSOR_H
#define NPUQ_TENSOR_H

#include <npuq/base.h>
#include <npuq/uapi/tensor.h>

#define NPUQ_MAX_RANK 8

/* Numbers are read where they lie in a file, at any alignment. */
typedef int64_t npuq_packed_int __attribute__((aligned(1), may_alias));

/* A shape of any rank, in memory that someone else owns. */
struct npuq_shape {
	const npuq_packed_int *dims;
	size_t rank;
};

/* For C. It lasts until the end of the block. */
#define NPUQ_SHAPE(...)                                         \
	((struct npuq_shape){ (const int64_t[]){ __VA_ARGS__ }, \
			      sizeof((const int64_t[]){ __VA_ARGS__ }) / sizeof(int64_t) })

/* It holds its own dimensions, so it can be copied, and can travel with a message. */
struct npuq_tensor_desc {
	enum npuq_dtype dtype;
	enum npuq_format format;
	struct {
		uint32_t rank;
		int64_t dims[NPUQ_MAX_RANK];
	} shape;
};

/* As from a .dbg file. Such a filter is converted only if its shapes allow just one count. */
#define NPUQ_GROUPS_UNKNOWN UINT32_MAX

/* A tensor's bytes as the device holds them, and what they mean. */
struct npuq_tensor {
	enum npuq_dtype dtype;
	enum npuq_format format;
	/* The group count of a grouped FRACTAL_Z, or NPUQ_GROUPS_UNKNOWN; otherwise 0. */
	uint32_t groups;
	struct npuq_shape shape;
	/* What the model's author wrote. Rank 0 and NPUQ_FORMAT_RESERVED each mean unknown. */
	struct npuq_shape original_shape;
	enum npuq_format original_format;
	/* Of any alignment. @size may exceed what the shape needs: the tensor is the leading part. */
	const void *data;
	uint64_t size;
};

/* Such as "FLOAT16", or null for a number that CANN does not use. */
NPUQ_API const char *npuq_dtype_name(enum npuq_dtype dtype);

/* The width of one element, or 0 for a type that has none, such as STRING. */
NPUQ_API unsigned int npuq_dtype_bits(enum npuq_dtype dtype);

/* Takes CANN's name, with or without "DT_", or numpy's. Case and outer spaces do not matter. */
NPUQ_API int npuq_dtype_parse(const char *name, enum npuq_dtype *out);

/* Such as "NC1HWC0", or null for a number that CANN does not use. @format may be a whole word. */
NPUQ_API const char *npuq_format_name(enum npuq_format format);

/* Takes CANN's name, with or without "FORMAT_". Case and outer spaces do not matter. */
NPUQ_API int npuq_format_parse(const char *name, enum npuq_format *out);

/*
 * The bytes that a tensor fills, rounded up; rank 0 is one element. Fails with -EINVAL for a type
 * without a width or a negative (unknown) dimension, and with -EOVERFLOW past 2^63 - 1 bits.
 */
NPUQ_API int npuq_tensor_size(enum npuq_dtype dtype, const npuq_packed_int *dims, size_t rank,
			      uint64_t *out);

#endif
