// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <linux/cred.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>
#include <linux/vmalloc.h>

#include "core/heap.h"
#include "core/member.h"
#include "core/records.h"
#include "features.h"
#include "member.h"
#include "report.h"

/* Shortage is the creator's error, and no reason to kill anyone. */
#define GFP_GROUP (GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)

static unsigned long max_bytes_per_user;
module_param(max_bytes_per_user, ulong, 0644);
MODULE_PARM_DESC(max_bytes_per_user, "Memory in one user's groups (default 0: half of RAM)");

static unsigned int max_groups_per_user = 64;
module_param(max_groups_per_user, uint, 0644);
MODULE_PARM_DESC(max_groups_per_user, "Groups that one user may have (default 64)");

static DEFINE_MUTEX(registry_lock);
static LIST_HEAD(groups);
static u64 last_serial;

static bool is_anothers_default(const struct npuq_group *group)
{
	return !strcmp(group->name, NPUQ_DEFAULT_GROUP) && !uid_eq(group->uid, current_fsuid());
}

static struct npuq_group *find(const char *name)
{
	struct npuq_group *group;

	lockdep_assert_held(&registry_lock);
	list_for_each_entry(group, &groups, node)
		if (group->named && !strcmp(group->name, name) && !is_anothers_default(group))
			return group;
	return NULL;
}

static bool may_join(const struct npuq_group *group)
{
	umode_t mode = group->mode;

	if (uid_eq(group->uid, current_fsuid()))
		mode >>= 6;
	else if (in_group_p(group->gid))
		mode >>= 3;
	return (mode & 06) == 06 || capable(CAP_DAC_OVERRIDE);
}

/* Subordinate ids count as the user who has them, or each would bring a limit of its own. */
static kuid_t current_payer(void)
{
	kuid_t payer = current_fsuid();

	for (struct user_namespace *ns = current_user_ns(); ns; ns = ns->parent)
		if (!uid_eq(ns->owner, GLOBAL_ROOT_UID))
			payer = ns->owner;
	return payer;
}

/* Gives @new its name, and counts it against its payer. -EAGAIN if someone else was first. */
static int enlist(struct npuq_group *new)
{
	unsigned long limit = READ_ONCE(max_bytes_per_user) >> PAGE_SHIFT;
	size_t pages = new->page_count, count = 1;
	struct npuq_group *group;
	int ret = 0;

	if (!READ_ONCE(max_bytes_per_user))
		limit = totalram_pages() / 2;
	mutex_lock(&registry_lock);
	list_for_each_entry(group, &groups, node) {
		if (uid_eq(group->payer, new->payer)) {
			pages += group->page_count;
			count++;
		}
	}
	if (find(new->name)) {
		ret = -EAGAIN;
	} else if (pages > limit || count > READ_ONCE(max_groups_per_user)) {
		ret = -EDQUOT;
	} else {
		list_add_tail(&npuq_group_get(new)->node, &groups);
		new->serial = ++last_serial;
		new->named = true;
		__module_get(THIS_MODULE);
	}
	mutex_unlock(&registry_lock);
	return ret;
}

/* Lets go of what a name holds. The caller's open file still holds the module. */
static void put_name(struct npuq_group *group)
{
	npuq_group_put(group);
	module_put(THIS_MODULE);
}

/* For a group that has its memory and has lost its name. */
static void announce_removal(struct npuq_group *group)
{
	WRITE_ONCE(group->view.shm.header->removed, true);
	for (size_t bell = 0; bell < NPUQ_BELLS; bell++) {
		wake_up_interruptible_all(&group->bells[bell]);
		cond_resched();
	}
}

static int reserve_memory(struct npuq_group *group, const struct npuq_shm_geometry *geometry)
{
	struct npuq_shm *shm = &group->view.shm;
	struct npuq_shm_header *header;

	group->pages = kvcalloc(group->page_count, sizeof(*group->pages), GFP_GROUP);
	if (!group->pages)
		return -ENOMEM;
	for (size_t i = 0; i < group->page_count; i++) {
		group->pages[i] = alloc_page(GFP_GROUP & ~NPUQ_GFP_UNMAPPABLE);
		if (!group->pages[i] || npuq_should_give_up())
			return -ENOMEM;
	}
	header = vmap(group->pages, group->page_count, VM_MAP, PAGE_KERNEL);
	if (!header)
		return -ENOMEM;
	npuq_shm_map(shm, header, geometry);
	shm->records = kvzalloc(sizeof(*shm->records), GFP_GROUP);
	if (!shm->records)
		return -ENOMEM;
	npuq_shm_format(shm);
	npuq_shm_enter(shm, 0);
	return 0;
}

static void release_memory(struct npuq_group *group)
{
	kvfree(group->reports);
	kvfree(group->view.shm.records);
	vunmap(group->view.shm.header);
	/* A page that a driver has pinned outlasts this. */
	for (size_t i = 0; group->pages && i < group->page_count && group->pages[i]; i++) {
		put_page(group->pages[i]);
		npuq_shm_cond_resched(i);
	}
	kvfree(group->pages);

	mutex_lock(&registry_lock);
	list_del(&group->node);
	mutex_unlock(&registry_lock);
}

static void release(struct kref *kref)
{
	struct npuq_group *group = container_of(kref, struct npuq_group, kref);

	/* The work can start the timer, but not the reverse. */
	cancel_work_sync(&group->work);
	cancel_delayed_work_sync(&group->timer);
	if (!group->abandoned)
		release_memory(group);
	kvfree(group);
}

struct npuq_group *npuq_group_get(struct npuq_group *group)
{
	kref_get(&group->kref);
	return group;
}

void npuq_group_put(struct npuq_group *group)
{
	kref_put(&group->kref, release);
}

/* Those who still wait for it will try again, and must find its name and its room free. */
static void abandon(struct npuq_group *group)
{
	bool named;

	mutex_lock(&registry_lock);
	named = group->named;
	group->named = false;
	mutex_unlock(&registry_lock);
	release_memory(group);
	group->abandoned = true;
	complete_all(&group->made);
	if (named)
		put_name(group);
	npuq_group_put(group);
}

/* Takes a while, which keeps nobody waiting but those who open the same group. */
static struct npuq_group *create(const struct npuq_ioc_group_open *request,
				 const struct npuq_shm_geometry *geometry)
{
	struct npuq_group *group = kvzalloc(sizeof(*group), GFP_GROUP);
	int ret;

	if (!group)
		return ERR_PTR(-ENOMEM);
	kref_init(&group->kref);
	group->view.group = group;
	group->page_count = npuq_shm_size(geometry) >> PAGE_SHIFT;
	group->payer = current_payer();
	group->uid = current_fsuid();
	group->gid = current_fsgid();
	group->mode = request->mode;
	strscpy(group->name, request->name, sizeof(group->name));
	INIT_LIST_HEAD(&group->node);
	init_completion(&group->made);
	for (size_t bell = 0; bell < NPUQ_BELLS; bell++)
		init_waitqueue_head(&group->bells[bell]);
	npuq_members_init(group);

	ret = enlist(group);
	if (!ret)
		ret = reserve_memory(group, geometry);
	if (ret) {
		abandon(group);
		return ERR_PTR(ret);
	}
	/* Whoever has removed it meanwhile could not mark its memory. */
	mutex_lock(&registry_lock);
	group->view.shm.header->removed = !group->named;
	complete_all(&group->made);
	mutex_unlock(&registry_lock);
	return group;
}

/* Null if there is none of that name. It may not have its memory yet. */
static struct npuq_group *get_existing(const struct npuq_ioc_group_open *request)
{
	struct npuq_group *group;

	mutex_lock(&registry_lock);
	group = find(request->name);
	if (group && request->flags & NPUQ_OPEN_NEW)
		group = ERR_PTR(-EEXIST);
	else if (group)
		group = may_join(group) ? npuq_group_get(group) : ERR_PTR(-EACCES);
	mutex_unlock(&registry_lock);
	return group;
}

/* -EAGAIN after losing a race to create it, or waiting for a creator who failed. */
static struct npuq_group *try_open(const struct npuq_ioc_group_open *request,
				   const struct npuq_shm_geometry *geometry)
{
	struct npuq_group *group = get_existing(request);
	int ret;

	if (!group && !(request->flags & NPUQ_OPEN_EXISTING))
		return create(request, geometry);
	if (IS_ERR_OR_NULL(group))
		return group ?: ERR_PTR(-ENOENT);
	ret = wait_for_completion_killable(&group->made);
	if (!ret && !group->abandoned)
		return group;
	npuq_group_put(group);
	return ERR_PTR(ret ? ret : -EAGAIN);
}

struct npuq_group *npuq_group_open(struct npuq_ioc_group_open *request)
{
	struct npuq_shm_geometry geometry;
	struct npuq_group *group;
	int ret;

	ret = npuq_shm_check_request(request, PAGE_SIZE, &geometry);
	if (ret)
		return ERR_PTR(ret);
	do {
		group = try_open(request, &geometry);
	} while (group == ERR_PTR(-EAGAIN));
	return group;
}

int npuq_ioctl_group_remove(struct npuq_member *member, void *data)
{
	struct npuq_ioc_group_remove *request = data;
	struct npuq_group *group;
	int ret = npuq_shm_check_group_name(request->name);
	bool made;

	if (ret)
		return ret;
	mutex_lock(&registry_lock);
	group = find(request->name);
	if (!group)
		ret = -ENOENT;
	else if (!uid_eq(group->uid, current_fsuid()) && !capable(CAP_FOWNER))
		ret = -EPERM;
	else
		group->named = false;
	made = !ret && completion_done(&group->made);
	mutex_unlock(&registry_lock);
	if (made)
		announce_removal(group);
	if (!ret)
		put_name(group);
	return ret;
}

int npuq_ioctl_group_next(struct npuq_member *member, void *data)
{
	struct npuq_ioc_group_next *next = data;
	struct npuq_group *group;
	int ret = -ENOENT;

	if (next->pad)
		return -EINVAL;
	mutex_lock(&registry_lock);
	list_for_each_entry(group, &groups, node) {
		if (group->serial <= next->cursor || !group->named ||
		    !completion_done(&group->made) || is_anothers_default(group) ||
		    !may_join(group))
			continue;
		*next = (struct npuq_ioc_group_next){
			.cursor = group->serial,
			.size = group->view.shm.geometry.size,
			.map_size = group->view.shm.map_size,
			.uid = from_kuid_munged(current_user_ns(), group->uid),
			.gid = from_kgid_munged(current_user_ns(), group->gid),
			.mode = group->mode,
		};
		strscpy(next->name, group->name, sizeof(next->name));
		ret = 0;
		break;
	}
	mutex_unlock(&registry_lock);
	return ret;
}

int npuq_groups_show(struct seq_file *file, void *unused)
{
	struct user_namespace *ns = seq_user_ns(file);
	struct npuq_group *group;

	mutex_lock(&registry_lock);
	list_for_each_entry(group, &groups, node)
		if (group->named)
			seq_printf(file, "%s %u %u %04o %zu\n", group->name,
				   from_kuid_munged(ns, group->uid),
				   from_kgid_munged(ns, group->gid), group->mode,
				   group->page_count << PAGE_SHIFT);
	mutex_unlock(&registry_lock);
	return 0;
}

int npuq_ioctl_group_status(struct npuq_member *member, void *data)
{
	struct npuq_group *group = member->view.group;
	struct npuq_ioc_group_status *status = data;

	npuq_members_service(group);
	status->uid = from_kuid_munged(current_user_ns(), group->uid);
	status->gid = from_kgid_munged(current_user_ns(), group->gid);
	status->mode = group->mode;
	status->reports_unmatched = npuq_reports_unmatched();
	npuq_records_count(&group->view.shm, status);
	return 0;
}

static vm_fault_t fault(struct vm_fault *vmf)
{
	struct npuq_group *group = vmf->vma->vm_private_data;

	if (vmf->pgoff >= group->page_count)
		return VM_FAULT_SIGBUS;
	vmf->page = group->pages[vmf->pgoff];
	get_page(vmf->page);
	return 0;
}

static const struct vm_operations_struct vm_operations = {
	.fault = fault,
};

/* The mapping holds the file, which holds the group. */
int npuq_group_mmap(struct npuq_group *group, struct vm_area_struct *vma)
{
	if (!(vma->vm_flags & VM_SHARED) || vma->vm_pgoff > group->page_count ||
	    vma_pages(vma) > group->page_count - vma->vm_pgoff)
		return -EINVAL;
	vm_flags_set(vma, VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP);
	vma->vm_private_data = group;
	vma->vm_ops = &vm_operations;
	return 0;
}
