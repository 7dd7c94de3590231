// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/error.h"
#include "route/port.h"

#define LONG_AGO 1
/* How often to look at queues for which the process can get no descriptor. */
#define POLL_NS 10000000

static void set_timer(struct npuq_route_waiter *waiter, uint64_t deadline)
{
	struct itimerspec when = { .it_value =
					   npuq_timespec(deadline == NPUQ_NEVER ? 0 : deadline) };

	if (deadline != waiter->timer_deadline)
		timerfd_settime(waiter->timer, TFD_TIMER_ABSTIME, &when, NULL);
	waiter->timer_deadline = deadline;
}

int npuq_route_waiter_init(struct npuq_route_waiter *waiter)
{
	struct epoll_event event = { EPOLLIN | EPOLLET };

	*waiter = (struct npuq_route_waiter){
		.epoll = epoll_create1(EPOLL_CLOEXEC),
		.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC),
	};
	if (waiter->epoll < 0 || waiter->timer < 0 ||
	    epoll_ctl(waiter->epoll, EPOLL_CTL_ADD, waiter->timer, &event))
		return npuq_fail_errno("cannot create a router's descriptors: %m");
	set_timer(waiter, LONG_AGO);
	return 0;
}

void npuq_route_waiter_fini(struct npuq_route_waiter *waiter)
{
	if (waiter->epoll >= 0)
		close(waiter->epoll);
	if (waiter->timer >= 0)
		close(waiter->timer);
}

void npuq_route_wait_begin(struct npuq_route_waiter *waiter)
{
	struct epoll_event events[64];
	int count;

	waiter->deadline = NPUQ_NEVER;
	do {
		count = epoll_wait(waiter->epoll, events, ARRAY_SIZE(events), 0);
		for (int i = 0; i < count; i++) {
			struct npuq_route_port *port = events[i].data.ptr;

			if (port)
				port->state = NPUQ_PORT_FIRED;
			else
				waiter->timer_deadline = NPUQ_NEVER;
		}
	} while (count == ARRAY_SIZE(events));
}

/* Each fires once, so that a queue that is no longer waited for cannot keep the router awake. */
static void watch(struct npuq_route_waiter *waiter, struct npuq_route_port *port)
{
	struct npuq_wait wait = { port->queue->group, &port->queue->watches[port->side] };
	struct epoll_event event = { EPOLLIN | EPOLLONESHOT, { .ptr = port } };
	int operation = port->state == NPUQ_PORT_FIRED ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
	int fd = npuq_watch_export(wait.group, wait.exported);

	port->state = NPUQ_PORT_WATCHED;
	if (fd >= 0) {
		/* With no time to wait, this only quiets the descriptor. */
		npuq_wait(&wait);
		if (!epoll_ctl(waiter->epoll, operation, fd, &event))
			return;
		npuq_set_error(-errno, "cannot watch a descriptor: %m");
	}
	port->state = NPUQ_PORT_POLLED;
	if (!waiter->has_warned)
		npuq_log(NPUQ_LOG_WARNING, "queue '%s' and any like it are polled every %d ms: %s",
			 port->queue->name, POLL_NS / 1000000, npuq_last_error());
	waiter->has_warned = true;
}

void npuq_route_wait_for(struct npuq_route_waiter *waiter, struct npuq_route_port *port)
{
	struct npuq_ring *ring = &port->queue->ring;
	uint32_t event = npuq_side_event(ring->id, port->side);

	if (port->state == NPUQ_PORT_WATCHED)
		npuq_shm_arm(ring->shm, event);
	else if (port->state != NPUQ_PORT_POLLED)
		watch(waiter, port);
	if (npuq_shm_is_ready(ring->shm, event))
		npuq_route_wait_until(waiter, LONG_AGO);
	else if (port->state == NPUQ_PORT_POLLED && waiter->deadline > LONG_AGO)
		npuq_route_wait_until(waiter, npuq_now() + POLL_NS);
}

void npuq_route_wait_until(struct npuq_route_waiter *waiter, uint64_t deadline)
{
	waiter->deadline = npuq_min(waiter->deadline, deadline);
}

bool npuq_route_wait_end(struct npuq_route_waiter *waiter)
{
	if (waiter->deadline != NPUQ_NEVER && waiter->deadline <= npuq_now())
		return false;
	set_timer(waiter, waiter->deadline);
	return true;
}

void npuq_route_port_close(struct npuq_route_waiter *waiter, struct npuq_route_port *port)
{
	struct npuq_queue *queue = port->queue;

	/* A forked child shares the epoll, and must leave it alone. */
	if (queue && port->state != NPUQ_PORT_UNWATCHED && queue->group->open)
		epoll_ctl(waiter->epoll, EPOLL_CTL_DEL, queue->watches[port->side].fd, NULL);
	npuq_queue_close(queue);
	*port = (struct npuq_route_port){};
}
