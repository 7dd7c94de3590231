/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Transaction ids repeat once two producers share a queue. So a hash route, the dealer, numbers the
 * messages that it deals out, in their heads, and a merge goes by those numbers.
 *
 * A deal is one word: who the dealer is, among how many queues it deals, and the number, which wraps.
 */
#ifndef NPUQ_ROUTE_DEAL_H
#define NPUQ_ROUTE_DEAL_H

#include "queue/relay.h"

#define NPUQ_DEAL_WAYS_SHIFT 32
#define NPUQ_DEAL_DEALER_SHIFT 42

/*
 * Makes a deal, from 0, by a call for each of the sources that are dealt out together.
 * @front is the message in hand, or null for the others. It keeps its number across a kill, and
 * leaves it to the next if the source drops it first.
 */
uint64_t npuq_deal_add_source(uint64_t deal, struct npuq_queue *source,
			      const struct npuq_front *front);

/*
 * The deal by which a merge of @sources queues orders @front, or 0 if it must go by the id. Leaves
 * in @front only the deals that later merges need.
 */
uint64_t npuq_deal_collect(struct npuq_front *front, uint32_t sources);

static inline uint64_t npuq_deal_among(uint64_t deal, uint32_t ways)
{
	return deal | (uint64_t)ways << NPUQ_DEAL_WAYS_SHIFT;
}

static inline uint32_t npuq_deal_dealer(uint64_t deal)
{
	return deal >> NPUQ_DEAL_DEALER_SHIFT;
}

static inline bool npuq_deal_same_dealer(uint64_t a, uint64_t b)
{
	return a && b && npuq_deal_dealer(a) == npuq_deal_dealer(b);
}

/* By how many messages @deal comes after @before. */
static inline int32_t npuq_deal_distance(uint64_t deal, uint64_t before)
{
	return (int32_t)(uint32_t)(deal - before);
}

#endif
