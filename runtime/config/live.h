/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The settings that were applied to a running group. */
#ifndef NPUQ_CONFIG_LIVE_H
#define NPUQ_CONFIG_LIVE_H

#include "config/manager.h"
#include "queue/group.h"

/* Changes whenever the process's settings or the group's do, since both only grow. */
static inline uint64_t npuq_settings_stamp(struct npuq_group *group)
{
	return atomic_load_explicit(&npuq_dump_generation, memory_order_relaxed) +
	       READ_ONCE(npuq_shm_of(group)->header->settings);
}

/*
 * What is in force for @session in @group. Unless it is null, @level_is_live says whether the
 * exception level was applied to the group. Thread-safe.
 */
int npuq_group_settings(struct npuq_group *group, uint64_t session, struct npuq_config **out,
			bool *level_is_live);

#endif
