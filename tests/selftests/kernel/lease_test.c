// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: kernel
/* A worker without the library, through ioctl and through io_uring. */
#include <kselftest_harness.h>

#include "queue/group_helpers.h"
#include "raw.h"

struct worker {
	struct raw raw;
	uint32_t input, output;
};

FIXTURE(lease)
{
	struct npuq_group *group;
	struct npuq_queue *input, *output;
	struct worker worker;
};

FIXTURE_VARIANT(lease)
{
	bool uses_ring;
};

FIXTURE_VARIANT_ADD(lease, ioctl){ false };
FIXTURE_VARIANT_ADD(lease, io_uring){ true };

static void start_worker(struct worker *worker, bool uses_ring)
{
	raw_open(&worker->raw, getenv("NPUQ_GROUP"), uses_ring);
	worker->input = must(raw_queue_open(&worker->raw, "in", 0));
	worker->output = must(raw_queue_open(&worker->raw, "out", 0));
}

FIXTURE_SETUP(lease)
{
	if (variant->uses_ring && !has_uring_cmd())
		SKIP(return, "the module was built without uring_cmd");
	self->group = create_group(MIB);
	self->input = open_queue(self->group, "in");
	self->output = open_queue(self->group, "out", .depth = 2);
	start_worker(&self->worker, variant->uses_ring);
}

FIXTURE_TEARDOWN(lease)
{
	raw_close(&self->worker.raw);
	end_test();
}

#define CALL(name, argument) raw_call(&self->worker.raw, NPUQ_IOCTL_##name, argument)
#define BATCH(name, queue, mbufs, count) \
	raw_batch(&self->worker.raw, NPUQ_IOCTL_##name, queue, mbufs, count)
#define LEASE(mbufs, count) BATCH(LEASE, self->worker.input, mbufs, count)
#define FINISH(results, count) BATCH(LEASE_FINISH, self->worker.output, results, count)

static uint64_t *number_at(struct worker *worker, const struct npuq_ioc_mbuf *mbuf)
{
	return (uint64_t *)(worker->raw.memory + mbuf->data);
}

/* Ten times the request's number, in an mbuf that is larger than that needs. */
static struct npuq_ioc_mbuf result_for(struct worker *worker, const struct npuq_ioc_mbuf *leased)
{
	struct npuq_ioc_mbuf result = { .size = 100, .lease = leased->handle };

	require(raw_batch(&worker->raw, NPUQ_IOCTL_MBUF_ALLOC, 0, &result, 1) == 1);
	*number_at(worker, &result) = 10 * *number_at(worker, leased);
	result.length = sizeof(uint64_t);
	return result;
}

static struct npuq_failure next_failure(struct npuq_group *group, uint64_t number)
{
	struct npuq_failure failure = { sizeof(failure) };
	struct npuq_mbuf *failed;

	must(npuq_dequeue(open_queue(group, "in" NPUQ_FAILED_SUFFIX), PATIENCE, &failed));
	require(number_in(failed) == number);
	must(npuq_mbuf_failure(failed, &failure));
	npuq_mbuf_free(failed);
	return failure;
}

TEST_F(lease, a_batch_is_finished_as_far_as_its_results_have_room)
{
	struct npuq_ioc_mbuf leased[4] = {}, results[3];
	struct npuq_mbuf *last;

	for (uint64_t number = 1; number <= 3; number++)
		send_number(self->group, self->input, number);
	ASSERT_EQ(3, LEASE(leased, 4));
	EXPECT_EQ(1, leased[2].deliveries);
	for (int i = 0; i < 3; i++)
		results[i] = result_for(&self->worker, &leased[i]);
	ASSERT_EQ(2, FINISH(results, 3));
	EXPECT_EQ(-ENOSPC, FINISH(results + 2, 1));
	EXPECT_EQ(1, stats_of(self->input).leased);
	EXPECT_EQ(10, receive_number(self->output));
	EXPECT_EQ(20, receive_number(self->output));
	ASSERT_EQ(1, FINISH(results + 2, 1));
	ASSERT_EQ(0, npuq_dequeue(self->output, 0, &last));
	EXPECT_EQ(sizeof(uint64_t), npuq_mbuf_length(last));
	EXPECT_EQ(3, npuq_flow_transaction_id(last));
	npuq_mbuf_free(last);
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(lease, a_result_and_its_queue_are_optional)
{
	struct npuq_ioc_mbuf leased[2] = {}, result;

	send_number(self->group, self->input, 1);
	send_number(self->group, self->input, 2);
	ASSERT_EQ(2, LEASE(leased, 2));
	EXPECT_EQ(1, FINISH(&(struct npuq_ioc_mbuf){ .lease = leased[0].handle }, 1));
	result = result_for(&self->worker, &leased[1]);
	EXPECT_EQ(1, BATCH(LEASE_FINISH, NPUQ_NO_QUEUE, &result, 1));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(lease, each_misuse_has_its_own_error_and_ends_no_lease)
{
	struct npuq_ioc_mbuf leased = {}, result;
	char long_name[NPUQ_QUEUE_NAME_SIZE - 1] = {};

	EXPECT_EQ(-ENODATA, LEASE(&leased, 1));
	EXPECT_EQ(-EBADF, BATCH(LEASE, NPUQ_NO_QUEUE, &leased, 1));
	memset(long_name, 'x', sizeof(long_name) - 1);
	EXPECT_EQ(-ENAMETOOLONG,
		  BATCH(LEASE, raw_queue_open(&self->worker.raw, long_name, 0), &leased, 1));
	EXPECT_EQ(-EINVAL, CALL(LEASE_CONFIGURE,
				(&(struct npuq_ioc_lease_configure){ self->worker.input, 256 })));
	send_number(self->group, self->input, 1);
	ASSERT_EQ(1, LEASE(&leased, 1));
	result = result_for(&self->worker, &leased);
	EXPECT_EQ(-EPERM, BATCH(MBUF_FREE, 0, &leased, 1));
	EXPECT_EQ(-EPERM, BATCH(ENQUEUE, self->worker.output, &leased, 1));
	EXPECT_EQ(-EPERM, BATCH(LEASE_GIVE_BACK, 0, &result, 1));
	EXPECT_EQ(-EBADF, BATCH(LEASE_FINISH, 50, &result, 1));
	result.length = 101;
	EXPECT_EQ(-EMSGSIZE, FINISH(&result, 1));
	result.length = 8;
	EXPECT_EQ(1, FINISH(&result, 1));
	EXPECT_EQ(-EALREADY, FINISH(&result, 1));
}

TEST_F(lease, a_dead_workers_messages_come_again_alone_and_then_fail)
{
	struct npuq_ioc_mbuf leased[3] = {};
	struct npuq_failure failure;

	for (uint64_t number = 1; number <= 2; number++)
		send_number(self->group, self->input, number);
	ASSERT_EQ(0, CALL(LEASE_CONFIGURE,
			  (&(struct npuq_ioc_lease_configure){ self->worker.input, 2 })));
	for (uint64_t delivery = 1; delivery <= 2; delivery++) {
		struct child child = fork_child();

		if (!child.pid) {
			start_worker(&self->worker, variant->uses_ring);
			tell_and_stay(child, LEASE(leased, 3));
		}
		ASSERT_EQ(delivery == 1 ? 2 : 1, hear(child));
		kill_child(child);
		wait_until(stats_of(self->input).consumers.deaths == delivery);
	}
	failure = next_failure(self->group, 1);
	EXPECT_EQ(NPUQ_FAILURE_DEATH, failure.cause);
	EXPECT_EQ(2, failure.deliveries);
	send_number(self->group, self->input, 3);
	ASSERT_EQ(1, LEASE(leased, 3));
	EXPECT_EQ(2, *number_at(&self->worker, leased));
	EXPECT_EQ(2, leased->deliveries);
}

TEST_F(lease, giving_back_does_not_count_and_closing_does)
{
	int readable =
		must(raw_watch(&self->worker.raw, NPUQ_EVENT_READABLE(self->worker.input), 0));
	struct npuq_ioc_mbuf leased = {};
	struct npuq_mbuf *again;

	send_number(self->group, self->input, 1);
	ASSERT_EQ(1, LEASE(&leased, 1));
	EXPECT_FALSE(polls_readable(readable, 0));
	ASSERT_EQ(1, BATCH(LEASE_GIVE_BACK, 0, &leased, 1));
	EXPECT_TRUE(polls_readable(readable, 0));
	ASSERT_EQ(1, LEASE(&leased, 1));
	EXPECT_EQ(1, leased.deliveries);
	ASSERT_EQ(0, CALL(QUEUE_CLOSE, &(struct npuq_ioc_queue_close){ self->worker.input }));
	ASSERT_EQ(0, npuq_lease(self->input, 0, &again));
	EXPECT_EQ(2, npuq_lease_deliveries(again));
	close(readable);
}

TEST_F(lease, a_failed_message_is_set_aside_with_its_text)
{
	struct npuq_ioc_lease_fail request = { .text = "no such class" };
	struct npuq_failure failure;
	struct npuq_ioc_mbuf leased = {};

	send_number(self->group, self->input, 1);
	ASSERT_EQ(1, LEASE(&leased, 1));
	request.handle = leased.handle;
	ASSERT_EQ(0, CALL(LEASE_FAIL, &request));
	failure = next_failure(self->group, 1);
	EXPECT_STREQ("no such class", failure.text);
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(lease, a_caller_gets_its_reply_an_empty_one_or_the_error)
{
	int readable =
		must(raw_watch(&self->worker.raw, NPUQ_EVENT_READABLE(self->worker.input), 0));
	struct npuq_ioc_lease_fail failure = { .text = "no such class" };
	struct npuq_ioc_mbuf leased = {}, result;
	struct child caller = fork_child();

	if (!caller.pid) {
		struct npuq_group *group = join_group();
		struct npuq_failure why = { sizeof(why) };
		struct npuq_client *client;
		struct npuq_mbuf *reply;

		must(npuq_client_open(group, "in", &client));
		must(npuq_call(client, numbered_mbuf(group, 1), PATIENCE, &reply, NULL));
		require(number_in(reply) == 10 && npuq_mbuf_length(reply) == sizeof(uint64_t));
		must(npuq_call(client, numbered_mbuf(group, 2), PATIENCE, &reply, NULL));
		require(!npuq_mbuf_length(reply));
		require(npuq_call(client, numbered_mbuf(group, 3), PATIENCE, &reply, &why) ==
			-EREMOTEIO);
		_exit(!!strcmp(why.text, failure.text));
	}
	for (int call = 1; call <= 3; call++) {
		do
			require(polls_readable(readable, PATIENCE_MS));
		while (LEASE(&leased, 1) != 1);
		result = (struct npuq_ioc_mbuf){ .lease = leased.handle };
		if (call == 1)
			result = result_for(&self->worker, &leased);
		failure.handle = leased.handle;
		EXPECT_EQ(call < 3, call < 3 ? FINISH(&result, 1) : CALL(LEASE_FAIL, &failure));
	}
	EXPECT_EQ(0, wait_child(caller));
	EXPECT_EQ(0, stats_of(self->output).enqueued);
	close(readable);
}

TEST_F(lease, a_stream_ends_once_the_others_have_finished_and_the_watch_sleeps_until_then)
{
	int readable =
		must(raw_watch(&self->worker.raw, NPUQ_EVENT_READABLE(self->worker.input), 0));
	struct npuq_mbuf *end = new_mbuf(self->group, 0), *others;
	struct npuq_ioc_mbuf leased = {};
	struct child sleeper;

	send_number(self->group, self->input, 1);
	must(npuq_flow_set(end, &(struct npuq_flow){ .flags = NPUQ_FLOW_EOS }));
	must(npuq_enqueue(self->input, end, 0));
	send_number(self->group, self->input, 2);
	must(npuq_lease(self->input, 0, &others));
	for (int try = 0; try < 2; try++)
		EXPECT_EQ(-ENODATA, LEASE(&leased, 1));
	EXPECT_FALSE(polls_readable(readable, 0));
	sleeper = fork_child();
	if (!sleeper.pid)
		_exit(!polls_readable(readable, PATIENCE_MS));
	wait_until_asleep(sleeper.pid);
	must(npuq_lease_finish(self->input, others, NULL, NULL, 0));
	EXPECT_EQ(0, wait_child(sleeper));
	EXPECT_EQ(-ESHUTDOWN, LEASE(&leased, 1));
	ASSERT_EQ(1, LEASE(&leased, 1));
	EXPECT_EQ(2, *number_at(&self->worker, &leased));
	close(readable);
}

TEST_F(lease, a_deadline_makes_a_record_of_the_message)
{
	struct npuq_ioc_lease_configure request = { self->worker.input, .deadline_ns = 20 * MS };
	struct npuq_ioc_mbuf leased = {};
	struct npuq_record *record;

	ASSERT_EQ(0, CALL(LEASE_CONFIGURE, &request));
	send_number(self->group, self->input, 7);
	ASSERT_EQ(1, LEASE(&leased, 1));
	ASSERT_EQ(0, npuq_record_next(self->group, PATIENCE, &record));
	EXPECT_EQ(NPUQ_CAUSE_DEADLINE, record->cause);
	EXPECT_EQ(7, *(const uint64_t *)npuq_record_bytes(self->group, record->tensors[0].bytes));
	must(npuq_record_acknowledge(self->group, record));
}

TEST_HARNESS_MAIN
