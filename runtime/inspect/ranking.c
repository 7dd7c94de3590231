// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Ranking operators by the error that each adds to what it was fed. */
#include <search.h>
#include <string.h>
#include <sys/param.h>

#include "inspect/findings.h"
#include "inspect/verdict.h"
#include "tensor/kernels.h"

/* What is added to this much error counts half, since much of it may be that error, magnified. */
#define HALF_DOUBT 0.02
/* The worst patch of plain noise is about this much above the whole. */
#define PATCH_EXCESS 2
/* The most that an error is taken to grow by only because the values shrink around it. */
#define MOST_SHRINKING 2.5
#define LARGEST_SCORES 20
/* The outputs that stand in for an operator's inputs where those were not compared. */
#define RECENT_OUTPUTS 3

/* An error in all of a tensor shows in the first, and one in a part of it in the second. */
struct error {
	double whole, patch;
};

/* One step of one model on one device. The entry comes first, for tsearch(). */
struct step {
	struct npuq_dump_entry place;
	bool has_computed;
	const struct npuq_compare_row *recent[RECENT_OUTPUTS];
};

struct ranker {
	struct npuq_comparison *comparison;
	struct npuq_blame *blame;
	void *steps;
	/* Of the operators before this one: the largest error, and the first in the ranking. */
	struct error reached;
	const struct npuq_compare_row *leader;
	/* The operator that has the first divergence, and whether another that diverges ties with it. */
	const struct npuq_op_run *first_diverging;
	bool first_is_tied;
};

static bool is_input(const struct npuq_compare_row *row)
{
	return row->has_tensor && row->role == NPUQ_INPUT;
}

static struct error larger(struct error a, struct error b)
{
	return (struct error){ MAX(a.whole, b.whole), MAX(a.patch, b.patch) };
}

static struct error error_in(const struct npuq_compare_row *row)
{
	return (struct error){ row->error,
			       MAX(row->error, row->metrics.patch_error / PATCH_EXCESS) };
}

/*
 * An activation leaves errors as they are and makes the values smaller. A softmax or a sigmoid makes
 * absolute errors relative.
 */
static double gain_between(const struct npuq_metrics *input, const struct npuq_metrics *output)
{
	if (!output->count || input->count != output->count)
		return 1;
	if (output->of_probabilities && !input->of_probabilities)
		return MAX(1, MIN(input->typical_size, LARGEST_SCORES));
	return MAX(1, MIN(input->typical_size / output->typical_size, MOST_SHRINKING));
}

/* Robust errors make allowances for probabilities, which the sums that they weight do not. */
static struct error passed_on(const struct npuq_compare_row *row, double gain)
{
	struct error error = error_in(row);
	double plain = row->metrics.relative_distance;

	if (row->metrics.of_probabilities && plain < NPUQ_GROSS_ERROR)
		error = larger(error, (struct error){ plain, plain });
	return (struct error){ gain * error.whole, gain * error.patch };
}

/* Independent errors add up in their squares. */
static double added_to(double inherited, double error)
{
	if (!(error > inherited))
		return 0;
	return sqrt(error * error - inherited * inherited) / (1 + inherited / HALF_DOUBT);
}

static bool same_operator(const struct npuq_compare_row *a, const struct npuq_compare_row *b)
{
	return !strcmp(a->op_name, b->op_name) &&
	       !strcmp(a->tested.entry->model, b->tested.entry->model);
}

/* An operator is listed once: for the first step in which it diverges, unless another is far worse. */
static void rank(struct npuq_comparison *comparison, const struct npuq_compare_row *row)
{
	const struct npuq_compare_row **ranking = comparison->ranking;
	size_t place = 0;

	while (place < comparison->ranking_count && !same_operator(ranking[place], row))
		place++;
	if (place < comparison->ranking_count) {
		bool again =
			ranking[place]->verdict == NPUQ_DIVERGES && ranking[place]->op != row->op;

		if (row->added_error <= (again ? 2 : 1) * ranking[place]->added_error)
			return;
	} else if (place < NPUQ_MAX_RANKED) {
		comparison->ranking_count++;
	} else if (row->added_error <= ranking[--place]->added_error) {
		return;
	}
	for (; place && ranking[place - 1]->added_error < row->added_error; place--)
		ranking[place] = ranking[place - 1];
	ranking[place] = row;
}

/* Returns whether @row now leads the ranking. */
static bool weigh(struct ranker *ranker, struct npuq_compare_row *row, struct error inherited)
{
	struct error error = error_in(row);

	row->inherited_error = inherited.whole;
	row->added_error =
		MAX(added_to(inherited.whole, error.whole), added_to(inherited.patch, error.patch));
	if (row->added_error > 0)
		rank(ranker->comparison, row);
	return ranker->comparison->ranking[0] == row;
}

/* The worst verdict among an operator's inputs; NPUQ_SKIPPED if some, or all, are not known. */
static enum npuq_verdict verdict_on_inputs(const struct npuq_op_run *run)
{
	enum npuq_verdict worst = NPUQ_IDENTICAL;
	size_t i = 0;

	for (; i < run->row_count && is_input(&run->rows[i]); i++)
		worst = MAX(worst, run->rows[i].verdict);
	return i ? MIN(worst, NPUQ_SKIPPED) : NPUQ_SKIPPED;
}

/* The two worst inputs' errors together. */
static struct error error_fed(const struct npuq_op_run *run, const struct npuq_compare_row *output)
{
	struct error worst = {}, both = {};

	for (const struct npuq_compare_row *row = run->rows; is_input(row); row++) {
		struct error error = passed_on(row, gain_between(&row->metrics, &output->metrics));

		both = larger(both, (struct error){ hypot(worst.whole, error.whole),
						    hypot(worst.patch, error.patch) });
		worst = larger(worst, error);
	}
	return both;
}

/* A module that holds others ends after them, and their error is not its own. */
static bool encloses(const struct npuq_compare_row *row, const struct npuq_compare_row *before)
{
	size_t length = strlen(row->op_name);

	return before && before->op != row->op &&
	       (before->error == row->error ||
		(!strncmp(before->op_name, row->op_name, length) && before->op_name[length] &&
		 strchr("./", before->op_name[length])));
}

/* A cause that is known already may show again much later, as through a residual connection. */
static struct error error_before(const struct ranker *ranker, const struct step *step,
				 const struct npuq_compare_row *output)
{
	struct error error = {};

	if (!ranker->comparison->ordered)
		return error;
	if (ranker->leader)
		error = passed_on(ranker->leader, 1);
	for (size_t i = 0; i < RECENT_OUTPUTS && step->recent[i]; i++) {
		const struct npuq_compare_row *row = step->recent[i];

		error = larger(error,
			       passed_on(row,
					 i ? 1 : gain_between(&row->metrics, &output->metrics)));
	}
	return error;
}

static void note_divergence(struct ranker *ranker, const struct npuq_op_run *run,
			    const struct npuq_compare_row *row)
{
	if (!ranker->first_diverging) {
		ranker->first_diverging = run;
		ranker->blame->first_divergence = row;
	} else if (run != ranker->first_diverging) {
		ranker->first_is_tied |=
			!ranker->comparison->ordered || npuq_runs_tie(run, ranker->first_diverging);
	}
}

static void remember_outputs(struct ranker *ranker, struct step *step,
			     const struct npuq_op_run *run)
{
	ranker->leader = ranker->comparison->ranking[0];
	for (const struct npuq_compare_row *row = run->rows; row < run->rows + run->row_count;
	     row++) {
		if (!(row->error > 0))
			continue;
		ranker->reached = larger(ranker->reached, error_in(row));
		if (row->role != NPUQ_OUTPUT)
			continue;
		memmove(step->recent + 1, step->recent, sizeof(step->recent) - sizeof(void *));
		step->recent[0] = row;
	}
}

/* A tensor that comes from outside: through a Data operator or a constant, or as an input. */
static void weigh_arrival(struct ranker *ranker, struct npuq_compare_row *row,
			  enum npuq_op_kind kind, bool is_new)
{
	struct npuq_blame *blame = ranker->blame;

	if (kind == NPUQ_OP_DATA && (!blame->input || row->verdict > blame->input->verdict))
		blame->input = row;
	if (weigh(ranker, row, is_new ? (struct error){} : ranker->reached))
		blame->cause_kind = kind;
}

static void weigh_output(struct ranker *ranker, const struct step *step,
			 const struct npuq_op_run *run, struct npuq_compare_row *row)
{
	enum npuq_verdict inputs = verdict_on_inputs(run);
	struct error inherited = error_fed(run, row);
	struct npuq_blame *blame = ranker->blame;

	if (inputs == NPUQ_SKIPPED || encloses(row, step->recent[0]))
		inherited = larger(inherited, error_before(ranker, step, row));
	/* An index that comes from wrong values is wholly wrong, through no fault of its own. */
	if (npuq_is_discrete(row->tested.dtype) && inputs >= NPUQ_DIVERGES &&
	    ranker->first_diverging && ranker->comparison->ordered)
		inherited = larger(inherited, error_in(row));
	if (weigh(ranker, row, inherited)) {
		blame->cause_kind = NPUQ_OP_COMPUTES;
		blame->cause_inputs_known = inputs != NPUQ_SKIPPED;
	}
	blame->undecided |= row->verdict == NPUQ_DIVERGES && inputs == NPUQ_SKIPPED;
	if (row->verdict != NPUQ_IDENTICAL && inputs == NPUQ_IDENTICAL && !blame->first_difference)
		blame->first_difference = row;
}

static void weigh_operator(struct ranker *ranker, struct step *step, const struct npuq_op_run *run)
{
	enum npuq_op_kind kind = npuq_op_kind(run);

	for (struct npuq_compare_row *row = run->rows; row < run->rows + run->row_count; row++) {
		if (row->verdict > NPUQ_DIVERGES)
			continue;
		if (kind != NPUQ_OP_COMPUTES)
			weigh_arrival(ranker, row, kind, kind == NPUQ_OP_CONSTANT);
		else if (!is_input(row))
			weigh_output(ranker, step, run, row);
		else if (ranker->comparison->ordered)
			weigh_arrival(ranker, row,
				      step->has_computed ? NPUQ_OP_CONSTANT : NPUQ_OP_DATA, false);
		if (row->verdict == NPUQ_DIVERGES)
			note_divergence(ranker, run, row);
	}
	step->has_computed |= kind == NPUQ_OP_COMPUTES;
	remember_outputs(ranker, step, run);
}

int npuq_order_places(const void *left, const void *right)
{
	const struct npuq_dump_entry *a = left, *b = right;

	return ORDER(a->step, b->step) ?: ORDER(a->device, b->device) ?: strcmp(a->model, b->model);
}

static struct step *find_step(struct ranker *ranker, const struct npuq_dump_entry *entry)
{
	struct step *const *found = tfind(entry, &ranker->steps, npuq_order_places), *step;

	if (found)
		return *found;
	step = calloc(1, sizeof(*step));
	if (!step)
		return NULL;
	step->place = *entry;
	if (tsearch(step, &ranker->steps, npuq_order_places))
		return step;
	free(step);
	return NULL;
}

int npuq_rank_operators(struct npuq_comparison *comparison, const struct npuq_pairing *pairing,
			struct npuq_blame *out)
{
	struct ranker ranker = { comparison, out };
	int ret = 0;

	*out = (struct npuq_blame){};
	comparison->ordered = pairing->order_sources[NPUQ_TESTED] != NPUQ_NO_ORDER;
	for (size_t i = 0; i < pairing->counts[NPUQ_TESTED] && !ret; i++) {
		const struct npuq_op_run *run = pairing->runs[NPUQ_TESTED][i];
		struct step *step = find_step(&ranker, npuq_run_entry(run));

		if (!step)
			ret = npuq_fail_nomem();
		else if (!run->ignored)
			weigh_operator(&ranker, step, run);
	}
	tdestroy(ranker.steps, free);
	if (ranker.first_is_tied)
		comparison->ordered = false;
	if (out->first_divergence && (!ranker.first_is_tied || out->cause_inputs_known ||
				      out->cause_kind != NPUQ_OP_COMPUTES))
		out->cause = comparison->ranking[0];
	if (out->cause && out->cause_kind == NPUQ_OP_COMPUTES)
		comparison->culprit = out->cause;
	return ret;
}
