// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* Other tools' files in a tree: msprobe's dump.json, MindSpore's table and arrays, and .npz. */
#include <math.h>
#include <unistd.h>
#include <zip.h>

#include <kselftest_harness.h>

#include "config/config_helpers.h"
#include "dumpfile/dump_helpers.h"

#define TENSOR(figures) \
	"{'type': 'torch.Tensor', 'dtype': 'torch.bfloat16', 'shape': [2, 3], " figures "}"
#define SOUND TENSOR("'Max': 2.5, 'Min': -1, 'Mean': 0.5, 'Norm': 3.0")
#define MSPROBE(calls) \
	"{'task': 'statistics', 'level': 'mix', 'dump_data_dir': null, 'data': {" calls "}}"
#define CALL(name, output) "'" name "': {'input_args': [" SOUND "], 'output': [" output "]}"

#define TITLES "Op Type,Op Name,Task ID,Stream ID,Timestamp,IO,Slot,Data Size,Data Type,Shape,"
#define HEADING TITLES "Max Value,Min Value,L2Norm Value\n"
#define ROW(name, tick, tensor, figures)                            \
	"Add,Default_" name ",0,0,170000000000000" #tick "," tensor \
	",24,float32,\"(2,3)\"," figures ",\n"

/* With " for each '. */
static const char *save_text(const char *name, const char *text)
{
	make_folders(scratch_path(textf("%.*s", (int)(basename(name) - name), name)));
	text = double_quoted(text);
	return save_bytes(name, text, strlen(text));
}

static const char *save_array(const char *name, struct npuq_dump_tensor array)
{
	const char *path = save_text(name, "");

	if (npuq_tensor_save_npy(&array.tensor, NPUQ_ORDER_DEVICE, path, NPUQ_FILE_REPLACE))
		abort();
	return path;
}

static void add_to_npz(const char *name, const char *key, struct npuq_dump_tensor array)
{
	zip_t *archive = zip_open(scratch_path(name), ZIP_CREATE, NULL);
	const char *path = save_array(".member", array);

	if (zip_file_add(archive, textf("%s.npy", key), zip_source_file(archive, path, 0, 0), 0) <
		    0 ||
	    zip_close(archive))
		abort();
}

static struct run_result stats(const char *name)
{
	return run_npuq("dump", "stats", scratch_path(name));
}

static struct run_result compare(const char *tested, const char *reference)
{
	return run_npuq("dump", "compare", scratch_path(tested), scratch_path(reference));
}

/* Each entry as "device/model/step type name". */
static const char *entries_of(const char *name)
{
	const struct npuq_dump_tree_opts opts = { sizeof(opts), .with_npy = true,
						  .with_statistics = true };
	struct npuq_dump_tree *tree;
	const char *all = "";

	if (npuq_dump_tree_open(scratch_path(name), &opts, &tree))
		return npuq_last_error();
	for (size_t i = 0; i < npuq_dump_tree_count(tree); i++) {
		const struct npuq_dump_entry *entry = npuq_dump_tree_entry(tree, i);

		all = textf("%s%ld/%s/%ld %s %s\n", all, entry->device, entry->model, entry->step,
			    entry->op_type, entry->op_name);
	}
	npuq_dump_tree_close(tree);
	return all;
}

TEST(msprobe_calls_keep_their_order_and_take_their_place_from_the_folders)
{
	save_text("d/step10/rank1/dump.json", MSPROBE(CALL("Torch.add.0.forward", SOUND)));
	save_text("d/step2/proc2016/dump.json",
		  MSPROBE(CALL("Torch.mul.0.forward", SOUND) "," CALL("Module.a.0.Linear.forward.1",
								      SOUND)));
	save_text("d/step2/proc2016/stack.json", "{'0': [['Torch.mul.0.forward'], ['a.py']]}");
	save_text("d/step2/proc2016/dump_tensor_data/Torch.mul.0.forward.output.0.pt", "PK");
	save_text("d/dump.json", "{'dump': {'dump_path': 'd'}}");
	EXPECT_STREQ("-1//2 mul Torch_mul_0_forward\n"
		     "-1//2 Linear Module_a_0_Linear_forward_1\n"
		     "1//10 add Torch_add_0_forward\n",
		     entries_of("d"));
	EXPECT_STREQ("", stats("d").err);
	EXPECT_HAS(stats("d").out, "No NaN or infinity.\n");
}

TEST(msprobe_tensors_are_found_however_they_are_nested)
{
	const char *out;

	save_text(
		"renamed.txt",
		MSPROBE("'Module.m.M.forward.0': {'input_args': [null, {'type': 'int', 'value': 18446744073709551615},"
			" [[" SOUND
			"]]], 'input_kwargs': {'why': {'type': 'str', 'value': 'NaN \\' Infinity'},"
			" 'mask': {'dtype': 'Bool', 'shape': [], 'Max': true, 'Min': false, 'Mean': null}},"
			" 'output': {'logits': " TENSOR(
				"'Max': 1, 'Min': 0, 'Norm': Infinity") "},"
									" 'parameters': {'weight': " SOUND
									"}},"
									"'Module.m.M.parameters_grad': {'weight': [" SOUND
									"]}"));
	out = stats("renamed.txt").out;
	EXPECT_HAS(
		out,
		"input.0   BF16      2x3                        -1          2.5          0.5        0        0  Module.m.M.forward.0");
	EXPECT_HAS(out,
		   "input.1   BOOL      scalar                      0            1            -");
	EXPECT_HAS(out, "input.2   BF16");
	EXPECT_HAS(
		out,
		"output.0  BF16      2x3                        -1          2.5          0.5        0        0  Module.m.M.parameters_grad");
	/* The norm has only overflowed. */
	EXPECT_HAS(out, "No NaN or infinity.\n");
}

TEST(msprobe_writes_nan_and_infinity_as_python_does)
{
	static const char *const words[] = { "NaN", "Infinity", "-Infinity", "'nan'", "'-inf'" };

	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++) {
		save_text(
			"dump.json",
			textf(MSPROBE(CALL("Torch.z.0.forward", SOUND) "," CALL(
				      "Torch.y.0.forward",
				      TENSOR("'Max': 1, 'Min': %s")) "," CALL("Torch.a.0.forward",
									      TENSOR("'Max': NaN"))),
			      words[i]));
		EXPECT_HAS(stats("dump.json").out,
			   "First NaN or infinity: y Torch.y.0.forward, output 0");
	}
}

TEST(the_first_nan_is_on_the_rank_that_spread_it)
{
	const char *spread = CALL("Distributed.all_reduce.0.forward", TENSOR("'Max': NaN"));

	save_text("d/step0/rank0/dump.json",
		  textf(MSPROBE(CALL("Torch.div.0.forward", SOUND) ",%s"), spread));
	save_text("d/step0/rank1/dump.json",
		  textf(MSPROBE(CALL("Torch.div.0.forward", TENSOR("'Max': NaN")) ",%s"), spread));
	EXPECT_HAS(stats("d").out, "Torch.div.0.forward, output 0: not counted, in step0/rank1/");
}

TEST(compare_names_the_culprit_in_msprobes_and_mindspores_statistics)
{
	static const char *const runs[] = { "good", "same", "bad" };

	for (int i = 0; i < 3; i++) {
		const char *output =
			i < 2 ? SOUND : TENSOR("'Max': 5, 'Min': -2, 'Mean': 1, 'Norm': 6");
		const char *figures = i < 2 ? "1,0,2" : "2,0,4";

		save_text(textf("json/%s/step0/proc%d/dump.json", runs[i], i),
			  textf(MSPROBE(CALL("Torch.z.0.forward",
					     SOUND) "," CALL("Torch.y.0.forward", "%s")),
				output));
		save_text(textf("csv/%s/rank_0/Net/0/0/statistic.csv", runs[i]),
			  textf(HEADING ROW("z", 1, "output,0", "1,0,2")
					ROW("y", 2, "output,0", "%s") ROW("x", 3, "output,0", "%s"),
				figures, figures));
	}
	EXPECT_EQ(0, compare("json/same", "json/good").status);
	EXPECT_EQ(0, compare("csv/same", "csv/good").status);
	EXPECT_HAS(compare("json/bad", "json/good").out,
		   "Adds the most error: y Torch.y.0.forward");
	EXPECT_HAS(compare("csv/bad", "csv/good").out, "Adds the most error: Add Default_y");
}

TEST(a_file_that_was_sorted_does_not_pass_its_order_off)
{
	save_text("dump.json", "{'data': {" CALL("a", TENSOR("'Max': NaN")) "," CALL(
				       "b", SOUND) "}, 'task': 'statistics'}");
	EXPECT_HAS(stats("dump.json").out, "this may not be the first");
	save_text("statistic.csv",
		  HEADING ROW("a", 2, "output,0", "nan,0,0") ROW("b", 1, "output,0", "inf,0,0"));
	EXPECT_HAS(stats("statistic.csv").out, "First NaN or infinity: Add Default_b");
}

TEST(a_damaged_run_file_is_named_and_the_rest_is_read)
{
	static const char *const cases[][3] = {
		{ "dump.json", "", "line 1: not valid JSON" },
		{ "dump.json", "{'task': 'statistics',\n'data': {'a': ", "line 2: not valid JSON" },
		{ "dump.json", "{}", "it has no object 'data'" },
		{ "dump.json", MSPROBE(CALL("a", TENSOR("'Max': 'big'"))),
		  "'a': output 0: its Max is not a number" },
		{ "dump.json", MSPROBE(CALL("a", "{'dtype': 'Int8', 'shape': [-1]}")),
		  "its shape is not" },
		{ "statistic.csv", "", "not a table of statistics" },
		{ "statistic.csv", HEADING "Add,a,0,0,1,input,0,4,float32,'(2",
		  "line 2: its cells" },
		{ "statistic.csv", HEADING "Add,a,0,0,1,input,0,4,float32,(2x3),1,1,1",
		  "'(2x3)' cannot stand" },
		{ "statistic.csv", HEADING TITLES "Min Value,Max Value,Count",
		  "line 2: a second heading" },
		{ "a.npz", "PK\3\4", "not a whole .npz file" },
	};

	SAVE_OP("d", "sound", OUTPUT(1));
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		const char *path = save_text(textf("d/step0/rank0/%s", cases[i][0]), cases[i][1]);
		struct run_result run = stats("d");

		EXPECT_EQ(1, run.status);
		EXPECT_HAS(run.out, "sound");
		EXPECT_HAS(run.err, path);
		EXPECT_HAS(run.err, cases[i][2]);
		unlink(path);
	}
}

TEST(mindspores_rows_are_gathered_into_runs)
{
	/* Some releases write all inputs first. Add-op2 runs twice. */
	save_text("d/rank_3/Net/0/7/statistic.csv",
		  HEADING ROW("Add-op2", 1, "input,0", "1,0,2")
			  ROW("Add-op1", 2, "input,0", "1,0,2") ROW("Add-op1", 3, "output,0",
								    "nan,nan,nan")
				  ROW("Add-op2", 4, "output,0", "1,0,nan")
					  HEADING ROW("Add-op2", 5, "input,0", "null,null,null"));
	save_text("d/rank_3/graphs/ms_output_trace_code_graph_0.ir", "graph");
	save_text("d/rank_3/execution_order/ms_execution_order_graph_0.csv", "Default/Add-op2\n");
	EXPECT_STREQ(
		"3/Net/7 Add Default_Add-op2\n3/Net/7 Add Default_Add-op1\n3/Net/7 Add Default_Add-op2\n",
		entries_of("d"));
	EXPECT_STREQ("", stats("d").err);
	EXPECT_HAS(stats("d").out, "First NaN or infinity: Add Default_Add-op2, output 0");
	EXPECT_HAS(run_npuq("dump", "stats", scratch_path("d"), "--json").out,
		   "\"count\": 6, \"min\": 0.0, \"max\": 1.0, \"mean\": null, \"l2norm\": 2.0");
}

TEST(mindspores_table_reads_the_same_after_a_spreadsheet)
{
	const char *clean;

	save_text("a.csv", HEADING ROW("a", 1, "input,0", "True,False,2"));
	clean = stats("a.csv").out;
	EXPECT_HAS(clean, "FLOAT     2x3                         0            1");
	save_text(
		"b.csv",
		"\xef\xbb\xbfMy run\r\n\r\nOp Name;Op Type;IO;Slot;Timestamp;Data Size;Data Type;Shape;"
		"MAX VALUE;Min Value\r\nDefault_a;Add;input;0;1.7E+15;24;Float32;(2, 3);TRUE;FALSE");
	EXPECT_STREQ(clean, stats("b.csv").out);
}

/* Two operators, of which the first runs twice, and each tensor has a time of its own. */
static void save_mindspore_run(const char *folder, int tick, float last)
{
	static const char *const ops[] = { "Mul.Default_Mul-op9", "Parameter.fc.weight",
					   "Mul.Default_Mul-op9" };

	for (int i = 0; i < 3; i++) {
		const char *stem = textf("%s/rank_0/Net/0/0/%s.0.0", folder, ops[i]);

		save_array(textf("%s.%ld.input.0.DefaultFormat.npy", stem, DUMP_TIME + tick++),
			   OUTPUT(i));
		save_array(textf("%s.%ld.input.1.DefaultFormat.float32.npy", stem,
				 DUMP_TIME + tick++),
			   OUTPUT(7));
		save_array(textf("%s.%ld.output.0.ND.npy", stem, DUMP_TIME + tick++),
			   OUTPUT(i < 2 ? 1 : last));
	}
}

TEST(mindspores_arrays_of_one_operator_pair_though_their_times_differ)
{
	save_mindspore_run("good", 0, 1);
	save_mindspore_run("same", 100, 1);
	save_mindspore_run("bad", 200, NAN);
	EXPECT_EQ(0, compare("same", "good").status) TH_LOG("%s", compare("same", "good").out);
	EXPECT_EQ(1, compare("bad", "good").status);
	EXPECT_HAS(entries_of("good"), "0/Net/0 Parameter fc_weight\n");
	EXPECT_HAS(stats("bad").out, "First NaN or infinity: Mul Default_Mul-op9, output 0: 1 NaN");
}

TEST(mindspores_long_names_are_in_its_mapping)
{
	save_array("d/81234.npy", OUTPUT(1));
	save_array("d/567.npy", OUTPUT(1));
	save_text("d/mapping.csv",
		  "81234.npy,Add.long.0.0.1700000000000000.output.0.DefaultFormat.npy\n");
	EXPECT_STREQ("-1//-1  567\n-1//-1 Add long\n", entries_of("d"));
	EXPECT_STREQ("", stats("d").err);
}

TEST(a_tensor_that_is_there_twice_is_listed_once)
{
	SAVE_OP("d", "x", OUTPUT(1));
	ASSERT_EQ(0, run_npuq("dump", "export", scratch_path("d"), "--out", scratch_path("d/out"))
			     .status);
	EXPECT_STREQ("-1//-1 Op x\n", entries_of("d"));

	save_text("full/statistic.csv",
		  HEADING ROW("a", 1, "output,0", "1,1,1") ROW("b", 5, "output,0", "1,1,1"));
	save_array("full/Add.Default_a.0.0.1700000000000002.output.0.DefaultFormat.npy", OUTPUT(1));
	EXPECT_STREQ("-1//-1 Add Default_a\n-1//-1 Add Default_b\n", entries_of("full"));
	EXPECT_HAS(stats("full").out, "Default_a\n");
}

TEST(an_npz_has_an_operator_for_each_array_in_its_own_order)
{
	for (int bad = 0; bad < 2; bad++) {
		const char *name = bad ? "bad.npz" : "good.npz";

		add_to_npz(name, "stem.input.0", OUTPUT(1, 2));
		add_to_npz(name, "stem", OUTPUT(3, 4));
		add_to_npz(name, "layer.1", OUTPUT(5, bad ? INFINITY : 6));
		add_to_npz(name, "a/head", OUTPUT(bad ? NAN : 7));
	}
	EXPECT_STREQ("-1//-1  stem\n-1//-1  stem\n-1//-1  layer_1\n-1//-1  a_head\n",
		     entries_of("good.npz"));
	EXPECT_HAS(stats("bad.npz").out,
		   "First NaN or infinity: layer_1, output 0: 0 NaN, 1 infinite");
	EXPECT_EQ(1, compare("bad.npz", "good.npz").status);

	SAVE_OP("d", "stem", INPUT(1, 2), OUTPUT(3, 4));
	SAVE_OP("d", "layer.1", OUTPUT(5, 6));
	SAVE_OP("d", "a/head", OUTPUT(7));
	EXPECT_EQ(0, compare("d", "good.npz").status);
	EXPECT_EQ(1, compare("d", "bad.npz").status);
	EXPECT_HAS(run_npuq("dump", "show", scratch_path("good.npz")).err, "only numpy's arrays");
}

TEST(statistics_files_are_read_whatever_they_are_called)
{
	static const char heading[] =
		"Input/Output,Index,Data Size,Data Type,Format,Shape,Count,Max Value";

	save_text("d/conv1.csv", textf("%s\nOutput,0,4,DT_FLOAT,ND,1,1,7\n", heading));
	save_text("d/conv2.CSV", textf("%s\nOutput,0,4,DT_FLOAT,ND,1,1,inf\n", heading));
	save_text("d/report.csv", textf("%s,File\nOutput,0,4,DT_FLOAT,ND,1,1,7,x\n", heading));
	save_text("d/step.csv", HEADING ROW("a", 1, "output,0", "1,1,1"));
	EXPECT_STREQ("-1//-1  conv1\n-1//-1  conv2\n-1//-1 Add Default_a\n", entries_of("d"));
	EXPECT_HAS(stats("d").out, "this may not be the first.\nNaN or infinity: conv2, output 0");

	save_bytes("d/wide.csv",
		   "\xff\xfe"
		   "D\0a\0t\0a\0 \0S\0i\0z\0e\0,\0",
		   22);
	EXPECT_HAS(stats("d").err, "wide.csv: not a table of statistics");
}

TEST(reading_nothing_is_no_all_clear)
{
	struct npuq_dump_tensor missing = OUTPUT(1), untyped = OUTPUT(1);
	static const char *const folders[] = { "missing", "untyped", "damaged", "bare", "md5" };

	missing.mark = NPUQ_DUMP_MISSING;
	untyped.tensor.dtype = NPUQ_DT_UNDEFINED;
	SAVE_OP("missing", "x", missing);
	SAVE_OP("untyped", "x", untyped);
	save_text("damaged/notes.txt", "these are my notes");
	save_text("bare/a.csv", "Input/Output,Index,Data Size,Data Type,Format,Shape,Count\n");
	save_text("md5/dump.json", MSPROBE("'a': {'output': [" TENSOR("'md5': '0x1'") "]}"));
	for (size_t i = 0; i < sizeof(folders) / sizeof(*folders); i++) {
		struct run_result run = stats(folders[i]);

		EXPECT_EQ(1, run.status);
		EXPECT_EQ(NULL, strstr(run.out, "No NaN"));
		EXPECT_HAS(run.err, i == 2 ? "not a dump" : "no tensor could be read as numbers");
		EXPECT_EQ(1, run_npuq("dump", "stats", scratch_path(folders[i]), "--json").status);
	}
}

TEST_HARNESS_MAIN
