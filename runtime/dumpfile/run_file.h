/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Files that hold many operators of a run: msprobe's dump.json, MindSpore's statistic.csv, .npz. */
#ifndef NPUQ_DUMPFILE_RUN_FILE_H
#define NPUQ_DUMPFILE_RUN_FILE_H

#include "common/table.h"
#include "dumpfile/reader.h"

enum npuq_content {
	NPUQ_HOLDS_UNKNOWN,
	/* What npuq_reader_open() takes: one operator's statistics. */
	NPUQ_HOLDS_ONE_TABLE,
	/* What "npuq dump stats --csv" made of a tree. */
	NPUQ_HOLDS_REPORT,
	/* The rest are run files. */
	NPUQ_HOLDS_STEP_TABLE,
	NPUQ_HOLDS_MSPROBE,
	NPUQ_HOLDS_NPZ,
};

/* By the file's first bytes. One that cannot be read is unknown. */
enum npuq_content npuq_content_of(const char *path);

struct npuq_run_file {
	/* Set by the caller. The rest starts as zeros. */
	const char *path;
	enum npuq_content content;
	/* In the file's order. Of a .npz, each is an array, and has only its name until it is read. */
	struct npuq_dump *operators;
	size_t count;
	/* The file's order is not the one that it was written in. */
	bool reordered;
	struct npuq_arena arena;
	struct npuq_recorded_stats *recorded;
	/* A .npz stays open. */
	struct npuq_npz_archive *archive;
	struct npuq_bytes bytes;
};

/* Errors name the file. The caller closes it whether or not this succeeds. */
int npuq_run_file_open(struct npuq_run_file *file);
void npuq_run_file_close(struct npuq_run_file *file);

/* npuq_reader_open() for one operator. Any thread may call it; the result points into @file. */
int npuq_run_file_read(const struct npuq_run_file *file, size_t index,
		       const struct npuq_name_fields *name, struct npuq_reader **out);

/*
 * Numbers the runs of operators whose tensors come one by one: the n-th tensor with a name, role and
 * index belongs to the n-th run of that name. All zeros is empty.
 */
struct npuq_run_counter {
	/* The values: how often each tensor has come, and each run's number. */
	struct npuq_table tensors, runs;
	npuq_byte_array key;
};

/* Runs are numbered from 0 as they first appear. @scope keeps apart operators of the same name. */
int npuq_run_counter_add(struct npuq_run_counter *counter, struct npuq_text scope,
			 const char *op_name, enum npuq_role role, uint32_t index, uint32_t *run);
void npuq_run_counter_free(struct npuq_run_counter *counter);

#endif
