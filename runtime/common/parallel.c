// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "common/error.h"
#include "common/parallel.h"

/* Short jobs are claimed in batches, yet each thread comes back about this often. */
#define CLAIMS_PER_THREAD 256

struct loop {
	void (*job)(void *context, size_t index);
	void *context;
	size_t count, batch;
	atomic_size_t next;
};

static atomic_int extra_threads;

int npuq_start_thread(pthread_t *thread, void *(*run)(void *argument), void *argument)
{
	sigset_t all, callers;
	int error;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &callers);
	error = pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &callers, NULL);
	return error ? npuq_fail(-error, "cannot start a thread: %m") : 0;
}

static void run_jobs(struct loop *loop)
{
	size_t first;

	while ((first = atomic_fetch_add(&loop->next, loop->batch)) < loop->count)
		for (size_t i = first; i < first + loop->batch && i < loop->count; i++)
			loop->job(loop->context, i);
}

static void *run_extra_thread(void *loop)
{
	run_jobs(loop);
	extra_threads--;
	return NULL;
}

static int count_cores(void)
{
	cpu_set_t cores;

	return sched_getaffinity(0, sizeof(cores), &cores) ? 1 : CPU_COUNT(&cores);
}

void npuq_parallel(size_t count, unsigned int max_threads, void (*job)(void *context, size_t index),
		   void *context)
{
	struct loop loop = { .job = job, .context = context, .count = count, .batch = 1 };
	pthread_t threads[NPUQ_ALL_CORES];
	size_t started = 0;

	if (count > 1) {
		int cores = count_cores();

		loop.batch += count / cores / CLAIMS_PER_THREAD;
		for (; started + 1 < count && started + 1 < max_threads; started++) {
			if (++extra_threads >= cores ||
			    npuq_start_thread(&threads[started], run_extra_thread, &loop)) {
				extra_threads--;
				break;
			}
		}
	}
	run_jobs(&loop);
	while (started)
		pthread_join(threads[--started], NULL);
}
