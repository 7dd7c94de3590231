// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: kernel
/* What a member who means harm can make the kernel, or another user, pay. */
#include <sched.h>
#include <sys/sysinfo.h>

#include <kselftest_harness.h>

#include "guest.h"
#include "queue/group_helpers.h"
#include "raw.h"
#include "scribble.h"

#define USER 60001
#define FIRST_SUBORDINATE 100000
#define MAX_STREAMS 65536

GROUP_FIXTURE(cost, MIB)

/* The library's member, without the library. */
static struct raw raw_of(struct npuq_group *group)
{
	return (struct raw){ .fd = npuq_group_device_fd(group) };
}

/* Unbounded, each of these calls would take hours. */
TEST_F(cost, calls_on_an_endless_ring_come_back)
{
	struct npuq_ioc_mbuf mbuf = { .size = 1 };
	struct raw raw = raw_of(self->group);

	open_queue(self->group, "q", .depth = 64, .policy = NPUQ_QUEUE_OVERWRITE, .max_age_ns = 1);
	make_ring_endless(self->group, 0);
	ASSERT_EQ(1, raw_batch(&raw, NPUQ_IOCTL_MBUF_ALLOC, 0, &mbuf, 1));
	EXPECT_EQ(-ENOSPC, raw_batch(&raw, NPUQ_IOCTL_ENQUEUE, 0, &mbuf, 1));
	EXPECT_EQ(-ENODATA, raw_batch(&raw, NPUQ_IOCTL_DEQUEUE, 0, &mbuf, 1));
}

TEST_F_TIMEOUT(cost, a_death_with_every_operator_open_is_cleaned_up_within_a_budget, 300)
{
	const uint64_t open = NPUQ_MAX_RECORDS + 32 * 1024;
	struct npuq_group *group = create_group(16 * MIB);
	struct child child = fork_child();
	struct npuq_status status;

	if (!child.pid) {
		struct npuq_run *run;

		group = join_group();
		must(npuq_run_open(group, NULL, OPTS(npuq_run_opts, .max_open = 1024), &run));
		multiply_first_run(group);
		claim_every_mbuf(group);
		_exit(0);
	}
	ASSERT_EQ(0, wait_child(child));
	status = status_of(group);
	EXPECT_EQ(1, status.members_died);
	EXPECT_EQ(NPUQ_MAX_RECORDS, status.records_pending);
	EXPECT_GT(open, status.records_dropped);
}

static bool timer_runs(void)
{
	fclose(fopen(TRACING "trace", "we"));
	write_setting(TRACING "events/workqueue/workqueue_execute_start/enable", "1");
	sleep_ns(300 * MS);
	write_setting(TRACING "events/workqueue/workqueue_execute_start/enable", "0");
	return strstr(read_setting(TRACING "trace"), "service_on_time");
}

TEST_F(cost, a_group_without_members_stops_its_timer)
{
	int64_t deadline = now_ns() + PATIENCE;
	struct child child;

	ONLY_IN_A_GUEST();
	close_group(self->group);
	child = fork_child();
	if (!child.pid) {
		struct npuq_group *group = join_group();
		struct npuq_run *run;

		must(npuq_run_open(group, NULL, OPTS(npuq_run_opts, .deadline_ns = MS), &run));
		give_first_run_to_a_ghost(group);
		tell_and_stay(child, 0);
	}
	hear(child);
	while (!timer_runs())
		ASSERT_LT(now_ns(), deadline);
	kill_child(child);
	while (timer_runs())
		ASSERT_LT(now_ns(), deadline);
}

static uint64_t free_bytes(void)
{
	struct sysinfo info;

	require(!sysinfo(&info));
	return (uint64_t)info.freeram * info.mem_unit;
}

TEST_F(cost, a_slow_creator_keeps_nobody_else_waiting)
{
	const char *large = unique_group_name();
	cpu_set_t one_cpu = { { 1 } };
	struct npuq_group *group;
	struct child child;
	uint64_t before;

	ONLY_IN_A_GUEST();
	ASSERT_EQ(0, sched_setaffinity(0, sizeof(one_cpu), &one_cpu));
	before = free_bytes();
	child = fork_child();
	if (!child.pid) {
		require(!sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){}));
		_exit(-create_and_leave(large, 512 * MIB));
	}
	while (free_bytes() + 32 * MIB > before)
		sleep_ns(MS);
	EXPECT_EQ(0, create_and_leave(unique_group_name(), MIB));
	/* It had not finished, and its group goes with it. */
	kill_child(child);
	EXPECT_EQ(-ENOENT,
		  npuq_group_open(large, OPTS(npuq_group_opts, .flags = NPUQ_OPEN_EXISTING),
				  &group));
}

TEST_F(cost, subordinate_ids_share_their_users_limit)
{
	const char *first = unique_group_name(), *second = unique_group_name();
	struct child child;

	ONLY_IN_A_GUEST();
	write_setting(PARAMETERS "max_groups_per_user", "1");
	child = fork_child();
	if (!child.pid) {
		require(!setgid(USER) && !setuid(USER) && !create_and_leave(first, MIB));
		require(!unshare(CLONE_NEWUSER));
		tell(child, 0);
		hear(child);
		require(!setuid(1));
		_exit(-create_and_leave(second, MIB));
	}
	hear(child);
	write_setting(textf("/proc/%d/uid_map", child.pid), textf("1 %d 1", FIRST_SUBORDINATE));
	tell(child, 0);
	EXPECT_EQ(EDQUOT, wait_child(child));
	write_setting(PARAMETERS "max_groups_per_user", "64");
}

TEST_F(cost, a_file_that_has_left_its_group_keeps_little_memory)
{
	const size_t files = 64;
	struct child child;

	ONLY_IN_A_GUEST();
	make_cgroup();
	child = fork_child();
	if (!child.pid) {
		write_setting(CGROUP "cgroup.procs", "0");
		for (size_t i = 0; i < files; i++) {
			struct raw raw;

			raw_open(&raw, getenv("NPUQ_GROUP"), false);
			must(raw_ioctl(&raw, NPUQ_IOCTL_GROUP_LEAVE, NULL));
		}
		tell_and_stay(child, 0);
	}
	hear(child);
	EXPECT_GT(files * 32 * KIB, bytes_in_cgroup());
	kill_child(child);
	rmdir(CGROUP);
}

TEST_F_TIMEOUT(cost, a_groups_members_share_a_limit_on_streams, 300)
{
	struct npuq_group *other = join_group();

	ONLY_IN_A_GUEST();
	for (uint32_t stream = 0; stream < MAX_STREAMS; stream++)
		ASSERT_EQ(0, npuq_stream_register(other, 0, stream));
	EXPECT_EQ(-EDQUOT, npuq_stream_register(self->group, 1, 0));
	EXPECT_EQ(0, npuq_stream_register(create_group(MIB), 1, 0));
	close_group(other);
	EXPECT_EQ(0, npuq_stream_register(self->group, 0, 0));
}

TEST_HARNESS_MAIN
