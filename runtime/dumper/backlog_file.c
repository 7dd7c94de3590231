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
#include "dumper/backlog_file.h"

/* A signal undoes a tmpfs's whole fallocate(), so each must be short. */
#define GROWTH_STEP ((size_t)256 << 10)
#define OPEN_FILE (O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

/*
 * Held while a backlog file is open but not listed: a child that kept it would hide its parent's
 * death.
 */
static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, npuq_backlog_file) files;

static void lock(void)
{
	pthread_mutex_lock(&fork_lock);
}

static void unlock(void)
{
	pthread_mutex_unlock(&fork_lock);
}

/* Under the lock, as is the next. */
static void close_file(struct npuq_backlog_file *file)
{
	LIST_REMOVE(file, link);
	if (file->fd >= 0)
		close(file->fd);
	if (file->root >= 0)
		close(file->root);
	free(file);
}

static struct npuq_backlog_file *new_file(void)
{
	struct npuq_backlog_file *file = malloc(sizeof(*file));

	if (file) {
		*file = (struct npuq_backlog_file){ .fd = -1, .root = -1 };
		LIST_INSERT_HEAD(&files, file, link);
	}
	return file;
}

static void leave_to_parent(void)
{
	for (struct npuq_backlog_file *next, *file = LIST_FIRST(&files); file; file = next) {
		next = LIST_NEXT(file, link);
		close_file(file);
	}
	unlock();
}

/* Runs before the counters', so that fork takes this lock last. */
static __attribute__((constructor(199))) void watch_forks(void)
{
	pthread_atfork(lock, unlock, leave_to_parent);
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

/*
 * Fails with -EAGAIN if somebody tidied away the empty folder, or the file that was not yet locked.
 */
static int create_file(struct npuq_backlog_file *file)
{
	int length = snprintf(file->path, sizeof(file->path), NPUQ_BACKLOG_FOLDER "%u", geteuid());
	int folder = npuq_folder_open_private(file->root, file->path), ret = 0;
	const char *name = file->path + length + 1;
	uint64_t unique = npuq_wall_time();
	struct stat status;

	if (folder < 0)
		return folder;
	if (getrandom(&unique, sizeof(unique), GRND_NONBLOCK) < 0)
		unique += getpid();
	snprintf(file->path + length, sizeof(file->path) - length,
		 "/" NPUQ_BACKLOG_FILE "%016" PRIx64, unique);
	file->fd = openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (file->fd < 0) {
		ret = errno == ENOENT ? -EAGAIN : npuq_fail_errno("%s: %m", file->path);
	} else if (!take_lock(file->fd, LOCK_EX, &status)) {
		ret = npuq_fail(-EAGAIN, "cannot lock %s", file->path);
		unlinkat(folder, name, 0);
		close(file->fd);
		file->fd = -1;
	}
	close(folder);
	return ret;
}

static int open_file(struct npuq_backlog_file *file, size_t size)
{
	char root[PATH_MAX];
	int ret, tries = 8;
	void *memory;

	file->root = npuq_folder_open_root(root);
	if (file->root < 0)
		return file->root;
	do
		ret = create_file(file);
	while (ret == -EAGAIN && --tries);
	if (ret)
		return npuq_fail_in(ret, root);
	ret = map(file->fd, size, &memory);
	if (!ret) {
		file->header = memory;
		file->size = size;
	}
	return ret;
}

int npuq_backlog_file_create(size_t size, struct npuq_backlog_file **out)
{
	struct npuq_backlog_file *file;
	int ret;

	lock();
	file = new_file();
	ret = file ? open_file(file, size) : npuq_fail_nomem();
	unlock();
	if (!ret)
		ret = npuq_backlog_file_reserve(file, sizeof(*file->header));
	if (ret) {
		if (file)
			npuq_backlog_file_destroy(file);
		return ret;
	}
	file->header->base = (uintptr_t)file->header;
	file->header->pid = getpid();
	file->header->first.size =
		sizeof(*file->header) - offsetof(struct npuq_backlog_file_header, first);
	/* Pairs with nothing: whoever reads it has seen the process die. */
	smp_store_release(&file->header->format, NPUQ_BACKLOG_FORMAT);
	*out = file;
	return 0;
}

/*
 * Groups and other programs need the file system too, so as much stays free as a backlog file
 * takes.
 */
static uint64_t largest_size(const struct npuq_backlog_file *file)
{
	uint64_t largest = file->size;
	struct statvfs system;
	struct rlimit limit;

	if (!fstatvfs(file->fd, &system) && system.f_blocks)
		largest =
			npuq_min(largest, (system.f_bavail * system.f_frsize + file->reserved) / 2);
	/* To go beyond it raises SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit))
		largest = npuq_min(largest, limit.rlim_cur);
	return largest;
}

int npuq_backlog_file_reserve(struct npuq_backlog_file *file, size_t size)
{
	size_t page = getpagesize(), goal;
	char root[PATH_MAX];
	int ret;

	if (likely(size <= file->reserved))
		return 0;
	goal = npuq_min(ALIGN(size, npuq_min(GROWTH_STEP, npuq_max(file->reserved, page))),
			largest_size(file));
	ret = goal < size ? -ENOSPC : 0;
	while (file->reserved < goal && (!ret || ret == -EINTR)) {
		size_t start = file->reserved / page * page;
		size_t length = npuq_min(goal - start, GROWTH_STEP);

		ret = -posix_fallocate(file->fd, (off_t)start, (off_t)length);
		if (ret)
			continue;
		/* It saves a fault for each page, from Linux 5.14 on. */
		madvise((char *)file->header + start, length, MADV_POPULATE_WRITE);
		file->reserved = start + length;
	}
	if (size <= file->reserved)
		return 0;
	npuq_folder_root_path(root);
	return npuq_fail(ret < 0 ? ret : -ENOSPC, "%s cannot spare %zu KiB", root,
			 DIV_ROUND_UP(size, 1024));
}

struct npuq_block *npuq_backlog_file_add(struct npuq_backlog_file *file,
					 struct npuq_block *previous, void *start, size_t size)
{
	struct npuq_block *block = start;

	*block = (struct npuq_block){ previous->next, previous, size, .file = file };
	if (block->next)
		block->next->previous = block;
	/* Pairs with nothing: whoever reads it has seen the process die. */
	smp_store_release(&previous->next, block);
	return block;
}

void npuq_backlog_file_remove(struct npuq_block *block)
{
	WRITE_ONCE(block->previous->next, block->next);
	if (block->next)
		block->next->previous = block->previous;
}

static void unlink_file(const struct npuq_backlog_file *file)
{
	char folder[sizeof(file->path)];

	if (file->fd >= 0)
		unlinkat(file->root, file->path, 0);
	snprintf(folder, sizeof(folder), "%.*s", (int)strcspn(file->path, "/"), file->path);
	unlinkat(file->root, folder, AT_REMOVEDIR);
}

void npuq_backlog_file_destroy(struct npuq_backlog_file *file)
{
	struct npuq_backlog_file_header *header = file->header;
	size_t size = file->size;

	unlink_file(file);
	npuq_backlog_file_release(file);
	if (header)
		munmap(header, size);
}

void npuq_backlog_files_unlink(void)
{
	const struct npuq_backlog_file *file;

	lock();
	LIST_FOREACH(file, &files, link)
		if (file->header && !file->outlives_exit)
			unlink_file(file);
	unlock();
}

int npuq_block_create(size_t size, bool in_file, struct npuq_block **out)
{
	struct npuq_backlog_file *file;
	void *memory;
	int ret;

	if (size > PTRDIFF_MAX)
		return npuq_fail_nomem();
	if (!in_file) {
		ret = map(-1, size, &memory);
		if (!ret) {
			*out = memory;
			(*out)->size = size;
		}
		return ret;
	}
	ret = npuq_backlog_file_create(sizeof(*file->header) + size, &file);
	if (ret)
		return ret;
	ret = npuq_backlog_file_reserve(file, file->size);
	if (ret)
		npuq_backlog_file_destroy(file);
	else
		*out = npuq_backlog_file_add(file, &file->header->first, file->header + 1, size);
	return ret;
}

void npuq_block_destroy(struct npuq_block *block)
{
	if (block && block->file)
		npuq_backlog_file_destroy(block->file);
	else if (block)
		munmap(block, block->size);
}

int64_t npuq_backlog_file_leftover_size(int folder, const char *name)
{
	struct stat status;
	int64_t size = -1;
	int fd;

	lock();
	fd = openat(folder, name, O_RDONLY | OPEN_FILE);
	if (fd >= 0 && take_lock(fd, LOCK_SH, &status) && S_ISREG(status.st_mode))
		size = status.st_blocks * S_BLKSIZE;
	if (fd >= 0)
		close(fd);
	unlock();
	return size;
}

struct npuq_backlog_file *npuq_backlog_file_claim(int folder, const char *name)
{
	struct npuq_backlog_file *file;
	struct stat status;

	lock();
	file = new_file();
	if (file)
		file->fd = openat(folder, name, O_RDWR | OPEN_FILE);
	if (file && (file->fd < 0 || !take_lock(file->fd, LOCK_EX, &status))) {
		close_file(file);
		file = NULL;
	}
	unlock();
	return file;
}

void npuq_backlog_file_release(struct npuq_backlog_file *file)
{
	lock();
	close_file(file);
	unlock();
}
