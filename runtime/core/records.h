/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The store of pending records. Each call needs shm->records. */
#ifndef NPUQ_CORE_RECORDS_H
#define NPUQ_CORE_RECORDS_H

#include "view.h"

/* The module supplies this, for its tracepoint. */
#ifdef __KERNEL__
void npuq_shm_recorded(struct npuq_shm *shm, const struct npuq_record *record);
#else
static inline void npuq_shm_recorded(struct npuq_shm *shm, const struct npuq_record *record)
{
}
#endif

/* Under the lock: a slot to fill and commit, or null, which is counted, if none is left. */
struct npuq_shm_record *npuq_records_reserve(struct npuq_shm *shm);
/* Notes, as @pin, @size bytes at @offset of @mbuf's data. See npuq_shm_share(). */
struct npuq_extent npuq_records_pin(struct npuq_shm *shm, struct npuq_shm_record *slot, __u32 pin,
				    struct npuq_shm_mbuf *mbuf, __u64 offset, __u64 size);
/* Under the lock: keeps the blocks that were noted, and makes the record pending. */
void npuq_records_commit(struct npuq_shm *shm, struct npuq_shm_record *slot);

/* Of those that this member has not deferred. */
struct npuq_shm_record *npuq_records_oldest_unclaimed(struct npuq_shm *shm);
/* Makes that one this member's to read, as NPUQ_IOCTL_RECORD_READ does. Null if there is none. */
const struct npuq_record *npuq_records_claim(struct npuq_shm *shm, __u32 flags);
/* As NPUQ_IOCTL_RECORD_ACK, and -ENOLCK. */
int npuq_records_ack(struct npuq_shm *shm, const struct npuq_ioc_record_ack *request);
void npuq_records_release_claims(struct npuq_shm *shm, __u32 slot);
void npuq_records_count(struct npuq_shm *shm, struct npuq_ioc_group_status *status);

#endif
