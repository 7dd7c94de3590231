// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* ZeroMQ's PAIR sockets over ipc://, its transport between processes. */
#include <zmq.h>

#include "play.h"

#define ENDPOINT "ipc:///tmp/zeromq"
/* The fastest of 64 to 16384, and of no limit. */
#define HIGH_WATER_MARK 4096

static void *pair;

static void must(bool succeeded)
{
	if (!succeeded)
		errx(1, "ZeroMQ: %s", zmq_strerror(zmq_errno()));
}

INLINE void send_message(const struct job *job, uint64_t number)
{
	zmq_msg_t message;

	must(!zmq_msg_init_size(&message, job->size));
	write_payload(job, zmq_msg_data(&message), number);
	must(zmq_msg_send(&message, pair, 0) >= 0);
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

static double run(const struct job *job, enum side side)
{
	int mark = HIGH_WATER_MARK;

	pair = zmq_socket(zmq_ctx_new(), ZMQ_PAIR);
	must(pair);
	must(!zmq_setsockopt(pair, ZMQ_SNDHWM, &mark, sizeof(mark)));
	must(!zmq_setsockopt(pair, ZMQ_RCVHWM, &mark, sizeof(mark)));
	if (side == SERVER)
		must(!zmq_bind(pair, ENDPOINT));
	meet();
	if (side == CLIENT)
		must(!zmq_connect(pair, ENDPOINT));
	return play(job, side, send_message, receive_message);
}

const struct transport zeromq_transport = { .run = run };
