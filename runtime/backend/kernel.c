// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The back end on /dev/npuq. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backend/backend.h"
#include "common/error.h"
#include "core/event.h"

static int result(int value)
{
	return value < 0 ? -errno : value;
}

static int open_device(void)
{
	int fd = open(NPUQ_DEVICE, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return npuq_fail_errno(
			"cannot open " NPUQ_DEVICE
			": %m; load npuq.ko and give this user, or container (--device " NPUQ_DEVICE
			"), the device, or set NPUQ_BACKEND=embedded in every stage");
	return fd;
}

/* Only for joining: after an upgrade, the old module's groups must be listed and removed. */
static int check_version(int fd)
{
	struct npuq_ioc_version version = {};

	if (!ioctl(fd, NPUQ_IOCTL_VERSION, &version) && version.major == NPUQ_ABI_MAJOR &&
	    version.layout == NPUQ_LAYOUT_VERSION)
		return 0;
	return npuq_fail(
		-EPROTONOSUPPORT,
		"npuq.ko has interface %u and layout %u, but this library needs %u and %u; remove its groups (npuq group list) and load the module of this release",
		version.major, version.layout, NPUQ_ABI_MAJOR, NPUQ_LAYOUT_VERSION);
}

static int refused(int error, const char *name)
{
	if (error == -EDQUOT)
		return npuq_fail(
			error,
			"group '%s' would take this user past npuq.ko's max_bytes_per_user or max_groups_per_user; remove a group or lower --size",
			name);
	if (error == -ENOSPC)
		return npuq_fail(
			error,
			"group '%s' would take this host past npuq.ko's max_bytes; remove a group or lower --size",
			name);
	if (error == -ENOMEM)
		return npuq_fail(
			error,
			"the host or this cgroup lacks the memory for group '%s'; lower --size",
			name);
	return npuq_backend_refused(error, name);
}

/* Creating is a second step, since only here can it be known what the cgroup has to spare. */
static int open_group(int fd, struct npuq_ioc_group_open *request, uint64_t size)
{
	uint32_t flags = request->flags;
	int ret = -ENOENT, shortage = 0;

	if (!(flags & NPUQ_OPEN_NEW)) {
		request->flags |= NPUQ_OPEN_EXISTING;
		ret = result(ioctl(fd, NPUQ_IOCTL_GROUP_OPEN, request));
	}
	if (ret == -ENOENT && !(flags & NPUQ_OPEN_EXISTING)) {
		shortage = npuq_backend_check_memory(request->name, size);
		if (shortage && flags & NPUQ_OPEN_NEW)
			return shortage;
		/* The memory may have gone to another stage that is creating this very group. */
		request->flags = shortage ? flags | NPUQ_OPEN_EXISTING : flags;
		ret = result(ioctl(fd, NPUQ_IOCTL_GROUP_OPEN, request));
	}
	if (ret == -ENOENT && shortage)
		return shortage;
	return ret ? refused(ret, request->name) : 0;
}

static int join(struct npuq_membership *self, struct npuq_ioc_group_open *request,
		const struct npuq_shm_geometry *geometry)
{
	struct npuq_shm_header *header;
	int fd = open_device(), ret;

	if (fd < 0)
		return fd;
	ret = check_version(fd);
	if (!ret)
		ret = open_group(fd, request, npuq_shm_size(geometry));
	if (!ret)
		ret = npuq_backend_map(fd, request->map_size, request->name, &header);
	if (ret)
		goto close_device;
	if (!npuq_shm_is_geometry(&header->geometry, geometry->page_size) ||
	    npuq_shm_size(&header->geometry) != request->map_size) {
		ret = npuq_fail(-EUCLEAN, "group '%s' is damaged; remove it", request->name);
		goto unmap;
	}
	npuq_shm_map(&self->shm, header, &header->geometry);
	self->shm.member = request->member;
	self->shm.slot = npuq_member_slot(request->member);
	self->fd = fd;
	return 0;

unmap:
	munmap(header, request->map_size);
close_device:
	close(fd);
	return ret;
}

static void forget(struct npuq_membership *self)
{
	close(self->fd);
}

static void leave(struct npuq_membership *self)
{
	munmap(self->shm.header, self->shm.map_size);
	/* Closing would do, but a child or a ring may hold the file for a while yet. */
	ioctl(self->fd, NPUQ_IOCTL_GROUP_LEAVE);
	close(self->fd);
}

static int remove_group(const char *name)
{
	struct npuq_ioc_group_remove request = {};
	int fd = open_device(), ret;

	if (fd < 0)
		return fd;
	snprintf(request.name, sizeof(request.name), "%s", name);
	ret = result(ioctl(fd, NPUQ_IOCTL_GROUP_REMOVE, &request));
	close(fd);
	return ret ? refused(ret, name) : 0;
}

static int list_groups(struct npuq_group_entry **list)
{
	struct npuq_ioc_group_next next = {};
	int fd = open_device(), ret = 0;

	if (fd < 0)
		return fd;
	while (!ret && !ioctl(fd, NPUQ_IOCTL_GROUP_NEXT, &next)) {
		struct npuq_group_entry entry = { .size = next.size,
						  .total_size = next.map_size,
						  .uid = next.uid,
						  .gid = next.gid,
						  .mode = next.mode,
						  .backend = npuq_kernel_backend.name };

		memcpy(entry.name, next.name, sizeof(entry.name));
		ret = npuq_backend_add_entry(list, &entry);
	}
	if (!ret && errno != ENOENT)
		ret = npuq_fail_errno("cannot list the groups of npuq.ko: %m");
	close(fd);
	return ret;
}

static bool has_group(const char *name)
{
	struct npuq_ioc_group_next next = {};
	int fd = open(NPUQ_DEVICE, O_RDWR | O_CLOEXEC);
	bool found = false;

	if (fd < 0)
		return false;
	while (!found && !ioctl(fd, NPUQ_IOCTL_GROUP_NEXT, &next))
		found = !strcmp(next.name, name);
	close(fd);
	return found;
}

static int get_status(struct npuq_membership *self, struct npuq_ioc_group_status *status)
{
	return result(ioctl(self->fd, NPUQ_IOCTL_GROUP_STATUS, status));
}

/* Only the module can take a group away, and it says so in the mapping. */
static void check_removal(struct npuq_membership *self)
{
}

static int wake(struct npuq_membership *self, uint32_t event)
{
	return result(ioctl(self->fd, NPUQ_IOCTL_WAKE, &(struct npuq_ioc_wake){ .event = event }));
}

/* What a consumer or a caller waits for depends on its handle, which the module does not know. */
static bool goes_by_wakes(uint32_t event)
{
	return npuq_event_side(event) == NPUQ_CONSUMERS;
}

static int open_watch(struct npuq_membership *self, struct npuq_ioc_watch request, bool exported)
{
	if (goes_by_wakes(request.event))
		request.flags |= NPUQ_WATCH_WAKES;
	return result(ioctl(self->fd, NPUQ_IOCTL_WATCH, &request));
}

static void rewatch(struct npuq_membership *self, int watch, uint32_t event)
{
	uint64_t ready;

	/* The other watches show what holds now, and remember nothing. */
	if (goes_by_wakes(event) && read(watch, &ready, sizeof(ready)) < 0)
		npuq_log(NPUQ_LOG_WARNING, "cannot read a watch: %m");
}

static void unwatch(struct npuq_membership *self, int watch)
{
	close(watch);
}

static int trigger(struct npuq_membership *self, struct npuq_ioc_trigger *request,
		   struct npuq_ioc_tensor *tensors)
{
	request->tensors = (uintptr_t)tensors;
	request->tensor_stride = sizeof(*tensors);
	return npuq_patiently(&self->shm, result(ioctl(self->fd, NPUQ_IOCTL_TRIGGER, request)));
}

static int record_read(struct npuq_membership *self, struct npuq_record *record, uint32_t flags)
{
	struct npuq_ioc_record_read request = { (uintptr_t)record, sizeof(*record), flags };
	int ret = result(ioctl(self->fd, NPUQ_IOCTL_RECORD_READ, &request));

	/* The caller's wait tells of a removal, on both back ends. */
	return ret == -EIDRM ? -ENODATA : ret;
}

static int record_ack(struct npuq_membership *self, struct npuq_ioc_record_ack *request)
{
	return result(ioctl(self->fd, NPUQ_IOCTL_RECORD_ACK, request));
}

static int stream(struct npuq_membership *self, struct npuq_ioc_stream *request)
{
	return result(ioctl(self->fd, NPUQ_IOCTL_STREAM, request));
}

const struct npuq_backend npuq_kernel_backend = {
	.name = "kernel",
	.join = join,
	.leave = leave,
	.forget = forget,
	.remove = remove_group,
	.list = list_groups,
	.has = has_group,
	.status = get_status,
	.check_removal = check_removal,
	.wake = wake,
	.watch = open_watch,
	.rewatch = rewatch,
	.unwatch = unwatch,
	.trigger = trigger,
	.record_read = record_read,
	.record_ack = record_ack,
	.stream = stream,
};
