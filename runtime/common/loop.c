// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/error.h"
#include "common/loop.h"
#include "queue/group.h"

#define EVENTS_PER_TURN 64
#define MOMENT_NS 20000

int npuq_loop_init(struct npuq_loop *loop)
{
	int ret;

	loop->now = npuq_now();
	loop->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (loop->epoll < 0)
		return npuq_fail_errno("cannot create an epoll: %m");
	loop->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (loop->timer >= 0 &&
	    !epoll_ctl(loop->epoll, EPOLL_CTL_ADD, loop->timer, &(struct epoll_event){ EPOLLIN }))
		return 0;
	ret = npuq_fail_errno("cannot create a timer: %m");
	npuq_loop_fini(loop);
	return ret;
}

void npuq_loop_fini(struct npuq_loop *loop)
{
	if (loop->timer >= 0)
		close(loop->timer);
	close(loop->epoll);
}

void npuq_loop_begin_turn(struct npuq_loop *loop, enum npuq_turn kind)
{
	struct epoll_event events[EVENTS_PER_TURN];
	int count;

	loop->now = npuq_now();
	loop->next_due = UINT64_MAX;
	loop->moved = false;
	loop->settling = kind == NPUQ_TURN_SETTLING;
	loop->hasty = kind == NPUQ_TURN_HASTY;
	if (loop->hasty && loop->now - loop->polled_at < MOMENT_NS)
		return;
	loop->polled_at = loop->now;
	count = epoll_wait(loop->epoll, events, ARRAY_SIZE(events), 0);
	for (int i = 0; i < count; i++) {
		struct npuq_readiness *readiness = events[i].data.ptr;

		if (!readiness)
			continue;
		readiness->hung_up |= !!(events[i].events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR));
		readiness->readable |= !!(events[i].events & EPOLLIN);
		readiness->writable |= !!(events[i].events & EPOLLOUT);
	}
}

void npuq_loop_set_timer(struct npuq_loop *loop, uint64_t time)
{
	struct itimerspec setting = {};

	if (time != UINT64_MAX)
		setting.it_value = npuq_timespec(time);
	timerfd_settime(loop->timer, TFD_TIMER_ABSTIME, &setting, NULL);
}
