// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#include <npuq/collect.h>

#include "collect/background.h"
#include "collect/record.h"
#include "common/parallel.h"
#include "config/live.h"

/* After a failure that is no record's, such as one to acknowledge. */
#define TROUBLE_PAUSE_NS 5000000000

struct collector {
	struct npuq_group_state state;
	struct npuq_group *group;

	/* Under collect_lock, and listed once the thread has started. */
	LIST_ENTRY(collector) link;
	atomic_bool has_thread;
	pthread_t thread;
	int records_fd;
	/* Says that the settings have changed, or that the group is closing. */
	int nudge_fd;
	atomic_bool closing;
	/* Later calls overwrite the thread's own sentence. */
	char failure[1024];
};

/* Held while records are written, so that a flush waits for the one that a thread has claimed. */
static pthread_mutex_t collect_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, collector) collectors;

/* Inherited groups are closed ones, and a thread of the parent's may have had the lock. */
static void start_anew(void)
{
	pthread_mutex_init(&collect_lock, NULL);
	LIST_INIT(&collectors);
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

/*
 * Under collect_lock. Gives the last failure, or -ECANCELED if the records are no longer ours to
 * write. Each may come twice, since the first retry comes at once.
 */
static int collect_pending(struct collector *collector)
{
	int error = 0;

	for (int left = 2 * NPUQ_MAX_RECORDS; left; left--) {
		struct npuq_collected *collected;
		int ret;

		if (exception_level(collector->group) <= 0)
			return -ECANCELED;
		ret = npuq_collect(collector->group, NULL, 0, &collected);
		if (ret == -EAGAIN || ret == -EIDRM)
			break;
		if (!ret) {
			npuq_log(NPUQ_LOG_INFO, "wrote the exception dump %s", collected->path);
			npuq_collected_free(collected);
			continue;
		}
		if (ret != error)
			npuq_log(NPUQ_LOG_WARNING, "%s; the record stays pending",
				 npuq_last_error());
		error = ret;
		snprintf(collector->failure, sizeof(collector->failure), "%s", npuq_last_error());
	}
	return error;
}

static void *run_collector(void *argument)
{
	struct collector *collector = argument;
	struct npuq_group *group = collector->group;
	struct pollfd fds[] = { { collector->nudge_fd, POLLIN },
				{ collector->records_fd, POLLIN } };

	pthread_setname_np(pthread_self(), "npuq-collect");
	for (;;) {
		bool last_time = collector->closing, stuck;
		struct timespec pause;
		int64_t retry_ns;
		eventfd_t nudges;
		int ret;

		if (last_time)
			npuq_record_hasten_retry(group);
		pthread_mutex_lock(&collect_lock);
		ret = collect_pending(collector);
		pthread_mutex_unlock(&collect_lock);
		if (last_time)
			return NULL;
		retry_ns = ret == -ECANCELED ? NPUQ_FOREVER : npuq_record_retry_ns(group);
		/* A record that is left and not deferred, or a removal, keeps the descriptor readable. */
		stuck = (ret && retry_ns < 0) || npuq_group_is_removed(group);
		if (stuck && ret != -ECANCELED)
			retry_ns = TROUBLE_PAUSE_NS;
		pause = npuq_timespec(retry_ns);
		ppoll(fds, stuck ? 1 : 2, retry_ns < 0 ? NULL : &pause, NULL);
		eventfd_read(collector->nudge_fd, &nudges);
	}
}

static void stop_collector(struct npuq_group *group, struct npuq_group_state *state)
{
	struct collector *collector = container_of(state, struct collector, state);

	if (!collector->has_thread)
		return;
	/* A forked child does not have the thread. */
	if (group->open) {
		collector->closing = true;
		eventfd_write(collector->nudge_fd, 1);
		pthread_join(collector->thread, NULL);
		pthread_mutex_lock(&collect_lock);
		LIST_REMOVE(collector, link);
		pthread_mutex_unlock(&collect_lock);
	}
	close(collector->nudge_fd);
}

/* Under collect_lock. */
static int start_collector(struct collector *collector, struct npuq_group *group)
{
	int ret;

	collector->group = group;
	collector->records_fd = npuq_record_fd(collector->group);
	if (collector->records_fd < 0)
		return collector->records_fd;
	collector->nudge_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (collector->nudge_fd < 0)
		return npuq_fail_errno("cannot create an eventfd: %m");
	ret = npuq_start_thread(&collector->thread, run_collector, collector);
	if (ret) {
		close(collector->nudge_fd);
		return ret;
	}
	LIST_INSERT_HEAD(&collectors, collector, link);
	collector->has_thread = true;
	return 0;
}

int npuq_background_start(struct npuq_group *group)
{
	struct collector *collector;
	int ret = npuq_manager_start();

	if (!ret && !group->leaves_records && npuq_settings_stamp(group))
		ret = exception_level(group);
	if (ret <= 0)
		return ret;
	collector = (struct collector *)npuq_group_state(group, sizeof(*collector), stop_collector);
	if (!collector)
		return -ENOMEM;
	if (collector->has_thread)
		return eventfd_write(collector->nudge_fd, 1) ? npuq_fail_errno("eventfd: %m") : 0;
	pthread_mutex_lock(&collect_lock);
	ret = collector->has_thread ? 0 : start_collector(collector, group);
	pthread_mutex_unlock(&collect_lock);
	return ret;
}

int npuq_background_flush(void)
{
	struct collector *collector, *failed = NULL;
	int error = 0;

	pthread_mutex_lock(&collect_lock);
	LIST_FOREACH(collector, &collectors, link) {
		int ret;

		npuq_record_hasten_retry(collector->group);
		ret = collect_pending(collector);
		if (!ret || ret == -ECANCELED)
			continue;
		error = ret;
		failed = collector;
		/* The thread tries again, and may be asleep with no time set. */
		eventfd_write(collector->nudge_fd, 1);
	}
	if (failed)
		npuq_set_error(error, "%s", failed->failure);
	pthread_mutex_unlock(&collect_lock);
	return error;
}
