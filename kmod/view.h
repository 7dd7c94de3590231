/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the shared code works on, for one member or for the kernel itself. */
#ifndef NPUQ_VIEW_H
#define NPUQ_VIEW_H

#include "core/view.h"

struct npuq_group;

struct npuq_view {
	struct npuq_shm shm;
	struct npuq_group *group;
	u32 spent[NPUQ_BUDGETS];
	/* The operation gives up at once where it would sleep for the group's lock. */
	bool nowait;
};

static inline struct npuq_view *npuq_view_of(struct npuq_shm *shm)
{
	return container_of(shm, struct npuq_view, shm);
}

/* Starts an operation, with whole budgets. See npuq_shm_spend_budget(). */
static inline void npuq_view_begin(struct npuq_view *view)
{
	memset(view->spent, 0, sizeof(view->spent));
}

#endif
