// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* Which operators and tensors a configuration selects, and the op mapping that says so. */
#include <kselftest_harness.h>

#include "config/config_helpers.h"
#include "model/dbg_helpers.h"

#define LIST(entries) "'dump_path': '/tmp', 'dump_level': 'op', 'dump_list': [" entries "]"

/* A task for each letter of @names. 'f' was fused from x and y; capitals are of type Big. */
static struct npuq_dbg *model_of(const char *names)
{
	const struct npuq_text fused[] = { NPUQ_TEXT("x"), NPUQ_TEXT("y") };
	const struct npuq_dbg_tensor tensors[2] = {
		{ NPUQ_DT_FLOAT16, NPUQ_FORMAT_ND, NPUQ_SHAPE(3), 6, NPUQ_ADDRESS_WORK, 64 },
		{ NPUQ_DT_FLOAT, NPUQ_FORMAT_NCHW, NPUQ_SHAPE(1), 4, NPUQ_ADDRESS_WEIGHT },
	};
	struct npuq_dbg_builder *builder;
	struct npuq_dbg *dbg;

	if (npuq_dbg_builder_create("net", &builder))
		abort();
	for (uint32_t i = 0; names[i]; i++) {
		struct npuq_dbg_op op = {
			.name = { &names[i], 1 },
			.type = names[i] < 'a' ? NPUQ_TEXT("Big") : NPUQ_TEXT("T"),
			.task_id = i,
			.original_names = fused,
			.original_name_count = names[i] == 'f' ? 2 : 0,
			.inputs = tensors,
			.input_count = 2,
			.outputs = tensors,
			.output_count = 1,
		};

		npuq_dbg_builder_add(builder, &op);
	}
	if (npuq_dbg_builder_finish(builder, &dbg))
		abort();
	return dbg;
}

struct outcome {
	/* The model's letters, with '.' for a task that is not selected. */
	char selected[32];
	struct npuq_dump_choice ops[32];
	const char *unmatched;
};

static struct outcome select_in(const char *names, const char *settings)
{
	const struct npuq_dump_selection *selection;
	const struct npuq_dump_config *config;
	struct npuq_dbg *dbg = model_of(names);
	struct outcome outcome = {};

	if (parse_settings(settings, &config) || npuq_dump_select(config, dbg, "file", &selection))
		abort();
	npuq_dump_config_free(config);
	npuq_dbg_close(dbg);
	for (uint32_t i = 0; i < selection->op_count; i++) {
		outcome.ops[i] = selection->ops[i];
		outcome.selected[i] = selection->ops[i].selected ? names[i] : '.';
	}
	outcome.unmatched = joined(selection->unmatched);
	npuq_dump_selection_free(selection);
	return outcome;
}

TEST(entries_add_up)
{
	static const char *const cases[][2] = {
		{ LIST("{}"), "abfcb" },
		{ LIST("{'model_name': 'net'}"), "abfcb" },
		{ LIST("{'model_name': 'file', 'layer': ['b']}"), ".b..b" },
		{ LIST("{'model_name': 'Net'}"), "....." },
		{ LIST("{'layer': ['A', 'a*']}"), "....." },
		{ LIST("{'layer': ['y']}"), "..f.." },
		{ LIST("{'layer': ['a']}, {'model_name': 'net', 'layer': ['c']}"), "a..c." },
		{ LIST("{'model_name': 'net', 'layer': ['a']}, {'model_name': 'net', 'layer': ['f']}"),
		  "a.f.." },
		{ LIST("{'model_name': 'net', 'layer': ['a'], 'opname_range': [{'begin': 'f', 'end': 'c'}]}"),
		  "a.fc." },
		{ "'dump_path': 'p', 'dump_op_switch': 'on'", "abfcb" },
		{ "'dump_path': 'p', 'dump_op_switch': 'on', 'dump_list': [{'layer': ['c']}]",
		  "...c." },
		{ "'dump_path': 'p', 'dump_level': 'kernel', 'dump_list': [{}]", "....." },
		{ "'dump_scene': 'lite_exception', 'dump_list': [{}]", "....." },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct outcome outcome = select_in("abfcb", cases[i][0]);

		EXPECT_STREQ(cases[i][1], outcome.selected);
	}
}

/* The rule for a range, one task at a time. */
static void walk_range(const char *names, char begin, char end, char *selected)
{
	enum {
		IDLE,
		OPEN,
		CLOSING,
		DEAD
	} state = IDLE;

	for (; *names; names++) {
		if (state != DEAD && *names == end)
			state = state == IDLE && begin != end ? DEAD : CLOSING;
		else if (state != DEAD && *names == begin)
			state = state == CLOSING ? DEAD : OPEN;
		else if (state == CLOSING)
			state = IDLE;
		*selected++ = state == OPEN || state == CLOSING ? *names : '.';
	}
}

TEST(a_range_follows_task_order_through_repeated_names)
{
	uint64_t seed = 4;

	for (int round = 0; round < 500; round++) {
		char names[13] = "", expected[13] = "", end = "aeeez"[round % 5];
		struct outcome outcome;

		for (int i = 0; i < 12; i++)
			names[i] = "aeopq"[next_random(&seed) % 5];
		walk_range(names, 'a', end, expected);
		outcome = select_in(
			names,
			textf(LIST("{'model_name': 'net', 'opname_range': [{'begin': 'a', 'end': '%c'}]}"),
			      end));
		ASSERT_STREQ(expected, outcome.selected)
		TH_LOG("a to %c in %s", end, names);
	}
}

TEST(blacklists_merge_across_entries_and_kinds)
{
	struct outcome outcome = select_in(
		"aB",
		LIST("{'optype_blacklist': [{'name': 'Big', 'pos': ['Input0']}, {'name': 'Big', 'pos': ['output0']}]},"
		     "{'model_name': 'net', 'opname_blacklist': [{'name': 'B', 'pos': ['input1', 'input64']}]},"
		     "{'model_name': 'other', 'opname_blacklist': [{'name': 'a', 'pos': ['input1']}]}"));

	EXPECT_EQ(0, outcome.ops[0].dropped_inputs | outcome.ops[0].dropped_outputs);
	EXPECT_EQ(3, outcome.ops[1].dropped_inputs);
	EXPECT_EQ(1, outcome.ops[1].dropped_outputs);
}

TEST(names_that_match_nothing_are_listed)
{
	struct outcome outcome = select_in(
		"abf",
		LIST("{'model_name': 'net', 'layer': ['x', 'pool'], 'optype_blacklist': [{'name': 'Conv', 'pos': ['input0']}],"
		     "'opname_range': [{'begin': 'b', 'end': 'a'}]}"));

	EXPECT_STREQ(
		"dump_list[0].layer[1]: 'pool' matches no operator\n"
		"dump_list[0].opname_range[0]: 'a' comes before the range's begin, so it selects nothing\n"
		"dump_list[0].optype_blacklist[0]: 'Conv' matches no operator\n",
		outcome.unmatched);
	EXPECT_STREQ("dump_list: no model_name is 'net' or 'file'\n",
		     select_in("a", LIST("{'model_name': 'other'}")).unmatched);
}

TEST(a_position_that_cannot_be_dropped_is_listed)
{
	struct outcome outcome = select_in(
		"a", LIST("{'opname_blacklist': [{'name': 'a', 'pos': ['input63', 'input64']}]}"));

	EXPECT_EQ(1ULL << 63, outcome.ops[0].dropped_inputs);
	EXPECT_STREQ("dump_list[0].opname_blacklist[0]: 'a' keeps its tensors from number 64 on\n",
		     outcome.unmatched);
}

TEST(the_layer_option_is_split_at_white_space)
{
	const struct npuq_option options[] = {
		{ "ge.exec.enableDump", "1" },
		{ "ge.exec.dumpPath", "p" },
		{ "ge.exec.dumpLayer", " a\t x " },
	};
	const struct npuq_dump_selection *selection;
	const struct npuq_dump_config *config;
	struct npuq_dbg *dbg = model_of("abf");

	ASSERT_EQ(0, npuq_dump_config_from_options(options, ARRAY_SIZE(options), &config));
	ASSERT_EQ(0, npuq_dump_select(config, dbg, NULL, &selection));
	for (int i = 0; i < 3; i++)
		EXPECT_EQ(i != 1, selection->ops[i].selected);
	npuq_dump_selection_free(selection);
	npuq_dump_config_free(config);
	npuq_dbg_close(dbg);
}

TEST(check_lists_the_selection_in_a_model)
{
	struct npuq_dbg *dbg = model_of("abf");
	struct npuq_bytes bytes = npuq_dbg_bytes(dbg);
	struct run_result result;

	start_without_settings();
	ASSERT_EQ(0, npuq_file_save("resnet.dbg", 0, bytes.data, bytes.size));
	npuq_dbg_close(dbg);
	save_acl_json(LIST(
		"{'model_name': 'resnet', 'layer': ['y', 'q'], 'opname_blacklist': [{'name': 'f', 'pos': ['input1']}]}"));
	result = run_npuq("config", "check", "acl.json", "--dbg", "resnet.dbg");
	EXPECT_EQ(0, result.status);
	EXPECT_HAS(result.out, "net: 1 of 3 tasks selected\n");
	EXPECT_HAS(result.out, "f (T), without input1\n");
	EXPECT_HAS(result.out, "layer[1]: 'q' matches no operator\n");
	EXPECT_HAS(run_npuq("config", "check", "acl.json", "--json", "--dbg", "resnet.dbg").out,
		   "\"name\": \"f\"");
	EXPECT_EQ(1, run_npuq("config", "check", "acl.json", "--dbg", "absent").status);
}

static void place(void *context, uint32_t index, struct npuq_dbg_op *op,
		  struct npuq_dbg_tensor *inputs, struct npuq_dbg_tensor *outputs)
{
	op->stream_id = 9;
	outputs[0].address = 100 + index;
}

TEST(the_op_mapping_has_the_fields_that_a_device_reads)
{
	/* Written out from the field numbers; it follows the path. */
	static const char expected[] =
		"\x12\x03net\x18\x00\x20\x07\x38\x01"
		"\x42\x2e\x08\x01\x10\x09\x1a\x06\x0a\x01"
		"b\x12\x01T"
		"\x22\x11\x08\x02\x10\x02\x1a\x03\x0a\x01\x03\x20\x65\x48\x06\x52\x00\x58\x05"
		"\x32\x0d\x08\x01\x1a\x03\x0a\x01\x01\x28\x04\x32\x00\x38\x04"
		"\x4a\x03"
		"1-2\x50\x01";
	struct npuq_op_mapping_opts opts = { sizeof(opts), .device = 2, .step_id_address = 7,
					     .place = place };
	const struct npuq_dump_config *config, *in_force;
	struct npuq_dbg *dbg = model_of("abc");
	const char *path;
	uint8_t *bytes;
	size_t size;

	start_without_settings();
	ASSERT_EQ(
		0,
		parse_settings(
			LIST("{'layer': ['b'], 'opname_blacklist': [{'name': 'b', 'pos': ['input0']}]}") ", 'dump_mode': 'all', 'dump_step': '1-2', 'dump_data': 'stats'",
			&config));
	EXPECT_EQ(-EINVAL, npuq_dump_op_mapping(config, dbg, &opts, &bytes, &size));
	ASSERT_EQ(0, npuq_dump_config_preview(config, &in_force));
	ASSERT_EQ(0, npuq_dump_op_mapping(in_force, dbg, &opts, &bytes, &size));
	path = textf("\x0a\x16%s/2/", in_force->root);
	ASSERT_EQ(strlen(path) + sizeof(expected) - 1, size);
	EXPECT_EQ(0, memcmp(bytes, path, strlen(path)));
	EXPECT_EQ(0, memcmp(bytes + strlen(path), expected, sizeof(expected) - 1));
	free(bytes);

	opts.unload = true;
	ASSERT_EQ(0, npuq_dump_op_mapping(in_force, dbg, &opts, &bytes, &size));
	EXPECT_EQ(0, memcmp(bytes + strlen(path), "\x12\x03net\x18\x00\x20\x07\x4a", 10));
	free(bytes);
	npuq_dump_config_free(in_force);
	npuq_dump_config_free(config);
	npuq_dbg_close(dbg);
}

TEST_HARNESS_MAIN
