/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Filling in a record from a member that may be running meanwhile. */
#ifndef NPUQ_CORE_EVIDENCE_H
#define NPUQ_CORE_EVIDENCE_H

#include "run.h"

/* What a record is about. There may be no run, or a run and no operator. */
struct npuq_subject {
	enum npuq_cause cause;
	__u32 error_code;
	__u32 member;
	const struct npuq_run_view *run;
	struct npuq_shm_op *op;
	/* Of the operator that was in that slot when it was chosen. */
	__u64 serial;
	/* In place of the operator, which may be gone: what npuq_tracing_describe() made of it. */
	const struct npuq_shm_span *traced;
	/* If the trigger brought one; terminated. */
	const char *op_name;
	/* Of a death: the last moment at which the member is known to have lived. */
	__u64 end_time;
	/* As in struct npuq_record. */
	__u64 unseen_ns;
};

void npuq_head_get_desc(const struct npuq_head *head, struct npuq_record_desc *desc);
void npuq_head_set_desc(struct npuq_head *head, const struct npuq_record_desc *desc);
/* Fills in unknown @desc from the mbuf's description, if the bytes given are all its data. */
void npuq_describe_from_mbuf(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, __u64 offset,
			     __u64 size, struct npuq_record_desc *desc);
/* The description that operand @index of @op began with. Leaves @desc alone if it had none. */
void npuq_describe_operand(const struct npuq_shm_op *op, __u32 index,
			   struct npuq_record_desc *desc);
/* Fills in the transaction id and the user data. */
void npuq_identify_mbuf(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf,
			struct npuq_record_mbuf *out);
/* Returns the operator's serial, or 0 if its slot is unused or being rewritten. */
__u64 npuq_describe_op(const struct npuq_run_view *run, const struct npuq_shm_op *op,
		       struct npuq_record_op *out);

/* Under the lock: npuq_draft_record() in a new slot, or null if there is no room. */
struct npuq_shm_record *npuq_start_record(struct npuq_shm *shm, const struct npuq_subject *subject);

/*
 * These three never wait. The blocks that they note stay only for as long as the caller keeps the
 * lock, or reports_waiting set. The first fills in all but the operator.
 */
void npuq_draft_record(struct npuq_shm *shm, const struct npuq_subject *subject,
		       struct npuq_shm_record *slot);
/* Gives the record the registered model with @handle, if that is still there. */
void npuq_pin_model(struct npuq_shm *shm, __u64 handle, struct npuq_shm_record *slot);
/* Names an undeclared operator, or the one open inside a whole model, as no model can. */
void npuq_name_subject(const struct npuq_subject *subject, struct npuq_record *record);
/* Adds the subject's operator and its tensors. False if another operator has taken its slot. */
bool npuq_pin_op(struct npuq_shm *shm, const struct npuq_subject *subject,
		 struct npuq_shm_record *slot);

#endif
