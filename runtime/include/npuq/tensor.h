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
	NPUQ_FORMAT_HWCN = 16,
	NPUQ_FORMAT_FRACTAL_NZ = 29,
	NPUQ_FORMAT_RESERVED = 40,
};

#define NPUQ_MAX_RANK 8

struct npuq_shape {
	uint32_t rank;
	int64_t dims[NPUQ_MAX_RANK];
};

struct npuq_tensor_desc {
	enum npuq_dtype dtype;
	enum npuq_format format;
	struct npuq_shape shape;
};

#endif
