// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dumper/counters.h"
#include "dumper/losses.h"

/* One that has been dumped to. An open descriptor would keep it from being unmounted. */
struct file_system {
	struct file_system *next;
	dev_t device;
	char folder[PATH_MAX];
};

/* Keeps an older state of a file from replacing a newer one. It is taken first. */
static pthread_mutex_t save_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct npuq_counters *unsaved;
static struct file_system *file_systems;
static struct npuq_dump_counters totals;
static int first_error;
static char first_sentence[1024];

static void lock_for_fork(void)
{
	pthread_mutex_lock(&save_lock);
	pthread_mutex_lock(&lock);
}

static void unlock_in_parent(void)
{
	pthread_mutex_unlock(&lock);
	pthread_mutex_unlock(&save_lock);
}

static void unlock_in_child(void)
{
	for (; unsaved; unsaved = unsaved->next_unsaved) {
		unsaved->unsaved = false;
		unsaved->kept = NULL;
	}
	totals = (struct npuq_dump_counters){};
	first_error = 0;
	unlock_in_parent();
}

/* Runs before the backlog's, so that fork takes the backlog's lock before these. */
static __attribute__((constructor(200))) void watch_forks(void)
{
	pthread_atfork(lock_for_fork, unlock_in_parent, unlock_in_child);
}

bool npuq_counters_spend(struct npuq_counters *counters, uint64_t bytes)
{
	uint64_t budget = counters->config->public.budget;

	return !budget || (counters->spent <= budget &&
			   atomic_fetch_add(&counters->spent, bytes) + bytes <= budget);
}

void npuq_counters_refund(struct npuq_counters *counters, uint64_t bytes)
{
	if (counters->config->public.budget)
		counters->spent -= bytes;
}

void npuq_count_wait(void)
{
	pthread_mutex_lock(&lock);
	totals.waits++;
	pthread_mutex_unlock(&lock);
}

/* Under the lock. */
static void remember_file_system(struct npuq_counters *counters)
{
	const char *folder = counters->config->public.root;
	struct file_system *system = file_systems;
	struct stat status;

	if (counters->file_system_known || stat(folder, &status))
		return;
	while (system && system->device != status.st_dev)
		system = system->next;
	if (!system) {
		system = malloc(sizeof(*system));
		if (!system)
			return;
		system->device = status.st_dev;
		system->next = file_systems;
		file_systems = system;
	}
	snprintf(system->folder, sizeof(system->folder), "%s", folder);
	counters->file_system_known = true;
}

void npuq_count_written(struct npuq_counters *counters)
{
	pthread_mutex_lock(&lock);
	totals.written++;
	remember_file_system(counters);
	pthread_mutex_unlock(&lock);
}

/* Under the lock. */
static void mark_unsaved(struct npuq_counters *counters)
{
	if (counters->unsaved)
		return;
	if (!counters->kept)
		counters->kept = npuq_losses_keep(counters->config, &counters->counts);
	npuq_config_get(counters->config);
	counters->unsaved = true;
	counters->next_unsaved = unsaved;
	unsaved = counters;
}

bool npuq_count_loss(struct npuq_counters *counters, enum npuq_loss why, uint64_t step, int error)
{
	static const char *const reasons[] = {
		[NPUQ_LOST_BEHIND] = "the writer is behind, or a dump is larger than npuq_memory",
		[NPUQ_LOST_OVER_BUDGET] = "npuq_budget is used up",
	};
	char cause[sizeof(first_sentence)];
	bool first, all_were_saved;

	pthread_mutex_lock(&lock);
	all_were_saved = !unsaved;
	first = !counters->counts.lost[why];
	if (first || why == NPUQ_LOST_FAILED)
		snprintf(cause, sizeof(cause), "%s",
			 why == NPUQ_LOST_FAILED ? npuq_last_error() : reasons[why]);
	npuq_losses_add(&counters->counts, why, step);
	if (counters->kept)
		counters->kept->counts = counters->counts;
	mark_unsaved(counters);
	*(why == NPUQ_LOST_FAILED ? &totals.failed : &totals.dropped) += 1;
	if (why == NPUQ_LOST_FAILED && !first_error) {
		first_error = error;
		snprintf(first_sentence, sizeof(first_sentence), "%s", cause);
	}
	pthread_mutex_unlock(&lock);
	if (first)
		npuq_log(NPUQ_LOG_WARNING, "dumps are being lost, from step %" PRIu64 ": %s", step,
			 cause);
	return all_were_saved;
}

bool npuq_counters_unsaved(void)
{
	bool any;

	pthread_mutex_lock(&lock);
	any = unsaved;
	pthread_mutex_unlock(&lock);
	return any;
}

static void save(struct npuq_counters *counters)
{
	struct npuq_loss_counts counts;
	int ret;

	pthread_mutex_lock(&lock);
	counters->unsaved = false;
	counts = counters->counts;
	pthread_mutex_unlock(&lock);

	ret = npuq_losses_write(&counts, counters->config->public.root, getpid());

	pthread_mutex_lock(&lock);
	remember_file_system(counters);
	/* Someone may yet make room. */
	if (ret == -ENOSPC || ret == -EDQUOT)
		mark_unsaved(counters);
	if (!counters->unsaved) {
		npuq_losses_forget(counters->kept);
		counters->kept = NULL;
	}
	pthread_mutex_unlock(&lock);
	npuq_config_put(counters->config);
}

void npuq_counters_save(void)
{
	struct npuq_counters *counters, *next;

	pthread_mutex_lock(&save_lock);
	pthread_mutex_lock(&lock);
	counters = unsaved;
	unsaved = NULL;
	pthread_mutex_unlock(&lock);
	for (; counters; counters = next) {
		next = counters->next_unsaved;
		save(counters);
	}
	pthread_mutex_unlock(&save_lock);
}

static int sync_file_system(const struct file_system *system)
{
	char folder[PATH_MAX];
	int fd, ret = 0;

	pthread_mutex_lock(&lock);
	memcpy(folder, system->folder, sizeof(folder));
	pthread_mutex_unlock(&lock);
	/* The dumps may have been moved or removed since. */
	while ((fd = open(folder, O_DIRECTORY | O_CLOEXEC)) < 0 && errno == ENOENT) {
		char *slash = strrchr(folder, '/');

		slash[slash == folder] = '\0';
	}
	if (fd < 0 || syncfs(fd))
		ret = npuq_fail_errno("cannot sync %s: %m", folder);
	if (fd >= 0)
		close(fd);
	return ret;
}

int npuq_counters_settle(struct npuq_dump_counters *counters)
{
	const struct file_system *system;
	int ret = 0;

	npuq_counters_save();
	pthread_mutex_lock(&lock);
	system = file_systems;
	pthread_mutex_unlock(&lock);
	for (; system; system = system->next) {
		int error = sync_file_system(system);

		if (error)
			ret = error;
	}

	pthread_mutex_lock(&lock);
	if (first_error < 0)
		ret = npuq_fail(first_error, "%s", first_sentence);
	first_error = 0;
	if (counters) {
		totals.struct_size = counters->struct_size;
		memcpy(counters, &totals, MIN(counters->struct_size, sizeof(totals)));
	}
	pthread_mutex_unlock(&lock);
	return ret;
}
