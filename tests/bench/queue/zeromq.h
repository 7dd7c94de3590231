/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A ZeroMQ PAIR socket, for the queue and the channel benchmarks. */
#ifndef NPUQ_BENCH_QUEUE_ZEROMQ_H
#define NPUQ_BENCH_QUEUE_ZEROMQ_H

#include <zmq.h>

#include "play.h"

/* For small messages, the fastest of 64 to 16384, and of no limit. */
#define HIGH_WATER_MARK 4096

static void *pair;

static inline void must(bool succeeded)
{
	if (!succeeded)
		errx(1, "ZeroMQ: %s", zmq_strerror(zmq_errno()));
}

static inline void open_pair(int high_water_mark)
{
	pair = zmq_socket(zmq_ctx_new(), ZMQ_PAIR);
	must(pair);
	must(!zmq_setsockopt(pair, ZMQ_SNDHWM, &high_water_mark, sizeof(high_water_mark)));
	must(!zmq_setsockopt(pair, ZMQ_RCVHWM, &high_water_mark, sizeof(high_water_mark)));
}

static inline void link_pair(enum side side, const char *endpoint)
{
	if (side == SERVER)
		must(!zmq_bind(pair, endpoint));
	meet();
	if (side == CLIENT)
		must(!zmq_connect(pair, endpoint));
}

INLINE void fill_and_send(const struct job *job, zmq_msg_t *message, uint64_t number)
{
	write_payload(job, zmq_msg_data(message), number);
	must(zmq_msg_send(message, pair, 0) >= 0);
}

INLINE uint64_t receive_message(const struct job *job)
{
	zmq_msg_t message;
	uint64_t number;

	zmq_msg_init(&message);
	must(zmq_msg_recv(&message, pair, 0) == (int)job->size);
	number = read_payload(job, zmq_msg_data(&message));
	zmq_msg_close(&message);
	return number;
}

#endif
