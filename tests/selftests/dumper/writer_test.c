// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* The writer behind the operators: falling behind, running out, and doing without io_uring. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <kselftest_harness.h>

#include "dumper/dumper_helpers.h"

DUMPER_FIXTURE(backlog)

/* Step 0 of this run has a name too long for a file, so its writers wait for mapping.csv's lock. */
static struct npuq_run *open_with_writers_held(struct npuq_group *group, int *lock)
{
	const char *const names[] = { "a", textf("%0300d", 0), NULL };
	const struct npuq_dump_config *config = npuq_dump_get_override();
	const char *folder = textf("%s/0/net/0/0", config->root);

	npuq_dump_config_free(config);
	make_folders(folder);
	*lock = open(textf("%s/mapping.csv", folder), O_CREAT | O_RDWR | O_CLOEXEC, 0600);
	require(!flock(*lock, LOCK_EX));
	return open_model(group, "net", names, OPTS(npuq_run_opts, .deadline_ns = 500 * MS));
}

static void *dump_ten_times(void *run)
{
	for (int i = 0; i < 10; i++)
		dump_steps(run, 0, 0, 20 * KIB);
	return NULL;
}

TEST_F(backlog, by_default_an_operator_waits_and_that_is_no_hang)
{
	int64_t start = now_ns();
	struct npuq_record *record;
	struct npuq_op model;
	pthread_t thread;
	int lock;

	configure(EVERYTHING ", 'npuq_memory': '64K'");
	self->run = open_with_writers_held(self->group, &lock);
	must(npuq_op_begin(self->run, &(struct npuq_task){ .whole_model = true }, NULL, 0, &model));
	ASSERT_EQ(0, pthread_create(&thread, NULL, dump_ten_times, self->run));
	EXPECT_EQ(-ETIMEDOUT, npuq_record_next(self->group, 800 * MS, &record));
	EXPECT_EQ(EBUSY, pthread_tryjoin_np(thread, NULL));
	close(lock);
	pthread_join(thread, NULL);
	/* The model around them is overdue only by its own time. */
	ASSERT_EQ(0, npuq_record_next(self->group, PATIENCE, &record));
	EXPECT_LT(record->op.age_ns, now_ns() - start - 700 * MS);
	npuq_record_release(self->group, record);
	EXPECT_GT(flush_counters().waits, 0);
	EXPECT_EQ(0, flush_counters().dropped);
	EXPECT_EQ(10, count_right_dumps());
	EXPECT_EQ(NULL, only_file("out/*/dropped.*"));
}

static int waits_logged;

static void count_waits(enum npuq_log_level level, const char *message)
{
	waits_logged += !!strstr(message, "waiting for the dump disk");
}

TEST_F(backlog, the_log_and_status_blame_a_wait_on_the_disk)
{
	pthread_t thread;
	int lock;

	npuq_set_log(count_waits);
	configure(EVERYTHING ", 'npuq_memory': '64K'");
	self->run = open_with_writers_held(self->group, &lock);
	ASSERT_EQ(0, pthread_create(&thread, NULL, dump_ten_times, self->run));
	wait_until(strstr(run_npuq("status").out, "has waited for the dump disk"));
	close(lock);
	pthread_join(thread, NULL);
	dump_ten_times(self->run);
	EXPECT_EQ(1, waits_logged);
	EXPECT_EQ(NULL, strstr(run_npuq("status").out, "dump disk"));
}

TEST_F(backlog, a_dump_larger_than_the_memory_is_dropped_too)
{
	configure(ONLY_B ", 'npuq_memory': '64K', 'npuq_when_behind': 'drop'");
	self->run = open_net(self->group, NULL);
	dump_steps(self->run, 0, 0, 65 * KIB);
	dump_steps(self->run, 1, 1, 60 * KIB);
	EXPECT_EQ(1, flush_counters().dropped);
	EXPECT_STREQ("1:b", dumps_in("out"));
}

TEST_F(backlog, open_operators_do_not_take_more_than_the_memory_under_drop)
{
	static uint8_t buffer[40 * KIB];
	struct npuq_op ops[3];

	configure(EVERYTHING
		  ", 'dump_mode': 'input', 'npuq_memory': '64K', 'npuq_when_behind': 'drop'");
	self->run = open_net(self->group, NULL);
	for (uint32_t task = 0; task < 3; task++)
		ops[task] = begin_on(self->run, task, buffer, buffer, sizeof(buffer));
	for (uint32_t task = 0; task < 3; task++)
		ASSERT_EQ(0, npuq_op_end(&ops[task]));
	EXPECT_STREQ("0:a", dumps_in("out"));
}

TEST_F(backlog, dropping_is_counted_and_recorded_beside_the_dump)
{
	int lock;

	configure(EVERYTHING ", 'npuq_memory': '64K', 'npuq_when_behind': 'drop'");
	self->run = open_with_writers_held(self->group, &lock);
	dump_ten_times(self->run);
	close(lock);
	EXPECT_EQ(7, flush_counters().dropped);
	EXPECT_EQ(0, flush_counters().waits);
	EXPECT_EQ(3, count_right_dumps());
	EXPECT_HAS(contents_of(only_file("out/*/dropped.*.json")), "\"behind\": 7,");
}

TEST_F(backlog, a_budget_ends_the_dumping_and_says_so_without_a_flush)
{
	int64_t deadline = now_ns() + PATIENCE;

	configure(ONLY_B ", 'npuq_budget': '10K'");
	self->run = open_net(self->group, NULL);
	dump_steps(self->run, 0, 2, 4 * KIB);
	while (!only_file("out/*/dropped.*.json") && now_ns() < deadline)
		sleep_ns(MS);
	ASSERT_NE(NULL, only_file("out/*/dropped.*.json"));
	dump_steps(self->run, 3, 5, TENSOR_SIZE);
	EXPECT_STREQ("0:b 1:b", dumps_in("out"));
	EXPECT_STREQ(
		"{\"behind\": 0, \"over_budget\": 4, \"failed\": 0, \"first_step\": 2, \"last_step\": 5}\n",
		contents_of(only_file("out/*/dropped.*.json")));
}

struct lane {
	struct npuq_run *run;
	uint64_t seed;
};

static void *dump_random_sizes(void *argument)
{
	struct lane *lane = argument;

	for (uint64_t step = 0; step < 60; step++)
		dump_steps(lane->run, step, step,
			   TENSOR_SIZE + next_random(&lane->seed) % (KIB << step % 10));
	return NULL;
}

TEST_F(backlog, threads_dump_any_size_through_little_memory)
{
	struct lane lanes[3];
	pthread_t threads[3];

	configure(ONLY_B ", 'npuq_memory': '256K'");
	for (int i = 0; i < 3; i++) {
		lanes[i] = (struct lane){ open_net(self->group, NULL), i + 1 };
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, dump_random_sizes, &lanes[i]));
	}
	for (int i = 0; i < 3; i++) {
		pthread_join(threads[i], NULL);
		npuq_run_close(lanes[i].run);
	}
	EXPECT_EQ(180, flush_counters().written);
	EXPECT_EQ(180, count_right_dumps());
}

TEST_F(backlog, open_operators_that_hold_all_the_memory_do_not_wait_for_each_other)
{
	static uint8_t buffer[40 * KIB];
	struct npuq_op ops[3];

	configure(EVERYTHING ", 'dump_mode': 'input', 'npuq_memory': '64K'");
	self->run = open_net(self->group, NULL);
	for (uint32_t task = 0; task < 3; task++)
		ops[task] = begin_on(self->run, task, buffer, buffer, sizeof(buffer));
	for (uint32_t task = 0; task < 3; task++)
		ASSERT_EQ(0, npuq_op_end(&ops[task]));
	EXPECT_STREQ("0:a 0:b 0:c", dumps_in("out"));
}

static void install_filter(struct sock_filter *filter, unsigned short length)
{
	struct sock_fprog program = { length, filter };

	require(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	require(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

static void refuse_system_call(int number)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	install_filter(filter, ARRAY_SIZE(filter));
}

/* A write stops short at @size, and the process is killed as it goes on from there. */
static void die_once_a_file_reaches(rlim_t size)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pwritev, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[3])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, size, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	require(!setrlimit(RLIMIT_CORE, &(struct rlimit){}));
	require(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){ size, size }));
	install_filter(filter, ARRAY_SIZE(filter));
}

TEST_F(backlog, a_process_killed_in_the_middle_of_a_file_leaves_only_whole_dumps)
{
	struct child child;

	NEED_REAL_KERNEL();
	child = fork_child();
	if (!child.pid) {
		struct npuq_run *run = open_net(join_group(), NULL);

		configure(ONLY_B);
		die_once_a_file_reaches(8 * KIB);
		dump_steps(run, 0, 2, 4 * KIB);
		flush_counters();
		dump_steps(run, 3, 3, 16 * KIB);
		_exit(npuq_dump_flush(NULL));
	}
	EXPECT_EQ(128 + SIGSYS, wait_child(child));
	EXPECT_NE(NULL, only_file("out/*/0/net/0/3"));
	EXPECT_EQ(NULL, only_file("out/*/0/net/0/3/*"));
	EXPECT_EQ(3, count_right_dumps());
}

FIXTURE(blocked)
{
	struct npuq_run *run;
};

FIXTURE_VARIANT(blocked)
{
	int system_call;
};

FIXTURE_VARIANT_ADD(blocked, ring_setup){ SYS_io_uring_setup };
FIXTURE_VARIANT_ADD(blocked, ring_enter){ SYS_io_uring_enter };

FIXTURE_SETUP(blocked)
{
	NEED_REAL_KERNEL();
	start_without_settings();
	self->run = open_net(create_group(4 * MIB), NULL);
	refuse_system_call(variant->system_call);
}

FIXTURE_TEARDOWN(blocked)
{
	npuq_run_close(self->run);
	end_test();
}

TEST_F(blocked, dumps_are_written_without_io_uring)
{
	configure(ONLY_B);
	dump_steps(self->run, 0, 5, 300 * KIB);
	EXPECT_EQ(6, flush_counters().written);
	EXPECT_EQ(6, count_right_dumps());
}

TEST_F(backlog, large_dumps_go_through_io_uring)
{
	if (syscall(SYS_io_uring_setup, 0, NULL) < 0 && (errno == EPERM || errno == ENOSYS))
		SKIP(return, "io_uring is blocked here");
	refuse_system_call(SYS_pwritev);
	configure(ONLY_B);
	self->run = open_net(self->group, NULL);
	dump_steps(self->run, 0, 5, 300 * KIB);
	EXPECT_EQ(6, flush_counters().written);
	EXPECT_EQ(6, count_right_dumps());
}

TEST_F(backlog, exit_without_a_flush_loses_nothing)
{
	struct child child = fork_child();

	if (!child.pid) {
		struct npuq_run *run = open_net(join_group(), NULL);

		configure(ONLY_B);
		dump_steps(run, 0, 99, TENSOR_SIZE);
		npuq_run_close(run);
		exit(0);
	}
	EXPECT_EQ(0, wait_child(child));
	EXPECT_EQ(100, count_right_dumps());
}

TEST_F(backlog, a_worker_that_closes_its_group_may_skip_the_exit_handlers)
{
	struct child child = fork_child();

	if (!child.pid) {
		struct npuq_group *group = join_group();
		struct npuq_run *run = open_net(group, NULL);

		configure(ONLY_B);
		dump_steps(run, 0, 99, TENSOR_SIZE);
		npuq_run_close(run);
		npuq_group_close(group);
		_exit(0);
	}
	EXPECT_EQ(0, wait_child(child));
	EXPECT_EQ(100, count_right_dumps());
}

TEST_F(backlog, a_forked_child_gets_writers_of_its_own)
{
	struct child child;

	NEED_REAL_KERNEL();
	configure(ONLY_B);
	self->run = open_net(self->group, NULL);
	dump_steps(self->run, 0, 0, TENSOR_SIZE);
	EXPECT_EQ(1, flush_counters().written);
	child = fork_child();
	if (!child.pid) {
		npuq_run_close(self->run);
		dump_steps(open_net(join_group(), NULL), 1, 20, 100 * KIB);
		_exit(flush_counters().written != 20);
	}
	EXPECT_EQ(0, wait_child(child));
	EXPECT_EQ(21, count_right_dumps());
}

TEST_F(backlog, a_full_disk_is_reported_and_the_operators_go_on)
{
	struct npuq_dump_counters counters = { sizeof(counters) };

	if (!mount_small_disk("out", "size=256k"))
		SKIP(return, "cannot mount a file system");
	configure(ONLY_B);
	self->run = open_net(self->group, NULL);
	dump_steps(self->run, 0, 0, 200 * KIB);
	EXPECT_EQ(1, flush_counters().written);
	dump_steps(self->run, 1, 4, 100 * KIB);
	EXPECT_EQ(-ENOSPC, npuq_dump_flush(&counters));
	EXPECT_HAS(npuq_last_error(), "No space left");
	EXPECT_EQ(4, counters.failed);
	EXPECT_HAS(contents_of(only_file("out/*/dropped.*.json")), "\"failed\": 4,");
	EXPECT_STREQ(
		"",
		run_program((const char *const[]){ "find", "out", "-name", ".npuq*", NULL }).out);
	dump_steps(self->run, 5, 5, 4 * KIB);
	EXPECT_STREQ("0:b 5:b", dumps_in("out"));
	EXPECT_EQ(2, count_right_dumps());
}

TEST_F(backlog, on_a_full_disk_an_exception_record_stays_pending)
{
	struct npuq_trigger_tensor tensor = { { NPUQ_INPUT,
						patterned_mbuf(self->group, 300 * KIB, 1) } };

	if (!mount_small_disk("out", "size=256k"))
		SKIP(return, "cannot mount a file system");
	configure(TO_OUT "'dump_scene': 'aic_err_norm_dump'");
	ASSERT_EQ(0, npuq_trigger(self->group,
				  OPTS(npuq_trigger_opts, .tensors = &tensor, .tensor_count = 1)));
	EXPECT_EQ(-ENOSPC, npuq_dump_flush(NULL));
	EXPECT_HAS(npuq_last_error(), "No space left");
	EXPECT_EQ(1, status_of(self->group).records_pending);
	ASSERT_EQ(0, mount(NULL, "out", NULL, MS_REMOUNT, "size=1m"));
	EXPECT_TRUE(has_pattern(dump_at("out/extra-info/data-dump/0/*")->tensors->tensor.data,
				300 * KIB, 1));
	EXPECT_EQ(0, status_of(self->group).records_pending);
}

TEST_HARNESS_MAIN
