// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/*
 * What a release wrote must open whole in every later one. Each folder in stored/ has a release's
 * files, and in NAME.shown what its own "npuq NAME show --json" made of them. They never change.
 */
#include <jansson.h>

#include <kselftest_harness.h>

#include "helpers.h"

FIXTURE(stored){};

FIXTURE_VARIANT(stored)
{
	const char *release;
};

FIXTURE_VARIANT_ADD(stored, by_0_1_0){ "0.1.0" };

FIXTURE_SETUP(stored)
{
	ASSERT_EQ(0, chdir(textf("tests/selftests/release/stored/%s", variant->release)));
}

FIXTURE_TEARDOWN(stored)
{
}

/* A later release may add keys. */
static bool includes(json_t *now, json_t *then)
{
	const char *key;
	json_t *value;
	size_t index;

	if (json_is_object(then) && json_is_object(now)) {
		json_object_foreach(then, key, value)
			if (!includes(json_object_get(now, key), value))
				return false;
		return true;
	}
	if (json_array_size(then) && json_array_size(now) == json_array_size(then)) {
		json_array_foreach(then, index, value)
			if (!includes(json_array_get(now, index), value))
				return false;
		return true;
	}
	return json_equal(now, then);
}

static void expect_as_shown(struct __test_metadata *_metadata, const char *command,
			    const char *path)
{
	struct run_result run = run_npuq(command, "show", "--json", path);
	json_t *then = json_load_file(textf("%s.shown", command), 0, NULL);
	json_t *now = json_loads(run.out, 0, NULL);

	EXPECT_EQ(0, run.status);
	EXPECT_STREQ("", run.err);
	EXPECT_TRUE(includes(now, then)) TH_LOG("%s", run.out);
	json_decref(then);
	json_decref(now);
}

TEST_F(stored, debug_info_reads_as_it_did)
{
	expect_as_shown(_metadata, "dbg", "net.dbg");
}

TEST_F(stored, dumps_read_as_they_did)
{
	expect_as_shown(_metadata, "dump", "dumps");
}

TEST_F(stored, a_trace_reads_as_it_did)
{
	expect_as_shown(_metadata, "trace", "trace.json");
}

TEST_HARNESS_MAIN
