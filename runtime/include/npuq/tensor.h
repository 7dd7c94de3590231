/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Data types, layouts and shapes. Every call here is thread-safe. */
#ifndef NPUQ_TENSOR_H
#define NPUQ_TENSOR_H

#include <npuq/base.h>

/* Numbered as in CANN's graphs and .dbg files. Dump files use other numbers. */
enum npuq_dtype {
	NPUQ_DT_FLOAT = 0,
	NPUQ_DT_FLOAT16 = 1,
	NPUQ_DT_INT8 = 2,
	NPUQ_DT_INT32 = 3,
	NPUQ_DT_UINT8 = 4,
	NPUQ_DT_INT16 = 6,
	NPUQ_DT_UINT16 = 7,
	NPUQ_DT_UINT32 = 8,
	NPUQ_DT_INT64 = 9,
	NPUQ_DT_UINT64 = 10,
	NPUQ_DT_DOUBLE = 11,
	NPUQ_DT_BOOL = 12,
	NPUQ_DT_STRING = 13,
	NPUQ_DT_DUAL_SUB_INT8 = 14,
	NPUQ_DT_DUAL_SUB_UINT8 = 15,
	NPUQ_DT_COMPLEX64 = 16,
	NPUQ_DT_COMPLEX128 = 17,
	NPUQ_DT_QINT8 = 18,
	NPUQ_DT_QINT16 = 19,
	NPUQ_DT_QINT32 = 20,
	NPUQ_DT_QUINT8 = 21,
	NPUQ_DT_QUINT16 = 22,
	NPUQ_DT_RESOURCE = 23,
	NPUQ_DT_STRING_REF = 24,
	NPUQ_DT_DUAL = 25,
	NPUQ_DT_VARIANT = 26,
	NPUQ_DT_BF16 = 27,
	NPUQ_DT_UNDEFINED = 28,
	NPUQ_DT_INT4 = 29,
	NPUQ_DT_UINT1 = 30,
	NPUQ_DT_INT2 = 31,
	NPUQ_DT_UINT2 = 32,
	NPUQ_DT_COMPLEX32 = 33,
	NPUQ_DT_HIFLOAT8 = 34,
	NPUQ_DT_FLOAT8_E5M2 = 35,
	NPUQ_DT_FLOAT8_E4M3FN = 36,
	NPUQ_DT_FLOAT8_E8M0 = 37,
	NPUQ_DT_FLOAT6_E3M2 = 38,
	NPUQ_DT_FLOAT6_E2M3 = 39,
	NPUQ_DT_FLOAT4_E2M1 = 40,
	NPUQ_DT_FLOAT4_E1M2 = 41,
	NPUQ_DT_HIFLOAT4 = 42,
	NPUQ_DT_HIFLOAT4_SCALE = 43,
};

/* The layouts that npuq treats specially. A format may be any of CANN's other numbers too. */
enum npuq_format {
	NPUQ_FORMAT_NCHW = 0,
	NPUQ_FORMAT_NHWC = 1,
	NPUQ_FORMAT_ND = 2,
	NPUQ_FORMAT_NC1HWC0 = 3,
	NPUQ_FORMAT_FRACTAL_Z = 4,
	NPUQ_FORMAT_NC1HWC0_C04 = 12,
	NPUQ_FORMAT_CHWN = 14,
	NPUQ_FORMAT_HWCN = 16,
	NPUQ_FORMAT_C1HWNCOC0 = 25,
	NPUQ_FORMAT_NDHWC = 27,
	NPUQ_FORMAT_FRACTAL_ZZ = 28,
	NPUQ_FORMAT_FRACTAL_NZ = 29,
	NPUQ_FORMAT_NCDHW = 30,
	NPUQ_FORMAT_DHWCN = 31,
	NPUQ_FORMAT_NDC1HWC0 = 32,
	NPUQ_FORMAT_FRACTAL_Z_3D = 33,
	NPUQ_FORMAT_DHWNC = 36,
	NPUQ_FORMAT_RESERVED = 40,
};

/* A graph's format word also holds a group count, in bits 8 to 23, and a block size above it. */
#define NPUQ_FORMAT_PRIMARY(word) ((enum npuq_format)((uint32_t)(word)&0xff))
#define NPUQ_FORMAT_GROUPS(word) ((uint32_t)(word) >> 8 & 0xffff)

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
