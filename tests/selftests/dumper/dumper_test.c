// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* What operators leave behind under each kind of dump. */
#include <sys/mman.h>
#include <sys/stat.h>

#include <kselftest_harness.h>

#include "dumper/dumper_helpers.h"

#define STEP_0 "out/*/0/net/0/0/"
#define ALL_MODE EVERYTHING ", 'dump_mode': 'all'"
#define OVERFLOW TO_OUT "'dump_debug': 'on'"
#define WATCH(keys) TO_OUT "'dump_scene': 'watcher', 'dump_list': [{" keys "}]"

#define EXPECT_TENSOR(dump, index, seed)                                                         \
	do {                                                                                     \
		EXPECT_EQ(NPUQ_DUMP_INTACT, (dump)->tensors[index].mark);                        \
		EXPECT_TRUE(has_pattern((dump)->tensors[index].tensor.data, TENSOR_SIZE, seed)); \
	} while (0)

DUMPER_FIXTURE(dumper)

static void run_on_mbufs(struct npuq_run *run, uint32_t task, struct npuq_mbuf *input,
			 struct npuq_mbuf *output)
{
	const struct npuq_operand operands[] = { { NPUQ_OUTPUT, output }, { NPUQ_INPUT, input } };
	struct npuq_op op;

	must(npuq_op_begin(run, &(struct npuq_task){ .task = task }, operands, 2, &op));
	must(npuq_op_end(&op));
}

TEST_F(dumper, a_dump_has_the_vendors_path_and_the_models_description)
{
	struct npuq_mbuf *input = patterned_mbuf(self->group, TENSOR_SIZE, 1);
	struct npuq_mbuf *output = patterned_mbuf(self->group, TENSOR_SIZE, 2);
	const char *path = "out/2*/3/net/7/12/Op.b.1.0.????????????????";
	const struct npuq_dump *dump;
	struct stat status;

	configure(ALL_MODE);
	self->run = open_net(self->group, OPTS(npuq_run_opts, .device = 3, .model_id = 7));
	npuq_run_set_step(self->run, 12);
	run_on_mbufs(self->run, 1, input, output);
	dump = dump_at(path);
	ASSERT_EQ(2, dump->tensor_count);
	EXPECT_TENSOR(dump, 0, 1);
	EXPECT_TENSOR(dump, 1, 2);
	EXPECT_EQ(NPUQ_OUTPUT, dump->tensors[1].role);
	EXPECT_EQ(NPUQ_DT_FLOAT16, dump->tensors[1].tensor.dtype);
	EXPECT_EQ(2, dump->tensors[1].tensor.original_shape.rank);
	ASSERT_EQ(0, stat(only_file(path), &status));
	EXPECT_EQ(0600, status.st_mode & 0777);
}

TEST_F(dumper, settings_take_effect_without_a_restart)
{
	self->run = open_net(self->group, NULL);
	run_steps(self->run, 0, 0);
	configure(TO_OUT "'dump_step': '0|2-3|9', 'dump_list': [{'layer': ['c', 'b']}]");
	run_steps(self->run, 1, 4);
	ASSERT_EQ(0, npuq_dump_set_override(NULL));
	run_steps(self->run, 9, 9);
	EXPECT_STREQ("2:b 2:c 3:b 3:c", dumps_in("out"));
}

TEST_F(dumper, the_bytes_are_those_at_the_operator_though_it_works_in_place)
{
	uint8_t buffer[TENSOR_SIZE];
	const struct npuq_dump *dump;
	struct npuq_op op;

	configure(ALL_MODE);
	self->run = open_net(self->group, NULL);
	fill_pattern(buffer, sizeof(buffer), 1);
	op = begin_on(self->run, 1, buffer, buffer, sizeof(buffer));
	fill_pattern(buffer, sizeof(buffer), 2);
	ASSERT_EQ(0, npuq_op_end(&op));
	fill_pattern(buffer, sizeof(buffer), 3);
	dump = dump_at(STEP_0 "Op.b.*");
	EXPECT_TENSOR(dump, 0, 1);
	EXPECT_TENSOR(dump, 1, 2);
}

TEST_F(dumper, an_operator_queued_behind_its_producer_has_the_finished_input)
{
	uint8_t first[TENSOR_SIZE] = {}, second[TENSOR_SIZE] = {}, third[TENSOR_SIZE] = {};
	struct npuq_op ops[3];

	configure(EVERYTHING ", 'dump_mode': 'input'");
	self->run = open_net(self->group, NULL);
	ops[0] = begin_on(self->run, 0, first, second, TENSOR_SIZE);
	ops[1] = begin_on(self->run, 1, second, third, TENSOR_SIZE);
	ops[2] = begin_on(self->run, 2, third, third, TENSOR_SIZE);
	fill_pattern(second, TENSOR_SIZE, 5);
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(0, npuq_op_end(&ops[i]));
	EXPECT_EQ(1, dump_at(STEP_0 "Op.b.*")->tensor_count);
	EXPECT_TENSOR(dump_at(STEP_0 "Op.b.*"), 0, 5);
	EXPECT_EQ(NPUQ_DUMP_MAY_HAVE_CHANGED, dump_at(STEP_0 "Op.c.*")->tensors[0].mark);
}

TEST_F(dumper, what_a_later_operator_writes_before_the_end_is_not_vouched_for)
{
	uint8_t first[TENSOR_SIZE] = {}, second[TENSOR_SIZE] = {}, third[TENSOR_SIZE] = {};

	configure(ALL_MODE);
	self->run = open_net(self->group, NULL);
	for (int backwards = 0; backwards < 2; backwards++) {
		const char *folder = textf("out/*/0/net/0/%d/", backwards);
		const struct npuq_dump *dump;
		struct npuq_op ops[3];

		npuq_run_set_step(self->run, backwards);
		ops[0] = begin_on(self->run, 0, first, second, TENSOR_SIZE);
		ops[1] = begin_on(self->run, 1, second, third, TENSOR_SIZE);
		ops[2] = begin_on(self->run, 2, third, second, TENSOR_SIZE);
		for (int i = 0; i < 3; i++)
			ASSERT_EQ(0, npuq_op_end(&ops[backwards ? 2 - i : i]));
		dump = dump_at(textf("%sOp.a.*", folder));
		EXPECT_EQ(NPUQ_DUMP_INTACT, dump->tensors[0].mark);
		EXPECT_EQ(NPUQ_DUMP_MAY_HAVE_CHANGED, dump->tensors[1].mark);
		dump = dump_at(textf("%sOp.b.*", folder));
		EXPECT_EQ(NPUQ_DUMP_MAY_HAVE_CHANGED, dump->tensors[0].mark);
		EXPECT_EQ(NPUQ_DUMP_INTACT, dump->tensors[1].mark);
		dump = dump_at(textf("%sOp.c.*", folder));
		EXPECT_EQ(NPUQ_DUMP_INTACT, dump->tensors[0].mark);
		EXPECT_EQ(NPUQ_DUMP_INTACT, dump->tensors[1].mark);
	}
}

TEST_F(dumper, a_later_writer_counts_even_once_its_slot_is_used_again)
{
	uint8_t first[TENSOR_SIZE] = {}, second[TENSOR_SIZE] = {}, third[TENSOR_SIZE] = {};
	struct npuq_op slow, later;

	configure(ALL_MODE);
	self->run = open_net(self->group, &(struct npuq_run_opts){ sizeof(struct npuq_run_opts),
								   .max_open = 2 });
	slow = begin_on(self->run, 0, first, second, TENSOR_SIZE);
	later = begin_on(self->run, 1, first, second, TENSOR_SIZE);
	ASSERT_EQ(0, npuq_op_end(&later));
	later = begin_on(self->run, 2, first, third, TENSOR_SIZE);
	ASSERT_EQ(0, npuq_op_end(&later));
	ASSERT_EQ(0, npuq_op_end(&slow));
	EXPECT_EQ(NPUQ_DUMP_INTACT, dump_at(STEP_0 "Op.a.*")->tensors[0].mark);
	EXPECT_EQ(NPUQ_DUMP_MAY_HAVE_CHANGED, dump_at(STEP_0 "Op.a.*")->tensors[1].mark);
}

TEST_F(dumper, an_overflow_that_a_later_operator_may_have_written_is_marked)
{
	uint16_t finite[VALUES] = {}, values[VALUES] = {};
	struct npuq_op first, second;

	configure(OVERFLOW);
	self->run = open_net(self->group, NULL);
	first = begin_on(self->run, 0, finite, values, TENSOR_SIZE);
	second = begin_on(self->run, 1, finite, values, TENSOR_SIZE);
	values[0] = 0x7c00;
	ASSERT_EQ(0, npuq_op_end(&first));
	ASSERT_EQ(0, npuq_op_end(&second));
	EXPECT_EQ(NPUQ_DUMP_MAY_HAVE_CHANGED, dump_at(STEP_0 "Op.a.*")->tensors[1].mark);
	EXPECT_EQ(NPUQ_DUMP_INTACT, dump_at(STEP_0 "Op.b.*")->tensors[1].mark);
}

static struct npuq_op begin_model(struct npuq_run *run, uint64_t step, struct npuq_mbuf *input,
				  struct npuq_mbuf *output)
{
	const struct npuq_operand operands[] = { { NPUQ_INPUT, input }, { NPUQ_OUTPUT, output } };
	struct npuq_op op;

	npuq_run_set_step(run, step);
	must(npuq_op_begin(run, &(struct npuq_task){ .whole_model = true }, operands, 2, &op));
	return op;
}

TEST_F(dumper, a_model_queued_behind_its_producer_has_the_finished_input)
{
	struct npuq_mbuf *input = patterned_mbuf(self->group, TENSOR_SIZE, 1);
	struct npuq_mbuf *between = patterned_mbuf(self->group, TENSOR_SIZE, 2);
	struct npuq_op first, second;

	configure(ALL_MODE);
	self->run = open_net(self->group, NULL);
	first = begin_model(self->run, 0, input, between);
	second = begin_model(self->run, 1, between, input);
	fill_pattern(npuq_mbuf_data(between), TENSOR_SIZE, 3);
	ASSERT_EQ(0, npuq_op_end(&first));
	ASSERT_EQ(0, npuq_op_end(&second));
	EXPECT_TENSOR(dump_at("out/*/0/net/0/1/Model.*"), 0, 3);
}

TEST_F(dumper, with_outputs_only_the_models_input_is_a_data_node)
{
	configure(EVERYTHING);
	self->run = open_net(self->group, NULL);
	run_steps(self->run, 0, 0);
	EXPECT_STREQ("0:a_input0 0:a 0:b 0:c", dumps_in("out"));
	EXPECT_EQ(1, dump_at(STEP_0 "Op.a.*")->tensor_count);
	EXPECT_EQ(0,
		  memcmp(dump_at(STEP_0 "Data.a_input0.*")->tensors[0].tensor.data, "\0\x3c", 2));
}

TEST_F(dumper, a_blacklist_drops_single_tensors)
{
	configure(TO_OUT
		  "'dump_mode': 'all', 'dump_level': 'op', 'dump_list': [{'model_name': 'file',"
		  "'optype_blacklist': [{'name': 'Op', 'pos': ['input0']}],"
		  "'opname_blacklist': [{'name': 'b', 'pos': ['output0']}]}]");
	self->run = open_net(self->group, OPTS(npuq_run_opts, .model_file = "file"));
	run_steps(self->run, 0, 0);
	EXPECT_STREQ("0:a 0:c", dumps_in("out"));
	ASSERT_EQ(1, dump_at(STEP_0 "Op.a.*")->tensor_count);
	EXPECT_EQ(NPUQ_OUTPUT, dump_at(STEP_0 "Op.a.*")->tensors[0].role);
}

TEST_F(dumper, statistics_are_a_csv)
{
	configure(
		TO_OUT
		"'dump_list': [{'layer': ['b']}], 'dump_data': 'stats', 'dump_stats': ['Min', 'Max']");
	self->run = open_net(self->group, NULL);
	run_steps(self->run, 0, 0);
	EXPECT_EQ(1, flush_counters().written);
	EXPECT_STREQ(
		"Input/Output,Index,Data Size,Data Type,Format,Shape,Count,Max Value,Min Value\n"
		"Output,0,64,DT_FLOAT16,ND,32,32,2,-3\n",
		contents_of(only_file(STEP_0 "Op.b.1.0.*.csv")));
}

TEST_F(dumper, single_operators_follow_their_switch)
{
	configure(EVERYTHING ", 'dump_mode': 'input'");
	self->run = open_net(self->group, OPTS(npuq_run_opts, .single_ops = true, .device = 2));
	run_steps(self->run, 0, 0);
	EXPECT_STREQ("", dumps_in("out"));
	ASSERT_EQ(0, npuq_dump_session_set_single_ops(0, true));
	run_steps(self->run, 1, 1);
	EXPECT_STREQ("b", dump_at("out/*/2/Op.b.*")->op_name);
}

TEST_F(dumper, a_whole_model_and_an_unknown_task_go_with_the_model)
{
	const struct npuq_operand output = { NPUQ_OUTPUT,
					     patterned_mbuf(self->group, TENSOR_SIZE, 4) };
	struct npuq_op whole;

	configure(EVERYTHING);
	self->run = open_net(self->group, NULL);
	ASSERT_EQ(0, npuq_op_begin(self->run, &(struct npuq_task){ .whole_model = true }, &output,
				   1, &whole));
	run_on_mbufs(self->run, 99, output.mbuf, output.mbuf);
	ASSERT_EQ(0, npuq_op_end(&whole));
	EXPECT_STREQ("0:unknown 0:net", dumps_in("out"));
	EXPECT_TENSOR(dump_at(STEP_0 "Model.net.*"), 0, 4);
}

TEST_F(dumper, a_session_has_its_own_settings_and_worker_folder)
{
	const struct npuq_dump_config *config;
	struct npuq_run *other = open_net(self->group, NULL);

	ASSERT_EQ(0, parse_settings(TO_OUT "'dump_list': [{'layer': ['c']}]", &config));
	ASSERT_EQ(0, npuq_dump_session_add(5, config));
	npuq_dump_config_free(config);
	ASSERT_EQ(0, npuq_dump_session_set_worker(5, 8));
	self->run = open_net(self->group, OPTS(npuq_run_opts, .session = 5));
	run_steps(other, 0, 0);
	npuq_run_close(other);
	run_steps(self->run, 2, 2);
	EXPECT_STREQ("2:c", dumps_in("out"));
	EXPECT_NE(NULL, only_file(textf("out/*/0/pid%d/net/0/8/2/Op.c.*", getpid())));
	configure("'dump_path': 'plain', 'dump_list': [{'layer': ['c']}]");
	other = open_net(self->group, NULL);
	run_steps(other, 2, 2);
	npuq_run_close(other);
	ASSERT_EQ(0, npuq_dump_flush(NULL));
	EXPECT_EQ(0, run_npuq("dump", "compare", "out", "plain").status);
}

TEST_F(dumper, no_name_leaves_the_dump_folder)
{
	const char *const names[] = { "../x", textf("%0300d", 1), "../../../../../../y", NULL };

	configure(EVERYTHING ", 'dump_mode': 'input'");
	self->run = open_model(self->group, "../../../m", names, NULL);
	run_steps(self->run, 0, 0);
	EXPECT_STREQ("../x", dump_at("out/*/0/_._.._.._m/0/0/Op.___x.*")->op_name);
	EXPECT_STREQ(textf("0:___x 0:%s 0:__________________y", names[1]), dumps_in("out"));
	EXPECT_HAS(contents_of(only_file("out/*/0/*/0/0/mapping.csv")), names[1]);
}

TEST_F(dumper, a_models_folder_keeps_all_but_a_leading_dot)
{
	static const char *const cases[][2] = { { "..", "_." }, { "v1.2", "v1.2" } };
	const char *const names[] = { "a", "b", "c", NULL };

	configure(EVERYTHING);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct npuq_run *run = open_model(self->group, cases[i][0], names, NULL);

		run_steps(run, 0, 0);
		npuq_run_close(run);
		flush_counters();
		EXPECT_NE(NULL, only_file(textf("out/*/0/%s/0/0/Op.a.*", cases[i][1])));
	}
}

static int read_device(struct npuq_device_reader *reader, uint64_t address, void *to, size_t size)
{
	if (address == 0xbad000)
		return -EIO;
	fill_pattern(to, size, address);
	return 0;
}

TEST_F(dumper, device_memory_is_read_or_named_as_missing)
{
	struct npuq_device_reader reader = { read_device };
	const struct npuq_operand operands[] = {
		{ NPUQ_INPUT, .size = TENSOR_SIZE, .device_address = 0xbad000 },
		{ NPUQ_INPUT, .size = TENSOR_SIZE },
		{ NPUQ_OUTPUT, .size = TENSOR_SIZE, .device_address = 0x1000 },
	};
	const struct npuq_dump *dump;
	struct npuq_op op;

	configure(ALL_MODE);
	self->run = open_net(self->group, OPTS(npuq_run_opts, .device_reader = &reader));
	ASSERT_EQ(0, npuq_op_begin(self->run, &(struct npuq_task){}, operands, 3, &op));
	ASSERT_EQ(0, npuq_op_end(&op));
	dump = dump_at(STEP_0 "Op.a.*");
	EXPECT_EQ(NPUQ_DUMP_MISSING, dump->tensors[0].mark);
	EXPECT_EQ(NPUQ_DUMP_MISSING, dump->tensors[1].mark);
	EXPECT_TENSOR(dump, 2, 0x1000);
}

TEST_F(dumper, an_operator_ends_under_the_settings_it_began_under)
{
	uint8_t buffer[TENSOR_SIZE] = {};
	struct npuq_op first, second;

	configure(ALL_MODE);
	self->run = open_net(self->group, NULL);
	first = begin_on(self->run, 0, buffer, buffer, sizeof(buffer));
	begin_on(self->run, 2, buffer, buffer, sizeof(buffer));
	ASSERT_EQ(0, npuq_dump_set_override(NULL));
	second = begin_on(self->run, 1, buffer, buffer, sizeof(buffer));
	ASSERT_EQ(0, npuq_op_end(&second));
	ASSERT_EQ(0, npuq_op_end(&first));
	npuq_run_close(self->run);
	self->run = NULL;
	EXPECT_STREQ("0:a", dumps_in("out"));
}

TEST_F(dumper, a_refused_file_in_the_environment_stops_the_run_from_opening)
{
	setenv("NPUQ_DUMP_CONFIG", save_acl_json(TO_OUT "'dump_list': [{'layers': ['a']}]"), 1);
	EXPECT_EQ(-EINVAL, npuq_run_open(self->group, NULL, NULL, &self->run));
	EXPECT_HAS(npuq_last_error(), "dump_list[0].layers");
}

/* Multiplies normal, positive values by 2 to the @power, as FP16 does. */
static void scale(uint16_t *values, int power)
{
	for (int i = 0; i < VALUES; i++) {
		int bits = values[i] + power * 0x400;

		values[i] = bits >= 0x7c00 || values[i] == 0x7c00 ? 0x7c00 : bits;
	}
}

TEST_F(dumper, a_planted_fp16_overflow_is_found_at_its_operator)
{
	static const int powers[] = { 2, 8, -10 };
	const uint16_t *input;
	const struct npuq_dump *dump;
	char *report;

	configure(OVERFLOW);
	self->run = open_net(self->group, NULL);
	for (int step = 0; step < 5; step++) {
		uint16_t values[VALUES];

		for (int i = 0; i < VALUES; i++)
			values[i] = 0x3c00 + i;
		/* 64 becomes 256 in a, and in b the first power of two that FP16 lacks. */
		if (step == 3)
			values[VALUES - 1] = 0x5400;
		npuq_run_set_step(self->run, step);
		for (uint32_t task = 0; task < 3; task++) {
			struct npuq_op op = begin_on(self->run, task, values, values, TENSOR_SIZE);

			scale(values, powers[task]);
			ASSERT_EQ(0, npuq_op_end(&op));
		}
	}
	EXPECT_STREQ("3:b 3:Node_OpDebug 3:c 3:Node_OpDebug", dumps_in("out"));
	dump = dump_at("out/*/0/net/0/3/Op.b.*");
	input = dump->tensors[0].tensor.data;
	EXPECT_EQ(0, memcmp(input + VALUES - 1, "\0\x5c", 2));
	EXPECT_HAS(dump->dfx_message, "output 0 holds NaN or infinity");
	dump = dump_at("out/*/0/net/0/3/Opdebug.Node_OpDebug.1.0.*");
	ASSERT_EQ(0, npuq_overflow_decode(dump->tensors->tensor.data, NPUQ_OVERFLOW_SIZE, &report));
	EXPECT_HAS(report, "\"task_id\": 1,");
	/* CANN's tool refuses a status of 0. */
	EXPECT_HAS(report, "\"status\": 1\n");
	free(report);
	EXPECT_HAS(run_npuq("dump", "stats", "out").out, "Op.b.1.0.");
}

TEST_F(dumper, a_tensor_smaller_than_the_model_says_is_still_checked)
{
	const uint16_t values[] = { 0x3c00, 0x3c00, 0xfc00 };
	const struct npuq_tensor *output;
	struct npuq_op op;

	configure(OVERFLOW);
	self->run = open_net(self->group, NULL);
	op = begin_on(self->run, 1, NULL, values, sizeof(values));
	ASSERT_EQ(0, npuq_op_end(&op));
	output = &dump_at(STEP_0 "Op.b.*")->tensors[1].tensor;
	EXPECT_EQ(NPUQ_DT_FLOAT16, output->dtype);
	ASSERT_EQ(1, output->shape.rank);
	EXPECT_EQ(3, output->shape.dims[0]);
}

TEST_F(dumper, an_operator_that_the_device_flags_is_dumped_though_finite)
{
	uint16_t values[VALUES] = {};
	struct npuq_op op;
	char *report;

	self->run = open_net(self->group, NULL);
	op = begin_on(self->run, 2, values, values, TENSOR_SIZE);
	ASSERT_EQ(0, npuq_op_flag_overflow(&op, 1));
	ASSERT_EQ(0, npuq_op_end(&op));
	EXPECT_EQ(-EALREADY, npuq_op_flag_overflow(&op, 1));
	configure(OVERFLOW);
	op = begin_on(self->run, 1, values, values, TENSOR_SIZE);
	ASSERT_EQ(0, npuq_op_flag_overflow(&op, 32));
	ASSERT_EQ(0, npuq_op_end(&op));
	run_steps(self->run, 1, 2);
	EXPECT_STREQ("0:b 0:Node_OpDebug", dumps_in("out"));
	ASSERT_EQ(0, npuq_overflow_decode(dump_at(STEP_0 "Opdebug.*")->tensors->tensor.data,
					  NPUQ_OVERFLOW_SIZE, &report));
	EXPECT_HAS(report, "\"status\": 32");
	free(report);
}

TEST_F(dumper, a_watcher_shows_who_overwrote_an_output)
{
	struct npuq_mbuf *watched = patterned_mbuf(self->group, TENSOR_SIZE, 1);
	struct npuq_mbuf *other = new_mbuf(self->group, TENSOR_SIZE);

	configure(WATCH("'watcher_nodes': ['a']"));
	self->run = open_net(self->group, NULL);
	run_on_mbufs(self->run, 0, other, watched);
	run_on_mbufs(self->run, 1, other, other);
	fill_pattern(npuq_mbuf_data(watched), TENSOR_SIZE, 2);
	run_on_mbufs(self->run, 2, other, other);
	npuq_run_set_step(self->run, 1);
	run_on_mbufs(self->run, 1, other, other);
	npuq_mbuf_free(watched);
	run_on_mbufs(self->run, 2, other, other);
	EXPECT_STREQ("0:a 0:b_To_a 0:c_To_a 1:b_To_a", dumps_in("out"));
	EXPECT_TENSOR(dump_at(STEP_0 "Op.b_To_a.1.*"), 0, 1);
	EXPECT_TENSOR(dump_at(STEP_0 "Op.c_To_a.2.*"), 0, 2);
}

TEST_F(dumper, a_watcher_looks_only_after_its_layers_and_survives_unmapping)
{
	void *page =
		mmap(NULL, TENSOR_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint8_t other[TENSOR_SIZE] = {};
	struct npuq_op op;

	NEED_REAL_KERNEL();
	configure(WATCH("'layer': ['c'], 'watcher_nodes': ['a']"));
	self->run = open_net(self->group, NULL);
	run_steps(self->run, 0, 0);
	npuq_run_set_step(self->run, 1);
	op = begin_on(self->run, 0, other, page, TENSOR_SIZE);
	ASSERT_EQ(0, npuq_op_end(&op));
	ASSERT_EQ(0, mprotect(page, TENSOR_SIZE, PROT_NONE));
	op = begin_on(self->run, 2, other, other, TENSOR_SIZE);
	ASSERT_EQ(0, npuq_op_end(&op));
	EXPECT_STREQ("0:a 0:c_To_a 1:a 1:c_To_a", dumps_in("out"));
	EXPECT_EQ(NPUQ_DUMP_INTACT, dump_at(STEP_0 "Op.c_To_a.*")->tensors->mark);
	EXPECT_EQ(NPUQ_DUMP_MISSING, dump_at("out/*/0/net/0/1/Op.c_To_a.*")->tensors->mark);
}

TEST_HARNESS_MAIN
