/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A queue's share of the group's memory. As in a switch whose ports share one buffer, a queue may
 * hold a fraction of what is still free, so however many are congested, some always stays free.
 *
 * A queue counts the memory of the messages that it has accepted, and each message carries the count
 * from before it. What the queue holds is the difference at its oldest message. So consumers count
 * nothing, and what a killed producer has left out is forgotten once that message has gone.
 */
#ifndef NPUQ_CORE_SHARE_H
#define NPUQ_CORE_SHARE_H

#include "ring.h"

/*
 * A queue is full at a quarter of what is free, so alone it gets a fifth of the group. What it has
 * cannot be taken back, and stages that start later need the rest for the messages in their hands.
 */
#define NPUQ_SHARE_DIVISOR 4

/* Whether the group has that much free. It may take a sweep of the mbufs. */
bool npuq_share_has_free(struct npuq_shm *shm, __u64 bytes, __u64 mbufs);

/* How many messages may follow from @position, the tail, before the next look. 0 if it is full. */
__u64 npuq_share_room(struct npuq_ring *ring, __u64 position);

/*
 * For an exclusive reader that has read all there is. It may need more before it can consume any, so
 * the queue takes one more message, as an empty one would. The caller wakes the producers next.
 */
void npuq_share_await_next(struct npuq_ring *ring);

/*
 * Under the lock, for an allocation that has failed. A queue that drops may have filled while more
 * was free, so this takes a message from each that is beyond its share. False if there was none.
 */
bool npuq_share_reclaim(struct npuq_shm *shm);

/* Call once mbufs of up to @size are free again. Wakes the producers whose shares now have room. */
void npuq_share_notify_freed(struct npuq_shm *shm, __u64 size);

#endif
