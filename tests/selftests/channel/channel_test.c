// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* What a channel promises, on every transport. One thread runs both ends. */
#include <kselftest_harness.h>
#include <poll.h>

#include "channel/channel_helpers.h"

#define GROUP_SIZE (16 * MIB)
#define DEPTH 16

FIXTURE(channel)
{
	struct host from, to;
	struct npuq_endpoint_opts opts;
	const char *url;
};

FOR_EACH_TRANSPORT(channel);

FIXTURE_SETUP(channel)
{
	prepare_transport_or_skip(variant->transport);
	record_log();
	self->opts = endpoint_opts(variant->transport);
	self->url = url_for(variant->transport, "127.0.0.1", 0);
	self->from = new_host(GROUP_SIZE, .depth = 4 * DEPTH, .policy = NPUQ_QUEUE_CUSTOM_IDS);
	self->to = new_host(GROUP_SIZE, .depth = DEPTH);
}

FIXTURE_TEARDOWN(channel)
{
	end_pair_test(&self->from, &self->to);
}

typedef FIXTURE_DATA(channel) pair;

static void open_receiver(pair *self)
{
	open_end(&self->to, self->opts, NPUQ_RECEIVER, self->url, NULL);
	self->url = textf("%s", npuq_channel_url(self->to.channel));
}

static void open_sender(pair *self)
{
	open_end(&self->from, self->opts, NPUQ_SENDER, self->url,
		 OPTS(npuq_channel_opts, .name = "camera"));
}

static void link_up(pair *self)
{
	open_receiver(self);
	open_sender(self);
	until(SENDER.state == NPUQ_LINK_CONNECTED);
}

static struct npuq_mbuf *carry(pair *self, struct npuq_mbuf *message)
{
	must(npuq_channel_send(self->from.channel, message, 0));
	return next_message(self);
}

static void queue_up(pair *self, uint64_t first, uint64_t last)
{
	for (uint64_t number = first; number <= last; number++)
		send_number(self->from.group, self->from.queue, number);
}

static void expect_numbers(pair *self, uint64_t first, uint64_t last)
{
	for (uint64_t number = first; number <= last; number++) {
		struct npuq_mbuf *message = next_message(self);

		require(number_in(message) == number);
		npuq_mbuf_free(message);
	}
}

/* Nothing is left over, repeated or leaked. */
static bool ends_clean(pair *self)
{
	until(!SENDER.queued);
	return is_empty(self->from.group) && is_empty(self->to.group);
}

TEST_F(channel, carries_every_size)
{
	static const size_t sizes[] = { 0,     1,     64,	 4096,	      4097, 0,
					32768, 61440, 128 * KIB, 5 * MIB + 1, 3 };

	link_up(self);
	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
		struct npuq_mbuf *got = carry(self, patterned_mbuf(self->from.group, sizes[i], i));

		EXPECT_EQ(sizes[i], npuq_mbuf_length(got));
		EXPECT_TRUE(has_pattern(npuq_mbuf_data(got), sizes[i], i));
		npuq_mbuf_free(got);
	}
	EXPECT_TRUE(ends_clean(self));
}

TEST_F(channel, carries_the_head_but_no_reply_address_and_only_the_length_of_the_data)
{
	struct npuq_mbuf *mbuf = patterned_mbuf(self->from.group, 1000, 1);
	struct npuq_head head;

	link_up(self);
	fill_pattern(&head, sizeof(head), 2);
	head.data_flags = 0;
	head.flow_flags &= ~NPUQ_FLOW_EOS;
	*npuq_mbuf_head(mbuf) = head;
	must(npuq_mbuf_set_length(mbuf, 0));
	mbuf = carry(self, mbuf);
	head.call = head.call_number = head.failure = 0;
	EXPECT_EQ(0, memcmp(&head, npuq_mbuf_head(mbuf), sizeof(head)));
	EXPECT_EQ(0, npuq_mbuf_length(mbuf));
}

TEST_F(channel, carries_named_tensors_and_their_metadata)
{
	struct npuq_message_tensor tensors[] = {
		{ "image", { .dtype = NPUQ_DT_UINT8, .shape = { 3, { 1080, 1920, 3 } } } },
		{ "boxes", { .dtype = NPUQ_DT_FLOAT, .shape = { 2, { 5, 4 } } } },
	};
	struct npuq_message *message;
	struct npuq_mbuf *mbuf;
	const char *meta;

	link_up(self);
	must(npuq_message_alloc(self->from.group, tensors, 2, "{\"camera\": 3}", 0, &mbuf));
	for (int i = 0; i < 2; i++)
		fill_pattern(tensors[i].data, tensors[i].size, i);
	must(npuq_message_open(carry(self, mbuf), &message));
	ASSERT_EQ(2, message->count);
	for (int i = 0; i < 2; i++) {
		const struct npuq_message_tensor *got = &message->tensors[i];

		EXPECT_STREQ(tensors[i].name, got->name);
		EXPECT_EQ(tensors[i].desc.dtype, got->desc.dtype);
		ASSERT_EQ(tensors[i].desc.shape.rank, got->desc.shape.rank);
		EXPECT_EQ(0, memcmp(tensors[i].desc.shape.dims, got->desc.shape.dims,
				    got->desc.shape.rank * sizeof(*got->desc.shape.dims)));
		EXPECT_TRUE(has_pattern(got->data, tensors[i].size, i));
	}
	must(npuq_message_meta(message, &meta));
	EXPECT_STREQ("{\"camera\": 3}", meta);
	npuq_message_close(message);
}

TEST_F(channel, carries_the_longest_chain)
{
	struct npuq_mbuf *chain = patterned_mbuf(self->from.group, 0, 0), *part;
	uint32_t label;

	link_up(self);
	for (uint32_t i = 1; i < 128; i++) {
		part = patterned_mbuf(self->from.group, i * (size_t)100, i);
		must(npuq_flow_set_user_data(part, &i, sizeof(i), 0));
		must(npuq_mbuf_append(chain, part));
	}
	chain = carry(self, chain);
	ASSERT_EQ(128, npuq_mbuf_chain_count(chain));
	for (uint32_t i = 0; i < 128; i++) {
		must(npuq_mbuf_chain_get(chain, i, &part));
		must(npuq_flow_get_user_data(part, &label, sizeof(label), 0));
		EXPECT_EQ(i, label);
		ASSERT_EQ(i * (size_t)100, npuq_mbuf_length(part));
		EXPECT_TRUE(has_pattern(npuq_mbuf_data(part), npuq_mbuf_length(part), i));
	}
}

TEST_F(channel, keeps_a_mixed_stream_in_order)
{
	uint64_t sent = 0;

	link_up(self);
	for (uint64_t number = 1; number <= 300; number++) {
		while (sent < 300 && SENDER.queued < 4 * (uint64_t)DEPTH)
			must(npuq_enqueue(self->from.queue,
					  varied_message(self->from.group, ++sent), 0));
		check_varied_message(next_message(self), number);
	}
	EXPECT_TRUE(ends_clean(self));
	EXPECT_EQ(300, SENDER.completed);
	EXPECT_EQ(300, RECEIVER.completed);
	EXPECT_EQ(SENDER.bytes, RECEIVER.bytes);
	EXPECT_EQ(SENDER.mbufs, RECEIVER.mbufs);
	EXPECT_GT(SENDER.latency_min_ns, 0);
	EXPECT_LE(SENDER.latency_min_ns, SENDER.latency_mean_ns);
	EXPECT_LE(SENDER.latency_mean_ns, SENDER.latency_max_ns);
}

TEST_F(channel, holds_announced_messages_until_the_queue_has_room)
{
	self->opts.slow_ns = 20 * MS;
	queue_up(self, 1, 50);
	link_up(self);
	until(SENDER.position == DEPTH && was_logged("slow: message 17 has waited for room"));
	EXPECT_EQ(DEPTH, SENDER.window);
	EXPECT_EQ(DEPTH, SENDER.in_flight);
	EXPECT_EQ(50 - DEPTH, SENDER.queued);
	EXPECT_GE(SENDER.waits_for_credit, 1);
	EXPECT_EQ(1, RECEIVER.waits_for_room);
	EXPECT_EQ(DEPTH, status_of(self->to.group).mbufs_in_use);
	expect_numbers(self, 1, 50);
	EXPECT_TRUE(ends_clean(self));
	EXPECT_GE(SENDER.slow, DEPTH);
	EXPECT_GE(RECEIVER.slow, 1);
}

TEST_F(channel, holds_a_message_until_the_group_has_memory)
{
	struct npuq_mbuf *everything = new_mbuf(self->to.group, GROUP_SIZE);

	link_up(self);
	queue_up(self, 1, 3);
	until(RECEIVER.waits_for_memory);
	EXPECT_EQ(3, SENDER.queued);
	npuq_mbuf_free(everything);
	expect_numbers(self, 1, 3);
	EXPECT_TRUE(ends_clean(self));
}

TEST_F(channel, works_with_a_depth_of_one)
{
	self->to = new_host(MIB, .depth = 1);
	link_up(self);
	queue_up(self, 1, 10);
	expect_numbers(self, 1, 10);
	EXPECT_EQ(1, SENDER.window);
}

TEST_F(channel, releases_a_wrapped_buffer_once_the_peer_has_it)
{
	struct npuq_mbuf *mbuf;
	void *buffer;

	link_up(self);
	must(npuq_buffer_alloc(self->from.group, 100 * KIB, 0, &buffer));
	fill_pattern(buffer, 100 * KIB, 5);
	must(npuq_mbuf_wrap(self->from.group, buffer, 100 * KIB, &mbuf));
	must(npuq_channel_send(self->from.channel, mbuf, 0));
	EXPECT_EQ(1, status_of(self->from.group).mbufs_in_use);
	mbuf = next_message(self);
	EXPECT_TRUE(has_pattern(npuq_mbuf_data(mbuf), 100 * KIB, 5));
	npuq_mbuf_free(mbuf);
	EXPECT_TRUE(ends_clean(self));
}

TEST_F(channel, a_drain_that_times_out_counts_what_stays)
{
	uint64_t left;

	queue_up(self, 1, DEPTH + 5);
	link_up(self);
	until(SENDER.position == DEPTH && RECEIVER.in_flight);
	EXPECT_EQ(-ETIMEDOUT, npuq_channel_drain(self->from.channel, 5 * MS, &left));
	EXPECT_EQ(5, left);
	EXPECT_EQ(-ETIMEDOUT, npuq_channel_drain(self->to.channel, 5 * MS, &left));
	EXPECT_EQ(1, left);
	expect_numbers(self, 1, DEPTH + 5);
	until(!npuq_channel_drain(self->from.channel, 0, &left));
	EXPECT_EQ(0, left);
}

TEST_F(channel, stopping_either_end_within_a_message_loses_nothing)
{
	struct npuq_mbuf *got;

	link_up(self);
	for (int end = 0; end < 2; end++) {
		struct npuq_channel *stopped = end ? self->to.channel : self->from.channel;
		uint64_t interrupted = RECEIVER.interrupted;

		must(npuq_enqueue(self->from.queue, patterned_mbuf(self->from.group, 14 * MIB, end),
				  0));
		until(RECEIVER.in_flight);
		npuq_channel_stop(stopped);
		EXPECT_EQ(NPUQ_LINK_STOPPED, channel_stats(stopped).state);
		until(RECEIVER.state != NPUQ_LINK_CONNECTED && SENDER.state != NPUQ_LINK_CONNECTED);
		EXPECT_EQ(interrupted + 1, RECEIVER.interrupted);
		EXPECT_EQ(1, SENDER.queued);
		EXPECT_TRUE(is_empty(self->to.group));
		npuq_channel_restart(stopped);
		got = next_message(self);
		EXPECT_TRUE(has_pattern(npuq_mbuf_data(got), 14 * MIB, end));
		npuq_mbuf_free(got);
		EXPECT_TRUE(ends_clean(self));
	}
}

TEST_F(channel, does_not_repeat_what_was_enqueued_but_not_acknowledged)
{
	link_up(self);
	queue_up(self, 1, 3);
	until(RECEIVER.position == 3);
	close_end(&self->from);
	close_end(&self->to);
	ASSERT_EQ(3, stats_of(self->from.queue).length);
	queue_up(self, 4, 5);
	link_up(self);
	expect_numbers(self, 1, 5);
	EXPECT_TRUE(ends_clean(self));
	EXPECT_EQ(0, SENDER.peer_changes + RECEIVER.peer_changes);
}

TEST_F(channel, goes_on_after_others_have_used_both_queues)
{
	struct npuq_queue *other;

	link_up(self);
	queue_up(self, 1, 2);
	expect_numbers(self, 1, 2);
	until(!SENDER.queued);
	close_end(&self->from);
	close_end(&self->to);
	queue_up(self, 3, 5);
	other = open_queue(self->from.group, "q");
	EXPECT_EQ(3, receive_number(other));
	close_queue(other);
	other = open_queue(self->to.group, "q");
	send_number(self->to.group, other, 100);
	close_queue(other);
	link_up(self);
	expect_numbers(self, 100, 100);
	expect_numbers(self, 4, 5);
	EXPECT_TRUE(ends_clean(self));
	EXPECT_TRUE(was_logged("messages 3 to 3 will not come"));
	EXPECT_FALSE(was_logged("in doubt"));
}

static void write_exclusively(pair *self, uint64_t number, uint64_t position)
{
	struct npuq_mbuf *message = new_mbuf(self->to.group, sizeof(number));
	struct npuq_queue *writer;

	memcpy(npuq_mbuf_data(message), &number, sizeof(number));
	must(npuq_queue_open(self->to.group, "q",
			     OPTS(npuq_queue_opts, .use = NPUQ_EXCLUSIVE_WRITER), &writer));
	must(npuq_enqueue_at(writer, message, position, 0));
	npuq_queue_close(writer);
}

TEST_F(channel, another_exclusive_writer_makes_it_skip_and_repeat_nothing)
{
	/* Of every five messages two arrive and three are only sent, before the writer comes. */
	static const uint64_t positions[] = { 4, 0, 1000, UINT64_MAX };

	for (uint64_t round = 0, before = 0; round < 4; round++, before += 5) {
		link_up(self);
		queue_up(self, before + 1, before + 2);
		expect_numbers(self, before + 1, before + 2);
		queue_up(self, before + 3, before + 5);
		run_until(&self->from, NULL, SENDER.started == 5);
		close_end(&self->from);
		close_end(&self->to);
		write_exclusively(self, 100, positions[round]);
		/* A receiver that never links must pass the position on too. */
		open_receiver(self);
		close_end(&self->to);
		write_exclusively(self, 101, positions[round]);

		link_up(self);
		expect_numbers(self, 100, 101);
		expect_numbers(self, before + 3, before + 5);
		EXPECT_TRUE(ends_clean(self));
		close_end(&self->from);
		close_end(&self->to);
	}
	EXPECT_FALSE(was_logged("in doubt"));
}

TEST_F(channel, a_killed_receivers_position_outlasts_another_exclusive_writer)
{
	struct child receiver;

	open_receiver(self);
	close_end(&self->to);
	receiver = start_channel(&self->to, NPUQ_RECEIVER, variant->transport, self->url,
				 "/dev/null", (const char *[]){ NULL });
	open_sender(self);
	queue_up(self, 1, 2);
	expect_numbers(self, 1, 2);
	stop_child(receiver);
	queue_up(self, 3, 5);
	until(SENDER.started == 5);
	kill_child(receiver);
	write_exclusively(self, 100, 4);

	open_receiver(self);
	expect_numbers(self, 100, 100);
	expect_numbers(self, 3, 5);
	EXPECT_TRUE(ends_clean(self));
}

TEST_F(channel, says_what_another_reader_took_after_it_was_sent)
{
	struct npuq_queue *other;

	link_up(self);
	queue_up(self, 1, 2);
	expect_numbers(self, 1, 2);
	until(!SENDER.queued);
	queue_up(self, 3, 5);
	until(RECEIVER.position == 5);
	close_end(&self->from);
	queue_up(self, 6, 6);
	other = open_queue(self->from.group, "q");
	EXPECT_EQ(3, receive_number(other));
	EXPECT_EQ(4, receive_number(other));
	close_queue(other);

	open_sender(self);
	EXPECT_TRUE(was_logged("another reader took messages 3 to 4"));
	EXPECT_EQ(3, SENDER.maybe_repeated.first);
	EXPECT_EQ(4, SENDER.maybe_repeated.last);
	expect_numbers(self, 3, 6);
	EXPECT_TRUE(ends_clean(self));
}

TEST_F(channel, says_what_is_in_doubt_when_the_receivers_group_is_lost)
{
	link_up(self);
	queue_up(self, 1, 4);
	expect_numbers(self, 1, 4);
	queue_up(self, 5, 7);
	until(SENDER.position == 7);
	queue_up(self, 8, 9);
	until(SENDER.in_flight == 2);
	close_end(&self->from);
	close_end(&self->to);
	queue_up(self, 10, 11);

	self->to = new_host(MIB);
	link_up(self);
	EXPECT_EQ(1, SENDER.peer_changes);
	EXPECT_TRUE(was_logged("messages 5 to 7 reached the old queue"));
	EXPECT_EQ(5, SENDER.maybe_lost.first);
	EXPECT_EQ(7, SENDER.maybe_lost.last);
	EXPECT_EQ(8, SENDER.maybe_repeated.first);
	EXPECT_EQ(9, SENDER.maybe_repeated.last);
	expect_numbers(self, 8, 11);
}

TEST_F(channel, says_what_is_in_doubt_when_the_senders_group_is_lost)
{
	link_up(self);
	queue_up(self, 1, 4);
	expect_numbers(self, 1, 4);
	close_end(&self->from);
	until(!RECEIVER.senders);

	self->from = new_host(MIB);
	open_sender(self);
	queue_up(self, 101, 106);
	expect_numbers(self, 101, 106);
	EXPECT_EQ(1, RECEIVER.peer_changes);
	EXPECT_EQ(5, RECEIVER.maybe_lost.first);
	EXPECT_EQ(UINT64_MAX, RECEIVER.maybe_lost.last);
	EXPECT_TRUE(was_logged("from 5 on"));
}

TEST_F(channel, a_message_that_can_never_fit_stays_with_the_sender)
{
	struct npuq_mbuf *chain = new_mbuf(self->from.group, 600 * KIB);

	must(npuq_mbuf_append(chain, new_mbuf(self->from.group, 600 * KIB)));
	self->to = new_host(MIB);
	link_up(self);
	queue_up(self, 1, 2);
	must(npuq_enqueue(self->from.queue, chain, 0));
	ASSERT_EQ(-EMSGSIZE, run_until_refused(&self->from, &self->to));
	EXPECT_NE(NULL, strstr(npuq_last_error(), "message 3 can never fit"));
	EXPECT_EQ(NPUQ_LINK_REFUSED, SENDER.state);
	EXPECT_EQ(1, SENDER.queued);
	EXPECT_EQ(-EMSGSIZE, npuq_channel_drain(self->from.channel, PATIENCE, NULL));
	expect_numbers(self, 1, 2);
	EXPECT_TRUE(is_empty(self->to.group));
}

TEST_F(channel, a_custom_id_needs_a_queue_that_allows_it)
{
	struct npuq_mbuf *mbuf = numbered_mbuf(self->from.group, 1);

	link_up(self);
	must(npuq_flow_set_transaction_id(mbuf, 77));
	must(npuq_enqueue(self->from.queue, mbuf, 0));
	ASSERT_EQ(-EPROTO, run_until_refused(&self->from, &self->to));
	EXPECT_NE(NULL, strstr(npuq_last_error(), "message 1 has a custom transaction id"));
	EXPECT_TRUE(is_empty(self->to.group));

	close_end(&self->to);
	self->to = new_host(MIB, .policy = NPUQ_QUEUE_CUSTOM_IDS);
	open_receiver(self);
	npuq_channel_restart(self->from.channel);
	mbuf = next_message(self);
	EXPECT_EQ(77, npuq_flow_transaction_id(mbuf));
	EXPECT_TRUE(npuq_flow_has_custom_id(mbuf));
}

TEST_F(channel, each_end_notices_a_silent_peer)
{
	self->opts.silence_ns = 400 * MS;
	link_up(self);
	run_until(&self->from, NULL, SENDER.state == NPUQ_LINK_ABNORMAL);
	EXPECT_TRUE(was_logged("silent for 0.4 s"));
	until(SENDER.state == NPUQ_LINK_CONNECTED);
	record_log();
	run_until(&self->to, NULL, RECEIVER.state == NPUQ_LINK_ABNORMAL);
	EXPECT_TRUE(was_logged("silent for 0.4 s"));
}

/* Runs an end only when its descriptor says so, and for less time than a heartbeat takes. */
static void poll_until_quiet(pair *self)
{
	struct pollfd fds[] = { { npuq_endpoint_fd(self->from.endpoint), POLLIN },
				{ npuq_endpoint_fd(self->to.endpoint), POLLIN } };
	int64_t deadline = now_ns() + PATIENCE;

	while (poll(fds, 2, 100) > 0) {
		require(now_ns() < deadline);
		while (fds[0].revents && !npuq_endpoint_run(self->from.endpoint, 0))
			;
		while (fds[1].revents && !npuq_endpoint_run(self->to.endpoint, 0))
			;
	}
}

TEST_F(channel, its_descriptor_wakes_for_messages_room_and_memory)
{
	struct npuq_mbuf *everything = new_mbuf(self->to.group, GROUP_SIZE);

	self->opts.silence_ns = self->opts.slow_ns = 3600000 * MS;
	link_up(self);
	poll_until_quiet(self);
	queue_up(self, 1, DEPTH + 1);
	poll_until_quiet(self);
	EXPECT_EQ(1, RECEIVER.waits_for_memory);
	npuq_mbuf_free(everything);
	poll_until_quiet(self);
	EXPECT_EQ(DEPTH, SENDER.position);
	EXPECT_EQ(1, receive_number(self->to.queue));
	poll_until_quiet(self);
	EXPECT_EQ(DEPTH + 1, SENDER.position);
}

TEST_F(channel, channels_share_a_port_and_a_full_one_holds_up_no_other)
{
	const struct npuq_channel_opts *tagged = OPTS(npuq_channel_opts, .tag = 9, .depth = 2);
	struct npuq_channel *sender, *receiver;
	struct npuq_mbuf *got;

	queue_up(self, 1, 40);
	link_up(self);
	EXPECT_EQ(-EADDRINUSE, npuq_channel_open(self->to.endpoint, NPUQ_RECEIVER, "b", self->url,
						 NULL, &receiver));
	must(npuq_channel_open(self->to.endpoint, NPUQ_RECEIVER, "b", self->url, tagged,
			       &receiver));
	must(npuq_channel_open(self->from.endpoint, NPUQ_SENDER, "a", self->url, tagged, &sender));
	until(RECEIVER.waits_for_room);
	must(npuq_channel_send(sender, numbered_mbuf(self->from.group, 500), 0));
	until(!npuq_channel_receive(receiver, 0, &got));
	EXPECT_EQ(500, number_in(got));
	EXPECT_EQ(2, channel_stats(sender).window);
	EXPECT_EQ(2, endpoint_stats(self->to.endpoint).channels);
	EXPECT_EQ(0, endpoint_stats(self->to.endpoint).unlinked);
	expect_numbers(self, 1, 40);
}

TEST_HARNESS_MAIN
