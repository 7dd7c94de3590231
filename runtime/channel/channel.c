// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Opening and closing a channel. */
#include <stdlib.h>

#include "channel/channel.h"
#include "channel/listener.h"
#include "transport/ucx.h"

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
	int ret = channel->ops->open_queue(channel->endpoint->group, name, &channel->queue);
	struct npuq_ring *ring;

	if (ret)
		return ret;
	ring = &channel->queue->ring;
	channel->notes = npuq_notes_of(&ring->queue->sides[channel->ops->side]);
	if (channel->notes->format && channel->notes->format != NPUQ_NOTES_FORMAT)
		return npuq_fail(
			-EPROTONOSUPPORT,
			"queue '%s' has been used by a channel of another version of npuq; remove the queue first",
			name);
	npuq_publish(&channel->notes->format, NPUQ_NOTES_FORMAT);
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

int npuq_channel_open(struct npuq_endpoint *endpoint, enum npuq_channel_role role,
		      const char *queue, const char *url, const struct npuq_channel_opts *opts,
		      struct npuq_channel **out)
{
	const struct npuq_role_ops *ops =
		role == NPUQ_SENDER ? &npuq_sender_ops : &npuq_receiver_ops;
	struct npuq_channel_opts ours;
	struct npuq_channel *channel;
	int ret = npuq_group_check(endpoint->group);

	if (!ret)
		ret = npuq_copy_opts(&ours, sizeof(ours), opts);
	if (ret)
		return ret;
	if (role != NPUQ_SENDER && role != NPUQ_RECEIVER)
		return npuq_fail(-EINVAL, "a channel is a sender or a receiver, not %u", role);
	if (ours.reserved)
		return npuq_fail(-EINVAL, "the reserved field of a channel's options must be 0");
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
	if (!ret)
		ret = set_queue(channel, queue, ours.depth);
	if (!ret)
		ret = ops->init(channel, &ours);
	if (ret) {
		destroy(channel);
		return ret;
	}
	LIST_INSERT_HEAD(&endpoint->channels, channel, entry);
	endpoint->tcp_channels += !channel->address.ucx;
	npuq_channel_await_link(channel);
	*out = channel;
	return 0;
}

void npuq_channel_close(struct npuq_channel *channel)
{
	if (!channel)
		return;
	npuq_channel_stop(channel);
	if (channel->endpoint->group->open)
		npuq_publish(&channel->notes->owner, 0);
	channel->endpoint->tcp_channels -= !channel->address.ucx;
	LIST_REMOVE(channel, entry);
	destroy(channel);
}

const char *npuq_channel_url(const struct npuq_channel *channel)
{
	return channel->address.url;
}
