// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <string.h>

#include "common/error.h"
#include "tensor/types.h"

#define SPACES " \t\r\n"

struct dtype_row {
	const char *name;
	const char *numpy_name;
	uint8_t dump_number;
	uint8_t bits;
	struct npuq_storage storage;
};

#define DTYPE(name, ...) [NPUQ_DT_##name] = { #name, __VA_ARGS__ }

static const struct dtype_row dtypes[] = {
	DTYPE(UNDEFINED, "undefined", 0, 0),
	DTYPE(FLOAT, "float32", 1, 32, { NPUQ_F32, 1 }),
	DTYPE(FLOAT16, "float16", 2, 16, { NPUQ_F16, 1 }),
	DTYPE(INT8, "int8", 3, 8, { NPUQ_I8, 1 }),
	DTYPE(UINT8, "uint8", 4, 8, { NPUQ_U8, 1 }),
	DTYPE(INT16, "int16", 5, 16, { NPUQ_I16, 1 }),
	DTYPE(UINT16, "uint16", 6, 16, { NPUQ_U16, 1 }),
	DTYPE(INT32, "int32", 7, 32, { NPUQ_I32, 1 }),
	DTYPE(INT64, "int64", 8, 64, { NPUQ_I64, 1 }),
	DTYPE(UINT32, "uint32", 9, 32, { NPUQ_U32, 1 }),
	DTYPE(UINT64, "uint64", 10, 64, { NPUQ_U64, 1 }),
	DTYPE(BOOL, "bool", 11, 8, { NPUQ_U8, 1 }),
	DTYPE(DOUBLE, "float64", 12, 64, { NPUQ_F64, 1 }),
	DTYPE(STRING, "string", 13, 0),
	DTYPE(DUAL_SUB_INT8, "dual_sub_int8", 14, 8, { NPUQ_I8, 1 }),
	DTYPE(DUAL_SUB_UINT8, "dual_sub_uint8", 15, 8, { NPUQ_U8, 1 }),
	DTYPE(COMPLEX64, "complex64", 16, 64, { NPUQ_F32, 2 }),
	DTYPE(COMPLEX128, "complex128", 17, 128, { NPUQ_F64, 2 }),
	DTYPE(QINT8, "qint8", 18, 8, { NPUQ_I8, 1 }),
	DTYPE(QINT16, "qint16", 19, 16, { NPUQ_I16, 1 }),
	DTYPE(QINT32, "qint32", 20, 32, { NPUQ_I32, 1 }),
	DTYPE(QUINT8, "quint8", 21, 8, { NPUQ_U8, 1 }),
	DTYPE(QUINT16, "quint16", 22, 16, { NPUQ_U16, 1 }),
	DTYPE(RESOURCE, "resource", 23, 64),
	DTYPE(STRING_REF, "string_ref", 24, 0),
	DTYPE(DUAL, "dual", 25, 40),
	DTYPE(VARIANT, "variant", 26, 64),
	DTYPE(BF16, "bfloat16", 27, 16, { NPUQ_BF16, 1 }),
	DTYPE(INT4, "int4", 28, 4, { NPUQ_F32, 1 }),
	DTYPE(UINT1, "uint1", 29, 1, { NPUQ_F32, 1 }),
	DTYPE(INT2, "int2", 30, 2, { NPUQ_F32, 1 }),
	DTYPE(UINT2, "uint2", 31, 2, { NPUQ_F32, 1 }),
	DTYPE(COMPLEX32, "complex32", 32, 32, { NPUQ_F16, 2 }),
	DTYPE(HIFLOAT8, "hifloat8", 33, 8, { NPUQ_HIF8, 1 }),
	DTYPE(FLOAT8_E5M2, "float8_e5m2", 34, 8, { NPUQ_E5M2, 1 }),
	DTYPE(FLOAT8_E4M3FN, "float8_e4m3fn", 35, 8, { NPUQ_E4M3, 1 }),
	DTYPE(FLOAT8_E8M0, "float8_e8m0", 36, 8, { NPUQ_E8M0, 1 }),
	DTYPE(FLOAT6_E3M2, "float6_e3m2", 37, 6, { NPUQ_F32, 1 }),
	DTYPE(FLOAT6_E2M3, "float6_e2m3", 38, 6, { NPUQ_F32, 1 }),
	DTYPE(FLOAT4_E2M1, "float4_e2m1", 39, 4, { NPUQ_F32, 1 }),
	DTYPE(FLOAT4_E1M2, "float4_e1m2", 40, 4, { NPUQ_F32, 1 }),
	DTYPE(HIFLOAT4, "hifloat4", 41, 4),
	DTYPE(HIFLOAT4_SCALE, "hifloat4_scale", 42, 0),
};

static const char *const format_names[256] = {
	[0] = "NCHW",
	[1] = "NHWC",
	[2] = "ND",
	[3] = "NC1HWC0",
	[4] = "FRACTAL_Z",
	[5] = "NC1C0HWPAD",
	[6] = "NHWC1C0",
	[7] = "FSR_NCHW",
	[8] = "FRACTAL_DECONV",
	[9] = "C1HWNC0",
	[10] = "FRACTAL_DECONV_TRANSPOSE",
	[11] = "FRACTAL_DECONV_SP_STRIDE_TRANS",
	[12] = "NC1HWC0_C04",
	[13] = "FRACTAL_Z_C04",
	[14] = "CHWN",
	[15] = "FRACTAL_DECONV_SP_STRIDE8_TRANS",
	[16] = "HWCN",
	[17] = "NC1KHKWHWC0",
	[18] = "BN_WEIGHT",
	[19] = "FILTER_HWCK",
	[20] = "HASHTABLE_LOOKUP_LOOKUPS",
	[21] = "HASHTABLE_LOOKUP_KEYS",
	[22] = "HASHTABLE_LOOKUP_VALUE",
	[23] = "HASHTABLE_LOOKUP_OUTPUT",
	[24] = "HASHTABLE_LOOKUP_HITS",
	[25] = "C1HWNCoC0",
	[26] = "MD",
	[27] = "NDHWC",
	[28] = "FRACTAL_ZZ",
	[29] = "FRACTAL_NZ",
	[30] = "NCDHW",
	[31] = "DHWCN",
	[32] = "NDC1HWC0",
	[33] = "FRACTAL_Z_3D",
	[34] = "CN",
	[35] = "NC",
	[36] = "DHWNC",
	[37] = "FRACTAL_Z_3D_TRANSPOSE",
	[38] = "FRACTAL_ZN_LSTM",
	[39] = "FRACTAL_Z_G",
	[40] = "RESERVED",
	[41] = "ALL",
	[42] = "NULL",
	[43] = "ND_RNN_BIAS",
	[44] = "FRACTAL_ZN_RNN",
	[45] = "NYUV",
	[46] = "NYUV_A",
	[47] = "NCL",
	[48] = "FRACTAL_Z_WINO",
	[49] = "C1HWC0",
	[50] = "FRACTAL_NZ_C0_16",
	[51] = "FRACTAL_NZ_C0_32",
	[52] = "FRACTAL_NZ_C0_2",
	[53] = "FRACTAL_NZ_C0_4",
	[54] = "FRACTAL_NZ_C0_8",
	[255] = "MAX",
};

static const struct dtype_row *row_of(enum npuq_dtype dtype)
{
	static const struct dtype_row unused;

	return (size_t)dtype < ARRAY_SIZE(dtypes) ? &dtypes[dtype] : &unused;
}

const char *npuq_dtype_name(enum npuq_dtype dtype)
{
	return row_of(dtype)->name;
}

const char *npuq_dtype_numpy_name(enum npuq_dtype dtype)
{
	return row_of(dtype)->numpy_name ?: "undefined";
}

unsigned int npuq_dtype_bits(enum npuq_dtype dtype)
{
	return row_of(dtype)->bits;
}

struct npuq_storage npuq_dtype_storage(enum npuq_dtype dtype)
{
	return row_of(dtype)->storage;
}

uint32_t npuq_dtype_to_dump(enum npuq_dtype dtype)
{
	return row_of(dtype)->dump_number;
}

enum npuq_dtype npuq_dtype_from_dump(uint32_t number)
{
	for (size_t i = 0; i < ARRAY_SIZE(dtypes); i++)
		if (dtypes[i].name && dtypes[i].dump_number == number)
			return i;
	return NPUQ_DT_UNDEFINED;
}

/* Whether @text is @name, after an optional @prefix. */
static bool spells(const char *text, const char *prefix, const char *name)
{
	if (!name)
		return false;
	text += strspn(text, SPACES);
	if (!strncasecmp(text, prefix, strlen(prefix)))
		text += strlen(prefix);
	if (strncasecmp(text, name, strlen(name)) != 0)
		return false;
	text += strlen(name);
	return !text[strspn(text, SPACES)];
}

int npuq_dtype_parse(const char *name, enum npuq_dtype *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(dtypes); i++) {
		if (spells(name, "DT_", dtypes[i].name) ||
		    spells(name, "DT_", dtypes[i].numpy_name)) {
			*out = i;
			return 0;
		}
	}
	return npuq_fail(-EINVAL, "'%s' is not a data type, such as FLOAT16 or INT32", name);
}

const char *npuq_format_name(enum npuq_format format)
{
	return format_names[NPUQ_FORMAT_PRIMARY(format)];
}

int npuq_format_parse(const char *name, enum npuq_format *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(format_names); i++) {
		if (spells(name, "FORMAT_", format_names[i])) {
			*out = i;
			return 0;
		}
	}
	return npuq_fail(-EINVAL, "'%s' is not a format, such as ND or NCHW", name);
}

int npuq_tensor_size(enum npuq_dtype dtype, const npuq_packed_int *dims, size_t rank, uint64_t *out)
{
	int64_t bits = npuq_dtype_bits(dtype);

	if (!bits)
		return npuq_fail(-EINVAL, "elements of type %s have no fixed size",
				 npuq_dtype_name(dtype) ?: "unknown");
	for (size_t i = 0; i < rank; i++) {
		if (dims[i] < 0)
			return npuq_fail(-EINVAL, "dimension %zu is %" PRId64 ", not a known size",
					 i, dims[i]);
		if (!dims[i])
			bits = 0;
	}
	for (size_t i = 0; i < rank; i++)
		if (__builtin_mul_overflow(bits, dims[i], &bits))
			return npuq_fail(-EOVERFLOW, "the shape has too many elements");
	*out = DIV_ROUND_UP((uint64_t)bits, 8);
	return 0;
}
