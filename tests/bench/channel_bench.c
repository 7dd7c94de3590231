// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Queue to queue over loopback, beside ZeroMQ, ucx_perftest and iperf3. */
#include "channel/contenders.h"

/* A round gives millions of messages a second, or nanoseconds. */
static double measure(const struct bench_row *row, const struct bench_contender *contender)
{
	const struct job *job = row->data;
	double figure = measure_round(row, contender);

	if (job->pattern == ECHO)
		return figure / 1e3;
	return job->size == LARGE_SIZE ? figure * LARGE_SIZE / 1e3 : figure;
}

/* clang-format off */
#define RIVAL(name) { #name, measure, &name##_transport }
#define NPUQ(arrangement) { "npuq", measure, &arrangement##_transport }
#define ASIDE(name) { #name, measure, &name##_transport, .aside = true }

#define SMALL(carrier) .unit = "M/s", \
	.data = &(const struct channel_job){ { STREAM, SMALL_SIZE }, carrier }
#define LARGE(carrier) .unit = "GB/s", \
	.data = &(const struct channel_job){ { STREAM, LARGE_SIZE }, carrier }
#define ONE_WAY(carrier) .unit = "us", .lower_is_better = true, \
	.data = &(const struct channel_job){ { ECHO, SMALL_SIZE, .spin = true }, carrier }

static const struct bench_row rows[] = {
	{ "small", "64-byte stream, plaintext", SMALL(TCP), .target = 2,
	  .contenders = { RIVAL(npuq), RIVAL(zeromq), RIVAL(perftest) } },
	{ "single", "64-byte stream, one send a message", SMALL(TCP), .target = 2,
	  .contenders = { NPUQ(single), RIVAL(zeromq) } },
	{ "default", "64-byte stream, queues of the default depth", SMALL(TCP), .target = 2,
	  .contenders = { NPUQ(default), RIVAL(zeromq) } },
	{ "apart", "64-byte stream, channels in processes of their own", SMALL(TCP), .target = 2,
	  .contenders = { NPUQ(apart), RIVAL(zeromq) } },
	{ "large", "1 MiB stream, plaintext", LARGE(TCP), .target = 2,
	  .contenders = { RIVAL(npuq), RIVAL(zeromq), ASIDE(default), ASIDE(apart) } },
	{ "limit", "1 MiB stream, plaintext, beside bare transports", LARGE(TCP), .target = 0.95,
	  .contenders = { RIVAL(npuq), RIVAL(iperf3), RIVAL(perftest) } },
	{ "spin", "one-way time, spinning, plaintext", ONE_WAY(TCP), .target = 1,
	  .contenders = { RIVAL(npuq), RIVAL(perftest), ASIDE(zeromq) } },
	{ "tls-small", "64-byte stream, TLS beside CURVE", SMALL(TCP_ENCRYPTED), .target = 2,
	  .contenders = { RIVAL(npuq), RIVAL(zeromq), ASIDE(apart) } },
	{ "tls-large", "1 MiB stream, TLS beside CURVE", LARGE(TCP_ENCRYPTED), .target = 2,
	  .contenders = { RIVAL(npuq), RIVAL(zeromq), ASIDE(apart) } },
	{ "ucx-small", "64-byte stream, ucx:// on TCP", SMALL(UCX_OVER_TCP), .target = 0.9,
	  .contenders = { RIVAL(npuq), RIVAL(perftest) } },
	{ "ucx-large", "1 MiB stream, ucx:// on TCP", LARGE(UCX_OVER_TCP), .target = 0.9,
	  .contenders = { RIVAL(npuq), RIVAL(perftest) } },
	{ "ucx-spin", "one-way time, ucx:// on TCP", ONE_WAY(UCX_OVER_TCP), .target = 1 / 0.9,
	  .contenders = { RIVAL(npuq), RIVAL(perftest) } },
	{ "shm-small", "64-byte stream, ucx:// on shared memory", SMALL(UCX_OVER_SHARED_MEMORY),
	  .target = 0.9, .contenders = { RIVAL(npuq), RIVAL(perftest) } },
	{ "shm-large", "1 MiB stream, ucx:// on shared memory", LARGE(UCX_OVER_SHARED_MEMORY),
	  .target = 0.9, .contenders = { RIVAL(npuq), RIVAL(perftest) } },
};
/* clang-format on */

int main(int argc, char **argv)
{
	bench_init(argc, argv);
	bench_sort_rounds_by_distance();
	load_ucx_transport();
	for (size_t i = 0; i < sizeof(rows) / sizeof(rows[0]); i++)
		bench_run(&rows[i]);
	return 0;
}
