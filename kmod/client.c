// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Queues for NPU drivers: the ioctls' own operations, on a member that no process owns. */
#include <linux/export.h>
#include <linux/file.h>
#include <linux/slab.h>

#include "core/chain.h"
#include "device.h"
#include "npuq_driver.h"
#include "queue.h"
#include "watch.h"

struct npuq_client {
	struct npuq_member member;
	/* For checking the program's handles. */
	struct npuq_view program;
};

static struct npuq_client *join_beside(struct npuq_member *program)
{
	struct npuq_group *group = program ? npuq_member_group(program) : ERR_PTR(-EBADF);
	struct npuq_client *client;
	int ret;

	if (IS_ERR(group))
		return ERR_CAST(group);
	client = kzalloc(sizeof(*client), GFP_KERNEL_ACCOUNT);
	if (!client)
		return ERR_PTR(-ENOMEM);
	npuq_member_init(&client->member);
	client->program = (struct npuq_view){ program->view.shm, group };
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
	npuq_member_fini(&client->member);
	kfree(client);
}
EXPORT_SYMBOL_GPL(npuq_client_close);

int npuq_client_queue_open(struct npuq_client *client, const char *name)
{
	struct npuq_ioc_queue_open request = {};
	int ret;

	if (strscpy(request.name, name, sizeof(request.name)) < 0)
		return -ENAMETOOLONG;
	mutex_lock(&client->member.lock);
	npuq_view_begin(&client->member.view);
	ret = npuq_ioctl_queue_open(&client->member, &request);
	mutex_unlock(&client->member.lock);
	return ret ? ret : (int)request.queue;
}
EXPORT_SYMBOL_GPL(npuq_client_queue_open);

/* Runs one operation, and unless @out is null describes the mbuf that it gave. */
static int run(struct npuq_client *client, npuq_mbuf_fn operation, u32 queue,
	       struct npuq_ioc_mbuf mbuf, struct npuq_client_mbuf *out)
{
	struct npuq_shm *shm = &client->member.view.shm;
	int ret;

	mutex_lock(&client->member.lock);
	npuq_view_begin(&client->member.view);
	ret = operation(&client->member, queue, &mbuf);
	mutex_unlock(&client->member.lock);
	if (ret || !out)
		return ret;
	*out = (struct npuq_client_mbuf){
		.handle = mbuf.handle,
		.data = npuq_shm_at(shm, mbuf.data, mbuf.size),
		.head = npuq_shm_at(shm, mbuf.head, sizeof(*out->head)),
		.size = mbuf.size,
		.length = mbuf.length,
		.next = mbuf.next,
	};
	return out->data ? 0 : -EUCLEAN;
}

int npuq_client_alloc(struct npuq_client *client, u64 size, struct npuq_client_mbuf *mbuf)
{
	return run(client, npuq_mbuf_alloc, 0, (struct npuq_ioc_mbuf){ .size = size }, mbuf);
}
EXPORT_SYMBOL_GPL(npuq_client_alloc);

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

int npuq_client_enqueue(struct npuq_client *client, u32 queue, const struct npuq_client_mbuf *mbuf)
{
	struct npuq_ioc_mbuf request = { .handle = mbuf->handle, .length = mbuf->length };

	return run(client, npuq_enqueue, queue, request, NULL);
}
EXPORT_SYMBOL_GPL(npuq_client_enqueue);

int npuq_client_dequeue(struct npuq_client *client, u32 queue, struct npuq_client_mbuf *mbuf)
{
	return run(client, npuq_dequeue, queue, (struct npuq_ioc_mbuf){}, mbuf);
}
EXPORT_SYMBOL_GPL(npuq_client_dequeue);

long npuq_client_wait(struct npuq_client *client, u32 event, long timeout)
{
	struct npuq_group *group = client->member.view.group;
	struct npuq_shm *shm = &group->view.shm;
	long left;

	if (event <= NPUQ_EVENT_RECORDS || !npuq_is_event(group, event))
		return -EINVAL;
	left = wait_event_interruptible_timeout(*npuq_bell(group, event),
						npuq_arm_and_check(group, 0, event) ||
							npuq_shm_is_removed(shm),
						timeout);
	if (npuq_shm_is_removed(shm) &&
	    (npuq_event_side(event) == NPUQ_PRODUCERS || !npuq_arm_and_check(group, 0, event)))
		return -EIDRM;
	return left;
}
EXPORT_SYMBOL_GPL(npuq_client_wait);
