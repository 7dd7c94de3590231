/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* msprobe's dump.json: the statistics of each call in one step of PyTorch or MindSpore. */
#ifndef NPUQ_DUMPFILE_MSPROBE_H
#define NPUQ_DUMPFILE_MSPROBE_H

#include "dumpfile/stats_table.h"

/*
 * Appends a row for each tensor to @rows, whose text and shapes lie in @arena. Sets @reordered if
 * some program has moved the keys, so that theirs is no longer the order of execution.
 */
int npuq_msprobe_read(struct npuq_bytes file, struct npuq_arena *arena, npuq_stats_rows *rows,
		      bool *reordered);

#endif
