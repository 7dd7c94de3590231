// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "config/environment.h"
#include "config/manager.h"

/* An anchored configuration, and what has been changed about it since. */
struct settings {
	struct npuq_config *config;
	bool single_ops;
	/* The generation from which it counts. */
	uint64_t since;
};

struct session {
	struct session *next;
	uint64_t id;
	struct settings own;
	int64_t worker;
};

_Atomic uint64_t npuq_dump_generation;

/* Held through a whole change, listener included. */
static pthread_mutex_t change_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool changing;
static atomic_bool started;
static struct npuq_dump_listener listener;

/* Writing the rest takes both locks, and reading either. */
static pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;
static struct settings override;
static struct session *sessions;
/* The first configuration that named an exception level. */
static struct npuq_config *exception;

static void lock_for_fork(void)
{
	if (!changing)
		pthread_mutex_lock(&change_lock);
	pthread_mutex_lock(&state_lock);
}

static void unlock_after_fork(void)
{
	pthread_mutex_unlock(&state_lock);
	if (!changing)
		pthread_mutex_unlock(&change_lock);
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(lock_for_fork, unlock_after_fork, unlock_after_fork);
}

static void lock_changes(void)
{
	pthread_mutex_lock(&change_lock);
	changing = true;
}

static void unlock_changes(void)
{
	changing = false;
	pthread_mutex_unlock(&change_lock);
}

static struct session **link_to(uint64_t id)
{
	struct session **link = &sessions;

	while (*link && (*link)->id != id)
		link = &(*link)->next;
	return link;
}

static struct settings *settings_in_force(uint64_t id)
{
	struct session *session = *link_to(id);

	if (!session || !session->own.config)
		session = *link_to(NPUQ_ANY_SESSION);
	if (!session || !session->own.config)
		return &override;
	if (override.config && !(session->id == id && session->own.config->decisive &&
				 session->own.since > override.since))
		return &override;
	return &session->own;
}

/* Under the change lock. The newest session that dumps, or null. */
static const struct npuq_dump_config *device_config(void)
{
	const struct npuq_dump_config *newest = NULL;

	for (const struct session *session = sessions; session; session = session->next)
		if (npuq_config_dumps_ops(session->own.config))
			newest = &session->own.config->public;
	return newest;
}

/* Everything that can fail about putting @config in force. */
static int make_settings(struct npuq_config *config, struct settings *settings)
{
	int ret;

	*settings = (struct settings){ .single_ops = config->public.single_ops,
				       .since = npuq_dump_generation + 1 };
	ret = npuq_config_anchor(config, time(NULL), &settings->config);
	if (ret || !npuq_config_dumps_ops(config))
		return ret;
	ret = npuq_make_folders(settings->config->absolute_path);
	if (ret)
		npuq_config_put(settings->config);
	return ret;
}

/* Under both locks. */
static void offer_exception_level(struct npuq_config *config)
{
	if (config->public.exception_level && !exception)
		exception = npuq_config_get(config);
}

/* Under the change lock, once @config is in force. */
static void announce(struct npuq_config *config)
{
	enum npuq_exception_level level = config->public.exception_level;
	struct npuq_config *copy = npuq_config_derive(config);

	if (!copy)
		return;
	if (level && level != exception->public.exception_level)
		note(copy, "the exception level stays %s, as first set, until dumps are turned off",
		     npuq_exception_level_name(exception->public.exception_level));
	if (level)
		npuq_config_set_exception(copy, exception);
	npuq_config_announce(copy);
	npuq_config_put(copy);
}

static void remove_override(void)
{
	struct npuq_config *old = override.config;

	pthread_mutex_lock(&state_lock);
	override = (struct settings){};
	npuq_config_put(exception);
	exception = NULL;
	npuq_dump_generation++;
	pthread_mutex_unlock(&state_lock);
	if (old && listener.unload)
		listener.unload(listener.context, &old->public);
	npuq_config_put(old);
}

static int set_override(struct npuq_config *config)
{
	bool dumps = npuq_config_dumps_ops(config);
	struct npuq_config *old = override.config;
	struct settings settings;
	int ret;

	if (config && !config->document && !config->from_options) {
		npuq_config_announce(config);
		if (old || exception)
			npuq_log(NPUQ_LOG_INFO, "the file says nothing of dumps, so they go on");
		return 0;
	}
	if (!config || config->public.kind == NPUQ_DUMP_OFF) {
		if (config)
			npuq_config_announce(config);
		remove_override();
		return 0;
	}
	ret = npuq_environment_admit(config);
	if (!ret)
		ret = make_settings(config, &settings);
	if (ret)
		return ret;
	pthread_mutex_lock(&state_lock);
	offer_exception_level(settings.config);
	if (dumps)
		override = settings;
	npuq_dump_generation++;
	pthread_mutex_unlock(&state_lock);
	announce(settings.config);
	if (dumps && device_config())
		npuq_log(NPUQ_LOG_WARNING, "these dump settings outrank the sessions' own");
	if (dumps && listener.load)
		listener.load(listener.context, &settings.config->public);
	npuq_config_put(dumps ? old : settings.config);
	return 0;
}

static int set_override_from(const char *path)
{
	const struct npuq_dump_config *config;
	int ret;

	ret = npuq_dump_config_load(path, &config);
	if (ret)
		return ret;
	ret = set_override(npuq_config_of(config));
	npuq_dump_config_free(config);
	return ret ? npuq_fail_in(ret, path) : 0;
}

/* Under the change lock. */
static int apply_environment(void)
{
	const char *path = npuq_variable("NPUQ_DUMP_CONFIG");
	int ret = path ? set_override_from(path) : 0;

	if (ret)
		return npuq_fail_in(ret, "NPUQ_DUMP_CONFIG");
	if (npuq_environment_has_scene()) {
		struct npuq_config *scene = npuq_config_new();

		if (scene && !npuq_config_set_exception(scene, NULL))
			npuq_config_announce(scene);
		npuq_config_put(scene);
		npuq_dump_generation++;
	}
	started = true;
	return 0;
}

int npuq_manager_start(void)
{
	int ret;

	if (started || changing)
		return 0;
	lock_changes();
	ret = started ? 0 : apply_environment();
	unlock_changes();
	return ret;
}

static int check_not_listener(void)
{
	return changing ? npuq_fail(-EDEADLK, "a listener may not change the dump settings") : 0;
}

/* The environment comes before any other change, so that the program's own calls come later. */
static int prepare_to_change(void)
{
	if (check_not_listener())
		return -EDEADLK;
	return npuq_manager_start();
}

int npuq_dump_configure(const char *path)
{
	int ret = prepare_to_change();

	if (ret)
		return ret;
	lock_changes();
	ret = set_override_from(path);
	unlock_changes();
	return ret;
}

int npuq_dump_set_override(const struct npuq_dump_config *config)
{
	int ret = prepare_to_change();

	if (ret)
		return ret;
	lock_changes();
	ret = set_override(config ? npuq_config_of(config) : NULL);
	unlock_changes();
	return ret;
}

/* Under the state lock. */
static int compose(const struct settings *settings, const struct npuq_config *live, int64_t worker,
		   struct npuq_config **out)
{
	struct npuq_config *copy =
		settings->config ? npuq_config_derive(settings->config) : npuq_config_new();
	int ret;

	if (!copy)
		return -ENOMEM;
	copy->public.single_ops = settings->single_ops;
	copy->public.worker = worker;
	if (copy->public.kind == NPUQ_DUMP_EXCEPTION)
		copy->public.kind = NPUQ_DUMP_OFF;
	ret = npuq_config_set_exception(copy, exception);
	if (ret) {
		npuq_config_put(copy);
		return ret;
	}
	if (live && live->public.exception_level) {
		copy->public.kind = copy->public.kind ?: NPUQ_DUMP_EXCEPTION;
		copy->public.exception_level = live->public.exception_level;
		copy->public.exception_path = live->absolute_path ?: copy->public.exception_path;
	}
	*out = copy;
	return 0;
}

int npuq_manager_get(uint64_t id, struct npuq_config *live, struct npuq_config **out)
{
	const struct settings of_group = { live, live && live->public.single_ops };
	const struct session *session;
	int ret;

	ret = npuq_manager_start();
	if (ret)
		return ret;
	pthread_mutex_lock(&state_lock);
	session = *link_to(id);
	ret = compose(live && !live->public.exception_level ? &of_group : settings_in_force(id),
		      live, session ? session->worker : -1, out);
	pthread_mutex_unlock(&state_lock);
	return ret;
}

int npuq_dump_config_get(uint64_t session, const struct npuq_dump_config **out)
{
	struct npuq_config *config;
	int ret = npuq_manager_get(session, NULL, &config);

	if (!ret)
		*out = &config->public;
	return ret;
}

const struct npuq_dump_config *npuq_dump_get_override(void)
{
	struct npuq_config *config = NULL;

	if (npuq_manager_start())
		return NULL;
	pthread_mutex_lock(&state_lock);
	if (override.config)
		compose(&override, NULL, -1, &config);
	pthread_mutex_unlock(&state_lock);
	return config ? &config->public : NULL;
}

static int switch_device(const struct npuq_dump_listener *to, const struct npuq_dump_config *config)
{
	int ret = to->switch_device ? to->switch_device(to->context, config) : 0;

	return ret < 0 ? npuq_fail(ret, "the device's dumper refused the settings: %m") : 0;
}

/* Under the change lock. A session without settings or a worker id has no effect. */
static struct session *find_or_make(uint64_t id)
{
	struct session *session = *link_to(id);

	if (session)
		return session;
	session = malloc(sizeof(*session));
	if (!session)
		return NULL;
	*session = (struct session){ .id = id, .worker = -1 };
	pthread_mutex_lock(&state_lock);
	*link_to(id) = session;
	pthread_mutex_unlock(&state_lock);
	return session;
}

static int add_session(uint64_t id, struct npuq_config *config)
{
	struct session *session = find_or_make(id);
	struct settings settings;
	int ret;

	if (!session)
		return npuq_fail_nomem();
	if (session->own.config)
		return npuq_fail(-EEXIST, "session %" PRIu64 " has dump settings already", id);
	ret = make_settings(config, &settings);
	if (ret)
		return ret;
	ret = npuq_config_dumps_ops(config) ? switch_device(&listener, &settings.config->public) :
					      0;
	if (ret) {
		npuq_config_put(settings.config);
		return ret;
	}
	pthread_mutex_lock(&state_lock);
	session->own = settings;
	offer_exception_level(settings.config);
	npuq_dump_generation++;
	pthread_mutex_unlock(&state_lock);
	announce(settings.config);
	if (npuq_config_dumps_ops(config) && settings_in_force(id) == &override)
		npuq_log(NPUQ_LOG_WARNING, "the override outranks this session's dump settings");
	return 0;
}

int npuq_dump_session_add(uint64_t session, const struct npuq_dump_config *config)
{
	int ret = prepare_to_change();

	if (ret)
		return ret;
	lock_changes();
	ret = add_session(session, npuq_config_of(config));
	unlock_changes();
	return ret;
}

void npuq_dump_session_remove(uint64_t id)
{
	struct session **link, *session;

	if (check_not_listener())
		return;
	lock_changes();
	link = link_to(id);
	session = *link;
	if (session) {
		pthread_mutex_lock(&state_lock);
		*link = session->next;
		npuq_dump_generation++;
		pthread_mutex_unlock(&state_lock);
		if (npuq_config_dumps_ops(session->own.config) && !device_config())
			switch_device(&listener, NULL);
		npuq_config_put(session->own.config);
		free(session);
	}
	unlock_changes();
}

static int set_worker(uint64_t id, uint32_t worker)
{
	struct session *session = find_or_make(id);

	if (!session)
		return npuq_fail_nomem();
	pthread_mutex_lock(&state_lock);
	session->worker = worker;
	npuq_dump_generation++;
	pthread_mutex_unlock(&state_lock);
	return 0;
}

int npuq_dump_session_set_worker(uint64_t session, uint32_t worker)
{
	int ret = prepare_to_change();

	if (ret)
		return ret;
	lock_changes();
	ret = set_worker(session, worker);
	unlock_changes();
	return ret;
}

static int set_single_ops(uint64_t id, bool on)
{
	struct settings *settings = settings_in_force(id);

	if (!settings->config || settings->config->public.kind != NPUQ_DUMP_DATA)
		return npuq_fail(-ENOENT, "no data dump is in force for session %" PRIu64, id);
	pthread_mutex_lock(&state_lock);
	settings->single_ops = on;
	npuq_dump_generation++;
	pthread_mutex_unlock(&state_lock);
	return 0;
}

int npuq_dump_session_set_single_ops(uint64_t session, bool on)
{
	int ret = prepare_to_change();

	if (ret)
		return ret;
	lock_changes();
	ret = set_single_ops(session, on);
	unlock_changes();
	return ret;
}

static int set_listener(const struct npuq_dump_listener *theirs)
{
	const struct npuq_dump_config *on_device = device_config();
	struct npuq_dump_listener ours;
	int ret;

	ret = npuq_copy_opts(&ours, sizeof(ours), theirs);
	if (!ret && on_device)
		ret = switch_device(&ours, on_device);
	if (ret)
		return ret;
	listener = ours;
	if (override.config && listener.load)
		listener.load(listener.context, &override.config->public);
	return 0;
}

int npuq_dump_set_listener(const struct npuq_dump_listener *theirs)
{
	int ret = prepare_to_change();

	if (ret)
		return ret;
	lock_changes();
	ret = set_listener(theirs);
	unlock_changes();
	return ret;
}
