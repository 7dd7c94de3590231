/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * The interface of toy_npu.ko. It has one operator, which scales a message's bytes so that the
 * largest becomes 255. Each request gives one result, with the request's user data, or fails if
 * it is too large. A request may be a call.
 */
#ifndef TOY_NPU_H
#define TOY_NPU_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define TOY_NPU_DEVICE "/dev/toy_npu"
#define TOY_NPU_ID 0
#define TOY_NPU_REQUESTS "toy_npu.requests"
#define TOY_NPU_RESULTS "toy_npu.results"
#define TOY_NPU_MAX_BYTES 65536

/* A result's return_code, and the error code of the fault's record. */
#define TOY_NPU_DIVIDED_BY_ZERO 1

/* At the start of a request's user data. */
struct toy_npu_request {
	__u32 task;
};

/*
 * The argument is npuq_group_device_fd(), and the result a stream. The device serves that group's
 * queues until this file is closed, the program leaves the group, or the group is removed.
 */
#define TOY_NPU_START _IO('T', 0xd0)

#endif
