// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include "channel/arrival.h"
#include "common/error.h"
#include "core/chain.h"
#include "core/heap.h"

struct npuq_aside_part {
	uint64_t length;
	uint8_t *bytes;
	struct npuq_head head;
};

/* An mbuf that is wanted. */
struct claim {
	uint64_t length;
	struct npuq_shm_mbuf **mbuf;
};

static struct npuq_shm_mbuf *entry_of(struct npuq_group *group, struct npuq_mbuf *mbuf)
{
	return npuq_shm_mbuf(npuq_shm_of(group), npuq_handle_index(npuq_handle_of(mbuf)));
}

static int init_part(struct npuq_aside_part *part, uint64_t length)
{
	*part = (struct npuq_aside_part){ length, malloc(length ?: 1) };
	return part->bytes ? 0 : npuq_fail_nomem();
}

static void free_parts(struct npuq_aside_part *parts, uint32_t count)
{
	while (count)
		free(parts[--count].bytes);
	free(parts);
}

static int add_mbuf(struct npuq_arrival *arrival, uint64_t length)
{
	struct npuq_mbuf *mbuf;
	int ret = npuq_mbuf_alloc(arrival->group, length, 0, &mbuf);

	if (unlikely(ret))
		return ret;
	arrival->mbuf = entry_of(arrival->group, mbuf);
	arrival->body = npuq_data_of(npuq_shm_of(arrival->group), arrival->mbuf);
	if (likely(!arrival->chain)) {
		arrival->chain = mbuf;
		return 0;
	}
	ret = npuq_mbuf_append(arrival->chain, mbuf);
	if (ret)
		npuq_mbuf_free(mbuf);
	return ret;
}

int npuq_arrival_add(struct npuq_arrival *arrival, uint64_t length)
{
	int ret;

	if (unlikely(arrival->aside)) {
		ret = init_part(&arrival->aside[arrival->parts], length);
		arrival->body = arrival->aside[arrival->parts].bytes;
	} else {
		ret = add_mbuf(arrival, length);
	}
	if (unlikely(ret))
		return ret;
	arrival->parts++;
	arrival->size += npuq_footprint(npuq_shm_of(arrival->group), length);
	arrival->body_left = length;
	return 0;
}

struct npuq_head *npuq_arrival_head(struct npuq_arrival *arrival)
{
	if (arrival->aside)
		return &arrival->aside[arrival->parts - 1].head;
	return npuq_shm_head(npuq_shm_of(arrival->group), arrival->mbuf);
}

int npuq_arrival_set_aside(struct npuq_arrival *arrival)
{
	struct npuq_shm_mbuf *mbuf = entry_of(arrival->group, arrival->chain);
	struct npuq_aside_part *parts = malloc(NPUQ_MAX_CHAIN * sizeof(*parts));
	struct npuq_shm *shm = npuq_shm_of(arrival->group);
	uint8_t *body = NULL;

	if (!parts)
		return npuq_fail_nomem();
	for (uint32_t i = 0; i < arrival->parts; i++, mbuf = npuq_chain_next(shm, mbuf)) {
		uint64_t filled = mbuf->length - (mbuf == arrival->mbuf ? arrival->body_left : 0);

		if (init_part(&parts[i], mbuf->length)) {
			free_parts(parts, i);
			return -ENOMEM;
		}
		parts[i].head = *npuq_shm_head(shm, mbuf);
		body = mempcpy(parts[i].bytes, npuq_data_of(shm, mbuf), filled);
	}
	npuq_mbuf_free(arrival->chain);
	arrival->chain = NULL;
	arrival->mbuf = NULL;
	arrival->aside = parts;
	arrival->body = body;
	return 0;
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

/* All or none, and past the caches, whose mbufs may lie anywhere in the heap. */
static int allocate_chain(const struct npuq_arrival *arrival, struct npuq_shm_mbuf **mbufs)
{
	struct npuq_shm *shm = npuq_shm_of(arrival->group);
	struct claim claims[NPUQ_MAX_CHAIN];

	if (npuq_shm_lock(shm))
		return -EAGAIN;
	npuq_shm_take_back(shm);
	npuq_shm_unlock(shm);
	for (uint32_t i = 0; i < arrival->parts; i++)
		claims[i] = (struct claim){ arrival->aside[i].length, &mbufs[i] };
	qsort(claims, arrival->parts, sizeof(*claims), most_aligned_first);
	for (uint32_t done = 0; done < arrival->parts; done++) {
		if (!npuq_shm_alloc(shm, NULL, claims[done].length, 0, NPUQ_QUICK,
				    claims[done].mbuf))
			continue;
		while (done--)
			npuq_shm_free(shm, NULL, *claims[done].mbuf);
		return -EAGAIN;
	}
	return 0;
}

static int allocate_one(const struct npuq_arrival *arrival, struct npuq_shm_mbuf **out)
{
	struct npuq_mbuf *mbuf;
	int ret = npuq_mbuf_alloc(arrival->group, arrival->aside->length, 0, &mbuf);

	if (!ret)
		*out = entry_of(arrival->group, mbuf);
	return ret;
}

int npuq_arrival_place(struct npuq_arrival *arrival)
{
	struct npuq_shm *shm = npuq_shm_of(arrival->group);
	struct npuq_shm_mbuf *mbufs[NPUQ_MAX_CHAIN] = {};
	int ret =
		arrival->parts > 1 ? allocate_chain(arrival, mbufs) : allocate_one(arrival, mbufs);

	if (ret)
		return ret;
	for (uint32_t i = 0; i < arrival->parts; i++) {
		const struct npuq_aside_part *part = &arrival->aside[i];

		*npuq_shm_head(shm, mbufs[i]) = part->head;
		memcpy(npuq_data_of(shm, mbufs[i]), part->bytes, part->length);
		if (i)
			npuq_chain_append(shm, mbufs[0], mbufs[i]);
	}
	free_parts(arrival->aside, arrival->parts);
	arrival->aside = NULL;
	arrival->chain = npuq_mbuf_for(arrival->group, mbufs[0]);
	return 0;
}

void npuq_arrival_clear(struct npuq_arrival *arrival)
{
	if (unlikely(arrival->aside))
		free_parts(arrival->aside, arrival->parts);
	if (unlikely(arrival->chain))
		npuq_mbuf_free(arrival->chain);
	*arrival = (struct npuq_arrival){ arrival->group };
}
