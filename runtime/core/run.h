/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Looking at the operators that members have open. Only a run's owner writes them. */
#ifndef NPUQ_CORE_RUN_H
#define NPUQ_CORE_RUN_H

#include "view.h"

/* A private, checked copy of an entry of the run table. */
struct npuq_run_view {
	struct npuq_shm *shm;
	struct npuq_shm_run run;
	struct npuq_shm_run_area *area;
	/* Unless 0, its operators' ages count to this time, and not to now. */
	__u64 end_time;
};

/* False if no run is there. */
bool npuq_run_load(struct npuq_shm *shm, __u32 index, struct npuq_run_view *view);
/* The same, and false too unless the member in @slot owns it. */
bool npuq_run_load_for(struct npuq_shm *shm, __u32 index, __u32 slot, struct npuq_run_view *view);

/* Whether an open operator of the member in @slot has @mbuf. */
bool npuq_runs_use(struct npuq_shm *shm, __u32 slot, struct npuq_shm_mbuf *mbuf);

/* The open operator with the lowest serial above @serial, or null. None inside a model counts. */
struct npuq_shm_op *npuq_run_op_after(const struct npuq_run_view *view, __u64 serial);

/* Room for an operator's name and type. Both are cut to fit, and terminated. */
struct npuq_op_naming {
	char *name;
	__u32 name_size;
	char *type;
	__u32 type_size;
};

/* The operator that began last among those open inside the whole model @op, or null. */
const struct npuq_shm_op *npuq_run_op_inside(const struct npuq_run_view *view,
					     const struct npuq_shm_op *op);

/* Leaves both empty for an operator that is known only by its ids. */
void npuq_run_name_op(const struct npuq_run_view *view, const struct npuq_shm_op *op,
		      struct npuq_op_naming to);

/* Names the open operator that the member in @slot began last. False if none, or it has no name. */
bool npuq_runs_name_open_op(struct npuq_shm *shm, __u32 slot, char *name, __u32 name_size,
			    char *type, __u32 type_size);

static inline void npuq_run_withdraw(struct npuq_shm_run *run)
{
	npuq_publish(&run->area, 0);
	npuq_publish(&run->owner, 0);
}

static inline __u64 npuq_run_area_size(__u32 op_count)
{
	return sizeof(struct npuq_shm_run_area) + op_count * sizeof(struct npuq_shm_op);
}

static inline bool npuq_op_is_open(const struct npuq_shm_run_area *area,
				   const struct npuq_shm_op *op)
{
	__u32 index = op - area->ops;

	return npuq_observe(&area->open[index / 64]) >> index % 64 & 1;
}

/* Whether the operator with @serial is still open in that slot. */
static inline bool npuq_op_lasts(const struct npuq_shm_run_area *area, const struct npuq_shm_op *op,
				 __u64 serial)
{
	return npuq_op_is_open(area, op) && READ_ONCE(op->serial) == serial;
}

static inline __u32 npuq_op_operand_count(const struct npuq_shm_op *op)
{
	return npuq_min(READ_ONCE(op->operand_count), NPUQ_MAX_TENSORS);
}

/* How many of them the program gave. The later parts of its chains follow. */
static inline __u32 npuq_op_given_count(const struct npuq_shm_op *op)
{
	__u32 count = npuq_op_operand_count(op);

	while (count && op->operands[count - 1].chain.part)
		count--;
	return count;
}

/* A trigger may read an operand while its slot is reused, and finds out by the serial. */
static inline struct npuq_shm_operand npuq_operand_load(const struct npuq_shm_operand *from)
{
	return (struct npuq_shm_operand){
		READ_ONCE(from->handle), READ_ONCE(from->offset),
		READ_ONCE(from->size),	 READ_ONCE(from->role),
		READ_ONCE(from->place),	 .chain_word = READ_ONCE(from->chain_word)
	};
}

static inline void npuq_operand_store(struct npuq_shm_operand *to, struct npuq_shm_operand operand)
{
	WRITE_ONCE(to->handle, operand.handle);
	WRITE_ONCE(to->offset, operand.offset);
	WRITE_ONCE(to->size, operand.size);
	WRITE_ONCE(to->role, operand.role);
	WRITE_ONCE(to->place, operand.place);
	WRITE_ONCE(to->chain_word, operand.chain_word);
}

static inline void npuq_op_set_overflow(struct npuq_shm_op *op, __u64 serial, __u32 status)
{
	WRITE_ONCE(op->overflow_status, status);
	npuq_publish(&op->overflowed, serial);
}

#endif
