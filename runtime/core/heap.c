// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A heap is a list of its used blocks by address, led by an empty one. Free space is the gap after
 * each block, so freeing merges by itself. Blocks are also listed in bins by the size of that gap.
 */
#include "heap.h"

#define LOCK_SPINS 256
/* Blocks this large come from the top of a gap, away from small and long-lived ones. */
#define LARGE_BLOCK (64U << 10)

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

/* Where @size bytes fit after @block, or 0. A block is aligned as its size is, up to a page. */
static __u64 fit_after(struct npuq_shm *shm, const struct npuq_shm_block *block, __u64 size)
{
	__u64 align = npuq_min(size & -size, shm->geometry.page_size);
	struct npuq_extent gap = gap_after(shm, block);
	__u64 start = npuq_align(gap.offset, align), end = gap.offset + gap.size;

	if (start > end || end - start < size)
		return 0;
	return size < LARGE_BLOCK ? start : (end - size) & ~(align - 1);
}

/* Looks at the first @depth blocks of each bin that might serve, smallest gaps first. */
static struct npuq_shm_block *find_gap(struct npuq_shm *shm, enum npuq_heap_id heap, __u64 size,
				       __u32 depth)
{
	for (__u32 bin = fls64(size); bin < NPUQ_BINS; bin++) {
		__u32 index = shm->header->bins[heap][bin];

		for (__u32 step = 0; index && step < depth; step++) {
			struct npuq_shm_block *block = npuq_shm_block(shm, index);

			if (fit_after(shm, block, size))
				return block;
			index = block->bin_next;
			npuq_shm_cond_resched(step);
		}
	}
	return NULL;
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
	__u32 index = header->unused_blocks;

	before = find_gap(shm, heap, size, 4);
	if (!before)
		before = find_gap(shm, heap, size, shm->block_count);
	if (!before)
		return 0;
	if (index)
		header->unused_blocks = npuq_shm_block(shm, index)->next;
	else
		index = header->block_top++;
	block = npuq_shm_block(shm, index);
	block->offset = fit_after(shm, before, size);
	block->size = size;
	block->next = before->next;
	block->users = 1;
	block->aliased = false;
	WRITE_ONCE(block->heap, heap);
	bin_remove(shm, before);
	npuq_shm_block(shm, block->next)->prev = index;
	set_next(shm, before, index);
	bin_add(shm, before);
	bin_add(shm, block);
	if (heap == NPUQ_HEAP_DATA)
		header->growth += size;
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
	if (heap_of(block) == NPUQ_HEAP_DATA)
		shm->header->growth -= npuq_min(shm->header->growth, block->size);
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
	if (READ_ONCE(mbuf->shared) && READ_ONCE(shm->header->reports_waiting))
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

		if (READ_ONCE(mbuf->state) == NPUQ_UNUSED)
			npuq_unused_put(shm, mbuf);
		else
			npuq_shm_block(shm, mbuf->block)->users++;
		npuq_shm_cond_resched(index);
	}
}

static void count_rings_and_pins(struct npuq_shm *shm)
{
	for (__u32 id = npuq_shm_queue_top(shm); id--;)
		if (shm->queues[id].live)
			npuq_shm_block(shm, shm->queues[id].block)->users++;
	for (__u32 i = 0; i < NPUQ_MAX_RECORDS; i++) {
		struct npuq_shm_record *slot = &shm->records->slots[i];

		if (!READ_ONCE(slot->status))
			continue;
		for (__u32 pin = 0; pin < NPUQ_PINS; pin++)
			npuq_shm_block(shm, slot->pins[pin])->users++;
	}
}

static void relink(struct npuq_shm *shm, enum npuq_heap_id heap)
{
	struct npuq_shm_block *block = npuq_shm_block(shm, first_block(heap));

	memset(shm->header->bins[heap], 0, sizeof(shm->header->bins[heap]));
	block->users = 1;
	for (__u32 step = 0; block->next && step < shm->block_count; step++) {
		struct npuq_shm_block *next = npuq_shm_block(shm, block->next);

		set_next(shm, block, next->users ? block->next : next->next);
		if (next->users) {
			bin_add(shm, block);
			block = next;
		}
		npuq_shm_cond_resched(step);
	}
	bin_add(shm, block);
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
	for (enum npuq_heap_id heap = NPUQ_HEAP_DATA; heap < NPUQ_HEAPS; heap++)
		relink(shm, heap);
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

int npuq_shm_lock(struct npuq_shm *shm)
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

void npuq_shm_unlock(struct npuq_shm *shm)
{
	npuq_publish(&shm->header->lock, 0);
}
