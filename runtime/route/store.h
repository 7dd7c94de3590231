/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Where a group keeps its routes: they are the newest message of one queue, so a change commits
 * with its enqueue, and being that queue's exclusive writer is a lock that a death releases.
 *
 * Each router reads a queue of its own, its mailbox. A writer puts a notice in each before it
 * commits, and a router empties its own once it has seen the lock free and then caught up.
 */
#ifndef NPUQ_ROUTE_STORE_H
#define NPUQ_ROUTE_STORE_H

#include "queue/queue.h"
#include "route/table.h"

int npuq_route_store_open(struct npuq_group *group, struct npuq_queue **store);
/* The same for writing, until the handle is closed. */
int npuq_route_store_lock(struct npuq_group *group, struct npuq_queue **store);
bool npuq_route_store_is_locked(struct npuq_queue *store);

/* Takes no lock, so that routes can be queried whoever is stopped. */
int npuq_route_store_load(struct npuq_group *group, struct npuq_route_table *table);

/* With the lock. The caller then closes @store, and calls the next. */
int npuq_route_store_commit(struct npuq_queue *store, const struct npuq_route_table *table);
/*
 * Gives other members' routers a moment to catch up, so that they have let go of old sources. A
 * router that is opening or closing passes its mailbox, and others pass null.
 */
void npuq_routers_await(struct npuq_group *group, struct npuq_queue *own_mailbox);

int npuq_router_mailbox_open(struct npuq_group *group, struct npuq_queue **mailbox);
/* @mailbox may be null. */
void npuq_router_mailbox_close(struct npuq_queue *mailbox);
bool npuq_is_router(struct npuq_group *group, uint32_t member);

/* Differs after every commit that has returned. Cheap enough to read for each message. */
static inline uint64_t npuq_route_store_version(struct npuq_queue *store)
{
	return npuq_observe(&store->ring.queue->tail) + npuq_observe(&store->ring.queue->head);
}

#endif
