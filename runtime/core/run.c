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

		if (its > serial && its < lowest && npuq_op_is_open(view->area, op) &&
		    !READ_ONCE(op->in_model)) {
			lowest = its;
			found = op;
		}
	}
	return found;
}

const struct npuq_shm_op *npuq_run_op_inside(const struct npuq_run_view *view,
					     const struct npuq_shm_op *op)
{
	__u64 model = READ_ONCE(op->serial), highest = model;
	const struct npuq_shm_op *found = NULL;

	for (__u32 index = 0; model && index < view->run.op_count; index++) {
		const struct npuq_shm_op *each = &view->area->ops[index];
		__u64 serial = npuq_observe(&each->serial);

		if (serial > highest && READ_ONCE(each->in_model) == model &&
		    npuq_op_is_open(view->area, each)) {
			highest = serial;
			found = each;
		}
	}
	return found;
}

static void copy_text(char *to, __u32 size, const char *from, __u64 length)
{
	length = from ? npuq_min(length, size - 1) : 0;
	if (length)
		memcpy(to, from, length);
	to[length] = '\0';
}

static void name_from_model(const struct npuq_run_view *view, __u32 op_index,
			    struct npuq_op_naming to)
{
	struct npuq_shm *shm = view->shm;
	struct npuq_shm_mbuf *model = npuq_shm_mbuf(shm, npuq_handle_index(view->run.model));
	__u64 start = npuq_shm_place(shm, model), size = READ_ONCE(model->size);
	__u64 rank = op_index == NPUQ_OP_WHOLE_MODEL ? 1 : op_index + 2ULL;
	const struct npuq_shm_op_names *listed;
	struct npuq_shm_op_names names;

	if (!view->run.model || rank * sizeof(names) > size || (start | size) % sizeof(names))
		return;
	listed = npuq_shm_at(shm, start + size - rank * sizeof(names), sizeof(names));
	if (!listed)
		return;
	names = (struct npuq_shm_op_names){ READ_ONCE(listed->name), READ_ONCE(listed->name_length),
					    READ_ONCE(listed->type),
					    READ_ONCE(listed->type_length) };
	copy_text(to.name, to.name_size, npuq_shm_at(shm, start + names.name, names.name_length),
		  names.name_length);
	copy_text(to.type, to.type_size, npuq_shm_at(shm, start + names.type, names.type_length),
		  names.type_length);
}

void npuq_run_name_op(const struct npuq_run_view *view, const struct npuq_shm_op *op,
		      struct npuq_op_naming to)
{
	__u32 op_index = READ_ONCE(op->op_index);

	to.name[0] = to.type[0] = '\0';
	if (op_index == NPUQ_OP_UNDECLARED) {
		copy_text(to.name, to.name_size, op->name, strnlen(op->name, sizeof(op->name)));
		copy_text(to.type, to.type_size, op->type, strnlen(op->type, sizeof(op->type)));
	} else if (op_index != NPUQ_OP_BY_ID) {
		name_from_model(view, op_index, to);
	}
	if (op_index == NPUQ_OP_WHOLE_MODEL)
		copy_text(to.type, to.type_size, "Model", strlen("Model"));
}

static const struct npuq_shm_op *last_open_op(const struct npuq_run_view *view)
{
	const struct npuq_shm_op *found = NULL;

	for (__u32 index = 0; index < view->run.op_count; index++) {
		const struct npuq_shm_op *op = &view->area->ops[index];

		if (npuq_op_is_open(view->area, op) &&
		    (!found || READ_ONCE(op->serial) > READ_ONCE(found->serial)))
			found = op;
	}
	return found;
}

bool npuq_runs_name_open_op(struct npuq_shm *shm, __u32 slot, char *name, __u32 name_size,
			    char *type, __u32 type_size)
{
	struct npuq_run_view view;
	__u64 latest = 0;

	name[0] = type[0] = '\0';
	for (__u32 index = 0; index < npuq_shm_run_top(shm); index++) {
		const struct npuq_shm_op *op;

		if (!npuq_run_load_for(shm, index, slot, &view) ||
		    !npuq_shm_spend_budget(shm, NPUQ_RUN_STEPS, view.run.op_count))
			continue;
		op = last_open_op(&view);
		if (!op || READ_ONCE(op->begin_time) < latest)
			continue;
		latest = READ_ONCE(op->begin_time);
		npuq_run_name_op(&view, op,
				 (struct npuq_op_naming){ name, name_size, type, type_size });
	}
	return name[0];
}
