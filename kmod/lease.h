/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Leases, on the terms of queue.h. */
#ifndef NPUQ_LEASE_H
#define NPUQ_LEASE_H

#include "queue.h"

/* Returns 1 if the message has to go alone. Only this can give -ESHUTDOWN. */
int npuq_lease_first(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *mbuf);
int npuq_lease_more(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *mbuf);
int npuq_lease_finish(struct npuq_member *member, u32 output, struct npuq_ioc_mbuf *result);
int npuq_lease_give_back(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *mbuf);

int npuq_ioctl_lease_configure(struct npuq_member *member, void *data);
int npuq_ioctl_lease_fail(struct npuq_member *member, void *data);

#endif
