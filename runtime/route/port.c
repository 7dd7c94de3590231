// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "common/error.h"
#include "route/port.h"

/* How often to look at queues for which the process can get no descriptor. */
#define POLL_MS 10

/* Each fires once, so that a queue that is no longer waited for cannot keep the router awake. */
static void watch(struct npuq_route_waiter *waiter, struct npuq_route_port *port)
{
	struct npuq_wait wait = { port->queue->group, &port->queue->watches[port->side] };
	int operation = port->state == NPUQ_PORT_WATCHED ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
	int fd = npuq_watch_export(wait.group, wait.exported);

	port->state = NPUQ_PORT_WATCHED;
	port->ready = (struct npuq_readiness){};
	if (fd >= 0) {
		/* With no time to wait, this only quiets the descriptor. */
		npuq_wait(&wait);
		if (!npuq_loop_watch(&waiter->loop, operation, fd, EPOLLIN | EPOLLONESHOT,
				     &port->ready))
			return;
		npuq_set_error(-errno, "cannot watch a descriptor: %m");
	}
	port->state = NPUQ_PORT_POLLED;
	if (!waiter->has_warned)
		npuq_log(NPUQ_LOG_WARNING, "queue '%s' and any like it are polled every %d ms: %s",
			 port->queue->name, POLL_MS, npuq_last_error());
	waiter->has_warned = true;
}

void npuq_route_wait_for(struct npuq_route_waiter *waiter, struct npuq_route_port *port)
{
	struct npuq_ring *ring = &port->queue->ring;
	uint32_t event = npuq_side_event(ring->id, port->side);
	bool has_fired = port->ready.readable || port->ready.hung_up;

	if (port->state == NPUQ_PORT_WATCHED && !has_fired)
		npuq_shm_arm(ring->shm, event);
	else if (port->state != NPUQ_PORT_POLLED)
		watch(waiter, port);
	if (npuq_shm_is_ready(ring->shm, event))
		waiter->loop.moved = true;
	else if (port->state == NPUQ_PORT_POLLED)
		npuq_route_wait_until(waiter, waiter->loop.now + POLL_MS * NPUQ_MS);
}

void npuq_route_wait_until(struct npuq_route_waiter *waiter, uint64_t deadline)
{
	waiter->loop.moved |= npuq_loop_is_due(&waiter->loop, deadline);
}

void npuq_route_port_close(struct npuq_route_waiter *waiter, struct npuq_route_port *port)
{
	struct npuq_queue *queue = port->queue;

	/* A forked child shares the epoll, and must leave it alone. */
	if (queue && port->state != NPUQ_PORT_UNWATCHED && queue->group->open)
		npuq_loop_unwatch(&waiter->loop, queue->watches[port->side].fd);
	npuq_queue_close(queue);
	*port = (struct npuq_route_port){};
}
