// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* A message that is an operand is dumped as its tensors, with their names and its metadata. */
#include <kselftest_harness.h>

#include "dumper/dumper_helpers.h"
#include "queue/message_helpers.h"

#define EXCEPTION "extra-info/data-dump/0/*"
#define DATA_DUMP "out/*/*/*/*/*/Op.b.*"
#define META_LINE "input 0: metadata " SAMPLE_META "\n"

DUMPER_FIXTURE(message)

static struct npuq_op begin_b(struct npuq_run *run, struct npuq_mbuf *input,
			      struct npuq_mbuf *output)
{
	const struct npuq_operand operands[] = { { NPUQ_INPUT, input }, { NPUQ_OUTPUT, output } };
	struct npuq_op op;

	must(npuq_op_begin(run, &(struct npuq_task){ .task = 1 }, operands, 2, &op));
	return op;
}

static const struct npuq_dump *collect(struct npuq_group *group)
{
	must(npuq_collect(group, OPTS(npuq_collect_opts, .folder = "."), PATIENCE, NULL));
	return dump_at(EXCEPTION);
}

/* Whether the sample's tensors are those from @first on. */
static bool has_sample(const struct npuq_dump *dump, size_t first, enum npuq_role role)
{
	require(dump->tensor_count >= first + SAMPLE_TENSORS);
	for (int i = 0; i < SAMPLE_TENSORS; i++) {
		const struct npuq_dump_tensor *each = &dump->tensors[first + i];
		const struct npuq_tensor *tensor = &each->tensor;
		struct npuq_message_tensor got = {
			each->name,
			{ tensor->dtype, tensor->format, { tensor->shape.rank } },
			.size = tensor->size
		};

		memcpy(got.desc.shape.dims, tensor->shape.dims,
		       tensor->shape.rank * sizeof(int64_t));
		if (each->role != role || each->mark == NPUQ_DUMP_MISSING || each->offset ||
		    !is_same_tensor(&sample_tensors[i], &got) ||
		    !has_pattern(tensor->data, tensor->size, i))
			return false;
	}
	return true;
}

static bool has_two_samples(const struct npuq_dump *dump)
{
	return dump->tensor_count == 2UL * SAMPLE_TENSORS && has_sample(dump, 0, NPUQ_INPUT) &&
	       has_sample(dump, SAMPLE_TENSORS, NPUQ_OUTPUT) &&
	       strstr(dump->dfx_message, META_LINE) &&
	       strstr(dump->dfx_message, "output 0: metadata " SAMPLE_META "\n");
}

/* Two tensors, of which the first is what the model expects. */
static struct npuq_mbuf *halves(struct npuq_group *group, const char *meta, uint16_t second)
{
	const struct npuq_tensor_desc desc = { NPUQ_DT_FLOAT16, NPUQ_FORMAT_ND, { 1, { VALUES } } };
	struct npuq_message_tensor tensors[] = { { "x", desc }, { "y", desc } };
	struct npuq_mbuf *mbuf;

	must(npuq_message_alloc(group, tensors, 2, meta, 0, &mbuf));
	memset(tensors[0].data, 0, TENSOR_SIZE);
	memset(tensors[1].data, 0, TENSOR_SIZE);
	*(uint16_t *)tensors[1].data = second;
	return mbuf;
}

TEST_F(message, a_death_keeps_the_names_and_the_metadata)
{
	struct child child = fork_child();
	const struct npuq_dump *dump;
	const char *shown;

	if (!child.pid) {
		struct npuq_group *group = join_group();

		begin_b(open_net(group, NULL), sample_message(group), sample_message(group));
		tell_and_stay(child, 0);
	}
	hear(child);
	kill_child(child);
	dump = collect(self->group);
	EXPECT_TRUE(has_two_samples(dump));
	EXPECT_EQ(NPUQ_DUMP_INTACT, dump->tensors[2].mark);
	EXPECT_EQ(1, dump->tensors[4].arg_index);
	EXPECT_HAS(dump->dfx_message, "input 1: named boxes\n");
	shown = run_npuq("dump", "show", ".").out;
	EXPECT_HAS(shown, "input 1: \"boxes\", FLOAT ND");
	EXPECT_HAS(shown, META_LINE);
	EXPECT_HAS(run_npuq("dump", "show", "--json", ".").out, "\"scores\"");
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(message, so_does_the_last_death_of_a_worker_that_had_leased_it)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct child child;

	must(npuq_lease_configure(queue, OPTS(npuq_lease_opts, .max_deliveries = 1)));
	must(npuq_enqueue(queue, sample_message(self->group), 0));
	child = fork_child();
	if (!child.pid) {
		struct npuq_mbuf *leased;

		must(npuq_lease(open_queue(join_group(), "q"), PATIENCE, &leased));
		tell_and_stay(child, is_sample_message(leased));
	}
	ASSERT_TRUE(hear(child));
	kill_child(child);
	EXPECT_TRUE(has_sample(collect(self->group), 0, NPUQ_INPUT));
	EXPECT_HAS(dump_at(EXCEPTION)->dfx_message, META_LINE);
}

TEST_F(message, a_trigger_and_a_data_dump_have_them_too)
{
	struct npuq_op op;

	configure(EVERYTHING ", 'dump_mode': 'all'");
	self->run = open_net(self->group, NULL);
	op = begin_b(self->run, sample_message(self->group), sample_message(self->group));
	ASSERT_EQ(0, npuq_trigger(self->group, OPTS(npuq_trigger_opts, .op = &op)));
	ASSERT_EQ(0, npuq_op_end(&op));
	EXPECT_TRUE(has_two_samples(collect(self->group)));
	ASSERT_EQ(0, npuq_dump_flush(NULL));
	EXPECT_TRUE(has_two_samples(dump_at(DATA_DUMP)));
	EXPECT_EQ(0, dump_at(DATA_DUMP)->tensors[4].arg_index);
}

TEST_F(message, a_data_dump_has_an_input_as_it_was_though_more_outputs_come)
{
	struct npuq_mbuf *input = sample_message(self->group);
	const struct npuq_operand late = { NPUQ_OUTPUT, sample_message(self->group) };
	struct npuq_op op;

	configure(EVERYTHING ", 'dump_mode': 'all'");
	self->run = open_net(self->group, NULL);
	must(npuq_op_begin(self->run, &(struct npuq_task){ .task = 1 },
			   &(struct npuq_operand){ NPUQ_INPUT, input }, 1, &op));
	memset(npuq_mbuf_data(input), 0, 150);
	ASSERT_EQ(0, npuq_op_end_with(&op, &late, NULL, 1));
	ASSERT_EQ(0, npuq_dump_flush(NULL));
	EXPECT_TRUE(has_two_samples(dump_at(DATA_DUMP)));
}

TEST_F(message, its_tensors_take_the_places_in_the_model_in_order)
{
	const struct npuq_dump *dump;

	self->run = open_net(self->group, NULL);
	begin_b(self->run, halves(self->group, "{\n\t\"é\": \"\x7f\"}", 0),
		patterned_mbuf(self->group, TENSOR_SIZE, 0));
	must(npuq_trigger_member(self->group, npuq_group_member(self->group), 0));
	dump = collect(self->group);
	ASSERT_EQ(3, dump->tensor_count);
	EXPECT_EQ(2, dump->tensors[0].tensor.original_shape.rank);
	EXPECT_EQ(0, dump->tensors[1].tensor.original_shape.rank);
	EXPECT_EQ(2, dump->tensors[2].tensor.original_shape.rank);
	EXPECT_STREQ("", dump->tensors[2].name);
	/* The letter between is escaped too where there is no UTF-8 locale, as in a guest. */
	EXPECT_HAS(dump->dfx_message, "input 0: metadata {  \"");
	EXPECT_HAS(dump->dfx_message, "\": \"\\x7f\"}\n");
}

TEST_F(message, each_of_its_tensors_is_checked_for_overflow)
{
	struct npuq_mbuf *both = halves(self->group, NULL, 0x3c00);
	const struct npuq_dump *dump;
	struct npuq_op op;

	configure(TO_OUT "'dump_debug': 'on'");
	self->run = open_net(self->group, NULL);
	op = begin_b(self->run, both, both);
	((uint16_t *)npuq_mbuf_data(both))[VALUES] = 0x7c00;
	ASSERT_EQ(0, npuq_op_end(&op));
	ASSERT_EQ(0, npuq_dump_flush(NULL));
	dump = dump_at(DATA_DUMP);
	EXPECT_HAS(dump->dfx_message, "output 1 holds NaN or infinity");
	EXPECT_EQ(0, memcmp(dump->tensors[1].tensor.data, &(uint16_t){ 0x3c00 }, 2));
	EXPECT_EQ(0, memcmp(dump->tensors[3].tensor.data, &(uint16_t){ 0x7c00 }, 2));
}

TEST_F(message, one_in_a_chain_is_dumped_by_name_and_a_damaged_one_as_its_bytes)
{
	struct npuq_mbuf *chain = new_mbuf(self->group, 8), *damaged = sample_message(self->group);
	size_t length = npuq_mbuf_length(damaged);
	struct npuq_op op;

	configure(EVERYTHING ", 'dump_mode': 'all'");
	self->run = open_net(self->group, NULL);
	must(npuq_mbuf_append(chain, sample_message(self->group)));
	fill_pattern(npuq_mbuf_data(damaged), length, 9);
	op = begin_b(self->run, chain, damaged);
	ASSERT_EQ(0, npuq_trigger(self->group, OPTS(npuq_trigger_opts, .op = &op)));
	ASSERT_EQ(0, npuq_op_end(&op));
	ASSERT_EQ(0, npuq_dump_flush(NULL));
	for (int i = 0; i < 2; i++) {
		const struct npuq_dump *dump = i ? dump_at(DATA_DUMP) : collect(self->group);

		ASSERT_EQ(2 + SAMPLE_TENSORS, dump->tensor_count);
		EXPECT_TRUE(has_sample(dump, 1, NPUQ_INPUT));
		ASSERT_EQ(length, dump->tensors[4].tensor.size);
		EXPECT_TRUE(has_pattern(dump->tensors[4].tensor.data, length, 9));
	}
}

TEST_HARNESS_MAIN
