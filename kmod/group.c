// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <linux/cred.h>
#include <linux/ctype.h>
#include <linux/module.h>
#include <linux/oom.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>

#include "core/heap.h"
#include "core/member.h"
#include "core/records.h"
#include "member.h"
#include "report.h"

static int set_bytes(const char *text, const struct kernel_param *parameter)
{
	char *end;
	unsigned long bytes = memparse(text, &end);

	if (!isdigit(*text) || *skip_spaces(end))
		return -EINVAL;
	WRITE_ONCE(*(unsigned long *)parameter->arg, bytes);
	return 0;
}

static const struct kernel_param_ops bytes_operations = {
	.set = set_bytes,
	.get = param_get_ulong,
};

static unsigned long max_bytes;
module_param_cb(max_bytes, &bytes_operations, &max_bytes, 0644);
MODULE_PARM_DESC(max_bytes, "Memory in all groups, such as 8G (default 0: three quarters of RAM)");

static unsigned long max_bytes_per_user;
module_param_cb(max_bytes_per_user, &bytes_operations, &max_bytes_per_user, 0644);
MODULE_PARM_DESC(max_bytes_per_user, "Memory in one user's groups (default 0: half of RAM)");

static unsigned int max_groups_per_user = 64;
module_param(max_groups_per_user, uint, 0644);
MODULE_PARM_DESC(max_groups_per_user, "Groups that one user may have (default 64)");

static DEFINE_MUTEX(registry_lock);
static LIST_HEAD(groups);
static u64 last_serial;

static struct npuq_group *get(struct npuq_group *group)
{
	kref_get(&group->kref);
	return group;
}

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

static size_t bytes_of(const struct npuq_group *group)
{
	return group->memory.page_count << PAGE_SHIFT;
}

/* Gives @new its name, and counts it against its payer. -EAGAIN if someone else was first. */
static int enlist(struct npuq_group *new)
{
	size_t ram = totalram_pages() << PAGE_SHIFT;
	size_t all_bytes = bytes_of(new), bytes = all_bytes, count = 1;
	struct npuq_group *group;
	int ret = 0;

	mutex_lock(&registry_lock);
	list_for_each_entry(group, &groups, node) {
		all_bytes += bytes_of(group);
		if (uid_eq(group->payer, new->payer)) {
			bytes += bytes_of(group);
			count++;
		}
	}
	if (find(new->name)) {
		ret = -EAGAIN;
	} else if (bytes > (READ_ONCE(max_bytes_per_user) ?: ram / 2) ||
		   count > READ_ONCE(max_groups_per_user)) {
		ret = -EDQUOT;
	} else if (all_bytes > (READ_ONCE(max_bytes) ?: ram / 4 * 3)) {
		ret = -ENOSPC;
	} else {
		list_add_tail(&get(new)->node, &groups);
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
	wake_up_all(&group->endings);
}

static int reserve_memory(struct npuq_group *group, const struct npuq_shm_geometry *geometry)
{
	struct npuq_shm *shm = &group->view.shm;
	int ret = npuq_memory_reserve(&group->memory);

	if (ret)
		return ret;
	npuq_shm_map(shm, group->memory.header, geometry);
	shm->records = kvzalloc(sizeof(*shm->records), NPUQ_GFP_TABLE);
	if (!shm->records)
		return -ENOMEM;
	npuq_shm_format(shm);
	npuq_shm_enter(shm, 0);
	return 0;
}

static void release_memory(struct npuq_group *group)
{
	for (size_t slot = 0; slot < NPUQ_MAX_MEMBERS; slot++)
		kvfree(group->open_queues[slot]);
	kvfree(group->reports);
	kvfree(group->view.shm.records);
	npuq_memory_release(&group->memory);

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

void npuq_group_put(struct npuq_group *group)
{
	kref_put(&group->kref, release);
}

struct npuq_group *npuq_group_hold(struct npuq_group *group, struct npuq_hold *hold,
				   struct pid *pid, struct npuq_hold *beside)
{
	hold->pid = get_pid(pid);
	mutex_lock(&group->holders_lock);
	list_add_tail(&hold->node, beside ? &beside->node : &group->holders);
	mutex_unlock(&group->holders_lock);
	return get(group);
}

void npuq_group_unhold(struct npuq_group *group, struct npuq_hold *hold)
{
	mutex_lock(&group->holders_lock);
	list_del(&hold->node);
	mutex_unlock(&group->holders_lock);
	put_pid(hold->pid);
	npuq_group_put(group);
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
	struct npuq_group *group = kvzalloc(sizeof(*group), NPUQ_GFP_TABLE);
	int ret;

	if (!group)
		return ERR_PTR(-ENOMEM);
	kref_init(&group->kref);
	group->view.group = group;
	group->memory.page_count = npuq_shm_size(geometry) >> PAGE_SHIFT;
	group->payer = current_payer();
	group->uid = current_fsuid();
	group->gid = current_fsgid();
	group->mode = request->mode;
	strscpy(group->name, request->name, sizeof(group->name));
	INIT_LIST_HEAD(&group->node);
	init_completion(&group->made);
	mutex_init(&group->holders_lock);
	INIT_LIST_HEAD(&group->holders);
	init_waitqueue_head(&group->endings);
	for (size_t bell = 0; bell < NPUQ_BELLS; bell++)
		init_waitqueue_head(&group->bells[bell]);
	npuq_members_init(group);

	/* A module cannot ask what a cgroup can spare. If another task runs out, the blame is ours. */
	set_current_oom_origin();
	ret = enlist(group);
	if (!ret)
		ret = reserve_memory(group, geometry);
	if (ret)
		abandon(group);
	clear_current_oom_origin();
	if (ret)
		return ERR_PTR(ret);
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
		group = may_join(group) ? get(group) : ERR_PTR(-EACCES);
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

static void show_holders(struct seq_file *file, struct npuq_group *group)
{
	struct npuq_hold *hold, *last = NULL;

	seq_puts(file, " removed, held by");
	mutex_lock(&group->holders_lock);
	list_for_each_entry(hold, &group->holders, node) {
		if (last && last->pid == hold->pid)
			continue;
		if (hold->pid)
			seq_printf(file, " %d%s", pid_vnr(hold->pid),
				   pid_has_task(hold->pid, PIDTYPE_TGID) ? "" : "(exited)");
		else
			seq_puts(file, " driver");
		last = hold;
	}
	mutex_unlock(&group->holders_lock);
}

int npuq_groups_show(struct seq_file *file, void *unused)
{
	struct user_namespace *ns = seq_user_ns(file);
	struct npuq_group *group;

	mutex_lock(&registry_lock);
	list_for_each_entry(group, &groups, node) {
		seq_printf(file, "%s %u %u %04o %zu", group->name, from_kuid_munged(ns, group->uid),
			   from_kgid_munged(ns, group->gid), group->mode, bytes_of(group));
		if (!group->named)
			show_holders(file, group);
		seq_putc(file, '\n');
	}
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
