/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Reading a table of statistics: CANN's, of one operator, or MindSpore's, of a whole step. */
#ifndef NPUQ_DUMPFILE_STATS_TABLE_H
#define NPUQ_DUMPFILE_STATS_TABLE_H

#include <npuq/dump.h>

#include "common/arena.h"

/* What a file of statistics says of one tensor. */
struct npuq_stats_row {
	/* Empty and 0 where the file does not say. */
	const char *op_type, *op_name;
	uint32_t task_id, stream_id;
	uint64_t time_us;
	/* Marked missing. */
	struct npuq_dump_tensor tensor;
	struct npuq_recorded_stats recorded;
	/* For the caller's errors. */
	uint32_t line;
};

typedef array_of(struct npuq_stats_row) npuq_stats_rows;

/* The line of titles, if there is one near the start of @file; otherwise empty. */
struct npuq_text npuq_stats_table_heading(struct npuq_bytes file);

/* Appends to @rows, whose text and shapes lie in @arena. Errors name the line. */
int npuq_stats_table_read(struct npuq_bytes file, size_t max_lines, struct npuq_arena *arena,
			  npuq_stats_rows *rows);

/* Makes @row a tensor without a type, a shape or figures. */
void npuq_stats_row_init(struct npuq_stats_row *row, enum npuq_role role, uint32_t index);

/* Works out what follows from the type and shape: the count, unless it is set, and the rest. */
void npuq_stats_row_finish(struct npuq_stats_row *row);

#endif
