/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the two ends of a channel share: the link's states, the queue, and the counts. */
#ifndef NPUQ_CHANNEL_CHANNEL_H
#define NPUQ_CHANNEL_CHANNEL_H

#include "channel/endpoint.h"
#include "channel/link.h"
#include "channel/notes.h"
#include "queue/queue.h"

#define NPUQ_SENTENCE_SIZE 768
/* Between a sender's tries to link. */
#define NPUQ_LONGEST_RETRY_NS (500 * NPUQ_MS)

/* What a role does. Its state is a struct that starts with the channel. */
struct npuq_role_ops {
	size_t size;
	enum npuq_side side;
	int (*open_queue)(struct npuq_group *group, const char *name, struct npuq_queue **out);
	int (*init)(struct npuq_channel *channel, const struct npuq_channel_opts *opts);
	/* May be null. */
	void (*fini)(struct npuq_channel *channel);
	void (*step)(struct npuq_channel *channel);
	/* Closes any links, and forgets what was under way on them. */
	void (*unlink)(struct npuq_channel *channel);
	/* Names the last message that a drain begun now waits for, and counts those still to go. */
	uint64_t (*drain_target)(struct npuq_channel *channel);
	uint64_t (*left_up_to)(struct npuq_channel *channel, uint64_t drain_target);
	/* Adds the counts that are only worked out on demand. */
	void (*add_stats)(struct npuq_channel *channel, struct npuq_channel_stats *stats);
};

extern const struct npuq_role_ops npuq_sender_ops, npuq_receiver_ops;

struct npuq_channel {
	const struct npuq_role_ops *ops;
	struct npuq_endpoint *endpoint;
	struct npuq_loop *loop;
	LIST_ENTRY(npuq_channel) entry;
	struct npuq_queue *queue;
	struct npuq_channel_notes *notes;
	struct npuq_exported_watch queue_watch;
	struct npuq_address address;
	/* A receiver's. */
	struct npuq_listener *listener;
	uint32_t tag;
	uint32_t peer_rank;
	uint32_t depth;

	uint64_t unlinked_at;
	uint64_t slow_quiet_until;
	double latency_sum_ns;
	bool draining;
	/* The program's last send or receive gave -EAGAIN. */
	bool awaited;
	/* In NPUQ_LINK_REFUSED: the error, and whether the program has yet to hear of it. */
	int refusal;
	bool refusal_unreported;
	/* Why there is no link. */
	char trouble[NPUQ_SENTENCE_SIZE];
	struct npuq_channel_stats stats;
	struct npuq_label label;
};

/* state.c. For a refusal, the cause is the current sentence. */
void npuq_channel_await_link(struct npuq_channel *channel);
void npuq_channel_linked(struct npuq_channel *channel, uint32_t window);
/* It had a link, and now has none. */
void npuq_channel_unlinked(struct npuq_channel *channel);
void npuq_channel_refused(struct npuq_channel *channel, int error);
/* 0, or why a stopped or refused channel moves nothing, with its sentence. */
int npuq_channel_check(struct npuq_channel *channel);
/* Lets the role work, if the state allows it. */
void npuq_channel_step(struct npuq_channel *channel);
/* Logs with the channel's name in front. */
void npuq_channel_log(struct npuq_channel *channel, enum npuq_log_level level, const char *format,
		      ...) __printf(3, 4);

/* stats.c. Counts @count messages that have each taken @latency_ns. */
void npuq_channel_count(struct npuq_channel *channel, uint64_t count, uint64_t latency_ns);
/* Logs the message at @position, which @trouble, if it has taken too long. @sender may be null. */
void npuq_channel_report_slow(struct npuq_channel *channel, const char *sender, uint64_t position,
			      uint64_t since, const char *trouble);
/* Ends a span, whose stream and position are the origin of the sender's queue and a place there. */
void npuq_channel_span(struct npuq_channel *channel, struct npuq_timing timing,
		       struct npuq_shm_span span);

/* receiver.c, for its listener. Takes @link, unless it returns the kind of a refusal. */
enum npuq_reply_kind npuq_receiver_welcome(struct npuq_channel *channel, struct npuq_link *link,
					   const struct npuq_hello *hello);

static inline uint64_t npuq_channel_queued(struct npuq_channel *channel)
{
	uint64_t head = npuq_ring_head(&channel->queue->ring);

	return npuq_ring_tail(&channel->queue->ring) - head;
}

#endif
