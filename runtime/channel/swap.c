// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include "channel/swap.h"
#include "core/chain.h"
#include "core/heap.h"
#include "queue/mbuf.h"
#include "queue/span.h"

struct part {
	uint64_t length;
	struct npuq_head head;
};

struct npuq_swapped_chain {
	struct npuq_group *group;
	unsigned int count;
	struct part parts[NPUQ_MAX_CHAIN];
	/* The parts' data, in turn. */
	uint8_t bytes[];
};

/* An mbuf that is wanted. */
struct claim {
	uint64_t length;
	struct npuq_shm_mbuf **mbuf;
};

struct npuq_swapped_chain *npuq_swap_out(struct npuq_group *group, struct npuq_mbuf *chain)
{
	struct npuq_shm *shm = npuq_shm_of(group);
	struct npuq_shm_mbuf *first = npuq_mbuf_owned(group, chain);
	struct npuq_swapped_chain *swapped =
		malloc(sizeof(*swapped) + npuq_message_bytes(shm, first));
	uint8_t *to;

	if (!swapped)
		return NULL;
	swapped->group = group;
	swapped->count = 0;
	to = swapped->bytes;
	for (struct npuq_shm_mbuf *mbuf = first; mbuf; mbuf = npuq_chain_next(shm, mbuf)) {
		swapped->parts[swapped->count++] =
			(struct part){ mbuf->length, *npuq_shm_head(shm, mbuf) };
		to = mempcpy(to, npuq_data_of(shm, mbuf), mbuf->length);
	}
	npuq_mbuf_free(chain);
	return swapped;
}

static int alignment_order(const struct claim *claim)
{
	return __builtin_ctzll(npuq_align(claim->length ?: 1, NPUQ_LINE));
}

/* A block is aligned as its size is, so in this order none needs padding. */
static int most_aligned_first(const void *a, const void *b)
{
	return alignment_order(b) - alignment_order(a);
}

/* Past the caches, whose mbufs may lie anywhere in the heap. */
static int allocate_all(struct npuq_shm *shm, struct claim *claims, unsigned int count)
{
	if (npuq_shm_lock(shm))
		return -EAGAIN;
	npuq_shm_take_back(shm);
	npuq_shm_unlock(shm);
	qsort(claims, count, sizeof(*claims), most_aligned_first);
	for (unsigned int done = 0; done < count; done++) {
		if (!npuq_shm_alloc(shm, NULL, claims[done].length, 0, NPUQ_QUICK,
				    claims[done].mbuf))
			continue;
		while (done--)
			npuq_shm_free(shm, NULL, *claims[done].mbuf);
		return -EAGAIN;
	}
	return 0;
}

int npuq_swap_in(const struct npuq_swapped_chain *swapped, uint64_t length,
		 struct npuq_mbuf **chain, struct npuq_mbuf **next)
{
	struct npuq_shm *shm = npuq_shm_of(swapped->group);
	struct npuq_shm_mbuf *mbufs[NPUQ_MAX_CHAIN];
	struct claim claims[NPUQ_MAX_CHAIN];
	const uint8_t *from = swapped->bytes;
	unsigned int count = swapped->count;

	for (unsigned int i = 0; i <= count; i++)
		claims[i] =
			(struct claim){ i < count ? swapped->parts[i].length : length, &mbufs[i] };
	if (allocate_all(shm, claims, count + 1))
		return -EAGAIN;
	for (unsigned int i = 0; i < count; i++) {
		*npuq_shm_head(shm, mbufs[i]) = swapped->parts[i].head;
		memcpy(npuq_data_of(shm, mbufs[i]), from, swapped->parts[i].length);
		from += swapped->parts[i].length;
		if (i)
			npuq_chain_append(shm, mbufs[0], mbufs[i]);
	}
	*chain = npuq_mbuf_for(swapped->group, mbufs[0]);
	*next = npuq_mbuf_for(swapped->group, mbufs[count]);
	return 0;
}
