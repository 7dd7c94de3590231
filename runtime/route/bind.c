// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Binding and unbinding. */
#include <stdlib.h>
#include <unistd.h>

#include "common/error.h"
#include "route/bind.h"

#define KNOWN_FLAGS (NPUQ_ROUTE_HASH | NPUQ_ROUTE_MERGE)
#define DEFAULT_GAP_TIMEOUT_NS 1000000000
/* A process that has just been killed keeps its queues for a moment. */
#define BUSY_GRACE_NS 500000000
#define BUSY_PAUSE_US 5000

/* The sources or the destinations that a caller has named, sorted. */
struct name_set {
	const char *names[NPUQ_MAX_ROUTE_QUEUES];
	uint32_t count;
	/* Which of them have lost a route. */
	bool unbound[NPUQ_MAX_ROUTE_QUEUES];
};

/* A caller's route, checked. Its sources are the sorted ones. */
struct request {
	struct npuq_group *group;
	struct npuq_route route;
	/* For a router's own routes: its member id and its mailbox. */
	uint32_t owner;
	struct npuq_queue *mailbox;
	struct name_set sources;
	struct name_set destinations;
};

typedef int (*edit_fn)(struct request *request, struct npuq_route_table *table);

static int read_names(struct name_set *set, const char *const *names, uint32_t count,
		      const char *side)
{
	const char **sorted = set->names;

	if (count > NPUQ_MAX_ROUTE_QUEUES)
		return npuq_fail(-E2BIG, "a route has at most %d %ss", NPUQ_MAX_ROUTE_QUEUES, side);
	for (uint32_t i = 0; i < count; i++) {
		if (!names || !names[i] || !*names[i])
			return npuq_fail(-EINVAL, "%s %u has no name", side, i + 1);
		if (strnlen(names[i], NPUQ_QUEUE_NAME_SIZE) == NPUQ_QUEUE_NAME_SIZE)
			return npuq_fail(-ENAMETOOLONG, "the name of %s %u is longer than %d bytes",
					 side, i + 1, NPUQ_QUEUE_NAME_SIZE - 1);
		if (npuq_is_reserved_name(names[i]))
			return npuq_fail(-EINVAL, "queue '%s' has a name that is kept for routers",
					 names[i]);
		sorted[i] = names[i];
	}
	set->count = count;
	qsort(sorted, count, sizeof(*sorted), npuq_compare_queue_names);
	for (uint32_t i = 1; i < count; i++)
		if (!strcmp(sorted[i - 1], sorted[i]))
			return npuq_fail(-EINVAL, "queue '%s' is named twice as a %s", sorted[i],
					 side);
	return 0;
}

static int read_request(struct request *request, const struct npuq_route *given)
{
	struct npuq_route *route = &request->route;
	int ret = npuq_group_check(request->group);

	if (!ret)
		ret = npuq_copy_opts(route, sizeof(*route), given);
	if (ret)
		return ret;
	if (!route->source_count)
		return npuq_fail(-EINVAL, "a route needs a source");
	ret = read_names(&request->sources, route->sources, route->source_count, "source");
	if (ret)
		return ret;
	route->sources = request->sources.names;
	return read_names(&request->destinations, route->destinations, route->destination_count,
			  "destination");
}

static int fill_in_defaults(struct npuq_route *route)
{
	if (!route->destination_count)
		return npuq_fail(-EINVAL, "a route needs a destination");
	if (route->flags & ~KNOWN_FLAGS || route->depth > NPUQ_MAX_DEPTH)
		return npuq_fail(-EINVAL, "a route needs known flags, and a depth up to %d",
				 NPUQ_MAX_DEPTH);
	if (!(route->flags & NPUQ_ROUTE_MERGE) && (route->gap_timeout_ns || route->id_stride))
		return npuq_fail(-EINVAL, "only a merge has a gap timeout or a stride");
	/* A set of one is that queue. */
	if (route->destination_count == 1)
		route->flags &= ~NPUQ_ROUTE_HASH;
	if (route->source_count == 1 || !(route->flags & NPUQ_ROUTE_MERGE)) {
		route->flags &= ~NPUQ_ROUTE_MERGE;
		route->gap_timeout_ns = 0;
		route->id_stride = 0;
		return 0;
	}
	route->id_stride = route->id_stride ?: 1;
	route->gap_timeout_ns = route->gap_timeout_ns ?: DEFAULT_GAP_TIMEOUT_NS;
	if (route->gap_timeout_ns < 0)
		route->gap_timeout_ns = NPUQ_FOREVER;
	return 0;
}

static int change_routes(struct request *request, edit_fn edit)
{
	struct npuq_route_table table = {};
	struct npuq_queue *store;
	int ret = npuq_route_store_lock(request->group, &store);

	if (ret)
		return ret;
	npuq_backend_reap(&request->group->membership);
	ret = npuq_route_store_load(store->group, &table);
	if (!ret)
		ret = edit(request, &table);
	if (!ret)
		ret = npuq_route_store_commit(store, &table);
	npuq_queue_close(store);
	npuq_route_table_fini(&table);
	if (!ret)
		npuq_routers_await(request->group, request->mailbox);
	return ret;
}

/* The index of @name in @set, or -1. */
static ptrdiff_t find_name(const struct name_set *set, const char *name)
{
	const char *const *found =
		bsearch(&name, set->names, set->count, sizeof(name), npuq_compare_queue_names);

	return found ? found - set->names : -1;
}

/* How many of @names are in @set. */
static uint32_t count_in(const struct name_set *set, const char *const *names, uint32_t count)
{
	uint32_t found = 0;

	for (uint32_t i = 0; i < count; i++)
		found += find_name(set, names[i]) >= 0;
	return found;
}

/* Leaves the table out of order. */
static void remove_entry(struct npuq_route_table *table, uint32_t index)
{
	table->entries[index] = table->entries[--table->count];
}

static int take_over_sources(const struct request *request, struct npuq_route_table *table)
{
	struct npuq_shm *shm = npuq_shm_of(request->group);

	for (uint32_t i = table->count; i--;) {
		const struct npuq_route_entry *entry = &table->entries[i];

		if (!entry->owner ||
		    !count_in(&request->sources, entry->route.sources, entry->route.source_count))
			continue;
		if (entry->owner != request->owner && npuq_is_router(request->group, entry->owner))
			return npuq_fail(
				-EBUSY,
				"queue '%s' has a router already, process %u; 'npuq route bind' adds to its routes",
				entry->route.sources[0], npuq_shm_member(shm, entry->owner)->pid);
		remove_entry(table, i);
	}
	return 0;
}

static int append_entries(const struct request *request, struct npuq_route_table *table)
{
	const struct npuq_route *route = &request->route;
	uint32_t froms = route->flags & NPUQ_ROUTE_MERGE ? 1 : route->source_count;
	uint32_t tos = route->flags & NPUQ_ROUTE_HASH ? 1 : route->destination_count;
	struct npuq_route_entry *entries;

	if (froms * tos > NPUQ_MAX_ROUTES)
		return npuq_fail(-E2BIG, "that is %u routes, and a group has at most %d",
				 froms * tos, NPUQ_MAX_ROUTES);
	entries = reallocarray(table->entries, table->count + froms * tos, sizeof(*entries));
	if (!entries)
		return npuq_fail_nomem();
	table->entries = entries;
	for (uint32_t from = 0; from < froms; from++) {
		for (uint32_t to = 0; to < tos; to++) {
			struct npuq_route_entry *entry = &entries[table->count++];

			*entry = (struct npuq_route_entry){ *route, request->owner };
			entry->route.sources += from;
			entry->route.source_count /= froms;
			entry->route.destinations += to;
			entry->route.destination_count /= tos;
		}
	}
	return 0;
}

static int create_missing(const struct request *request, const char *const *names, uint32_t count,
			  uint32_t policy)
{
	struct npuq_queue_opts opts = { sizeof(opts), NPUQ_OPEN_NEW, request->route.depth, policy };

	for (uint32_t i = 0; i < count; i++) {
		struct npuq_queue *queue = NULL;
		int ret = npuq_queue_open(request->group, names[i], &opts, &queue);

		if (ret && ret != -EEXIST)
			return ret;
		npuq_queue_close(queue);
	}
	return 0;
}

static int add_routes(struct request *request, struct npuq_route_table *table)
{
	const struct npuq_route *route = &request->route;
	struct npuq_route_survey survey;
	int ret = request->owner ? take_over_sources(request, table) : 0;

	if (!ret)
		ret = append_entries(request, table);
	if (!ret)
		ret = npuq_route_table_normalize(table);
	if (!ret)
		ret = npuq_route_survey(request->group, route, &survey);
	if (!ret)
		ret = create_missing(request, route->sources, route->source_count, 0);
	if (ret)
		return ret;
	return create_missing(request, route->destinations, route->destination_count,
			      survey.has_custom_ids ? NPUQ_QUEUE_CUSTOM_IDS : 0);
}

static int bind_routes(struct request *request, const struct npuq_route *route)
{
	uint64_t deadline = npuq_now() + BUSY_GRACE_NS;
	int ret = read_request(request, route);

	if (!ret)
		ret = fill_in_defaults(&request->route);
	if (ret)
		return ret;
	while ((ret = change_routes(request, add_routes)) == -EBUSY && npuq_now() < deadline)
		usleep(BUSY_PAUSE_US);
	return ret;
}

int npuq_route_bind(struct npuq_group *group, const struct npuq_route *route)
{
	return bind_routes(&(struct request){ group }, route);
}

int npuq_route_bind_own(struct npuq_queue *mailbox, const struct npuq_route *route)
{
	struct request request = { mailbox->group, .owner = npuq_group_member(mailbox->group),
				   .mailbox = mailbox };

	return bind_routes(&request, route);
}

/* All of @names are in @set. */
static void mark_unbound(struct name_set *set, const char *const *names, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		set->unbound[find_name(set, names[i])] = true;
}

static int remove_named(struct request *request, struct npuq_route_table *table)
{
	for (uint32_t i = table->count; i--;) {
		const struct npuq_route *route = &table->entries[i].route;
		uint32_t sources = count_in(&request->sources, route->sources, route->source_count);
		uint32_t destinations = route->destination_count;

		if (request->destinations.count)
			destinations = count_in(&request->destinations, route->destinations,
						route->destination_count);
		if (!sources || !destinations)
			continue;
		if (sources < route->source_count)
			return npuq_fail(
				-EINVAL,
				"%u queues, from '%s' on, are merged: unbind them all at once",
				route->source_count, route->sources[0]);
		if (destinations < route->destination_count)
			return npuq_fail(
				-EINVAL,
				"%u queues, from '%s' on, share messages by hash: unbind them all at once",
				route->destination_count, route->destinations[0]);
		mark_unbound(&request->sources, route->sources, route->source_count);
		if (request->destinations.count)
			mark_unbound(&request->destinations, route->destinations,
				     route->destination_count);
		remove_entry(table, i);
	}
	return npuq_route_table_normalize(table);
}

/* Unbinding twice is no error, but a mistyped name must not pass for a route that is gone. */
static void warn_of_unmatched(const struct name_set *set, const char *direction)
{
	for (uint32_t i = 0; i < set->count; i++)
		if (!set->unbound[i])
			npuq_log(NPUQ_LOG_WARNING, "there was no such route %s queue '%s'",
				 direction, set->names[i]);
}

int npuq_route_unbind(struct npuq_group *group, const struct npuq_route *route)
{
	struct request request = { group };
	int ret = read_request(&request, route);

	if (!ret)
		ret = change_routes(&request, remove_named);
	if (ret)
		return ret;
	warn_of_unmatched(&request.sources, "from");
	if (memchr(request.sources.unbound, true, request.sources.count))
		warn_of_unmatched(&request.destinations, "to");
	return 0;
}

static int remove_owned(struct request *request, struct npuq_route_table *table)
{
	for (uint32_t i = table->count; i--;)
		if (table->entries[i].owner == request->owner)
			remove_entry(table, i);
	return npuq_route_table_normalize(table);
}

int npuq_route_unbind_own(struct npuq_queue *mailbox)
{
	struct request request = { mailbox->group, .owner = npuq_group_member(mailbox->group),
				   .mailbox = mailbox };

	return change_routes(&request, remove_owned);
}
