// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What a channel counts and says. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "channel/channel.h"

#define SLOW_REPORT_INTERVAL_NS (30 * NPUQ_SECOND)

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

bool npuq_may_log(const struct npuq_loop *loop, uint64_t *quiet_until)
{
	if (loop->now < *quiet_until)
		return false;
	*quiet_until = loop->now + NPUQ_SECOND;
	return true;
}

int npuq_explain_refusal(const struct npuq_reply *reply, const struct npuq_hello *hello)
{
	switch (reply->kind) {
	case NPUQ_REPLY_BUSY:
		return npuq_fail(-EBUSY, "the receiver is linked to another sender");
	case NPUQ_REPLY_STOPPED:
		return npuq_fail(-ESHUTDOWN, "the receiver is stopped");
	case NPUQ_REPLY_WRONG_TAG:
		return npuq_fail(-ENXIO, "wrong tag: the receiver has no channel with tag %" PRIu32,
				 hello->tag);
	case NPUQ_REPLY_WRONG_RECEIVER:
		return npuq_fail(-ENXIO,
				 "wrong rank: the receiver has rank %" PRIu64
				 ", and the sender expects %" PRIu32,
				 reply->value, hello->receiver_rank);
	case NPUQ_REPLY_WRONG_SENDER:
		return npuq_fail(-ENXIO,
				 "wrong rank: the sender has rank %" PRIu32
				 ", and the receiver expects %" PRIu64,
				 hello->sender_rank, reply->value);
	case NPUQ_REPLY_TOO_LARGE:
		if (!reply->value)
			return npuq_fail(-EMSGSIZE,
					 "message %" PRIu64
					 " is a chain of more mbufs than the receiver's group has",
					 reply->position + 1);
		return npuq_fail(-EMSGSIZE,
				 "message %" PRIu64
				 " can never fit in the receiver's group, whose size is %" PRIu64,
				 reply->position + 1, reply->value);
	case NPUQ_REPLY_CUSTOM_ID:
		return npuq_fail(
			-EPROTO,
			"message %" PRIu64
			" has a custom transaction id, and the receiver's queue was not created to allow those",
			reply->position + 1);
	default:
		return npuq_fail(-EBADMSG,
				 "the receiver sent a reply of kind %" PRIu32 " out of turn",
				 reply->kind);
	}
}

void npuq_channel_count(struct npuq_channel *channel, uint64_t count, uint64_t latency_ns)
{
	struct npuq_channel_stats *stats = &channel->stats;

	if (!stats->completed || latency_ns < stats->latency_min_ns)
		stats->latency_min_ns = latency_ns;
	if (latency_ns > stats->latency_max_ns)
		stats->latency_max_ns = latency_ns;
	if (latency_ns >= channel->endpoint->slow_ns)
		stats->slow += count;
	stats->completed += count;
	channel->latency_sum_ns += (double)count * (double)latency_ns;
}

void npuq_channel_report_slow(struct npuq_channel *channel, uint64_t position, uint64_t since,
			      const char *trouble)
{
	struct npuq_loop *loop = channel->loop;

	if (!npuq_loop_is_due(loop, npuq_max(since + channel->endpoint->slow_ns,
					     channel->slow_quiet_until)))
		return;
	channel->slow_quiet_until = loop->now + SLOW_REPORT_INTERVAL_NS;
	npuq_channel_log(channel, NPUQ_LOG_WARNING, "slow: message %" PRIu64 " %s for %.3f s",
			 position, trouble, (double)(loop->now - since) / NPUQ_SECOND);
}

int npuq_channel_stats(struct npuq_channel *channel, struct npuq_channel_stats *stats)
{
	struct npuq_channel_stats ours = channel->stats;
	int ret = npuq_group_check(channel->endpoint->group);

	if (ret)
		return ret;
	ours.queued = npuq_channel_queued(channel);
	ours.in_flight = channel->ops->in_flight(channel);
	if (ours.completed)
		ours.latency_mean_ns = (uint64_t)(channel->latency_sum_ns / (double)ours.completed);
	return npuq_copy_stats(stats, &ours, sizeof(ours));
}
