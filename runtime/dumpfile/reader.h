/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the readers of the several containers share. */
#ifndef NPUQ_DUMPFILE_READER_H
#define NPUQ_DUMPFILE_READER_H

#include <npuq/dump_tree.h>

#include "common/arena.h"
#include "common/error.h"
#include "dumpfile/names.h"

/* How much of a file's start tells what it holds. */
#define NPUQ_SNIFF_SIZE 1024

struct npuq_reader {
	struct npuq_dump dump;
	/* The dump's own, but not const. */
	struct npuq_dump_tensor *tensors;
	/* Holds all of this, and a small file's bytes too. */
	struct npuq_arena arena;
	struct npuq_bytes file;
	bool mapped;
	/* The bytes after the last payload. */
	size_t surplus;
	/* What is too large or too strictly aligned for the arena, or null. */
	void *heap;
};

#define npuq_damaged(...) npuq_fail(-EBADMSG, __VA_ARGS__)

/* A dump without tensors, which npuq_dump_close() frees; or null. */
struct npuq_reader *npuq_reader_new(void);

/* npuq_dump_open() for a name that is already taken apart. */
int npuq_reader_open(const char *path, const struct npuq_name_fields *name,
		     struct npuq_reader **out);

/* Makes room for all the tensors, so that npuq_reader_add() cannot fail. */
int npuq_reader_reserve(struct npuq_reader *reader, size_t count);

/* A tensor of which nothing is known yet. */
struct npuq_dump_tensor npuq_blank_tensor(enum npuq_role role, uint32_t index);

/* Appends such a tensor. Roles must come in order. */
struct npuq_dump_tensor *npuq_reader_add(struct npuq_reader *reader, enum npuq_role role);

/* Makes @array the dump's only tensor, in the place that @name gives it. */
int npuq_reader_take_array(struct npuq_reader *reader, const struct npuq_tensor *array,
			   const struct npuq_name_fields *name);

/* Each adds the tensors that a header describes. The payloads of version 1 come with them. */
int npuq_read_protobuf(struct npuq_reader *reader, struct npuq_bytes bytes, bool legacy,
		       const struct npuq_name_fields *name);
int npuq_read_nano(struct npuq_reader *reader, struct npuq_bytes header);

int npuq_read_statistics(struct npuq_reader *reader);

int npuq_shape_copy(struct npuq_arena *arena, struct npuq_shape *to, struct npuq_shape from);

/* Whether a payload of @size bytes is @needed bytes and no more than CANN's filler. */
bool npuq_fills_payload(uint64_t needed, uint64_t size);

/* A .dbg of another build of the model must not pass its shapes off on these bytes. */
bool npuq_is_same_tensor(const struct npuq_tensor *tensor, const struct npuq_dbg_tensor *known);

/* Fills in what @to lacks from a tensor of a .dbg file. */
int npuq_dump_tensor_describe(struct npuq_arena *arena, struct npuq_dump_tensor *to,
			      const struct npuq_dbg_tensor *from);

/* Puts "<role> <index>: " before the current error. */
int npuq_fail_in_tensor(int error, const struct npuq_dump_tensor *tensor);

#endif
