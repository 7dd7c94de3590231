// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <linux/slab.h>

#include "core/chain.h"
#include "core/failure.h"
#include "core/lease.h"
#include "core/queue.h"
#include "core/stream.h"
#include "queue.h"
#include "trace.h"

int npuq_ioctl_queue_open(struct npuq_member *member, void *data)
{
	struct npuq_shm *shm = &member->view.shm;
	struct npuq_open_queue **table = &member->view.group->open_queues[shm->slot];
	struct npuq_ioc_queue_open *request = data;
	struct npuq_ring ring;
	bool was_open;
	int ret;

	if (npuq_is_reserved_name(request->name))
		return -EPERM;
	/* Pairs with npuq_load_queue(). */
	smp_store_release(table,
			  *table ?: kvcalloc(shm->queue_count, sizeof(**table), NPUQ_GFP_TABLE));
	if (!*table)
		return -ENOMEM;
	was_open = !npuq_ring_find(shm, request->name, &ring) &&
		   npuq_members_has(&ring.queue->users[NPUQ_BY_DEVICE], shm->slot);
	ret = npuq_patiently(shm, npuq_shm_queue_open(shm, request, NPUQ_BY_DEVICE));
	if (!ret && !was_open && !npuq_ring_load(shm, request->queue, &ring))
		(*table)[ring.id] = (struct npuq_open_queue){ .ends_had = ring.ends_had };
	return ret;
}

struct npuq_open_queue *npuq_load_queue(struct npuq_view *view, u32 id, struct npuq_ring *ring)
{
	struct npuq_shm *shm = &view->shm;
	/* Pairs with npuq_ioctl_queue_open(). */
	struct npuq_open_queue *open = smp_load_acquire(&view->group->open_queues[shm->slot]);

	if (npuq_ring_load(shm, id, ring) || !npuq_queue_has_user(ring->queue, shm->slot))
		return ERR_PTR(-EBADF);
	if (!open || !npuq_members_has(&ring->queue->users[NPUQ_BY_DEVICE], shm->slot))
		return NULL;
	open += npuq_bound(id, shm->queue_count);
	ring->ends_had = READ_ONCE(open->ends_had);
	return open;
}

int npuq_ioctl_queue_close(struct npuq_member *member, void *data)
{
	struct npuq_ioc_queue_close *request = data;
	struct npuq_shm *shm = &member->view.shm;
	struct npuq_ring ring;

	if (request->pad)
		return -EINVAL;
	if (IS_ERR_OR_NULL(npuq_load_queue(&member->view, request->queue, &ring)))
		return -EBADF;
	npuq_shm_queue_close(&ring, NPUQ_BY_DEVICE);
	npuq_patiently(shm, npuq_set_aside(shm));
	return 0;
}

int npuq_ioctl_queue_stats(struct npuq_member *member, void *data)
{
	struct npuq_ioc_queue_stats *stats = data;
	struct npuq_ring ring;

	if (stats->pad)
		return -EINVAL;
	if (IS_ERR(npuq_load_queue(&member->view, stats->queue, &ring)))
		return -EBADF;
	npuq_members_service(member->view.group);
	npuq_ring_read_stats(&ring, stats);
	return 0;
}

int npuq_ioctl_queue_remove(struct npuq_member *member, void *data)
{
	struct npuq_ioc_queue_remove *request = data;
	struct npuq_shm *shm = &member->view.shm;

	if (strnlen(request->name, sizeof(request->name)) == sizeof(request->name))
		return -ENAMETOOLONG;
	if (npuq_is_reserved_name(request->name))
		return -EPERM;
	npuq_members_service(member->view.group);
	return npuq_patiently(shm, npuq_shm_queue_remove(shm, request->name));
}

void npuq_mbuf_describe(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, struct npuq_ioc_mbuf *out)
{
	u64 state = npuq_shm_state(mbuf);
	struct npuq_shm_mbuf *next = npuq_chain_next(shm, mbuf);

	out->handle = npuq_shm_handle(shm, mbuf);
	out->size = READ_ONCE(mbuf->size);
	out->length = min(READ_ONCE(mbuf->length), out->size);
	out->data = npuq_shm_place(shm, mbuf);
	out->head = (char *)npuq_shm_head(shm, mbuf) - (char *)shm->header;
	out->next = next ? npuq_shm_handle(shm, next) : 0;
	out->deliveries = npuq_state_kind(state) == NPUQ_LEASED ? npuq_lease_count(state) : 0;
}

int npuq_mbuf_alloc(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *request)
{
	struct npuq_shm *shm = &member->view.shm;
	struct npuq_shm_mbuf *mbuf;
	int ret;

	ret = npuq_patiently(shm, npuq_shm_alloc(shm, member->cache, request->size, request->align,
						 NPUQ_THOROUGH, &mbuf));
	if (!ret)
		npuq_mbuf_describe(shm, mbuf, request);
	return ret == -ENOBUFS && npuq_shm_is_removed(shm) ? -EIDRM : ret;
}

int npuq_mbuf_free(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *request)
{
	struct npuq_shm_mbuf *mbuf;
	int ret = npuq_shm_resolve(&member->view.shm, request->handle, NPUQ_OWN, &mbuf);

	if (!ret)
		npuq_shm_free(&member->view.shm, member->cache, mbuf);
	return ret;
}

int npuq_mbuf_info(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *request)
{
	struct npuq_shm_mbuf *mbuf;
	int ret = npuq_shm_resolve(&member->view.shm, request->handle, NPUQ_BORROW, &mbuf);

	if (!ret)
		npuq_mbuf_describe(&member->view.shm, mbuf, request);
	return ret;
}

int npuq_mbuf_to_send(struct npuq_shm *shm, struct npuq_ioc_mbuf *request,
		      struct npuq_shm_mbuf **out)
{
	int ret = npuq_shm_resolve(shm, request->handle, NPUQ_OWN, out);

	if (ret)
		return ret;
	if (!request->length && !request->size)
		request->length = READ_ONCE((*out)->length);
	return request->length > READ_ONCE((*out)->size) ? -EMSGSIZE : 0;
}

int npuq_enqueue(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *request)
{
	struct npuq_shm *shm = &member->view.shm;
	struct npuq_shm_mbuf *mbuf;
	struct npuq_ring ring;
	u64 old_length;
	int ret;

	if (IS_ERR(npuq_load_queue(&member->view, queue, &ring)))
		return -EBADF;
	ret = npuq_mbuf_to_send(shm, request, &mbuf);
	if (ret)
		return ret;
	old_length = READ_ONCE(mbuf->length);
	WRITE_ONCE(mbuf->length, request->length);
	ret = npuq_ring_attach(&ring, NPUQ_PRODUCERS, false);
	if (!ret)
		ret = npuq_ring_enqueue(&ring, member->cache, mbuf, &(struct npuq_receipt){});
	if (ret == -ENOSPC)
		npuq_ring_count_blocked(&ring, NPUQ_PRODUCERS);
	if (ret)
		WRITE_ONCE(mbuf->length, old_length);
	else
		trace_npuq_enqueue(member, queue, request);
	return ret;
}

int npuq_dequeue(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *request)
{
	struct npuq_shm *shm = &member->view.shm;
	struct npuq_shm_mbuf *mbuf;
	/* Read first, so that a message from just before the removal is not missed. */
	bool removed = npuq_shm_is_removed(shm);
	struct npuq_ring ring;
	struct npuq_open_queue *open = npuq_load_queue(&member->view, queue, &ring);
	int ret = IS_ERR(open) ? -EBADF : npuq_ring_attach(&ring, NPUQ_CONSUMERS, false);

	if (ret)
		return ret;
	mbuf = npuq_ring_dequeue(&ring, member->cache, &(u64){ 0 });
	if (!mbuf)
		ret = npuq_patiently(shm, npuq_stream_make_end(&ring, member->cache, &mbuf));
	if (open)
		WRITE_ONCE(open->ends_had, ring.ends_had);
	if (ret == -ENODATA)
		npuq_ring_count_blocked(&ring, NPUQ_CONSUMERS);
	if (ret)
		return ret == -ENODATA && removed ? -EIDRM : ret;
	npuq_mbuf_describe(shm, mbuf, request);
	trace_npuq_dequeue(member, queue, request);
	return 0;
}
