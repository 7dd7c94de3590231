// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded
/* The AscendCL hook with no AscendCL, and with each release as a plug-in loads it. */
#include <dlfcn.h>
#include <libgen.h>

#include <kselftest_harness.h>

#include "exception/trigger_helpers.h"
#include "tests/acl/ascendcl.h"

GROUP_FIXTURE(release, MIB)

static void *library;

static struct fake_device *load(const char *release)
{
	struct fake_device *device;

	library = dlopen(textf("%s/../acl-%s/libascendcl.so",
			       dirname((char *)textf("%s", program_invocation_name)), release),
			 RTLD_NOW | RTLD_LOCAL);
	require(library);
	device = dlsym(library, "fake_device");
	device->lookup_status = 1;
	return device;
}

static int own_calls;

static void own_callback(struct aclrtExceptionInfo *info)
{
	own_calls++;
}

TEST_F(release, none_is_loaded)
{
	EXPECT_EQ(-ENOSYS, npuq_acl_attach(NULL, NULL));
	EXPECT_NE(NULL, strstr(npuq_last_error(), "has not loaded AscendCL"));
	npuq_acl_detach();
}

FIXTURE(each)
{
	struct npuq_group *group;
	struct fake_device *device;
};

FIXTURE_VARIANT(each)
{
	const char *release;
};

FIXTURE_VARIANT_ADD(each, one_library){ "whole" };
FIXTURE_VARIANT_ADD(each, v9_1){ "9.1" };
FIXTURE_VARIANT_ADD(each, v9_2){ "9.2" };

FIXTURE_SETUP(each)
{
	self->group = create_group(MIB);
	self->device = load(variant->release);
}

FIXTURE_TEARDOWN(each)
{
	end_test();
}

TEST_F(each, one_line_attaches_and_a_later_callback_does_not_evict_it)
{
	ASSERT_EQ(0, npuq_acl_attach(NULL, NULL));
	self->device->slot = own_callback;
	self->device->execute();
	npuq_acl_detach();
	EXPECT_EQ(1, own_calls);
	EXPECT_TRUE(self->device->slot == own_callback && !self->device->named);
	EXPECT_EQ(FAULT_CODE, collect_dump(self->group).record.error_code);
}

TEST_F(each, a_hook_with_the_slot_too_records_once_in_any_order_and_after_eviction)
{
	ASSERT_EQ(0, npuq_acl_attach(NULL, OPTS(npuq_acl_opts, .callback = own_callback)));
	for (int i = 0; i < 6; i++) {
		self->device->slot_comes_last = i % 2;
		if (i == 4)
			self->device->slot = own_callback;
		self->device->execute();
		EXPECT_EQ(i + 1, status_of(self->group).records_pending);
		EXPECT_EQ(i + 1, own_calls);
	}
	npuq_acl_detach();
}

TEST_F(release, the_hook_can_detach_after_a_plug_in_has_gone)
{
	struct fake_device *device = load("9.2");

	ASSERT_EQ(0, npuq_acl_attach(NULL, NULL));
	ASSERT_EQ(0, dlclose(library));
	npuq_acl_detach();
	EXPECT_TRUE(!device->named);
}

TEST_F(release, the_only_slot_is_not_taken_unasked)
{
	struct fake_device *device = load("slot");

	device->slot = own_callback;
	EXPECT_EQ(-EBUSY, npuq_acl_attach(NULL, NULL));
	EXPECT_NE(NULL, strstr(npuq_last_error(), "no_callback"));
	EXPECT_TRUE(device->slot == own_callback);
}

TEST_F(release, the_only_slot_is_shared_and_given_back)
{
	struct fake_device *device = load("slot");
	struct collected_dump got;

	device->slot = own_callback;
	ASSERT_EQ(0, npuq_acl_attach(NULL, OPTS(npuq_acl_opts, .callback = own_callback)));
	device->execute();
	npuq_acl_detach();
	EXPECT_EQ(1, own_calls);
	EXPECT_TRUE(device->slot == own_callback);
	got = collect_dump(self->group);
	EXPECT_EQ(FAULT_TASK, got.record.op.task);
	EXPECT_NE(NULL, strstr(got.summary, "does not tell the error code"));
}

TEST_F(release, the_only_slot_is_used_if_it_is_said_to_be_free)
{
	struct fake_device *device = load("slot");

	ASSERT_EQ(0, npuq_acl_attach(NULL, OPTS(npuq_acl_opts, .no_callback = true)));
	device->execute();
	/* With no error code, only the ids tell that this is no operator's. */
	device->fault.stream = device->fault.task = NO_ID;
	device->execute();
	npuq_acl_detach();
	EXPECT_EQ(1, status_of(self->group).records_pending);
	EXPECT_TRUE(!device->slot);
}

TEST_HARNESS_MAIN
