/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the library itself may also do with a file that is being written. */
#ifndef NPUQ_COMMON_FILE_H
#define NPUQ_COMMON_FILE_H

#include <npuq-command.h>

/* Whether @error is how a file system, or a sandbox, says that it lacks a call. */
bool npuq_is_unsupported(int error);

/* One of perhaps several tries to write the same file, of which all but the last were killed. */
struct npuq_file_attempt {
	/* The same in each, and otherwise unique. */
	uint64_t id;
	/* Removes what an earlier one left, and takes a file of the same name and bytes as its own. */
	bool repeated;
};

/* npuq_file_create(), for which @attempt is null. */
int npuq_file_begin(const char *path, uint32_t flags, const struct npuq_file_attempt *attempt,
		    struct npuq_file **out);

/* The descriptor behind @file, for writing by other means. It lasts until @file gets a name. */
int npuq_file_fd(const struct npuq_file *file);

/*
 * Ends the writing and gives the file @name, in the same folder, but does not free @file: after
 * -EEXIST the caller can try another name. npuq_file_discard() follows, and keeps the name.
 */
int npuq_file_publish(struct npuq_file *file, const char *name);

#endif
