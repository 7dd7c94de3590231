/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What npuq.ko offers to NPU drivers. Documentation/drivers.md shows how to use it. */
#ifndef NPUQ_DRIVER_H
#define NPUQ_DRIVER_H

#include <linux/types.h>
#include <linux/uidgid.h>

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
 * All its calls may sleep, may come from any thread, and fail as struct npuq_ioc_batch lists.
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
};

/* Joins the group that the calling process has open as @fd. Returns an ERR_PTR() on failure. */
struct npuq_client *npuq_client_open(int fd);
/* Frees the mbufs that it still holds, so their DMA must have ended. */
void npuq_client_close(struct npuq_client *client);

/* Returns the id of the queue, which is created with the defaults if it is missing. */
int npuq_client_queue_open(struct npuq_client *client, const char *name);

int npuq_client_alloc(struct npuq_client *client, u64 size, struct npuq_client_mbuf *mbuf);
/* A reference copy of an mbuf of the program that gave the fd. Hold it until the DMA ends. */
int npuq_client_ref(struct npuq_client *client, u64 handle, struct npuq_client_mbuf *mbuf);
/* Describes an mbuf inside one of the client's chains. */
int npuq_client_info(struct npuq_client *client, u64 handle, struct npuq_client_mbuf *mbuf);
int npuq_client_free(struct npuq_client *client, const struct npuq_client_mbuf *mbuf);

/* Sends it with mbuf->length. Neither call waits. */
int npuq_client_enqueue(struct npuq_client *client, u32 queue, const struct npuq_client_mbuf *mbuf);
int npuq_client_dequeue(struct npuq_client *client, u32 queue, struct npuq_client_mbuf *mbuf);

/*
 * Waits for NPUQ_EVENT_READABLE() or _WRITABLE(). Returns as wait_event_interruptible_timeout(), or
 * -EIDRM once the group is removed and the queue has nothing more to give.
 */
long npuq_client_wait(struct npuq_client *client, u32 event, long timeout);

#endif
