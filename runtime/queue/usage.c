// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <stdio.h>

#include "common/array.h"
#include "common/error.h"
#include "core/chain.h"
#include "core/lease.h"
#include "core/queue.h"
#include "queue/usage.h"

#define SHOWN_NAME_SIZE 160

/* Of those that have one block, the last in this order is counted as its holder. */
enum holder_kind {
	NOBODY,
	LIBRARY,
	MEMBER,
	QUEUE,
	RECORDS,
};

struct holder {
	uint16_t kind; /* enum holder_kind */
	/* A member's slot, or a queue's id. */
	uint16_t index;
};

struct piece {
	struct npuq_extent extent;
	struct holder holder;
};

struct census {
	struct npuq_shm *shm;
	struct npuq_usage *usage;
	/* By block. */
	struct holder *holders;
	uint32_t block_top;
};

static void claim(struct census *census, uint32_t block, struct holder holder)
{
	if (block < census->block_top && holder.kind > census->holders[block].kind)
		census->holders[block] = holder;
}

static struct holder first_keeper(struct npuq_shm *shm, const struct npuq_shm_mbuf *mbuf)
{
	for (uint32_t slot = 1; slot < NPUQ_MAX_MEMBERS; slot++)
		if (npuq_members_has(npuq_shm_keepers(shm, mbuf), slot))
			return (struct holder){ MEMBER, slot };
	return (struct holder){ NOBODY };
}

static struct holder holder_of(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf)
{
	uint64_t state = npuq_chain_top_state(shm, mbuf);
	uint32_t who = npuq_state_who(state);

	switch (npuq_state_kind(state)) {
	case NPUQ_UNUSED:
	case NPUQ_CACHED:
	case NPUQ_CHAINED:
		return (struct holder){ NOBODY };
	case NPUQ_RELEASED:
		return first_keeper(shm, mbuf);
	case NPUQ_PRIVATE:
		return (struct holder){ LIBRARY };
	case NPUQ_RETURNED:
		return (struct holder){ QUEUE,
					npuq_bound(npuq_lease_queue(state), shm->queue_count) };
	case NPUQ_REPLY:
		state = npuq_shm_state(
			npuq_shm_mbuf(shm, npuq_state_detail(state) >> NPUQ_INDEX_BITS));
		return (struct holder){ MEMBER, npuq_member_slot(npuq_state_who(state)) };
	case NPUQ_QUEUED:
		if (npuq_is_reserved_name(npuq_shm_queue(shm, who)->name))
			return (struct holder){ LIBRARY };
		return (struct holder){ QUEUE, who };
	default:
		return (struct holder){ MEMBER, npuq_member_slot(who) };
	}
}

static void count_mbufs(struct census *census)
{
	struct npuq_usage *usage = census->usage;
	struct npuq_shm *shm = census->shm;

	for (uint32_t index = npuq_shm_mbuf_top(shm); index-- > 1;) {
		struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, index);
		struct holder holder = holder_of(shm, mbuf);
		uint32_t block = READ_ONCE(mbuf->block);

		claim(census, block, holder);
		if (holder.kind < MEMBER ||
		    READ_ONCE(npuq_shm_block(shm, block)->heap) == NPUQ_HEAP_SYSTEM)
			continue;
		usage->mbufs++;
		(holder.kind == QUEUE ? usage->queues : usage->members)[holder.index].mbufs++;
	}
}

static void claim_blocks_without_mbufs(struct census *census)
{
	struct npuq_shm *shm = census->shm;

	for (uint32_t id = npuq_shm_queue_top(shm); id--;) {
		if (!npuq_observe(&shm->queues[id].live))
			continue;
		claim(census, READ_ONCE(shm->queues[id].block), (struct holder){ LIBRARY });
		claim(census, READ_ONCE(shm->queues[id].annex), (struct holder){ LIBRARY });
	}
	claim(census, READ_ONCE(shm->header->settings) & NPUQ_INDEX_MASK,
	      (struct holder){ LIBRARY });
	for (uint32_t block = 0; block < census->block_top; block++)
		if (READ_ONCE(shm->blocks[block].recorded) && READ_ONCE(shm->blocks[block].users))
			claim(census, block, (struct holder){ RECORDS });
}

static void add_bytes(struct npuq_usage *usage, struct holder holder, uint64_t bytes)
{
	struct npuq_memory_status *memory = &usage->memory;

	if (holder.kind == MEMBER) {
		memory->members += bytes;
		usage->members[holder.index].bytes += bytes;
	} else if (holder.kind == QUEUE) {
		memory->queues += bytes;
		usage->queues[holder.index].bytes += bytes;
	} else if (holder.kind == RECORDS) {
		memory->records += bytes;
	} else if (holder.kind == LIBRARY) {
		memory->library += bytes;
	} else {
		memory->free += bytes;
		memory->largest_free = npuq_max(memory->largest_free, bytes);
	}
}

static int by_address(const void *left, const void *right)
{
	const struct piece *a = left, *b = right;

	return ORDER(a->extent.offset, b->extent.offset);
}

/* Blocks change meanwhile, and may seem to overlap. Going by address counts each byte once. */
static int count_bytes(struct census *census)
{
	struct npuq_extent heap = census->shm->heaps[NPUQ_HEAP_DATA];
	uint64_t at = heap.offset, end = heap.offset + heap.size;
	array_of(struct piece) pieces = {};

	if (array_reserve(&pieces, census->block_top))
		return -ENOMEM;
	for (uint32_t index = 1; index < census->block_top; index++) {
		const struct npuq_shm_block *block = &census->shm->blocks[index];

		if (census->holders[index].kind && READ_ONCE(block->heap) == NPUQ_HEAP_DATA)
			pieces.items[pieces.count++] = (struct piece){
				{ READ_ONCE(block->offset), READ_ONCE(block->size) },
				census->holders[index],
			};
	}
	array_sort(&pieces, by_address);
	for (size_t i = 0; i < pieces.count; i++) {
		struct npuq_extent extent = pieces.items[i].extent;
		uint64_t start = npuq_min(npuq_max(extent.offset, at), end);

		add_bytes(census->usage, (struct holder){ NOBODY }, start - at);
		at = npuq_min(npuq_max(extent.offset + extent.size, start), end);
		add_bytes(census->usage, pieces.items[i].holder, at - start);
	}
	add_bytes(census->usage, (struct holder){ NOBODY }, end - at);
	array_free(&pieces);
	return 0;
}

struct npuq_usage *npuq_usage_count(struct npuq_shm *shm)
{
	uint32_t block_top = npuq_min(READ_ONCE(shm->header->block_top), shm->block_count);
	struct census census = { shm, calloc(1, sizeof(*census.usage)),
				 calloc(block_top + 1, sizeof(*census.holders)), block_top };
	int ret = -ENOMEM;

	if (census.usage && census.holders) {
		count_mbufs(&census);
		claim_blocks_without_mbufs(&census);
		ret = count_bytes(&census);
	}
	free(census.holders);
	if (!ret)
		return census.usage;
	free(census.usage);
	return NULL;
}

struct largest {
	struct holder holder;
	uint64_t amount;
};

static void consider(struct largest *largest, struct holder holder, uint64_t amount)
{
	if (amount > largest->amount)
		*largest = (struct largest){ holder, amount };
}

static struct largest find_largest(const struct npuq_usage *usage, bool by_mbufs)
{
	struct largest largest = {};

	for (uint32_t slot = 0; slot < NPUQ_MAX_MEMBERS; slot++)
		consider(&largest, (struct holder){ MEMBER, slot },
			 by_mbufs ? usage->members[slot].mbufs : usage->members[slot].bytes);
	for (uint32_t id = 0; id < NPUQ_MAX_QUEUES; id++)
		consider(&largest, (struct holder){ QUEUE, id },
			 by_mbufs ? usage->queues[id].mbufs : usage->queues[id].bytes);
	if (!by_mbufs) {
		consider(&largest, (struct holder){ RECORDS }, usage->memory.records);
		consider(&largest, (struct holder){ LIBRARY }, usage->memory.library);
	}
	return largest;
}

/* Prints the holder with its verb, and returns the fix that suits it. */
static const char *print_holder(FILE *to, struct npuq_shm *shm, struct holder holder)
{
	const struct npuq_shm_member *member = npuq_shm_member(shm, holder.index);
	const char *queue = npuq_shm_queue(shm, holder.index)->name;
	char name[SHOWN_NAME_SIZE];

	switch (holder.kind) {
	case MEMBER:
		fprintf(to, "pid %u (%s) holds", member->pid,
			npuq_printable(name, sizeof(name), member->name,
				       strnlen(member->name, sizeof(member->name))));
		return "have that member free what it keeps";
	case QUEUE:
		fprintf(to, "queue '%s' holds",
			npuq_printable(name, sizeof(name), queue,
				       strnlen(queue, NPUQ_QUEUE_NAME_SIZE)));
		return "read that queue, bound it with a smaller depth";
	case RECORDS:
		fputs("exception records hold", to);
		return "run npuq collect";
	default:
		fputs("npuq's own rings, runs and models hold", to);
		return "close or remove those that are not needed";
	}
}

static void print_size(FILE *to, uint64_t bytes)
{
	static const char *const units[] = { "bytes", "KiB", "MiB", "GiB", "TiB" };
	double value = (double)bytes;
	size_t unit = 0;

	for (; value >= 1024 && unit + 1 < ARRAY_SIZE(units); unit++)
		value /= 1024;
	fprintf(to, "%.4g %s", value, units[unit]);
}

void npuq_usage_advise(struct npuq_shm *shm, const struct npuq_usage *usage,
		       char advice[NPUQ_ADVICE_SIZE])
{
	bool lacks_mbufs = usage->memory.free &&
			   READ_ONCE(shm->header->mbufs_taken) >= shm->geometry.max_mbufs;
	struct largest largest = find_largest(usage, lacks_mbufs);
	FILE *to = largest.amount ? fmemopen(advice, NPUQ_ADVICE_SIZE, "w") : NULL;
	const char *fix;

	if (!to) {
		snprintf(advice, NPUQ_ADVICE_SIZE, "npuq status shows who holds it");
		return;
	}
	fix = print_holder(to, shm, largest.holder);
	if (lacks_mbufs) {
		fprintf(to, " %" PRIu64 " of %u mbufs; %s, or raise --max-mbufs", largest.amount,
			shm->geometry.max_mbufs, fix);
	} else {
		fputc(' ', to);
		print_size(to, largest.amount);
		fputs(" of ", to);
		print_size(to, shm->geometry.size);
		fputs(", and the largest free piece is ", to);
		print_size(to, usage->memory.largest_free);
		fprintf(to, "; %s, or raise --size", fix);
	}
	fclose(to);
}
