/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the tests of routes share. */
#ifndef NPUQ_SELFTESTS_ROUTE_HELPERS_H
#define NPUQ_SELFTESTS_ROUTE_HELPERS_H

#include "queue/group_helpers.h"

/* With names between spaces, and other fields, as in ROUTE("a", "b c", .depth = 4). */
#define ROUTE(from, to, ...) named_route(from, to, OPTS(npuq_route, __VA_ARGS__))
struct npuq_route *named_route(const char *from, const char *to, struct npuq_route *route);

/* Runs the router until nothing more can move, and returns how much did. */
int pump(struct npuq_router *router);

/* A child that routes until it is killed. It tells 0 once it has its routes. */
struct child fork_router(const struct npuq_route *own);

/* Sends a message whose number is also its custom transaction id. */
void send_id(struct npuq_group *group, struct npuq_queue *queue, uint64_t id);

/* Empties the queue, and gives its numbers as in "1 2 3". */
const char *drain_numbers(struct npuq_queue *queue);

/* The routes as in "a>b c+d>e+f". */
const char *route_names(struct npuq_group *group, const char *source, const char *destination);

/* The first route from @source, without the route itself. */
struct npuq_route_status route_status(struct npuq_group *group, const char *source);

#endif
