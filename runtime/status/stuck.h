/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_STATUS_STUCK_H
#define NPUQ_STATUS_STUCK_H

#include <npuq/status.h>

#include "queue/usage.h"

/* Adds what the listed members are doing, the links, and why queues do not move. -ENOMEM. */
int npuq_status_explain(struct npuq_shm *shm, struct npuq_status *status,
			const struct npuq_usage *usage);

#endif
