// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Passing an end of stream on once, from any number of workers. */
#include <npuq/lease.h>

#include "common/error.h"
#include "core/stream.h"
#include "queue/cache.h"
#include "queue/mbuf.h"
#include "queue/queue.h"

int npuq_lease_track_ends(struct npuq_queue *queue)
{
	int ret = npuq_group_check(queue->group);

	if (!ret)
		npuq_stream_track_ends(&queue->ring);
	return ret;
}

/* For the queue's end_passer. After a kill, recovery counts the end as passed on if it has left. */
static int relay_end(struct npuq_queue *queue, struct npuq_queue *output)
{
	struct npuq_shm_relay *relay = &queue->ring.queue->end_relay;
	struct npuq_cache *cache = npuq_cache_of(queue->group);
	struct npuq_shm *shm = queue->ring.shm;
	struct npuq_shm_mbuf *end;
	int ret = npuq_alloc_bare_end(shm, cache, &end);

	if (ret)
		return npuq_group_fail(queue->group, ret, "make an end of stream");
	WRITE_ONCE(relay->next_progress, READ_ONCE(queue->ring.ends_had));
	npuq_publish(&relay->copy, npuq_shm_handle(shm, end));
	ret = npuq_enqueue(output, npuq_mbuf_for(queue->group, end), 0);
	if (!ret)
		npuq_publish(&relay->progress, READ_ONCE(relay->next_progress));
	npuq_publish(&relay->copy, 0);
	if (ret)
		npuq_shm_free(shm, cache, end);
	return ret;
}

/* Never waits, so that a worker which is stopped in a wait for room holds up no other. */
static int try_pass_end(struct npuq_queue *queue, struct npuq_queue *output)
{
	__u64 *passer = &queue->ring.queue->end_passer;
	int ret;

	if (npuq_stream_is_passed_on(&queue->ring))
		return 0;
	if (!npuq_cas(passer, 0, queue->ring.shm->slot))
		return npuq_fail(-ENOLCK, "another worker is passing on the end of queue '%s'",
				 queue->name);
	ret = npuq_stream_is_passed_on(&queue->ring) ? 0 : relay_end(queue, output);
	npuq_publish(passer, 0);
	return ret;
}

int npuq_lease_pass_end(struct npuq_queue *queue, struct npuq_queue *output, int64_t timeout_ns)
{
	struct npuq_wait wait = { queue->group, &output->watches[NPUQ_PRODUCERS], timeout_ns };
	int ret = npuq_queue_attach_within(output, NPUQ_PRODUCERS, timeout_ns);

	if (ret)
		return ret;
	if (output->group != queue->group)
		return npuq_fail(-EXDEV, "queue '%s' was opened through another handle to a group",
				 output->name);
	wait.longest_sleep_ns = output->ring.max_age_ns;
	do {
		ret = try_pass_end(queue, output);
		if (ret != -EAGAIN && ret != -ENOLCK)
			return npuq_wait_end(&wait, ret);
		ret = ret == -EAGAIN ? npuq_wait(&wait) : npuq_wait_for_lock(&wait);
	} while (!ret);
	return npuq_wait_fail(npuq_wait_end(&wait, ret), "queue", output->name,
			      "cannot take the end of the stream");
}
