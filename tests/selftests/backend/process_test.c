// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* A membership follows the address space: not the pid, nor any one thread. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <sys/prctl.h>

#include <kselftest_harness.h>

#include "queue/group_helpers.h"

GROUP_FIXTURE(process, MIB)

/* Joins as the queue's only writer, with half of the group in its hands. */
static struct npuq_queue *join_and_hold(void)
{
	struct npuq_group *group = join_group();
	struct npuq_queue *queue = open_queue(group, "q", .use = NPUQ_EXCLUSIVE_WRITER);

	new_mbuf(group, MIB / 2);
	send_number(group, queue, 7);
	return queue;
}

/* Waits for all that the member held, and takes what it had sent. */
static bool is_cleaned_up(struct npuq_group *group)
{
	require(receive_number(open_queue(group, "q")) == 7);
	npuq_mbuf_free(new_mbuf(group, MIB));
	open_queue(group, "q", .use = NPUQ_EXCLUSIVE_WRITER);
	return status_of(group).members_died == 1 && is_empty(group);
}

static struct child start_sleep(bool as_member)
{
	struct child child = fork_child();
	char byte;

	if (child.pid) {
		/* The exec closes the other end. */
		require(!read(child.socket, &byte, 1));
		wait_until_asleep(child.pid);
		return child;
	}
	if (as_member)
		must(npuq_queue_writable_fd(join_and_hold()));
	execlp("sleep", "sleep", "100", NULL);
	abort();
}

TEST_F(process, exec_ends_the_membership_and_passes_no_descriptor_on)
{
	struct child member = start_sleep(true);

	EXPECT_TRUE(is_cleaned_up(self->group));
	EXPECT_EQ(count_descriptors(start_sleep(false).pid), count_descriptors(member.pid));
}

TEST_F(process, a_spawned_program_neither_ends_nor_prolongs_the_membership)
{
	struct child member = fork_child();
	pid_t spawned;

	if (!member.pid) {
		char *const arguments[] = { "sleep", "100", NULL };

		join_and_hold();
		require(!posix_spawnp(&spawned, "sleep", NULL, NULL, arguments, environ));
		tell_and_stay(member, spawned);
	}
	spawned = hear(member);
	wait_until_asleep(spawned);
	EXPECT_EQ(0, status_of(self->group).members_died);
	EXPECT_EQ(2, status_of(self->group).mbufs_in_use);
	kill_child(member);
	EXPECT_TRUE(is_cleaned_up(self->group));
	EXPECT_EQ(0, kill(spawned, SIGKILL));
}

static void *join_in_thread(void *unused)
{
	return join_and_hold();
}

TEST_F(process, the_membership_outlasts_the_thread_that_joined)
{
	struct child member = fork_child();
	pthread_t thread;

	if (!member.pid) {
		require(!pthread_create(&thread, NULL, join_in_thread, NULL));
		pthread_join(thread, NULL);
		tell_and_stay(member, 0);
	}
	hear(member);
	EXPECT_EQ(0, status_of(self->group).members_died);
	EXPECT_EQ(2, status_of(self->group).mbufs_in_use);
	kill_child(member);
	EXPECT_TRUE(is_cleaned_up(self->group));
}

/*
 * Like fork_child(), but what returns in the child's place is the first process of a new pid
 * namespace, which dies with the child. The test hears 0 if that is not allowed, and else 1.
 */
static struct child fork_into_pid_namespace(void)
{
	struct child child = fork_child();

	if (child.pid)
		return child;
	if (unshare(CLONE_NEWPID))
		tell_and_stay(child, 0);
	if (fork())
		for (;;)
			pause();
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	tell(child, 1);
	return child;
}

static struct child start_with_pid_1(size_t size)
{
	struct child child = fork_into_pid_namespace();
	struct npuq_group *group;
	struct npuq_mbuf *mbuf;

	if (child.pid)
		return child;
	group = join_group();
	mbuf = patterned_mbuf(group, size, 5);
	tell(child, getpid());
	hear(child);
	must(npuq_enqueue(open_queue(group, "q"), mbuf, 0));
	tell_and_stay(child, 0);
}

TEST_F(process, members_with_one_pid_in_two_namespaces_die_apart)
{
	struct child dying = start_with_pid_1(MIB / 2), living = start_with_pid_1(64);
	struct npuq_mbuf *mbuf;

	if (!hear(dying) || !hear(living))
		SKIP(return, "pid namespaces are not allowed here");
	ASSERT_EQ(1, hear(dying));
	ASSERT_EQ(1, hear(living));
	EXPECT_EQ(2, status_of(self->group).mbufs_in_use);
	kill_child(dying);
	npuq_mbuf_free(new_mbuf(self->group, MIB / 2 + 1));
	tell(living, 0);
	ASSERT_EQ(0, npuq_dequeue(open_queue(self->group, "q"), PATIENCE, &mbuf));
	EXPECT_TRUE(has_pattern(npuq_mbuf_data(mbuf), 64, 5));
	EXPECT_EQ(1, status_of(self->group).members_died);
}

/* Makes @pid the next in this process's own namespace. */
static bool choose_next_pid(pid_t pid)
{
	int fd = open("/proc/sys/kernel/ns_last_pid", O_WRONLY | O_CLOEXEC);

	return fd >= 0 && dprintf(fd, "%d", pid - 1) > 0 && !close(fd);
}

TEST_F(process, a_reused_pid_does_not_keep_a_dead_member_alive)
{
	struct child init = fork_into_pid_namespace(), member, heir;

	if (!init.pid) {
		member = fork_child();
		if (!member.pid) {
			join_and_hold();
			tell_and_stay(member, 0);
		}
		hear(member);
		kill_child(member);
		if (!choose_next_pid(member.pid))
			tell_and_stay(init, 0);
		heir = fork_child();
		if (!heir.pid)
			tell_and_stay(heir, 0);
		require(heir.pid == member.pid);
		tell(init, 1);
		tell_and_stay(init, is_cleaned_up(join_group()));
	}
	if (!hear(init))
		SKIP(return, "pid namespaces are not allowed here");
	if (!hear(init))
		SKIP(return, "the next pid cannot be chosen here");
	EXPECT_TRUE(hear(init));
}

TEST_HARNESS_MAIN
