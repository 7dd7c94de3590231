// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Processes allocate, write, enqueue, dequeue, read and free. */
#include "queue/round.h"

#define ROUNDS 7

#define RIVAL(name)                                     \
	{                                               \
#name, measure_round, &name##_transport \
	}
#define ASIDE(name)                                                    \
	{                                                              \
#name, measure_round, &name##_transport, .aside = true \
	}

static const struct bench_row rows[] = {
	{
		.name = "small",
		.title = "a stream of 64-byte messages",
		.unit = "M/s",
		.target = 2,
		.rounds = ROUNDS,
		.data = &(const struct job){ STREAM, SMALL_SIZE },
		.contenders = { RIVAL(npuq), RIVAL(dpdk), RIVAL(ucx), RIVAL(iceoryx), RIVAL(zeromq),
				ASIDE(ring), ASIDE(socket) },
	},
	{
		.name = "large",
		.title = "a stream of 1 MiB messages, untouched but for a number",
		.unit = "M/s",
		.target = 1,
		.rounds = ROUNDS,
		.data = &(const struct job){ STREAM, LARGE_SIZE },
		.contenders = { RIVAL(npuq), RIVAL(dpdk), ASIDE(iceoryx) },
	},
	{
		.name = "spin",
		.title = "one-way time, spinning",
		.unit = "ns",
		.lower_is_better = true,
		.target = 1.5,
		.rounds = ROUNDS,
		.data = &(const struct job){ ECHO, SMALL_SIZE, .spin = true },
		.contenders = { RIVAL(npuq), RIVAL(ring), ASIDE(dpdk), ASIDE(ucx), ASIDE(iceoryx) },
	},
	{
		.name = "busy",
		.title = "one-way time, blocking calls, while busy",
		.unit = "ns",
		.lower_is_better = true,
		.target = 0.1,
		.rounds = ROUNDS,
		.data = &(const struct job){ ECHO, SMALL_SIZE },
		.contenders = { RIVAL(npuq), RIVAL(socket), ASIDE(zeromq) },
	},
	{
		.name = "woken",
		.title = "one-way time, blocking calls, woken from sleep",
		.unit = "ns",
		.lower_is_better = true,
		.target = 1,
		.rounds = ROUNDS,
		.data = &(const struct job){ WAKE, SMALL_SIZE },
		.contenders = { RIVAL(npuq), RIVAL(socket) },
	},
	{
		.name = "batch",
		.title = "a stream of 64-byte messages, 32 a call",
		.unit = "M/s",
		.target = 0.8,
		.data = &(const struct job){ STREAM, SMALL_SIZE },
		.contenders = { RIVAL(npuq_batch), RIVAL(ring), ASIDE(npuq) },
	},
	{
		.name = "flow",
		.title = "a stream of 64-byte messages with flow info, beside ones without",
		.unit = "M/s",
		.data = &(const struct job){ STREAM, SMALL_SIZE },
		.contenders = { RIVAL(npuq_flow), RIVAL(dpdk), ASIDE(npuq) },
	},
	{
		.name = "whole-4k",
		.title = "a stream of 4 KiB messages, written and read",
		.unit = "GB/s",
		.data = &(const struct job){ STREAM, 4096, .whole = true },
		.contenders = { RIVAL(npuq), RIVAL(dpdk), ASIDE(socket) },
	},
	{
		.name = "whole-1m",
		.title = "a stream of 1 MiB messages, written and read",
		.unit = "GB/s",
		.data = &(const struct job){ STREAM, LARGE_SIZE, .whole = true },
		.contenders = { RIVAL(npuq), RIVAL(dpdk), ASIDE(dpdk_32m), ASIDE(socket) },
	},
	{
		.name = "whole-10m",
		.title = "a stream of 10 MiB messages, written and read",
		.unit = "GB/s",
		.data = &(const struct job){ STREAM, HUGE_SIZE, .whole = true },
		.contenders = { RIVAL(npuq), RIVAL(dpdk), ASIDE(dpdk_32m), ASIDE(socket) },
	},
	{
		.name = "mixed",
		.title = "a stream of 64 bytes to 64 KiB, written and read",
		.unit = "M/s",
		.data = &(const struct job){ STREAM, MIXED_SIZE, .whole = true, .mixed = true },
		.contenders = { RIVAL(npuq), RIVAL(dpdk) },
	},
	{
		.name = "crowd",
		.title = "4 producers and 4 consumers of 64-byte messages",
		.unit = "M/s",
		.data = &(const struct job){ CROWD, SMALL_SIZE },
		.contenders = { RIVAL(npuq), RIVAL(socket) },
	},
	{
		.name = "spread",
		.title = "64-byte messages through 4,096 queues in turn, beside one queue",
		.unit = "M/s",
		.data = &(const struct job){ STREAM, SMALL_SIZE },
		.contenders = { RIVAL(npuq_spread), RIVAL(npuq) },
	},
	{
		.name = "p99",
		.title = "one-way time, blocking calls, p99",
		.unit = "ns",
		.lower_is_better = true,
		.data = &(const struct job){ TAIL, SMALL_SIZE, .quantile = 0.99 },
		.contenders = { RIVAL(npuq), RIVAL(socket) },
	},
	{
		.name = "p99.9",
		.title = "one-way time, blocking calls, p99.9",
		.unit = "ns",
		.lower_is_better = true,
		.data = &(const struct job){ TAIL, SMALL_SIZE, .quantile = 0.999 },
		.contenders = { RIVAL(npuq), RIVAL(socket) },
	},
};

/* The guest is emulated, so only the ratios mean anything. */
static const struct bench_row guest_rows[] = {
	{
		.name = "mapped",
		.title = "64-byte messages on the mapping",
		.unit = "M/s",
		.target = 10,
		.data = &(const struct job){ STREAM, SMALL_SIZE },
		.contenders = { RIVAL(npuq), RIVAL(socket) },
	},
	{
		.name = "ioctl",
		.title = "64-byte messages, one an ioctl",
		.unit = "M/s",
		.data = &(const struct job){ STREAM, SMALL_SIZE },
		.contenders = { RIVAL(ioctl), RIVAL(socket) },
	},
	{
		.name = "uring",
		.title = "64-byte messages, 32 an io_uring command",
		.unit = "M/s",
		.target = 2,
		.data = &(const struct job){ STREAM, SMALL_SIZE },
		.contenders = { RIVAL(uring_batch), RIVAL(socket), ASIDE(ioctl_batch),
				ASIDE(uring) },
	},
	{
		.name = "whole-4k",
		.title = "4 KiB messages, written and read",
		.unit = "GB/s",
		.data = &(const struct job){ STREAM, 4096, .whole = true },
		.contenders = { RIVAL(npuq), RIVAL(socket), ASIDE(ioctl), ASIDE(uring) },
	},
	{
		.name = "whole-1m",
		.title = "1 MiB messages, written and read",
		.unit = "GB/s",
		.data = &(const struct job){ STREAM, LARGE_SIZE, .whole = true },
		.contenders = { RIVAL(npuq), RIVAL(socket), ASIDE(ioctl), ASIDE(uring) },
	},
	{
		.name = "whole-10m",
		.title = "10 MiB messages, written and read",
		.unit = "GB/s",
		.data = &(const struct job){ STREAM, HUGE_SIZE, .whole = true },
		.contenders = { RIVAL(npuq), RIVAL(socket), ASIDE(ioctl), ASIDE(uring) },
	},
	{
		.name = "mixed",
		.title = "64 bytes to 64 KiB, written and read",
		.unit = "M/s",
		.data = &(const struct job){ STREAM, MIXED_SIZE, .whole = true, .mixed = true },
		.contenders = { RIVAL(npuq), ASIDE(ioctl), ASIDE(uring) },
	},
	{
		.name = "crowd",
		.title = "4 producers and 4 consumers of 64-byte messages",
		.unit = "M/s",
		.data = &(const struct job){ CROWD, SMALL_SIZE },
		.contenders = { RIVAL(npuq), RIVAL(socket), ASIDE(ioctl), ASIDE(uring) },
	},
	{
		.name = "p99",
		.title = "one-way time, blocking calls, p99",
		.unit = "ns",
		.lower_is_better = true,
		.data = &(const struct job){ TAIL, SMALL_SIZE, .quantile = 0.99 },
		.contenders = { RIVAL(npuq), RIVAL(socket), ASIDE(ioctl), ASIDE(uring) },
	},
};

int main(int argc, char **argv)
{
	bench_init(argc, argv);
	if (in_guest()) {
		for (size_t i = 0; i < sizeof(guest_rows) / sizeof(guest_rows[0]); i++)
			bench_run(&guest_rows[i]);
		return 0;
	}
	bench_sort_rounds_by_distance();
	for (size_t i = 0; i < sizeof(rows) / sizeof(rows[0]); i++)
		bench_run(&rows[i]);
	return 0;
}
