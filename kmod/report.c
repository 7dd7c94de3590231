// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <linux/cred.h>
#include <linux/export.h>
#include <linux/rbtree.h>
#include <linux/slab.h>

#include "core/run.h"
#include "npuq_driver.h"
#include "report.h"
#include "trace.h"

#define MAX_STREAMS_PER_GROUP 65536

/* Anyone may register any numbers, so each user has numbers of their own. */
struct stream_key {
	kuid_t owner;
	u32 device;
	u32 stream;
};

struct stream {
	struct stream_key key;
	struct npuq_member *member;
	struct rb_node by_key;
	struct list_head of_member;
};

/* Raw, since a driver may report from a hard interrupt even on a real-time kernel. */
static DEFINE_RAW_SPINLOCK(streams_lock);
/* A tree, since users choose the keys, and it is searched with interrupts off. */
static struct rb_root streams = RB_ROOT;
static atomic64_t unmatched;

/* The link to the stream with @key, or the empty one of @parent's where it would go. */
static struct rb_node **find_link(const struct stream_key *key, struct rb_node **parent)
{
	struct rb_node **link = &streams.rb_node;

	for (*parent = NULL; *link;) {
		int order = memcmp(key, &rb_entry(*link, struct stream, by_key)->key, sizeof(*key));

		if (!order)
			break;
		*parent = *link;
		link = order < 0 ? &(*link)->rb_left : &(*link)->rb_right;
	}
	return link;
}

static struct stream *find(const struct stream_key *key)
{
	struct rb_node *parent;

	return rb_entry_safe(*find_link(key, &parent), struct stream, by_key);
}

static int add(struct npuq_member *member, const struct stream_key *key)
{
	struct stream *existing, *stream = kmalloc(sizeof(*stream), GFP_KERNEL_ACCOUNT);
	struct npuq_group *group = member->view.group;
	struct rb_node **link, *parent;
	int ret = 0;

	if (!stream)
		return -ENOMEM;
	raw_spin_lock_irq(&streams_lock);
	link = find_link(key, &parent);
	existing = rb_entry_safe(*link, struct stream, by_key);
	if (existing) {
		ret = existing->member == member ? 0 : -EBUSY;
	} else if (group->stream_count == MAX_STREAMS_PER_GROUP) {
		ret = -EDQUOT;
	} else {
		stream->key = *key;
		stream->member = member;
		rb_link_node(&stream->by_key, parent, link);
		rb_insert_color(&stream->by_key, &streams);
		list_add(&stream->of_member, &member->streams);
		group->stream_count++;
		stream = NULL;
	}
	raw_spin_unlock_irq(&streams_lock);
	kfree(stream);
	return ret;
}

/* Removes the member's stream with this key, or with a null @key any of them. */
static int remove(struct npuq_member *member, const struct stream_key *key)
{
	struct stream *stream;

	raw_spin_lock_irq(&streams_lock);
	stream = key ? find(key) :
		       list_first_entry_or_null(&member->streams, struct stream, of_member);
	if (stream && stream->member == member) {
		rb_erase(&stream->by_key, &streams);
		list_del(&stream->of_member);
		member->view.group->stream_count--;
	} else {
		stream = NULL;
	}
	raw_spin_unlock_irq(&streams_lock);
	if (!stream)
		return -ENOENT;
	kfree(stream);
	return 0;
}

void npuq_streams_unregister_all(struct npuq_member *member)
{
	while (!remove(member, NULL))
		cond_resched();
}

int npuq_ioctl_stream(struct npuq_member *member, void *data)
{
	struct npuq_ioc_stream *request = data;
	struct stream_key key = { current_fsuid(), request->device, request->stream };

	if (request->flags & ~NPUQ_STREAM_UNREGISTER || request->pad)
		return -EINVAL;
	return request->flags ? remove(member, &key) : add(member, &key);
}

static int hand_over(struct npuq_member *member, struct npuq_report *report)
{
	struct npuq_group *group = member->view.group;

	report->member = member->view.shm.member;
	if (!kfifo_in(&group->reports, report, 1)) {
		atomic64_inc(&group->reports_dropped);
		return -ENOSPC;
	}
	queue_work(system_unbound_wq, &group->work);
	return 0;
}

int npuq_report_exception(kuid_t owner, const struct npuq_exception *exception)
{
	struct stream_key key = { owner, exception->device, exception->stream };
	struct npuq_report report = {
		.fault.time_ns = ktime_get_real_ns(),
		.fault.device = exception->device,
		.fault.stream = exception->stream,
		.fault.task = exception->task,
		.fault.error_code = exception->error_code,
		.fault.data_size = min_t(size_t, exception->data_size, NPUQ_DRIVER_DATA_SIZE),
	};
	struct stream *stream;
	unsigned long flags;
	int ret;

	if (report.fault.data_size)
		memcpy(report.fault.data, exception->data, report.fault.data_size);
	raw_spin_lock_irqsave(&streams_lock, flags);
	stream = find(&key);
	ret = stream ? hand_over(stream->member, &report) : -ESRCH;
	raw_spin_unlock_irqrestore(&streams_lock, flags);
	if (ret == -ESRCH)
		atomic64_inc(&unmatched);
	trace_npuq_report(owner, &report.fault, ret);
	return ret;
}
EXPORT_SYMBOL_GPL(npuq_report_exception);

int npuq_report_overflow(kuid_t owner, u32 device, u32 stream, u32 task, u32 status)
{
	struct stream_key key = { owner, device, stream };
	struct stream *found;
	unsigned long flags;

	raw_spin_lock_irqsave(&streams_lock, flags);
	found = find(&key);
	if (found)
		npuq_shm_flag_overflow(&found->member->view.shm, device, stream, task, status);
	raw_spin_unlock_irqrestore(&streams_lock, flags);
	if (found)
		return 0;
	atomic64_inc(&unmatched);
	return -ESRCH;
}
EXPORT_SYMBOL_GPL(npuq_report_overflow);

u64 npuq_reports_unmatched(void)
{
	return atomic64_read(&unmatched);
}

bool npuq_reports_record(struct npuq_group *group)
{
	struct npuq_shm *shm = &group->view.shm;
	struct npuq_report report;

	lockdep_assert_held(&group->lock);
	for (unsigned int left = kfifo_len(&group->reports); left; left--) {
		/* Pairs with kfifo_in(), which publishes the report before the length. */
		smp_rmb();
		if (!kfifo_peek(&group->reports, &report) ||
		    npuq_patiently(shm, npuq_capture_fault(shm, report.member, &report.fault)))
			return false;
		kfifo_skip(&group->reports);
	}
	return true;
}
