// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include "common/error.h"
#include "common/text.h"
#include "core/tracing.h"
#include "model/registered.h"
#include "status/open_ops.h"

/* A private copy, since its owner may close the model at any time. */
struct model_copy {
	uint64_t handle;
	uint8_t *bytes;
	struct npuq_model_info info;
};

static void forget_model(struct model_copy *copy)
{
	npuq_model_info_close(&copy->info);
	free(copy->bytes);
	*copy = (struct model_copy){};
}

/* Leaves no .dbg if the run has no model, or no longer. */
static void copy_model(struct npuq_shm *shm, const struct npuq_shm_run *run,
		       struct model_copy *copy)
{
	struct npuq_shm_mbuf *mbuf = npuq_shm_mbuf(shm, npuq_handle_index(run->model));
	uint64_t state = npuq_observe(&mbuf->state), size = READ_ONCE(mbuf->size);
	const void *from = npuq_shm_at(shm, npuq_shm_place(shm, mbuf), size);

	if (copy->handle == run->model)
		return;
	forget_model(copy);
	copy->handle = run->model;
	if (!from || state != npuq_state(NPUQ_PRIVATE, npuq_member_slot(run->owner),
					 npuq_handle_serial(run->model)))
		return;
	copy->bytes = malloc(size);
	if (!copy->bytes)
		return;
	memcpy(copy->bytes, from, size);
	smp_rmb();
	if (READ_ONCE(mbuf->state) == state)
		npuq_model_info_read((struct npuq_bytes){ copy->bytes, size }, &copy->info);
}

static int list_op(struct npuq_shm *shm, uint64_t session, const struct npuq_run_view *run,
		   const struct npuq_shm_op *op, struct model_copy *model,
		   struct npuq_open_op **list)
{
	struct npuq_text parts[NPUQ_LABEL_PARTS] = {};
	struct npuq_open_op *entry;
	struct npuq_shm_span span;
	struct npuq_record_op seen;
	uint64_t serial = npuq_describe_op(run, op, &seen);
	char name[NPUQ_UNDECLARED_NAME_SIZE], type[NPUQ_OP_TYPE_SIZE], *text;
	uint64_t in_model = READ_ONCE(op->in_model);

	if (!serial || !seen.open)
		return 0;
	npuq_tracing_describe(op, session, &span);
	if (seen.op_index == NPUQ_OP_UNDECLARED)
		npuq_run_name_op(run, op,
				 (struct npuq_op_naming){ name, sizeof(name), type, sizeof(type) });
	smp_rmb();
	if (READ_ONCE(op->serial) != serial)
		return 0;
	copy_model(shm, &run->run, model);
	if (model->info.dbg)
		npuq_op_label(model->info.dbg, seen.op_index, parts);
	if (seen.op_index == NPUQ_OP_UNDECLARED) {
		parts[NPUQ_LABEL_NAME] = text_of(name);
		parts[NPUQ_LABEL_TYPE] = text_of(type);
	}
	entry = malloc(sizeof(*entry) + parts[0].length + parts[1].length + parts[2].length);
	if (!entry)
		return npuq_fail_nomem();
	*entry = (struct npuq_open_op){
		*list,	  run->run.owner, seen.op_index == NPUQ_OP_WHOLE_MODEL,
		in_model, serial,	  seen.age_ns,
		span
	};
	text = entry->text;
	for (unsigned int part = 0; part < NPUQ_LABEL_PARTS; part++) {
		entry->parts[part] = (struct npuq_text){ text, parts[part].length };
		text = mempcpy(text, parts[part].data ?: "", parts[part].length);
	}
	*list = entry;
	return 0;
}

int npuq_open_ops_list(struct npuq_shm *shm, uint64_t session, struct npuq_open_op **out)
{
	struct npuq_open_op *list = NULL;
	struct model_copy model = {};
	struct npuq_run_view run;
	int ret = 0;

	for (uint32_t index = npuq_shm_run_top(shm); !ret && index--;) {
		if (!npuq_run_load(shm, index, &run))
			continue;
		for (uint32_t op = 0; !ret && op < run.run.op_count; op++)
			if (npuq_op_is_open(run.area, &run.area->ops[op]))
				ret = list_op(shm, session, &run, &run.area->ops[op], &model,
					      &list);
	}
	forget_model(&model);
	if (ret)
		npuq_open_ops_free(list);
	else
		*out = list;
	return ret;
}

void npuq_open_ops_free(struct npuq_open_op *list)
{
	for (struct npuq_open_op *next; list; list = next) {
		next = list->next;
		free(list);
	}
}
