/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Reading .dbg bytes in place. Nothing relies on an earlier check, so they may be shared memory.
 * The only failure is -EBADMSG.
 */
#ifndef NPUQ_MODEL_DECODE_H
#define NPUQ_MODEL_DECODE_H

#include "model/layout.h"

/* A part of the file, as offsets from its start. */
struct dbg_range {
	size_t start;
	size_t end;
};

struct dbg_list {
	struct dbg_range entries;
	size_t count;
};

/* An operator whose lists are found and counted, but not yet read. */
struct dbg_outline {
	struct npuq_dbg_op op;
	struct dbg_range records[DBG_OP_RECORDS];
	/* The bytes that the lists will need. */
	size_t list_size;
};

bool npuq_dbg_has_magic(struct npuq_bytes file);
int npuq_dbg_decode_file(struct npuq_bytes file, struct npuq_text *model_name,
			 struct dbg_list *operators);

/* Takes the next operator off the front of @table. */
int npuq_dbg_decode_outline(const uint8_t *file, struct dbg_range *table, struct dbg_outline *out);

/* Completes @op, a copy of the outline's or that itself, with its lists stored in @space. */
int npuq_dbg_decode_lists(const uint8_t *file, const struct dbg_outline *outline,
			  struct npuq_dbg_op *op, uint8_t *space);

/* Fails unless the entries that a list counted have used up @rest. */
int npuq_dbg_decode_end(struct dbg_range rest, const char *what);

#endif
