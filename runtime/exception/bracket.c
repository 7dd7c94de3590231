// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Beginning and ending operators. */
#include <inttypes.h>
#include <stdio.h>

#include "common/error.h"
#include "core/parts.h"
#include "exception/operator.h"
#include "exception/run.h"
#include "queue/cache.h"
#include "queue/flow.h"
#include "queue/mbuf.h"

static __always_inline int place_outside(const struct npuq_operand *operand,
					 struct npuq_shm_operand *placed)
{
	if (operand->offset || (operand->pointer && operand->device_address))
		return npuq_fail(-EINVAL,
				 "only an mbuf has an offset, and an operand is in one place");
	*placed = (struct npuq_shm_operand){
		.offset = operand->device_address ?: (uintptr_t)operand->pointer,
		.size = operand->size,
		.role = operand->role,
		.place = operand->device_address ? NPUQ_ON_DEVICE : NPUQ_IN_PROCESS,
	};
	return 0;
}

static __always_inline int place_operand(struct npuq_group *group,
					 const struct npuq_operand *operand,
					 struct npuq_shm_operand *placed,
					 struct npuq_shm_mbuf **mbuf)
{
	struct npuq_found found;
	uint64_t end;
	int ret;

	*mbuf = NULL;
	if (unlikely(operand->role > NPUQ_WORKSPACE ||
		     (operand->mbuf && (operand->pointer || operand->device_address))))
		return npuq_fail(-EINVAL, "an operand needs a known role, and is in one place");
	if (unlikely(!operand->mbuf))
		return place_outside(operand, placed);
	ret = npuq_mbuf_find(group, operand->mbuf, NPUQ_BORROW, &found);
	if (unlikely(ret))
		return ret;
	end = operand->size ? found.mbuf->size : found.mbuf->length;
	if (unlikely(operand->offset > end || operand->size > end - operand->offset))
		return npuq_fail(-EMSGSIZE,
				 "%" PRIu64 " bytes at offset %" PRIu64
				 " are outside an mbuf of %" PRIu64,
				 operand->size, operand->offset, end);
	*placed = (struct npuq_shm_operand){
		.handle = npuq_handle_of(operand->mbuf),
		.offset = operand->offset,
		.size = operand->size ?: end - operand->offset,
		.role = operand->role,
		.place = NPUQ_IN_MBUF,
	};
	*mbuf = found.mbuf;
	return 0;
}

int npuq_operand_place(struct npuq_group *group, const struct npuq_operand *operand,
		       struct npuq_shm_operand *placed, struct npuq_shm_mbuf **mbuf)
{
	return place_operand(group, operand, placed, mbuf);
}

/* Gives operand @index of @op its description, unless that is NPUQ_DT_UNDEFINED. */
static int describe_operand(struct npuq_shm_op *op, unsigned int index,
			    const struct npuq_tensor_desc *desc)
{
	struct npuq_shm_desc *to = &op->descs[index];
	struct npuq_record_desc checked;
	uint64_t size;
	int ret;

	if (desc->dtype == NPUQ_DT_UNDEFINED)
		return 0;
	ret = npuq_desc_for_record(desc, &checked, &size);
	if (ret)
		return ret;
	if (size > op->operands[index].size)
		return npuq_fail(-EMSGSIZE, "its description needs more than its %llu bytes",
				 op->operands[index].size);
	for (uint32_t i = 0; i < checked.rank; i++) {
		if ((uint64_t)checked.dims[i] > UINT32_MAX)
			return npuq_fail(-EOVERFLOW, "its dimension %u does not fit in 32 bits", i);
		WRITE_ONCE(to->dims[i], checked.dims[i]);
	}
	WRITE_ONCE(to->dtype, checked.dtype);
	WRITE_ONCE(to->format, checked.format);
	WRITE_ONCE(to->rank, checked.rank);
	WRITE_ONCE(op->described, op->described | 1ULL << index % NPUQ_MAX_TENSORS);
	return 0;
}

static __always_inline int find_op_index(const struct npuq_run *run,
					 const struct npuq_op_opts *opts, uint32_t *index)
{
	const struct npuq_task *task = &opts->task;
	const char *type = opts->type;

	_Static_assert(NPUQ_NO_OP == NPUQ_OP_BY_ID, "an unbound task is left to its ids");

	*index = task->whole_model ? NPUQ_OP_WHOLE_MODEL : NPUQ_OP_BY_ID;
	if (task->whole_model)
		return 0;
	if (opts->op_number) {
		*index = opts->op_number - 1;
		if (run->model && *index < npuq_dbg_op_count(run->model->info.dbg))
			return 0;
		return npuq_fail(-ENOENT, "the run's model has no operator %u", *index);
	}
	if (!task->name && run->model)
		*index = npuq_binding_lookup(run->model->info.binding, task->stream, task->task);
	if (!task->name ||
	    (run->model && npuq_dbg_find_name(run->model->info.dbg, task->name, index, 1)))
		return 0;
	if (!type || !*task->name)
		return npuq_fail(-ENOENT, "the run's model has no operator '%s'", task->name);
	if (strlen(task->name) >= NPUQ_UNDECLARED_NAME_SIZE || strlen(type) >= NPUQ_OP_TYPE_SIZE)
		return npuq_fail(-ENAMETOOLONG,
				 "'%.32s...': an undeclared name has up to %d bytes, and a type %d",
				 task->name, NPUQ_UNDECLARED_NAME_SIZE - 1, NPUQ_OP_TYPE_SIZE - 1);
	*index = NPUQ_OP_UNDECLARED;
	return 0;
}

static struct npuq_shm_op *next_ended_slot(struct npuq_run *run)
{
	for (uint32_t tried = 0; tried < run->op_count; tried++) {
		struct npuq_shm_op *op = &run->area->ops[run->next_slot];

		if (++run->next_slot == run->op_count)
			run->next_slot = 0;
		if (likely(!npuq_op_is_open(run->area, op)))
			return op;
	}
	return NULL;
}

/* Makes operands of the later parts of the chains among @count given ones. Returns the new count. */
static __attribute__((noinline, cold)) unsigned int add_parts(struct npuq_shm *shm,
							      struct npuq_shm_op *op,
							      unsigned int count)
{
	struct npuq_parts parts = {};

	for (unsigned int i = 0; i < count; i++)
		npuq_parts_give(shm, &parts, &op->operands[i]);
	npuq_parts_follow_chains(shm, &parts);
	for (unsigned int i = 0; i < parts.count; i++) {
		struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, parts.list[i].mbuf);
		struct npuq_shm_operand operand = op->operands[i];

		if (i >= count) {
			operand = (struct npuq_shm_operand){ npuq_shm_handle(shm, mbuf), 0,
							     mbuf->length, parts.list[i].role,
							     NPUQ_IN_MBUF };
			WRITE_ONCE(mbuf->in_op, NPUQ_OP_MAY_USE);
		}
		operand.chain = parts.list[i].chain;
		npuq_operand_store(&op->operands[i], operand);
	}
	return parts.count;
}

/* Inlined, so that npuq_op_begin() pays nothing for the options that it leaves empty. */
static __always_inline int begin_op(struct npuq_run *run, const struct npuq_op_opts *opts,
				    struct npuq_op *op)
{
	const struct npuq_task *task = &opts->task;
	unsigned int count = opts->count;
	uint64_t transaction_id = 0;
	struct npuq_shm_op *slot;
	uint32_t op_index, links = 0;
	int ret;

	if (unlikely(!run->group->open))
		return npuq_group_closed(run->group);
	if (unlikely(count > NPUQ_MAX_TENSORS))
		return npuq_fail(-E2BIG, "an operator has at most %d operands", NPUQ_MAX_TENSORS);
	ret = find_op_index(run, opts, &op_index);
	if (unlikely(ret))
		return ret;
	slot = next_ended_slot(run);
	if (unlikely(!slot))
		return npuq_fail(-EBUSY, "the run has its max_open of %u operators open",
				 run->op_count);

	WRITE_ONCE(slot->serial, 0);
	/* Pairs with npuq_describe_op(), which reads the serial before and after the rest. */
	smp_wmb();
	WRITE_ONCE(slot->described, 0);
	for (unsigned int i = 0; i < count; i++) {
		struct npuq_shm_operand placed = {};
		struct npuq_shm_mbuf *mbuf;

		ret = place_operand(run->group, &opts->operands[i], &placed, &mbuf);
		npuq_operand_store(&slot->operands[i], placed);
		if (!ret && opts->descs)
			ret = describe_operand(slot, i, &opts->descs[i]);
		if (unlikely(ret))
			return npuq_fail(ret, "operand %u: %s", i, npuq_last_error());
		if (!mbuf)
			continue;
		WRITE_ONCE(mbuf->in_op, NPUQ_OP_MAY_USE);
		links |= READ_ONCE(mbuf->next);
		transaction_id =
			transaction_id ?: *npuq_shm_transaction_id(npuq_shm_of(run->group), mbuf);
	}
	if (unlikely(links))
		count = add_parts(npuq_shm_of(run->group), slot, count);
	WRITE_ONCE(slot->begin_time, npuq_now_coarse());
	WRITE_ONCE(slot->step, run->step);
	WRITE_ONCE(slot->transaction_id, transaction_id);
	WRITE_ONCE(slot->stream, task->stream);
	WRITE_ONCE(slot->task, task->task);
	WRITE_ONCE(slot->op_index, op_index);
	WRITE_ONCE(slot->operand_count, count);
	WRITE_ONCE(slot->in_model, opts->in_model ? opts->in_model->serial : 0);
	WRITE_ONCE(slot->synchronous, opts->synchronous);
	if (opts->type && op_index == NPUQ_OP_UNDECLARED) {
		snprintf(slot->name, sizeof(slot->name), "%s", task->name);
		snprintf(slot->type, sizeof(slot->type), "%s", opts->type);
	}
	*op = (struct npuq_op){ run, run->last_serial + 1, slot - run->area->ops };
	if (unlikely(!npuq_dumper_is_idle(&run->dumper, run->group)))
		op->dumped = npuq_dumper_begin(&run->dumper, slot);
	if (npuq_is_traced(npuq_shm_of(run->group)))
		npuq_op_span_begin(run, slot);
	npuq_publish(&slot->serial, op->serial);
	npuq_publish(&run->last_serial, op->serial);
	npuq_fetch_or(&run->area->open[op->slot / 64], 1ULL << op->slot % 64);
	return 0;
}

int npuq_op_begin(struct npuq_run *run, const struct npuq_task *task,
		  const struct npuq_operand *operands, unsigned int count, struct npuq_op *op)
{
	return begin_op(
		run, &(struct npuq_op_opts){ .task = *task, .operands = operands, .count = count },
		op);
}

int npuq_op_open(struct npuq_run *run, const struct npuq_op_opts *opts, struct npuq_op *op)
{
	struct npuq_op_opts ours;
	struct npuq_shm_op *model;
	int ret = npuq_copy_opts(&ours, offsetof(typeof(ours), reserved), opts);

	if (ret)
		return ret;
	if (ours.in_model && (ours.in_model->run != run || npuq_op_find(ours.in_model, &model) ||
			      model->op_index != NPUQ_OP_WHOLE_MODEL || ours.task.whole_model))
		return npuq_fail(-EINVAL,
				 "in_model puts an operator in an open whole model of its run");
	ret = begin_op(run, &ours, op);
	/* A framework's operators are too far apart for the slots to stay in the cache. */
	prefetchw(&run->area->ops[run->next_slot]);
	prefetchw(&run->area->ops[run->next_slot].in_model);
	return ret;
}

enum npuq_dump_kind npuq_run_dump_kind(struct npuq_run *run, const struct npuq_op_opts *opts)
{
	struct npuq_dumped_op op = { .name = opts->task.name, .type = opts->type };

	if (!run->group->open || npuq_dumper_is_idle(&run->dumper, run->group) ||
	    find_op_index(run, opts, &op.index) || !npuq_dumper_wants(&run->dumper, op, run->step))
		return NPUQ_DUMP_OFF;
	return run->dumper.plan->config->public.kind;
}

int npuq_op_find(const struct npuq_op *op, struct npuq_shm_op **out)
{
	struct npuq_run *run = op->run;

	if (unlikely(!run || op->slot >= run->op_count))
		return npuq_fail(-EBADF, "the operator has not begun");
	if (unlikely(!run->group->open))
		return npuq_group_closed(run->group);
	*out = &run->area->ops[op->slot];
	if (unlikely(!npuq_op_lasts(run->area, *out, op->serial)))
		return npuq_fail(-EALREADY, "the operator has ended already");
	return 0;
}

static void end_op(struct npuq_run *run, uint32_t slot)
{
	const struct npuq_shm_op *op = &run->area->ops[slot];
	struct npuq_shm *shm = npuq_shm_of(run->group);
	uint32_t indexes[NPUQ_MAX_TENSORS], count = npuq_op_operand_count(op);

	/* Once it is closed, the thread that begins operators may reuse the slot. */
	for (uint32_t i = 0; i < count; i++)
		indexes[i] = npuq_handle_index(op->operands[i].handle);
	npuq_fetch_and(&run->area->open[slot / 64], ~(1ULL << slot % 64));
	for (uint32_t i = 0; i < count; i++) {
		struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, indexes[i]);

		if (unlikely(npuq_state_kind(npuq_shm_state(mbuf)) == NPUQ_PARKED))
			npuq_shm_unpark(shm, npuq_cache_of(run->group), mbuf);
	}
}

int npuq_op_end(struct npuq_op *op)
{
	struct npuq_shm_op *slot;
	int ret = npuq_op_find(op, &slot);

	if (unlikely(ret))
		return ret;
	if (unlikely(slot->traced))
		npuq_op_span_end(op->run, slot, 0);
	if (unlikely(op->dumped))
		npuq_dumper_end(&op->run->dumper, slot, NULL);
	end_op(op->run, op->slot);
	return 0;
}

void npuq_op_abandon(struct npuq_run *run, uint32_t slot)
{
	npuq_op_span_end(run, &run->area->ops[slot], -ECANCELED);
	end_op(run, slot);
}

int npuq_op_cancel(struct npuq_op *op)
{
	struct npuq_shm_op *slot;
	int ret = npuq_op_find(op, &slot);

	if (ret)
		return ret;
	if (op->dumped)
		npuq_dumper_cancel(&op->run->dumper, slot);
	npuq_op_abandon(op->run, op->slot);
	return 0;
}

/* Puts @outputs between the given operands of @op, a private copy, and the parts of its chains. */
static int add_outputs(struct npuq_group *group, struct npuq_shm_op *op,
		       const struct npuq_operand *outputs, const struct npuq_tensor_desc *descs,
		       unsigned int count)
{
	uint32_t given = npuq_op_given_count(op), before = npuq_op_operand_count(op);

	if (count > NPUQ_MAX_TENSORS - before)
		return npuq_fail(-E2BIG, "an operator has at most %d operands", NPUQ_MAX_TENSORS);
	memmove(op->operands + given + count, op->operands + given,
		(before - given) * sizeof(*op->operands));
	op->operand_count = before + count;
	for (unsigned int i = 0; i < count; i++) {
		struct npuq_shm_mbuf *mbuf;
		int ret = npuq_operand_place(group, &outputs[i], &op->operands[given + i], &mbuf);

		if (!ret && (outputs[i].role != NPUQ_OUTPUT || (mbuf && mbuf->next)))
			ret = npuq_fail(-EINVAL, "its role is another, or it is a chain");
		if (!ret && descs)
			ret = describe_operand(op, given + i, &descs[i]);
		if (ret)
			return npuq_fail(ret, "output %u: %s", i, npuq_last_error());
	}
	return 0;
}

int npuq_op_end_with(struct npuq_op *op, const struct npuq_operand *outputs,
		     const struct npuq_tensor_desc *descs, unsigned int count)
{
	struct npuq_shm_op *slot, completed;
	int ret;

	if (!op->dumped || !count)
		return npuq_op_end(op);
	ret = npuq_op_find(op, &slot);
	if (ret)
		return ret;
	completed = *slot;
	ret = add_outputs(op->run->group, &completed, outputs, descs, count);
	if (ret) {
		npuq_op_cancel(op);
		return ret;
	}
	npuq_op_span_end(op->run, slot, 0);
	npuq_dumper_end(&op->run->dumper, slot, &completed);
	end_op(op->run, op->slot);
	return 0;
}

int npuq_op_flag_overflow(const struct npuq_op *op, uint32_t status)
{
	struct npuq_shm_op *slot;
	int ret = npuq_op_find(op, &slot);

	if (!ret)
		npuq_op_set_overflow(slot, op->serial, status);
	return ret;
}
