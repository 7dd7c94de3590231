// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Stages as a container runtime starts them: other users, own namespaces and root, no io_uring. */
#include <fcntl.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <kselftest_harness.h>

#include "exception/trigger_helpers.h"

#define SENDER 60001
#define WORKER 60002
#define MESSAGES 300
#define NAMESPACES (CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWUTS)

FIXTURE(container)
{
	struct npuq_group *group;
	bool has_module;
};

FIXTURE_SETUP(container)
{
	NEED_REAL_KERNEL();
	setenv("NPUQ_GROUP", unique_group_name(), 1);
	must(npuq_group_open(NULL, OPTS(npuq_group_opts, .size = MIB, .mode = 0660), &self->group));
	self->has_module = uses_module(self->group);
}

FIXTURE_TEARDOWN(container)
{
	npuq_group_close(self->group);
	end_test();
}

static bool can_contain(void)
{
	struct child probe = fork_child();

	if (!probe.pid)
		_exit(unshare(NAMESPACES) || setuid(SENDER));
	return !wait_child(probe) && getenv("NPUQ_DIR");
}

#define NEED_CONTAINERS()   \
	if (!can_contain()) \
	SKIP(return, "needs $NPUQ_DIR, and root with the right to make namespaces")

/* Docker's default profile answers these with EPERM. Their numbers are the same everywhere. */
static void block_io_uring(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, SYS_io_uring_setup, 0, 2),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, SYS_io_uring_register, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { sizeof(code) / sizeof(*code), code };

	require(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
		!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
	require(syscall(SYS_io_uring_setup, 1, NULL) < 0 && errno == EPERM);
}

enum sharing {
	SHARE_NOTHING,
	SHARE_DEVICE,
	SHARE_FOLDER,
};

/* A root with nothing but /proc, /sys, Docker's /dev/shm, and what is shared. */
static void change_root(const char *root, enum sharing sharing)
{
	require(!mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) &&
		!mount("root", root, "tmpfs", 0, "mode=755") && !chdir(root));
	umask(022);
	require(!mkdir("proc", 0755) && !mount("proc", "proc", "proc", 0, NULL));
	require(!mkdir("sys", 0755) && !mount("/sys", "sys", NULL, MS_BIND | MS_REC, NULL));
	require(!mkdir("dev", 0755) && !mkdir("dev/shm", 0755) &&
		!mount("shm", "dev/shm", "tmpfs", 0, "size=64m,mode=1777"));
	if (sharing == SHARE_DEVICE)
		require(!mknod("dev/npuq", S_IFREG, 0) &&
			!mount(NPUQ_DEVICE, "dev/npuq", NULL, MS_BIND, NULL));
	if (sharing == SHARE_FOLDER) {
		const char *folder = getenv("NPUQ_DIR");

		require(folder && !chmod(folder, 01777));
		require(!mkdir("shared", 0755) && !mount(folder, "shared", NULL, MS_BIND, NULL));
		setenv("NPUQ_DIR", "/shared", 1);
	} else {
		unsetenv("NPUQ_DIR");
	}
	require(!chroot(".") && !chdir("/"));
}

/*
 * Like fork_child(), but the child is pid 1 of a container, and has our group id as its second. The
 * parent gets a process outside that ends as the container does; @init receives the container's pid.
 */
static struct child fork_container(uid_t user, enum sharing sharing, pid_t *init)
{
	const char *root = scratch_folder();
	struct child child = fork_child();
	gid_t shared = getegid();
	int status;
	pid_t pid;

	if (child.pid) {
		*init = hear(child);
		tell(child, 0);
		return child;
	}
	require(!unshare(NAMESPACES));
	pid = fork();
	if (pid) {
		tell(child, pid);
		require(waitpid(pid, &status, 0) == pid);
		_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
	}
	change_root(root, sharing);
	require(!setgroups(1, &shared) && !setgid(user) && !setuid(user) && getpid() == 1);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	block_io_uring();
	hear(child);
	return child;
}

static _Noreturn void send_and_check_replies(void)
{
	struct npuq_group *group = join_group();
	struct npuq_queue *requests = open_queue(group, "requests"),
			  *replies = open_queue(group, "replies");

	for (uint64_t number = 0; number < MESSAGES; number++) {
		send_number(group, requests, number);
		require(receive_number(replies) == 2 * number);
	}
	must(npuq_enqueue(requests, patterned_mbuf(group, TENSOR_SIZE, INPUT_PATTERN), PATIENCE));
	_exit(0);
}

static _Noreturn void reply_and_stay_in_operator(struct child self)
{
	struct npuq_group *group = join_group();
	struct npuq_queue *requests = open_queue(group, "requests"),
			  *replies = open_queue(group, "replies");
	struct npuq_operand input = { NPUQ_INPUT };
	struct npuq_op op;

	for (int i = 0; i < MESSAGES; i++)
		send_number(group, replies, 2 * receive_number(requests));
	must(npuq_dequeue(requests, PATIENCE, &input.mbuf));
	must(npuq_op_begin(open_conv_net(group, NULL), &(struct npuq_task){ .name = "conv" },
			   &input, 1, &op));
	tell_and_stay(self, 0);
}

TEST_F(container, two_users_exchange_messages_and_a_kill_is_collected_outside)
{
	enum sharing sharing = self->has_module ? SHARE_DEVICE : SHARE_FOLDER;
	struct child sender, worker;
	struct collected_dump got;
	pid_t init;

	NEED_CONTAINERS();
	sender = fork_container(SENDER, sharing, &init);
	if (!sender.pid)
		send_and_check_replies();
	worker = fork_container(WORKER, sharing, &init);
	if (!worker.pid)
		reply_and_stay_in_operator(worker);
	ASSERT_EQ(0, wait_child(sender));
	hear(worker);
	/* Both were pid 1, and the end of one must not pass for the other's. */
	EXPECT_EQ(0, status_of(self->group).records_pending);

	ASSERT_EQ(0, kill(init, SIGKILL));
	got = collect_dump(self->group);
	EXPECT_EQ(128 + SIGKILL, wait_child(worker));
	EXPECT_EQ(NPUQ_CAUSE_DEATH, got.record.cause);
	EXPECT_EQ(1, got.record.pid);
	EXPECT_EQ(MESSAGES + 1, got.record.op.transaction_id);
	EXPECT_STREQ("conv", got.op_name);
	EXPECT_TRUE(tensor_is(got.dump->tensors, NPUQ_DUMP_INTACT, INPUT_PATTERN));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(container, a_small_dev_shm_is_an_error_that_names_the_fixes)
{
	struct npuq_group *group;
	struct child stage;
	pid_t init;

	NEED_CONTAINERS();
	stage = fork_container(SENDER, SHARE_NOTHING, &init);
	if (!stage.pid) {
		setenv("NPUQ_BACKEND", "embedded", 1);
		require(npuq_group_open(NULL, NULL, &group) == -ENOSPC);
		require(strstr(npuq_last_error(), "/dev/shm") &&
			strstr(npuq_last_error(), "--size") &&
			strstr(npuq_last_error(), "NPUQ_DIR"));
		must(npuq_group_open(NULL, OPTS(npuq_group_opts, .size = 40 * MIB), &group));
		_exit(0);
	}
	EXPECT_EQ(0, wait_child(stage));
}

TEST_F(container, a_forgotten_device_is_an_error_that_names_the_fix)
{
	struct npuq_group *group;
	struct child stage;
	pid_t init;

	NEED_CONTAINERS();
	if (!self->has_module)
		SKIP(return, "needs the module");
	stage = fork_container(SENDER, SHARE_NOTHING, &init);
	if (!stage.pid) {
		unsetenv("NPUQ_BACKEND");
		require(npuq_group_open(NULL, NULL, &group) == -ENOENT);
		_exit(!strstr(npuq_last_error(), "--device /dev/npuq"));
	}
	EXPECT_EQ(0, wait_child(stage));
}

TEST_HARNESS_MAIN
