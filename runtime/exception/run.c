// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <stdlib.h>

#include "common/error.h"
#include "core/parts.h"
#include "exception/deadline.h"
#include "exception/operator.h"
#include "exception/run.h"
#include "queue/cache.h"
#include "queue/mbuf.h"

#define DEFAULT_MAX_OPEN 64

static struct npuq_shm_run *claim_entry(struct npuq_shm *shm)
{
	for (uint64_t index = 0; index < NPUQ_MAX_RUNS; index++) {
		struct npuq_shm_run *entry = &shm->header->runs[index];

		/* The top comes first, so that cleaning up after us looks this far. */
		npuq_cas(&shm->header->run_top, index, index + 1);
		if (!READ_ONCE(entry->owner) && npuq_cas(&entry->owner, 0, shm->member))
			return entry;
	}
	return NULL;
}

static int publish_run(struct npuq_run *run, const struct npuq_run_opts *opts)
{
	uint64_t size = npuq_run_area_size(run->op_count);
	struct npuq_shm *shm = npuq_shm_of(run->group);
	struct npuq_shm_run *entry;
	int ret;

	ret = npuq_patiently(shm, npuq_shm_alloc_in(shm, NPUQ_HEAP_SYSTEM, NPUQ_PRIVATE, size,
						    &run->area_mbuf));
	if (ret)
		return npuq_group_fail(run->group, ret, "open a run");
	run->area = memset(npuq_data_of(shm, run->area_mbuf), 0, size);
	entry = claim_entry(shm);
	if (!entry)
		return npuq_fail(-ENFILE, "group '%s' has its limit of %d runs", run->group->name,
				 NPUQ_MAX_RUNS);
	run->entry = entry;
	WRITE_ONCE(entry->model, run->model ? npuq_shm_handle(shm, run->model->mbuf) : 0);
	WRITE_ONCE(entry->session, opts->session);
	WRITE_ONCE(entry->deadline_ns, opts->deadline_ns);
	WRITE_ONCE(entry->op_count, run->op_count);
	WRITE_ONCE(entry->device, opts->device);
	WRITE_ONCE(entry->model_id, opts->model_id);
	WRITE_ONCE(entry->exception_level, 0);
	npuq_publish(&entry->area, npuq_shm_place(shm, run->area_mbuf));

	if (!opts->deadline_ns)
		return 0;
	/* Whoever keeps the deadlines may be asleep with none to keep. */
	ret = npuq_shm_wake(shm, NPUQ_EVENT_RECORDS);
	if (ret)
		return npuq_group_fail(run->group, ret, "set a deadline");
	return npuq_deadlines_keep(run->group);
}

static void list_run(struct npuq_run *run)
{
	pthread_mutex_lock(&run->group->runs_lock);
	run->next = run->group->runs;
	run->group->runs = run;
	pthread_mutex_unlock(&run->group->runs_lock);
}

static void unlist_run(struct npuq_run *run)
{
	struct npuq_run **link = &run->group->runs;

	pthread_mutex_lock(&run->group->runs_lock);
	while (*link && *link != run)
		link = &(*link)->next;
	if (*link)
		*link = run->next;
	pthread_mutex_unlock(&run->group->runs_lock);
}

int npuq_run_open(struct npuq_group *group, struct npuq_model *model,
		  const struct npuq_run_opts *opts, struct npuq_run **out)
{
	struct npuq_run_opts ours = {};
	struct npuq_run *run;
	int ret = npuq_group_check(group);

	if (!ret)
		ret = npuq_copy_opts(&ours, offsetof(typeof(ours), reserved), opts);
	if (ret)
		return ret;
	if (model && model->group != group)
		return npuq_fail(-EXDEV, "the model was registered by another group or member");
	if (ours.max_open > NPUQ_MAX_OPEN_OPS)
		return npuq_fail(-EINVAL, "a run can have at most %d operators open",
				 NPUQ_MAX_OPEN_OPS);
	run = malloc(sizeof(*run));
	if (!run)
		return npuq_fail_nomem();
	*run = (struct npuq_run){
		.group = group,
		.model = model,
		.op_count = ours.max_open ?: DEFAULT_MAX_OPEN,
		.device_reader = ours.device_reader,
	};
	npuq_group_get(group);
	if (model)
		model->references++;
	ret = publish_run(run, &ours);
	if (!ret)
		ret = npuq_dumper_open(&run->dumper,
				       (struct npuq_dumped_run){ group, model ? &model->info : NULL,
								 run->entry, run->area,
								 run->op_count, run->device_reader,
								 &run->last_serial },
				       &ours);
	if (ret) {
		npuq_run_close(run);
		return ret;
	}
	list_run(run);
	*out = run;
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

static void withdraw_run(struct npuq_run *run)
{
	unlist_run(run);
	if (run->entry) {
		for (uint32_t slot = 0; slot < run->op_count; slot++) {
			if (!npuq_op_is_open(run->area, &run->area->ops[slot]))
				continue;
			npuq_op_span_end(run, &run->area->ops[slot], -ECANCELED);
			end_op(run, slot);
		}
		npuq_run_withdraw(run->entry);
	}
	if (run->area_mbuf)
		npuq_shm_free(npuq_shm_of(run->group), NULL, run->area_mbuf);
}

void npuq_run_close(struct npuq_run *run)
{
	if (!run)
		return;
	npuq_dumper_close(&run->dumper);
	if (run->group->open)
		withdraw_run(run);
	npuq_model_close(run->model);
	npuq_group_put(run->group);
	free(run);
}

void npuq_run_set_step(struct npuq_run *run, uint64_t step)
{
	run->step = step;
}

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

static int find_op_index(const struct npuq_run *run, const struct npuq_task *task, uint32_t *index)
{
	_Static_assert(NPUQ_NO_OP == NPUQ_OP_BY_ID, "an unbound task is left to its ids");

	*index = task->whole_model ? NPUQ_OP_WHOLE_MODEL : NPUQ_OP_BY_ID;
	if (task->whole_model)
		return 0;
	if (!task->name && run->model)
		*index = npuq_binding_lookup(run->model->info.binding, task->stream, task->task);
	else if (task->name &&
		 (!run->model || !npuq_dbg_find_name(run->model->info.dbg, task->name, index, 1)))
		return npuq_fail(-ENOENT, "the run's model has no operator '%s'", task->name);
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

int npuq_op_begin(struct npuq_run *run, const struct npuq_task *task,
		  const struct npuq_operand *operands, unsigned int count, struct npuq_op *op)
{
	uint64_t transaction_id = 0;
	struct npuq_shm_op *slot;
	uint32_t op_index, links = 0;
	int ret;

	if (unlikely(!run->group->open))
		return npuq_group_closed(run->group);
	if (unlikely(count > NPUQ_MAX_TENSORS))
		return npuq_fail(-E2BIG, "an operator has at most %d operands", NPUQ_MAX_TENSORS);
	ret = find_op_index(run, task, &op_index);
	if (unlikely(ret))
		return ret;
	slot = next_ended_slot(run);
	if (unlikely(!slot))
		return npuq_fail(-EBUSY, "the run has its max_open of %u operators open",
				 run->op_count);

	WRITE_ONCE(slot->serial, 0);
	/* Pairs with npuq_describe_op(), which reads the serial before and after the rest. */
	smp_wmb();
	for (unsigned int i = 0; i < count; i++) {
		struct npuq_shm_operand placed = {};
		struct npuq_shm_mbuf *mbuf;

		ret = place_operand(run->group, &operands[i], &placed, &mbuf);
		if (unlikely(ret))
			return npuq_fail(ret, "operand %u: %s", i, npuq_last_error());
		npuq_operand_store(&slot->operands[i], placed);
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

int npuq_op_end(struct npuq_op *op)
{
	struct npuq_shm_op *slot;
	int ret = npuq_op_find(op, &slot);

	if (unlikely(ret))
		return ret;
	if (unlikely(slot->traced))
		npuq_op_span_end(op->run, slot, 0);
	if (unlikely(op->dumped))
		npuq_dumper_end(&op->run->dumper, slot);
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
