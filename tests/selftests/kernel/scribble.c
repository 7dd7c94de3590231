// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <assert.h>
#include "core/run.h"
#include "helpers.h"
#include "queue/group.h"
#include "scribble.h"

/* A test keeps to the first few entries of each table. */
#define BUSY_MBUFS 96
#define BUSY_ENTRIES 4
#define GHOST (2 * NPUQ_MAX_MEMBERS - 1)

uint64_t awkward_number(uint64_t *seed, uint64_t limit)
{
	uint64_t bits = next_random(seed), near = (bits >> 8) % 5 - 2;

	switch (bits % 6) {
	case 0:
		return near;
	case 1:
		return (1ULL << (bits >> 16) % 64) + near;
	case 2:
		return limit + near;
	case 3:
		return limit - (bits >> 16) % 64 * NPUQ_LINE;
	case 4:
		return (bits >> 16) % BUSY_MBUFS;
	default:
		/* Neither half looks like part of a kernel address. */
		return next_random(seed) & 0x7fffffff7fffffff;
	}
}

/* A word of the mapping. The offsets that lead to it may have been scribbled on themselves. */
static __u64 *pick_word(struct npuq_shm *shm, uint64_t *seed)
{
	struct npuq_shm_header *header = shm->header;
	uint32_t entry = next_random(seed) % BUSY_ENTRIES, mbuf = next_random(seed) % BUSY_MBUFS;
	char *base = (char *)header;
	const struct {
		void *start;
		size_t size;
	} parts[] = {
		{ header, offsetof(struct npuq_shm_header, settings) },
		{ &header->settings, sizeof(header->settings) },
		{ &header->tracing.session, sizeof(__u64) },
		{ &header->tracing.last_firing, sizeof(__u64) },
		{ &header->lock, sizeof(header->lock) },
		{ &header->mbuf_top, 5 * sizeof(__u32) },
		{ header->bins[entry % NPUQ_HEAPS], sizeof(header->bins[0]) / 3 },
		{ &header->members[entry].status, sizeof(__u64) },
		{ &header->runs[entry], sizeof(header->runs[0]) },
		{ &header->depots[entry].filled, sizeof(__u64) },
		{ header->depots[entry].batches, NPUQ_LINE },
		{ &shm->queues[entry], NPUQ_LINE },
		{ &shm->queues[entry], sizeof(*shm->queues) },
		{ &shm->mbufs[mbuf].state, sizeof(__u64) },
		{ &shm->mbufs[mbuf], sizeof(*shm->mbufs) },
		{ &shm->places[mbuf], sizeof(*shm->places) },
		{ &shm->heads[mbuf], sizeof(*shm->heads) },
		{ &shm->leases[mbuf], sizeof(*shm->leases) },
		{ &shm->blocks[mbuf], sizeof(*shm->blocks) },
		{ base + shm->queues[entry].ring % shm->map_size, 64 * sizeof(__u64) },
		{ base + header->runs[entry % 2].area % shm->map_size, 5ULL * NPUQ_LINE },
		{ base + header->runs[entry % 2].area % shm->map_size, npuq_run_area_size(2) },
	};
	size_t part = next_random(seed) % (sizeof(parts) / sizeof(parts[0]));
	size_t offset = (char *)parts[part].start - base + next_random(seed) % parts[part].size;

	return (__u64 *)header + offset % shm->map_size / sizeof(__u64);
}

static __u64 spoil(struct npuq_shm *shm, uint64_t *seed, __u64 word)
{
	const uint64_t limits[] = { shm->map_size, shm->mbuf_count, shm->block_count,
				    shm->queue_count };
	uint64_t bits = next_random(seed), number = awkward_number(seed, limits[bits >> 62]);
	uint32_t width = 8 << (bits >> 8) % 3, shift = (bits >> 16) % (64 / width) * width;
	uint64_t field = ((1ULL << width) - 1) << shift;

	switch (bits % 5) {
	case 0:
		return number;
	case 1:
		return word ^ 1ULL << (bits >> 8) % 64;
	case 2:
		return *pick_word(shm, seed);
	default:
		return (word & ~field) | (number << shift & field);
	}
}

void scribble(struct npuq_group *group, uint64_t *seed, bool last)
{
	struct npuq_shm *shm = npuq_shm_of(group);
	__u64 *word = pick_word(shm, seed), good = READ_ONCE(*word), bad = spoil(shm, seed, good);

	/* Back and forth, to fall between two reads of it. */
	for (uint32_t turns = next_random(seed) % 256; turns; turns--) {
		npuq_cas(word, good, bad);
		npuq_cas(word, bad, good);
	}
	if (last)
		WRITE_ONCE(*word, bad);
}

void make_ring_endless(struct npuq_group *group, uint32_t queue)
{
	struct npuq_shm *shm = npuq_shm_of(group);
	__u64 *slots = npuq_shm_at(shm, shm->queues[queue].ring, 0);
	uint64_t seed = 1;

	for (uint32_t i = 0; i < shm->queues[queue].depth; i++)
		slots[i] = next_random(&seed);
}

void multiply_first_run(struct npuq_group *group)
{
	struct npuq_shm *shm = npuq_shm_of(group);
	struct npuq_shm_run *runs = shm->header->runs;
	struct npuq_shm_run_area *area = npuq_shm_at(shm, runs[0].area, 0);

	assert(area);
	memset(area->open, 0xff, sizeof(area->open));
	for (uint32_t i = 0; i < runs[0].op_count; i++)
		area->ops[i] = (struct npuq_shm_op){ .serial = i + 1,
						     .overdue = i + 1,
						     .operand_count = NPUQ_MAX_TENSORS };
	runs[0].deadline_ns = 1;
	for (uint32_t i = 1; i < NPUQ_MAX_RUNS; i++)
		runs[i] = runs[0];
	shm->header->run_top = NPUQ_MAX_RUNS;
}

void claim_every_mbuf(struct npuq_group *group)
{
	struct npuq_shm *shm = npuq_shm_of(group);

	for (uint32_t i = 1; i < shm->mbuf_count; i++)
		shm->mbufs[i] = (struct npuq_shm_mbuf){ npuq_state(NPUQ_HELD, shm->slot, 0),
							.in_op = NPUQ_OP_MAY_USE };
	shm->header->mbuf_top = shm->mbuf_count;
}

static struct npuq_shm_header *add_ghost(struct npuq_group *group)
{
	struct npuq_shm *shm = npuq_shm_of(group);

	npuq_shm_member(shm, GHOST)->status = npuq_member_status(NPUQ_ALIVE, GHOST);
	return shm->header;
}

void give_lock_to_a_ghost(struct npuq_group *group)
{
	add_ghost(group)->lock = GHOST;
}

void give_first_run_to_a_ghost(struct npuq_group *group)
{
	add_ghost(group)->runs[0].owner = GHOST;
}
