// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Calls: each has one outcome, which only its caller gets. */
#include <pthread.h>
#include <signal.h>

#include <kselftest_harness.h>

#include "queue/lease_helpers.h"

#define FRAME_4K ((size_t)3840 * 2160 * 3)
#define THREADS 12

static struct npuq_client *open_client(struct npuq_group *group)
{
	struct npuq_client *client;

	must(npuq_client_open(group, "q", &client));
	return client;
}

FIXTURE(call)
{
	struct npuq_group *group;
	struct npuq_client *client;
	struct npuq_queue *queue;
};

FIXTURE_SETUP(call)
{
	self->group = create_group(4 * MIB);
	self->client = open_client(self->group);
	self->queue = open_queue(self->group, "q");
}

FIXTURE_TEARDOWN(call)
{
	npuq_client_close(self->client);
	end_test();
}

static struct npuq_call *submit(struct npuq_group *group, struct npuq_client *client,
				uint64_t number)
{
	struct npuq_call *call;

	must(npuq_call_open(client, OPTS(npuq_call_opts, .tag = number), PATIENCE, &call));
	must(npuq_call_send(call, numbered_mbuf(group, number), PATIENCE));
	return call;
}

/* Each reply is as large as its request, and has ten times its number. */
static void answer(struct npuq_group *group, struct npuq_queue *queue, struct npuq_mbuf *request)
{
	struct npuq_mbuf *reply;

	must(npuq_mbuf_alloc(group, npuq_mbuf_length(request), PATIENCE, &reply));
	*(uint64_t *)npuq_mbuf_data(reply) = 10 * number_in(request);
	must(npuq_lease_finish(queue, request, reply, NULL, 0));
}

static struct child start_worker(uint64_t max_wait_ns)
{
	struct child child = fork_child();
	struct npuq_group *group;
	struct npuq_queue *queue;

	if (child.pid)
		return child;
	group = join_group();
	queue = open_queue(group, "q");
	for (;;) {
		struct npuq_mbuf *batch[4];
		long count = must(npuq_lease_batch(queue, NPUQ_FOREVER, max_wait_ns, batch, 4));

		for (long i = 0; i < count; i++)
			answer(group, queue, batch[i]);
	}
}

static uint64_t reply_to(struct npuq_call *call)
{
	struct npuq_mbuf *reply;
	uint64_t number;

	must(npuq_call_wait(call, PATIENCE, &reply, NULL));
	number = number_in(reply);
	npuq_mbuf_free(reply);
	npuq_call_close(call);
	return number;
}

static struct npuq_failure failure_of(struct npuq_call *call)
{
	struct npuq_failure failure = { sizeof(failure) };
	struct npuq_mbuf *reply;

	require(npuq_call_wait(call, PATIENCE, &reply, &failure) == -EREMOTEIO);
	require(npuq_call_wait(call, 0, &reply, NULL) == -EALREADY);
	npuq_call_close(call);
	return failure;
}

struct callers {
	struct npuq_group *group;
	struct npuq_client *client;
	size_t size;
	uint64_t calls;
	_Atomic uint64_t next;
};

static void *keep_calling(void *argument)
{
	struct callers *callers = argument;

	for (uint64_t number; (number = callers->next++) < callers->calls;) {
		struct npuq_mbuf *request;
		struct npuq_call *call;

		must(npuq_call_open(callers->client, OPTS(npuq_call_opts, .size = callers->size),
				    PATIENCE, &call));
		must(npuq_mbuf_alloc(callers->group, callers->size, PATIENCE, &request));
		*(uint64_t *)npuq_mbuf_data(request) = number;
		must(npuq_call_send(call, request, PATIENCE));
		require(reply_to(call) == 10 * number);
	}
	return NULL;
}

static void call_from_threads(struct callers *callers)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		require(!pthread_create(&threads[i], NULL, keep_calling, callers));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

TEST_F(call, each_thread_gets_its_own_replies_while_workers_are_killed)
{
	struct child killer;

	must(npuq_lease_configure(self->queue, OPTS(npuq_lease_opts, .max_deliveries = 255)));
	start_worker(MS / 10);
	killer = fork_child();
	while (!killer.pid) {
		struct child worker = start_worker(0);

		sleep_ns(10 * MS);
		kill_child(worker);
		tell(killer, 0);
		if (!hear(killer))
			tell_and_stay(killer, 0);
	}
	for (int round = 10; round--;) {
		call_from_threads(&(struct callers){ self->group, self->client, 8, 300 });
		hear(killer);
		tell(killer, round);
	}
	wait_until(is_empty(self->group));
}

TEST_F(call, many_callers_with_4k_frames_leave_room_for_the_replies)
{
	struct npuq_group *group = create_group(0);
	struct callers callers = { group, open_client(group), FRAME_4K, 100 };

	start_worker(MS);
	start_worker(MS);
	call_from_threads(&callers);
	npuq_client_close(callers.client);
	wait_until(is_empty(group));
}

TEST_F(call, a_stage_that_is_sent_a_copy_of_the_request_does_not_answer_it)
{
	struct npuq_queue *log = open_queue(self->group, "log");
	struct npuq_queue *output = open_queue(self->group, "out");
	struct npuq_call *call = submit(self->group, self->client, 4);
	struct npuq_mbuf *request = lease_one(self->queue), *copy;

	must(npuq_mbuf_ref(request, &copy));
	must(npuq_enqueue(log, copy, 0));
	must(npuq_lease_finish(log, lease_one(log), numbered_mbuf(self->group, 7), output, 0));
	answer(self->group, self->queue, request);
	ASSERT_EQ(40, reply_to(call));
	EXPECT_EQ(7, receive_number(output));
}

TEST_F(call, a_stopped_caller_loses_its_turn)
{
	const struct npuq_call_opts *large = OPTS(npuq_call_opts, .size = MIB);
	struct npuq_call *first, *last;
	struct child child;

	must(npuq_call_open(self->client, large, 0, &first));
	must(npuq_call_send(first, new_mbuf(self->group, MIB), 0));
	child = fork_child();
	if (!child.pid) {
		struct npuq_client *client = open_client(join_group());

		tell(child, 0);
		_exit(!npuq_call_open(client, large, NPUQ_FOREVER, &last));
	}
	hear(child);
	wait_until_asleep(child.pid);
	stop_child(child);
	npuq_call_close(first);
	ASSERT_EQ(0, npuq_call_open(self->client, large, PATIENCE, &last));
	npuq_call_close(last);
}

TEST_F(call, a_lone_caller_stops_waiting_for_a_batch)
{
	const int64_t max_wait_ns = 500 * MS;
	int64_t start = 0;

	start_worker(max_wait_ns);
	for (uint64_t number = 0; number < 42; number++) {
		struct npuq_mbuf *reply;

		start = number == 2 ? now_ns() : start;
		ASSERT_EQ(0, npuq_call(self->client, numbered_mbuf(self->group, number), PATIENCE,
				       &reply, NULL));
		EXPECT_EQ(10 * number, number_in(reply));
		npuq_mbuf_free(reply);
	}
	/* Not a matter of speed: had each waited, it would be longer than this on any machine. */
	EXPECT_LT(now_ns() - start, 40 * max_wait_ns);
}

TEST_F(call, outcomes_come_through_the_descriptor_in_any_order)
{
	struct npuq_call *calls[] = { submit(self->group, self->client, 1),
				      submit(self->group, self->client, 2) };
	struct npuq_mbuf *first = lease_one(self->queue);
	int fd = npuq_client_fd(self->client);
	uint64_t tag;

	EXPECT_EQ(-EAGAIN, npuq_client_next(self->client, 0, &tag));
	EXPECT_FALSE(polls_readable(fd, 0));
	answer(self->group, self->queue, lease_one(self->queue));
	EXPECT_TRUE(polls_readable(fd, PATIENCE_MS));
	ASSERT_EQ(0, npuq_client_next(self->client, 0, &tag));
	EXPECT_EQ(2, tag);
	EXPECT_EQ(-EAGAIN, npuq_client_next(self->client, 0, &tag));
	answer(self->group, self->queue, first);
	EXPECT_EQ(10, reply_to(calls[0]));
	EXPECT_EQ(20, reply_to(calls[1]));
	EXPECT_EQ(-EAGAIN, npuq_client_next(self->client, 0, &tag));
}

TEST_F(call, giving_up_at_any_stage_leaks_nothing)
{
	struct npuq_call *answered = submit(self->group, self->client, 1);
	struct npuq_call *begun = submit(self->group, self->client, 2), *next;
	struct npuq_mbuf *leased, *reply;

	answer(self->group, self->queue, lease_one(self->queue));
	leased = lease_one(self->queue);
	EXPECT_EQ(-ETIMEDOUT,
		  npuq_call(self->client, numbered_mbuf(self->group, 3), MS, &reply, NULL));
	npuq_call_close(answered);
	npuq_call_close(begun);
	next = submit(self->group, self->client, 4);
	answer(self->group, self->queue, leased);
	EXPECT_EQ(-EAGAIN, npuq_call_wait(next, 0, &reply, NULL));
	answer(self->group, self->queue, lease_one(self->queue));
	EXPECT_EQ(40, reply_to(next));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(call, a_dead_client_leaks_nothing)
{
	struct child client = fork_child();
	struct npuq_mbuf *leased[2];

	if (!client.pid) {
		struct npuq_group *group = join_group();
		struct npuq_client *its = open_client(group);

		for (uint64_t number = 1; number <= 4; number++)
			submit(group, its, number);
		tell_and_stay(client, 0);
	}
	hear(client);
	answer(self->group, self->queue, lease_one(self->queue));
	ASSERT_EQ(2, npuq_lease_batch(self->queue, 0, 0, leased, 2));
	kill_child(client);
	EXPECT_EQ(0, status_of(self->group).mbufs_lost);
	answer(self->group, self->queue, leased[0]);
	ASSERT_EQ(0, npuq_lease_fail(self->queue, leased[1], "too late"));
	EXPECT_EQ(-EAGAIN, npuq_lease(self->queue, 0, leased));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(call, an_error_reaches_the_caller_even_in_a_full_group)
{
	const char *text = textf("bad input\n%03000d", 7);
	struct npuq_call *call = submit(self->group, self->client, 1);
	struct npuq_failure failure;
	struct npuq_mbuf *filler;

	ASSERT_EQ(0, npuq_lease_fail(self->queue, lease_one(self->queue), text));
	failure = failure_of(call);
	EXPECT_EQ(NPUQ_FAILURE_ERROR, failure.cause);
	EXPECT_STREQ(text, failure.text);
	EXPECT_TRUE(is_empty(self->group));

	call = submit(self->group, self->client, 2);
	for (size_t size = 4 * MIB; size > KIB; size /= 2)
		while (!npuq_mbuf_alloc(self->group, size, 0, &filler))
			continue;
	ASSERT_EQ(0, npuq_lease_fail(self->queue, lease_one(self->queue), text));
	EXPECT_HAS(failure_of(call).text, "bad input\n000");
	EXPECT_EQ(2, stats_of(self->queue).failed);
}

TEST_F(call, a_crash_reaches_the_caller_with_the_supervisors_word)
{
	struct npuq_call *call = submit(self->group, self->client, 1);
	struct child worker = start_holder(1, OPTS(npuq_lease_opts, .max_deliveries = 1,
						   .supervisor = npuq_group_member(self->group)));
	uint32_t member = hear(worker);
	struct npuq_failure failure;
	uint64_t moved;

	kill_child(worker);
	status_of(self->group);
	if (!uses_module(self->group))
		EXPECT_EQ(-EAGAIN, npuq_client_next(self->client, 0, &moved));
	ASSERT_EQ(0, npuq_worker_report_exit(self->group, member, SIGKILL));
	failure = failure_of(call);
	EXPECT_EQ(SIGKILL, failure.signal);
	EXPECT_EQ(worker.pid, failure.pid);
	EXPECT_HAS(failure.text, "signal 9");

	/* It has no caller now, and must not be taken for cancelled. */
	ASSERT_EQ(0, npuq_queue_retry(self->group, "q", 1, 0, &moved));
	EXPECT_EQ(1, number_in(lease_one(self->queue)));
}

TEST_F(call, a_message_derived_from_a_request_is_no_call)
{
	struct npuq_call *call = submit(self->group, self->client, 1);
	struct npuq_mbuf *leased = lease_one(self->queue), *derived = numbered_mbuf(self->group, 2);
	struct npuq_mbuf *reply;

	must(npuq_flow_copy(derived, leased));
	must(npuq_enqueue(self->queue, derived, 0));
	ASSERT_EQ(0, npuq_lease_finish(self->queue, leased, NULL, NULL, 0));
	ASSERT_EQ(0, npuq_call_wait(call, 0, &reply, NULL));
	EXPECT_EQ(0, npuq_mbuf_length(reply));
	npuq_call_close(call);
	EXPECT_EQ(2, number_in(lease_one(self->queue)));
}

TEST_F(call, refuses_a_queue_that_drops_and_says_when_nobody_serves)
{
	struct npuq_client *client;
	struct npuq_mbuf *reply;

	open_queue(self->group, "drops", .policy = NPUQ_QUEUE_OVERWRITE);
	EXPECT_EQ(-EINVAL, npuq_client_open(self->group, "drops", &client));
	EXPECT_EQ(-ETIMEDOUT, npuq_call(self->client, new_mbuf(self->group, 8), MS, &reply, NULL));
	EXPECT_HAS(npuq_last_error(), "has no worker");
}

TEST_HARNESS_MAIN
