// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "run.h"

bool npuq_run_load(struct npuq_shm *shm, __u32 index, struct npuq_run_view *view)
{
	struct npuq_shm_run *run = &shm->header->runs[npuq_bound(index, NPUQ_MAX_RUNS)];
	__u64 area = npuq_observe(&run->area);

	if (!area || area % NPUQ_LINE)
		return false;
	view->shm = shm;
	view->end_time = 0;
	view->run = (struct npuq_shm_run){
		.owner = READ_ONCE(run->owner),
		.area = area,
		.model = READ_ONCE(run->model),
		.session = READ_ONCE(run->session),
		.deadline_ns = READ_ONCE(run->deadline_ns),
		.op_count = npuq_min(READ_ONCE(run->op_count), NPUQ_MAX_OPEN_OPS),
		.device = READ_ONCE(run->device),
		.model_id = READ_ONCE(run->model_id),
		.exception_level = READ_ONCE(run->exception_level),
	};
	view->area = npuq_shm_at(shm, area, npuq_run_area_size(view->run.op_count));
	/* The entry may have changed hands during the copy. */
	smp_rmb();
	return view->area && READ_ONCE(run->area) == area;
}

bool npuq_run_load_for(struct npuq_shm *shm, __u32 index, __u32 slot, struct npuq_run_view *view)
{
	__u64 owner = READ_ONCE(shm->header->runs[npuq_bound(index, NPUQ_MAX_RUNS)].owner);

	return npuq_member_slot(owner) == slot && npuq_run_load(shm, index, view) &&
	       view->run.owner == owner;
}

static bool op_uses(const struct npuq_shm_op *op, __u32 mbuf_index)
{
	for (__u32 i = npuq_op_operand_count(op); i--;)
		if (npuq_handle_index(READ_ONCE(op->operands[i].handle)) == mbuf_index)
			return true;
	return false;
}

static bool run_uses(const struct npuq_run_view *view, __u32 mbuf_index)
{
	for (__u32 first = 0; first < view->run.op_count; first += 64) {
		for (__u64 open = npuq_observe(&view->area->open[first / 64]); open;
		     open &= open - 1) {
			__u32 index = first + __ffs64(open);

			if (index >= view->run.op_count)
				break;
			if (!npuq_shm_spend_budget(view->shm, NPUQ_RUN_STEPS, NPUQ_MAX_TENSORS) ||
			    op_uses(&view->area->ops[index], mbuf_index))
				return true;
		}
	}
	return false;
}

bool npuq_runs_use(struct npuq_shm *shm, __u32 slot, struct npuq_shm_mbuf *mbuf)
{
	struct npuq_run_view view;

	for (__u32 index = npuq_shm_run_top(shm); index--;) {
		if (!npuq_run_load_for(shm, index, slot, &view))
			continue;
		if (run_uses(&view, npuq_shm_index(shm, mbuf)) || npuq_should_give_up())
			return true;
	}
	return false;
}

struct npuq_shm_op *npuq_run_op_after(const struct npuq_run_view *view, __u64 serial)
{
	struct npuq_shm_op *found = NULL;
	__u64 lowest = ~0ULL;

	if (!npuq_shm_spend_budget(view->shm, NPUQ_RUN_STEPS, view->run.op_count))
		return NULL;
	for (__u32 index = 0; index < view->run.op_count; index++) {
		struct npuq_shm_op *op = &view->area->ops[index];
		__u64 its = READ_ONCE(op->serial);

		if (its > serial && its < lowest && npuq_op_is_open(view->area, op)) {
			lowest = its;
			found = op;
		}
	}
	return found;
}
