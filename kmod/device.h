/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* /dev/npuq, and what its handlers share. */
#ifndef NPUQ_DEVICE_H
#define NPUQ_DEVICE_H

#include <linux/fs.h>
#include <linux/uaccess.h>

#include "member.h"

/* Null unless @file is this device. */
struct npuq_member *npuq_file_member(struct file *file);

/* Gives a caller as much of a struct as it knows of, and zeros for what only it knows of. */
static inline int npuq_copy_out(void __user *to, size_t their_size, const void *from, size_t size)
{
	if (copy_to_user(to, from, min(their_size, size)) ||
	    (their_size > size && clear_user(to + size, their_size - size)))
		return -EFAULT;
	return 0;
}

static inline bool npuq_is_stride(u32 stride)
{
	return stride && stride <= PAGE_SIZE && IS_ALIGNED(stride, sizeof(u64));
}

#endif
