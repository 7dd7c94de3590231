// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded
/* The dumps of operators that are undeclared, are cancelled, or have outputs only at their end. */
#include <kselftest_harness.h>

#include "dumper/dumper_helpers.h"

#define STEP_0 "out/*/0/net/0/0/"
#define ALL_MODE EVERYTHING ", 'dump_mode': 'all'"

static const struct npuq_tensor_desc halves = { NPUQ_DT_FLOAT16,
						NPUQ_FORMAT_ND,
						{ 2, { 2, VALUES / 2 } } };

DUMPER_FIXTURE(late)

static struct npuq_op open_on(struct npuq_run *run, const char *name, struct npuq_operand input)
{
	struct npuq_op op;

	must(npuq_op_open(run,
			  OPTS(npuq_op_opts, .task.name = name, .type = "Layer", .operands = &input,
			       .descs = &halves, .count = 1, .synchronous = true),
			  &op));
	return op;
}

static struct npuq_operand operand_at(enum npuq_role role, const void *bytes)
{
	return (struct npuq_operand){ role, .pointer = bytes, .size = TENSOR_SIZE };
}

static int end_on(struct npuq_op *op, const void *bytes)
{
	const struct npuq_operand output = operand_at(NPUQ_OUTPUT, bytes);

	return npuq_op_end_with(op, &output, &halves, 1);
}

static bool holds(const struct npuq_dump *dump, size_t index, uint64_t seed)
{
	return index < dump->tensor_count && dump->tensors[index].mark == NPUQ_DUMP_INTACT &&
	       has_pattern(dump->tensors[index].tensor.data, TENSOR_SIZE, seed);
}

TEST_F(late, nested_operators_in_place_keep_their_own_inputs)
{
	uint8_t buffer[TENSOR_SIZE];
	const struct npuq_dump *dump;
	struct npuq_op outer, inner;

	configure(ALL_MODE);
	self->run = open_net(self->group, NULL);
	fill_pattern(buffer, sizeof(buffer), 1);
	outer = open_on(self->run, "outer", operand_at(NPUQ_INPUT, buffer));
	fill_pattern(buffer, sizeof(buffer), 2);
	inner = open_on(self->run, "inner", operand_at(NPUQ_INPUT, buffer));
	fill_pattern(buffer, sizeof(buffer), 3);
	ASSERT_EQ(0, end_on(&inner, buffer));
	fill_pattern(buffer, sizeof(buffer), 4);
	ASSERT_EQ(0, end_on(&outer, buffer));
	EXPECT_STREQ("0:inner 0:outer", dumps_in("out"));
	dump = dump_at(STEP_0 "Layer.inner.*");
	EXPECT_TRUE(holds(dump, 0, 2) && holds(dump, 1, 3));
	dump = dump_at(STEP_0 "Layer.outer.*");
	EXPECT_TRUE(holds(dump, 0, 1) && holds(dump, 1, 4));
	EXPECT_EQ(NPUQ_DT_FLOAT16, dump->tensors[1].tensor.dtype);
	EXPECT_EQ(VALUES / 2, dump->tensors[1].tensor.shape.dims[1]);
}

TEST_F(late, a_chain_among_the_inputs_stays_whole)
{
	struct npuq_mbuf *chain = patterned_mbuf(self->group, TENSOR_SIZE, 1);
	struct npuq_mbuf *part = patterned_mbuf(self->group, TENSOR_SIZE, 2);
	uint8_t output[TENSOR_SIZE];
	const struct npuq_dump *dump;
	struct npuq_op op;

	configure(ALL_MODE);
	must(npuq_mbuf_append(chain, part));
	self->run = open_net(self->group, NULL);
	op = open_on(self->run, "new", (struct npuq_operand){ NPUQ_INPUT, chain });
	fill_pattern(npuq_mbuf_data(part), TENSOR_SIZE, 9);
	fill_pattern(output, sizeof(output), 3);
	ASSERT_EQ(0, end_on(&op, output));
	dump = dump_at(STEP_0 "Layer.new.*");
	EXPECT_TRUE(holds(dump, 0, 1) && holds(dump, 1, 2) && holds(dump, 2, 3));
}

TEST_F(late, settings_choose_undeclared_operators_by_name_and_type)
{
	static const char *const names[] = { "chosen", "other" };
	uint8_t buffer[TENSOR_SIZE] = {};

	configure(TO_OUT "'dump_mode': 'all', 'dump_level': 'op', 'dump_list': [{"
			 "'model_name': 'net', 'layer': ['chosen'], "
			 "'optype_blacklist': [{'name': 'Layer', 'pos': ['input0']}]}]");
	self->run = open_net(self->group, NULL);
	for (int i = 0; i < 2; i++) {
		struct npuq_op op = open_on(self->run, names[i], operand_at(NPUQ_INPUT, buffer));

		EXPECT_EQ(i ? NPUQ_DUMP_OFF : NPUQ_DUMP_DATA,
			  npuq_run_dump_kind(self->run, OPTS(npuq_op_opts, .task.name = names[i],
							     .type = "Layer")));
		ASSERT_EQ(0, end_on(&op, buffer));
	}
	EXPECT_STREQ("0:chosen", dumps_in("out"));
	EXPECT_EQ(1, dump_at(STEP_0 "*")->tensor_count);
	EXPECT_EQ(NPUQ_OUTPUT, dump_at(STEP_0 "*")->tensors[0].role);
}

TEST_F(late, an_overflow_in_place_keeps_the_input)
{
	uint16_t values[VALUES] = {};
	const struct npuq_dump *dump;
	struct npuq_op op;

	configure(TO_OUT "'dump_debug': 'on'");
	self->run = open_net(self->group, NULL);
	op = open_on(self->run, "new", operand_at(NPUQ_INPUT, values));
	values[0] = 0x7c00;
	ASSERT_EQ(0, end_on(&op, values));
	dump = dump_at(STEP_0 "Layer.new.*");
	EXPECT_EQ(NPUQ_DUMP_INTACT, dump->tensors[0].mark);
	EXPECT_EQ(0, ((const uint8_t *)dump->tensors[0].tensor.data)[1]);
	EXPECT_EQ(0x7c, ((const uint8_t *)dump->tensors[1].tensor.data)[1]);
}

TEST_F(late, an_operator_that_is_cancelled_or_refused_ends_without_a_dump)
{
	uint8_t buffer[TENSOR_SIZE] = {};
	const struct npuq_operand input = operand_at(NPUQ_INPUT, buffer);
	struct npuq_op op;

	configure(ALL_MODE);
	self->run = open_net(self->group, NULL);
	op = open_on(self->run, "cancelled", input);
	EXPECT_EQ(0, npuq_op_cancel(&op));
	op = open_on(self->run, "refused", input);
	EXPECT_EQ(-EINVAL, npuq_op_end_with(&op, &input, NULL, 1));
	EXPECT_EQ(-EALREADY, npuq_op_end(&op));
	op = open_on(self->run, "finished", input);
	EXPECT_EQ(0, end_on(&op, buffer));
	EXPECT_STREQ("0:finished", dumps_in("out"));
}

TEST_HARNESS_MAIN
