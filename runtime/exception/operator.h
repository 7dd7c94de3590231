/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Operators as an onlooker sees them: their spans, and which are open now. */
#ifndef NPUQ_EXCEPTION_OPERATOR_H
#define NPUQ_EXCEPTION_OPERATOR_H

#include "exception/run.h"
#include "queue/span.h"

/* @op is filled in and about to open. */
void npuq_op_span_begin(struct npuq_run *run, struct npuq_shm_op *op);
/* @op is still open, and need not be traced. */
void npuq_op_span_end(struct npuq_run *run, struct npuq_shm_op *op, int outcome);

struct npuq_open_op {
	struct npuq_open_op *next;
	uint32_t member;
	bool whole_model;
	uint64_t serial;
	uint64_t age_ns;
	/* As npuq_tracing_describe() gives it. */
	struct npuq_shm_span span;
	/* Empty where the run has no model, or the model has no such operator. */
	struct npuq_text parts[NPUQ_LABEL_PARTS];
	char text[];
};

/* Lists every member's open operators. @session may be 0. It fails only for want of memory. */
int npuq_open_ops_list(struct npuq_shm *shm, uint64_t session, struct npuq_open_op **out);
void npuq_open_ops_free(struct npuq_open_op *list);

#endif
