// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq, with every default: a 256 MiB group, and queues for many producers and consumers. */
#include <errno.h>
#include <npuq.h>
#include <stdlib.h>

#include "play.h"

#define FOR_EVER (-1)

static struct npuq_group *group;
static struct npuq_queue *outgoing, *incoming;

INLINE void must(int result)
{
	if (result)
		errx(1, "%s", npuq_last_error());
}

INLINE void send_mbuf(const struct job *job, uint64_t number)
{
	struct npuq_mbuf *mbuf;

	must(npuq_mbuf_alloc(group, job->size, FOR_EVER, &mbuf));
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

static double run(const struct job *job, enum side side)
{
	static const char *const names[SIDES] = { "requests", "replies" };

	/* A group in the module would outlast the round; the data path is the same code. */
	setenv("NPUQ_BACKEND", "embedded", 1);
	unsetenv("NPUQ_DIR");
	must(npuq_group_open("bench", NULL, &group));
	must(npuq_queue_open(group, names[side], NULL, &outgoing));
	must(npuq_queue_open(group, names[!side], NULL, &incoming));
	return play(job, side, send_mbuf, receive_mbuf);
}

const struct transport npuq_transport = { .run = run };
