// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* How a router moves messages. It runs in the test's own thread, so every order is exact. */
#include <kselftest_harness.h>
#include <sys/resource.h>

#include "queue/group.h"
#include "route/route_helpers.h"

#define CUSTOM .policy = NPUQ_QUEUE_CUSTOM_IDS
#define MERGE .flags = NPUQ_ROUTE_MERGE

FIXTURE(route)
{
	struct npuq_group *group;
	struct npuq_router *router;
};

FIXTURE_SETUP(route)
{
	self->group = create_group(4 * MIB);
	must(npuq_router_open(self->group, NULL, &self->router));
}

FIXTURE_TEARDOWN(route)
{
	npuq_router_close(self->router);
	end_test();
}

#define QUEUE(name, ...) struct npuq_queue *name = open_queue(self->group, #name, __VA_ARGS__)
#define BIND(...) must(npuq_route_bind(self->group, ROUTE(__VA_ARGS__)))

static void send_numbers(struct npuq_group *group, struct npuq_queue *queue, int first, int last)
{
	while (first <= last)
		send_number(group, queue, first++);
}

static struct npuq_mbuf *take(struct npuq_queue *queue)
{
	struct npuq_mbuf *mbuf;

	must(npuq_dequeue(queue, 0, &mbuf));
	return mbuf;
}

TEST_F(route, keeps_data_length_head_and_id_at_every_size)
{
	static const size_t sizes[] = { 0, 1, 64, 500, 512, 513, 4096, MIB };
	QUEUE(a);
	QUEUE(b);

	BIND("a", "b");
	/* So that b would give other ids. */
	send_number(self->group, b, 0);
	receive_number(b);
	for (size_t i = 0; i < 2 * ARRAY_SIZE(sizes); i++) {
		size_t size = sizes[i / 2];
		struct npuq_mbuf *mbuf = patterned_mbuf(self->group, size, i);
		struct npuq_head head = {};

		if (i % 2) {
			fill_pattern(head.user_data, sizeof(head.user_data), i);
			head.route_label = 7;
			*npuq_mbuf_head(mbuf) = head;
		}
		must(npuq_mbuf_set_length(mbuf, size / 2));
		must(npuq_enqueue(a, mbuf, 0));
		ASSERT_EQ(1, pump(self->router));
		mbuf = take(b);
		head.transaction_id = i + 1;
		EXPECT_EQ(size, npuq_mbuf_size(mbuf));
		EXPECT_EQ(size / 2, npuq_mbuf_length(mbuf));
		EXPECT_TRUE(has_pattern(npuq_mbuf_data(mbuf), size, i));
		EXPECT_EQ(0, memcmp(&head, npuq_mbuf_head(mbuf), sizeof(head)));
		npuq_mbuf_free(mbuf);
	}
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(route, keeps_chains_and_alignment)
{
	struct npuq_mbuf *mbuf = numbered_mbuf(self->group, 1), *second;
	QUEUE(a);
	QUEUE(b);

	BIND("a", "b");
	must(npuq_mbuf_append(mbuf, numbered_mbuf(self->group, 2)));
	must(npuq_enqueue(a, mbuf, 0));
	must(npuq_mbuf_alloc_aligned(self->group, 8, 512, 0, &mbuf));
	must(npuq_enqueue(a, mbuf, 0));
	ASSERT_EQ(2, pump(self->router));
	ASSERT_EQ(0, npuq_mbuf_chain_get(take(b), 1, &second));
	EXPECT_EQ(2, number_in(second));
	EXPECT_EQ(0, (uintptr_t)npuq_mbuf_data(take(b)) % 512);
}

TEST_F(route, fans_out_by_reference)
{
	struct npuq_mbuf *mbuf = new_mbuf(self->group, 513);
	void *data = npuq_mbuf_data(mbuf);
	QUEUE(a);
	QUEUE(b);
	QUEUE(c);

	BIND("a", "b c");
	must(npuq_enqueue(a, mbuf, 0));
	ASSERT_EQ(1, pump(self->router));
	for (int i = 0; i < 2; i++) {
		mbuf = take(i ? b : c);
		EXPECT_EQ(data, npuq_mbuf_data(mbuf));
		EXPECT_EQ(1, npuq_flow_transaction_id(mbuf));
		npuq_mbuf_free(mbuf);
	}
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(route, forwards_over_several_hops)
{
	QUEUE(z);
	QUEUE(a);

	BIND("z", "m");
	BIND("m", "a");
	send_numbers(self->group, z, 1, 3);
	EXPECT_EQ(6, pump(self->router));
	EXPECT_STREQ("1 2 3", drain_numbers(a));
}

TEST_F(route, a_full_destination_holds_up_only_its_source)
{
	QUEUE(a);
	QUEUE(b);
	QUEUE(c, .depth = 1);
	QUEUE(x);

	BIND("a", "b c");
	BIND("x", "b");
	send_numbers(self->group, a, 1, 3);
	EXPECT_EQ(1, pump(self->router));
	EXPECT_EQ(NPUQ_ROUTE_RUNNING, route_status(self->group, "x").state);
	send_number(self->group, x, 9);
	EXPECT_EQ(1, pump(self->router));
	for (int number = 1; number <= 3; number++) {
		EXPECT_EQ(number, receive_number(c));
		pump(self->router);
	}
	EXPECT_STREQ("1 2 9 3", drain_numbers(b));
}

TEST_F(route, sources_take_turns_at_a_crowded_destination)
{
	int from_a = 0;
	QUEUE(a);
	QUEUE(b);
	QUEUE(out, .depth = 1);

	BIND("a b", "out");
	send_numbers(self->group, a, 1, 20);
	send_numbers(self->group, b, 101, 120);
	for (int i = 0; i < 20; i++) {
		pump(self->router);
		from_a += receive_number(out) < 100;
	}
	EXPECT_EQ(10, from_a);
}

TEST_F(route, hashes_by_id_and_label_and_zero_is_a_key)
{
	struct npuq_mbuf *mbuf = numbered_mbuf(self->group, 7);
	QUEUE(a);
	QUEUE(z);
	QUEUE(y);
	QUEUE(x);
	QUEUE(all);

	BIND("a", "z x y", .flags = NPUQ_ROUTE_HASH);
	BIND("a", "all");
	send_numbers(self->group, a, 1, 6);
	npuq_mbuf_head(mbuf)->route_label = 2;
	must(npuq_enqueue(a, mbuf, 0));
	mbuf = numbered_mbuf(self->group, 8);
	npuq_mbuf_head(mbuf)->transaction_id = UINT64_MAX - 1;
	npuq_mbuf_head(mbuf)->route_label = 2;
	must(npuq_enqueue(a, mbuf, 0));
	EXPECT_EQ(8, pump(self->router));
	EXPECT_STREQ("3 6 7 8", drain_numbers(z));
	EXPECT_STREQ("1 4", drain_numbers(x));
	EXPECT_STREQ("2 5", drain_numbers(y));
	EXPECT_STREQ("1 2 3 4 5 6 7 8", drain_numbers(all));
}

TEST_F(route, merge_waits_for_the_next_id)
{
	QUEUE(a, CUSTOM);
	QUEUE(b, CUSTOM);
	QUEUE(out, CUSTOM);

	BIND("a b", "out", MERGE, .gap_timeout_ns = NPUQ_FOREVER);
	send_id(self->group, b, 2);
	send_id(self->group, b, 3);
	send_id(self->group, b, 5);
	EXPECT_EQ(0, pump(self->router));
	send_id(self->group, a, 1);
	EXPECT_EQ(3, pump(self->router));
	send_id(self->group, a, 4);
	EXPECT_EQ(2, pump(self->router));
	EXPECT_STREQ("1 2 3 4 5", drain_numbers(out));
	EXPECT_EQ(0, route_status(self->group, "b").gaps);
}

TEST_F(route, merge_skips_an_id_that_no_source_can_bring)
{
	QUEUE(a, CUSTOM);
	QUEUE(b, CUSTOM);

	BIND("a b", "out", MERGE, .gap_timeout_ns = NPUQ_FOREVER);
	send_id(self->group, a, 9);
	send_id(self->group, b, 4);
	EXPECT_EQ(1, pump(self->router));
	EXPECT_STREQ("4", drain_numbers(open_queue(self->group, "out")));
	EXPECT_EQ(1, route_status(self->group, "a").gaps);
}

TEST_F(route, merge_gives_up_on_a_gap_and_delivers_the_late_message)
{
	int64_t start;
	QUEUE(a, CUSTOM);
	QUEUE(b, CUSTOM);
	QUEUE(out, CUSTOM);

	BIND("a b", "out", MERGE, .gap_timeout_ns = 50 * MS);
	for (int id = 2; id <= 6; id += 2)
		send_id(self->group, b, id);
	start = now_ns();
	/* One timeout covers all three. */
	EXPECT_EQ(3, npuq_router_run(self->router, PATIENCE));
	EXPECT_GE(now_ns() - start, 50 * MS);
	send_id(self->group, a, 1);
	send_id(self->group, a, 7);
	EXPECT_EQ(2, pump(self->router));
	EXPECT_STREQ("2 4 6 1 7", drain_numbers(out));
	EXPECT_EQ(3, route_status(self->group, "a").gaps);
	EXPECT_EQ(1, route_status(self->group, "a").late);
}

TEST_F(route, merge_follows_ids_that_start_again)
{
	QUEUE(a, CUSTOM);
	QUEUE(b, CUSTOM);
	QUEUE(out, CUSTOM);

	BIND("a b", "out", MERGE, .gap_timeout_ns = NPUQ_FOREVER, .id_stride = 10);
	for (int id = 10; id <= 40; id += 10)
		send_id(self->group, a, id);
	send_id(self->group, a, 10);
	send_id(self->group, a, 30);
	EXPECT_EQ(5, pump(self->router));
	send_id(self->group, b, 20);
	EXPECT_EQ(2, pump(self->router));
	EXPECT_STREQ("10 20 30 40 10 20 30", drain_numbers(out));
}

TEST_F(route, merge_lets_a_labelled_message_through)
{
	struct npuq_mbuf *mbuf = numbered_mbuf(self->group, 8);
	QUEUE(a, CUSTOM);

	BIND("a b", "out", MERGE, .gap_timeout_ns = NPUQ_FOREVER);
	must(npuq_flow_set_transaction_id(mbuf, 8));
	npuq_mbuf_head(mbuf)->route_label = 1;
	must(npuq_enqueue(a, mbuf, 0));
	EXPECT_EQ(1, pump(self->router));
}

TEST_F(route, merge_remembers_its_place_for_the_next_router)
{
	QUEUE(a, CUSTOM);

	BIND("a b", "out", MERGE, .gap_timeout_ns = NPUQ_FOREVER);
	send_id(self->group, a, 1);
	EXPECT_EQ(1, pump(self->router));
	npuq_router_close(self->router);
	must(npuq_router_open(self->group, NULL, &self->router));
	send_id(self->group, a, 2);
	send_id(self->group, a, 4);
	EXPECT_EQ(1, pump(self->router));
}

/* Empties the queue @from into @to, with new mbufs. */
static void work(struct npuq_group *group, const char *from, const char *to)
{
	struct npuq_queue *in = open_queue(group, from), *out = open_queue(group, to);
	struct npuq_mbuf *request;

	while (!npuq_dequeue(in, 0, &request)) {
		struct npuq_mbuf *result = numbered_mbuf(group, number_in(request));

		must(npuq_flow_copy(result, request));
		must(npuq_enqueue(out, result, 0));
		npuq_mbuf_free(request);
	}
}

/* Sends 1 to 12, in threes that take turns between the cameras, whose ids are 1 to 6 each. */
static void film(struct npuq_group *group, struct npuq_router *router)
{
	for (int first = 1; first <= 12; first += 3) {
		send_numbers(group, open_queue(group, first % 2 ? "cam0" : "cam1"), first,
			     first + 2);
		pump(router);
	}
}

#define HASH .flags = NPUQ_ROUTE_HASH
#define PATIENT_MERGE MERGE, .gap_timeout_ns = NPUQ_FOREVER
#define ALL_TWELVE "1 2 3 4 5 6 7 8 9 10 11 12"

TEST_F(route, merge_restores_the_order_of_a_hash_though_ids_repeat)
{
	QUEUE(out);

	BIND("cam0 cam1", "frames");
	BIND("frames", "w0 w1 w2", HASH);
	BIND("r0 r1 r2", "out", PATIENT_MERGE);
	film(self->group, self->router);
	for (int i = 2; i >= 0; i--, pump(self->router))
		work(self->group, textf("w%d", i), textf("r%d", i));
	for (int i = 0; i < 12; i++) {
		struct npuq_mbuf *mbuf = take(out);

		EXPECT_EQ(i + 1, number_in(mbuf));
		EXPECT_EQ(i / 6 * 3 + i % 3 + 1, npuq_flow_transaction_id(mbuf));
		EXPECT_EQ(0, npuq_mbuf_head(mbuf)->deals[0]);
	}
	EXPECT_EQ(0, route_status(self->group, "r0").gaps + route_status(self->group, "r0").late);
}

TEST_F(route, merge_keeps_the_order_of_each_source_that_is_hashed_to_it)
{
	uint64_t last[2] = {};
	QUEUE(out);

	BIND("cam0 cam1", "w0 w1", HASH);
	BIND("r0 r1", "out", PATIENT_MERGE);
	film(self->group, self->router);
	for (int i = 0; i < 2; i++, pump(self->router))
		work(self->group, textf("w%d", i), textf("r%d", i));
	ASSERT_EQ(12, stats_of(out).length);
	for (int i = 0; i < 12; i++) {
		uint64_t number = receive_number(out), camera = (number - 1) / 3 % 2;

		EXPECT_LT(last[camera], number);
		last[camera] = number;
	}
	EXPECT_EQ(0, route_status(self->group, "r0").gaps);
}

static const char *through_two_hashes(struct npuq_group *group, struct npuq_router *router)
{
	must(npuq_route_bind(group, ROUTE("cam0 cam1", "frames")));
	must(npuq_route_bind(group, ROUTE("frames", "left right", HASH)));
	must(npuq_route_bind(group, ROUTE("left", "w0 w1 w2", HASH)));
	must(npuq_route_bind(group, ROUTE("right", "w3 w4 w5", HASH)));
	film(group, router);
	for (int i = 0; i < 6; i++, pump(router))
		work(group, textf("w%d", i), textf("r%d", i));
	return drain_numbers(open_queue(group, "out"));
}

TEST_F(route, hashes_and_merges_nest)
{
	BIND("r0 r1 r2", "a", PATIENT_MERGE);
	BIND("r3 r4 r5", "b", PATIENT_MERGE);
	BIND("a b", "out", PATIENT_MERGE);
	EXPECT_STREQ(ALL_TWELVE, through_two_hashes(self->group, self->router));
}

TEST_F(route, one_merge_undoes_two_hashes)
{
	BIND("r0 r1 r2 r3 r4 r5", "out", PATIENT_MERGE);
	EXPECT_STREQ(ALL_TWELVE, through_two_hashes(self->group, self->router));
}

TEST_F(route, what_a_hashed_source_drops_leaves_no_gap)
{
	QUEUE(frames, .depth = 2, .policy = NPUQ_QUEUE_OVERWRITE);

	BIND("frames", "w0 w1", HASH, .depth = 1);
	BIND("r0 r1", "out", PATIENT_MERGE);
	for (int number = 1; number <= 8; number++, pump(self->router))
		send_number(self->group, frames, number);
	for (int i = 0; i < 4; i++, pump(self->router))
		work(self->group, textf("w%d", i % 2), textf("r%d", i % 2));
	work(self->group, "w0", "r0");
	pump(self->router);
	EXPECT_STREQ("1 2 7 8", drain_numbers(open_queue(self->group, "out")));
	EXPECT_EQ(0, route_status(self->group, "r0").gaps);
}

TEST_F(route, sleeps_while_the_lock_is_held_and_a_query_says_so)
{
	struct npuq_group *holder = join_group();
	__u64 *lock = &npuq_shm_of(holder)->header->lock;
	struct npuq_mbuf *mbuf = new_mbuf(self->group, MIB);
	int fd = npuq_router_fd(self->router), turns = 0;
	QUEUE(a);
	QUEUE(b);

	BIND("a", "b");
	pump(self->router);
	*lock = npuq_group_member(holder);
	must(npuq_enqueue(a, mbuf, 0));
	for (; route_status(self->group, "a").state != NPUQ_ROUTE_BLOCKED; turns++) {
		ASSERT_TRUE(polls_readable(fd, PATIENCE_MS));
		ASSERT_EQ(0, pump(self->router));
	}
	EXPECT_LT(turns, 50);
	EXPECT_HAS(run_npuq("route", "query").out, textf("pid %d", getpid()));
	*lock = 0;
	EXPECT_EQ(1, npuq_router_run(self->router, PATIENCE));
	EXPECT_EQ(1, stats_of(b).length);
	EXPECT_EQ(NPUQ_ROUTE_RUNNING, route_status(self->group, "a").state);
}

TEST_F(route, a_source_that_drops_gives_what_it_kept)
{
	QUEUE(a, .depth = 2, .policy = NPUQ_QUEUE_OVERWRITE);
	QUEUE(aged, .max_age_ns = MS);
	QUEUE(b, .depth = 1);
	QUEUE(c);

	BIND("a", "b");
	BIND("aged", "c");
	send_numbers(self->group, aged, 1, 3);
	sleep_ns(2 * MS);
	for (int number = 1; number <= 6; number++) {
		send_number(self->group, a, number);
		pump(self->router);
	}
	for (int i = 0; i < 3; i++, pump(self->router))
		EXPECT_EQ(i ? 4 + i : 1, receive_number(b));
	EXPECT_EQ(3, stats_of(a).overwritten);
	EXPECT_STREQ("3", drain_numbers(c));
	EXPECT_EQ(2, stats_of(aged).aged_out);
}

TEST_F(route, a_destination_that_drops_holds_nobody_up)
{
	QUEUE(a);
	QUEUE(latest, .depth = 1, .policy = NPUQ_QUEUE_OVERWRITE);
	QUEUE(b);

	BIND("a", "latest b");
	send_numbers(self->group, a, 1, 4);
	EXPECT_EQ(4, pump(self->router));
	EXPECT_STREQ("4", drain_numbers(latest));
	EXPECT_STREQ("1 2 3 4", drain_numbers(b));
}

TEST_F(route, works_in_a_group_that_is_out_of_mbufs)
{
	struct npuq_mbuf *mbuf;
	uint64_t sent = 0;
	QUEUE(a, .depth = 2048);
	QUEUE(b, .depth = 2048);
	QUEUE(c, .depth = 2048);

	BIND("a", "b c");
	while (!npuq_mbuf_alloc(self->group, sizeof(sent), 0, &mbuf)) {
		*(uint64_t *)npuq_mbuf_data(mbuf) = sent++;
		must(npuq_enqueue(a, mbuf, 0));
	}
	EXPECT_LT(pump(self->router), sent);
	EXPECT_EQ(0, npuq_route_bind(self->group, ROUTE("x", "y")));
	for (uint64_t number = 0; number < sent; number++) {
		if (!stats_of(c).length)
			must(npuq_router_run(self->router, PATIENCE));
		ASSERT_EQ(number, receive_number(b));
		ASSERT_EQ(number, receive_number(c));
	}
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(route, its_descriptor_is_readable_only_when_there_is_work)
{
	int fd = must(npuq_router_fd(self->router));
	QUEUE(a);
	QUEUE(b, .depth = 1);

	EXPECT_TRUE(polls_readable(fd, PATIENCE_MS));
	pump(self->router);
	EXPECT_FALSE(polls_readable(fd, 0));
	BIND("a", "b");
	EXPECT_TRUE(polls_readable(fd, PATIENCE_MS));
	pump(self->router);
	for (int number = 1; number <= 2; number++) {
		EXPECT_FALSE(polls_readable(fd, 0));
		send_number(self->group, a, number);
		EXPECT_TRUE(polls_readable(fd, PATIENCE_MS));
		pump(self->router);
	}
	send_number(self->group, a, 3);
	EXPECT_FALSE(polls_readable(fd, 10));
	receive_number(b);
	EXPECT_TRUE(polls_readable(fd, PATIENCE_MS));
	EXPECT_EQ(1, pump(self->router));
}

TEST_F(route, wakes_nobody_who_cannot_go_on)
{
	struct npuq_mbuf *mbuf;
	QUEUE(a);
	QUEUE(idle);
	int fd = must(npuq_queue_readable_fd(idle));

	BIND("a", "idle b", .flags = NPUQ_ROUTE_HASH, .depth = 1);
	BIND("b", "c", .depth = 1);
	/* Opening a queue wakes its other side once. */
	pump(self->router);
	ASSERT_EQ(-EAGAIN, npuq_dequeue(idle, 0, &mbuf));
	for (int i = 0; i < 3; i++) {
		mbuf = numbered_mbuf(self->group, i);
		npuq_mbuf_head(mbuf)->transaction_id = 1;
		must(npuq_enqueue(a, mbuf, 0));
	}
	EXPECT_EQ(3, pump(self->router));
	EXPECT_FALSE(polls_readable(fd, 0));
	EXPECT_EQ(0, pump(self->router));
	EXPECT_FALSE(polls_readable(npuq_router_fd(self->router), 0));
}

TEST_F(route, waits_end_by_timeout_and_by_cancel)
{
	EXPECT_EQ(-EAGAIN, npuq_router_run(self->router, 0));
	EXPECT_EQ(-ETIMEDOUT, npuq_router_run(self->router, 5 * MS));
	npuq_group_cancel(self->group);
	EXPECT_EQ(-ECANCELED, npuq_router_run(self->router, NPUQ_FOREVER));
}

TEST_F(route, a_source_without_a_descriptor_is_polled)
{
	struct rlimit before, none;
	int fd = must(npuq_router_fd(self->router));
	QUEUE(a, .use = NPUQ_PRODUCER);

	pump(self->router);
	BIND("a", "b");
	send_number(self->group, a, 1);
	ASSERT_EQ(1, npuq_router_run(self->router, 0));
	getrlimit(RLIMIT_NOFILE, &before);
	none = (struct rlimit){ 1, before.rlim_max };
	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &none));
	pump(self->router);
	setrlimit(RLIMIT_NOFILE, &before);
	send_number(self->group, a, 2);
	EXPECT_TRUE(polls_readable(fd, PATIENCE_MS));
	EXPECT_EQ(1, pump(self->router));
}

TEST_HARNESS_MAIN
