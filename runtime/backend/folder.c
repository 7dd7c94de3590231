// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "backend/backend.h"
#include "backend/folder.h"
#include "common/error.h"
#include "core/heap.h"

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define FIFO_PREFIX "fifo"
#define FIFO_NAME_SIZE 16
/* A folder that loses no file for this long is no longer being deleted. */
#define DELETION_PAUSE_NS 200000000
/* In the workshop, the name of the group being made. Removed ones go by their inode numbers. */
#define UNFINISHED "group"

struct place {
	int root;
	bool per_user;
	const char *name;
	char path[PATH_MAX];
	char entry[NPUQ_GROUP_NAME_SIZE + 16];
	/* A private folder, where groups are made and taken apart out of sight. */
	char workshop[32];
};

static const char *fifo_name(char name[FIFO_NAME_SIZE], uint32_t fifo)
{
	snprintf(name, FIFO_NAME_SIZE, FIFO_PREFIX "%u", fifo);
	return name;
}

int npuq_folder_open_fifo(int folder, uint32_t fifo, int access)
{
	char name[FIFO_NAME_SIZE];
	int fd =
		openat(folder, fifo_name(name, fifo), access | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int npuq_fifo_ring(int fd)
{
	char old_rings[2 * PIPE_BUF];

	while (write(fd, "", 1) < 0)
		if (errno != EAGAIN ||
		    (read(fd, old_rings, sizeof(old_rings)) < 0 && errno != EAGAIN))
			return -errno;
	return 0;
}

struct contents {
	unsigned int fifos;
	bool memory;
	bool others;
};

static bool read_contents(int folder, struct contents *contents)
{
	struct dirent **entries = NULL;
	int count = scandirat(folder, ".", &entries, NULL, NULL);

	*contents = (struct contents){};
	for (int i = 0; i < count; free(entries[i++])) {
		const char *name = entries[i]->d_name;

		if (!strncmp(name, FIFO_PREFIX, strlen(FIFO_PREFIX)) &&
		    (entries[i]->d_type == DT_FIFO || entries[i]->d_type == DT_UNKNOWN))
			contents->fifos++;
		else if (!strcmp(name, NPUQ_MEMORY_FILE))
			contents->memory = true;
		else if (strcmp(name, ".") && strcmp(name, ".."))
			contents->others = true;
	}
	free(entries);
	return count >= 0;
}

/* There is no FIFO 0. */
static bool is_whole(const struct contents *contents)
{
	return contents->memory && contents->fifos >= NPUQ_FIFOS - 1;
}

bool npuq_folder_lacks_files(int folder)
{
	struct contents contents;

	return read_contents(folder, &contents) && !is_whole(&contents);
}

static bool is_ours(int fd)
{
	struct stat status;

	return !fstat(fd, &status) && status.st_uid == geteuid() && !(status.st_mode & 0022);
}

int npuq_folder_open_private(int parent, const char *name)
{
	int fd;

	do {
		if (mkdirat(parent, name, 0700) && errno != EEXIST)
			return npuq_fail_errno("cannot create %s: %m", name);
		fd = openat(parent, name, OPEN_FOLDER);
	} while (fd < 0 && errno == ENOENT);
	if (fd < 0)
		return npuq_fail_errno("cannot open %s: %m", name);
	if (is_ours(fd))
		return fd;
	close(fd);
	return npuq_fail(-EACCES, "%s is not this user's private folder; set NPUQ_DIR", name);
}

bool npuq_folder_root_path(char path[PATH_MAX])
{
	const char *chosen = secure_getenv("NPUQ_DIR");

	if (chosen && *chosen)
		snprintf(path, PATH_MAX, "%s", chosen);
	else
		snprintf(path, PATH_MAX, NPUQ_DEFAULT_ROOT "%u", geteuid());
	return chosen && *chosen;
}

int npuq_folder_open_root(char path[PATH_MAX])
{
	int ret;

	if (!npuq_folder_root_path(path))
		return npuq_folder_open_private(AT_FDCWD, path);
	ret = npuq_make_folders(path);
	if (ret)
		return npuq_fail_in(ret, "NPUQ_DIR");
	ret = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return ret < 0 ? npuq_fail_errno("NPUQ_DIR: %s: %m", path) : ret;
}

static void name_place(struct place *place, const char *name)
{
	place->name = name;
	place->per_user = !strcmp(name, NPUQ_DEFAULT_GROUP);
	snprintf(place->entry, sizeof(place->entry), place->per_user ? "%s@%u" : "%s", name,
		 geteuid());
	snprintf(place->workshop, sizeof(place->workshop), ".workshop@%u", geteuid());
}

static int find_place(struct place *place, const char *name)
{
	name_place(place, name);
	place->root = npuq_folder_open_root(place->path);
	return place->root < 0 ? place->root : 0;
}

/* The descriptor of the memory in @folder, or -1 unless that is a group's that we may join. */
static int open_memory(int folder, struct npuq_shm_geometry *geometry, struct stat *status)
{
	int fd;

	if (fstatat(folder, NPUQ_MEMORY_FILE, status, AT_SYMLINK_NOFOLLOW) ||
	    !S_ISREG(status->st_mode))
		return -1;
	fd = openat(folder, NPUQ_MEMORY_FILE, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || (pread(fd, geometry, sizeof(*geometry), 0) == sizeof(*geometry) &&
		       geometry->magic == NPUQ_LAYOUT_MAGIC))
		return fd;
	close(fd);
	return -1;
}

/* As above, and only if its layout is this library's. */
static int open_own_layout(int folder)
{
	struct npuq_shm_geometry geometry;
	struct stat status;
	int fd = open_memory(folder, &geometry, &status);

	if (fd < 0 || geometry.version == NPUQ_LAYOUT_VERSION)
		return fd;
	close(fd);
	return -1;
}

/* Whether the name is held only by what a deletion has left of a group. */
static bool is_wreck(const struct place *place)
{
	int folder = openat(place->root, place->entry, OPEN_FOLDER), memory;
	struct contents contents;
	bool wreck;

	if (folder < 0)
		return false;
	wreck = read_contents(folder, &contents) && !is_whole(&contents) && !contents.others;
	/* Another layout may have fewer FIFOs. */
	if (wreck && contents.memory) {
		memory = open_own_layout(folder);
		wreck = memory >= 0;
		if (wreck)
			close(memory);
	}
	close(folder);
	return wreck;
}

static void announce_removal(int folder)
{
	int fd = open_own_layout(folder);
	const __u32 removed = true;

	if (fd < 0)
		return;
	if (pwrite(fd, &removed, sizeof(removed), offsetof(struct npuq_shm_header, removed)) < 0)
		npuq_log(NPUQ_LOG_WARNING, "cannot mark a group as removed: %m");
	close(fd);
	for (uint32_t fifo = NPUQ_BELL_FIFO(0); fifo < NPUQ_FIFOS; fifo++) {
		fd = npuq_folder_open_fifo(folder, fifo, O_RDWR);
		if (fd < 0)
			continue;
		npuq_fifo_ring(fd);
		close(fd);
	}
}

/* The memory's name goes at once. Members open FIFOs as they need them, so those wait for them. */
static void take_apart(int workshop, const char *entry)
{
	int folder = openat(workshop, entry, OPEN_FOLDER);
	char name[FIFO_NAME_SIZE];

	if (folder < 0)
		return;
	announce_removal(folder);
	unlinkat(folder, NPUQ_MEMORY_FILE, 0);
	if (!flock(folder, LOCK_EX | LOCK_NB)) {
		for (uint32_t fifo = 0; fifo < NPUQ_FIFOS; fifo++)
			unlinkat(folder, fifo_name(name, fifo), 0);
		unlinkat(workshop, entry, AT_REMOVEDIR);
	}
	close(folder);
}

static void clear_workshop(int workshop)
{
	struct dirent **entries = NULL;

	for (int i = scandirat(workshop, ".", &entries, NULL, NULL); i-- > 0; free(entries[i]))
		if (entries[i]->d_name[0] != '.')
			take_apart(workshop, entries[i]->d_name);
	free(entries);
}

/* Has the workshop to ourselves, cleared of whatever a killed process left in it. */
static int enter_workshop(const struct place *place)
{
	for (;;) {
		int workshop = npuq_folder_open_private(place->root, place->workshop), ret = 0;
		struct stat ours, named;

		if (workshop < 0)
			return npuq_fail_in(workshop, place->path);
		if (TEMP_FAILURE_RETRY(flock(workshop, LOCK_EX)) || fstat(workshop, &ours))
			ret = npuq_fail_errno("cannot lock %s/%s: %m", place->path,
					      place->workshop);
		/* Whoever had it before removes it on the way out. */
		if (!ret && !fstatat(place->root, place->workshop, &named, AT_SYMLINK_NOFOLLOW) &&
		    named.st_ino == ours.st_ino) {
			clear_workshop(workshop);
			return workshop;
		}
		close(workshop);
		if (ret)
			return ret;
	}
}

static void leave_workshop(const struct place *place, int workshop)
{
	clear_workshop(workshop);
	unlinkat(place->root, place->workshop, AT_REMOVEDIR);
	close(workshop);
}

/*
 * A signal makes tmpfs undo the whole call, so under a timer only short ones ever finish. The first
 * asks for everything, so that a size that can never fit takes no memory.
 */
static int reserve(int fd, uint64_t size, uint32_t page_size)
{
	for (uint64_t done = 0, piece = size; done < size;) {
		int error = posix_fallocate(fd, done, piece);

		if (error && error != EINTR)
			return -error;
		done += error ? 0 : piece;
		piece = npuq_min(npuq_align(error ? piece / 4 + 1 : piece * 2, page_size),
				 size - done);
	}
	return 0;
}

/* Whether a file of @size bytes in @folder would take that much memory, and not fail at once. */
static bool would_take_memory(int folder, uint64_t size)
{
	struct statfs system;

	return !fstatfs(folder, &system) && system.f_type == TMPFS_MAGIC &&
	       (!system.f_blocks || size <= system.f_bavail * system.f_bsize);
}

static int make_memory(const struct place *place, int folder, mode_t mode,
		       const struct npuq_shm_geometry *geometry)
{
	int fd = openat(folder, NPUQ_MEMORY_FILE, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600), ret;
	uint64_t size = npuq_memory_file_size(geometry);
	struct npuq_shm_header *header;
	struct npuq_shm shm;

	if (fd < 0)
		return npuq_fail_errno("cannot create group '%s' in %s: %m", place->name,
				       place->path);
	ret = fchmod(fd, mode) ? -errno : reserve(fd, size, geometry->page_size);
	if (ret)
		npuq_set_error(
			ret,
			"cannot reserve %" PRIu64
			" MiB for group '%s' in %s: %m; lower --size, or set NPUQ_DIR to a larger place",
			DIV_ROUND_UP(size, 1 << 20), place->name, place->path);
	else
		ret = npuq_backend_map(fd, size, place->name, &header);
	close(fd);
	if (ret)
		return ret;
	npuq_shm_map(&shm, header, geometry);
	npuq_shm_format(&shm);
	munmap(header, size);
	return 0;
}

/* Returns as a system call does. Members may enter the folder, but not change what is in it. */
static int make_fifos(int folder, mode_t mode)
{
	char name[FIFO_NAME_SIZE];

	for (uint32_t fifo = 1; fifo < NPUQ_FIFOS; fifo++)
		if (mkfifoat(folder, fifo_name(name, fifo), 0600) ||
		    fchmodat(folder, name, mode, 0))
			return -1;
	return fchmod(folder, 0700 | (mode & 0060 ? 0050 : 0) | (mode & 0006 ? 0005 : 0));
}

static int make_group(const struct place *place, int workshop, mode_t mode,
		      const struct npuq_shm_geometry *geometry)
{
	int folder = npuq_folder_open_private(workshop, UNFINISHED), ret = 0;
	uint64_t size = npuq_memory_file_size(geometry);

	if (folder < 0)
		return npuq_fail_in(folder, place->path);
	if (would_take_memory(folder, size))
		ret = npuq_backend_check_memory(place->name, size);
	if (!ret)
		ret = make_memory(place, folder, mode, geometry);
	if (!ret &&
	    (make_fifos(folder, mode) || renameat(workshop, UNFINISHED, place->root, place->entry)))
		ret = errno == ENOTEMPTY || errno == EEXIST ?
			      npuq_backend_refused(-EEXIST, place->name) :
			      npuq_fail_errno("cannot create group '%s' in %s: %m", place->name,
					      place->path);
	if (!ret)
		return folder;
	close(folder);
	return ret;
}

/* $NPUQ_DIR may hold other things, which are not ours to remove. */
static int check_removable(const struct place *place, char *new_name, size_t size)
{
	char path[sizeof(place->entry) + FIFO_NAME_SIZE], name[FIFO_NAME_SIZE];
	struct stat status;

	if (fstatat(place->root, place->entry, &status, AT_SYMLINK_NOFOLLOW))
		return -errno;
	if (geteuid() && status.st_uid != geteuid())
		return -EPERM;
	snprintf(new_name, size, "%ju", (uintmax_t)status.st_ino);
	if (is_wreck(place))
		return 0;
	snprintf(path, sizeof(path), "%s/%s", place->entry, fifo_name(name, 1));
	if (!S_ISDIR(status.st_mode) || fstatat(place->root, path, &status, AT_SYMLINK_NOFOLLOW))
		return -ENOENT;
	return S_ISFIFO(status.st_mode) ? 0 : -ENOENT;
}

/* Moves the group into the workshop, to be taken apart. A bare errno. */
static int take_name_away(const struct place *place, int workshop)
{
	char new_name[24];
	int ret = check_removable(place, new_name, sizeof(new_name));

	if (!ret && renameat(place->root, place->entry, workshop, new_name))
		ret = -errno;
	return ret;
}

/* Whoever is still deleting it would fail, or go on to delete the new group. */
static int clear_wreck(const struct place *place, int workshop)
{
	struct stat before, after = {};
	int ret;

	do {
		struct timespec pause = npuq_timespec(DELETION_PAUSE_NS);

		before = after;
		if (before.st_ino)
			TEMP_FAILURE_RETRY(nanosleep(&pause, &pause));
		if (fstatat(place->root, place->entry, &after, AT_SYMLINK_NOFOLLOW))
			return 0;
	} while (memcmp(&before.st_ctim, &after.st_ctim, sizeof(after.st_ctim)));
	ret = is_wreck(place) ? take_name_away(place, workshop) : 0;
	if (ret && ret != -ENOENT)
		return npuq_fail(ret, "%s/%s has lost files and cannot be replaced: %m; delete it",
				 place->path, place->entry);
	clear_workshop(workshop);
	return 0;
}

static int create_group(const struct place *place, mode_t mode,
			const struct npuq_shm_geometry *geometry)
{
	int workshop = enter_workshop(place), ret;

	if (workshop < 0)
		return workshop;
	ret = is_wreck(place) ? clear_wreck(place, workshop) : 0;
	if (!ret && faccessat(place->root, place->entry, F_OK, AT_SYMLINK_NOFOLLOW))
		ret = make_group(place, workshop, mode, geometry);
	else if (!ret)
		ret = npuq_backend_refused(-EEXIST, place->name);
	leave_workshop(place, workshop);
	return ret;
}

static int open_group(const struct place *place)
{
	int folder;

	if (is_wreck(place))
		return npuq_backend_refused(-ENOENT, place->name);
	folder = openat(place->root, place->entry, OPEN_FOLDER);
	if (folder < 0)
		return npuq_backend_refused(-errno, place->name);
	if (!place->per_user || is_ours(folder))
		return folder;
	close(folder);
	return npuq_fail(-EACCES, "%s/%s belongs to another user", place->path, place->entry);
}

int npuq_folder_open(const struct npuq_ioc_group_open *request,
		     const struct npuq_shm_geometry *geometry)
{
	struct place place;
	int ret = find_place(&place, request->name);

	if (ret)
		return ret;
	do {
		ret = request->flags & NPUQ_OPEN_NEW ? -ENOENT : open_group(&place);
		if (ret == -ENOENT && !(request->flags & NPUQ_OPEN_EXISTING))
			ret = create_group(&place, request->mode, geometry);
	} while (ret == -EEXIST && !(request->flags & NPUQ_OPEN_NEW));
	close(place.root);
	return ret;
}

int npuq_folder_remove(const char *name)
{
	struct place place;
	int workshop, ret = find_place(&place, name);

	if (ret)
		return ret;
	workshop = enter_workshop(&place);
	if (workshop < 0) {
		ret = workshop;
		goto close_root;
	}
	ret = take_name_away(&place, workshop);
	if (ret)
		npuq_backend_refused(ret, name);
	leave_workshop(&place, workshop);
close_root:
	close(place.root);
	return ret;
}

/* Whether @entry is a group that we may join. */
static bool look_at(int root, const char *entry, struct npuq_shm_geometry *geometry,
		    struct stat *status)
{
	int folder = openat(root, entry, OPEN_FOLDER), memory;

	if (folder < 0)
		return false;
	memory = open_memory(folder, geometry, status);
	close(folder);
	if (memory >= 0)
		close(memory);
	return memory >= 0;
}

bool npuq_folder_has(const char *name)
{
	struct npuq_shm_geometry geometry;
	struct place place;
	struct stat status;
	bool chosen = npuq_folder_root_path(place.path), has;

	name_place(&place, name);
	place.root = open(place.path, chosen ? O_PATH | O_DIRECTORY | O_CLOEXEC : OPEN_FOLDER);
	if (place.root < 0)
		return false;
	has = (chosen || is_ours(place.root)) &&
	      look_at(place.root, place.entry, &geometry, &status) && !is_wreck(&place);
	close(place.root);
	return has;
}

/* @own_default is the place of this user's default group. */
static int list_entry(const struct place *own_default, const char *entry,
		      struct npuq_group_entry **list)
{
	const char *name = strcmp(entry, own_default->entry) ? entry : own_default->name;
	struct npuq_shm_geometry geometry;
	struct npuq_group_entry found;
	struct stat status;

	if (npuq_shm_check_group_name(name) ||
	    !look_at(own_default->root, entry, &geometry, &status))
		return 0;
	found = (struct npuq_group_entry){ .size = geometry.size,
					   .total_size = status.st_size,
					   .uid = status.st_uid,
					   .gid = status.st_gid,
					   .mode = status.st_mode & 0777,
					   .backend = NPUQ_EMBEDDED_NAME };
	memcpy(found.name, name, strlen(name));
	return npuq_backend_add_entry(list, &found);
}

int npuq_folder_list(struct npuq_group_entry **list)
{
	struct dirent **entries = NULL;
	struct place place;
	int count, ret = find_place(&place, NPUQ_DEFAULT_GROUP);

	if (ret)
		return ret;
	count = scandirat(place.root, ".", &entries, NULL, NULL);
	if (count < 0)
		ret = npuq_fail_errno("cannot list the groups in %s: %m", place.path);
	for (int i = 0; i < count; free(entries[i++]))
		if (!ret)
			ret = list_entry(&place, entries[i]->d_name, list);
	free(entries);
	close(place.root);
	return ret;
}

void npuq_folder_sweep(void)
{
	struct place place;
	int workshop;

	if (find_place(&place, ""))
		return;
	workshop = enter_workshop(&place);
	if (workshop >= 0)
		leave_workshop(&place, workshop);
	close(place.root);
}
