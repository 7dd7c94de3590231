// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <linux/anon_inodes.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/slab.h>

#include "queue.h"
#include "watch.h"

struct npuq_watch {
	struct npuq_group *group;
	struct npuq_hold hold;
	u32 slot;
	struct npuq_ioc_watch request;
	/* Its bell's count when this was last read. */
	s64 wakes;
};

static atomic64_t *wake_count(struct npuq_group *group, u32 event)
{
	return &group->wakes[npuq_bell(group, event) - group->bells];
}

u32 npuq_wake_mark(struct npuq_group *group, u32 event)
{
	return atomic64_read(wake_count(group, event)) << 1 | 1;
}

int npuq_shm_wake(struct npuq_shm *shm, u32 event)
{
	struct npuq_group *group = npuq_view_of(shm)->group;

	atomic64_inc(wake_count(group, event));
	/* Without a key, so that every kind of poller asks again, which also arms it again. */
	wake_up_interruptible_all(npuq_bell(group, event));
	/* A recovery may ring every bell many times, each with any number of pollers. */
	cond_resched();
	return 0;
}

int npuq_ioctl_wake(struct npuq_member *member, void *data)
{
	struct npuq_group *group = member->view.group;
	struct npuq_ioc_wake *request = data;

	if (request->pad ||
	    !(npuq_is_event(group, request->event) || npuq_is_reply_event(request->event)))
		return -EINVAL;
	/* This is also how a run says that it has a deadline. */
	if (request->event == NPUQ_EVENT_RECORDS)
		npuq_members_service(group);
	return npuq_shm_wake(&group->view.shm, request->event);
}

static bool is_ready(struct npuq_view *view, u32 event)
{
	struct npuq_open_queue *open = NULL;
	struct npuq_ring ring;

	if (event > NPUQ_EVENT_RECORDS && npuq_event_side(event) == NPUQ_CONSUMERS)
		open = npuq_load_queue(view, npuq_event_queue(event), &ring);
	if (!IS_ERR_OR_NULL(open) && npuq_ring_owes_end(&ring))
		return READ_ONCE(open->held_back_at) != npuq_wake_mark(view->group, event);
	return npuq_shm_is_ready(&view->shm, event);
}

bool npuq_arm_and_check(struct npuq_group *group, u32 slot, u32 event)
{
	/* No lock is held, so each look has budgets of its own. */
	struct npuq_view view = { group->view.shm, group };

	view.shm.slot = slot;
	npuq_shm_arm(&view.shm, event);
	/* poll() looks at all its files before it looks for signals. */
	return !fatal_signal_pending(current) && is_ready(&view, event);
}

static __poll_t check(struct npuq_watch *watch)
{
	struct npuq_group *group = watch->group;
	u32 event = watch->request.event;
	bool by_wakes = watch->request.flags & NPUQ_WATCH_WAKES;
	bool ready = !by_wakes && npuq_arm_and_check(group, watch->slot, event);
	__poll_t mask = 0;

	if (by_wakes || event == NPUQ_EVENT_MEMORY)
		ready = atomic64_read(wake_count(group, event)) != READ_ONCE(watch->wakes);
	if (ready || npuq_shm_is_removed(&group->view.shm))
		mask |= EPOLLIN | EPOLLRDNORM;
	if (watch->request.flags & NPUQ_WATCH_HANGUP &&
	    npuq_shm_is_hung_up(&group->view.shm, event))
		mask |= EPOLLIN | EPOLLHUP;
	return mask;
}

static __poll_t watch_poll(struct file *file, poll_table *table)
{
	struct npuq_watch *watch = file->private_data;

	poll_wait(file, npuq_bell(watch->group, watch->request.event), table);
	return check(watch);
}

static void forget_wakes(struct npuq_watch *watch)
{
	WRITE_ONCE(watch->wakes, atomic64_read(wake_count(watch->group, watch->request.event)));
	npuq_shm_arm(&watch->group->view.shm, watch->request.event);
}

static ssize_t watch_read(struct file *file, char __user *buffer, size_t size, loff_t *position)
{
	struct npuq_watch *watch = file->private_data;
	u64 mask;

	if (size < sizeof(mask))
		return -EINVAL;
	mask = (__force u32)check(watch);
	forget_wakes(watch);
	return copy_to_user(buffer, &mask, sizeof(mask)) ? -EFAULT : sizeof(mask);
}

static void destroy(struct npuq_watch *watch)
{
	npuq_group_unhold(watch->group, &watch->hold);
	kfree(watch);
}

static int watch_release(struct inode *inode, struct file *file)
{
	destroy(file->private_data);
	return 0;
}

static const struct file_operations watch_operations = {
	.owner = THIS_MODULE,
	.poll = watch_poll,
	.read = watch_read,
	.release = watch_release,
};

int npuq_ioctl_watch(struct npuq_member *member, void *data)
{
	struct npuq_ioc_watch *request = data;
	u32 known_flags = NPUQ_WATCH_WAKES;
	struct npuq_watch *watch;
	int fd;

	if (!npuq_is_reply_event(request->event)) {
		if (!npuq_is_event(member->view.group, request->event))
			return -EINVAL;
		if (request->event > NPUQ_EVENT_RECORDS)
			known_flags |= NPUQ_WATCH_HANGUP;
	}
	if (request->flags & ~known_flags)
		return -EINVAL;
	watch = kmalloc(sizeof(*watch), GFP_KERNEL_ACCOUNT);
	if (!watch)
		return -ENOMEM;
	watch->group = npuq_group_hold(member->view.group, &watch->hold, member->hold.pid,
				       &member->hold);
	watch->slot = member->view.shm.slot;
	watch->request = *request;
	forget_wakes(watch);
	fd = anon_inode_getfd("[npuq-watch]", &watch_operations, watch, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		destroy(watch);
	return fd;
}
