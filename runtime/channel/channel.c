// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A channel's life and states. sender.c and receiver.c move the messages. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "channel/channel.h"
#include "channel/listener.h"
#include "transport/ucx.h"

#define LINK_PATIENCE_NS (60 * NPUQ_SECOND)

uint64_t npuq_unique_id(void)
{
	uint64_t id = 0;

	/* Early in a boot there may be no randomness yet, and the time must do. */
	if (getrandom(&id, sizeof(id), GRND_NONBLOCK) < 0)
		id = npuq_wall_time();
	return id | 1;
}

static int set_address(struct npuq_channel *channel, const char *url, bool listening)
{
	int ret = npuq_address_init(&channel->address, url, listening);

	if (ret || !channel->address.ucx)
		return ret;
	if (channel->endpoint->tls)
		return npuq_fail(-EINVAL, "ucx:// cannot use a key, so it needs plaintext");
	return npuq_ucx_load();
}

static int set_queue(struct npuq_channel *channel, const char *name, uint64_t depth)
{
	struct npuq_queue_opts opts = { .struct_size = sizeof(opts), .use = channel->ops->use };
	int ret = npuq_queue_open(channel->endpoint->group, name, &opts, &channel->queue);
	struct npuq_ring *ring;

	if (ret)
		return ret;
	ring = &channel->queue->ring;
	channel->depth = depth && depth < ring->depth ? depth : ring->depth;
	return npuq_endpoint_watch(channel->endpoint, &channel->queue_watch,
				   npuq_side_event(ring->id, channel->ops->side));
}

static void destroy(struct npuq_channel *channel)
{
	if (channel->ops->fini)
		channel->ops->fini(channel);
	npuq_listener_put(channel->listener);
	npuq_endpoint_unwatch(channel->endpoint, &channel->queue_watch);
	npuq_queue_close(channel->queue);
	npuq_address_fini(&channel->address);
	free(channel);
}

static void await_link(struct npuq_channel *channel)
{
	npuq_channel_set_state(channel, NPUQ_LINK_UNCONNECTED);
	channel->unlinked_at = npuq_now();
	channel->refusal_is_news = false;
	channel->trouble[0] = '\0';
	npuq_endpoint_flag(channel->endpoint);
}

int npuq_channel_open(struct npuq_endpoint *endpoint, enum npuq_channel_role role,
		      const char *queue, const char *url, const struct npuq_channel_opts *opts,
		      struct npuq_channel **out)
{
	const struct npuq_role_ops *ops =
		role == NPUQ_SENDER ? &npuq_sender_ops : &npuq_receiver_ops;
	struct npuq_channel_opts ours;
	struct npuq_channel *channel;
	int ret = npuq_group_check(endpoint->group) ?: npuq_copy_opts(&ours, sizeof(ours), opts);

	if (ret)
		return ret;
	if (role != NPUQ_SENDER && role != NPUQ_RECEIVER)
		return npuq_fail(-EINVAL, "a channel is a sender or a receiver, not %u", role);
	channel = calloc(1, ops->size);
	if (!channel)
		return npuq_fail_nomem();
	channel->ops = ops;
	channel->endpoint = endpoint;
	channel->loop = &endpoint->loop;
	channel->tag = ours.tag;
	channel->peer_rank = ours.peer_rank;
	channel->queue_watch.fd = -1;
	ret = set_address(channel, url, role == NPUQ_RECEIVER);
	if (!ret && role == NPUQ_RECEIVER)
		ret = npuq_listener_get(channel, &channel->listener);
	ret = ret ?: set_queue(channel, queue, ours.depth);
	ret = ret ?: ops->init(channel);
	if (ret) {
		destroy(channel);
		return ret;
	}
	LIST_INSERT_HEAD(&endpoint->channels, channel, entry);
	endpoint->tcp_channels += !channel->address.ucx;
	await_link(channel);
	*out = channel;
	return 0;
}

void npuq_channel_close(struct npuq_channel *channel)
{
	if (!channel)
		return;
	npuq_channel_stop(channel);
	channel->endpoint->tcp_channels -= !channel->address.ucx;
	LIST_REMOVE(channel, entry);
	destroy(channel);
}

const char *npuq_channel_url(const struct npuq_channel *channel)
{
	return channel->address.url;
}

static void unlink_into(struct npuq_channel *channel, enum npuq_link_state state)
{
	if (channel->link)
		channel->ops->unlink(channel);
	channel->link = NULL;
	channel->stats.window = 0;
	npuq_channel_set_state(channel, state);
}

void npuq_channel_linked(struct npuq_channel *channel, uint32_t window)
{
	struct npuq_channel_stats *stats = &channel->stats;

	npuq_channel_set_state(channel, NPUQ_LINK_CONNECTED);
	stats->window = window;
	stats->links++;
	stats->link_time_ns = npuq_now() - channel->unlinked_at;
	channel->trouble[0] = '\0';
	npuq_channel_log(channel, NPUQ_LOG_INFO,
			 "linked after %.3f s; the next message is %" PRIu64,
			 (double)stats->link_time_ns / NPUQ_SECOND, stats->position + 1);
}

void npuq_channel_lose_link(struct npuq_channel *channel)
{
	bool was_linked = channel->stats.state == NPUQ_LINK_CONNECTED;

	/* Each attempt fails in the same way while a peer is down, so only a change is told. */
	if (strncmp(channel->trouble, npuq_last_error(), sizeof(channel->trouble) - 1) != 0) {
		snprintf(channel->trouble, sizeof(channel->trouble), "%s", npuq_last_error());
		npuq_channel_log(channel, was_linked ? NPUQ_LOG_WARNING : NPUQ_LOG_INFO, "%s: %s",
				 was_linked ? "the link is lost" : "still trying to link",
				 channel->trouble);
	}
	if (was_linked)
		channel->unlinked_at = channel->loop->now;
	channel->stats.link_failures++;
	channel->loop->moved = true;
	unlink_into(channel, was_linked ? NPUQ_LINK_ABNORMAL : channel->stats.state);
}

void npuq_channel_refused(struct npuq_channel *channel, int error)
{
	snprintf(channel->trouble, sizeof(channel->trouble), "%s", npuq_last_error());
	channel->refusal = error;
	channel->refusal_is_news = true;
	channel->stats.refusals++;
	unlink_into(channel, NPUQ_LINK_REFUSED);
}

void npuq_channel_stop(struct npuq_channel *channel)
{
	channel->loop->inherited = !channel->endpoint->group->open;
	channel->refusal_is_news = false;
	unlink_into(channel, NPUQ_LINK_STOPPED);
}

static bool is_halted(const struct npuq_channel *channel)
{
	return channel->stats.state == NPUQ_LINK_STOPPED ||
	       channel->stats.state == NPUQ_LINK_REFUSED;
}

void npuq_channel_restart(struct npuq_channel *channel)
{
	if (is_halted(channel) && channel->endpoint->group->open)
		await_link(channel);
}

int npuq_channel_check(struct npuq_channel *channel)
{
	bool stopped = channel->stats.state == NPUQ_LINK_STOPPED;

	if (likely(!is_halted(channel)))
		return 0;
	channel->refusal_is_news = false;
	return npuq_fail(stopped ? -ESHUTDOWN : channel->refusal, "%s: %s", channel->address.url,
			 stopped ? "the channel is stopped" : channel->trouble);
}

void npuq_channel_step(struct npuq_channel *channel)
{
	if (is_halted(channel))
		return;
	if (channel->stats.state == NPUQ_LINK_UNCONNECTED &&
	    npuq_loop_is_due(channel->loop, channel->unlinked_at + LINK_PATIENCE_NS)) {
		npuq_channel_set_state(channel, NPUQ_LINK_ABNORMAL);
		npuq_channel_log(channel, NPUQ_LOG_WARNING, "no link after %llu s",
				 LINK_PATIENCE_NS / NPUQ_SECOND);
	}
	channel->ops->step(channel);
}
