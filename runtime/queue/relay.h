/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A relay passes a queue's oldest message on to other queues, and only then consumes it.
 *
 * It serves those queues in the order of their ids, so one word in the source says which of them
 * have the message. That word advances if and only if the enqueue happens, even across a kill:
 * see settle_relays(). The other queues keep nothing, and may have any other producers.
 *
 * Nothing here waits, and only opening sets a sentence.
 */
#ifndef NPUQ_QUEUE_RELAY_H
#define NPUQ_QUEUE_RELAY_H

#include "queue/queue.h"

/* The oldest message, as it was when looked at. A queue that drops may lose it at any time. */
struct npuq_front {
	struct npuq_shm_mbuf *mbuf;
	uint64_t position;
	uint64_t transaction_id;
	/* Those of its head. The copies get these, so the caller may change them. */
	uint64_t deals[2];
	bool ends_stream;
	uint32_t route_label;
	/* It ends a stream, and has no data. */
	bool is_bare_end;
};

struct npuq_relay_target {
	struct npuq_queue *queue;
	/* Unless 0, this queue's copy gets it as its latest. */
	uint64_t deal;
	/* Of a message that ends a stream, this queue gets only the end. */
	bool only_end;
};

/* Opens a queue of any policy as its exclusive reader, creating it if it is missing. */
int npuq_relay_open(struct npuq_group *group, const char *name, struct npuq_queue **out);

/* False if the queue is empty. */
bool npuq_relay_look(struct npuq_queue *from, struct npuq_front *front);

/* One more than the position of the last message that some queue has been given, or 0. */
uint64_t npuq_relay_begun(struct npuq_queue *from);
/* Whether some queue has been given @front already. */
bool npuq_relay_has_begun(struct npuq_queue *from, const struct npuq_front *front);

/*
 * Gives @front to those of @count producer handles, sorted by queue id, that have not had it, and
 * consumes it. On failure *@stuck is the queue that was next: -EAGAIN if that is full, -EPROTO if
 * it refuses the id, -ENOBUFS or -ENOLCK if no copy can be had just now, and -ESTALE if the source
 * has dropped the message.
 *
 * It need not wake anyone: after a run of messages, call npuq_pay_owed_wake_up() for the
 * source's producers and the other queues' consumers.
 */
int npuq_relay_pass(struct npuq_queue *from, const struct npuq_front *front,
		    const struct npuq_relay_target *to, unsigned int count,
		    struct npuq_queue **stuck);

#endif
