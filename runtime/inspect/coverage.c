// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Whether enough of two runs was compared for the one to vouch for the other. */
#include <string.h>

#include "inspect/findings.h"

/* Fusion leaves a run with fewer operators than its reference. This many may become one. */
#define MOST_FUSED 4

enum npuq_op_kind npuq_op_kind(const struct npuq_op_run *run)
{
	static const char *const data[] = { "Data", "AippData", "AnnData", "QueueData", "RefData" };
	static const char *const constants[] = { "Const",    "Constant",   "FileConstant",
						 "Variable", "VariableV2", "ConstPlaceHolder" };
	const char *type = npuq_run_entry(run)->op_type;

	if (!*type && run->namesake)
		type = npuq_run_entry(run->namesake)->op_type;
	for (size_t i = 0; i < ARRAY_SIZE(data); i++)
		if (!strcmp(type, data[i]))
			return NPUQ_OP_DATA;
	for (size_t i = 0; i < ARRAY_SIZE(constants); i++)
		if (!strcmp(type, constants[i]))
			return NPUQ_OP_CONSTANT;
	return NPUQ_OP_COMPUTES;
}

/* That constants and inputs agree says nothing of what was computed. */
static size_t count_in(const struct npuq_coverage *coverage, const struct npuq_op_run *run)
{
	if (run->ignored)
		return 0;
	if (coverage->counts_all_tensors)
		return run->tensor_count;
	return npuq_op_kind(run) == NPUQ_OP_COMPUTES ? run->output_count : 0;
}

static size_t compared_in(const struct npuq_coverage *coverage, const struct npuq_op_run *run)
{
	return coverage->counts_all_tensors ? run->tensors_compared : run->outputs_compared;
}

static void count_outputs(struct npuq_comparison *comparison, const struct npuq_pairing *pairing,
			  const struct npuq_coverage *coverage)
{
	for (size_t i = 0; i < pairing->counts[NPUQ_REFERENCE]; i++)
		comparison->reference.outputs +=
			count_in(coverage, pairing->runs[NPUQ_REFERENCE][i]);
	for (size_t i = 0; i < pairing->counts[NPUQ_TESTED]; i++) {
		const struct npuq_op_run *run = pairing->runs[NPUQ_TESTED][i];
		size_t count = count_in(coverage, run);

		comparison->tested.outputs += count;
		if (count)
			comparison->compared_outputs += compared_in(coverage, run);
	}
}

static void fall_short(struct npuq_coverage *coverage, enum npuq_shortfall shortfall,
		       const struct npuq_op_run *witness, enum npuq_tree_side side)
{
	if (coverage->shortfall)
		return;
	coverage->shortfall = shortfall;
	coverage->witness = witness;
	coverage->witness_side = side;
}

/* One model on one device. */
struct model {
	const struct npuq_op_run *last;
	/* An operator that was not wholly compared and is the last, or ties with it. */
	const struct npuq_op_run *open_end;
	bool compared;
};

/* In the run under test each folder counts by itself, so that an old one cannot vouch for a new. */
static struct model *find_model(struct npuq_table *models, const struct npuq_dump_entry *entry,
				enum npuq_tree_side side)
{
	struct {
		uint64_t stamp;
		int64_t device;
		char name[NAME_MAX + 1];
	} key;
	size_t length = strnlen(entry->model, sizeof(key.name));
	const struct npuq_table_entry *found;

	key.stamp = side == NPUQ_TESTED ? npuq_run_stamp(entry->relative_path) : 0;
	key.device = entry->device;
	memcpy(key.name, entry->model, length);
	found = npuq_table_intern(
		models, (struct npuq_text){ (char *)&key, offsetof(typeof(key), name) + length });
	return found ? (struct model *)found->key.data - 1 : NULL;
}

static int check_models(const struct npuq_pairing *pairing, enum npuq_tree_side side,
			struct npuq_coverage *coverage)
{
	bool end_is_known = side == NPUQ_REFERENCE && pairing->order_sources[side] != NPUQ_NO_ORDER;
	struct npuq_table models = { .headroom = sizeof(struct model) };
	int ret = 0;

	for (size_t i = 0; i < pairing->counts[side]; i++) {
		const struct npuq_op_run *run = pairing->runs[side][i];
		size_t compared = compared_in(coverage, run);
		struct model *model;

		if (!count_in(coverage, run))
			continue;
		model = find_model(&models, npuq_run_entry(run), side);
		if (!model) {
			ret = -ENOMEM;
			break;
		}
		model->compared |= compared > 0;
		if (model->last && run->when[0] == NPUQ_NO_PLACE)
			continue;
		if (model->last && !npuq_runs_tie(model->last, run))
			model->open_end = NULL;
		if (compared < count_in(coverage, run) && end_is_known)
			model->open_end = run;
		model->last = run;
	}
	for (size_t i = 0; i < models.entries.count; i++) {
		const struct model *model =
			(const struct model *)models.entries.items[i].key.data - 1;

		if (!model->compared)
			fall_short(coverage, NPUQ_MODEL_NOT_COMPARED, model->last, side);
		else if (model->open_end)
			fall_short(coverage, NPUQ_END_NOT_REACHED, model->open_end, side);
	}
	npuq_table_free(&models);
	return ret;
}

int npuq_measure_coverage(struct npuq_comparison *comparison, const struct npuq_pairing *pairing,
			  struct npuq_coverage *out)
{
	bool ordered = pairing->order_sources[NPUQ_REFERENCE] != NPUQ_NO_ORDER;
	size_t compared;
	int ret;

	*out = (struct npuq_coverage){};
	count_outputs(comparison, pairing, out);
	if (!comparison->tested.outputs && !comparison->reference.outputs) {
		out->counts_all_tensors = true;
		count_outputs(comparison, pairing, out);
	}
	for (size_t side = 0; side < 2; side++) {
		for (size_t i = 0; i < pairing->counts[side]; i++) {
			const struct npuq_op_run *run = pairing->runs[side][i];

			out->ignored_operators += run->ignored && side == NPUQ_TESTED;
			if (!run->settled && run->previous && run->previous->tensors_compared)
				fall_short(out, NPUQ_RUNS_MORE_OFTEN, run, side);
		}
	}
	compared = comparison->compared_outputs;
	if (2 * compared <= comparison->tested.outputs ||
	    (ordered ? MOST_FUSED * compared < comparison->reference.outputs :
		       2 * compared <= comparison->reference.outputs))
		fall_short(out, NPUQ_TOO_FEW, NULL, NPUQ_TESTED);
	ret = check_models(pairing, NPUQ_TESTED, out);
	return ret ? ret : check_models(pairing, NPUQ_REFERENCE, out);
}
