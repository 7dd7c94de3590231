/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Following messages from span to span. */
#ifndef NPUQ_PROFILE_ARROWS_H
#define NPUQ_PROFILE_ARROWS_H

#include "profile/trace.h"

/* Indexes of spans. */
struct npuq_arrow {
	uint32_t from;
	uint32_t to;
};

typedef array_of(struct npuq_arrow) npuq_arrow_array;

/* Appends every arrow of @trace to @arrows. */
int npuq_trace_arrows(const struct npuq_trace *trace, npuq_arrow_array *arrows);

/* When a span has its message: a wait for one ends with that, and the other kinds begin with it. */
uint64_t npuq_span_arrival(const struct npuq_shm_span *span);

/* Shifts recordings so that each message arrives after it was sent and before it was acknowledged. */
int npuq_trace_align(struct npuq_trace *trace);

#endif
