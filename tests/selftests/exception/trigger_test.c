// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Operators, the triggers that need no driver, and what their dumps hold. */
#include <pthread.h>
#include <sys/mman.h>

#include <kselftest_harness.h>

#include "dumpfile/dump_helpers.h"
#include "exception/trigger_helpers.h"

#define TRIGGER(...) npuq_trigger(self->group, OPTS(npuq_trigger_opts, __VA_ARGS__))
#define BEGIN(...) npuq_op_begin(self->run, &task, &(struct npuq_operand){ __VA_ARGS__ }, 1, &op)
#define DEVICE_ADDRESS 0x1000

static const struct npuq_task task = { BOUND_STREAM, CONV_TASK };

FIXTURE(net)
{
	struct npuq_group *group;
	struct npuq_run *run;
};

FIXTURE_SETUP(net)
{
	self->group = create_group(MIB);
	self->run = open_conv_net(self->group, OPTS(npuq_run_opts, .session = 11, .model_id = 12,
						    .device = 3, .max_open = 20));
}

FIXTURE_TEARDOWN(net)
{
	npuq_run_close(self->run);
	end_test();
}

TEST_F(net, an_open_operator_holds_its_mbufs)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .use = NPUQ_PRODUCER);
	struct running_op running = begin_task(self->group, self->run, CONV_TASK);
	const void *input = npuq_mbuf_data(running.input);
	void *buffer;
	size_t size;

	EXPECT_EQ(-EBUSY, npuq_enqueue(queue, running.output, 0));
	EXPECT_EQ(-EBUSY, npuq_mbuf_unwrap(running.output, &buffer, &size));
	npuq_mbuf_free(running.input);
	EXPECT_EQ(-EALREADY, npuq_mbuf_free_batch(&running.input, 1));
	for (int i = 0; i < 200; i++)
		npuq_mbuf_free(patterned_mbuf(self->group, TENSOR_SIZE, 9));
	EXPECT_TRUE(has_pattern(input, TENSOR_SIZE, INPUT_PATTERN));
	EXPECT_EQ(2, status_of(self->group).mbufs_in_use);
	EXPECT_EQ(0, npuq_op_end(&running.op));
	EXPECT_EQ(-EALREADY, npuq_op_end(&running.op));
	EXPECT_EQ(0, npuq_enqueue(queue, running.output, 0));
	receive_number(queue);
	EXPECT_TRUE(is_empty(self->group));
}

static void *end_op(void *op)
{
	return (void *)(intptr_t)npuq_op_end(op);
}

TEST_F(net, an_mbuf_stays_until_its_last_operator_ends_on_any_thread)
{
	struct npuq_mbuf *mbuf = new_mbuf(self->group, MIB);
	struct npuq_op op, first;
	pthread_t thread;
	void *result;

	ASSERT_EQ(0, BEGIN(NPUQ_INPUT, mbuf));
	first = op;
	ASSERT_EQ(0, BEGIN(NPUQ_INPUT, mbuf));
	npuq_mbuf_free(mbuf);
	ASSERT_EQ(0, npuq_op_end(&first));
	EXPECT_EQ(-EAGAIN, npuq_mbuf_alloc(self->group, 1, 0, &mbuf));
	ASSERT_EQ(0, pthread_create(&thread, NULL, end_op, &op));
	EXPECT_EQ(0, npuq_mbuf_alloc(self->group, 1, PATIENCE, &mbuf));
	pthread_join(thread, &result);
	EXPECT_EQ(NULL, result);
}

TEST_F(net, closing_a_run_or_group_ends_operators_without_a_record)
{
	struct npuq_group *second = join_group();
	struct npuq_run *runs[] = { open_conv_net(self->group, NULL), open_conv_net(second, NULL) };
	struct running_op running = begin_task(self->group, runs[0], CONV_TASK);

	npuq_mbuf_free(running.input);
	npuq_mbuf_free(running.output);
	npuq_run_close(runs[0]);
	running = begin_task(second, runs[1], CONV_TASK);
	close_group(second);
	EXPECT_EQ(-EBADF, npuq_op_end(&running.op));
	npuq_run_close(runs[1]);
	EXPECT_EQ(0, status_of(self->group).records_pending);
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(net, wrong_operands_open_nothing)
{
	struct npuq_mbuf *mbuf = new_mbuf(self->group, 100), *freed = new_mbuf(self->group, 8);
	struct npuq_operand many[NPUQ_MAX_TENSORS + 1] = {};
	struct npuq_op op = {};

	npuq_mbuf_free(freed);
	EXPECT_EQ(-EMSGSIZE, BEGIN(NPUQ_INPUT, mbuf, .offset = 101));
	EXPECT_EQ(-EMSGSIZE, BEGIN(NPUQ_INPUT, mbuf, .offset = 1, .size = 100));
	EXPECT_EQ(-EMSGSIZE, BEGIN(NPUQ_INPUT, mbuf, .offset = 2, .size = UINT64_MAX));
	EXPECT_EQ(-EINVAL, BEGIN(NPUQ_WORKSPACE + 1, mbuf));
	EXPECT_EQ(-EINVAL, BEGIN(NPUQ_INPUT, mbuf, .pointer = &op));
	EXPECT_EQ(-EALREADY, BEGIN(NPUQ_INPUT, freed));
	EXPECT_EQ(-EXDEV, BEGIN(NPUQ_INPUT, new_mbuf(join_group(), 8)));
	EXPECT_EQ(-E2BIG, npuq_op_begin(self->run, &task, many, ARRAY_SIZE(many), &op));
	EXPECT_EQ(-ENOENT,
		  npuq_op_begin(self->run, &(struct npuq_task){ .name = "pool" }, NULL, 0, &op));
	EXPECT_EQ(-EBADF, npuq_op_end(&op));
	EXPECT_EQ(0, npuq_enqueue(open_queue(self->group, "q"), mbuf, 0));
	EXPECT_EQ(0, npuq_op_begin(self->run, &task, many, NPUQ_MAX_TENSORS, &op));
}

TEST_F(net, open_operators_and_runs_have_limits)
{
	struct npuq_run *runs[256];
	struct npuq_op op;

	for (int i = 0; i < 20; i++)
		ASSERT_EQ(0, BEGIN(NPUQ_INPUT));
	EXPECT_EQ(-EBUSY, BEGIN(NPUQ_INPUT));
	ASSERT_EQ(0, npuq_op_end(&op));
	EXPECT_EQ(0, BEGIN(NPUQ_INPUT));
	EXPECT_EQ(-EINVAL,
		  npuq_run_open(self->group, NULL, OPTS(npuq_run_opts, .max_open = 1025), runs));
	for (int i = 0; i < 256; i++)
		ASSERT_EQ(i < 255 ? 0 : -ENFILE,
			  npuq_run_open(self->group, NULL, OPTS(npuq_run_opts, .max_open = 1),
					&runs[i]));
	for (int i = 0; i < 255; i++)
		npuq_run_close(runs[i]);
}

TEST_F(net, a_model_needs_room_and_is_its_members)
{
	struct npuq_dbg_builder *builder;
	struct npuq_model *model;
	struct npuq_dbg *dbg;
	struct npuq_run *run;
	struct npuq_mbuf *whole = new_mbuf(self->group, MIB);
	const char *name = textf("%01000d", 0);

	ASSERT_EQ(0, npuq_dbg_builder_create("large", &builder));
	for (int i = 0; i < 1200; i++)
		npuq_dbg_builder_add_kernel(builder, name, "Op", NULL, 0, NULL, 0);
	ASSERT_EQ(0, npuq_dbg_builder_finish(builder, &dbg));
	EXPECT_EQ(-ENOBUFS, npuq_model_register(self->group, dbg, NULL, &model));
	npuq_mbuf_free(whole);
	ASSERT_EQ(0, npuq_model_register(create_group(4 * MIB), dbg, NULL, &model));
	EXPECT_EQ(-EXDEV, npuq_run_open(self->group, model, NULL, &run));
	npuq_model_close(model);
	npuq_dbg_close(dbg);
}

TEST_F(net, a_tensor_overwritten_after_its_trigger_is_dumped_as_it_was)
{
	struct running_op running = begin_task(self->group, self->run, CONV_TASK);
	struct collected_dump got;

	ASSERT_EQ(0, TRIGGER(.op = &running.op, .error_code = 507011));
	memset(npuq_mbuf_data(running.input), 0, TENSOR_SIZE);
	memset(npuq_mbuf_data(running.output), 0, TENSOR_SIZE);
	got = collect_dump(self->group);
	EXPECT_EQ(NPUQ_CAUSE_REQUEST, got.record.cause);
	EXPECT_EQ(507011, got.record.error_code);
	EXPECT_EQ(11, got.record.session);
	EXPECT_EQ(12, got.record.model_id);
	EXPECT_HAS(got.path, "/extra-info/data-dump/3/Conv2D.conv.7.");
	ASSERT_EQ(2, got.dump->tensor_count);
	EXPECT_TRUE(tensor_is(&got.dump->tensors[0], NPUQ_DUMP_INTACT, INPUT_PATTERN));
	EXPECT_TRUE(tensor_is(&got.dump->tensors[1], NPUQ_DUMP_INTACT, OUTPUT_PATTERN));
	EXPECT_EQ(NPUQ_OUTPUT, got.dump->tensors[1].role);
	EXPECT_EQ(NPUQ_DT_FLOAT, got.dump->tensors[0].tensor.dtype);
	ASSERT_EQ(0, npuq_op_end(&running.op));
	EXPECT_EQ(-EALREADY, TRIGGER(.op = &running.op));
}

TEST_F(net, the_summary_tells_what_led_up_to_it)
{
	struct npuq_mbuf *mbuf = new_mbuf(self->group, TENSOR_SIZE);
	struct collected_dump got;
	struct npuq_op op;

	for (int step = 0; step < 50; step++) {
		npuq_run_set_step(self->run, step);
		ASSERT_EQ(0, BEGIN(NPUQ_INPUT));
		ASSERT_EQ(0, npuq_op_end(&op));
	}
	ASSERT_EQ(0, npuq_flow_set_transaction_id(mbuf, 4242));
	ASSERT_EQ(0, npuq_op_begin(self->run, &(struct npuq_task){ .name = "act" },
				   &(struct npuq_operand){ NPUQ_INPUT, mbuf }, 1, &op));
	ASSERT_EQ(0, TRIGGER(.op = &op, .error_code = 77));
	got = collect_dump(self->group);
	EXPECT_HAS(got.summary, "cause: request");
	EXPECT_HAS(got.summary, textf("pid: %d (trigger_test)", getpid()));
	EXPECT_HAS(got.summary, "operator: act (Relu)");
	EXPECT_HAS(got.summary, "error code: 77\ntransaction id: 4242\n");
	EXPECT_HAS(got.summary, "output 0: missing");
	EXPECT_HAS(got.summary, "conv (Conv2D), stream 61, task 7, step 48");
	EXPECT_STREQ(got.summary, got.dump->dfx_message);
	ASSERT_EQ(NPUQ_MAX_RECENT, got.record.recent_count);
	for (int i = 1; i < NPUQ_MAX_RECENT; i++)
		EXPECT_EQ(50 - i, got.record.recent[i].step);
}

TEST_F(net, an_unbound_id_is_unknown_though_the_file_has_it)
{
	struct npuq_op op;

	ASSERT_EQ(0, npuq_op_begin(self->run, &(struct npuq_task){ 0, 1 }, NULL, 0, &op));
	ASSERT_EQ(0, TRIGGER(.op = &op));
	EXPECT_STREQ("unknown", collect_dump(self->group).op_name);
	ASSERT_EQ(0, TRIGGER(.run = self->run, .task = { 0, 1 }));
	EXPECT_STREQ("unknown", collect_dump(self->group).op_name);
	ASSERT_EQ(0, TRIGGER(.run = self->run, .task = { BOUND_STREAM, ACT_TASK }));
	EXPECT_STREQ("act", collect_dump(self->group).op_name);
}

TEST_F(net, a_bracket_around_the_whole_model_is_named_for_it)
{
	struct npuq_operand operand = { NPUQ_INPUT, patterned_mbuf(self->group, 500, 5) };
	struct collected_dump got;
	struct npuq_op op;

	ASSERT_EQ(0, npuq_op_begin(self->run, &(struct npuq_task){ .whole_model = true }, &operand,
				   1, &op));
	ASSERT_EQ(0, TRIGGER(.op = &op));
	got = collect_dump(self->group);
	EXPECT_STREQ("net", got.op_name);
	ASSERT_EQ(1, got.dump->tensor_count);
	EXPECT_TRUE(tensor_is(got.dump->tensors, NPUQ_DUMP_INTACT, 5));
}

static int read_device(struct npuq_device_reader *reader, uint64_t address, void *to, size_t size)
{
	fill_pattern(to, size, address);
	return address == DEVICE_ADDRESS ? 0 : -EIO;
}

TEST_F(net, a_trigger_may_bring_its_own_name_and_tensors_from_anywhere)
{
	const struct npuq_tensor_desc desc = { NPUQ_DT_INT16, NPUQ_FORMAT_ND, { 1, { 10 } } };
	void *unreadable = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct npuq_mbuf *mbuf = new_mbuf(self->group, 100);
	struct npuq_device_reader reader = { read_device };
	char bytes[20];
	const struct npuq_trigger_tensor tensors[] = {
		{ { NPUQ_INPUT, .pointer = bytes }, &desc },
		{ { NPUQ_INPUT, mbuf, .offset = 70 } },
		{ { NPUQ_INPUT, .size = 40, .device_address = DEVICE_ADDRESS } },
		{ { NPUQ_OUTPUT, .size = 40, .device_address = DEVICE_ADDRESS + 1 } },
		{ { NPUQ_OUTPUT, .size = 40, .pointer = unreadable } },
		{ { NPUQ_OUTPUT, .size = 40 } },
	};
	struct collected_dump got;

	fill_pattern(bytes, sizeof(bytes), 5);
	fill_pattern((char *)npuq_mbuf_data(mbuf) + 70, 30, 6);
	ASSERT_EQ(0, TRIGGER(.task.name = "mine", .op_type = "Custom", .device = 2,
			     .tensors = tensors, .tensor_count = 6, .device_reader = &reader));
	memset(bytes, 0, sizeof(bytes));
	npuq_mbuf_free(mbuf);
	got = collect_dump(self->group);
	EXPECT_HAS(got.path, "/2/Custom.mine.");
	ASSERT_EQ(6, got.dump->tensor_count);
	EXPECT_TRUE(tensor_is(&got.dump->tensors[0], NPUQ_DUMP_INTACT, 5));
	EXPECT_EQ(NPUQ_DT_INT16, got.dump->tensors[0].tensor.dtype);
	EXPECT_TRUE(tensor_is(&got.dump->tensors[1], NPUQ_DUMP_INTACT, 6));
	EXPECT_EQ(30, got.dump->tensors[1].tensor.size);
	EXPECT_TRUE(tensor_is(&got.dump->tensors[2], NPUQ_DUMP_INTACT, DEVICE_ADDRESS));
	for (int i = 3; i < 6; i++) {
		EXPECT_EQ(NPUQ_DUMP_MISSING, got.dump->tensors[i].mark);
		EXPECT_EQ(NULL, got.dump->tensors[i].tensor.data);
	}
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(net, a_wrong_trigger_leaves_no_record)
{
	const struct npuq_tensor_desc desc = { NPUQ_DT_INT16, NPUQ_FORMAT_ND, { 1, { 10 } } };
	struct npuq_trigger_tensor many[NPUQ_MAX_TENSORS + 1] = {};
	struct npuq_trigger_tensor small = { { NPUQ_INPUT, new_mbuf(self->group, 19) }, &desc };

	EXPECT_EQ(-E2BIG, TRIGGER(.tensors = many, .tensor_count = ARRAY_SIZE(many)));
	EXPECT_EQ(-EMSGSIZE, TRIGGER(.tensors = &small, .tensor_count = 1));
	EXPECT_EQ(-ENAMETOOLONG, TRIGGER(.task.name = textf("%0*d", NPUQ_OP_NAME_SIZE, 0)));
	EXPECT_EQ(-ENAMETOOLONG, TRIGGER(.op_type = textf("%0*d", NPUQ_OP_TYPE_SIZE, 0)));
	EXPECT_EQ(-EXDEV, npuq_trigger(join_group(), OPTS(npuq_trigger_opts, .run = self->run)));
	EXPECT_EQ(-ESRCH, npuq_trigger_member(self->group, 0, 0));
	EXPECT_EQ(-ESRCH,
		  npuq_trigger_member(self->group, npuq_group_member(self->group) + 256, 0));
	EXPECT_EQ(0, status_of(self->group).records_pending);
}

TEST_F(net, a_full_group_has_reserved_room_and_then_pins_and_marks)
{
	struct npuq_trigger_tensor half = { { NPUQ_INPUT,
					      patterned_mbuf(self->group, MIB / 2, 5) } };
	struct npuq_mbuf *rest = new_mbuf(self->group, MIB / 2), *mbuf;

	for (int i = 0; i < 3; i++)
		ASSERT_EQ(0, TRIGGER(.tensors = &half, .tensor_count = 1));
	npuq_mbuf_free(half.operand.mbuf);
	for (int i = 0; i < 2; i++)
		EXPECT_TRUE(
			tensor_is(collect_dump(self->group).dump->tensors, NPUQ_DUMP_INTACT, 5));
	EXPECT_EQ(-EAGAIN, npuq_mbuf_alloc(self->group, 1, 0, &mbuf));
	EXPECT_TRUE(
		tensor_is(collect_dump(self->group).dump->tensors, NPUQ_DUMP_MAY_HAVE_CHANGED, 5));
	npuq_mbuf_free(rest);
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(net, an_administrator_gets_each_open_operator_marked_as_live)
{
	struct npuq_group *admin = join_group();
	struct running_op conv = begin_task(self->group, self->run, CONV_TASK);
	struct running_op act = begin_task(self->group, self->run, ACT_TASK);
	struct collected_dump got;

	ASSERT_EQ(2, npuq_trigger_member(admin, npuq_group_member(self->group), 9));
	ASSERT_EQ(0, npuq_op_end(&conv.op));
	ASSERT_EQ(0, npuq_op_end(&act.op));
	npuq_mbuf_free(conv.input);
	for (int i = 0; i < 200; i++)
		patterned_mbuf(self->group, TENSOR_SIZE, 9);
	got = collect_dump(admin);
	EXPECT_STREQ("conv", got.op_name);
	EXPECT_EQ(9, got.record.error_code);
	EXPECT_EQ(npuq_group_member(self->group), got.record.member);
	EXPECT_TRUE(tensor_is(got.dump->tensors, NPUQ_DUMP_MAY_HAVE_CHANGED, INPUT_PATTERN));
	EXPECT_HAS(got.summary, "input 0: may have changed");
	EXPECT_STREQ("act", collect_dump(admin).op_name);

	ASSERT_EQ(1, npuq_trigger_member(admin, npuq_group_member(self->group), 0));
	got = collect_dump(admin);
	EXPECT_HAS(got.summary, "operator: none was open");
	EXPECT_EQ(2, got.record.recent_count);
}

TEST_F(net, a_death_inside_an_operator_leaves_its_exact_tensors)
{
	struct child child = start_inside_conv(0);
	struct npuq_mbuf *mbuf;
	struct collected_dump got;

	kill_child(child);
	EXPECT_EQ(1, status_of(self->group).records_pending);
	EXPECT_EQ(0, status_of(self->group).mbufs_lost);
	while (!npuq_mbuf_alloc(self->group, TENSOR_SIZE, 0, &mbuf))
		memset(npuq_mbuf_data(mbuf), 0, TENSOR_SIZE);
	close_group(self->group);
	self->group = join_group();
	got = collect_dump(self->group);
	EXPECT_EQ(NPUQ_CAUSE_DEATH, got.record.cause);
	EXPECT_EQ(child.pid, got.record.pid);
	EXPECT_STREQ("conv", got.op_name);
	EXPECT_TRUE(tensor_is(&got.dump->tensors[0], NPUQ_DUMP_INTACT, INPUT_PATTERN));
	EXPECT_TRUE(tensor_is(&got.dump->tensors[1], NPUQ_DUMP_INTACT, OUTPUT_PATTERN));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(net, a_death_marks_what_the_living_share_and_names_what_is_gone)
{
	struct npuq_mbuf *kept = patterned_mbuf(self->group, TENSOR_SIZE, 5), *copy;
	struct npuq_operand operands[] = { { NPUQ_INPUT },
					   { NPUQ_OUTPUT, .size = 4, .pointer = "abc" } };
	struct collected_dump got;
	struct child child;
	struct npuq_op op;

	ASSERT_EQ(0, npuq_mbuf_ref(kept, &copy));
	ASSERT_EQ(0, npuq_enqueue(open_queue(self->group, "q"), copy, 0));
	child = fork_child();
	if (!child.pid) {
		struct npuq_group *group = join_group();

		must(npuq_dequeue(open_queue(group, "q"), 0, &operands[0].mbuf));
		new_mbuf(group, 8);
		_exit(npuq_op_begin(open_conv_net(group, NULL), &task, operands, 2, &op));
	}
	got = collect_dump(self->group);
	EXPECT_EQ(0, wait_child(child));
	EXPECT_EQ(1, got.record.op.transaction_id);
	EXPECT_TRUE(tensor_is(&got.dump->tensors[0], NPUQ_DUMP_MAY_HAVE_CHANGED, 5));
	EXPECT_EQ(NPUQ_DUMP_MISSING, got.dump->tensors[1].mark);
	EXPECT_EQ(1, status_of(self->group).mbufs_lost);
}

TEST_F(net, a_death_between_operators_leaves_no_record)
{
	struct child child = fork_child();

	if (!child.pid) {
		struct npuq_group *group = join_group();
		struct running_op running =
			begin_task(group, open_conv_net(group, NULL), CONV_TASK);

		_exit(npuq_op_end(&running.op));
	}
	ASSERT_EQ(0, wait_child(child));
	EXPECT_EQ(0, status_of(self->group).records_pending);
	EXPECT_EQ(2, status_of(self->group).mbufs_lost);
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(net, an_operator_that_outlasts_its_deadline_fires_once)
{
	struct npuq_record *record;
	struct collected_dump got;
	int64_t started;

	start_inside_conv(100 * PATIENCE);
	started = now_ns();
	start_inside_conv(50 * MS);
	got = collect_dump(self->group);
	EXPECT_LE(50 * MS, now_ns() - started);
	EXPECT_EQ(NPUQ_CAUSE_DEADLINE, got.record.cause);
	EXPECT_STREQ("conv", got.op_name);
	EXPECT_TRUE(tensor_is(got.dump->tensors, NPUQ_DUMP_MAY_HAVE_CHANGED, INPUT_PATTERN));
	EXPECT_EQ(-ETIMEDOUT, npuq_record_next(self->group, 150 * MS, &record));
}

TEST_F(net, a_collector_that_does_not_wait_finds_an_overdue_operator)
{
	struct npuq_record *record;

	start_inside_conv(MS);
	sleep_ns(50 * MS);
	ASSERT_EQ(0, npuq_record_next(self->group, 0, &record));
	EXPECT_EQ(NPUQ_CAUSE_DEADLINE, record->cause);
	npuq_record_release(self->group, record);
}

/* Each step ends at about the time when its deadline fires, and the next has the same memory. */
static _Noreturn void end_steps_at_their_deadline(struct child child, uint64_t steps)
{
	struct npuq_group *group = join_group();
	struct npuq_run *run =
		open_conv_net(group, OPTS(npuq_run_opts, .deadline_ns = MS, .max_open = 1));
	uint64_t seed = 1;

	for (uint64_t step = 1; step <= steps; step++) {
		struct npuq_operand input = { NPUQ_INPUT,
					      patterned_mbuf(group, TENSOR_SIZE, step) };
		struct npuq_op op;

		npuq_run_set_step(run, step);
		must(npuq_op_begin(run, &(struct npuq_task){ BOUND_STREAM, CONV_TASK }, &input, 1,
				   &op));
		sleep_ns(step == steps ? PATIENCE :
					 (int64_t)(6 * MS + next_random(&seed) % (10 * MS)));
		must(npuq_op_end(&op));
		npuq_mbuf_free(input.mbuf);
	}
	tell_and_stay(child, 0);
}

TEST_F_TIMEOUT(net, a_deadline_never_blames_the_next_step, 600)
{
	const uint64_t steps = is_deep() ? 10000 : 50;
	struct child child = fork_child();

	if (!child.pid)
		end_steps_at_their_deadline(child, steps);
	for (uint64_t step = 0; step < steps;) {
		struct npuq_record *record;

		ASSERT_EQ(0, npuq_record_next(self->group, PATIENCE, &record));
		ASSERT_GT(record->op.step, step);
		step = record->op.step;
		ASSERT_GE(record->op.age_ns, MS);
		ASSERT_EQ(1, record->tensor_count);
		ASSERT_TRUE(has_pattern(npuq_record_bytes(self->group, record->tensors[0].bytes),
					TENSOR_SIZE, step));
		ASSERT_EQ(0, npuq_record_acknowledge(self->group, record));
	}
}

TEST_F(net, a_deadline_needs_no_collector)
{
	start_inside_conv(MS);
	wait_until(status_of(self->group).records_pending == 1);
}

TEST_F(net, a_deadline_reaches_a_collector_that_was_asleep_before_it)
{
	struct child collector = fork_child();
	struct npuq_run *run;

	if (!collector.pid)
		_exit(collect_dump(join_group()).record.cause);
	wait_until_asleep(collector.pid);
	run = open_conv_net(self->group, OPTS(npuq_run_opts, .deadline_ns = 5 * MS));
	sleep_ns(30 * MS);
	begin_task(self->group, run, CONV_TASK);
	EXPECT_EQ(NPUQ_CAUSE_DEADLINE, wait_child(collector));
	npuq_run_close(run);
}

TEST_F(net, a_stream_has_one_member_where_drivers_can_report)
{
	struct npuq_group *second = join_group();
	uint32_t device = getpid();

	EXPECT_EQ(0, npuq_stream_register(self->group, device, 1));
	EXPECT_EQ(uses_module(second) ? -EBUSY : 0, npuq_stream_register(second, device, 1));
	EXPECT_EQ(0, npuq_stream_unregister(self->group, device, 1));
	EXPECT_EQ(0, npuq_stream_register(second, device, 1));
	close_group(second);
	EXPECT_EQ(0, npuq_stream_register(self->group, device, 1));
}

TEST_HARNESS_MAIN
