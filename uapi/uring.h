/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/* The operations of ioctl.h as io_uring commands. If you use <liburing.h>, include it first. */
#ifndef NPUQ_UAPI_URING_H
#define NPUQ_UAPI_URING_H

#include <linux/io_uring.h>

#include "ioctl.h"

/*
 * Makes @sqe the command for ioctl(@fd, @request, @argument), whatever the entry held before. Set its
 * flags and user_data afterwards. @argument, and all that it points to, must last until it completes.
 */
static inline void npuq_prep_uring_cmd(struct io_uring_sqe *sqe, int fd, __u32 request,
				       const void *argument)
{
	const struct io_uring_sqe empty = {};

	*sqe = empty;
	sqe->opcode = IORING_OP_URING_CMD;
	sqe->fd = fd;
	sqe->cmd_op = request;
	/* This is where struct npuq_uring_cmd begins. */
	sqe->addr3 = (unsigned long)argument;
}

#endif
