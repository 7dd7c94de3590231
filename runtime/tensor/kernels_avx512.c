// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "tensor/kernels.h"

/* Sparse cannot read vector C. */
#if defined(__x86_64__) && !defined(__CHECKER__)
#include <immintrin.h>

#define VECTOR_BYTES 64
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma")))
#define KERNELS npuq_kernels_avx512

#define widen_bytes(bytes) ((vhalf)_mm256_cvtepu8_epi16(_mm_loadu_si128(bytes)))
#define widen_halves(v) ((vint)_mm512_cvtepu16_epi32((__m256i)(v)))
#define halves_to_floats(v) _mm512_cvtph_ps((__m256i)(v))
#define low_doubles(v) _mm512_cvtps_pd(_mm512_castps512_ps256(v))
#define high_doubles(v) _mm512_cvtps_pd(_mm512_extractf32x8_ps(v, 1))
#define min_floats _mm512_min_ps
#define max_floats _mm512_max_ps
#define min_doubles _mm512_min_pd
#define max_doubles _mm512_max_pd
#define min_bytes(a, b) ((vbytes)_mm512_min_epu8((__m512i)(a), (__m512i)(b)))
#define max_bytes(a, b) ((vbytes)_mm512_max_epu8((__m512i)(a), (__m512i)(b)))
#define max_signed_bytes(a, b) ((vbytes)_mm512_max_epi8((__m512i)(a), (__m512i)(b)))
#define max_words(a, b) ((vwords)_mm512_max_epu16((__m512i)(a), (__m512i)(b)))
#define min_signed_words(a, b) ((vwords)_mm512_min_epi16((__m512i)(a), (__m512i)(b)))
#define max_signed_words(a, b) ((vwords)_mm512_max_epi16((__m512i)(a), (__m512i)(b)))
#define min_longs(a, b) ((vlong)_mm512_min_epi64((__m512i)(a), (__m512i)(b)))
#define max_longs(a, b) ((vlong)_mm512_max_epi64((__m512i)(a), (__m512i)(b)))
#define add_products(a, b) ((vint)_mm512_madd_epi16((__m512i)(a), (__m512i)(b)))
#define look_up(table, codes, odd) \
	((vwords)look_up_signed((const __m512i_u *)(table), (__m512i)(codes), odd))

/* The second half of the table is the first with a sign, and only the first fits in registers. */
static inline TARGET __m512i look_up_signed(const __m512i_u *table, __m512i codes, bool odd)
{
	__m512i index = odd ? _mm512_srli_epi16(codes, 8) : codes;
	__m512i raised = odd ? codes : _mm512_slli_epi16(codes, 8);
	__m512i found =
		_mm512_mask_blend_epi16(_mm512_test_epi16_mask(index, _mm512_set1_epi16(64)),
					_mm512_permutex2var_epi16(table[0], index, table[1]),
					_mm512_permutex2var_epi16(table[2], index, table[3]));

	return found | (raised & _mm512_set1_epi16(INT16_MIN));
}

#include "tensor/vector_kernels.h"
#endif
