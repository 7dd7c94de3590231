/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The JSON form of debug info, described once for both reading and printing. */
#ifndef NPUQ_MODEL_JSON_FORM_H
#define NPUQ_MODEL_JSON_FORM_H

#include <npuq/graph.h>

#include "common/arena.h"

enum form_type {
	FORM_TEXT,
	FORM_BOOL,
	FORM_U32,
	FORM_I32,
	FORM_U64,
	FORM_INTS,
	FORM_SHAPE,
	/* A uint32_t that goes by a name where it has one. */
	FORM_NAMED,
	FORM_SOURCE,
	FORM_OBJECT,
};

struct form_names {
	const char *(*name_of)(uint32_t number);
	/* Null if names have only the one spelling, case aside. */
	int (*parse)(const char *name, uint32_t *out);
};

struct form_field {
	const char *key;
	enum form_type type;
	size_t offset;
	/* For a list: @offset is that of a pointer to the items, and this is that of their count. */
	size_t count_offset;
	bool required;
	/* A list of one goes without its brackets. */
	bool mostly_single;
	const struct form *form;
	const struct form_names *names;
};

/* An object that has just been read. */
struct form_object {
	const struct form *form;
	void *data;
	/* A bit for each field that was given. */
	uint32_t given;
	/* Its place in its list. */
	size_t position;
	struct npuq_arena *arena;
};

struct form {
	size_t size;
	const struct form_field *fields;
	size_t field_count;
	/* Fills in the defaults that are not zero. May be null. */
	int (*complete)(const struct form_object *object);
};

/* It gives either finished operators, or graphs and tasks to generate them from. */
struct form_document {
	struct npuq_graph_model model;
	const struct npuq_dbg_op *ops;
	size_t op_count;
};

extern const struct form npuq_document_form, npuq_op_form;

size_t npuq_form_item_size(const struct form_field *field);

bool npuq_dbg_starts_like_json(struct npuq_bytes file);
int npuq_dbg_read_json(struct npuq_bytes file, struct npuq_dbg **out);

#endif
