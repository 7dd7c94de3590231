// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The settings are text in a block of the group. It is filled under the lock and named by one write
 * to the header, so whoever takes the lock over from a dead applier keeps the named block and frees
 * the other. Readers take no lock: a block is freed only after that word has changed.
 */
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "config/environment.h"
#include "config/live.h"
#include "core/heap.h"

/* An absolute path, or none, follows; then a terminator; then the JSON. */
struct packed_settings {
	uint64_t size;
	int64_t started;
	uint32_t uid;
	char text[];
};

#define MAX_PACKED (sizeof(struct packed_settings) + PATH_MAX + NPUQ_MAX_CONFIG_SIZE)

static int pack(const struct npuq_config *config, struct packed_settings **out)
{
	char *json = config->document ? json_dumps(config->document, JSON_COMPACT) : strdup("{}");
	const char *path = config->absolute_path ?: "";
	struct packed_settings *packed;
	size_t room;

	if (!json)
		return npuq_fail_nomem();
	room = strlen(path) + strlen(json) + sizeof(".{\"dump\":}");
	packed = calloc(1, sizeof(*packed) + room);
	if (packed) {
		packed->started = config->started;
		packed->uid = geteuid();
		packed->size = offsetof(struct packed_settings, text) +
			       snprintf(packed->text, room, "%s%c{\"dump\":%s}", path, 0, json);
	}
	free(json);
	*out = packed;
	return packed ? 0 : npuq_fail_nomem();
}

/* Returns 0, -ENOLCK or -ENOBUFS. @packed may be null. */
static int replace(struct npuq_shm *shm, const struct packed_settings *packed)
{
	uint32_t block = 0, old;
	void *to = NULL;
	uint64_t word;

	if (npuq_shm_lock(shm))
		return -ENOLCK;
	if (packed) {
		block = npuq_system_block_alloc(shm, packed->size);
		if (block)
			to = npuq_shm_at(shm, npuq_shm_block(shm, block)->offset, packed->size);
		if (!to) {
			npuq_shm_unlock(shm);
			return -ENOBUFS;
		}
		memcpy(to, packed, packed->size);
	}
	word = READ_ONCE(shm->header->settings);
	old = word & NPUQ_INDEX_MASK;
	npuq_publish(&shm->header->settings, ((word | NPUQ_INDEX_MASK) + 1) | block);
	/* Pairs with copy_out(): the word changes before the old block does. */
	smp_mb();
	if (old)
		npuq_block_put(shm, old);
	npuq_shm_unlock(shm);
	npuq_shm_notify_group(shm, NPUQ_EVENT_MEMORY);
	return 0;
}

static int prepare(struct npuq_config *config, struct packed_settings **packed)
{
	struct npuq_config *anchored;
	int ret;

	if (config->from_options)
		return refuse("only settings from a file can be applied to a group");
	ret = npuq_config_anchor(config, time(NULL), &anchored);
	if (ret)
		return ret;
	if (anchored->absolute_path && config->public.kind != NPUQ_DUMP_OFF)
		ret = npuq_make_folders(anchored->absolute_path);
	if (!ret)
		ret = pack(anchored, packed);
	npuq_config_put(anchored);
	return ret;
}

int npuq_dump_apply(struct npuq_group *group, const struct npuq_dump_config *config)
{
	struct npuq_shm *shm = npuq_shm_of(group);
	struct packed_settings *packed = NULL;
	int ret = npuq_group_check(group);

	if (!ret && config)
		ret = prepare(npuq_config_of(config), &packed);
	if (ret)
		return ret;
	ret = npuq_patiently(shm, replace(shm, packed));
	free(packed);
	return ret ? npuq_group_fail(group, ret, "change the dump settings") : 0;
}

/* Gives null if there is none, and also with -EBADMSG for one that lies outside the group. */
static int copy_once(struct npuq_shm *shm, uint32_t block, struct packed_settings **out)
{
	uint64_t offset = READ_ONCE(npuq_shm_block(shm, block)->offset), size = 0;
	const void *from = npuq_shm_at(shm, offset, sizeof(size));

	*out = NULL;
	if (!block)
		return 0;
	if (from)
		memcpy(&size, from, sizeof(size));
	from = npuq_shm_at(shm, offset, size);
	if (!from || size < sizeof(**out) || size > MAX_PACKED)
		return npuq_fail(-EBADMSG, "they are damaged");
	*out = malloc(size);
	if (!*out)
		return npuq_fail_nomem();
	memcpy(*out, from, size);
	(*out)->size = size;
	return 0;
}

static int copy_out(struct npuq_shm *shm, uint64_t *version, struct packed_settings **out)
{
	for (;;) {
		int ret;

		*version = npuq_observe(&shm->header->settings);
		ret = copy_once(shm, *version & NPUQ_INDEX_MASK, out);
		/* Pairs with replace(). */
		smp_rmb();
		if (READ_ONCE(shm->header->settings) == *version)
			return ret;
		free(*out);
	}
}

/* Any member could have written it, so it is checked as a file is. */
static int unpack(const struct packed_settings *packed, struct npuq_config **out)
{
	size_t size = packed->size - offsetof(struct packed_settings, text);
	size_t path_length = strnlen(packed->text, size);
	const struct npuq_dump_config *public;
	struct npuq_config *config;
	int ret;

	if (path_length == size || (path_length && packed->text[0] != '/'))
		return npuq_fail(-EBADMSG, "they are damaged");
	ret = npuq_dump_config_parse(packed->text + path_length + 1, size - path_length - 1,
				     &public);
	if (ret)
		return ret;
	config = npuq_config_of(public);
	/* Dump folders are private, so each other user needs one of their own. */
	if (config->public.path && packed->uid == geteuid())
		config->public.path = npuq_config_text(config, "%s", packed->text);
	else if (config->public.path)
		config->public.path = npuq_config_text(config, "%s/uid%u", packed->text, geteuid());
	if (npuq_config_dumps_ops(config) && (!config->public.path || !path_length))
		ret = npuq_fail(-EBADMSG, "they have no path");
	if (!ret)
		ret = npuq_config_anchor(config, packed->started, out);
	npuq_config_put(config);
	if (!ret && (*out)->public.exception_level)
		(*out)->public.exception_path = (*out)->absolute_path;
	return ret;
}

/*
 * Gives the group's settings, anchored for this process, or null if it has none. @version receives
 * the header's word that they were read under, even on failure.
 */
static int read_live(struct npuq_group *group, uint64_t *version, struct npuq_config **out)
{
	struct packed_settings *packed;
	int ret = copy_out(npuq_shm_of(group), version, &packed);

	*out = NULL;
	if (packed)
		ret = unpack(packed, out);
	free(packed);
	return ret ? npuq_fail(ret, "cannot follow the dump settings of group '%s': %s",
			       group->name, npuq_last_error()) :
		     0;
}

int npuq_dump_get_applied(struct npuq_group *group, const struct npuq_dump_config **out)
{
	struct npuq_config *config;
	uint64_t version;
	int ret = npuq_group_check(group);

	if (!ret)
		ret = read_live(group, &version, &config);
	if (ret)
		return ret;
	if (!config)
		return npuq_fail(-ENOENT, "group '%s' has no dump settings", group->name);
	return npuq_config_finish(config, 0, out);
}

/* The group's settings, read once for all its runs. Under the group's lock. */
struct live_cache {
	struct npuq_group_state state;
	uint64_t version;
	struct npuq_config *config;
};

static void close_cache(struct npuq_group *group, struct npuq_group_state *state)
{
	npuq_config_put(container_of(state, struct live_cache, state)->config);
}

int npuq_group_settings(struct npuq_group *group, uint64_t session, struct npuq_config **out,
			bool *level_is_live)
{
	struct live_cache *cache =
		(struct live_cache *)npuq_group_state(group, sizeof(*cache), close_cache);
	struct npuq_config *live;
	int ret = 0;

	if (!cache)
		return -ENOMEM;
	pthread_mutex_lock(&group->lock);
	if (cache->version != READ_ONCE(npuq_shm_of(group)->header->settings)) {
		npuq_config_put(cache->config);
		ret = read_live(group, &cache->version, &cache->config);
	}
	live = npuq_config_get(cache->config);
	pthread_mutex_unlock(&group->lock);
	/* Settings that cannot be followed are reported once, and leave the process to its own. */
	if (ret)
		npuq_log(NPUQ_LOG_WARNING, "%s", npuq_last_error());

	if (level_is_live)
		*level_is_live = live && live->public.exception_level;
	ret = npuq_manager_get(session, live, out);
	npuq_config_put(live);
	return ret;
}
