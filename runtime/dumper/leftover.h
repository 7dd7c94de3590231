/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Writing what one dead process left in a backlog file. */
#ifndef NPUQ_DUMPER_LEFTOVER_H
#define NPUQ_DUMPER_LEFTOVER_H

#include "config/config.h"

/* Whoever finishes leftovers. All zeros will do. */
struct npuq_finisher {
	/*
	 * Takes the place of a dump_path that is missing or read-only for this process. If it is null,
	 * such dumps are left.
	 */
	const char *elsewhere;
	/* If set, a dump that cannot be written is not left, but counted here as lost. */
	struct npuq_counters *losses;
};

/*
 * Writes and removes the leftover @name in @folder, unless another is doing so. What cannot be
 * written stays in it, and is logged. Nothing in the file is trusted.
 */
int npuq_leftover_finish(const struct npuq_finisher *finisher, int folder, const char *name);

#endif
