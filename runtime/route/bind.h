/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What binding shares with queries and routers. */
#ifndef NPUQ_ROUTE_BIND_H
#define NPUQ_ROUTE_BIND_H

#include "route/store.h"

/* Binds the own routes of the router that has @mailbox, and takes them away again. */
int npuq_route_bind_own(struct npuq_queue *mailbox, const struct npuq_route *route);
int npuq_route_unbind_own(struct npuq_queue *mailbox);

/* What a route's queues show. Those that are missing count as new ones. */
struct npuq_route_survey {
	/* With the counts and the router. */
	struct npuq_route_status status;
	bool has_custom_ids;
	/* A destination's name, or null. */
	const char *full;
	/* As in the first source's notes. */
	uint64_t lack;
};

/* Fills in all of @survey even if it fails, as binding does, with -EBUSY or -EPROTO. */
int npuq_route_survey(struct npuq_group *group, const struct npuq_route *route,
		      struct npuq_route_survey *survey);

#endif
