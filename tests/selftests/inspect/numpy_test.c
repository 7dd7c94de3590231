// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* The command against numpy and against CANN's own results. oracle.py has the checks. */
#include <kselftest_harness.h>

#include "dumpfile/dump_helpers.h"

#define SLOW_SECONDS 120

#define EXPECT_ORACLE(...)                                                                    \
	do {                                                                                  \
		struct run_result run = run_program((const char *const[]){                    \
			"/usr/bin/python3", "tests/selftests/inspect/oracle.py", __VA_ARGS__, \
			NULL });                                                              \
		EXPECT_EQ(0, run.status) TH_LOG("%s", run.err);                               \
	} while (0)

FIXTURE(numpy){};

FIXTURE_SETUP(numpy)
{
}

FIXTURE_TEARDOWN(numpy)
{
}

TEST_F_TIMEOUT(numpy, agrees_on_exports_and_statistics_of_every_type_and_layout, SLOW_SECONDS)
{
	EXPECT_ORACLE("exports_and_statistics");
}

TEST_F_TIMEOUT(numpy, agrees_on_metrics_of_every_type_and_layout, SLOW_SECONDS)
{
	EXPECT_ORACLE("metrics");
}

TEST_F_TIMEOUT(numpy, agrees_on_large_tensors_in_different_layouts, SLOW_SECONDS)
{
	EXPECT_ORACLE("large_tensors");
}

/* No limit was tuned to these seeds. In full, it gives the rates in Documentation/compare.md. */
TEST_F_TIMEOUT(numpy, planted_faults_fail_and_are_ranked_first, 10 * SLOW_SECONDS)
{
	struct run_result run = run_program((const char *const[]){
		"env", "OPENBLAS_NUM_THREADS=1", "/usr/bin/python3", "-B",
		"tests/selftests/inspect/planted.py", "3000", is_deep() ? "50" : "2", NULL });

	TH_LOG("%s", run.out);
	EXPECT_EQ(0, run.status) TH_LOG("%s", run.err);
}

TEST(a_raw_export_with_a_long_name_loads)
{
	EXPECT_ORACLE("raw_and_long_names");
}

TEST(a_raw_comparison_gives_canns_table)
{
	if (!sample_path("dump/synthetic"))
		SKIP(return, "no samples");
	EXPECT_ORACLE("sample_comparison", sample_path("dump/synthetic"));
}

TEST(exports_are_canns_byte_for_byte)
{
	const char *samples = sample_path("dump/synthetic"), *out = scratch_path("out");
	struct run_result differences;

	if (!samples)
		SKIP(return, "no samples");
	EXPECT_EQ(0, run_npuq("dump", "export", textf("%s/files", samples), "--out", out).status);
	EXPECT_EQ(0, run_npuq("dump", "export", textf("%s/hashed", samples), "--out", out).status);
	differences = run_program((const char *const[]){ "diff", "-r", "-x", "*.csv", out,
							 textf("%s/expected", samples), NULL });
	EXPECT_EQ(0, differences.status) TH_LOG("%s", differences.out);
}

TEST_HARNESS_MAIN
