/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Sleeping and waking. A sleeper arms the event and then looks again; a waker changes the state
 * and then looks whether the event is armed. With a full barrier on each side, one sees the other.
 */
#ifndef NPUQ_CORE_EVENT_H
#define NPUQ_CORE_EVENT_H

#include "view.h"

/* Beyond the queues' events, and on bells that only a group with many queues has other use for. */
#define NPUQ_EVENT_REPLY(lane) (2 * NPUQ_MAX_QUEUES + NPUQ_BELLS + NPUQ_BELLS / 2 + 2 * (lane))

static inline bool npuq_is_reply_event(__u32 event)
{
	return event >= NPUQ_EVENT_REPLY(0) && event < NPUQ_EVENT_REPLY(NPUQ_REPLY_LANES);
}

static inline __u32 npuq_event_queue(__u32 event)
{
	return event / 2 - 1;
}

/* Consumers wait for a queue to be readable, and producers for it to be writable. */
static inline enum npuq_side npuq_event_side(__u32 event)
{
	return (enum npuq_side)(event % 2);
}

static inline __u32 npuq_side_event(__u32 queue, enum npuq_side side)
{
	return NPUQ_EVENT_READABLE(queue) + side;
}

struct npuq_shm_wait *npuq_shm_wait_of(struct npuq_shm *shm, __u32 event);
void npuq_shm_arm(struct npuq_shm *shm, __u32 event);
void npuq_shm_ring_bell(struct npuq_shm *shm, __u32 event);
/* For after a death, which may have come between a change and its wake-up. */
void npuq_shm_notify_all(struct npuq_shm *shm);
void npuq_shm_notify_callers(struct npuq_shm *shm);
/* Whether a queue or record event holds now. */
bool npuq_shm_is_ready(struct npuq_shm *shm, __u32 event);
/* Whether the side opposite a queue event has had members and has none left. */
bool npuq_shm_is_hung_up(struct npuq_shm *shm, __u32 event);

/* Call after a full barrier, such as the compare-and-swap that made the change. */
static inline void npuq_shm_notify(struct npuq_shm *shm, struct npuq_shm_wait *wait, __u32 event)
{
	if (unlikely(READ_ONCE(wait->armed) != READ_ONCE(wait->woken)))
		npuq_shm_ring_bell(shm, event);
}

static inline void npuq_shm_notify_group(struct npuq_shm *shm, __u32 event)
{
	npuq_shm_notify(shm, &shm->header->waits[event], event);
}

#endif
