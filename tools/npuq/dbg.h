/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the parts of npuq dbg share. */
#ifndef NPUQ_DBG_H
#define NPUQ_DBG_H

#include <npuq.h>

/* Operators by index, in the order to show them. */
struct op_list {
	uint32_t *ops;
	size_t count;
};

int run_dbg_show(int argc, char **argv);

/* Each returns 0 or a library error. */
int print_op_table(const struct npuq_dbg *dbg, struct op_list list);
int print_memory_table(const struct npuq_dbg *dbg, struct op_list list);
int print_op_details(const struct npuq_dbg *dbg, struct op_list list);

/* The operator's first memory entry, or zeros. */
struct npuq_dbg_memory memory_of_op(const struct npuq_dbg_op *op);

#endif
