/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What each end of a channel keeps in its queue, for its successor and for status. */
#ifndef NPUQ_CHANNEL_NOTES_H
#define NPUQ_CHANNEL_NOTES_H

#include <npuq/channel.h>

#include "core/queue.h"

/* Any change in this file needs a new one. */
#define NPUQ_NOTES_FORMAT 1
#define NPUQ_NOTED_URL_SIZE 128

struct npuq_channel_notes {
	/* 0 until a channel has used this side of the queue. It stays first. */
	__u64 format;

	/* The id of the member whose channel is open. These count only while that has the side. */
	__u64 owner;
	__u64 since;
	__u32 state;
	char url[NPUQ_NOTED_URL_SIZE];

	/* The rest is a sender's. This tells its queue from every other, earlier ones included. */
	__u64 origin;
	/* What the last receiver called its dealings with this queue. */
	__u64 pairing;
	/* No later message has left this host. */
	__u64 sent;
	/* The receiver's consumers have taken all messages up to this one. */
	__u64 taken;
};

_Static_assert(sizeof(struct npuq_channel_notes) <= sizeof(struct npuq_shm_notes), "they fit");

/* What a receiver knows of one sender. */
struct npuq_sender_entry {
	/* 0 if the entry is unused, or being filled in. */
	__u64 origin;
	__u64 pairing;

	/* Its position is the sum of these three, so that each kind of progress is one write. */
	__u64 enqueued;
	__u64 dropped;
	/* Messages from before it first linked, and ends of stream that were not passed on. */
	__u64 passed_over;

	/* Every message after this position was enqueued. */
	__u64 unbroken_from;
	/* The position of its last end of stream, and the roster's round before and after that. */
	__u64 ended_at;
	__u64 ended_round;
	__u64 next_round;
	/* When it last got or lost its link. */
	__u64 since;
	__u32 linked;
	/* A newer queue has come under its name. */
	__u32 replaced;
	char name[NPUQ_SENDER_NAME_SIZE];
	char address[NPUQ_SENDER_ADDRESS_SIZE];
};

/* A receiver's senders, in its queue's annex. */
struct npuq_roster {
	/* One more than the index of the entry whose enqueued count is the side's checkpoint, or 0. */
	__u64 counted;
	/* How many ends of stream the queue has been given. */
	__u64 round;
	struct npuq_sender_entry entries[NPUQ_MAX_SENDERS];
};

static inline struct npuq_channel_notes *npuq_notes_of(struct npuq_shm_side *side)
{
	return (struct npuq_channel_notes *)&side->channel;
}

static inline bool npuq_side_has_channel(struct npuq_shm *shm, struct npuq_shm_side *side)
{
	struct npuq_channel_notes *notes = npuq_notes_of(side);
	__u64 slot = READ_ONCE(side->exclusive);

	return slot && READ_ONCE(notes->format) == NPUQ_NOTES_FORMAT &&
	       npuq_observe(&notes->owner) == (__u32)READ_ONCE(npuq_shm_member(shm, slot)->status);
}

static inline uint64_t npuq_entry_position(const struct npuq_sender_entry *entry)
{
	return entry->enqueued + entry->dropped + entry->passed_over;
}

static inline bool npuq_entry_has_ended(const struct npuq_sender_entry *entry)
{
	return entry->ended_at && entry->ended_at == npuq_entry_position(entry);
}

#endif
