// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Usage: trace_lttng BURSTS EVENTS. Prints an event's nanoseconds in the median burst. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "trace_lttng.h"

#include "bench.h"

#define MAX_BURSTS 64

int main(int argc, char **argv)
{
	unsigned long bursts = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
	unsigned long events = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
	double costs[MAX_BURSTS];

	if (!bursts || bursts > MAX_BURSTS || !events)
		errx(2, "usage: trace_lttng BURSTS EVENTS");
	if (!lttng_ust_tracepoint_enabled(peer, span))
		errx(1, "no session has enabled the event");
	for (unsigned long burst = 0; burst < bursts; burst++) {
		uint64_t start = bench_now_ns();

		for (uint64_t number = 0; number < events; number++)
			lttng_ust_tracepoint(peer, span, number);
		costs[burst] = (double)(bench_now_ns() - start) / (double)events;
		usleep(2000);
	}
	printf("%f\n", bench_median(costs, bursts));
	return 0;
}
