// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Real frames through a channel, with every default. */
#include <kselftest_harness.h>

#include "channel/channel_helpers.h"

#define FULL_HD ((size_t)1920 * 1080 * 3)
#define FRAMES 24

FIXTURE(frames)
{
	struct host from, to;
};

FIXTURE_SETUP(frames)
{
	enter_own_network();
	self->from = new_host(0);
	self->to = new_host(0);
	open_end(&self->to, endpoint_opts(PLAIN), NPUQ_RECEIVER, LOOPBACK, NULL);
	open_end(&self->from, endpoint_opts(PLAIN), NPUQ_SENDER, npuq_channel_url(self->to.channel),
		 NULL);
}

FIXTURE_TEARDOWN(frames)
{
	close_end(&self->from);
	close_end(&self->to);
	end_test();
}

/* Sends as many frames as the sender's queue takes, up to FRAMES in all. */
static bool send_more(struct host *from, uint64_t *sent)
{
	while (*sent < FRAMES && !stats_of(from->queue).full) {
		struct npuq_mbuf *frame = new_mbuf(from->group, FULL_HD);

		*(uint64_t *)npuq_mbuf_data(frame) = *sent;
		if (npuq_channel_send(from->channel, frame, 0)) {
			npuq_mbuf_free(frame);
			break;
		}
		++*sent;
	}
	return true;
}

TEST_F_TIMEOUT(frames, an_unread_channel_keeps_to_its_share_on_both_hosts_and_then_goes_on, 120)
{
	uint64_t sent = 0;

	until(send_more(&self->from, &sent) && RECEIVER.waits_for_room &&
	      stats_of(self->to.queue).full && stats_of(self->from.queue).full);
	EXPECT_LT(sent, FRAMES);
	npuq_mbuf_free(new_mbuf(self->from.group, 128 * MIB));
	npuq_mbuf_free(new_mbuf(self->to.group, 128 * MIB));
	for (uint64_t number = 0; number < FRAMES; number++) {
		until(send_more(&self->from, &sent) && stats_of(self->to.queue).length);
		ASSERT_EQ(number, receive_number(self->to.queue));
	}
	EXPECT_EQ(1, RECEIVER.links);
}

TEST_HARNESS_MAIN
