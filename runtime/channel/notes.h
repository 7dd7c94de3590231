/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What each end of a channel keeps in its queue, for its successor and for status. */
#ifndef NPUQ_CHANNEL_NOTES_H
#define NPUQ_CHANNEL_NOTES_H

#include "core/queue.h"

#define NPUQ_NOTED_URL_SIZE 128

struct npuq_channel_notes {
	__u64 words[4];
	/* The id of the member whose channel is open. The rest counts only while that has the side. */
	__u64 owner;
	__u64 since;
	__u32 state;
	char url[NPUQ_NOTED_URL_SIZE];
};

_Static_assert(sizeof(struct npuq_channel_notes) <= sizeof(struct npuq_shm_notes), "they fit");

static inline struct npuq_channel_notes *npuq_notes_of(struct npuq_shm_side *side)
{
	return (struct npuq_channel_notes *)&side->channel;
}

static inline bool npuq_side_has_channel(struct npuq_shm *shm, struct npuq_shm_side *side)
{
	__u64 slot = READ_ONCE(side->exclusive);

	return slot && npuq_observe(&npuq_notes_of(side)->owner) ==
			       (__u32)READ_ONCE(npuq_shm_member(shm, slot)->status);
}

#endif
