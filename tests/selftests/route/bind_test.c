// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Binding, unbinding and querying, and which router has a route. */
#include <kselftest_harness.h>

#include "route/fingerprint.h"
#include "route/route_helpers.h"

GROUP_FIXTURE(routes, 16 * MIB)

#define BIND(...) npuq_route_bind(self->group, ROUTE(__VA_ARGS__))
#define UNBIND(...) npuq_route_unbind(self->group, ROUTE(__VA_ARGS__))
#define ALL_ROUTES route_names(self->group, NULL, NULL)

static const char *many_names(const char *prefix, int count)
{
	static char text[16 * 1024];
	int length = 0;

	for (int i = 0; i < count; i++)
		length += sprintf(text + length, "%s%d ", prefix, i);
	return textf("%s", text);
}

TEST_F(routes, are_listed_by_source_and_destination)
{
	EXPECT_STREQ("", ALL_ROUTES);
	ASSERT_EQ(0, BIND("b a", "x y"));
	ASSERT_EQ(0, BIND("n m", "z x", .flags = NPUQ_ROUTE_MERGE | NPUQ_ROUTE_HASH));
	EXPECT_STREQ("a>x a>y b>x b>y m+n>z+x", ALL_ROUTES);
	EXPECT_STREQ("m+n>z+x", route_names(self->group, "n", NULL));
	EXPECT_STREQ("a>x b>x m+n>z+x", route_names(self->group, NULL, "x"));
	EXPECT_STREQ("b>y", route_names(self->group, "b", "y"));
	EXPECT_STREQ("", route_names(self->group, "x", NULL));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(routes, binding_twice_and_unbinding_nothing_succeed)
{
	EXPECT_EQ(0, UNBIND("a", "b"));
	EXPECT_EQ(0, BIND("a", "b c d"));
	EXPECT_EQ(0, BIND("a", "b"));
	EXPECT_EQ(0, UNBIND("a", "c z"));
	EXPECT_STREQ("a>b a>d", ALL_ROUTES);
	EXPECT_EQ(0, UNBIND("a", ""));
	EXPECT_STREQ("", ALL_ROUTES);
}

TEST_F(routes, a_set_is_unbound_whole)
{
	ASSERT_EQ(0, BIND("a b", "x y", .flags = NPUQ_ROUTE_MERGE | NPUQ_ROUTE_HASH));
	EXPECT_EQ(-EINVAL, UNBIND("a", "x y"));
	EXPECT_EQ(-EINVAL, UNBIND("a b", "y"));
	EXPECT_STREQ("a+b>x+y", ALL_ROUTES);
	EXPECT_EQ(0, UNBIND("b a", "y x"));
	EXPECT_STREQ("", ALL_ROUTES);
}

TEST_F(routes, cycles_are_refused_and_nothing_is_half_bound)
{
	struct npuq_queue *queue;

	EXPECT_EQ(-ELOOP, BIND("a", "a"));
	ASSERT_EQ(0, BIND("a", "b c", .flags = NPUQ_ROUTE_HASH));
	ASSERT_EQ(0, BIND("b c", "d", .flags = NPUQ_ROUTE_MERGE));
	EXPECT_EQ(-ELOOP, BIND("d", "new a"));
	EXPECT_EQ(-ELOOP, BIND("d", "new c", .flags = NPUQ_ROUTE_HASH));
	EXPECT_STREQ("a>b+c b+c>d", ALL_ROUTES);
	EXPECT_EQ(-ENOENT,
		  npuq_queue_open(self->group, "new",
				  OPTS(npuq_queue_opts, .flags = NPUQ_OPEN_EXISTING), &queue));
	EXPECT_EQ(0, BIND("a", "d"));
}

TEST_F(routes, a_queue_is_reached_and_merged_in_one_way)
{
	ASSERT_EQ(0, BIND("a b", "x y", .flags = NPUQ_ROUTE_MERGE | NPUQ_ROUTE_HASH));
	EXPECT_EQ(-EEXIST, BIND("a b", "y", .flags = NPUQ_ROUTE_MERGE));
	EXPECT_EQ(-EEXIST, BIND("b", "z"));
	EXPECT_EQ(-EEXIST, BIND("b c", "z", .flags = NPUQ_ROUTE_MERGE));
	EXPECT_EQ(-EEXIST, BIND("a b", "z", .flags = NPUQ_ROUTE_MERGE, .gap_timeout_ns = MS));
	EXPECT_EQ(0, BIND("b a", "z", .flags = NPUQ_ROUTE_MERGE));
}

TEST_F(routes, bad_requests_are_refused)
{
	EXPECT_EQ(-EINVAL, npuq_route_bind(self->group, NULL));
	EXPECT_EQ(-EINVAL, BIND("", "b"));
	EXPECT_EQ(-EINVAL, BIND("a", ""));
	EXPECT_EQ(-EINVAL, BIND("a", "b b"));
	EXPECT_EQ(-EINVAL, BIND("npuq.routes", "b"));
	EXPECT_EQ(-EINVAL, BIND("a", "b", .flags = 4));
	EXPECT_EQ(-EINVAL, BIND("a", "b", .depth = NPUQ_MAX_DEPTH + 1));
	EXPECT_EQ(-EINVAL, BIND("a", "b", .gap_timeout_ns = MS));
	EXPECT_EQ(-ENAMETOOLONG, BIND("a", textf("%0128d", 1)));
	EXPECT_EQ(-E2BIG, BIND("a", many_names("q", 1001)));
	EXPECT_EQ(-E2BIG, BIND(many_names("p", 65), many_names("q", 64)));
	EXPECT_STREQ("", ALL_ROUTES);
}

TEST_F(routes, queues_that_cannot_be_routed_are_refused)
{
	open_queue(self->group, "read", .use = NPUQ_CONSUMER);
	open_queue(self->group, "written", .use = NPUQ_EXCLUSIVE_WRITER);
	open_queue(self->group, "custom", .policy = NPUQ_QUEUE_CUSTOM_IDS);
	EXPECT_EQ(-EBUSY, BIND("read", "x"));
	EXPECT_EQ(-EBUSY, BIND("x", "written"));
	EXPECT_EQ(-EPROTO, BIND("custom", "read"));
	EXPECT_EQ(0, BIND("written", "read"));
}

TEST_F(routes, other_messages_in_their_queue_are_an_error)
{
	struct npuq_queue *store = open_queue(self->group, "q", .depth = 2);
	struct npuq_route_status *list;

	send_number(self->group, store, 1);
	rename_queue(store, "npuq.routes");
	close_queue(store);
	EXPECT_EQ(-EBADMSG, npuq_route_query(self->group, NULL, NULL, &list));
	EXPECT_EQ(-EBADMSG, BIND("a", "b"));
}

TEST_F(routes, many_queues_are_hashed_and_merged_again)
{
	const char *names = many_names("q", 100);
	struct npuq_queue *in = open_queue(self->group, "in"),
			  *out = open_queue(self->group, "out");

	ASSERT_EQ(0, BIND("in", names, .flags = NPUQ_ROUTE_HASH, .depth = 1));
	ASSERT_EQ(0, BIND(names, "out", .flags = NPUQ_ROUTE_MERGE, .gap_timeout_ns = NPUQ_FOREVER));
	hear(fork_router(NULL));
	for (int number = 0; number < 250; number++)
		send_number(self->group, in, number);
	for (int number = 0; number < 250; number++)
		ASSERT_EQ(number, receive_number(out));
}

TEST_F(routes, changes_reach_a_running_router_before_they_return)
{
	struct npuq_queue *a = open_queue(self->group, "a"), *b = open_queue(self->group, "b");
	struct npuq_queue *c = open_queue(self->group, "c");

	hear(fork_router(ROUTE("a", "b")));
	for (int number = 0; number < 20; number += 2) {
		ASSERT_EQ(0, BIND("a", "c"));
		send_number(self->group, a, number);
		EXPECT_EQ(number, receive_number(b));
		EXPECT_EQ(number, receive_number(c));
		ASSERT_EQ(0, UNBIND("a", "c"));
		send_number(self->group, a, number + 1);
		EXPECT_EQ(number + 1, receive_number(b));
	}
	ASSERT_EQ(0, BIND("x", "b"));
	EXPECT_EQ(NPUQ_ROUTE_RUNNING, route_status(self->group, "x").state);
	ASSERT_EQ(0, UNBIND("a x", ""));
	send_number(self->group, a, 99);
	EXPECT_STREQ("99", drain_numbers(a));
	EXPECT_STREQ("", drain_numbers(b));
}

TEST_F(routes, a_change_does_not_hang_up_on_the_queues_that_stay)
{
	struct npuq_queue *b = open_queue(self->group, "b");
	struct child router = fork_router(ROUTE("a", "b")), consumer;
	struct npuq_mbuf *mbuf;

	hear(router);
	consumer = fork_child();
	if (!consumer.pid) {
		b = open_queue(join_group(), "b", .use = NPUQ_HANGUP);
		tell(consumer, 0);
		_exit(npuq_dequeue(b, PATIENCE, &mbuf) != 0);
	}
	hear(consumer);
	for (int i = 0; i < 10; i++)
		ASSERT_EQ(0, BIND("a", "c") ?: UNBIND("a", "c"));
	send_number(self->group, b, 1);
	EXPECT_EQ(0, wait_child(consumer));
}

TEST_F(routes, the_state_says_why_messages_wait)
{
	struct npuq_queue *a = open_queue(self->group, "a"), *writer;
	struct npuq_route_status status;
	struct npuq_router *router;

	ASSERT_EQ(0, BIND("a", "b", .depth = 1));
	for (int number = 0; number < 3; number++)
		send_number(self->group, a, number);
	EXPECT_EQ(NPUQ_ROUTE_UNSERVED, route_status(self->group, "a").state);
	writer = open_queue(self->group, "b", .use = NPUQ_EXCLUSIVE_WRITER);
	must(npuq_router_open(self->group, NULL, &router));
	EXPECT_EQ(0, pump(router));
	status = route_status(self->group, "a");
	EXPECT_EQ(NPUQ_ROUTE_FAULTY, status.state);
	EXPECT_STREQ("queue 'b' has an exclusive writer", status.reason);

	close_queue(writer);
	EXPECT_EQ(1, npuq_router_run(router, PATIENCE));
	status = route_status(self->group, "a");
	EXPECT_EQ(NPUQ_ROUTE_BLOCKED, status.state);
	EXPECT_STREQ("queue 'b' is full", status.reason);
	EXPECT_EQ(npuq_group_member(self->group), status.router);
	EXPECT_EQ(2, status.waiting);
	EXPECT_EQ(1, status.taken);
	npuq_router_close(router);
}

TEST_F(routes, a_message_that_its_destination_refuses_stays)
{
	struct npuq_queue *a = open_queue(self->group, "a", .policy = NPUQ_QUEUE_CUSTOM_IDS);
	struct npuq_router *router;

	ASSERT_EQ(0, BIND("a", "b"));
	must(npuq_queue_remove(self->group, "b"));
	open_queue(self->group, "b");
	send_id(self->group, a, 5);
	must(npuq_router_open(self->group, NULL, &router));
	EXPECT_EQ(0, pump(router));
	EXPECT_EQ(NPUQ_ROUTE_FAULTY, route_status(self->group, "a").state);
	npuq_router_close(router);
	EXPECT_STREQ("5", drain_numbers(a));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(routes, a_routers_own_last_until_it_is_closed)
{
	struct npuq_router *router, *second;

	must(npuq_router_open(self->group, ROUTE("a", "b"), &router));
	EXPECT_EQ(-EBUSY, npuq_router_open(self->group, NULL, &second));
	EXPECT_EQ(-EBUSY, npuq_router_open(join_group(), ROUTE("a", "c"), &second));
	EXPECT_EQ(-ELOOP, npuq_router_open(join_group(), ROUTE("b", "a"), &second));
	ASSERT_EQ(0, BIND("a", "d"));
	EXPECT_EQ(npuq_group_member(self->group), route_status(self->group, "a").owner);
	npuq_router_close(router);
	EXPECT_STREQ("a>d", ALL_ROUTES);
}

static void die_of_notice(enum npuq_log_level level, const char *message)
{
	fprintf(stderr, "%s\n", message);
	_exit(1);
}

/* Opens a router and closes it, each when told to, and in between only lets it catch up. */
static struct child fork_idle_router(const struct npuq_route *own)
{
	struct child child = fork_child();
	struct npuq_router *router;
	struct npuq_group *group;

	if (child.pid)
		return child;
	npuq_set_log(die_of_notice);
	group = join_group();
	hear(child);
	must(npuq_router_open(group, own, &router));
	tell(child, 0);
	while (!polls_readable(child.socket, 1))
		pump(router);
	hear(child);
	tell(child, 0);
	hear(child);
	npuq_router_close(router);
	_exit(0);
}

TEST_F(routes, routers_that_start_and_end_together_do_not_wait_for_each_other)
{
	struct child routers[] = { fork_idle_router(ROUTE("a", "b")),
				   fork_idle_router(ROUTE("c", "d")) };

	for (int step = 0; step < 3; step++) {
		for (int i = 0; i < 2; i++)
			tell(routers[i], 0);
		for (int i = 0; i < 2; i++)
			EXPECT_EQ(0, step < 2 ? (int)hear(routers[i]) : wait_child(routers[i]));
	}
	EXPECT_STREQ("", ALL_ROUTES);
}

TEST_F(routes, a_dead_routers_own_wait_for_a_router_without_any)
{
	struct npuq_queue *a = open_queue(self->group, "a"), *b = open_queue(self->group, "b");
	struct child first = fork_router(ROUTE("a", "b")), second;

	hear(first);
	kill_child(first);
	hear(fork_router(ROUTE("x", "b")));
	EXPECT_EQ(NPUQ_ROUTE_UNSERVED, route_status(self->group, "a").state);
	hear(fork_router(NULL));
	send_number(self->group, a, 1);
	EXPECT_EQ(1, receive_number(b));

	second = fork_router(ROUTE("a", "b"));
	hear(second);
	send_number(self->group, a, 2);
	EXPECT_EQ(2, receive_number(b));
	EXPECT_EQ(route_status(self->group, "a").owner, route_status(self->group, "a").router);
	kill_child(second);
	send_number(self->group, a, 3);
	EXPECT_EQ(3, receive_number(b));
}

TEST_HARNESS_MAIN
