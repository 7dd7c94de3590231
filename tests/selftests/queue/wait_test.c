// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Every kind of wait: how it ends, what it costs, and the descriptor beneath it. */
#include <liburing.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include <kselftest_harness.h>

#include "queue/group_helpers.h"

enum kind {
	FOR_MESSAGE,
	FOR_ROOM,
	FOR_MEMORY,
	FOR_RECORD,
};

/* One member's handles. */
struct party {
	enum kind kind;
	struct npuq_group *group;
	struct npuq_queue *queue;
};

static struct party join_party(enum kind kind)
{
	struct npuq_group *group = join_group();

	return (struct party){ kind, group, open_queue(group, "q", .depth = 1) };
}

/* Makes the call that waits. Its success uses up what it was waiting for. */
static int attempt(struct party *party, int64_t timeout_ns)
{
	struct npuq_record *record;
	struct npuq_mbuf *mbuf;
	int ret;

	switch (party->kind) {
	case FOR_MESSAGE:
		return npuq_dequeue(party->queue, timeout_ns, &mbuf);
	case FOR_ROOM:
		mbuf = new_mbuf(party->group, 8);
		ret = npuq_enqueue(party->queue, mbuf, timeout_ns);
		npuq_mbuf_free(ret ? mbuf : NULL);
		return ret;
	case FOR_MEMORY:
		ret = npuq_mbuf_alloc(party->group, MIB, timeout_ns, &mbuf);
		if (ret)
			return ret;
		return npuq_enqueue(party->queue, mbuf, 0);
	default:
		ret = npuq_record_next(party->group, timeout_ns, &record);
		if (ret)
			return ret;
		return npuq_record_acknowledge(party->group, record);
	}
}

/* Lets one attempt succeed. */
static void satisfy(struct party *party)
{
	if (party->kind == FOR_MESSAGE)
		send_number(party->group, party->queue, 0);
	else if (party->kind == FOR_RECORD)
		must(npuq_trigger(party->group, NULL));
	else
		receive_number(party->queue);
}

static int descriptor(struct party *party)
{
	switch (party->kind) {
	case FOR_MESSAGE:
		return npuq_queue_readable_fd(party->queue);
	case FOR_ROOM:
		return npuq_queue_writable_fd(party->queue);
	case FOR_MEMORY:
		return npuq_group_memory_fd(party->group);
	default:
		return npuq_record_fd(party->group);
	}
}

FIXTURE(waiting)
{
	struct party waiter;
	struct party other;
};

FIXTURE_VARIANT(waiting)
{
	enum kind kind;
};

FIXTURE_VARIANT_ADD(waiting, for_a_message){ FOR_MESSAGE };
FIXTURE_VARIANT_ADD(waiting, for_room){ FOR_ROOM };
FIXTURE_VARIANT_ADD(waiting, for_memory){ FOR_MEMORY };
FIXTURE_VARIANT_ADD(waiting, for_a_record){ FOR_RECORD };

FIXTURE_SETUP(waiting)
{
	close_group(create_group(MIB));
	self->waiter = join_party(variant->kind);
	self->other = join_party(variant->kind);
	if (variant->kind == FOR_ROOM || variant->kind == FOR_MEMORY)
		must(attempt(&self->other, 0));
}

FIXTURE_TEARDOWN(waiting)
{
	end_test();
}

static struct npuq_group *group_to_cancel;

static void on_signal(int number)
{
	if (number == SIGUSR2)
		npuq_group_cancel(group_to_cancel);
}

/* Returns once the child sleeps. It tells the errno of each attempt, and ends at a failure. */
static struct child start_sleeper(enum kind kind)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
	struct child child = fork_child();
	struct party party;
	int ret;

	if (child.pid) {
		hear(child);
		wait_until_asleep(child.pid);
		return child;
	}
	party = join_party(kind);
	group_to_cancel = party.group;
	sigaction(SIGUSR1, &action, NULL);
	sigaction(SIGUSR2, &action, NULL);
	for (ret = 0; !ret; ret = attempt(&party, NPUQ_FOREVER))
		tell(child, 0);
	tell(child, -ret);
	tell_and_stay(child, -attempt(&party, MS));
}

TEST_F(waiting, ends_at_the_timeout_and_no_sooner)
{
	int64_t started = now_ns();

	EXPECT_EQ(-EAGAIN, attempt(&self->waiter, 0));
	EXPECT_EQ(-ETIMEDOUT, attempt(&self->waiter, 1));
	EXPECT_EQ(-ETIMEDOUT, attempt(&self->waiter, 30 * MS));
	EXPECT_LE(30 * MS, now_ns() - started);
}

TEST_F(waiting, is_woken_by_another_process_every_time)
{
	struct child child = start_sleeper(variant->kind);
	uint64_t seed = 1;

	for (int i = 0; i < 200; i++) {
		satisfy(&self->other);
		ASSERT_EQ(0, hear(child));
		/* Around the moment at which spinning turns to sleep. */
		for (int64_t until = now_ns() + next_random(&seed) % 60000; now_ns() < until;)
			;
	}
}

TEST_F(waiting, ends_at_a_signal_handler)
{
	struct child child = start_sleeper(variant->kind);

	kill(child.pid, SIGUSR1);
	EXPECT_EQ(EINTR, hear(child));
	EXPECT_EQ(ETIMEDOUT, hear(child));
}

TEST_F(waiting, stays_cancelled_after_a_handler_cancels)
{
	struct child child = start_sleeper(variant->kind);

	kill(child.pid, SIGUSR2);
	EXPECT_EQ(ECANCELED, hear(child));
	EXPECT_EQ(ECANCELED, hear(child));
}

TEST_F(waiting, goes_on_after_a_stop)
{
	struct child child = start_sleeper(variant->kind);

	stop_child(child);
	resume_child(child);
	satisfy(&self->other);
	EXPECT_EQ(0, hear(child));
}

static void *wait_for_ever(void *party)
{
	return (void *)(intptr_t)attempt(party, NPUQ_FOREVER);
}

TEST_F(waiting, is_cancelled_in_every_thread)
{
	pthread_t threads[3];
	void *result;

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, wait_for_ever, &self->waiter));
	sleep_ns(20 * MS);
	npuq_group_cancel(self->waiter.group);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		pthread_join(threads[i], &result);
		EXPECT_EQ(-ECANCELED, (intptr_t)result);
	}
	EXPECT_EQ(-ETIMEDOUT, attempt(&self->other, MS));
	satisfy(&self->other);
	EXPECT_EQ(0, attempt(&self->waiter, 0));
}

TEST_F(waiting, sleeps_once_while_nothing_happens)
{
	struct rusage before, after;

	EXPECT_EQ(-ETIMEDOUT, attempt(&self->waiter, 10 * MS));
	getrusage(RUSAGE_THREAD, &before);
	EXPECT_EQ(-ETIMEDOUT, attempt(&self->waiter, 200 * MS));
	getrusage(RUSAGE_THREAD, &after);
	EXPECT_LE(1, after.ru_nvcsw - before.ru_nvcsw);
	EXPECT_GE(3, after.ru_nvcsw - before.ru_nvcsw);
}

TEST_F(waiting, has_a_descriptor_for_poll)
{
	int fd = must(descriptor(&self->waiter));

	EXPECT_EQ(fd, descriptor(&self->waiter));
	for (int i = 0; i < 3; i++) {
		ASSERT_EQ(-EAGAIN, attempt(&self->waiter, 0));
		EXPECT_FALSE(polls_readable(fd, 0));
		satisfy(&self->other);
		ASSERT_TRUE(polls_readable(fd, PATIENCE_MS));
		EXPECT_TRUE(polls_readable(fd, 0));
		ASSERT_EQ(0, attempt(&self->waiter, 0));
	}
}

TEST_F(waiting, has_a_descriptor_that_knows_what_came_before_it)
{
	satisfy(&self->other);
	EXPECT_TRUE(polls_readable(descriptor(&self->waiter), 0));
}

TEST_F(waiting, has_a_descriptor_for_edge_triggered_epoll)
{
	struct epoll_event event = { EPOLLIN | EPOLLET };
	int epoll = epoll_create1(EPOLL_CLOEXEC);

	ASSERT_EQ(0, epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor(&self->waiter), &event));
	for (int i = 0; i < 3; i++) {
		ASSERT_EQ(-EAGAIN, attempt(&self->waiter, 0));
		EXPECT_EQ(0, epoll_wait(epoll, &event, 1, 0));
		satisfy(&self->other);
		ASSERT_EQ(1, epoll_wait(epoll, &event, 1, PATIENCE_MS));
		ASSERT_EQ(0, attempt(&self->waiter, 0));
	}
}

TEST_F(waiting, has_a_descriptor_for_the_callers_own_ring)
{
	struct io_uring_cqe *cqe;
	struct io_uring ring;
	int fd = descriptor(&self->waiter);

	if (io_uring_queue_init(4, &ring, 0))
		SKIP(return, "io_uring is not allowed here");
	for (int i = 0; i < 3; i++) {
		ASSERT_EQ(-EAGAIN, attempt(&self->waiter, 0));
		io_uring_prep_poll_add(io_uring_get_sqe(&ring), fd, POLLIN);
		ASSERT_EQ(1, io_uring_submit(&ring));
		EXPECT_EQ(0, io_uring_cq_ready(&ring));
		satisfy(&self->other);
		ASSERT_EQ(0, io_uring_wait_cqe(&ring, &cqe));
		EXPECT_EQ(POLLIN, cqe->res & (POLLIN | POLLERR));
		io_uring_cqe_seen(&ring, cqe);
		ASSERT_EQ(0, attempt(&self->waiter, 0));
	}
	io_uring_queue_exit(&ring);
}

GROUP_FIXTURE(death, MIB)

/* A producer that holds the whole group, and has forked a child that outlives it. */
static struct child start_forking_holder(void)
{
	struct child child = fork_child();
	struct npuq_group *group;
	char byte;

	if (child.pid) {
		hear(child);
		return child;
	}
	group = join_group();
	open_queue(group, "q", .use = NPUQ_PRODUCER);
	new_mbuf(group, MIB);
	/* It lasts until the test's end of the socket closes. */
	if (!fork()) {
		tell(child, 0);
		_exit(read(child.socket, &byte, 1));
	}
	for (;;)
		pause();
}

/* Kills @victim once this process sleeps. */
static void kill_later(struct child victim)
{
	if (fork_child().pid)
		return;
	wait_until_asleep(getppid());
	_exit(kill(victim.pid, SIGKILL));
}

TEST_F(death, frees_memory_for_a_sleeper_though_a_forked_child_lives_on)
{
	struct npuq_mbuf *mbuf;

	kill_later(start_forking_holder());
	ASSERT_EQ(0, npuq_mbuf_alloc(self->group, MIB, PATIENCE, &mbuf));
	EXPECT_EQ(1, status_of(self->group).members_died);
	EXPECT_EQ(1, status_of(self->group).mbufs_lost);
}

TEST_F(death, frees_memory_for_a_call_that_does_not_wait)
{
	struct npuq_mbuf *mbuf;

	kill_child(start_forking_holder());
	EXPECT_EQ(0, npuq_mbuf_alloc(self->group, MIB, 0, &mbuf));
}

TEST_F(death, hangs_up_on_a_sleeper)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .use = NPUQ_HANGUP);
	struct npuq_mbuf *mbuf;

	kill_later(start_forking_holder());
	EXPECT_EQ(-EPIPE, npuq_dequeue(queue, PATIENCE, &mbuf));
	EXPECT_EQ(1, stats_of(queue).producers.deaths);
}

TEST_F(death, hangs_up_through_the_descriptor)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .use = NPUQ_HANGUP);
	int fd = npuq_queue_readable_fd(queue);
	struct child child = start_forking_holder();
	struct npuq_mbuf *mbuf;

	ASSERT_EQ(-EAGAIN, npuq_dequeue(queue, 0, &mbuf));
	EXPECT_FALSE(polls_readable(fd, 0));
	kill_child(child);
	EXPECT_TRUE(polls_readable(fd, PATIENCE_MS));
	EXPECT_EQ(-EPIPE, npuq_dequeue(queue, 0, &mbuf));
}

TEST_F(death, is_handled_even_with_no_survivor)
{
	close_group(self->group);
	kill_child(start_forking_holder());
	EXPECT_TRUE(is_empty(join_group()));
}

/* Takes the group away under a sleeper, and under a descriptor. */
static void expect_removal_to_end_waits(struct __test_metadata *_metadata, struct party *party,
					const char *deleted)
{
	struct child sleeper = start_sleeper(party->kind);
	int fd = must(descriptor(party));

	ASSERT_EQ(-EAGAIN, attempt(party, 0));
	if (deleted)
		delete_group_files(getenv("NPUQ_GROUP"), deleted);
	else
		must(npuq_group_remove(NULL));
	EXPECT_EQ(EIDRM, hear(sleeper));
	EXPECT_TRUE(polls_readable(fd, PATIENCE_MS));
	EXPECT_EQ(-EIDRM, attempt(party, 0));
	EXPECT_HAS(npuq_last_error(), "was removed");
	EXPECT_TRUE(polls_readable(fd, PATIENCE_MS));
	EXPECT_EQ(-EIDRM, attempt(party, NPUQ_FOREVER));
}

TEST_F(waiting, ends_when_the_group_is_removed)
{
	expect_removal_to_end_waits(_metadata, &self->waiter, NULL);
}

TEST_F(waiting, ends_when_the_groups_files_are_deleted)
{
	if (uses_module(self->waiter.group) || !getenv("NPUQ_DIR"))
		SKIP(return, "needs the embedded back end, and $NPUQ_DIR");
	expect_removal_to_end_waits(_metadata, &self->waiter, "");
}

TEST_HARNESS_MAIN
