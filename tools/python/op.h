/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What runs, operators and watched layers share. */
#ifndef NPUQ_PYTHON_OP_H
#define NPUQ_PYTHON_OP_H

#include "core.h"

extern const struct handle_kind run_kind, op_kind;

enum operand_flags {
	/* Unless it lies in a message, it is copied into the group, where a death leaves it. */
	OPERAND_KEEP = 1 << 0,
	/* What cannot be read as a tensor is a missing one, and no error. */
	OPERAND_LENIENT = 1 << 1,
};

/* Python's objects in the library's terms. */
struct operands {
	struct handle *group;
	/* A list of what keeps their bytes. Those that are blocks are the operands' mbufs. */
	PyObject *held;
	unsigned int count;
	struct npuq_operand list[NPUQ_MAX_TENSORS];
	struct npuq_tensor_desc descs[NPUQ_MAX_TENSORS];
};

/* As copy_view(), but other threads run meanwhile if it is large. */
void copy_out(const struct tensor_view *view, void *to);

static inline bool is_same_desc(const struct npuq_tensor_desc *a, const struct npuq_tensor_desc *b)
{
	return a->dtype == b->dtype && a->shape.rank == b->shape.rank &&
	       !memcmp(a->shape.dims, b->shape.dims, a->shape.rank * sizeof(*a->shape.dims));
}

/* Both give 0, or -1 with an exception. After a start the caller drops held. */
int start_operands(struct operands *operands, struct handle *group);
/* @objects is a tuple of messages, of whatever view_tensor() takes, and of None for a gap. */
int add_operands(struct operands *operands, PyObject *objects, enum npuq_role role,
		 enum operand_flags flags);

/* A new operator's handle, or null with an exception. @opts needs no operands. */
PyObject *open_op(struct handle *run, struct npuq_op_opts *opts, uint64_t step,
		  const struct operands *operands);

/* Ends @op with @outputs, a tuple or null. Gives the list that keeps their bytes, or null. */
PyObject *finish_op(struct handle *op, PyObject *outputs);

#endif
