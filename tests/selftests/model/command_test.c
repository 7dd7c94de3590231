// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* npuq dbg, and the JSON form. */
#include <sys/stat.h>

#include <kselftest_harness.h>

#include "model/dbg_helpers.h"

/* Saves JSON that is typed with single quotes. */
static const char *json_file(const char *typed)
{
	char *json = (char *)textf("%s", typed);

	for (char *quote = json; (quote = strchr(quote, '\''));)
		*quote = '"';
	return scratch_file("model.json", json, strlen(json));
}

static const char *three_ops(void)
{
	return json_file(
		"{'name': 'net', 'operators': ["
		" {'name': 'cast', 'type': 'Cast', 'inputs': [{'dtype': 'FLOAT', 'shape': [8]}]},"
		" {'name': 'fused', 'type': 'Conv2D', 'original_names': ['conv', 'fused'],"
		"  'outputs': [{'dtype': 'FLOAT16', 'format': 'NC1HWC0', 'shape': [1, 1, 2, 2, 16],"
		"   'original_format': 'NCHW', 'original_shape': [1, 3, 2, 2], 'address': '0x200',"
		"   'original_name': 'conv', 'original_index': 0}]},"
		" {'name': 'red\\u001b[31m', 'type': 'Abs', 'stream_id': 1, 'task_id': 1,"
		"  'memory': {'input': 60, 'workspace': 4}}]}");
}

static const char *output_path(void)
{
	return scratch_path("out.dbg");
}

TEST(printed_json_builds_the_same_bytes)
{
	const char *path = scratch_path("random");

	catch_warnings();
	for (uint64_t seed = 0; seed < 40; seed++) {
		struct npuq_dbg *dbg = random_dbg(seed, seed), *again;
		struct npuq_bytes bytes = npuq_dbg_bytes(dbg);
		struct run_result shown;

		ASSERT_EQ(0, npuq_file_save(path, NPUQ_FILE_REPLACE, bytes.data, bytes.size));
		shown = run_npuq("dbg", "show", "--json", path);
		EXPECT_STREQ("", shown.err);
		ASSERT_EQ(0, npuq_file_save(path, NPUQ_FILE_REPLACE, shown.out, strlen(shown.out)));
		ASSERT_EQ(0, npuq_dbg_load(path, &again));
		EXPECT_TRUE(same_bytes(npuq_dbg_bytes(dbg), npuq_dbg_bytes(again)));
		npuq_dbg_close(again);
		npuq_dbg_close(dbg);
	}
	EXPECT_STREQ("", last_warning());
}

TEST(show_json_and_build_undo_each_other)
{
	struct npuq_dbg *dbg = random_dbg(7, 30);
	struct npuq_bytes bytes = npuq_dbg_bytes(dbg), built;
	struct run_result shown =
		run_npuq("dbg", "show", "--json", scratch_file("in.dbg", bytes.data, bytes.size));
	const char *json = scratch_file("shown", shown.out, strlen(shown.out));

	ASSERT_EQ(0, shown.status);
	ASSERT_EQ(0, run_npuq("dbg", "build", json, "-o", output_path()).status);
	ASSERT_EQ(0, npuq_file_map(output_path(), &built));
	EXPECT_TRUE(same_bytes(bytes, built));
	npuq_dbg_close(dbg);
}

TEST(show_warns_when_json_leaves_something_out)
{
	static const char padded[] = "\0\0\0\0ZZZZ\0\0\0\0\1\0\0\0m\1\0\0\0\4\0\0\0\0\0\0\0";
	struct run_result shown =
		run_npuq("dbg", "show", "--json", scratch_file("in.dbg", padded, sizeof(padded)));

	EXPECT_EQ(0, shown.status);
	EXPECT_HAS(shown.err, "warning: this JSON will not build the same bytes");
}

TEST(a_graph_in_json_goes_through_the_generator)
{
	const char *path = json_file(
		"{'name': 'net', 'tasks': [{'kind': 19, 'node_id': 0}, {'kind': 'DSA', 'node_id': 4}],"
		" 'graphs': [{'nodes': ["
		"  {'name': 'w', 'type': 'Const', 'outputs': [{'dtype': 'INT8', 'shape': [5]}]},"
		"  {'name': 'if', 'sources': ['w:-1', '', 'w'], 'subgraphs': ['then'], 'inputs': ["
		"   {'dtype': 'BOOL', 'shape': []}, {'dtype': 'INT8', 'shape': [5]}]}]},"
		" {'name': 'then', 'nodes': ["
		"  {'name': 'x', 'type': 'Data', 'parent_input': 1,"
		"   'outputs': [{'dtype': 'INT8', 'shape': [5]}]},"
		"  {'name': 'abs', 'id': 4, 'sources': ['x:0'], 'input_addresses': [512],"
		"   'inputs': [{'dtype': 'INT8', 'shape': [5], 'planned_size': 64, 'constant': true}],"
		"   'outputs': [{'dtype': 'INT8', 'shape': [5]}], 'output_memory_types': ['0x8000']}"
		"]}]}");
	const struct npuq_dbg_op *op;
	struct npuq_dbg *dbg;

	ASSERT_EQ(0, npuq_dbg_load(path, &dbg));
	op = op_at(dbg, 0);
	EXPECT_EQ(NPUQ_TASK_DSA, op->task_type);
	EXPECT_EQ(NPUQ_ADDRESS_WEIGHT, op->inputs[0].address_type);
	EXPECT_EQ(512, op->inputs[0].address);
	EXPECT_EQ(5, op->inputs[0].size);
	EXPECT_EQ(1, op->buffer_count);
	EXPECT_EQ(128, op->memory->total);
	npuq_dbg_close(dbg);
}

TEST(json_as_people_type_it_reads_like_clean_json)
{
	const char *clean = "{'name': 'm', 'operators': [{'name': 'a', 'multi_op': true,"
			    "'task_type': 'AICPU', 'original_names': ['b'],"
			    "'inputs': [{'dtype': 'FLOAT', 'format': 'NCHW', 'shape': [4, 16]}]}]}";
	const char *typed = "\xef\xbb\xbf\r\n{'Name': 'm',\r\n' OPERATORS ': [{'name': 'a',\r\n"
			    "'multi_op': 'True', 'task_type': ' aicpu', 'original_names': 'b',\r\n"
			    "'type': null, 'inputs': [{'dtype': 'float32', 'format': 'nchw ',\r\n"
			    "'shape': [4.0, ' 016']}]}]}\r\n";
	const char *expected = run_npuq("dbg", "show", "--json", json_file(clean)).out;

	EXPECT_HAS(expected, "\"size\": 256");
	EXPECT_STREQ(expected, run_npuq("dbg", "show", "--json", json_file(typed)).out);
}

TEST(json_errors_name_the_place_and_cause)
{
	static const char *const cases[][2] = {
		{ "{'name': 'a', 'typ': 'Abs'}", "operators[0]: unknown key 'typ'; the keys here" },
		{ "{'name': 'a', 'NAME': 'b'}", "'name' is given twice" },
		{ "{'type': 'Abs'}", "operators[0]: 'name' is missing" },
		{ "{'name': ''}", "the operator of task 0 has no name" },
		{ "{'name': 7}", "name: 7 is not a string" },
		{ "3", "3 is not an object" },
		{ "{'name': 'a', 'task_id': -1}", "task_id: -1 is not a whole number from 0 to" },
		{ "{'name': 'a', 'task_id': 4294967296}", "is not a whole number" },
		{ "{'name': 'a', 'block_dim': 1.5}", "1.5 is not a whole number" },
		{ "{'name': 'a', 'block_dim': '1,024'}", "is not a whole number" },
		{ "{'name': 'a', 'multi_op': 2}", "2 is not true or false" },
		{ "{'name': 'a', 'task_type': 'GPU'}", "one of AICORE AICPU" },
		{ "{'name': 'a', 'task_type': 'DSA\\u0000x'}", "task_type: " },
		{ "{'name': 'a', 'buffers': [{'type': 256, 'size': 1}]}", "type 256 is above 255" },
		{ "{'name': 'a', 'inputs': [{'dtype': 'real', 'shape': []}]}",
		  "inputs[0]: dtype: 'real' is not a data type" },
		{ "{'name': 'a', 'inputs': [{'dtype': 'INT8', 'shape': [-1]}]}",
		  "inputs[0]: dimension 0 is -1" },
		{ "{'name': 'a', 'inputs': [{'dtype': 'INT8', 'shape': 4}]}",
		  "shape: 4 is not a list of numbers" },
	};
	struct npuq_dbg *dbg;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *path =
			json_file(textf("{'name': 'm', 'operators': [%s]}", cases[i][0]));

		EXPECT_EQ(-EINVAL, npuq_dbg_load(path, &dbg));
		EXPECT_HAS(npuq_last_error(), cases[i][1]);
	}
	EXPECT_EQ(-EINVAL, npuq_dbg_load(json_file("{'name': 'm', 'graphs': []}"), &dbg));
	EXPECT_HAS(npuq_last_error(), "both 'graphs' and 'tasks'");
	EXPECT_EQ(-EBADMSG, npuq_dbg_load(json_file("{'name': 'm',\n}"), &dbg));
	EXPECT_HAS(npuq_last_error(), "model.json: line 2, column 1: not valid JSON");
}

TEST(foreign_files_are_named_for_what_they_are)
{
	static const char *const cases[][2] = {
		{ "PK\3\4 archive", "offset 0: a ZIP archive" },
		{ "\xff\xfe{ wide text", "offset 0: UTF-16 text" },
		{ "// note\n{}", "offset 0: not an .om or .dbg file, and JSON must start with" },
		{ "", "offset 0: the file is empty" },
	};
	struct npuq_dbg *dbg;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		EXPECT_EQ(-EBADMSG, npuq_dbg_load(json_file(cases[i][0]), &dbg));
		EXPECT_HAS(npuq_last_error(), cases[i][1]);
	}
	EXPECT_EQ(-EBADMSG,
		  npuq_dbg_load(scratch_file("cipher", "{\x81\0\x9c\xe2\1\2\3", 8), &dbg));
	EXPECT_HAS(npuq_last_error(), "or an encrypted one");
}

TEST(show_lists_every_task_with_names_made_safe)
{
	EXPECT_STREQ(
		"Model net: 3 tasks\n"
		"STREAM   TASK  ENGINE    IN OUT       MEMORY  TYPE                     NAME\n"
		"     0      0  AICORE     1   0           32  Cast                     cast\n"
		"     0      1  AICORE     0   1          128  Conv2D                   fused\n"
		"     1      1  AICORE     0   0           64  Abs                      red\\x1b[31m\n",
		run_npuq("dbg", "show", three_ops()).out);
}

TEST(show_finds_an_operator_by_name_original_name_or_task)
{
	const char *expected =
		"Model net: 3 tasks\n\nfused\n"
		"  type: Conv2D\n"
		"  task: 1 of stream 0 (logical 0), AICORE, block dim 1\n"
		"  original name: conv\n"
		"  original name: fused\n"
		"  output 0: FLOAT16 NC1HWC0 [1,1,2,2,16], 128 bytes in WORK at 0x200; "
		"originally FLOAT16 NCHW [1,3,2,2] of conv, output 0\n"
		"  memory: 128 bytes (input 0, output 128, weight 0, workspace 0)\n";

	EXPECT_STREQ(expected, run_npuq("dbg", "show", three_ops(), "--name", "fused").out);
	EXPECT_STREQ(expected, run_npuq("dbg", "show", three_ops(), "--name", "conv").out);
	EXPECT_STREQ(expected, run_npuq("dbg", "show", three_ops(), "-t", "1", "-s", "0").out);
	EXPECT_HAS(run_npuq("dbg", "show", three_ops(), "--task", "1").out, "type: Abs");
}

TEST(show_fails_when_nothing_matches)
{
	struct run_result result = run_npuq("dbg", "show", three_ops(), "--task", "2", "--json");

	EXPECT_EQ(1, result.status);
	EXPECT_STREQ("", result.out);
	EXPECT_HAS(result.err, "a device's ids are not the file's");
}

TEST(show_ranks_operators_by_memory)
{
	const char *table = run_npuq("dbg", "show", three_ops(), "--top", "2").out;
	const char *json = run_npuq("dbg", "show", three_ops(), "--top", "1", "--json").out;

	ASSERT_NE(NULL, strstr(table, "fused"));
	EXPECT_HAS(strstr(table, "fused"), "64          60           0           0           4");
	EXPECT_EQ(NULL, strstr(table, "cast"));
	EXPECT_HAS(json, "\"Conv2D\"");
	EXPECT_EQ(NULL, strstr(json, "Abs"));
}

TEST(a_failed_build_leaves_the_folder_as_it_was)
{
	const char *bad = json_file("{'name': 'm', 'operators': [{'name': 'a'}, {}]}");
	const char *old = scratch_file("old.dbg", "old", 3);

	EXPECT_EQ(1, run_npuq("dbg", "build", bad, "-o", output_path()).status);
	EXPECT_EQ(1, run_npuq("dbg", "build", bad, "-o", old).status);
	EXPECT_STREQ("old", text_of_file(old));
	EXPECT_STREQ("model.json\nold.dbg\n",
		     run_program((const char *[]){ "ls", "-A", scratch_folder(), NULL }).out);
}

TEST(build_replaces_neither_its_model_nor_a_special_file)
{
	const char *model = three_ops();

	EXPECT_HAS(run_npuq("dbg", "build", model, "-o", model).err, "would replace the model");
	ASSERT_EQ(0, mkfifo(output_path(), 0600));
	EXPECT_HAS(run_npuq("dbg", "build", model, "-o", output_path()).err, "not a regular file");
}

TEST(wrong_usage_exits_with_2)
{
	EXPECT_EQ(2, run_npuq("dbg", "build", three_ops()).status);
	EXPECT_EQ(2, run_npuq("dbg", "build", three_ops(), "-o", "-").status);
	EXPECT_EQ(2, run_npuq("dbg", "show").status);
	EXPECT_EQ(2, run_npuq("dbg", "show", three_ops(), "--top", "0").status);
}

TEST_HARNESS_MAIN
