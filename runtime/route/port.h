/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A queue that a router reads or writes, and how the router waits for it. */
#ifndef NPUQ_ROUTE_PORT_H
#define NPUQ_ROUTE_PORT_H

#include "common/loop.h"
#include "queue/queue.h"

/* What a router's ports share. */
struct npuq_route_waiter {
	struct npuq_loop loop;
	bool has_warned;
};

struct npuq_route_port {
	struct npuq_queue *queue;
	enum npuq_side side;
	enum {
		NPUQ_PORT_UNWATCHED,
		NPUQ_PORT_WATCHED,
		NPUQ_PORT_POLLED
	} state;
	struct npuq_readiness ready;
};

/* These end the sleep that follows the loop's turn, or keep it from beginning. */
void npuq_route_wait_for(struct npuq_route_waiter *waiter, struct npuq_route_port *port);
void npuq_route_wait_until(struct npuq_route_waiter *waiter, uint64_t deadline);

/* Closes the queue, if there is one. */
void npuq_route_port_close(struct npuq_route_waiter *waiter, struct npuq_route_port *port);

#endif
