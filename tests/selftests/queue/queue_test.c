// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* What a queue does, one call at a time. */
#include <kselftest_harness.h>

#include "queue/group_helpers.h"

GROUP_FIXTURE(queue, MIB)

#define try_open(group, name, ...) try_open_with(group, name, OPTS(npuq_queue_opts, __VA_ARGS__))

static int try_open_with(struct npuq_group *group, const char *name,
			 const struct npuq_queue_opts *opts)
{
	struct npuq_queue *queue = NULL;
	int ret = npuq_queue_open(group, name, opts, &queue);

	require(!ret == !!queue);
	npuq_queue_close(queue);
	return ret;
}

static void send_numbers(struct npuq_group *group, struct npuq_queue *queue, uint64_t count)
{
	for (uint64_t number = 1; number <= count; number++)
		send_number(group, queue, number);
}

TEST_F(queue, is_created_if_missing_unless_a_flag_says_otherwise)
{
	EXPECT_EQ(-ENOENT, try_open(self->group, "q", .flags = NPUQ_OPEN_EXISTING));
	EXPECT_EQ(0, try_open_with(self->group, "q", NULL));
	EXPECT_EQ(-EEXIST, try_open(self->group, "q", .flags = NPUQ_OPEN_NEW));
	EXPECT_EQ(256, stats_of(open_queue(self->group, "q", .flags = NPUQ_OPEN_EXISTING)).depth);
}

TEST_F(queue, settings_must_match_or_be_left_out)
{
	open_queue(self->group, "q", .depth = 4, .policy = NPUQ_QUEUE_CUSTOM_IDS);
	EXPECT_EQ(0, try_open(self->group, "q"));
	EXPECT_EQ(0, try_open(self->group, "q", .depth = 4, .policy = NPUQ_QUEUE_CUSTOM_IDS));
	EXPECT_EQ(-EEXIST, try_open(self->group, "q", .depth = 5));
	EXPECT_EQ(-EEXIST, try_open(self->group, "q", .policy = NPUQ_QUEUE_OVERWRITE));
	EXPECT_EQ(-EEXIST, try_open(self->group, "q", .max_age_ns = 1));
}

TEST_F(queue, wrong_options_create_nothing)
{
	EXPECT_EQ(-EINVAL, try_open(self->group, "q", .depth = NPUQ_MAX_DEPTH + 1));
	EXPECT_EQ(-EINVAL, try_open(self->group, "q", .flags = NPUQ_OPEN_NEW | NPUQ_OPEN_EXISTING));
	EXPECT_EQ(-EINVAL, try_open(self->group, "q", .policy = 1 << 2));
	EXPECT_EQ(-EINVAL, try_open(self->group, "q", .use = NPUQ_HANGUP << 1));
	EXPECT_EQ(-EINVAL, try_open(self->group, "q", .use = NPUQ_EXCLUSIVE_READER,
				    .policy = NPUQ_QUEUE_OVERWRITE));
	EXPECT_EQ(-EINVAL,
		  try_open(self->group, "q", .use = NPUQ_EXCLUSIVE_READER, .max_age_ns = 1));
	EXPECT_EQ(-ENOENT, npuq_queue_remove(self->group, "q"));
	EXPECT_EQ(0, try_open(self->group, "q", .depth = NPUQ_MAX_DEPTH));
}

TEST_F(queue, a_flag_in_the_wrong_field_is_an_error)
{
	const uint32_t opens = NPUQ_OPEN_EXISTING | NPUQ_OPEN_NEW;
	const uint32_t policies = NPUQ_QUEUE_OVERWRITE | NPUQ_QUEUE_CUSTOM_IDS;
	const uint32_t uses = NPUQ_PRODUCER | NPUQ_CONSUMER | NPUQ_EXCLUSIVE_WRITER |
			      NPUQ_EXCLUSIVE_READER | NPUQ_HANGUP;
	const uint32_t routes = NPUQ_ROUTE_HASH | NPUQ_ROUTE_MERGE;
	const uint32_t files = NPUQ_FILE_REPLACE | NPUQ_FILE_SYNC | NPUQ_FILE_PRIVATE;
	const uint32_t all =
		opens | policies | uses | routes | files | NPUQ_PLAINTEXT | NPUQ_OPEN_OBSERVER;
	const char *from = "a", *to = "b";
	struct npuq_endpoint *endpoint;
	struct npuq_group *group;

	/* They add up to that only if no two share a bit. */
	ASSERT_EQ(all,
		  opens + policies + uses + routes + files + NPUQ_PLAINTEXT + NPUQ_OPEN_OBSERVER);
	for (uint32_t flag = 1; flag; flag <<= 1) {
		if (!(flag & opens))
			EXPECT_EQ(-EINVAL, try_open(self->group, "q", .flags = flag));
		if (!(flag & (opens | NPUQ_OPEN_OBSERVER)))
			EXPECT_EQ(-EINVAL,
				  npuq_group_open(NULL, OPTS(npuq_group_opts, .flags = flag),
						  &group));
		if (!(flag & policies))
			EXPECT_EQ(-EINVAL, try_open(self->group, "q", .policy = flag));
		if (!(flag & uses))
			EXPECT_EQ(-EINVAL, try_open(self->group, "q", .use = flag));
		if (!(flag & routes))
			EXPECT_EQ(-EINVAL, npuq_route_bind(self->group, OPTS(npuq_route, &from, &to,
									     1, 1, .flags = flag)));
		if (!(flag & files))
			EXPECT_EQ(-EINVAL, npuq_file_save(scratch_path("file"), flag, "", 0));
		if (flag != NPUQ_PLAINTEXT)
			EXPECT_EQ(-EINVAL,
				  npuq_endpoint_open(self->group,
						     OPTS(npuq_endpoint_opts, .flags = flag),
						     &endpoint));
	}
	EXPECT_EQ(-ENOENT, npuq_queue_remove(self->group, "q"));
}

TEST_F(queue, a_reserved_field_must_be_zero)
{
	struct npuq_run *run;

	EXPECT_EQ(-E2BIG,
		  npuq_run_open(self->group, NULL, OPTS(npuq_run_opts, .reserved[6] = 1), &run));
	EXPECT_EQ(-E2BIG, npuq_trigger(self->group, OPTS(npuq_trigger_opts, .reserved[0] = 1)));
	EXPECT_EQ(-E2BIG, npuq_acl_attach(NULL, OPTS(npuq_acl_opts, .reserved[0] = 1)));
}

TEST_F(queue, the_names_of_the_routers_queues_are_refused)
{
	EXPECT_EQ(-EPERM, try_open(self->group, "npuq.router.x"));
	EXPECT_HAS(npuq_last_error(), "kept for routes");
	EXPECT_EQ(-EPERM, try_open(self->group, "npuq.routes"));
	EXPECT_EQ(0, try_open(self->group, "npuq.results"));
}

TEST_F(queue, a_name_is_any_1_to_127_bytes)
{
	EXPECT_EQ(-EINVAL, try_open(self->group, NULL));
	EXPECT_EQ(-EINVAL, try_open(self->group, ""));
	EXPECT_EQ(-ENAMETOOLONG, try_open(self->group, textf("%0128d", 1)));
	EXPECT_EQ(0, try_open(self->group, textf("%0127d", 1), .flags = NPUQ_OPEN_NEW));
	EXPECT_EQ(0, try_open(self->group, textf("%0127d", 2), .flags = NPUQ_OPEN_NEW));
	EXPECT_EQ(0, try_open(self->group, "../a b\n\xff"));
}

TEST_F(queue, a_group_has_a_limit_of_queues)
{
	for (int i = 0; i < 64; i++)
		ASSERT_EQ(0, try_open(self->group, textf("%d", i)));
	EXPECT_EQ(-ENFILE, try_open(self->group, "more"));
	EXPECT_TRUE(is_empty(self->group));
	ASSERT_EQ(0, npuq_queue_remove(self->group, "7"));
	EXPECT_EQ(0, try_open(self->group, "more"));
}

TEST_F(queue, removal_frees_the_messages_of_a_queue_that_nobody_has_open)
{
	struct npuq_queue *queue = open_queue(self->group, "q"),
			  *twin = open_queue(self->group, "q");
	struct npuq_mbuf *chain = new_mbuf(self->group, 8);

	send_numbers(self->group, queue, 10);
	ASSERT_EQ(0, npuq_mbuf_append(chain, new_mbuf(self->group, MIB / 2)));
	ASSERT_EQ(0, npuq_enqueue(queue, chain, 0));
	close_queue(queue);
	EXPECT_EQ(-EBUSY, npuq_queue_remove(join_group(), "q"));
	close_queue(twin);
	EXPECT_EQ(0, npuq_queue_remove(self->group, "q"));
	EXPECT_TRUE(is_empty(self->group));
	EXPECT_EQ(0, stats_of(open_queue(self->group, "q")).enqueued);
}

TEST_F(queue, depth_n_holds_n_in_order_on_every_lap)
{
	const uint32_t depths[] = { 1, 2, 3, 63, 64, 65, 256, 1000 };
	struct npuq_mbuf *extra = numbered_mbuf(self->group, 99), *none = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(depths); i++) {
		struct npuq_queue *queue =
			open_queue(self->group, textf("%zu", i), .depth = depths[i]);

		for (uint32_t sent = 0; sent < 2500; sent += depths[i]) {
			send_numbers(self->group, queue, depths[i]);
			ASSERT_EQ(-EAGAIN, npuq_enqueue(queue, extra, 0));
			for (uint32_t number = 1; number <= depths[i]; number++)
				ASSERT_EQ(number, receive_number(queue));
			ASSERT_EQ(-EAGAIN, npuq_dequeue(queue, 0, &none));
		}
	}
	EXPECT_EQ(99, number_in(extra));
	EXPECT_EQ(NULL, none);
}

TEST_F(queue, a_message_is_not_copied_and_may_be_empty)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct npuq_mbuf *mbuf = new_mbuf(self->group, 100);
	void *data = npuq_mbuf_data(mbuf);

	ASSERT_EQ(0, npuq_mbuf_set_length(mbuf, 7));
	ASSERT_EQ(0, npuq_enqueue(queue, mbuf, 0));
	ASSERT_EQ(0, npuq_enqueue(queue, new_mbuf(self->group, 0), 0));
	ASSERT_EQ(0, npuq_dequeue(queue, 0, &mbuf));
	EXPECT_EQ(data, npuq_mbuf_data(mbuf));
	EXPECT_EQ(7, npuq_mbuf_length(mbuf));
	ASSERT_EQ(0, npuq_dequeue(queue, 0, &mbuf));
	EXPECT_EQ(0, npuq_mbuf_length(mbuf));
	EXPECT_EQ(2, npuq_flow_transaction_id(mbuf));
}

TEST_F(queue, batches_wait_for_the_first_message_only)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .depth = 3);
	struct npuq_mbuf *in[5], *out[5];

	for (int i = 0; i < 5; i++)
		in[i] = numbered_mbuf(self->group, i);
	EXPECT_EQ(0, npuq_enqueue_batch(queue, in, 0, NPUQ_FOREVER));
	EXPECT_EQ(3, npuq_enqueue_batch(queue, in, 5, NPUQ_FOREVER));
	EXPECT_EQ(-ETIMEDOUT, npuq_enqueue_batch(queue, in + 3, 2, MS));
	ASSERT_EQ(3, npuq_dequeue_batch(queue, NPUQ_FOREVER, out, 5));
	EXPECT_EQ(-EAGAIN, npuq_dequeue_batch(queue, 0, out, 5));
	for (int i = 0; i < 5; i++)
		EXPECT_EQ(i, number_in(i < 3 ? out[i] : in[i]));
	in[4] = in[3];
	EXPECT_EQ(1, npuq_enqueue_batch(queue, in + 3, 2, 0));
	EXPECT_EQ(-ESTALE, npuq_enqueue_batch(queue, in + 4, 1, 0));
}

TEST_F(queue, a_peek_leaves_the_message_and_outlives_it)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct npuq_mbuf *copy;
	uint64_t position;

	EXPECT_EQ(-EAGAIN, npuq_queue_peek(queue, 0, &copy, NULL));
	EXPECT_EQ(-ETIMEDOUT, npuq_queue_peek(queue, MS, &copy, NULL));
	send_numbers(self->group, queue, 2);
	EXPECT_EQ(1, receive_number(queue));
	ASSERT_EQ(0, npuq_queue_peek(queue, 0, &copy, &position));
	EXPECT_EQ(2, position);
	EXPECT_EQ(2, npuq_flow_transaction_id(copy));
	EXPECT_EQ(2, receive_number(queue));
	for (int i = 0; i < 200; i++)
		numbered_mbuf(self->group, 0);
	EXPECT_EQ(2, number_in(copy));
}

TEST_F(queue, a_peek_works_in_a_group_that_is_out_of_mbufs)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .depth = 1024);
	struct npuq_mbuf *copy;

	send_numbers(self->group, queue, status_of(self->group).max_mbufs);
	ASSERT_EQ(0, npuq_queue_peek(queue, 0, &copy, NULL));
	EXPECT_EQ(1, number_in(copy));
}

TEST_F(queue, a_shared_consumer_consumes_only_the_oldest)
{
	struct npuq_queue *queue = open_queue(self->group, "q");

	send_numbers(self->group, queue, 2);
	EXPECT_EQ(-ERANGE, npuq_queue_consume(queue, 3));
	EXPECT_EQ(-ERANGE, npuq_queue_consume(queue, 2));
	EXPECT_EQ(0, npuq_queue_consume(queue, 1));
	EXPECT_EQ(-EALREADY, npuq_queue_consume(queue, 1));
	EXPECT_EQ(2, receive_number(queue));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(queue, overwriting_drops_the_oldest_and_counts_it)
{
	struct npuq_queue *queue =
		open_queue(self->group, "q", .depth = 3, .policy = NPUQ_QUEUE_OVERWRITE);

	send_numbers(self->group, queue, 2000);
	EXPECT_EQ(1997, stats_of(queue).overwritten);
	for (int number = 1998; number <= 2000; number++)
		EXPECT_EQ(number, receive_number(queue));
	EXPECT_EQ(3, stats_of(queue).dequeued);
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(queue, age_drops_all_old_messages_but_the_newest)
{
	struct npuq_queue *brief = open_queue(self->group, "brief", .max_age_ns = MS);
	struct npuq_queue *lasting =
		open_queue(self->group, "lasting", .max_age_ns = 100 * PATIENCE);

	send_numbers(self->group, brief, 5);
	send_numbers(self->group, lasting, 5);
	sleep_ns(20 * MS);
	EXPECT_EQ(5, receive_number(brief));
	EXPECT_EQ(4, stats_of(brief).aged_out);
	EXPECT_EQ(1, stats_of(brief).dequeued);
	EXPECT_EQ(1, receive_number(lasting));
	EXPECT_EQ(4, status_of(self->group).mbufs_in_use);
}

TEST_F(queue, counters_follow_the_calls)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .depth = 3);
	struct npuq_mbuf *mbuf = new_mbuf(self->group, 8);
	struct npuq_queue_stats stats = stats_of(queue);

	EXPECT_EQ(0, stats.producers.members + stats.consumers.members);
	open_queue(join_group(), "q", .use = NPUQ_PRODUCER);
	EXPECT_EQ(-ETIMEDOUT, npuq_dequeue(queue, MS, &mbuf));
	send_numbers(self->group, queue, 3);
	EXPECT_EQ(-EAGAIN, npuq_enqueue(queue, mbuf, 0));
	EXPECT_EQ(-ETIMEDOUT, npuq_enqueue(queue, mbuf, MS));
	receive_number(queue);
	stats = stats_of(queue);
	EXPECT_EQ(3, stats.enqueued);
	EXPECT_EQ(1, stats.dequeued);
	EXPECT_EQ(2, stats.length);
	EXPECT_EQ(1, stats.reader_position);
	EXPECT_EQ(2, stats.producers.members);
	EXPECT_EQ(2, stats.producers.blocked);
	EXPECT_EQ(1, stats.consumers.members);
	EXPECT_EQ(1, stats.consumers.blocked);
}

TEST_F(queue, counters_fill_only_the_size_given)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct npuq_queue_stats stats = { .enqueued = 77 };

	EXPECT_EQ(-EINVAL, npuq_queue_stats(queue, &stats));
	stats.struct_size = offsetof(struct npuq_queue_stats, enqueued);
	EXPECT_EQ(0, npuq_queue_stats(queue, &stats));
	EXPECT_EQ(256, stats.depth);
	EXPECT_EQ(77, stats.enqueued);
}

TEST_F(queue, an_exclusive_side_has_one_handle)
{
	const uint32_t sides[][2] = { { NPUQ_EXCLUSIVE_READER, NPUQ_CONSUMER },
				      { NPUQ_EXCLUSIVE_WRITER, NPUQ_PRODUCER } };
	struct npuq_group *groups[] = { self->group, join_group() };

	for (int i = 0; i < 4; i++) {
		uint32_t exclusive = sides[i / 2][0], shared = sides[i / 2][1];
		struct npuq_queue *queue = open_queue(self->group, "q", .use = shared);
		struct npuq_group *rival = groups[i % 2];

		EXPECT_EQ(-EBUSY, try_open(rival, "q", .use = exclusive));
		close_queue(queue);
		queue = open_queue(self->group, "q", .use = exclusive);
		EXPECT_EQ(-EBUSY, try_open(rival, "q", .use = exclusive));
		EXPECT_EQ(-EBUSY, try_open(rival, "q", .use = shared));
		close_queue(queue);
		EXPECT_EQ(0, try_open(rival, "q", .use = exclusive));
	}
}

TEST_F(queue, other_handles_cannot_pass_an_exclusive_one)
{
	struct npuq_queue *other = open_queue(join_group(), "q"),
			  *twin = open_queue(self->group, "q");
	struct npuq_mbuf *mbuf = new_mbuf(self->group, 8);

	open_queue(self->group, "q", .use = NPUQ_EXCLUSIVE_READER | NPUQ_EXCLUSIVE_WRITER);
	EXPECT_EQ(npuq_group_member(self->group), stats_of(other).consumers.exclusive);
	EXPECT_EQ(-EBUSY, npuq_dequeue(other, 0, &mbuf));
	EXPECT_EQ(-EBUSY, npuq_queue_consume(other, 1));
	EXPECT_EQ(-EBUSY, npuq_enqueue(twin, mbuf, 0));
	EXPECT_EQ(-EPERM, npuq_enqueue_at(twin, mbuf, 1, 0));
	EXPECT_EQ(-EPERM, npuq_queue_read_ahead(twin, 0, &mbuf, NULL));
}

TEST_F(queue, reading_ahead_lends_messages_until_they_are_consumed)
{
	struct npuq_queue *queue =
		open_queue(self->group, "q", .depth = 3, .use = NPUQ_EXCLUSIVE_READER);
	struct npuq_mbuf *lent[3], *extra = new_mbuf(self->group, 8);
	uint64_t position;

	send_numbers(self->group, queue, 3);
	for (int i = 0; i < 3; i++) {
		ASSERT_EQ(0, npuq_queue_read_ahead(queue, 0, &lent[i], &position));
		EXPECT_EQ(i + 1, position);
		EXPECT_EQ(i + 1, npuq_flow_transaction_id(lent[i]));
	}
	EXPECT_EQ(-EAGAIN, npuq_queue_read_ahead(queue, 0, &extra, NULL));
	EXPECT_EQ(-EAGAIN, npuq_enqueue(queue, extra, 0));
	EXPECT_EQ(-EPERM, npuq_mbuf_free_batch(lent, 1));
	EXPECT_EQ(-ERANGE, npuq_queue_consume(queue, 4));
	EXPECT_EQ(0, npuq_queue_consume(queue, 2));
	EXPECT_EQ(0, npuq_queue_consume(queue, 1));
	EXPECT_EQ(NULL, npuq_mbuf_data(lent[1]));
	EXPECT_EQ(3, number_in(lent[2]));
	EXPECT_EQ(2, stats_of(queue).reader_position);
}

TEST_F(queue, the_next_reader_gets_what_a_killed_one_had_not_consumed)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct child child;
	struct npuq_mbuf *mbuf;
	uint64_t position;

	send_numbers(self->group, queue, 3);
	child = fork_child();
	if (!child.pid) {
		queue = open_queue(join_group(), "q", .use = NPUQ_EXCLUSIVE_READER);
		must(npuq_queue_read_ahead(queue, 0, &mbuf, &position));
		must(npuq_queue_read_ahead(queue, 0, &mbuf, NULL));
		*(uint64_t *)npuq_mbuf_data(mbuf) = 22;
		must(npuq_queue_consume(queue, position));
		tell_and_stay(child, 0);
	}
	hear(child);
	kill_child(child);
	queue = open_queue(self->group, "q", .use = NPUQ_EXCLUSIVE_READER);
	ASSERT_EQ(0, npuq_queue_read_ahead(queue, 0, &mbuf, &position));
	EXPECT_EQ(2, position);
	EXPECT_EQ(22, number_in(mbuf));
	EXPECT_EQ(1, stats_of(queue).consumers.deaths);
	EXPECT_EQ(0, status_of(self->group).mbufs_lost);
}

TEST_F(queue, the_writers_position_commits_only_with_its_message)
{
	struct npuq_queue *queue =
		open_queue(self->group, "q", .depth = 2, .use = NPUQ_EXCLUSIVE_WRITER);

	EXPECT_EQ(0, stats_of(queue).writer_position);
	ASSERT_EQ(0, npuq_enqueue_at(queue, new_mbuf(self->group, 8), 500, 0));
	send_number(self->group, queue, 0);
	EXPECT_EQ(-EAGAIN, npuq_enqueue_at(queue, new_mbuf(self->group, 8), 900, 0));
	EXPECT_EQ(501, stats_of(queue).writer_position);
	close_queue(queue);
	queue = open_queue(self->group, "q");
	receive_number(queue);
	send_number(self->group, queue, 0);
	EXPECT_EQ(501, stats_of(queue).writer_position);
}

TEST_F(queue, hang_up_comes_after_the_last_producer_and_message)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .use = NPUQ_CONSUMER | NPUQ_HANGUP);
	struct npuq_group *first = join_group(), *second = join_group();
	struct npuq_mbuf *mbuf;

	EXPECT_EQ(-EAGAIN, npuq_dequeue(queue, 0, &mbuf));
	open_queue(first, "q", .use = NPUQ_PRODUCER);
	open_queue(second, "q", .use = NPUQ_PRODUCER);
	close_group(first);
	EXPECT_EQ(-EAGAIN, npuq_dequeue(queue, 0, &mbuf));
	send_number(second, open_queue(second, "q"), 1);
	close_group(second);
	EXPECT_EQ(1, receive_number(queue));
	EXPECT_EQ(-EPIPE, npuq_dequeue(queue, NPUQ_FOREVER, &mbuf));
	EXPECT_EQ(-EAGAIN, npuq_dequeue(open_queue(self->group, "q"), 0, &mbuf));
	open_queue(self->group, "q", .use = NPUQ_PRODUCER);
	EXPECT_EQ(-EAGAIN, npuq_dequeue(queue, 0, &mbuf));
}

TEST_F(queue, hang_up_stops_a_producer_at_once)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .use = NPUQ_HANGUP);
	struct npuq_mbuf *mbuf = numbered_mbuf(self->group, 2);

	send_number(self->group, queue, 1);
	close_queue(open_queue(join_group(), "q", .use = NPUQ_CONSUMER));
	EXPECT_EQ(-EPIPE, npuq_enqueue(queue, mbuf, NPUQ_FOREVER));
	EXPECT_EQ(2, number_in(mbuf));
}

TEST_HARNESS_MAIN
