// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "core/mbuf.h"
#include "dumper/operand.h"
#include "dumper/pool.h"

const void *npuq_operand_data(struct npuq_dumped_run *run, const struct npuq_shm_operand *operand)
{
	struct npuq_shm *shm = npuq_shm_of(run->group);
	struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, npuq_handle_index(operand->handle));

	if (operand->place == NPUQ_IN_MBUF)
		return npuq_shm_at(shm, npuq_shm_place(shm, mbuf) + operand->offset, operand->size);
	return operand->place == NPUQ_IN_PROCESS ? (const void *)(uintptr_t)operand->offset : NULL;
}

bool npuq_operand_is_in_reach(struct npuq_dumped_run *run, const struct npuq_shm_operand *operand)
{
	if (operand->place == NPUQ_ON_DEVICE)
		return run->device_reader;
	return npuq_operand_data(run, operand);
}

bool npuq_operand_read(struct npuq_dumped_run *run, const struct npuq_shm_operand *operand,
		       void *to)
{
	struct npuq_device_reader *reader = run->device_reader;
	const void *data = npuq_operand_data(run, operand);

	if (data) {
		memcpy(to, data, operand->size);
		return true;
	}
	return operand->place == NPUQ_ON_DEVICE && reader &&
	       !reader->read(reader, operand->offset, to, operand->size);
}

void npuq_tensor_fill(struct npuq_dumped_run *run, struct npuq_dump_tensor *tensor,
		      const struct npuq_shm_operand *operand)
{
	void *room = (void *)tensor->tensor.data;
	const char *data;

	if (tensor->mark == NPUQ_DUMP_MISSING)
		return;
	data = npuq_operand_data(run, operand);
	if (data)
		npuq_pool_copy(room, data + tensor->offset, tensor->tensor.size);
	else if (operand->size != tensor->tensor.size || !npuq_operand_read(run, operand, room))
		tensor->mark = NPUQ_DUMP_MISSING;
}

static uint64_t address_of(struct npuq_dumped_run *run, const struct npuq_shm_operand *operand)
{
	return operand->place == NPUQ_ON_DEVICE ? operand->offset :
						  (uintptr_t)npuq_operand_data(run, operand);
}

static bool overlap(struct npuq_dumped_run *run, const struct npuq_shm_operand *a,
		    const struct npuq_shm_operand *b)
{
	uint64_t at_a = address_of(run, a), at_b = address_of(run, b);

	return (a->place == NPUQ_ON_DEVICE) == (b->place == NPUQ_ON_DEVICE) && at_a && at_b &&
	       at_a < at_b + b->size && at_b < at_a + a->size;
}

uint64_t npuq_op_overwritten_inputs(struct npuq_dumped_run *run, const struct npuq_shm_op *op)
{
	uint32_t count = npuq_op_operand_count(op);
	uint64_t inputs = 0;

	for (uint32_t written = 0; written < count; written++) {
		if (op->operands[written].role == NPUQ_INPUT)
			continue;
		for (uint32_t i = 0; i < count; i++)
			if (op->operands[i].role == NPUQ_INPUT &&
			    overlap(run, &op->operands[i], &op->operands[written]))
				inputs |= 1ULL << i;
	}
	return inputs;
}

static bool is_whole_model(const struct npuq_shm_op *op)
{
	return READ_ONCE(op->op_index) == NPUQ_OP_WHOLE_MODEL;
}

/* @later may have ended, and its mbufs with it. */
static bool writes(struct npuq_dumped_run *run, const struct npuq_shm_op *later,
		   const struct npuq_shm_operand *operand)
{
	for (uint32_t i = 0; i < npuq_op_operand_count(later); i++) {
		const struct npuq_shm_operand written = npuq_operand_load(&later->operands[i]);
		struct npuq_shm_mbuf *mbuf;

		if (written.role == NPUQ_INPUT || !overlap(run, &written, operand))
			continue;
		if (written.place != NPUQ_IN_MBUF || written.handle == operand->handle ||
		    !npuq_shm_resolve(npuq_shm_of(run->group), written.handle, NPUQ_BORROW, &mbuf))
			return true;
	}
	return false;
}

static bool is_overtaken(struct npuq_dumped_run *run, const struct npuq_shm_op *op,
			 const struct npuq_shm_operand *operand)
{
	/* The operators inside a model are what make its outputs. */
	bool only_by_models = is_whole_model(op) && operand->role != NPUQ_INPUT;
	uint64_t last = npuq_observe(run->last_serial), unseen = last - op->serial;
	/* Slots are used in turn, so the next operator's is most often this one. */
	uint32_t slot = op->serial % run->op_count;

	for (uint32_t tried = 0; unseen && tried < run->op_count; tried++) {
		const struct npuq_shm_op *later = &run->area->ops[(slot + tried) % run->op_count];
		uint64_t serial = npuq_observe(&later->serial);

		if (serial <= op->serial || serial > last)
			continue;
		unseen--;
		if ((!only_by_models || is_whole_model(later)) && writes(run, later, operand))
			return true;
	}
	/* Once an operator's slot is used again, nothing tells what it wrote. */
	return unseen && !only_by_models;
}

void npuq_tensor_mark_if_overtaken(struct npuq_dumped_run *run, const struct npuq_shm_op *op,
				   struct npuq_dump_tensor *tensor,
				   const struct npuq_shm_operand *operand)
{
	/* It has no serial while it begins. */
	if (tensor->mark != NPUQ_DUMP_INTACT || !op->serial || op->synchronous)
		return;
	/* The copy comes first, so that an operator which began meanwhile is seen. */
	smp_rmb();
	if (is_overtaken(run, op, operand))
		tensor->mark = NPUQ_DUMP_MAY_HAVE_CHANGED;
}

bool npuq_op_inputs_are_ready(const struct npuq_dumped_run *run, const struct npuq_shm_op *op)
{
	if (op->synchronous)
		return true;
	for (uint32_t first = 0; first < run->op_count; first += 64) {
		for (uint64_t open = npuq_observe(&run->area->open[first / 64]); open;
		     open &= open - 1) {
			uint32_t slot = npuq_bound(first + __ffs64(open), run->op_count);

			if (is_whole_model(op) || !is_whole_model(&run->area->ops[slot]))
				return false;
		}
	}
	return true;
}
