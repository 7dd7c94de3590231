/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Members: joining, leaving and dying. */
#ifndef NPUQ_MEMBER_H
#define NPUQ_MEMBER_H

#include <linux/mmu_notifier.h>

#include "core/mbuf.h"
#include "group.h"

/* An open file, or a driver's client. */
struct npuq_member {
	/* Its group is null until it joins, and then stays until it is destroyed. */
	struct npuq_view view;
	struct npuq_hold hold;
	/* Held while it joins, leaves, or has anything of its slot's in hand. */
	struct mutex lock;
	/* Large, so it goes when the membership ends, however long the file stays open. */
	struct npuq_cache *cache;
	u64 set_aside_time;
	/* Set once, by whoever ends the membership. */
	atomic_t ended;
	/* The group's count of ended memberships in its slot, until then. */
	unsigned int predecessors;

	/* A process dies with its address space, whoever still holds its file. Null for a client. */
	struct mm_struct *mm;
	struct mmu_notifier notifier;

	/* Under the streams' lock. */
	struct list_head streams;
};

void npuq_member_init(struct npuq_member *member);
/* For a client. Takes its own reference to @group. */
int npuq_member_join(struct npuq_member *member, struct npuq_group *group);
/* Leaves, if it has not, and lets go of the group. */
void npuq_member_fini(struct npuq_member *member);

/* The group of a member that is the calling process, or an ERR_PTR(). */
struct npuq_group *npuq_member_group(struct npuq_member *member);

void npuq_members_init(struct npuq_group *group);
/* Turns reports and overdue operators into records, and cleans up after those who have gone. */
void npuq_members_service(struct npuq_group *group);

int npuq_ioctl_group_open(struct npuq_member *member, void *data);
int npuq_ioctl_group_leave(struct npuq_member *member, void *data);

#endif
