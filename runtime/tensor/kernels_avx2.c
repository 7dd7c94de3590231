// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "tensor/kernels.h"

/* Sparse cannot read vector C. */
#if defined(__x86_64__) && !defined(__CHECKER__)
#include <immintrin.h>

#define VECTOR_BYTES 32
#define TARGET __attribute__((target("avx2,fma,f16c")))
#define KERNELS npuq_kernels_avx2

#define widen_bytes(bytes) ((vhalf)_mm_cvtepu8_epi16(_mm_loadu_si64(bytes)))
#define widen_halves(v) ((vint)_mm256_cvtepu16_epi32((__m128i)(v)))
#define halves_to_floats(v) _mm256_cvtph_ps((__m128i)(v))
#define low_doubles(v) _mm256_cvtps_pd(_mm256_castps256_ps128(v))
#define high_doubles(v) _mm256_cvtps_pd(_mm256_extractf128_ps(v, 1))
#define min_floats _mm256_min_ps
#define max_floats _mm256_max_ps
#define min_doubles _mm256_min_pd
#define max_doubles _mm256_max_pd
#define min_bytes(a, b) ((vbytes)_mm256_min_epu8((__m256i)(a), (__m256i)(b)))
#define max_bytes(a, b) ((vbytes)_mm256_max_epu8((__m256i)(a), (__m256i)(b)))
#define max_signed_bytes(a, b) ((vbytes)_mm256_max_epi8((__m256i)(a), (__m256i)(b)))
#define max_words(a, b) ((vwords)_mm256_max_epu16((__m256i)(a), (__m256i)(b)))
#define min_signed_words(a, b) ((vwords)_mm256_min_epi16((__m256i)(a), (__m256i)(b)))
#define max_signed_words(a, b) ((vwords)_mm256_max_epi16((__m256i)(a), (__m256i)(b)))
#define min_longs(a, b) pick((a) < (b), a, b)
#define max_longs(a, b) pick((a) > (b), a, b)
#define add_products(a, b) ((vint)_mm256_madd_epi16((__m256i)(a), (__m256i)(b)))

#include "tensor/vector_kernels.h"
#endif
