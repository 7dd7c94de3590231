/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_QUEUE_FAILURE_H
#define NPUQ_QUEUE_FAILURE_H

#include <npuq/lease.h>

#include "queue/group.h"

/* Whether the worker of @failure has been cleaned up after, and its supervisor has had its say. */
bool npuq_failure_is_settled(struct npuq_shm *shm, uint32_t failure);

void npuq_failure_describe(struct npuq_shm *shm, uint32_t failure, struct npuq_failure *out);

#endif
