/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Waiting for an event: inside a call, or in the program's own event loop. */
#ifndef NPUQ_QUEUE_WATCH_H
#define NPUQ_QUEUE_WATCH_H

#include <stdatomic.h>

#include <npuq/group.h>

#include "queue/shown.h"

#define NPUQ_IDLE_WATCHES 32

struct npuq_watch {
	struct npuq_ioc_watch request;
	int fd;
};

/* A watch that the program polls. It is opened on first request; its fd is -1 until then. */
struct npuq_exported_watch {
	struct npuq_ioc_watch request;
	atomic_int fd;
	/* When a call that did not sleep last showed its wait. Threads may garble it at no harm. */
	uint64_t shown_at;
};

struct npuq_watches {
	int cancel_fd;
	atomic_bool cancelled;
	npuq_lingering lingering;
	struct npuq_exported_watch memory;
	struct npuq_exported_watch records;
	/* Left from earlier sleeps, oldest first. Under the group's lock. */
	struct npuq_watch idle[NPUQ_IDLE_WATCHES];
	unsigned int idle_count;
};

/* The descriptor, or an error with its sentence. */
int npuq_watch_export(struct npuq_group *group, struct npuq_exported_watch *watch);
void npuq_watch_unexport(struct npuq_group *group, struct npuq_exported_watch *watch);

enum npuq_wait_phase {
	NPUQ_WAIT_STARTING,
	NPUQ_WAIT_SPINNING,
	NPUQ_WAIT_ARMED,
	NPUQ_WAIT_WOKEN,
	/* The group is removed, and one last attempt takes what came just before. */
	NPUQ_WAIT_LAST,
};

/* One call's wait. The caller fills in the first five, and zeros the rest. */
struct npuq_wait {
	struct npuq_group *group;
	/* Names the event, and is kept in step if the program polls it. */
	struct npuq_exported_watch *exported;
	int64_t timeout_ns;
	/* How long to leave the other side alone between looks, while spinning. */
	uint32_t back_off_ns;
	/* Unless 0, time alone may end the wait, so a sleep lasts no longer than this. */
	uint64_t longest_sleep_ns;

	enum npuq_wait_phase phase;
	uint32_t lock_tries;
	uint64_t start;
	bool has_watch;
	struct npuq_watch watch;
	struct npuq_shm_shown_wait *shown;
};

/*
 * Call after each attempt that found the event wanting. Returns 0 when it is time for another
 * attempt, or -EAGAIN, -ETIMEDOUT, -EINTR, -ECANCELED or -EIDRM, for npuq_wait_fail().
 */
int npuq_wait(struct npuq_wait *wait);
/* The same after -ENOLCK, which it returns in the end. */
int npuq_wait_for_lock(struct npuq_wait *wait);
/*
 * Sleeps until @fd, which may be -1, is readable, the time is up or the group is cancelled, and
 * returns 0. A signal or npuq_interrupt_on() gives -EINTR, or -ECANCELED if a handler cancelled.
 */
int npuq_sleep_on(struct npuq_group *group, int fd, int64_t timeout_ns);
/* Spins for @back_off_ns, or returns false if the wait that began at @start should now sleep. */
bool npuq_spin(struct npuq_group *group, uint64_t start, uint64_t waited, uint32_t back_off_ns);
/* 0 once @time has come. */
static inline uint64_t npuq_time_until(uint64_t time)
{
	return time - npuq_min(time, npuq_now());
}

/* Returns the time that it is then. */
uint64_t npuq_spin_until(uint64_t time);
/* Call once, with the call's result, which it returns. */
int npuq_wait_end(struct npuq_wait *wait, int result);
/* Sets the sentence for what npuq_wait() returned: "queue 'x'", "is empty". */
int npuq_wait_fail(int error, const char *kind, const char *name, const char *trouble);

#endif
