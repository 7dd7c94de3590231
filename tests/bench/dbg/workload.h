/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The inputs of the debug info benchmark. */
#ifndef NPUQ_BENCH_DBG_WORKLOAD_H
#define NPUQ_BENCH_DBG_WORKLOAD_H

#include <npuq.h>

#include "dbg/table.pb-c.h"

/* Operators like a compiled network's: 1 to 3 inputs, an output, and 1 or 2 original names. */
struct npuq_dbg_op *make_ops(size_t count);

/* The same descriptions as protobuf messages. Neither is ever freed. */
Peer__Table *make_table(const struct npuq_dbg_op *ops, size_t count);

/* Equal for equal descriptions. They visit every tensor. */
uint64_t digest_op(const struct npuq_dbg_op *op);
uint64_t digest_table(const Peer__Table *table);

/* Writes a compiled model: a ring of @op_count kernels, after @weight_size bytes of zeros. */
void write_om(const char *path, uint32_t op_count, uint64_t weight_size);

/* Ends the benchmark on a library error. */
void must(int ret);

#endif
