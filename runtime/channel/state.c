// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What a channel shows to status and to a tracer. */
#include <stdio.h>

#include "channel/channel.h"

void npuq_channel_set_state(struct npuq_channel *channel, enum npuq_link_state state)
{
	struct npuq_shm_link *shown;

	channel->stats.state = state;
	if (!channel->endpoint->group->open)
		return;
	shown = &channel->queue->ring.queue->sides[channel->ops->side].link;
	if (shown->since && shown->state == state)
		return;
	if (!shown->since)
		snprintf(shown->peer, sizeof(shown->peer), "%.*s", NPUQ_PEER_SIZE - 1,
			 channel->address.url);
	WRITE_ONCE(shown->state, state);
	npuq_publish(&shown->since, npuq_now());
}

void npuq_channel_span(struct npuq_channel *channel, struct npuq_timing timing,
		       struct npuq_shm_span span)
{
	/* The first of either end's notes names the sender's queue. */
	span.stream = npuq_channel_notes(channel)[0];
	npuq_span_end(channel->endpoint->group, timing, &channel->label, channel->queue->name,
		      channel->address.url, &span);
}
