// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* DPDK's rte_ring in its one-to-one mode, with a second ring that returns the buffers. */
#include <rte_ring.h>

#include "play.h"

/* Fewer slow the small stream, and many more the large one. */
#define BUFFERS 1024
/* Messages that are written whole get no more memory than a group has. */
#define WHOLE_POOL_SIZE (256 << 20)
/* Or about what npuq goes through before it uses a buffer again. */
#define SMALL_POOL_SIZE (32 << 20)
/* A ring holds one less than its size, which is a power of two. */
#define RING_SIZE (BUFFERS << 1)

static struct link {
	struct rte_ring *messages;
	struct rte_ring *pool;
} links[SIDES], outgoing, incoming;

static struct rte_ring *create_ring(void)
{
	struct rte_ring *ring = shared_memory(rte_ring_get_memsize(RING_SIZE));

	if (rte_ring_init(ring, "bench", RING_SIZE, RING_F_SP_ENQ | RING_F_SC_DEQ))
		errx(1, "rte_ring_init failed");
	return ring;
}

INLINE void put(const struct job *job, struct rte_ring *ring, void *buffer)
{
	while (rte_ring_sp_enqueue(ring, buffer))
		back_off(job);
}

INLINE void *take(const struct job *job, struct rte_ring *ring)
{
	void *buffer;

	while (rte_ring_sc_dequeue(ring, &buffer))
		back_off(job);
	return buffer;
}

static void prepare_pools(const struct job *job, size_t pool_size)
{
	/* An odd number of lines spreads the buffers' starts over the cache, as rte_mempool does. */
	size_t stride = job->size | RTE_CACHE_LINE_SIZE;
	size_t count = job->whole ? RTE_MIN((size_t)BUFFERS, pool_size / job->size) : BUFFERS;

	for (enum side side = CLIENT; side < SIDES; side++) {
		char *buffers = shared_memory(count * stride);

		links[side] = (struct link){ create_ring(), create_ring() };
		for (size_t i = 0; i < count; i++)
			put(job, links[side].pool, buffers + i * stride);
	}
}

static void prepare(const struct job *job)
{
	prepare_pools(job, WHOLE_POOL_SIZE);
}

static void prepare_small(const struct job *job)
{
	prepare_pools(job, SMALL_POOL_SIZE);
}

INLINE void send_buffer(const struct job *job, uint64_t number)
{
	void *buffer = take(job, outgoing.pool);

	write_payload(job, buffer, number);
	put(job, outgoing.messages, buffer);
}

INLINE uint64_t receive_buffer(const struct job *job)
{
	void *buffer = take(job, incoming.messages);
	uint64_t number = read_payload(job, buffer);

	put(job, incoming.pool, buffer);
	return number;
}

static double run(const struct job *job, enum side side)
{
	outgoing = links[side];
	incoming = links[!side];
	return play(job, side, send_buffer, receive_buffer);
}

const struct transport dpdk_transport = { prepare, run };
const struct transport dpdk_32m_transport = { prepare_small, run };
