/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Who a receiver's senders are, and how far each has got. Every write leaves it fit to go on from. */
#ifndef NPUQ_CHANNEL_ROSTER_H
#define NPUQ_CHANNEL_ROSTER_H

#include "channel/channel.h"

/* A receiver's hold on its queue's roster. */
struct npuq_roster_handle {
	struct npuq_channel *channel;
	struct npuq_roster *roster;
	/* The entry that the checkpoint counts for, and the writer's position less that count. */
	struct npuq_sender_entry *counted;
	uint64_t offset;
	/* How many senders must end their streams to end the queue's, or 0 if it was not told. */
	uint32_t expected;
	uint64_t opened_at;
	/* When the last new sender came, or else the same. */
	uint64_t grown_at;
};

/* What becomes of a sender's end of stream. */
enum npuq_ending {
	/* It is the last sender's, so it ends the queue's stream. */
	NPUQ_END_OF_QUEUE,
	NPUQ_END_OF_SENDER,
	/* That depends on whether others link soon. */
	NPUQ_END_UNDECIDED,
};

int npuq_roster_open(struct npuq_roster_handle *handle, struct npuq_channel *channel,
		     uint32_t expected);

/* Finds or makes the entry for @hello, and brings it up to date. Null if there is no place. */
struct npuq_sender_entry *npuq_roster_admit(struct npuq_roster_handle *handle,
					    const struct npuq_hello *hello, const char *address);
void npuq_entry_set_linked(struct npuq_sender_entry *entry, bool linked);
/* The next @count messages have left the sender's queue, and will not come. */
void npuq_entry_skip(struct npuq_sender_entry *entry, uint64_t count);

/* npuq_enqueue() without waiting. The count of @entry moves in the same step. */
int npuq_roster_enqueue(struct npuq_roster_handle *handle, struct npuq_sender_entry *entry,
			struct npuq_mbuf *message);

/* For an end of stream that is the next message of @entry. */
enum npuq_ending npuq_roster_judge_end(struct npuq_roster_handle *handle,
				       struct npuq_sender_entry *entry);

#endif
