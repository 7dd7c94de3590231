// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq, with every default: a 256 MiB group, and queues for many producers and consumers. */
#include <errno.h>
#include <npuq.h>
#include <stdio.h>
#include <stdlib.h>

#include "play.h"

#define FOR_EVER (-1)
/* As deep as the bare ring. */
#define BATCH_DEPTH 1024
/* With the one for replies, 4,096. */
#define SPREAD_QUEUES 4095

static struct npuq_group *group;
static struct npuq_queue *outgoing, *incoming, *spread[SPREAD_QUEUES];

INLINE void must(int result)
{
	if (result)
		errx(1, "%s", npuq_last_error());
}

INLINE void send_mbuf(const struct job *job, uint64_t number)
{
	struct npuq_mbuf *mbuf;

	must(npuq_mbuf_alloc(group, size_of(job, number), FOR_EVER, &mbuf));
	write_payload(job, npuq_mbuf_data(mbuf), number);
	must(npuq_enqueue(outgoing, mbuf, FOR_EVER));
}

INLINE uint64_t receive_mbuf(const struct job *job)
{
	struct npuq_mbuf *mbuf;
	uint64_t number;
	int result;

	do
		result = npuq_dequeue(incoming, job->spin ? 0 : FOR_EVER, &mbuf);
	while (result == -EAGAIN);
	must(result);
	number = read_payload(job, npuq_mbuf_data(mbuf));
	npuq_mbuf_free(mbuf);
	return number;
}

static void join(enum side side, uint32_t depth)
{
	static const char *const names[SIDES] = { "requests", "replies" };
	struct npuq_queue_opts opts = { sizeof(opts), .depth = depth };

	/* A group in the host's module could outlast the round; the data path is the same code. */
	if (!in_guest())
		setenv("NPUQ_BACKEND", "embedded", 1);
	unsetenv("NPUQ_DIR");
	must(npuq_group_open("bench", NULL, &group));
	must(npuq_queue_open(group, names[side], &opts, &outgoing));
	must(npuq_queue_open(group, names[!side], &opts, &incoming));
	meet();
	if (in_guest() && side == CLIENT && !own_pair())
		must(npuq_group_remove("bench"));
}

static double run(const struct job *job, enum side side)
{
	join(side, 0);
	return play(job, side, send_mbuf, receive_mbuf);
}

const struct transport npuq_transport = { .run = run };

INLINE unsigned int moved(int result)
{
	must(result < 0);
	return result;
}

INLINE void send_in_batch(const struct job *job, uint64_t number)
{
	static struct npuq_mbuf *mbufs[BATCH];
	static unsigned int count, filled;

	if (!filled)
		count = moved(npuq_mbuf_alloc_batch(group, job->size, FOR_EVER, mbufs, BATCH));
	write_payload(job, npuq_mbuf_data(mbufs[filled++]), number);
	if (filled < count && !(number & LAST))
		return;
	for (unsigned int sent = 0; sent < filled;)
		sent += moved(npuq_enqueue_batch(outgoing, mbufs + sent, filled - sent, FOR_EVER));
	must(npuq_mbuf_free_batch(mbufs + filled, count - filled));
	filled = 0;
}

INLINE uint64_t receive_in_batch(const struct job *job)
{
	static struct npuq_mbuf *mbufs[BATCH];
	static unsigned int count, next;

	if (next == count) {
		must(npuq_mbuf_free_batch(mbufs, count));
		count = moved(npuq_dequeue_batch(incoming, FOR_EVER, mbufs, BATCH));
		next = 0;
	}
	return read_payload(job, npuq_mbuf_data(mbufs[next++]));
}

static double run_batches(const struct job *job, enum side side)
{
	join(side, BATCH_DEPTH);
	if (side == CLIENT)
		return play(job, side, send_in_batch, receive_mbuf);
	return play(job, side, send_mbuf, receive_in_batch);
}

const struct transport npuq_batch_transport = { .run = run_batches };

INLINE void send_with_flow(const struct job *job, uint64_t number)
{
	struct npuq_mbuf *mbuf;

	must(npuq_mbuf_alloc(group, job->size, FOR_EVER, &mbuf));
	write_payload(job, npuq_mbuf_data(mbuf), number);
	must(npuq_flow_set(mbuf, &(struct npuq_flow){ number, ~number }));
	must(npuq_enqueue(outgoing, mbuf, FOR_EVER));
}

INLINE uint64_t receive_with_flow(const struct job *job)
{
	struct npuq_mbuf *mbuf;
	struct npuq_flow flow;
	uint64_t number;

	must(npuq_dequeue(incoming, FOR_EVER, &mbuf));
	number = read_payload(job, npuq_mbuf_data(mbuf));
	must(npuq_flow_get(mbuf, &flow));
	if (flow.start_time != number || flow.end_time != ~number)
		errx(1, "message %" PRIu64 " arrived with another's flow info", number);
	npuq_mbuf_free(mbuf);
	return number;
}

static double run_with_flow(const struct job *job, enum side side)
{
	join(side, 0);
	return play(job, side, send_with_flow, receive_with_flow);
}

const struct transport npuq_flow_transport = { .run = run_with_flow };

INLINE struct npuq_queue *next_queue(void)
{
	static unsigned int turn;

	return spread[turn++ % SPREAD_QUEUES];
}

INLINE void send_to_next(const struct job *job, uint64_t number)
{
	outgoing = next_queue();
	send_mbuf(job, number);
}

INLINE uint64_t receive_from_next(const struct job *job)
{
	incoming = next_queue();
	return receive_mbuf(job);
}

static double run_spread(const struct job *job, enum side side)
{
	struct npuq_queue_opts opts = { sizeof(opts),
					.use = side == CLIENT ? NPUQ_PRODUCER : NPUQ_CONSUMER };
	char name[16];

	join(side, 0);
	spread[0] = side == CLIENT ? outgoing : incoming;
	for (unsigned int i = 1; i < SPREAD_QUEUES; i++) {
		snprintf(name, sizeof(name), "%u", i);
		must(npuq_queue_open(group, name, &opts, &spread[i]));
	}
	if (side == CLIENT)
		return play(job, side, send_to_next, receive_mbuf);
	return play(job, side, send_mbuf, receive_from_next);
}

const struct transport npuq_spread_transport = { .run = run_spread };
