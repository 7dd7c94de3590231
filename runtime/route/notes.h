/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What a router keeps in each source, for its successor and for queries. */
#ifndef NPUQ_ROUTE_NOTES_H
#define NPUQ_ROUTE_NOTES_H

#include "queue/queue.h"

#define NPUQ_MERGED_DEALERS 16

/* Any change here needs a new FORMAT_VERSION in table.c. */
struct npuq_route_notes {
	/* A merge's, in its first source. */
	__u64 last_id;
	__u64 highest_id;
	__u64 gaps;
	__u64 late;
	/* ENOLCK or ENOBUFS while that holds the feed up. */
	__u64 lack;
	/* Each source of a merge counts its ends of streams; see merge_end(). */
	__u64 ends;
	/* See deal.h. */
	__u64 dealer;
	__u64 dealt;
	__u64 merged_deals[NPUQ_MERGED_DEALERS];
};

_Static_assert(sizeof(struct npuq_route_notes) <= sizeof(struct npuq_shm_notes), "they fit");

static inline struct npuq_route_notes *npuq_route_notes(const struct npuq_ring *ring)
{
	return (struct npuq_route_notes *)&ring->queue->route;
}

#endif
