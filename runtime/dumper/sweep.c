// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <poll.h>
#include <pthread.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backend/folder.h"
#include "common/parallel.h"
#include "dumper/backlog_file.h"
#include "dumper/sweep.h"

#define NO_GROUP 65534
/* The news that a file is closed comes just before its lock is gone. */
#define SETTLE_MS 100
#define LOOK_AGAIN_MS 1000
#define RETRY_MS 5000

struct sweep {
	/* Null to measure only. */
	const struct npuq_finisher *finisher;
	bool all_users;
	/* An inotify descriptor that is to hear of new leftovers, or -1. */
	int news;
	bool may_miss_news;
	bool found;
	/* Of those found. */
	int64_t size;
	int error;
};

static pthread_mutex_t finish_lock = PTHREAD_MUTEX_INITIALIZER;

static void start_anew(void)
{
	pthread_mutex_init(&finish_lock, NULL);
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, start_anew);
}

static void listen_to(struct sweep *sweep, const char *path, uint32_t events)
{
	if (sweep->news < 0 || inotify_add_watch(sweep->news, path, events | IN_ONLYDIR) < 0)
		sweep->may_miss_news = true;
}

static int is_file(const struct dirent *entry)
{
	return !strncmp(entry->d_name, NPUQ_BACKLOG_FILE, strlen(NPUQ_BACKLOG_FILE));
}

static int is_backlog_folder(const struct dirent *entry)
{
	return !strncmp(entry->d_name, NPUQ_BACKLOG_FOLDER, strlen(NPUQ_BACKLOG_FOLDER));
}

static void sweep_files(struct sweep *sweep, int folder)
{
	struct dirent **entries = NULL;

	for (int i = scandirat(folder, ".", &entries, is_file, NULL); i-- > 0; free(entries[i])) {
		int64_t size = npuq_backlog_file_leftover_size(folder, entries[i]->d_name);
		int ret = 0;

		if (size < 0)
			continue;
		sweep->found = true;
		sweep->size += size;
		if (sweep->finisher)
			ret = npuq_leftover_finish(sweep->finisher, folder, entries[i]->d_name);
		if (ret)
			sweep->error = ret;
	}
	free(entries);
}

/* Returns as a system call does. A user that has no entry here, as of a container, gets no group. */
static int become(uid_t user)
{
	const struct passwd *entry = getpwuid(user);
	gid_t group = entry ? entry->pw_gid : NO_GROUP;

	if (entry ? initgroups(entry->pw_name, group) : setgroups(0, NULL))
		return -1;
	return setgid(group) ? -1 : setuid(user);
}

/*
 * The user chose every byte and path, so only a child with no more than that user's rights reads
 * them.
 */
static void sweep_files_as(struct sweep *sweep, int folder, uid_t user)
{
	struct sweep look = {};
	int status;
	pid_t child;

	sweep_files(&look, folder);
	if (!look.found)
		return;
	sweep->found = true;
	child = fork();
	if (!child && become(user)) {
		npuq_log(NPUQ_LOG_WARNING, "cannot become user %u to write their dumps: %s", user,
			 strerror(errno));
		_exit(EXIT_FAILURE);
	}
	if (!child) {
		sweep_files(sweep, folder);
		_exit(sweep->error ? EXIT_FAILURE : EXIT_SUCCESS);
	}
	if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 || status)
		sweep->error = -EIO;
}

static void sweep_folder(struct sweep *sweep, const char *path)
{
	int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;

	if (folder < 0)
		return;
	if (!fstat(folder, &status) && !(status.st_mode & 0022) &&
	    (status.st_uid == geteuid() || sweep->all_users)) {
		listen_to(sweep, path, IN_CLOSE_WRITE);
		if (status.st_uid == geteuid())
			sweep_files(sweep, folder);
		else
			sweep_files_as(sweep, folder, status.st_uid);
		if (sweep->finisher)
			rmdir(path);
	}
	close(folder);
}

static void sweep_root(struct sweep *sweep, const char *root)
{
	struct dirent **entries = NULL;
	char path[PATH_MAX];

	listen_to(sweep, root, IN_CREATE);
	for (int i = scandir(root, &entries, is_backlog_folder, NULL); i-- > 0; free(entries[i]))
		if (snprintf(path, sizeof(path), "%s/%s", root, entries[i]->d_name) < PATH_MAX)
			sweep_folder(sweep, path);
	free(entries);
}

static void sweep_roots(struct sweep *sweep)
{
	char root[PATH_MAX];
	glob_t roots = {};

	if (npuq_folder_root_path(root) || !sweep->all_users) {
		sweep_root(sweep, root);
		return;
	}
	*strrchr(root, '/') = '\0';
	listen_to(sweep, root, IN_CREATE);
	if (!glob(NPUQ_DEFAULT_ROOT "[0-9]*", GLOB_ONLYDIR, NULL, &roots))
		for (size_t i = 0; i < roots.gl_pathc; i++)
			sweep_root(sweep, roots.gl_pathv[i]);
	globfree(&roots);
}

int64_t npuq_leftovers_size(void)
{
	struct sweep sweep = { .news = -1 };

	sweep_roots(&sweep);
	return sweep.found ? sweep.size : -1;
}

void npuq_leftovers_finish(const struct npuq_finisher *finisher)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	pthread_mutex_lock(&finish_lock);
	sweep_roots(&(struct sweep){ finisher, .news = -1 });
	pthread_mutex_unlock(&finish_lock);
	pthread_setcancelstate(state, NULL);
}

int npuq_leftovers_collect(const char *elsewhere)
{
	const struct npuq_finisher finisher = { elsewhere };
	struct sweep sweep = { &finisher, !geteuid(), .news = -1 };

	sweep_roots(&sweep);
	return sweep.error ? sweep.error : sweep.found;
}

static void *follow(void *elsewhere)
{
	const struct npuq_finisher finisher = { elsewhere };
	struct pollfd news = { inotify_init1(IN_NONBLOCK | IN_CLOEXEC), POLLIN };
	char events[sizeof(struct inotify_event) + NAME_MAX + 1];
	bool had_news = false;

	for (;;) {
		struct sweep sweep = { &finisher, !geteuid(), news.fd };

		while (read(news.fd, events, sizeof(events)) > 0)
			;
		sweep_roots(&sweep);
		if (!sweep.error)
			had_news = poll(&news, 1,
					had_news || sweep.may_miss_news ? LOOK_AGAIN_MS : -1);
		poll(NULL, 0, sweep.error ? RETRY_MS : SETTLE_MS);
	}
	return NULL;
}

int npuq_leftovers_follow(const char *elsewhere)
{
	pthread_t thread;
	int ret = npuq_start_thread(&thread, follow, (void *)elsewhere);

	if (!ret)
		pthread_detach(thread);
	return ret;
}
