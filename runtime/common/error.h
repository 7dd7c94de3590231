/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Reporting failures and notices. The format may use %m, which stands for the error given. */
#ifndef NPUQ_COMMON_ERROR_H
#define NPUQ_COMMON_ERROR_H

#include <errno.h>

#include <npuq-command.h>

#include "common/util.h"

void npuq_set_error(int error, const char *format, ...) __printf(2, 3) __attribute__((cold));

/* Sets the sentence for npuq_last_error() and yields @error, a negative errno. */
#define npuq_fail(error, ...)                          \
	({                                             \
		int failure_ = (error);                \
		if (failure_ >= 0)                     \
			__builtin_unreachable();       \
		npuq_set_error(failure_, __VA_ARGS__); \
		failure_;                              \
	})

/* The same for the system call that has just failed. */
#define npuq_fail_errno(...) npuq_fail(errno > 0 ? -errno : -EIO, __VA_ARGS__)

#define npuq_fail_nomem() npuq_fail(-ENOMEM, "out of memory")

/* Puts a place, such as a file name, before the current sentence. */
#define npuq_fail_in(error, place) npuq_fail(error, "%s: %s", place, npuq_last_error())

/* For outcomes that a busy loop may meet on every call: @sentence is a literal, and not copied. */
int npuq_fail_fast(int error, const char *sentence);

void npuq_log(enum npuq_log_level level, const char *format, ...) __printf(2, 3);

/*
 * Copies a caller's option struct, which may be null, shorter or longer than ours, to @ours. @size
 * stops short of a reserved field.
 */
int npuq_copy_opts(void *ours, size_t size, const void *theirs);

/* The other way: fills as much of the caller's struct as both know. */
int npuq_copy_stats(void *theirs, const void *ours, size_t size);

#endif
