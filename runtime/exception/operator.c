// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include "common/error.h"
#include "common/text.h"
#include "core/tracing.h"
#include "exception/operator.h"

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

		npuq_op_label(model->info.dbg, index, parts);
		number = npuq_label_announce(model->group, session, label, parts);
	}
	return number;
}

static uint32_t label_undeclared(struct npuq_run *run, uint64_t session,
				 const struct npuq_shm_op *op)
{
	struct npuq_text parts[NPUQ_LABEL_PARTS] = {};
	struct npuq_label once = {};

	if (run->model)
		parts[NPUQ_LABEL_SCOPE] = npuq_dbg_model_name(run->model->info.dbg);
	parts[NPUQ_LABEL_NAME] = text_of(op->name);
	parts[NPUQ_LABEL_TYPE] = text_of(op->type);
	return npuq_label_announce(run->group, session, &once, parts);
}

void npuq_op_span_begin(struct npuq_run *run, struct npuq_shm_op *op)
{
	uint64_t session = npuq_session(npuq_shm_of(run->group));

	if (unlikely(!session))
		return;
	if (unlikely(op->op_index == NPUQ_OP_UNDECLARED))
		WRITE_ONCE(op->traced_label, label_undeclared(run, session, op));
	else
		WRITE_ONCE(op->traced_label,
			   run->model ? label_op(run->model, session, op->op_index) : 0);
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
