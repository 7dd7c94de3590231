// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What a channel measures: counts, latencies, slow messages and spans. */
#include <inttypes.h>

#include "channel/channel.h"

#define SLOW_REPORT_INTERVAL_NS (30 * NPUQ_SECOND)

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

void npuq_channel_report_slow(struct npuq_channel *channel, const char *sender, uint64_t position,
			      uint64_t since, const char *trouble)
{
	struct npuq_loop *loop = channel->loop;

	if (!npuq_loop_is_due(loop, npuq_max(since + channel->endpoint->slow_ns,
					     channel->slow_quiet_until)))
		return;
	channel->slow_quiet_until = loop->now + SLOW_REPORT_INTERVAL_NS;
	npuq_channel_log(channel, NPUQ_LOG_WARNING, "slow: message %" PRIu64 " %s for %.3f s%s%s",
			 position, trouble, (double)(loop->now - since) / NPUQ_SECOND,
			 sender ? ", from sender " : "", sender ?: "");
}

void npuq_channel_span(struct npuq_channel *channel, struct npuq_timing timing,
		       struct npuq_shm_span span)
{
	npuq_span_end(channel->endpoint->group, timing, &channel->label, channel->queue->name,
		      channel->address.url, &span);
}

int npuq_channel_stats(struct npuq_channel *channel, struct npuq_channel_stats *stats)
{
	struct npuq_channel_stats ours = channel->stats;
	int ret = npuq_group_check(channel->endpoint->group);

	if (ret)
		return ret;
	ours.queued = npuq_channel_queued(channel);
	channel->ops->add_stats(channel, &ours);
	if (ours.completed)
		ours.latency_mean_ns = (uint64_t)(channel->latency_sum_ns / (double)ours.completed);
	return npuq_copy_stats(stats, &ours, sizeof(ours));
}
