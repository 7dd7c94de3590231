// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <sched.h>
#include <stdlib.h>

#include "channel/key.h"
#include "channel/listener.h"

#define DEFAULT_SILENCE_NS (10 * NPUQ_SECOND)
#define MAX_SILENCE_NS (3600 * NPUQ_SECOND)
#define DEFAULT_SLOW_NS (500 * NPUQ_MS)
/* A few round trips between neighbours. */
#define SPIN_NS 50000
#define POLL_INTERVAL_NS 20000
/* A call that must not wait ends after this many turns, however busy other channels are. */
#define TRIES_WITHOUT_WAITING 4

static int check_opts(const struct npuq_endpoint_opts *opts)
{
	if (opts->flags & ~NPUQ_PLAINTEXT)
		return npuq_fail(-EINVAL, "unknown endpoint flags %#x", opts->flags);
	if (!opts->key_file && !opts->flags)
		return npuq_fail(-ENOKEY, "channels need a key, unless plaintext is asked for");
	if (opts->key_file && opts->flags)
		return npuq_fail(-EINVAL, "channels cannot both have a key and be in plaintext");
	if (opts->silence_ns &&
	    (opts->silence_ns < NPUQ_MIN_SILENCE_NS || opts->silence_ns > MAX_SILENCE_NS))
		return npuq_fail(-EINVAL, "the limit on silence must be from 10 ms to 1 h");
	return 0;
}

int npuq_endpoint_open(struct npuq_group *group, const struct npuq_endpoint_opts *opts,
		       struct npuq_endpoint **out)
{
	struct npuq_endpoint *endpoint;
	struct npuq_endpoint_opts ours;
	int ret = npuq_group_check(group);

	if (!ret)
		ret = npuq_copy_opts(&ours, sizeof(ours), opts);
	if (!ret)
		ret = check_opts(&ours);
	if (ret)
		return ret;
	endpoint = calloc(1, sizeof(*endpoint));
	if (!endpoint)
		return npuq_fail_nomem();
	npuq_group_get(group);
	endpoint->group = group;
	endpoint->rank = ours.rank;
	endpoint->silence_ns = ours.silence_ns ?: DEFAULT_SILENCE_NS;
	endpoint->slow_ns = npuq_min(ours.slow_ns ?: DEFAULT_SLOW_NS, (uint64_t)INT64_MAX);
	endpoint->memory_watch.fd = -1;
	ret = npuq_loop_init(&endpoint->loop);
	if (!ret && ours.key_file)
		ret = npuq_key_load(ours.key_file, &endpoint->tls);
	if (!ret) {
		npuq_tcp_init(&endpoint->tcp, &endpoint->loop);
		ret = npuq_endpoint_watch(endpoint, &endpoint->memory_watch, NPUQ_EVENT_MEMORY);
	}
	if (ret)
		npuq_endpoint_close(endpoint);
	else
		*out = endpoint;
	return ret;
}

void npuq_endpoint_close(struct npuq_endpoint *endpoint)
{
	if (!endpoint)
		return;
	while (!LIST_EMPTY(&endpoint->channels))
		npuq_channel_close(LIST_FIRST(&endpoint->channels));
	npuq_endpoint_unwatch(endpoint, &endpoint->memory_watch);
	npuq_tcp_fini(&endpoint->tcp);
	npuq_loop_fini(&endpoint->loop);
	npuq_tls_destroy(endpoint->tls);
	npuq_group_put(endpoint->group);
	free(endpoint);
}

static void step(struct npuq_endpoint *endpoint)
{
	struct npuq_listener *listener;
	struct npuq_channel *channel;

	LIST_FOREACH(listener, &endpoint->listeners, entry)
		npuq_listener_step(listener);
	LIST_FOREACH(channel, &endpoint->channels, entry)
		npuq_channel_step(channel);
}

static void retry_alloc(struct npuq_endpoint *endpoint, struct npuq_pending_alloc *alloc)
{
	if (endpoint->loop.turn == NPUQ_TURN_BEFORE_SLEEP)
		npuq_endpoint_arm(endpoint, &endpoint->memory_watch);
	alloc->result = npuq_mbuf_alloc(endpoint->group, alloc->size, 0, alloc->out);
	endpoint->loop.moved |= alloc->result != -EAGAIN;
}

/* A poll is a system call, so a turn that waits for no descriptor skips it after a recent one. */
static void poll_descriptors(struct npuq_endpoint *endpoint)
{
	struct npuq_loop *loop = &endpoint->loop;

	if (loop->turn == NPUQ_TURN_BEFORE_SLEEP ||
	    (loop->turn == NPUQ_TURN_PLAIN && endpoint->tcp_channels) ||
	    loop->now - endpoint->polled_at >= POLL_INTERVAL_NS) {
		endpoint->polled_at = loop->now;
		npuq_loop_poll(loop);
	}
	if (loop->turn == NPUQ_TURN_BEFORE_SLEEP)
		npuq_endpoint_take_news(endpoint);
}

bool npuq_endpoint_turn(struct npuq_endpoint *endpoint, enum npuq_turn kind)
{
	npuq_loop_begin_turn(&endpoint->loop, kind);
	poll_descriptors(endpoint);
	step(endpoint);
	if (npuq_tcp_transfer(&endpoint->tcp)) {
		step(endpoint);
		npuq_tcp_transfer(&endpoint->tcp);
	}
	if (endpoint->alloc &&
	    (endpoint->loop.turn == NPUQ_TURN_BEFORE_SLEEP || endpoint->loop.moved))
		retry_alloc(endpoint, endpoint->alloc);
	endpoint->stats.polls++;
	endpoint->stats.busy_polls += endpoint->loop.moved;
	if (endpoint->loop.moved)
		npuq_endpoint_wake(endpoint);
	return endpoint->loop.moved;
}

static int sleep_until(struct npuq_endpoint *endpoint, uint64_t deadline)
{
	uint64_t until = npuq_min(deadline, endpoint->loop.next_due);
	int64_t left = until == NPUQ_NEVER ? NPUQ_FOREVER : (int64_t)(until - endpoint->loop.now);

	if (endpoint->exported)
		npuq_loop_set_timer(&endpoint->loop, endpoint->loop.next_due);
	return npuq_sleep_on(endpoint->group, endpoint->loop.epoll, left);
}

static bool is_awaited_and_ready(struct npuq_channel *channel)
{
	if (!channel->awaited)
		return false;
	return channel->refusal_unreported ||
	       (channel->listener ? npuq_channel_queued(channel) > 0 :
				    !npuq_ring_is_blocked_slow(&channel->queue->ring));
}

static int try_once(struct npuq_endpoint *endpoint)
{
	struct npuq_channel *channel;

	if (npuq_endpoint_turn(endpoint, NPUQ_TURN_PLAIN))
		return 0;
	if (!endpoint->exported)
		return -EAGAIN;
	if (npuq_endpoint_turn(endpoint, NPUQ_TURN_BEFORE_SLEEP))
		return 0;
	npuq_loop_set_timer(&endpoint->loop, endpoint->loop.next_due);
	LIST_FOREACH(channel, &endpoint->channels, entry)
		if (is_awaited_and_ready(channel))
			npuq_endpoint_wake(endpoint);
	return -EAGAIN;
}

static bool is_ended_by_removal(struct npuq_endpoint *endpoint, const struct npuq_time_limit *limit)
{
	return !limit->outlasts_removal && npuq_group_poll_removal(endpoint->group);
}

static int wait_no_time(struct npuq_endpoint *endpoint, struct npuq_time_limit *limit)
{
	int ret = limit->tries++ < TRIES_WITHOUT_WAITING ? try_once(endpoint) : -EAGAIN;

	if (!ret || !is_ended_by_removal(endpoint, limit))
		return ret;
	npuq_endpoint_wake(endpoint);
	return npuq_group_removed(endpoint->group);
}

int npuq_endpoint_wait(struct npuq_endpoint *endpoint, struct npuq_time_limit *limit)
{
	uint64_t deadline = NPUQ_NEVER, now, idle_since;
	bool before_sleep = false, first = !limit->start;
	int ret = 0;

	if (!limit->timeout_ns)
		return wait_no_time(endpoint, limit);
	now = idle_since = npuq_now();
	if (first)
		limit->start = now;
	if (limit->timeout_ns > 0)
		deadline = limit->start + limit->timeout_ns;
	for (; !ret; first = false) {
		if (endpoint->group->watches.cancelled)
			return -ECANCELED;
		if (now >= deadline && !first)
			return -ETIMEDOUT;
		if (npuq_endpoint_turn(endpoint,
				       before_sleep ? NPUQ_TURN_BEFORE_SLEEP : NPUQ_TURN_PLAIN))
			return 0;
		if (is_ended_by_removal(endpoint, limit))
			return npuq_group_removed(endpoint->group);
		now = endpoint->loop.now;
		if (before_sleep && now < deadline)
			ret = sleep_until(endpoint, deadline);
		else if (idle_since < READ_ONCE(endpoint->group->membership.wake_time) + SPIN_NS)
			sched_yield(); /* The stage that was just woken may need this processor. */
		before_sleep = !before_sleep && now - idle_since >= SPIN_NS;
	}
	return ret;
}

int npuq_endpoint_fd(struct npuq_endpoint *endpoint)
{
	int ret = npuq_group_check(endpoint->group);

	if (ret)
		return ret;
	if (!endpoint->exported)
		npuq_loop_set_timer(&endpoint->loop, NPUQ_AT_ONCE);
	endpoint->exported = true;
	return endpoint->loop.epoll;
}

int npuq_endpoint_stats(struct npuq_endpoint *endpoint, struct npuq_endpoint_stats *stats)
{
	struct npuq_endpoint_stats ours = endpoint->stats;
	struct npuq_channel *channel;
	int ret = npuq_group_check(endpoint->group);

	if (ret)
		return ret;
	LIST_FOREACH(channel, &endpoint->channels, entry) {
		ours.channels++;
		ours.unlinked += channel->stats.state != NPUQ_LINK_CONNECTED;
	}
	ours.io_uring = endpoint->tcp.has_ring;
	return npuq_copy_stats(stats, &ours, sizeof(ours));
}
