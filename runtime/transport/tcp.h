/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Streams on TCP sockets. */
#ifndef NPUQ_TRANSPORT_TCP_H
#define NPUQ_TRANSPORT_TCP_H

#include <liburing.h>
#include <sys/queue.h>

#include "transport/address.h"
#include "transport/stream.h"

/* All of an endpoint's sockets, whose transfers go to the kernel together. */
struct npuq_tcp {
	struct npuq_loop *loop;
	LIST_HEAD(, npuq_socket) sockets;
	bool has_ring;
	struct io_uring ring;
};

void npuq_tcp_init(struct npuq_tcp *tcp, struct npuq_loop *loop);
void npuq_tcp_fini(struct npuq_tcp *tcp);

/* Does the posted transfers whose sockets are ready. Returns whether there were any. */
bool npuq_tcp_transfer(struct npuq_tcp *tcp);

/* Returns a descriptor for npuq_socket_close(), and puts the port that it got in @address. */
int npuq_tcp_listen(struct npuq_address *address);

/* These return a negative errno without a sentence. @peer is NPUQ_URL_SIZE long. */
int npuq_tcp_accept(struct npuq_tcp *tcp, int listening, uint64_t silence_ns, char *peer,
		    struct npuq_stream **out);
int npuq_tcp_connect(struct npuq_tcp *tcp, const struct addrinfo *to, struct npuq_stream **out);

int npuq_tcp_fd(struct npuq_stream *stream);

#endif
