/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A run as the library knows it. */
#ifndef NPUQ_EXCEPTION_RUN_H
#define NPUQ_EXCEPTION_RUN_H

#include "dumper/dumper.h"
#include "exception/model.h"

struct npuq_run {
	struct npuq_group *group;
	struct npuq_model *model;
	struct npuq_shm_run_area *area;
	uint64_t step;
	/* A thread that ends an operator reads it too. */
	__u64 last_serial;
	/* Slots are used in turn, so the ended ones are the run's recent operators. */
	uint32_t next_slot;
	uint32_t op_count;
	struct npuq_dumper dumper;
	struct npuq_shm_run *entry;
	struct npuq_shm_mbuf *area_mbuf;
	struct npuq_device_reader *device_reader;
	/* Its models wait in a stream, where other work may write over their tensors. */
	bool queued;
	/* In the group's list. */
	struct npuq_run *next;
};

/* Checks an operand and puts it in the group's terms. @mbuf receives its mbuf, or null. */
int npuq_operand_place(struct npuq_group *group, const struct npuq_operand *operand,
		       struct npuq_shm_operand *placed, struct npuq_shm_mbuf **mbuf);

/* The slot of @op while it is open. Else -EALREADY or -EBADF, with the sentence. */
int npuq_op_find(const struct npuq_op *op, struct npuq_shm_op **out);

/* Ends the open operator in @slot, whose dump has been given up. */
void npuq_op_abandon(struct npuq_run *run, uint32_t slot);

#endif
