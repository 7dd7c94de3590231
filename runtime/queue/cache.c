// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>
#include <unistd.h>

#include "common/thread_memory.h"
#include "queue/cache.h"

struct thread_caches {
	struct npuq_current_cache by_group[NPUQ_MAX_OPEN_GROUPS];
};

_Thread_local struct npuq_current_cache npuq_current_cache;

/* The mbufs that they list stay cached, until an allocation runs short and takes them back. */
static void free_caches(void *value)
{
	struct thread_caches *caches = value;

	npuq_current_cache = (struct npuq_current_cache){};
	for (size_t index = 0; index < NPUQ_MAX_OPEN_GROUPS; index++)
		free(caches->by_group[index].cache);
}

struct npuq_cache *npuq_cache_of(struct npuq_group *group)
{
	struct npuq_current_cache *entry;
	struct thread_caches *caches;

	if (likely(npuq_cache_is_current(group)))
		return npuq_current_cache.cache;
	caches = npuq_thread_memory(sizeof(*caches), free_caches);
	if (!caches)
		return NULL;
	entry = &caches->by_group[group->key % NPUQ_MAX_OPEN_GROUPS];
	entry->cache = entry->cache ?: malloc(sizeof(*entry->cache));
	if (!entry->cache)
		return NULL;
	if (entry->group_serial != group->serial)
		npuq_cache_init(npuq_shm_of(group), entry->cache, gettid());
	entry->group_serial = group->serial;
	npuq_current_cache = *entry;
	return entry->cache;
}
