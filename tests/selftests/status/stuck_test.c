// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* What status says of a queue that does not move, in words and as metrics. */
#include <fnmatch.h>

#include <kselftest_harness.h>

#include "channel/channel_helpers.h"
#include "profile/trace_helpers.h"

#define EXPECT_LIKE(pattern, text)                                                   \
	do {                                                                         \
		const char *got = text;                                              \
		EXPECT_EQ(0, fnmatch(pattern, got, FNM_NOESCAPE)) TH_LOG("%s", got); \
	} while (0)

GROUP_FIXTURE(stuck, MIB)

/* The words for the group's first queue, after "STUCK " if it is. */
static const char *why(struct npuq_group *group)
{
	struct npuq_status *status;
	const char *text;

	must(npuq_group_status(group, &status));
	text = textf("%s%s", status->queues->stuck ? "STUCK " : "", status->queues->why ?: "");
	npuq_status_free(status);
	return text;
}

static const char *why_once(struct npuq_group *group, const char *part)
{
	wait_until(strstr(why(group), part));
	return why(group);
}

static void fill(struct npuq_group *group, const char *name)
{
	struct npuq_queue *queue = open_queue(group, name, .depth = 1);

	send_number(group, queue, 0);
}

static void hang_in_operator(struct npuq_group *group)
{
	begin_named(open_named_ops(group, (const char *const[]){ "Conv_3", NULL }), "Conv_3");
}

static void send_to_full_queue(struct npuq_group *group)
{
	send_number(group, open_queue(group, "next"), 0);
}

static void exhaust_memory(struct npuq_group *group)
{
	struct npuq_mbuf *mbuf;

	for (;;)
		must(npuq_mbuf_alloc(group, MIB / 2, NPUQ_FOREVER, &mbuf));
}

static void wait_for_message(struct npuq_group *group)
{
	receive_number(open_queue(group, "q"));
}

/* A member on one side of "q", which does @act, if that is not null, and then nothing. */
static struct child start_stage(uint32_t use, void (*act)(struct npuq_group *group))
{
	struct child child = fork_child();
	struct npuq_group *group;

	if (child.pid) {
		hear(child);
		return child;
	}
	group = join_group();
	open_queue(group, "q", .use = use);
	tell(child, 0);
	if (act)
		act(group);
	tell_and_stay(child, 0);
}

TEST_F(stuck, a_healthy_queue_needs_no_words)
{
	struct npuq_queue *queue =
		open_queue(self->group, "q", .use = NPUQ_PRODUCER | NPUQ_CONSUMER);

	EXPECT_STREQ("", why(self->group));
	send_number(self->group, queue, 0);
	EXPECT_STREQ("", why(self->group));
}

TEST_F(stuck, the_consumer_is_in_an_operator)
{
	struct child child;
	const char *words;

	fill(self->group, "q");
	child = start_stage(NPUQ_CONSUMER, hang_in_operator);
	words = textf(
		"full; its only consumer, pid %d (stuck_test), has been in Conv_3 for [1-9]* s",
		child.pid);
	EXPECT_LIKE(textf("STUCK %s", words), why_once(self->group, "STUCK"));
	EXPECT_LIKE(textf("*\nSTUCK: queue 'q': %s\n", words), run_npuq("status").out);
	EXPECT_LIKE(textf("*\nSTUCK: queue 'q': %s\n*", words),
		    run_npuq("top", "-n1", "-i10ms").out);
	EXPECT_LIKE(textf("*\"stuck\": true,*\"why\": \"%s\"*", words),
		    run_npuq("status", "--json").out);
	EXPECT_LIKE("*\nnpuq_queue_stuck{*} 1\n*\nnpuq_member_operator_age_seconds{*} [1-9]*.*",
		    run_npuq("status", "--prometheus").out);
}

TEST_F(stuck, the_consumer_is_missing_busy_stopped_or_dead)
{
	struct child child;

	fill(self->group, "q");
	EXPECT_STREQ("STUCK full; it has had no consumer yet", why(self->group));
	child = start_stage(NPUQ_CONSUMER, NULL);
	EXPECT_STREQ(
		textf("full; its only consumer, pid %d (stuck_test), is alive, and in no operator",
		      child.pid),
		why(self->group));
	stop_child(child);
	EXPECT_STREQ(
		textf("STUCK full; its only consumer, pid %d (stuck_test), is stopped by a signal",
		      child.pid),
		why(self->group));
	kill_child(child);
	EXPECT_STREQ(textf("STUCK full; its last consumer, pid %d, has died", child.pid),
		     why_once(self->group, "last"));
}

TEST_F(stuck, the_consumers_wait_for_room_and_for_memory)
{
	struct child first, second;

	fill(self->group, "q");
	fill(self->group, "next");
	first = start_stage(NPUQ_CONSUMER, send_to_full_queue);
	second = start_stage(NPUQ_CONSUMER, exhaust_memory);
	EXPECT_LIKE(
		textf("STUCK full; of its 2 consumers, pid %d (stuck_test) has waited for room in 'next' for * s; pid %d (stuck_test) has waited for memory in the group for * s (pid %d (stuck_test) holds 512 KiB of 1 MiB, *; have that member free *)",
		      first.pid, second.pid, second.pid),
		why_once(self->group, "STUCK"));
}

TEST_F(stuck, a_slow_producer_is_told_from_a_dead_one)
{
	struct child producer = start_stage(NPUQ_PRODUCER, NULL);

	start_stage(NPUQ_CONSUMER, wait_for_message);
	EXPECT_LIKE(
		textf("empty; its only producer, pid %d (stuck_test), is alive, and in no operator; a consumer has waited for * s",
		      producer.pid),
		why_once(self->group, "empty"));
	kill_child(producer);
	EXPECT_LIKE(textf("STUCK empty; its last producer, pid %d, has died", producer.pid),
		    why_once(self->group, "last"));
	close_queue(open_queue(self->group, "q", .use = NPUQ_PRODUCER));
	EXPECT_LIKE(textf("empty; its last producer, pid %d, has left; *", getpid()),
		    why(self->group));
}

TEST_F(stuck, a_queue_that_overwrites_is_not_stuck_for_being_full)
{
	send_number(self->group,
		    open_queue(self->group, "q", .depth = 1, .policy = NPUQ_QUEUE_OVERWRITE), 0);
	EXPECT_STREQ("full, and dropping the oldest; it has had no consumer yet", why(self->group));
}

TEST_F(stuck, a_channel_has_lost_its_link)
{
	const char *obstacle = prepare_transport(PLAIN), *url;
	struct host from, to;

	if (obstacle)
		SKIP(return, "%s", obstacle);
	from = new_host(MIB, .depth = 4);
	to = new_host(MIB);
	open_end(&to, endpoint_opts(PLAIN), NPUQ_RECEIVER, LOOPBACK, NULL);
	url = textf("%s", npuq_channel_url(to.channel));
	open_end(&from, endpoint_opts(PLAIN), NPUQ_SENDER, url, NULL);
	run_until(&from, &to, channel_stats(from.channel).state == NPUQ_LINK_CONNECTED);
	EXPECT_LIKE(textf("*\nconnected * q from %s\n*", url),
		    run_npuq("top", "-n1", "-i10ms", "-g", to.name).out);
	close_end(&to);
	EXPECT_EQ(NULL, strstr(run_npuq("status", "-g", to.name).out, "LINK"));
	run_until(&from, &to, channel_stats(from.channel).state == NPUQ_LINK_ABNORMAL);
	send_number(from.group, from.queue, 0);
	EXPECT_LIKE(
		textf("STUCK holds 1 of 4; its only consumer, pid %d (stuck_test), has had no link to %s for *",
		      getpid(), url),
		why(from.group));
	EXPECT_LIKE(textf("*\nnpuq_link_state{*role=\"sender\",url=\"%s\",state=\"abnormal\"} 1\n*",
			  url),
		    run_npuq("status", "--prometheus", "-g", from.name).out);
	close_end(&from);
}

TEST_F(stuck, each_sender_of_a_receiver_is_shown)
{
	struct host front = new_host(MIB, .depth = 1, .policy = NPUQ_QUEUE_OVERWRITE);
	struct host back = new_host(MIB), to = new_host(MIB);
	const char *out;

	enter_own_network();
	open_end(&to, endpoint_opts(PLAIN), NPUQ_RECEIVER, LOOPBACK,
		 OPTS(npuq_channel_opts, .senders = 2));
	open_end(&front, endpoint_opts(PLAIN), NPUQ_SENDER, npuq_channel_url(to.channel),
		 OPTS(npuq_channel_opts, .name = "front \"door\"\n"));
	open_end(&back, endpoint_opts(PLAIN), NPUQ_SENDER, npuq_channel_url(to.channel), NULL);
	for (uint64_t number = 0; number < 3; number++)
		send_number(front.group, front.queue, number);
	must(npuq_enqueue(back.queue, end_of_stream(back.group), 0));
	run_until(&front, &to, !stats_of(front.queue).length);
	run_until(&back, &to, !stats_of(back.queue).length);
	close_end(&back);
	run_until(&front, &to, channel_stats(to.channel).senders == 1);

	out = run_npuq("top", "-n1", "-i10ms", "-g", to.name).out;
	EXPECT_LIKE("*\nconnected * 1         2  front \"door\"?x0a at 127.0.0.1 to q\n*", out);
	EXPECT_LIKE(
		textf("*\ngone * 0         0  */%.31s/q at 127.0.0.1 to q; its stream has ended\n*",
		      back.name),
		out);
	EXPECT_LIKE(
		"*\nnpuq_sender_dropped_total{*,queue=\"q\",name=\"front *\",sender=\"*\"} 2\n*",
		run_npuq("status", "--prometheus", "-g", to.name).out);
	EXPECT_LIKE("*\"senders\": *\"linked\": true*\"dropped\": 2*\"ended\": true*",
		    run_npuq("status", "--json", "-g", to.name).out);
	close_end(&front);
	close_end(&to);
}

TEST_F(stuck, metrics_are_grouped_and_their_labels_escaped)
{
	const char *group = getenv("NPUQ_GROUP"), *out;

	fill(self->group, "a\"\n\xff");
	open_queue(self->group, "a\"\\x0a\\xff");
	out = run_npuq("status", "--prometheus").out;
	EXPECT_LIKE(
		textf("*\n# TYPE npuq_queue_enqueued_total counter\n"
		      "npuq_queue_enqueued_total{group=\"%s\",queue=\"a\\\"\\\\x0a\\\\xff\"} 1\n"
		      "npuq_queue_enqueued_total{group=\"%s\",queue=\"a\\\"\\\\x5cx0a\\\\x5cxff\"} 0\n# HELP *",
		      group, group),
		out);
	EXPECT_LIKE(
		"# HELP npuq_group_size_bytes *.\n# TYPE npuq_group_size_bytes gauge\nnpuq_group_size_bytes{*} 1048576\n*",
		out);
	EXPECT_EQ(2, run_npuq("status", "--prometheus", "--json").status);
}

static void send_in_slices(struct npuq_group *group)
{
	struct npuq_queue *next = open_queue(group, "next");
	struct npuq_mbuf *mbuf = new_mbuf(group, 8);

	while (npuq_enqueue(next, mbuf, 10 * MS))
		;
}

static void poll_for_memory(struct npuq_group *group)
{
	for (struct npuq_mbuf *mbuf;; sleep_ns(MS))
		npuq_mbuf_alloc(group, MIB, 0, &mbuf);
}

static void send_from_an_event_loop(struct npuq_group *group)
{
	struct npuq_queue *next = open_queue(group, "next");
	struct npuq_mbuf *mbuf = new_mbuf(group, 8);
	int fd = must(npuq_queue_writable_fd(next));

	while (npuq_enqueue(next, mbuf, 0))
		polls_readable(fd, -1);
}

TEST_F(stuck, a_wait_that_takes_many_calls_keeps_its_start)
{
	fill(self->group, "q");
	fill(self->group, "next");
	start_stage(NPUQ_CONSUMER, send_in_slices);
	start_stage(NPUQ_CONSUMER, poll_for_memory);
	start_stage(NPUQ_CONSUMER, send_from_an_event_loop);
	wait_until(!fnmatch(
		"STUCK *'next' for [2-9] s;*memory in the group for [2-9] s*'next' for [2-9] s",
		why(self->group), 0));
}

static bool shows_a_wait(struct npuq_group *group)
{
	struct npuq_status *status;
	bool waits;

	must(npuq_group_status(group, &status));
	waits = strstr(status->members->activity, "has waited");
	npuq_status_free(status);
	return waits;
}

TEST_F(stuck, a_member_that_gives_up_and_moves_on_is_not_waiting)
{
	struct npuq_queue *preview = open_queue(self->group, "preview", .depth = 1);
	struct npuq_mbuf *mbuf = new_mbuf(self->group, 8);

	send_number(self->group, preview, 0);
	must(npuq_queue_writable_fd(preview));
	EXPECT_EQ(-EAGAIN, npuq_enqueue(preview, mbuf, 0));
	EXPECT_TRUE(shows_a_wait(self->group));
	send_number(self->group, open_queue(self->group, "other"), 0);
	EXPECT_FALSE(shows_a_wait(self->group));
}

TEST_F(stuck, a_queue_that_has_its_share_says_so)
{
	struct npuq_queue *queue = open_queue(self->group, "q");

	while (!npuq_enqueue(queue, new_mbuf(self->group, MIB / 8), MS))
		;
	EXPECT_HAS(npuq_last_error(), "its share");
	EXPECT_LIKE("STUCK full at its share of the group's memory, with ? of 256; *",
		    why(self->group));
	EXPECT_LIKE("*\"full\": true*", run_npuq("status", "--json").out);
	EXPECT_LIKE("*\nnpuq_queue_full{*} 1\n*", run_npuq("status", "--prometheus").out);
}

TEST_HARNESS_MAIN
