/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The kernel's idioms that the shared code uses, for user space. */
#ifndef NPUQ_CORE_USER_H
#define NPUQ_CORE_USER_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <time.h>

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)

#define __aligned(to) __attribute__((aligned(to)))

#define READ_ONCE(x) __atomic_load_n(&(x), __ATOMIC_RELAXED)
#define WRITE_ONCE(x, value) __atomic_store_n(&(x), value, __ATOMIC_RELAXED)
#define smp_load_acquire(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define smp_store_release(p, value) __atomic_store_n(p, value, __ATOMIC_RELEASE)
#define smp_mb() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define smp_rmb() __atomic_thread_fence(__ATOMIC_ACQUIRE)
#define smp_wmb() __atomic_thread_fence(__ATOMIC_RELEASE)

/*
 * The __sync builtins promise a full barrier. But on aarch64 without LSE, clang and older GCC end
 * them with a store-release, which a later plain load can pass.
 */
#if defined(__x86_64__) || defined(__ARM_FEATURE_ATOMICS) || __GNUC_PREREQ(12, 2)
#define fully_ordered(update) (update)
#else
#define fully_ordered(update)                   \
	({                                      \
		__auto_type before_ = (update); \
		smp_mb();                       \
		before_;                        \
	})
#endif

/* Like the kernel's, and unlike C11's, these are full barriers. */
#define cmpxchg(p, old, new) fully_ordered(__sync_val_compare_and_swap(p, old, new))
#define npuq_fetch_add(p, n) fully_ordered(__sync_fetch_and_add(p, n))
#define npuq_fetch_or(p, n) fully_ordered(__sync_fetch_and_or(p, n))
#define npuq_fetch_and(p, n) fully_ordered(__sync_fetch_and_and(p, n))

#define prefetch(p) __builtin_prefetch(p)
#ifdef __x86_64__
/* The builtin would only read, since the baseline lacks an instruction that is harmless on all. */
#define prefetchw(p) __asm__("prefetchw %0" : : "m"(*(const char *)(p)))
#define cpu_relax() __builtin_ia32_pause()
#else
#define prefetchw(p) __builtin_prefetch(p, 1)
#define cpu_relax() __asm__ __volatile__("isb" : : : "memory")
#endif
#define npuq_prefetch_data(p) prefetch(p)
#define npuq_prefetchw_data(p) prefetchw(p)

#define array_index_nospec(index, count) (index)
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

/* How far this process's time namespace is ahead of the host. */
extern __s64 npuq_clock_offset __attribute__((visibility("hidden")));
/* Finds that out, for a process that is about to join a group. */
void npuq_clock_calibrate(void);

/* The host's time, which all members and the module agree on. */
#define npuq_now() (npuq_clock(CLOCK_MONOTONIC) - READ_ONCE(npuq_clock_offset))
#define npuq_now_coarse() (npuq_clock(CLOCK_MONOTONIC_COARSE) - READ_ONCE(npuq_clock_offset))
#define npuq_wall_time() npuq_clock(CLOCK_REALTIME)

static inline struct timespec npuq_timespec(__u64 ns)
{
	return (struct timespec){ ns / 1000000000, ns % 1000000000 };
}

/* A time of npuq_now()'s, for a system call on CLOCK_MONOTONIC. Never 0, which stops a timer. */
static inline struct timespec npuq_deadline_timespec(__u64 time)
{
	__s64 offset = READ_ONCE(npuq_clock_offset);

	return npuq_timespec(offset <= 0 && time <= (__u64)-offset ? 1 : time + offset);
}

/* Maps an index that is out of range to 0. */
static inline __u32 npuq_bound(__u32 index, __u32 count)
{
	if (likely(index < count))
		return index;
	/* A branch that is never taken, where a conditional move would delay every load after it. */
	__asm__("");
	return 0;
}

#endif
