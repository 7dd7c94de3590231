/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A channel carries one queue's messages to a queue on another host: once each, and in order.
 * Many senders may feed one receiver, and each one's messages keep their order.
 *
 * Channels belong to an endpoint, and move only while a thread is inside npuq_endpoint_run(), or
 * another call here that takes a timeout. One thread uses an endpoint and its channels at a time.
 * Timeouts, signals and fork are as in <npuq/group.h>. Only ucx:// starts a thread, which is UCX's.
 */
#ifndef NPUQ_CHANNEL_H
#define NPUQ_CHANNEL_H

#include <npuq/queue.h>

#define NPUQ_KEY_TEXT_SIZE 65
/* Of one receiver. */
#define NPUQ_MAX_SENDERS 256
#define NPUQ_SENDER_NAME_SIZE 96
#define NPUQ_SENDER_ADDRESS_SIZE 48

struct npuq_endpoint;
struct npuq_channel;

/* Makes a random key, as the terminated text that a key file holds. */
NPUQ_API int npuq_key_generate(char text[NPUQ_KEY_TEXT_SIZE]);

enum npuq_endpoint_flags {
	/* Neither encrypt nor authenticate. */
	NPUQ_PLAINTEXT = 1 << 20,
};

struct npuq_endpoint_opts {
	size_t struct_size;
	/* It takes either this or NPUQ_PLAINTEXT: neither is -ENOKEY, and both -EINVAL. */
	const char *key_file;
	/* 0 or NPUQ_PLAINTEXT. */
	uint32_t flags;
	/* This host's number, which its peers give as peer_rank. */
	uint32_t rank;
	/* A link or a handshake that is silent for this long is cut. 10 ms to 1 h; default 10 s. */
	uint64_t silence_ns;
	/* A message that is under way for longer is counted and logged. Default 500 ms. */
	uint64_t slow_ns;
};

NPUQ_API int npuq_endpoint_open(struct npuq_group *group, const struct npuq_endpoint_opts *opts,
				struct npuq_endpoint **out);

/* Also closes the channels that are still open. @endpoint may be null. */
NPUQ_API void npuq_endpoint_close(struct npuq_endpoint *endpoint);

/*
 * Does some of the channels' work, waiting until there is any. A lost link is no error: it is
 * logged, and made again. When a receiver refuses a sender for good, one call fails with:
 *
 * -EKEYREJECTED	the keys differ, or only one end has one
 * -EPROTONOSUPPORT	the peer speaks another version of the protocol, or none
 * -ENXIO		the tag or a rank is wrong
 * -EUSERS		the receiver is linked to NPUQ_MAX_SENDERS others
 * -EMSGSIZE		the next message can never fit in the receiver's group
 * -EPROTO		it has a custom id, which the receiver's queue does not allow
 * -ERANGE		the receiver claims messages that were never sent
 *
 * That channel is then NPUQ_LINK_REFUSED, and its messages stay in its queue.
 */
NPUQ_API int npuq_endpoint_run(struct npuq_endpoint *endpoint, int64_t timeout_ns);

/* See npuq_group_memory_fd(). This one matches run, and a send or receive that gave -EAGAIN. */
NPUQ_API int npuq_endpoint_fd(struct npuq_endpoint *endpoint);

/*
 * npuq_mbuf_alloc(), with the channels working while it waits. The thread that runs the endpoint
 * needs this one: a sender frees memory only by working, so the plain call could wait for ever.
 */
NPUQ_API int npuq_endpoint_alloc(struct npuq_endpoint *endpoint, size_t size, int64_t timeout_ns,
				 struct npuq_mbuf **out);

enum npuq_channel_role {
	/* Connects, and is the queue's exclusive reader. The queue may be one that drops. */
	NPUQ_SENDER,
	/* Listens for any number of senders, and is the queue's exclusive writer. */
	NPUQ_RECEIVER,
};

struct npuq_channel_opts {
	size_t struct_size;
	/* The same at both ends. An endpoint's receivers can share a URL if their tags differ. */
	uint32_t tag;
	uint32_t peer_rank;
	/* At most the smaller of the two ends' depths is under way. Default and limit: the queue's. */
	uint64_t depth;
	/*
	 * What the receiver calls this sender: shorter than NPUQ_SENDER_NAME_SIZE (else -ENAMETOOLONG).
	 * Default HOST/GROUP/QUEUE.
	 */
	const char *name;
	/*
	 * A receiver passes on only the last of its senders' ends of stream. This is how many it waits
	 * for, besides those of senders that are linked. By default it goes by who has linked so far.
	 */
	uint32_t senders;
	uint32_t reserved;
};

/*
 * Opens one end of a channel on @queue, which is created if it is missing. @url is
 * tcp://HOST:PORT or ucx://HOST:PORT; a receiver may give port 0 for any free one. It waits for
 * nothing but the lookup of HOST. -EBUSY if the queue has another reader or writer, -EADDRINUSE
 * if the port or the tag is taken, and -ELIBACC for ucx:// without UCX.
 */
NPUQ_API int npuq_channel_open(struct npuq_endpoint *endpoint, enum npuq_channel_role role,
			       const char *queue, const char *url,
			       const struct npuq_channel_opts *opts, struct npuq_channel **out);

/*
 * Stops the channel and frees it. What the receiver has not acknowledged stays in the sender's
 * queue, for the next channel. @channel may be null.
 */
NPUQ_API void npuq_channel_close(struct npuq_channel *channel);

/* The URL, with the port that a receiver got. It lasts as long as the channel. */
NPUQ_API const char *npuq_channel_url(const struct npuq_channel *channel);

/*
 * For a sender (else -EPERM): npuq_enqueue() on its queue, and a start on the transfer. Success
 * means that the queue has the message; npuq_channel_drain() tells when the peer has. -ESHUTDOWN if
 * the channel is stopped, and the refusal's error if it is refused.
 */
NPUQ_API int npuq_channel_send(struct npuq_channel *channel, struct npuq_mbuf *mbuf,
			       int64_t timeout_ns);

/* The same for npuq_enqueue_batch(). Small messages share system calls, which is far faster. */
NPUQ_API int npuq_channel_send_batch(struct npuq_channel *channel, struct npuq_mbuf *const *mbufs,
				     unsigned int count, int64_t timeout_ns);

/* For a receiver (else -EPERM): npuq_dequeue() on its queue. -ESHUTDOWN if stopped and empty. */
NPUQ_API int npuq_channel_receive(struct npuq_channel *channel, int64_t timeout_ns,
				  struct npuq_mbuf **out);

/*
 * Waits until all that a sender's queue holds now has arrived or been dropped, or until a receiver has
 * enqueued and acknowledged all that it has begun. Whatever the result, @left, which may be null,
 * receives how many of those messages remain. They are still in the sender's queue.
 */
NPUQ_API int npuq_channel_drain(struct npuq_channel *channel, int64_t timeout_ns, uint64_t *left);

/* Cuts the link until a restart. What is not acknowledged stays in the sender's queue. */
NPUQ_API void npuq_channel_stop(struct npuq_channel *channel);

/* Lets a stopped or refused channel link again, and go on where it was. */
NPUQ_API void npuq_channel_restart(struct npuq_channel *channel);

enum npuq_link_state {
	NPUQ_LINK_UNCONNECTED,
	NPUQ_LINK_CONNECTED,
	/* The link was lost, or has not come in 60 s. The channel keeps trying. */
	NPUQ_LINK_ABNORMAL,
	NPUQ_LINK_STOPPED,
	NPUQ_LINK_REFUSED,
};

/* Messages by their positions in the sender's queue, inclusive. Both are 0 for none. */
struct npuq_positions {
	uint64_t first;
	uint64_t last;
};

/* Counts are since the channel was opened. Documentation/channels.md explains each. */
struct npuq_channel_stats {
	size_t struct_size;
	enum npuq_link_state state;
	uint32_t window;
	uint64_t position;
	uint64_t queued;
	uint64_t in_flight;

	uint64_t started;
	uint64_t completed;
	uint64_t interrupted;
	uint64_t mbufs;
	uint64_t bytes;
	uint64_t wire_bytes;
	uint64_t transfers;
	uint64_t waits_for_credit;
	uint64_t waits_for_room;
	uint64_t waits_for_memory;
	uint64_t slow;
	uint64_t latency_min_ns;
	uint64_t latency_mean_ns;
	uint64_t latency_max_ns;

	uint64_t links;
	uint64_t link_failures;
	uint64_t refusals;
	uint64_t link_time_ns;

	/*
	 * How often the peer's queue was not the one before, and what the last time left in doubt.
	 * Until then, maybe_repeated is what was sent and then taken by another reader.
	 */
	uint64_t peer_changes;
	struct npuq_positions maybe_lost;
	struct npuq_positions maybe_repeated;

	/* Messages that left a sender's queue without arriving. */
	uint64_t dropped;
	/* How many senders a receiver is linked to. */
	uint64_t senders;
	/* Of the newest message in a sender's queue. */
	uint64_t last_position;
};

struct npuq_endpoint_stats {
	size_t struct_size;
	uint32_t channels;
	uint32_t unlinked;
	/* Connections that never became a link. */
	uint64_t turned_away;
	/* Looks for work, and those that found some. */
	uint64_t polls;
	uint64_t busy_polls;
	/* False where the host forbids it, and plain system calls do the same work. */
	bool io_uring;
	uint8_t reserved[7];
};

/* The caller sets stats->struct_size. */
NPUQ_API int npuq_channel_stats(struct npuq_channel *channel, struct npuq_channel_stats *stats);
NPUQ_API int npuq_endpoint_stats(struct npuq_endpoint *endpoint, struct npuq_endpoint_stats *stats);

#endif
