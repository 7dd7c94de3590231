// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Two processes allocate, write, enqueue, dequeue, read and free, one message a call. */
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
};

int main(int argc, char **argv)
{
	bench_init(argc, argv);
	for (size_t i = 0; i < sizeof(rows) / sizeof(rows[0]); i++)
		bench_run(&rows[i]);
	return 0;
}
