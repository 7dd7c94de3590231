// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The calls that take a timeout, and keep the endpoint working while they wait. */
#include <inttypes.h>

#include "channel/channel.h"

static int check_role(struct npuq_channel *channel, const struct npuq_role_ops *ops)
{
	if (unlikely(channel->ops != ops))
		return npuq_fail(-EPERM, "the channel of queue '%s' only %s", channel->queue->name,
				 ops == &npuq_sender_ops ? "receives" : "sends");
	channel->awaited = false;
	return 0;
}

static int wait_for(struct npuq_channel *channel, struct npuq_time_limit *limit,
		    const char *trouble)
{
	int ret = npuq_channel_check(channel);

	if (ret)
		return ret;
	ret = npuq_endpoint_wait(channel->endpoint, limit);
	channel->awaited = ret == -EAGAIN;
	if (ret == -EAGAIN)
		return npuq_fail_fast(ret, channel->listener ? "no message has come" :
							       "the queue is full");
	return ret ? npuq_wait_fail(ret, "queue", channel->queue->name, trouble) : 0;
}

/* 0, or a refusal that the program has not heard of, with its sentence. */
static int take_refusal(struct npuq_endpoint *endpoint)
{
	struct npuq_channel *channel;

	LIST_FOREACH(channel, &endpoint->channels, entry)
		if (channel->refusal_unreported)
			return npuq_channel_check(channel);
	return 0;
}

int npuq_endpoint_run(struct npuq_endpoint *endpoint, int64_t timeout_ns)
{
	struct npuq_time_limit limit = { timeout_ns };
	int ret = npuq_group_check(endpoint->group);

	if (!ret)
		ret = take_refusal(endpoint);
	if (ret)
		return ret;
	ret = npuq_endpoint_wait(endpoint, &limit);
	if (ret == -EAGAIN || ret == -ETIMEDOUT)
		return npuq_fail_fast(ret, "the channels have nothing to do");
	return ret && ret != -EIDRM ? npuq_fail(ret, "the channels' wait ended: %m") : ret;
}

static bool is_end_of_wait(int error)
{
	return error == -EAGAIN || error == -ETIMEDOUT || error == -EINTR || error == -ECANCELED;
}

int npuq_endpoint_alloc(struct npuq_endpoint *endpoint, size_t size, int64_t timeout_ns,
			struct npuq_mbuf **out)
{
	struct npuq_pending_alloc alloc = { size, out,
					    npuq_mbuf_alloc(endpoint->group, size, 0, out) };
	struct npuq_time_limit limit = { timeout_ns };
	int ret = 0;

	if (likely(alloc.result != -EAGAIN))
		return alloc.result;
	endpoint->alloc = &alloc;
	while (alloc.result == -EAGAIN && !ret) {
		ret = take_refusal(endpoint);
		if (!ret)
			ret = npuq_endpoint_wait(endpoint, &limit);
	}
	endpoint->alloc = NULL;
	if (is_end_of_wait(ret))
		return npuq_group_fail_full(endpoint->group, ret);
	if (ret)
		return ret;
	return alloc.result;
}

int npuq_channel_send_batch(struct npuq_channel *channel, struct npuq_mbuf *const *mbufs,
			    unsigned int count, int64_t timeout_ns)
{
	struct npuq_time_limit limit = { timeout_ns };
	int ret = check_role(channel, &npuq_sender_ops);

	if (!ret)
		ret = npuq_channel_check(channel);
	while (!ret && count) {
		ret = npuq_enqueue_batch(channel->queue, mbufs, count, 0);
		if (ret == -EAGAIN)
			ret = wait_for(channel, &limit, "is full");
	}
	if (ret > 0 && !npuq_endpoint_turn(channel->endpoint, NPUQ_TURN_SENDING))
		npuq_endpoint_wake(channel->endpoint);
	return ret;
}

int npuq_channel_send(struct npuq_channel *channel, struct npuq_mbuf *mbuf, int64_t timeout_ns)
{
	int ret = npuq_channel_send_batch(channel, &mbuf, 1, timeout_ns);

	return ret < 0 ? ret : 0;
}

int npuq_channel_receive(struct npuq_channel *channel, int64_t timeout_ns, struct npuq_mbuf **out)
{
	struct npuq_time_limit limit = { timeout_ns };
	int ret = check_role(channel, &npuq_receiver_ops);

	while (!ret) {
		ret = npuq_dequeue(channel->queue, 0, out);
		if (ret != -EAGAIN)
			break;
		ret = wait_for(channel, &limit, "is empty");
	}
	return ret;
}

int npuq_channel_drain(struct npuq_channel *channel, int64_t timeout_ns, uint64_t *left)
{
	struct npuq_time_limit limit = { timeout_ns };
	int ret = npuq_group_check(channel->endpoint->group);
	uint64_t drain_target, remaining;

	if (ret)
		return ret;
	drain_target = channel->ops->drain_target(channel);
	channel->draining = true;
	npuq_endpoint_turn(channel->endpoint, NPUQ_TURN_PLAIN);
	while ((remaining = channel->ops->left_up_to(channel, drain_target)) && !ret) {
		limit.outlasts_removal =
			!channel->listener && channel->stats.state == NPUQ_LINK_CONNECTED;
		ret = npuq_channel_check(channel);
		if (!ret)
			ret = npuq_endpoint_wait(channel->endpoint, &limit);
	}
	channel->draining = false;
	if (left)
		*left = remaining;
	if (is_end_of_wait(ret))
		return npuq_fail(ret, "%s: %" PRIu64 " messages are not through yet: %s",
				 channel->address.url, remaining,
				 *channel->trouble ? channel->trouble : "the wait ended");
	return ret;
}
