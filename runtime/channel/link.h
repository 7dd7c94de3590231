/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* One connection, from its handshake to its end. */
#ifndef NPUQ_CHANNEL_LINK_H
#define NPUQ_CHANNEL_LINK_H

#include <sys/queue.h>

#include "channel/wire.h"
#include "transport/address.h"
#include "transport/stream.h"

#define NPUQ_INBOX_SIZE (128 << 10)

struct npuq_endpoint;

struct npuq_link {
	struct npuq_stream *stream;
	/* Among its listener's, until a channel takes it. */
	TAILQ_ENTRY(npuq_link) entry;
	char peer[NPUQ_URL_SIZE];

	uint64_t heard_at;
	uint64_t spoke_at;
	uint64_t silence_ns;
	uint64_t heartbeat_ns;
	/* The peer has been refused, and gets the time to read why. */
	bool refused;

	struct npuq_reply reply;
	struct iovec reply_piece;

	/* How much of the posted receive goes straight to an mbuf. */
	size_t direct;
	/* The bytes of the inbox that are still to be used. */
	size_t start, end;
	uint8_t inbox[NPUQ_INBOX_SIZE];
};

/* Takes @socket even on failure, which is a negative errno without a sentence. */
int npuq_link_create(struct npuq_endpoint *endpoint, const struct npuq_address *address,
		     bool accepting, struct npuq_stream *socket, struct npuq_link **out);
void npuq_link_destroy(struct npuq_link *link);

/* Sends heartbeats often enough for both this end and a peer that bears @silence_ms. */
void npuq_link_start_heartbeats(struct npuq_link *link, uint32_t silence_ms);

/* Takes in a finished receive. Returns its size; @direct receives how much went to the mbuf. */
size_t npuq_link_collect(struct npuq_link *link, size_t *direct);

/* Posts a receive, unless there is one: @size bytes to @body, then up to @most to the inbox. */
void npuq_link_post_receive(struct npuq_link *link, uint8_t *body, size_t size, size_t most);

/* Whether no receive is posted now, and none is waiting to be collected. */
bool npuq_link_withdraw_receive(struct npuq_link *link);

void npuq_link_send(struct npuq_link *link, struct iovec *pieces, unsigned int count);

/* No send may be posted. The preamble and the silence are filled in. */
void npuq_link_reply(struct npuq_link *link, struct npuq_reply reply);

/* 0, or the error that has ended the link, with its sentence. */
int npuq_link_check(struct npuq_link *link);

/* The same for the inbox, which should start with a preamble. -EAGAIN until it has @size bytes. */
int npuq_link_check_greeting(struct npuq_link *link, size_t size);

static inline size_t npuq_link_buffered(const struct npuq_link *link)
{
	return link->end - link->start;
}

static inline bool npuq_link_can_send(const struct npuq_link *link)
{
	return !link->stream->out_count;
}

static inline bool npuq_link_owes_heartbeat(struct npuq_link *link)
{
	return npuq_loop_is_due(link->stream->loop, link->spoke_at + link->heartbeat_ns);
}

/* Moves @size bytes out of the inbox, which must have them. */
static inline void npuq_link_read(struct npuq_link *link, void *to, size_t size)
{
	memcpy(to, link->inbox + link->start, size);
	link->start += size;
}

#endif
