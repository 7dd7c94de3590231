// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>
#include <unistd.h>

#include "queue/cache.h"

struct thread_caches {
	struct npuq_current_cache by_group[NPUQ_MAX_OPEN_GROUPS];
};

_Thread_local struct npuq_current_cache npuq_current_cache;
static pthread_key_t caches_key;
static bool has_key;

/* The mbufs that they list stay cached, until an allocation runs short and takes them back. */
static void free_caches(void *value)
{
	struct thread_caches *caches = value;

	npuq_current_cache = (struct npuq_current_cache){};
	for (size_t index = 0; index < NPUQ_MAX_OPEN_GROUPS; index++)
		free(caches->by_group[index].cache);
	free(caches);
}

static void create_key(void)
{
	has_key = !pthread_key_create(&caches_key, free_caches);
}

static struct thread_caches *this_threads_caches(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct thread_caches *caches;

	pthread_once(&once, create_key);
	if (!has_key)
		return NULL;
	caches = pthread_getspecific(caches_key);
	if (caches)
		return caches;
	caches = calloc(1, sizeof(*caches));
	if (!caches || !pthread_setspecific(caches_key, caches))
		return caches;
	free(caches);
	return NULL;
}

struct npuq_cache *npuq_cache_of(struct npuq_group *group)
{
	struct npuq_current_cache *entry;
	struct thread_caches *caches;

	if (likely(npuq_cache_is_current(group)))
		return npuq_current_cache.cache;
	caches = this_threads_caches();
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
