// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* Reading dump settings from files and options, and npuq config check. */
#include <stdio.h>
#include <unistd.h>

#include <kselftest_harness.h>

#include "config/config_helpers.h"
#include "model/dbg_helpers.h"

#define PATH "'dump_path': 'out', "
#define ALL PATH "'dump_list': [{}], "
#define ENTRY(keys) PATH "'dump_level': 'op', 'dump_list': [{}, {" keys "}]"
#define OPTIONS(...)                                 \
	(const struct npuq_option[]){ __VA_ARGS__ }, \
		sizeof((const struct npuq_option[]){ __VA_ARGS__ }) / sizeof(struct npuq_option)
#define DUMP_ON                           \
	{ "ge.exec.enableDump", "1" },    \
	{                                 \
		"ge.exec.dumpPath", "out" \
	}

FIXTURE(config)
{
	const char *folder;
	const struct npuq_dump_config *it;
};

FIXTURE_SETUP(config)
{
	self->folder = start_without_settings();
}

FIXTURE_TEARDOWN(config)
{
	npuq_dump_config_free(self->it);
}

TEST_F(config, real_files_give_their_verdict_and_kind_and_nothing_is_created)
{
	const char *table = sample_path("config/expected.tsv");
	char name[128], verdict[16], kind[32];
	int count = 0;
	FILE *file;

	if (!table)
		SKIP(return, "no samples");
	file = fopen(table, "r");
	ASSERT_NE(NULL, file);
	ASSERT_EQ(0, fscanf(file, "%*[^\n]"));
	for (; fscanf(file, "%127s %15s %31s%*[^\n]", name, verdict, kind) == 3; count++) {
		struct run_result result = run_npuq("config", "check", "--json",
						    sample_path(textf("config/%s", name)));

		EXPECT_EQ(!strcmp(verdict, "refuse"), result.status)
		TH_LOG("%s: %s", name, result.err);
		if (!result.status)
			EXPECT_HAS(result.out, textf("\"kind\": \"%s\"", kind));
	}
	fclose(file);
	EXPECT_GE(count, 39);
	EXPECT_EQ(0, rmdir(self->folder));
}

TEST_F(config, a_refusal_names_the_key_and_the_cause)
{
	static const char *const cases[][2] = {
		{ "'dump_list': [{}]", "dump_path: missing" },
		{ "'dump_path': ' '", "dump_path: empty" },
		{ "'dump_path': '10.0.0.1:'", "dump_path: empty" },
		{ "'dump_path': 3", "dump_path: not a string" },
		{ PATH "'dump_list': {}", "dump_list: not an array" },
		{ PATH "'dump_list': ['m']", "dump_list[0]: not an object" },
		{ ALL "'dump_mode': 'both'", "dump_mode: 'both' is not input, output or all" },
		{ ALL "'dump_debug': true", "dump_debug: not a string" },
		{ ALL "'dump_scene': '1'", "dump_scene: '1' is not" },
		{ ALL "'dump_kernel_data': 'printf,'", "dump_kernel_data: '' is not" },
		{ ALL "'dump_data': 'stats', 'dump_stats': []", "dump_stats: empty" },
		{ ALL "'dump_data': 'stats', 'dump_stats': ['Max', 'Sum']",
		  "dump_stats[1]: 'Sum'" },
		{ ALL "'dump_step': '5|'", "dump_step[1]: ''" },
		{ ALL "'dump_step': '1-2-3'", "dump_step[0]: '1-2-3'" },
		{ ALL "'dump_step': '1| 2'", "without spaces" },
		{ ALL "'dump_step': '1,2'", "join items with |" },
		{ ALL "'dump_step': '+1'", "dump_step[0]: '+1'" },
		{ ALL "'dump_step': '18446744073709551616'", "below 2^64" },
		{ ALL "'npuq_memory': '1'", "npuq_memory: '1' is not a size" },
		{ ALL "'npuq_budget': '99999999999T'", "npuq_budget: " },
		{ ALL "'Dump_Path': 'x'", "dump_path: given twice" },
		{ ALL "'dump_steps': '1'", "dump_steps: unknown key; did you mean dump_step?" },
		{ ALL "'step': '1'", "did you mean dump_step?" },
		{ ALL "'layer': ['a']", "layer: belongs in an entry of dump_list" },
		{ ENTRY("'layers': ['a']"),
		  "dump_list[1].layers: unknown key; did you mean layer?" },
		{ ENTRY("'layer_names': ['a']"), "did you mean layer?" },
		{ ENTRY("'dump_layer': ['a']"), "did you mean layer?" },
		{ ALL "'dumpLayer': 'a b'", "did you mean layer, in an entry" },
		{ ENTRY("'model': 'm'"), "did you mean model_name?" },
		{ ENTRY("'modelName': 'm'"), "did you mean model_name?" },
		{ ENTRY("'layer': 'a'"), "dump_list[1].layer: not an array" },
		{ ENTRY("'layer': ['a', 2]"), "dump_list[1].layer[1]: not a string" },
		{ ENTRY("'layer': []") ", 'dump_op_switch': 'on'", "dump_list[1].layer: empty" },
		{ ENTRY("'model_name': ''") ", 'dump_op_switch': 'on'", "model_name: empty" },
		{ ENTRY("'watcher_nodes': ['a']"), "watcher_nodes: needs dump_scene watcher" },
		{ ENTRY("'opname_range': [{'begin': 'a', 'end': 'b'}]"), "needs a model_name" },
		{ ENTRY("'model_name': 'm', 'opname_range': [{'begin': 'a'}]"),
		  "dump_list[1].opname_range[0].end: missing" },
		{ ENTRY("'opname_blacklist': [{'name': 'a', 'pos': ['input4294967296']}]"),
		  "dump_list[1].opname_blacklist[0].pos[0]: " },
		{ ENTRY("'optype_blacklist': [{'name': 'a', 'pos': ['in0']}]"), "pos[0]: 'in0'" },
		{ PATH "'dump_list': [{'optype_blacklist': [{}]}]", "needs dump_level op" },
		{ PATH "'dump_scene': 'watcher'", "dump_list: dump_scene watcher needs" },
		{ PATH "'dump_scene': 'watcher', 'dump_list': []", "dump_scene watcher needs" },
		{ ALL "'dump_scene': 'watcher'", "dump_list[0].watcher_nodes: missing" },
		{ ALL "'dump_scene': 'watcher', 'dump_mode': 'all'", "dump_mode: must be output" },
		{ "'dump_scene': 'lite_exception', 'dump_op_switch': 'on'", "dump_op_switch: " },
		{ ALL "'x': [[[[[[[[[[[]]]]]]]]]]]", "nested more than 10 deep" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ASSERT_EQ(-EINVAL, parse_settings(cases[i][0], &self->it))
		TH_LOG("%s", cases[i][0]);
		EXPECT_HAS(npuq_last_error(), cases[i][1]);
	}
	EXPECT_EQ(-EINVAL, parse_settings(textf("'dump_path': '%0513d'", 0), &self->it));
	EXPECT_HAS(npuq_last_error(), "longer than 512");
	EXPECT_EQ(NULL, self->it);
}

TEST_F(config, a_path_meant_for_a_shell_is_noted)
{
	ASSERT_EQ(0, parse_settings("'dump_path': '~/out', 'dump_list': [{}]", &self->it));
	EXPECT_HAS(joined(self->it->notes), "~ and $ are not expanded");
}

TEST_F(config, text_that_is_not_json_is_explained)
{
	const size_t too_much = (10 << 20) + 1;
	char *spaces = memset(malloc(too_much), ' ', too_much);

	EXPECT_EQ(-EFBIG, npuq_dump_config_parse(spaces, too_much, &self->it));
	free(spaces);
	EXPECT_EQ(-EBADMSG, parse_settings(PATH, &self->it));
	EXPECT_HAS(npuq_last_error(), "a comma must not follow");
	EXPECT_EQ(-EBADMSG, parse_settings("\n// why\n", &self->it));
	EXPECT_HAS(npuq_last_error(), "line 2, column 1: not valid JSON: comments");
	EXPECT_EQ(-EBADMSG, npuq_dump_config_parse("\xff\xfe{\0}\0", 6, &self->it));
	EXPECT_HAS(npuq_last_error(), "UTF-16");
	EXPECT_EQ(-EINVAL, npuq_dump_config_parse("[]", 2, &self->it));
	EXPECT_EQ(-ENOENT, npuq_dump_config_load("absent.json", &self->it));
}

TEST_F(config, what_is_ignored_is_noted)
{
	static const char *const cases[][2] = {
		{ ALL "'dump_colour': 'red'", "dump_colour: unknown key, ignored; the nearest" },
		{ ENTRY("'#layer': ['a']"), "dump_list[1].#layer: unknown key" },
		{ ENTRY("'dump_mode': 'all'"), "it belongs directly in dump" },
		{ ALL "'dump_mode': 'all', 'dump_mode': 'input'", "the last one counts" },
		{ ALL "'dump_status': 'off'", "dump_status: has no effect" },
		{ ALL "'dump_scene': 'lite_exception'", "dump_list: ignored" },
		{ PATH "'dump_debug': 'on', 'dump_step': 'x'", "every step is checked" },
		{ PATH "'dump_mode': 'all'", "nothing is dumped" },
		{ "'dump_path': '10.0.0.1:/a', 'dump_debug': 'on'", "written on this host, in /a" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct npuq_dump_config *config;

		ASSERT_EQ(0, parse_settings(cases[i][0], &config))
		TH_LOG("%s", npuq_last_error());
		EXPECT_HAS(joined(config->notes), cases[i][1]);
		npuq_dump_config_free(config);
	}
}

TEST_F(config, case_spaces_and_a_byte_order_mark_do_not_matter)
{
	const char *text = textf(
		"\xef\xbb\xbf%s\r\n",
		acl_json(
			"'DUMP_PATH ': ' my dumps/é ',\r\n'dump_op_switch': 'ON', 'dump_mode': ' All',"
			"'dump_data': 'STATS', 'dump_stats': ['l2NORM', 'negative inf '],"
			"'dump_step': ' 007|3-3|18446744073709551615 ', 'npuq_memory': '1 mib',"
			"'npuq_budget': '2G', 'npuq_when_behind': 'Drop'"));

	ASSERT_EQ(0, npuq_dump_config_parse(text, strlen(text), &self->it));
	EXPECT_EQ(NPUQ_DUMP_DATA, self->it->kind);
	EXPECT_STREQ("my dumps/é", self->it->path);
	EXPECT_TRUE(self->it->inputs && self->it->outputs && self->it->single_ops);
	EXPECT_EQ(NPUQ_STATS_L2NORM | NPUQ_STATS_NEGATIVE_INF, self->it->statistics);
	EXPECT_TRUE(self->it->memory == 1 << 20 && self->it->budget == 2ULL << 30 &&
		    self->it->drop);
	EXPECT_STREQ("", joined(self->it->notes));
	for (uint64_t step = 0; step < 10; step++)
		EXPECT_EQ(step == 3 || step == 7, npuq_dump_config_has_step(self->it, step));
	EXPECT_TRUE(npuq_dump_config_has_step(self->it, UINT64_MAX));
}

TEST_F(config, a_colon_is_part_of_a_path_unless_an_address_precedes_it)
{
	ASSERT_EQ(0, parse_settings("'dump_path': '1.2.3.256:x', 'dump_debug': 'on'", &self->it));
	EXPECT_STREQ("1.2.3.256:x", self->it->path);
}

TEST_F(config, options_ask_for_data_and_an_exception_level_together)
{
	ASSERT_EQ(0, npuq_dump_config_from_options(OPTIONS(DUMP_ON, { "ge.exec.dumpStep", "None" },
							   { "ge.exec.dumpMode", "Input" },
							   { "ge.exec.dumpData", "stats" },
							   { "ge.exec.enable_exception_dump", "2" },
							   { "ge.exec.enableDumpDebug", "" },
							   { "ge.graphRunMode", "0" }),
						   &self->it));
	EXPECT_EQ(NPUQ_DUMP_DATA, self->it->kind);
	EXPECT_EQ(NPUQ_EXCEPTION_BRIEF, self->it->exception_level);
	EXPECT_TRUE(self->it->inputs && !self->it->outputs && self->it->every_op);
	EXPECT_EQ(NPUQ_STATS_DEFAULT, self->it->statistics);
	EXPECT_TRUE(npuq_dump_config_has_step(self->it, 12345));
}

TEST_F(config, overflow_options_default_to_both_kinds)
{
	ASSERT_EQ(0, npuq_dump_config_from_options(OPTIONS({ "ge.exec.enableDumpDebug", "1" },
							   { "ge.exec.dumpPath", "out" },
							   { "ge.exec.dumpLayer", "a" }),
						   &self->it));
	EXPECT_EQ(NPUQ_DUMP_OVERFLOW, self->it->kind);
	EXPECT_EQ(3, self->it->overflow_mask);
	EXPECT_HAS(joined(self->it->notes), "ge.exec.dumpLayer: ignored");
}

TEST_F(config, a_wrong_option_is_named)
{
	static const struct npuq_option wrong[] = {
		{ "ge.exec.enableDump", "yes" },  { "ge.exec.enableDumpDebug", "1" },
		{ "ge.exec.dumpPath", "" },	  { "ge.exec.dumpStep", "5-3" },
		{ "ge.exec.dumpMode", "inputs" }, { "ge.exec.dumpData", "stat" },
		{ "ge.exec.dumpLayers", "a" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
		ASSERT_EQ(-EINVAL,
			  npuq_dump_config_from_options(OPTIONS(DUMP_ON, wrong[i]), &self->it));
		EXPECT_HAS(npuq_last_error(), wrong[i].name);
	}
}

TEST_F(config, a_worker_process_gets_a_path_of_its_own)
{
	const struct npuq_dump_config *config;

	ASSERT_EQ(0, npuq_dump_config_for_worker(OPTIONS(DUMP_ON, { "HOST_MASTER_PID", "41" },
							 { "EXECUTOR_DEVICE_ID", "3" },
							 { "ge.exec.dumpLayer", "a" }),
						 &self->it));
	EXPECT_STREQ("out/pid41/device3", self->it->path);
	EXPECT_TRUE(self->it->every_op);
	ASSERT_EQ(0, npuq_dump_config_for_worker(OPTIONS({ "ge.exec.enableDump", "1" }), &config));
	EXPECT_STREQ("/var/log/npu/dump/pidunknown_pid/device0", config->path);
	npuq_dump_config_free(config);
	ASSERT_EQ(0, npuq_dump_config_for_worker(NULL, 0, &config));
	EXPECT_EQ(NPUQ_DUMP_OFF, config->kind);
	npuq_dump_config_free(config);
	EXPECT_EQ(-EINVAL,
		  npuq_dump_config_for_worker(OPTIONS(DUMP_ON, { "HOST_MASTER_PID", "/../x" }),
					      &config));
}

TEST_F(config, check_names_what_only_the_vendor_can_do)
{
	struct run_result result = run_npuq(
		"config", "check",
		save_acl_json(ALL "'dump_level': 'kernel', 'dump_kernel_data': 'printf,assert'"));

	EXPECT_EQ(0, result.status);
	EXPECT_HAS(result.out, "CANN only    dump_level");
	EXPECT_HAS(result.out, "CANN only    dump_kernel_data");
	EXPECT_HAS(result.out, "none, at the kernel level");
}

TEST_F(config, check_refuses_a_path_that_cannot_be_a_folder)
{
	struct run_result result =
		run_npuq("config", "check",
			 save_acl_json("'dump_path': 'acl.json/x', 'dump_debug': 'on'"));

	EXPECT_EQ(1, result.status);
	EXPECT_HAS(result.err, "acl.json: dump_path: ");
	EXPECT_HAS(result.err, "Not a directory");
	EXPECT_EQ(2, run_npuq("config", "check").status);
}

TEST_F(config, check_keeps_control_characters_off_the_terminal)
{
	struct run_result result = run_npuq(
		"config", "check",
		save_acl_json("'dump_path': 'a\\u001b[2J', 'dump_debug': 'on', '\\u001b': ''"));

	EXPECT_EQ(0, result.status);
	EXPECT_HAS(result.out, "a\\x1b[2J");
	EXPECT_EQ(NULL, strchr(result.err, '\x1b'));
}

TEST_HARNESS_MAIN
