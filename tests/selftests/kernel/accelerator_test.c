// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: kernel
/* A driver without a thread, through the example in tools/examples/driver. */
#include <fcntl.h>
#include <sys/ioctl.h>

#include <kselftest_harness.h>

#include "guest.h"
#include "queue/group_helpers.h"
#include "tools/examples/driver/toy_npu.h"

#define DEPTH 2
#define TASK 7

FIXTURE(accelerator)
{
	int fd;
	struct npuq_group *group;
	struct npuq_queue *requests, *results;
};

FIXTURE_SETUP(accelerator)
{
	self->fd = open(TOY_NPU_DEVICE, O_RDWR | O_CLOEXEC);
	if (self->fd < 0 && !getenv("NPUQ_GUEST"))
		SKIP(return, "toy_npu.ko is not loaded");
	self->group = create_group(MIB);
	self->requests = open_queue(self->group, TOY_NPU_REQUESTS, .depth = 64);
	self->results = open_queue(self->group, TOY_NPU_RESULTS, .depth = DEPTH);
}

FIXTURE_TEARDOWN(accelerator)
{
	close(self->fd);
	end_test();
}

static uint32_t start(int fd, struct npuq_group *group)
{
	return must(ioctl(fd, TOY_NPU_START, npuq_group_device_fd(group)));
}

/* Its second byte is the largest. */
static struct npuq_mbuf *new_request(struct npuq_group *group, size_t size, uint8_t first,
				     uint8_t second)
{
	struct npuq_mbuf *request = new_mbuf(group, size);
	uint8_t *bytes = memset(npuq_mbuf_data(request), 0, size);

	bytes[0] = first;
	bytes[1] = second;
	must(npuq_flow_set_user_data(request, &(struct toy_npu_request){ TASK },
				     sizeof(struct toy_npu_request), 0));
	return request;
}

/* The first byte of the next result, or its return code negated. */
static int next_result(struct npuq_queue *results)
{
	struct npuq_mbuf *result;
	int outcome;

	must(npuq_dequeue(results, PATIENCE, &result));
	require((uintptr_t)npuq_mbuf_data(result) % 512 == 0);
	outcome = -npuq_mbuf_head(result)->return_code ?: *(uint8_t *)npuq_mbuf_data(result);
	require(outcome >= 0 || !npuq_mbuf_length(result));
	npuq_mbuf_free(result);
	return outcome;
}

TEST_F(accelerator, wakes_for_each_request)
{
	start(self->fd, self->group);
	for (int i = 0; i < 200; i++) {
		must(npuq_enqueue(self->requests, new_request(self->group, 2 + i, i % 51, 51), 0));
		ASSERT_EQ(i % 51 * 5, next_result(self->results));
	}
	wait_until(is_empty(self->group));
}

TEST_F(accelerator, goes_on_when_its_results_have_room)
{
	for (int i = 0; i < 40; i++)
		must(npuq_enqueue(self->requests, new_request(self->group, 2, i, 85), 0));
	start(self->fd, self->group);
	wait_until(stats_of(self->results).producers.blocked);
	for (int i = 0; i < 40; i++)
		ASSERT_EQ(3 * i, next_result(self->results));
}

TEST_F(accelerator, goes_on_when_memory_is_freed)
{
	struct npuq_mbuf *request = new_request(self->group, 64 * KIB, 1, 1), *filler, *last = NULL;

	while (!npuq_mbuf_alloc(self->group, 64 * KIB, 0, &filler))
		last = filler;
	must(npuq_enqueue(self->requests, request, 0));
	start(self->fd, self->group);
	wait_until(stats_of(self->requests).dequeued);
	EXPECT_EQ(-ETIMEDOUT, npuq_dequeue(self->results, 100 * MS, &filler));
	npuq_mbuf_free(last);
	EXPECT_EQ(255, next_result(self->results));
}

TEST_F(accelerator, a_fault_ends_in_a_record_of_its_operator_and_the_work_goes_on)
{
	struct npuq_task task = { start(self->fd, self->group), TASK };
	struct npuq_operand input = { NPUQ_INPUT, new_request(self->group, 100, 0, 0) };
	struct npuq_record *record;
	struct npuq_mbuf *request;
	struct npuq_run *run;
	struct npuq_op op;

	must(npuq_stream_register(self->group, TOY_NPU_ID, task.stream));
	must(npuq_run_open(self->group, NULL, NULL, &run));
	must(npuq_mbuf_ref(input.mbuf, &request));
	must(npuq_op_begin(run, &task, &input, 1, &op));
	must(npuq_enqueue(self->requests, request, 0));
	EXPECT_EQ(-TOY_NPU_DIVIDED_BY_ZERO, next_result(self->results));
	npuq_run_close(run);
	ASSERT_EQ(0, npuq_record_next(self->group, PATIENCE, &record));
	EXPECT_EQ(NPUQ_CAUSE_DRIVER, record->cause);
	EXPECT_EQ(TOY_NPU_DIVIDED_BY_ZERO, record->error_code);
	EXPECT_EQ(TASK, record->op.task);
	EXPECT_EQ(100, record->tensors[0].bytes.size);
	must(npuq_record_acknowledge(self->group, record));

	must(npuq_enqueue(self->requests, new_request(self->group, 2, 1, 1), 0));
	EXPECT_EQ(255, next_result(self->results));
}

TEST_F(accelerator, passes_over_a_failed_request_and_the_end_of_a_stream)
{
	struct npuq_mbuf *end = new_mbuf(self->group, 0), *failed;
	struct npuq_failure failure = { sizeof(failure) };

	must(npuq_flow_set(end, &(struct npuq_flow){ .flags = NPUQ_FLOW_EOS }));
	must(npuq_enqueue(self->requests, new_request(self->group, TOY_NPU_MAX_BYTES + 1, 1, 1),
			  0));
	must(npuq_enqueue(self->requests, end, 0));
	must(npuq_enqueue(self->requests, new_request(self->group, 2, 1, 1), 0));
	/* Only now, so that no enqueue wakes it. */
	start(self->fd, self->group);
	EXPECT_EQ(255, next_result(self->results));
	ASSERT_EQ(0, npuq_dequeue(open_queue(self->group, TOY_NPU_REQUESTS ".failed"), 0, &failed));
	ASSERT_EQ(0, npuq_mbuf_failure(failed, &failure));
	EXPECT_HAS(failure.text, "too large");
}

TEST_F(accelerator, leaves_when_its_program_dies_and_not_when_another_does)
{
	struct child program = fork_child(), other;

	if (!program.pid)
		tell_and_stay(program, start(self->fd, join_group()));
	hear(program);
	other = fork_child();
	if (!other.pid)
		tell_and_stay(other, !join_group());
	hear(other);
	kill_child(other);
	for (int i = 0; i < 2 * DEPTH; i++)
		must(npuq_enqueue(self->requests, new_request(self->group, 2, 1, 1), 0));
	wait_until(stats_of(self->results).producers.blocked);
	EXPECT_EQ(3, count_members(self->group));
	kill_child(program);
	wait_until(count_members(self->group) == 1);
}

TEST_F(accelerator, lets_go_of_a_removed_group)
{
	start(self->fd, self->group);
	wait_until(stats_of(self->requests).consumers.blocked);
	ASSERT_EQ(0, npuq_group_remove(NULL));
	wait_until(count_members(self->group) == 1);
}

TEST_F(accelerator, gives_each_request_one_result_however_often_it_is_closed)
{
	const int requests = 60;

	for (int i = 0; i < requests; i++)
		must(npuq_enqueue(self->requests, new_request(self->group, 2, i, 255), 0));
	must(npuq_lease_configure(self->requests, OPTS(npuq_lease_opts, .max_deliveries = 255)));
	for (int round = 0, done = 0; done < requests; round++) {
		int fd = open(TOY_NPU_DEVICE, O_RDWR | O_CLOEXEC);

		start(fd, self->group);
		for (int i = 0; i < round % 4 && done < requests; i++)
			ASSERT_EQ(done++, next_result(self->results));
		close(fd);
	}
	EXPECT_TRUE(is_empty(self->group));
}

TEST_HARNESS_MAIN
