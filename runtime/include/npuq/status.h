/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A picture of a whole group. Members keep running while it is taken, so sums may be a little off. */
#ifndef NPUQ_STATUS_H
#define NPUQ_STATUS_H

#include <npuq/channel.h>

#define NPUQ_LINK_URL_SIZE 128

/*
 * Bytes by holder, as the group has rounded them up. The first five add up to its size. Data that
 * several have counts once: for the records, or else for one queue, or else for one member.
 */
struct npuq_memory_status {
	uint64_t members;
	uint64_t queues;
	uint64_t records;
	/* Rings, runs, models and settings that did not fit in the room that is kept for them. */
	uint64_t library;
	uint64_t free;
	/* The longest stretch of that, which limits the next mbuf. */
	uint64_t largest_free;
};

struct npuq_holding {
	uint64_t mbufs;
	/* Its part of struct npuq_memory_status. */
	uint64_t bytes;
};

struct npuq_member_status {
	struct npuq_member_status *next;
	uint32_t id;
	/* As that process sees it, which may be in another namespace. */
	uint32_t pid;
	char comm[NPUQ_COMM_SIZE];
	/* False while a stopped member holds up the cleaning after this one. */
	bool alive;
	uint32_t open_ops;
	struct npuq_holding holds;
	/* Such as "has been in Conv_3 for 41 s", and safe to print. The wording may change. */
	char *activity;
	/* Of its oldest open operator, or 0. */
	uint64_t op_age_ns;
	/* See struct npuq_group_opts. */
	char name[NPUQ_MEMBER_NAME_SIZE];
};

/* One end of a channel. */
struct npuq_link_status {
	/* Empty if there is no such end. A long one is cut. */
	char url[NPUQ_LINK_URL_SIZE];
	enum npuq_link_state state;
	/* How long it has been in that state. */
	uint64_t age_ns;
};

struct npuq_queue_status {
	struct npuq_queue_status *next;
	char name[NPUQ_QUEUE_NAME_SIZE];
	struct npuq_holding holds;
	/* Why it does not move, in words like a member's activity, or null. */
	char *why;
	/* That is trouble, and not just a pipeline that is idle or busy. */
	bool stuck;
	struct npuq_link_status sender;
	struct npuq_link_status receiver;
	/* Last, since it may grow. */
	struct npuq_queue_stats stats;
};

/* A sender that an open receiver is linked to, or remembers. Counts last as long as it does. */
struct npuq_sender_status {
	struct npuq_sender_status *next;
	/* The receiver's. */
	const struct npuq_queue_status *queue;
	/* Names the sender's queue, since senders' own names need not differ. */
	uint64_t id;
	char name[NPUQ_SENDER_NAME_SIZE];
	char address[NPUQ_SENDER_ADDRESS_SIZE];
	bool linked;
	/* Its last message was an end of stream. */
	bool ended;
	/* How long it has had a link, or none. */
	uint64_t age_ns;
	uint64_t enqueued;
	/* Messages that left its queue without arriving. */
	uint64_t dropped;
};

struct npuq_status {
	char name[NPUQ_GROUP_NAME_SIZE];
	/* "kernel" or "embedded". */
	const char *backend;
	uint64_t size;
	uint32_t max_mbufs;
	uint32_t uid;
	uint32_t gid;
	uint32_t mode;
	/* With members, in queues, and pinned by records. */
	uint64_t mbufs_in_use;
	/* All that is not free. */
	uint64_t bytes_in_use;
	uint32_t records_pending;
	/* Triggers that found no room for a record. */
	uint64_t records_dropped;
	/* Drivers' reports, on the whole host, for a stream that no member had registered. */
	uint64_t reports_unmatched;
	uint64_t members_died;
	/* Messages that dead members held outside any operator. */
	uint64_t mbufs_lost;
	struct npuq_member_status *members;
	struct npuq_queue_status *queues;
	/* The id of the member that is tracing the group, or 0. */
	uint32_t tracer;
	/* The id of a member that is stopped while it holds the allocator's lock, or 0. */
	uint32_t stopped_lock_holder;
	struct npuq_memory_status memory;
	struct npuq_sender_status *senders;
};

/* Cleans up after dead members first. The caller frees @out, lists included, with the next call. */
NPUQ_API int npuq_group_status(struct npuq_group *group, struct npuq_status **out);
NPUQ_API void npuq_status_free(struct npuq_status *status);

#endif
