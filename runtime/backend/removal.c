// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Noticing that a group's files have been deleted behind its back, as by logind's RemoveIPC. */
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "backend/embedded.h"

/* A user has few inotify instances, so only this many members, and as many observers, take one. */
#define INOTIFY_SLOTS 8
#define CHECK_INTERVAL_NS 1000000000

static int open_inotify(struct npuq_embedded *embedded)
{
	struct epoll_event deletion = { .events = EPOLLIN | EPOLLET };
	int fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", embedded->folder);
	if (fd < 0 || (inotify_add_watch(fd, path, IN_DELETE | IN_MOVED_FROM) >= 0 &&
		       !epoll_ctl(embedded->news, EPOLL_CTL_ADD, fd, &deletion)))
		return fd;
	close(fd);
	return -1;
}

bool npuq_removal_listen(struct npuq_membership *self)
{
	struct npuq_embedded *embedded = self->embedded;
	uint32_t slot = self->shm.slot;
	bool is_first;

	pthread_mutex_lock(&embedded->lock);
	is_first = !embedded->awaits_removal;
	embedded->awaits_removal = true;
	if (is_first && (slot <= INOTIFY_SLOTS || slot >= NPUQ_MAX_MEMBERS - INOTIFY_SLOTS))
		embedded->inotify = open_inotify(embedded);
	pthread_mutex_unlock(&embedded->lock);
	return is_first;
}

static bool has_lost_files(struct npuq_membership *self)
{
	const struct stat *whole = &self->embedded->whole_folder;
	struct stat now;

	if (!fstat(self->fd, &now) && !now.st_nlink)
		return true;
	if (fstat(self->embedded->folder, &now) ||
	    (now.st_size == whole->st_size &&
	     !memcmp(&now.st_mtim, &whole->st_mtim, sizeof(now.st_mtim))))
		return false;
	return npuq_folder_lacks_files(self->embedded->folder);
}

void npuq_removal_check(struct npuq_membership *self)
{
	struct npuq_embedded *embedded = self->embedded;

	if (!npuq_shm_is_removed(&self->shm) && !has_lost_files(self))
		return;
	/* Pairs with npuq_shm_is_removed(). */
	smp_store_release(&self->shm.header->removed, true);
	if (atomic_exchange(&embedded->has_announced_removal, true))
		return;
	/* No other bell can be opened now. But all hear the newcomers', and then ring their own. */
	for (uint32_t fifo = NPUQ_BELL_FIFO(0); fifo < NPUQ_FIFOS; fifo++)
		if (READ_ONCE(embedded->fifos[fifo]) >= 0)
			npuq_bell_ring(embedded, fifo);
}

uint64_t npuq_removal_due(struct npuq_membership *self)
{
	/* A timer that has expired keeps every watch readable. */
	if (npuq_shm_is_removed(&self->shm))
		return 1;
	if (self->embedded->awaits_removal && self->embedded->inotify < 0)
		return npuq_now() + CHECK_INTERVAL_NS;
	return UINT64_MAX;
}
