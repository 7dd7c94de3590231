/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Each thread's lists of freed mbufs, one for each group that it uses. */
#ifndef NPUQ_QUEUE_CACHE_H
#define NPUQ_QUEUE_CACHE_H

#include "queue/group.h"

struct npuq_current_cache {
	uint64_t group_serial;
	struct npuq_cache *cache;
};

/* Initial-exec, because a call to find it would cost a third of the message rate. */
extern _Thread_local struct npuq_current_cache npuq_current_cache
	__attribute__((tls_model("initial-exec"), visibility("hidden")));

static inline bool npuq_cache_is_current(const struct npuq_group *group)
{
	return npuq_current_cache.group_serial == group->serial;
}

/* Makes it current too. Null if memory is short, which the shared code accepts. */
struct npuq_cache *npuq_cache_of(struct npuq_group *group);

#endif
