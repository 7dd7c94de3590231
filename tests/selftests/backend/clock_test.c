// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Members whose time namespaces set their clocks apart. */
#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <sys/wait.h>

#include <kselftest_harness.h>

#include "queue/group_helpers.h"

#define HOUR (3600000 * MS)

GROUP_FIXTURE(clock, MIB);

static bool write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);

	return fd >= 0 && write(fd, text, strlen(text)) > 0 && !close(fd);
}

static bool set_childrens_clock(void)
{
	const char *uid_map = textf("%u %u 1", geteuid(), geteuid());

	if (geteuid() && (unshare(CLONE_NEWUSER) || !write_file("/proc/self/uid_map", uid_map)))
		return false;
	return !unshare(CLONE_NEWTIME) &&
	       write_file("/proc/self/timens_offsets", "monotonic 86400 0");
}

/* As fork_child(), with a clock that is a day ahead. The pid is -1 if the system forbids that. */
static struct child fork_ahead(void)
{
	struct child child = fork_child(), inner;

	if (child.pid)
		return hear(child) ? child : (struct child){ -1 };
	if (!set_childrens_clock())
		tell_and_stay(child, false);
	tell(child, true);
	inner = fork_child();
	if (inner.pid)
		_exit(wait_child(inner));
	return child;
}

#define NEED_NAMESPACE(child) \
	if ((child).pid < 0)  \
	SKIP(return, "needs time namespaces")

static void begin_operator(struct npuq_group *group, int64_t deadline_ns)
{
	struct npuq_run *run;
	struct npuq_op op;

	must(npuq_run_open(group, NULL, OPTS(npuq_run_opts, .deadline_ns = deadline_ns), &run));
	must(npuq_op_begin(run, &(struct npuq_task){}, NULL, 0, &op));
}

TEST_F(clock, a_deadline_fires_for_a_worker_that_is_ahead)
{
	struct child worker = fork_ahead();
	struct npuq_record *record;

	NEED_NAMESPACE(worker);
	if (!worker.pid) {
		begin_operator(join_group(), 20 * MS);
		tell_and_stay(worker, 0);
	}
	ASSERT_EQ(0, npuq_record_next(self->group, PATIENCE, &record));
	EXPECT_EQ(NPUQ_CAUSE_DEADLINE, record->cause);
	EXPECT_LT(0, record->op.age_ns);
	npuq_record_acknowledge(self->group, record);
}

TEST_F(clock, a_collector_that_is_ahead_keeps_a_deadline)
{
	struct child collector = fork_ahead();
	struct npuq_record *record;

	NEED_NAMESPACE(collector);
	if (!collector.pid) {
		must(npuq_record_next(join_group(), PATIENCE, &record));
		_exit(record->op.age_ns < 100 * MS || record->op.age_ns > HOUR);
	}
	begin_operator(self->group, 200 * MS);
	EXPECT_EQ(0, wait_child(collector));
}

TEST_F(clock, a_consumer_that_is_ahead_drops_no_fresh_message)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .max_age_ns = HOUR);
	struct child consumer;

	send_number(self->group, queue, 1);
	send_number(self->group, queue, 2);
	consumer = fork_ahead();
	NEED_NAMESPACE(consumer);
	if (!consumer.pid)
		_exit(receive_number(open_queue(join_group(), "q")));
	EXPECT_EQ(1, wait_child(consumer));
}

TEST_HARNESS_MAIN
