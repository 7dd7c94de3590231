/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The operators that are open now, as any member sees them. */
#ifndef NPUQ_STATUS_OPEN_OPS_H
#define NPUQ_STATUS_OPEN_OPS_H

#include "queue/span.h"

struct npuq_open_op {
	struct npuq_open_op *next;
	uint32_t member;
	bool whole_model;
	/* The serial of the whole model that it was opened in, or 0. */
	uint64_t in_model;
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
