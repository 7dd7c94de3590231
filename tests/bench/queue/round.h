/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* One round of the queue benchmark: two pinned processes, joined by one contender's transport. */
#ifndef NPUQ_BENCH_QUEUE_ROUND_H
#define NPUQ_BENCH_QUEUE_ROUND_H

#include <stddef.h>

#include "bench.h"

#define SMALL_SIZE 64
#define LARGE_SIZE (1 << 20)
#define HUGE_SIZE (10 << 20)
#define MIXED_SIZE (64 << 10)
#define CROWD_PAIRS 4

enum pattern {
	/* The client sends as fast as it can. Millions of messages a second. */
	STREAM,
	/* The server returns each message. Half the round trip, in nanoseconds. */
	ECHO,
	/* The client pauses until the server sleeps. Send to receipt, in nanoseconds. */
	WAKE,
	/* One message at a time. A quantile of send to receipt, in nanoseconds. */
	TAIL,
	/* CROWD_PAIRS clients stream to as many servers. Millions of messages a second. */
	CROWD,
};

struct job {
	enum pattern pattern;
	size_t size;
	/* Poll for each message, never waiting in the transport. */
	bool spin;
	/* Write and check every byte of a large message too. Unless mixed, the figure is in GB/s. */
	bool whole;
	/* Each message has its own size, below MIXED_SIZE. */
	bool mixed;
	double quantile;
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
	zeromq_transport, ring_transport, socket_transport, npuq_batch_transport,
	npuq_flow_transport, npuq_spread_transport, ioctl_transport, ioctl_batch_transport,
	uring_transport, uring_batch_transport, dpdk_32m_transport;

/* The measure() of a contender whose data is a transport, in a row whose data is a job. */
double measure_round(const struct bench_row *row, const struct bench_contender *contender);

/* Zeroed memory that processes forked later share. */
void *shared_memory(size_t size);

/* Forks a process that dies with its parent. Returns true in the child. */
bool fork_dependent(void);

/* Returns once every process of the round has called it. */
void meet(void);

/* Meets, and returns the sum of what all the processes gave. */
uint64_t sum_over_round(uint64_t value);

/* Which of its side's processes this is, from 0. */
unsigned int own_pair(void);

/* In a QEMU guest, where npuq uses the module. */
bool in_guest(void);

#endif
