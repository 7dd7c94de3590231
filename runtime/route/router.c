// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A router follows the group's routes, and gives its feeds their turns. */
#include <stdio.h>
#include <stdlib.h>

#include "common/error.h"
#include "route/feed.h"

/* Each look at a queue takes cache lines from whoever is at its other end. */
#define BACK_OFF_NS 500
/* How often to try for feeds that others have, and to see whether a change of routes is done. */
#define CLAIM_RETRY_NS 200000000
#define CHANGE_RETRY_NS 1000000

struct npuq_router {
	struct npuq_group *group;
	bool has_own_routes;
	struct npuq_route_waiter waiter;

	struct npuq_queue *store;
	struct npuq_route_port mailbox;
	struct npuq_route_table table;
	uint64_t version;
	/* A change may be under way for which no further notice will come. */
	bool change_pending;

	/* One for each source in the table, and in its order. */
	struct npuq_feed *feeds;
	uint32_t feed_count;
	uint32_t first_turn;
	uint64_t claim_time;
};

static uint32_t owner_of(const struct npuq_feed *feed)
{
	for (uint32_t i = 0; i < feed->entry_count; i++)
		if (feed->entries[i].owner)
			return feed->entries[i].owner;
	return 0;
}

static bool is_for_others(struct npuq_router *router, const struct npuq_feed *feed)
{
	uint32_t owner = owner_of(feed);

	return owner && owner != npuq_group_member(router->group) &&
	       (router->has_own_routes || npuq_is_router(router->group, owner));
}

static void retry_claims(struct npuq_router *router)
{
	router->claim_time = npuq_now() + CLAIM_RETRY_NS;
}

static void start_feed(struct npuq_router *router, struct npuq_feed *feed)
{
	struct npuq_route_survey survey;
	int ret;

	if (is_for_others(router, feed)) {
		npuq_feed_stop(feed);
		if (!router->has_own_routes)
			retry_claims(router);
		return;
	}
	ret = npuq_feed_start(feed);
	if (!ret) {
		feed->error = 0;
		return;
	}
	retry_claims(router);
	/* That another router has the source is no trouble. */
	for (uint32_t i = 0; ret == -EBUSY && i < feed->entry_count; i++)
		if (npuq_route_survey(router->group, &feed->entries[i].route, &survey))
			npuq_feed_warn(feed, ret);
	if (ret != -EBUSY)
		npuq_feed_warn(feed, ret);
}

static void start_feeds(struct npuq_router *router, bool also_running)
{
	router->claim_time = NPUQ_NEVER;
	for (uint32_t i = 0; i < router->feed_count; i++)
		if (also_running || !router->feeds[i].inputs)
			start_feed(router, &router->feeds[i]);
}

static void drop_feeds(struct npuq_router *router)
{
	for (uint32_t i = 0; i < router->feed_count; i++)
		npuq_feed_stop(&router->feeds[i]);
	free(router->feeds);
	npuq_route_table_fini(&router->table);
}

/* Takes the router's feed for @route's sources, or makes a new one. *@next is where to look. */
static struct npuq_feed take_feed(struct npuq_router *router, const struct npuq_route *route,
				  uint32_t *next)
{
	struct npuq_feed blank = { router->group, &router->waiter };

	for (; *next < router->feed_count; ++*next) {
		struct npuq_feed old = router->feeds[*next];

		if (strcmp(old.entries->route.sources[0], route->sources[0]) > 0)
			break;
		if (npuq_route_same_sources(&old.entries->route, route)) {
			router->feeds[(*next)++] = blank;
			return old;
		}
	}
	return blank;
}

static int load_routes(struct npuq_router *router)
{
	uint64_t version = npuq_route_store_version(router->store);
	struct npuq_route_table table;
	uint32_t count = 0, next = 0;
	struct npuq_feed *feeds;
	int ret = npuq_route_store_load(router->group, &table);

	if (ret)
		return ret;
	feeds = calloc(table.count + 1, sizeof(*feeds));
	if (!feeds) {
		npuq_route_table_fini(&table);
		return npuq_fail_nomem();
	}
	for (uint32_t i = 0; i < table.count; i++) {
		const struct npuq_route_entry *entry = &table.entries[i];

		if (!i || !npuq_route_same_sources(&entry[-1].route, &entry->route)) {
			feeds[count] = take_feed(router, &entry->route, &next);
			feeds[count].entries = entry;
			feeds[count++].entry_count = 0;
		}
		feeds[count - 1].entry_count++;
	}
	drop_feeds(router);
	router->table = table;
	router->version = version;
	router->feeds = feeds;
	router->feed_count = count;
	router->first_turn = 0;
	start_feeds(router, true);
	return 0;
}

static int follow_routes(struct npuq_router *router)
{
	struct npuq_ring *mailbox = &router->mailbox.queue->ring;
	uint64_t notices = npuq_ring_tail(mailbox);
	int ret;

	if (router->change_pending || notices > npuq_ring_head(mailbox)) {
		router->change_pending = npuq_route_store_is_locked(router->store);
		/* Whatever the version says, since a writer may have died before it showed. */
		if (!router->change_pending) {
			ret = load_routes(router);
			router->change_pending = ret;
			if (ret)
				return ret;
			return npuq_queue_consume(router->mailbox.queue, notices);
		}
	}
	if (npuq_route_store_version(router->store) != router->version)
		return load_routes(router);
	if (router->claim_time != NPUQ_NEVER && npuq_now() >= router->claim_time) {
		npuq_backend_reap(&router->group->membership);
		start_feeds(router, false);
	}
	return 0;
}

/* Returns how many messages moved. */
static int give_turns(struct npuq_router *router)
{
	int moved = 0, ret = follow_routes(router);
	uint32_t index = router->first_turn;

	if (ret)
		return ret;
	for (uint32_t i = 0; i < router->feed_count; i++) {
		int count = npuq_feed_pump(&router->feeds[index], router->store, router->version);

		index = index + 1 < router->feed_count ? index + 1 : 0;
		/* So that sources share a destination that is short of room. */
		if (count && !moved)
			router->first_turn = index;
		moved += count;
	}
	return moved;
}

/* False if there is something to do already. */
static bool prepare_to_sleep(struct npuq_router *router)
{
	struct npuq_route_waiter *waiter = &router->waiter;
	struct npuq_loop *loop = &waiter->loop;

	npuq_loop_begin_turn(loop, NPUQ_TURN_BEFORE_SLEEP);
	while (npuq_loop_poll(loop))
		;
	if (router->change_pending) {
		npuq_backend_reap(&router->group->membership);
		npuq_route_wait_until(waiter, npuq_now() + CHANGE_RETRY_NS);
	} else {
		npuq_route_wait_for(waiter, &router->mailbox);
	}
	npuq_route_wait_until(waiter, router->claim_time);
	for (uint32_t i = 0; i < router->feed_count; i++)
		npuq_feed_wait(&router->feeds[i]);
	if (loop->moved || npuq_shm_is_removed(npuq_shm_of(router->group)))
		return false;
	npuq_loop_set_timer(loop, loop->next_due);
	return npuq_route_store_version(router->store) == router->version;
}

/* Returns 0 when it is time for more turns. */
static int idle(struct npuq_router *router, int64_t timeout_ns, uint64_t start, int64_t waited)
{
	if (npuq_group_poll_removal(router->group))
		return npuq_group_removed(router->group);
	if (!timeout_ns)
		return prepare_to_sleep(router) ? -EAGAIN : 0;
	if (timeout_ns > 0 && waited >= timeout_ns)
		return -ETIMEDOUT;
	if (npuq_spin(router->group, start, waited, BACK_OFF_NS) || !prepare_to_sleep(router))
		return 0;
	return npuq_sleep_on(router->group, router->waiter.loop.epoll,
			     timeout_ns < 0 ? timeout_ns : timeout_ns - waited);
}

int npuq_router_run(struct npuq_router *router, int64_t timeout_ns)
{
	int ret = npuq_group_check(router->group);
	uint64_t start = 0;

	if (ret)
		return ret;
	while (!timeout_ns || !router->group->watches.cancelled) {
		uint64_t now;

		ret = give_turns(router);
		if (ret)
			return ret;
		now = npuq_now();
		start = start ?: now;
		ret = idle(router, timeout_ns, start, now - start);
		if (ret)
			break;
	}
	return npuq_wait_fail(ret ?: -ECANCELED, "the router of group", router->group->name,
			      "has nothing to move");
}

int npuq_router_fd(struct npuq_router *router)
{
	int ret = npuq_group_check(router->group);

	if (ret)
		return ret;
	return router->waiter.loop.epoll;
}

int npuq_router_open(struct npuq_group *group, const struct npuq_route *own,
		     struct npuq_router **out)
{
	char sentence[512];
	struct npuq_router *router;
	int ret = npuq_group_check(group);

	if (ret)
		return ret;
	router = calloc(1, sizeof(*router));
	if (!router)
		return npuq_fail_nomem();
	npuq_group_get(group);
	router->group = group;
	router->mailbox.side = NPUQ_CONSUMERS;
	router->change_pending = true;
	ret = npuq_loop_init(&router->waiter.loop);
	if (!ret)
		ret = npuq_route_store_open(group, &router->store);
	if (!ret)
		ret = npuq_router_mailbox_open(group, &router->mailbox.queue);
	if (!ret && own) {
		ret = npuq_route_bind_own(router->mailbox.queue, own);
		router->has_own_routes = !ret;
	}
	if (!ret)
		ret = load_routes(router);
	if (!ret) {
		npuq_loop_set_timer(&router->waiter.loop, NPUQ_AT_ONCE);
		*out = router;
		return 0;
	}
	snprintf(sentence, sizeof(sentence), "%s", npuq_last_error());
	npuq_router_close(router);
	return npuq_fail(ret, "%s", sentence);
}

void npuq_router_close(struct npuq_router *router)
{
	if (!router)
		return;
	drop_feeds(router);
	if (router->has_own_routes && router->group->open &&
	    !npuq_group_is_removed(router->group) && npuq_route_unbind_own(router->mailbox.queue))
		npuq_log(NPUQ_LOG_WARNING, "the router's routes stay bound: %s", npuq_last_error());
	npuq_router_mailbox_close(router->mailbox.queue);
	npuq_queue_close(router->store);
	npuq_loop_fini(&router->waiter.loop);
	npuq_group_put(router->group);
	free(router);
}
