/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_INSPECT_TREE_H
#define NPUQ_INSPECT_TREE_H

#include <pthread.h>

#include "dumpfile/run_file.h"

/* A file; or one operator, or array, of a run file. */
struct npuq_tree_file {
	struct npuq_dump_entry entry;
	struct npuq_name_fields fields;
	/* The name that mapping.csv gives it, or null. */
	const char *long_name;
	/* The run file, or null, and the place in it. */
	const struct npuq_run_file *run_file;
	size_t position;
	/* A file that is read twice has its problem told once. */
	bool failed;
};

struct npuq_dump_tree {
	struct npuq_dump_tree_opts opts;
	array_of(struct npuq_tree_file *) files;
	array_of(struct npuq_run_file *) run_files;
	/* The root is a file, and not a run file. */
	bool single_file;
	/* The latest npuq_run_stamp() of its folders, even of one without dumps. */
	uint64_t newest_stamp;
	struct npuq_arena arena;
	/* Guards the callbacks, and each file's @failed. */
	pthread_mutex_t lock;
	_Atomic(size_t) problems;
	/* By hint: whether a tensor that it speaks of has been read. */
	_Atomic(bool) *hints_matched;
};

/* The first folder in @path that is named YYYYMMDDhhmmss, as a number; or 0. */
uint64_t npuq_run_stamp(const char *path);

/* Sorts the files, and drops those that only repeat another. 0 or -ENOMEM. */
int npuq_tree_put_in_order(struct npuq_dump_tree *tree);

/* Tells of the current error, which concerns @file if that is not null. */
void npuq_tree_report(struct npuq_dump_tree *tree, struct npuq_tree_file *file);

/* Applies the tree's debug info and hints, and what the dump's tensors tell of each other. */
int npuq_tree_complete(struct npuq_dump_tree *tree, const struct npuq_tree_file *file,
		       struct npuq_reader *reader);

/* Reads and completes a dump, or reports why not and returns null. */
struct npuq_dump *npuq_tree_read(struct npuq_dump_tree *tree, struct npuq_tree_file *file);

struct npuq_progress {
	struct npuq_dump_tree *tree;
	size_t total;
	/* Under the tree's lock. */
	size_t done;
};

void npuq_progress_step(struct npuq_progress *progress);

#endif
