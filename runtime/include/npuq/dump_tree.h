/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* All the dumps under a folder, in the order of execution. Threads may share a tree. */
#ifndef NPUQ_DUMP_TREE_H
#define NPUQ_DUMP_TREE_H

#include <npuq/dump.h>
#include <npuq/model.h>
#include <npuq/values.h>

/* What a user knows of a tensor that its dump does not say. */
struct npuq_dump_hint {
	/* For one tensor of each dump; otherwise for every input and output that has no type. */
	bool targeted;
	enum npuq_role role;
	uint32_t index;
	/* NPUQ_DT_UNDEFINED and rank 0 each change nothing. */
	enum npuq_dtype dtype;
	/* The original shape, for a tensor in a device layout. */
	struct npuq_shape shape;
};

/* What the options point at must last as long as the tree. */
struct npuq_dump_tree_opts {
	size_t struct_size;
	/* Supplies the original shapes that dumps lack, by name. Hints come after it. */
	const struct npuq_dbg *dbg;
	const struct npuq_dump_hint *hints;
	size_t hint_count;
	/* Take a folder's .npy files too, and .npz files. */
	bool with_npy;
	/* Any thread may call these, but one at a time. A problem's message names the file. */
	void (*problem)(void *context, const char *message);
	void (*progress)(void *context, size_t done, size_t total);
	void *context;
	/* Take files of statistics too: CANN's, MindSpore's and msprobe's. */
	bool with_statistics;
	/* Unless 0, the count for each filter that has NPUQ_GROUPS_UNKNOWN. */
	uint32_t filter_groups;
};

/* A file, and what its path tells. One that holds many operators has an entry for each. */
struct npuq_dump_entry {
	const char *path;
	/* The end of @path, below the tree's root. */
	const char *relative_path;
	/* As in the file's name, or in mapping.csv. The type may be empty. */
	const char *op_type;
	const char *op_name;
	/* From the folders below the root: -1 and "" where those do not tell. */
	int64_t device;
	const char *model;
	int64_t step;
	/* Whether a time, or its place in its file, tells when it ran. Others go by their names. */
	bool ordered;
};

struct npuq_dump_tree;

/*
 * Lists @path, a folder or one file, and reads only the files that hold many operators. One of those,
 * or a folder, that cannot be read is a problem, not a failure. Fails with -ENOENT if there are no
 * dumps at all.
 */
NPUQ_API int npuq_dump_tree_open(const char *path, const struct npuq_dump_tree_opts *opts,
				 struct npuq_dump_tree **out);

/* @tree may be null. */
NPUQ_API void npuq_dump_tree_close(struct npuq_dump_tree *tree);

NPUQ_API size_t npuq_dump_tree_count(const struct npuq_dump_tree *tree);

/* @index is below the count. */
NPUQ_API const struct npuq_dump_entry *npuq_dump_tree_entry(const struct npuq_dump_tree *tree,
							    size_t index);

/* How many problems there have been with the tree's files so far. */
NPUQ_API size_t npuq_dump_tree_problems(const struct npuq_dump_tree *tree);

/*
 * Reads each dump and hands it to @visit, on all cores and in no set order; the threads end before
 * the call returns. A file that cannot be read is a problem, and the rest go on. So is a visit that
 * returns an error, whose cause is taken from npuq_last_error(). Fails with -EIO after any problem.
 */
NPUQ_API int npuq_dump_tree_visit(struct npuq_dump_tree *tree,
				  int (*visit)(void *context, size_t index,
					       const struct npuq_dump *dump),
				  void *context);

/*
 * Visits @tree and writes each dump's tensors below @folder, in the same subfolders, under the
 * names that CANN's tool gives them. The files are private, and replace those of an earlier export.
 * Tensors that are marked, or that stay in a device layout, are logged. @files may be null.
 */
NPUQ_API int npuq_dump_tree_export(struct npuq_dump_tree *tree, const char *folder,
				   enum npuq_order order, size_t *files);

#endif
