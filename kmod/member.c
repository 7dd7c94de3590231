// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <linux/slab.h>

#include "core/failure.h"
#include "core/member.h"
#include "member.h"
#include "report.h"
#include "trace.h"

#define RETRY_NS (20 * NSEC_PER_MSEC)

/* Returns false if a stopped member's hold on the lock has left some for later. */
static bool clean_up(struct npuq_group *group)
{
	struct npuq_shm *shm = &group->view.shm;
	bool done = true;
	unsigned int slot;

	for_each_set_bit(slot, group->gone, NPUQ_MAX_MEMBERS) {
		bool died;

		/* Pairs with end_membership(). */
		smp_rmb();
		died = test_bit(slot, group->died);
		/* Its last reports come first, since they are what it died of. */
		if (!npuq_reports_record(group) || npuq_shm_recover(shm, slot, died)) {
			done = false;
			continue;
		}
		npuq_shm_vacate(shm, slot);
		clear_bit(slot, group->died);
		clear_bit(slot, group->gone);
		clear_bit(slot, group->taken);
	}
	return npuq_reports_record(group) && done;
}

static bool has_members(struct npuq_group *group)
{
	/* One slot is the kernel's own. */
	return bitmap_weight(group->taken, NPUQ_MAX_MEMBERS) >
	       bitmap_weight(group->gone, NPUQ_MAX_MEMBERS) + 1;
}

void npuq_members_service(struct npuq_group *group)
{
	u64 start, now, next, delay;
	bool done;

	mutex_lock(&group->lock);
	start = ktime_get_ns();
	npuq_view_begin(&group->view);
	done = clean_up(group);
	npuq_view_begin(&group->view);
	next = npuq_capture_overdue(&group->view.shm, 0);
	now = ktime_get_ns();
	if (!done)
		next = min(next ?: U64_MAX, now + RETRY_NS);
	/* Whatever its mapping says, a group that everyone has left costs no time. */
	if (next && has_members(group)) {
		/* The timer wheel may be an eighth late. And no group gets much of a processor. */
		delay = max((max(next, now) - now) / 8 * 7,
			    min((now - start) * 16, (u64)NSEC_PER_SEC));
		delay = min(delay, 3600ULL * NSEC_PER_SEC);
		mod_delayed_work(system_unbound_wq, &group->timer, nsecs_to_jiffies(delay) + 1);
	}
	mutex_unlock(&group->lock);
}

static void service_now(struct work_struct *work)
{
	npuq_members_service(container_of(work, struct npuq_group, work));
}

static void service_on_time(struct work_struct *work)
{
	npuq_members_service(container_of(to_delayed_work(work), struct npuq_group, timer));
}

void npuq_members_init(struct npuq_group *group)
{
	mutex_init(&group->lock);
	INIT_WORK(&group->work, service_now);
	INIT_DELAYED_WORK(&group->timer, service_on_time);
	/* The kernel's own. */
	set_bit(0, group->taken);
}

/* Nothing of the member's may be running. Waits for no lock of the group's. */
static void end_membership(struct npuq_member *member, bool died)
{
	struct npuq_group *group = member->view.group;
	struct npuq_shm *shm = &member->view.shm;

	if (atomic_xchg(&member->ended, true))
		return;
	trace_npuq_member_leave(group, shm->member, died);
	npuq_streams_unregister_all(member);
	kvfree(member->cache);
	if (died) {
		WRITE_ONCE(npuq_shm_member(shm, shm->slot)->death_time, npuq_now_coarse());
		npuq_shm_declare_dead(shm, shm->slot);
		set_bit(shm->slot, group->died);
	}
	WRITE_ONCE(group->ended[shm->slot], member->predecessors + 1);
	wake_up_all(&group->endings);
	/* Pairs with clean_up(). */
	smp_mb__before_atomic();
	set_bit(shm->slot, group->gone);
	queue_work(system_unbound_wq, &group->work);
}

/* Also called when the notifier is unregistered, by which time the membership has ended. */
static void address_space_gone(struct mmu_notifier *notifier, struct mm_struct *mm)
{
	struct npuq_member *member = container_of(notifier, struct npuq_member, notifier);
	struct npuq_shm *shm = &member->view.shm;

	if (!member->view.group)
		return;
	/* Unless a reader of /proc had the last hold on the memory, this is the member's last thread. */
	if (current->flags & PF_EXITING && !atomic_read(&member->ended) &&
	    task_tgid_vnr(current) == READ_ONCE(npuq_shm_member(shm, shm->slot)->pid))
		npuq_exit_note(shm, shm->member, current->exit_code);
	end_membership(member, true);
}

static const struct mmu_notifier_ops notifier_operations = {
	.release = address_space_gone,
};

void npuq_member_init(struct npuq_member *member)
{
	mutex_init(&member->lock);
	INIT_LIST_HEAD(&member->streams);
	member->notifier.ops = &notifier_operations;
}

static int take_slot(struct npuq_group *group, u32 flags)
{
	unsigned int slot = 0;

	npuq_members_service(group);
	mutex_lock(&group->lock);
	do {
		slot = npuq_next_slot(slot, flags);
	} while (slot && test_and_set_bit(slot, group->taken));
	mutex_unlock(&group->lock);
	return slot ? slot : -EUSERS;
}

/* Takes over @cache. */
static int join(struct npuq_member *member, struct npuq_group *group, struct npuq_cache *cache,
		const char *name, u32 flags)
{
	struct npuq_shm *shm = &member->view.shm;
	char comm[TASK_COMM_LEN] = "npuq driver";
	int slot;

	BUILD_BUG_ON(sizeof(comm) < NPUQ_COMM_SIZE);
	slot = take_slot(group, flags);
	if (slot < 0) {
		kvfree(cache);
		return slot;
	}
	member->cache = cache;
	member->predecessors = group->ended[slot];
	*shm = group->view.shm;
	npuq_shm_enter(shm, slot);
	if (member->mm)
		get_task_comm(comm, current->group_leader);
	npuq_shm_introduce(shm, member->mm ? task_tgid_vnr(current) : 0, comm, name);
	npuq_cache_init(shm, member->cache, slot);
	trace_npuq_member_join(group, shm->member, false);
	npuq_group_hold(group, &member->hold, member->mm ? task_tgid(current) : NULL, NULL);
	/* Pairs with npuq_member_group(). */
	smp_store_release(&member->view.group, group);
	return 0;
}

int npuq_member_join(struct npuq_member *member, struct npuq_group *group)
{
	struct npuq_cache *cache = kvmalloc(sizeof(*cache), GFP_KERNEL_ACCOUNT);

	return cache ? join(member, group, cache, "", 0) : -ENOMEM;
}

struct npuq_group *npuq_member_group(struct npuq_member *member)
{
	/* Pairs with npuq_member_join(). */
	struct npuq_group *group = smp_load_acquire(&member->view.group);

	if (!group)
		return ERR_PTR(-ENOTCONN);
	if (member->mm != current->mm || atomic_read(&member->ended))
		return ERR_PTR(-EOWNERDEAD);
	return group;
}

static int follow_address_space(struct npuq_member *member)
{
	sigset_t all_but_kill, before;
	int ret;

	if (member->mm)
		return member->mm == current->mm ? 0 : -EOWNERDEAD;
	if (!current->mm)
		return -EOWNERDEAD;
	/* It locks each mapping, and a signal undoes that: with many, a timer would always win. */
	siginitsetinv(&all_but_kill, sigmask(SIGKILL));
	sigprocmask(SIG_BLOCK, &all_but_kill, &before);
	ret = mmu_notifier_register(&member->notifier, current->mm);
	sigprocmask(SIG_SETMASK, &before, NULL);
	if (!ret)
		member->mm = current->mm;
	/* A freezer or io_uring still interrupts it, and nothing has been done yet. */
	return ret == -EINTR ? -ERESTARTNOINTR : ret;
}

int npuq_ioctl_group_open(struct npuq_member *member, void *data)
{
	struct npuq_ioc_group_open *request = data;
	struct npuq_cache *cache;
	struct npuq_group *group;
	int ret;

	if (member->view.group)
		return -EISCONN;
	ret = follow_address_space(member);
	if (ret)
		return ret;
	/* First, so that a call that fails has created no group. */
	cache = kvmalloc(sizeof(*cache), GFP_KERNEL_ACCOUNT);
	group = cache ? npuq_group_open(request) : ERR_PTR(-ENOMEM);
	if (IS_ERR(group)) {
		kvfree(cache);
		return PTR_ERR(group);
	}
	ret = join(member, group, cache, request->member_name, request->flags);
	request->member = member->view.shm.member;
	request->map_size = member->view.shm.map_size;
	npuq_group_put(group);
	return ret;
}

int npuq_ioctl_group_leave(struct npuq_member *member, void *data)
{
	end_membership(member, false);
	npuq_members_service(member->view.group);
	return 0;
}

void npuq_member_fini(struct npuq_member *member)
{
	struct npuq_group *group = member->view.group;

	if (group)
		npuq_ioctl_group_leave(member, NULL);
	if (member->mm)
		mmu_notifier_unregister(&member->notifier, member->mm);
	if (group)
		npuq_group_unhold(group, &member->hold);
}
