/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The counts of lost dumps, on their way to a dropped.*.json. */
#ifndef NPUQ_DUMPER_LOSSES_H
#define NPUQ_DUMPER_LOSSES_H

#include <limits.h>

#include "config/config.h"
#include "dumper/backlog_file.h"

struct npuq_losses {
	struct npuq_block block;
	struct npuq_loss_counts counts;
	/* The first so many bytes of @root are the dump_path. */
	size_t path_length;
	char root[PATH_MAX];
};

/* Puts @counts in a backlog file of their own, to outlive the process. Null if there is no room. */
struct npuq_losses *npuq_losses_keep(const struct npuq_config *config,
				     const struct npuq_loss_counts *counts);
/* @losses may be null. */
void npuq_losses_forget(struct npuq_losses *losses);

/* Adds one, and gives the counts their tag if they have none. */
void npuq_losses_add(struct npuq_loss_counts *counts, enum npuq_loss why, uint64_t step);

int npuq_losses_write(const struct npuq_loss_counts *counts, const char *root, uint32_t pid);

#endif
