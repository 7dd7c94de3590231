/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Names kept once each, under the 64-bit ids that CANN's profiler gives them. */
#ifndef NPUQ_NAMES_H
#define NPUQ_NAMES_H

#include <stdio.h>

#include <npuq/model.h>

/* The id of empty text. */
#define NPUQ_NO_NAME UINT64_MAX
/* The name and type of a node that has no operator. */
#define NPUQ_UNKNOWN_NAME "UnknownNodeName"

/* The same on every machine: bytes count as unsigned. Different names may share an id. */
NPUQ_API uint64_t npuq_name_id(struct npuq_text text);

/* It lasts as long as its table, in which equal text means the same pointer. */
struct npuq_name {
	uint64_t id;
	/* A terminator follows it. */
	struct npuq_text text;
	/* Counts from 0, in the order of interning. */
	uint32_t index;
};

/* A table of up to 2^31 names. Threads may share it. */
struct npuq_names;

NPUQ_API int npuq_names_create(struct npuq_names **out);

/* @names may be null. */
NPUQ_API void npuq_names_destroy(struct npuq_names *names);

/* Copies @text unless the table has it. Empty text stores nothing, and gives null. */
NPUQ_API int npuq_names_intern(struct npuq_names *names, struct npuq_text text,
			       const struct npuq_name **out);

/*
 * Stores the first @room names that have @id, in the order of interning. Returns how many it
 * stored, or -ENOMEM.
 */
NPUQ_API int npuq_names_find(struct npuq_names *names, uint64_t id, const struct npuq_name **found,
			     unsigned int room);

/* A node of an execution graph. One without a name has no operator. */
struct npuq_node_text {
	struct npuq_text name;
	struct npuq_text type;
	struct npuq_text kernel_type;
};

/* Null stands for none. */
struct npuq_node_names {
	const struct npuq_name *name;
	const struct npuq_name *type;
	const struct npuq_name *kernel_type;
	/* For a node that clears another's memory: that one's name, and its index or NPUQ_NO_OP. */
	const struct npuq_name *origin;
	uint32_t owner;
};

/* Fills in a row for each node. After a failure some of the names may have been interned. */
NPUQ_API int npuq_names_intern_nodes(struct npuq_names *names, const struct npuq_node_text *nodes,
				     uint32_t count, struct npuq_node_names *rows);

/* The same for a model's npuq_dbg_op_count() operators, which have no kernel types. */
NPUQ_API int npuq_names_intern_dbg(struct npuq_names *names, const struct npuq_dbg *dbg,
				   struct npuq_node_names *rows);

/* Writes the dictionary file to @to, and flushes that. */
NPUQ_API int npuq_names_print(struct npuq_names *names, FILE *to);

/*
 * Makes a table of a dictionary file, npuq's or CANN's, under the ids that the file gives. A line
 * that is no entry is -EBADMSG.
 */
NPUQ_API int npuq_names_load(const char *path, struct npuq_names **out);

#endif
