/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Joining a group, and cleaning up after a member while the others carry on. */
#ifndef NPUQ_CORE_MEMBER_H
#define NPUQ_CORE_MEMBER_H

#include "view.h"

/*
 * The slot that a newcomer, who opens with @flags, tries after @slot: 0 to begin, and 0 when there
 * is no other. Observers go from the top, so as to leave the others' slots free.
 */
static inline __u32 npuq_next_slot(__u32 slot, __u32 flags)
{
	if (flags & NPUQ_OPEN_OBSERVER)
		return (slot + NPUQ_MAX_MEMBERS - 1) % NPUQ_MAX_MEMBERS;
	return (slot + 1) % NPUQ_FIRST_OBSERVER;
}

/* The back end decides who has a slot. This gives @shm the next id of that slot. */
void npuq_shm_enter(struct npuq_shm *shm, __u32 slot);
/* An empty @name stands for @comm. */
void npuq_shm_introduce(struct npuq_shm *shm, __u32 pid, const char comm[NPUQ_COMM_SIZE],
			const char *name);

/* Lets others take the lock from the member in @slot. */
void npuq_shm_declare_dead(struct npuq_shm *shm, __u32 slot);

/*
 * Whether the mbuf with @handle, which the member in @slot was sending when it stopped for good, has
 * been accepted. Ask before that member's mbufs are freed.
 */
bool npuq_shm_has_sent(struct npuq_shm *shm, __u64 handle, __u32 slot);

/*
 * Gives back all that the member in @slot had. If it is @gone without leaving or announcing its exit,
 * it died, and its open operators are recorded first. One caller does this at a time. If that one
 * dies too, the next starts over, which misses nothing but may record an operator, or count a lost
 * mbuf or the death, again. After -ENOLCK, try again.
 */
int npuq_shm_recover(struct npuq_shm *shm, __u32 slot, bool gone);
void npuq_shm_vacate(struct npuq_shm *shm, __u32 slot);

#endif
