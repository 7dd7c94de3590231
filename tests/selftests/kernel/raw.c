// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "raw.h"

bool has_uring_cmd(void)
{
	struct npuq_ioc_version version = {};
	struct raw raw;

	raw_open(&raw, NULL, false);
	raw_ioctl(&raw, NPUQ_IOCTL_VERSION, &version);
	raw_close(&raw);
	return version.caps & NPUQ_CAP_URING_CMD;
}

void raw_open(struct raw *raw, const char *group, bool uses_ring)
{
	struct npuq_ioc_group_open request = { .flags = NPUQ_OPEN_EXISTING };

	*raw = (struct raw){ .fd = open(NPUQ_DEVICE, O_RDWR | O_CLOEXEC), .uses_ring = uses_ring };
	if (raw->fd < 0 || (uses_ring && io_uring_queue_init(8, &raw->ring, 0)))
		abort();
	if (!group)
		return;
	snprintf(request.name, sizeof(request.name), "%s", group);
	if (raw_ioctl(raw, NPUQ_IOCTL_GROUP_OPEN, &request))
		abort();
	raw->member = request.member;
	raw->map_size = request.map_size;
	raw->memory = mmap(NULL, raw->map_size, PROT_READ | PROT_WRITE, MAP_SHARED, raw->fd, 0);
	assert(raw->memory != MAP_FAILED);
}

void raw_close(struct raw *raw)
{
	if (raw->uses_ring)
		io_uring_queue_exit(&raw->ring);
	if (raw->memory)
		munmap(raw->memory, raw->map_size);
	close(raw->fd);
	*raw = (struct raw){ .fd = -1 };
}

int raw_ioctl(struct raw *raw, unsigned int command, const void *argument)
{
	int result = ioctl(raw->fd, command, argument);

	return result < 0 ? -errno : result;
}

int raw_uring(struct raw *raw, unsigned int command, struct npuq_uring_cmd payload)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&raw->ring);
	struct io_uring_cqe *cqe;
	int result;

	assert(sqe);
	npuq_prep_uring_cmd(sqe, raw->fd, command, NULL);
	memcpy((char *)sqe + offsetof(struct io_uring_sqe, cmd), &payload, sizeof(payload));
	if (io_uring_submit(&raw->ring) != 1 || io_uring_wait_cqe(&raw->ring, &cqe))
		abort();
	result = cqe->res;
	io_uring_cqe_seen(&raw->ring, cqe);
	return result;
}

int raw_call(struct raw *raw, unsigned int command, const void *argument)
{
	if (raw->uses_ring)
		return raw_uring(raw, command, (struct npuq_uring_cmd){ (uintptr_t)argument });
	return raw_ioctl(raw, command, argument);
}

int raw_batch(struct raw *raw, unsigned int command, uint32_t queue, struct npuq_ioc_mbuf *mbufs,
	      uint32_t count)
{
	return raw_call(raw, command,
			&(struct npuq_ioc_batch){ (uintptr_t)mbufs, count, sizeof(*mbufs), queue });
}

int raw_queue_open(struct raw *raw, const char *name, uint32_t depth)
{
	struct npuq_ioc_queue_open request = { .depth = depth };
	int ret;

	snprintf(request.name, sizeof(request.name), "%s", name);
	ret = raw_call(raw, NPUQ_IOCTL_QUEUE_OPEN, &request);
	if (ret)
		return ret;
	return (int)request.queue;
}

int raw_watch(struct raw *raw, uint32_t event, uint32_t flags)
{
	return raw_ioctl(raw, NPUQ_IOCTL_WATCH, &(struct npuq_ioc_watch){ event, flags });
}
