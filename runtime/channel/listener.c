// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "channel/listener.h"
#include "transport/socket.h"

#define MAX_HANDSHAKES 128
#define ACCEPTS_PER_STEP 16
/* For when descriptors or memory have run out. */
#define PAUSE_NS (100 * NPUQ_MS)

static struct npuq_channel *find_receiver(struct npuq_listener *listener, uint32_t tag)
{
	struct npuq_channel *channel;

	LIST_FOREACH(channel, &listener->endpoint->channels, entry)
		if (channel->listener == listener && channel->tag == tag)
			return channel;
	return NULL;
}

static int create(struct npuq_channel *channel, struct npuq_listener **out)
{
	struct npuq_endpoint *endpoint = channel->endpoint;
	struct npuq_listener *listener = calloc(1, sizeof(*listener));
	int ret;

	if (!listener)
		return npuq_fail_nomem();
	ret = listener->fd = npuq_tcp_listen(&channel->address);
	if (ret < 0)
		goto free_listener;
	if (npuq_loop_watch(&endpoint->loop, EPOLL_CTL_ADD, listener->fd, EPOLLIN,
			    &listener->ready)) {
		ret = npuq_fail_errno("cannot watch %s: %m", channel->address.url);
		goto close_socket;
	}
	listener->endpoint = endpoint;
	listener->address = channel->address;
	listener->address.found = NULL;
	listener->users = 1;
	TAILQ_INIT(&listener->handshakes);
	LIST_INSERT_HEAD(&endpoint->listeners, listener, entry);
	*out = listener;
	return 0;

close_socket:
	npuq_socket_close(listener->fd);
free_listener:
	free(listener);
	return ret;
}

int npuq_listener_get(struct npuq_channel *channel, struct npuq_listener **out)
{
	struct npuq_listener *listener;

	LIST_FOREACH(listener, &channel->endpoint->listeners, entry) {
		if (strcasecmp(listener->address.url, channel->address.url) != 0)
			continue;
		if (find_receiver(listener, channel->tag))
			return npuq_fail(-EADDRINUSE, "%s already has a channel with tag %" PRIu32,
					 channel->address.url, channel->tag);
		listener->users++;
		*out = listener;
		return 0;
	}
	return create(channel, out);
}

static void unlist(struct npuq_listener *listener, struct npuq_link *link)
{
	TAILQ_REMOVE(&listener->handshakes, link, entry);
	listener->handshake_count--;
}

void npuq_listener_put(struct npuq_listener *listener)
{
	struct npuq_link *link, *next;

	if (!listener || --listener->users)
		return;
	for (link = TAILQ_FIRST(&listener->handshakes); link; link = next) {
		next = TAILQ_NEXT(link, entry);
		npuq_link_destroy(link);
	}
	npuq_loop_unwatch(&listener->endpoint->loop, listener->fd);
	npuq_socket_close(listener->fd);
	LIST_REMOVE(listener, entry);
	free(listener);
}

/* Keeps a listener's warnings to one a second. */
static bool may_warn(struct npuq_listener *listener)
{
	uint64_t now = listener->endpoint->loop.now;

	if (now < listener->quiet_until)
		return false;
	listener->quiet_until = now + NPUQ_SECOND;
	return true;
}

/* The reason is the current sentence. */
static void turn_away(struct npuq_listener *listener, struct npuq_link *link)
{
	if (link->refused)
		return;
	link->refused = true;
	listener->endpoint->stats.turned_away++;
	if (may_warn(listener))
		npuq_log(NPUQ_LOG_WARNING, "%s: turned %s away: %s", listener->address.url,
			 link->peer, npuq_last_error());
}

/* The same, for a peer that gets no reply or has had it. */
static void drop(struct npuq_listener *listener, struct npuq_link *link)
{
	turn_away(listener, link);
	unlist(listener, link);
	npuq_link_destroy(link);
}

static void refuse(struct npuq_listener *listener, struct npuq_link *link,
		   enum npuq_reply_kind kind, uint64_t value, const struct npuq_hello *hello)
{
	struct npuq_reply reply = { .kind = kind, .value = value };

	if (hello)
		npuq_explain_refusal(&reply, hello);
	turn_away(listener, link);
	npuq_link_reply(link, reply);
}

static void answer(struct npuq_listener *listener, struct npuq_link *link)
{
	uint32_t rank = listener->endpoint->rank;
	struct npuq_channel *channel;
	struct npuq_hello hello;

	npuq_link_read(link, &hello, sizeof(hello));
	channel = find_receiver(listener, hello.tag);
	if (hello.receiver_rank != rank) {
		refuse(listener, link, NPUQ_REPLY_WRONG_RECEIVER, rank, &hello);
	} else if (!channel) {
		refuse(listener, link, NPUQ_REPLY_WRONG_TAG, 0, &hello);
	} else if (hello.sender_rank != channel->peer_rank) {
		refuse(listener, link, NPUQ_REPLY_WRONG_SENDER, channel->peer_rank, &hello);
	} else if (channel->stats.state == NPUQ_LINK_STOPPED ||
		   npuq_group_is_removed(channel->endpoint->group)) {
		refuse(listener, link, NPUQ_REPLY_STOPPED, 0, &hello);
	} else if (!hello.origin || !hello.depth || hello.flags & ~NPUQ_HELLO_DROPS) {
		npuq_set_error(-EBADMSG, "its hello is malformed");
		drop(listener, link);
	} else {
		enum npuq_reply_kind kind = npuq_receiver_welcome(channel, link, &hello);

		if (kind == NPUQ_REPLY_WELCOME)
			unlist(listener, link);
		else
			refuse(listener, link, kind, NPUQ_MAX_SENDERS, &hello);
	}
}

static void step_handshake(struct npuq_listener *listener, struct npuq_link *link)
{
	int ret;

	npuq_link_collect(link, NULL);
	ret = link->refused ? -EAGAIN : npuq_link_check_greeting(link, sizeof(struct npuq_hello));
	if (!ret) {
		answer(listener, link);
		return;
	}
	/* Whatever the peer speaks, the preamble of this reply tells it what this end does. */
	if (ret != -EAGAIN)
		refuse(listener, link, NPUQ_REPLY_WRONG_VERSION, 0, NULL);
	if (link->refused)
		link->start = link->end;
	npuq_link_post_receive(link, NULL, 0, sizeof(struct npuq_hello));
	if (npuq_link_check(link))
		drop(listener, link);
}

static int accept_one(struct npuq_listener *listener)
{
	struct npuq_endpoint *endpoint = listener->endpoint;
	struct npuq_link *link, *oldest = TAILQ_FIRST(&listener->handshakes);
	struct npuq_stream *socket;
	char peer[NPUQ_URL_SIZE];
	int ret;

	ret = npuq_tcp_accept(&endpoint->tcp, listener->fd, endpoint->silence_ns, peer, &socket);
	if (!ret)
		ret = npuq_link_create(endpoint, &listener->address, true, socket, &link);
	if (ret)
		return ret;
	if (listener->handshake_count == MAX_HANDSHAKES) {
		npuq_set_error(-EUSERS, "its handshake is the oldest of too many");
		drop(listener, oldest);
	}
	memcpy(link->peer, peer, sizeof(peer));
	TAILQ_INSERT_TAIL(&listener->handshakes, link, entry);
	listener->handshake_count++;
	return 0;
}

static void accept_some(struct npuq_listener *listener)
{
	struct npuq_loop *loop = &listener->endpoint->loop;
	int ret = 0;

	for (int i = 0; i < ACCEPTS_PER_STEP && !ret; i++)
		ret = accept_one(listener);
	listener->ready.readable = ret != -EAGAIN;
	if (!ret || ret == -EAGAIN)
		return;
	listener->paused_until = loop->now + PAUSE_NS;
	loop->moved = true;
	if (may_warn(listener))
		npuq_log(NPUQ_LOG_WARNING, "%s: cannot accept a connection: %s",
			 listener->address.url, strerror(-ret));
}

void npuq_listener_step(struct npuq_listener *listener)
{
	struct npuq_link *link, *next;

	if (listener->ready.readable &&
	    npuq_loop_is_due(&listener->endpoint->loop, listener->paused_until))
		accept_some(listener);
	for (link = TAILQ_FIRST(&listener->handshakes); link; link = next) {
		next = TAILQ_NEXT(link, entry);
		step_handshake(listener, link);
	}
}
