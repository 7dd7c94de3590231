// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A program's own trigger, which copies its tensors before it returns. */
#include "capture.h"
#include "chain.h"
#include "evidence.h"
#include "heap.h"
#include "mbuf.h"
#include "parts.h"
#include "records.h"

#define COPY_CHUNK (1U << 20)
#define CAUSE_FLAGS (NPUQ_TRIGGER_EXCEPTION | NPUQ_TRIGGER_DEVICE)

static void copy_bytes(char *to, const char *from, __u64 size)
{
	for (__u64 done = 0; done < size; done += COPY_CHUNK) {
		memmove(to + done, from + done, npuq_min(COPY_CHUNK, size - done));
		cond_resched();
	}
}

static bool is_valid_desc(const struct npuq_record_desc *desc)
{
	return desc->known <= 1 && desc->rank <= NPUQ_HEAD_MAX_RANK;
}

/* Also completes its description, and finds the first transaction id, from its mbuf. */
static int check_tensor(struct npuq_shm *shm, struct npuq_ioc_tensor *tensor, __u64 *transaction_id)
{
	struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, npuq_handle_index(tensor->handle));
	int ret;

	if (tensor->role > NPUQ_WORKSPACE || tensor->source > NPUQ_SOURCE_SNAPSHOT ||
	    !is_valid_desc(&tensor->device) || !is_valid_desc(&tensor->original))
		return -EINVAL;
	if (tensor->source == NPUQ_SOURCE_NONE || tensor->source == NPUQ_SOURCE_ADDRESS)
		return tensor->handle ? -EINVAL : 0;
	/* An open operator keeps even what its program has freed. */
	if (!npuq_handle_index(tensor->handle) || !npuq_runs_use(shm, shm->slot, mbuf)) {
		ret = npuq_shm_resolve(shm, tensor->handle, NPUQ_BORROW, &mbuf);
		if (ret)
			return ret;
	}
	if (tensor->offset > mbuf->size || tensor->size > mbuf->size - tensor->offset)
		return -EMSGSIZE;
	npuq_describe_from_mbuf(shm, mbuf, tensor->offset, tensor->size, &tensor->device);
	*transaction_id = *transaction_id ?: *npuq_shm_transaction_id(shm, mbuf);
	return 0;
}

/* The request's operator, or null. @run receives its run, and has no area if there is none. */
static struct npuq_shm_op *find_op(struct npuq_shm *shm, const struct npuq_ioc_trigger *request,
				   struct npuq_run_view *run)
{
	if (!request->run || request->run > NPUQ_MAX_RUNS ||
	    !npuq_run_load_for(shm, request->run - 1, shm->slot, run)) {
		run->area = NULL;
		return NULL;
	}
	for (__u32 i = 0; request->op_serial && i < run->run.op_count; i++)
		if (READ_ONCE(run->area->ops[i].serial) == request->op_serial)
			return &run->area->ops[i];
	return NULL;
}

/* A chain that was freed inside its operator has lost its links, but the operator has its parts. */
static void recall_freed_chains(struct npuq_shm *shm, const struct npuq_shm_op *op,
				struct npuq_parts *parts)
{
	for (__u32 i = 0; i < npuq_op_operand_count(op); i++) {
		struct npuq_shm_operand operand = npuq_operand_load(&op->operands[i]);
		__u32 first =
			npuq_bound(operand.chain.part ? operand.chain.first : i, NPUQ_MAX_TENSORS);
		__u32 mbuf = parts->list[first].mbuf;

		if (first >= parts->given ||
		    mbuf != npuq_handle_index(READ_ONCE(op->operands[first].handle)) ||
		    npuq_state_kind(npuq_shm_state(npuq_shm_mbuf(shm, mbuf))) != NPUQ_PARKED)
			continue;
		if (operand.chain.part)
			npuq_parts_add(parts, first, operand.chain.part,
				       npuq_handle_index(operand.handle));
		else
			parts->list[first].chain = operand.chain;
	}
}

/* Appends the later parts of chains to the request's @tensors. */
static void add_parts(struct npuq_shm *shm, const struct npuq_ioc_trigger *request,
		      struct npuq_ioc_tensor *tensors, struct npuq_parts *parts)
{
	struct npuq_run_view run;
	struct npuq_shm_op *op = find_op(shm, request, &run);
	__u64 transaction_id = 0;

	for (__u32 i = 0; i < request->tensor_count; i++)
		npuq_parts_give(shm, parts,
				&(struct npuq_shm_operand){ tensors[i].handle, tensors[i].offset,
							    tensors[i].size, tensors[i].role });
	if (op)
		recall_freed_chains(shm, op, parts);
	npuq_parts_follow_chains(shm, parts);
	for (__u32 i = parts->given; i < parts->count; i++) {
		struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, parts->list[i].mbuf);

		tensors[i] = (struct npuq_ioc_tensor){
			.handle = npuq_shm_handle(shm, mbuf),
			.size = READ_ONCE(mbuf->length),
			.role = parts->list[i].role,
			.source = tensors[parts->list[i].chain.first].source,
		};
		if (!check_tensor(shm, &tensors[i], &transaction_id))
			continue;
		tensors[i].handle = 0;
		tensors[i].source = NPUQ_SOURCE_NONE;
	}
}

static void copy_identity(struct npuq_shm *shm, struct npuq_shm_mbuf *to,
			  struct npuq_shm_mbuf *from)
{
	struct npuq_head *head = npuq_shm_head(shm, to);
	struct npuq_record_mbuf identity = {};

	npuq_identify_mbuf(shm, from, &identity);
	head->transaction_id = identity.transaction_id;
	memcpy(head->user_data, identity.user_data, sizeof(head->user_data));
}

/* Returns true if @tensor is now a snapshot, which the caller frees. */
static bool take_snapshot(struct npuq_shm *shm, struct npuq_ioc_tensor *tensor,
			  npuq_copy_in_fn copy_in)
{
	struct npuq_shm_mbuf *source = npuq_shm_mbuf(shm, npuq_handle_index(tensor->handle)), *copy;
	struct npuq_extent to = { .size = tensor->size };
	const char *from;
	char *bytes;

	if ((tensor->source != NPUQ_SOURCE_MBUF && tensor->source != NPUQ_SOURCE_ADDRESS) ||
	    npuq_patiently(shm,
			   npuq_shm_alloc_in(shm, NPUQ_HEAP_EVIDENCE, NPUQ_HELD, to.size, &copy)))
		return false;
	to.offset = npuq_shm_place(shm, copy);
	bytes = npuq_shm_at(shm, to.offset, to.size);
	from = npuq_shm_at(shm, npuq_shm_place(shm, source) + tensor->offset, to.size);
	if (bytes && from && tensor->source == NPUQ_SOURCE_MBUF) {
		copy_bytes(bytes, from, to.size);
	} else if (!bytes || tensor->source == NPUQ_SOURCE_MBUF ||
		   copy_in(shm, to, tensor->offset)) {
		npuq_shm_free(shm, NULL, copy);
		return false;
	}
	if (tensor->source == NPUQ_SOURCE_MBUF)
		copy_identity(shm, copy, source);
	tensor->source = NPUQ_SOURCE_SNAPSHOT;
	tensor->handle = npuq_shm_handle(shm, copy);
	tensor->offset = 0;
	return true;
}

/* A tensor that found no room for a snapshot is pinned where it is, or else missing. */
static void pin_tensor(struct npuq_shm *shm, const struct npuq_ioc_tensor *tensor,
		       struct npuq_shm_record *slot, __u32 index)
{
	struct npuq_record_tensor *out = &slot->record.tensors[index];
	struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, npuq_handle_index(tensor->handle));

	out->role = tensor->role;
	out->device = tensor->device;
	out->original = tensor->original;
	if (tensor->handle) {
		npuq_identify_mbuf(shm, mbuf, &slot->record.mbufs[index]);
		npuq_shm_share(mbuf);
		if (npuq_state_kind(npuq_shm_state(mbuf)) >= NPUQ_QUEUED)
			out->bytes = npuq_records_pin(shm, slot, index, mbuf, tensor->offset,
						      tensor->size);
	}
	out->bytes.size = tensor->size;
	if (out->bytes.offset)
		out->evidence = tensor->source == NPUQ_SOURCE_SNAPSHOT ?
					NPUQ_EVIDENCE_EXACT :
					NPUQ_EVIDENCE_MAY_HAVE_CHANGED;
}

static void place_in_model(const struct npuq_ioc_trigger *request, struct npuq_record *record)
{
	/* Another thread may have ended the model, and reused its memory, during the copying. */
	bool unsure = !record->op.open || request->flags & NPUQ_TRIGGER_QUEUED;

	record->op.op_index = NPUQ_OP_WHOLE_MODEL;
	record->op.stream = request->stream;
	record->op.task = request->task;
	record->op_tensor_count = request->op_tensor_count;
	for (__u32 i = 0; unsure && i < record->tensor_count; i++) {
		const struct npuq_record_chain *chain = &record->mbufs[i].chain;
		__u32 given = chain->part ? chain->first : i;

		if (given + request->op_tensor_count < request->tensor_count &&
		    record->tensors[i].evidence == NPUQ_EVIDENCE_EXACT)
			record->tensors[i].evidence = NPUQ_EVIDENCE_MAY_HAVE_CHANGED;
	}
}

static int capture_own(struct npuq_shm *shm, const struct npuq_ioc_trigger *request,
		       const struct npuq_ioc_tensor *tensors, const struct npuq_parts *parts,
		       __u64 transaction_id)
{
	struct npuq_subject subject = { NPUQ_CAUSE_REQUEST, request->error_code, shm->member };
	bool has_task = request->run || request->stream || request->task ||
			request->flags & NPUQ_TRIGGER_DEVICE;
	struct npuq_shm_record *slot;
	struct npuq_record *record;
	struct npuq_run_view run;

	if (request->flags & NPUQ_TRIGGER_EXCEPTION)
		subject.cause = NPUQ_CAUSE_EXCEPTION;
	if (request->flags & NPUQ_TRIGGER_DEVICE)
		subject.cause = NPUQ_CAUSE_DEVICE;
	subject.op = find_op(shm, request, &run);
	if (run.area)
		subject.run = &run;
	else if (request->run)
		return -EBADF;
	subject.op_name = request->op_name;
	if (npuq_shm_lock(shm))
		return -ENOLCK;
	slot = npuq_start_record(shm, &subject);
	if (!slot) {
		npuq_shm_unlock(shm);
		return -ENOSPC;
	}
	record = &slot->record;
	record->op = (struct npuq_record_op){
		.transaction_id = transaction_id,
		.stream = request->stream,
		.task = request->task,
		.op_index = has_task ? NPUQ_OP_BY_ID : NPUQ_OP_NONE,
	};
	if (!request->run)
		record->device = request->device;
	if (request->model && !record->model.size)
		npuq_pin_model(shm, request->model, slot);
	if (subject.op && READ_ONCE(subject.op->serial) == request->op_serial)
		npuq_describe_op(&run, subject.op, &record->op);
	memcpy(record->op_name, request->op_name, strlen(request->op_name));
	memcpy(record->op_type, request->op_type, strlen(request->op_type));
	if (subject.op && !*request->op_name && !*request->op_type &&
	    !(request->flags & NPUQ_TRIGGER_IN_MODEL))
		npuq_name_subject(&subject, record);
	memcpy(record->note, request->note, strlen(request->note));
	record->tensor_count = parts->count;
	for (__u32 i = 0; i < parts->count; i++) {
		pin_tensor(shm, &tensors[i], slot, i);
		record->mbufs[i].chain = parts->list[i].chain;
	}
	if (request->flags & NPUQ_TRIGGER_IN_MODEL)
		place_in_model(request, record);
	npuq_records_commit(shm, slot);
	npuq_shm_unlock(shm);
	return 1;
}

int npuq_capture_request(struct npuq_shm *shm, const struct npuq_ioc_trigger *request,
			 struct npuq_ioc_tensor *tensors, npuq_copy_in_fn copy_in)
{
	__u64 snapshots = 0, transaction_id = 0;
	struct npuq_parts parts = {};
	int ret = 0;

	if (request->flags & ~(NPUQ_TRIGGER_IN_MODEL | NPUQ_TRIGGER_QUEUED | CAUSE_FLAGS) ||
	    (request->flags & CAUSE_FLAGS) == CAUSE_FLAGS ||
	    request->op_tensor_count > request->tensor_count)
		return -EINVAL;
	if (request->member)
		return npuq_patiently(shm, npuq_capture_member(shm, request->member,
							       request->error_code));
	if (strnlen(request->op_name, NPUQ_OP_NAME_SIZE) == NPUQ_OP_NAME_SIZE ||
	    strnlen(request->op_type, NPUQ_OP_TYPE_SIZE) == NPUQ_OP_TYPE_SIZE ||
	    strnlen(request->note, NPUQ_NOTE_SIZE) == NPUQ_NOTE_SIZE)
		return -ENAMETOOLONG;
	for (__u32 i = 0; !ret && i < request->tensor_count; i++)
		ret = check_tensor(shm, &tensors[i], &transaction_id);
	if (ret)
		return ret;

	add_parts(shm, request, tensors, &parts);
	for (__u32 i = 0; i < parts.count; i++)
		snapshots |= (__u64)take_snapshot(shm, &tensors[i], copy_in) << i;
	ret = npuq_patiently(shm, capture_own(shm, request, tensors, &parts, transaction_id));
	for (; snapshots; snapshots &= snapshots - 1) {
		__u32 index = npuq_handle_index(tensors[__ffs64(snapshots)].handle);

		npuq_shm_free(shm, NULL, npuq_shm_mbuf(shm, index));
	}
	return ret;
}
