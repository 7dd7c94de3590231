/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The channel benchmark runs on the queue benchmark's rounds, each in a network of its own. */
#ifndef NPUQ_BENCH_CHANNEL_CONTENDERS_H
#define NPUQ_BENCH_CHANNEL_CONTENDERS_H

#include "queue/round.h"

enum carrier {
	TCP,
	TCP_ENCRYPTED,
	UCX_OVER_TCP,
	UCX_OVER_SHARED_MEMORY,
};

/* A row's data. */
struct channel_job {
	struct job job;
	enum carrier carrier;
};

/* Besides npuq_transport and zeromq_transport, which this benchmark defines anew. */
extern const struct transport default_transport, single_transport, apart_transport,
	perftest_transport, iperf3_transport;

static inline enum carrier carrier_of(const struct job *job)
{
	return ((const struct channel_job *)job)->carrier;
}

/* Brings loopback up, and confines UCX to it and to the job's carrier. */
void prepare_network(const struct job *job);

/* A round hides /tmp, where the build may be, so this comes before the first. */
void load_ucx_transport(void);

#endif
