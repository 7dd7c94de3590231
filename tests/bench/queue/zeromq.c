// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* ZeroMQ's PAIR sockets over ipc://, its transport between processes. */
#include "zeromq.h"

INLINE void send_message(const struct job *job, uint64_t number)
{
	zmq_msg_t message;

	must(!zmq_msg_init_size(&message, job->size));
	fill_and_send(job, &message, number);
}

static double run(const struct job *job, enum side side)
{
	open_pair(HIGH_WATER_MARK);
	link_pair(side, "ipc:///tmp/zeromq");
	return play(job, side, send_message, receive_message);
}

const struct transport zeromq_transport = { .run = run };
