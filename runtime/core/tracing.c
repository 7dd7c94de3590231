// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "tracing.h"

void npuq_tracing_describe(const struct npuq_shm_op *op, __u64 session, struct npuq_shm_span *span)
{
	*span = (struct npuq_shm_span){
		.kind = NPUQ_SPAN_OPERATOR,
		.transaction_id = READ_ONCE(op->transaction_id),
		.position = READ_ONCE(op->step),
		.stream = READ_ONCE(op->stream),
		.task = READ_ONCE(op->task),
	};
	for (__u32 i = npuq_op_operand_count(op); i--;)
		span->bytes += READ_ONCE(op->operands[i].size);
	if (session && npuq_observe(&op->traced) == session)
		span->begin = READ_ONCE(op->traced_begin);
	/* One that is left from an earlier session names nothing in this. */
	span->label = READ_ONCE(op->traced_label);
}

void npuq_tracing_announce(struct npuq_shm *shm, const struct npuq_subject *subject)
{
	const struct npuq_shm_member *member = npuq_shm_member(shm, subject->member);
	struct npuq_shm_tracing *tracing = &shm->header->tracing;
	__u64 session = READ_ONCE(tracing->session), number = READ_ONCE(tracing->last_firing) + 1;
	struct npuq_shm_firing *firing = &tracing->firings[number % NPUQ_FIRINGS];

	if (!session)
		return;
	WRITE_ONCE(firing->number, 0);
	/* Pairs with the tracer, which reads the number before and after the rest. */
	smp_wmb();
	*firing = (struct npuq_shm_firing){
		.wall_time = npuq_wall_time(),
		.cause = subject->cause,
		.error_code = subject->error_code,
		.member = subject->member,
		.pid = member->pid,
		.has_op = subject->op || subject->traced,
	};
	memcpy(firing->member_name, member->name, NPUQ_MEMBER_NAME_SIZE);
	if (subject->traced)
		firing->op = *subject->traced;
	else if (subject->op)
		npuq_tracing_describe(subject->op, session, &firing->op);
	if (subject->op_name)
		memcpy(firing->op_name, subject->op_name,
		       strnlen(subject->op_name, NPUQ_FIRING_NAME_SIZE));
	npuq_publish(&firing->number, number);
	npuq_publish(&tracing->last_firing, number);
}

void npuq_tracing_release(struct npuq_shm *shm, __u32 slot)
{
	struct npuq_shm_tracing *tracing = &shm->header->tracing;

	if (npuq_member_slot(READ_ONCE(tracing->tracer)) != slot)
		return;
	npuq_publish(&tracing->session, 0);
	npuq_publish(&tracing->tracer, 0);
}
