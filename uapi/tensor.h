/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/* The numbers of data types and layouts, as heads and records hold them. */
#ifndef NPUQ_UAPI_TENSOR_H
#define NPUQ_UAPI_TENSOR_H

#include <linux/types.h>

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
#define NPUQ_FORMAT_PRIMARY(word) ((enum npuq_format)((__u32)(word)&0xff))
#define NPUQ_FORMAT_GROUPS(word) ((__u32)(word) >> 8 & 0xffff)

#endif
