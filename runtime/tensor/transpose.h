/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Transposing a small square in the vectors that every processor has. */
#ifndef NPUQ_TENSOR_TRANSPOSE_H
#define NPUQ_TENSOR_TRANSPOSE_H

#include <stddef.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
#define VECTOR_BYTES 16

/* Sparse cannot read vector C. */
#ifdef __CHECKER__
void transpose_square(size_t bytes, const uint8_t *in, size_t in_step, uint8_t *out,
		      size_t out_step);
#else
typedef uint8_t v8 __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
typedef uint16_t v16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t v32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t v64 __attribute__((vector_size(VECTOR_BYTES)));

/* Takes elements from @a and @b by turns: those of their first halves, then of their second. */
INLINE void interleave(size_t bytes, v8 a, v8 b, v8 out[2])
{
#define SHUFFLE(type, ...) (v8) __builtin_shufflevector((type)a, (type)b, __VA_ARGS__)
	if (bytes == 1) {
		out[0] = SHUFFLE(v8, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
		out[1] = SHUFFLE(v8, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
	} else if (bytes == 2) {
		out[0] = SHUFFLE(v16, 0, 8, 1, 9, 2, 10, 3, 11);
		out[1] = SHUFFLE(v16, 4, 12, 5, 13, 6, 14, 7, 15);
	} else if (bytes == 4) {
		out[0] = SHUFFLE(v32, 0, 4, 1, 5);
		out[1] = SHUFFLE(v32, 2, 6, 3, 7);
	} else {
		out[0] = SHUFFLE(v64, 0, 2);
		out[1] = SHUFFLE(v64, 1, 3);
	}
#undef SHUFFLE
}

/* A square of one vector a side is transposed by as many perfect shuffles as its side has bits. */
INLINE void transpose_square(size_t bytes, const uint8_t *in, size_t in_step, uint8_t *out,
			     size_t out_step)
{
	const size_t side = VECTOR_BYTES / bytes;
	v8 lines[VECTOR_BYTES], mixed[VECTOR_BYTES];

#pragma GCC unroll 16
	for (size_t i = 0; i < side; i++)
		lines[i] = *(const v8 *)(in + i * in_step);
#pragma GCC unroll 4
	for (size_t round = 1; round < side; round *= 2) {
#pragma GCC unroll 8
		for (size_t i = 0; i < side / 2; i++)
			interleave(bytes, lines[i], lines[i + side / 2], &mixed[2 * i]);
#pragma GCC unroll 16
		for (size_t i = 0; i < side; i++)
			lines[i] = mixed[i];
	}
#pragma GCC unroll 16
	for (size_t i = 0; i < side; i++)
		*(v8 *)(out + i * out_step) = lines[i];
}
#endif

#endif
