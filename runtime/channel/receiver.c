// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The receiving end: it takes senders in, and gives them turns at its queue. */
#include <inttypes.h>

#include "channel/inflow.h"

TAILQ_HEAD(inflows, npuq_inflow);

struct receiver {
	struct npuq_channel channel;
	struct npuq_intake intake;
	/* Whichever has gone longest without enqueuing comes first. */
	struct inflows inflows;
};

static struct receiver *receiver_of(struct npuq_channel *channel)
{
	return container_of(channel, struct receiver, channel);
}

static int open_queue(struct npuq_group *group, const char *name, struct npuq_queue **out)
{
	struct npuq_queue_opts opts = { .struct_size = sizeof(opts), .use = NPUQ_EXCLUSIVE_WRITER };

	return npuq_queue_open(group, name, &opts, out);
}

static int init(struct npuq_channel *channel, const struct npuq_channel_opts *opts)
{
	struct receiver *receiver = receiver_of(channel);

	if (opts->senders > NPUQ_MAX_SENDERS)
		return npuq_fail(-EINVAL, "a receiver has at most %d senders", NPUQ_MAX_SENDERS);
	TAILQ_INIT(&receiver->inflows);
	return npuq_roster_open(&receiver->intake.roster, channel, opts->senders);
}

static uint64_t drain_target(struct npuq_channel *channel)
{
	return channel->stats.started;
}

static uint64_t left_up_to(struct npuq_channel *channel, uint64_t target)
{
	struct npuq_inflow *inflow;
	uint64_t left = 0;

	TAILQ_FOREACH(inflow, &receiver_of(channel)->inflows, entry)
		left += inflow->announced && inflow->announced <= target;
	return left;
}

static void add_stats(struct npuq_channel *channel, struct npuq_channel_stats *stats)
{
	stats->in_flight = left_up_to(channel, stats->started);
}

static void drop(struct receiver *receiver, struct npuq_inflow *inflow)
{
	TAILQ_REMOVE(&receiver->inflows, inflow, entry);
	receiver->channel.stats.senders--;
	npuq_inflow_destroy(inflow);
}

static void drop_all(struct npuq_channel *channel)
{
	struct receiver *receiver = receiver_of(channel);
	struct npuq_inflow *inflow, *next;

	for (inflow = TAILQ_FIRST(&receiver->inflows); inflow; inflow = next) {
		next = TAILQ_NEXT(inflow, entry);
		drop(receiver, inflow);
	}
}

/* The cause is the current sentence. */
static void lose(struct receiver *receiver, struct npuq_inflow *inflow)
{
	struct npuq_channel *channel = &receiver->channel;

	npuq_channel_log(channel,
			 npuq_entry_has_ended(inflow->sender) ? NPUQ_LOG_INFO : NPUQ_LOG_WARNING,
			 "the link is lost to sender %s: %s", inflow->sender->name,
			 npuq_last_error());
	channel->stats.link_failures++;
	drop(receiver, inflow);
	if (!channel->stats.senders)
		npuq_channel_unlinked(channel);
}

static struct npuq_inflow *find_inflow(struct receiver *receiver, uint64_t origin)
{
	struct npuq_inflow *inflow;

	TAILQ_FOREACH(inflow, &receiver->inflows, entry)
		if (inflow->sender->origin == origin)
			return inflow;
	return NULL;
}

enum npuq_reply_kind npuq_receiver_welcome(struct npuq_channel *channel, struct npuq_link *link,
					   const struct npuq_hello *hello)
{
	struct receiver *receiver = receiver_of(channel);
	struct npuq_inflow *inflow = find_inflow(receiver, hello->origin);
	struct npuq_sender_entry *sender;

	/* A queue has one exclusive reader, so its new link means that the old one is dead. */
	if (inflow) {
		npuq_set_error(-ECONNRESET, "it has made a new one");
		lose(receiver, inflow);
	}
	if (channel->stats.senders == NPUQ_MAX_SENDERS)
		return NPUQ_REPLY_TOO_MANY;
	sender = npuq_roster_admit(&receiver->intake.roster, hello, link->peer);
	inflow = sender ? npuq_inflow_create(&receiver->intake, sender, link, hello) : NULL;
	if (!inflow)
		return NPUQ_REPLY_BUSY;
	TAILQ_INSERT_TAIL(&receiver->inflows, inflow, entry);
	channel->stats.senders++;
	channel->stats.position = npuq_entry_position(sender);
	npuq_channel_linked(channel, inflow->window);
	npuq_channel_log(channel, NPUQ_LOG_INFO,
			 "linked to sender %s at %s; its next message is %" PRIu64, sender->name,
			 sender->address, channel->stats.position + 1);
	return NPUQ_REPLY_WELCOME;
}

static void arm_for_holds(struct receiver *receiver)
{
	struct npuq_channel *channel = &receiver->channel;

	if (receiver->intake.holds & NPUQ_HELD_FOR_ROOM)
		npuq_endpoint_arm(channel->endpoint, &channel->queue_watch);
	if (receiver->intake.holds & NPUQ_HELD_FOR_MEMORY)
		npuq_endpoint_arm(channel->endpoint, &channel->endpoint->memory_watch);
}

static int step_inflow(struct npuq_inflow *inflow)
{
	if (unlikely(npuq_shm_is_removed(inflow->channel->queue->ring.shm)))
		return npuq_fail(-EIDRM, "the group was removed, so the sender keeps its messages");
	return npuq_inflow_step(inflow);
}

static void step(struct npuq_channel *channel)
{
	struct inflows served = TAILQ_HEAD_INITIALIZER(served);
	struct receiver *receiver = receiver_of(channel);
	struct npuq_inflow *inflow, *next;

	if (channel->loop->turn == NPUQ_TURN_BEFORE_SLEEP)
		arm_for_holds(receiver);
	receiver->intake.last_holds = receiver->intake.holds;
	receiver->intake.holds = 0;
	for (inflow = TAILQ_FIRST(&receiver->inflows); inflow; inflow = next) {
		uint64_t completed = channel->stats.completed;

		next = TAILQ_NEXT(inflow, entry);
		if (step_inflow(inflow)) {
			lose(receiver, inflow);
		} else if (completed != channel->stats.completed) {
			channel->stats.position = npuq_entry_position(inflow->sender);
			TAILQ_REMOVE(&receiver->inflows, inflow, entry);
			TAILQ_INSERT_TAIL(&served, inflow, entry);
		}
	}
	TAILQ_CONCAT(&receiver->inflows, &served, entry);
}

const struct npuq_role_ops npuq_receiver_ops = {
	.size = sizeof(struct receiver),
	.side = NPUQ_PRODUCERS,
	.open_queue = open_queue,
	.init = init,
	.step = step,
	.unlink = drop_all,
	.drain_target = drain_target,
	.left_up_to = left_up_to,
	.add_stats = add_stats,
};
