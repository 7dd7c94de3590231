/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* One descriptor for all that a router waits for: many queues, and the earliest of its deadlines. */
#ifndef NPUQ_ROUTE_PORT_H
#define NPUQ_ROUTE_PORT_H

#include "queue/queue.h"

#define NPUQ_NEVER UINT64_MAX

struct npuq_route_waiter {
	int epoll;
	int timer;
	/* What the timer is set to, and the earliest that has been asked for this time. */
	uint64_t timer_deadline;
	uint64_t deadline;
	bool has_warned;
};

/* A queue that the router reads, or one that it writes. */
struct npuq_route_port {
	struct npuq_queue *queue;
	enum {
		NPUQ_PORT_UNWATCHED,
		NPUQ_PORT_WATCHED,
		NPUQ_PORT_FIRED,
		NPUQ_PORT_POLLED
	} state;
	enum npuq_side side;
};

/* The descriptor starts out readable. Even after a failure, call the next. */
int npuq_route_waiter_init(struct npuq_route_waiter *waiter);
void npuq_route_waiter_fini(struct npuq_route_waiter *waiter);

/* Quiets the descriptor. The caller then names all that it waits for, and ends. */
void npuq_route_wait_begin(struct npuq_route_waiter *waiter);
void npuq_route_wait_for(struct npuq_route_waiter *waiter, struct npuq_route_port *port);
void npuq_route_wait_until(struct npuq_route_waiter *waiter, uint64_t deadline);
/* False if some of it has happened already. */
bool npuq_route_wait_end(struct npuq_route_waiter *waiter);

/* Closes the queue, if there is one. */
void npuq_route_port_close(struct npuq_route_waiter *waiter, struct npuq_route_port *port);

#endif
