// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <string.h>

#include "route/route_helpers.h"

/* The names last for the next few thousand. */
static const char *const *split(const char *text, uint32_t *count)
{
	static const char *pool[8192];
	static size_t used;
	char *rest = (char *)textf("%s", text), *name;

	if (used > 4096)
		used = 0;
	for (*count = 0; (name = strtok_r(rest, " ", &rest)); ++*count)
		pool[used++] = name;
	return pool + used - *count;
}

struct npuq_route *named_route(const char *from, const char *to, struct npuq_route *route)
{
	route->sources = split(from, &route->source_count);
	route->destinations = split(to, &route->destination_count);
	return route;
}

int pump(struct npuq_router *router)
{
	int moved = 0, ret;

	while ((ret = npuq_router_run(router, 0)) != -EAGAIN)
		moved += must(ret);
	return moved;
}

struct child fork_router(const struct npuq_route *own)
{
	struct child child = fork_child();
	struct npuq_router *router;

	if (child.pid)
		return child;
	must(npuq_router_open(join_group(), own, &router));
	tell(child, 0);
	for (;;)
		must(npuq_router_run(router, NPUQ_FOREVER));
}

void send_id(struct npuq_group *group, struct npuq_queue *queue, uint64_t id)
{
	struct npuq_mbuf *mbuf = numbered_mbuf(group, id);

	must(npuq_flow_set_transaction_id(mbuf, id));
	must(npuq_enqueue(queue, mbuf, PATIENCE));
}

const char *drain_numbers(struct npuq_queue *queue)
{
	const char *text = "";

	while (stats_of(queue).length)
		text = textf("%s%s%" PRIu64, text, *text ? " " : "", receive_number(queue));
	return text;
}

static const char *join(const char *const *names, uint32_t count)
{
	return count == 1 ? *names : textf("%s+%s", *names, join(names + 1, count - 1));
}

const char *route_names(struct npuq_group *group, const char *source, const char *destination)
{
	struct npuq_route_status *list;
	const char *text = "";

	must(npuq_route_query(group, source, destination, &list));
	for (const struct npuq_route_status *at = list; at; at = at->next)
		text = textf("%s%s%s>%s", text, *text ? " " : "",
			     join(at->route->sources, at->route->source_count),
			     join(at->route->destinations, at->route->destination_count));
	npuq_route_status_free(list);
	return text;
}

struct npuq_route_status route_status(struct npuq_group *group, const char *source)
{
	struct npuq_route_status *list, status;

	must(npuq_route_query(group, source, NULL, &list));
	require(list);
	status = *list;
	status.next = NULL;
	status.route = NULL;
	status.reason = list->reason ? textf("%s", list->reason) : NULL;
	npuq_route_status_free(list);
	return status;
}
