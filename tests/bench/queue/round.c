// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "round.h"

#define ROUND_TIMEOUT_S 30

static struct {
	pthread_barrier_t barrier;
	double figure;
	uint64_t terms[SIDES * CROWD_PAIRS];
} * shared;

static unsigned int process, process_count;

void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	return memory;
}

bool fork_dependent(void)
{
	pid_t pid = fork();

	if (pid < 0)
		err(1, "fork");
	if (!pid)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return !pid;
}

void meet(void)
{
	pthread_barrier_wait(&shared->barrier);
}

uint64_t sum_over_round(uint64_t value)
{
	uint64_t sum = 0;

	shared->terms[process] = value;
	meet();
	for (unsigned int i = 0; i < process_count; i++)
		sum += shared->terms[i];
	meet();
	return sum;
}

unsigned int own_pair(void)
{
	return process / SIDES;
}

bool in_guest(void)
{
	return getenv("NPUQ_GUEST");
}

static void write_setting(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");

	if (!file || fputs(text, file) < 0 || fclose(file))
		err(1, "%s", path);
}

static void map_to_itself(const char *path, unsigned int id)
{
	char line[32];

	snprintf(line, sizeof(line), "%u %u 1", id, id);
	write_setting(path, line);
}

/* UCX would otherwise use every interface, and iceoryx's daemon has fixed names for its files. */
static void isolate(void)
{
	uid_t uid = geteuid();
	gid_t gid = getegid();

	if (unshare(CLONE_NEWNET | CLONE_NEWNS | (uid ? CLONE_NEWUSER : 0)))
		err(1, "cannot create the benchmark's namespaces");
	if (uid) {
		write_setting("/proc/self/setgroups", "deny");
		map_to_itself("/proc/self/uid_map", uid);
		map_to_itself("/proc/self/gid_map", gid);
	}
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("tmpfs", "/tmp", "tmpfs", 0, NULL) ||
	    mount("tmpfs", "/dev/shm", "tmpfs", 0, NULL))
		err(1, "mount");
}

static bool child_succeeded(void)
{
	int status;

	return wait(&status) > 0 && !status;
}

static bool run_round(const struct job *job, const struct transport *transport)
{
	pthread_barrierattr_t attributes;

	alarm(ROUND_TIMEOUT_S);
	if (!in_guest())
		isolate();
	process_count = job->pattern == CROWD ? SIDES * CROWD_PAIRS : SIDES;
	pthread_barrierattr_init(&attributes);
	pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&shared->barrier, &attributes, process_count);
	if (transport->prepare)
		transport->prepare(job);

	for (process = 0; process < process_count; process++) {
		if (fork_dependent()) {
			enum side side = process % SIDES;
			double figure;

			/* In a crowd, each processor has clients and servers. */
			bench_pin((side + own_pair()) % SIDES);
			figure = transport->run(job, side);
			if (!process)
				shared->figure = figure;
			meet();
			_exit(0);
		}
	}
	for (unsigned int i = 0; i < process_count; i++)
		if (!child_succeeded())
			return false;
	return true;
}

double measure_round(const struct bench_row *row, const struct bench_contender *contender)
{
	if (!shared) {
		shared = shared_memory(sizeof(*shared));
		prctl(PR_SET_CHILD_SUBREAPER, 1);
	}
	if (fork_dependent())
		_exit(!run_round(row->data, contender->data));

	/* A daemon dies after its round's process, and must be gone before the next round. */
	if (!child_succeeded())
		errx(1, "%s: %s failed or hung", row->name, contender->name);
	while (wait(NULL) > 0)
		;
	return shared->figure;
}
