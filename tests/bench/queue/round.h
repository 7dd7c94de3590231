/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* One round of the queue benchmark: two pinned processes, joined by one contender's transport. */
#ifndef NPUQ_BENCH_QUEUE_ROUND_H
#define NPUQ_BENCH_QUEUE_ROUND_H

#include <stddef.h>

#include "bench.h"

#define SMALL_SIZE 64
#define LARGE_SIZE (1 << 20)

enum pattern {
	/* The client sends as fast as it can. Millions of messages a second. */
	STREAM,
	/* The server returns each message. Half the round trip, in nanoseconds. */
	ECHO,
	/* The client pauses until the server sleeps. Send to receipt, in nanoseconds. */
	WAKE,
};

struct job {
	enum pattern pattern;
	size_t size;
	/* Poll for each message, never waiting in the transport. */
	bool spin;
};

/* Also the index of the link that a side sends on; it receives on the other. */
enum side {
	CLIENT,
	SERVER,
	SIDES
};

/*
 * A round has its own processes, network, /tmp and /dev/shm, so a transport keeps its state in
 * statics and need not clean up.
 */
struct transport {
	/* Runs before the two sides fork. May be null. */
	void (*prepare)(const struct job *job);
	/* Connects, and calls play(). The client's result is the round's figure. */
	double (*run)(const struct job *job, enum side side);
};

extern const struct transport npuq_transport, dpdk_transport, ucx_transport, iceoryx_transport,
	zeromq_transport, ring_transport, socket_transport;

/* The measure() of a contender whose data is a transport, in a row whose data is a job. */
double measure_round(const struct bench_row *row, const struct bench_contender *contender);

/* Zeroed memory that processes forked later share. */
void *shared_memory(size_t size);

/* Forks a process that dies with its parent. Returns true in the child. */
bool fork_dependent(void);

/* Returns once both sides have called it. */
void meet(void);

#endif
