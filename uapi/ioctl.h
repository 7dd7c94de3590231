/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * The interface of /dev/npuq. Documentation/abi.md walks through it.
 *
 * Padding and unknown flags must be 0 (-EINVAL). A struct may be passed shorter than it is here,
 * and reads as if filled with zeros, or longer, if the excess is zeros (-E2BIG). Names end in NUL
 * (-ENAMETOOLONG). No operation waits for a message or for room: poll a watch for that.
 *
 * Each operation but GROUP_*, WATCH and WAKE is also an IORING_OP_URING_CMD whose cmd_op is the
 * ioctl's number and whose payload is a struct npuq_uring_cmd; see uring.h. It completes with the
 * ioctl's result.
 */
#ifndef NPUQ_UAPI_IOCTL_H
#define NPUQ_UAPI_IOCTL_H

#include <linux/ioctl.h>
#include <linux/types.h>

#include "record.h"

#define NPUQ_DEVICE "/dev/npuq"

/*
 * 1.0: the first interface.
 * 2.0: NPUQ_QUEUE_* share no bit with NPUQ_OPEN_*.
 * 2.1: LEASE*, QUEUE_STATS and QUEUE_REMOVE. ENQUEUE takes a bare handle.
 */
#define NPUQ_ABI_MAJOR 2
#define NPUQ_ABI_MINOR 1

#define NPUQ_CAP_URING_CMD (1U << 0)

struct npuq_ioc_version {
	__u32 major; /* out */
	__u32 minor; /* out */
	__u32 layout; /* out: matters only to code that runs the queues on the mapping */
	__u32 caps; /* out: NPUQ_CAP_* */
};

struct npuq_uring_cmd {
	__u64 arg; /* the address of the operation's struct */
	__u64 pad;
};

#define NPUQ_DEFAULT_GROUP "default"
#define NPUQ_GROUP_NAME_SIZE 64
#define NPUQ_QUEUE_NAME_SIZE 128

/* Opening a group or a queue creates it if it is missing, unless one of these is set. */
#define NPUQ_OPEN_EXISTING (1U << 0) /* else -ENOENT */
#define NPUQ_OPEN_NEW (1U << 1) /* else -EEXIST */
/* For a group: take one of 64 further places, which are kept for looking on and collecting. */
#define NPUQ_OPEN_OBSERVER (1U << 3)

/*
 * Makes this file a member of a group until GROUP_LEAVE, until it is closed and unmapped, or until
 * the process dies. From then on only this process can use the file (-EOWNERDEAD); before, most
 * operations are -ENOTCONN. Map it shared. -EACCES: the mode forbids it. -EUSERS: 255 members.
 * -EDQUOT, -ENOSPC: over the limit for the user, or for all. -ENOMEM: the memory cannot be spared.
 */
struct npuq_ioc_group_open {
	char name[NPUQ_GROUP_NAME_SIZE]; /* letters, digits and "_-."; "default" is per user */
	__u32 flags; /* NPUQ_OPEN_* */
	__u32 mode; /* on creation; 0 means 0600 */
	__u64 size; /* on creation: bytes for mbuf data; 0 means 256 MiB */
	__u32 max_mbufs; /* on creation; 0 means one for every 4 KiB */
	__u32 member; /* out */
	__u64 map_size; /* out */
	char member_name[NPUQ_MEMBER_NAME_SIZE]; /* for status and records; empty: the command's */
};

/*
 * Removes the name. Members keep the memory until they leave, and can take the messages and records
 * that are there. ENQUEUE is -EIDRM from then on, as is what would be -ENODATA or -ENOBUFS, and
 * every watch polls POLLIN. -EPERM: not the owner.
 */
struct npuq_ioc_group_remove {
	char name[NPUQ_GROUP_NAME_SIZE];
};

/*
 * Describes the next group that the caller may join. It needs no membership. Begin with a cursor
 * of 0, and pass the struct again until -ENOENT.
 */
struct npuq_ioc_group_next {
	__u64 cursor; /* in and out; the rest is out */
	__u64 size; /* bytes for mbuf data */
	__u64 map_size;
	__u32 uid;
	__u32 gid;
	__u32 mode;
	__u32 pad;
	char name[NPUQ_GROUP_NAME_SIZE];
};

/* Also finishes the recovery of members that have died. */
struct npuq_ioc_group_status {
	__u32 uid; /* out, like all the rest */
	__u32 gid;
	__u32 mode;
	__u32 records_pending;
	__u64 records_dropped;
	__u64 tensors_pinned;
	__u64 reports_unmatched; /* over the whole host */
};

/* What a queue is created to do. */
#define NPUQ_QUEUE_OVERWRITE (1U << 4) /* when full, drop the oldest message */
#define NPUQ_QUEUE_CUSTOM_IDS (1U << 5) /* accept transaction ids that a program chose */

#define NPUQ_DEFAULT_DEPTH 256
#define NPUQ_MAX_DEPTH 65536

/* Added to a queue's name, it is that of the queue for its failed messages. */
#define NPUQ_FAILED_SUFFIX ".failed"

/* Why a leased message failed. */
enum npuq_failure_cause {
	NPUQ_FAILURE_ERROR = 1, /* its worker said so */
	/* On its last delivery, the worker: */
	NPUQ_FAILURE_DEATH, /* died */
	NPUQ_FAILURE_DEADLINE, /* passed its deadline, and then died or left */
	NPUQ_FAILURE_LEFT, /* closed the queue or the group */
};

#define NPUQ_FAILURE_OP_NAME_SIZE 168
#define NPUQ_FAILURE_OP_TYPE_SIZE 64

/* Queues whose names start so are libnpuq's own. */
#define NPUQ_RESERVED_PREFIX "npuq.route"

/*
 * -EEXIST also if a nonzero setting differs from the queue's. -ENFILE: too many queues.
 * -EPERM: the name is reserved.
 */
struct npuq_ioc_queue_open {
	char name[NPUQ_QUEUE_NAME_SIZE];
	__u32 flags; /* NPUQ_OPEN_* */
	__u32 policy; /* NPUQ_QUEUE_* */
	__u64 max_age_ns; /* drop older messages, except the newest; 0 for never */
	__u32 depth; /* 0 means up to NPUQ_DEFAULT_DEPTH, within a share of the group's memory */
	__u32 queue; /* out */
};

/*
 * Ends this member's leases of it too. On libnpuq's own file it undoes only QUEUE_OPEN, and not what
 * the library has open.
 */
struct npuq_ioc_queue_close {
	__u32 queue;
	__u32 pad;
};

/* Frees its messages too. -EBUSY: a member has it open. -EPERM: the name is reserved. */
struct npuq_ioc_queue_remove {
	char name[NPUQ_QUEUE_NAME_SIZE];
};

struct npuq_ioc_side_stats {
	__u32 members;
	__u32 exclusive; /* the id of the only member allowed, or 0 */
	__u64 deaths;
	__u64 blocked; /* calls that found the queue full, or empty */
};

/* Of an open queue. enqueued = dequeued + overwritten + aged_out + length. */
struct npuq_ioc_queue_stats {
	__u32 queue; /* the rest is out */
	__u32 depth;
	__u32 policy;
	__u32 length;
	__u64 max_age_ns;
	__u64 enqueued;
	__u64 dequeued;
	__u64 overwritten;
	__u64 aged_out;
	__u64 reader_position; /* of the last message consumed */
	__u64 writer_position; /* that the exclusive writer stored last */
	struct npuq_ioc_side_stats producers;
	struct npuq_ioc_side_stats consumers;
	__u32 full; /* by its depth, or by its share of the group's memory */
	__u32 leased; /* messages that workers have now */
	__u32 returned; /* and that wait for another delivery; both count as dequeued */
	__u32 pad;
	__u64 redelivered;
	__u64 failed;
};

/*
 * ALLOC reads size and align. FREE, INFO and LEASE_GIVE_BACK read handle. ENQUEUE reads handle and
 * length, but if size and length are both 0 the mbuf keeps its length. ALLOC, DEQUEUE, LEASE and INFO
 * fill in all but align and lease.
 *
 * LEASE_FINISH ends the lease, and in the same step sends this mbuf as ENQUEUE would: to the caller
 * if the request was a call, and else to the batch's queue. With a handle of 0 there is no result.
 */
struct npuq_ioc_mbuf {
	__u64 handle;
	__u64 size;
	__u64 length;
	__u64 data; /* offset in the mapping */
	__u64 head; /* offset of its struct npuq_head */
	__u64 next; /* the handle of the next mbuf of its chain, or 0 */
	__u32 align; /* a power of two up to a page; 0 means 64 */
	__u32 deliveries; /* of a leased message, counting this one; else 0 */
	__u64 lease; /* for LEASE_FINISH: the handle of the leased message */
};

#define NPUQ_MAX_BATCH 1024
/* For LEASE_FINISH: a result that has no caller is freed. */
#define NPUQ_NO_QUEUE (~0U)

/*
 * The result is the number of mbufs done, in order, or the first one's error:
 *
 * -ENODATA	the queue is empty		-EBADF		no such handle or open queue
 * -ENOSPC	the queue is full		-EALREADY	the mbuf was freed already
 * -ENOBUFS	the group is full		-ESTALE		it has been sent or reused
 * -EMSGSIZE	size or length too large	-EXDEV		it is another member's
 * -ENOLCK	the allocator is busy		-EPERM		inside a chain; or leased, or not
 * -EPROTO	custom ids are not allowed	-EBUSY		an exclusive stage or an operator
 * -EIDRM	the group was removed		-ESHUTDOWN	for LEASE: a stream has ended
 *
 * LEASE lends messages, read-only, from a queue that QUEUE_OPEN opened. One that is delivered again
 * comes alone. -ENAMETOOLONG: the queue's name leaves no room for NPUQ_FAILED_SUFFIX.
 */
struct npuq_ioc_batch {
	__u64 mbufs; /* the address of an array of struct npuq_ioc_mbuf */
	__u32 count;
	__u32 stride; /* the size of an element */
	__u32 queue; /* ignored where the handles say it all */
	__u32 flags;
};

/* Optional. The deadline is for this member's later leases of the queue. */
struct npuq_ioc_lease_configure {
	__u32 queue;
	__u32 max_deliveries; /* for all workers, up to 255; 0 leaves it, at first 3 */
	__u64 deadline_ns; /* a lease that lasts this long makes a record; 0 for never */
};

/* Ends a lease with an error. A caller is told, and any other message goes to the failed queue. */
struct npuq_ioc_lease_fail {
	__u64 handle;
	char text[256]; /* the last byte counts as NUL */
};

/* What a member can wait for. */
#define NPUQ_EVENT_MEMORY 0U /* an mbuf was freed since the watch was last read */
#define NPUQ_EVENT_RECORDS 1U /* a record waits to be read */
#define NPUQ_EVENT_READABLE(queue) (2U + 2U * (queue))
#define NPUQ_EVENT_WRITABLE(queue) (3U + 2U * (queue))

#define NPUQ_WATCH_HANGUP (1U << 0) /* also POLLHUP once the other side has come and gone */
/* For code that runs the queues on the mapping: POLLIN means a wake-up since the last read. */
#define NPUQ_WATCH_WAKES (1U << 1)

/*
 * The result is a new close-on-exec file that polls POLLIN while the event holds. Reading its
 * 8 bytes never waits, and matters only to NPUQ_EVENT_MEMORY and NPUQ_WATCH_WAKES.
 */
struct npuq_ioc_watch {
	__u32 event;
	__u32 flags; /* NPUQ_WATCH_* */
};

/* Wakes the watches of an event, for code that runs the queues on the mapping. */
struct npuq_ioc_wake {
	__u32 event;
	__u32 pad;
};

enum npuq_ioc_source {
	/* Named as missing. */
	NPUQ_SOURCE_NONE,
	/* Part of an mbuf, which the trigger copies. */
	NPUQ_SOURCE_MBUF,
	/* The caller's memory at address offset, which the trigger copies. */
	NPUQ_SOURCE_ADDRESS,
	/* Part of an mbuf that nobody will write again, which the trigger only pins. */
	NPUQ_SOURCE_SNAPSHOT,
};

struct npuq_ioc_tensor {
	__u64 handle;
	__u64 offset;
	__u64 size;
	__u32 role; /* enum npuq_role */
	__u32 source; /* enum npuq_ioc_source */
	struct npuq_record_desc device;
	struct npuq_record_desc original;
};

/* op_serial is a whole model, and stream, task and op_name tell of an operator inside it. */
#define NPUQ_TRIGGER_IN_MODEL (1U << 0)
/* The cause is an exception. A last tensor that is a workspace of type STRING is the whole note. */
#define NPUQ_TRIGGER_EXCEPTION (1U << 1)
/* The cause is a fault that the device's runtime reported, at stream and task. Not with EXCEPTION. */
#define NPUQ_TRIGGER_DEVICE (1U << 2)
/* With IN_MODEL: other work in the model's stream may have written over the model's tensors. */
#define NPUQ_TRIGGER_QUEUED (1U << 3)

/*
 * With a member, records each operator that it has open, and only error_code counts besides.
 * Without, makes one record of the caller's, in which all the data of a chain's first mbuf stands
 * for the whole chain. The result is the number of records.
 * -ESRCH: no such member. -ENOSPC: no room for a record, which is counted.
 */
struct npuq_ioc_trigger {
	__u32 member;
	__u32 error_code;
	__u32 device;
	__u32 stream;
	__u32 task;
	__u32 run; /* a run of the caller's, counted from 1, or 0 */
	__u64 op_serial; /* an operator of that run, or 0 */
	__u64 tensors; /* the address of an array of struct npuq_ioc_tensor */
	__u32 tensor_count;
	__u32 tensor_stride;
	char op_name[NPUQ_OP_NAME_SIZE];
	char op_type[NPUQ_OP_TYPE_SIZE];
	__u32 flags; /* NPUQ_TRIGGER_* */
	__u32 op_tensor_count; /* with IN_MODEL: how many, at the end, are the operator's */
	__u64 model; /* the handle of a registered model, for when the run has none; or 0 */
	char note[NPUQ_NOTE_SIZE];
};

#define NPUQ_READ_RETRY (1U << 0) /* first bring back all that this member has deferred */

/* Claims the oldest unclaimed record, until RECORD_ACK or this member's end. -ENODATA: none. */
struct npuq_ioc_record_read {
	__u64 record; /* the address of a struct npuq_record */
	__u32 size;
	__u32 flags; /* NPUQ_READ_* */
};

#define NPUQ_ACK_KEEP (1U << 0) /* only give up the claim */
#define NPUQ_ACK_DEFER (1U << 1) /* the same, and hide it from this member's reads and watches */

/* Forgets a record and unpins its tensors. -ENOENT: this member has no such claim. */
struct npuq_ioc_record_ack {
	__u64 id;
	__u32 flags; /* NPUQ_ACK_* */
	__u32 pad;
};

#define NPUQ_STREAM_UNREGISTER (1U << 0)

/*
 * Asks for drivers' reports on a stream that belongs to the calling user.
 * -EBUSY: that user has given it to another member. -EDQUOT: the group has 65536.
 */
struct npuq_ioc_stream {
	__u32 device;
	__u32 stream;
	__u32 flags; /* NPUQ_STREAM_* */
	__u32 pad;
};

#define NPUQ_IOCTL_TYPE 0xbe

#define NPUQ_IOCTL_VERSION _IOR(NPUQ_IOCTL_TYPE, 0x00, struct npuq_ioc_version)
#define NPUQ_IOCTL_GROUP_OPEN _IOWR(NPUQ_IOCTL_TYPE, 0x01, struct npuq_ioc_group_open)
#define NPUQ_IOCTL_GROUP_REMOVE _IOW(NPUQ_IOCTL_TYPE, 0x02, struct npuq_ioc_group_remove)
#define NPUQ_IOCTL_GROUP_STATUS _IOR(NPUQ_IOCTL_TYPE, 0x03, struct npuq_ioc_group_status)
#define NPUQ_IOCTL_QUEUE_OPEN _IOWR(NPUQ_IOCTL_TYPE, 0x04, struct npuq_ioc_queue_open)
#define NPUQ_IOCTL_QUEUE_CLOSE _IOW(NPUQ_IOCTL_TYPE, 0x05, struct npuq_ioc_queue_close)
#define NPUQ_IOCTL_MBUF_ALLOC _IOW(NPUQ_IOCTL_TYPE, 0x06, struct npuq_ioc_batch)
#define NPUQ_IOCTL_MBUF_FREE _IOW(NPUQ_IOCTL_TYPE, 0x07, struct npuq_ioc_batch)
#define NPUQ_IOCTL_MBUF_INFO _IOW(NPUQ_IOCTL_TYPE, 0x08, struct npuq_ioc_batch)
#define NPUQ_IOCTL_ENQUEUE _IOW(NPUQ_IOCTL_TYPE, 0x09, struct npuq_ioc_batch)
#define NPUQ_IOCTL_DEQUEUE _IOW(NPUQ_IOCTL_TYPE, 0x0a, struct npuq_ioc_batch)
#define NPUQ_IOCTL_WATCH _IOW(NPUQ_IOCTL_TYPE, 0x0b, struct npuq_ioc_watch)
#define NPUQ_IOCTL_WAKE _IOW(NPUQ_IOCTL_TYPE, 0x0c, struct npuq_ioc_wake)
#define NPUQ_IOCTL_TRIGGER _IOW(NPUQ_IOCTL_TYPE, 0x0d, struct npuq_ioc_trigger)
#define NPUQ_IOCTL_RECORD_READ _IOW(NPUQ_IOCTL_TYPE, 0x0e, struct npuq_ioc_record_read)
#define NPUQ_IOCTL_RECORD_ACK _IOW(NPUQ_IOCTL_TYPE, 0x0f, struct npuq_ioc_record_ack)
#define NPUQ_IOCTL_STREAM _IOW(NPUQ_IOCTL_TYPE, 0x10, struct npuq_ioc_stream)
/* Ends the membership now, as the file's last close would, whoever else still holds the file. */
#define NPUQ_IOCTL_GROUP_LEAVE _IO(NPUQ_IOCTL_TYPE, 0x11)
#define NPUQ_IOCTL_GROUP_NEXT _IOWR(NPUQ_IOCTL_TYPE, 0x12, struct npuq_ioc_group_next)
#define NPUQ_IOCTL_QUEUE_STATS _IOWR(NPUQ_IOCTL_TYPE, 0x13, struct npuq_ioc_queue_stats)
#define NPUQ_IOCTL_QUEUE_REMOVE _IOW(NPUQ_IOCTL_TYPE, 0x14, struct npuq_ioc_queue_remove)
#define NPUQ_IOCTL_LEASE _IOW(NPUQ_IOCTL_TYPE, 0x15, struct npuq_ioc_batch)
#define NPUQ_IOCTL_LEASE_FINISH _IOW(NPUQ_IOCTL_TYPE, 0x16, struct npuq_ioc_batch)
#define NPUQ_IOCTL_LEASE_GIVE_BACK _IOW(NPUQ_IOCTL_TYPE, 0x17, struct npuq_ioc_batch)
#define NPUQ_IOCTL_LEASE_FAIL _IOW(NPUQ_IOCTL_TYPE, 0x18, struct npuq_ioc_lease_fail)
#define NPUQ_IOCTL_LEASE_CONFIGURE _IOW(NPUQ_IOCTL_TYPE, 0x19, struct npuq_ioc_lease_configure)

#endif
