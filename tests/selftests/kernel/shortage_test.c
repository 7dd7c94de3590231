// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: kernel
/* Each allocation of each call fails in turn, and so does each copy to or from the caller. */
#include <fcntl.h>
#include <sys/ioctl.h>

#include <kselftest_harness.h>

#include "guest.h"
#include "queue/group_helpers.h"
#include "raw.h"
#include "tests/vm/test_driver.h"

#define DEBUGFS "/sys/kernel/debug/"
#define FAIL_NTH "/proc/thread-self/fail-nth"

FIXTURE(shortage)
{
	struct npuq_group *group;
	struct raw raw;
	int fail_nth;
	/* Which allocation or copy of the next call fails, from 1. */
	unsigned int nth;
	bool reached;
};

FIXTURE_SETUP(shortage)
{
	ONLY_IN_A_GUEST();
	self->fail_nth = open(FAIL_NTH, O_RDWR | O_CLOEXEC);
	if (self->fail_nth < 0)
		SKIP(return, "this kernel has no fault injection");
	write_setting(DEBUGFS "failslab/ignore-gfp-wait", "N");
	write_setting(DEBUGFS "failslab/verbose", "0");
	write_setting(DEBUGFS "fail_page_alloc/ignore-gfp-wait", "N");
	write_setting(DEBUGFS "fail_page_alloc/ignore-gfp-highmem", "N");
	write_setting(DEBUGFS "fail_page_alloc/min-order", "0");
	write_setting(DEBUGFS "fail_page_alloc/verbose", "0");
	write_setting(DEBUGFS "fail_usercopy/verbose", "0");
	self->group = create_group(MIB);
	raw_open(&self->raw, getenv("NPUQ_GROUP"), false);
}

FIXTURE_TEARDOWN(shortage)
{
	raw_close(&self->raw);
	close(self->fail_nth);
	end_test();
}

static void arm(FIXTURE_DATA(shortage) * self)
{
	char text[16];

	require(write(self->fail_nth, text, snprintf(text, sizeof(text), "%u", self->nth)) > 0);
}

/* Returns @result, or its errno. */
static int disarm(FIXTURE_DATA(shortage) * self, int result)
{
	int error = errno;
	char left = 0;

	/* If this read is what fails, the call had no more to give. */
	self->reached = pread(self->fail_nth, &left, 1, 0) == 1 && left == '0';
	while (write(self->fail_nth, "0", 1) != 1)
		;
	return result == -1 ? -error : result;
}

#define for_each_failure(self) \
	for ((self)->nth = 1, (self)->reached = true; (self)->reached; (self)->nth++)

#define failing(self, call) (arm(self), disarm(self, call))

/* Whether the call failed, which only the injected failure may make it do. */
static bool failed(FIXTURE_DATA(shortage) * self, int result, unsigned int *failures)
{
	require(result >= 0 || (self->reached && (result == -ENOMEM || result == -EFAULT)));
	*failures += result == -ENOMEM;
	return result < 0;
}

TEST_F(shortage, opening_the_device)
{
	unsigned int failures = 0;

	for_each_failure(self)
	{
		int fd = failing(self, open(NPUQ_DEVICE, O_RDWR | O_CLOEXEC));

		if (!failed(self, fd, &failures))
			close(fd);
	}
	EXPECT_LT(0, failures);
}

TEST_F_TIMEOUT(shortage, creating_a_group_leaves_no_name_charge_or_page, 600)
{
	struct npuq_ioc_group_open request = { "short", NPUQ_OPEN_NEW, .size = 1, .max_mbufs = 1 };
	const unsigned int margin = 24;
	unsigned int failures = 0, pages;
	struct raw raw;

	raw_open(&raw, NULL, false);
	ASSERT_EQ(0, raw_ioctl(&raw, NPUQ_IOCTL_GROUP_OPEN, &request));
	raw_close(&raw);
	ASSERT_EQ(0, npuq_group_remove("short"));
	pages = request.map_size / getpagesize();

	make_cgroup();
	write_setting(CGROUP "cgroup.procs", "0");
	for_each_failure(self)
	{
		int result;

		/* One loop allocates the pages, so its ends and a few turns between stand for it. */
		if (self->nth > margin && self->nth + margin < pages)
			self->nth = self->nth + 256 < pages ? self->nth + 128 : pages - margin;
		raw_open(&raw, NULL, false);
		result = failing(self, ioctl(raw.fd, NPUQ_IOCTL_GROUP_OPEN, &request));
		failed(self, result, &failures);
		raw_close(&raw);
		/* A reply that cannot be written does not undo what it tells of. */
		if (result == -EFAULT)
			npuq_group_remove("short");
		else
			ASSERT_EQ(result ? -ENOENT : 0, npuq_group_remove("short"));
	}
	TH_LOG("%u allocations failed", failures);
	EXPECT_LT(2 * margin, failures);
	write_setting("/sys/fs/cgroup/cgroup.procs", "0");
	/* kmemleak does not see pages. */
	EXPECT_GT(2 * MIB, bytes_in_cgroup());
	rmdir(CGROUP);
}

TEST_F(shortage, joining_can_be_tried_again)
{
	struct npuq_ioc_group_open request = {};
	unsigned int failures = 0;

	snprintf(request.name, sizeof(request.name), "%s", getenv("NPUQ_GROUP"));
	for_each_failure(self)
	{
		struct raw raw;
		int result;

		raw_open(&raw, NULL, false);
		result = failing(self, ioctl(raw.fd, NPUQ_IOCTL_GROUP_OPEN, &request));
		if (failed(self, result, &failures) && result == -ENOMEM)
			EXPECT_EQ(0, raw_ioctl(&raw, NPUQ_IOCTL_GROUP_OPEN, &request));
		raw_close(&raw);
		EXPECT_EQ(2, count_members(self->group));
	}
	EXPECT_LT(0, failures);
}

TEST_F(shortage, making_a_watch)
{
	struct npuq_ioc_watch request = { NPUQ_EVENT_MEMORY };
	unsigned int failures = 0;

	for_each_failure(self)
	{
		int fd = failing(self, ioctl(self->raw.fd, NPUQ_IOCTL_WATCH, &request));

		if (!failed(self, fd, &failures))
			close(fd);
	}
	EXPECT_LT(1, failures);
}

TEST_F(shortage, opening_a_queue_and_registering_a_stream)
{
	struct npuq_ioc_queue_open queue = { "q" };
	struct npuq_ioc_stream stream = {};
	unsigned int failures = 0;

	for_each_failure(self)
		failed(self, failing(self, ioctl(self->raw.fd, NPUQ_IOCTL_QUEUE_OPEN, &queue)),
		       &failures);
	for_each_failure(self)
	{
		int result = failing(self, ioctl(self->raw.fd, NPUQ_IOCTL_STREAM, &stream));

		EXPECT_EQ(failed(self, result, &failures) ? 0 : -EBUSY,
			  npuq_stream_register(self->group, 0, 0));
		npuq_stream_unregister(self->group, 0, 0);
		raw_ioctl(&self->raw, NPUQ_IOCTL_STREAM,
			  &(struct npuq_ioc_stream){ .flags = NPUQ_STREAM_UNREGISTER });
	}
	EXPECT_LT(1, failures);
}

TEST_F(shortage, a_trigger_makes_a_whole_record_or_none_and_reading_loses_none)
{
	static struct npuq_record record;
	struct npuq_ioc_record_read read = { (uintptr_t)&record, sizeof(record) };
	struct npuq_ioc_tensor tensor = { .offset = (uintptr_t)&read,
					  .size = sizeof(read),
					  .source = NPUQ_SOURCE_ADDRESS };
	struct npuq_ioc_trigger request = { .tensors = (uintptr_t)&tensor,
					    .tensor_count = 1,
					    .tensor_stride = sizeof(tensor) };
	unsigned int failures = 0, made = 0;

	for_each_failure(self) made +=
		!failed(self, failing(self, ioctl(self->raw.fd, NPUQ_IOCTL_TRIGGER, &request)),
			&failures);
	EXPECT_LT(0, failures);
	for (uint64_t id = 1; id <= made; id++) {
		self->nth = id;
		if (failed(self, failing(self, ioctl(self->raw.fd, NPUQ_IOCTL_RECORD_READ, &read)),
			   &failures))
			ASSERT_EQ(0, raw_ioctl(&self->raw, NPUQ_IOCTL_RECORD_READ, &read));
		EXPECT_EQ(1, record.tensor_count);
		EXPECT_EQ(0, raw_ioctl(&self->raw, NPUQ_IOCTL_RECORD_ACK,
				       &(struct npuq_ioc_record_ack){ id }));
	}
	EXPECT_EQ(0, status_of(self->group).records_pending);
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(shortage, bringing_a_driver_in)
{
	unsigned int failures = 0;

	for_each_failure(self)
	{
		int driver = open(TEST_DRIVER_DEVICE, O_RDWR | O_CLOEXEC);

		failed(self, failing(self, ioctl(driver, TEST_DRIVER_ATTACH, self->raw.fd)),
		       &failures);
		close(driver);
		EXPECT_EQ(2, count_members(self->group));
	}
	EXPECT_LT(0, failures);
}

TEST_HARNESS_MAIN
