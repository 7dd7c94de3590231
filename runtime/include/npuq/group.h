/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A group is named shared memory for mbufs, queues and exception records. It lasts until removed.
 *
 * Wherever a call takes @timeout_ns, 0 tries once (-EAGAIN), a negative value waits for ever, and
 * any other ends in -ETIMEDOUT. A signal handler ends a sleep with -EINTR. A call that needs the
 * allocator's lock fails with -ENOLCK if a stopped member keeps it past the call's timeout, and for
 * 200 ms in all; a call without a timeout gives it 5 s. Enqueue, dequeue and free never need it, but
 * taking the place of a dead exclusive reader or writer may.
 *
 * Threads may share a group. In a forked child, all inherited handles fail with -EBADF.
 */
#ifndef NPUQ_GROUP_H
#define NPUQ_GROUP_H

#include <npuq/base.h>
#include <npuq/uapi/ioctl.h>

#define NPUQ_FOREVER ((int64_t)-1)

/* One membership of a group. */
struct npuq_group;

struct npuq_group_opts {
	size_t struct_size;
	/*
	 * NPUQ_OPEN_EXISTING or NPUQ_OPEN_NEW; and NPUQ_OPEN_OBSERVER, with which a monitor or a
	 * collector joins even at the limit of members. The next three count only for a new group.
	 */
	uint32_t flags;
	/* Who may join, as for a file: it takes both read and write. Default 0600. */
	uint32_t mode;
	/* Bytes for mbuf data. Default 256 MiB; the tables take about a quarter more. */
	uint64_t size;
	/* Default: one for every 4 KiB of size, at least 1,024 and at most 1,048,576. */
	uint32_t max_mbufs;
	/*
	 * What status, traces and records call this member, in up to 63 bytes (-ENAMETOOLONG).
	 * Default $NPUQ_MEMBER, or else the program's name. Several members may have the same.
	 */
	const char *member;
};

/*
 * Joins the group @name: up to 63 letters, digits and "_-.". Null means $NPUQ_GROUP, or else
 * "default", which is a different group for each user. Fails with -EACCES if the mode forbids it,
 * -EUSERS at 255 members, and -ENOSPC, -ENOMEM or -EDQUOT if the memory cannot be reserved. -ENOTUNIQ
 * if both back ends have the name, or only the one that $NPUQ_BACKEND rules out.
 */
NPUQ_API int npuq_group_open(const char *name, const struct npuq_group_opts *opts,
			     struct npuq_group **out);

/*
 * Leaves, freeing the mbufs that this member holds. No other thread may be using the group. Its
 * queues, runs and models then fail with -EBADF, and must still be closed. @group may be null.
 */
NPUQ_API void npuq_group_close(struct npuq_group *group);

/*
 * Says that this process is about to end on purpose. For each group that it has open, its end then
 * counts as leaving: no death is counted, and no open operator leaves a record. It is for an exit at
 * which other threads may still use the groups, so that they cannot be closed.
 */
NPUQ_API void npuq_announce_exit(void);

/*
 * Takes the name away; the memory goes with the last member. Members can still take the messages
 * and records that are there. But enqueue fails with -EIDRM, as does any call that would have to
 * wait, and every descriptor polls readable. Deleting an embedded group's files does the same.
 */
NPUQ_API int npuq_group_remove(const char *name);

/* Whether either has happened. Without the module this makes system calls. */
NPUQ_API bool npuq_group_is_removed(struct npuq_group *group);

struct npuq_group_entry {
	struct npuq_group_entry *next;
	char name[NPUQ_GROUP_NAME_SIZE];
	/* Bytes for mbuf data, and with the tables. */
	uint64_t size;
	uint64_t total_size;
	uint32_t uid;
	uint32_t gid;
	uint32_t mode;
	/* "kernel" or "embedded". */
	const char *backend;
};

/*
 * The groups that this user may join, by name, on both back ends unless $NPUQ_BACKEND chooses one.
 * *@out is null if there is none.
 */
NPUQ_API int npuq_group_list(struct npuq_group_entry **out);
NPUQ_API void npuq_group_list_free(struct npuq_group_entry *list);

/* Ends every wait of this member's, now and later, with -ECANCELED. Safe in a signal handler. */
NPUQ_API void npuq_group_cancel(struct npuq_group *group);

/*
 * From now on, the calling thread's sleeps also end with -EINTR while @fd is readable; -1 ends that.
 * A handler that writes to it is not missed if it runs just before the sleep, or in another thread.
 */
NPUQ_API void npuq_interrupt_on(int fd);

/* This member's id, as status and records show it. */
NPUQ_API uint32_t npuq_group_member(const struct npuq_group *group);

/*
 * Each npuq_*_fd() call gives a descriptor, or a negative errno, for poll, epoll or io_uring. It
 * belongs to the handle. It polls readable when the matching call may succeed: make that call with
 * timeout 0 until -EAGAIN, which is what quiets the descriptor. This one matches allocation.
 */
NPUQ_API int npuq_group_memory_fd(struct npuq_group *group);

/* This member's /dev/npuq, for ioctls and io_uring commands. -EOPNOTSUPP without the module. */
NPUQ_API int npuq_group_device_fd(struct npuq_group *group);

#endif
