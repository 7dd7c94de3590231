// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* A sender whose queue drops. */
#include <kselftest_harness.h>

#include "channel/channel_helpers.h"

#define FULL_HD ((size_t)1920 * 1080 * 3)

PAIR_FIXTURE(dropping, new_host(MIB, .depth = 4, .policy = NPUQ_QUEUE_OVERWRITE),
	     new_host(64 * MIB));

static void open_both(pair *self)
{
	open_end(&self->to, endpoint_opts(PLAIN), NPUQ_RECEIVER, LOOPBACK,
		 OPTS(npuq_channel_opts, .senders = 1));
	open_end(&self->from, endpoint_opts(PLAIN), NPUQ_SENDER, npuq_channel_url(self->to.channel),
		 OPTS(npuq_channel_opts, .name = "camera"));
}

static void link_up(pair *self)
{
	open_both(self);
	until(SENDER.state == NPUQ_LINK_CONNECTED);
}

/* The sender works after each, and the receiver does not. */
static void shoot(pair *self, uint64_t first, uint64_t last, size_t size)
{
	for (uint64_t number = first; number <= last; number++)
		must(npuq_channel_send(self->from.channel,
				       patterned_mbuf(self->from.group, size, number), 0));
}

static uint64_t next_number(pair *self)
{
	struct npuq_mbuf *frame = next_message(self);
	uint64_t number = npuq_flow_transaction_id(frame);

	require(has_pattern(npuq_mbuf_data(frame), npuq_mbuf_length(frame), number));
	npuq_mbuf_free(frame);
	return number;
}

static bool ends_clean(pair *self)
{
	until(!npuq_channel_drain(self->from.channel, 0, NULL));
	return is_empty(self->from.group) && is_empty(self->to.group);
}

TEST_F(dropping, loses_nothing_while_the_link_keeps_up)
{
	self->from = new_host(16 * MIB, .policy = NPUQ_QUEUE_OVERWRITE);
	link_up(self);
	for (uint64_t number = 1; number <= 200; number += 10) {
		for (uint64_t i = 0; i < 10; i++)
			must(npuq_enqueue(self->from.queue,
					  varied_message(self->from.group, number + i), 0));
		for (uint64_t i = 0; i < 10; i++)
			check_varied_message(next_message(self), number + i);
	}
	EXPECT_TRUE(ends_clean(self));
	EXPECT_EQ(0, SENDER.dropped + RECEIVER.dropped);
}

TEST_F(dropping, a_stalled_receiver_gets_two_old_messages_and_then_the_newest)
{
	static const uint64_t expected[] = { 1, 2, 97, 98, 99, 100 };

	link_up(self);
	shoot(self, 1, 100, 8);
	EXPECT_EQ(94, SENDER.dropped);
	for (int i = 0; i < 6; i++)
		EXPECT_EQ(expected[i], next_number(self));
	EXPECT_TRUE(ends_clean(self));
	EXPECT_EQ(6, SENDER.completed);
	EXPECT_EQ(94, SENDER.dropped);
	EXPECT_EQ(94, RECEIVER.dropped);
	EXPECT_EQ(94, sender_status(self->to.group, "camera").dropped);
	EXPECT_EQ(94, stats_of(self->from.queue).overwritten);
	EXPECT_EQ(6, stats_of(self->from.queue).dequeued);
}

TEST_F_TIMEOUT(dropping, a_frame_that_is_dropped_while_it_is_sent_arrives_whole, 120)
{
	uint64_t number, received = 1;

	self->from = new_host(32 * MIB, .depth = 1, .policy = NPUQ_QUEUE_OVERWRITE);
	link_up(self);
	shoot(self, 1, 10, FULL_HD);
	EXPECT_EQ(1, next_number(self));
	for (number = 1; number < 10; received++)
		number = next_number(self);
	EXPECT_EQ(2, received);
	EXPECT_TRUE(ends_clean(self));
	EXPECT_EQ(8, stats_of(self->from.queue).overwritten);
}

TEST_F(dropping, what_has_aged_is_not_sent)
{
	self->from = new_host(MIB, .max_age_ns = 20 * MS);
	open_both(self);
	shoot(self, 1, 5, 8);
	sleep_ns(30 * MS);
	shoot(self, 6, 6, 8);
	EXPECT_EQ(6, next_number(self));
	EXPECT_TRUE(ends_clean(self));
	EXPECT_EQ(5, SENDER.dropped);
	EXPECT_EQ(5, RECEIVER.dropped);
	EXPECT_EQ(5, stats_of(self->from.queue).aged_out);
}

TEST_F(dropping, a_lost_link_repeats_nothing_and_keeps_the_end_of_the_stream)
{
	link_up(self);
	shoot(self, 1, 2, 8);
	run_until(&self->to, NULL, RECEIVER.position == 2);
	npuq_channel_stop(self->from.channel);
	for (uint64_t number = 3; number <= 9; number++)
		must(npuq_enqueue(self->from.queue, patterned_mbuf(self->from.group, 8, number),
				  0));
	must(npuq_enqueue(self->from.queue, end_of_stream(self->from.group), 0));
	npuq_channel_restart(self->from.channel);
	for (uint64_t number = 1; number <= 9; number = number == 2 ? 6 : number + 1)
		EXPECT_EQ(number, next_number(self));
	EXPECT_TRUE(is_end_of_stream(next_message(self)));
	until(!SENDER.queued);
	EXPECT_EQ(3, SENDER.dropped);
	EXPECT_EQ(3, RECEIVER.dropped);
	EXPECT_FALSE(was_logged("in doubt") || was_logged("will not come"));
}

TEST_F(dropping, what_may_have_reached_a_lost_receiver_is_not_sent_again)
{
	link_up(self);
	shoot(self, 1, 3, 8);
	close_end(&self->from);
	close_end(&self->to);
	self->to = new_host(MIB);
	link_up(self);
	EXPECT_EQ(3, next_number(self));
	EXPECT_EQ(2, SENDER.maybe_lost.last);
	EXPECT_EQ(0, SENDER.maybe_repeated.first);
	EXPECT_TRUE(ends_clean(self));
}

TEST_F(dropping, races_with_a_camera_that_never_pauses)
{
	uint64_t last = 0, received = 0;
	struct child camera;

	self->from = new_host(8 * MIB, .depth = 2, .policy = NPUQ_QUEUE_OVERWRITE);
	link_up(self);
	camera = start_producer(&self->from, 20000, 0);
	for (; last < 20000; received++) {
		struct npuq_mbuf *message = next_message(self);

		ASSERT_GT(npuq_flow_transaction_id(message), last);
		last = npuq_flow_transaction_id(message);
		check_varied_message(message, last);
	}
	EXPECT_EQ(0, wait_child(camera));
	EXPECT_TRUE(ends_clean(self));
	EXPECT_EQ(20000 - received, SENDER.dropped);
	EXPECT_EQ(20000 - received, RECEIVER.dropped);
}

TEST_HARNESS_MAIN
