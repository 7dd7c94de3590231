// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Bare buffers: mbufs that the program knows only by the address of their data. */
#include <search.h>
#include <stdlib.h>

#include "common/error.h"
#include "core/queue.h"
#include "core/run.h"
#include "queue/mbuf.h"

struct buffer {
	uintptr_t address;
	struct npuq_shm_mbuf *mbuf;
};

static int compare_addresses(const void *a, const void *b)
{
	const struct buffer *first = a, *second = b;

	return ORDER(first->address, second->address);
}

/* The new serial makes the old handles stale. */
static void change_kind(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, enum npuq_kind kind)
{
	mbuf->serial = npuq_shm_next_serial(mbuf);
	npuq_publish(&mbuf->state, npuq_state(kind, shm->slot, mbuf->serial));
}

static int make_bare(struct npuq_found found, void **buffer)
{
	struct buffer *entry = malloc(sizeof(*entry));
	bool listed;
	if (!entry)
		return npuq_fail_nomem();
	*entry = (struct buffer){ (uintptr_t)npuq_data_of(found.shm, found.mbuf), found.mbuf };
	pthread_mutex_lock(&found.group->lock);
	listed = tsearch(entry, &found.group->buffers, compare_addresses);
	pthread_mutex_unlock(&found.group->lock);
	if (!listed) {
		free(entry);
		return npuq_fail_nomem();
	}
	change_kind(found.shm, found.mbuf, NPUQ_BUFFER);
	*buffer = npuq_data_of(found.shm, found.mbuf);
	return 0;
}

int npuq_mbuf_unwrap(struct npuq_mbuf *mbuf, void **buffer, size_t *size)
{
	struct npuq_found found;
	int ret = npuq_mbuf_find(NULL, mbuf, NPUQ_OWN, &found);

	if (ret)
		return ret;
	if (found.mbuf->next ||
	    READ_ONCE(npuq_shm_block(found.shm, found.mbuf->block)->users) > 1 ||
	    npuq_members_count(npuq_shm_keepers(found.shm, found.mbuf)) ||
	    npuq_runs_use(found.shm, found.shm->slot, found.mbuf))
		return npuq_fail(-EBUSY, "the mbuf is chained, or something else has its data");
	ret = make_bare(found, buffer);
	if (!ret)
		*size = found.mbuf->size;
	return ret;
}

int npuq_mbuf_wrap(struct npuq_group *group, void *buffer, size_t length, struct npuq_mbuf **out)
{
	struct buffer key = { (uintptr_t)buffer }, **node, *entry;
	int ret = npuq_group_check(group);

	if (ret)
		return ret;
	pthread_mutex_lock(&group->lock);
	node = tfind(&key, &group->buffers, compare_addresses);
	entry = node ? *node : NULL;
	if (!entry)
		ret = npuq_fail(-EFAULT, "%p is not a bare buffer of this member of group '%s'",
				buffer, group->name);
	else if (length > entry->mbuf->size)
		ret = npuq_fail(-EMSGSIZE, "the length %zu is above the buffer's size, %llu",
				length, entry->mbuf->size);
	else
		tdelete(&key, &group->buffers, compare_addresses);
	pthread_mutex_unlock(&group->lock);
	if (ret)
		return ret;
	npuq_shm_reset(entry->mbuf, entry->mbuf->size);
	entry->mbuf->length = length;
	change_kind(npuq_shm_of(group), entry->mbuf, NPUQ_HELD);
	*out = npuq_mbuf_for(group, entry->mbuf);
	free(entry);
	return 0;
}

int npuq_buffer_alloc(struct npuq_group *group, size_t size, int64_t timeout_ns, void **out)
{
	struct npuq_found found;
	struct npuq_mbuf *mbuf;
	int ret = npuq_mbuf_alloc(group, size, timeout_ns, &mbuf);

	if (ret)
		return ret;
	ret = npuq_mbuf_find(group, mbuf, NPUQ_OWN, &found);
	if (!ret)
		ret = make_bare(found, out);
	if (ret)
		npuq_mbuf_free(mbuf);
	return ret;
}

int npuq_buffer_free(struct npuq_group *group, void *buffer)
{
	struct npuq_mbuf *mbuf;
	int ret = npuq_mbuf_wrap(group, buffer, 0, &mbuf);

	if (!ret)
		npuq_mbuf_free(mbuf);
	return ret;
}
