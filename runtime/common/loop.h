/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What one endpoint waits for: descriptors and the clock. */
#ifndef NPUQ_COMMON_LOOP_H
#define NPUQ_COMMON_LOOP_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

#define NPUQ_MS 1000000ULL
#define NPUQ_SECOND (1000 * NPUQ_MS)

/* The loop sets these, and their owner clears them on finding that they no longer hold. */
struct npuq_readiness {
	bool readable;
	bool writable;
	bool hung_up;
};

enum npuq_turn {
	NPUQ_TURN_PLAIN,
	/* Skips the look at the descriptors if the last one was a moment ago. */
	NPUQ_TURN_HASTY,
	NPUQ_TURN_SETTLING,
};

struct npuq_loop {
	int epoll;
	int timer;
	/* When this turn began, and the earliest time that it has asked for. */
	uint64_t now;
	uint64_t next_due;
	uint64_t polled_at;
	/* This turn did something, so another must follow before any sleep. */
	bool moved;
	/* A sleep follows unless this turn moves: put nothing off, and ask to be woken. */
	bool settling;
	/* The program is sending, and not waiting for anything. */
	bool hasty;
	/* This is a forked child, which must leave the parent's connections alone. */
	bool inherited;
};

int npuq_loop_init(struct npuq_loop *loop);
void npuq_loop_fini(struct npuq_loop *loop);

/* Starts a turn: reads the clock, and collects what has become ready. */
void npuq_loop_begin_turn(struct npuq_loop *loop, enum npuq_turn kind);

/* Makes the epoll readable at @time, and quiets it until then. */
void npuq_loop_set_timer(struct npuq_loop *loop, uint64_t time);

/* Edge-triggered. With a null @readiness, @fd only ends sleeps. Sets errno on failure. */
static inline int npuq_loop_add(struct npuq_loop *loop, int fd, uint32_t events,
				struct npuq_readiness *readiness)
{
	struct epoll_event event = { events | EPOLLET, { .ptr = readiness } };

	return epoll_ctl(loop->epoll, EPOLL_CTL_ADD, fd, &event);
}

/* Closing is not enough, since a forked child may have the descriptor too. */
static inline void npuq_loop_remove(struct npuq_loop *loop, int fd)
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
