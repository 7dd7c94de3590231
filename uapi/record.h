/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/* What a trigger leaves behind. */
#ifndef NPUQ_UAPI_RECORD_H
#define NPUQ_UAPI_RECORD_H

#include <linux/types.h>

#include "head.h"

#define NPUQ_MAX_RECORDS 64 /* pending in one group */
#define NPUQ_MAX_TENSORS 64 /* of one operator */
#define NPUQ_MAX_RECENT 16
#define NPUQ_OP_NAME_SIZE 1024
#define NPUQ_OP_TYPE_SIZE 128
#define NPUQ_NOTE_SIZE 512
#define NPUQ_DRIVER_DATA_SIZE 256
#define NPUQ_COMM_SIZE 16
#define NPUQ_MEMBER_NAME_SIZE 64

/* Values of op_index that are not a position in the model's .dbg. */
#define NPUQ_OP_BY_ID 0xffffffffU /* whichever operator is bound to the stream and task */
#define NPUQ_OP_WHOLE_MODEL 0xfffffffeU
#define NPUQ_OP_NONE 0xfffffffdU
#define NPUQ_OP_UNDECLARED 0xfffffffcU /* it was given a name and a type as it began */

enum npuq_cause {
	NPUQ_CAUSE_REQUEST = 1,
	NPUQ_CAUSE_DRIVER,
	NPUQ_CAUSE_DEATH,
	NPUQ_CAUSE_DEADLINE,
	NPUQ_CAUSE_EXCEPTION,
	NPUQ_CAUSE_DEVICE,
};

enum npuq_role {
	NPUQ_INPUT,
	NPUQ_OUTPUT,
	NPUQ_WORKSPACE,
	/* Only in dump files, where it comes before the workspaces. No operand is one. */
	NPUQ_L1_BUFFER,
};

enum npuq_evidence {
	/* The bytes were out of reach. */
	NPUQ_EVIDENCE_MISSING,
	/* The bytes are those of the moment of the trigger. */
	NPUQ_EVIDENCE_EXACT,
	/* A live member could still write them. */
	NPUQ_EVIDENCE_MAY_HAVE_CHANGED,
};

/* Bytes of the group's mapping, which a record keeps from being reused. */
struct npuq_extent {
	__u64 offset;
	__u64 size;
};

struct npuq_record_desc {
	__u32 known; /* 0: the other fields are 0 too */
	__u32 dtype; /* graph numbering */
	__u32 format;
	__u32 rank;
	__s64 dims[NPUQ_HEAD_MAX_RANK];
};

struct npuq_record_tensor {
	struct npuq_extent bytes; /* only the size, if they are missing */
	__u32 role; /* enum npuq_role */
	__u32 evidence; /* enum npuq_evidence */
	struct npuq_record_desc device; /* from the trigger or the mbuf; the .dbg may know more */
	struct npuq_record_desc original;
};

/* A chain that is given whole brings its later mbufs, as tensors that follow all the given ones. */
struct npuq_record_chain {
	__u8 part; /* of such a tensor, its place in the chain; 0 for a given one */
	__u8 first; /* and the given tensor that starts its chain */
	__u8 left_out_from; /* of that one: the places for which there was no tensor left, or 0 */
	__u8 left_out_to;
};

/* What a tensor's mbuf was. All zeros if it had none. */
struct npuq_record_mbuf {
	__u64 transaction_id;
	__u8 user_data[NPUQ_USER_DATA_SIZE];
	struct npuq_record_chain chain;
	__u32 pad;
};

struct npuq_record_op {
	__u64 age_ns; /* from its begin to the trigger; see also unseen_ns */
	__u64 step;
	__u64 transaction_id;
	__u32 stream;
	__u32 task;
	__u32 op_index;
	__u32 open; /* 1 if it had begun and not ended */
};

struct npuq_record {
	__u64 id; /* counts from 1 in each group */
	__u64 time_ns; /* CLOCK_REALTIME */
	__u32 cause; /* enum npuq_cause */
	__u32 error_code;
	__u32 member;
	__u32 pid; /* as that process saw it */
	char comm[NPUQ_COMM_SIZE];
	char member_name[NPUQ_MEMBER_NAME_SIZE];
	__u64 session;
	__u32 device;
	__u32 model_id;
	struct npuq_record_op op;
	struct npuq_extent model; /* a struct npuq_shm_model, or empty */
	__u32 tensor_count;
	__u32 recent_count;
	__u32 driver_data_size;
	__u32 exception_level; /* what its process had set: 0, or brief, norm and detail from 1 */
	__u32 op_tensor_count; /* of a whole model: how many of the last given are op_name's */
	__u32 tensors_not_kept; /* missing because earlier records had their share of the group */
	char op_name[NPUQ_OP_NAME_SIZE]; /* empty where op.op_index says it all */
	char op_type[NPUQ_OP_TYPE_SIZE];
	char note[NPUQ_NOTE_SIZE]; /* lines from the trigger, such as why a tensor is missing */
	__u8 driver_data[NPUQ_DRIVER_DATA_SIZE];
	struct npuq_record_op recent[NPUQ_MAX_RECENT]; /* of the same run, newest first */
	struct npuq_record_tensor tensors[NPUQ_MAX_TENSORS];
	struct npuq_record_mbuf mbufs[NPUQ_MAX_TENSORS]; /* one for each tensor */
	__u64 dropped_before; /* records that the group had dropped when this one was made */
	/*
	 * Unless 0, nobody saw the death. It came within this long before time_ns, and ages count
	 * only to the start of that time, when the member began its last operator.
	 */
	__u64 unseen_ns;
};

/* A registered model. Its .dbg follows the bindings. */
struct npuq_shm_model {
	__u64 dbg_size;
	__u64 binding_count;
};

struct npuq_shm_binding {
	__u32 stream;
	__u32 task;
	__u32 op_index;
};

#endif
