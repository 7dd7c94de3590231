// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Dumps that outlive their process, and file systems that lack a call or room. */
#include <fcntl.h>
#include <grp.h>
#include <stdarg.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <kselftest_harness.h>

#include "dumper/dumper_helpers.h"

#define STAND_IN __attribute__((visibility("default")))
#define OTHER_USER 54321

/* What this process's disk does, through the calls below. */
static struct {
	bool stalls, lacks_links, lacks_nameless_files;
	/* Kills the process just before, or just after, the file of this number gets its name. */
	int kills_before, kills_after;
	_Atomic int named;
} disk;

static int name_file(long call, int from_folder, const char *from, int to_folder, const char *to,
		     unsigned int flags)
{
	int number = disk.named + 1, ret;

	while (disk.stalls)
		pause();
	if (disk.kills_before && number >= disk.kills_before)
		kill(getpid(), SIGKILL);
	ret = (int)syscall(call, from_folder, from, to_folder, to, flags);
	if (!ret && ++disk.named == disk.kills_after)
		kill(getpid(), SIGKILL);
	return ret;
}

static int refuse(int error)
{
	errno = error;
	return -1;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
STAND_IN int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags)
{
	if (disk.lacks_links)
		return refuse(EPERM);
	return name_file(SYS_linkat, from_folder, from, to_folder, to, flags);
}

STAND_IN int renameat2(int from_folder, const char *from, int to_folder, const char *to,
		       unsigned int flags)
{
	if (disk.lacks_links && flags)
		return refuse(EINVAL);
	return name_file(SYS_renameat2, from_folder, from, to_folder, to, flags);
}

STAND_IN int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
	return renameat2(from_folder, from, to_folder, to, 0);
}

STAND_IN int openat(int folder, const char *path, int flags, ...)
{
	bool nameless = (flags & O_TMPFILE) == O_TMPFILE;
	va_list rest;
	mode_t mode;

	va_start(rest, flags);
	mode = nameless || flags & O_CREAT ? va_arg(rest, mode_t) : 0;
	va_end(rest);
	if (nameless && disk.lacks_nameless_files)
		return refuse(EOPNOTSUPP);
	return (int)syscall(SYS_openat, folder, path, flags, mode);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

DUMPER_FIXTURE(leftover)

static const char *find(const char *folder, const char *name)
{
	return run_program((const char *const[]){ "find", folder, "-name", name, NULL }).out;
}

static size_t count_files(const char *name)
{
	size_t count = 0;

	for (const char *next = find("out", name); *next; next++)
		count += *next == '\n';
	return count;
}

#define EXPECT_NOTHING_LEFT() EXPECT_STREQ("", find(getenv("NPUQ_DIR"), ".backlog*"))
#define EXPECT_COLLECTED() EXPECT_EQ(0, run_npuq("collect", "--once").status)

static struct npuq_run *open_stalled(const char *settings)
{
	configure(settings);
	disk.stalls = true;
	return open_net(join_group(), NULL);
}

/* A child whose operators have ended, and whose disk has written none of their dumps. */
static struct child start_stalled(const char *settings, uint64_t steps, size_t size)
{
	struct child child = fork_child();

	if (!child.pid) {
		dump_steps(open_stalled(settings), 0, steps - 1, size);
		tell_and_stay(child, 0);
	}
	hear(child);
	return child;
}

TEST_F(leftover, the_collector_writes_them_once_their_process_is_dead)
{
	struct child child = start_stalled(ONLY_B, 40, 100 * KIB);

	EXPECT_COLLECTED();
	EXPECT_EQ(0, count_files("Op.*"));
	kill_child(child);
	EXPECT_HAS(run_npuq("collect", "--once").err, "wrote 40 dumps");
	EXPECT_EQ(40, count_right_dumps());
	EXPECT_NOTHING_LEFT();
}

TEST_F(leftover, a_running_collector_notices_the_death)
{
	struct child collector = fork_child();

	if (!collector.pid)
		_exit(execlp("npuq", "npuq", "collect", NULL));
	wait_until_asleep(collector.pid);
	kill_child(start_stalled(ONLY_B, 5, KIB));
	wait_until(!*find(getenv("NPUQ_DIR"), ".backlog*"));
	EXPECT_EQ(5, count_right_dumps());
}

TEST_F(leftover, the_next_member_with_dumps_on_writes_them)
{
	kill_child(start_stalled(ONLY_B, 5, KIB));
	configure(ONLY_B);
	self->run = open_net(self->group, NULL);
	wait_until(count_files("Op.*") == 5);
	EXPECT_EQ(5, count_right_dumps());
}

TEST_F(leftover, one_larger_than_the_memory_survives_too)
{
	kill_child(start_stalled(ONLY_B ", 'npuq_memory': '64K'", 1, MIB));
	configure(ONLY_B ", 'npuq_memory': '64K'");
	self->run = open_net(self->group, NULL);
	dump_steps(self->run, 1, 1, KIB);
	/* That waited, or a stage that keeps crashing would leave ever more. */
	EXPECT_NE(NULL, only_file("out/*/0/net/0/0/*"));
	npuq_dump_finish();
	EXPECT_EQ(2, count_right_dumps());
	EXPECT_NOTHING_LEFT();
}

TEST_F(leftover, every_kind_of_dump_survives)
{
	static const uint16_t infinite[VALUES] = { 0x7c00 };
	static const char *const kinds[] = {
		ONLY_B ", 'dump_data': 'stats'",
		TO_OUT "'dump_debug': 'on'",
		TO_OUT "'dump_scene': 'watcher', 'dump_list': [{'watcher_nodes': ['b']}]",
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct child child = fork_child();

		if (!child.pid) {
			struct npuq_run *run = open_stalled(kinds[i]);

			for (uint32_t task = 1; task < 3; task++) {
				struct npuq_op op =
					begin_on(run, task, infinite, infinite, TENSOR_SIZE);

				must(npuq_op_end(&op));
			}
			tell_and_stay(child, 0);
		}
		hear(child);
		kill_child(child);
	}
	EXPECT_COLLECTED();
	EXPECT_HAS(contents_of(only_file("out/*/0/net/0/0/*.csv")), "Output,0,64,DT_FLOAT16");
	EXPECT_EQ(2, count_files("Opdebug.*"));
	EXPECT_EQ(1, count_files("Op.c_To_b.*"));
}

TEST_F(leftover, the_counts_of_lost_dumps_survive)
{
	kill_child(start_stalled(ONLY_B ", 'npuq_memory': '64K', 'npuq_when_behind': 'drop'", 10,
				 20 * KIB));
	EXPECT_COLLECTED();
	EXPECT_EQ(3, count_right_dumps());
	EXPECT_HAS(contents_of(only_file("out/*/dropped.*.json")), "\"behind\": 7,");
	EXPECT_EQ(0, count_files(".npuq*"));
	EXPECT_NOTHING_LEFT();
}

TEST_F(leftover, a_forked_child_does_not_hide_its_parents_death)
{
	struct child child = fork_child();
	pid_t grandchild;

	if (!child.pid) {
		dump_steps(open_stalled(ONLY_B), 0, 4, KIB);
		if (!fork())
			tell_and_stay(child, getpid());
		pause();
	}
	grandchild = (pid_t)hear(child);
	kill_child(child);
	EXPECT_COLLECTED();
	kill(grandchild, SIGKILL);
	EXPECT_EQ(5, count_right_dumps());
}

TEST_F(leftover, an_exit_leaves_nothing_even_inside_an_operator)
{
	static uint8_t buffer[100 * KIB];
	struct child child = fork_child();

	if (!child.pid) {
		configure(ONLY_B ", 'dump_mode': 'all', 'npuq_memory': '64K'");
		begin_on(open_net(join_group(), NULL), 1, buffer, buffer, KIB);
		begin_on(open_net(join_group(), NULL), 1, buffer, buffer, sizeof(buffer));
		exit(0);
	}
	EXPECT_EQ(0, wait_child(child));
	EXPECT_NOTHING_LEFT();
}

TEST_F(leftover, what_cannot_be_written_stays_for_later)
{
	kill_child(start_stalled(ONLY_B, 3, KIB));
	run_program((const char *const[]){ "sh", "-c", "rm -rf out; touch out", NULL });
	EXPECT_HAS(run_npuq("collect", "--once").err, "stay pending");
	ASSERT_EQ(0, unlink("out"));
	make_folders("out");
	EXPECT_COLLECTED();
	EXPECT_EQ(3, count_right_dumps());
}

TEST_F(leftover, damage_to_any_word_of_a_file_does_no_harm)
{
	const char *path;
	uint64_t words[128];
	int fd;

	kill_child(start_stalled(ONLY_B, 1, TENSOR_SIZE));
	path = only_file(textf("%s/.backlog*/*", getenv("NPUQ_DIR")));
	fd = open(path, O_RDONLY | O_CLOEXEC);
	ASSERT_EQ(sizeof(words), read(fd, words, sizeof(words)));
	close(fd);
	/* The text that follows names the folder, and other folders are not this test's to write in. */
	for (size_t i = 0; memcmp(&words[i], scratch_folder(), sizeof(*words)) != 0; i++) {
		ASSERT_LT(i + 1, ARRAY_SIZE(words));
		mkdir(textf("%.*s", (int)(strrchr(path, '/') - path), path), 0700);
		fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
		words[i] = ~words[i];
		ASSERT_EQ(sizeof(words), write(fd, words, sizeof(words)));
		words[i] = ~words[i];
		close(fd);
		npuq_dump_finish();
	}
	unlink(path);
	npuq_dump_finish();
	EXPECT_NOTHING_LEFT();
}

TEST_F(leftover, dumps_whose_folder_only_a_container_had_go_to_the_collectors)
{
	struct child child = fork_child();

	if (!child.pid) {
		if (!mount_small_disk("private", "size=1m"))
			tell_and_stay(child, false);
		dump_steps(open_stalled("'dump_path': 'private/dumps', 'dump_list': [{}]"), 0, 2,
			   KIB);
		tell_and_stay(child, true);
	}
	if (!hear(child))
		SKIP(return, "cannot mount a file system");
	kill_child(child);
	EXPECT_EQ(0, run_npuq("collect", "--once", "--out", "out").status);
	EXPECT_EQ(3, count_right_dumps());
}

/* Two containers that never ran at once may have the same namespace number. */
TEST_F(leftover, a_missing_dump_path_is_not_made_again)
{
	kill_child(start_stalled("'dump_path': 'gone', 'dump_list': [{}]", 3, KIB));
	run_program((const char *const[]){ "rm", "-r", "gone", NULL });
	EXPECT_EQ(0, run_npuq("collect", "--once", "--out", "out").status);
	EXPECT_EQ(3, count_right_dumps());
}

TEST_F(leftover, a_sandboxed_collector_writes_them_in_its_own_folder)
{
	if (!mount_small_disk("theirs", "size=1m"))
		SKIP(return, "cannot mount a file system");
	kill_child(start_stalled("'dump_path': 'theirs', 'dump_list': [{}]", 3, KIB));
	ASSERT_EQ(0, mount(NULL, "theirs", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL));
	EXPECT_EQ(0, run_npuq("collect", "--once", "--out", "out").status);
	EXPECT_EQ(3, count_right_dumps());
}

TEST_F(leftover, the_collector_needs_no_group_for_them)
{
	const char *missing = unique_group_name();

	kill_child(start_stalled(ONLY_B, 3, KIB));
	EXPECT_EQ(0, run_npuq("collect", "--once", "-g", missing).status);
	EXPECT_EQ(3, count_right_dumps());
	EXPECT_EQ(1, run_npuq("collect", "--once", "-g", missing).status);
}

TEST_F(leftover, root_writes_another_users_dumps_with_that_users_rights)
{
	const char *files = textf("%s/.backlog@0", getenv("NPUQ_DIR"));
	struct stat status;

	if (geteuid() || chown(".", OTHER_USER, -1))
		SKIP(return, "needs root");
	kill_child(start_stalled(ONLY_B, 1, KIB));
	run_program((const char *const[]){ "chown", "-R", textf("%d", OTHER_USER), files, NULL });
	ASSERT_EQ(0, chmod("..", 0711));
	make_folders("out");
	EXPECT_HAS(run_npuq("collect", "--once").err, "Permission denied");
	EXPECT_EQ(0, count_files("Op.*"));
	run_program((const char *const[]){ "chown", "-R", textf("%d", OTHER_USER), "out", NULL });
	EXPECT_COLLECTED();
	ASSERT_EQ(0, stat(only_file("out/*/0/net/0/0/*") ?: "", &status));
	EXPECT_EQ(OTHER_USER, status.st_uid);
	EXPECT_NOTHING_LEFT();
}

TEST_F(leftover, with_little_or_no_room_to_wait_in_none_is_lost)
{
	if (!mount_small_disk("shm", "size=256k"))
		SKIP(return, "cannot mount a file system");
	for (uint64_t full = 0; full < 2; full++) {
		struct child child = fork_child();

		if (!child.pid) {
			struct npuq_run *run = open_net(join_group(), NULL);

			setenv("NPUQ_DIR", "shm", true);
			configure(ONLY_B);
			dump_steps(run, 20 * full, 20 * full + 17, 50 * KIB);
			dump_steps(run, 20 * full + 18, 20 * full + 19, 300 * KIB);
			kill(getpid(), SIGKILL);
		}
		EXPECT_EQ(128 + SIGKILL, wait_child(child));
		run_program((const char *const[]){
			"sh", "-c", "NPUQ_DIR=shm npuq collect --once; cat /dev/zero >shm/full",
			NULL });
	}
	EXPECT_EQ(40, count_right_dumps());
}

FIXTURE(disks){};

FIXTURE_VARIANT(disks)
{
	bool lacks_links, lacks_nameless_files;
};

FIXTURE_VARIANT_ADD(disks, local){ false, false };
FIXTURE_VARIANT_ADD(disks, network){ false, true };
FIXTURE_VARIANT_ADD(disks, fuse){ true, true };
FIXTURE_VARIANT_ADD(disks, fuse_with_nameless_files){ true, false };

FIXTURE_SETUP(disks)
{
	start_without_settings();
	create_group(4 * MIB);
	disk.lacks_links = variant->lacks_links;
	disk.lacks_nameless_files = variant->lacks_nameless_files;
}

FIXTURE_TEARDOWN(disks)
{
	end_test();
}

TEST_F(disks, a_dump_never_replaces_another)
{
	const struct npuq_dump dump = { "name", "Op" };

	for (int i = 0; i < 3; i++)
		ASSERT_EQ(0, npuq_dump_write("out", NPUQ_DUMP_NAME_DATA, &dump,
					     NPUQ_FILE_SYNC * (i % 2), NULL));
	EXPECT_EQ(3, count_files("Op.*"));
	EXPECT_EQ(0, count_files(".npuq*"));
}

TEST_F(disks, killing_writers_and_finishers_loses_and_doubles_nothing)
{
	kill_child(start_stalled(ONLY_B, 6, 100 * KIB));
	for (int round = 0; round < 4; round++) {
		struct child finisher = fork_child();

		if (!finisher.pid) {
			disk.named = 0;
			*(round % 2 ? &disk.kills_before : &disk.kills_after) = 1;
			npuq_dump_finish();
			_exit(0);
		}
		EXPECT_EQ(128 + SIGKILL, wait_child(finisher));
	}
	npuq_dump_finish();
	EXPECT_STREQ("0:b 1:b 2:b 3:b 4:b 5:b", dumps_in("out"));
	EXPECT_EQ(6, count_right_dumps());
	EXPECT_EQ(0, count_files(".npuq*"));
	EXPECT_NOTHING_LEFT();
}

TEST_HARNESS_MAIN
