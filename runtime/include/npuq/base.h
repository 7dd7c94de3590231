/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What every part of libnpuq shares.
 *
 * A call that can fail returns 0 or a negative errno, leaves its outputs alone on failure, and
 * explains itself through npuq_last_error(). An option struct starts with its own size; a null
 * pointer or a zero field means the default, and a nonzero field that this library does not know
 * is refused with -E2BIG. That includes "reserved", which leaves no padding for a later field to
 * read. No two kinds of flags share a bit, so a flag in the wrong field is -EINVAL.
 */
#ifndef NPUQ_BASE_H
#define NPUQ_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define NPUQ_API extern "C" __attribute__((visibility("default")))
#else
#define NPUQ_API __attribute__((visibility("default")))
#endif

/* The library's version, such as "1.2.3". */
NPUQ_API const char *npuq_version(void);

/*
 * One sentence on the calling thread's latest failure, safe to print on a terminal. It is valid
 * until that thread's next call into the library.
 */
NPUQ_API const char *npuq_last_error(void);

enum npuq_log_level {
	NPUQ_LOG_WARNING,
	NPUQ_LOG_INFO,
};

typedef void (*npuq_log_fn)(enum npuq_log_level level, const char *message);

/* Sends the library's notices to @log, which any thread may call. Null, the default, drops them. */
NPUQ_API void npuq_set_log(npuq_log_fn log);

struct npuq_bytes {
	const uint8_t *data;
	size_t size;
};

/* Any bytes, with no terminator. They come from a file, so escape them before showing them. */
struct npuq_text {
	const char *data;
	size_t length;
};

#define NPUQ_TEXT(literal) ((struct npuq_text){ "" literal, sizeof(literal) - 1 })

/*
 * Copies @length bytes of @text to @out as valid UTF-8 without control characters: anything else
 * becomes \xNN. The result is terminated, and cut to fit @size; 4 * @length + 1 always suffices.
 * Returns @out.
 */
NPUQ_API char *npuq_printable(char *out, size_t size, const char *text, size_t length);

/* Maps the regular file @path for reading. It must not shrink until npuq_file_unmap(). */
NPUQ_API int npuq_file_map(const char *path, struct npuq_bytes *out);
NPUQ_API void npuq_file_unmap(struct npuq_bytes *bytes);

enum npuq_file_flags {
	/* Take the place of an existing file, instead of failing with -EEXIST. */
	NPUQ_FILE_REPLACE = 1 << 24,
	/* Reach the disk, name included, before the call returns. */
	NPUQ_FILE_SYNC = 1 << 25,
	/* Mode 0600, instead of 0666 less the umask. */
	NPUQ_FILE_PRIVATE = 1 << 26,
};

/* Writes a file, such as a .dbg or a key, that appears whole or not at all. */
NPUQ_API int npuq_file_save(const char *path, uint32_t flags, const void *data, size_t size);

#endif
