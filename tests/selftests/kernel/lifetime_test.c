// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: kernel
/* Rings, mappings, pins and the module itself, each ending while something is under way. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include <kselftest_harness.h>

#include "guest.h"
#include "queue/group_helpers.h"
#include "raw.h"
#include "scribble.h"
#include "tests/vm/test_driver.h"

#define PENDING 32

GROUP_FIXTURE(lifetime, MIB)

static void wait_for_members(struct npuq_group *group, uint64_t count)
{
	int64_t deadline = now_ns() + PATIENCE;

	while (count_members(group) != count) {
		require(now_ns() < deadline);
		sleep_ns(10 * MS);
	}
}

/* Leaves polls that never complete, and commands on the ring's workers. Only the ring has the files. */
static void start_pending_work(struct io_uring *ring, unsigned int flags)
{
	static struct npuq_ioc_mbuf mbufs[PENDING];
	static struct npuq_ioc_batch batches[PENDING];
	struct raw raw;
	int files[2];

	raw_open(&raw, getenv("NPUQ_GROUP"), false);
	files[0] = raw.fd;
	files[1] = must(raw_watch(&raw, NPUQ_EVENT_READABLE(raw_queue_open(&raw, "q", 0)), 0));
	must(io_uring_queue_init(2 * PENDING, ring, flags));
	must(io_uring_register_files(ring, files, 2));
	for (int i = 0; i < PENDING; i++) {
		struct io_uring_sqe *poll = io_uring_get_sqe(ring),
				    *command = io_uring_get_sqe(ring);

		io_uring_prep_poll_add(poll, 1, POLLIN);
		poll->flags = IOSQE_FIXED_FILE;
		mbufs[i].size = 4 * KIB;
		batches[i] = (struct npuq_ioc_batch){ (uintptr_t)&mbufs[i], 1, sizeof(*mbufs) };
		npuq_prep_uring_cmd(command, 0, NPUQ_IOCTL_MBUF_ALLOC, &batches[i]);
		command->flags = IOSQE_FIXED_FILE | IOSQE_ASYNC;
	}
	must(io_uring_submit(ring));
	close(files[1]);
	raw_close(&raw);
}

TEST_F(lifetime, a_ring_that_goes_with_work_pending_leaves_nothing)
{
	enum {
		CLOSED,
		KILLED,
		EXECUTED,
		ENDINGS
	};

	if (!has_uring_cmd())
		SKIP(return, "there is no uring_cmd");
	for (int round = 0; round < 2 * ENDINGS; round++) {
		struct child child = fork_child();

		if (!child.pid) {
			struct io_uring ring;

			start_pending_work(&ring, round < ENDINGS ? 0 : IORING_SETUP_SQPOLL);
			if (round % ENDINGS == CLOSED)
				io_uring_queue_exit(&ring);
			tell(child, 0);
			if (round % ENDINGS == KILLED)
				raise(SIGKILL);
			if (round % ENDINGS == EXECUTED)
				execlp("sleep", "sleep", "600", NULL);
			pause();
		}
		hear(child);
		wait_for_members(self->group, 1);
		EXPECT_TRUE(is_empty(self->group));
		kill_child(child);
	}
}

TEST_F(lifetime, a_mapping_and_a_watch_outlast_the_file_and_the_name)
{
	struct raw raw;
	int watch;

	raw_open(&raw, getenv("NPUQ_GROUP"), false);
	watch = must(raw_watch(&raw, NPUQ_EVENT_WRITABLE(raw_queue_open(&raw, "q", 0)), 0));
	close_group(self->group);
	ASSERT_EQ(0, npuq_group_remove(getenv("NPUQ_GROUP")));
	close(raw.fd);
	EXPECT_EQ(0, raw.memory[raw.map_size - 1]);
	munmap(raw.memory, raw.map_size);
	EXPECT_TRUE(polls_readable(watch, 0));
	close(watch);
}

static void ignore(int number)
{
}

TEST_F(lifetime, a_signal_does_not_interrupt_joining)
{
	const struct itimerval often = { { .tv_usec = 2000 }, { .tv_usec = 2000 } };
	struct child child = fork_child();

	if (!child.pid) {
		require(!sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL));
		require(!setitimer(ITIMER_REAL, &often, NULL));
		for (int i = 0; i < 100; i++) {
			struct raw raw;

			raw_open(&raw, getenv("NPUQ_GROUP"), false);
			must(raw_ioctl(&raw, NPUQ_IOCTL_GROUP_LEAVE, NULL));
		}
		_exit(0);
	}
	EXPECT_EQ(0, wait_child(child));
}

TEST_F(lifetime, a_pinned_page_outlasts_its_owner_and_its_group)
{
	int driver = open(TEST_DRIVER_DEVICE, O_RDWR | O_CLOEXEC);
	struct npuq_mbuf *successor;
	struct child child;

	ONLY_IN_A_GUEST();
	child = fork_child();
	if (!child.pid) {
		uint8_t *data = npuq_mbuf_data(new_mbuf(join_group(), 64 * KIB));

		*data = 42;
		tell_and_stay(child, ioctl(driver, TEST_DRIVER_PIN, data));
	}
	ASSERT_EQ(42, hear(child));
	kill_child(child);
	close_group(self->group);
	ASSERT_EQ(0, npuq_group_remove(getenv("NPUQ_GROUP")));

	/* Had the page been freed, this would very likely have it now. */
	successor = patterned_mbuf(create_group(4 * MIB), 4 * MIB, 1);
	EXPECT_EQ(42, ioctl(driver, TEST_DRIVER_UNPIN));
	EXPECT_TRUE(has_pattern(npuq_mbuf_data(successor), 4 * MIB, 1));
	close(driver);
}

static int unload(const char *module)
{
	return syscall(SYS_delete_module, module, O_NONBLOCK) ? -errno : 0;
}

static void load(const char *module)
{
	const char *path = textf("/guest/%s.ko", module);

	require(!run_program((const char *const[]){ "insmod", path, NULL }).status);
}

/* Reports that cannot be recorded, a message, an open operator and a timer that is running. */
static void leave_work_behind(void)
{
	struct npuq_group *group = join_group();
	int driver = open(TEST_DRIVER_DEVICE, O_RDWR | O_CLOEXEC);
	struct npuq_run *run;
	struct npuq_op op;

	send_number(group, open_queue(group, "q"), 1);
	must(npuq_run_open(group, NULL, OPTS(npuq_run_opts, .deadline_ns = 500 * MS), &run));
	must(npuq_op_begin(run, &(struct npuq_task){}, NULL, 0, &op));
	must(npuq_stream_register(group, 0, 0));
	give_lock_to_a_ghost(group);
	require(!ioctl(driver, TEST_DRIVER_FAULT, &(struct test_driver_fault){ .times = 8 }));
}

/* Earlier tests may have left some. */
static void remove_groups_but(const char *kept)
{
	const char *list = read_setting(GROUP_LIST);
	char name[NPUQ_GROUP_NAME_SIZE];

	require(kept);
	for (; sscanf(list, "%63s", name) == 1; list = strchr(list, '\n') + 1)
		if (strcmp(name, kept))
			npuq_group_remove(name);
}

/* An earlier test's ring may be a little slow to let go. */
static void wait_for_module_references(long count)
{
	int64_t deadline = now_ns() + PATIENCE;

	while (strtol(read_setting("/sys/module/npuq/refcnt"), NULL, 10) > count) {
		require(now_ns() < deadline);
		sleep_ns(10 * MS);
	}
}

TEST_F_TIMEOUT(lifetime, the_module_unloads_with_work_pending_but_not_under_a_group_or_watch, 120)
{
	const char *name = getenv("NPUQ_GROUP");
	struct child child;
	struct raw raw;
	int watch;

	ONLY_IN_A_GUEST();
	child = fork_child();
	if (!child.pid) {
		leave_work_behind();
		_exit(0);
	}
	ASSERT_EQ(0, wait_child(child));
	ASSERT_EQ(0, unload("npuq_test_driver"));
	ASSERT_EQ(0, unload("toy_npu"));
	close_group(self->group);
	remove_groups_but(name);
	wait_for_module_references(1);
	ASSERT_EQ(-EWOULDBLOCK, unload("npuq"));

	raw_open(&raw, name, false);
	watch = must(raw_watch(&raw, NPUQ_EVENT_RECORDS, 0));
	raw_close(&raw);
	ASSERT_EQ(0, npuq_group_remove(name));
	EXPECT_EQ(-EWOULDBLOCK, unload("npuq"));
	close(watch);
	wait_for_module_references(0);
	ASSERT_EQ(0, unload("npuq"));
	EXPECT_EQ(-1, access(NPUQ_DEVICE, F_OK));

	/* A timer that had survived would fire into nothing now. */
	sleep_ns(1100 * MS);
	load("npuq");
	load("npuq_test_driver");
	load("toy_npu");
	EXPECT_STREQ("", read_setting(GROUP_LIST));
}

TEST_HARNESS_MAIN
