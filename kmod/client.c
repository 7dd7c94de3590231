// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Queues for NPU drivers: the ioctls' own operations, on a member that no process owns. */
#include <linux/export.h>
#include <linux/file.h>
#include <linux/slab.h>

#include "core/chain.h"
#include "device.h"
#include "lease.h"
#include "npuq_driver.h"
#include "watch.h"

struct npuq_client {
	struct npuq_member member;
	/* For checking the program's handles. */
	struct npuq_view program;
	unsigned int program_predecessors;
	/* Under the member's lock. */
	struct list_head watches;
	struct work_struct freeing;
	/* A bit for each mbuf that waits for that work. */
	unsigned long to_free[];
};

struct client_watch {
	struct list_head node;
	u32 event;
	struct work_struct *work;
	struct wait_queue_entry wait;
};

static void free_marked(struct work_struct *work)
{
	struct npuq_client *client = container_of(work, struct npuq_client, freeing);
	struct npuq_shm *shm = &client->member.view.shm;
	unsigned int index;

	for_each_set_bit(index, client->to_free, shm->mbuf_count) {
		struct npuq_client_mbuf mbuf = { npuq_shm_handle(shm, npuq_shm_mbuf(shm, index)) };

		clear_bit(index, client->to_free);
		npuq_client_free(client, &mbuf);
		cond_resched();
	}
}

static wait_queue_head_t *wait_queue_of(struct npuq_client *client, u32 event)
{
	struct npuq_group *group = client->program.group;

	return event == NPUQ_CLIENT_ENDINGS ? &group->endings : npuq_bell(group, event);
}

static struct npuq_client *join_beside(struct npuq_member *program)
{
	struct npuq_group *group = program ? npuq_member_group(program) : ERR_PTR(-EBADF);
	struct npuq_client *client;
	int ret;

	if (IS_ERR(group))
		return ERR_CAST(group);
	client = kvzalloc(struct_size(client, to_free, BITS_TO_LONGS(group->view.shm.mbuf_count)),
			  GFP_KERNEL_ACCOUNT);
	if (!client)
		return ERR_PTR(-ENOMEM);
	npuq_member_init(&client->member);
	client->program = (struct npuq_view){ program->view.shm, group };
	client->program_predecessors = program->predecessors;
	INIT_LIST_HEAD(&client->watches);
	INIT_WORK(&client->freeing, free_marked);
	ret = npuq_member_join(&client->member, group);
	if (!ret)
		return client;
	npuq_client_close(client);
	return ERR_PTR(ret);
}

struct npuq_client *npuq_client_open(int fd)
{
	struct file *file = fget(fd);
	struct npuq_client *client;

	if (!file)
		return ERR_PTR(-EBADF);
	client = join_beside(npuq_file_member(file));
	fput(file);
	return client;
}
EXPORT_SYMBOL_GPL(npuq_client_open);

void npuq_client_close(struct npuq_client *client)
{
	struct client_watch *watch, *next;

	list_for_each_entry_safe(watch, next, &client->watches, node) {
		remove_wait_queue(wait_queue_of(client, watch->event), &watch->wait);
		kfree(watch);
	}
	cancel_work_sync(&client->freeing);
	npuq_member_fini(&client->member);
	kvfree(client);
}
EXPORT_SYMBOL_GPL(npuq_client_close);

static int call(struct npuq_client *client, int (*handler)(struct npuq_member *member, void *data),
		void *data)
{
	int ret;

	mutex_lock(&client->member.lock);
	npuq_view_begin(&client->member.view);
	ret = handler(&client->member, data);
	mutex_unlock(&client->member.lock);
	return ret;
}

int npuq_client_queue_open(struct npuq_client *client, const char *name)
{
	struct npuq_ioc_queue_open request = {};
	int ret;

	if (strscpy(request.name, name, sizeof(request.name)) < 0)
		return -ENAMETOOLONG;
	ret = call(client, npuq_ioctl_queue_open, &request);
	return ret ? ret : (int)request.queue;
}
EXPORT_SYMBOL_GPL(npuq_client_queue_open);

/*
 * After @error, asks for a wake-up if a watch wants one, and returns whether to look again. After the
 * @last_look it queues the work instead.
 */
static bool arm_watch(struct npuq_client *client, int error, u32 queue, bool last_look)
{
	struct client_watch *watch;
	bool armed = false;
	u32 event;

	if (error == -ENODATA || error == -ESHUTDOWN)
		event = NPUQ_EVENT_READABLE(queue);
	else if (error == -ENOSPC)
		event = NPUQ_EVENT_WRITABLE(queue);
	else if (error == -ENOBUFS || error == -ENOLCK)
		event = NPUQ_EVENT_MEMORY;
	else
		return false;
	list_for_each_entry(watch, &client->watches, node) {
		if (watch->event != event)
			continue;
		/* No bell rings for a free lock, or for what waits behind the end of a stream. */
		if (last_look || error == -ENOLCK || error == -ESHUTDOWN)
			queue_work(system_unbound_wq, watch->work);
		else
			armed = true;
	}
	if (armed)
		npuq_shm_arm(&client->member.view.shm, event);
	return armed;
}

/* Runs one operation, and unless @out is null describes the mbuf that it gave. */
static int run(struct npuq_client *client, npuq_mbuf_fn operation, u32 queue,
	       struct npuq_ioc_mbuf mbuf, struct npuq_client_mbuf *out)
{
	struct npuq_shm *shm = &client->member.view.shm;
	int ret;

	mutex_lock(&client->member.lock);
	npuq_view_begin(&client->member.view);
	ret = operation(&client->member, queue, &mbuf);
	if (arm_watch(client, ret, queue, false)) {
		int armed_for = ret;

		npuq_view_begin(&client->member.view);
		ret = operation(&client->member, queue, &mbuf);
		if (ret != armed_for)
			arm_watch(client, ret, queue, true);
	}
	mutex_unlock(&client->member.lock);
	if (ret < 0 || !out)
		return ret;
	*out = (struct npuq_client_mbuf){
		.handle = mbuf.handle,
		.data = npuq_shm_at(shm, mbuf.data, mbuf.size),
		.head = npuq_shm_at(shm, mbuf.head, sizeof(*out->head)),
		.size = mbuf.size,
		.length = mbuf.length,
		.next = mbuf.next,
		.deliveries = mbuf.deliveries,
	};
	return out->data ? ret : -EUCLEAN;
}

int npuq_client_alloc_aligned(struct npuq_client *client, u64 size, u32 align,
			      struct npuq_client_mbuf *mbuf)
{
	struct npuq_ioc_mbuf request = { .size = size, .align = align };
	int ret = run(client, npuq_mbuf_alloc, 0, request, mbuf);

	/* Both were read back from the mapping, and the driver will rely on what it asked for. */
	if (!ret && (mbuf->size < size || !IS_ALIGNED((uintptr_t)mbuf->data, align ?: NPUQ_LINE)))
		return -EUCLEAN;
	return ret;
}
EXPORT_SYMBOL_GPL(npuq_client_alloc_aligned);

static int copy_programs(struct npuq_member *member, u32 queue, struct npuq_ioc_mbuf *request)
{
	struct npuq_client *client = container_of(member, struct npuq_client, member);
	struct npuq_shm *shm = &member->view.shm;
	struct npuq_shm_mbuf *source, *copy;
	u64 state = npuq_shm_state(npuq_shm_mbuf(shm, npuq_handle_index(request->handle)));
	int ret;

	ret = npuq_shm_resolve(&client->program.shm, request->handle, NPUQ_BORROW, &source);
	if (!ret)
		ret = npuq_patiently(shm, npuq_chain_copy(shm, source, state, &copy));
	if (ret)
		return ret;
	request->handle = npuq_shm_handle(shm, copy);
	return npuq_mbuf_info(member, queue, request);
}

int npuq_client_ref(struct npuq_client *client, u64 handle, struct npuq_client_mbuf *mbuf)
{
	return run(client, copy_programs, 0, (struct npuq_ioc_mbuf){ .handle = handle }, mbuf);
}
EXPORT_SYMBOL_GPL(npuq_client_ref);

int npuq_client_info(struct npuq_client *client, u64 handle, struct npuq_client_mbuf *mbuf)
{
	return run(client, npuq_mbuf_info, 0, (struct npuq_ioc_mbuf){ .handle = handle }, mbuf);
}
EXPORT_SYMBOL_GPL(npuq_client_info);

int npuq_client_free(struct npuq_client *client, const struct npuq_client_mbuf *mbuf)
{
	return run(client, npuq_mbuf_free, 0, (struct npuq_ioc_mbuf){ .handle = mbuf->handle },
		   NULL);
}
EXPORT_SYMBOL_GPL(npuq_client_free);

int npuq_client_free_atomic(struct npuq_client *client, const struct npuq_client_mbuf *mbuf)
{
	struct npuq_shm *shm = &client->member.view.shm;
	struct npuq_shm_mbuf *owned = npuq_shm_owned(shm, mbuf->handle);

	if (!owned || test_and_set_bit(npuq_shm_index(shm, owned), client->to_free))
		return -ESTALE;
	queue_work(system_unbound_wq, &client->freeing);
	return 0;
}
EXPORT_SYMBOL_GPL(npuq_client_free_atomic);

int npuq_client_enqueue(struct npuq_client *client, u32 queue, const struct npuq_client_mbuf *mbuf)
{
	struct npuq_ioc_mbuf request = { mbuf->handle, mbuf->size, mbuf->length };

	return run(client, npuq_enqueue, queue, request, NULL);
}
EXPORT_SYMBOL_GPL(npuq_client_enqueue);

int npuq_client_dequeue(struct npuq_client *client, u32 queue, struct npuq_client_mbuf *mbuf)
{
	return run(client, npuq_dequeue, queue, (struct npuq_ioc_mbuf){}, mbuf);
}
EXPORT_SYMBOL_GPL(npuq_client_dequeue);

int npuq_client_lease(struct npuq_client *client, u32 queue, struct npuq_client_mbuf *mbuf)
{
	return run(client, npuq_lease_first, queue, (struct npuq_ioc_mbuf){}, mbuf);
}
EXPORT_SYMBOL_GPL(npuq_client_lease);

int npuq_client_finish(struct npuq_client *client, const struct npuq_client_mbuf *leased,
		       const struct npuq_client_mbuf *result, u32 output)
{
	struct npuq_ioc_mbuf request = {};

	if (result)
		request = (struct npuq_ioc_mbuf){ result->handle, result->size, result->length };
	request.lease = leased->handle;
	return run(client, npuq_lease_finish, output, request, NULL);
}
EXPORT_SYMBOL_GPL(npuq_client_finish);

int npuq_client_give_back(struct npuq_client *client, const struct npuq_client_mbuf *leased)
{
	return run(client, npuq_lease_give_back, 0, (struct npuq_ioc_mbuf){ leased->handle }, NULL);
}
EXPORT_SYMBOL_GPL(npuq_client_give_back);

int npuq_client_fail(struct npuq_client *client, const struct npuq_client_mbuf *leased,
		     const char *text)
{
	struct npuq_ioc_lease_fail request = { leased->handle };

	strscpy(request.text, text, sizeof(request.text));
	return call(client, npuq_ioctl_lease_fail, &request);
}
EXPORT_SYMBOL_GPL(npuq_client_fail);

int npuq_client_check(struct npuq_client *client)
{
	struct npuq_group *group = client->program.group;

	if (!READ_ONCE(group->named))
		return -EIDRM;
	if (READ_ONCE(group->ended[client->program.shm.slot]) != client->program_predecessors)
		return -EOWNERDEAD;
	return 0;
}
EXPORT_SYMBOL_GPL(npuq_client_check);

static int wake_watch(struct wait_queue_entry *wait, unsigned int mode, int flags, void *key)
{
	queue_work(system_unbound_wq, container_of(wait, struct client_watch, wait)->work);
	return 0;
}

int npuq_client_watch(struct npuq_client *client, u32 event, struct work_struct *work)
{
	struct client_watch *watch;

	if (event != NPUQ_CLIENT_ENDINGS &&
	    (event == NPUQ_EVENT_RECORDS || !npuq_is_event(client->program.group, event)))
		return -EINVAL;
	watch = kmalloc(sizeof(*watch), GFP_KERNEL_ACCOUNT);
	if (!watch)
		return -ENOMEM;
	*watch = (struct client_watch){ .event = event, .work = work };
	init_waitqueue_func_entry(&watch->wait, wake_watch);
	mutex_lock(&client->member.lock);
	list_add(&watch->node, &client->watches);
	add_wait_queue(wait_queue_of(client, event), &watch->wait);
	mutex_unlock(&client->member.lock);
	queue_work(system_unbound_wq, work);
	return 0;
}
EXPORT_SYMBOL_GPL(npuq_client_watch);

long npuq_client_wait(struct npuq_client *client, u32 event, long timeout)
{
	struct npuq_group *group = client->member.view.group;
	struct npuq_shm *shm = &group->view.shm;
	u32 slot = client->member.view.shm.slot;
	long left;

	if (event <= NPUQ_EVENT_RECORDS || !npuq_is_event(group, event))
		return -EINVAL;
	left = wait_event_interruptible_timeout(*npuq_bell(group, event),
						npuq_arm_and_check(group, slot, event) ||
							npuq_shm_is_removed(shm),
						timeout);
	if (npuq_shm_is_removed(shm) &&
	    (npuq_event_side(event) == NPUQ_PRODUCERS || !npuq_arm_and_check(group, slot, event)))
		return -EIDRM;
	return left;
}
EXPORT_SYMBOL_GPL(npuq_client_wait);
