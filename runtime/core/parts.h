/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The tensors that were given, followed by the later mbufs of each chain that was given whole. */
#ifndef NPUQ_CORE_PARTS_H
#define NPUQ_CORE_PARTS_H

#include "view.h"

struct npuq_part {
	/* Its index; 0 unless the tensor is all of an mbuf's data. */
	__u32 mbuf;
	__u32 role;
	struct npuq_record_chain chain;
};

struct npuq_parts {
	__u32 given;
	__u32 count;
	struct npuq_part list[NPUQ_MAX_TENSORS];
};

/* Lists the next of up to NPUQ_MAX_TENSORS given tensors. @parts starts as zeros. */
void npuq_parts_give(struct npuq_shm *shm, struct npuq_parts *parts,
		     const struct npuq_shm_operand *operand);
/* Adds @mbuf as @part of the given tensor @first, unless it is listed, or notes that it did not fit. */
void npuq_parts_add(struct npuq_parts *parts, __u32 first, __u32 part, __u32 mbuf);
/* Does so for each chain that is still linked. */
void npuq_parts_follow_chains(struct npuq_shm *shm, struct npuq_parts *parts);

#endif
