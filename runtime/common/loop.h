/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * One descriptor for all that a router or an endpoint waits for: other descriptors, and the
 * earliest of its deadlines. The owner works in turns, and may sleep on the epoll between them.
 */
#ifndef NPUQ_COMMON_LOOP_H
#define NPUQ_COMMON_LOOP_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

#define NPUQ_MS 1000000ULL
#define NPUQ_SECOND (1000 * NPUQ_MS)
/* Deadlines. */
#define NPUQ_AT_ONCE 1
#define NPUQ_NEVER UINT64_MAX

/* The loop sets these, and their owner clears them on finding that they no longer hold. */
struct npuq_readiness {
	bool readable;
	bool writable;
	bool hung_up;
};

enum npuq_turn {
	NPUQ_TURN_PLAIN,
	/* The program is sending, and not waiting for anything. */
	NPUQ_TURN_SENDING,
	/* A sleep follows unless this turn moves: put nothing off, and ask to be woken. */
	NPUQ_TURN_BEFORE_SLEEP,
};

struct npuq_loop {
	int epoll;
	int timer;
	uint64_t timer_deadline;
	enum npuq_turn turn;
	/* When this turn began, and the earliest time that it has asked for. */
	uint64_t now;
	uint64_t next_due;
	/* This turn did or found some work, so another must follow before any sleep. */
	bool moved;
	/* This is a forked child, which must leave the parent's connections alone. */
	bool inherited;
};

/* Even after a failure, call the next. */
int npuq_loop_init(struct npuq_loop *loop);
void npuq_loop_fini(struct npuq_loop *loop);

void npuq_loop_begin_turn(struct npuq_loop *loop, enum npuq_turn turn);

/* Collects what has become ready, without waiting. Returns whether there may be more. */
bool npuq_loop_poll(struct npuq_loop *loop);

/* Makes the epoll readable from @deadline on, and quiets it until then. */
void npuq_loop_set_timer(struct npuq_loop *loop, uint64_t deadline);

/*
 * epoll_ctl(), edge-triggered, with EPOLL_CTL_ADD or EPOLL_CTL_MOD. With a null @readiness, @fd
 * only ends sleeps.
 */
static inline int npuq_loop_watch(struct npuq_loop *loop, int operation, int fd, uint32_t events,
				  struct npuq_readiness *readiness)
{
	struct epoll_event event = { events | EPOLLET, { .ptr = readiness } };

	return epoll_ctl(loop->epoll, operation, fd, &event);
}

/* Closing is not enough, since a forked child may have the descriptor too. */
static inline void npuq_loop_unwatch(struct npuq_loop *loop, int fd)
{
	if (!loop->inherited)
		epoll_ctl(loop->epoll, EPOLL_CTL_DEL, fd, NULL);
}

/* Whether @time has come. If not, a sleep after this turn ends by then. */
static inline bool npuq_loop_is_due(struct npuq_loop *loop, uint64_t time)
{
	if (time > loop->now && time < loop->next_due)
		loop->next_due = time;
	return time <= loop->now;
}

#endif
