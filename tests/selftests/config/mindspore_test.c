// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* Dump settings in the form of MindSpore's data_dump.json. */
#include <kselftest_harness.h>

#include "config/config_helpers.h"
#include "model/dbg_helpers.h"

#define PATH "'path': '/dumps', "

static const struct npuq_dump_config *config;

static int parse_file(const char *json)
{
	const char *text = double_quoted(json);

	npuq_dump_config_free(config);
	config = NULL;
	return npuq_dump_config_parse(text, strlen(text), &config);
}

static int parse(const char *settings)
{
	return parse_file(textf(
		"{'common_dump_settings': {%s}, 'e2e_dump_settings': {'enable': true}}", settings));
}

TEST(mode_0_dumps_every_operator_at_the_chosen_steps)
{
	ASSERT_EQ(0, parse(PATH "'dump_mode': 0, 'iteration': '0|5-8', 'input_output': 0, "
				"'kernels': ['Default/a-op1'], 'op_debug_mode': 0"));
	EXPECT_EQ(NPUQ_DUMP_DATA, config->kind);
	EXPECT_STREQ("/dumps", config->path);
	EXPECT_STREQ("0|5-8", config->steps);
	EXPECT_TRUE(config->every_op && config->single_ops && config->inputs && config->outputs);
	EXPECT_EQ(0, config->statistics);
	EXPECT_STREQ("", joined(config->notes));

	ASSERT_EQ(0, parse(PATH "' Iteration': 'ALL', 'input_output': 1"));
	EXPECT_STREQ("", config->steps);
	EXPECT_TRUE(config->inputs && !config->outputs);
}

TEST(mode_1_dumps_the_kernels_that_it_names)
{
	static const char *const names[] = { "Default/Add-op1", "Default/Add-op2", "relu" };
	const struct npuq_dump_selection *selection;
	struct npuq_dbg_builder *builder;
	struct npuq_dbg *dbg;

	ASSERT_EQ(0, npuq_dbg_builder_create("net", &builder));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		npuq_dbg_builder_add_kernel(builder, names[i], "Op", NULL, 0, NULL, 0);
	ASSERT_EQ(0, npuq_dbg_builder_finish(builder, &dbg));
	ASSERT_EQ(0, parse(PATH "'dump_mode': 1, "
				"'kernels': ['Default/Add-op2', 'name-regex(.*)', ' relu']"));
	EXPECT_STREQ("kernels[1]: 'name-regex(.*)' has no equivalent, and selects nothing\n"
		     "kernels[2]: ' relu' is taken as a whole name, not as a type\n",
		     joined(config->notes));
	ASSERT_EQ(0, npuq_dump_select(config, dbg, NULL, &selection));
	EXPECT_TRUE(!selection->ops[0].selected && selection->ops[1].selected &&
		    selection->ops[2].selected && !config->single_ops);
	npuq_dump_selection_free(selection);
	npuq_dbg_close(dbg);
}

TEST(statistics_have_mindspores_default_columns)
{
	ASSERT_EQ(0, parse(PATH "'saved_data': 'statistic'"));
	EXPECT_EQ(NPUQ_STATS_MAX | NPUQ_STATS_MIN | NPUQ_STATS_L2NORM, config->statistics);
	ASSERT_EQ(0, parse(PATH "'saved_data': 'statistic', "
				"'statistic_category': ['avg', 'count', 'md5', 'nan count']"));
	EXPECT_EQ(NPUQ_STATS_AVG | NPUQ_STATS_NAN, config->statistics);
	EXPECT_STREQ("statistic_category[2]: 'md5' has no equivalent\n", joined(config->notes));
}

TEST(debug_modes_are_overflow_and_exception_dumps)
{
	for (int mode = 1; mode <= 4; mode++) {
		ASSERT_EQ(0, parse(textf(PATH "'op_debug_mode': %d, 'iteration': 'all'", mode)));
		EXPECT_EQ(mode < 4 ? NPUQ_DUMP_OVERFLOW : NPUQ_DUMP_EXCEPTION, config->kind);
		EXPECT_STREQ("", joined(config->notes));
	}
	EXPECT_EQ(NPUQ_EXCEPTION_NORM, config->exception_level);
}

TEST(the_path_may_come_from_the_environment)
{
	start_without_settings();
	EXPECT_EQ(-EINVAL, parse("'path': ''"));
	EXPECT_HAS(npuq_last_error(), "path: missing or empty");
	setenv("MS_DIAGNOSTIC_DATA_PATH", "/diagnostics", 1);
	ASSERT_EQ(0, parse("'path': ''"));
	EXPECT_STREQ("/diagnostics/debug_dump", config->path);
}

TEST(what_has_no_equivalent_is_named)
{
	static const char *const cases[][2] = {
		{ "'net_name': 'ResNet50'", "net_name: has no equivalent" },
		{ "'support_device': [0, 1]", "support_device: has no equivalent" },
		{ "'file_format': 'npy'", "file_format: has no equivalent" },
		{ "'sample_mode': 1", "sample_mode: has no equivalent" },
		{ "'saved_data': 'full'", "saved_data: full has no equivalent" },
		{ "'op_debug_mode': 3, 'dump_mode': 1", "dump_mode: ignored" },
		{ "'op_debug_mode': 3, 'saved_data': 'statistic'", "saved_data: ignored" },
		{ "'colour': 'red'", "colour: unknown key" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ASSERT_EQ(0, parse(textf(PATH "%s", cases[i][0])));
		EXPECT_NE(NPUQ_DUMP_OFF, config->kind);
		EXPECT_HAS(joined(config->notes), cases[i][1]);
	}
	ASSERT_EQ(0, parse(PATH "'file_format': 'bin', 'sample_mode': 0, 'trans_flag': false"));
	EXPECT_STREQ("", joined(config->notes));
}

TEST(a_refusal_names_mindspores_key)
{
	static const char *const cases[][2] = {
		{ "'dump_mode': 2", "dump_mode: 2" },
		{ "'dump_mode': '0'", "dump_mode: not a number from 0 to 2" },
		{ "'input_output': 1.5", "input_output: not a number" },
		{ "'dump_mode': 1, 'kernels': ['name-regex(a)']", "kernels: names no operator" },
		{ "'dump_mode': 1, 'kernels': [3]", "kernels[0]: not a string" },
		{ "'iteration': '5-1'", "iteration[0]: '5-1' is reversed" },
		{ "'iteration': 0", "iteration: not a string" },
		{ "'saved_data': 'stats'", "saved_data: 'stats' is not" },
		{ "'iterations': '1'", "did you mean iteration?" },
		{ "'PATH': '/other'", "path: given twice" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		EXPECT_EQ(-EINVAL, parse(textf(PATH "%s", cases[i][0])));
		EXPECT_HAS(npuq_last_error(), cases[i][1]);
	}
}

TEST(no_other_file_about_dumps_silently_means_off)
{
	ASSERT_EQ(0, parse_file("{'DumpSettings': {'enable': true}}"));
	EXPECT_HAS(joined(config->notes), "DumpSettings: ignored");
	ASSERT_EQ(0, parse_file("{'dump': {}, 'common_dump_settings': {}}"));
	EXPECT_HAS(joined(config->notes), "common_dump_settings: ignored");
}

TEST_HARNESS_MAIN
