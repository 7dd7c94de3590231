/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The steps of npuq_dump_write(), for a caller that writes the bytes in its own way. */
#ifndef NPUQ_DUMPFILE_WRITER_H
#define NPUQ_DUMPFILE_WRITER_H

#include <npuq/dump.h>

#include "common/file.h"

/* The most that a header may take, written or read. */
#define NPUQ_DUMP_MAX_HEADER (16 << 20)

/*
 * Encodes all that precedes the payloads into memory that the caller frees. No data is read. The
 * payloads must follow unpadded: by role, then in array order, leaving out the missing.
 */
int npuq_dump_encode_header(const struct npuq_dump *dump, enum npuq_dump_naming naming,
			    uint8_t **out, size_t *size);

/* The whole of what npuq_dump_write_stats() writes, in memory that the caller frees. */
int npuq_dump_encode_stats(const struct npuq_dump *dump, uint32_t columns, uint8_t **out,
			   size_t *size);

/* Starts a private file in @folder, which is created if it is missing. @attempt may be null. */
int npuq_dump_create(const char *folder, uint32_t flags, const struct npuq_file_attempt *attempt,
		     struct npuq_file **out);

/* Names @file as npuq_dump_write() does, given the same @folder and @flags, and frees it. */
int npuq_dump_commit(struct npuq_file *file, const char *folder, enum npuq_dump_naming naming,
		     const struct npuq_dump *dump, uint32_t flags, char **path);

#endif
