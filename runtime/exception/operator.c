// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include "common/error.h"
#include "exception/operator.h"
#include "core/tracing.h"

/* The text points into @dbg. It is empty for an operator that cannot be read. */
static void name_op(const struct npuq_dbg *dbg, uint32_t index,
		    struct npuq_text parts[NPUQ_LABEL_PARTS])
{
	struct npuq_dbg_op *op;

	parts[NPUQ_LABEL_SCOPE] = npuq_dbg_model_name(dbg);
	if (index == NPUQ_OP_WHOLE_MODEL) {
		parts[NPUQ_LABEL_NAME] = parts[NPUQ_LABEL_SCOPE];
		parts[NPUQ_LABEL_TYPE] = NPUQ_TEXT("ModelExecute");
	} else if (index < npuq_dbg_op_count(dbg) && !npuq_dbg_op_read(dbg, index, &op)) {
		parts[NPUQ_LABEL_NAME] = op->name;
		parts[NPUQ_LABEL_TYPE] = op->type;
		npuq_dbg_op_free(op);
	}
}

/* Two labels come before those of the operators: the whole model's, and that of unknown ones. */
static __attribute__((noinline)) struct npuq_label *make_labels(struct npuq_model *model)
{
	struct npuq_label *labels, *others = NULL;

	labels = calloc(2 + (size_t)npuq_dbg_op_count(model->info.dbg), sizeof(*labels));
	if (!labels || atomic_compare_exchange_strong(&model->labels, &others, labels))
		return labels;
	free(labels);
	return others;
}

/* 0 if the span is lost. */
static uint32_t label_op(struct npuq_model *model, uint64_t session, uint32_t index)
{
	struct npuq_label *labels = model->labels ?: make_labels(model), *label;
	uint32_t number;

	_Static_assert(NPUQ_OP_WHOLE_MODEL + 2 == 0 && NPUQ_OP_BY_ID + 2 == 1, "they wrap round");
	if (unlikely(!labels)) {
		npuq_span_count_lost(model->group);
		return 0;
	}
	label = &labels[index + 2];
	number = npuq_label_number(label, session);
	if (unlikely(!number)) {
		struct npuq_text parts[NPUQ_LABEL_PARTS] = {};

		name_op(model->info.dbg, index, parts);
		number = npuq_label_announce(model->group, session, label, parts);
	}
	return number;
}

void npuq_op_span_begin(struct npuq_run *run, struct npuq_shm_op *op)
{
	uint64_t session = npuq_session(npuq_shm_of(run->group));

	if (unlikely(!session))
		return;
	WRITE_ONCE(op->traced_label, run->model ? label_op(run->model, session, op->op_index) : 0);
	if (unlikely(run->model && !op->traced_label))
		return;
	WRITE_ONCE(op->traced_begin, npuq_ticks(session));
	npuq_publish(&op->traced, session);
}

void npuq_op_span_end(struct npuq_run *run, struct npuq_shm_op *op, int outcome)
{
	uint64_t session = op->traced;
	struct npuq_shm_span span;

	if (likely(session && session == npuq_session(npuq_shm_of(run->group)))) {
		npuq_tracing_describe(op, session, &span);
		span.outcome = outcome;
		span.end = npuq_ticks(session);
		npuq_span_write(run->group, session, &span);
	}
	WRITE_ONCE(op->traced, 0);
}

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
	char *text;

	if (!serial || !seen.open)
		return 0;
	npuq_tracing_describe(op, session, &span);
	smp_rmb();
	if (READ_ONCE(op->serial) != serial)
		return 0;
	copy_model(shm, &run->run, model);
	if (model->info.dbg)
		name_op(model->info.dbg, seen.op_index, parts);
	entry = malloc(sizeof(*entry) + parts[0].length + parts[1].length + parts[2].length);
	if (!entry)
		return npuq_fail_nomem();
	*entry =
		(struct npuq_open_op){ *list,  run->run.owner, seen.op_index == NPUQ_OP_WHOLE_MODEL,
				       serial, seen.age_ns,    span };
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
