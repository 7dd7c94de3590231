// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* Which run is compared, how much of it is enough, in what order, and what is blamed. */
#include <fcntl.h>
#include <sys/stat.h>

#include <kselftest_harness.h>

#include "dumpfile/dump_helpers.h"

#define CULPRIT "Adds the most error: "

#define compare(...) \
	run_npuq("dump", "compare", scratch_path("a"), scratch_path("b"), ##__VA_ARGS__)

#define EXPECT_FAILS_WITH(result, opening)                                                   \
	do {                                                                                 \
		struct run_result failed = (result);                                         \
		EXPECT_EQ(1, failed.status);                                                 \
		EXPECT_EQ(failed.out, strstr(failed.out, opening)) TH_LOG("%s", failed.out); \
	} while (0)

/* An operator for each letter, with one output. */
static void save_letters(const char *folder, const char *letters, float value)
{
	for (; *letters; letters++)
		SAVE_OP(folder, textf("%c", *letters), OUTPUT(value));
}

static void save_typed(const char *folder, const char *type, const char *name,
		       struct npuq_dump_tensor output)
{
	static uint64_t time = DUMP_TIME - 1000000;

	save_dump(folder, NPUQ_DUMP_NAME_DATA,
		  &(const struct npuq_dump){ name, type, .time_us = time++, &output, 1 });
}

static void save_array(const char *folder, const char *name, float value, time_t time)
{
	const struct npuq_dump_tensor output = OUTPUT(value);
	const char *path = scratch_path(textf("%s/%s.npy", folder, name));

	mkdir(scratch_path(folder), 0700);
	if (npuq_tensor_save_npy(&output.tensor, NPUQ_ORDER_ORIGINAL, path, NPUQ_FILE_REPLACE) ||
	    utimensat(AT_FDCWD, path, (const struct timespec[]){ { time }, { time } }, 0))
		abort();
}

/* The second of three goes wrong. The times are in the order of execution, unless all are 0. */
static void save_arrays(const char *folder, float wrong, const time_t times[3])
{
	save_array(folder, "stem", 1, times[0]);
	save_array(folder, "mid", wrong, times[1]);
	save_array(folder, "head", wrong, times[2]);
}

#define TIMES(...) ((const time_t[3]){ __VA_ARGS__ })

static const char *save_map(const char *text)
{
	static unsigned int count;

	return save_bytes(textf("map%u.json", count++), text, strlen(text));
}

TEST(of_several_runs_the_newest_is_taken_on_either_side)
{
	save_letters("a/20240101000000/0/net/1/0", "x", 1);
	save_letters("b/20240101000000/0/net/1/0", "x", 1);
	save_letters("a/20240102000000/0/net/1/0", "x", 2);
	EXPECT_FAILS_WITH(compare(), CULPRIT "Op x");
	EXPECT_HAS(compare().out, "the run holds several runs; the newest, from 20240102000000");
	save_letters("b/20240103000000/0/net/1/0", "x", 2);
	EXPECT_EQ(0, compare().status);
}

TEST(the_stages_of_a_pipeline_are_one_run_and_an_old_stage_is_not_of_it)
{
	save_letters("b/0/first/1/0", "x", 1);
	save_letters("b/0/second/1/0", "y", 1);
	save_letters("a/20240101000000/0/first/1/0", "x", 1);
	save_letters("a/20240101000007/0/second/1/0", "y", 1);
	EXPECT_EQ(0, compare().status);
	save_letters("a/20240102000000/0/first/1/0", "x", 1);
	EXPECT_FAILS_WITH(compare(), "Too little was compared");
	save_letters("a/20240102000009/0/second/1/0", "y", 1);
	EXPECT_EQ(0, compare().status);
}

TEST(an_old_run_does_not_vouch_for_a_new_one)
{
	save_letters("b/0/net/1/0", "xyz", 1);
	save_letters("a/20240101000000/0/net/1/0", "xyz", 1);
	ASSERT_EQ(0, mkdir(scratch_path("a/20240102000000"), 0700));
	EXPECT_FAILS_WITH(compare(), "The newest run left no dumps");
	save_letters("a/20240102000000/0/renamed/1/0", "x", 2);
	EXPECT_FAILS_WITH(compare(), "Too little was compared: nothing of the model");
}

TEST(a_repeated_run_in_one_folder_is_refused)
{
	save_letters("a", "xyxyxy", 1);
	save_letters("b", "xyxy", 1);
	EXPECT_FAILS_WITH(compare(), "Too little was compared: the run has Op x more often");
}

TEST(a_run_that_is_mostly_unpaired_does_not_pass)
{
	save_letters("a", "abcxy", 1);
	save_letters("b", "xy", 1);
	EXPECT_FAILS_WITH(compare(), "Too little was compared");
	EXPECT_HAS(compare().out, "Outputs compared: 2, of 5 in the run and 2 in the reference.");
	EXPECT_EQ(0, compare("--partial").status);
}

TEST(a_fused_run_passes_but_not_one_that_stops_early)
{
	save_letters("b", "abcdefghi", 1);
	save_letters("a", "cfh", 1);
	EXPECT_FAILS_WITH(compare(), "Too little was compared: the reference ends with Op i,");
	save_letters("a", "i", 1);
	EXPECT_EQ(0, compare().status);
}

TEST(the_last_operator_needs_all_its_outputs)
{
	save_letters("a", "xyz", 1);
	save_letters("b", "xy", 1);
	SAVE_OP("b", "z", OUTPUT(1), OUTPUT(2));
	EXPECT_FAILS_WITH(compare(), "Too little was compared: the reference ends with Op z,");
}

TEST(constants_count_for_nothing_and_are_not_the_first_operator)
{
	for (int side = 0; side < 2; side++) {
		for (int i = 0; i < 9; i++)
			save_typed(side ? "b" : "a", "Const", textf("weight%d", i), OUTPUT(1));
		SAVE_OP(side ? "b" : "a", "first", INPUT(1), OUTPUT(1));
	}
	EXPECT_HAS(compare().out, "The models' inputs are identical.");
	save_letters("a", "x", 1);
	EXPECT_FAILS_WITH(compare(), "Too little was compared");
}

TEST(a_wrong_constant_is_a_wrong_weight)
{
	save_typed("a", "Const", "weight", OUTPUT(2));
	save_typed("b", "Const", "weight", OUTPUT(1));
	save_letters("a", "x", 2);
	save_letters("b", "x", 1);
	EXPECT_FAILS_WITH(compare(), "A weight");
}

TEST(arrays_take_their_order_from_the_other_side)
{
	save_arrays("a", 2, TIMES(3, 2, 1));
	SAVE_OP("b", "stem", OUTPUT(1));
	SAVE_OP("b", "mid", OUTPUT(1));
	SAVE_OP("b", "head", OUTPUT(1));
	EXPECT_FAILS_WITH(compare(), CULPRIT "mid,");
}

TEST(arrays_take_their_order_from_a_model)
{
	static const char *const names[] = { "stem", "mid", "head" };
	struct npuq_dbg_builder *builder;
	struct npuq_dbg *dbg;
	const char *path;

	ASSERT_EQ(0, npuq_dbg_builder_create("net", &builder));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		ASSERT_EQ(0,
			  npuq_dbg_builder_add_kernel(builder, names[i], "Op", NULL, 0, NULL, 0));
	ASSERT_EQ(0, npuq_dbg_builder_finish(builder, &dbg));
	path = save_bytes("net.dbg", npuq_dbg_bytes(dbg).data, npuq_dbg_bytes(dbg).size);
	npuq_dbg_close(dbg);
	save_arrays("a", 2, TIMES(3, 2, 1));
	save_arrays("b", 1, TIMES(3, 2, 1));
	EXPECT_FAILS_WITH(compare("--dbg", path), CULPRIT "mid,");
}

TEST(arrays_take_their_order_from_the_times_of_either_side)
{
	save_arrays("a", 2, TIMES(1, 2, 3));
	save_arrays("b", 1, TIMES(0));
	EXPECT_FAILS_WITH(compare(), CULPRIT "mid,");
	EXPECT_HAS(compare().out, "that of the files' times");
	save_arrays("a", 2, TIMES(3, 2, 1));
	save_arrays("b", 1, TIMES(1, 2, 3));
	EXPECT_FAILS_WITH(compare(), CULPRIT "mid,");
}

TEST(without_an_order_nothing_is_called_first)
{
	static const time_t times[][2][3] = {
		{ { 0 }, { 0 } },
		{ { 1, 2, 2 }, { 1, 2, 2 } },
		{ { 1, 2, 3 }, { 1, 3, 2 } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
		save_arrays("a", 2, times[i][0]);
		save_arrays("b", 1, times[i][1]);
		EXPECT_FAILS_WITH(compare(),
				  "Several operators diverge, and their order is not known");
		EXPECT_HAS(compare("--json").out, "\"culprit\":null");
	}
}

TEST(the_operator_that_adds_most_leads_not_the_one_that_crosses_the_limit)
{
	static const float errors[] = { 0, 0.004F, 0.045F, 0.049F, 0.052F, 0.056F };

	save_letters("a", "uvw", 1);
	for (size_t i = 1; i < ARRAY_SIZE(errors); i++) {
		SAVE_OP("a", textf("op%zu", i), INPUT(2 + 2 * errors[i - 1]),
			OUTPUT(2 + 2 * errors[i]));
		SAVE_OP("b", textf("op%zu", i), INPUT(2), OUTPUT(2));
	}
	EXPECT_FAILS_WITH(compare(), CULPRIT "Op op2, output 0.\nFirst to diverge: Op op4");
}

TEST(a_module_is_not_blamed_for_one_that_it_holds)
{
	for (int side = 0; side < 2; side++) {
		const char *folder = side ? "b" : "a";

		SAVE_OP(folder, "block.norm", INPUT(2), OUTPUT(side ? 2 : 2.04F));
		SAVE_OP(folder, "block.dense", INPUT(side ? 2 : 2.04F), OUTPUT(side ? 2 : 3));
		SAVE_OP(folder, "block", INPUT(2), OUTPUT(side ? 4 : 5));
	}
	EXPECT_FAILS_WITH(compare(), CULPRIT "Op block.dense");
}

TEST(a_name_map_pairs_by_name_or_pattern_and_outranks_namesakes)
{
	const char *map = save_map("\xef\xbb\xbf{\"conv/dequant\": \"conv\",\r\n"
				   "\"model.*\": \"net/*/out\", \"absent\": \"x\"}");

	save_typed("a", "Conv2D", "conv", OUTPUT(100));
	save_typed("a", "Dequant", "conv/dequant", OUTPUT(1));
	save_typed("a", "Relu", "model.relu", OUTPUT(2));
	save_typed("b", "Conv2D", "conv", OUTPUT(1));
	save_typed("b", "Relu", "net/relu/out", OUTPUT(2));
	EXPECT_EQ(1, compare().status);
	EXPECT_EQ(0, compare("--map", map).status);
	EXPECT_HAS(compare("--map", map).out, "that the run lacks: 1, such as absent.");
}

TEST(a_bad_name_map_is_refused_with_its_cause)
{
	static const char *const cases[][2] = {
		{ "x,y", "line 1" },
		{ "[]", "a name map is an object" },
		{ "{\"x\": 1}", "not a string" },
		{ "{\"x*\": \"y\"}", "one '*' each" },
		{ "{\"x\": \" \"}", "an empty name" },
		{ "{\"x.y\": \"a\", \"x/y\": \"b\"}", "twice" },
	};

	save_letters("a", "x", 1);
	save_letters("b", "x", 1);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct run_result run = compare("--map", save_map(cases[i][0]));

		EXPECT_EQ(1, run.status);
		EXPECT_HAS(run.err, cases[i][1]);
	}
}

TEST(ignored_types_are_left_out_with_their_namesakes)
{
	save_typed("a", "Cast", "cast", OUTPUT(1));
	save_typed("a", "Quant", "quant", OUTPUT(127));
	save_letters("a", "x", 1);
	save_array("b", "x", 1, 1);
	save_array("b", "quant", 1, 2);
	EXPECT_EQ(1, compare().status);
	EXPECT_EQ(0, compare("--ignore-types", "cast, Quant").status);
	EXPECT_EQ(1, compare("--ignore-types", "Cast,Quant,Op", "--partial").status);
}

TEST(a_large_page_gives_most_operators_a_brief_row)
{
	const char *page = scratch_path("page.html");
	struct stat status;

	for (int i = 0; i < 2600; i++)
		SAVE_OP("a", textf("%0200d", i), INPUT(1), INPUT(1), OUTPUT(1));
	ASSERT_EQ(0,
		  run_npuq("dump", "compare", scratch_path("a"), scratch_path("a"), "--html", page)
			  .status);
	ASSERT_EQ(0, stat(page, &status));
	EXPECT_LT(status.st_size, 2 << 20);
	EXPECT_HAS(text_of_file(page), textf("%0200d", 2599));
}

TEST_HARNESS_MAIN
