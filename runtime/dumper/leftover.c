// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dumper/counters.h"
#include "dumper/job_write.h"
#include "dumper/leftover.h"
#include "dumper/losses.h"

struct leftover {
	struct npuq_backlog_file_header header;
	const struct npuq_finisher *finisher;
	int fd;
	/* The size of the file. */
	uint64_t size;
	size_t written;
	/* Where the last block went, and how much of that stands for the dump_path. */
	char folder[PATH_MAX];
	size_t path_length;
	int error;
};

static bool read_at(int fd, void *to, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(
			pread(fd, (char *)to + done, size - done, (off_t)(offset + done)));

		if (got <= 0)
			return false;
		done += got;
	}
	return true;
}

/* It may be another container's, or a service's sandbox may hide it or make it read-only. */
static bool is_in_reach(const char *dump_path)
{
	return !access(dump_path, W_OK) || (errno != EROFS && !access(dump_path, F_OK));
}

/* This and the next three return a bare -EBADMSG for what is damaged. */
static int choose_folder(struct leftover *leftover, const char *folder, size_t path_length)
{
	const char *path = leftover->finisher->elsewhere;
	char dump_path[PATH_MAX];

	if (*folder != '/' || strlen(folder) >= PATH_MAX || path_length > strlen(folder))
		return -EBADMSG;
	snprintf(dump_path, sizeof(dump_path), "%.*s", (int)path_length, folder);
	if (is_in_reach(dump_path))
		path = dump_path;
	if (!path)
		return npuq_fail(-ENOENT, "%s is missing or read-only here", dump_path);
	leftover->path_length = strlen(path);
	if (snprintf(leftover->folder, PATH_MAX, "%s%s", path, folder + path_length) >= PATH_MAX)
		return npuq_fail(-ENAMETOOLONG, "%.64s...: %m", path);
	return 0;
}

static int write_job(struct leftover *leftover, struct npuq_job *job, size_t size, uint64_t offset)
{
	int ret;

	if (!npuq_job_relocate(job, size, leftover->header.base + offset))
		return -EBADMSG;
	ret = choose_folder(leftover, job->place.folder, job->path_length);
	job->place.folder = leftover->folder;
	if (!ret)
		ret = npuq_job_write_again(job);
	leftover->written += !ret;
	if (!ret || !leftover->finisher->losses)
		return ret;
	npuq_count_loss(leftover->finisher->losses, NPUQ_LOST_FAILED, job->place.step, ret);
	return 0;
}

static int write_losses(struct leftover *leftover, struct npuq_losses *losses, size_t size)
{
	int ret;

	if (size != sizeof(*losses) || !memchr(losses->root, 0, sizeof(losses->root)))
		return -EBADMSG;
	ret = choose_folder(leftover, losses->root, losses->path_length);
	return ret ? ret :
		     npuq_losses_write(&losses->counts, leftover->folder, leftover->header.pid);
}

static int write_block(struct leftover *leftover, const struct npuq_block *block, uint64_t offset)
{
	const uint32_t nothing = NPUQ_BLOCK_NOTHING;
	void *copy = malloc(block->size);
	int ret = -EBADMSG;

	if (!copy)
		return npuq_fail_nomem();
	if (read_at(leftover->fd, copy, block->size, offset)) {
		if (block->content == NPUQ_BLOCK_JOB)
			ret = write_job(leftover, copy, block->size, offset);
		else if (block->content == NPUQ_BLOCK_LOSSES)
			ret = write_losses(leftover, copy, block->size);
	}
	free(copy);
	if (!ret && pwrite(leftover->fd, &nothing, sizeof(nothing),
			   (off_t)(offset + offsetof(struct npuq_block, content))) < 0)
		ret = npuq_fail_errno("cannot mark a dump as written: %m");
	return ret;
}

/* Returns false if any part is damaged. */
static bool write_blocks(struct leftover *leftover)
{
	struct npuq_block block = leftover->header.first;
	uint64_t end = sizeof(leftover->header);
	bool whole = true;

	while (block.next) {
		uint64_t offset = (uintptr_t)block.next - leftover->header.base;
		int ret;

		if (offset < end || offset > leftover->size ||
		    !read_at(leftover->fd, &block, sizeof(block), offset) ||
		    block.size < sizeof(block) || block.size > leftover->size - offset)
			return false;
		end = offset + block.size;
		ret = block.content ? write_block(leftover, &block, offset) : 0;
		whole &= ret != -EBADMSG;
		if (!ret || ret == -EBADMSG || leftover->error)
			continue;
		leftover->error = ret;
		npuq_log(NPUQ_LOG_WARNING, "%s; the dumps that pid %u left stay pending",
			 npuq_last_error(), leftover->header.pid);
	}
	return whole;
}

static int write_file(const struct npuq_finisher *finisher, int fd, const char *name)
{
	struct leftover leftover = { .finisher = finisher, .fd = fd };
	struct stat status;

	/* Its owner was killed while making it. */
	if (fstat(fd, &status) || !read_at(fd, &leftover.header, sizeof(leftover.header), 0) ||
	    !leftover.header.format)
		return 0;
	if (leftover.header.format != NPUQ_BACKLOG_FORMAT) {
		npuq_log(NPUQ_LOG_WARNING, "the dumps in %s are left for the npuq that made them",
			 name);
		return -EPROTO;
	}
	leftover.size = status.st_size;
	if (!write_blocks(&leftover))
		npuq_log(NPUQ_LOG_WARNING, "some dumps that pid %u left are damaged, and lost",
			 leftover.header.pid);
	if (leftover.written)
		npuq_log(NPUQ_LOG_INFO, "wrote %zu dump%s that pid %u left, under %.*s",
			 leftover.written, leftover.written == 1 ? "" : "s", leftover.header.pid,
			 (int)leftover.path_length, leftover.folder);
	return leftover.error;
}

int npuq_leftover_finish(const struct npuq_finisher *finisher, int folder, const char *name)
{
	struct npuq_backlog_file *file = npuq_backlog_file_claim(folder, name);
	int ret;

	if (!file)
		return 0;
	ret = write_file(finisher, file->fd, name);
	if (!ret)
		unlinkat(folder, name, 0);
	npuq_backlog_file_release(file);
	return ret;
}
