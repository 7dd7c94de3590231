// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A Unix stream socket, with blocking calls. It cannot carry mixed sizes. */
#include <sys/socket.h>

#include "play.h"

static int ends[SIDES], own_end;
static char payload[HUGE_SIZE];

static void prepare(const struct job *job)
{
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
		err(1, "socketpair");
}

INLINE void send_bytes(const struct job *job, uint64_t number)
{
	ssize_t size = (ssize_t)job->size;

	write_payload(job, payload, number);
	if (send(own_end, payload, size, 0) != size)
		err(1, "send");
}

INLINE uint64_t receive_bytes(const struct job *job)
{
	ssize_t size = (ssize_t)job->size;

	if (recv(own_end, payload, size, MSG_WAITALL) != size)
		err(1, "recv");
	return read_payload(job, payload);
}

static double run(const struct job *job, enum side side)
{
	own_end = ends[side];
	return play(job, side, send_bytes, receive_bytes);
}

const struct transport socket_transport = { prepare, run };
