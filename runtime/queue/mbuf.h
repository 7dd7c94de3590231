/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* From a program's handle to the mbuf in the group. */
#ifndef NPUQ_QUEUE_MBUF_H
#define NPUQ_QUEUE_MBUF_H

#include "queue/group.h"

/* Where an mbuf is. */
struct npuq_found {
	struct npuq_group *group;
	struct npuq_shm *shm;
	struct npuq_shm_mbuf *mbuf;
};

/* Fails, with a sentence, as <npuq/mbuf.h> lists. Unless @group is null, it must be the mbuf's. */
int npuq_mbuf_look_up(struct npuq_group *group, struct npuq_mbuf *handle, enum npuq_access access,
		      struct npuq_found *found);

/* The mbuf, if @group owns it. */
static inline struct npuq_shm_mbuf *npuq_mbuf_owned(struct npuq_group *group,
						    const struct npuq_mbuf *handle)
{
	if (unlikely(npuq_key_of(handle) != group->key))
		return NULL;
	return npuq_shm_owned(npuq_shm_of(group), (uintptr_t)handle);
}

/* npuq_mbuf_look_up(), with the usual case inline. */
static inline int npuq_mbuf_find(struct npuq_group *group, struct npuq_mbuf *handle,
				 enum npuq_access access, struct npuq_found *found)
{
	struct npuq_group *its = group ?: npuq_group_of(handle);
	struct npuq_shm_mbuf *mbuf = its ? npuq_mbuf_owned(its, handle) : NULL;

	if (unlikely(!mbuf))
		return npuq_mbuf_look_up(group, handle, access, found);
	*found = (struct npuq_found){ its, npuq_shm_of(its), mbuf };
	return 0;
}

static inline void *npuq_data_of(struct npuq_shm *shm, const struct npuq_shm_mbuf *mbuf)
{
	return (char *)shm->header + npuq_shm_place(shm, mbuf);
}

#endif
