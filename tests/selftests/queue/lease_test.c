// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Leases: finishing them, delivering them again, and setting messages aside. */
#include <signal.h>

#include <kselftest_harness.h>

#include "queue/lease_helpers.h"

#define FRAME_4K ((size_t)3840 * 2160 * 3)

GROUP_FIXTURE(lease, 4 * MIB)

static struct npuq_queue *queue_of_numbers(struct npuq_group *group, uint64_t count)
{
	struct npuq_queue *queue = open_queue(group, "q");

	for (uint64_t number = 1; number <= count; number++)
		send_number(group, queue, number);
	return queue;
}

static struct npuq_failure take_failure(struct npuq_group *group, uint64_t number)
{
	struct npuq_failure failure = { sizeof(failure) };
	struct npuq_mbuf *mbuf;

	must(npuq_dequeue(open_queue(group, "q.failed", .flags = NPUQ_OPEN_EXISTING), 0, &mbuf));
	require(number_in(mbuf) == number);
	must(npuq_mbuf_failure(mbuf, &failure));
	npuq_mbuf_free(mbuf);
	return failure;
}

TEST_F(lease, a_result_has_its_requests_id_and_the_request_is_freed)
{
	struct npuq_queue *queue = queue_of_numbers(self->group, 2);
	struct npuq_queue *output = open_queue(self->group, "out");
	struct npuq_mbuf *first = lease_one(queue), *second = lease_one(queue), *result;

	EXPECT_EQ(1, npuq_lease_deliveries(second));
	EXPECT_EQ(2, stats_of(queue).leased);
	ASSERT_EQ(0, npuq_lease_finish(queue, second, numbered_mbuf(self->group, 20), output, 0));
	ASSERT_EQ(0, npuq_lease_finish(queue, first, NULL, output, 0));
	EXPECT_EQ(-EALREADY, npuq_lease_finish(queue, first, NULL, output, 0));
	ASSERT_EQ(0, npuq_dequeue(output, 0, &result));
	EXPECT_EQ(20, number_in(result));
	EXPECT_EQ(2, npuq_flow_transaction_id(result));
	npuq_mbuf_free(result);
	EXPECT_EQ(0, stats_of(queue).leased);
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(lease, is_read_only_and_only_its_queue_ends_it)
{
	struct npuq_queue *queue = queue_of_numbers(self->group, 1);
	struct npuq_queue *other = open_queue(self->group, "other");
	struct npuq_mbuf *leased = lease_one(queue), *own = new_mbuf(self->group, 8);

	EXPECT_EQ(-EPERM, npuq_enqueue(other, leased, 0));
	EXPECT_EQ(-EPERM, npuq_mbuf_free_batch(&leased, 1));
	EXPECT_EQ(-EPERM, npuq_mbuf_set_length(leased, 1));
	EXPECT_EQ(-EPERM, npuq_flow_set(leased, &(struct npuq_flow){}));
	EXPECT_EQ(-EPERM, npuq_lease_fail(other, leased, "no"));
	EXPECT_EQ(-EPERM, npuq_lease_give_back(queue, own));
	EXPECT_EQ(0, npuq_lease_deliveries(own));
	EXPECT_EQ(1, number_in(leased));
}

TEST_F(lease, a_full_output_leaves_the_lease_open)
{
	struct npuq_queue *queue = queue_of_numbers(self->group, 1);
	struct npuq_queue *output = open_queue(self->group, "out", .depth = 1);
	struct npuq_mbuf *leased = lease_one(queue), *result = new_mbuf(self->group, 8);

	send_number(self->group, output, 0);
	EXPECT_EQ(-ETIMEDOUT, npuq_lease_finish(queue, leased, result, output, MS));
	npuq_mbuf_free(result);
	close_queue(queue);
	EXPECT_EQ(2, npuq_lease_deliveries(lease_one(open_queue(self->group, "q"))));
}

TEST_F(lease, a_dead_workers_batch_comes_first_in_order_and_one_at_a_time)
{
	struct npuq_queue *queue = queue_of_numbers(self->group, 6);
	struct npuq_mbuf *batch[8];

	kill_holder(self->group, 3);
	EXPECT_EQ(3, stats_of(queue).returned);
	for (uint64_t number = 1; number <= 3; number++) {
		ASSERT_EQ(1, npuq_lease_batch(queue, 0, PATIENCE, batch, 8));
		EXPECT_EQ(number, number_in(*batch));
		EXPECT_EQ(number, npuq_flow_transaction_id(*batch));
		EXPECT_EQ(2, npuq_lease_deliveries(*batch));
	}
	EXPECT_EQ(3, npuq_lease_batch(queue, 0, 0, batch, 8));
	EXPECT_EQ(3, stats_of(queue).redelivered);
	EXPECT_EQ(0, status_of(self->group).mbufs_lost);
}

TEST_F(lease, a_death_wakes_a_worker_that_sleeps_or_polls)
{
	struct npuq_queue *queue = queue_of_numbers(self->group, 2);
	struct child holder = start_holder(2, NULL), sleeper = fork_child();
	int fd;

	if (!sleeper.pid) {
		queue = open_queue(join_group(), "q");
		tell(sleeper, 0);
		tell_and_stay(sleeper, number_in(lease_one(queue)));
	}
	hear(sleeper);
	wait_until_asleep(sleeper.pid);
	fd = npuq_queue_readable_fd(queue);
	ASSERT_EQ(-EAGAIN, npuq_lease(queue, 0, &(struct npuq_mbuf *){ NULL }));
	kill_child(holder);
	EXPECT_EQ(1, hear(sleeper));
	EXPECT_TRUE(polls_readable(fd, PATIENCE_MS));
	EXPECT_EQ(2, number_in(lease_one(queue)));
}

TEST_F(lease, a_plain_dequeue_gets_what_no_worker_is_left_for)
{
	struct npuq_queue *queue = queue_of_numbers(self->group, 1);
	struct npuq_mbuf *mbuf;

	kill_holder(self->group, 1);
	ASSERT_EQ(0, npuq_dequeue(queue, 0, &mbuf));
	EXPECT_EQ(1, number_in(mbuf));
	npuq_mbuf_free(mbuf);
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(lease, removing_a_queue_frees_what_was_returned)
{
	close_queue(queue_of_numbers(self->group, 3));
	kill_holder(self->group, 2);
	ASSERT_EQ(0, npuq_queue_remove(self->group, "q"));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(lease, the_third_death_sets_a_message_aside_with_a_record)
{
	struct npuq_queue *queue = queue_of_numbers(self->group, 2);
	struct npuq_failure failure;
	struct npuq_record *record;

	for (int i = 0; i < 3; i++)
		kill_holder(self->group, 1);
	EXPECT_EQ(1, stats_of(queue).failed);
	EXPECT_EQ(2, number_in(lease_one(queue)));
	failure = take_failure(self->group, 1);
	EXPECT_EQ(NPUQ_FAILURE_DEATH, failure.cause);
	EXPECT_EQ(3, failure.deliveries);
	EXPECT_EQ(uses_module(self->group) ? SIGKILL : 0, failure.signal);
	ASSERT_EQ(0, npuq_record_next(self->group, 0, &record));
	EXPECT_EQ(NPUQ_CAUSE_DEATH, record->cause);
	EXPECT_EQ(failure.pid, record->pid);
	EXPECT_HAS(record->note, "last delivery from queue q");
	ASSERT_EQ(1, record->tensor_count);
	EXPECT_EQ(NPUQ_EVIDENCE_EXACT, record->tensors[0].evidence);
	EXPECT_EQ(1, *(const uint64_t *)npuq_record_bytes(self->group, record->tensors[0].bytes));
	ASSERT_EQ(0, npuq_record_acknowledge(self->group, record));
	EXPECT_EQ(1, status_of(self->group).mbufs_in_use);
}

TEST_F(lease, the_module_sets_it_aside_with_nobody_to_ask)
{
	struct npuq_queue *failed = open_queue(self->group, "q.failed");
	struct npuq_mbuf *mbuf;

	if (!uses_module(self->group))
		SKIP(return, "only the module acts by itself");
	queue_of_numbers(self->group, 1);
	kill_child(start_holder(1, OPTS(npuq_lease_opts, .max_deliveries = 1)));
	/* This looks only at the mapping. */
	wait_until(!npuq_dequeue(failed, 0, &mbuf));
	EXPECT_EQ(1, number_in(mbuf));
}

TEST_F(lease, leaving_counts_as_a_delivery_and_giving_back_does_not)
{
	struct npuq_queue *queue = queue_of_numbers(self->group, 1);

	for (unsigned int i = 0; i < 5; i++)
		ASSERT_EQ(0, npuq_lease_give_back(queue, lease_one(queue)));
	for (unsigned int delivery = 1; delivery <= 3; delivery++) {
		EXPECT_EQ(delivery, npuq_lease_deliveries(lease_one(queue)));
		close_queue(queue);
		queue = open_queue(self->group, "q");
	}
	EXPECT_EQ(NPUQ_FAILURE_LEFT, take_failure(self->group, 1).cause);
}

TEST_F(lease, an_error_sets_it_aside_at_once_and_retry_brings_it_back)
{
	struct npuq_queue *queue = queue_of_numbers(self->group, 3);
	struct npuq_failure failure;
	struct npuq_mbuf *again;
	uint64_t moved;

	ASSERT_EQ(0, npuq_queue_retry(self->group, "q", UINT64_MAX, 0, &moved));
	EXPECT_EQ(0, moved);
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(0, npuq_lease_fail(queue, lease_one(queue), "not a picture"));
	failure = take_failure(self->group, 1);
	EXPECT_EQ(NPUQ_FAILURE_ERROR, failure.cause);
	EXPECT_STREQ("not a picture", failure.text);
	ASSERT_EQ(0, npuq_queue_retry(self->group, "q", 1, 0, &moved));
	EXPECT_EQ(1, moved);
	again = lease_one(queue);
	EXPECT_EQ(2, npuq_flow_transaction_id(again));
	EXPECT_EQ(1, npuq_lease_deliveries(again));
	EXPECT_EQ(-ENODATA, npuq_mbuf_failure(again, &failure));
	EXPECT_HAS(run_npuq("queue", "retry", "q").out, "1 message");
	EXPECT_EQ(3, number_in(lease_one(queue)));
	EXPECT_EQ(-ENOENT, npuq_queue_retry(self->group, "missing", 1, 0, &moved));
}

TEST_F(lease, failed_frames_never_take_the_workers_memory)
{
	struct npuq_group *group = create_group(0);
	struct npuq_queue *queue = open_queue(group, "q");
	struct npuq_queue_stats failed;

	for (int i = 0; i < 30; i++) {
		ASSERT_EQ(0, npuq_enqueue(queue, new_mbuf(group, FRAME_4K), 0));
		ASSERT_EQ(0, npuq_lease_fail(queue, lease_one(queue), "dark"));
	}
	failed = stats_of(open_queue(group, "q.failed"));
	EXPECT_GE(failed.length, 2);
	EXPECT_EQ(30, failed.length + failed.overwritten);
}

TEST_F(lease, a_failed_queue_that_does_not_drop_loses_nothing)
{
	struct npuq_queue *queue = queue_of_numbers(self->group, 3);
	uint64_t moved, total = 0;

	open_queue(self->group, "q.failed", .depth = 1);
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(0, npuq_lease_fail(queue, lease_one(queue), "no"));
	EXPECT_EQ(2, stats_of(queue).returned);
	while (!npuq_queue_retry(self->group, "q", UINT64_MAX, 0, &moved) && moved)
		total += moved;
	EXPECT_EQ(3, total);
	EXPECT_EQ(3, stats_of(queue).length);
}

TEST_F(lease, a_batch_waits_for_more_only_so_long)
{
	struct npuq_queue *queue = queue_of_numbers(self->group, 2);
	struct child late = fork_child();
	struct npuq_mbuf *batch[3];
	int64_t start;

	if (!late.pid) {
		struct npuq_group *group = join_group();

		wait_until(stats_of(open_queue(group, "q")).leased == 2);
		send_number(group, open_queue(group, "q"), 3);
		tell_and_stay(late, 0);
	}
	ASSERT_EQ(3, npuq_lease_batch(queue, 0, PATIENCE, batch, 3));
	EXPECT_EQ(3, number_in(batch[2]));
	send_number(self->group, queue, 4);
	start = now_ns();
	EXPECT_EQ(1, npuq_lease_batch(queue, 0, 20 * MS, batch, 3));
	EXPECT_GE(now_ns() - start, 20 * MS);
	EXPECT_EQ(-ETIMEDOUT, npuq_lease_batch(queue, MS, PATIENCE, batch, 3));
}

TEST_F(lease, a_deadline_fires_once_with_the_whole_batch)
{
	struct npuq_record *record;
	struct child holder;

	queue_of_numbers(self->group, 2);
	holder = fork_child();
	if (!holder.pid) {
		struct npuq_queue *queue = open_queue(join_group(), "q");
		struct npuq_mbuf *batch[2];

		must(npuq_lease_configure(queue, OPTS(npuq_lease_opts, .deadline_ns = 20 * MS)));
		require(npuq_lease_batch(queue, 0, 0, batch, 2) == 2);
		tell_and_stay(holder, 0);
	}
	ASSERT_EQ(0, npuq_record_next(self->group, PATIENCE, &record));
	EXPECT_EQ(NPUQ_CAUSE_DEADLINE, record->cause);
	EXPECT_EQ(2, record->tensor_count);
	ASSERT_EQ(0, npuq_record_acknowledge(self->group, record));
	EXPECT_EQ(-ETIMEDOUT, npuq_record_next(self->group, 100 * MS, &record));
}

TEST_F(lease, a_supervisor_finds_a_stopped_worker_overdue)
{
	struct child holder;
	uint32_t member;

	queue_of_numbers(self->group, 1);
	holder =
		start_holder(1, OPTS(npuq_lease_opts, .deadline_ns = 50 * MS, .max_deliveries = 1));
	member = hear(holder);
	stop_child(holder);
	EXPECT_EQ(NPUQ_FOREVER, npuq_worker_time_left(self->group, npuq_group_member(self->group)));
	wait_until(!npuq_worker_time_left(self->group, member));
	kill_child(holder);
	ASSERT_EQ(0, npuq_worker_report_exit(self->group, member, SIGKILL));
	EXPECT_EQ(NPUQ_FAILURE_DEADLINE, take_failure(self->group, 1).cause);
	EXPECT_GE(status_of(self->group).records_pending, 1);
}

TEST_F(lease, refuses_what_cannot_work)
{
	char name[NPUQ_QUEUE_NAME_SIZE] = "";
	struct npuq_queue *queue = open_queue(self->group, "q", .use = NPUQ_EXCLUSIVE_READER);
	struct npuq_mbuf *mbuf;

	EXPECT_EQ(-EPERM, npuq_lease(queue, 0, &mbuf));
	EXPECT_EQ(-EBUSY, npuq_lease(open_queue(self->group, "q"), 0, &mbuf));
	EXPECT_EQ(-EINVAL,
		  npuq_lease_configure(queue, OPTS(npuq_lease_opts, .max_deliveries = 256)));
	memset(name, 'n', 120);
	queue = open_queue(self->group, name);
	send_number(self->group, queue, 1);
	ASSERT_EQ(0, npuq_lease_fail(queue, lease_one(queue), NULL));
	EXPECT_EQ(1, stats_of(open_queue(self->group, textf("%s.failed", name))).length);
	name[120] = 'n';
	EXPECT_EQ(-ENAMETOOLONG, npuq_lease(open_queue(self->group, name), 0, &mbuf));
}

TEST_HARNESS_MAIN
