/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Reaching the bytes of an open operator's operands, and knowing when they can be trusted. */
#ifndef NPUQ_DUMPER_OPERAND_H
#define NPUQ_DUMPER_OPERAND_H

#include <npuq/dump.h>
#include <npuq/run.h>

#include "core/run.h"
#include "model/registered.h"
#include "queue/group.h"

/* What the dumper reads of a run. All that it points at outlasts the dumper. */
struct npuq_dumped_run {
	struct npuq_group *group;
	/* Null if it has none. */
	const struct npuq_model_info *model;
	struct npuq_shm_run *entry;
	struct npuq_shm_run_area *area;
	uint32_t op_count;
	struct npuq_device_reader *device_reader;
	const __u64 *last_serial;
	/* The first line of each dump's message. The dumper makes and frees it. */
	char *origin;
};

/*
 * The operand of @op that @tensor lies in, or null. Until its job is submitted, a tensor has that
 * operand's place, counted from 1, as its arg_index, and where it starts there as its offset.
 */
static inline const struct npuq_shm_operand *npuq_operand_of(const struct npuq_shm_op *op,
							     const struct npuq_dump_tensor *tensor)
{
	return tensor->arg_index ? &op->operands[tensor->arg_index - 1] : NULL;
}

/* Where this process can read @operand, or null. */
const void *npuq_operand_data(struct npuq_dumped_run *run, const struct npuq_shm_operand *operand);

/* Whether it is in this process, or the run has a reader for its device. */
bool npuq_operand_is_in_reach(struct npuq_dumped_run *run, const struct npuq_shm_operand *operand);

/* Copies @operand's bytes, from wherever they are. False if they are out of reach. */
bool npuq_operand_read(struct npuq_dumped_run *run, const struct npuq_shm_operand *operand,
		       void *to);

/* Fills a job's @tensor from @operand, or marks it missing. */
void npuq_tensor_fill(struct npuq_dumped_run *run, struct npuq_dump_tensor *tensor,
		      const struct npuq_shm_operand *operand);

/*
 * Marks @tensor, just filled from @operand of @op, if an operator that began after @op writes those
 * bytes, or is no longer on record: the device may have gone on to it before the program ended @op.
 */
void npuq_tensor_mark_if_overtaken(struct npuq_dumped_run *run, const struct npuq_shm_op *op,
				   struct npuq_dump_tensor *tensor,
				   const struct npuq_shm_operand *operand);

/* Bit N is set if operand N is an input that shares bytes with an output or a workspace. */
uint64_t npuq_op_overwritten_inputs(struct npuq_dumped_run *run, const struct npuq_shm_op *op);

/* Whether nothing that might still be producing the inputs of @op, which is beginning, is open. */
bool npuq_op_inputs_are_ready(const struct npuq_dumped_run *run, const struct npuq_shm_op *op);

#endif
