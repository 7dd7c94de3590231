// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/error.h"
#include "dump/mapping.h"

/* The format has no quoting, so a name must not start another cell, nor a formula. */
static void keep_in_one_cell(char *name)
{
	if (strchr("=+-@", *name))
		*name = '_';
	while ((name = strpbrk(name, ",\"")))
		*name = '_';
}

/* Returns as a system call does. Half a line would spoil the next one, so it is taken back. */
static int append_line(int fd, const char *line, ssize_t length)
{
	ssize_t written;
	off_t end;

	if (TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)))
		return -1;
	end = lseek(fd, 0, SEEK_END);
	written = write(fd, line, length);
	if (written >= 0 && written < length && !ftruncate(fd, end))
		errno = ENOSPC;
	/* Closing would not unlock while a child forked meanwhile holds the file. */
	flock(fd, LOCK_UN);
	return written == length ? 0 : -1;
}

int npuq_mapping_add(const char *folder, const char *short_name, const char *long_name,
		     enum npuq_file_flags flags)
{
	char path[PATH_MAX], *line;
	int fd, length, ret = 0;

	if (snprintf(path, sizeof(path), "%s/" NPUQ_MAPPING_NAME, folder) >= PATH_MAX)
		return npuq_fail(-ENAMETOOLONG, "%.64s...: %m", folder);
	length = asprintf(&line, "%s,%s\n", short_name, long_name);
	if (length < 0)
		return npuq_fail_nomem();
	keep_in_one_cell(line + strlen(short_name) + 1);
	fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	if (fd < 0 || append_line(fd, line, length) || ((flags & NPUQ_FILE_SYNC) && fsync(fd)))
		ret = npuq_fail_errno("cannot write %s: %m", path);
	if (fd >= 0)
		close(fd);
	free(line);
	return ret;
}
