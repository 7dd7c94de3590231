// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: kernel
/* Joining, mapping, dying, limits and tracepoints. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include <kselftest_harness.h>

#include "guest.h"
#include "queue/group_helpers.h"
#include "raw.h"

#define NOBODY 65534

GROUP_FIXTURE(device, MIB)

static bool linux_is_at_least(const char *version)
{
	struct utsname system;

	require(!uname(&system));
	return strverscmp(system.release, version) >= 0;
}

TEST(the_version_is_the_headers)
{
	struct npuq_ioc_version version = {};
	struct raw raw;

	raw_open(&raw, NULL, false);
	ASSERT_EQ(0, raw_ioctl(&raw, NPUQ_IOCTL_VERSION, &version));
	EXPECT_EQ(NPUQ_ABI_MAJOR, version.major);
}

TEST(the_capabilities_say_what_was_built)
{
	const char *guest = getenv("NPUQ_GUEST");
	struct npuq_ioc_version version = {};
	struct raw raw;

	if (!guest)
		SKIP(return, "only a guest knows how its module was built");
	if (!linux_is_at_least("5.19"))
		SKIP(return, "this kernel has no uring_cmd");
	raw_open(&raw, NULL, true);
	ASSERT_EQ(0, raw_ioctl(&raw, NPUQ_IOCTL_VERSION, &version));
	if (strstr(guest, "no-uring-cmd")) {
		EXPECT_EQ(0, version.caps);
		EXPECT_EQ(-EOPNOTSUPP, raw_call(&raw, NPUQ_IOCTL_VERSION, &version));
	} else {
		EXPECT_EQ(NPUQ_CAP_URING_CMD, version.caps);
		EXPECT_EQ(0, raw_call(&raw, NPUQ_IOCTL_VERSION, &version));
		EXPECT_EQ(-EINVAL, raw_uring(&raw, NPUQ_IOCTL_VERSION,
					     (struct npuq_uring_cmd){ (uintptr_t)&version, 1 }));
		EXPECT_EQ(-ENOTTY, raw_call(&raw, NPUQ_IOCTL_WATCH, &(struct npuq_ioc_watch){}));
	}
	raw_close(&raw);
}

TEST_F(device, a_file_joins_once)
{
	struct npuq_ioc_group_open request = { "../x" };
	struct raw raw;

	raw_open(&raw, NULL, false);
	EXPECT_EQ(-ENOTCONN, raw_queue_open(&raw, "q", 0));
	EXPECT_EQ(MAP_FAILED, mmap(NULL, 4096, PROT_READ, MAP_SHARED, raw.fd, 0));
	EXPECT_EQ(-EINVAL, raw_ioctl(&raw, NPUQ_IOCTL_GROUP_OPEN, &request));
	memset(request.name, 'x', sizeof(request.name));
	EXPECT_EQ(-ENAMETOOLONG, raw_ioctl(&raw, NPUQ_IOCTL_GROUP_OPEN, &request));
	snprintf(request.name, sizeof(request.name), "%s", getenv("NPUQ_GROUP"));
	request.flags = 4;
	EXPECT_EQ(-EINVAL, raw_ioctl(&raw, NPUQ_IOCTL_GROUP_OPEN, &request));
	request.flags = 0;
	EXPECT_EQ(0, raw_ioctl(&raw, NPUQ_IOCTL_GROUP_OPEN, &request));
	EXPECT_EQ(-EISCONN, raw_ioctl(&raw, NPUQ_IOCTL_GROUP_OPEN, &request));
	EXPECT_EQ(0, raw_ioctl(&raw, NPUQ_IOCTL_GROUP_LEAVE, NULL));
	EXPECT_EQ(-EOWNERDEAD, raw_queue_open(&raw, "q", 0));
	raw_close(&raw);
}

TEST_F(device, a_mapping_is_shared_and_within_the_group)
{
	struct raw raw;

	raw_open(&raw, getenv("NPUQ_GROUP"), false);
	EXPECT_EQ(MAP_FAILED, mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, raw.fd, 0));
	EXPECT_EQ(MAP_FAILED, mmap(NULL, raw.map_size + 1, PROT_READ, MAP_SHARED, raw.fd, 0));
	EXPECT_EQ(MAP_FAILED, mmap(NULL, 4096, PROT_READ, MAP_SHARED, raw.fd, raw.map_size));
	raw_close(&raw);
}

TEST_F(device, closing_the_file_frees_and_is_no_death)
{
	struct npuq_ioc_mbuf mbuf = { .size = MIB };
	struct raw raw;

	raw_open(&raw, getenv("NPUQ_GROUP"), false);
	ASSERT_EQ(1, raw_batch(&raw, NPUQ_IOCTL_MBUF_ALLOC, 0, &mbuf, 1));
	raw_close(&raw);
	EXPECT_TRUE(is_empty(self->group));
	EXPECT_EQ(0, status_of(self->group).members_died);
}

static void expect_a_noticed_death(struct __test_metadata *_metadata, struct npuq_group *group,
				   bool with_ring)
{
	struct child child = fork_child();
	struct npuq_mbuf *whole;

	if (!child.pid) {
		struct npuq_ioc_mbuf mbuf = { .size = MIB };
		struct raw raw;

		raw_open(&raw, getenv("NPUQ_GROUP"), with_ring);
		if (with_ring)
			must(io_uring_register_files(&raw.ring, &raw.fd, 1));
		require(raw_batch(&raw, NPUQ_IOCTL_MBUF_ALLOC, 0, &mbuf, 1) == 1);
		if (fork())
			pause();
		tell(child,
		     -raw_ioctl(&raw, NPUQ_IOCTL_RECORD_READ, &(struct npuq_ioc_record_read){}));
		tell(child, hear(child));
		_exit(0);
	}
	EXPECT_EQ(EOWNERDEAD, hear(child));
	kill(child.pid, SIGKILL);
	EXPECT_EQ(0, npuq_mbuf_alloc(group, MIB, PATIENCE, &whole));
	EXPECT_EQ(1, status_of(group).mbufs_lost);
	tell(child, 7);
	EXPECT_EQ(7, hear(child));
}

TEST_F(device, a_death_is_noticed_while_a_child_holds_the_file)
{
	expect_a_noticed_death(_metadata, self->group, false);
}

TEST_F(device, a_death_is_noticed_while_a_child_and_a_ring_hold_the_file)
{
	if (!has_uring_cmd())
		SKIP(return, "there is no uring_cmd");
	expect_a_noticed_death(_metadata, self->group, true);
}

TEST_F(device, each_user_has_a_limit)
{
	struct child child, neighbour;
	const char *name;

	ONLY_IN_A_GUEST();
	write_setting(PARAMETERS "max_bytes_per_user", textf("%zu", 32 * MIB));
	write_setting(PARAMETERS "max_groups_per_user", "2");
	child = fork_child();
	if (!child.pid) {
		struct npuq_group *removed;

		require(!setuid(NOBODY));
		require(create_and_leave("large", 32 * MIB) == -EDQUOT &&
			strstr(npuq_last_error(), "--size"));
		require(!create_and_leave("one", MIB) && !create_and_leave("two", MIB) &&
			create_and_leave("three", MIB) == -EDQUOT);
		tell(child, 0);
		hear(child);
		/* A removed group counts for as long as it has a member. */
		must(npuq_group_open("one", NULL, &removed));
		require(!npuq_group_remove("one") && create_and_leave("three", MIB) == -EDQUOT);
		npuq_group_close(removed);
		require(!create_and_leave("three", MIB) && !npuq_group_remove("two") &&
			!npuq_group_remove("three"));
		_exit(0);
	}
	hear(child);
	name = unique_group_name();
	neighbour = fork_child();
	if (!neighbour.pid)
		_exit(setuid(NOBODY - 1) || create_and_leave(name, MIB));
	EXPECT_EQ(0, wait_child(neighbour));
	tell(child, 0);
	EXPECT_EQ(0, wait_child(child));
	write_setting(PARAMETERS "max_bytes_per_user", "0");
	write_setting(PARAMETERS "max_groups_per_user", "64");
}

TEST_F(device, a_loaded_module_without_its_device_is_an_error)
{
	struct run_result result;

	ONLY_IN_A_GUEST();
	unsetenv("NPUQ_BACKEND");
	ASSERT_EQ(0, rename(NPUQ_DEVICE, "/dev/hidden"));
	result = run_npuq("group", "create", "split");
	ASSERT_EQ(0, rename("/dev/hidden", NPUQ_DEVICE));
	EXPECT_EQ(1, result.status);
	EXPECT_NE(NULL, strstr(result.err, "--device /dev/npuq"));
	EXPECT_NE(NULL, strstr(run_npuq("status").out, "kernel back end"));
}

TEST_F(device, tracepoints_tell_the_story)
{
	const char *name = getenv("NPUQ_GROUP"), *trace;
	struct npuq_ioc_mbuf mbuf = { .size = 77 };
	struct raw raw;
	uint32_t queue;

	ONLY_IN_A_GUEST();
	write_setting(TRACING "events/npuq/enable", "1");
	raw_open(&raw, name, false);
	queue = must(raw_queue_open(&raw, "q", 0));
	must(raw_batch(&raw, NPUQ_IOCTL_MBUF_ALLOC, 0, &mbuf, 1));
	must(raw_batch(&raw, NPUQ_IOCTL_ENQUEUE, queue, &mbuf, 1));
	must(raw_batch(&raw, NPUQ_IOCTL_DEQUEUE, queue, &mbuf, 1));
	must(raw_call(&raw, NPUQ_IOCTL_TRIGGER, &(struct npuq_ioc_trigger){}));
	name = textf("group=%s", name);
	must(raw_ioctl(&raw, NPUQ_IOCTL_GROUP_LEAVE, NULL));
	write_setting(TRACING "events/npuq/enable", "0");

	trace = read_setting(TRACING "trace");
	EXPECT_NE(NULL, strstr(trace, textf("npuq_member_join: %s member=%u\n", name, raw.member)));
	EXPECT_NE(NULL, strstr(trace, textf("npuq_enqueue: %s member=%u queue=0 length=77", name,
					    raw.member)));
	EXPECT_NE(NULL, strstr(trace, textf("npuq_dequeue: %s member=%u queue=0 length=77", name,
					    raw.member)));
	EXPECT_NE(NULL, strstr(trace, textf("npuq_record: %s id=1 cause=1", name)));
	EXPECT_NE(NULL,
		  strstr(trace, textf("npuq_member_leave: %s member=%u\n", name, raw.member)));
	raw_close(&raw);
}

TEST_HARNESS_MAIN
