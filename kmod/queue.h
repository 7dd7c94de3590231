/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Queues and mbufs for those who do not run the shared code themselves. Each needs member->lock. */
#ifndef NPUQ_QUEUE_H
#define NPUQ_QUEUE_H

#include "member.h"

/* One element of a batch, as struct npuq_ioc_mbuf describes. */
typedef int (*npuq_mbuf_fn)(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *mbuf);

int npuq_mbuf_alloc(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *mbuf);
int npuq_mbuf_free(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *mbuf);
int npuq_mbuf_info(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *mbuf);
int npuq_enqueue(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *mbuf);
int npuq_dequeue(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *mbuf);

int npuq_ioctl_queue_open(struct npuq_member *member, void *data);
int npuq_ioctl_queue_close(struct npuq_member *member, void *data);
int npuq_ioctl_mbuf_alloc(struct npuq_member *member, void *data);
int npuq_ioctl_mbuf_free(struct npuq_member *member, void *data);
int npuq_ioctl_mbuf_info(struct npuq_member *member, void *data);
int npuq_ioctl_enqueue(struct npuq_member *member, void *data);
int npuq_ioctl_dequeue(struct npuq_member *member, void *data);

#endif
