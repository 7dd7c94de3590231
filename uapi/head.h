/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/* The 256 bytes that travel with each mbuf, in native byte order. */
#ifndef NPUQ_UAPI_HEAD_H
#define NPUQ_UAPI_HEAD_H

#include <linux/types.h>

#include "tensor.h"

#define NPUQ_USER_DATA_SIZE 64
#define NPUQ_HEAD_MAX_RANK 8

/* flow_flags */
#define NPUQ_FLOW_EOS (1U << 0) /* the sequence ends here */
#define NPUQ_FLOW_SEG (1U << 1) /* the sequence has a discontinuity here */

/* data_flags */
#define NPUQ_DATA_NULL (1U << 0)
#define NPUQ_DATA_CUSTOM_ID (1U << 1)

/*
 * CANN's layout. The tensor description, deals, call and failure are npuq's own and lie in the
 * bytes that CANN leaves unused, which is why the dimensions come in two halves.
 */
struct npuq_head {
	__u8 user_data[NPUQ_USER_DATA_SIZE];
	__u8 more_user_data[32];
	__s64 low_dims[NPUQ_HEAD_MAX_RANK / 2];
	__u8 end_of_sequence; /* 0x5a to CANN; npuq only carries it */
	__u8 has_tensor;
	__u8 rank;
	__u8 dtype; /* enum npuq_dtype */
	__u32 format; /* enum npuq_format, or a whole format word */
	__s64 high_dims[NPUQ_HEAD_MAX_RANK / 2];
	__u64 deals[2]; /* what hash routes tell merges, the latest first */
	__u64 call; /* where a request's outcome goes, in this group; or 0 */

	__u64 transaction_id;
	__u16 version;
	__u16 message_type;
	__s32 return_code;
	__u64 start_time;
	__u64 end_time;
	__u32 flow_flags;
	__u8 data_flags;
	__u8 reserved1[3];
	__s32 worker_id;
	__s32 step_id;
	__u32 call_number;
	__u32 failure; /* why it was set aside, in this group; or 0 */
	__u32 data_label;
	__u32 route_label;
};

#endif
