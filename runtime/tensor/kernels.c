// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The kernels that every processor of an architecture can run, and the choice among the sets. */
#include "tensor/kernels.h"

#define VECTOR_BYTES 16
#define TARGET
#define KERNELS npuq_kernels_baseline

#ifdef __aarch64__
#include <arm_neon.h>

#define widen_halves(v) ((vint)vmovl_u16((uint16x4_t)(v)))
#define halves_to_floats(v) vcvt_f32_f16((float16x4_t)(v))
#define low_doubles(v) vcvt_f64_f32(vget_low_f32(v))
#define high_doubles(v) vcvt_high_f64_f32(v)
#else
#define widen_halves(v) __builtin_convertvector(v, vint)
#define halves_to_floats decode_halves
#define low_doubles(v) ((vdouble){ (v)[0], (v)[1] })
#define high_doubles(v) ((vdouble){ (v)[2], (v)[3] })
#endif

#define widen_bytes(bytes) __builtin_convertvector(*(const vnarrow *)(bytes), vhalf)
/* Not NEON's own minimum, which lets a signalling NaN through. */
#define min_floats(v, least) pick_floats((v) < (least), v, least)
#define max_floats(v, most) pick_floats((v) > (most), v, most)
#define min_doubles(v, least) pick_doubles((v) < (least), v, least)
#define max_doubles(v, most) pick_doubles((v) > (most), v, most)
#define min_bytes(a, b) pick((a) < (b), a, b)
#define max_bytes(a, b) pick((a) > (b), a, b)
#define max_signed_bytes(a, b) pick((vchar)(a) > (vchar)(b), a, b)
#define max_words(a, b) pick((a) > (b), a, b)
#define min_signed_words(a, b) pick((vshort)(a) < (vshort)(b), a, b)
#define max_signed_words(a, b) pick((vshort)(a) > (vshort)(b), a, b)
#define min_longs(a, b) pick((a) < (b), a, b)
#define max_longs(a, b) pick((a) > (b), a, b)
#define add_products(a, b) ((vint)(((vuint)((a) * (b)) & 0xffff) + ((vuint)((a) * (b)) >> 16)))

/* Sparse cannot read vector C. */
#ifndef __CHECKER__
#include "tensor/vector_kernels.h"
#endif

#ifdef __x86_64__
#include <sys/platform/x86.h>
#endif

/* Asking the C library lets GLIBC_TUNABLES switch a set off, as the tests do. */
const struct npuq_kernels *npuq_kernels(void)
{
#ifdef __x86_64__
	/* Every processor with these has AVX512VL too, for which glibc's macro overflows an int. */
	if (CPU_FEATURE_ACTIVE(AVX512F) && CPU_FEATURE_ACTIVE(AVX512BW) &&
	    CPU_FEATURE_ACTIVE(AVX512DQ))
		return &npuq_kernels_avx512;
	if (CPU_FEATURE_ACTIVE(AVX2) && CPU_FEATURE_ACTIVE(FMA) && CPU_FEATURE_ACTIVE(F16C))
		return &npuq_kernels_avx2;
#endif
	return &npuq_kernels_baseline;
}
