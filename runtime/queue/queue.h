/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A handle to a queue. */
#ifndef NPUQ_QUEUE_QUEUE_H
#define NPUQ_QUEUE_QUEUE_H

#include <npuq/queue.h>

#include "core/queue.h"
#include "queue/group.h"
#include "queue/span.h"

/* When this handle last looked at the other side's progress. Threads may garble it at no harm. */
struct npuq_pace {
	uint64_t position;
	uint64_t time;
	/* More than one message moved between the last two looks. */
	bool streaming;
};

/* What a handle keeps for its leases. Threads may garble all but the first at no harm. */
struct npuq_worker {
	uint64_t deadline_ns;
	__u64 set_aside_time;
	/* Whose call began the last batch, and for how many batches it has been the only one. */
	uint64_t caller;
	unsigned int lone_calls;
};

struct npuq_queue {
	struct npuq_ring ring;
	struct npuq_group *group;
	/* Attached, and with nothing to do but move the message. */
	atomic_bool plain[NPUQ_SIDES];
	atomic_bool attached[NPUQ_SIDES];
	uint32_t use;
	struct npuq_exported_watch watches[NPUQ_SIDES];
	char name[NPUQ_QUEUE_NAME_SIZE];
	struct npuq_pace paces[NPUQ_SIDES];
	struct npuq_label label;
	struct npuq_worker worker;
};

/* npuq_queue_open() for reserved names too. */
int npuq_queue_open_any(struct npuq_group *group, const char *name,
			const struct npuq_queue_opts *opts, struct npuq_queue **out);

/* Checks the group, and joins @side unless this handle has. */
int npuq_queue_attach(struct npuq_queue *queue, enum npuq_side side);
/* The same for a call that has a timeout. */
int npuq_queue_attach_within(struct npuq_queue *queue, enum npuq_side side, int64_t timeout_ns);

/* npuq_set_aside(), with a short wait for the lock. Workers do later what that leaves. */
void npuq_set_aside_soon(struct npuq_group *group);

void npuq_ring_stats(struct npuq_ring *ring, struct npuq_queue_stats *stats);

static inline bool npuq_queue_is_exclusive(const struct npuq_queue *queue, enum npuq_side side)
{
	return queue->use &
	       (side == NPUQ_PRODUCERS ? NPUQ_EXCLUSIVE_WRITER : NPUQ_EXCLUSIVE_READER);
}

#endif
