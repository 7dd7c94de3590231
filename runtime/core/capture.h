/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Turning a trigger into records. Each call needs shm->records, takes the lock itself, and fails
 * with -ENOLCK having done nothing.
 */
#ifndef NPUQ_CORE_CAPTURE_H
#define NPUQ_CORE_CAPTURE_H

#include "view.h"

/* Copies from the caller's memory at @address, which may be bad, into the mapping. 0 or -EFAULT. */
typedef int (*npuq_copy_in_fn)(struct npuq_shm *shm, struct npuq_extent to, __u64 address);

/* As NPUQ_IOCTL_TRIGGER. @tensors has room for NPUQ_MAX_TENSORS, and changes. Waits for the lock. */
int npuq_capture_request(struct npuq_shm *shm, const struct npuq_ioc_trigger *request,
			 struct npuq_ioc_tensor *tensors, npuq_copy_in_fn copy_in);

/* Records what the living @member has open. Returns the number of records, -ESRCH or -ENOSPC. */
int npuq_capture_member(struct npuq_shm *shm, __u32 member, __u32 error_code);

/* A record for each operator that the dead member in @slot had open. */
int npuq_capture_death(struct npuq_shm *shm, __u32 slot);

/*
 * Records each operator and lease of @member's, or with 0 of anyone's, that is past its deadline,
 * once. Returns when to call again, or 0 for never.
 */
__u64 npuq_capture_overdue(struct npuq_shm *shm, __u32 member);

#endif
