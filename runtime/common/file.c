// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <linux/magic.h>

#include "common/error.h"
#include "common/file.h"

#define OWN_FDS "/proc/thread-self/fd"
#define LONG_WRITE (256 << 10)
#define HIDDEN_NAME_SIZE 32
#define FNV_PRIME 0x100000001b3

struct npuq_file {
	int folder;
	int fd;
	int error;
	uint32_t flags;
	struct npuq_file_attempt attempt;
	/* Empty for a file that has no name at all, and once it has its own. */
	char hidden_name[HIDDEN_NAME_SIZE];
	const char *name;
	char path[];
};

int npuq_file_map(const char *path, struct npuq_bytes *out)
{
	static const uint8_t nothing[1];
	const void *data = nothing;
	struct stat status;
	int fd, ret = 0;

	/* Opening a FIFO would otherwise wait for its writer. */
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return npuq_fail_errno("%s: %m", path);
	if (fstat(fd, &status))
		ret = npuq_fail_errno("%s: %m", path);
	else if (!S_ISREG(status.st_mode))
		ret = npuq_fail(-EINVAL, "%s: not a regular file", path);
	else if (status.st_size)
		data = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (data == MAP_FAILED)
		ret = npuq_fail_errno("%s: cannot map: %m", path);
	close(fd);
	if (!ret)
		*out = (struct npuq_bytes){ data, status.st_size };
	return ret;
}

void npuq_file_unmap(struct npuq_bytes *bytes)
{
	if (bytes->size)
		munmap((void *)bytes->data, bytes->size);
	*bytes = (struct npuq_bytes){};
}

int npuq_make_folders(const char *path)
{
	char prefix[PATH_MAX];
	size_t length = strlen(path);
	struct stat status;

	if (length >= sizeof(prefix))
		return npuq_fail(-ENAMETOOLONG, "%.64s...: %m", path);
	for (size_t end = 1; end <= length; end++) {
		if (path[end] != '/' && path[end])
			continue;
		memcpy(prefix, path, end);
		prefix[end] = '\0';
		if (mkdir(prefix, 0700) && errno != EEXIST)
			return npuq_fail_errno("cannot create the folder %s: %m", prefix);
	}
	if (stat(path, &status))
		return npuq_fail_errno("'%s': %m", path);
	return S_ISDIR(status.st_mode) ? 0 : npuq_fail(-ENOTDIR, "%s: %m", path);
}

bool npuq_is_unsupported(int error)
{
	return error == EINVAL || error == ENOSYS || error == EOPNOTSUPP || error == EPERM ||
	       error == ENOLCK;
}

static const char *hide(char name[HIDDEN_NAME_SIZE], uint64_t id)
{
	snprintf(name, HIDDEN_NAME_SIZE, ".npuq-%016" PRIx64, id);
	return name;
}

static mode_t mode_of(const struct npuq_file *file)
{
	return file->flags & NPUQ_FILE_PRIVATE ? 0600 : 0666;
}

static int open_folder_of(const struct npuq_file *file)
{
	char folder[PATH_MAX];

	snprintf(folder, sizeof(folder), "%.*s.", (int)(file->name - file->path), file->path);
	return open(folder, O_CLOEXEC | (file->flags & NPUQ_FILE_SYNC ? O_DIRECTORY : O_PATH));
}

/*
 * A file without a name is quicker to create, and leaves nothing behind if the process is killed. It
 * cannot replace another, not every file system has it, and naming it takes /proc.
 */
static int open_nameless(const struct npuq_file *file)
{
	static atomic_bool has_proc;

	if (file->flags & (NPUQ_FILE_REPLACE | NPUQ_FILE_SYNC))
		return -1;
	if (!has_proc)
		has_proc = !access(OWN_FDS, X_OK);
	if (!has_proc)
		return -1;
	return openat(file->folder, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, mode_of(file));
}

static int open_hidden(struct npuq_file *file)
{
	uint64_t id = file->attempt.id;

	if (!id && getrandom(&id, sizeof(id), 0) < 0)
		return -1;
	return openat(file->folder, hide(file->hidden_name, id),
		      O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode_of(file));
}

int npuq_file_begin(const char *path, uint32_t flags, const struct npuq_file_attempt *attempt,
		    struct npuq_file **out)
{
	size_t length = strlen(path);
	char hidden[HIDDEN_NAME_SIZE];
	struct npuq_file *file;
	int ret;

	if (flags & ~(NPUQ_FILE_REPLACE | NPUQ_FILE_SYNC | NPUQ_FILE_PRIVATE))
		return npuq_fail(-EINVAL, "%s: the flags %#x are not all NPUQ_FILE_ flags", path,
				 flags);
	if (length >= PATH_MAX - 1)
		return npuq_fail(-ENAMETOOLONG, "%.64s...: %m", path);
	file = calloc(1, sizeof(*file) + length + 1);
	if (!file)
		return npuq_fail_nomem();
	memcpy(file->path, path, length + 1);
	file->name = basename(file->path);
	file->flags = flags;
	if (attempt)
		file->attempt = *attempt;

	file->folder = open_folder_of(file);
	if (file->folder < 0) {
		ret = npuq_fail_errno("cannot create %s: %m", path);
		goto free_file;
	}
	if (file->attempt.repeated)
		unlinkat(file->folder, hide(hidden, file->attempt.id), 0);
	file->fd = open_nameless(file);
	if (file->fd < 0)
		file->fd = open_hidden(file);
	if (file->fd < 0) {
		ret = npuq_fail_errno("cannot create %s: %m", path);
		goto close_folder;
	}
	*out = file;
	return 0;

close_folder:
	close(file->folder);
free_file:
	free(file);
	return ret;
}

int npuq_file_create(const char *path, uint32_t flags, struct npuq_file **out)
{
	return npuq_file_begin(path, flags, NULL, out);
}

/*
 * ext4 would otherwise book the blocks one at a time, which is a quarter of the work. Others gain
 * nothing, or stop compressing. Nor does a file that replaces another get it: ext4 writes that out
 * early, to survive a power cut, only while its blocks are still to be placed.
 */
static void allocate_ahead(const struct npuq_file *file, size_t size)
{
	struct statfs system;

	if (size >= LONG_WRITE && !(file->flags & NPUQ_FILE_REPLACE) &&
	    !fstatfs(file->fd, &system) && system.f_type == EXT4_SUPER_MAGIC)
		fallocate(file->fd, FALLOC_FL_KEEP_SIZE, lseek(file->fd, 0, SEEK_CUR), (off_t)size);
}

int npuq_file_write(struct npuq_file *file, const void *data, size_t size)
{
	const char *next = data;

	allocate_ahead(file, size);
	while (size && !file->error) {
		ssize_t written = write(file->fd, next, size);

		if (written >= 0) {
			next += written;
			size -= written;
		} else if (errno != EINTR) {
			file->error = -errno;
		}
	}
	return file->error ? npuq_fail(file->error, "cannot write %s: %m", file->path) : 0;
}

int npuq_file_fd(const struct npuq_file *file)
{
	return file->fd;
}

static void end_writing(struct npuq_file *file)
{
	if (!file->error && (file->flags & NPUQ_FILE_SYNC) && fsync(file->fd))
		file->error = -errno;
	if (close(file->fd) && !file->error)
		file->error = -errno;
	file->fd = -1;
}

static const char *lock_name(char lock[HIDDEN_NAME_SIZE], const char *name)
{
	uint64_t hash = 0;

	while (*name)
		hash = (hash ^ (unsigned char)*name++) * FNV_PRIME;
	return hide(lock, hash);
}

/*
 * For a file system whose only way to name a file replaces any other. Those who want one name take
 * a lock for it, which a killed holder gives up. Returns 0 or a bare errno, as do the next three.
 */
static int rename_if_free(const struct npuq_file *file, const char *name)
{
	char lock[HIDDEN_NAME_SIZE];
	int fd = openat(file->folder, lock_name(lock, name),
			O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, mode_of(file));
	struct stat status;
	int ret = 0;

	if (fd < 0)
		return -errno;
	if (flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
		close(fd);
		return -EEXIST;
	}
	if (!fstatat(file->folder, name, &status, AT_SYMLINK_NOFOLLOW))
		ret = -EEXIST;
	else if (errno != ENOENT || renameat(file->folder, file->hidden_name, file->folder, name))
		ret = -errno;
	/* From here on the name itself keeps others out. */
	close(fd);
	unlinkat(file->folder, lock, 0);
	return ret;
}

/* NFS has links but no RENAME_NOREPLACE, FAT has the reverse, and many FUSE mounts have neither. */
static int name_hidden(struct npuq_file *file, const char *name)
{
	const char *hidden = file->hidden_name;
	int folder = file->folder, ret;

	if (file->flags & NPUQ_FILE_REPLACE)
		ret = renameat(folder, hidden, folder, name) ? -errno : 0;
	else if (!renameat2(folder, hidden, folder, name, RENAME_NOREPLACE))
		ret = 0;
	else if (!npuq_is_unsupported(errno))
		ret = -errno;
	else if (!linkat(folder, hidden, folder, name, 0))
		return 0;
	else
		ret = npuq_is_unsupported(errno) ? rename_if_free(file, name) : -errno;
	if (!ret)
		file->hidden_name[0] = '\0';
	return ret;
}

static int name_nameless(const struct npuq_file *file, const char *name)
{
	char self[sizeof(OWN_FDS) + 16];

	/* The quicker way takes a capability before Linux 6.10. */
	if (!linkat(file->fd, "", file->folder, name, AT_EMPTY_PATH))
		return 0;
	snprintf(self, sizeof(self), OWN_FDS "/%d", file->fd);
	return linkat(AT_FDCWD, self, file->folder, name, AT_SYMLINK_FOLLOW) ? -errno : 0;
}

/* For a file system that makes a file without a name, and then cannot give it one. */
static int copy_to_hidden(struct npuq_file *file)
{
	int hidden = open_hidden(file), ret;
	off_t offset = 0;
	ssize_t copied;

	if (hidden < 0)
		return -errno;
	do
		copied = TEMP_FAILURE_RETRY(sendfile(hidden, file->fd, &offset, 1 << 30));
	while (copied > 0);
	ret = copied ? -errno : 0;
	close(file->fd);
	file->fd = hidden;
	return ret;
}

static int give_name(struct npuq_file *file, const char *name)
{
	if (!file->error && !file->hidden_name[0]) {
		int ret = name_nameless(file, name);

		if (!npuq_is_unsupported(-ret))
			return ret;
		file->error = copy_to_hidden(file);
	}
	if (file->fd >= 0)
		end_writing(file);
	return file->error ? file->error : name_hidden(file, name);
}

static bool has_same_bytes(const struct npuq_file *file, const char *name)
{
	int folder_length = (int)(file->name - file->path);
	struct npuq_bytes ours = {}, theirs = {};
	char path[PATH_MAX];
	bool same;

	if (file->hidden_name[0])
		snprintf(path, sizeof(path), "%.*s%s", folder_length, file->path,
			 file->hidden_name);
	else
		snprintf(path, sizeof(path), OWN_FDS "/%d", file->fd);
	npuq_file_map(path, &ours);
	snprintf(path, sizeof(path), "%.*s%s", folder_length, file->path, name);
	npuq_file_map(path, &theirs);
	same = ours.data && theirs.data && ours.size == theirs.size &&
	       !memcmp(ours.data, theirs.data, ours.size);
	npuq_file_unmap(&theirs);
	npuq_file_unmap(&ours);
	return same;
}

int npuq_file_publish(struct npuq_file *file, const char *name)
{
	char lock[HIDDEN_NAME_SIZE];
	int ret = give_name(file, name);

	if (ret == -EEXIST && file->attempt.repeated && has_same_bytes(file, name)) {
		unlinkat(file->folder, lock_name(lock, name), 0);
		ret = 0;
	}
	if (!ret && (file->flags & NPUQ_FILE_SYNC) && fsync(file->folder) &&
	    !npuq_is_unsupported(errno))
		ret = -errno;
	if (ret)
		npuq_set_error(ret, "cannot write %.*s%s: %m", (int)(file->name - file->path),
			       file->path, name);
	return ret;
}

int npuq_file_commit(struct npuq_file *file)
{
	int ret = npuq_file_publish(file, file->name);

	npuq_file_discard(file);
	return ret;
}

void npuq_file_discard(struct npuq_file *file)
{
	if (!file)
		return;
	if (file->fd >= 0)
		close(file->fd);
	if (file->hidden_name[0])
		unlinkat(file->folder, file->hidden_name, 0);
	close(file->folder);
	free(file);
}

int npuq_file_save(const char *path, uint32_t flags, const void *data, size_t size)
{
	struct npuq_file *file;
	int ret;

	ret = npuq_file_create(path, flags, &file);
	if (ret)
		return ret;
	npuq_file_write(file, data, size);
	return npuq_file_commit(file);
}
