// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/error.h"
#include "common/loop.h"
#include "core/port.h"

#define EVENTS_PER_POLL 64

int npuq_loop_init(struct npuq_loop *loop)
{
	*loop = (struct npuq_loop){ .timer = -1, .timer_deadline = NPUQ_NEVER, .now = npuq_now() };
	loop->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (loop->epoll < 0)
		return npuq_fail_errno("cannot create an epoll: %m");
	loop->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (loop->timer < 0 ||
	    epoll_ctl(loop->epoll, EPOLL_CTL_ADD, loop->timer, &(struct epoll_event){ EPOLLIN }))
		return npuq_fail_errno("cannot create a timer: %m");
	return 0;
}

void npuq_loop_fini(struct npuq_loop *loop)
{
	if (loop->timer >= 0)
		close(loop->timer);
	if (loop->epoll >= 0)
		close(loop->epoll);
}

void npuq_loop_begin_turn(struct npuq_loop *loop, enum npuq_turn turn)
{
	loop->turn = turn;
	loop->now = npuq_now();
	loop->next_due = NPUQ_NEVER;
	loop->moved = false;
}

bool npuq_loop_poll(struct npuq_loop *loop)
{
	struct epoll_event events[EVENTS_PER_POLL];
	int count = epoll_wait(loop->epoll, events, ARRAY_SIZE(events), 0);

	for (int i = 0; i < count; i++) {
		struct npuq_readiness *readiness = events[i].data.ptr;

		if (!readiness)
			continue;
		readiness->hung_up |= !!(events[i].events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR));
		readiness->readable |= !!(events[i].events & EPOLLIN);
		readiness->writable |= !!(events[i].events & EPOLLOUT);
	}
	return count == ARRAY_SIZE(events);
}

/* Nothing reads the timer, so one that has expired stays readable until it is set anew. */
void npuq_loop_set_timer(struct npuq_loop *loop, uint64_t deadline)
{
	struct itimerspec setting = {};

	if (deadline == loop->timer_deadline)
		return;
	loop->timer_deadline = deadline;
	if (deadline != NPUQ_NEVER)
		setting.it_value = npuq_deadline_timespec(deadline);
	timerfd_settime(loop->timer, TFD_TIMER_ABSTIME, &setting, NULL);
}
