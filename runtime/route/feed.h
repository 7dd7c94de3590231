/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A feed is one source, or merged set, with all its routes: the unit that a router serves. */
#ifndef NPUQ_ROUTE_FEED_H
#define NPUQ_ROUTE_FEED_H

#include "queue/relay.h"
#include "route/bind.h"
#include "route/port.h"

struct npuq_feed_input {
	struct npuq_route_port port;
	/* Valid unless the queue was empty when last looked at. */
	struct npuq_front front;
	/* What a merge orders it by, or 0 for its id. */
	uint64_t deal;
	bool is_empty;
	/* Messages below these positions were there when the gap began, or have waited it out. */
	uint64_t waiting;
	uint64_t overdue;
};

struct npuq_feed {
	struct npuq_group *group;
	struct npuq_route_waiter *waiter;
	/* In the router's table. All have the same sources. */
	const struct npuq_route_entry *entries;
	uint32_t entry_count;

	/* Null while the feed is stopped. */
	struct npuq_feed_input *inputs;
	uint32_t input_count;
	/* Each route's destinations in turn. */
	struct npuq_route_port *outputs;
	uint32_t output_count;
	/* Where the message in hand goes: a queue for each route, by queue id. */
	struct npuq_relay_target *targets;
	uint32_t target_count;
	bool has_hash;

	/* What held the last message up: a full queue, or something that only time can cure. */
	struct npuq_queue *full;
	uint64_t retry_time;
	/* Since when it has lacked the group's lock or an mbuf, or 0. */
	uint64_t lacking_since;
	/* When a merge stops waiting for a lower id; 0 if it is not waiting. */
	uint64_t gap_deadline;
	/* The trouble that was logged last. */
	int error;
};

/* Opens the queues of the feed's entries, keeping its sources if it has them; or else stops it. */
int npuq_feed_start(struct npuq_feed *feed);
void npuq_feed_stop(struct npuq_feed *feed);

/* Moves a few messages while @store has @version, and returns how many. */
unsigned int npuq_feed_pump(struct npuq_feed *feed, struct npuq_queue *store, uint64_t version);

/* Tells the waiter what the last pump lacked. */
void npuq_feed_wait(struct npuq_feed *feed);

/* Logs the last error, unless @error is the one that the feed had before. */
void npuq_feed_warn(struct npuq_feed *feed, int error);

#endif
