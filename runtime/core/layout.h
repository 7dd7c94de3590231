/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A group's memory. Documentation/protocol.md explains why it survives a kill.
 *
 * Any change here needs a new NPUQ_LAYOUT_VERSION. Index 0 of the mbuf, block and member tables
 * stands for none.
 */
#ifndef NPUQ_CORE_LAYOUT_H
#define NPUQ_CORE_LAYOUT_H

#include "../../uapi/ioctl.h"
#include "port.h"

#define NPUQ_LAYOUT_MAGIC 0x7175706eU
#define NPUQ_LAYOUT_VERSION 14

#define NPUQ_LINE 64
#define __npuq_own_line __aligned(NPUQ_LINE)
/* Processors fetch lines in pairs, so what different members write lies this far apart. */
#define __npuq_apart __aligned(2 * NPUQ_LINE)

#define NPUQ_MAX_MEMBERS 320
/* The slots from here on are only for those who open with NPUQ_OPEN_OBSERVER. */
#define NPUQ_FIRST_OBSERVER 256
#define NPUQ_MAX_QUEUES 4096
#define NPUQ_MAX_RUNS 256
#define NPUQ_MAX_OPEN_OPS 1024
#define NPUQ_MAX_CHAIN 128

#define NPUQ_INDEX_BITS 24
#define NPUQ_INDEX_MASK ((1U << NPUQ_INDEX_BITS) - 1)

/*
 * Who has an mbuf. Its state word holds a kind (4 bits), "who" (12) and a detail (48), and every
 * change of hands is one write to that word.
 */
enum npuq_kind {
	NPUQ_UNUSED, /* the allocator's, under the lock; it has no block */
	NPUQ_CACHED, /* anyone's to take, with its block. Who: the size class */
	NPUQ_RELEASED, /* garbage that waits for the lock, or for those who keep its data */
	NPUQ_QUEUED, /* who: the queue. Detail: the position */
	NPUQ_CHAINED, /* detail: the previous mbuf and the serial */
	NPUQ_RETURNED, /* its worker has gone. Detail: as when it was leased */
	NPUQ_REPLY, /* detail: the ticket that has it, and the serial */
	/* For the rest, who is a member's slot and the detail ends in the serial. */
	NPUQ_HELD,
	NPUQ_LEASED, /* see lease.h */
	NPUQ_TICKET, /* a call's; see call.h. Above the serial: its reply, or 0 */
	NPUQ_FAILED_TICKET, /* above the serial: the failure */
	NPUQ_PARKED, /* freed, but an open operator still has it */
	NPUQ_BUFFER, /* a bare buffer */
	NPUQ_PRIVATE, /* a run's operators, or a model */
};

struct npuq_shm_mbuf {
	__u64 state;
	__u64 size;
	__u64 length;
	__u64 transaction_id; /* moves into the head once that is valid */
	__u64 enqueue_time; /* only in queues that drop by age */
	__u32 block;
	__u32 serial; /* tells this tenure from earlier ones */
	__u32 next; /* in its chain, or among the unused */
	__u16 sender; /* the slot of the member that last tried to enqueue it */
	__u8 size_class; /* 0 if it cannot be cached */
	__u8 has_head; /* until then the head counts as zeros */
	__u8 in_op; /* enum npuq_op_use */
	__u8 shared; /* its block may have other users */
	__u32 units_before; /* while queued: the queue's units_in just before */
} __npuq_own_line;

struct npuq_timing {
	__u64 session; /* 0 if tracing was off */
	__u64 begin;
};

/* What goes with an mbuf while it is leased or returned. */
struct npuq_shm_lease {
	__u64 position; /* that it had in its queue */
	union {
		__u64 result; /* while it is finishing: the result's handle */
		__u64 failed_state; /* while it is being set aside: what to go back to */
	};
	__u64 timed; /* one more than the serial, once the next three are this lease's */
	__u64 due;
	__u16 overdue;
	__u16 recorded;
	__u32 failure;
	struct npuq_timing traced;
	__u64 holder; /* which of its member's handles has it, above the serial */
} __npuq_own_line;

/* The data of a ticket. */
struct npuq_shm_call {
	__u64 number; /* grows with each of the queue's calls */
	__u64 size; /* that it has asked room for */
	__u64 awake_until; /* after that its caller counts as stopped; all ones once it is sent */
	__u64 blocked_thread; /* tells who waits for nothing else; or 0 */
	struct npuq_timing traced;
	__u32 queue;
	__u32 lane; /* of the event that the caller waits for */
	__u32 admitted;
};

enum npuq_op_use {
	NPUQ_OP_UNUSED,
	NPUQ_OP_MAY_USE,
	NPUQ_OP_CAPTURED,
};

enum npuq_heap_id {
	NPUQ_HEAP_DATA,
	NPUQ_HEAP_SYSTEM, /* rings and runs, which would fragment the data */
	NPUQ_HEAP_EVIDENCE, /* snapshots, which must fit when the data is full */
	NPUQ_HEAPS,
};

/* A used part of a heap. Offset, size and next are the truth; the rest can be worked out again. */
struct npuq_shm_block {
	__u64 offset;
	__u64 size;
	__u32 next; /* by address, or among the unused */
	__u32 prev;
	__u32 bin_next;
	__u32 bin_prev;
	__u32 users;
	__u8 heap;
	__u8 bin; /* 0, or the bit length of the gap that follows */
	__u8 aliased; /* more than one mbuf has had it */
	__u8 recorded; /* a pending record has it */
};

#define NPUQ_BINS 65
#define NPUQ_SIZE_CLASSES 113
#define NPUQ_DEPOT_BATCHES 32
#define NPUQ_BATCH 128

/*
 * Batches of mbufs that were cached when they were listed. They are hints, and may be lost. A short
 * one ends in 0.
 */
struct npuq_shm_depot {
	__u64 filled __npuq_apart;
	__u32 batches[NPUQ_DEPOT_BATCHES][NPUQ_BATCH] __npuq_apart;
};

/* Someone may be asleep while the two differ. */
struct npuq_shm_wait {
	__u64 armed;
	__u64 woken;
};

struct npuq_shm_members {
	__u64 bits[NPUQ_MAX_MEMBERS / 64];
};

enum npuq_side {
	NPUQ_CONSUMERS,
	NPUQ_PRODUCERS,
	NPUQ_SIDES,
};

/* Zeros at first. They mean nothing to the core, so what they hold can change without a reload. */
struct npuq_shm_notes {
	__u64 words[32];
};

/* A count that moves with a side's position, but only for the exclusive member that starts it. */
struct npuq_shm_checkpoint {
	__u64 running;
	__u64 base; /* while it runs: the position, less the count */
	__u64 count; /* otherwise */
};

struct npuq_shm_side {
	__u64 last_to_leave; /* its pid, above a bit that says whether it died */
	struct npuq_shm_members members;
	__u64 exclusive; /* the slot of the only member allowed, or 0 */
	__u64 departures;
	__u64 deaths;
	struct npuq_shm_checkpoint checkpoint;
	struct npuq_shm_notes channel; /* see runtime/channel/notes.h */
};

/* The exclusive writer's position, valid once the queue has accepted this many messages. */
struct npuq_shm_mark {
	__u64 accepted;
	__u64 position;
};

/* How far the exclusive reader has got in passing copies of a message on to other queues. */
struct npuq_shm_relay {
	__u64 progress;
	__u64 copy; /* the handle of the mbuf that it is enqueuing, or 0 */
	__u64 next_progress; /* holds from the moment a queue accepts that mbuf */
};

/* A member of the library's may also open queues through its file. Neither closes the other's. */
enum npuq_opener {
	NPUQ_BY_LIBRARY,
	NPUQ_BY_DEVICE,
	NPUQ_OPENERS,
};

struct npuq_shm_queue {
	__u64 live;
	__u64 ring; /* the offset of its slots, each a lap (40 bits) and an mbuf */
	__u64 max_age_ns;
	__u32 block;
	__u32 annex; /* a block for notes that only some queues need, or 0 */
	__u32 depth;
	__u32 policy;
	__u32 has_given_depth; /* and not just the default */
	__u32 max_deliveries; /* 0 for the default */
	__u64 has_leases; /* has ever had one */
	struct npuq_shm_wait waits[NPUQ_SIDES];

	/* Tail, limit, head and scanned are hints: they may lag, and never lead. */
	__u64 tail __npuq_apart;
	__u64 limit; /* positions below it have room */
	__u64 units_in; /* of memory, in all the messages so far that were no trifles */
	__u64 units_limit; /* the share is looked at again once units_in gets here, */
	__u64 used_at_grant; /* or the header's data_used is above this */
	__u64 last_id;
	__u64 found_full;
	__u64 overwritten;
	struct npuq_shm_mark marks[2];
	__u64 calls; /* the last one's number */
	__u64 calls_done; /* a hint; see runtime/queue/call.c */

	__u64 head __npuq_apart;
	__u64 scanned; /* positions below it have been filled */
	__u64 ends; /* of streams: their count, above one more than the last one's position */
	__u64 returns; /* grows whenever a message may have been returned */
	__u64 returns_searched; /* what that was when a search found none */
	__u64 end_awaited; /* a worker waits for the others to finish a stream */
	__u64 cursor; /* how far the exclusive reader has read ahead */
	__u64 awaited; /* one more than the position at which it last found nothing */
	__u64 found_empty;
	__u64 aged_out;
	__u64 redelivered;
	__u64 failed;
	struct npuq_shm_relay relay;
	__u64 end_to_pass; /* the count of ends, when a worker that tracks them last took one */
	__u64 end_passer; /* the slot of the member that is using the next, or 0 */
	struct npuq_shm_relay end_relay; /* its progress is the count of ends that were passed on */
	struct npuq_shm_notes route; /* see runtime/route/notes.h */

	struct npuq_shm_members users[NPUQ_OPENERS] __npuq_apart;
	struct npuq_shm_side sides[NPUQ_SIDES];
	char name[NPUQ_QUEUE_NAME_SIZE];
};

enum npuq_life {
	NPUQ_VACANT,
	NPUQ_ALIVE,
	NPUQ_DEAD, /* and not yet cleaned up after */
};

#define NPUQ_SHOWN_WAITS 16

/* Only status acts on it; see runtime/queue/shown.h. */
struct npuq_shm_shown_wait {
	__u64 until; /* 0 if unused, all ones during a call, and after that the time when it lapses */
	__u64 since;
	__u64 progress; /* the member's, when the last call returned */
	__u64 armed; /* if the program polls: the event's count then. It lasts until that is woken */
	__u32 event;
};

struct npuq_shm_member {
	__u64 status; /* enum npuq_life, above the 32-bit id: a generation and the slot */
	__u32 pid;
	char comm[NPUQ_COMM_SIZE];
	char name[NPUQ_MEMBER_NAME_SIZE];
	__u64 death_time; /* by the coarse clock; 0 unless the module saw it die */
	/* The lock_count of the last holder that kept it from the lock, and when that first did. */
	__u64 refused_by;
	__u64 refused_at;
	__u64 lease_deadline_ns; /* the shortest that it has set, or 0 */
	__u32 supervisor; /* a member's id, or 0 */
	__u32 exiting; /* its process has said that it will end without leaving */
	struct npuq_shm_shown_wait waits[NPUQ_SHOWN_WAITS];
};

enum npuq_span_kind {
	NPUQ_SPAN_OPERATOR,
	NPUQ_SPAN_ENQUEUE,
	NPUQ_SPAN_DEQUEUE,
	NPUQ_SPAN_PEEK,
	NPUQ_SPAN_READ_AHEAD,
	NPUQ_SPAN_CHANNEL_ALLOCATE,
	NPUQ_SPAN_CHANNEL_TRANSFER,
	NPUQ_SPAN_CHANNEL_ENQUEUE,
	NPUQ_SPAN_CALL,
	NPUQ_SPAN_WAITING,
	NPUQ_SPAN_WORK,
	/* Only the tracer makes these two. */
	NPUQ_SPAN_TRIGGER,
	NPUQ_SPAN_LOSS,
	NPUQ_SPAN_KINDS,
	/* No span: it says what its label stands for, in text that fills the places after it. */
	NPUQ_SPAN_LABEL = 0xff,
};

struct npuq_shm_span {
	union {
		struct {
			__u64 begin; /* by the session's clock */
			__u64 end;
		};
		__u32 text_lengths[3];
	};
	__u64 transaction_id;
	__u64 bytes;
	__u64 position; /* of a message, from 1; an operator's step */
	__u64 stream; /* an operator's; for a channel, what both ends call it */
	__u32 task;
	__u32 label; /* 0 for none */
	__u32 thread; /* the tracer fills it in */
	__s16 outcome; /* 0 or a negative errno */
	__u8 kind; /* enum npuq_span_kind */
};

#define NPUQ_CHUNK_SPANS 63

/* One thread's spans on their way to the tracer. runtime/queue/span.h has the protocol. */
struct npuq_shm_chunk {
	__u64 lease;
	__u64 session;
	__u32 pid;
	__u32 tid;
	char member_name[NPUQ_MEMBER_NAME_SIZE];
	struct npuq_shm_span spans[NPUQ_CHUNK_SPANS] __npuq_own_line;
};

#define NPUQ_FIRINGS 64
#define NPUQ_FIRING_NAME_SIZE 128

/* A trigger, as the tracer hears of it. */
struct npuq_shm_firing {
	__u64 number; /* counts from 1; 0 while the rest is being written */
	__u64 wall_time;
	__u32 cause;
	__u32 error_code;
	__u32 member;
	__u32 pid;
	char member_name[NPUQ_MEMBER_NAME_SIZE];
	__u64 has_op;
	struct npuq_shm_span op; /* see npuq_tracing_describe() */
	char op_name[NPUQ_FIRING_NAME_SIZE]; /* if the trigger brought one */
};

struct npuq_shm_tracing {
	__u64 session; /* 0 while tracing is off */
	__u64 tracer; /* a member's id, or 0 */

	__u64 last_session __npuq_apart;
	__u64 last_label;
	__u64 next_chunk; /* a hint */
	__u64 lost;
	__u64 last_firing; /* under the lock */
	struct npuq_shm_firing firings[NPUQ_FIRINGS];
};

enum npuq_place {
	NPUQ_IN_MBUF,
	NPUQ_IN_PROCESS,
	NPUQ_ON_DEVICE,
};

struct npuq_shm_operand {
	__u64 handle;
	__u64 offset; /* in the mbuf, or else an address */
	__u64 size;
	__u16 role; /* enum npuq_role */
	__u16 place; /* enum npuq_place */
	union {
		struct npuq_record_chain chain;
		__u32 chain_word; /* to load and store it whole */
	};
};

/* An operand's description, in half the room of a record's. */
struct npuq_shm_desc {
	__u16 dtype;
	__u16 rank;
	__u32 format;
	__u32 dims[NPUQ_HEAD_MAX_RANK];
};

#define NPUQ_UNDECLARED_NAME_SIZE 256

/* An operator, open or recent. */
struct npuq_shm_op {
	__u64 serial; /* counts from 1 in its run; 0 while the slot is being written */
	__u64 overdue; /* equals serial once its deadline has fired */
	__u64 begin_time;
	__u64 step;
	__u64 transaction_id;
	__u32 stream;
	__u32 task;
	__u32 op_index;
	__u32 operand_count;
	__u64 traced; /* while it is open, the tracing session in which it began, or 0 */
	__u64 traced_begin;
	__u32 traced_label;
	__u32 overflow_status;
	__u64 overflowed; /* equals serial once the device has flagged it */
	__u64 in_model; /* the serial of the whole model whose records stand for it, or 0 */
	__u64 described; /* bit N is set if descs[N] is operand N's */
	__u64 synchronous; /* unless 0, no other operator touches its tensors while it is open */
	struct npuq_shm_operand operands[NPUQ_MAX_TENSORS] __npuq_own_line;
	struct npuq_shm_desc descs[NPUQ_MAX_TENSORS];
	/* Only for NPUQ_OP_UNDECLARED. */
	char name[NPUQ_UNDECLARED_NAME_SIZE];
	char type[NPUQ_OP_TYPE_SIZE];
};

/*
 * A registered model's mbuf ends with these, the last operator's first and the model's own last,
 * since the module reads no .dbg. Offsets count from the start of the mbuf.
 */
struct npuq_shm_op_names {
	__u32 name;
	__u32 name_length;
	__u32 type;
	__u32 type_length;
};

struct npuq_shm_run_area {
	__u64 open[NPUQ_MAX_OPEN_OPS / 64];
	__u64 disk_waits; /* threads that wait for the dump disk; meanwhile no deadline fires */
	struct npuq_shm_op ops[];
};

struct npuq_shm_run {
	__u64 owner; /* a member's id, or 0 */
	__u64 area; /* the offset of its struct npuq_shm_run_area; 0 until the rest is valid */
	__u64 model; /* a handle, or 0 */
	__u64 session;
	__u64 deadline_ns;
	__u32 op_count;
	__u32 device;
	__u32 model_id;
	__u32 exception_level;
};

#define NPUQ_FAILURE_NOTES 512
/* A prime, since members' ids differ by multiples of the number of slots. */
#define NPUQ_EXITS 1021

struct npuq_shm_failure {
	__u64 failure; /* see failure.h; 0 while the rest is being written */
	__u32 deliveries;
	__u32 member;
	__u32 pid;
	__u32 supervisor;
	char op_name[NPUQ_FAILURE_OP_NAME_SIZE];
	char op_type[NPUQ_FAILURE_OP_TYPE_SIZE];
	char text[256];
};

struct npuq_shm_failures {
	__u64 waiting; /* grows whenever a failed message may be waiting to be set aside */
	__u64 placed; /* what that was when none was left */

	__u64 count __npuq_apart;
	__u64 exits[NPUQ_EXITS]; /* a member's id, above how its process ended */
	struct npuq_shm_failure notes[NPUQ_FAILURE_NOTES];
};

/* Callers share this many events. */
#define NPUQ_REPLY_LANES 32

struct npuq_shm_reply_lane {
	struct npuq_shm_wait wait __npuq_apart;
};

/* All that the layout depends on. */
struct npuq_shm_geometry {
	__u32 magic;
	__u32 version;
	__u64 size;
	__u32 max_mbufs;
	__u32 page_size;
};

/* The tables and heaps follow, where npuq_shm_map() puts them. */
struct npuq_shm_header {
	struct npuq_shm_geometry geometry;
	struct npuq_shm_wait waits[2]; /* by event */
	__u64 run_top; /* each top is one more than the highest index ever used */
	__u32 queue_top;
	/* The live dump settings: a count of changes, above the block that holds them. */
	__u64 settings __npuq_apart;
	/* The group has lost its name. Every enqueue reads this, on a line that is seldom written. */
	__u32 removed;

	struct npuq_shm_tracing tracing;

	__u64 lock __npuq_apart; /* its holder's id */
	__u64 lock_count; /* how often it has been taken */
	__u64 reports_waiting; /* see npuq_shm_dissolve(); only the module writes it */
	__u64 growth; /* in bytes of data blocks, since cached mbufs were last taken back */
	__u64 data_used; /* by the data heap's blocks, cached ones included */
	__u64 data_recorded; /* by those of them that records have */
	__u64 largest_block; /* that the data heap has had */
	__u32 mbuf_top;
	__u32 block_top;
	__u32 unused_mbufs;
	__u32 unused_blocks;
	__u32 mbufs_taken;
	__u32 bins[NPUQ_HEAPS][NPUQ_BINS];

	__u64 members_died __npuq_apart;
	__u64 mbufs_lost;
	struct npuq_shm_member members[NPUQ_MAX_MEMBERS];
	struct npuq_shm_run runs[NPUQ_MAX_RUNS] __npuq_apart;
	struct npuq_shm_depot depots[NPUQ_SIZE_CLASSES];
	__u64 clients; /* so far */
	struct npuq_shm_reply_lane reply_lanes[NPUQ_REPLY_LANES];
	struct npuq_shm_failures failures __npuq_apart;
};

#define NPUQ_MODEL_PIN NPUQ_MAX_TENSORS
#define NPUQ_PINS (NPUQ_MODEL_PIN + 1)

struct npuq_shm_record {
	__u64 status; /* 0 if unused; else the record's id, above the slot that has claimed it */
	struct npuq_shm_members deferred_by;
	__u32 tensors_pinned; /* for status, which may look while the record is rewritten */
	__u32 pins[NPUQ_PINS]; /* the block of each tensor and of the model, or 0 */
	struct npuq_record record;
};

/* In kernel memory with the module, else in the group. */
struct npuq_shm_records {
	__u64 last_id;
	__u64 dropped;
	struct npuq_shm_record slots[NPUQ_MAX_RECORDS];
};

#endif
