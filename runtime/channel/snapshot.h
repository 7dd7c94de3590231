/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Reading a queue that drops. A message stays there until it is acknowledged, as in any queue, but
 * may be dropped at any moment. So the sender works from a snapshot of it.
 */
#ifndef NPUQ_CHANNEL_SNAPSHOT_H
#define NPUQ_CHANNEL_SNAPSHOT_H

#include "channel/outbox.h"
#include "queue/queue.h"

struct npuq_message_snapshot {
	uint64_t position;
	/* A reference copy, which the caller frees. */
	struct npuq_shm_mbuf *copy;
	/* Instead of that for a small message, since a reference takes the group's lock. */
	struct npuq_frame frame;
	struct npuq_head head;
	uint8_t body[NPUQ_LARGEST_STAGED];
};

/*
 * Takes the oldest message after the position @after that the queue's policy lets live. -ENODATA if
 * there is none, -ESTALE if it was dropped meanwhile, or -ENOBUFS or -ENOLCK.
 */
int npuq_snapshot_next(struct npuq_queue *queue, uint64_t after,
		       struct npuq_message_snapshot *snapshot);

/* Consumes the messages up to @position, as far as the first end of stream. */
void npuq_discard_up_to(struct npuq_queue *queue, uint64_t position);

#endif
