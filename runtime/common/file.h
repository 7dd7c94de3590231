/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the library itself may also do with a file that is being written. */
#ifndef NPUQ_COMMON_FILE_H
#define NPUQ_COMMON_FILE_H

#include <npuq-command.h>

/* The descriptor behind @file, for writing by other means. It lasts until @file gets a name. */
int npuq_file_fd(const struct npuq_file *file);

/*
 * Ends the writing and gives the file @name, in the same folder, but does not free @file: after
 * -EEXIST the caller can try another name. npuq_file_discard() follows, and keeps the name.
 */
int npuq_file_publish(struct npuq_file *file, const char *name);

#endif
