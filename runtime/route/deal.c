// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "route/deal.h"
#include "route/notes.h"
#include "route/table.h"

#define WAYS_MASK ((1ULL << NPUQ_DEAL_DEALER_SHIFT) - (1ULL << NPUQ_DEAL_WAYS_SHIFT))
#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

_Static_assert(NPUQ_MAX_ROUTE_QUEUES <= WAYS_MASK >> NPUQ_DEAL_WAYS_SHIFT, "any set fits");

static uint32_t ways_of(uint64_t deal)
{
	return (deal & WAYS_MASK) >> NPUQ_DEAL_WAYS_SHIFT;
}

/*
 * The notes' word holds one more than the position of the last message that was given a number,
 * above the count of those before it. That message counts once some queue has it.
 */
static uint32_t count_dealt(struct npuq_queue *source, const struct npuq_front *front)
{
	__u64 *word = &npuq_route_notes(&source->ring)->dealt;
	uint32_t count = *word, last = *word >> 32;

	if (front && *word && last == (uint32_t)(front->position + 1))
		return count + 1;
	count += *word && (int32_t)((uint32_t)npuq_relay_begun(source) - last) >= 0;
	if (!front)
		return count;
	npuq_publish(word, (front->position + 1) << 32 | count);
	return count + 1;
}

uint64_t npuq_deal_add_source(uint64_t deal, struct npuq_queue *source,
			      const struct npuq_front *front)
{
	__u64 *dealer = &npuq_route_notes(&source->ring)->dealer;

	/* It must differ between hosts, and from that of an earlier queue of the same name. */
	if (!*dealer)
		*dealer = npuq_now() * GOLDEN_RATIO;
	return (deal ^ *dealer) >> NPUQ_DEAL_DEALER_SHIFT << NPUQ_DEAL_DEALER_SHIFT |
	       (uint32_t)(deal + count_dealt(source, front));
}

/* The latest dealer orders a merge only if it, with those after it, can have fed all its sources. */
uint64_t npuq_deal_collect(struct npuq_front *front, uint32_t sources)
{
	for (uint32_t ways = 1; front->deals[0];) {
		uint64_t deal = front->deals[0];

		ways *= ways_of(deal);
		/* The rest of its queues meet these in a later merge. */
		if (ways > sources) {
			front->deals[0] = npuq_deal_among(deal & ~WAYS_MASK,
							  npuq_min((ways + sources - 1) / sources,
								   ways_of(deal)));
			return deal;
		}
		front->deals[0] = front->deals[1];
		front->deals[1] = 0;
		if (ways == sources)
			return deal;
	}
	return 0;
}
