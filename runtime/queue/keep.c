// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Keeping the data of an mbuf that has been given away. The group knows only whether a member does. */
#include <stdlib.h>

#include "queue/mbuf.h"

int npuq_mbuf_keep_data(struct npuq_mbuf *mbuf)
{
	struct npuq_found found;
	int ret = npuq_mbuf_find(NULL, mbuf, NPUQ_BORROW, &found);
	uint32_t *counts;

	if (ret)
		return ret;
	pthread_mutex_lock(&found.group->lock);
	counts = found.group->keep_counts ?: calloc(found.shm->mbuf_count, sizeof(*counts));
	found.group->keep_counts = counts;
	if (counts && !counts[npuq_shm_index(found.shm, found.mbuf)]++)
		npuq_shm_keep_data(found.shm, found.mbuf);
	pthread_mutex_unlock(&found.group->lock);
	return counts ? 0 : npuq_fail_nomem();
}

int npuq_mbuf_release_data(struct npuq_mbuf *mbuf)
{
	uint32_t index = npuq_handle_index(npuq_handle_of(mbuf));
	struct npuq_group *group = npuq_group_of(mbuf);
	struct npuq_shm *shm;
	bool kept;

	if (!group)
		return npuq_fail(-EBADF, "not an mbuf of any group that this process has open");
	shm = npuq_shm_of(group);
	pthread_mutex_lock(&group->lock);
	kept = group->keep_counts && index < shm->mbuf_count && group->keep_counts[index];
	if (kept && !--group->keep_counts[index])
		npuq_shm_release_data(shm, npuq_shm_mbuf(shm, index), shm->slot);
	pthread_mutex_unlock(&group->lock);
	return kept ? 0 : npuq_fail(-EALREADY, "this member does not keep the mbuf's data");
}
