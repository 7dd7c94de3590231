// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: kernel
/* What a driver's interrupt handler adds to dumps. */
#include <fcntl.h>
#include <sys/ioctl.h>

#include <kselftest_harness.h>

#include "dumper/dumper_helpers.h"
#include "tests/vm/test_driver.h"

/* A guest must have it. */
#define NEED_TEST_DRIVER()                                             \
	if (!getenv("NPUQ_GUEST") && access(TEST_DRIVER_DEVICE, W_OK)) \
	SKIP(return, "npuq_test_driver.ko is not loaded")

DUMPER_FIXTURE(driver)

static int interrupt(unsigned long command, struct test_driver_fault fault)
{
	int fd = open(TEST_DRIVER_DEVICE, O_RDWR | O_CLOEXEC);
	int ret = ioctl(fd, command, &fault) ? -errno : 0;

	close(fd);
	return ret;
}

TEST_F(driver, a_flagged_operator_is_dumped_with_its_status)
{
	uint16_t values[VALUES] = {};
	struct npuq_op ops[3];
	char *report;

	NEED_TEST_DRIVER();
	configure(TO_OUT "'dump_debug': 'on'");
	self->run = open_net(self->group, OPTS(npuq_run_opts, .device = 5));
	ASSERT_EQ(0, npuq_stream_register(self->group, 5, 0));
	for (uint32_t task = 0; task < 3; task++)
		ops[task] = begin_on(self->run, task, NULL, values, TENSOR_SIZE);
	EXPECT_EQ(0, interrupt(TEST_DRIVER_OVERFLOW, (struct test_driver_fault){ 5, 0, 1, 512 }));
	EXPECT_EQ(-ESRCH, interrupt(TEST_DRIVER_OVERFLOW, (struct test_driver_fault){ 5, 1, 2 }));
	for (uint32_t task = 0; task < 3; task++)
		ASSERT_EQ(0, npuq_op_end(&ops[task]));
	run_steps(self->run, 1, 1);
	EXPECT_STREQ("0:b 0:Node_OpDebug", dumps_in("out"));
	ASSERT_EQ(0,
		  npuq_overflow_decode(dump_at("out/*/5/net/0/0/Opdebug.*")->tensors->tensor.data,
				       NPUQ_OVERFLOW_SIZE, &report));
	EXPECT_HAS(report, "\"status\": 512");
	free(report);
	EXPECT_EQ(0, status_of(self->group).records_pending);
}

TEST_F(driver, an_overflow_stays_with_its_step_when_the_next_has_begun)
{
	uint16_t values[VALUES] = {};
	struct npuq_op flagged, next;

	NEED_TEST_DRIVER();
	configure(TO_OUT "'dump_debug': 'on'");
	self->run = open_net(self->group, NULL);
	ASSERT_EQ(0, npuq_stream_register(self->group, 0, 0));
	flagged = begin_on(self->run, 1, NULL, values, TENSOR_SIZE);
	ASSERT_EQ(0, interrupt(TEST_DRIVER_OVERFLOW, (struct test_driver_fault){ 0, 0, 1, 512 }));
	npuq_run_set_step(self->run, 1);
	next = begin_on(self->run, 1, NULL, values, TENSOR_SIZE);
	ASSERT_EQ(0, npuq_op_end(&next));
	ASSERT_EQ(0, npuq_op_end(&flagged));
	EXPECT_STREQ("0:b 0:Node_OpDebug", dumps_in("out"));
}

TEST_F(driver, a_detail_dump_has_the_drivers_own_bytes)
{
	const char *path = "out/extra-info/data-dump/0/Op.b.*";

	NEED_TEST_DRIVER();
	configure(TO_OUT "'dump_scene': 'aic_err_detail_dump'");
	self->run = open_net(self->group, NULL);
	ASSERT_EQ(0, npuq_stream_register(self->group, 0, 0));
	begin_on(self->run, 1, NULL, NULL, TENSOR_SIZE);
	ASSERT_EQ(0,
		  interrupt(TEST_DRIVER_FAULT, (struct test_driver_fault){ 0, 0, 1, 7, 1, "AB" }));
	wait_until(only_file(path));
	EXPECT_HAS(dump_at(path)->dfx_message, "driver data: 12 bytes\n  41 42 00");
}

TEST_F(driver, a_report_keeps_every_part_of_a_chain)
{
	const char *path = "out/extra-info/data-dump/0/Op.b.*";
	struct npuq_operand chain = { NPUQ_INPUT };
	struct npuq_op op;

	NEED_TEST_DRIVER();
	configure(TO_OUT "'dump_scene': 'aic_err_norm_dump'");
	self->run = open_net(self->group, NULL);
	chain.mbuf = new_mbuf(self->group, TENSOR_SIZE);
	must(npuq_mbuf_append(chain.mbuf, patterned_mbuf(self->group, TENSOR_SIZE, 5)));
	ASSERT_EQ(0, npuq_stream_register(self->group, 0, 0));
	must(npuq_op_begin(self->run, &(struct npuq_task){ .task = 1 }, &chain, 1, &op));
	ASSERT_EQ(0, interrupt(TEST_DRIVER_FAULT, (struct test_driver_fault){ 0, 0, 1, 7, 1 }));
	wait_until(only_file(path));
	ASSERT_EQ(1, dump_at(path)->tensors[1].part);
	EXPECT_TRUE(has_pattern(dump_at(path)->tensors[1].tensor.data, TENSOR_SIZE, 5));
}

TEST_HARNESS_MAIN
