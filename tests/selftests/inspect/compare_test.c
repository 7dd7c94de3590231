// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* Pairing two runs, and finding the operator to blame. */
#include <math.h>

#include <kselftest_harness.h>

#include "dumpfile/dump_helpers.h"

#define STEPS 3
#define LAYERS 4
#define LATER "20231114221320"
#define CULPRIT "Adds the most error: "

#define compare(...) \
	run_npuq("dump", "compare", scratch_path("a"), scratch_path("b"), ##__VA_ARGS__)

struct run {
	const char *root;
	const char *started;
	uint32_t model_id;
	float first_input;
	/* Where a layer goes wrong, if @error is not 0. */
	int bad_step, bad_layer;
	float error;
};

/* A chain of layers, each doubling its input, in CANN's folders. */
static void save_run(struct run run)
{
	for (int step = 0; step < STEPS; step++) {
		float value = run.first_input + (float)step;
		const char *folder =
			textf("%s/%s/0/net/%u/%d", run.root, run.started, run.model_id, step);

		for (int layer = 0; layer < LAYERS; layer++) {
			bool bad = step == run.bad_step && layer == run.bad_layer;
			float next = 2 * value * (1 + (bad ? run.error : 0));

			SAVE_OP(folder, textf("block/%c", 'z' - layer), INPUT(value, -value),
				OUTPUT(next, -next));
			value = next;
		}
	}
}

static const struct run reference = { "b", "20200913122640", 7, 1 };

TEST(equal_runs_pass_whatever_their_times_and_model_ids)
{
	struct run_result run;

	save_run((struct run){ "a", LATER, 1, 1 });
	save_run(reference);
	run = compare();
	EXPECT_EQ(0, run.status);
	EXPECT_STREQ("No operator diverges.\nThe models' inputs are identical.\n"
		     "Outputs compared: 12, of 12 in the run and 12 in the reference.\n"
		     "Identical: 24, agreeing: 0, diverging: 0, skipped: 0, unpaired: 0.\n",
		     run.out);
}

TEST(a_planted_regression_is_the_one_named)
{
	struct run_result run;

	save_run((struct run){ "a", LATER, 1, 1, .bad_step = 1, .bad_layer = 2, .error = 0.5F });
	save_run(reference);
	run = compare();
	EXPECT_EQ(1, run.status);
	EXPECT_HAS(run.out, CULPRIT
		   "Op block/x, output 0 (device 0, model net, step 1): relative distance 0.5 ");
}

TEST(a_small_regression_passes_but_is_pointed_out)
{
	save_run((struct run){ "a", LATER, 1, 1, .bad_layer = 1, .error = 0.01F });
	save_run(reference);
	EXPECT_EQ(0, compare().status);
	EXPECT_HAS(compare().out, "within the thresholds: Op block/y, output 0");
	EXPECT_HAS(compare("--max-distance", "0.001").out, CULPRIT "Op block/y");
	EXPECT_EQ(0, compare("--max-distance", "0", "--tolerance", "1").status);
}

TEST(different_inputs_blame_no_operator)
{
	struct run_result run;

	save_run((struct run){ "a", LATER, 1, 5 });
	save_run(reference);
	run = compare();
	EXPECT_EQ(1, run.status);
	EXPECT_EQ(run.out, strstr(run.out, "The models' inputs differ: Op block/z, input 0"));
	EXPECT_HAS(compare("--json").out, "\"culprit\":null");
}

TEST(a_different_weight_is_told_from_a_faulty_operator)
{
	SAVE_OP("a", "first", INPUT(1), OUTPUT(2));
	SAVE_OP("a", "conv", INPUT(2), INPUT(3), OUTPUT(6));
	SAVE_OP("b", "first", INPUT(1), OUTPUT(2));
	SAVE_OP("b", "conv", INPUT(2), INPUT(4), OUTPUT(8));
	EXPECT_HAS(compare().out, "was not dumped differs: Op conv, input 1");
}

TEST(steps_and_devices_pair_with_their_own)
{
	SAVE_OP("a/20230101000000/0/net/1/1", "op", OUTPUT(1));
	SAVE_OP("a/20230101000000/1/net/1/1", "op", OUTPUT(2));
	SAVE_OP("b/1/net/9/1", "op", OUTPUT(2));
	SAVE_OP("b/0/net/9/0", "op", OUTPUT(3));
	SAVE_OP("b/0/other/9/1", "op", OUTPUT(4));
	SAVE_OP("b/0/net/9/1", "op", OUTPUT(1));
	EXPECT_HAS(compare().out,
		   "Identical: 2, agreeing: 0, diverging: 0, skipped: 0, unpaired: 2.");
}

TEST(repeated_operators_pair_by_occurrence)
{
	for (int i = 0; i < 3; i++)
		SAVE_OP("a", "loop", OUTPUT((float)i));
	for (int i = 0; i < 2; i++)
		SAVE_OP("b", "loop", OUTPUT((float)i));
	EXPECT_HAS(compare().out, "Identical: 2,");
	EXPECT_HAS(compare().out, "loop (only in the run under test)");
}

TEST(a_fused_operator_pairs_by_its_original_name)
{
	struct npuq_dump_tensor fused = OUTPUT(0, 2);

	fused.original_name = "net/relu";
	SAVE_OP("a", "net/conv", INPUT(1), fused);
	SAVE_OP("b", "net/conv", INPUT(1), OUTPUT(-3, 2));
	SAVE_OP("b", "net/relu", INPUT(-3, 2), OUTPUT(0, 2));
	EXPECT_HAS(compare().out,
		   "Identical: 1, agreeing: 0, diverging: 0, skipped: 0, unpaired: 1.");
	EXPECT_HAS(run_npuq("dump", "compare", scratch_path("b"), scratch_path("a")).out,
		   "Identical: 1, agreeing: 0, diverging: 0, skipped: 0, unpaired: 1.");
}

TEST(a_run_matches_its_own_export)
{
	struct npuq_dump_tensor fused = OUTPUT(0, 2);

	fused.original_name = "relu";
	save_run((struct run){ "a", LATER, 1, 1 });
	SAVE_OP("a", textf("%0300d", 1), INPUT(1), fused, OUTPUT(3));
	ASSERT_EQ(0,
		  run_npuq("dump", "export", scratch_path("a"), "--out", scratch_path("b")).status);
	EXPECT_HAS(compare().out,
		   "Identical: 27, agreeing: 0, diverging: 0, skipped: 0, unpaired: 0.");
}

TEST(an_export_beside_its_dump_is_not_another_occurrence)
{
	for (int i = 0; i < 2; i++) {
		SAVE_OP("a", "loop", OUTPUT((float)i));
		SAVE_OP("b", "loop", OUTPUT((float)i));
	}
	ASSERT_EQ(0,
		  run_npuq("dump", "export", scratch_path("a"), "--out", scratch_path("a")).status);
	EXPECT_HAS(compare().out,
		   "Identical: 2, agreeing: 0, diverging: 0, skipped: 0, unpaired: 0.");
}

TEST(untyped_bytes_match_their_export_and_nothing_else)
{
	struct npuq_dump_tensor bytes = OUTPUT(1, 2), other = OUTPUT(1, 2.0000002F);

	bytes.tensor.dtype = other.tensor.dtype = NPUQ_DT_UNDEFINED;
	SAVE_OP("a", "x", bytes);
	SAVE_OP("c", "x", other);
	ASSERT_EQ(0,
		  run_npuq("dump", "export", scratch_path("a"), "--out", scratch_path("b")).status);
	EXPECT_EQ(0, compare().status);
	EXPECT_HAS(run_npuq("dump", "compare", scratch_path("b"), scratch_path("c")).out,
		   "values that must be equal differ");
}

TEST(two_files_pair_whatever_they_are_called)
{
	EXPECT_EQ(0, run_npuq("dump", "compare", SAVE_OP("a", "x", OUTPUT(1)),
			      SAVE_OP("b", "y", OUTPUT(1)))
			     .status);
}

TEST(nothing_in_common_fails)
{
	SAVE_OP("a", "x", OUTPUT(1));
	SAVE_OP("b", "y", OUTPUT(1));
	EXPECT_EQ(1, compare().status);
	EXPECT_HAS(compare().out, "Nothing pairs");
}

TEST(models_of_different_names_pair_from_their_own_folders)
{
	SAVE_OP("a/0/net_fp16/1/0", "x", OUTPUT(1));
	SAVE_OP("b/0/net_fp32/1/0", "x", OUTPUT(1));
	EXPECT_HAS(compare().out, "The models' names differ");
	EXPECT_EQ(0, run_npuq("dump", "compare", scratch_path("a/0/net_fp16"),
			      scratch_path("b/0/net_fp32"))
			     .status);
}

TEST(rows_name_their_device_where_there_are_several)
{
	SAVE_OP("a/0/net/1/4", "x", OUTPUT(1));
	SAVE_OP("a/1/net/1/4", "x", OUTPUT(1));
	SAVE_OP("b/0/net/1/4", "x", OUTPUT(1));
	EXPECT_HAS(compare().out, "x, device 1, step 4 (only in the run under test)");
}

TEST(an_operator_without_its_inputs_is_not_excused)
{
	SAVE_OP("a", "first", INPUT(1), OUTPUT(2));
	SAVE_OP("a", "second", OUTPUT(3));
	SAVE_OP("b", "first", INPUT(5), OUTPUT(2));
	SAVE_OP("b", "second", OUTPUT(9));
	EXPECT_HAS(compare().out, "the dumps lack the inputs that would tell why");
}

TEST(two_reports_cannot_share_the_output)
{
	SAVE_OP("a", "x", OUTPUT(1));
	SAVE_OP("b", "x", OUTPUT(1));
	EXPECT_EQ(0, compare("--json", "--csv", scratch_path("table")).status);
	EXPECT_EQ(2, compare("--json", "--csv", "-").status);
	EXPECT_EQ(2, compare("--html", "-", "--csv", "-").status);
}

TEST(each_kind_of_divergence_fails)
{
	struct npuq_dump_tensor large = OUTPUT(0), larger = OUTPUT(0);
	const struct npuq_dump_tensor *pairs[][2] = {
		{ (struct npuq_dump_tensor[]){ OUTPUT(1, NAN) },
		  (struct npuq_dump_tensor[]){ OUTPUT(1, 2) } },
		{ (struct npuq_dump_tensor[]){ OUTPUT(1, 2) },
		  (struct npuq_dump_tensor[]){ OUTPUT(1, INFINITY) } },
		{ (struct npuq_dump_tensor[]){ OUTPUT(1e-20F) },
		  (struct npuq_dump_tensor[]){ OUTPUT(0) } },
		{ (struct npuq_dump_tensor[]){ OUTPUT(1, 2) },
		  (struct npuq_dump_tensor[]){ OUTPUT(1, 2, 3) } },
		{ &large, &larger },
	};

	large.tensor.dtype = larger.tensor.dtype = NPUQ_DT_INT32;
	large.tensor.data = &(const int32_t){ 100000 };
	larger.tensor.data = &(const int32_t){ 100001 };
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		save_tensors("a", textf("op%zu", i), pairs[i][0], 1);
		save_tensors("b", textf("op%zu", i), pairs[i][1], 1);
	}
	EXPECT_HAS(compare().out, "Identical: 0, agreeing: 0, diverging: 5,");
}

TEST(one_wrong_value_among_many_diverges)
{
	float right[64], wrong[64];

	for (size_t i = 0; i < ARRAY_SIZE(right); i++)
		right[i] = wrong[i] = 1;
	wrong[40] = 1.25F;
	SAVE_OP("a", "op", float_row(NPUQ_OUTPUT, wrong, 64));
	SAVE_OP("b", "op", float_row(NPUQ_OUTPUT, right, 64));
	EXPECT_HAS(compare().out, "peak error 0.25 is above 0.1");
}

TEST(a_mask_of_infinities_on_both_sides_agrees)
{
	SAVE_OP("a", "mask", OUTPUT(1, -INFINITY));
	SAVE_OP("b", "mask", OUTPUT(1, -INFINITY));
	EXPECT_EQ(0, compare().status);
	EXPECT_HAS(compare().out, "both sides have NaN or infinity in the same places");
}

TEST(marks_are_honoured)
{
	struct npuq_dump_tensor missing = INPUT(1), doubtful = OUTPUT(9);
	const char *text;

	missing.mark = NPUQ_DUMP_MISSING;
	doubtful.mark = NPUQ_DUMP_MAY_HAVE_CHANGED;
	SAVE_OP("a", "op", missing, doubtful);
	SAVE_OP("b", "op", INPUT(1), OUTPUT(2));
	text = compare().out;
	EXPECT_HAS(text, CULPRIT "Op op, output 0");
	EXPECT_HAS(text, "Its inputs were not compared");
	EXPECT_HAS(text, "the tensor may have changed while it was dumped.\n");
	EXPECT_HAS(text, "(the tensor is missing from its dump)");
}

TEST(an_unreadable_file_fails_the_comparison_but_not_the_rest)
{
	struct run_result run;

	SAVE_OP("a", "x", OUTPUT(1));
	SAVE_OP("b", "x", OUTPUT(1));
	SAVE_OP("a", "y", OUTPUT(1));
	ASSERT_EQ(0, truncate(SAVE_OP("b", "y", OUTPUT(1)), 20));
	run = compare();
	EXPECT_EQ(1, run.status);
	EXPECT_HAS(run.err, "cut short");
	EXPECT_HAS(run.out, "Identical: 1, agreeing: 0, diverging: 0, skipped: 1, unpaired: 0.");
}

TEST(differing_layouts_and_types_are_brought_together)
{
	const char *a = sample_path("dump/synthetic/a/Relu.mixed_layout.8.1.1700000000000008");
	const char *b = sample_path("dump/synthetic/b/Relu.mixed_layout.8.1.1700000001000008");

	if (!a || !b)
		SKIP(return, "no samples");
	EXPECT_EQ(0, run_npuq("dump", "compare", a, b).status);
	EXPECT_EQ(1, run_npuq("dump", "compare", a, b, "--raw").status);
}

TEST(a_side_without_the_original_shape_borrows_it)
{
	static const int64_t blocked[] = { 1, 1, 1, 2, 16 }, nhwc[] = { 1, 1, 2, 2 };
	struct npuq_dump_tensor device = OUTPUT(1, 2, 99, [16] = 3, 4, [31] = 0),
				plain = OUTPUT(1, 2, 3, 4);

	device.tensor.format = NPUQ_FORMAT_NC1HWC0;
	device.tensor.shape = (struct npuq_shape){ blocked, 5 };
	plain.tensor.format = NPUQ_FORMAT_NHWC;
	plain.tensor.shape = (struct npuq_shape){ nhwc, 4 };
	SAVE_OP("a", "op", device);
	SAVE_OP("b", "op", plain);
	EXPECT_HAS(compare().out, "Identical: 1,");
}

TEST(names_are_not_formulas_in_the_table)
{
	SAVE_OP("a", "=cmd,\"x\"", OUTPUT(1));
	SAVE_OP("b", "=cmd,\"x\"", OUTPUT(1));
	ASSERT_EQ(0, compare("--csv", scratch_path("t.csv")).status);
	EXPECT_HAS(text_of_file(scratch_path("t.csv")), "\r\n0,Op,\"'=cmd,\"\"x\"\"\",float32,");
}

TEST(a_report_that_cannot_be_written_fails)
{
	SAVE_OP("a", "x", OUTPUT(1));
	SAVE_OP("b", "x", OUTPUT(1));
	EXPECT_EQ(1, compare("--csv", scratch_path("none/t.csv")).status);
	EXPECT_EQ(1, compare("--html", "/dev/full").status);
}

TEST(names_are_not_markup_in_the_page)
{
	SAVE_OP("a", "</script><img src=planted>", OUTPUT(3));
	SAVE_OP("b", "</script><img src=planted>", OUTPUT(1));
	ASSERT_EQ(1, compare("--html", scratch_path("page.html")).status);
	EXPECT_HAS(text_of_file(scratch_path("page.html")), "img src=planted");
	EXPECT_EQ(NULL, strstr(text_of_file(scratch_path("page.html")), "</script><img"));
}

TEST_HARNESS_MAIN
