// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: kernel
/* What an NPU driver can do, through the stand-in that the guest loads. */
#include <fcntl.h>
#include <sys/ioctl.h>

#include <kselftest_harness.h>

#include "queue/group.h"
#include "queue/group_helpers.h"
#include "tests/vm/test_driver.h"

#define DEVICE 3
#define STREAM 21
#define CONV_TASK 40
#define RELU_TASK 41
#define AI_CORE_FAULT 507015
#define SIZE 64
#define STRANGER 60002

FIXTURE(driver)
{
	int fd;
	struct npuq_group *group;
	struct npuq_run *run;
	struct npuq_operand input;
	struct npuq_collected *collected;
};

static struct npuq_run *open_run(struct npuq_group *group)
{
	const struct npuq_tensor_desc tensor = { NPUQ_DT_UINT8, NPUQ_FORMAT_ND, { 1, { SIZE } } };
	struct npuq_dbg_builder *builder;
	struct npuq_binding *binding;
	struct npuq_model *model;
	struct npuq_dbg *dbg;
	struct npuq_run *run;

	must(npuq_dbg_builder_create("net", &builder));
	npuq_dbg_builder_add_kernel(builder, "conv", "Conv2D", &tensor, 1, NULL, 0);
	npuq_dbg_builder_add_kernel(builder, "relu", "Relu", &tensor, 1, NULL, 0);
	must(npuq_dbg_builder_finish(builder, &dbg));
	must(npuq_binding_create(dbg, &binding));
	must(npuq_binding_bind(binding, STREAM, CONV_TASK, 0));
	must(npuq_binding_bind(binding, STREAM, RELU_TASK, 1));
	must(npuq_model_register(group, dbg, binding, &model));
	must(npuq_run_open(group, model, OPTS(npuq_run_opts, .device = DEVICE), &run));
	npuq_model_close(model);
	npuq_binding_destroy(binding);
	npuq_dbg_close(dbg);
	return run;
}

FIXTURE_SETUP(driver)
{
	self->fd = open(TEST_DRIVER_DEVICE, O_RDWR | O_CLOEXEC);
	if (self->fd < 0 && !getenv("NPUQ_GUEST"))
		SKIP(return, "npuq_test_driver.ko is not loaded");
	self->group = create_group(MIB);
	self->run = open_run(self->group);
	self->input = (struct npuq_operand){ NPUQ_INPUT, patterned_mbuf(self->group, SIZE, 1) };
	ASSERT_EQ(0, npuq_stream_register(self->group, DEVICE, STREAM));
}

FIXTURE_TEARDOWN(driver)
{
	npuq_collected_free(self->collected);
	npuq_run_close(self->run);
	close(self->fd);
	end_test();
}

static int fault(int fd, uint32_t stream, uint32_t task, uint32_t times)
{
	struct test_driver_fault report = {
		DEVICE, stream, task, AI_CORE_FAULT, times, "registers"
	};

	return ioctl(fd, TEST_DRIVER_FAULT, &report) ? -errno : 0;
}

static const struct npuq_record *collect(FIXTURE_DATA(driver) * self)
{
	must(npuq_collect(self->group, OPTS(npuq_collect_opts, .folder = scratch_folder()),
			  PATIENCE, &self->collected));
	return self->collected->record;
}

static bool dump_has_input(const char *path, enum npuq_dump_mark mark)
{
	struct npuq_dump *dump;
	bool right;

	must(npuq_dump_open(path, &dump));
	right = dump->tensor_count == 1 && dump->tensors[0].mark == mark &&
		(mark == NPUQ_DUMP_MISSING || has_pattern(dump->tensors[0].tensor.data, SIZE, 1));
	npuq_dump_close(dump);
	return right;
}

TEST_F(driver, a_report_from_an_interrupt_names_its_operator)
{
	struct npuq_operand other = { NPUQ_INPUT, patterned_mbuf(self->group, SIZE, 2) };
	const struct npuq_record *record;
	struct npuq_op conv, relu;

	must(npuq_op_begin(self->run, &(struct npuq_task){ STREAM, CONV_TASK }, &other, 1, &conv));
	must(npuq_op_begin(self->run, &(struct npuq_task){ STREAM, RELU_TASK }, &self->input, 1,
			   &relu));
	ASSERT_EQ(0, fault(self->fd, STREAM, RELU_TASK, 1));
	record = collect(self);
	EXPECT_EQ(NPUQ_CAUSE_DRIVER, record->cause);
	EXPECT_EQ(AI_CORE_FAULT, record->error_code);
	EXPECT_EQ(getpid(), record->pid);
	EXPECT_STREQ("registers", (const char *)record->driver_data);
	EXPECT_STREQ("relu", self->collected->op_name);
	EXPECT_NE(NULL, strstr(self->collected->path, "/data-dump/3/Relu.relu.41."));
	EXPECT_TRUE(dump_has_input(self->collected->path, NPUQ_DUMP_MAY_HAVE_CHANGED));
}

static uint64_t first_word(struct npuq_group *group, const struct npuq_record_tensor *tensor)
{
	const uint64_t *bytes = npuq_record_bytes(group, tensor->bytes);

	return bytes ? *bytes : UINT64_MAX;
}

TEST_F(driver, a_program_that_does_not_wait_leaves_each_report_its_own_step)
{
	const uint64_t reports = in_debug_guest() ? 1000 : 10000, batch = 20;
	uint64_t step = 0, right = 0;

	for (uint64_t made = 0; made < reports; made += batch) {
		uint64_t failed_step = step;

		/* Every other step is healthy, and has the same ids and perhaps the same memory. */
		for (uint64_t end = step + 2 * batch; step < end; step++) {
			/* The larger size is never cached, so its block goes back to the heap. */
			struct npuq_mbuf *input =
				new_mbuf(self->group, step % 40 < 2 ? 80 * KIB : SIZE);
			struct npuq_op op;

			*(uint64_t *)npuq_mbuf_data(input) = step;
			npuq_run_set_step(self->run, step);
			must(npuq_op_begin(self->run, &(struct npuq_task){ STREAM, CONV_TASK },
					   &(struct npuq_operand){ NPUQ_INPUT, input }, 1, &op));
			if (step % 2 == 0)
				ASSERT_EQ(0, fault(self->fd, STREAM, CONV_TASK, 1));
			must(npuq_op_end(&op));
			npuq_mbuf_free(input);
		}
		for (; failed_step < step; failed_step += 2) {
			struct npuq_record *record;

			must(npuq_record_next(self->group, PATIENCE, &record));
			right += record->op.step == failed_step && record->op.open &&
				 record->tensor_count == 1 &&
				 first_word(self->group, record->tensors) == failed_step;
			must(npuq_record_acknowledge(self->group, record));
		}
	}
	EXPECT_EQ(reports, right);
	npuq_mbuf_free(self->input.mbuf);
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(driver, a_report_outlasts_its_run_and_model)
{
	struct npuq_op op;

	must(npuq_op_begin(self->run, &(struct npuq_task){ STREAM, RELU_TASK }, &self->input, 1,
			   &op));
	ASSERT_EQ(0, fault(self->fd, STREAM, RELU_TASK, 1));
	npuq_run_close(self->run);
	self->run = NULL;
	npuq_mbuf_free(self->input.mbuf);
	patterned_mbuf(self->group, SIZE, 2);
	collect(self);
	EXPECT_STREQ("relu", self->collected->op_name);
	EXPECT_TRUE(dump_has_input(self->collected->path, NPUQ_DUMP_MAY_HAVE_CHANGED));
}

TEST_F(driver, an_operator_that_just_ended_still_has_its_tensors)
{
	struct npuq_op op;

	must(npuq_op_begin(self->run, &(struct npuq_task){ STREAM, CONV_TASK }, &self->input, 1,
			   &op));
	must(npuq_op_end(&op));
	ASSERT_EQ(0, fault(self->fd, STREAM, CONV_TASK, 1));
	collect(self);
	EXPECT_TRUE(dump_has_input(self->collected->path, NPUQ_DUMP_MAY_HAVE_CHANGED));
}

TEST_F(driver, a_reused_mbuf_is_missing_and_not_wrong)
{
	struct npuq_op op;

	must(npuq_op_begin(self->run, &(struct npuq_task){ STREAM, CONV_TASK }, &self->input, 1,
			   &op));
	must(npuq_op_end(&op));
	npuq_mbuf_free(self->input.mbuf);
	for (int i = 0; i < 100; i++)
		patterned_mbuf(self->group, SIZE, 2);
	ASSERT_EQ(0, fault(self->fd, STREAM, CONV_TASK, 1));
	collect(self);
	EXPECT_STREQ("conv", self->collected->op_name);
	EXPECT_TRUE(dump_has_input(self->collected->path, NPUQ_DUMP_MISSING));
}

TEST_F(driver, inside_a_whole_model_the_binding_names_the_task)
{
	struct npuq_op op;

	must(npuq_op_begin(self->run, &(struct npuq_task){ STREAM, .whole_model = true },
			   &self->input, 1, &op));
	ASSERT_EQ(0, fault(self->fd, STREAM, RELU_TASK, 1));
	EXPECT_EQ(NPUQ_EVIDENCE_MAY_HAVE_CHANGED, collect(self)->tensors[0].evidence);
	EXPECT_NE(NULL, strstr(self->collected->summary, "operator: relu (Relu)"));
}

TEST_F(driver, an_id_that_only_the_file_has_is_unknown)
{
	ASSERT_EQ(0, npuq_stream_register(self->group, DEVICE, 0));
	ASSERT_EQ(0, fault(self->fd, 0, 1, 1));
	collect(self);
	EXPECT_STREQ("unknown", self->collected->op_name);
}

TEST_F(driver, a_stream_has_one_owner_and_unmatched_reports_are_counted)
{
	uint64_t before = status_of(self->group).reports_unmatched;
	struct npuq_group *other = join_group();

	EXPECT_EQ(-EBUSY, npuq_stream_register(other, DEVICE, STREAM));
	EXPECT_EQ(-ENOENT, npuq_stream_unregister(other, DEVICE, STREAM));
	ASSERT_EQ(0, npuq_stream_unregister(self->group, DEVICE, STREAM));
	ASSERT_EQ(0, npuq_stream_register(other, DEVICE, STREAM));
	close_group(other);
	EXPECT_EQ(-ESRCH, fault(self->fd, STREAM, CONV_TASK, 2));
	EXPECT_EQ(before + 2, status_of(self->group).reports_unmatched);
	EXPECT_EQ(0, status_of(self->group).records_pending);
}

TEST_F(driver, another_user_neither_gets_a_streams_reports_nor_blocks_them)
{
	const char *name = unique_group_name();
	struct test_driver_fault overflow = { DEVICE, STREAM + 1 };
	struct child child = fork_child();

	if (!child.pid) {
		struct npuq_group *group;

		require(!setuid(STRANGER));
		must(npuq_group_open(name, OPTS(npuq_group_opts, .size = MIB), &group));
		must(npuq_stream_register(group, DEVICE, STREAM + 1));
		tell(child, 0);
		hear(child);
		require(!status_of(group).records_pending);
		must(fault(self->fd, STREAM + 1, CONV_TASK, 1));
		_exit(status_of(group).records_pending);
	}
	hear(child);
	EXPECT_EQ(-ESRCH, fault(self->fd, STREAM + 1, CONV_TASK, 1));
	EXPECT_EQ(ESRCH, ioctl(self->fd, TEST_DRIVER_OVERFLOW, &overflow) ? errno : 0);
	EXPECT_EQ(0, npuq_stream_register(self->group, DEVICE, STREAM + 1));
	EXPECT_EQ(0, fault(self->fd, STREAM + 1, CONV_TASK, 1));
	tell(child, 0);
	EXPECT_EQ(1, wait_child(child));
	EXPECT_EQ(1, status_of(self->group).records_pending);
}

TEST_F(driver, a_storm_keeps_the_first_reports_and_counts_the_rest)
{
	struct npuq_status status;

	fault(self->fd, STREAM, CONV_TASK, 500);
	status = status_of(self->group);
	EXPECT_EQ(NPUQ_MAX_RECORDS, status.records_pending);
	EXPECT_EQ(500 - NPUQ_MAX_RECORDS, status.records_dropped);
}

TEST_F(driver, reports_keep_no_more_than_the_records_part_of_the_group)
{
	const uint64_t reports = 20;

	for (uint64_t i = 0; i < reports; i++) {
		struct npuq_operand input = { NPUQ_INPUT };
		struct npuq_op op;

		ASSERT_EQ(0, npuq_mbuf_alloc(self->group, 100 * KIB, PATIENCE, &input.mbuf));
		must(npuq_op_begin(self->run, &(struct npuq_task){ STREAM, CONV_TASK }, &input, 1,
				   &op));
		ASSERT_EQ(0, fault(self->fd, STREAM, CONV_TASK, 1));
		must(npuq_op_end(&op));
		npuq_mbuf_free(input.mbuf);
	}
	for (uint64_t i = 0; i < reports; i++) {
		struct npuq_record *record;

		wait_until(status_of(self->group).records_pending == reports - i);
		must(npuq_record_next(self->group, PATIENCE, &record));
		EXPECT_EQ(i >= 2, record->tensors_not_kept);
		EXPECT_EQ(100 * KIB, record->tensors[0].bytes.size);
		must(npuq_record_acknowledge(self->group, record));
	}
	npuq_mbuf_free(self->input.mbuf);
	EXPECT_TRUE(is_empty(self->group));
}

TEST_F(driver, a_drivers_enqueue_keeps_to_the_queues_share)
{
	struct npuq_queue *to = open_queue(self->group, "to_device"),
			  *from = open_queue(self->group, "from_device");
	int sent = 0;

	ASSERT_EQ(0, ioctl(self->fd, TEST_DRIVER_ATTACH, npuq_group_device_fd(self->group)));
	do
		must(npuq_enqueue(to, new_mbuf(self->group, 80 * KIB), 0));
	while (!ioctl(self->fd, TEST_DRIVER_INVERT) && ++sent);
	EXPECT_EQ(ENOSPC, errno);
	EXPECT_EQ(3, sent);
	EXPECT_EQ(3, stats_of(from).length);
}

TEST_F(driver, a_driver_waits_dequeues_and_enqueues)
{
	struct npuq_queue *to = open_queue(self->group, "to_device"),
			  *from = open_queue(self->group, "from_device");
	struct child child = fork_child();

	if (!child.pid) {
		require(!ioctl(self->fd, TEST_DRIVER_ATTACH, npuq_group_device_fd(join_group())));
		tell(child, 0);
		_exit(ioctl(self->fd, TEST_DRIVER_INVERT) ? errno : 0);
	}
	hear(child);
	wait_until_asleep(child.pid);
	send_number(self->group, to, 5);
	EXPECT_EQ(~5ULL, receive_number(from));
	EXPECT_EQ(0, wait_child(child));
}

TEST_F(driver, an_mbuf_that_was_moved_off_its_alignment_is_refused)
{
	struct npuq_queue *to = open_queue(self->group, "to_device");
	struct npuq_shm *shm = npuq_shm_of(self->group);
	uint32_t top;

	send_number(self->group, to, 1);
	send_number(self->group, to, 2);
	ASSERT_EQ(0, ioctl(self->fd, TEST_DRIVER_ATTACH, npuq_group_device_fd(self->group)));
	/* This fills the driver's cache, from which its next result comes. */
	ASSERT_EQ(0, ioctl(self->fd, TEST_DRIVER_INVERT));
	top = npuq_shm_mbuf_top(shm);
	for (uint32_t index = 1; index < top; index++)
		shm->places[index]++;
	EXPECT_EQ(EUCLEAN, ioctl(self->fd, TEST_DRIVER_INVERT) ? errno : 0);
	for (uint32_t index = 1; index < top; index++)
		shm->places[index]--;
}

TEST_F(driver, removal_ends_a_drivers_wait)
{
	struct child child = fork_child();

	if (!child.pid) {
		require(!ioctl(self->fd, TEST_DRIVER_ATTACH, npuq_group_device_fd(join_group())));
		tell(child, 0);
		_exit(ioctl(self->fd, TEST_DRIVER_INVERT) ? errno : 0);
	}
	hear(child);
	wait_until_asleep(child.pid);
	ASSERT_EQ(0, npuq_group_remove(NULL));
	EXPECT_EQ(EIDRM, wait_child(child));
}

TEST_F(driver, a_driver_can_pin_an_mbufs_pages)
{
	uint8_t *data = npuq_mbuf_data(self->input.mbuf);

	*data = 42;
	EXPECT_EQ(42, ioctl(self->fd, TEST_DRIVER_PIN, data));
}

TEST_F(driver, only_a_member_can_bring_a_driver_in)
{
	EXPECT_EQ(-1, ioctl(self->fd, TEST_DRIVER_ATTACH, self->fd));
	EXPECT_EQ(EBADF, errno);
}

TEST_F(driver, a_drivers_reference_outlives_the_program)
{
	struct child child = fork_child();
	struct npuq_mbuf *mbuf;

	if (!child.pid) {
		struct npuq_group *group = join_group();

		mbuf = new_mbuf(group, 600 * KIB);
		*(uint8_t *)npuq_mbuf_data(mbuf) = 42;
		require(!ioctl(self->fd, TEST_DRIVER_ATTACH, npuq_group_device_fd(group)));
		require(!ioctl(self->fd, TEST_DRIVER_START_DMA, npuq_mbuf_handle(mbuf)));
		tell_and_stay(child, 0);
	}
	hear(child);
	kill_child(child);
	EXPECT_EQ(-EAGAIN, npuq_mbuf_alloc(self->group, 600 * KIB, 0, &mbuf));
	EXPECT_EQ(42, ioctl(self->fd, TEST_DRIVER_END_DMA));
	EXPECT_EQ(0, npuq_mbuf_alloc(self->group, 600 * KIB, 0, &mbuf));
}

TEST_F(driver, an_interrupt_frees_a_reference_and_wakes_those_who_wait_for_memory)
{
	struct npuq_mbuf *mbuf = new_mbuf(self->group, 600 * KIB);

	ASSERT_EQ(0, ioctl(self->fd, TEST_DRIVER_ATTACH, npuq_group_device_fd(self->group)));
	ASSERT_EQ(0, ioctl(self->fd, TEST_DRIVER_START_DMA, npuq_mbuf_handle(mbuf)));
	npuq_mbuf_free(mbuf);
	EXPECT_EQ(-EAGAIN, npuq_mbuf_alloc(self->group, 600 * KIB, 0, &mbuf));
	EXPECT_EQ(0, ioctl(self->fd, TEST_DRIVER_END_DMA_ATOMIC));
	EXPECT_EQ(0, npuq_mbuf_alloc(self->group, 600 * KIB, PATIENCE, &mbuf));
	EXPECT_EQ(ESTALE, ioctl(self->fd, TEST_DRIVER_END_DMA_ATOMIC) ? errno : 0);
}

TEST_F(driver, a_lease_that_it_gives_back_comes_again_alone)
{
	struct npuq_queue *queue = open_queue(self->group, "to_device");

	ASSERT_EQ(0, ioctl(self->fd, TEST_DRIVER_ATTACH, npuq_group_device_fd(self->group)));
	send_number(self->group, queue, 5);
	EXPECT_EQ(1, ioctl(self->fd, TEST_DRIVER_GIVE_BACK));
	EXPECT_EQ(1001, ioctl(self->fd, TEST_DRIVER_GIVE_BACK));
	EXPECT_EQ(5, receive_number(queue));
}

TEST_HARNESS_MAIN
