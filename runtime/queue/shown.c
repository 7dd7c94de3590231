// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "core/queue.h"
#include "queue/shown.h"

#define IN_A_CALL UINT64_MAX
/* A loop that pauses for longer than this between its calls starts a new wait each time. */
#define LINGER_NS 1500000000

static struct npuq_shm_shown_wait *own_places(struct npuq_shm *shm)
{
	return npuq_shm_member(shm, shm->slot)->waits;
}

/* Changes whenever a message moves on a side that the member is on. */
static uint64_t progress_of(struct npuq_shm *shm, uint32_t slot)
{
	uint64_t progress = 0;

	for (uint32_t id = npuq_shm_queue_top(shm); id--;) {
		struct npuq_shm_queue *queue = &shm->queues[id];

		if (npuq_members_has(&queue->sides[NPUQ_PRODUCERS].members, slot))
			progress += READ_ONCE(queue->tail);
		if (npuq_members_has(&queue->sides[NPUQ_CONSUMERS].members, slot))
			progress += READ_ONCE(queue->head) - READ_ONCE(queue->overwritten) -
				    READ_ONCE(queue->aged_out);
	}
	return progress;
}

static bool lingers_for(const struct npuq_shm_shown_wait *shown, uint64_t until, uint32_t event)
{
	return until && until != IN_A_CALL && READ_ONCE(shown->event) == event;
}

/* Where the wait for @event lingers, or else an unused place, or else the one left longest ago. */
static struct npuq_shm_shown_wait *choose_place(struct npuq_shm *shm, uint32_t event)
{
	struct npuq_shm_shown_wait *places = own_places(shm), *best = places;

	for (unsigned int i = 0; i < NPUQ_SHOWN_WAITS; i++) {
		uint64_t until = READ_ONCE(places[i].until);

		if (lingers_for(&places[i], until, event))
			return &places[i];
		if (until < READ_ONCE(best->until))
			best = &places[i];
	}
	return best;
}

struct npuq_shm_shown_wait *npuq_shown_begin(struct npuq_shm *shm, uint32_t event, uint64_t start)
{
	for (unsigned int try = 0; try < NPUQ_SHOWN_WAITS; try++) {
		struct npuq_shm_shown_wait *shown = choose_place(shm, event);
		uint64_t until = READ_ONCE(shown->until);

		if (until == IN_A_CALL || !npuq_cas(&shown->until, until, IN_A_CALL))
			continue;
		if (!lingers_for(shown, until, event) ||
		    (start >= until && !READ_ONCE(shown->armed)) ||
		    READ_ONCE(shown->progress) != progress_of(shm, shm->slot)) {
			WRITE_ONCE(shown->since, start);
			WRITE_ONCE(shown->armed, 0);
		}
		WRITE_ONCE(shown->event, event);
		return shown;
	}
	return NULL;
}

void npuq_shown_linger(struct npuq_shm *shm, npuq_lingering *lingering,
		       struct npuq_shm_shown_wait *shown, bool armed)
{
	if (armed)
		WRITE_ONCE(shown->armed, READ_ONCE(npuq_shm_wait_of(shm, shown->event)->armed));
	WRITE_ONCE(shown->progress, progress_of(shm, shm->slot));
	npuq_publish(&shown->until, npuq_now() + LINGER_NS);
	*lingering |= 1U << (shown - own_places(shm));
}

void npuq_shown_end(struct npuq_shm *shm, npuq_lingering *lingering,
		    struct npuq_shm_shown_wait *shown, uint32_t event)
{
	if (shown) {
		WRITE_ONCE(shown->since, 0);
		npuq_publish(&shown->until, 0);
	}
	for (unsigned int left = *lingering; left; left &= left - 1) {
		struct npuq_shm_shown_wait *place = &own_places(shm)[__ffs64(left)];
		uint64_t until = READ_ONCE(place->until);

		if (until && !lingers_for(place, until, event))
			continue;
		*lingering &= ~(left & -left);
		npuq_cas(&place->until, until, 0);
	}
}

bool npuq_shown_is_in_call(const struct npuq_shm_shown_wait *shown)
{
	return READ_ONCE(shown->until) == IN_A_CALL;
}

bool npuq_shown_lasts(struct npuq_shm *shm, uint32_t slot, const struct npuq_shm_shown_wait *shown)
{
	uint64_t until = npuq_observe(&shown->until);
	struct npuq_shm_wait *sleepers = npuq_shm_wait_of(shm, READ_ONCE(shown->event));

	if (!until || until == IN_A_CALL)
		return until;
	return (npuq_now() < until || READ_ONCE(sleepers->woken) < READ_ONCE(shown->armed)) &&
	       READ_ONCE(shown->progress) == progress_of(shm, slot);
}
