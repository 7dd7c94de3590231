/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Records of leased messages. Each call needs shm->records. */
#ifndef NPUQ_CORE_LEASE_RECORD_H
#define NPUQ_CORE_LEASE_RECORD_H

#include "view.h"

/* Under the lock: records a message whose last worker has died, as @failure tells. */
void npuq_record_failed(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, __u32 failure);

/* As npuq_capture_overdue(), for leases. Those that one member has share a record. */
__u64 npuq_record_overdue_leases(struct npuq_shm *shm, __u32 member);

#endif
