// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The outcome of a comparison, and its summary. That leads with what matters most. */
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "common/error.h"
#include "inspect/findings.h"

#define LINE_SIZE 4096

struct findings {
	const struct npuq_comparison *comparison;
	const struct npuq_pairing *pairing;
	struct npuq_coverage coverage;
	struct npuq_blame blame;
	size_t problems;
	/* Whether the tested tree has a folder without dumps that is newer than all with some. */
	bool newest_is_empty;
	FILE *to;
};

static const char *const side_names[] = { "the run", "the reference" };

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

/* Names come from files, and must not reach a terminal as they are. */
static __printf(2, 3) void print_line(FILE *to, const char *format, ...)
{
	char line[LINE_SIZE], shown[LINE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	fprintf(to, "%s\n", npuq_printable(shown, sizeof(shown), line, strlen(line)));
}

struct operator_text {
	char text[3 * LINE_SIZE / 4];
};

/* Such as "Add layer5/add, output 0 (step 1)". @row may be null. */
static struct operator_text operator_text(const struct npuq_dump_entry *entry,
					  const struct npuq_compare_row *row)
{
	char buffer[LINE_SIZE / 8], tensor[32] = "";
	const char *place = npuq_place_text(buffer, sizeof(buffer), entry);
	struct operator_text out;

	if (row)
		snprintf(tensor, sizeof(tensor), ", %s %u", npuq_role_name(row->role), row->index);
	snprintf(out.text, sizeof(out.text), "%.200s%s%.2000s%s%s%s%s", entry->op_type,
		 *entry->op_type ? " " : "", row ? row->op_name : entry->op_name, tensor,
		 *place ? " (" : "", place, *place ? ")" : "");
	return out;
}

static void print_finding(FILE *to, const char *opening, const struct npuq_compare_row *row)
{
	print_line(to, "%s: %s%s%s%s%s.", opening, operator_text(row->tested.entry, row).text,
		   *row->breach ? ": " : "", row->breach, *row->note ? "; " : "", row->note);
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
	else
		fputs("If the operators' names differ, give a name map.\n", to);
}

static void print_cause(const struct findings *findings)
{
	static const char *const openings[] = {
		[NPUQ_OP_COMPUTES] = "Adds the most error",
		[NPUQ_OP_DATA] = "The models' inputs differ",
		[NPUQ_OP_CONSTANT] = ("A weight, another input of the model, or the output of an "
				      "operator that was not dumped differs"),
	};
	const struct npuq_blame *blame = &findings->blame;
	const struct npuq_compare_row *cause = blame->cause, *first = blame->first_divergence;
	bool ordered = findings->comparison->ordered;
	FILE *to = findings->to;

	if (!cause && !ordered) {
		fputs("Several operators diverge, and their order is not known: neither the files' "
		      "names nor their times give it.\n",
		      to);
		return;
	}
	if (cause)
		print_finding(to, openings[blame->cause_kind], cause);
	if (!cause || (first->op != cause->op && ordered))
		print_finding(to, "First to diverge", first);
	if (findings->comparison->culprit && !blame->cause_inputs_known)
		fputs("Its inputs were not compared, so it is held against the outputs before it.\n",
		      to);
	else if (!findings->comparison->culprit && blame->undecided)
		fputs("Later operators diverge too, but the dumps lack the inputs that would tell "
		      "why; set dump_mode to all.\n",
		      to);
}

static void print_shortfall(const struct findings *findings)
{
	const struct npuq_coverage *coverage = &findings->coverage;
	const struct npuq_dump_entry *entry = npuq_run_entry(coverage->witness);
	const char *side = side_names[coverage->witness_side];
	FILE *to = findings->to;

	switch (coverage->shortfall) {
	case NPUQ_ENOUGH:
		break;
	case NPUQ_TOO_FEW:
		fputs("Too little was compared: too many outputs have no counterpart.\n", to);
		break;
	case NPUQ_END_NOT_REACHED:
		print_line(
			to,
			"Too little was compared: the reference ends with %s, and the run lacks an output of it.",
			operator_text(entry, NULL).text);
		break;
	case NPUQ_RUNS_MORE_OFTEN:
		print_line(
			to,
			"Too little was compared: %s has %s more often than %s. Does it hold several runs or steps?",
			side, operator_text(entry, NULL).text, side_names[!coverage->witness_side]);
		break;
	case NPUQ_MODEL_NOT_COMPARED:
		print_line(to,
			   "Too little was compared: nothing of the model that ends with %s in %s.",
			   operator_text(entry, NULL).text, side);
		break;
	}
}

static void print_outcome(const struct findings *findings)
{
	const struct npuq_comparison *comparison = findings->comparison;
	const struct npuq_compare_row *difference = findings->blame.first_difference;
	const struct npuq_compare_row *cause = findings->blame.cause;
	FILE *to = findings->to;

	if (findings->newest_is_empty)
		print_line(to, "The newest run left no dumps: its folder, %" PRIu64 ", has none.",
			   findings->pairing->trees[NPUQ_TESTED]->newest_stamp);
	if (findings->blame.first_divergence)
		print_cause(findings);
	if (count_compared(comparison))
		print_shortfall(findings);
	else
		explain_no_pairs(to, comparison);
	if (findings->problems)
		fprintf(to, "Files that could not be read: %zu.\n", findings->problems);
	if (comparison->passed)
		fputs("No operator diverges.\n", to);
	if (difference && difference->verdict == NPUQ_AGREES && comparison->ordered &&
	    (!cause || difference->op < cause->op))
		print_finding(to, "First difference from identical inputs, within the thresholds",
			      difference);
}

static void print_inputs(const struct findings *findings)
{
	const struct npuq_blame *blame = &findings->blame;

	if (!blame->input)
		fputs("The models' inputs were not compared.\n", findings->to);
	else if (blame->input->verdict == NPUQ_IDENTICAL)
		fputs("The models' inputs are identical.\n", findings->to);
	else if (blame->input->verdict == NPUQ_AGREES)
		fputs("The models' inputs agree, but are not identical.\n", findings->to);
	else if (!blame->cause || blame->cause_kind != NPUQ_OP_DATA)
		print_finding(findings->to, "The models' inputs differ", blame->input);
}

static size_t count_statistics(const struct npuq_comparison *comparison)
{
	size_t count = 0;

	for (size_t i = 0; i < comparison->row_count; i++)
		count += comparison->rows[i].tested.statistics &&
			 comparison->rows[i].verdict <= NPUQ_DIVERGES;
	return count;
}

/* What the outcome rests on. */
static void print_grounds(const struct findings *findings)
{
	const struct npuq_comparison *comparison = findings->comparison;
	const struct npuq_pairing *pairing = findings->pairing;
	const struct npuq_name_map *map = &pairing->name_map;
	size_t statistics = count_statistics(comparison), unused = 0, example = 0;
	FILE *to = findings->to;

	for (size_t side = 0; side < 2; side++)
		if (pairing->newest[side].earlier_folders)
			fprintf(to,
				"The folder of %s holds several runs; the newest, from %" PRIu64
				", was taken.\n",
				side_names[side], pairing->newest[side].first);
	if (findings->blame.first_divergence && comparison->ordered &&
	    pairing->order_sources[NPUQ_TESTED] == NPUQ_ORDER_OF_FILE_TIMES)
		fputs("The order of the operators is that of the files' times.\n", to);
	if (statistics)
		fprintf(to,
			"Tensors compared by statistics, which miss a few wrong values and any reordering: %zu.\n",
			statistics);
	for (size_t i = map->count; i--;) {
		unused += !map->rules[i].used;
		example = map->rules[i].used ? example : i;
	}
	if (unused)
		print_line(to, "Names in the map that the run lacks: %zu, such as %s.", unused,
			   pairing->opts->name_map[example].tested);
	if (pairing->opts->ignored_type_count)
		fprintf(to, "Operators of the run that were ignored: %zu.\n",
			findings->coverage.ignored_operators);
	fprintf(to, "%s compared: %zu, of %zu in the run and %zu in the reference.\n",
		findings->coverage.counts_all_tensors ? "Tensors" : "Outputs",
		comparison->compared_outputs, comparison->tested.outputs,
		comparison->reference.outputs);
}

static int write_summary(struct npuq_comparison *comparison, struct findings *findings)
{
	const size_t *totals = comparison->totals;
	char *summary = NULL;
	size_t size;
	int ret;

	findings->to = open_memstream(&summary, &size);
	if (!findings->to)
		return npuq_fail_nomem();
	print_outcome(findings);
	if (count_compared(comparison))
		print_inputs(findings);
	print_grounds(findings);
	fprintf(findings->to,
		"Identical: %zu, agreeing: %zu, diverging: %zu, skipped: %zu, unpaired: %zu.\n",
		totals[NPUQ_IDENTICAL], totals[NPUQ_AGREES], totals[NPUQ_DIVERGES],
		totals[NPUQ_SKIPPED], totals[NPUQ_UNPAIRED]);
	ret = ferror(findings->to) | fclose(findings->to) ? npuq_fail_nomem() : 0;
	comparison->summary = summary;
	return ret;
}

static const char *name_run(struct npuq_pairing *pairing, enum npuq_tree_side side)
{
	const struct npuq_dump_tree *tree = pairing->trees[side];
	const struct npuq_dump_entry *entry = &tree->files.items[0]->entry;
	size_t length = entry->relative_path - entry->path;
	char path[PATH_MAX + 32];

	if (pairing->newest[side].earlier_folders)
		snprintf(path, sizeof(path), "%.*s%" PRIu64, (int)length, entry->path,
			 pairing->newest[side].first);
	else if (tree->single_file || length < 2)
		snprintf(path, sizeof(path), "%s", entry->path);
	else
		snprintf(path, sizeof(path), "%.*s", (int)length - 1, entry->path);
	return npuq_arena_text(&pairing->arena, path, strlen(path));
}

int npuq_conclude(struct npuq_comparison *comparison, struct npuq_pairing *pairing)
{
	struct npuq_dump_tree *const *trees = pairing->trees;
	struct findings findings = {
		comparison,
		pairing,
		.problems = trees[0]->problems + (trees[1] == trees[0] ? 0 : trees[1]->problems),
		.newest_is_empty =
			trees[NPUQ_TESTED]->newest_stamp > pairing->newest[NPUQ_TESTED].last,
	};
	int ret;

	for (size_t i = 0; i < comparison->row_count; i++)
		comparison->totals[comparison->rows[i].verdict]++;
	comparison->tested.path = name_run(pairing, NPUQ_TESTED);
	comparison->reference.path = name_run(pairing, NPUQ_REFERENCE);
	if (!comparison->tested.path || !comparison->reference.path)
		return npuq_fail_nomem();
	ret = npuq_measure_coverage(comparison, pairing, &findings.coverage);
	if (!ret)
		ret = npuq_rank_operators(comparison, pairing, &findings.blame);
	if (ret)
		return ret;
	if (pairing->opts->partial && count_compared(comparison))
		findings.coverage.shortfall = NPUQ_ENOUGH;
	comparison->inputs = findings.blame.input ? findings.blame.input->verdict : NPUQ_SKIPPED;
	comparison->passed = !findings.coverage.shortfall && !comparison->totals[NPUQ_DIVERGES] &&
			     !findings.problems && !findings.newest_is_empty;
	return write_summary(comparison, &findings);
}
