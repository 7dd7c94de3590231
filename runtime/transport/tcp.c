// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A transfer never waits in the kernel, so no request outlives the call that made it: closing has
 * nothing to cancel, and a killed process frees its port at once.
 */
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/error.h"
#include "transport/socket.h"
#include "transport/tcp.h"

#define RING_ENTRIES 64
#define SMALL_SIZE 1024
/* So many sends, each so soon after the last, are a burst. */
#define BURST_SENDS 8
#define BURST_GAP_NS 20000
#define TRANSFER_FLAGS (MSG_DONTWAIT | MSG_NOSIGNAL)

struct npuq_socket {
	struct npuq_stream stream;
	LIST_ENTRY(npuq_socket) entry;
	int fd;
	struct npuq_readiness ready;
	/* Kept back until the peer's last bytes have been read. */
	int send_error;
	size_t last_received;
	/* Bytes that have been received, and that the kernel still has. */
	size_t peeked;
	uint64_t sent_at;
	unsigned int burst;
};

struct transfer {
	struct npuq_socket *socket;
	bool sending;
	struct msghdr message;
};

static struct npuq_socket *socket_of(struct npuq_stream *stream)
{
	return container_of(stream, struct npuq_socket, stream);
}

void npuq_tcp_init(struct npuq_tcp *tcp, struct npuq_loop *loop)
{
	tcp->loop = loop;
	LIST_INIT(&tcp->sockets);
	tcp->has_ring = !io_uring_queue_init(RING_ENTRIES, &tcp->ring, 0);
}

void npuq_tcp_fini(struct npuq_tcp *tcp)
{
	if (tcp->has_ring)
		io_uring_queue_exit(&tcp->ring);
	tcp->has_ring = false;
}

static void complete_send(struct npuq_socket *socket, ssize_t result)
{
	if (result >= 0)
		npuq_stream_sent(&socket->stream, result);
	else if (result == -EAGAIN)
		socket->ready.writable = false;
	else
		socket->send_error = (int)result;
	socket->ready.hung_up |= !!socket->send_error;
}

static void complete_receive(struct npuq_socket *socket, ssize_t result)
{
	struct npuq_stream *stream = &socket->stream;
	size_t room = stream->in[0].iov_len + (stream->in_count > 1 ? stream->in[1].iov_len : 0);

	socket->ready.readable = result == (ssize_t)room;
	socket->last_received = result > 0 ? result : 0;
	if (result > 0)
		npuq_stream_received(stream, result);
	else if (result && result != -EAGAIN)
		npuq_stream_fail(stream, (int)result, NULL);
	else if (socket->send_error)
		npuq_stream_fail(stream, socket->send_error, NULL);
	else if (!result)
		npuq_stream_fail(stream, -ECONNRESET, "the peer closed the connection");
}

static void complete(const struct transfer *transfer, ssize_t result)
{
	if (transfer->sending)
		complete_send(transfer->socket, result);
	else
		complete_receive(transfer->socket, result);
}

static void transfer_directly(struct transfer *transfer)
{
	int fd = transfer->socket->fd;
	ssize_t result = transfer->sending ? sendmsg(fd, &transfer->message, TRANSFER_FLAGS) :
					     recvmsg(fd, &transfer->message, MSG_DONTWAIT);

	complete(transfer, result < 0 ? -errno : result);
}

/* A lone, short transfer is someone waiting for an answer, and the ring would only add to that. */
static bool is_small(const struct transfer *transfer)
{
	return transfer->message.msg_iovlen == 1 &&
	       (transfer->sending ? transfer->message.msg_iov->iov_len :
				    transfer->socket->last_received) <= SMALL_SIZE;
}

/* @room is as large as what was peeked, and is not written to. */
static void discard_peeked(struct npuq_socket *socket, void *room)
{
	ssize_t result = recv(socket->fd, room, socket->peeked, MSG_DONTWAIT | MSG_TRUNC);

	if (result != (ssize_t)socket->peeked)
		npuq_stream_fail(&socket->stream, result < 0 ? -errno : -EIO, NULL);
	socket->peeked = 0;
}

static void read_after_peek(struct npuq_socket *socket)
{
	char room[SMALL_SIZE];

	if (socket->peeked)
		discard_peeked(socket, room);
}

/*
 * A read sends TCP's acknowledgement before it returns, which takes as long as sending the answer.
 * So this only peeks, and the read follows when there is time.
 */
static void transfer_small(struct transfer *transfer)
{
	const struct iovec *piece = transfer->message.msg_iov;
	struct npuq_socket *socket = transfer->socket;
	ssize_t result =
		transfer->sending ?
			send(socket->fd, piece->iov_base, piece->iov_len, TRANSFER_FLAGS) :
			recv(socket->fd, piece->iov_base, piece->iov_len, MSG_DONTWAIT | MSG_PEEK);

	complete(transfer, result < 0 ? -errno : result);
	if (!transfer->sending)
		socket->peeked = socket->last_received;
	if (socket->peeked > SMALL_SIZE)
		discard_peeked(socket, piece->iov_base);
}

/* Returns how many of the transfers the ring took. */
static unsigned int transfer_by_ring(struct npuq_tcp *tcp, struct transfer *transfers,
				     unsigned int count)
{
	struct io_uring_cqe *cqe;
	int taken;

	for (unsigned int i = 0; i < count; i++) {
		struct io_uring_sqe *sqe = io_uring_get_sqe(&tcp->ring);
		int fd = transfers[i].socket->fd;

		if (transfers[i].sending)
			io_uring_prep_sendmsg(sqe, fd, &transfers[i].message, TRANSFER_FLAGS);
		else
			io_uring_prep_recvmsg(sqe, fd, &transfers[i].message, MSG_DONTWAIT);
		io_uring_sqe_set_data64(sqe, i);
	}
	taken = io_uring_submit(&tcp->ring);
	for (int done = 0; done < taken;) {
		if (io_uring_wait_cqe(&tcp->ring, &cqe))
			continue;
		complete(&transfers[cqe->user_data], cqe->res);
		io_uring_cqe_seen(&tcp->ring, cqe);
		done++;
	}
	/* A filter may allow setting a ring up, and forbid using it. */
	if (taken != (int)count)
		npuq_tcp_fini(tcp);
	return taken < 0 ? 0 : taken;
}

static void transfer_all(struct npuq_tcp *tcp, struct transfer *transfers, unsigned int count)
{
	unsigned int done = 0;

	if (count == 1 && is_small(transfers))
		transfer_small(&transfers[done++]);
	else if (tcp->has_ring)
		done = transfer_by_ring(tcp, transfers, count);
	while (done < count)
		transfer_directly(&transfers[done++]);
}

static struct transfer transfer_of(struct npuq_socket *socket, bool sending)
{
	struct npuq_stream *stream = &socket->stream;
	struct msghdr message = {
		.msg_iov = sending ? stream->out : stream->in,
		.msg_iovlen = sending ? stream->out_count : stream->in_count,
	};

	return (struct transfer){ socket, sending, message };
}

static bool can_send(const struct npuq_socket *socket)
{
	return socket->stream.out_count && socket->ready.writable && !socket->send_error;
}

static bool can_receive(const struct npuq_socket *socket)
{
	return socket->stream.in_count && (socket->ready.readable || socket->ready.hung_up);
}

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

static void end_burst(struct npuq_socket *socket)
{
	if (socket->burst == BURST_SENDS)
		set_option(socket->fd, IPPROTO_TCP, TCP_NODELAY, true);
	socket->burst = 0;
}

/*
 * A packet costs many times what a send does, so a burst's sends share packets, by Nagle's rule.
 * Gathering them here would be cheaper still, but the last would wait for the program's next call.
 */
static void follow_burst(struct npuq_socket *socket)
{
	const struct npuq_loop *loop = socket->stream.loop;

	if (loop->turn != NPUQ_TURN_SENDING || loop->now - socket->sent_at > BURST_GAP_NS)
		end_burst(socket);
	if (!can_send(socket))
		return;
	socket->sent_at = loop->now;
	if (socket->burst < BURST_SENDS && ++socket->burst == BURST_SENDS)
		set_option(socket->fd, IPPROTO_TCP, TCP_NODELAY, false);
}

bool npuq_tcp_transfer(struct npuq_tcp *tcp)
{
	struct transfer transfers[RING_ENTRIES];
	struct npuq_socket *socket;
	unsigned int count = 0;
	bool any = false;

	LIST_FOREACH(socket, &tcp->sockets, entry) {
		if (socket->ready.hung_up && !socket->stream.hung_up)
			socket->stream.hung_up = tcp->loop->moved = true;
		if (can_receive(socket) ||
		    (tcp->loop->turn != NPUQ_TURN_SENDING && !tcp->loop->moved))
			read_after_peek(socket);
		if (socket->stream.error)
			continue;
		if (count + 2 > RING_ENTRIES) {
			transfer_all(tcp, transfers, count);
			count = 0;
		}
		follow_burst(socket);
		if (can_send(socket))
			transfers[count++] = transfer_of(socket, true);
		if (can_receive(socket))
			transfers[count++] = transfer_of(socket, false);
		any |= count > 0;
	}
	if (count)
		transfer_all(tcp, transfers, count);
	return any;
}

static void close_socket(struct npuq_stream *stream)
{
	struct npuq_socket *socket = socket_of(stream);
	struct transfer last = transfer_of(socket, true);

	if (!stream->loop->inherited) {
		read_after_peek(socket);
		end_burst(socket);
		if (can_send(socket))
			transfer_directly(&last);
	}
	npuq_loop_unwatch(stream->loop, socket->fd);
	npuq_socket_close(socket->fd);
	LIST_REMOVE(socket, entry);
	free(socket);
}

static int close_and_fail(int fd)
{
	int error = -errno;

	npuq_socket_close(fd);
	return error;
}

static int adopt(struct npuq_tcp *tcp, int fd, struct npuq_stream **out)
{
	struct npuq_socket *socket = calloc(1, sizeof(*socket));

	if (!socket || npuq_loop_watch(tcp->loop, EPOLL_CTL_ADD, fd,
				       EPOLLIN | EPOLLOUT | EPOLLRDHUP, &socket->ready)) {
		free(socket);
		return close_and_fail(fd);
	}
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, true);
	socket->stream = (struct npuq_stream){ .close = close_socket, .loop = tcp->loop };
	socket->fd = fd;
	LIST_INSERT_HEAD(&tcp->sockets, socket, entry);
	*out = &socket->stream;
	return 0;
}

static int listen_on(const struct addrinfo *at)
{
	int fd = npuq_socket_open(at->ai_family);

	if (fd < 0)
		return fd;
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, true);
	if (bind(fd, at->ai_addr, at->ai_addrlen) || listen(fd, SOMAXCONN))
		return close_and_fail(fd);
	return fd;
}

int npuq_tcp_listen(struct npuq_address *address)
{
	/* The port has the same place in both families. */
	struct sockaddr_in6 bound = {};
	socklen_t size = sizeof(bound);
	int fd = -EADDRNOTAVAIL;

	for (const struct addrinfo *at = address->found;
	     at && (fd == -EADDRNOTAVAIL || fd == -EAFNOSUPPORT); at = at->ai_next)
		fd = listen_on(at);
	if (fd >= 0 && getsockname(fd, (struct sockaddr *)&bound, &size))
		fd = close_and_fail(fd);
	if (fd < 0)
		return npuq_fail(fd, "cannot listen on %s: %m", address->url);
	npuq_address_set_port(address, ntohs(bound.sin6_port));
	return fd;
}

int npuq_tcp_accept(struct npuq_tcp *tcp, int listening, uint64_t silence_ns, char *peer,
		    struct npuq_stream **out)
{
	int seconds = (int)DIV_ROUND_UP(silence_ns, NPUQ_SECOND);
	struct sockaddr_storage from;
	socklen_t size = sizeof(from);
	int fd = npuq_socket_accept(listening, &from, &size);

	if (fd < 0)
		return fd;
	if (getnameinfo((struct sockaddr *)&from, size, peer, NPUQ_URL_SIZE, NULL, 0,
			NI_NUMERICHOST))
		snprintf(peer, NPUQ_URL_SIZE, "an unknown host");
	/* A receiver without room reads no heartbeats, so then the kernel must notice silence. */
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, true);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
	set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, seconds * 1000);
	return adopt(tcp, fd, out);
}

/* While nobody listens on a local port, a connection to it may be lent that very port. */
static bool is_its_own_peer(int fd, const struct addrinfo *to)
{
	struct sockaddr_storage own;
	socklen_t size = sizeof(own);

	return !getsockname(fd, (struct sockaddr *)&own, &size) && size == to->ai_addrlen &&
	       !memcmp(&own, to->ai_addr, size);
}

int npuq_tcp_connect(struct npuq_tcp *tcp, const struct addrinfo *to, struct npuq_stream **out)
{
	int fd = npuq_socket_open(to->ai_family);

	if (fd < 0)
		return fd;
	/* So that the port which this end borrows never keeps a receiver from listening. */
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, true);
	if (connect(fd, to->ai_addr, to->ai_addrlen) && errno != EINPROGRESS)
		return close_and_fail(fd);
	if (is_its_own_peer(fd, to)) {
		npuq_socket_close(fd);
		return -ECONNREFUSED;
	}
	return adopt(tcp, fd, out);
}

int npuq_tcp_fd(struct npuq_stream *stream)
{
	return socket_of(stream)->fd;
}
