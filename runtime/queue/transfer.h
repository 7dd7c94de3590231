/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_QUEUE_TRANSFER_H
#define NPUQ_QUEUE_TRANSFER_H

#include "queue/queue.h"

/* Waits for npuq_ring_lease(). Returns 1 if the message must go alone, 0, or a negative errno. */
int npuq_queue_lease_next(struct npuq_queue *queue, bool first, int64_t timeout_ns,
			  struct npuq_shm_mbuf **out);

#endif
