/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The waits that a member shows to status. One may take many calls, as in a loop with short
 * timeouts, after a signal or around a polled descriptor. So it lingers when a call returns
 * empty-handed, and the next call takes it up, unless the member has moved a message in between.
 */
#ifndef NPUQ_QUEUE_SHOWN_H
#define NPUQ_QUEUE_SHOWN_H

#include <stdatomic.h>
#include <stdint.h>

#include "core/event.h"

/* In place of an event: an operator waits for dumps to be written. It never lingers. */
#define NPUQ_WAIT_FOR_DUMPS UINT32_MAX

/* A bit for each of the member's places where a wait may linger. */
typedef atomic_uint npuq_lingering;

/* For a call that has waited since @start. Null if other calls have all the places. */
struct npuq_shm_shown_wait *npuq_shown_begin(struct npuq_shm *shm, uint32_t event, uint64_t start);
/* The call returns empty-handed. If the program will poll for the event, it is @armed. */
void npuq_shown_linger(struct npuq_shm *shm, npuq_lingering *lingering,
		       struct npuq_shm_shown_wait *shown, bool armed);
/* The wait for @event is over. @shown may be null. */
void npuq_shown_end(struct npuq_shm *shm, npuq_lingering *lingering,
		    struct npuq_shm_shown_wait *shown, uint32_t event);

bool npuq_shown_is_in_call(const struct npuq_shm_shown_wait *shown);
/* Whether the member in @slot still waits as @shown says. */
bool npuq_shown_lasts(struct npuq_shm *shm, uint32_t slot, const struct npuq_shm_shown_wait *shown);

/* To wait for a message is only to be idle. */
static inline bool npuq_event_blocks(uint32_t event)
{
	return event == NPUQ_EVENT_MEMORY || event == NPUQ_WAIT_FOR_DUMPS ||
	       (event > NPUQ_EVENT_RECORDS && npuq_event_side(event) == NPUQ_PRODUCERS);
}

#endif
