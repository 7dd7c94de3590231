// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "event.h"
#include "lease.h"
#include "queue.h"
#include "records.h"

struct npuq_shm_wait *npuq_shm_wait_of(struct npuq_shm *shm, __u32 event)
{
	if (event <= NPUQ_EVENT_RECORDS)
		return &shm->header->waits[event % 2];
	if (npuq_is_reply_event(event))
		return &shm->header->reply_lanes[event / 2 % NPUQ_REPLY_LANES].wait;
	return &npuq_shm_queue(shm, npuq_event_queue(event))->waits[npuq_event_side(event)];
}

void npuq_shm_arm(struct npuq_shm *shm, __u32 event)
{
	npuq_fetch_add(&npuq_shm_wait_of(shm, event)->armed, 1);
}

void npuq_shm_ring_bell(struct npuq_shm *shm, __u32 event)
{
	struct npuq_shm_wait *wait = npuq_shm_wait_of(shm, event);
	__u64 armed = npuq_observe(&wait->armed);

	/* Disarming comes last, so that a waker who stops here does not silence the others. */
	if (!npuq_shm_wake(shm, event))
		npuq_publish(&wait->woken, armed);
}

void npuq_shm_notify_callers(struct npuq_shm *shm)
{
	/* Pairs with npuq_shm_arm(). */
	smp_mb();
	for (__u32 lane = 0; lane < NPUQ_REPLY_LANES; lane++)
		npuq_shm_notify(shm, npuq_shm_wait_of(shm, NPUQ_EVENT_REPLY(lane)),
				NPUQ_EVENT_REPLY(lane));
}

void npuq_shm_notify_all(struct npuq_shm *shm)
{
	__u32 end = NPUQ_EVENT_READABLE(npuq_shm_queue_top(shm));

	npuq_shm_notify_callers(shm);
	for (__u32 event = 0; event < end; event++)
		npuq_shm_notify(shm, npuq_shm_wait_of(shm, event), event);
}

bool npuq_shm_is_ready(struct npuq_shm *shm, __u32 event)
{
	struct npuq_ring ring;

	if (event <= NPUQ_EVENT_RECORDS)
		return event == NPUQ_EVENT_RECORDS && shm->records &&
		       npuq_records_oldest_unclaimed(shm);
	if (npuq_ring_load(shm, npuq_event_queue(event), &ring))
		return false;
	if (npuq_event_side(event) == NPUQ_PRODUCERS)
		return !npuq_ring_is_blocked_slow(&ring);
	if (READ_ONCE(ring.queue->sides[NPUQ_CONSUMERS].exclusive))
		return npuq_ring_tail(&ring) > npuq_ring_cursor(&ring);
	return npuq_ring_tail(&ring) > npuq_ring_head(&ring) || npuq_ring_has_returns(&ring);
}

bool npuq_shm_is_hung_up(struct npuq_shm *shm, __u32 event)
{
	struct npuq_shm_queue *queue = npuq_shm_queue(shm, npuq_event_queue(event));
	struct npuq_shm_side *other = &queue->sides[!npuq_event_side(event)];

	return !npuq_members_count(&other->members) && npuq_observe(&other->departures);
}
