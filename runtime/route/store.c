// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/error.h"
#include "queue/mbuf.h"
#include "route/store.h"

#define STORE_NAME NPUQ_RESERVED_PREFIX "s"
#define MAILBOX_PREFIX NPUQ_RESERVED_PREFIX "r."

/* The routes, and those that replace them. */
#define STORE_DEPTH 2
#define MAILBOX_DEPTH 4

#define PAUSE_US 500
#define LOCK_TIMEOUT_NS 5000000000
#define ROUTER_TIMEOUT_NS 2000000000

int npuq_route_store_open(struct npuq_group *group, struct npuq_queue **store)
{
	struct npuq_queue_opts opts = { sizeof(opts), .depth = STORE_DEPTH };

	return npuq_queue_open_any(group, STORE_NAME, &opts, store);
}

int npuq_route_store_lock(struct npuq_group *group, struct npuq_queue **store)
{
	struct npuq_queue_opts opts = { sizeof(opts), .depth = STORE_DEPTH,
					.use = NPUQ_EXCLUSIVE_WRITER };
	uint64_t deadline = npuq_now() + LOCK_TIMEOUT_NS;
	int ret;

	while ((ret = npuq_queue_open_any(group, STORE_NAME, &opts, store)) == -EBUSY) {
		if (npuq_now() > deadline)
			return npuq_fail(
				-ENOLCK,
				"another process, perhaps stopped, is changing the routes of group '%s'",
				group->name);
		usleep(PAUSE_US);
	}
	return ret;
}

bool npuq_route_store_is_locked(struct npuq_queue *store)
{
	return npuq_observe(&store->ring.queue->sides[NPUQ_PRODUCERS].exclusive);
}

static int load(struct npuq_ring *ring, struct npuq_route_table *table)
{
	/* A private copy needs no mbuf, so routes can be read and removed in a full group. */
	for (;;) {
		uint64_t head = npuq_ring_head(ring), newest = npuq_ring_tail(ring) - 1, size;
		struct npuq_shm_mbuf *mbuf = npuq_ring_waiting_at(ring, newest);
		const char *shared;
		char *bytes;
		int ret;

		if (head == newest + 1) {
			*table = (struct npuq_route_table){};
			return 0;
		}
		if (!mbuf)
			continue;
		size = npuq_min(READ_ONCE(mbuf->length), NPUQ_MAX_TABLE_SIZE);
		shared = npuq_shm_at(ring->shm, npuq_shm_place(ring->shm, mbuf), size);
		bytes = calloc(1, size + 1);
		if (!bytes)
			return npuq_fail_nomem();
		if (shared)
			memcpy(bytes, shared, size);
		smp_rmb();
		if (npuq_ring_waiting_at(ring, newest) == mbuf) {
			ret = npuq_route_table_decode(bytes, size, table);
			return ret ? npuq_fail_in(ret, "queue '" STORE_NAME "'") : 0;
		}
		free(bytes);
	}
}

int npuq_route_store_load(struct npuq_group *group, struct npuq_route_table *table)
{
	struct npuq_ring ring;

	if (!npuq_ring_find(npuq_shm_of(group), STORE_NAME, &ring))
		return load(&ring, table);
	*table = (struct npuq_route_table){};
	return 0;
}

/* Enqueues @table, from memory that the group keeps for itself and messages cannot use up. */
static int post(struct npuq_queue *queue, const struct npuq_route_table *table)
{
	size_t size = npuq_route_table_encode(table, NULL);
	struct npuq_shm *shm = queue->ring.shm;
	struct npuq_shm_mbuf *mbuf;
	struct npuq_mbuf *handle;
	int ret;

	ret = npuq_patiently(shm, npuq_shm_alloc_in(shm, NPUQ_HEAP_SYSTEM, NPUQ_HELD, size, &mbuf));
	if (ret)
		return npuq_group_fail(queue->group, ret, "change the routes");
	npuq_route_table_encode(table, npuq_data_of(shm, mbuf));
	handle = npuq_mbuf_for(queue->group, mbuf);
	ret = npuq_enqueue(queue, handle, 0);
	if (ret)
		npuq_mbuf_free(handle);
	return ret;
}

static void name_mailbox(char name[NPUQ_QUEUE_NAME_SIZE], uint32_t member)
{
	snprintf(name, NPUQ_QUEUE_NAME_SIZE, MAILBOX_PREFIX "%u", member);
}

static int open_existing(struct npuq_group *group, const char *name, struct npuq_queue **queue)
{
	struct npuq_queue_opts opts = { sizeof(opts), NPUQ_OPEN_EXISTING };

	return npuq_queue_open_any(group, name, &opts, queue);
}

static uint32_t router_of(struct npuq_ring *mailbox)
{
	struct npuq_queue_stats stats;

	npuq_ring_stats(mailbox, &stats);
	return stats.consumers.exclusive;
}

bool npuq_is_router(struct npuq_group *group, uint32_t member)
{
	char name[NPUQ_QUEUE_NAME_SIZE];
	struct npuq_ring mailbox;

	name_mailbox(name, member);
	return member && !npuq_ring_find(npuq_shm_of(group), name, &mailbox) &&
	       router_of(&mailbox) == member;
}

/* Opens the next mailbox from queue *@id on, and removes those of dead routers on the way. */
static struct npuq_queue *next_mailbox(struct npuq_group *group, uint32_t *id)
{
	struct npuq_shm *shm = npuq_shm_of(group);

	while (*id < npuq_shm_queue_top(shm)) {
		char name[NPUQ_QUEUE_NAME_SIZE] = {};
		struct npuq_queue *mailbox;

		memcpy(name, shm->queues[(*id)++].name, sizeof(name) - 1);
		if (strncmp(name, MAILBOX_PREFIX, strlen(MAILBOX_PREFIX)) ||
		    open_existing(group, name, &mailbox))
			continue;
		if (router_of(&mailbox->ring))
			return mailbox;
		npuq_router_mailbox_close(mailbox);
	}
	return NULL;
}

static int notify_routers(struct npuq_group *group)
{
	struct npuq_queue *mailbox;
	uint32_t id = 0;
	int ret = 0;

	while (!ret && (mailbox = next_mailbox(group, &id))) {
		ret = post(mailbox, &(struct npuq_route_table){});
		/* A full one says enough already. */
		if (ret == -EAGAIN)
			ret = 0;
		npuq_queue_close(mailbox);
	}
	return ret;
}

static int keep_newest(struct npuq_queue *store, uint64_t count)
{
	uint64_t tail = npuq_ring_tail(&store->ring);
	int ret = 0;

	for (uint64_t head = npuq_ring_head(&store->ring); !ret && head + count < tail; head++)
		ret = npuq_queue_consume(store, head + 1);
	return ret;
}

int npuq_route_store_commit(struct npuq_queue *store, const struct npuq_route_table *table)
{
	/* The last writer may have died before it dropped the old routes. */
	int ret = keep_newest(store, 1);

	if (!ret)
		ret = notify_routers(store->group);
	if (!ret && table->count)
		ret = post(store, table);
	if (ret)
		return ret;
	return keep_newest(store, !!table->count);
}

/* One notice is this router's own. Whoever sent the other may be the one that it waits for. */
static bool is_awaited(struct npuq_queue *own_mailbox)
{
	return own_mailbox &&
	       npuq_ring_tail(&own_mailbox->ring) > npuq_ring_head(&own_mailbox->ring) + 1;
}

void npuq_routers_await(struct npuq_group *group, struct npuq_queue *own_mailbox)
{
	uint64_t deadline = npuq_now() + ROUTER_TIMEOUT_NS;
	struct npuq_queue *mailbox;
	uint32_t id = 0;

	while ((mailbox = next_mailbox(group, &id))) {
		uint64_t notices = npuq_ring_tail(&mailbox->ring);
		uint32_t router;

		/* This member's own router may be waiting for this very thread. */
		while ((router = router_of(&mailbox->ring)) && router != npuq_group_member(group) &&
		       npuq_ring_head(&mailbox->ring) < notices && !is_awaited(own_mailbox)) {
			if (npuq_now() > deadline) {
				npuq_log(
					NPUQ_LOG_WARNING,
					"router %u does not answer; it will follow the new routes when it next runs",
					router);
				break;
			}
			usleep(PAUSE_US);
			npuq_backend_reap(&group->membership);
		}
		npuq_queue_close(mailbox);
	}
}

int npuq_router_mailbox_open(struct npuq_group *group, struct npuq_queue **mailbox)
{
	struct npuq_queue_opts opts = { sizeof(opts), .depth = MAILBOX_DEPTH,
					.use = NPUQ_EXCLUSIVE_READER };
	char name[NPUQ_QUEUE_NAME_SIZE];
	int ret;

	name_mailbox(name, npuq_group_member(group));
	ret = npuq_queue_open_any(group, name, &opts, mailbox);
	return ret == -EBUSY ? npuq_fail(ret, "this member has a router already") : ret;
}

void npuq_router_mailbox_close(struct npuq_queue *mailbox)
{
	char name[NPUQ_QUEUE_NAME_SIZE];
	struct npuq_group *group;
	bool is_member;

	if (!mailbox)
		return;
	group = mailbox->group;
	is_member = group->open;
	memcpy(name, mailbox->name, sizeof(name));
	npuq_queue_close(mailbox);
	/* If someone has it open, the next change of routes removes it. */
	if (is_member)
		npuq_queue_remove(group, name);
}
