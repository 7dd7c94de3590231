// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "backend/backend.h"
#include "backend/host.h"
#include "common/error.h"

#define LOCK_PATIENCE_NS 5000000000
#define SHORT_PAUSE_NS 20000

int npuq_backend_map(int fd, uint64_t size, const char *name, struct npuq_shm_header **out)
{
	struct npuq_shm_header *header =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	int ret;

	if (header == MAP_FAILED)
		return npuq_fail_errno("cannot map group '%s': %m", name);
	if (madvise(header, size, MADV_DONTFORK)) {
		ret = npuq_fail_errno("cannot keep group '%s' from child processes: %m", name);
		munmap(header, size);
		return ret;
	}
	*out = header;
	return 0;
}

int npuq_backend_check_memory(const char *name, uint64_t size)
{
	uint64_t spare = npuq_spare_memory();

	if (size <= spare)
		return 0;
	return npuq_fail(-ENOMEM,
			 "group '%s' needs %" PRIu64
			 " MiB, but the host or this cgroup can spare only %" PRIu64
			 "; lower --size",
			 name, DIV_ROUND_UP(size, 1 << 20), spare >> 20);
}

int npuq_backend_refused(int error, const char *name)
{
	switch (error) {
	case -ENOENT:
		return npuq_fail(error, "there is no group '%s'", name);
	case -EEXIST:
		return npuq_fail(error, "group '%s' exists already", name);
	case -EACCES:
		return npuq_fail(error, "group '%s' is closed to this user; see its --mode", name);
	case -EPERM:
		return npuq_fail(error, "only its owner or root can remove group '%s'", name);
	case -EUSERS:
		return npuq_fail(error, "group '%s' has its limit of %d members", name,
				 NPUQ_FIRST_OBSERVER - 1);
	default:
		return npuq_fail(error, "group '%s': %m", name);
	}
}

int npuq_backend_add_entry(struct npuq_group_entry **list, const struct npuq_group_entry *entry)
{
	struct npuq_group_entry *copy = malloc(sizeof(*copy));

	if (!copy)
		return npuq_fail_nomem();
	while (*list && strcmp((*list)->name, entry->name) < 0)
		list = &(*list)->next;
	*copy = *entry;
	copy->next = *list;
	*list = copy;
	return 0;
}

void npuq_backend_reap(struct npuq_membership *self)
{
	struct npuq_ioc_group_status unused;

	self->backend->status(self, &unused);
}

int npuq_shm_wake(struct npuq_shm *shm, __u32 event)
{
	struct npuq_membership *self = container_of(shm, struct npuq_membership, shm);

	WRITE_ONCE(self->wake_time, npuq_now());
	return self->backend->wake(self, event);
}

/* The holder is nearly always running, seldom preempted, and all but never stopped or dead. */
bool npuq_shm_pause(struct npuq_shm *shm, __u32 tries)
{
	struct timespec pause = { .tv_nsec = tries < NPUQ_SHORT_PAUSES ? SHORT_PAUSE_NS :
									 NPUQ_LONG_PAUSE_NS };

	if (tries > NPUQ_SHORT_PAUSES + LOCK_PATIENCE_NS / NPUQ_LONG_PAUSE_NS)
		return false;
	if (tries >= NPUQ_SHORT_PAUSES)
		npuq_backend_reap(container_of(shm, struct npuq_membership, shm));
	nanosleep(&pause, NULL);
	return true;
}
