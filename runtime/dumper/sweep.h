/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Finding leftovers, and having them finished. npuq-command.h has the collector's calls. */
#ifndef NPUQ_DUMPER_SWEEP_H
#define NPUQ_DUMPER_SWEEP_H

#include "dumper/leftover.h"

/* The memory that this user's leftovers take, or -1 if there are none. */
int64_t npuq_leftovers_size(void);

/* Finishes this user's leftovers, after any other thread that is doing so. */
void npuq_leftovers_finish(const struct npuq_finisher *finisher);

#endif
