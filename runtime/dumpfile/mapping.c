// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/error.h"
#include "common/file.h"
#include "common/text.h"
#include "dumpfile/mapping.h"
#include "dumpfile/names.h"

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

	if (TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) && !npuq_is_unsupported(errno))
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
		     uint32_t flags)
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

/* What a spreadsheet or an editor may leave around a cell. */
#define SEPARATORS ",;\t"
#define CLUTTER SEPARATORS " \"\r"
/* A 64-bit hash is shorter about once in a billion names. */
#define MIN_HASH_DIGITS 11

static char *trim(char *cell)
{
	size_t length;

	cell += strspn(cell, CLUTTER);
	for (length = strlen(cell); length && strchr(CLUTTER, cell[length - 1]);)
		cell[--length] = '\0';
	return cell;
}

static int by_short_name(const void *a, const void *b)
{
	const struct npuq_mapping_line *left = a, *right = b;

	return strcmp(left->short_name, right->short_name);
}

static int split_lines(struct npuq_mapping *mapping)
{
	char *rest = mapping->text, *line;

	while ((line = strsep(&rest, "\r\n"))) {
		char *long_name = trim(line), *short_name = strsep(&long_name, SEPARATORS);

		if (!long_name)
			continue;
		if (array_reserve(&mapping->lines, 1))
			return -ENOMEM;
		mapping->lines.items[mapping->lines.count++] =
			(struct npuq_mapping_line){ trim(short_name), trim(long_name) };
	}
	array_sort(&mapping->lines, by_short_name);
	return 0;
}

static int load(struct npuq_mapping *mapping)
{
	struct npuq_bytes file;
	struct npuq_text text;
	char path[PATH_MAX];
	int ret;

	mapping->loaded = true;
	snprintf(path, sizeof(path), "%s/" NPUQ_MAPPING_NAME, mapping->folder);
	ret = npuq_file_map(path, &file);
	if (ret)
		return ret == -ENOENT ? 0 : ret;
	text = text_of_file(file);
	if (memchr(text.data, '\0', text.length))
		ret = npuq_fail(-EBADMSG, "%s: not UTF-8 text; was it saved as UTF-16?", path);
	else if ((mapping->text = strndup(text.data, text.length)))
		ret = split_lines(mapping);
	else
		ret = npuq_fail_nomem();
	npuq_file_unmap(&file);
	return ret;
}

static const char *look_up(const struct npuq_mapping *mapping, const char *short_name)
{
	const struct npuq_mapping_line key = { short_name };
	const struct npuq_mapping_line *line = array_search(&mapping->lines, &key, by_short_name);

	return line ? line->long_name : NULL;
}

/*
 * An exported tensor's name is a hash with more after it, or a UUID that stands for all of it.
 * MindSpore's is a short number, which may as well be an operator's name.
 */
int npuq_mapping_resolve(struct npuq_mapping *mapping, const char *name, char **out)
{
	size_t length = strspn(name, "0123456789abcdef");
	const char *long_name, *rest = "";
	bool is_hash = length >= MIN_HASH_DIGITS && (!name[length] || name[length] == '.');
	char hash[NAME_MAX + 1];
	int ret;

	*out = NULL;
	if (!is_hash && (!length || strcmp(name + length, NPUQ_NPY_SUFFIX) != 0))
		return 0;
	ret = mapping->loaded ? 0 : load(mapping);
	if (ret)
		return ret;
	snprintf(hash, sizeof(hash), "%.*s", (int)length, name);
	long_name = look_up(mapping, name);
	if (!long_name && !is_hash)
		return 0;
	if (!long_name) {
		long_name = look_up(mapping, hash);
		rest = name + length;
	}
	if (!long_name) {
		npuq_log(NPUQ_LOG_WARNING,
			 "%s/%s: the " NPUQ_MAPPING_NAME " beside it does not list it",
			 mapping->folder, name);
		return 0;
	}
	if (asprintf(out, "%s%s", long_name, rest) >= 0)
		return 0;
	*out = NULL;
	return npuq_fail_nomem();
}

void npuq_mapping_free(struct npuq_mapping *mapping)
{
	array_free(&mapping->lines);
	free(mapping->text);
}
