/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What dumps keep for each open group: its live settings, read once for all runs, and the thread
 * that writes its records while an exception level is set. Every call here is thread-safe.
 */
#ifndef NPUQ_COLLECT_ATTENDANT_H
#define NPUQ_COLLECT_ATTENDANT_H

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
 * exception level was applied to the group.
 */
int npuq_group_settings(struct npuq_group *group, uint64_t session, struct npuq_config **out,
			bool *level_is_live);

/* Starts the thread, if an exception level is set and it is not running. */
int npuq_attend(struct npuq_group *group);

/* Writes the pending records of every group that has the thread. */
int npuq_attendants_collect(void);

#endif
