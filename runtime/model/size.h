/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Byte sizes, as CANN's compiler reckons them for debug info. */
#ifndef NPUQ_MODEL_SIZE_H
#define NPUQ_MODEL_SIZE_H

#include <npuq/model.h>

int npuq_dbg_tensor_size(enum npuq_dtype dtype, enum npuq_format format, struct npuq_shape shape,
			 uint64_t *out);

/* The memory of an operator that no compiler planned: just the sizes of its tensors and areas. */
struct npuq_dbg_memory npuq_dbg_plain_memory(const struct npuq_dbg_op *op);

/* Constant inputs count twice, as in CANN's files. */
static inline uint64_t dbg_memory_total(const struct npuq_dbg_memory *memory)
{
	return memory->input + memory->output + memory->weight + memory->workspace;
}

#endif
