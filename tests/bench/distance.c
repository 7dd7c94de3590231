// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "bench.h"
#include "distance.h"

#define NEAR_NS 120
#define RALLIES 9
#define TURNS_PER_RALLY 1000

/* Each has a pair of cache lines to itself. */
struct player {
	alignas(128) atomic_uint turn;
	unsigned int processor;
	struct player *other;
	double one_way_ns[RALLIES];
};

void bench_pin(unsigned int which)
{
	unsigned int passed = 0;
	cpu_set_t set;

	if (sched_getaffinity(0, sizeof(set), &set))
		err(1, "sched_getaffinity");
	if (CPU_COUNT(&set) < 2)
		errx(1, "the benchmark needs two processors");
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &set) && passed++ != which)
			CPU_CLR(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(1, "sched_setaffinity");
}

static void *play(void *argument)
{
	struct player *self = argument;
	const atomic_uint *others = &self->other->turn;
	unsigned int turn = 0, waits_for = self->processor;

	bench_pin(self->processor);
	for (unsigned int rally = 0; rally < RALLIES; rally++) {
		uint64_t start = bench_now_ns();

		for (unsigned int i = 0; i < TURNS_PER_RALLY; i++, waits_for++) {
			while (atomic_load_explicit(others, memory_order_acquire) != waits_for)
				;
			atomic_store_explicit(&self->turn, ++turn, memory_order_release);
		}
		self->one_way_ns[rally] = (double)(bench_now_ns() - start) / TURNS_PER_RALLY / 2;
	}
	return NULL;
}

bool processors_are_near(void)
{
	struct player players[2] = { { 0, 0, &players[1] }, { 0, 1, &players[0] } };
	pthread_t threads[2];

	for (unsigned int i = 0; i < 2; i++) {
		errno = pthread_create(&threads[i], NULL, play, &players[i]);
		if (errno)
			err(1, "pthread_create");
	}
	for (unsigned int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	return bench_median(players[0].one_way_ns, RALLIES) < NEAR_NS;
}
