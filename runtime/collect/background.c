// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#include <npuq/collect.h>

#include "common/parallel.h"
#include "collect/attendant.h"
#include "config/live.h"
#include "dumper/backlog.h"

#define RETRY_MS 5000

struct attendant {
	struct npuq_group_guest guest;
	struct npuq_group *group;

	/* Under the group's lock, like the making of an attendant. */
	uint64_t live_version;
	struct npuq_config *live;

	/* Under collect_lock, and listed once the thread has started. */
	LIST_ENTRY(attendant) link;
	atomic_bool has_thread;
	pthread_t thread;
	int records_fd;
	/* Says that the settings have changed, or that the group is closing. */
	int nudge_fd;
	atomic_bool closing;
};

/* Held while records are written, so that a flush waits for the one that a thread has claimed. */
static pthread_mutex_t collect_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, attendant) attendants;

/* Inherited groups are closed ones, and a thread of the parent's may have had the lock. */
static void start_anew(void)
{
	pthread_mutex_init(&collect_lock, NULL);
	LIST_INIT(&attendants);
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, start_anew);
}

/* The level, or a negative errno. */
static int exception_level(struct npuq_group *group)
{
	struct npuq_config *config;
	int ret = npuq_group_settings(group, NPUQ_ANY_SESSION, &config, NULL);

	if (ret)
		return ret;
	ret = (int)config->public.exception_level;
	npuq_config_put(config);
	return ret;
}

/* Under collect_lock. Gives -ECANCELED if the records are no longer ours to write. */
static int collect_pending(struct attendant *attendant)
{
	for (int left = NPUQ_MAX_RECORDS; left; left--) {
		struct npuq_collected *collected;
		int ret;

		if (exception_level(attendant->group) <= 0)
			return -ECANCELED;
		ret = npuq_collect(attendant->group, NULL, 0, &collected);
		if (ret == -EAGAIN)
			return 0;
		if (ret) {
			npuq_log(NPUQ_LOG_WARNING, "%s; the record stays pending",
				 npuq_last_error());
			return ret;
		}
		npuq_log(NPUQ_LOG_INFO, "wrote the exception dump %s", collected->path);
		npuq_collected_free(collected);
	}
	return 0;
}

static void *run_collector(void *argument)
{
	struct attendant *attendant = argument;
	struct pollfd fds[] = { { attendant->nudge_fd, POLLIN },
				{ attendant->records_fd, POLLIN } };

	pthread_setname_np(pthread_self(), "npuq-collect");
	for (;;) {
		bool last_time = attendant->closing;
		eventfd_t nudges;
		int ret;

		pthread_mutex_lock(&collect_lock);
		ret = collect_pending(attendant);
		pthread_mutex_unlock(&collect_lock);
		if (last_time)
			return NULL;
		/* A record that is left keeps its descriptor readable. */
		poll(fds, ret ? 1 : 2, ret && ret != -ECANCELED ? RETRY_MS : -1);
		eventfd_read(attendant->nudge_fd, &nudges);
	}
}

static void leave(struct npuq_group_guest *guest)
{
	struct attendant *attendant = container_of(guest, struct attendant, guest);

	if (attendant->has_thread && attendant->group->open) {
		attendant->closing = true;
		eventfd_write(attendant->nudge_fd, 1);
		pthread_join(attendant->thread, NULL);
		pthread_mutex_lock(&collect_lock);
		LIST_REMOVE(attendant, link);
		pthread_mutex_unlock(&collect_lock);
	}
	if (attendant->has_thread)
		close(attendant->nudge_fd);
	/* Forked workers end with _exit(), so this may be the last chance. */
	if (attendant->group->open)
		npuq_backlog_finish();
	npuq_config_put(attendant->live);
	free(attendant);
}

/* Under the group's lock. */
static struct attendant *attendant_of(struct npuq_group *group)
{
	struct attendant *attendant;

	if (group->guest)
		return container_of(group->guest, struct attendant, guest);
	attendant = malloc(sizeof(*attendant));
	if (attendant) {
		*attendant = (struct attendant){ { leave }, group };
		group->guest = &attendant->guest;
	}
	return attendant;
}

/* Settings that cannot be followed are reported once, and leave the process to its own. */
static int get_live(struct npuq_group *group, struct npuq_config **out)
{
	struct attendant *attendant;
	int unusable = 0;

	pthread_mutex_lock(&group->lock);
	attendant = attendant_of(group);
	if (attendant &&
	    attendant->live_version != READ_ONCE(npuq_shm_of(group)->header->settings)) {
		npuq_config_put(attendant->live);
		unusable = npuq_live_read(group, &attendant->live_version, &attendant->live);
	}
	*out = attendant ? npuq_config_get(attendant->live) : NULL;
	pthread_mutex_unlock(&group->lock);
	if (unusable)
		npuq_log(NPUQ_LOG_WARNING, "%s", npuq_last_error());
	return attendant ? 0 : npuq_fail_nomem();
}

int npuq_group_settings(struct npuq_group *group, uint64_t session, struct npuq_config **out,
			bool *level_is_live)
{
	struct npuq_config *live;
	int ret = get_live(group, &live);

	if (ret)
		return ret;
	if (level_is_live)
		*level_is_live = live && live->public.exception_level;
	ret = npuq_manager_get(session, live, out);
	npuq_config_put(live);
	return ret;
}

/* Under collect_lock. */
static int start_collector(struct attendant *attendant)
{
	int ret;

	attendant->records_fd = npuq_record_fd(attendant->group);
	if (attendant->records_fd < 0)
		return attendant->records_fd;
	attendant->nudge_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (attendant->nudge_fd < 0)
		return npuq_fail_errno("cannot create an eventfd: %m");
	ret = npuq_start_thread(&attendant->thread, run_collector, attendant);
	if (ret) {
		close(attendant->nudge_fd);
		return ret;
	}
	LIST_INSERT_HEAD(&attendants, attendant, link);
	attendant->has_thread = true;
	return 0;
}

int npuq_attend(struct npuq_group *group)
{
	struct attendant *attendant;
	int ret = npuq_manager_start();

	if (!ret && npuq_settings_stamp(group))
		ret = exception_level(group);
	if (ret <= 0)
		return ret;
	attendant = container_of(group->guest, struct attendant, guest);
	if (attendant->has_thread)
		return eventfd_write(attendant->nudge_fd, 1) ? npuq_fail_errno("eventfd: %m") : 0;
	pthread_mutex_lock(&collect_lock);
	ret = attendant->has_thread ? 0 : start_collector(attendant);
	pthread_mutex_unlock(&collect_lock);
	return ret;
}

int npuq_attendants_collect(void)
{
	struct attendant *attendant;
	int first_error = 0;

	pthread_mutex_lock(&collect_lock);
	LIST_FOREACH(attendant, &attendants, link) {
		int ret = first_error ? 0 : collect_pending(attendant);

		if (ret && ret != -ECANCELED)
			first_error = ret;
	}
	pthread_mutex_unlock(&collect_lock);
	return first_error;
}
