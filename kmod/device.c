// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/slab.h>

#include "device.h"
#include "features.h"
#include "lease.h"
#include "report.h"
#include "trigger.h"
#include "watch.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

#define GROUP_LIST "driver/npuq"

enum needs {
	/* The caller is the process that joined a group with this file. */
	MEMBER = BIT(0),
	LOCK = BIT(1),
	/* It is about the file itself, or makes a descriptor, so it is no io_uring command. */
	IOCTL = BIT(2),
	/* It may take long, so io_uring has to run it on a worker. */
	WORKER = BIT(3),
	/* The elements of its batch are written back. */
	REPLIES = BIT(4),
};

struct operation {
	unsigned int command;
	enum needs needs;
	int (*handler)(struct npuq_member *member, void *data);
	/* Or, for a batch: what to do with each element, and with those after the first if that differs. */
	npuq_mbuf_fn first, later;
};

static int npuq_ioctl_version(struct npuq_member *member, void *data)
{
	*(struct npuq_ioc_version *)data = (struct npuq_ioc_version){
		.major = NPUQ_ABI_MAJOR,
		.minor = NPUQ_ABI_MINOR,
		.layout = NPUQ_LAYOUT_VERSION,
		.caps = __is_defined(HAVE_URING_CMD) ? NPUQ_CAP_URING_CMD : 0,
	};
	return 0;
}

#define OPERATION(name, handler, needs) \
	[_IOC_NR(NPUQ_IOCTL_##name)] = { NPUQ_IOCTL_##name, needs, handler }
#define BATCH(name, needs, ...) \
	[_IOC_NR(NPUQ_IOCTL_##name)] = { NPUQ_IOCTL_##name, (needs) | MEMBER | LOCK, NULL, __VA_ARGS__ }

static const struct operation operations[] = {
	OPERATION(VERSION, npuq_ioctl_version, 0),
	OPERATION(GROUP_OPEN, npuq_ioctl_group_open, LOCK | IOCTL),
	OPERATION(GROUP_LEAVE, npuq_ioctl_group_leave, MEMBER | LOCK | IOCTL),
	OPERATION(GROUP_REMOVE, npuq_ioctl_group_remove, IOCTL),
	OPERATION(GROUP_NEXT, npuq_ioctl_group_next, IOCTL),
	OPERATION(GROUP_STATUS, npuq_ioctl_group_status, MEMBER | IOCTL),
	OPERATION(QUEUE_OPEN, npuq_ioctl_queue_open, MEMBER | LOCK),
	OPERATION(QUEUE_CLOSE, npuq_ioctl_queue_close, MEMBER | LOCK | WORKER),
	OPERATION(QUEUE_STATS, npuq_ioctl_queue_stats, MEMBER | LOCK | WORKER),
	OPERATION(QUEUE_REMOVE, npuq_ioctl_queue_remove, MEMBER | LOCK | WORKER),
	BATCH(MBUF_ALLOC, REPLIES, npuq_mbuf_alloc),
	BATCH(MBUF_FREE, 0, npuq_mbuf_free),
	BATCH(MBUF_INFO, REPLIES, npuq_mbuf_info),
	BATCH(ENQUEUE, 0, npuq_enqueue),
	BATCH(DEQUEUE, REPLIES, npuq_dequeue),
	BATCH(LEASE, REPLIES, npuq_lease_first, npuq_lease_more),
	BATCH(LEASE_FINISH, 0, npuq_lease_finish),
	BATCH(LEASE_GIVE_BACK, 0, npuq_lease_give_back),
	OPERATION(LEASE_FAIL, npuq_ioctl_lease_fail, MEMBER | LOCK | WORKER),
	OPERATION(LEASE_CONFIGURE, npuq_ioctl_lease_configure, MEMBER | LOCK | WORKER),
	OPERATION(WATCH, npuq_ioctl_watch, MEMBER | IOCTL),
	OPERATION(WAKE, npuq_ioctl_wake, MEMBER | IOCTL),
	OPERATION(TRIGGER, npuq_ioctl_trigger, MEMBER | LOCK | WORKER),
	OPERATION(RECORD_READ, npuq_ioctl_record_read, MEMBER | LOCK),
	OPERATION(RECORD_ACK, npuq_ioctl_record_ack, MEMBER | LOCK),
	OPERATION(STREAM, npuq_ioctl_stream, MEMBER | LOCK),
};

/* By number and direction, so that the struct's size is free to change. */
static const struct operation *find_operation(unsigned int command)
{
	const struct operation *operation =
		&operations[npuq_bound(_IOC_NR(command), ARRAY_SIZE(operations))];

	return (operation->command ^ command) & ~IOCSIZE_MASK ? NULL : operation;
}

static int run_element(struct npuq_member *member, const struct npuq_ioc_batch *batch,
		       npuq_mbuf_fn run, bool replies, void __user *element)
{
	struct npuq_ioc_mbuf mbuf;
	int ret = copy_struct_from_user(&mbuf, sizeof(mbuf), element, batch->stride);

	if (ret)
		return ret;
	/* A message must not leave its queue for memory that cannot be written. */
	if (replies && npuq_copy_out(element, batch->stride, &mbuf, sizeof(mbuf)))
		return -EFAULT;
	npuq_view_begin(&member->view);
	ret = run(member, batch->queue, &mbuf);
	if (ret >= 0 && replies && npuq_copy_out(element, batch->stride, &mbuf, sizeof(mbuf)))
		return -EFAULT;
	return ret;
}

static int run_batch(struct npuq_member *member, const struct operation *operation,
		     const struct npuq_ioc_batch *batch)
{
	char __user *element = u64_to_user_ptr(batch->mbufs);
	npuq_mbuf_fn run = operation->first;
	int done = 0, ret = 0;

	if (batch->flags || batch->count > NPUQ_MAX_BATCH || !npuq_is_stride(batch->stride))
		return -EINVAL;
	for (; !ret && done < batch->count; element += batch->stride) {
		if (npuq_should_give_up())
			ret = -EINTR;
		else
			ret = run_element(member, batch, run, operation->needs & REPLIES, element);
		done += ret >= 0;
		run = operation->later ?: run;
	}
	return done ? done : ret;
}

static int lock(struct npuq_member *member, bool nowait)
{
	if (nowait && !mutex_trylock(&member->lock))
		return -EAGAIN;
	if (!nowait && mutex_lock_killable(&member->lock))
		return -EINTR;
	npuq_view_begin(&member->view);
	member->view.nowait = nowait;
	return 0;
}

/* With @nowait it is -EAGAIN, having done nothing, where it would sleep. */
static int call(struct npuq_member *member, const struct operation *operation, void *data,
		bool nowait)
{
	int ret = operation->needs & LOCK ? lock(member, nowait) : 0;

	if (ret)
		return ret;
	ret = operation->needs & MEMBER ? PTR_ERR_OR_ZERO(npuq_member_group(member)) : 0;
	if (!ret && operation->handler)
		ret = operation->handler(member, data);
	else if (!ret)
		ret = run_batch(member, operation, data);
	if (operation->needs & LOCK)
		mutex_unlock(&member->lock);
	return nowait && ret == -ENOLCK ? -EAGAIN : ret;
}

static int dispatch(struct file *file, const struct operation *operation, unsigned int command,
		    void __user *argument, bool nowait)
{
	size_t size = _IOC_SIZE(operation->command), their_size = _IOC_SIZE(command);
	u64 small[8] = {};
	void *data = size <= sizeof(small) ? small : kzalloc(size, GFP_KERNEL_ACCOUNT);
	int ret = 0;

	if (!data)
		return -ENOMEM;
	if (_IOC_DIR(command) & _IOC_WRITE)
		ret = copy_struct_from_user(data, size, argument, their_size);
	if (!ret)
		ret = call(file->private_data, operation, data, nowait);
	if (!ret && _IOC_DIR(command) & _IOC_READ)
		ret = npuq_copy_out(argument, their_size, data, size);
	if (data != small)
		kfree(data);
	return ret;
}

static long device_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	const struct operation *operation = find_operation(command);

	if (!operation)
		return -ENOTTY;
	return dispatch(file, operation, command, (void __user *)argument, false);
}

#ifdef HAVE_URING_CMD
/* -EAGAIN has io_uring try again on a worker, so no handler returns it. */
static int device_uring_cmd(struct io_uring_cmd *command, unsigned int issue_flags)
{
	const struct npuq_uring_cmd *payload = npuq_uring_payload(command);
	const struct operation *operation = find_operation(command->cmd_op);
	bool nowait = issue_flags & IO_URING_F_NONBLOCK;
	int ret = -EAGAIN;
	u64 argument;

	if (!operation || operation->needs & IOCTL)
		return -ENOTTY;
	/* The payload may still be in the ring, where the program can change it. */
	if (READ_ONCE(payload->pad))
		return -EINVAL;
	argument = READ_ONCE(payload->arg);
	if (!nowait || !(operation->needs & WORKER))
		ret = dispatch(command->file, operation, command->cmd_op, u64_to_user_ptr(argument),
			       nowait);
	if (ret == -EAGAIN)
		npuq_uring_keep_payload(command, (struct npuq_uring_cmd){ argument });
	return npuq_uring_finish(command, ret, issue_flags);
}
#endif

static int device_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct npuq_group *group = npuq_member_group(file->private_data);

	return IS_ERR(group) ? PTR_ERR(group) : npuq_memory_mmap(&group->memory, vma);
}

static int device_open(struct inode *inode, struct file *file)
{
	struct npuq_member *member;

	/* Every member can write its group, and no open mode should suggest otherwise. */
	if ((file->f_flags & O_ACCMODE) != O_RDWR)
		return -EACCES;
	member = kzalloc(sizeof(*member), GFP_KERNEL_ACCOUNT);
	if (!member)
		return -ENOMEM;
	npuq_member_init(member);
	file->private_data = member;
	return nonseekable_open(inode, file);
}

static int device_release(struct inode *inode, struct file *file)
{
	npuq_member_fini(file->private_data);
	kfree(file->private_data);
	return 0;
}

static const struct file_operations device_operations = {
	.owner = THIS_MODULE,
	.open = device_open,
	.release = device_release,
	.mmap = device_mmap,
	.unlocked_ioctl = device_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
#ifdef HAVE_URING_CMD
	.uring_cmd = device_uring_cmd,
#endif
};

struct npuq_member *npuq_file_member(struct file *file)
{
	return file->f_op == &device_operations ? file->private_data : NULL;
}

/* Open to all, like /dev/shm: each group has its own owner and mode, and there are limits. */
static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "npuq",
	.fops = &device_operations,
	.mode = 0666,
};

static int __init npuq_init(void)
{
	int ret;

	/* Groups outlive their processes, so root needs another way to find them. */
	if (!proc_create_single(GROUP_LIST, 0400, NULL, npuq_groups_show))
		return -ENOMEM;
	ret = misc_register(&device);
	if (ret)
		remove_proc_entry(GROUP_LIST, NULL);
	return ret;
}
module_init(npuq_init);

static void __exit npuq_exit(void)
{
	misc_deregister(&device);
	remove_proc_entry(GROUP_LIST, NULL);
}
module_exit(npuq_exit);

MODULE_DESCRIPTION("Zero-copy queues and exception records for NPU pipelines");
MODULE_LICENSE("Dual MIT/GPL");
