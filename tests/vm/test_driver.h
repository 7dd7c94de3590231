/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The interface of a stand-in for an NPU driver, which only the selftests use. */
#ifndef NPUQ_TEST_DRIVER_H
#define NPUQ_TEST_DRIVER_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define TEST_DRIVER_DEVICE "/dev/npuq_test"

/* Reports on the caller's stream, @times from one hard interrupt. The result is the last one's. */
struct test_driver_fault {
	__u32 device;
	__u32 stream;
	__u32 task;
	__u32 error_code;
	__u32 times;
	char registers[12];
};

/* Waits for a message on "to_device", and puts its bytes, each inverted, on "from_device". */
#define TEST_DRIVER_INVERT _IO('T', 0xe0)
/* Joins the group of the descriptor that is the argument. */
#define TEST_DRIVER_ATTACH _IO('T', 0xe1)
#define TEST_DRIVER_FAULT _IOW('T', 0xe2, struct test_driver_fault)
/* Takes a reference to the mbuf whose handle is the argument, as for DMA. */
#define TEST_DRIVER_START_DMA _IO('T', 0xe3)
/* Lets go of it. The result is the first byte of its first page. */
#define TEST_DRIVER_END_DMA _IO('T', 0xe4)
/* Lets go of it from a hard interrupt. */
#define TEST_DRIVER_END_DMA_ATOMIC _IO('T', 0xe5)
/* Leases from "to_device" and gives it back. The result is 1000 if it came alone, plus its deliveries. */
#define TEST_DRIVER_GIVE_BACK _IO('T', 0xe6)
/* Pins the page at the address that is the argument, for the long term. The result is that byte. */
#define TEST_DRIVER_PIN _IO('T', 0xef)
/* Overwrites that page as a device would, and unpins it. The result is what the byte had become. */
#define TEST_DRIVER_UNPIN _IO('T', 0xee)
/* Flags the task from a hard interrupt, with the error code as its status. */
#define TEST_DRIVER_OVERFLOW _IOW('T', 0xe8, struct test_driver_fault)

#endif
