// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* A chain that is an operand is dumped whole. */
#include <kselftest_harness.h>

#include "dumper/dumper_helpers.h"

#define EXCEPTION "extra-info/data-dump/0/*"
#define OUTPUT_PATTERN 1000

DUMPER_FIXTURE(chain)

/* Each part's pattern is its place. */
static struct npuq_mbuf *new_chain(struct npuq_group *group, unsigned int length)
{
	struct npuq_mbuf *first = patterned_mbuf(group, TENSOR_SIZE, 0);

	for (unsigned int part = 1; part < length; part++)
		must(npuq_mbuf_append(first, patterned_mbuf(group, TENSOR_SIZE, part)));
	return first;
}

static struct npuq_mbuf *part_of(struct npuq_mbuf *chain, unsigned int part)
{
	must(npuq_mbuf_chain_get(chain, part, &chain));
	return chain;
}

/* Begins "b" on one input or two, and an output. */
static struct npuq_op begin_b(struct npuq_group *group, struct npuq_run *run,
			      struct npuq_mbuf *input, struct npuq_mbuf *second)
{
	const struct npuq_operand operands[] = {
		{ NPUQ_INPUT, input },
		{ NPUQ_OUTPUT, patterned_mbuf(group, TENSOR_SIZE, OUTPUT_PATTERN) },
		{ NPUQ_INPUT, second },
	};
	struct npuq_op op;

	must(npuq_op_begin(run, &(struct npuq_task){ .task = 1 }, operands, second ? 3 : 2, &op));
	return op;
}

static const struct npuq_dump *collect(struct npuq_group *group)
{
	must(npuq_collect(group, NULL, PATIENCE, NULL));
	return dump_at(EXCEPTION);
}

static bool holds(const struct npuq_dump_tensor *tensor, uint64_t pattern)
{
	return tensor->mark != NPUQ_DUMP_MISSING && tensor->tensor.size == TENSOR_SIZE &&
	       has_pattern(tensor->tensor.data, TENSOR_SIZE, pattern);
}

/* Whether the inputs are a chain of @length, of which @kept have their data, and only the given tensors have types. */
static bool has_chain(const struct npuq_dump *dump, unsigned int length, unsigned int kept)
{
	const struct npuq_dump_tensor *output = &dump->tensors[length];

	require(dump->tensor_count == length + 1);
	for (unsigned int part = 0; part < length; part++) {
		const struct npuq_dump_tensor *tensor = &dump->tensors[part];

		require(tensor->role == NPUQ_INPUT && tensor->part == part && !tensor->part_of);
		require(part < kept ? holds(tensor, part) : tensor->mark == NPUQ_DUMP_MISSING);
		require((tensor->tensor.dtype == NPUQ_DT_FLOAT16) == !part);
	}
	return holds(output, OUTPUT_PATTERN) && output->tensor.dtype == NPUQ_DT_FLOAT16;
}

TEST_F(chain, a_death_keeps_every_part)
{
	struct child child = fork_child();
	const struct npuq_dump *dump;

	if (!child.pid) {
		struct npuq_group *group = join_group();

		begin_b(group, open_net(group, NULL), new_chain(group, 3), NULL);
		tell_and_stay(child, 0);
	}
	hear(child);
	kill_child(child);
	dump = collect(self->group);
	EXPECT_TRUE(has_chain(dump, 3, 3));
	EXPECT_EQ(NPUQ_DUMP_INTACT, dump->tensors[2].mark);
	EXPECT_EQ(1, dump->tensors[3].arg_index);
	EXPECT_HAS(run_npuq("dump", "show", ".").out, "part 2 of the chain at input 0");
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(chain, a_deadline_keeps_every_part)
{
	self->run = open_net(self->group, OPTS(npuq_run_opts, .deadline_ns = MS));
	begin_b(self->group, self->run, new_chain(self->group, 3), NULL);
	EXPECT_TRUE(has_chain(collect(self->group), 3, 3));
}

TEST_F(chain, a_request_keeps_every_part_of_one_that_was_freed)
{
	struct npuq_mbuf *chain = new_chain(self->group, 3);
	struct npuq_op op;

	self->run = open_net(self->group, NULL);
	op = begin_b(self->group, self->run, chain, NULL);
	npuq_mbuf_free(chain);
	for (int i = 0; i < 100; i++)
		patterned_mbuf(self->group, TENSOR_SIZE, 7);
	ASSERT_EQ(0, npuq_trigger(self->group, OPTS(npuq_trigger_opts, .op = &op)));
	EXPECT_TRUE(has_chain(collect(self->group), 3, 3));
}

TEST_F(chain, a_request_without_an_operator_keeps_every_part)
{
	struct npuq_trigger_tensor tensor = { { NPUQ_OUTPUT, new_chain(self->group, 2) } };

	ASSERT_EQ(0, npuq_trigger(self->group,
				  OPTS(npuq_trigger_opts, .tensors = &tensor, .tensor_count = 1)));
	ASSERT_EQ(2, collect(self->group)->tensor_count);
	EXPECT_TRUE(holds(&dump_at(EXCEPTION)->tensors[1], 1));
}

TEST_F(chain, a_part_that_is_given_too_comes_once)
{
	struct npuq_mbuf *chain = new_chain(self->group, 3);
	const struct npuq_dump *dump;
	struct npuq_op op;

	self->run = open_net(self->group, NULL);
	op = begin_b(self->group, self->run, chain, part_of(chain, 2));
	ASSERT_EQ(0, npuq_trigger(self->group, OPTS(npuq_trigger_opts, .op = &op)));
	dump = collect(self->group);
	ASSERT_EQ(4, dump->tensor_count);
	EXPECT_TRUE(holds(&dump->tensors[1], 2));
	EXPECT_TRUE(holds(&dump->tensors[2], 1));
}

TEST_F(chain, a_later_part_stands_for_itself)
{
	self->run = open_net(self->group, NULL);
	begin_b(self->group, self->run, part_of(new_chain(self->group, 3), 1), NULL);
	must(npuq_trigger_member(self->group, npuq_group_member(self->group), 0));
	EXPECT_EQ(2, collect(self->group)->tensor_count);
}

TEST_F(chain, parts_that_do_not_fit_are_marked)
{
	struct npuq_op op;

	configure(EVERYTHING ", 'dump_mode': 'all'");
	self->run = open_net(self->group, NULL);
	op = begin_b(self->group, self->run, new_chain(self->group, 100), NULL);
	ASSERT_EQ(0, npuq_trigger(self->group, OPTS(npuq_trigger_opts, .op = &op)));
	ASSERT_EQ(0, npuq_op_end(&op));
	ASSERT_EQ(0, npuq_collect(self->group, OPTS(npuq_collect_opts, .folder = "."), 0, NULL));
	EXPECT_TRUE(has_chain(dump_at(EXCEPTION), 100, NPUQ_MAX_TENSORS - 1));
	EXPECT_TRUE(has_chain(dump_at("out/*/*/*/*/*/Op.b.*"), 100, NPUQ_MAX_TENSORS - 1));
}

TEST_F(chain, a_data_node_has_every_part_as_it_was_at_begin)
{
	struct npuq_mbuf *chain = new_chain(self->group, 3);
	uint8_t *last = npuq_mbuf_data(part_of(chain, 2));
	const struct npuq_operand operands[] = {
		{ NPUQ_INPUT, chain },
		{ NPUQ_OUTPUT, .size = TENSOR_SIZE, .pointer = last },
	};
	const struct npuq_dump *dump;
	struct npuq_op op;

	configure(EVERYTHING);
	self->run = open_net(self->group, NULL);
	must(npuq_op_begin(self->run, &(struct npuq_task){}, operands, 2, &op));
	fill_pattern(last, TENSOR_SIZE, OUTPUT_PATTERN);
	must(npuq_op_end(&op));
	must(npuq_dump_flush(NULL));
	dump = dump_at("out/*/*/*/*/*/Data.a_input0.*");
	ASSERT_EQ(3, dump->tensor_count);
	for (unsigned int part = 0; part < 3; part++) {
		EXPECT_EQ(part, dump->tensors[part].part);
		EXPECT_TRUE(holds(&dump->tensors[part], part));
	}
}

TEST_HARNESS_MAIN
