/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The settings that were applied to a running group. */
#ifndef NPUQ_CONFIG_LIVE_H
#define NPUQ_CONFIG_LIVE_H

#include "config/config.h"
#include "queue/group.h"

/*
 * Gives the group's settings, anchored for this process, or null if it has none. @version receives
 * the header's word that they were read under, even on failure.
 */
int npuq_live_read(struct npuq_group *group, uint64_t *version, struct npuq_config **out);

#endif
