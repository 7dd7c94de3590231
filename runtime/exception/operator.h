/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Operators' spans. */
#ifndef NPUQ_EXCEPTION_OPERATOR_H
#define NPUQ_EXCEPTION_OPERATOR_H

#include "exception/run.h"
#include "queue/span.h"

/* @op is filled in and about to open. */
void npuq_op_span_begin(struct npuq_run *run, struct npuq_shm_op *op);
/* @op is still open, and need not be traced. */
void npuq_op_span_end(struct npuq_run *run, struct npuq_shm_op *op, int outcome);

#endif
