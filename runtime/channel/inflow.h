/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* One sender's link, at the receiver: its frames become messages in the queue. */
#ifndef NPUQ_CHANNEL_INFLOW_H
#define NPUQ_CHANNEL_INFLOW_H

#include "channel/arrival.h"
#include "channel/roster.h"

enum npuq_hold {
	NPUQ_NOT_HELD,
	NPUQ_HELD_FOR_ROOM = 1 << 0,
	NPUQ_HELD_FOR_MEMORY = 1 << 1,
	/* An end of stream that is NPUQ_END_UNDECIDED. */
	NPUQ_HELD_FOR_OTHERS = 1 << 2,
};

/* What the inflows of one receiver share. */
struct npuq_intake {
	struct npuq_roster_handle roster;
	/* What their messages have of the group before they are enqueued. */
	uint64_t arriving;
	/* The holds of those that have had their turn in this step. */
	unsigned int holds;
	/* The same for all of them, in the last step. */
	unsigned int last_holds;
};

struct npuq_inflow {
	TAILQ_ENTRY(npuq_inflow) entry;
	struct npuq_channel *channel;
	struct npuq_intake *intake;
	struct npuq_sender_entry *sender;
	struct npuq_link *link;
	uint32_t window;
	enum npuq_hold hold;
	/* From the first try, so that it takes in the waits for room and memory. */
	struct npuq_timing allocation;

	/* Which of the channel's started messages is coming in, or 0; and since when. */
	uint64_t announced;
	uint64_t announced_at;
	struct npuq_arrival arrival;
	/* What this inflow has added to the intake's arriving. */
	uint64_t arriving;
	/* When it got its first mbuf, and when a wait for memory moves it or tries again. */
	uint64_t begun_at;
	uint64_t move_at;
	/* Another mbuf follows the latest. */
	bool more;
	bool large;
	/* It has NPUQ_FLOW_EOS, and whether it has nothing else. */
	bool ends;
	bool only_ends;
	/* When one of its messages was last found to be slow. */
	uint64_t slow_at;
	uint64_t last_id;

	uint64_t acked;
	uint64_t unacked_bytes;
	uint64_t ack_at;
	/* Its kind is 0 unless the sender is to be refused. */
	struct npuq_reply refusal;
};

/* Takes @link and welcomes its sender, or else returns null. */
struct npuq_inflow *npuq_inflow_create(struct npuq_intake *intake, struct npuq_sender_entry *sender,
				       struct npuq_link *link, const struct npuq_hello *hello);
void npuq_inflow_destroy(struct npuq_inflow *inflow);

/* 0, or the error that has ended the link, with its sentence. */
int npuq_inflow_step(struct npuq_inflow *inflow);

#endif
