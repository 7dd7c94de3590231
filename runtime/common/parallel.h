/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A loop shared among threads. */
#ifndef NPUQ_COMMON_PARALLEL_H
#define NPUQ_COMMON_PARALLEL_H

#include <pthread.h>
#include <stddef.h>

#define NPUQ_ALL_CORES 1024

/* The thread blocks every signal, so that the program's handlers never run on it. */
int npuq_start_thread(pthread_t *thread, void *(*run)(void *argument), void *argument);

/*
 * Calls @job for each index below @count, on the calling thread and on at most @max_threads - 1
 * more, and returns when all are done. Loops that nest or overlap share the cores.
 */
void npuq_parallel(size_t count, unsigned int max_threads, void (*job)(void *context, size_t index),
		   void *context);

#endif
