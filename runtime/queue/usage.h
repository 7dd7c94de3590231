/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Who has a group's memory. */
#ifndef NPUQ_QUEUE_USAGE_H
#define NPUQ_QUEUE_USAGE_H

#include <npuq/status.h>

#include "core/view.h"

#define NPUQ_ADVICE_SIZE 512

struct npuq_usage {
	struct npuq_memory_status memory;
	/* With members and in queues. */
	uint64_t mbufs;
	struct npuq_holding members[NPUQ_MAX_MEMBERS];
	struct npuq_holding queues[NPUQ_MAX_QUEUES];
};

/* Takes no lock, and time in proportion to the mbufs. The caller frees it. Null without memory. */
struct npuq_usage *npuq_usage_count(struct npuq_shm *shm);

/* Names the largest holder and what to do about it, in words that are safe to print. */
void npuq_usage_advise(struct npuq_shm *shm, const struct npuq_usage *usage,
		       char advice[NPUQ_ADVICE_SIZE]);

#endif
