// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The back end without a module: a mapped file, and FIFOs to sleep on. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "backend/embedded.h"
#include "common/error.h"
#include "core/capture.h"
#include "core/member.h"
#include "core/records.h"

static void close_if_open(int fd)
{
	if (fd >= 0)
		close(fd);
}

static void forget(struct npuq_membership *self)
{
	struct npuq_embedded *embedded = self->embedded;

	for (uint32_t fifo = 0; fifo < NPUQ_FIFOS; fifo++)
		close_if_open(embedded->fifos[fifo]);
	close_if_open(embedded->inotify);
	close_if_open(embedded->timer);
	close_if_open(embedded->news);
	close_if_open(embedded->folder);
	close_if_open(self->fd);
	free(embedded);
}

static void unmap(struct npuq_membership *self)
{
	munmap(self->shm.header, npuq_memory_file_size(&self->shm.geometry));
}

static int map_memory(struct npuq_membership *self, const char *name, uint32_t page_size)
{
	struct npuq_shm_geometry geometry = {};
	struct npuq_shm_header *header;
	struct stat file;
	int ret;

	/* Keeps the FIFOs there for us if the group is removed. */
	if (flock(self->embedded->folder, LOCK_SH | LOCK_NB))
		return npuq_backend_refused(errno == EWOULDBLOCK ? -ENOENT : -errno, name);
	self->fd =
		openat(self->embedded->folder, NPUQ_MEMORY_FILE, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
	if (self->fd < 0 || fstat(self->fd, &file) ||
	    fstat(self->embedded->folder, &self->embedded->whole_folder) ||
	    pread(self->fd, &geometry, sizeof(geometry), 0) < 0)
		return npuq_backend_refused(-errno, name);
	if (geometry.magic == NPUQ_LAYOUT_MAGIC && geometry.version != NPUQ_LAYOUT_VERSION)
		return npuq_fail(-EPROTONOSUPPORT,
				 "group '%s' has layout %u, but this library needs %u", name,
				 geometry.version, NPUQ_LAYOUT_VERSION);
	if (!npuq_shm_is_geometry(&geometry, page_size) ||
	    (uint64_t)file.st_size != npuq_memory_file_size(&geometry))
		return npuq_fail(-EUCLEAN, "group '%s' is damaged; remove it", name);
	ret = npuq_backend_map(self->fd, file.st_size, name, &header);
	if (ret)
		return ret;
	npuq_shm_map(&self->shm, header, &geometry);
	self->shm.records = npuq_shm_at(&self->shm, self->shm.map_size, 0);
	return 0;
}

static int join(struct npuq_membership *self, struct npuq_ioc_group_open *request,
		const struct npuq_shm_geometry *geometry)
{
	struct npuq_embedded *embedded = malloc(sizeof(*embedded));
	int ret;

	if (!embedded)
		return npuq_fail_nomem();
	*embedded = (struct npuq_embedded){
		.news = -1, .timer = -1, .inotify = -1, .lock = PTHREAD_MUTEX_INITIALIZER
	};
	memset(embedded->fifos, -1, sizeof(embedded->fifos));
	self->embedded = embedded;
	self->fd = -1;

	embedded->folder = npuq_folder_open(request, geometry);
	ret = embedded->folder < 0 ? embedded->folder :
				     map_memory(self, request->name, geometry->page_size);
	if (ret)
		goto close_files;
	ret = npuq_liveness_join(self, request);
	if (!ret)
		return 0;
	npuq_backend_refused(ret, request->name);
	unmap(self);
close_files:
	forget(self);
	return ret;
}

static void leave(struct npuq_membership *self)
{
	struct stat file;
	bool removed = !fstat(self->fd, &file) && !file.st_nlink;

	npuq_shm_recover(&self->shm, self->shm.slot, false);
	npuq_shm_vacate(&self->shm, self->shm.slot);
	unmap(self);
	forget(self);
	if (removed)
		npuq_folder_sweep();
}

static int get_status(struct npuq_membership *self, struct npuq_ioc_group_status *status)
{
	struct stat file;

	npuq_liveness_check(self);
	if (fstat(self->fd, &file))
		return -errno;
	*status = (struct npuq_ioc_group_status){ file.st_uid, file.st_gid, file.st_mode & 0777 };
	npuq_records_count(&self->shm, status);
	return 0;
}

/* A removed group needs no bell, since its news wakes everyone. */
static int excuse_missing_bell(struct npuq_membership *self, int result)
{
	if (result != -ENOENT)
		return result;
	npuq_removal_check(self);
	return npuq_shm_is_removed(&self->shm) ? 0 : result;
}

static int wake(struct npuq_membership *self, uint32_t event)
{
	return excuse_missing_bell(self, npuq_bell_ring(self->embedded,
							NPUQ_BELL_FIFO(event % NPUQ_BELLS)));
}

/* One watch that hears of a death is enough, since cleaning up wakes all the others. */
static int add_news(struct npuq_embedded *embedded, int watch, uint32_t event, bool exported)
{
	struct epoll_event news = { .events = EPOLLIN, .data.fd = embedded->news };
	int ret = 0;

	pthread_mutex_lock(&embedded->lock);
	if (event == NPUQ_EVENT_RECORDS)
		WRITE_ONCE(embedded->keeps_deadlines, true);
	exported &= event != NPUQ_EVENT_RECORDS;
	if (!exported || embedded->exported_count < NPUQ_EXPORTED_NEWS_WATCHES) {
		if (epoll_ctl(watch, EPOLL_CTL_ADD, embedded->news, &news))
			ret = -errno;
		else if (exported)
			embedded->exported[embedded->exported_count++] = watch;
	}
	pthread_mutex_unlock(&embedded->lock);
	return ret;
}

static int open_watch(struct npuq_membership *self, struct npuq_ioc_watch request, bool exported)
{
	int watch = epoll_create1(EPOLL_CLOEXEC), ret;

	if (watch < 0)
		return -errno;
	if (npuq_removal_listen(self))
		npuq_liveness_check(self);
	ret = npuq_bell_listen(self->embedded, NPUQ_BELL_FIFO(request.event % NPUQ_BELLS), watch);
	ret = excuse_missing_bell(self, ret);
	if (!ret)
		ret = add_news(self->embedded, watch, request.event, exported);
	if (!ret)
		return watch;
	close(watch);
	return ret;
}

static void rewatch(struct npuq_membership *self, int watch, uint32_t event)
{
	struct epoll_event seen[2];
	int count = epoll_wait(watch, seen, ARRAY_SIZE(seen), 0);
	/* A run with a deadline rings the records' bell when it opens. */
	bool check = event == NPUQ_EVENT_RECORDS;

	for (int i = 0; i < count; i++)
		check |= seen[i].data.fd == self->embedded->news;
	if (check)
		npuq_liveness_check(self);
}

static void unwatch(struct npuq_membership *self, int watch)
{
	struct npuq_embedded *embedded = self->embedded;

	pthread_mutex_lock(&embedded->lock);
	for (unsigned int i = 0; i < embedded->exported_count; i++)
		if (embedded->exported[i] == watch)
			embedded->exported[i] = embedded->exported[--embedded->exported_count];
	pthread_mutex_unlock(&embedded->lock);
	close(watch);
}

/* Through the file, so that a bad pointer is an error and not a crash inside a fault handler. */
static int copy_in(struct npuq_shm *shm, struct npuq_extent to, __u64 address)
{
	int fd = container_of(shm, struct npuq_membership, shm)->fd;
	struct rlimit limit;
	/* Writing past the file size limit would raise SIGXFSZ. */
	bool may_write = getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur >= to.offset + to.size;

	for (uint64_t done = 0; done < to.size;) {
		struct iovec from = { (void *)(uintptr_t)(address + done), to.size - done };
		struct iovec into = { npuq_shm_at(shm, to.offset + done, 0), from.iov_len };
		ssize_t copied = may_write ?
					 pwrite(fd, from.iov_base, from.iov_len, to.offset + done) :
					 process_vm_readv(getpid(), &into, 1, &from, 1, 0);

		if (copied <= 0)
			return -EFAULT;
		done += copied;
	}
	return 0;
}

static int trigger(struct npuq_membership *self, struct npuq_ioc_trigger *request,
		   struct npuq_ioc_tensor *tensors)
{
	if (request->member)
		npuq_liveness_check(self);
	return npuq_capture_request(&self->shm, request, tensors, copy_in);
}

static int record_read(struct npuq_membership *self, struct npuq_record *record, uint32_t flags)
{
	const struct npuq_record *claimed = npuq_records_claim(&self->shm, flags);

	WRITE_ONCE(self->embedded->keeps_deadlines, true);
	if (!claimed)
		return -ENODATA;
	*record = *claimed;
	return 0;
}

static int record_ack(struct npuq_membership *self, struct npuq_ioc_record_ack *request)
{
	return npuq_records_ack(&self->shm, request);
}

/* No driver can reach this back end, so there is nothing to direct. */
static int stream(struct npuq_membership *self, struct npuq_ioc_stream *request)
{
	return 0;
}

const struct npuq_backend npuq_embedded_backend = {
	.name = NPUQ_EMBEDDED_NAME,
	.join = join,
	.leave = leave,
	.forget = forget,
	.remove = npuq_folder_remove,
	.list = npuq_folder_list,
	.has = npuq_folder_has,
	.status = get_status,
	.check_removal = npuq_removal_check,
	.wake = wake,
	.watch = open_watch,
	.rewatch = rewatch,
	.unwatch = unwatch,
	.trigger = trigger,
	.record_read = record_read,
	.record_ack = record_ack,
	.stream = stream,
};
