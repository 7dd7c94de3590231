// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Whether a pair of tensors can be judged, and by what. */
#include "inspect/verdict.h"

/* Returns whether it is missing. Statistics are so marked for want of bytes that they never had. */
static bool note_mark(struct npuq_row_text *text, const char *whose,
		      const struct npuq_loaded_tensor *loaded)
{
	enum npuq_dump_mark mark = loaded->recorded ? NPUQ_DUMP_INTACT : loaded->tensor->mark;

	if (mark != NPUQ_DUMP_INTACT)
		npuq_add_note(text, whose,
			      mark == NPUQ_DUMP_MISSING ? " is missing from its dump" :
							  " may have changed while it was dumped");
	return mark == NPUQ_DUMP_MISSING;
}

static bool is_quantised(enum npuq_dtype dtype)
{
	return dtype == NPUQ_DT_INT8 || dtype == NPUQ_DT_UINT8 || dtype == NPUQ_DT_INT4 ||
	       dtype == NPUQ_DT_QINT8 || dtype == NPUQ_DT_QUINT8;
}

void npuq_judge(const struct npuq_compare_opts *opts, const struct npuq_loaded_tensor *tested,
		const struct npuq_loaded_tensor *reference, struct npuq_compare_row *row,
		struct npuq_row_text *text)
{
	const struct npuq_tensor *a = &tested->tensor->tensor, *b = &reference->tensor->tensor;
	bool missing;

	*text->shape = *text->breach = *text->note = '\0';
	row->verdict = NPUQ_SKIPPED;
	missing = note_mark(text, "the tensor", tested);
	if (note_mark(text, "the reference", reference) || missing)
		return;
	/* It comes from a quantiser, which is most likely what is being ignored. */
	if (opts->ignored_type_count && row->role == NPUQ_INPUT &&
	    is_quantised(a->dtype) != is_quantised(b->dtype))
		npuq_add_note(text, "quantised on one side only", "");
	else if (tested->recorded || reference->recorded)
		npuq_judge_statistics(opts, tested, reference, row, text);
	else
		npuq_judge_values(opts, a, b, npuq_order_for(opts->order, tested, reference), row,
				  text);
}
