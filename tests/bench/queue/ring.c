// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A bare one-to-one ring with the payload in its slots: no allocator, recovery or sleeping. */
#include <stdalign.h>
#include <stdatomic.h>

#include "play.h"

#define SLOTS 1024
/* Processors fetch cache lines in pairs. */
#define APART 128

static struct ring {
	alignas(APART) _Atomic uint64_t written;
	alignas(APART) _Atomic uint64_t read;
	alignas(APART) char slots[SLOTS][SMALL_SIZE];
} * rings, *outgoing, *incoming;

/* Each side rereads the other's position only when its own has caught up with this copy. */
static uint64_t sent, sent_limit, received, received_limit;

static void prepare(const struct job *job)
{
	rings = shared_memory(SIDES * sizeof(*rings));
}

INLINE void send_slot(const struct job *job, uint64_t number)
{
	while (sent == sent_limit) {
		sent_limit = atomic_load_explicit(&outgoing->read, memory_order_acquire) + SLOTS;
		if (sent == sent_limit)
			back_off(job);
	}
	write_payload(job, outgoing->slots[sent++ % SLOTS], number);
	atomic_store_explicit(&outgoing->written, sent, memory_order_release);
}

INLINE uint64_t receive_slot(const struct job *job)
{
	uint64_t number;

	while (received == received_limit) {
		received_limit = atomic_load_explicit(&incoming->written, memory_order_acquire);
		if (received == received_limit)
			back_off(job);
	}
	number = read_payload(job, incoming->slots[received++ % SLOTS]);
	atomic_store_explicit(&incoming->read, received, memory_order_release);
	return number;
}

static double run(const struct job *job, enum side side)
{
	outgoing = &rings[side];
	incoming = &rings[!side];
	return play(job, side, send_slot, receive_slot);
}

const struct transport ring_transport = { prepare, run };
