/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A transport only moves bytes. Its owner posts at most one send and one receive, and keeps their
 * memory until they complete or the stream is closed. TLS and UCX are streams on top of a TCP one.
 */
#ifndef NPUQ_TRANSPORT_STREAM_H
#define NPUQ_TRANSPORT_STREAM_H

#include <string.h>
#include <sys/uio.h>

#include "common/loop.h"

#define NPUQ_MAX_PIECES 64

struct npuq_stream {
	/* Works on what is posted, without waiting. Null if the endpoint does that. */
	void (*advance)(struct npuq_stream *stream);
	/* Tries once to send what is posted, and frees the stream. */
	void (*close)(struct npuq_stream *stream);
	struct npuq_loop *loop;

	/* What remains to be sent, in pieces that are not empty. The stream changes them. */
	struct iovec *out;
	unsigned int out_count;
	/* Where to receive. As soon as any bytes come, in_count is cleared and received is set. */
	struct iovec in[2];
	unsigned int in_count;
	size_t received;
	/* The transport has begun to write there, so the receive cannot be withdrawn. */
	bool filling;

	/* The peer has gone, though some of its bytes may still be unread. */
	bool hung_up;
	/* A negative errno once nothing more will be received, and its cause if that says more. */
	int error;
	const char *trouble;
};

static inline void npuq_stream_advance(struct npuq_stream *stream)
{
	if (stream->advance)
		stream->advance(stream);
}

static inline void npuq_stream_post_send(struct npuq_stream *stream, struct iovec *pieces,
					 unsigned int count)
{
	stream->out = pieces;
	stream->out_count = count;
}

static inline void npuq_stream_post_receive(struct npuq_stream *stream, void *to, size_t size)
{
	stream->in[stream->in_count++] = (struct iovec){ to, size };
}

/* How many bytes have come since the last call. */
static inline size_t npuq_stream_take(struct npuq_stream *stream)
{
	size_t received = stream->received;

	stream->received = 0;
	return received;
}

/* The rest is for transports. */

static inline void npuq_stream_sent(struct npuq_stream *stream, size_t size)
{
	for (; stream->out_count && size >= stream->out->iov_len; stream->out_count--)
		size -= stream->out++->iov_len;
	if (size) {
		stream->out->iov_base = (char *)stream->out->iov_base + size;
		stream->out->iov_len -= size;
	}
	stream->loop->moved = true;
}

static inline void npuq_stream_received(struct npuq_stream *stream, size_t size)
{
	stream->received = size;
	stream->in_count = 0;
	stream->loop->moved = true;
}

static inline void npuq_stream_fail(struct npuq_stream *stream, int error, const char *trouble)
{
	if (stream->error)
		return;
	stream->error = error;
	stream->trouble = trouble;
	stream->loop->moved = true;
}

#endif
