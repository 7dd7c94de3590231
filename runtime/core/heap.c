// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A heap is a list of its used blocks by address, led by an empty one. Free space is the gap after
 * each block, so freeing merges by itself. Blocks are also listed in bins by the size of that gap.
 */
#include "heap.h"
#include "failure.h"
#include "queue.h"

#define LOCK_SPINS 256
/*
 * A few long-lived blocks must not split the room for far larger ones, so sizes keep apart. Large
 * blocks fill a heap from its top. Small ones fill it from its bottom, and those between from above a
 * part that is left to the small.
 */
#define SMALL_BELOW (64U << 10)
#define SMALL_PART_DIVISOR 32

/* How many gaps of each bin are tried before all are. */
#define QUICK_DEPTH 8

/* Where in a heap a block is wanted. */
struct want {
	__u64 size;
	__u64 floor;
	/* A place below this ends the search. */
	__u64 near_enough;
	bool high;
};

static __u32 first_block(enum npuq_heap_id heap)
{
	return 1 + heap;
}

static __u32 heap_of(const struct npuq_shm_block *block)
{
	return npuq_bound(READ_ONCE(block->heap), NPUQ_HEAPS);
}

static struct npuq_extent gap_after(struct npuq_shm *shm, const struct npuq_shm_block *block)
{
	const struct npuq_extent *heap = &shm->heaps[heap_of(block)];
	__u64 start = block->offset + block->size, end = heap->offset + heap->size;

	if (block->next)
		end = npuq_shm_block(shm, block->next)->offset;
	return (struct npuq_extent){ start, end - start };
}

static __u32 *bin_of(struct npuq_shm *shm, const struct npuq_shm_block *block)
{
	return &shm->header->bins[heap_of(block)][npuq_bound(READ_ONCE(block->bin), NPUQ_BINS)];
}

static void bin_add(struct npuq_shm *shm, struct npuq_shm_block *block)
{
	__u64 gap = gap_after(shm, block).size;
	__u32 *bin;

	block->bin = gap ? fls64(gap) : 0;
	if (!gap)
		return;
	bin = bin_of(shm, block);
	block->bin_prev = 0;
	block->bin_next = *bin;
	*bin = block - shm->blocks;
	npuq_shm_block(shm, block->bin_next)->bin_prev = *bin;
}

static void bin_remove(struct npuq_shm *shm, struct npuq_shm_block *block)
{
	if (!block->bin)
		return;
	npuq_shm_block(shm, block->bin_next)->bin_prev = block->bin_prev;
	if (block->bin_prev)
		npuq_shm_block(shm, block->bin_prev)->bin_next = block->bin_next;
	else
		*bin_of(shm, block) = block->bin_next;
}

/* The one write that adds a block to a heap or takes one out. */
static void set_next(struct npuq_shm *shm, struct npuq_shm_block *block, __u32 next)
{
	/* Pairs with the lock's takeover: what precedes is done by then, and what follows is not. */
	smp_wmb();
	WRITE_ONCE(block->next, next);
	/* As above. */
	smp_wmb();
	npuq_shm_block(shm, next)->prev = block - shm->blocks;
}

/* Where the block fits after @block, or 0. A block is aligned as its size is, up to a page. */
static __u64 fit_after(struct npuq_shm *shm, const struct npuq_shm_block *block, struct want want)
{
	__u64 align = npuq_min(want.size & -want.size, shm->geometry.page_size);
	struct npuq_extent gap = gap_after(shm, block);
	__u64 start = npuq_align(npuq_max(gap.offset, want.floor), align),
	      end = gap.offset + gap.size;

	if (start > end || end - start < want.size)
		return 0;
	return want.high ? (end - want.size) & ~(align - 1) : start;
}

/* Of the first @depth gaps of each bin that might serve, the one nearest the wanted end. */
static struct npuq_shm_block *find_gap(struct npuq_shm *shm, enum npuq_heap_id heap,
				       struct want want, __u32 depth)
{
	__u32 last_bin = fls64(shm->heaps[heap].size);
	struct npuq_shm_block *best = NULL;
	__u64 best_place = 0;

	for (__u32 bin = fls64(want.size); bin <= last_bin; bin++) {
		__u32 index = shm->header->bins[heap][bin];

		for (__u32 step = 0; index && step < depth; step++) {
			struct npuq_shm_block *block = npuq_shm_block(shm, index);
			__u64 place = fit_after(shm, block, want);

			if (place && place < want.near_enough)
				return block;
			if (place && (!best || (place > best_place) == want.high)) {
				best = block;
				best_place = place;
			}
			index = block->bin_next;
			npuq_shm_cond_resched(step);
		}
	}
	return best;
}

static struct want want_for(struct npuq_shm *shm, enum npuq_heap_id heap, __u64 size)
{
	__u64 small_part = shm->heaps[heap].size / SMALL_PART_DIVISOR;

	if (size < SMALL_BELOW)
		return (struct want){ .size = size,
				      .near_enough = shm->heaps[heap].offset + small_part };
	if (size >= npuq_min(shm->header->largest_block / 2, small_part))
		return (struct want){ .size = size, .high = true };
	return (struct want){ .size = size, .floor = shm->heaps[heap].offset + small_part };
}

static void unused_block_put(struct npuq_shm *shm, struct npuq_shm_block *block)
{
	block->next = shm->header->unused_blocks;
	shm->header->unused_blocks = block - shm->blocks;
}

static __u32 carve(struct npuq_shm *shm, enum npuq_heap_id heap, __u64 size)
{
	struct npuq_shm_header *header = shm->header;
	struct npuq_shm_block *before, *block;
	struct want want = want_for(shm, heap, size);
	__u32 index = header->unused_blocks;

	before = find_gap(shm, heap, want, QUICK_DEPTH);
	if (!before) {
		want.floor = 0;
		before = find_gap(shm, heap, want, shm->block_count);
	}
	if (!before)
		return 0;
	if (index)
		header->unused_blocks = npuq_shm_block(shm, index)->next;
	else
		index = header->block_top++;
	block = npuq_shm_block(shm, index);
	block->offset = fit_after(shm, before, want);
	block->size = size;
	block->next = before->next;
	block->users = 1;
	block->aliased = false;
	block->recorded = false;
	WRITE_ONCE(block->heap, heap);
	bin_remove(shm, before);
	npuq_shm_block(shm, block->next)->prev = index;
	set_next(shm, before, index);
	bin_add(shm, before);
	bin_add(shm, block);
	if (heap == NPUQ_HEAP_DATA) {
		header->growth += size;
		header->largest_block = npuq_max(header->largest_block, size);
		WRITE_ONCE(header->data_used, header->data_used + size);
	}
	return index;
}

__u32 npuq_block_alloc(struct npuq_shm *shm, enum npuq_heap_id heap, __u64 size)
{
	__u32 index;

	size = npuq_align(size ?: 1, NPUQ_LINE);
	index = carve(shm, heap, size);
	return index || heap == NPUQ_HEAP_DATA ? index : carve(shm, NPUQ_HEAP_DATA, size);
}

__u32 npuq_system_block_alloc(struct npuq_shm *shm, __u64 size)
{
	__u32 index = npuq_block_alloc(shm, NPUQ_HEAP_SYSTEM, size);

	if (index)
		return index;
	npuq_shm_take_back(shm);
	return npuq_block_alloc(shm, NPUQ_HEAP_SYSTEM, size);
}

void npuq_block_put(struct npuq_shm *shm, __u32 index)
{
	struct npuq_shm_block *block = npuq_shm_block(shm, index);
	struct npuq_shm_block *before = npuq_shm_block(shm, block->prev);

	if (--block->users)
		return;
	if (heap_of(block) == NPUQ_HEAP_DATA) {
		shm->header->growth -= npuq_min(shm->header->growth, block->size);
		WRITE_ONCE(shm->header->data_used, shm->header->data_used - block->size);
	}
	bin_remove(shm, block);
	bin_remove(shm, before);
	set_next(shm, before, block->next);
	bin_add(shm, before);
	unused_block_put(shm, block);
}

struct npuq_shm_mbuf *npuq_unused_take(struct npuq_shm *shm, bool from_reserve)
{
	struct npuq_shm_header *header = shm->header;
	struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, header->unused_mbufs);

	if (header->mbufs_taken >=
	    shm->geometry.max_mbufs + (from_reserve ? NPUQ_RESERVED_MBUFS : 0))
		return NULL;
	header->mbufs_taken++;
	if (header->unused_mbufs) {
		header->unused_mbufs = mbuf->next;
	} else {
		mbuf = npuq_shm_mbuf(shm, header->mbuf_top);
		WRITE_ONCE(header->mbuf_top, header->mbuf_top + 1);
	}
	mbuf->next = 0;
	mbuf->in_op = NPUQ_OP_UNUSED;
	mbuf->shared = false;
	return mbuf;
}

void npuq_unused_put(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf)
{
	mbuf->next = shm->header->unused_mbufs;
	shm->header->unused_mbufs = npuq_shm_index(shm, mbuf);
	shm->header->mbufs_taken--;
}

void npuq_shm_dissolve(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, __u64 state)
{
	if (!npuq_cas(&mbuf->state, state, NPUQ_RELEASED))
		return;
	/*
	 * An interrupt cannot take the lock to pin a block. It sets both of these, and then checks
	 * that the tenure goes on: so either it has seen the swap above, or we see them.
	 */
	if (READ_ONCE(mbuf->shared) && (READ_ONCE(shm->header->reports_waiting) ||
					npuq_members_count(npuq_shm_keepers(shm, mbuf))))
		return;
	npuq_publish(&mbuf->state, NPUQ_UNUSED);
	npuq_block_put(shm, mbuf->block);
	npuq_unused_put(shm, mbuf);
}

void npuq_shm_take_back(struct npuq_shm *shm)
{
	for (__u32 index = npuq_shm_mbuf_top(shm); index-- > 1;) {
		struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, index);
		__u64 state = READ_ONCE(mbuf->state);

		if (npuq_state_kind(state) == NPUQ_CACHED || state == NPUQ_RELEASED)
			npuq_shm_dissolve(shm, mbuf, state);
		npuq_shm_cond_resched(index);
	}
	shm->header->growth = 0;
}

static void count_mbufs(struct npuq_shm *shm)
{
	__u32 top = npuq_shm_mbuf_top(shm);

	shm->header->unused_mbufs = 0;
	shm->header->mbufs_taken = top - 1;
	for (__u32 index = top; index-- > 1;) {
		struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, index);

		npuq_set_aside_undo(shm, mbuf);
		if (READ_ONCE(mbuf->state) == NPUQ_UNUSED)
			npuq_unused_put(shm, mbuf);
		else
			npuq_shm_block(shm, mbuf->block)->users++;
		npuq_shm_cond_resched(index);
	}
}

static void count_rings_and_pins(struct npuq_shm *shm)
{
	for (__u32 id = npuq_shm_queue_top(shm); id--;) {
		if (!shm->queues[id].live)
			continue;
		npuq_shm_block(shm, shm->queues[id].block)->users++;
		npuq_shm_block(shm, shm->queues[id].annex)->users++;
	}
	for (__u32 i = 0; i < NPUQ_MAX_RECORDS; i++) {
		struct npuq_shm_record *slot = &shm->records->slots[i];

		if (!READ_ONCE(slot->status))
			continue;
		for (__u32 pin = 0; pin < NPUQ_PINS; pin++)
			npuq_shm_block(shm, slot->pins[pin])->users++;
	}
}

__u64 npuq_block_mark_recorded(struct npuq_shm *shm, __u32 index)
{
	struct npuq_shm_block *block = npuq_shm_block(shm, index);

	if (!index || READ_ONCE(block->recorded) || heap_of(block) != NPUQ_HEAP_DATA)
		return 0;
	WRITE_ONCE(block->recorded, true);
	return block->size;
}

void npuq_shm_count_recorded(struct npuq_shm *shm)
{
	const struct npuq_shm_record *slots = shm->records->slots;
	__u64 bytes = 0;

	/* An unused slot still lists the blocks that it had. */
	for (__u32 i = 0; i < NPUQ_MAX_RECORDS; i++)
		for (__u32 pin = 0; pin < NPUQ_PINS; pin++)
			WRITE_ONCE(npuq_shm_block(shm, slots[i].pins[pin])->recorded, false);
	for (__u32 i = 0; i < NPUQ_MAX_RECORDS; i++)
		for (__u32 pin = 0; READ_ONCE(slots[i].status) && pin < NPUQ_PINS; pin++)
			bytes += npuq_block_mark_recorded(shm, slots[i].pins[pin]);
	WRITE_ONCE(shm->header->data_recorded, bytes);
}

/* Returns the bytes in use. */
static __u64 relink(struct npuq_shm *shm, enum npuq_heap_id heap)
{
	struct npuq_shm_block *block = npuq_shm_block(shm, first_block(heap));
	__u64 used = 0;

	memset(shm->header->bins[heap], 0, sizeof(shm->header->bins[heap]));
	block->users = 1;
	for (__u32 step = 0; block->next && step < shm->block_count; step++) {
		struct npuq_shm_block *next = npuq_shm_block(shm, block->next);

		set_next(shm, block, next->users ? block->next : next->next);
		if (next->users) {
			bin_add(shm, block);
			block = next;
			used += block->size;
		}
		npuq_shm_cond_resched(step);
	}
	bin_add(shm, block);
	return used;
}

/* Safe to interrupt and repeat, and safe beside lock-free users, who never change a block. */
static void rebuild(struct npuq_shm *shm)
{
	__u32 top = npuq_min(READ_ONCE(shm->header->block_top), shm->block_count);

	for (__u32 index = 0; index < top; index++) {
		shm->blocks[index].users = 0;
		npuq_shm_cond_resched(index);
	}
	count_mbufs(shm);
	count_rings_and_pins(shm);
	npuq_shm_block(shm, READ_ONCE(shm->header->settings) & NPUQ_INDEX_MASK)->users++;
	WRITE_ONCE(shm->header->data_used, relink(shm, NPUQ_HEAP_DATA));
	relink(shm, NPUQ_HEAP_SYSTEM);
	relink(shm, NPUQ_HEAP_EVIDENCE);
	npuq_shm_count_recorded(shm);
	shm->header->unused_blocks = 0;
	for (__u32 index = top; index-- > 1;) {
		if (!shm->blocks[index].users)
			unused_block_put(shm, &shm->blocks[index]);
		npuq_shm_cond_resched(index);
	}
}

void npuq_shm_format(struct npuq_shm *shm)
{
	shm->header->geometry = shm->geometry;
	shm->header->mbuf_top = 1;
	shm->header->block_top = first_block(NPUQ_HEAPS);
	for (enum npuq_heap_id heap = NPUQ_HEAP_DATA; heap < NPUQ_HEAPS; heap++) {
		shm->blocks[first_block(heap)].offset = shm->heaps[heap].offset;
		shm->blocks[first_block(heap)].heap = heap;
		relink(shm, heap);
	}
}

static int acquire(struct npuq_shm *shm)
{
	__u64 *lock = &shm->header->lock, holder = 0;

	for (__u32 spin = 0; spin < LOCK_SPINS; spin++) {
		holder = READ_ONCE(*lock);
		if (!holder && npuq_cas(lock, 0, shm->member))
			return 0;
		cpu_relax();
	}
	/* Rebuilding counts the records' pins, so with the module only the kernel takes over. */
	if (!holder || !shm->records || npuq_shm_is_alive(shm, holder) ||
	    !npuq_shm_spend_budget(shm, NPUQ_TAKEOVERS, 1) || !npuq_cas(lock, holder, shm->member))
		return -ENOLCK;
	rebuild(shm);
	return 0;
}

int npuq_shm_try_lock(struct npuq_shm *shm)
{
	int ret = acquire(shm);

	if (!ret)
		WRITE_ONCE(shm->header->lock_count, shm->header->lock_count + 1);
	return ret;
}

int npuq_shm_lock(struct npuq_shm *shm)
{
	int ret = npuq_shm_try_lock(shm);

	if (ret && !npuq_shm_refused_since(shm, shm->slot)) {
		struct npuq_shm_member *member = npuq_shm_member(shm, shm->slot);

		WRITE_ONCE(member->refused_at, npuq_now());
		npuq_publish(&member->refused_by, READ_ONCE(shm->header->lock_count));
	}
	return ret;
}

__u64 npuq_shm_refused_since(struct npuq_shm *shm, __u32 slot)
{
	struct npuq_shm_member *member = npuq_shm_member(shm, slot);

	if (!npuq_observe(&shm->header->lock) ||
	    npuq_observe(&member->refused_by) != READ_ONCE(shm->header->lock_count))
		return 0;
	return READ_ONCE(member->refused_at);
}

void npuq_shm_unlock(struct npuq_shm *shm)
{
	npuq_publish(&shm->header->lock, 0);
}
