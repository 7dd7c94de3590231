/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Reading files in place, and writing files that appear whole or not at all. */
#ifndef NPUQ_FILE_H
#define NPUQ_FILE_H

#include <npuq/base.h>

struct npuq_bytes {
	const uint8_t *data;
	size_t size;
};

/* Maps the regular file @path for reading. It must not shrink until npuq_file_unmap(). */
NPUQ_API int npuq_file_map(const char *path, struct npuq_bytes *out);
NPUQ_API void npuq_file_unmap(struct npuq_bytes *bytes);

/* Creates @path and its missing parents, private to the caller. An existing folder is fine. */
NPUQ_API int npuq_make_folders(const char *path);

enum npuq_file_flags {
	/* Take the place of an existing file, instead of failing with -EEXIST. */
	NPUQ_FILE_REPLACE = 1 << 0,
	/* Reach the disk, name included, before npuq_file_commit() returns. */
	NPUQ_FILE_SYNC = 1 << 1,
	/* Mode 0600, instead of 0666 less the umask. */
	NPUQ_FILE_PRIVATE = 1 << 2,
};

/* A file being written out of sight. One thread uses it at a time. */
struct npuq_file;

/* Starts a file that will be named @path. The caller ends it with commit or discard. */
NPUQ_API int npuq_file_create(const char *path, enum npuq_file_flags flags, struct npuq_file **out);

/* Appends, without buffering. After a failure npuq_file_commit() fails too. */
NPUQ_API int npuq_file_write(struct npuq_file *file, const void *data, size_t size);

/* Gives the file its name. @file is freed either way, and a failure leaves nothing behind. */
NPUQ_API int npuq_file_commit(struct npuq_file *file);

/* Frees @file, which may be null, and removes what was written. */
NPUQ_API void npuq_file_discard(struct npuq_file *file);

/* Create, write and commit in one call. */
NPUQ_API int npuq_file_save(const char *path, enum npuq_file_flags flags, const void *data,
			    size_t size);

#endif
