// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "backend/folder.h"
#include "common/error.h"
#include "dumper/spool.h"

/* A signal undoes a tmpfs's whole fallocate(), so each must be short. */
#define GROWTH_STEP ((size_t)256 << 10)
#define OPEN_SPOOL (O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

/* Held while a spool is open but not listed: a child that kept it would hide its parent's death. */
static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, npuq_spool) spools;

static void lock(void)
{
	pthread_mutex_lock(&fork_lock);
}

static void unlock(void)
{
	pthread_mutex_unlock(&fork_lock);
}

/* Under the lock, as is the next. */
static void close_spool(struct npuq_spool *spool)
{
	LIST_REMOVE(spool, link);
	if (spool->fd >= 0)
		close(spool->fd);
	if (spool->root >= 0)
		close(spool->root);
	free(spool);
}

static struct npuq_spool *new_spool(void)
{
	struct npuq_spool *spool = malloc(sizeof(*spool));

	if (spool) {
		*spool = (struct npuq_spool){ .fd = -1, .root = -1 };
		LIST_INSERT_HEAD(&spools, spool, link);
	}
	return spool;
}

static void leave_to_parent(void)
{
	for (struct npuq_spool *next, *spool = LIST_FIRST(&spools); spool; spool = next) {
		next = LIST_NEXT(spool, link);
		close_spool(spool);
	}
	unlock();
}

/* Runs before the counters', so that fork takes this lock last. */
static __attribute__((constructor(199))) void watch_forks(void)
{
	pthread_atfork(lock, unlock, leave_to_parent);
}

uint64_t npuq_mount_namespace(void)
{
	struct stat status;

	return stat("/proc/self/ns/mnt", &status) ? 0 : status.st_ino;
}

static int map(int fd, size_t size, void **out)
{
	*out = mmap(NULL, size, PROT_READ | PROT_WRITE,
		    fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
	if (*out == MAP_FAILED)
		return npuq_fail_errno("cannot map %zu bytes for dumps: %m", size);
	madvise(*out, size, MADV_HUGEPAGE);
	madvise(*out, size, MADV_DONTFORK);
	return 0;
}

/* False if it is locked, or has been finished and removed. */
static bool take_lock(int fd, int how, struct stat *status)
{
	return !flock(fd, how | LOCK_NB) && !fstat(fd, status) && status->st_nlink;
}

/* Fails with -EAGAIN if somebody tidied away the empty folder, or the file that was not yet locked. */
static int create_file(struct npuq_spool *spool)
{
	int length = snprintf(spool->path, sizeof(spool->path), NPUQ_SPOOL_FOLDER "%u", geteuid());
	int folder = npuq_folder_open_private(spool->root, spool->path), ret = 0;
	const char *name = spool->path + length + 1;
	uint64_t unique = npuq_wall_time();
	struct stat status;

	if (folder < 0)
		return folder;
	if (getrandom(&unique, sizeof(unique), GRND_NONBLOCK) < 0)
		unique += getpid();
	snprintf(spool->path + length, sizeof(spool->path) - length,
		 "/" NPUQ_SPOOL_FILE "%016" PRIx64, unique);
	spool->fd = openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (spool->fd < 0) {
		ret = errno == ENOENT ? -EAGAIN : npuq_fail_errno("%s: %m", spool->path);
	} else if (!take_lock(spool->fd, LOCK_EX, &status)) {
		ret = npuq_fail(-EAGAIN, "cannot lock %s", spool->path);
		unlinkat(folder, name, 0);
		close(spool->fd);
		spool->fd = -1;
	}
	close(folder);
	return ret;
}

static int open_spool(struct npuq_spool *spool, size_t size)
{
	char root[PATH_MAX];
	int ret, tries = 8;
	void *memory;

	spool->root = npuq_folder_open_root(root);
	if (spool->root < 0)
		return spool->root;
	do
		ret = create_file(spool);
	while (ret == -EAGAIN && --tries);
	if (ret)
		return npuq_fail_in(ret, root);
	ret = map(spool->fd, size, &memory);
	if (!ret) {
		spool->header = memory;
		spool->size = size;
	}
	return ret;
}

int npuq_spool_create(size_t size, struct npuq_spool **out)
{
	struct npuq_spool *spool;
	int ret;

	lock();
	spool = new_spool();
	ret = spool ? open_spool(spool, size) : npuq_fail_nomem();
	unlock();
	if (!ret)
		ret = npuq_spool_reserve(spool, sizeof(*spool->header));
	if (ret) {
		if (spool)
			npuq_spool_destroy(spool);
		return ret;
	}
	spool->header->base = (uintptr_t)spool->header;
	spool->header->mounts = npuq_mount_namespace();
	spool->header->pid = getpid();
	spool->header->first.size =
		sizeof(*spool->header) - offsetof(struct npuq_spool_header, first);
	/* Pairs with nothing: whoever reads it has seen the process die. */
	smp_store_release(&spool->header->format, NPUQ_SPOOL_FORMAT);
	*out = spool;
	return 0;
}

/* Groups and other programs need the file system too, so as much stays free as a spool takes. */
static uint64_t largest_size(const struct npuq_spool *spool)
{
	uint64_t largest = spool->size;
	struct statvfs system;
	struct rlimit limit;

	if (!fstatvfs(spool->fd, &system) && system.f_blocks)
		largest = npuq_min(largest,
				   (system.f_bavail * system.f_frsize + spool->reserved) / 2);
	/* To go beyond it raises SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit))
		largest = npuq_min(largest, limit.rlim_cur);
	return largest;
}

int npuq_spool_reserve(struct npuq_spool *spool, size_t size)
{
	size_t page = getpagesize(), goal;
	char root[PATH_MAX];
	int ret;

	if (likely(size <= spool->reserved))
		return 0;
	goal = npuq_min(ALIGN(size, npuq_min(GROWTH_STEP, npuq_max(spool->reserved, page))),
			largest_size(spool));
	ret = goal < size ? -ENOSPC : 0;
	while (spool->reserved < goal && (!ret || ret == -EINTR)) {
		size_t start = spool->reserved / page * page;
		size_t length = npuq_min(goal - start, GROWTH_STEP);

		ret = -posix_fallocate(spool->fd, (off_t)start, (off_t)length);
		if (ret)
			continue;
		/* It saves a fault for each page, from Linux 5.14 on. */
		madvise((char *)spool->header + start, length, MADV_POPULATE_WRITE);
		spool->reserved = start + length;
	}
	if (size <= spool->reserved)
		return 0;
	npuq_folder_root_path(root);
	return npuq_fail(ret < 0 ? ret : -ENOSPC, "%s cannot spare %zu KiB", root,
			 DIV_ROUND_UP(size, 1024));
}

struct npuq_block *npuq_spool_add(struct npuq_spool *spool, struct npuq_block *previous,
				  void *start, size_t size)
{
	struct npuq_block *block = start;

	*block = (struct npuq_block){ previous->next, previous, size, .spool = spool };
	if (block->next)
		block->next->previous = block;
	/* Pairs with nothing: whoever reads it has seen the process die. */
	smp_store_release(&previous->next, block);
	return block;
}

void npuq_spool_remove(struct npuq_block *block)
{
	WRITE_ONCE(block->previous->next, block->next);
	if (block->next)
		block->next->previous = block->previous;
}

static void unlink_spool(const struct npuq_spool *spool)
{
	char folder[sizeof(spool->path)];

	if (spool->fd >= 0)
		unlinkat(spool->root, spool->path, 0);
	snprintf(folder, sizeof(folder), "%.*s", (int)strcspn(spool->path, "/"), spool->path);
	unlinkat(spool->root, folder, AT_REMOVEDIR);
}

void npuq_spool_destroy(struct npuq_spool *spool)
{
	struct npuq_spool_header *header = spool->header;
	size_t size = spool->size;

	unlink_spool(spool);
	npuq_spool_release(spool);
	if (header)
		munmap(header, size);
}

void npuq_spools_unlink(void)
{
	const struct npuq_spool *spool;

	lock();
	LIST_FOREACH(spool, &spools, link)
		if (spool->header && !spool->outlives_exit)
			unlink_spool(spool);
	unlock();
}

int npuq_block_create(size_t size, bool in_spool, struct npuq_block **out)
{
	struct npuq_spool *spool;
	void *memory;
	int ret;

	if (size > PTRDIFF_MAX)
		return npuq_fail_nomem();
	if (!in_spool) {
		ret = map(-1, size, &memory);
		if (!ret) {
			*out = memory;
			(*out)->size = size;
		}
		return ret;
	}
	ret = npuq_spool_create(sizeof(*spool->header) + size, &spool);
	if (ret)
		return ret;
	ret = npuq_spool_reserve(spool, spool->size);
	if (ret)
		npuq_spool_destroy(spool);
	else
		*out = npuq_spool_add(spool, &spool->header->first, spool->header + 1, size);
	return ret;
}

void npuq_block_destroy(struct npuq_block *block)
{
	if (block && block->spool)
		npuq_spool_destroy(block->spool);
	else if (block)
		munmap(block, block->size);
}

int64_t npuq_spool_leftover_size(int folder, const char *name)
{
	struct stat status;
	int64_t size = -1;
	int fd;

	lock();
	fd = openat(folder, name, O_RDONLY | OPEN_SPOOL);
	if (fd >= 0 && take_lock(fd, LOCK_SH, &status) && S_ISREG(status.st_mode))
		size = status.st_blocks * S_BLKSIZE;
	if (fd >= 0)
		close(fd);
	unlock();
	return size;
}

struct npuq_spool *npuq_spool_claim(int folder, const char *name)
{
	struct npuq_spool *spool;
	struct stat status;

	lock();
	spool = new_spool();
	if (spool)
		spool->fd = openat(folder, name, O_RDWR | OPEN_SPOOL);
	if (spool && (spool->fd < 0 || !take_lock(spool->fd, LOCK_EX, &status))) {
		close_spool(spool);
		spool = NULL;
	}
	unlock();
	return spool;
}

void npuq_spool_release(struct npuq_spool *spool)
{
	lock();
	close_spool(spool);
	unlock();
}
