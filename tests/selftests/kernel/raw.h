/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A program that knows only the ABI header: no call here goes through libnpuq. */
#ifndef NPUQ_SELFTESTS_RAW_H
#define NPUQ_SELFTESTS_RAW_H

#include <liburing.h>
#include <npuq/uapi/uring.h>
#include <stdbool.h>

struct raw {
	int fd;
	char *memory;
	uint64_t map_size;
	uint32_t member;
	/* Operations go through this, if it is set up, and else through ioctl(). */
	bool uses_ring;
	struct io_uring ring;
};

bool has_uring_cmd(void);

/* Opens the device, and unless @group is null joins and maps that group. */
void raw_open(struct raw *raw, const char *group, bool uses_ring);
void raw_close(struct raw *raw);

/* Each gives the result, or a negative errno. */
int raw_ioctl(struct raw *raw, unsigned int command, const void *argument);
int raw_uring(struct raw *raw, unsigned int command, struct npuq_uring_cmd payload);
int raw_call(struct raw *raw, unsigned int command, const void *argument);
int raw_batch(struct raw *raw, unsigned int command, uint32_t queue, struct npuq_ioc_mbuf *mbufs,
	      uint32_t count);
int raw_queue_open(struct raw *raw, const char *name, uint32_t depth);
int raw_watch(struct raw *raw, uint32_t event, uint32_t flags);

#endif
