// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "evidence.h"
#include "chain.h"
#include "mbuf.h"
#include "records.h"
#include "tracing.h"

#define HALF_OF_DIMS (NPUQ_HEAD_MAX_RANK / 2)

void npuq_head_get_desc(const struct npuq_head *head, struct npuq_record_desc *desc)
{
	*desc = (struct npuq_record_desc){};
	if (!head->has_tensor)
		return;
	desc->known = true;
	desc->dtype = head->dtype;
	desc->format = head->format;
	desc->rank = npuq_min(READ_ONCE(head->rank), NPUQ_HEAD_MAX_RANK);
	memcpy(desc->dims, head->low_dims, sizeof(head->low_dims));
	memcpy(desc->dims + HALF_OF_DIMS, head->high_dims, sizeof(head->high_dims));
}

void npuq_head_set_desc(struct npuq_head *head, const struct npuq_record_desc *desc)
{
	head->has_tensor = desc->known;
	head->dtype = desc->dtype;
	head->format = desc->format;
	head->rank = desc->rank;
	memcpy(head->low_dims, desc->dims, sizeof(head->low_dims));
	memcpy(head->high_dims, desc->dims + HALF_OF_DIMS, sizeof(head->high_dims));
}

void npuq_describe_from_mbuf(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, __u64 offset,
			     __u64 size, struct npuq_record_desc *desc)
{
	/* Pairs with npuq_shm_head(). */
	if (!desc->known && smp_load_acquire(&mbuf->has_head) && !offset && size == mbuf->length)
		npuq_head_get_desc(&shm->heads[npuq_shm_index(shm, mbuf)], desc);
}

void npuq_describe_operand(const struct npuq_shm_op *op, __u32 index, struct npuq_record_desc *desc)
{
	const struct npuq_shm_desc *given = &op->descs[index];

	if (!(READ_ONCE(op->described) >> index & 1))
		return;
	*desc = (struct npuq_record_desc){ true, READ_ONCE(given->dtype), READ_ONCE(given->format),
					   npuq_min(READ_ONCE(given->rank), NPUQ_HEAD_MAX_RANK) };
	for (__u32 i = 0; i < desc->rank; i++)
		desc->dims[i] = READ_ONCE(given->dims[i]);
}

void npuq_identify_mbuf(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf,
			struct npuq_record_mbuf *out)
{
	out->transaction_id = READ_ONCE(*npuq_shm_transaction_id(shm, mbuf));
	/* Pairs with npuq_shm_head(). */
	if (smp_load_acquire(&mbuf->has_head))
		memcpy(out->user_data, shm->heads[npuq_shm_index(shm, mbuf)].user_data,
		       sizeof(out->user_data));
}

__u64 npuq_describe_op(const struct npuq_run_view *run, const struct npuq_shm_op *op,
		       struct npuq_record_op *out)
{
	__u64 serial = npuq_observe(&op->serial), begin_time = READ_ONCE(op->begin_time);
	struct npuq_record_op seen = {
		.age_ns = npuq_max(run->end_time ?: npuq_now_coarse(), begin_time) - begin_time,
		.step = READ_ONCE(op->step),
		.transaction_id = READ_ONCE(op->transaction_id),
		.stream = READ_ONCE(op->stream),
		.task = READ_ONCE(op->task),
		.op_index = READ_ONCE(op->op_index),
		.open = npuq_op_is_open(run->area, op),
	};

	/* Pairs with the owner, which clears the serial before it writes the slot. */
	smp_rmb();
	if (!serial || READ_ONCE(op->serial) != serial)
		return 0;
	*out = seen;
	return serial;
}

static void describe_recent(const struct npuq_run_view *run, struct npuq_record *record)
{
	__u64 serials[NPUQ_MAX_RECENT + 1];
	__u32 count = 0;

	for (__u32 index = 0; index < run->run.op_count; index++) {
		struct npuq_record_op op;
		__u64 serial = npuq_describe_op(run, &run->area->ops[index], &op);
		__u32 rank = 0;

		while (rank < count && serials[rank] > serial)
			rank++;
		if (!serial || rank == NPUQ_MAX_RECENT)
			continue;
		count = npuq_min(count + 1, NPUQ_MAX_RECENT);
		memmove(serials + rank + 1, serials + rank, (count - rank - 1) * sizeof(*serials));
		memmove(record->recent + rank + 1, record->recent + rank,
			(count - rank - 1) * sizeof(op));
		serials[rank] = serial;
		record->recent[rank] = op;
	}
	record->recent_count = count;
}

/* Whether the tenure that @handle names goes on, so that the data is still that tenure's. */
static bool tenure_lasts(struct npuq_shm_mbuf *mbuf, __u64 handle)
{
	__u64 state = npuq_observe(&mbuf->state);

	if (npuq_state_kind(state) == NPUQ_QUEUED)
		return READ_ONCE(mbuf->serial) == npuq_handle_serial(handle);
	return npuq_state_kind(state) > NPUQ_QUEUED &&
	       npuq_state_serial(state) == npuq_handle_serial(handle);
}

void npuq_pin_model(struct npuq_shm *shm, __u64 handle, struct npuq_shm_record *slot)
{
	struct npuq_shm_mbuf *model = npuq_shm_mbuf(shm, npuq_handle_index(handle));

	if (!handle)
		return;
	npuq_shm_share(model);
	if (tenure_lasts(model, handle))
		slot->record.model = npuq_records_pin(shm, slot, NPUQ_MODEL_PIN, model, 0,
						      READ_ONCE(model->size));
}

static void describe_run(struct npuq_shm *shm, const struct npuq_run_view *run,
			 struct npuq_shm_record *slot)
{
	slot->record.session = run->run.session;
	slot->record.device = run->run.device;
	slot->record.model_id = run->run.model_id;
	slot->record.exception_level = run->run.exception_level;
	describe_recent(run, &slot->record);
	npuq_pin_model(shm, run->run.model, slot);
}

void npuq_draft_record(struct npuq_shm *shm, const struct npuq_subject *subject,
		       struct npuq_shm_record *slot)
{
	struct npuq_shm_member *member = npuq_shm_member(shm, subject->member);

	memset(slot->pins, 0, sizeof(slot->pins));
	memset(&slot->record, 0, sizeof(slot->record));
	slot->record.time_ns = npuq_wall_time();
	slot->record.unseen_ns = subject->unseen_ns;
	slot->record.cause = subject->cause;
	slot->record.error_code = subject->error_code;
	slot->record.member = subject->member;
	slot->record.pid = member->pid;
	slot->record.op.op_index = NPUQ_OP_NONE;
	memcpy(slot->record.comm, member->comm, NPUQ_COMM_SIZE - 1);
	memcpy(slot->record.member_name, member->name, NPUQ_MEMBER_NAME_SIZE - 1);
	if (subject->run)
		describe_run(shm, subject->run, slot);
}

struct npuq_shm_record *npuq_start_record(struct npuq_shm *shm, const struct npuq_subject *subject)
{
	struct npuq_shm_record *slot = npuq_records_reserve(shm);

	npuq_tracing_announce(shm, subject);
	if (slot)
		npuq_draft_record(shm, subject, slot);
	return slot;
}

/* Whether no living member can write @mbuf's data, now that @member is dead. */
static bool died_with(struct npuq_shm *shm, struct npuq_shm_mbuf *mbuf, __u32 member)
{
	__u64 top = npuq_chain_top_state(shm, mbuf);

	return npuq_state_kind(top) >= NPUQ_HELD && npuq_state_who(top) == npuq_member_slot(member);
}

/* Returns false if the operator's slot has been reused, so that the operand is another's. */
static bool pin_operand(struct npuq_shm *shm, const struct npuq_subject *subject, __u32 index,
			struct npuq_shm_record *slot)
{
	struct npuq_record_tensor *tensor = &slot->record.tensors[index];
	struct npuq_shm_operand operand = npuq_operand_load(&subject->op->operands[index]);
	struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, npuq_handle_index(operand.handle));
	struct npuq_record_mbuf identity = { .chain = operand.chain };
	struct npuq_record_desc given = {}, desc;
	struct npuq_extent bytes;
	bool held;

	npuq_describe_operand(subject->op, index, &given);
	desc = given;
	npuq_describe_from_mbuf(shm, mbuf, operand.offset, operand.size, &desc);
	npuq_identify_mbuf(shm, mbuf, &identity);
	npuq_shm_share(mbuf);
	/* An operator that has just ended may still have left its mbufs as they were. */
	held = npuq_op_is_open(subject->run->area, subject->op) ||
	       tenure_lasts(mbuf, operand.handle);
	if (npuq_observe(&subject->op->serial) != subject->serial)
		return false;
	tensor->role = operand.role;
	tensor->bytes.size = operand.size;
	tensor->device = given;
	slot->record.mbufs[index].chain = operand.chain;
	if (operand.place != NPUQ_IN_MBUF || !held)
		return true;
	slot->record.mbufs[index] = identity;
	bytes = npuq_records_pin(shm, slot, index, mbuf, operand.offset, operand.size);
	if (!bytes.offset)
		return true;
	tensor->bytes = bytes;
	tensor->device = desc;
	tensor->evidence = NPUQ_EVIDENCE_MAY_HAVE_CHANGED;
	if (subject->cause == NPUQ_CAUSE_DEATH && died_with(shm, mbuf, subject->member)) {
		mbuf->in_op = NPUQ_OP_CAPTURED;
		if (!npuq_shm_block(shm, mbuf->block)->aliased)
			tensor->evidence = NPUQ_EVIDENCE_EXACT;
	}
	return true;
}

void npuq_name_subject(const struct npuq_subject *subject, struct npuq_record *record)
{
	const struct npuq_shm_op *op = NULL;
	__u64 serial;

	if (record->op.op_index == NPUQ_OP_UNDECLARED)
		op = subject->op;
	else if (record->op.op_index == NPUQ_OP_WHOLE_MODEL)
		op = npuq_run_op_inside(subject->run, subject->op);
	if (!op)
		return;
	serial = npuq_observe(&op->serial);
	record->op.stream = READ_ONCE(op->stream);
	record->op.task = READ_ONCE(op->task);
	npuq_run_name_op(subject->run, op,
			 (struct npuq_op_naming){ record->op_name, sizeof(record->op_name),
						  record->op_type, sizeof(record->op_type) });
	/* Pairs with the owner, which clears the serial before it writes the slot. */
	smp_rmb();
	if (!serial || READ_ONCE(op->serial) != serial)
		record->op_name[0] = record->op_type[0] = '\0';
}

bool npuq_pin_op(struct npuq_shm *shm, const struct npuq_subject *subject,
		 struct npuq_shm_record *slot)
{
	__u32 count = npuq_op_operand_count(subject->op), index = 0;
	struct npuq_record_op op;

	if (!subject->serial || npuq_describe_op(subject->run, subject->op, &op) != subject->serial)
		return false;
	slot->record.op = op;
	npuq_name_subject(subject, &slot->record);
	while (index < count && pin_operand(shm, subject, index, slot))
		index++;
	slot->record.tensor_count = index;
	return true;
}
