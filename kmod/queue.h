/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Queues and mbufs for those who do not run the shared code themselves. Each needs member->lock. */
#ifndef NPUQ_QUEUE_H
#define NPUQ_QUEUE_H

#include "core/ring.h"
#include "member.h"

/* Needs no lock. Null if only the library has the queue open, and an ERR_PTR() if nobody has. */
struct npuq_open_queue *npuq_load_queue(struct npuq_view *view, u32 id, struct npuq_ring *ring);

void npuq_mbuf_describe(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, struct npuq_ioc_mbuf *out);
/* Finds the mbuf, and checks or fills in the length that it is to have. */
int npuq_mbuf_to_send(struct npuq_shm *shm, struct npuq_ioc_mbuf *request,
		      struct npuq_shm_mbuf **out);

/* One element of a batch, as struct npuq_ioc_mbuf describes. Above 0 it is the batch's last. */
typedef int (*npuq_mbuf_fn)(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *mbuf);

int npuq_mbuf_alloc(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *mbuf);
int npuq_mbuf_free(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *mbuf);
int npuq_mbuf_info(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *mbuf);
int npuq_enqueue(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *mbuf);
int npuq_dequeue(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *mbuf);

int npuq_ioctl_queue_open(struct npuq_member *member, void *data);
int npuq_ioctl_queue_close(struct npuq_member *member, void *data);
int npuq_ioctl_queue_stats(struct npuq_member *member, void *data);
int npuq_ioctl_queue_remove(struct npuq_member *member, void *data);

#endif
