// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "forms.h"

static const char *const state_names[] = {
	[NPUQ_ROUTE_RUNNING] = "running",
	[NPUQ_ROUTE_UNSERVED] = "unserved",
	[NPUQ_ROUTE_BLOCKED] = "blocked",
	[NPUQ_ROUTE_FAULTY] = "faulty",
};

const char *route_state_name(enum npuq_route_state state)
{
	return state_names[state];
}

static json_t *names_json(const char *const *names, uint32_t count)
{
	json_t *array = json_array();

	for (uint32_t i = 0; i < count; i++)
		json_array_append_new(array, json_c_string(names[i]));
	return array;
}

static json_t *member_json(uint32_t member)
{
	return member ? json_integer(member) : json_null();
}

static json_t *route_json(const struct npuq_route_status *status)
{
	const struct npuq_route *route = status->route;
	json_t *merge = NULL;

	if (route->flags & NPUQ_ROUTE_MERGE)
		merge = json_pack("{s:o?, s:o, s:o, s:o}", "gap_timeout_ns",
				  route->gap_timeout_ns < 0 ? NULL :
							      json_count(route->gap_timeout_ns),
				  "stride", json_count(route->id_stride), "gaps",
				  json_count(status->gaps), "late", json_count(status->late));
	return json_pack("{s:o, s:o, s:b, s:o?, s:s, s:s?, s:o, s:o, s:o, s:o}", "sources",
			 names_json(route->sources, route->source_count), "destinations",
			 names_json(route->destinations, route->destination_count), "hash",
			 route->flags & NPUQ_ROUTE_HASH, "merge", merge, "state",
			 state_names[status->state], "reason", status->reason, "router",
			 member_json(status->router), "owner", member_json(status->owner),
			 "waiting", json_count(status->waiting), "taken",
			 json_count(status->taken));
}

json_t *routes_json(const struct npuq_route_status *list)
{
	json_t *routes = json_array();

	for (; list; list = list->next)
		json_array_append_new(routes, route_json(list));
	return routes;
}
