// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "chain.h"
#include "heap.h"
#include "mbuf.h"

static __u32 previous_index(__u64 chained_state)
{
	return npuq_state_detail(chained_state) >> NPUQ_INDEX_BITS;
}

struct npuq_shm_mbuf *npuq_chain_next(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf)
{
	struct npuq_shm_mbuf *next = npuq_shm_mbuf(shm, READ_ONCE(mbuf->next));
	__u64 state = npuq_observe(&next->state);

	if (npuq_state_kind(state) != NPUQ_CHAINED ||
	    previous_index(state) != npuq_shm_index(shm, mbuf))
		return NULL;
	return next;
}

static __u32 find_last(struct npuq_shm *shm, struct npuq_shm_mbuf *first,
		       struct npuq_shm_mbuf **last)
{
	__u32 count = 0;

	do {
		*last = first;
		first = npuq_chain_next(shm, first);
	} while (++count < NPUQ_MAX_CHAIN && first);
	return count;
}

__u32 npuq_chain_count(struct npuq_shm *shm, struct npuq_shm_mbuf *first)
{
	return find_last(shm, first, &first);
}

__u64 npuq_chain_top_state(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf)
{
	__u64 state = npuq_observe(&mbuf->state);

	for (__u32 step = 0; npuq_state_kind(state) == NPUQ_CHAINED && step < NPUQ_MAX_CHAIN;
	     step++)
		state = npuq_observe(&npuq_shm_mbuf(shm, previous_index(state))->state);
	return state;
}

static void link_after(struct npuq_shm *shm, struct npuq_shm_mbuf *last, struct npuq_shm_mbuf *mbuf)
{
	__u64 detail = (__u64)npuq_shm_index(shm, last) << NPUQ_INDEX_BITS | mbuf->serial;

	WRITE_ONCE(last->next, npuq_shm_index(shm, mbuf));
	npuq_publish(&mbuf->state, npuq_state(NPUQ_CHAINED, 0, detail));
}

int npuq_chain_append(struct npuq_shm *shm, struct npuq_shm_mbuf *first,
		      struct npuq_shm_mbuf *second)
{
	struct npuq_shm_mbuf *last;

	if (first == second)
		return -EINVAL;
	if (find_last(shm, first, &last) + npuq_chain_count(shm, second) > NPUQ_MAX_CHAIN)
		return -E2BIG;
	link_after(shm, last, second);
	return 0;
}

void npuq_chain_dissolve(struct npuq_shm *shm, struct npuq_shm_mbuf *first)
{
	struct npuq_shm_mbuf *last;

	/* From the end, so that what is left is always a chain. */
	for (__u32 count = npuq_chain_count(shm, first); count; count--) {
		find_last(shm, first, &last);
		npuq_shm_dissolve(shm, last, npuq_shm_state(last));
	}
}

void npuq_shm_share(struct npuq_shm_mbuf *mbuf)
{
	WRITE_ONCE(mbuf->shared, true);
	/*
	 * Pairs with npuq_cache_take(), which holds the mbuf and then reads the flag: either it sees the
	 * flag and leaves the block alone, or our caller sees that the tenure has ended.
	 */
	smp_mb();
}

static struct npuq_shm_mbuf *take_unused(struct npuq_shm *shm, bool from_reserve)
{
	struct npuq_shm_mbuf *mbuf = npuq_unused_take(shm, false);

	if (mbuf)
		return mbuf;
	npuq_shm_take_back(shm);
	return npuq_unused_take(shm, from_reserve);
}

/* Under the lock. Turns the unused @copy into another user of @source's block. */
static void copy_one(struct npuq_shm *shm, struct npuq_shm_mbuf *source, struct npuq_shm_mbuf *copy)
{
	struct npuq_shm_block *block = npuq_shm_block(shm, source->block);

	npuq_shm_share(source);
	block->users++;
	block->aliased = true;
	WRITE_ONCE(copy->block, source->block);
	copy->shared = true;
	copy->size_class = 0;
	WRITE_ONCE(copy->size, READ_ONCE(source->size));
	copy->length = READ_ONCE(source->length);
	copy->transaction_id = READ_ONCE(source->transaction_id);
	WRITE_ONCE(copy->serial, npuq_shm_next_serial(copy));
	/* Pairs with npuq_shm_head(). */
	copy->has_head = smp_load_acquire(&source->has_head);
	if (copy->has_head)
		shm->heads[npuq_shm_index(shm, copy)] = shm->heads[npuq_shm_index(shm, source)];
	WRITE_ONCE(shm->places[npuq_shm_index(shm, copy)], npuq_shm_place(shm, source));
}

int npuq_chain_copy(struct npuq_shm *shm, struct npuq_shm_mbuf *first, __u64 state,
		    struct npuq_shm_mbuf **out)
{
	struct npuq_shm_mbuf *source = first, *result = NULL, *last = NULL;
	int ret = npuq_shm_lock(shm);

	if (ret)
		return ret;
	for (__u32 count = 0; source && count < NPUQ_MAX_CHAIN; count++) {
		/* A consumer that peeks must be able to empty a group that is out of mbufs. */
		struct npuq_shm_mbuf *copy =
			take_unused(shm, npuq_state_kind(state) == NPUQ_QUEUED);

		/* While the first is in its state, the source has a block. */
		if (!copy || npuq_observe(&first->state) != state) {
			if (copy)
				npuq_unused_put(shm, copy);
			ret = copy ? -ESTALE : -ENOBUFS;
			break;
		}
		copy_one(shm, source, copy);
		npuq_publish(&copy->state, npuq_state(NPUQ_HELD, shm->slot, copy->serial));
		if (last)
			link_after(shm, last, copy);
		result = result ?: copy;
		last = copy;
		source = npuq_chain_next(shm, source);
	}
	npuq_shm_unlock(shm);

	/* What was read above counts only if the state still holds after it. */
	smp_rmb();
	if (!ret && READ_ONCE(first->state) != state)
		ret = -ESTALE;
	if (ret && result)
		npuq_shm_free(shm, NULL, result);
	*out = result;
	return ret;
}
