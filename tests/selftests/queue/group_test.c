// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Creating, joining and leaving groups, and what that does to a process. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/stat.h>

#include <kselftest_harness.h>

#include "queue/group_helpers.h"

#define MAX_MEMBERS 255

GROUP_FIXTURE(group, MIB)

#define try_open(name, ...) try_open_with(name, OPTS(npuq_group_opts, .size = MIB, __VA_ARGS__))

static int try_open_with(const char *name, const struct npuq_group_opts *opts)
{
	struct npuq_group *group = NULL;
	int ret = npuq_group_open(name, opts, &group);

	require(!ret == !!group);
	npuq_group_close(group);
	return ret;
}

TEST_F(group, is_created_if_missing_unless_a_flag_says_otherwise)
{
	const char *name = unique_group_name();

	EXPECT_EQ(-ENOENT, try_open(name, .flags = NPUQ_OPEN_EXISTING));
	EXPECT_HAS(npuq_last_error(), name);
	EXPECT_EQ(0, try_open(name));
	EXPECT_EQ(0, try_open(name, .flags = NPUQ_OPEN_EXISTING));
	EXPECT_EQ(-EEXIST, try_open(name, .flags = NPUQ_OPEN_NEW));
	EXPECT_EQ(0, npuq_group_remove(name));
	EXPECT_EQ(-ENOENT, npuq_group_remove(name));
}

TEST_F(group, null_options_give_256_mib_for_the_owner_alone)
{
	struct npuq_status status;
	struct npuq_group *group;

	ASSERT_EQ(0, npuq_group_open(unique_group_name(), NULL, &group));
	status = status_of(group);
	npuq_group_close(group);
	EXPECT_EQ(256 * MIB, status.size);
	EXPECT_EQ(256 * MIB / (4 * KIB), status.max_mbufs);
	EXPECT_EQ(0600, status.mode);
	EXPECT_EQ(geteuid(), status.uid);
	EXPECT_EQ(getegid(), status.gid);
}

TEST_F(group, settings_count_only_at_creation)
{
	struct npuq_group *group;

	ASSERT_EQ(0, npuq_group_open(NULL, OPTS(npuq_group_opts, .size = 2 * MIB, .mode = 0666),
				     &group));
	EXPECT_EQ(MIB, status_of(group).size);
	EXPECT_EQ(0600, status_of(group).mode);
	EXPECT_EQ(1024, status_of(group).max_mbufs);
	npuq_group_close(group);
}

TEST_F(group, names_are_checked)
{
	const char *wrong[] = { "", ".", "..", ".hidden", "a/b", "../up", "a b", "a@0", "\033[2J" };
	const char *longest = textf("%.63s", textf("%s%064d", unique_group_name(), 0));

	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
		EXPECT_EQ(-EINVAL, try_open(wrong[i]));
		EXPECT_EQ(NULL, strchr(npuq_last_error(), '\033'));
		EXPECT_EQ(-EINVAL, npuq_group_remove(wrong[i]));
	}
	EXPECT_EQ(-ENAMETOOLONG, try_open(textf("%sx", longest)));
	EXPECT_EQ(0, try_open(longest));
	EXPECT_EQ(0, npuq_group_remove(longest));
}

TEST_F(group, wrong_options_create_nothing)
{
	const char *name = unique_group_name();

	EXPECT_EQ(-EINVAL, try_open(name, .flags = NPUQ_OPEN_NEW | NPUQ_OPEN_EXISTING));
	EXPECT_EQ(-EINVAL, try_open(name, .flags = 1 << 2));
	EXPECT_EQ(-EINVAL, try_open(name, .mode = 0700));
	EXPECT_EQ(-EINVAL, try_open(name, .mode = 0400));
	EXPECT_EQ(-EINVAL, try_open(name, .max_mbufs = UINT32_MAX));
	EXPECT_EQ(-EINVAL, try_open_with(name, OPTS(npuq_group_opts, .size = UINT64_MAX)));
	EXPECT_EQ(-ENOENT, npuq_group_remove(name));
}

TEST_F(group, options_may_be_shorter_or_longer)
{
	struct {
		struct npuq_group_opts opts;
		uint64_t later;
	} longer = { { sizeof(longer) } };
	struct npuq_group_opts shorter = { offsetof(struct npuq_group_opts, mode), .mode = 0777 };

	EXPECT_EQ(0, try_open_with(NULL, &shorter));
	EXPECT_EQ(0, try_open_with(NULL, &longer.opts));
	longer.later = 1;
	EXPECT_EQ(-E2BIG, try_open_with(NULL, &longer.opts));
}

TEST_F(group, shortage_is_an_error_at_creation)
{
	const char *name = unique_group_name();
	struct rlimit limit, small = { MIB, RLIM_INFINITY };
	bool module = uses_module(self->group);
	int ret;

	/* Without the module, a limit on files stands in for a small /dev/shm. */
	getrlimit(RLIMIT_FSIZE, &limit);
	small.rlim_max = limit.rlim_max;
	signal(SIGXFSZ, SIG_IGN);
	ASSERT_EQ(0, setrlimit(RLIMIT_FSIZE, &small));
	ret = try_open_with(name, OPTS(npuq_group_opts, .size = MIB * MIB));
	setrlimit(RLIMIT_FSIZE, &limit);
	EXPECT_TRUE(module ? ret == -ENOMEM || ret == -EDQUOT : ret == -EFBIG);
	EXPECT_HAS(npuq_last_error(), name);
	EXPECT_EQ(-ENOENT, npuq_group_remove(name));
}

TEST_F(group, an_unknown_back_end_is_refused)
{
	const char *backend = status_of(self->group).backend;

	setenv("NPUQ_BACKEND", "kernal", 1);
	EXPECT_EQ(-EINVAL, try_open(NULL));
	EXPECT_HAS(npuq_last_error(), "NPUQ_BACKEND");
	setenv("NPUQ_BACKEND", backend, 1);
}

TEST_F(group, has_a_device_only_with_the_module)
{
	if (uses_module(self->group)) {
		EXPECT_LE(0, npuq_group_device_fd(self->group));
	} else {
		EXPECT_EQ(-EOPNOTSUPP, npuq_group_device_fd(self->group));
	}
}

TEST_F(group, messages_outlive_every_member)
{
	send_number(self->group, open_queue(self->group, "q"), 7);
	close_group(self->group);
	EXPECT_EQ(7, receive_number(open_queue(join_group(), "q")));
}

TEST_F(group, members_can_take_what_a_removed_group_has)
{
	struct npuq_group *second = join_group();

	send_number(self->group, open_queue(self->group, "q"), 7);
	ASSERT_EQ(0, npuq_group_remove(NULL));
	EXPECT_EQ(-ENOENT, try_open(NULL, .flags = NPUQ_OPEN_EXISTING));
	ASSERT_EQ(0, try_open(NULL, .flags = NPUQ_OPEN_NEW));
	EXPECT_EQ(0, status_of(join_group()).mbufs_in_use);
	EXPECT_EQ(7, receive_number(open_queue(second, "q")));
}

TEST_F(group, removal_leaves_no_file_once_the_last_member_has_gone)
{
	const char *folder = getenv("NPUQ_DIR");
	int before;

	if (uses_module(self->group) || !folder)
		SKIP(return, "needs the embedded back end, and $NPUQ_DIR");
	before = count_entries(folder);
	ASSERT_EQ(0, npuq_group_remove(NULL));
	close_group(self->group);
	EXPECT_EQ(before - 1, count_entries(folder));
}

static void do_nothing(int signal)
{
}

TEST_F(group, is_created_under_a_timer_signal)
{
	const char *name = unique_group_name();
	struct child child = fork_child();

	if (!child.pid) {
		sigaction(SIGALRM, &(struct sigaction){ .sa_handler = do_nothing }, NULL);
		setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 10000 }, { 0, 10000 } }, NULL);
		_exit(-try_open_with(name, OPTS(npuq_group_opts, .size = 128 * MIB)));
	}
	EXPECT_EQ(0, wait_child(child));
}

TEST_F(group, is_listed_until_it_is_removed)
{
	const char *name = textf("%s", getenv("NPUQ_GROUP"));
	struct npuq_group_entry *list, *entry;

	ASSERT_EQ(0, npuq_group_list(&list));
	for (entry = list; entry && strcmp(entry->name, name);)
		entry = entry->next;
	ASSERT_NE(NULL, entry);
	EXPECT_EQ(status_of(self->group).size, entry->size);
	EXPECT_LT(entry->size, entry->total_size);
	EXPECT_EQ(geteuid(), entry->uid);
	EXPECT_EQ(0600, entry->mode);
	npuq_group_list_free(list);
	EXPECT_HAS(run_npuq("group", "list").out, textf("  %s\n", name));
	EXPECT_HAS(run_npuq("group", "list", "--json").out, textf("\"%s\"", name));
	ASSERT_EQ(0, npuq_group_remove(name));
	EXPECT_EQ(NULL, strstr(run_npuq("group", "list").out, textf("  %s\n", name)));
}

TEST_F(group, processes_that_create_it_at_once_get_the_same)
{
	struct child children[4];
	struct npuq_group *group;

	setenv("NPUQ_GROUP", unique_group_name(), 1);
	for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
		children[i] = fork_child();
		if (children[i].pid)
			continue;
		hear(children[i]);
		must(npuq_group_open(NULL, OPTS(npuq_group_opts, .size = MIB), &group));
		send_number(group, open_queue(group, "q"), i);
		_exit(0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(children); i++)
		tell(children[i], 0);
	for (size_t i = 0; i < ARRAY_SIZE(children); i++)
		ASSERT_EQ(0, wait_child(children[i]));
	EXPECT_EQ(ARRAY_SIZE(children), stats_of(open_queue(join_group(), "q")).length);
}

TEST_F(group, leaving_frees_what_was_held_and_is_no_death)
{
	struct npuq_group *second = join_group();
	struct npuq_queue *queue = open_queue(second, "q");
	struct npuq_mbuf *mbuf = new_mbuf(second, MIB / 2);

	close_group(second);
	EXPECT_TRUE(is_empty(self->group));
	EXPECT_EQ(0, status_of(self->group).members_died);
	EXPECT_EQ(0, status_of(self->group).mbufs_lost);
	EXPECT_EQ(-EBADF, npuq_dequeue(queue, 0, &mbuf));
	EXPECT_EQ(-EBADF, npuq_queue_readable_fd(queue));
	join_group();
	EXPECT_EQ(-EBADF, npuq_mbuf_set_length(mbuf, 0));
	EXPECT_EQ(0, npuq_queue_remove(self->group, "q"));
}

TEST_F(group, member_ids_are_not_reused)
{
	struct npuq_group *second = join_group();
	uint32_t id = npuq_group_member(second);

	EXPECT_NE(npuq_group_member(self->group), id);
	close_group(second);
	EXPECT_NE(id, npuq_group_member(join_group()));
}

TEST_F_TIMEOUT(group, holds_255_members_and_observers_besides, 120)
{
	struct child children[MAX_MEMBERS / 2];

	/* Two to a process, since each member may keep a descriptor for every other. */
	for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
		children[i] = fork_child();
		if (!children[i].pid) {
			join_group();
			join_group();
			tell_and_stay(children[i], 0);
		}
		hear(children[i]);
	}
	EXPECT_EQ(-EUSERS, try_open(NULL));
	EXPECT_EQ(0, try_open(NULL, .flags = NPUQ_OPEN_OBSERVER));
	EXPECT_EQ(0, run_npuq("status").status);
	EXPECT_EQ(0, run_npuq("collect", "--once").status);
	EXPECT_EQ(0, run_npuq("top", "-n1", "-i10ms").status);
	kill_child(children[0]);
	EXPECT_EQ(0, try_open(NULL));
}

TEST_F(group, status_says_who_holds_what)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .depth = 5);
	struct npuq_group *second = join_group();
	struct npuq_member_status *member;
	struct npuq_status *status;

	send_number(self->group, queue, 1);
	new_mbuf(second, 100);
	new_mbuf(second, 200);
	ASSERT_EQ(0, npuq_group_status(self->group, &status));
	EXPECT_STREQ(getenv("NPUQ_GROUP") ?: "default", status->name);
	EXPECT_EQ(3, status->mbufs_in_use);
	EXPECT_EQ(64 + 128 + 256, status->bytes_in_use);
	EXPECT_STREQ("q", status->queues->name);
	EXPECT_EQ(1, status->queues->holds.mbufs);
	EXPECT_EQ(5, status->queues->stats.depth);
	EXPECT_EQ(NULL, status->queues->next);
	EXPECT_EQ(0, status->members->holds.mbufs);
	member = status->members->next;
	EXPECT_EQ(npuq_group_member(second), member->id);
	EXPECT_EQ(getpid(), member->pid);
	EXPECT_STREQ("group_test", member->comm);
	EXPECT_TRUE(member->alive);
	EXPECT_EQ(2, member->holds.mbufs);
	EXPECT_EQ(128 + 256, member->holds.bytes);
	EXPECT_EQ(NULL, member->next);
	npuq_status_free(status);
}

TEST_F(group, handles_inherited_across_fork_fail_and_damage_nothing)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .use = NPUQ_CONSUMER), *other;
	struct npuq_mbuf *mbuf = numbered_mbuf(self->group, 5), *out;
	struct npuq_status *status;
	struct npuq_run *run;
	struct child child;
	struct npuq_op op;

	send_number(self->group, queue, 4);
	npuq_mbuf_free(new_mbuf(self->group, 8));
	must(npuq_run_open(self->group, NULL, NULL, &run));
	must(npuq_op_begin(run, &(struct npuq_task){}, NULL, 0, &op));
	child = fork_child();
	if (!child.pid) {
		require(npuq_mbuf_alloc(self->group, 8, 0, &out) == -EBADF);
		require(npuq_enqueue(queue, mbuf, 0) == -EBADF);
		require(npuq_dequeue(queue, 0, &out) == -EBADF);
		require(npuq_queue_peek(queue, 0, &out, NULL) == -EBADF);
		require(npuq_queue_consume(queue, 1) == -EBADF);
		require(npuq_queue_open(self->group, "q", NULL, &other) == -EBADF);
		require(npuq_group_status(self->group, &status) == -EBADF);
		require(npuq_group_memory_fd(self->group) == -EBADF);
		require(npuq_trigger(self->group, NULL) == -EBADF);
		require(npuq_collect(self->group, NULL, 0, NULL) == -EBADF);
		require(npuq_op_end(&op) == -EBADF);
		require(npuq_op_begin(run, &(struct npuq_task){}, NULL, 0, &op) == -EBADF);
		require(npuq_mbuf_free_batch(&mbuf, 1) == -EBADF && !npuq_mbuf_data(mbuf));
		npuq_group_cancel(self->group);
		npuq_run_close(run);
		close_queue(queue);
		close_group(self->group);
		require(status_of(join_group()).mbufs_in_use == 2);
		_exit(0);
	}
	ASSERT_EQ(0, wait_child(child));
	EXPECT_EQ(0, npuq_op_end(&op));
	npuq_run_close(run);
	EXPECT_EQ(5, number_in(mbuf));
	EXPECT_EQ(1, stats_of(queue).consumers.members);
	EXPECT_EQ(4, receive_number(queue));
	EXPECT_EQ(-ETIMEDOUT, npuq_dequeue(queue, MS, &out));
}

static void use_everything(void)
{
	int threads = count_entries("/proc/self/task");
	struct npuq_group *group = join_group();
	struct npuq_queue *queue = open_queue(group, "q");
	struct npuq_mbuf *mbuf;
	struct npuq_run *run;

	must(npuq_queue_readable_fd(queue));
	must(npuq_record_fd(group));
	require(npuq_dequeue(queue, MS, &mbuf) == -ETIMEDOUT);
	mbuf = new_mbuf(group, 8);
	npuq_mbuf_free(mbuf);
	npuq_mbuf_free(mbuf);
	must(npuq_run_open(group, NULL, NULL, &run));
	must(npuq_trigger(group, NULL));
	must(npuq_collect(group, OPTS(npuq_collect_opts, .folder = scratch_folder()), MS, NULL));
	require(count_entries("/proc/self/task") == threads);
	npuq_run_close(run);

	/* Its header says that a deadline starts one, where the module does not keep it. */
	must(npuq_run_open(group, NULL, OPTS(npuq_run_opts, .deadline_ns = MS), &run));
	require(count_entries("/proc/self/task") == threads + !uses_module(group));
	npuq_run_close(run);
	close_queue(queue);
	close_group(group);
	wait_until(count_entries("/proc/self/task") == threads);
}

TEST_F(group, the_library_leaves_no_handler_thread_descriptor_or_output)
{
	struct sigaction before[NSIG] = {}, after = {};
	const char *output = scratch_path("output");
	struct child child;
	int descriptors;

	NEED_REAL_KERNEL();
	child = fork_child();
	if (!child.pid) {
		require(freopen(output, "w", stdout) && dup2(STDOUT_FILENO, STDERR_FILENO) >= 0);
		descriptors = count_entries("/proc/self/fd");
		for (int number = 1; number < NSIG; number++)
			sigaction(number, NULL, &before[number]);
		use_everything();
		for (int number = 1; number < NSIG; number++)
			require(sigaction(number, NULL, &after) ||
				after.sa_handler == before[number].sa_handler);
		require(count_entries("/proc/self/fd") == descriptors);
		_exit(fflush(stdout));
	}
	EXPECT_EQ(0, wait_child(child));
	EXPECT_STREQ("", text_of_file(output));
}

TEST_HARNESS_MAIN
