/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The columns of CANN's statistics file. */
#ifndef NPUQ_DUMPFILE_STATS_CSV_H
#define NPUQ_DUMPFILE_STATS_CSV_H

enum stats_column {
	/* In the order of the bits of enum npuq_stats_columns. */
	STATS_MAXIMUM,
	STATS_MINIMUM,
	STATS_AVERAGE,
	STATS_NANS,
	STATS_NEGATIVE_INFS,
	STATS_POSITIVE_INFS,
	STATS_L2NORM,
	/* CANN's table always has the rest. */
	STATS_COUNT,
	STATS_ROLE,
	STATS_INDEX,
	STATS_SIZE,
	STATS_DTYPE,
	STATS_FORMAT,
	STATS_SHAPE,
	STATS_COLUMNS
};

#define STATS_FIGURES (STATS_COUNT + 1)

extern const char *const npuq_stats_titles[STATS_COLUMNS];

#endif
