/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Sockets that fork() does not pass on. A child's copy would keep a port taken and a connection up
 * after their owner has closed them or died. The child has a descriptor of no use in its place.
 */
#ifndef NPUQ_TRANSPORT_SOCKET_H
#define NPUQ_TRANSPORT_SOCKET_H

#include <sys/socket.h>

/* Both return a descriptor that does not block, or a negative errno without a sentence. */
int npuq_socket_open(int family);
int npuq_socket_accept(int listening, struct sockaddr_storage *from, socklen_t *size);

void npuq_socket_close(int fd);

#endif
