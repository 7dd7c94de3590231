/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* From each encoding to floats and doubles, for vector_kernels.h. */
#ifndef NPUQ_TENSOR_VECTOR_DECODE_H
#define NPUQ_TENSOR_VECTOR_DECODE_H

#include "tensor/vector.h"

#define FLOAT_BIAS 127
#define FLOAT_MANTISSA_BITS 23

INLINE vfloat with_sign(vfloat magnitude, vint sign_bit)
{
	return (vfloat)((vuint)magnitude | (vuint)sign_bit << 31);
}

/* For processors that have no instruction for it. */
INLINE vfloat decode_halves(vhalf halves)
{
	vint code = widen_halves(halves), rest = code & 0x7fff;
	vint normal = (rest << 13) + ((FLOAT_BIAS - 15) << FLOAT_MANTISSA_BITS);
	vfloat subnormal = __builtin_convertvector(rest, vfloat) * 0x1p-24F;

	normal |= (rest >= 0x7c00) & (0xff << FLOAT_MANTISSA_BITS);
	return with_sign(pick_floats(rest < 0x400, subnormal, (vfloat)normal), code >> 15);
}

/* Moved into a half's fields, the code is 256 times too small. */
INLINE vfloat decode_e4m3(vhalf code)
{
	vhalf moved = (code + (code & 0x80)) << 7;

	/* Only NaN, which is all ones, carries into the half's top exponent bit. */
	return halves_to_floats(moved | ((moved + 0x80) & 0x4000)) * 256;
}

INLINE vfloat decode_e8m0(vint code)
{
	/* The top mantissa bit makes 2^-127 of the lowest code, and NaN of the highest. */
	return (vfloat)(code << FLOAT_MANTISSA_BITS | ((((code + 1) & 0xfe) == 0) & (1 << 22)));
}

/* A prefix says how the bits are shared between exponent and mantissa. True is -1 in a vector. */
INLINE vfloat decode_hif8(vint code)
{
	vint rest = code & 0x7f, one = (vint){} + 1;
	vint taken = (rest >= 0x40) + (rest >= 0x60);
	vint mantissa_bits = 3 + taken;
	/* Those after the exponent's sign, above which stands an implied 1. */
	vint exponent_bits = -taken - (rest >= 0x20), implied = one << exponent_bits;
	vint field = rest >> mantissa_bits;
	vint negative = (field & implied) != 0;
	vint magnitude = (implied | (field & (implied - 1))) & (rest >= 0x10);
	vint exponent = (magnitude ^ negative) - negative;
	vint mantissa = (rest & ((one << mantissa_bits) - 1))
			<< (FLOAT_MANTISSA_BITS - mantissa_bits);
	vfloat value = (vfloat)((exponent + FLOAT_BIAS) << FLOAT_MANTISSA_BITS | mantissa);
	vint tiny = ((rest - 23 + FLOAT_BIAS) << FLOAT_MANTISSA_BITS) & (rest != 0);

	value = pick_floats(rest < 8, (vfloat)tiny, value);
	value = pick_floats(rest == 0x6f, floats_of(INFINITY), value);
	return pick_floats(code == 0x80, floats_of(NAN), with_sign(value, code >> 7));
}

/* Whether a float cannot hold every value. */
INLINE bool is_wide(enum npuq_encoding encoding)
{
	return encoding == NPUQ_F64 || encoding >= NPUQ_I32;
}

INLINE vfloat load_floats(enum npuq_encoding encoding, const void *data)
{
	const vhalf *halves = data;

	switch (encoding) {
	case NPUQ_F16:
		return halves_to_floats(*halves);
	case NPUQ_BF16:
		return (vfloat)((vuint)widen_halves(*halves) << 16);
	case NPUQ_E5M2:
		return halves_to_floats(widen_bytes(data) << 8);
	case NPUQ_E4M3:
		return decode_e4m3(widen_bytes(data));
	case NPUQ_E8M0:
		return decode_e8m0(widen_halves(widen_bytes(data)));
	case NPUQ_HIF8:
		return decode_hif8(widen_halves(widen_bytes(data)));
	case NPUQ_I8:
		return __builtin_convertvector(widen_halves(widen_bytes(data) ^ 0x80) - 0x80,
					       vfloat);
	case NPUQ_U8:
		return __builtin_convertvector(widen_halves(widen_bytes(data)), vfloat);
	case NPUQ_I16:
		return __builtin_convertvector(widen_halves(*halves ^ 0x8000) - 0x8000, vfloat);
	case NPUQ_U16:
		return __builtin_convertvector(widen_halves(*halves), vfloat);
	default:
		return *(const vfloat *)data;
	}
}

/* One step's values. */
struct doubles {
	vdouble low, high;
};

INLINE struct doubles split_floats(vfloat v)
{
	return (struct doubles){ low_doubles(v), high_doubles(v) };
}

INLINE vdouble load_wide(enum npuq_encoding encoding, const void *data)
{
	typedef int32_t narrow_int VECTOR(VECTOR_BYTES / 2);

	switch (encoding) {
	case NPUQ_I32:
		return __builtin_convertvector(*(const narrow_int *)data, vdouble);
	case NPUQ_U32:
		return __builtin_convertvector(*(const narrow_int *)data ^ INT32_MIN, vdouble) +
		       0x1p31;
	case NPUQ_I64:
		return __builtin_convertvector(*(const vlong *)data, vdouble);
	case NPUQ_U64:
		return __builtin_convertvector(*(const vulong *)data, vdouble);
	default:
		return *(const vdouble *)data;
	}
}

INLINE struct doubles load_doubles(enum npuq_encoding encoding, const uint8_t *data)
{
	if (!is_wide(encoding))
		return split_floats(load_floats(encoding, data));
	return (struct doubles){
		load_wide(encoding, data),
		load_wide(encoding, data + DOUBLE_LANES * npuq_encoding_bytes(encoding)),
	};
}

INLINE void convert_step(enum npuq_encoding encoding, const uint8_t *data, bool wide, void *out)
{
	if (wide) {
		struct doubles values = load_doubles(encoding, data);

		((vdouble *)out)[0] = values.low;
		((vdouble *)out)[1] = values.high;
	} else {
		*(vfloat *)out = load_floats(encoding, data);
	}
}

INLINE void convert(enum npuq_encoding encoding, const uint8_t *data, size_t count, bool wide,
		    uint8_t *out)
{
	size_t in_bytes = npuq_encoding_bytes(encoding), out_bytes = wide ? 8 : 4;

	for (; count >= LANES; count -= LANES, data += LANES * in_bytes, out += LANES * out_bytes)
		convert_step(encoding, data, wide, out);
	if (count) {
		uint8_t padded[LANES * 8] = {}, converted[LANES * 8];

		memcpy(padded, data, count * in_bytes);
		convert_step(encoding, padded, wide, converted);
		memcpy(out, converted, count * out_bytes);
	}
}

/* Each encoding gets a loop of its own, by a case in which it is a constant. */
static TARGET void to_floats(enum npuq_encoding encoding, const void *data, size_t count,
			     float *out)
{
#define CASE(name, ...)                                                   \
	case NPUQ_##name:                                                 \
		convert(NPUQ_##name, data, count, false, (uint8_t *)out); \
		break;
	switch (encoding) {
		NPUQ_FLOAT_ENCODINGS(CASE)
	default:
		break;
	}
#undef CASE
}

static TARGET void to_doubles(enum npuq_encoding encoding, const void *data, size_t count,
			      double *out)
{
#define CASE(name, ...)                                                  \
	case NPUQ_##name:                                                \
		convert(NPUQ_##name, data, count, true, (uint8_t *)out); \
		break;
	switch (encoding) {
		NPUQ_ENCODINGS(CASE)
	}
#undef CASE
}

#endif
