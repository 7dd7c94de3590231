/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A message that is coming in. It grows in the group, where it needs no copy, or else aside in
 * private memory, where it is in nobody's way however long it takes.
 */
#ifndef NPUQ_CHANNEL_ARRIVAL_H
#define NPUQ_CHANNEL_ARRIVAL_H

#include "queue/mbuf.h"

struct npuq_aside_part;

/* All zeros but the group when there is no message. */
struct npuq_arrival {
	struct npuq_group *group;
	/* At most one of the two. */
	struct npuq_mbuf *chain;
	struct npuq_aside_part *aside;
	uint32_t parts;
	/* What the parts take of the group, or will. */
	uint64_t size;
	/* The latest part: its mbuf unless it is aside, and where the rest of its body goes. */
	struct npuq_shm_mbuf *mbuf;
	uint8_t *body;
	uint64_t body_left;
};

/* Adds a part, aside if the message is. -EAGAIN if the group has no memory for it. */
int npuq_arrival_add(struct npuq_arrival *arrival, uint64_t length);
/* The head of the latest part. */
struct npuq_head *npuq_arrival_head(struct npuq_arrival *arrival);

/* Moves what has come, which may be nothing, out of the group. Nothing may be writing to it. */
int npuq_arrival_set_aside(struct npuq_arrival *arrival);
/*
 * Moves a whole message from aside into the group, or fails with -EAGAIN. In an empty group a chain
 * takes only its lengths, rounded up to lines.
 */
int npuq_arrival_place(struct npuq_arrival *arrival);

/* Frees the message, except for a chain that the caller has taken away. */
void npuq_arrival_clear(struct npuq_arrival *arrival);

/* What an mbuf takes of the group. */
static inline uint64_t npuq_footprint(const struct npuq_shm *shm, uint64_t length)
{
	uint64_t room = npuq_align(length ?: 1, NPUQ_LINE);

	return room <= shm->max_cached_size ? npuq_class_size(npuq_size_class(room)) : room;
}

static inline void npuq_arrival_fill(struct npuq_arrival *arrival, size_t size)
{
	arrival->body += size;
	arrival->body_left -= size;
}

#endif
