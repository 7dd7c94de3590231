// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What a comparison's rows add up to: whether the inputs differ, and which operator is to blame. */
#include <inttypes.h>
#include <search.h>
#include <string.h>

#include "common/error.h"
#include "inspect/tree.h"
#include "inspect/verdict.h"

#define LINE_SIZE 4096

struct findings {
	/* The worst of the models' inputs. */
	const struct npuq_compare_row *input;
	const struct npuq_compare_row *first_divergence;
	/* The first output that is not identical although its operator's inputs are. */
	const struct npuq_compare_row *first_difference;
	bool culprit_inputs_known;
	/* Whether an output diverges that can be neither blamed nor excused. */
	bool undecided;
	/* The steps that have had their first operator, as a tsearch() tree of entries. */
	void *steps;
};

const char *npuq_place_text(char *out, size_t size, const struct npuq_dump_entry *entry)
{
	char device[32] = "", step[32] = "";

	if (entry->device >= 0)
		sprintf(device, ", device %" PRId64, entry->device);
	if (entry->step >= 0)
		sprintf(step, ", step %" PRId64, entry->step);
	snprintf(out, size, "%s%s%s%s", device, *entry->model ? ", model " : "", entry->model,
		 step);
	return *out ? out + strlen(", ") : out;
}

int npuq_order_places(const void *left, const void *right)
{
	const struct npuq_dump_entry *a = left, *b = right;

	return ORDER(a->step, b->step) ?: ORDER(a->device, b->device) ?: strcmp(a->model, b->model);
}

static void keep_entry(void *entry)
{
}

/* The operators through which a graph takes its inputs. */
static bool is_data_op(const char *type)
{
	static const char *const types[] = { "Data", "AippData", "AnnData", "QueueData",
					     "RefData" };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (!strcmp(type, types[i]))
			return true;
	return false;
}

/* The worst verdict among an operator's inputs; NPUQ_SKIPPED if that is unknown. */
static enum npuq_verdict verdict_on_inputs(const struct npuq_compare_row *rows, size_t count)
{
	enum npuq_verdict worst = NPUQ_IDENTICAL;
	bool any = false;

	for (size_t i = 0; i < count; i++) {
		if (!rows[i].has_tensor || rows[i].role != NPUQ_INPUT)
			continue;
		if (rows[i].verdict == NPUQ_DIVERGES)
			return NPUQ_DIVERGES;
		any = true;
		if (rows[i].verdict > worst)
			worst = rows[i].verdict;
	}
	return any && worst < NPUQ_SKIPPED ? worst : NPUQ_SKIPPED;
}

static void weigh_output(struct npuq_comparison *comparison, struct findings *findings,
			 const struct npuq_compare_row *row, enum npuq_verdict inputs)
{
	/* With its inputs unknown, an operator may only be passing on what went wrong before. */
	bool to_blame = inputs <= NPUQ_AGREES || !findings->first_divergence;

	if (row->verdict == NPUQ_DIVERGES && to_blame && !comparison->culprit) {
		comparison->culprit = row;
		findings->culprit_inputs_known = inputs <= NPUQ_AGREES;
	}
	findings->undecided |= row->verdict == NPUQ_DIVERGES && inputs == NPUQ_SKIPPED;
	if (row->verdict != NPUQ_IDENTICAL && inputs == NPUQ_IDENTICAL &&
	    !findings->first_difference)
		findings->first_difference = row;
}

/* @rows are those of one operator of the tested run, inputs first. */
static int weigh_operator(struct npuq_comparison *comparison, struct findings *findings,
			  const struct npuq_compare_row *rows, size_t count)
{
	const struct npuq_dump_entry *entry = rows->tested.entry, *const * first;
	enum npuq_verdict inputs = verdict_on_inputs(rows, count);
	bool data_op = is_data_op(entry->op_type);

	first = tsearch(entry, &findings->steps, npuq_order_places);
	if (!first)
		return npuq_fail_nomem();
	for (const struct npuq_compare_row *row = rows; row < rows + count; row++) {
		if (row->verdict > NPUQ_DIVERGES)
			continue;
		if (data_op || (*first == entry && row->role == NPUQ_INPUT)) {
			if (!findings->input || row->verdict > findings->input->verdict)
				findings->input = row;
		} else if (row->role == NPUQ_OUTPUT) {
			weigh_output(comparison, findings, row, inputs);
		}
		if (row->verdict == NPUQ_DIVERGES && !findings->first_divergence)
			findings->first_divergence = row;
	}
	return 0;
}

static void print_finding(FILE *to, const char *opening, const struct npuq_compare_row *row)
{
	const struct npuq_dump_entry *entry = row->tested.entry;
	char buffer[LINE_SIZE / 4], line[LINE_SIZE], shown[LINE_SIZE];
	const char *place = npuq_place_text(buffer, sizeof(buffer), entry);

	snprintf(line, sizeof(line), "%s: %s%s%.2000s, %s %u%s%s%s%s%s%s%s.", opening,
		 entry->op_type, *entry->op_type ? " " : "", row->op_name,
		 npuq_role_name(row->role), row->index, *place ? " (" : "", place,
		 *place ? ")" : "", *row->breach ? ": " : "", row->breach, *row->note ? "; " : "",
		 row->note);
	fprintf(to, "%s\n", npuq_printable(shown, sizeof(shown), line, strlen(line)));
}

static size_t count_compared(const struct npuq_comparison *comparison)
{
	const size_t *totals = comparison->totals;

	return totals[NPUQ_IDENTICAL] + totals[NPUQ_AGREES] + totals[NPUQ_DIVERGES];
}

/* Most often the two models were compiled under different names. */
static void explain_no_pairs(FILE *to, const struct npuq_comparison *comparison)
{
	const struct npuq_dump_entry *tested = NULL, *reference = NULL;

	fputs("Nothing pairs: the two sides have no tensor in common.\n", to);
	for (size_t i = 0; i < comparison->row_count; i++) {
		tested = tested ?: comparison->rows[i].tested.entry;
		reference = reference ?: comparison->rows[i].reference.entry;
	}
	if (!tested || !reference)
		return;
	if (*tested->model && *reference->model && strcmp(tested->model, reference->model) != 0)
		fputs("The models' names differ; to ignore that, compare the two models' folders.\n",
		      to);
	else if (tested->device >= 0 && reference->device >= 0 &&
		 tested->device != reference->device)
		fputs("The devices differ; to ignore that, compare the two devices' folders.\n",
		      to);
}

static void print_summary(FILE *to, const struct npuq_comparison *comparison,
			  const struct findings *findings, size_t problems)
{
	const struct npuq_compare_row *difference = findings->first_difference;
	const struct npuq_compare_row *first = findings->first_divergence;
	const size_t *totals = comparison->totals;

	if (!count_compared(comparison))
		explain_no_pairs(to, comparison);
	else if (!findings->input)
		fputs("The models' inputs were not compared: the dumps lack them.\n", to);
	else if (comparison->inputs == NPUQ_DIVERGES)
		print_finding(to, "The models' inputs differ", findings->input);
	else
		fprintf(to, "The models' inputs %s.\n",
			comparison->inputs == NPUQ_AGREES ? "agree, but are not identical" :
							    "are identical");

	if (first && first != findings->input && first->role == NPUQ_INPUT)
		print_finding(to,
			      "A weight, another input of the model, or the output of an operator "
			      "that was not dumped differs",
			      first);
	if (comparison->culprit)
		print_finding(to,
			      findings->culprit_inputs_known ?
				      "First operator whose inputs agree and whose outputs do not" :
				      "First operator that diverges, its inputs not compared",
			      comparison->culprit);
	else if (findings->undecided)
		fputs("Later operators diverge too, but the dumps lack the inputs that would tell "
		      "why; set dump_mode to all.\n",
		      to);
	else if (count_compared(comparison))
		fprintf(to, "No operator diverges%s.\n", first ? " unless its inputs do" : "");
	if (difference && difference->verdict == NPUQ_AGREES &&
	    (!comparison->culprit || difference->op < comparison->culprit->op))
		print_finding(to, "First difference from identical inputs, within the thresholds",
			      difference);

	fprintf(to, "Identical: %zu, agreeing: %zu, diverging: %zu, skipped: %zu, unpaired: %zu.\n",
		totals[NPUQ_IDENTICAL], totals[NPUQ_AGREES], totals[NPUQ_DIVERGES],
		totals[NPUQ_SKIPPED], totals[NPUQ_UNPAIRED]);
	if (problems)
		fprintf(to, "Files that could not be read: %zu.\n", problems);
}

int npuq_conclude(struct npuq_comparison *comparison, size_t problems)
{
	const struct npuq_compare_row *rows = comparison->rows;
	struct findings findings = {};
	char *summary = NULL;
	size_t size;
	FILE *memory;
	int ret = 0;

	for (size_t first = 0, end = 0; first < comparison->row_count && !ret; first = end) {
		for (; end < comparison->row_count && rows[end].op == rows[first].op; end++)
			comparison->totals[rows[end].verdict]++;
		if (rows[first].tested.entry)
			ret = weigh_operator(comparison, &findings, &rows[first], end - first);
	}
	tdestroy(findings.steps, keep_entry);
	comparison->inputs = findings.input ? findings.input->verdict : NPUQ_SKIPPED;
	comparison->passed = count_compared(comparison) && !findings.first_divergence && !problems;

	memory = ret ? NULL : open_memstream(&summary, &size);
	if (!memory)
		return npuq_fail_nomem();
	print_summary(memory, comparison, &findings, problems);
	ret = ferror(memory) | fclose(memory) ? npuq_fail_nomem() : 0;
	comparison->summary = summary;
	return ret;
}
