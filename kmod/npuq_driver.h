/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What npuq.ko offers to NPU drivers. Documentation/drivers.md shows how to use it. */
#ifndef NPUQ_DRIVER_H
#define NPUQ_DRIVER_H

#include <linux/types.h>
#include <linux/uidgid.h>
#include <linux/workqueue.h>

#include "../uapi/ioctl.h"

struct npuq_exception {
	u32 device;
	u32 stream;
	u32 task;
	u32 error_code;
	/* The driver's own bytes, such as registers. At most NPUQ_DRIVER_DATA_SIZE are kept. */
	const void *data;
	size_t data_size;
};

/*
 * Has a record made for the member that registered the device and stream as @owner, which is what
 * current_fsuid() was when the driver gave out the stream. Report before telling the program that
 * the task has failed. On return the record has the operator, its step and its tensors, whatever the
 * program does next. Any context but NMI; it neither sleeps nor allocates. -ESRCH if @owner has not
 * registered it, and -ENOSPC if the group has its limit of records: both are counted.
 */
int npuq_report_exception(kuid_t owner, const struct npuq_exception *exception);

/*
 * Flags a task that overflowed and went on. If its program has overflow dumps on, it dumps the
 * operator at its end, with @status. Report before telling the program that the task is done. Any
 * context but NMI. -ESRCH, which is counted, if @owner has not registered the stream.
 */
int npuq_report_overflow(kuid_t owner, u32 device, u32 stream, u32 task, u32 status);

/*
 * A driver's own membership of a group. It outlives the program, and so do the mbufs that it holds.
 * Its calls may come from any thread, and fail as struct npuq_ioc_batch lists. Unless they say
 * otherwise they may sleep, but not for a message or for room.
 */
struct npuq_client;

/*
 * The memory is vmap()ed, so vmalloc_to_page() gives its pages. It stays until the client is
 * closed. Programs can write the data and the head at any time: trust neither.
 */
struct npuq_client_mbuf {
	u64 handle;
	void *data;
	struct npuq_head *head;
	u64 size;
	u64 length;
	/* The handle of the next mbuf of its chain, or 0. */
	u64 next;
	/* Of a leased message, counting this one. */
	u32 deliveries;
};

/* Joins the group that the calling process has open as @fd. Returns an ERR_PTR() on failure. */
struct npuq_client *npuq_client_open(int fd);
/* Frees the mbufs that it still holds, so their DMA must have ended. */
void npuq_client_close(struct npuq_client *client);

/* Returns the id of the queue, which is created with the defaults if it is missing. */
int npuq_client_queue_open(struct npuq_client *client, const char *name);

/*
 * @align is a power of two up to a page, and holds for the physical address too. 0 means 64. The size
 * and the alignment hold whatever a program writes: a group that it has damaged is -EUCLEAN.
 */
int npuq_client_alloc_aligned(struct npuq_client *client, u64 size, u32 align,
			      struct npuq_client_mbuf *mbuf);

static inline int npuq_client_alloc(struct npuq_client *client, u64 size,
				    struct npuq_client_mbuf *mbuf)
{
	return npuq_client_alloc_aligned(client, size, 0, mbuf);
}

/* A reference copy of an mbuf of the program that gave the fd. Hold it until the DMA ends. */
int npuq_client_ref(struct npuq_client *client, u64 handle, struct npuq_client_mbuf *mbuf);
/* Describes an mbuf inside one of the client's chains. */
int npuq_client_info(struct npuq_client *client, u64 handle, struct npuq_client_mbuf *mbuf);
int npuq_client_free(struct npuq_client *client, const struct npuq_client_mbuf *mbuf);
/* Has it freed shortly. Any context but NMI. -ESTALE unless the client holds it. */
int npuq_client_free_atomic(struct npuq_client *client, const struct npuq_client_mbuf *mbuf);

/* Sends it with mbuf->length. */
int npuq_client_enqueue(struct npuq_client *client, u32 queue, const struct npuq_client_mbuf *mbuf);
int npuq_client_dequeue(struct npuq_client *client, u32 queue, struct npuq_client_mbuf *mbuf);

/*
 * As NPUQ_IOCTL_LEASE and the three that end a lease. The first returns 1 for a message that is
 * delivered again, and should run alone. Closing the client has its leases delivered again.
 */
int npuq_client_lease(struct npuq_client *client, u32 queue, struct npuq_client_mbuf *mbuf);
/* @result may be null, and @output NPUQ_NO_QUEUE. After a failure the client still has both. */
int npuq_client_finish(struct npuq_client *client, const struct npuq_client_mbuf *leased,
		       const struct npuq_client_mbuf *result, u32 output);
int npuq_client_give_back(struct npuq_client *client, const struct npuq_client_mbuf *leased);
int npuq_client_fail(struct npuq_client *client, const struct npuq_client_mbuf *leased,
		     const char *text);

/* -EIDRM once the group is removed, else -EOWNERDEAD once the program has left it or died, else 0. */
int npuq_client_check(struct npuq_client *client);

/* In place of an event: npuq_client_check() may have begun to fail. */
#define NPUQ_CLIENT_ENDINGS U32_MAX

/*
 * Until the client is closed, queues @work whenever a call that failed is worth making again: for
 * NPUQ_EVENT_READABLE() after -ENODATA or -ESHUTDOWN, _WRITABLE() after -ENOSPC, and
 * NPUQ_EVENT_MEMORY after -ENOBUFS or -ENOLCK. Only a failure asks for that, so make the call until it
 * fails. @work is also queued now, and at times for nothing. It may serve several events, and may
 * close the client.
 */
int npuq_client_watch(struct npuq_client *client, u32 event, struct work_struct *work);

/*
 * Waits for NPUQ_EVENT_READABLE() or _WRITABLE(). Returns as wait_event_interruptible_timeout(), or
 * -EIDRM once the group is removed and the queue has nothing more to give.
 */
long npuq_client_wait(struct npuq_client *client, u32 event, long timeout);

#endif
