// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <string.h>

#include "channel.h"

void print_channel(struct npuq_endpoint *endpoint, struct npuq_channel *channel,
		   enum npuq_channel_role role, const char *queue, bool json)
{
	struct npuq_channel_stats stats = { sizeof(stats) };
	char name[4 * NPUQ_QUEUE_NAME_SIZE];

	if (json) {
		print_json_line(stdout, channel_json(endpoint, channel, role, queue));
		putchar('\n');
		return;
	}
	npuq_channel_stats(channel, &stats);
	printf("%s %s %s: %s; %" PRIu64 " messages delivered, %" PRIu64 " in the queue, %" PRIu64
	       " slow; mean latency %.0f us",
	       npuq_printable(name, sizeof(name), queue, strlen(queue)),
	       role == NPUQ_SENDER ? "to" : "from", npuq_channel_url(channel),
	       link_state_name(stats.state), stats.completed, stats.queued, stats.slow,
	       (double)stats.latency_mean_ns / 1e3);
	if (stats.dropped)
		printf("; %" PRIu64 " dropped", stats.dropped);
	if (stats.senders > 1)
		printf("; %" PRIu64 " senders", stats.senders);
	putchar('\n');
}
