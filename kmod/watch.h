/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Sleeping and waking. */
#ifndef NPUQ_WATCH_H
#define NPUQ_WATCH_H

#include "member.h"

static inline wait_queue_head_t *npuq_bell(struct npuq_group *group, u32 event)
{
	return &group->bells[array_index_nospec(event % NPUQ_BELLS, NPUQ_BELLS)];
}

static inline bool npuq_is_event(struct npuq_group *group, u32 event)
{
	return event < NPUQ_EVENT_READABLE(group->view.shm.queue_count);
}

/* Changes whenever the event's bell rings, and is never 0. */
u32 npuq_wake_mark(struct npuq_group *group, u32 event);

/* For one who is on the event's bell: asks for a wake-up, and says whether the event holds. */
bool npuq_arm_and_check(struct npuq_group *group, u32 slot, u32 event);

int npuq_ioctl_watch(struct npuq_member *member, void *data);
int npuq_ioctl_wake(struct npuq_member *member, void *data);

#endif
