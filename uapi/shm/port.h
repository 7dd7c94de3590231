/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/* Lets the shared code speak the kernel's idiom in user space too. */
#ifndef NPUQ_SHM_PORT_H
#define NPUQ_SHM_PORT_H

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

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <time.h>

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)

#define READ_ONCE(x) __atomic_load_n(&(x), __ATOMIC_RELAXED)
#define WRITE_ONCE(x, value) __atomic_store_n(&(x), value, __ATOMIC_RELAXED)
#define smp_load_acquire(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define smp_store_release(p, value) __atomic_store_n(p, value, __ATOMIC_RELEASE)
#define smp_mb() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define smp_rmb() __atomic_thread_fence(__ATOMIC_ACQUIRE)
#define smp_wmb() __atomic_thread_fence(__ATOMIC_RELEASE)

/* Like the kernel's, and unlike C11's, these are full barriers. */
#define cmpxchg(p, old, new) __sync_val_compare_and_swap(p, old, new)
#define npuq_fetch_add(p, n) __sync_fetch_and_add(p, n)
#define npuq_fetch_or(p, n) __sync_fetch_and_or(p, n)
#define npuq_fetch_and(p, n) __sync_fetch_and_and(p, n)

#define prefetch(p) __builtin_prefetch(p)
#ifdef __x86_64__
/* The builtin would only read, since the baseline lacks an instruction that is harmless on all. */
#define prefetchw(p) __asm__("prefetchw %0" : : "m"(*(const char *)(p)))
#define cpu_relax() __builtin_ia32_pause()
#else
#define prefetchw(p) __builtin_prefetch(p, 1)
#define cpu_relax() __asm__ __volatile__("isb" : : : "memory")
#endif

#define cond_resched() ((void)0)
#define npuq_should_give_up() false
#define fls64(x) (64 - __builtin_clzll(x))
#define __ffs64(x) __builtin_ctzll(x)

static inline __u64 npuq_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

#define npuq_now() npuq_clock(CLOCK_MONOTONIC)
#define npuq_now_coarse() npuq_clock(CLOCK_MONOTONIC_COARSE)
#define npuq_wall_time() npuq_clock(CLOCK_REALTIME)

/* Maps an index that is out of range to 0. */
static inline __u32 npuq_bound(__u32 index, __u32 count)
{
	return index < count ? index : 0;
}

#endif

static inline __u64 npuq_min(__u64 a, __u64 b)
{
	return a < b ? a : b;
}

static inline __u64 npuq_max(__u64 a, __u64 b)
{
	return a > b ? a : b;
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
