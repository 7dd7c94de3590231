/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A look inside a group, for killing a router between any two of its writes. */
#ifndef NPUQ_SELFTESTS_ROUTE_FINGERPRINT_H
#define NPUQ_SELFTESTS_ROUTE_FINGERPRINT_H

#include <npuq/queue.h>

/* Changes with each write that decides where a message of @queues is. They end with null. */
uint64_t route_fingerprint(struct npuq_queue *const *queues);

#endif
