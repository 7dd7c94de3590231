// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A route's state is worked out from its queues, so it is right whatever became of its router. */
#include <stdlib.h>

#include "common/error.h"
#include "route/bind.h"
#include "route/notes.h"

/* The first of a list owns the table that all of them point into. */
struct listed_route {
	struct npuq_route_status status;
	struct npuq_route_table table;
	char reason[];
};

/* False if the queue is missing. */
static bool look_at(struct npuq_group *group, const char *name, struct npuq_queue_stats *stats,
		    const struct npuq_route_notes **notes)
{
	struct npuq_ring ring;

	if (npuq_ring_find(npuq_shm_of(group), name, &ring))
		return false;
	npuq_ring_stats(&ring, stats);
	*notes = npuq_route_notes(&ring);
	return true;
}

int npuq_route_survey(struct npuq_group *group, const struct npuq_route *route,
		      struct npuq_route_survey *survey)
{
	const char *consumed = NULL, *written = NULL, *custom = NULL, *plain = NULL;
	struct npuq_route_status *status = &survey->status;
	struct npuq_queue_stats stats;
	const struct npuq_route_notes *notes;

	*survey = (struct npuq_route_survey){};
	for (uint32_t i = 0; i < route->source_count; i++) {
		if (!look_at(group, route->sources[i], &stats, &notes))
			continue;
		status->waiting += stats.length;
		status->taken += stats.dequeued;
		if (!i)
			survey->lack = READ_ONCE(notes->lack);
		if (!i && route->flags & NPUQ_ROUTE_MERGE) {
			status->gaps = READ_ONCE(notes->gaps);
			status->late = READ_ONCE(notes->late);
		}
		if (npuq_is_router(group, stats.consumers.exclusive))
			status->router = stats.consumers.exclusive;
		else if (stats.consumers.members)
			consumed = route->sources[i];
		if (stats.policy & NPUQ_QUEUE_CUSTOM_IDS)
			custom = route->sources[i];
	}
	for (uint32_t i = 0; i < route->destination_count; i++) {
		if (!look_at(group, route->destinations[i], &stats, &notes))
			continue;
		if (stats.producers.exclusive)
			written = route->destinations[i];
		if (!(stats.policy & NPUQ_QUEUE_CUSTOM_IDS))
			plain = route->destinations[i];
		if (stats.full && !(stats.policy & NPUQ_QUEUE_OVERWRITE))
			survey->full = route->destinations[i];
	}
	survey->has_custom_ids = custom;
	if (consumed)
		return npuq_fail(-EBUSY,
				 "queue '%s' has a consumer, and a router must be its only one",
				 consumed);
	if (written)
		return npuq_fail(-EBUSY, "queue '%s' has an exclusive writer", written);
	if (custom && plain)
		return npuq_fail(
			-EPROTO,
			"queue '%s' allows custom transaction ids, and queue '%s' does not", custom,
			plain);
	return 0;
}

static struct listed_route *describe(struct npuq_group *group, const struct npuq_route_entry *entry)
{
	enum npuq_route_state state = NPUQ_ROUTE_RUNNING;
	struct npuq_route_survey survey;
	struct listed_route *listed;
	const char *reason = "";

	if (npuq_route_survey(group, &entry->route, &survey)) {
		state = NPUQ_ROUTE_FAULTY;
		reason = npuq_last_error();
	} else if (!survey.status.router) {
		state = NPUQ_ROUTE_UNSERVED;
	} else if (survey.lack && survey.status.waiting) {
		state = NPUQ_ROUTE_BLOCKED;
		npuq_group_fail(group, -(int)survey.lack, "pass a message on");
		reason = npuq_last_error();
	} else if (survey.full && survey.status.waiting) {
		state = NPUQ_ROUTE_BLOCKED;
		npuq_set_error(-EAGAIN, "queue '%s' is full", survey.full);
		reason = npuq_last_error();
	}
	listed = calloc(1, sizeof(*listed) + strlen(reason) + 1);
	if (!listed)
		return NULL;
	listed->status = survey.status;
	listed->status.route = &entry->route;
	listed->status.owner = entry->owner;
	listed->status.state = state;
	if (*reason)
		listed->status.reason = memcpy(listed->reason, reason, strlen(reason));
	return listed;
}

static bool matches(const char *wanted, const char *const *names, uint32_t count)
{
	for (uint32_t i = 0; wanted && i < count; i++)
		if (!strcmp(wanted, names[i]))
			return true;
	return !wanted;
}

int npuq_route_query(struct npuq_group *group, const char *source, const char *destination,
		     struct npuq_route_status **out)
{
	struct npuq_route_status *list = NULL;
	struct npuq_route_table table = {};
	int ret = npuq_group_check(group);

	if (!ret) {
		npuq_backend_reap(&group->membership);
		ret = npuq_route_store_load(group, &table);
	}
	if (ret)
		return ret;
	for (uint32_t i = table.count; i--;) {
		const struct npuq_route *route = &table.entries[i].route;
		struct listed_route *listed;

		if (!matches(source, route->sources, route->source_count) ||
		    !matches(destination, route->destinations, route->destination_count))
			continue;
		listed = describe(group, &table.entries[i]);
		if (!listed) {
			npuq_route_status_free(list);
			npuq_route_table_fini(&table);
			return npuq_fail_nomem();
		}
		listed->status.next = list;
		list = &listed->status;
	}
	if (list)
		container_of(list, struct listed_route, status)->table = table;
	else
		npuq_route_table_fini(&table);
	*out = list;
	return 0;
}

void npuq_route_status_free(struct npuq_route_status *list)
{
	while (list) {
		struct listed_route *listed = container_of(list, struct listed_route, status);

		list = list->next;
		npuq_route_table_fini(&listed->table);
		free(listed);
	}
}
