/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What differs between the kernels that npuq builds on. Kbuild does the probing. */
#ifndef NPUQ_FEATURES_H
#define NPUQ_FEATURES_H

#include <linux/mm.h>

#include "../uapi/ioctl.h"

#if !defined(CONFIG_64BIT) || !defined(CONFIG_MMU_NOTIFIER) || !defined(CONFIG_PROC_FS)
#error "npuq needs a 64-bit kernel with CONFIG_MMU_NOTIFIER and CONFIG_PROC_FS"
#endif

#if defined(HAVE_URING_CMD_HEADER)
#include <linux/io_uring/cmd.h>
#elif defined(HAVE_URING_CMD)
#include <linux/io_uring.h>
#endif

#ifdef HAVE_URING_CMD_SQE
/*
 * After -EAGAIN, Linux 6.12 still points at the ring's entry, which the program may have reused. So
 * the payload moves into the command, and one of the flags that no program can set says so.
 */
#define NPUQ_URING_PAYLOAD_KEPT BIT(24)

static inline const struct npuq_uring_cmd *npuq_uring_payload(struct io_uring_cmd *command)
{
	return (const void *)(command->flags & NPUQ_URING_PAYLOAD_KEPT ? command->pdu :
									 command->sqe->cmd);
}

static inline void npuq_uring_keep_payload(struct io_uring_cmd *command,
					   struct npuq_uring_cmd payload)
{
	memcpy(command->pdu, &payload, sizeof(payload));
	command->flags |= NPUQ_URING_PAYLOAD_KEPT;
}
#elif defined(HAVE_URING_CMD)
#define npuq_uring_payload(command) ((command)->cmd)

static inline void npuq_uring_keep_payload(struct io_uring_cmd *command,
					   struct npuq_uring_cmd payload)
{
}
#endif

#ifdef HAVE_URING_CMD
/*
 * What ->uring_cmd() returns for @result. Linux 6.1 takes a count for a failure, and on a worker
 * never completes the request, which then holds the ring, the file and the module for ever.
 */
static inline int npuq_uring_finish(struct io_uring_cmd *command, int result,
				    unsigned int issue_flags)
{
#ifdef HAVE_URING_CMD_COUNTS
	return result;
#else
	if (result <= 0)
		return result;
#ifdef HAVE_URING_CMD_DONE_FLAGS
	io_uring_cmd_done(command, result, 0, issue_flags);
#else
	io_uring_cmd_done(command, result, 0);
#endif
	return -EIOCBQUEUED;
#endif
}
#endif

#ifndef HAVE_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}
#endif

#endif
