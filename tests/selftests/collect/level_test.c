// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* How much of a record is written, where, and by whom. */
#include <kselftest_harness.h>

#include "dumper/dumper_helpers.h"

#define SCENE(name) TO_OUT "'dump_scene': '" name "'"
#define BELOW "/extra-info/data-dump/0/"

DUMPER_FIXTURE(level)

static struct npuq_op begin_b(struct npuq_group *group, struct npuq_run *run)
{
	const struct npuq_operand operands[] = {
		{ NPUQ_INPUT, patterned_mbuf(group, TENSOR_SIZE, 1) },
		{ NPUQ_OUTPUT, patterned_mbuf(group, TENSOR_SIZE, 2) },
	};
	struct npuq_op op;

	must(npuq_op_begin(run, &(struct npuq_task){ .task = 1 }, operands, 2, &op));
	return op;
}

static void fail_in_b(struct npuq_group *group, struct npuq_run *run)
{
	struct npuq_op op = begin_b(group, run);

	must(npuq_trigger(group, OPTS(npuq_trigger_opts, .op = &op)));
	must(npuq_op_end(&op));
}

/* Leaves a record of a process that had @settings. */
static void die_in_b(const char *settings)
{
	struct child child = fork_child();

	if (!child.pid) {
		struct npuq_group *group = join_group();

		configure(settings);
		begin_b(group, open_net(group, NULL));
		tell_and_stay(child, 0);
	}
	hear(child);
	kill_child(child);
}

/* The module learns of a death a moment after the parent does. */
static void await_records(struct npuq_group *group, uint32_t count)
{
	int64_t deadline = now_ns() + PATIENCE;

	while (status_of(group).records_pending != count) {
		require(now_ns() < deadline);
		sleep_ns(MS);
	}
}

TEST_F(level, without_a_level_records_wait_for_a_collector)
{
	configure(EVERYTHING);
	self->run = open_net(self->group, NULL);
	fail_in_b(self->group, self->run);
	ASSERT_EQ(0, npuq_dump_flush(NULL));
	ASSERT_EQ(0, npuq_collect(self->group, NULL, 0, NULL));
	EXPECT_STREQ("b", dump_at("." BELOW "Op.b.1.*")->op_name);
}

TEST_F(level, brief_has_bytes_and_shapes_only)
{
	const struct npuq_dump *dump;

	configure(SCENE("lite_exception"));
	self->run = open_net(self->group, NULL);
	fail_in_b(self->group, self->run);
	dump = dump_at("out" BELOW "exception_info.0.1.?????????????????");
	ASSERT_EQ(2, dump->tensor_count);
	EXPECT_EQ(NPUQ_DT_UNDEFINED, dump->tensors[1].tensor.dtype);
	EXPECT_EQ(1, dump->tensors[1].tensor.shape.rank);
	EXPECT_EQ(0, dump->tensors[1].tensor.original_shape.rank);
	EXPECT_EQ(1, dump->tensors[1].arg_index);
	EXPECT_TRUE(has_pattern(dump->tensors[1].tensor.data, TENSOR_SIZE, 2));
}

TEST_F(level, the_environment_alone_gets_a_norm_dump_written_unasked)
{
	const struct npuq_dump *dump;

	setenv("NPU_COLLECT_PATH", "collected", 1);
	self->run = open_net(self->group, NULL);
	fail_in_b(self->group, self->run);
	await_records(self->group, 0);
	dump = dump_at("collected" BELOW "Op.b.1.*");
	EXPECT_EQ(NPUQ_DT_FLOAT16, dump->tensors->tensor.dtype);
	EXPECT_EQ(2, dump->tensors->tensor.original_shape.rank);
	EXPECT_EQ(NULL, strstr(dump->dfx_message, "queues"));
}

TEST_F(level, detail_adds_the_queues_and_the_process_goes_on)
{
	const char *message;

	configure(SCENE("aic_err_detail_dump"));
	send_number(self->group, open_queue(self->group, "frames", .depth = 4), 1);
	self->run = open_net(self->group, NULL);
	run_steps(self->run, 6, 6);
	fail_in_b(self->group, self->run);
	message = dump_at("out" BELOW "Op.b.1.*")->dfx_message;
	EXPECT_HAS(message, "  c (Op), stream 0, task 2, step 6");
	EXPECT_HAS(message, "  frames: holds 1 of 4; 1 enqueued");
}

TEST_F(level, detail_has_the_drivers_bytes)
{
	static struct npuq_record record = { .cause = NPUQ_CAUSE_DRIVER,
					     .op.op_index = NPUQ_OP_NONE,
					     .driver_data_size = 3,
					     .driver_data = { 0xde, 0, 0x42 } };

	ASSERT_EQ(0,
		  npuq_record_write(self->group, &record,
				    OPTS(npuq_collect_opts, .level = NPUQ_EXCEPTION_DETAIL), NULL));
	EXPECT_HAS(dump_at("." BELOW "*")->dfx_message, "driver data: 3 bytes\n  de 00 42\n");
}

TEST_F(level, a_hang_is_written_by_the_hung_process)
{
	int64_t deadline = now_ns() + PATIENCE;

	configure(SCENE("aic_err_norm_dump"));
	self->run = open_net(self->group, OPTS(npuq_run_opts, .deadline_ns = 20 * MS));
	begin_b(self->group, self->run);
	while (!only_file("out" BELOW "Op.b.*") && now_ns() < deadline)
		sleep_ns(MS);
	ASSERT_NE(NULL, only_file("out" BELOW "Op.b.*"));
	EXPECT_HAS(dump_at("out" BELOW "Op.b.*")->dfx_message, "cause: deadline");
}

TEST_F(level, a_trigger_without_a_run_is_written_before_the_group_closes)
{
	struct npuq_group *group = join_group();

	configure(SCENE("aic_err_norm_dump"));
	ASSERT_EQ(0, npuq_trigger(group, OPTS(npuq_trigger_opts, .task.name = "mine")));
	close_group(group);
	EXPECT_NE(NULL, only_file("out" BELOW "mine.custom.*"));
}

TEST_F(level, a_restarted_process_writes_what_it_died_in)
{
	die_in_b(SCENE("aic_err_norm_dump"));
	await_records(self->group, 1);
	configure(SCENE("aic_err_norm_dump"));
	self->run = open_net(self->group, NULL);
	EXPECT_HAS(dump_at("out" BELOW "Op.b.*")->dfx_message, "cause: death");
}

TEST_F(level, a_collector_takes_the_dead_processs_level_unless_told_otherwise)
{
	die_in_b(SCENE("aic_err_brief_dump"));
	await_records(self->group, 1);
	ASSERT_EQ(0, run_npuq("collect", "--once", "--out", "first").status);
	EXPECT_NE(NULL, only_file("first" BELOW "exception_info.*"));

	die_in_b(SCENE("aic_err_brief_dump"));
	await_records(self->group, 1);
	setenv("ASCEND_WORK_PATH", "work", 1);
	EXPECT_HAS(run_npuq("collect", "--once", "--level", "Detail").out, "driver data");
	EXPECT_NE(NULL, only_file("work" BELOW "Op.b.*"));
	EXPECT_EQ(2, run_npuq("collect", "--level", "all").status);
}

TEST_F(level, a_live_level_outranks_the_environment_until_cleared)
{
	setenv("ASCEND_DUMP_SCENE", "aic_err_detail_dump", 1);
	setenv("ASCEND_DUMP_PATH", "own", 1);
	self->run = open_net(self->group, NULL);
	ASSERT_EQ(0, run_npuq("config", "apply", save_acl_json(SCENE("lite_exception"))).status);
	fail_in_b(self->group, self->run);
	EXPECT_EQ(2, dump_at("out" BELOW "exception_info.*")->tensor_count);
	ASSERT_EQ(0, run_npuq("config", "clear").status);
	fail_in_b(self->group, self->run);
	EXPECT_HAS(dump_at("own" BELOW "Op.b.*")->dfx_message, "driver data");
}

TEST_F(level, turning_dumps_off_leaves_records_pending_again)
{
	configure(SCENE("aic_err_norm_dump"));
	self->run = open_net(self->group, NULL);
	ASSERT_EQ(0, npuq_dump_set_override(NULL));
	ASSERT_EQ(0, npuq_dump_flush(NULL));
	fail_in_b(self->group, self->run);
	ASSERT_EQ(0, npuq_dump_flush(NULL));
	EXPECT_EQ(1, status_of(self->group).records_pending);
}

TEST_HARNESS_MAIN
