// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded
/* The AscendCL hook with no AscendCL, with one that a plug-in loaded, and with an old release. */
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

TEST_F(release, one_that_was_loaded_privately_is_found)
{
	struct fake_device *device = load("new");

	ASSERT_EQ(0, npuq_acl_attach(NULL, NULL));
	device->execute();
	npuq_acl_detach();
	EXPECT_EQ(FAULT_CODE, collect_dump(self->group).record.error_code);
}

TEST_F(release, the_hook_can_detach_after_a_plug_in_has_gone)
{
	struct fake_device *device = load("new");

	ASSERT_EQ(0, npuq_acl_attach(NULL, NULL));
	ASSERT_EQ(0, dlclose(library));
	npuq_acl_detach();
	EXPECT_TRUE(!device->registered);
}

TEST_F(release, the_only_slot_is_not_taken_unasked)
{
	struct fake_device *device = load("old");

	device->slot = own_callback;
	EXPECT_EQ(-EBUSY, npuq_acl_attach(NULL, NULL));
	EXPECT_NE(NULL, strstr(npuq_last_error(), "no_callback"));
	EXPECT_TRUE(device->slot == own_callback);
}

TEST_F(release, the_only_slot_is_shared_and_given_back)
{
	struct fake_device *device = load("old");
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
	struct fake_device *device = load("old");

	ASSERT_EQ(0, npuq_acl_attach(NULL, OPTS(npuq_acl_opts, .no_callback = true)));
	device->execute();
	npuq_acl_detach();
	EXPECT_EQ(1, status_of(self->group).records_pending);
	EXPECT_TRUE(!device->slot);
}

TEST_HARNESS_MAIN
