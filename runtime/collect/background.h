/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The thread that writes a group's records while an exception level is set. Thread-safe. */
#ifndef NPUQ_COLLECT_BACKGROUND_H
#define NPUQ_COLLECT_BACKGROUND_H

#include "queue/group.h"

/* If a level is set, starts the thread or tells it to look again. */
int npuq_background_start(struct npuq_group *group);

/* Writes the pending records of every group that has the thread. */
int npuq_background_flush(void);

#endif
