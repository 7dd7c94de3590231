/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the readers of the several containers share. */
#ifndef NPUQ_DUMP_READER_H
#define NPUQ_DUMP_READER_H

#include <npuq/dump_tree.h>

#include "common/arena.h"
#include "common/error.h"
#include "dump/names.h"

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
	void *npy_copy;
};

#define npuq_damaged(...) npuq_fail(-EBADMSG, __VA_ARGS__)

/* npuq_dump_open() for a name that is already taken apart. */
int npuq_reader_open(const char *path, const struct npuq_name_fields *name,
		     struct npuq_reader **out);

/* Makes room for all the tensors, so that npuq_reader_add() cannot fail. */
int npuq_reader_reserve(struct npuq_reader *reader, size_t count);

/* Appends a tensor of which nothing is known yet. Roles must come in order. */
struct npuq_dump_tensor *npuq_reader_add(struct npuq_reader *reader, enum npuq_dump_role role);

/* Each adds the tensors that a header describes. The payloads of version 1 come with them. */
int npuq_read_protobuf(struct npuq_reader *reader, struct npuq_bytes bytes, bool legacy,
		       const struct npuq_name_fields *name);
int npuq_read_nano(struct npuq_reader *reader, struct npuq_bytes header);

bool npuq_is_same_tensor(const struct npuq_tensor *tensor, const struct npuq_dbg_tensor *known);

/* Fills in what @to lacks from a tensor of a .dbg file. */
int npuq_dump_tensor_describe(struct npuq_arena *arena, struct npuq_dump_tensor *to,
			      const struct npuq_dbg_tensor *from);

/* Applies a tree's debug info and hints, and what the dump's tensors tell of each other. */
int npuq_reader_complete(struct npuq_reader *reader, const char *path,
			 const struct npuq_name_fields *name,
			 const struct npuq_dump_tree_opts *opts);

/* Puts "<role> <index>: " before the current error. */
int npuq_fail_in_tensor(int error, const struct npuq_dump_tensor *tensor);

#endif
