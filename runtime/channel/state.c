// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The states of a channel's link, and how each change is logged and shown to status. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "channel/channel.h"

#define LINK_TIMEOUT_NS (60 * NPUQ_SECOND)

void npuq_channel_log(struct npuq_channel *channel, enum npuq_log_level level, const char *format,
		      ...)
{
	char text[NPUQ_SENTENCE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	npuq_log(level, "queue '%s' %s %s: %s", channel->queue->name,
		 channel->listener ? "from" : "to", channel->address.url, text);
}

static void set_state(struct npuq_channel *channel, enum npuq_link_state state)
{
	uint32_t member = channel->queue->ring.shm->member;
	struct npuq_channel_notes *shown = channel->notes;

	channel->stats.state = state;
	if (!channel->endpoint->group->open)
		return;
	if (shown->owner != member)
		snprintf(shown->url, sizeof(shown->url), "%.*s", NPUQ_NOTED_URL_SIZE - 1,
			 channel->address.url);
	else if (shown->state == state)
		return;
	WRITE_ONCE(shown->state, state);
	WRITE_ONCE(shown->since, npuq_now());
	npuq_publish(&shown->owner, member);
}

void npuq_channel_await_link(struct npuq_channel *channel)
{
	set_state(channel, NPUQ_LINK_UNCONNECTED);
	channel->unlinked_at = npuq_now();
	channel->refusal_unreported = false;
	channel->trouble[0] = '\0';
	npuq_endpoint_wake(channel->endpoint);
}

static void unlink_into(struct npuq_channel *channel, enum npuq_link_state state)
{
	channel->ops->unlink(channel);
	channel->stats.window = 0;
	set_state(channel, state);
}

void npuq_channel_linked(struct npuq_channel *channel, uint32_t window)
{
	struct npuq_channel_stats *stats = &channel->stats;

	if (stats->state != NPUQ_LINK_CONNECTED)
		stats->link_time_ns = npuq_now() - channel->unlinked_at;
	set_state(channel, NPUQ_LINK_CONNECTED);
	stats->window = window;
	stats->links++;
	channel->trouble[0] = '\0';
}

void npuq_channel_unlinked(struct npuq_channel *channel)
{
	channel->unlinked_at = channel->loop->now;
	channel->stats.window = 0;
	set_state(channel, NPUQ_LINK_ABNORMAL);
}

void npuq_channel_refused(struct npuq_channel *channel, int error)
{
	snprintf(channel->trouble, sizeof(channel->trouble), "%s", npuq_last_error());
	channel->refusal = error;
	channel->refusal_unreported = true;
	channel->stats.refusals++;
	unlink_into(channel, NPUQ_LINK_REFUSED);
}

void npuq_channel_stop(struct npuq_channel *channel)
{
	channel->loop->inherited = !channel->endpoint->group->open;
	channel->refusal_unreported = false;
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
		npuq_channel_await_link(channel);
}

int npuq_channel_check(struct npuq_channel *channel)
{
	bool stopped = channel->stats.state == NPUQ_LINK_STOPPED;

	if (likely(!is_halted(channel)))
		return 0;
	channel->refusal_unreported = false;
	return npuq_fail(stopped ? -ESHUTDOWN : channel->refusal, "%s: %s", channel->address.url,
			 stopped ? "the channel is stopped" : channel->trouble);
}

void npuq_channel_step(struct npuq_channel *channel)
{
	if (is_halted(channel))
		return;
	if (channel->stats.state == NPUQ_LINK_UNCONNECTED &&
	    npuq_loop_is_due(channel->loop, channel->unlinked_at + LINK_TIMEOUT_NS)) {
		set_state(channel, NPUQ_LINK_ABNORMAL);
		npuq_channel_log(channel, NPUQ_LOG_WARNING, "no link after %llu s",
				 LINK_TIMEOUT_NS / NPUQ_SECOND);
	}
	channel->ops->step(channel);
}
