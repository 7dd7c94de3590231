// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <linux/cred.h>
#include <linux/export.h>
#include <linux/rbtree.h>
#include <linux/slab.h>

#include "core/event.h"
#include "core/records.h"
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

static int make_reports(struct npuq_group *group)
{
	struct npuq_report *reports;

	if (READ_ONCE(group->reports))
		return 0;
	reports = kvcalloc(NPUQ_MAX_RECORDS, sizeof(*reports), GFP_KERNEL_ACCOUNT);
	if (!reports)
		return -ENOMEM;
	if (cmpxchg(&group->reports, NULL, reports))
		kvfree(reports);
	return 0;
}

static int add(struct npuq_member *member, const struct stream_key *key)
{
	struct stream *existing, *stream = kmalloc(sizeof(*stream), GFP_KERNEL_ACCOUNT);
	struct npuq_group *group = member->view.group;
	struct rb_node **link, *parent;
	int ret = 0;

	if (!stream || make_reports(group)) {
		kfree(stream);
		return -ENOMEM;
	}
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

/* Under the streams' lock. */
static int draft(struct npuq_member *member, const struct npuq_fault *fault)
{
	struct npuq_group *group = member->view.group;
	struct npuq_shm *shm = &member->view.shm;
	struct npuq_ioc_group_status status = {};

	/* Else a storm of reports could keep memory from being reused, and all for nothing. */
	npuq_records_count(shm, &status);
	if (status.records_pending + group->reports_made - group->reports_taken >=
	    NPUQ_MAX_RECORDS) {
		npuq_fetch_add(&shm->records->dropped, 1);
		return -ENOSPC;
	}
	WRITE_ONCE(shm->header->reports_waiting, true);
	npuq_report_draft(shm, shm->member, fault,
			  &group->reports[group->reports_made++ % NPUQ_MAX_RECORDS]);
	queue_work(system_unbound_wq, &group->work);
	return 0;
}

static int flag_overflow(struct npuq_member *member, const struct npuq_fault *fault)
{
	npuq_report_flag_overflow(&member->view.shm, member->view.shm.member, fault);
	return 0;
}

static int deliver(kuid_t owner, const struct npuq_fault *fault,
		   int (*handle)(struct npuq_member *member, const struct npuq_fault *fault))
{
	struct stream_key key = { owner, fault->device, fault->stream };
	struct stream *stream;
	unsigned long flags;
	int ret;

	raw_spin_lock_irqsave(&streams_lock, flags);
	stream = find(&key);
	ret = stream ? handle(stream->member, fault) : -ESRCH;
	raw_spin_unlock_irqrestore(&streams_lock, flags);
	if (!stream)
		atomic64_inc(&unmatched);
	return ret;
}

int npuq_report_exception(kuid_t owner, const struct npuq_exception *exception)
{
	struct npuq_fault fault = {
		.device = exception->device,
		.stream = exception->stream,
		.task = exception->task,
		.error_code = exception->error_code,
		.data = exception->data,
		.data_size = exception->data_size,
	};
	int ret = deliver(owner, &fault, draft);

	trace_npuq_report(owner, &fault, ret);
	return ret;
}
EXPORT_SYMBOL_GPL(npuq_report_exception);

int npuq_report_overflow(kuid_t owner, u32 device, u32 stream, u32 task, u32 status)
{
	return deliver(owner, &(struct npuq_fault){ device, stream, task, status }, flag_overflow);
}
EXPORT_SYMBOL_GPL(npuq_report_overflow);

u64 npuq_reports_unmatched(void)
{
	return atomic64_read(&unmatched);
}

/* Takes @done reports off the ring, and returns how many wait. */
static unsigned int take_reports(struct npuq_group *group, unsigned int done)
{
	unsigned int waiting;

	raw_spin_lock_irq(&streams_lock);
	group->reports_taken += done;
	waiting = group->reports_made - group->reports_taken;
	WRITE_ONCE(group->view.shm.header->reports_waiting, waiting);
	raw_spin_unlock_irq(&streams_lock);
	return waiting;
}

bool npuq_reports_record(struct npuq_group *group)
{
	struct npuq_shm *shm = &group->view.shm;
	unsigned int left;

	lockdep_assert_held(&group->lock);
	for (left = take_reports(group, 0); left; left--) {
		struct npuq_report *oldest = &group->reports[group->reports_taken % NPUQ_MAX_RECORDS];

		if (npuq_patiently(shm, npuq_report_commit(shm, oldest)))
			return false;
		if (take_reports(group, 1))
			continue;
		/* Pairs with npuq_shm_arm(). What was freed meanwhile can now be reused. */
		smp_mb();
		npuq_shm_notify_group(shm, NPUQ_EVENT_MEMORY);
	}
	return true;
}
