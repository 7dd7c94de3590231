/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A route says where a queue's messages go, and a router moves them. Each destination gets each of
 * its messages once and in order, even if routers are killed on the way.
 *
 * Routes are kept in the group, so any thread of any member may bind, unbind and query them while
 * routers run. A router is its sources' only consumer; destinations may have other producers.
 */
#ifndef NPUQ_ROUTE_H
#define NPUQ_ROUTE_H

#include <npuq/queue.h>

enum npuq_route_flags {
	/* A message goes to destination (transaction id + route label) mod count, not to all. */
	NPUQ_ROUTE_HASH = 1 << 16,
	/* The sources are taken in the order in which a hash dealt them out, or else of their ids. */
	NPUQ_ROUTE_MERGE = 1 << 17,
};

/*
 * Up to 1,000 sources and as many destinations, by name. Unless a flag makes a set of one side,
 * each of its queues has a route of its own: a to b and c is two routes.
 */
struct npuq_route {
	size_t struct_size;
	const char *const *sources;
	const char *const *destinations;
	uint32_t source_count;
	uint32_t destination_count;
	/* NPUQ_ROUTE_HASH and NPUQ_ROUTE_MERGE. */
	uint32_t flags;
	/* For the queues that binding has to create. Default 256. */
	uint32_t depth;
	/* For a merge: how long a message waits for a lower id. Default 1 s; negative is for ever. */
	int64_t gap_timeout_ns;
	/* For a merge: by how much ids rise when none is missing. Default 1. */
	uint64_t id_stride;
};

/*
 * Adds routes, which last until they are unbound, and creates the queues that are missing. They
 * apply to every message enqueued from then on. Binding a route again does nothing. All are bound,
 * or none:
 *
 * -ELOOP	messages would come back to a queue
 * -EEXIST	a source would reach a destination twice, or be merged in two ways
 * -EBUSY	a source has a consumer, or a destination an exclusive writer
 * -EPROTO	a source allows custom ids, and a destination does not
 * -E2BIG	the group would have more than 4,096 routes, or 256 KiB of them
 * -ENOLCK	a stopped member has been changing routes for seconds
 */
NPUQ_API int npuq_route_bind(struct npuq_group *group, const struct npuq_route *route);

/*
 * Removes any routes from these sources to these destinations, or with none, to any. Only the
 * names count, and naming part of a set is -EINVAL. Messages stay in their queues. A name that
 * matches no route is no error, but is logged as a warning.
 */
NPUQ_API int npuq_route_unbind(struct npuq_group *group, const struct npuq_route *route);

enum npuq_route_state {
	NPUQ_ROUTE_RUNNING,
	/* No router has it. */
	NPUQ_ROUTE_UNSERVED,
	/* A message waits: a destination or the group is full, or a stopped member has the lock. */
	NPUQ_ROUTE_BLOCKED,
	/* Its queues have changed so that it could not be bound now. */
	NPUQ_ROUTE_FAULTY,
};

struct npuq_route_status {
	struct npuq_route_status *next;
	/* With the defaults filled in, and merged sources sorted by name. */
	const struct npuq_route *route;
	enum npuq_route_state state;
	/* Why it is blocked or faulty; else null. */
	const char *reason;
	/* Member ids, or 0: the router that has it now, and the one whose own route it is. */
	uint32_t router;
	uint32_t owner;
	/* Messages in the sources, and taken from them since they were created. */
	uint64_t waiting;
	uint64_t taken;
	/* For a merge: the times it went on without an id, and sent a lower id after a higher. */
	uint64_t gaps;
	uint64_t late;
};

/*
 * Lists the routes from @source to @destination; null matches any. The list, which is null if there
 * are none, is sorted by source. The caller frees it with the next call.
 */
NPUQ_API int npuq_route_query(struct npuq_group *group, const char *source, const char *destination,
			      struct npuq_route_status **out);
NPUQ_API void npuq_route_status_free(struct npuq_route_status *list);

/* One thread uses it at a time. It starts none. */
struct npuq_router;

/*
 * Makes this member a router (-EBUSY if it is one), which serves the bound routes that no other
 * router does.
 *
 * @own, unless null, is bound until the router is closed, and reserves its sources (-EBUSY if a
 * live router has). If the router dies, those routes stay: a router opened for the same sources
 * replaces them with its own, and until then one without own routes serves them.
 */
NPUQ_API int npuq_router_open(struct npuq_group *group, const struct npuq_route *own,
			      struct npuq_router **out);

/* Call before closing the group. @router may be null. */
NPUQ_API void npuq_router_close(struct npuq_router *router);

/*
 * Moves a few messages from each source, waiting until there is one that can move. Returns how many
 * it moved. Trouble with one route is logged and tried again, and holds up only its sources.
 */
NPUQ_API int npuq_router_run(struct npuq_router *router, int64_t timeout_ns);

/* See npuq_group_memory_fd(). */
NPUQ_API int npuq_router_fd(struct npuq_router *router);

#endif
