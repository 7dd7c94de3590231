// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Routers and binders that are killed lose, repeat and reorder nothing. */
#include <kselftest_harness.h>

#include "core/step_helpers.h"
#include "route/fingerprint.h"
#include "route/route_helpers.h"

#define KILLS 40
#define LAST ((uint64_t)1 << 62)
#define STREAM_SHIFT 48
#define STREAMS 3

GROUP_FIXTURE(killed, 4 * MIB)

static void finish(const struct npuq_route *own)
{
	struct npuq_group *group = join_group();
	struct npuq_router *router;

	must(npuq_router_open(group, own, &router));
	pump(router);
	npuq_router_close(router);
	close_group(group);
}

/* Leaves message 1 in a, b and nowhere else: c is full of message 0. */
static void kill_halfway(struct npuq_group *group)
{
	struct npuq_queue *a = open_queue(group, "a"), *b = open_queue(group, "b");
	struct npuq_queue *c = open_queue(group, "c", .depth = 1);
	struct child router = fork_router(ROUTE("a", "b c"));

	send_number(group, c, 0);
	send_number(group, a, 1);
	require(receive_number(b) == 1);
	kill_child(router);
	require(receive_number(c) == 0 && stats_of(a).length == 1);
	close_queue(a);
}

#define DRAIN(name) drain_numbers(open_queue(self->group, name))

TEST_F(killed, router_restarts_with_other_routes)
{
	kill_halfway(self->group);
	/* Another source's messages in between must not make b's share forgotten. */
	send_number(self->group, open_queue(self->group, "x"), 9);
	finish(ROUTE("x", "b"));
	finish(ROUTE("a", "d b"));
	EXPECT_STREQ("9", DRAIN("b"));
	EXPECT_STREQ("", DRAIN("c"));
	EXPECT_STREQ("1", DRAIN("d"));
	EXPECT_STREQ("", route_names(self->group, NULL, NULL));
}

TEST_F(killed, router_restarts_on_a_source_that_was_created_again)
{
	kill_halfway(self->group);
	must(npuq_queue_remove(self->group, "a"));
	send_number(self->group, open_queue(self->group, "a"), 2);
	finish(ROUTE("a", "b c"));
	EXPECT_STREQ("2", DRAIN("b"));
	EXPECT_STREQ("2", DRAIN("c"));
}

TEST_F(killed, routers_message_is_left_for_any_consumer)
{
	struct npuq_queue *a = open_queue(self->group, "a");

	kill_halfway(self->group);
	EXPECT_STREQ("1", drain_numbers(a));
	close_queue(a);
	send_number(self->group, open_queue(self->group, "a"), 2);
	finish(ROUTE("a", "b c"));
	EXPECT_STREQ("2", DRAIN("b"));
	EXPECT_STREQ("2", DRAIN("c"));
}

/* Steps a router through one message, and kills it after @writes of them. False if it had fewer. */
static bool kill_after_writes(struct npuq_group *group, const struct npuq_route *route,
			      struct npuq_queue *const *queues, int writes, size_t size)
{
	struct child child = fork_child();
	struct npuq_router *router;
	struct npuq_mbuf *mbuf;
	uint64_t seen;

	if (!child.pid) {
		must(npuq_router_open(join_group(), route, &router));
		tell(child, 0);
		/* A first message takes the slow paths out of the way. */
		must(npuq_router_run(router, PATIENCE));
		begin_steps();
		must(npuq_router_run(router, 0));
		end_steps();
	}
	hear(child);
	send_number(group, *queues, 1);
	stop_signal(child);
	mbuf = new_mbuf(group, size);
	*(uint64_t *)npuq_mbuf_data(mbuf) = 2;
	must(npuq_enqueue(*queues, mbuf, PATIENCE));
	for (seen = route_fingerprint(queues); writes && step(child);) {
		writes -= route_fingerprint(queues) != seen;
		seen = route_fingerprint(queues);
	}
	kill_child(child);
	return !writes;
}

/* Returns how many places the router was killed at. */
static int kill_everywhere(struct npuq_group *group, const char *destinations, bool to_both)
{
	struct npuq_queue *a = open_queue(group, "a"), *b = open_queue(group, "b");
	struct npuq_queue *c = open_queue(group, "c");
	/* Small messages are copied, and larger ones go by reference. */
	size_t size = to_both ? KIB : sizeof(uint64_t);
	bool more = true;
	int writes = 0;

	while (more) {
		more = kill_after_writes(group, ROUTE("a", destinations),
					 (struct npuq_queue *[]){ a, b, c, NULL }, ++writes, size);
		/* The next router must tell without the evidence in the destinations. */
		require(receive_number(b) == 1);
		if (stats_of(b).length) {
			require(receive_number(b) == 2);
			finish(ROUTE("a", destinations));
			require(!stats_of(b).length);
		} else {
			finish(ROUTE("a", destinations));
			require(!strcmp(drain_numbers(b), "2"));
		}
		require(!strcmp(drain_numbers(c), to_both ? "1 2" : ""));
		require(is_empty(group));
	}
	return writes;
}

TEST_F_TIMEOUT(killed, after_each_write_of_a_forward, 120)
{
	NEED_PTRACE();
	EXPECT_GT(kill_everywhere(self->group, "b", false), 10);
}

TEST_F_TIMEOUT(killed, after_each_write_of_a_fan_out, 120)
{
	NEED_PTRACE();
	EXPECT_GT(kill_everywhere(self->group, "b c", true), 20);
}

/* Sends the numbers of @stream, of all sizes, until it is told to stop; then LAST as well. */
static struct child fork_producer(const char *name, uint64_t stream)
{
	struct child child = fork_child();
	uint64_t seed = stream + 1, count = 0;
	struct npuq_group *group;
	struct npuq_queue *queue;

	if (child.pid)
		return child;
	group = join_group();
	queue = open_queue(group, name);
	for (bool last = false; !last; count++) {
		struct npuq_mbuf *mbuf;

		last = count % 64 == 63 && polls_readable(child.socket, 0);
		must(npuq_mbuf_alloc(group, 8 + next_random(&seed) % 1000, PATIENCE, &mbuf));
		*(uint64_t *)npuq_mbuf_data(mbuf) =
			(last ? LAST : 0) | stream << STREAM_SHIFT | count;
		must(npuq_enqueue(queue, mbuf, PATIENCE));
	}
	hear(child);
	_exit(0);
}

/* Ends well if it gets all of each of the first @streams, in order. */
static struct child fork_consumer(const char *name, unsigned int streams)
{
	struct child child = fork_child();
	uint64_t next[STREAMS] = {};
	struct npuq_queue *queue;

	if (child.pid)
		return child;
	queue = open_queue(join_group(), name);
	while (streams) {
		uint64_t number = receive_number(queue), stream = (number & ~LAST) >> STREAM_SHIFT;

		require(stream < STREAMS);
		require((number & ~LAST) == (stream << STREAM_SHIFT | next[stream]++));
		streams -= !!(number & LAST);
	}
	_exit(0);
}

/* Kills two routers in turn, each a random moment after some message has passed @watched. */
static void kill_routers(struct npuq_queue *watched, const struct npuq_route *const own[2])
{
	struct child routers[2] = { fork_router(own[0]), fork_router(own[1]) };
	uint64_t seed = 1;

	for (int i = 0; i < KILLS; i++) {
		uint64_t before = stats_of(watched).enqueued;
		int64_t deadline = now_ns() + PATIENCE;

		hear(routers[i % 2]);
		while (stats_of(watched).enqueued == before) {
			require(now_ns() < deadline);
			sleep_ns(MS / 10);
		}
		sleep_ns(next_random(&seed) % (2 * MS));
		kill_child(routers[i % 2]);
		routers[i % 2] = fork_router(own[i % 2]);
	}
}

static bool ends_well(struct npuq_group *group, const struct child *children, int producers,
		      int count)
{
	int64_t deadline = now_ns() + PATIENCE;
	bool well = true;

	for (int i = 0; i < producers; i++)
		tell(children[i], 0);
	for (int i = 0; i < count; i++)
		well &= !wait_child(children[i]);
	/* The last message leaves its source just after it arrives. */
	while (status_of(group).mbufs_in_use && now_ns() < deadline)
		sleep_ns(MS);
	return well && !status_of(group).mbufs_in_use;
}

TEST_F_TIMEOUT(killed, routers_that_share_destinations_with_a_producer, 120)
{
	struct npuq_queue *x = open_queue(self->group, "x", .depth = 64);
	struct child children[] = { fork_producer("a", 0), fork_producer("b", 1),
				    fork_producer("x", 2), fork_consumer("x", 3),
				    fork_consumer("y", 2) };

	kill_routers(x, (const struct npuq_route *[]){ ROUTE("a", "x y"), ROUTE("b", "y x") });
	EXPECT_TRUE(ends_well(self->group, children, 3, ARRAY_SIZE(children)));
}

TEST_F_TIMEOUT(killed, routers_that_hash_and_merge, 120)
{
	struct npuq_queue *x = open_queue(self->group, "x");
	struct child children[] = { fork_producer("a", 0), fork_consumer("x", 1),
				    fork_consumer("y", 1) };

	kill_routers(x, (const struct npuq_route *[]){
				ROUTE("a", "p q r", .flags = NPUQ_ROUTE_HASH, .depth = 64),
				ROUTE("p q r", "x y", .flags = NPUQ_ROUTE_MERGE, .depth = 64,
				      .gap_timeout_ns = NPUQ_FOREVER) });
	EXPECT_TRUE(ends_well(self->group, children, 1, ARRAY_SIZE(children)));
	EXPECT_EQ(0, route_status(self->group, "p").gaps);
}

TEST_F_TIMEOUT(killed, binder_leaves_old_routes_or_new_and_the_router_follows, 120)
{
	struct npuq_queue *x = open_queue(self->group, "x"), *y = open_queue(self->group, "y");
	struct npuq_queue *z = open_queue(self->group, "z");
	uint64_t seed = 2;

	hear(fork_router(NULL));
	for (int i = 0; i < KILLS; i++) {
		struct child binder = fork_child();
		const char *names;

		if (!binder.pid) {
			struct npuq_group *group = join_group();

			tell(binder, 0);
			for (;;) {
				must(npuq_route_bind(group, ROUTE("x", "y z")));
				must(npuq_route_unbind(group, ROUTE("x", "")));
			}
		}
		hear(binder);
		sleep_ns(next_random(&seed) % (4 * MS));
		kill_child(binder);
		names = route_names(self->group, NULL, NULL);
		if (!*names)
			must(npuq_route_bind(self->group, ROUTE("x", "y z")));
		ASSERT_TRUE(!*names || !strcmp("x>y x>z", names));
		send_number(self->group, x, i);
		ASSERT_EQ(i, receive_number(y));
		ASSERT_EQ(i, receive_number(z));
	}
}

TEST_HARNESS_MAIN
