/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Groups: their names, memory, owners and limits. */
#ifndef NPUQ_GROUP_H
#define NPUQ_GROUP_H

#include <linux/completion.h>
#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/seq_file.h>
#include <linux/uidgid.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#include "core/capture.h"
#include "core/report.h"
#include "memory.h"
#include "view.h"

struct npuq_member;

/* What a member or a watch keeps its group by. */
struct npuq_hold {
	struct list_head node;
	/* The process that joined, or null for a driver. */
	struct pid *pid;
};

/* What goes with a queue that a member has opened through the module. */
struct npuq_open_queue {
	u64 deadline_ns;
	u32 ends_had;
	/* npuq_wake_mark() when its last lease had to wait for other workers, or 0. */
	u32 held_back_at;
};

struct npuq_group {
	/* One for the name, and one for each hold. */
	struct kref kref;
	/* Its budgets are under the group's lock. */
	struct npuq_view view;
	struct npuq_memory memory;
	/* Done once it has its memory, or is abandoned for the lack of it. */
	struct completion made;
	bool abandoned;
	kuid_t payer;
	kuid_t uid;
	kgid_t gid;
	umode_t mode;

	/* Under the registry's lock. A group without a name still counts against its payer. */
	struct list_head node;
	/* Rises along the registry's list. */
	u64 serial;
	char name[NPUQ_GROUP_NAME_SIZE];
	/* A name holds the module, so that unloading discards no message or record. */
	bool named;

	struct mutex holders_lock;
	struct list_head holders;

	/* Held to take or vacate a slot, and while cleaning up. */
	struct mutex lock;
	DECLARE_BITMAP(taken, NPUQ_MAX_MEMBERS);
	/* Members to clean up after, and those of them that died. Set without the lock. */
	DECLARE_BITMAP(gone, NPUQ_MAX_MEMBERS);
	DECLARE_BITMAP(died, NPUQ_MAX_MEMBERS);
	/* How many memberships have ended in each slot. That and a removal wake the queue. */
	unsigned int ended[NPUQ_MAX_MEMBERS];
	wait_queue_head_t endings;
	struct work_struct work;
	struct delayed_work timer;

	/* Under the streams' lock. */
	unsigned int stream_count;
	/* A ring of NPUQ_MAX_RECORDS, made for the first stream. Taking needs the group's lock too. */
	struct npuq_report *reports;
	unsigned int reports_made, reports_taken;

	/* By slot and queue. Made on first use, and kept for watches that outlast their member. */
	struct npuq_open_queue *open_queues[NPUQ_MAX_MEMBERS];

	wait_queue_head_t bells[NPUQ_BELLS];
	/* How often each has rung. */
	atomic64_t wakes[NPUQ_BELLS];
};

/* Finds or creates it, with the caller's credentials. Returns a reference or an ERR_PTR(). */
struct npuq_group *npuq_group_open(struct npuq_ioc_group_open *request);
/* May sleep. */
void npuq_group_put(struct npuq_group *group);
/* A reference that shows whose it is. It is listed @beside another of @pid's, unless that is null. */
struct npuq_group *npuq_group_hold(struct npuq_group *group, struct npuq_hold *hold,
				   struct pid *pid, struct npuq_hold *beside);
void npuq_group_unhold(struct npuq_group *group, struct npuq_hold *hold);

/* A line for each group: its name, owner, group, mode and bytes, and if removed who holds it. */
int npuq_groups_show(struct seq_file *file, void *unused);

int npuq_ioctl_group_remove(struct npuq_member *member, void *data);
int npuq_ioctl_group_next(struct npuq_member *member, void *data);
int npuq_ioctl_group_status(struct npuq_member *member, void *data);

#endif
