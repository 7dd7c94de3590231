// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <stdlib.h>

#include "channel/endpoint.h"
#include "channel/link.h"
#include "transport/ucx.h"

#define HEARTBEATS_PER_SILENCE 4

int npuq_link_create(struct npuq_endpoint *endpoint, const struct npuq_address *address,
		     bool accepting, struct npuq_stream *socket, struct npuq_link **out)
{
	struct npuq_link *link = malloc(sizeof(*link));
	struct npuq_stream *stream = socket;
	int ret = link ? 0 : -ENOMEM;

	if (!ret && address->ucx)
		ret = npuq_ucx_wrap(&stream);
	else if (!ret && endpoint->tls)
		ret = npuq_tls_wrap(endpoint->tls, accepting, &stream);
	if (ret) {
		socket->close(socket);
		free(link);
		return ret;
	}
	memset(link, 0, offsetof(struct npuq_link, inbox));
	link->stream = stream;
	link->heard_at = link->spoke_at = endpoint->loop.now;
	link->silence_ns = endpoint->silence_ns;
	endpoint->loop.moved = true;
	*out = link;
	return 0;
}

void npuq_link_destroy(struct npuq_link *link)
{
	link->stream->loop->moved = true;
	link->stream->close(link->stream);
	free(link);
}

void npuq_link_start_heartbeats(struct npuq_link *link, uint32_t silence_ms)
{
	uint64_t theirs = npuq_max(silence_ms * NPUQ_MS, NPUQ_MIN_SILENCE_NS);

	link->heartbeat_ns = npuq_min(link->silence_ns, theirs) / HEARTBEATS_PER_SILENCE;
	link->heard_at = link->stream->loop->now;
}

size_t npuq_link_collect(struct npuq_link *link, size_t *direct)
{
	size_t size, to_mbuf;

	if (!link->stream->received)
		npuq_stream_advance(link->stream);
	size = npuq_stream_take(link->stream);
	to_mbuf = npuq_min(size, link->direct);
	link->end += size - to_mbuf;
	if (direct)
		*direct = to_mbuf;
	/* Until the handshake is over, a trickle does not buy more time. */
	if (size && link->heartbeat_ns)
		link->heard_at = link->stream->loop->now;
	link->stream->loop->moved |= size > 0;
	return size;
}

void npuq_link_post_receive(struct npuq_link *link, uint8_t *body, size_t size, size_t most)
{
	struct npuq_stream *stream = link->stream;

	if (stream->in_count || stream->received)
		return;
	memmove(link->inbox, link->inbox + link->start, npuq_link_buffered(link));
	link->end -= link->start;
	link->start = 0;
	link->direct = size;
	if (size)
		npuq_stream_post_receive(stream, body, size);
	npuq_stream_post_receive(stream, link->inbox + link->end,
				 npuq_min(most, sizeof(link->inbox) - link->end));
	npuq_stream_advance(stream);
}

bool npuq_link_withdraw_receive(struct npuq_link *link)
{
	if (link->stream->filling || link->stream->received)
		return false;
	link->stream->in_count = 0;
	return true;
}

void npuq_link_send(struct npuq_link *link, struct iovec *pieces, unsigned int count)
{
	link->spoke_at = link->stream->loop->now;
	link->stream->loop->moved = true;
	npuq_stream_post_send(link->stream, pieces, count);
	npuq_stream_advance(link->stream);
}

void npuq_link_reply(struct npuq_link *link, struct npuq_reply reply)
{
	reply.preamble = (struct npuq_preamble){ NPUQ_WIRE_MAGIC, NPUQ_WIRE_VERSION };
	reply.silence_ms = link->silence_ns / NPUQ_MS;
	link->reply = reply;
	link->reply_piece = (struct iovec){ &link->reply, sizeof(link->reply) };
	npuq_link_send(link, &link->reply_piece, 1);
}

int npuq_link_check(struct npuq_link *link)
{
	struct npuq_stream *stream = link->stream;
	int error = stream->error;

	if (stream->received)
		return 0;
	if (error < 0)
		return stream->trouble ? npuq_fail(error, "%s", stream->trouble) :
					 npuq_fail(error, "%m");
	if (npuq_loop_is_due(stream->loop, link->heard_at + link->silence_ns))
		return npuq_fail(-ETIMEDOUT, "%s %g s",
				 link->heartbeat_ns ? "the peer was silent for" :
						      "the handshake did not end within",
				 (double)link->silence_ns / NPUQ_SECOND);
	return 0;
}

int npuq_link_check_greeting(struct npuq_link *link, size_t size)
{
	const uint8_t *first = link->inbox + link->start;
	size_t buffered = npuq_link_buffered(link);
	struct npuq_preamble preamble;

	if (buffered && (*first == NPUQ_TLS_HANDSHAKE || *first == NPUQ_TLS_ALERT))
		return npuq_fail(-EKEYREJECTED,
				 "wrong key: the peer has one, and this end is in plaintext");
	if (buffered < sizeof(preamble))
		return -EAGAIN;
	memcpy(&preamble, first, sizeof(preamble));
	if (preamble.magic == NPUQ_UCX_MAGIC)
		return npuq_fail(-EPROTONOSUPPORT, "wrong transport: the peer uses ucx://");
	if (preamble.magic != NPUQ_WIRE_MAGIC)
		return npuq_fail(-EPROTONOSUPPORT, "the peer is not an npuq channel");
	if (preamble.version != NPUQ_WIRE_VERSION)
		return npuq_fail(-EPROTONOSUPPORT,
				 "wrong version: the peer speaks %" PRIu32 ", and this end %d",
				 preamble.version, NPUQ_WIRE_VERSION);
	return buffered < size ? -EAGAIN : 0;
}
