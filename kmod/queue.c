// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "core/chain.h"
#include "core/queue.h"
#include "device.h"
#include "queue.h"
#include "trace.h"

int npuq_ioctl_queue_open(struct npuq_member *member, void *data)
{
	struct npuq_shm *shm = &member->view.shm;
	struct npuq_ioc_queue_open *request = data;

	if (npuq_is_reserved_name(request->name))
		return -EPERM;
	return npuq_patiently(shm, npuq_shm_queue_open(shm, request));
}

static int load_open_ring(struct npuq_shm *shm, u32 id, struct npuq_ring *ring)
{
	if (npuq_ring_load(shm, id, ring) || !npuq_members_has(&ring->queue->users, shm->slot))
		return -EBADF;
	return 0;
}

int npuq_ioctl_queue_close(struct npuq_member *member, void *data)
{
	struct npuq_ioc_queue_close *request = data;
	struct npuq_shm *shm = &member->view.shm;
	struct npuq_ring ring;
	int ret = request->pad ? -EINVAL : load_open_ring(shm, request->queue, &ring);

	if (!ret)
		npuq_shm_queue_leave(&ring, shm->slot, false);
	return ret;
}

static void describe(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, struct npuq_ioc_mbuf *out)
{
	struct npuq_shm_mbuf *next = npuq_chain_next(shm, mbuf);

	out->handle = npuq_shm_handle(shm, mbuf);
	out->size = READ_ONCE(mbuf->size);
	out->length = min(READ_ONCE(mbuf->length), out->size);
	out->data = npuq_shm_place(shm, mbuf);
	out->head = (char *)npuq_shm_head(shm, mbuf) - (char *)shm->header;
	out->next = next ? npuq_shm_handle(shm, next) : 0;
}

int npuq_mbuf_alloc(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *request)
{
	struct npuq_shm *shm = &member->view.shm;
	struct npuq_shm_mbuf *mbuf;
	int ret;

	ret = npuq_patiently(shm, npuq_shm_alloc(shm, member->cache, request->size, request->align,
						 NPUQ_THOROUGH, &mbuf));
	if (!ret)
		describe(shm, mbuf, request);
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
		describe(&member->view.shm, mbuf, request);
	return ret;
}

int npuq_enqueue(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *request)
{
	struct npuq_shm *shm = &member->view.shm;
	struct npuq_shm_mbuf *mbuf;
	struct npuq_ring ring;
	u64 old_length;
	int ret;

	ret = load_open_ring(shm, queue, &ring);
	if (!ret)
		ret = npuq_shm_resolve(shm, request->handle, NPUQ_OWN, &mbuf);
	if (ret)
		return ret;
	if (request->length > READ_ONCE(mbuf->size))
		return -EMSGSIZE;
	old_length = READ_ONCE(mbuf->length);
	if (!request->length && !request->size)
		request->length = old_length;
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
	int ret;

	ret = load_open_ring(shm, queue, &ring);
	if (!ret)
		ret = npuq_ring_attach(&ring, NPUQ_CONSUMERS, false);
	if (ret)
		return ret;
	mbuf = npuq_ring_dequeue(&ring, member->cache, &(u64){ 0 });
	if (!mbuf) {
		npuq_ring_count_blocked(&ring, NPUQ_CONSUMERS);
		return removed ? -EIDRM : -ENODATA;
	}
	describe(shm, mbuf, request);
	trace_npuq_dequeue(member, queue, request);
	return 0;
}

static int run_one(struct npuq_member *member, const struct npuq_ioc_batch *batch, npuq_mbuf_fn run,
		   void __user *element)
{
	bool replies = run != npuq_mbuf_free && run != npuq_enqueue;
	struct npuq_ioc_mbuf mbuf;
	int ret;

	ret = copy_struct_from_user(&mbuf, sizeof(mbuf), element, batch->stride);
	if (ret)
		return ret;
	if (mbuf.pad)
		return -EINVAL;
	/* A message must not leave its queue for memory that cannot be written. */
	if (replies && npuq_copy_out(element, batch->stride, &mbuf, sizeof(mbuf)))
		return -EFAULT;
	npuq_view_begin(&member->view);
	ret = run(member, batch->queue, &mbuf);
	return ret || !replies ? ret : npuq_copy_out(element, batch->stride, &mbuf, sizeof(mbuf));
}

static int run_batch(struct npuq_member *member, const struct npuq_ioc_batch *batch,
		     npuq_mbuf_fn run)
{
	char __user *element = u64_to_user_ptr(batch->mbufs);

	if (batch->flags || batch->count > NPUQ_MAX_BATCH || !npuq_is_stride(batch->stride))
		return -EINVAL;
	for (u32 done = 0; done < batch->count; done++, element += batch->stride) {
		int ret = npuq_should_give_up() ? -EINTR : run_one(member, batch, run, element);

		if (ret)
			return done ? (int)done : ret;
	}
	return batch->count;
}

int npuq_ioctl_mbuf_alloc(struct npuq_member *member, void *data)
{
	return run_batch(member, data, npuq_mbuf_alloc);
}

int npuq_ioctl_mbuf_free(struct npuq_member *member, void *data)
{
	return run_batch(member, data, npuq_mbuf_free);
}

int npuq_ioctl_mbuf_info(struct npuq_member *member, void *data)
{
	return run_batch(member, data, npuq_mbuf_info);
}

int npuq_ioctl_enqueue(struct npuq_member *member, void *data)
{
	return run_batch(member, data, npuq_enqueue);
}

int npuq_ioctl_dequeue(struct npuq_member *member, void *data)
{
	return run_batch(member, data, npuq_dequeue);
}
