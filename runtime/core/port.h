/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Atomics, clocks and bounds for the code that the module and the library both compile. */
#ifndef NPUQ_CORE_PORT_H
#define NPUQ_CORE_PORT_H

#include <linux/types.h>

#ifdef __KERNEL__

#include <linux/atomic.h>
#include <linux/bitops.h>
#include <linux/errno.h>
#include <linux/minmax.h>
#include <linux/nospec.h>
#include <linux/prefetch.h>
#include <linux/sched/signal.h>
#include <linux/string.h>
#include <linux/timekeeping.h>

#define npuq_fetch_add(p, n) ((__u64)atomic64_fetch_add(n, (atomic64_t *)(p)))
#define npuq_fetch_or(p, n) ((__u64)atomic64_fetch_or(n, (atomic64_t *)(p)))
#define npuq_fetch_and(p, n) ((__u64)atomic64_fetch_and(n, (atomic64_t *)(p)))

#define npuq_now() ktime_get_ns()
#define npuq_now_coarse() ktime_get_coarse_ns()
#define npuq_wall_time() ktime_get_real_ns()

/* The kernel does not touch a message's data, and must not fetch from where a program says. */
static inline void npuq_prefetch_data(const void *data)
{
}

#define npuq_prefetchw_data npuq_prefetch_data

static inline __u32 npuq_bound(__u32 index, __u32 count)
{
	/* Forbids a second load between the check and the use. */
	OPTIMIZER_HIDE_VAR(index);
	return array_index_nospec(index, count);
}

/* For loops of loops, which a scribbled mapping could make very long. */
static inline bool npuq_should_give_up(void)
{
	cond_resched();
	return fatal_signal_pending(current);
}

#else
#include "user.h"
#endif

static inline __u64 npuq_min(__u64 a, __u64 b)
{
	return a < b ? a : b;
}

static inline __u64 npuq_max(__u64 a, __u64 b)
{
	return a > b ? a : b;
}

/* Of a host's or a cgroup's @total memory, what creating a group leaves free. */
static inline __u64 npuq_spared_bytes(__u64 total)
{
	return npuq_min(total / 32, 256 << 20);
}

static inline __u64 npuq_align(__u64 value, __u64 power_of_two)
{
	return (value + power_of_two - 1) & ~(power_of_two - 1);
}

static inline bool npuq_cas(__u64 *word, __u64 expected, __u64 value)
{
	return cmpxchg(word, expected, value) == expected;
}

/* Reads a word, and all that was written before it was published. */
static inline __u64 npuq_observe(const __u64 *word)
{
	/* Pairs with npuq_publish() and npuq_cas(). */
	return smp_load_acquire(word);
}

/* Writes a word after all earlier writes: the order holds for other processors and for a kill. */
static inline void npuq_publish(__u64 *word, __u64 value)
{
	/* Pairs with npuq_observe() and npuq_cas(). */
	smp_store_release(word, value);
}

#endif
