/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the subcommands of "npuq dump" share. */
#ifndef NPUQ_COMMAND_DUMP_H
#define NPUQ_COMMAND_DUMP_H

#include "command.h"

#define MAX_HINTS 64
#define MAX_HINT_RANK 32
#define DUMP_IS_MISSING "a dump, or a folder of dumps, is missing"

/* What SOURCE_OPTIONS collects: the paths, and how to read what is there. */
struct dump_source {
	/* The subcommand sets what it takes besides dumps. */
	bool with_npy, with_statistics;
	const char *paths[2];
	enum npuq_order order;
	bool json;
	const char *dbg_path;
	struct npuq_dump_hint hints[MAX_HINTS];
	int64_t hint_dims[MAX_HINTS][MAX_HINT_RANK];
	/* Each as it was typed. */
	const char *hint_texts[MAX_HINTS];
	size_t hint_count;
	uint32_t filter_groups;
	/* Set by open_source(). */
	struct npuq_dbg *dbg;
	struct npuq_dump_tree *trees[2];
};

void store_raw(struct argp_state *state, const char *text, const struct command_option *option);
void store_dtype(struct argp_state *state, const char *text, const struct command_option *option);
void store_shape(struct argp_state *state, const char *text, const struct command_option *option);

/* The rows for a struct dump_source, with its first path. */
#define SOURCE_OPTIONS(source)                                                                     \
	PARSED_OPTION(store_raw, &(source)->order, "raw", 0, NULL,                                 \
		      "Keep the device's layout, padding included"),                               \
		TEXT_OPTION(&(source)->dbg_path, "dbg", 0, "FILE",                                 \
			    "Take the original shapes that dumps lack from a .dbg or .om"),        \
		PARSED_OPTION(                                                                     \
			store_dtype, source, "dtype", 0, "[TENSOR=]TYPE",                          \
			"The type of untyped tensors, or of one tensor, as in input.0=float16"),   \
		PARSED_OPTION(                                                                     \
			store_shape, source, "shape", 0, "[TENSOR=]DIMS",                          \
			"The shape of untyped tensors, or of one tensor, as in output.0=1x3x8x8"), \
		NUMBER32_OPTION(&(source)->filter_groups, 1, NPUQ_FORMAT_GROUPS(UINT32_MAX),       \
				"filter-groups",                                                   \
				"The group count of convolution filters "                          \
				"whose count is not recorded; 1 for none"),                        \
		JSON_OPTION(&(source)->json, "Report in JSON"),                                    \
		ARGUMENT(&(source)->paths[0], DUMP_IS_MISSING)

/*
 * The first opens a tree for each path. The second follows either way, once the dumps are read, and
 * tells of each hint that matched nothing. Both return the exit status.
 */
int open_source(struct dump_source *source);
int close_source(struct dump_source *source);

/* Takes the progress line off the terminal. */
void end_progress(void);

/*
 * Has @print write about each dump, on all cores, and copies what it wrote to @to in the order of
 * execution, with @separator between. Returns the exit status.
 */
int print_in_order(struct npuq_dump_tree *tree,
		   int (*print)(FILE *to, void *context, size_t index,
				const struct npuq_dump *dump),
		   void *context, const char *separator, FILE *to);

/* Such as "2x3x4", or "scalar". */
struct shape_text {
	char text[128];
};

struct shape_text shape_text(struct npuq_shape shape);

/* Null for a tensor without a mark. */
const char *mark_name(enum npuq_dump_mark mark);

/* What show and stats tell of a tensor's values. */
struct summary {
	struct npuq_view view;
	/* False if it is missing, empty, or holds no numbers. */
	bool has_stats;
	struct npuq_stats stats;
	/* The figures that a statistics file left out. */
	uint32_t lacking;
};

int summarise(const struct npuq_dump_tensor *each, enum npuq_order order, struct summary *summary);

/* These describe a file, and a tensor in it. The caller may add to what they return. */
json_t *describe_file(const struct npuq_dump_entry *entry, const struct npuq_dump *dump);
json_t *describe_tensor(const struct npuq_dump_tensor *each, const struct summary *summary);

int dump_show(int argc, char **argv);
int dump_stats(int argc, char **argv);
int dump_export(int argc, char **argv);
int dump_compare(int argc, char **argv);
int dump_reference(int argc, char **argv);

#endif
