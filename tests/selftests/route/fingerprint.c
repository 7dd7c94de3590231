// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "queue/queue.h"
#include "route/fingerprint.h"

uint64_t mix_words(uint64_t sum, const void *memory, size_t size)
{
	for (const uint64_t *word = memory; size; size -= sizeof(*word))
		sum = sum * 31 + *word++;
	return sum;
}

uint64_t route_fingerprint(struct npuq_queue *const *queues)
{
	struct npuq_shm *shm = (*queues)->ring.shm;
	uint64_t sum = shm->header->lock;

	for (; *queues; queues++) {
		struct npuq_ring *ring = &(*queues)->ring;

		sum = mix_words(sum + ring->queue->head, &ring->queue->relay,
				sizeof(ring->queue->relay));
		sum = mix_words(sum, &ring->queue->route, sizeof(ring->queue->route));
		sum = mix_words(sum + ring->queue->tail, ring->slots,
				(ring->mask + 1) * sizeof(__u64));
	}
	for (uint32_t i = 1; i < npuq_shm_mbuf_top(shm); i++)
		sum = sum * 31 + shm->mbufs[i].state;
	return sum;
}

void rename_queue(struct npuq_queue *queue, const char *name)
{
	strncpy(queue->ring.queue->name, name, NPUQ_QUEUE_NAME_SIZE - 1);
}
