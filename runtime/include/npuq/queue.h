/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A queue is one FIFO of messages, for any number of producers and consumers. It lasts, with its
 * messages, until it is removed. Threads may share a handle, unless it is exclusive.
 */
#ifndef NPUQ_QUEUE_H
#define NPUQ_QUEUE_H

#include <npuq/mbuf.h>

struct npuq_queue;

enum npuq_queue_use {
	/* Count as one from the start. Otherwise a handle does from its first enqueue or dequeue. */
	NPUQ_PRODUCER = 1 << 8,
	NPUQ_CONSUMER = 1 << 9,
	/* Be the only one, with a position that survives a kill. The others get -EBUSY. */
	NPUQ_EXCLUSIVE_WRITER = 1 << 10,
	NPUQ_EXCLUSIVE_READER = 1 << 11,
	/*
	 * Once the other side has had members and has none left, fail with -EPIPE: at once for
	 * enqueue, and when the queue is empty for dequeue. The default is to wait for a restart.
	 */
	NPUQ_HANGUP = 1 << 12,
};

/* A nonzero depth, policy or age that an existing queue does not have is -EEXIST. */
struct npuq_queue_opts {
	size_t struct_size;
	/* NPUQ_OPEN_EXISTING or NPUQ_OPEN_NEW. */
	uint32_t flags;
	/*
	 * How many messages it holds, up to 65,536. By default it holds up to 256, and is also full
	 * once it has its share of the group's memory. So is a queue that drops, whatever its depth.
	 */
	uint32_t depth;
	/* NPUQ_QUEUE_OVERWRITE and NPUQ_QUEUE_CUSTOM_IDS. */
	uint32_t policy;
	/* Of enum npuq_queue_use. A queue that drops cannot have an exclusive reader (-EINVAL). */
	uint32_t use;
	/*
	 * Drops messages that have waited this long, except the newest. When full it drops the oldest
	 * for a new one, but at a depth that was given, enqueue waits until that one has aged.
	 */
	uint64_t max_age_ns;
};

/*
 * @name has 1 to 127 bytes, and does not start with NPUQ_RESERVED_PREFIX (-EPERM). -ENFILE if the
 * group has as many queues as it can.
 */
NPUQ_API int npuq_queue_open(struct npuq_group *group, const char *name,
			     const struct npuq_queue_opts *opts, struct npuq_queue **out);

/* @queue may be null. No other thread may be using it. */
NPUQ_API void npuq_queue_close(struct npuq_queue *queue);

/* Removes a queue and frees its messages. -EBUSY while any member has it open. */
NPUQ_API int npuq_queue_remove(struct npuq_group *group, const char *name);

/*
 * Gives the mbuf, with its chain, to the queue, waiting while that is full. After a failure the
 * caller still owns it. -EPROTO if it has a custom id that the queue does not allow; -EBUSY if an
 * open operator has it.
 */
NPUQ_API int npuq_enqueue(struct npuq_queue *queue, struct npuq_mbuf *mbuf, int64_t timeout_ns);

/*
 * Takes the oldest message, waiting while there is none. The caller owns it. When one handle takes
 * an end of stream, each other that is open then gets one too: in its turn, and with no data or id.
 */
NPUQ_API int npuq_dequeue(struct npuq_queue *queue, int64_t timeout_ns, struct npuq_mbuf **out);

/* These wait for the first message only. They return how many moved, or the first one's error. */
NPUQ_API int npuq_enqueue_batch(struct npuq_queue *queue, struct npuq_mbuf *const *mbufs,
				unsigned int count, int64_t timeout_ns);
NPUQ_API int npuq_dequeue_batch(struct npuq_queue *queue, int64_t timeout_ns,
				struct npuq_mbuf **out, unsigned int count);

/*
 * Gives a reference copy of the oldest message, which stays. The caller frees the copy. @position,
 * which may be null, receives the message's number in the queue, counted from 1.
 */
NPUQ_API int npuq_queue_peek(struct npuq_queue *queue, int64_t timeout_ns, struct npuq_mbuf **out,
			     uint64_t *position);

/*
 * For the exclusive reader (else -EPERM). Lends the next message, which stays in the queue until it
 * is consumed: if this process dies first, the next reader gets it again, with any changes made to
 * it. @position is as for peek.
 */
NPUQ_API int npuq_queue_read_ahead(struct npuq_queue *queue, int64_t timeout_ns,
				   struct npuq_mbuf **out, uint64_t *position);

/*
 * Takes the message at @position and frees it. For the exclusive reader, also those before it. Any
 * other consumer gets -EALREADY if someone else was first. -ERANGE if it has not arrived, or for
 * those others, if it is not the oldest.
 */
NPUQ_API int npuq_queue_consume(struct npuq_queue *queue, uint64_t position);

/*
 * For the exclusive writer (else -EPERM). Enqueues, and in the same step stores @position, which is
 * any number that tells a restarted writer where to go on. Its npuq_enqueue() adds 1 instead.
 */
NPUQ_API int npuq_enqueue_at(struct npuq_queue *queue, struct npuq_mbuf *mbuf, uint64_t position,
			     int64_t timeout_ns);

/* See npuq_group_memory_fd(). The first matches dequeue, peek and read-ahead; the second, enqueue. */
NPUQ_API int npuq_queue_readable_fd(struct npuq_queue *queue);
NPUQ_API int npuq_queue_writable_fd(struct npuq_queue *queue);

struct npuq_queue_side_stats {
	/* Members that are on this side now, and that have died on it. */
	uint32_t members;
	uint64_t deaths;
	/* The id of the exclusive one, or 0. */
	uint32_t exclusive;
	/* Calls that found the queue full, or empty. */
	uint64_t blocked;
};

struct npuq_queue_stats {
	size_t struct_size;
	/* What struct npuq_ioc_batch calls it. */
	uint32_t id;
	uint32_t depth;
	uint32_t policy;
	uint32_t length;
	uint64_t max_age_ns;
	/* enqueued = dequeued + overwritten + aged_out + length */
	uint64_t enqueued;
	uint64_t dequeued;
	uint64_t overwritten;
	uint64_t aged_out;
	/* The last message consumed, and what the exclusive writer stored last; 0 at first. */
	uint64_t reader_position;
	uint64_t writer_position;
	struct npuq_queue_side_stats producers;
	struct npuq_queue_side_stats consumers;
	/* By its depth, or by its share of the group's memory. */
	bool full;
	uint8_t reserved[7];
	/* Messages that workers have now, and that wait for another delivery. All count as dequeued. */
	uint32_t leased;
	uint32_t returned;
	/* Deliveries after a worker had gone, and leases that ended in failure. */
	uint64_t redelivered;
	uint64_t failed;
};

/* The caller sets stats->struct_size. */
NPUQ_API int npuq_queue_stats(struct npuq_queue *queue, struct npuq_queue_stats *stats);

#endif
