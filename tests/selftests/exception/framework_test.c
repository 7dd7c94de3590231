// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* The records of operators that are undeclared, described, or inside a model, and of exceptions. */
#include <kselftest_harness.h>

#include "exception/trigger_helpers.h"

#define OPEN(op, ...) npuq_op_open(self->run, OPTS(npuq_op_opts, __VA_ARGS__), op)
#define TRIGGER(...) npuq_trigger(self->group, OPTS(npuq_trigger_opts, __VA_ARGS__))

static const struct npuq_tensor_desc matrix = { NPUQ_DT_INT32, NPUQ_FORMAT_ND, { 2, { 3, 2 } } };

FIXTURE(framework)
{
	struct npuq_group *group;
	struct npuq_run *run;
};

FIXTURE_SETUP(framework)
{
	self->group = create_group(MIB);
	self->run = open_conv_net(self->group, NULL);
}

FIXTURE_TEARDOWN(framework)
{
	npuq_run_close(self->run);
	end_test();
}

/* Opens the model on the second half of an mbuf, and then @names inside it, and ends the last. */
static struct child start_inside(const char *const names[3], uint64_t deadline_ns)
{
	struct npuq_operand input = { NPUQ_INPUT, .offset = TENSOR_SIZE };
	struct child child = fork_child();
	struct npuq_op model, layer;
	struct npuq_group *group;
	struct npuq_run *run;

	if (child.pid) {
		hear(child);
		return child;
	}
	group = join_group();
	run = open_conv_net(group, OPTS(npuq_run_opts, .deadline_ns = deadline_ns));
	input.mbuf = new_mbuf(group, 2 * (size_t)TENSOR_SIZE);
	fill_pattern((char *)npuq_mbuf_data(input.mbuf) + TENSOR_SIZE, TENSOR_SIZE, INPUT_PATTERN);
	must(npuq_op_open(run,
			  OPTS(npuq_op_opts, .task.whole_model = true, .operands = &input,
			       .descs = &matrix, .count = 1),
			  &model));
	for (int i = 0; i < 3; i++)
		must(npuq_op_open(run,
				  OPTS(npuq_op_opts, .task.name = names[i], .type = "Block",
				       .in_model = &model),
				  &layer));
	must(npuq_op_end(&layer));
	tell_and_stay(child, 0);
}

static const struct npuq_dump_tensor *input_of_model(const struct npuq_dump *dump)
{
	const struct npuq_dump_tensor *tensor = dump->tensors;

	while (tensor < dump->tensors + dump->tensor_count && !tensor->of_model)
		tensor++;
	require(tensor < dump->tensors + dump->tensor_count);
	return tensor;
}

TEST_F(framework, a_death_gives_one_record_with_the_innermost_name_and_the_models_input)
{
	static const char *const names[][3] = { { "outer", "conv", "done" },
						{ "conv", "outer.inner", "done" } };

	for (int i = 0; i < 2; i++) {
		struct collected_dump got;

		kill_child(start_inside(names[i], 0));
		got = collect_dump(self->group);
		EXPECT_STREQ(names[i][1], got.op_name);
		EXPECT_STREQ(i ? "Block" : "Conv2D", got.dump->op_type);
		EXPECT_TRUE(tensor_is(input_of_model(got.dump), NPUQ_DUMP_INTACT, INPUT_PATTERN));
		EXPECT_EQ(NPUQ_DT_INT32, input_of_model(got.dump)->tensor.dtype);
		EXPECT_EQ(3, input_of_model(got.dump)->tensor.shape.dims[0]);
		EXPECT_EQ(0, status_of(self->group).records_pending);
	}
}

TEST_F(framework, only_the_model_has_a_deadline)
{
	struct child child = start_inside((const char *[]){ "outer", "inner", "done" }, 50 * MS);
	struct collected_dump got = collect_dump(self->group);

	EXPECT_EQ(NPUQ_CAUSE_DEADLINE, got.record.cause);
	EXPECT_TRUE(input_of_model(got.dump)->tensor.data);
	sleep_ns(100 * MS);
	EXPECT_EQ(0, status_of(self->group).records_pending);
	kill_child(child);
}

TEST_F(framework, an_exception_keeps_a_long_note_and_marks_outputs)
{
	const struct npuq_operand operands[] = {
		{ NPUQ_INPUT, patterned_mbuf(self->group, TENSOR_SIZE, INPUT_PATTERN) },
		{ NPUQ_OUTPUT, patterned_mbuf(self->group, TENSOR_SIZE, OUTPUT_PATTERN) },
	};
	char note[4 * NPUQ_NOTE_SIZE];
	struct collected_dump got;
	struct npuq_op op;

	snprintf(note, sizeof(note), "first\n%*s\nlast", NPUQ_NOTE_SIZE, "");
	ASSERT_EQ(0, OPEN(&op, .task.name = "resize", .type = "Resize", .operands = operands,
			  .count = 2));
	ASSERT_EQ(0, TRIGGER(.op = &op, .exception = true, .note = note));
	EXPECT_EQ(0, npuq_op_cancel(&op));
	EXPECT_EQ(-EALREADY, npuq_op_cancel(&op));
	got = collect_dump(self->group);
	EXPECT_EQ(NPUQ_CAUSE_EXCEPTION, got.record.cause);
	EXPECT_TRUE(strstr(got.summary, "operator: resize (Resize)"));
	EXPECT_TRUE(strstr(got.summary, "output 0: unfinished\nnote: first\n"));
	EXPECT_TRUE(strstr(got.summary, "note: last\n"));
	ASSERT_EQ(2, got.dump->tensor_count);
	EXPECT_TRUE(tensor_is(&got.dump->tensors[0], NPUQ_DUMP_INTACT, INPUT_PATTERN));
	EXPECT_TRUE(tensor_is(&got.dump->tensors[1], NPUQ_DUMP_MAY_HAVE_CHANGED, OUTPUT_PATTERN));
}

TEST_F(framework, what_cannot_be_kept_is_refused)
{
	struct npuq_operand input = { NPUQ_INPUT, .pointer = "", .size = 1 };
	struct npuq_op op, other;
	char name[257] = {};

	memset(name, 'n', sizeof(name) - 1);
	EXPECT_EQ(-ENOENT, OPEN(&op, .task.name = "new"));
	EXPECT_EQ(-ENOENT, OPEN(&op, .op_number = 3));
	EXPECT_EQ(-ENAMETOOLONG, OPEN(&op, .task.name = name, .type = "Type"));
	EXPECT_EQ(-ENAMETOOLONG, OPEN(&op, .task.name = "new", .type = name + 128));
	EXPECT_EQ(-EMSGSIZE,
		  OPEN(&op, .task.name = "conv", .operands = &input, .descs = &matrix, .count = 1));
	ASSERT_EQ(0, OPEN(&op, .task.name = name + 1, .type = name + 129));
	EXPECT_EQ(-EINVAL, OPEN(&other, .task.name = "conv", .in_model = &op));
	ASSERT_EQ(0, OPEN(&op, .task.whole_model = true));
	ASSERT_EQ(0, npuq_op_end(&op));
	EXPECT_EQ(-EINVAL, OPEN(&other, .task.name = "conv", .in_model = &op));
}

TEST_HARNESS_MAIN
