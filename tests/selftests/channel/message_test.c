// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Named tensors and metadata, through a route and then a channel. */
#include <kselftest_harness.h>

#include "channel/channel_helpers.h"
#include "queue/message_helpers.h"
#include "route/route_helpers.h"

PAIR_FIXTURE(messages, new_host(MIB), new_host(MIB));

static void link_up(pair *self)
{
	open_end(&self->to, endpoint_opts(PLAIN), NPUQ_RECEIVER, LOOPBACK, NULL);
	open_end(&self->from, endpoint_opts(PLAIN), NPUQ_SENDER, npuq_channel_url(self->to.channel),
		 NULL);
}

TEST_F(messages, names_and_metadata_cross_a_route_and_a_channel)
{
	struct npuq_queue *first = open_queue(self->from.group, "first");
	struct npuq_queue *second = open_queue(self->from.group, "second");
	struct npuq_router *router;
	struct npuq_mbuf *mbuf;

	must(npuq_router_open(self->from.group, NULL, &router));
	must(npuq_route_bind(self->from.group, ROUTE("first", "second")));
	must(npuq_enqueue(first, sample_message(self->from.group), 0));
	ASSERT_EQ(1, pump(router));
	npuq_router_close(router);
	must(npuq_dequeue(second, 0, &mbuf));
	link_up(self);
	must(npuq_enqueue(self->from.queue, mbuf, 0));
	EXPECT_TRUE(is_sample_message(next_message(self)));
}

TEST_F(messages, a_false_description_is_refused_by_its_reader_and_holds_nothing_up)
{
	struct npuq_mbuf *mbuf = sample_message(self->from.group);
	char *name = memmem(npuq_mbuf_data(mbuf), npuq_mbuf_length(mbuf), "scores", 6);
	struct npuq_message *message;

	/* Its only dimension, which lies before the name. */
	name[-7] = 1;
	link_up(self);
	must(npuq_enqueue(self->from.queue, mbuf, 0));
	must(npuq_enqueue(self->from.queue, sample_message(self->from.group), 0));
	EXPECT_EQ(-EBADMSG, npuq_message_open(next_message(self), &message));
	EXPECT_HAS(npuq_last_error(), "tensor 'scores' ends at byte");
	EXPECT_TRUE(is_sample_message(next_message(self)));
}

TEST_HARNESS_MAIN
