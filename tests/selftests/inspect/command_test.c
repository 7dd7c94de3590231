// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* npuq dump show, stats and export, and the hints that they take. */
#include <math.h>
#include <sys/stat.h>

#include <jansson.h>
#include <kselftest_harness.h>

#include "dumpfile/dump_helpers.h"

static const char *save_marked(void)
{
	struct npuq_dump_tensor tensors[] = { INPUT(1, 2, 3), INPUT(4, 5), OUTPUT(6) };
	const struct npuq_dump dump = { .op_type = "Add",
					.op_name = "sum",
					.time_us = DUMP_TIME,
					.tensors = tensors,
					.tensor_count = 3,
					.dfx_message = "cause: killed\npid: 7\n" };

	tensors[0].mark = NPUQ_DUMP_MISSING;
	tensors[2].mark = NPUQ_DUMP_MAY_HAVE_CHANGED;
	return save_dump("marked", NPUQ_DUMP_NAME_EXCEPTION, &dump);
}

TEST(show_tells_the_message_and_the_marks)
{
	const char *path = save_marked(), *text = run_npuq("dump", "show", path).out;
	json_t *json = json_loads(run_npuq("dump", "show", "--json", path).out, 0, NULL);
	const char *message, *first, *last;

	EXPECT_HAS(text, "    cause: killed\n    pid: 7\n");
	EXPECT_HAS(text, "input 0: FLOAT ND 3, 12 bytes\n    MISSING");
	EXPECT_HAS(text, "input 1: FLOAT ND 2, 8 bytes\n    values 4 5\n");
	EXPECT_HAS(text, "output 0: FLOAT ND 1, 4 bytes\n    MAY HAVE CHANGED");
	ASSERT_EQ(0,
		  json_unpack(json, "{s[{ss s[{ss sn}{sn}{ss}]}]}", "dumps", "dfx_message",
			      &message, "tensors", "mark", &first, "stats", "mark", "mark", &last));
	EXPECT_STREQ("cause: killed\npid: 7\n", message);
	EXPECT_STREQ("missing", first);
	EXPECT_STREQ("may have changed", last);
	json_decref(json);
}

TEST(export_gives_a_missing_tensor_no_file)
{
	const char *path = save_marked(),
		   *stem = textf("%s/%s", scratch_path("out"), basename(path));
	struct run_result run = run_npuq("dump", "export", path, "--out", scratch_path("out"));

	EXPECT_EQ(0, run.status);
	EXPECT_HAS(run.err, "input 0 is missing");
	EXPECT_HAS(run.err, "output 0 may have changed");
	EXPECT_EQ(-1, access(textf("%s.input.0.npy", stem), F_OK));
	EXPECT_EQ(0, access(textf("%s.input.1.npy", stem), F_OK));
	EXPECT_HAS(text_of_file(textf("%s.marks.json", stem)),
		   "\"output.0\": \"may have changed\"");
}

TEST(export_lists_both_marks_of_a_tensor_that_has_two)
{
	struct npuq_dump_tensor tensor = OUTPUT(1);
	const char *path, *out = scratch_path("out");

	tensor.of_model = true;
	tensor.mark = NPUQ_DUMP_MAY_HAVE_CHANGED;
	path = save_tensors("d", "x", &tensor, 1);
	ASSERT_EQ(0, run_npuq("dump", "export", path, "--out", out).status);
	EXPECT_HAS(text_of_file(textf("%s/%s.marks.json", out, basename(path))),
		   "\"output.0\": \"the model's, and may have changed\"");
}

TEST(an_export_replaces_an_earlier_one)
{
	const char *path = SAVE_OP("d/0/net", "x", OUTPUT(1)), *out = scratch_path("out");
	const char *array = textf("%s/0/net/%s.output.0.npy", out, basename(path));

	ASSERT_EQ(0, run_npuq("dump", "export", scratch_path("d"), "--out", out).status);
	ASSERT_EQ(0, truncate(array, 0));
	EXPECT_EQ(0, run_npuq("dump", "export", scratch_path("d"), "--out", out).status);
	EXPECT_HAS(text_of_file(array), "NUMPY");
}

TEST(stats_names_the_first_nan_in_the_order_of_execution)
{
	struct run_result run;

	SAVE_OP("run/2", "zeta", INPUT(1), OUTPUT(2));
	SAVE_OP("run/2", "net/div", INPUT(2), OUTPUT(1, INFINITY));
	SAVE_OP("run/10", "alpha", INPUT(INFINITY), OUTPUT(NAN));
	run = run_npuq("dump", "stats", scratch_path("run"));
	EXPECT_EQ(0, run.status);
	EXPECT_HAS(run.out,
		   "First NaN or infinity: Op net/div, output 0: 0 NaN, 1 infinite, in 2/");
}

TEST(a_folder_of_single_operators_is_a_device_and_not_a_step)
{
	SAVE_OP("20231114221320/3", "x", OUTPUT(1));
	EXPECT_HAS(run_npuq("dump", "stats", scratch_path("20231114221320/"), "--json").out,
		   "\"device\": 3, \"model\": \"\", \"step\": null");
}

TEST(a_run_that_lost_dumps_says_so)
{
	SAVE_OP("d", "x", OUTPUT(1));
	EXPECT_STREQ("", run_npuq("dump", "stats", scratch_path("d")).err);
	ASSERT_EQ(0, npuq_file_save(scratch_path("d/dropped.7.0000002a.json"), 0, "{}", 2));
	EXPECT_HAS(run_npuq("dump", "stats", scratch_path("d")).err, "were never written");
}

TEST(an_option_of_stats_is_never_ignored)
{
	const char *path = SAVE_OP("d", "x", OUTPUT(1));

	EXPECT_EQ(2, run_npuq("dump", "stats", path, "--l2norm").status);
	EXPECT_EQ(2, run_npuq("dump", "stats", path, "--json", "--csv", "-").status);
}

TEST(the_statistics_file_has_the_chosen_columns)
{
	struct npuq_dump_tensor tensors[] = { OUTPUT(3, -4), INPUT(NAN, 1.5F, -INFINITY),
					      INPUT(0) };
	const struct npuq_dump dump = { "a", "Add", 1, 2, DUMP_TIME, tensors, 3 };
	const char *path = scratch_path("Add.a.1.2.1700000000000000.csv");

	tensors[2].mark = NPUQ_DUMP_MISSING;
	ASSERT_EQ(0, npuq_dump_write_stats(scratch_folder(), &dump, NPUQ_STATS_DEFAULT, 0, NULL));
	EXPECT_STREQ("Input/Output,Index,Data Size,Data Type,Format,Shape,Max Value,Min Value,"
		     "Avg Value,Count,Nan Count,Negative Inf Count,Positive Inf Count\n"
		     "Input,0,12,DT_FLOAT,ND,3,1.5,-inf,nan,3,1,1,0\n"
		     "Input,1,4,DT_FLOAT,ND,1,,,,,,,\n"
		     "Output,0,8,DT_FLOAT,ND,2,3,-4,-0.5,2,0,0,0\n",
		     text_of_file(path));
	EXPECT_STREQ(text_of_file(path),
		     run_npuq("dump", "stats", save_dump("d", NPUQ_DUMP_NAME_DATA, &dump), "--csv",
			      "-")
			     .out);
	unlink(path);
	ASSERT_EQ(0, npuq_dump_write_stats(scratch_folder(), &dump,
					   NPUQ_STATS_MIN | NPUQ_STATS_L2NORM, 0, NULL));
	EXPECT_HAS(text_of_file(path), "Shape,Count,Min Value,l2norm\n");
	EXPECT_HAS(text_of_file(path), "Output,0,8,DT_FLOAT,ND,2,2,-4,5\n");
}

static void save_statistics(const char *op_name, uint64_t tick, struct npuq_dump_tensor tensor,
			    uint32_t columns)
{
	const struct npuq_dump dump = { op_name, "Op", 1, 2, DUMP_TIME + tick, &tensor, 1 };

	if (npuq_dump_write_stats(scratch_path("run"), &dump, columns, 0, NULL))
		abort();
}

TEST(stats_finds_the_first_nan_in_statistics_files)
{
	const char *hashed = textf("%0300d", 7);
	struct run_result run;

	save_statistics("zeta", 0, OUTPUT(3, -4), NPUQ_STATS_DEFAULT);
	save_statistics(hashed, 1, INPUT(1, NAN, NAN, -INFINITY), NPUQ_STATS_DEFAULT);
	save_statistics("alpha", 2, OUTPUT(NAN), NPUQ_STATS_DEFAULT);
	save_bytes("run/report.csv", "a,b\n", 4);
	run = run_npuq("dump", "stats", scratch_path("run"));
	EXPECT_EQ(0, run.status);
	EXPECT_STREQ("", run.err);
	EXPECT_HAS(run.out, "-4            3         -0.5        0        0  zeta (as recorded)\n");
	EXPECT_HAS(run.out, textf("infinity: Op %s, input 0: 2 NaN, 1 infinite", hashed));
}

TEST(a_figure_that_a_statistics_file_lacks_is_not_made_up)
{
	const char *run = scratch_path("run");

	save_statistics("a", 0, OUTPUT(3, NAN), NPUQ_STATS_MAX);
	EXPECT_HAS(run_npuq("dump", "stats", run).out, "some statistics files do not count them");
	EXPECT_HAS(run_npuq("dump", "stats", run, "--json").out,
		   "\"count\": 2, \"min\": null, \"max\": 3.0, \"mean\": null, \"l2norm\": null, "
		   "\"nan\": null");
	save_statistics("b", 1, OUTPUT(3, NAN), NPUQ_STATS_AVG);
	EXPECT_HAS(run_npuq("dump", "stats", run).out, "Op b, output 0: not counted");
}

TEST(what_needs_tensors_says_that_there_are_only_statistics)
{
	const char *run = scratch_path("run");

	save_statistics("a", 0, OUTPUT(1), NPUQ_STATS_DEFAULT);
	EXPECT_HAS(run_npuq("dump", "show", run).err, "only their statistics");
	EXPECT_HAS(run_npuq("dump", "stats", run, "--csv", "-").err, "only their statistics");
	EXPECT_HAS(run_npuq("dump", "show", textf("%s/Op.a.1.2.%ld.csv", run, DUMP_TIME)).err,
		   "only their statistics");
}

#define HEADING "Input/Output,Index,Data Size,Data Type,Format,Shape,Count,Max Value\n"

TEST(a_renamed_statistics_file_does_not_pass_for_a_dump)
{
	static const char table[] = HEADING "Output,0,4,DT_FLOAT,ND,1,1,7\n";
	const char *path = save_bytes("renamed.csv", table, strlen(table));
	struct run_result run = run_npuq("dump", "stats", path, "--csv", "-");

	EXPECT_EQ(1, run.status);
	EXPECT_HAS(run.err, "only their statistics");
	EXPECT_EQ(1, run_npuq("dump", "show", path).status);
	EXPECT_HAS(run_npuq("dump", "stats", path).out, "(as recorded)");
}

static struct run_result stats_of_table(const char *text)
{
	return run_npuq("dump", "stats",
			save_bytes("Op.a.1.2.1700000000000000.csv", text, strlen(text)));
}

TEST(a_statistics_file_reads_the_same_after_a_spreadsheet)
{
	const char *clean = stats_of_table(HEADING "Input,0,16,DT_INT64,ND,1x2,2,9007199254740993\n"
						   "Output,0,4,UNKNOW,UNKNOW,-,NA\n")
				    .out;

	EXPECT_HAS(clean, "9007199254740993");
	EXPECT_HAS(clean, "output.0  UNDEFINED");
	EXPECT_STREQ(clean,
		     stats_of_table(
			     "\xef\xbb\xbf\"input/output\"; Index;Data Size;Data Type;Format;"
			     "Shape;Count;MAX VALUE\r\n;;;\r"
			     "input;0;16;DT_INT64;ND;\"1x2\";2; 9007199254740993 \r\n"
			     "Output;0;4;UNKNOW;UNKNOW;-;NA")
			     .out);
}

TEST(a_damaged_statistics_file_is_refused_with_its_line)
{
	static const char *const cases[][2] = {
		{ HEADING "Input,0,8,DT_FLOAT,ND,2,2", "line 2: its cells are not the 8" },
		{ HEADING "Input,0,8,DT_FLOAT,ND,2,2,big", "'big' cannot stand under 'Max Value'" },
		{ HEADING "Input,0,8,DT_FLOAT,ND,2,-2,1", "'-2' cannot stand under 'Count'" },
		{ HEADING "Input,0,8,DT_FLOAT,ND,2y,2,1", "'2y' cannot stand under 'Shape'" },
		{ HEADING "Output,0,8,-,-,-,,\nInput,0,8,-,-,-,,", "line 3: the rows are out of" },
		{ "Input/Output,Index,Data Size\n", "line 1: there is no column 'Data Type'" },
		{ "some,other,table\n", "not a table of statistics" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct run_result run = stats_of_table(cases[i][0]);

		EXPECT_EQ(1, run.status);
		EXPECT_HAS(run.err, cases[i][1]);
	}
}

TEST(bad_files_are_named_and_the_rest_is_read)
{
	static const char terabytes[] = "\x0e\0\0\0\0\0\0\0\x0a\x03"
					"2.0\x1a\x07\x30\x80\x80\x80\x80\x80\x40";
	static const char *const commands[] = { "show", "stats", "export" };

	SAVE_OP(".", "sound", OUTPUT(1));
	ASSERT_EQ(0, truncate(SAVE_OP(".", "cut", OUTPUT(1, 2, 3)), 50));
	ASSERT_EQ(0, mkfifo(scratch_path("pipe"), 0600));
	save_bytes("empty", "", 0);
	save_bytes("notes.txt", "these are my notes", 18);
	save_bytes("garbled", "\2\0\0\0\0\0\0\0\xff\xff", 10);
	save_bytes("huge", terabytes, sizeof(terabytes) - 1);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		struct run_result run =
			run_npuq("dump", commands[i], scratch_folder(),
				 i == 2 ? textf("--out=%s", scratch_path("out")) : NULL);

		EXPECT_EQ(1, run.status);
		EXPECT_HAS(run.out, i == 2 ? "Wrote 1 file" : "sound");
		EXPECT_HAS(run.err, "1700000000000001: cut short: output 0 needs 12 bytes");
		EXPECT_HAS(run.err, "pipe: not a regular file");
		EXPECT_HAS(run.err, "empty: too short");
		EXPECT_HAS(run.err, "notes.txt: not a dump");
		EXPECT_HAS(run.err, "garbled: damaged");
		EXPECT_HAS(run.err, "huge: cut short: output 0 needs 2199023255552 bytes");
	}
}

TEST(names_cannot_drive_the_terminal)
{
	const char *path = SAVE_OP("d", "a\033[2Jb", OUTPUT(NAN));

	EXPECT_HAS(run_npuq("dump", "show", path).out, "operator a\\x1b[2Jb");
	EXPECT_EQ(NULL, strchr(run_npuq("dump", "stats", path).out, '\033'));
}

static const char *save_brief(void)
{
	struct npuq_dump_tensor tensors[] = { INPUT(1, 2, 3, 4, 5, 6), OUTPUT(7, 8) };
	const struct npuq_dump dump = { .time_us = DUMP_TIME,
					.tensors = tensors,
					.tensor_count = 2 };

	for (size_t i = 0; i < ARRAY_SIZE(tensors); i++) {
		tensors[i].tensor.dtype = NPUQ_DT_UNDEFINED;
		tensors[i].tensor.shape.rank = 0;
	}
	return save_dump("brief", NPUQ_DUMP_NAME_BRIEF, &dump);
}

TEST(dtype_and_shape_serve_a_brief_dump)
{
	const char *path = save_brief();
	struct run_result run =
		run_npuq("dump", "show", path, "--dtype", "float32", "--shape", "input.0=2x3");

	EXPECT_HAS(run.out, "input 0: FLOAT ND 2x3, 24 bytes\n    values 1 2 3 4 5 6\n");
	EXPECT_HAS(run.out, "output 0: FLOAT ND 2, 8 bytes\n    values 7 8\n");
	run = run_npuq("dump", "show", path, "--dtype", "float32", "--shape", "input.0=5x5");
	EXPECT_EQ(1, run.status);
	EXPECT_HAS(run.err, "input 0: as FLOAT its shape takes 100 bytes, but it has 24");
	EXPECT_EQ(2, run_npuq("dump", "show", path, "--shape", "2xx3y").status);
}

TEST(a_hint_that_matches_nothing_is_told)
{
	const char *one = SAVE_OP("d", "a", INPUT(1)), *two = SAVE_OP("d", "b", INPUT(1), INPUT(2));
	struct run_result run = run_npuq("dump", "stats", one, "--dtype", "input.1=int32");

	EXPECT_EQ(1, run.status);
	EXPECT_HAS(run.err, "--dtype input.1=int32: no dump of tensors has an input 1");
	run = run_npuq("dump", "stats", scratch_path("d"), "--dtype", "input.1=int32");
	EXPECT_TRUE(!run.status && !*run.err);
	EXPECT_STREQ("", run_npuq("dump", "compare", one, two, "--shape", "input.1=1x1").err);
	run = run_npuq("dump", "show", one, "--dtype", "int32");
	EXPECT_EQ(0, run.status);
	EXPECT_HAS(run.err, "--dtype int32 changed nothing");
}

TEST(a_shape_brings_a_tensor_out_of_the_devices_layout)
{
	const char *path = SAVE_OP("d", "conv", blocked_image(NPUQ_INPUT, false));

	EXPECT_HAS(run_npuq("dump", "show", path, "--shape", "1,1,2,3").out,
		   "originally NHWC 1x1x2x3");
}

TEST(an_input_that_fits_two_formats_takes_the_outputs)
{
	static const int64_t device[] = { 1, 1, 2, 2, 2 }, cube[] = { 1, 2, 2, 2 };
	struct npuq_dump_tensor input = INPUT(1, 2, 3, 4, 5, 6, 7, 8), output;

	input.tensor.format = NPUQ_FORMAT_NC1HWC0;
	input.tensor.shape = (struct npuq_shape){ device, 5 };
	input.tensor.original_shape = (struct npuq_shape){ cube, 4 };
	output = input;
	output.role = NPUQ_OUTPUT;
	output.tensor.original_format = NPUQ_FORMAT_NHWC;
	input.tensor.original_format = NPUQ_FORMAT_RESERVED;
	EXPECT_HAS(run_npuq("dump", "show", SAVE_OP("d", "relu", input, output)).out,
		   "input 0: FLOAT NC1HWC0 1x1x2x2x2, originally NHWC");
}

static const char *save_dbg(const struct npuq_dbg_tensor *input)
{
	const struct npuq_dbg_op op = { .name = NPUQ_TEXT("conv"),
					.inputs = input,
					.input_count = 1 };
	struct npuq_dbg_builder *builder;
	struct npuq_dbg *dbg;
	const char *path;

	if (npuq_dbg_builder_create("m", &builder) || npuq_dbg_builder_add(builder, &op) ||
	    npuq_dbg_builder_finish(builder, &dbg))
		abort();
	path = save_bytes("m.dbg", npuq_dbg_bytes(dbg).data, npuq_dbg_bytes(dbg).size);
	npuq_dbg_close(dbg);
	return path;
}

TEST(a_dbg_supplies_original_shapes_only_for_the_same_tensor)
{
	struct npuq_dbg_tensor known = { NPUQ_DT_FLOAT,
					 NPUQ_FORMAT_NC1HWC0,
					 { image_blocked, 5 },
					 .original.shape = { image_nhwc, 4 } };
	const char *path = SAVE_OP("d", "conv", blocked_image(NPUQ_INPUT, false)),
		   *out = scratch_path("out");

	EXPECT_HAS(run_npuq("dump", "export", path, "--out", out).err,
		   "input 0 keeps the device's layout: the original shape is not recorded");
	EXPECT_STREQ("",
		     run_npuq("dump", "export", path, "--out", out, "--dbg", save_dbg(&known)).err);
	EXPECT_EQ(0, access(textf("%s/%s.input.0.1x1x2x3.npy", out, basename(path)), F_OK));
	known.shape = NPUQ_SHAPE(1, 1, 2, 1, 16);
	EXPECT_HAS(run_npuq("dump", "show", path, "--dbg", save_dbg(&known)).err,
		   "input 0 is not as the .dbg file describes it");
}

/* One block of 16 kernels by 16 channels, which holds 0, 1, 2 and so on. */
static struct npuq_dump_tensor filter(uint32_t groups, const int64_t original[4])
{
	static const int64_t block[] = { 1, 1, 16, 16 };
	static float places[16 * 16];

	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		places[i] = (float)i;
	return (struct npuq_dump_tensor){ NPUQ_INPUT, .tensor = { NPUQ_DT_FLOAT,
								  NPUQ_FORMAT_FRACTAL_Z,
								  groups,
								  { block, 4 },
								  { original, 4 },
								  NPUQ_FORMAT_NCHW,
								  places,
								  sizeof(places) } };
}

static const int64_t depthwise[] = { 16, 1, 1, 1 };

TEST(a_filter_known_only_from_a_dbg_is_not_taken_for_ungrouped)
{
	struct npuq_dbg_tensor known = { NPUQ_DT_FLOAT, NPUQ_FORMAT_FRACTAL_Z,
					 NPUQ_SHAPE(1, 1, 16, 16), 1024,
					 .original.shape = { depthwise, 4 } };
	struct npuq_dump_tensor bare = filter(0, depthwise);
	const char *path;

	bare.tensor =
		(struct npuq_tensor){ NPUQ_DT_UNDEFINED, .data = bare.tensor.data, .size = 1024 };
	path = SAVE_OP("d", "conv", bare);
	EXPECT_HAS(run_npuq("dump", "show", path, "--dbg", save_dbg(&known)).out,
		   "the group count is not recorded, and several fit");
	known.original.shape = NPUQ_SHAPE(16, 9, 1, 1);
	EXPECT_HAS(run_npuq("dump", "show", path, "--dbg", save_dbg(&known)).out,
		   "originally NCHW 16x9x1x1");
}

TEST(a_dump_keeps_a_group_count_unknown_and_borrows_its_references)
{
	const char *unknown = SAVE_OP("a", "conv", filter(NPUQ_GROUPS_UNKNOWN, depthwise));
	const char *known = SAVE_OP("b", "conv", filter(16, depthwise));

	EXPECT_HAS(run_npuq("dump", "show", unknown).out, "the group count is not recorded");
	EXPECT_HAS(run_npuq("dump", "show", known).out, "values 0 17 34");
	EXPECT_HAS(run_npuq("dump", "compare", unknown, known).out, "Identical: 1,");
	EXPECT_HAS(run_npuq("dump", "compare", known, unknown).out, "Identical: 1,");
}

TEST(a_group_count_can_be_supplied_only_where_it_is_unknown)
{
	const char *unknown = SAVE_OP("a", "conv", filter(NPUQ_GROUPS_UNKNOWN, depthwise));
	const char *known = SAVE_OP("b", "conv", filter(16, depthwise));

	EXPECT_HAS(run_npuq("dump", "show", unknown, "--filter-groups=16").out, "values 0 17 34");
	EXPECT_HAS(run_npuq("dump", "show", unknown, "--filter-groups=1").out, "values 0 16 32");
	EXPECT_HAS(run_npuq("dump", "show", known, "--filter-groups=1").out, "values 0 17 34");
}

TEST(a_brief_dump_is_not_matched_to_a_dbg_by_its_ids)
{
	const struct npuq_dbg_tensor known = { NPUQ_DT_FLOAT, NPUQ_FORMAT_ND, NPUQ_SHAPE(3, 2),
					       24 };
	struct run_result run = run_npuq("dump", "show", save_brief(), "--dbg", save_dbg(&known));

	EXPECT_HAS(run.out, "input 0: untyped");
	EXPECT_HAS(run.err, "a brief dump has no name to look up");
}

TEST_HARNESS_MAIN
