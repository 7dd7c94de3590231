// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: kernel
/* A host that many share: its memory, its two back ends, and an upgrade. */
#include <fcntl.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include <kselftest_harness.h>

#include "guest.h"
#include "queue/group_helpers.h"
#include "raw.h"
#include "tests/vm/test_driver.h"

#define NOBODY 65534
#define SHMEM_HUGE_PAGES "/sys/kernel/mm/transparent_hugepage/shmem_enabled"

static bool module_seems_older;

/* The library calls this one too. */
int ioctl(int fd, unsigned long request, ...)
{
	void *argument;
	va_list rest;
	int ret;

	va_start(rest, request);
	argument = va_arg(rest, void *);
	va_end(rest);
	ret = syscall(SYS_ioctl, fd, request, argument);
	if (module_seems_older && request == NPUQ_IOCTL_VERSION)
		((struct npuq_ioc_version *)argument)->layout--;
	return ret;
}

FIXTURE(host)
{
	const char *name;
};

FIXTURE_SETUP(host)
{
	ONLY_IN_A_GUEST();
	self->name = unique_group_name();
	make_cgroup();
}

FIXTURE_TEARDOWN(host)
{
	setenv("NPUQ_BACKEND", "kernel", 1);
	end_test();
	write_setting(PARAMETERS "max_bytes", "0");
	write_setting(PARAMETERS "max_bytes_per_user", "0");
	rmdir(CGROUP);
}

static uint64_t number_in_file(const char *path, const char *key)
{
	const char *line = strstr(read_setting(path), key);

	require(line);
	return strtoull(line + strlen(key), NULL, 10);
}

static int create_without_library(const char *name, uint64_t size)
{
	struct npuq_ioc_group_open request = { .size = size };
	struct raw raw;
	int ret;

	snprintf(request.name, sizeof(request.name), "%s", name);
	raw_open(&raw, NULL, false);
	ret = raw_ioctl(&raw, NPUQ_IOCTL_GROUP_OPEN, &request);
	raw_close(&raw);
	return ret;
}

static void *take_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	require(memory != MAP_FAILED);
	return memory;
}

/* It has @size bytes, and keeps asking for a little more, as any living program does. */
static struct child start_bystander(size_t size)
{
	struct child child = fork_child();

	if (child.pid) {
		hear(child);
		return child;
	}
	write_setting(CGROUP "cgroup.procs", "0");
	take_memory(size);
	tell(child, 0);
	for (;;)
		munmap(take_memory(256 * KIB), 256 * KIB);
}

static void end_bystander(struct child child)
{
	require(!kill(child.pid, SIGTERM) && wait_child(child) == 128 + SIGTERM);
}

static bool is_refused(const char *parameter, const char *text)
{
	int fd = open(parameter, O_WRONLY | O_CLOEXEC);
	bool refused = write(fd, text, strlen(text)) < 0 && errno == EINVAL;

	close(fd);
	return refused;
}

TEST_F(host, the_limits_take_a_suffix_and_refuse_what_is_no_size)
{
	const char *parameters[] = { PARAMETERS "max_bytes", PARAMETERS "max_bytes_per_user" };
	const char *wrong[] = { "\n", "G", "-1", "1.5G", "1 G", "1GB" };

	for (size_t i = 0; i < ARRAY_SIZE(parameters); i++) {
		write_setting(parameters[i], "1G\n");
		for (size_t j = 0; j < ARRAY_SIZE(wrong); j++)
			EXPECT_TRUE(is_refused(parameters[i], wrong[j]));
		EXPECT_STREQ("1073741824\n", read_setting(parameters[i]));
	}
}

TEST_F(host, all_users_together_have_a_limit)
{
	const char *second = unique_group_name();
	struct child child;

	write_setting(PARAMETERS "max_bytes", "64M");
	ASSERT_EQ(0, create_and_leave(self->name, 24 * MIB));
	child = fork_child();
	if (!child.pid) {
		require(!setuid(NOBODY) && create_and_leave(second, 24 * MIB) == -ENOSPC);
		_exit(!strstr(npuq_last_error(), "max_bytes;") || create_and_leave(second, MIB));
	}
	EXPECT_EQ(0, wait_child(child));
}

TEST_F(host, that_limit_holds_by_default)
{
	struct sysinfo system;

	require(!sysinfo(&system));
	write_setting(PARAMETERS "max_bytes_per_user", "1T");
	EXPECT_EQ(-ENOSPC, create_without_library(self->name, system.totalram / 4 * 3));
}

TEST_F_TIMEOUT(host, a_group_that_the_host_cannot_spare_fails_without_taking_its_memory, 120)
{
	uint64_t size = number_in_file("/proc/meminfo", "MemAvailable:") * KIB;
	struct child creator;

	if (access(CGROUP "memory.peak", F_OK))
		SKIP(return, "this kernel does not keep a cgroup's peak");
	write_setting(PARAMETERS "max_bytes", "1T");
	write_setting(PARAMETERS "max_bytes_per_user", "1T");
	creator = fork_child();
	if (!creator.pid) {
		write_setting(CGROUP "cgroup.procs", "0");
		require(create_without_library(self->name, size) == -ENOMEM);
		require(create_and_leave(self->name, size) == -ENOMEM);
		_exit(!strstr(npuq_last_error(), "can spare only"));
	}
	EXPECT_EQ(0, wait_child(creator));
	EXPECT_GT(64 * MIB, number_in_file(CGROUP "memory.peak", ""));
}

TEST_F(host, a_group_that_its_cgroup_cannot_spare_fails_short_of_the_limit_on_both_back_ends)
{
	struct child bystander, creator;

	write_setting(CGROUP "memory.max", "64M");
	bystander = start_bystander(32 * MIB);
	creator = fork_child();
	if (!creator.pid) {
		write_setting(CGROUP "cgroup.procs", "0");
		require(create_and_leave(self->name, 32 * MIB) == -ENOMEM);
		setenv("NPUQ_BACKEND", "embedded", 1);
		setenv("NPUQ_DIR", "/dev/shm", 1);
		require(create_and_leave(self->name, 32 * MIB) == -ENOMEM);
		require(strstr(npuq_last_error(), "--size"));
		setenv("NPUQ_BACKEND", "kernel", 1);
		_exit(create_and_leave(self->name, 4 * MIB));
	}
	EXPECT_EQ(0, wait_child(creator));
	EXPECT_EQ(0, number_in_file(CGROUP "memory.events", "\nmax "));
	end_bystander(bystander);
}

TEST_F_TIMEOUT(host, without_the_library_only_the_creator_suffers_for_it, 300)
{
	struct child bystander;

	write_setting(CGROUP "memory.max", "24M");
	bystander = start_bystander(16 * MIB);
	/* The OOM killer's report has a backtrace, which the guest's runner takes for a bug. */
	write_setting("/proc/sys/kernel/printk", "3");
	for (int try = 0; try < (in_debug_guest() ? 3 : 8); try++) {
		struct child creator = fork_child();
		int status;

		if (!creator.pid) {
			write_setting(CGROUP "cgroup.procs", "0");
			_exit(-create_without_library(self->name, 32 * MIB));
		}
		status = wait_child(creator);
		EXPECT_TRUE(status == ENOMEM || status == 128 + SIGKILL);
	}
	write_setting("/proc/sys/kernel/printk", "5");
	end_bystander(bystander);
}

TEST_F(host, the_pages_are_ordinary_memory_of_the_creators_cgroup)
{
	struct child child = fork_child();

	if (!child.pid) {
		write_setting(CGROUP "cgroup.procs", "0");
		_exit(create_and_leave(self->name, 32 * MIB));
	}
	ASSERT_EQ(0, wait_child(child));
	wait_until(number_in_file(CGROUP "memory.stat", "\nshmem ") > 32 * MIB);
	EXPECT_EQ(0, npuq_group_remove(self->name));
	EXPECT_GT(8 * MIB, bytes_in_cgroup());
}

TEST_F(host, huge_pages_for_shmem_do_no_harm)
{
	struct npuq_group *group;
	struct npuq_queue *queue;
	struct npuq_ioc_mbuf mbuf = {};
	struct raw raw;

	if (access(SHMEM_HUGE_PAGES, W_OK))
		SKIP(return, "this kernel has no huge pages");
	write_setting(SHMEM_HUGE_PAGES, "always");
	group = create_group(8 * MIB);
	write_setting(SHMEM_HUGE_PAGES, "never");
	queue = open_queue(group, "q");
	must(npuq_enqueue(queue, patterned_mbuf(group, 6 * MIB, 1), 0));
	raw_open(&raw, getenv("NPUQ_GROUP"), false);
	ASSERT_EQ(1, raw_batch(&raw, NPUQ_IOCTL_DEQUEUE, raw_queue_open(&raw, "q", 0), &mbuf, 1));
	EXPECT_TRUE(has_pattern(raw.memory + mbuf.data, 6 * MIB, 1));
	raw_close(&raw);
}

TEST_F(host, root_alone_can_list_the_groups_and_who_holds_a_removed_one)
{
	int driver = open(TEST_DRIVER_DEVICE, O_RDWR | O_CLOEXEC), inherited, watch;
	struct child child;
	struct stat list;
	const char *line;
	struct raw raw;

	ASSERT_EQ(0, stat(GROUP_LIST, &list));
	EXPECT_EQ(S_IFREG | 0400, list.st_mode);
	ASSERT_EQ(0, create_and_leave(self->name, MIB));
	raw_open(&raw, NULL, false);
	child = fork_child();
	if (!child.pid) {
		struct npuq_ioc_group_open request = {};

		snprintf(request.name, sizeof(request.name), "%s", self->name);
		must(raw_ioctl(&raw, NPUQ_IOCTL_GROUP_OPEN, &request));
		require(!ioctl(driver, TEST_DRIVER_ATTACH, raw.fd));
		_exit(0);
	}
	ASSERT_EQ(0, wait_child(child));
	inherited = raw.fd;

	raw_open(&raw, self->name, false);
	watch = must(raw_watch(&raw, NPUQ_EVENT_RECORDS, 0));
	line = textf("%s 0 0 0600 %lu", self->name, raw.map_size);
	EXPECT_HAS(read_setting(GROUP_LIST), textf("%s\n", line));
	ASSERT_EQ(0, npuq_group_remove(self->name));
	EXPECT_HAS(read_setting(GROUP_LIST),
		   textf("%s removed, held by %d(exited) driver %d\n", line, child.pid, getpid()));
	raw_close(&raw);
	close(inherited);
	close(driver);
	EXPECT_HAS(read_setting(GROUP_LIST), textf("%s removed, held by %d\n", line, getpid()));
	close(watch);
	EXPECT_EQ(NULL, strstr(read_setting(GROUP_LIST), line));
}

/* The back ends on which the name is listed, in one word. */
static const char *listed_on(const char *name)
{
	struct npuq_group_entry *list;
	const char *backends = "";

	must(npuq_group_list(&list));
	for (struct npuq_group_entry *entry = list; entry; entry = entry->next)
		if (!strcmp(entry->name, name))
			backends = textf("%s%s", backends, entry->backend);
	npuq_group_list_free(list);
	return backends;
}

TEST_F(host, a_module_of_another_layout_still_lists_and_removes)
{
	ASSERT_EQ(0, create_and_leave(self->name, MIB));
	module_seems_older = true;
	EXPECT_EQ(-EPROTONOSUPPORT, create_and_leave(self->name, MIB));
	EXPECT_HAS(npuq_last_error(), "remove its groups");
	EXPECT_STREQ("kernel", listed_on(self->name));
	EXPECT_EQ(0, npuq_group_remove(self->name));
	EXPECT_STREQ("", listed_on(self->name));
}

TEST_F(host, a_group_from_before_the_module_was_loaded_stays_whole)
{
	struct npuq_group *early, *late;

	setenv("NPUQ_BACKEND", "embedded", 1);
	early = create_group(MIB);
	send_number(early, open_queue(early, "q"), 5);
	unsetenv("NPUQ_BACKEND");
	late = join_group();
	EXPECT_EQ(5, receive_number(open_queue(late, "q")));
	EXPECT_STREQ("embedded", listed_on(getenv("NPUQ_GROUP")));
	EXPECT_EQ(0, npuq_group_remove(NULL));
	EXPECT_TRUE(npuq_group_is_removed(early));
}

TEST_F(host, choosing_the_wrong_back_end_is_an_error_that_names_the_right_one)
{
	const char *backends[] = { "kernel", "embedded" };

	for (int right = 0; right < 2; right++) {
		setenv("NPUQ_BACKEND", backends[right], 1);
		ASSERT_EQ(0, create_and_leave(self->name, MIB));
		setenv("NPUQ_BACKEND", backends[!right], 1);
		EXPECT_EQ(-ENOTUNIQ, create_and_leave(self->name, MIB));
		EXPECT_HAS(npuq_last_error(), textf("is on the %s back end", backends[right]));
		EXPECT_EQ(-ENOTUNIQ, npuq_group_remove(self->name));
		unsetenv("NPUQ_BACKEND");
		EXPECT_STREQ(backends[right], listed_on(self->name));
		EXPECT_EQ(0, npuq_group_remove(self->name));
	}
}

TEST_F(host, a_name_on_both_back_ends_is_an_error_until_one_is_chosen)
{
	setenv("NPUQ_BACKEND", "embedded", 1);
	ASSERT_EQ(0, create_and_leave(self->name, MIB));
	ASSERT_EQ(0, create_without_library(self->name, MIB));
	unsetenv("NPUQ_BACKEND");
	EXPECT_EQ(-ENOTUNIQ, create_and_leave(self->name, MIB));
	EXPECT_HAS(npuq_last_error(), "on both back ends");
	EXPECT_EQ(-ENOTUNIQ, npuq_group_remove(self->name));
	EXPECT_STREQ("embeddedkernel", listed_on(self->name));
	setenv("NPUQ_BACKEND", "embedded", 1);
	EXPECT_EQ(0, create_and_leave(self->name, MIB));
	EXPECT_EQ(0, npuq_group_remove(self->name));
	unsetenv("NPUQ_BACKEND");
	EXPECT_EQ(0, create_and_leave(self->name, MIB));
}

static const char *activity_of(struct npuq_group *group, uint32_t id)
{
	const char *activity = "";
	struct npuq_status *status;

	must(npuq_group_status(group, &status));
	for (struct npuq_member_status *member = status->members; member; member = member->next)
		if (member->id == id)
			activity = textf("%s", member->activity);
	npuq_status_free(status);
	return activity;
}

TEST_F(host, status_tells_a_frozen_consumer_from_one_that_waits)
{
	struct npuq_group *group = create_group(MIB);
	struct npuq_queue *queue = open_queue(group, "q");

	/* A pid that leads to no such command stands for one of another namespace. */
	for (int visible = 0; visible < 2; visible++) {
		struct child child = fork_child();
		uint32_t id;

		if (!child.pid) {
			struct npuq_group *own = join_group();
			struct npuq_mbuf *message;

			write_setting(CGROUP "cgroup.procs", "0");
			if (!visible)
				write_setting("/proc/self/comm", "other");
			tell(child, npuq_group_member(own));
			_exit(npuq_dequeue(open_queue(own, "q"), NPUQ_FOREVER, &message));
		}
		id = hear(child);
		wait_until(strstr(activity_of(group, id), "has waited for a message"));
		write_setting(CGROUP "cgroup.freeze", "1");
		wait_until(number_in_file(CGROUP "cgroup.events", "frozen "));
		if (visible)
			EXPECT_STREQ("is frozen by its cgroup", activity_of(group, id));
		send_number(group, queue, 1);
		wait_until(strstr(activity_of(group, id), "frozen"));
		write_setting(CGROUP "cgroup.freeze", "0");
		EXPECT_EQ(0, wait_child(child));
	}
}

TEST_F(host, a_worker_that_waits_for_another_to_finish_a_stream_is_not_called_frozen)
{
	struct npuq_group *group = create_group(MIB);
	struct npuq_queue *queue = open_queue(group, "q");
	struct npuq_mbuf *end = new_mbuf(group, 0), *leased;
	struct child child;
	uint32_t id;

	send_number(group, queue, 1);
	must(npuq_flow_set(end, &(struct npuq_flow){ .flags = NPUQ_FLOW_EOS }));
	must(npuq_enqueue(queue, end, 0));
	send_number(group, queue, 2);
	must(npuq_lease(queue, 0, &leased));
	child = fork_child();
	if (!child.pid) {
		struct npuq_group *own = join_group();

		tell(child, npuq_group_member(own));
		_exit(npuq_lease(open_queue(own, "q"), NPUQ_FOREVER, &leased));
	}
	id = hear(child);
	wait_until(strstr(activity_of(group, id), "has waited for a message"));
	sleep_ns(1100 * MS);
	EXPECT_HAS(activity_of(group, id), "has waited for a message");
}

TEST_HARNESS_MAIN
