// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <math.h>
#include <string.h>

#include "dump.h"

/* After the first divergence nearly everything diverges, and the rest would scroll it away. */
#define NOTABLE_ROWS_SHOWN 10
#define ROW_FORMAT "%6s %-9s %-9s %9s %10s %10s  "

struct compare {
	struct dump_source source;
	const char *csv, *html;
	bool all;
	struct npuq_thresholds thresholds;
	struct npuq_comparison *result;
	/* What print_report() prints. */
	enum npuq_report_format format;
};

/* Whether the rows are of several, so that each must name its own. */
struct variety {
	bool devices, models;
};

static struct variety variety_of(const struct npuq_comparison *result)
{
	struct variety variety = {};

	for (size_t i = 1; i < result->row_count; i++) {
		const struct npuq_dump_entry *first = npuq_row_entry(result->rows);
		const struct npuq_dump_entry *entry = npuq_row_entry(&result->rows[i]);

		variety.devices |= entry->device != first->device;
		variety.models |= strcmp(entry->model, first->model) != 0;
	}
	return variety;
}

static void print_row(const struct npuq_compare_row *row, struct variety variety)
{
	const struct npuq_dump_entry *entry = npuq_row_entry(row);
	char op[24], tensor[24] = "-", cells[3][32] = { "-", "-", "-" };

	snprintf(op, sizeof(op), "%zu", row->op);
	if (row->has_tensor)
		snprintf(tensor, sizeof(tensor), "%s.%u", npuq_role_name(row->role), row->index);
	if (row->has_metrics) {
		snprintf(cells[0], sizeof(*cells), "%.6f",
			 isnan(row->metrics.cosine) ? NAN : row->metrics.cosine);
		snprintf(cells[1], sizeof(*cells), "%.3g", fabs(row->metrics.relative_distance));
		snprintf(cells[2], sizeof(*cells), "%.3g", fabs(row->metrics.max_absolute_error));
	}
	printf(ROW_FORMAT, op, npuq_verdict_name(row->verdict), tensor, cells[0], cells[1],
	       cells[2]);
	print_safely(stdout, row->op_name);
	if (variety.devices && entry->device >= 0)
		printf(", device %lld", (long long)entry->device);
	if (variety.models && *entry->model) {
		fputs(", model ", stdout);
		print_safely(stdout, entry->model);
	}
	if (entry->step >= 0)
		printf(", step %lld", (long long)entry->step);
	if (*row->note)
		printf(" (%s)", row->note);
	putchar('\n');
}

static void print_text(const struct compare *compare)
{
	const struct npuq_comparison *result = compare->result;
	struct variety variety = variety_of(result);
	size_t shown = 0, notable = 0;

	fputs(result->summary, stdout);
	for (const struct npuq_compare_row *row = result->rows;
	     row < result->rows + result->row_count; row++) {
		if (!compare->all && row->verdict <= NPUQ_DIVERGES &&
		    ((row->verdict <= NPUQ_AGREES && !*row->note) ||
		     ++notable > NOTABLE_ROWS_SHOWN))
			continue;
		if (!shown++)
			printf("\n" ROW_FORMAT "OPERATOR\n", "#", "VERDICT", "TENSOR", "COSINE",
			       "DISTANCE", "MAX ERROR");
		print_row(row, variety);
	}
	if (notable > NOTABLE_ROWS_SHOWN)
		printf("%zu more diverge or have a remark; --all lists every tensor.\n",
		       notable - NOTABLE_ROWS_SHOWN);
}

static int print_report(FILE *to, void *context)
{
	const struct compare *compare = context;

	return npuq_comparison_print(compare->result, compare->format, to) ? fail_library() :
									     EXIT_SUCCESS;
}

static int write_report(struct compare *compare, enum npuq_report_format format, const char *path)
{
	compare->format = format;
	return path ? print_to_file(path, print_report, compare) : EXIT_SUCCESS;
}

static int compare_trees(struct compare *compare)
{
	const struct npuq_compare_opts opts = { sizeof(opts), compare->source.order,
						&compare->thresholds };
	int status;

	status = npuq_compare(compare->source.trees[0], compare->source.trees[1], &opts,
			      &compare->result);
	end_progress();
	if (status)
		return fail_library();
	status = compare->result->passed ? EXIT_SUCCESS : EXIT_FAILURE;
	if (compare->source.json)
		status |= write_report(compare, NPUQ_REPORT_JSON, "-");
	else if (!is_stdout(compare->csv) && !is_stdout(compare->html))
		print_text(compare);
	status |= write_report(compare, NPUQ_REPORT_CSV, compare->csv);
	status |= write_report(compare, NPUQ_REPORT_HTML, compare->html);
	npuq_comparison_free(compare->result);
	return status;
}

static double parse_limit(struct argp_state *state, const char *text, double min, double max)
{
	char *end;
	double limit = strtod(text, &end);

	if (end == text || *end || !(limit >= min && limit <= max))
		argp_error(state, "'%s' is not a number from %g to %g", text, min, max);
	return limit;
}

static void store_cosine(struct argp_state *state, const char *text,
			 const struct command_option *option)
{
	*(double *)option->to = parse_limit(state, text, -1, 1);
}

static void store_error(struct argp_state *state, const char *text,
			const struct command_option *option)
{
	*(double *)option->to = parse_limit(state, text, 0, INFINITY);
}

int dump_compare(int argc, char **argv)
{
	struct compare compare = { .source.with_npy = true, .thresholds = NPUQ_DEFAULT_THRESHOLDS };
	struct npuq_thresholds *limits = &compare.thresholds;
	int status;
	const struct command_option known[] = {
		TEXT_OPTION(&compare.csv, "csv", 0, "FILE", "Write CANN's table of ten metrics"),
		TEXT_OPTION(&compare.html, "html", 0, "FILE",
			    "Write a page with a plot and a sortable table"),
		FLAG_OPTION(&compare.all, "all", 0, "List every tensor"),
		SOURCE_OPTIONS(&compare.source),
		ARGUMENT(&compare.source.paths[1], DUMP_IS_MISSING),
		{ .help.doc = "Thresholds:" },
		PARSED_OPTION(store_cosine, &limits->min_cosine, "min-cosine", 0, "X",
			      "Cosine similarity (0.99)"),
		PARSED_OPTION(store_error, &limits->max_distance, "max-distance", 0, "X",
			      "Norm of the difference, over B's norm (0.05)"),
		PARSED_OPTION(store_error, &limits->max_peak_error, "max-peak-error", 0, "X",
			      "Largest error, over B's largest magnitude (0.1)"),
		PARSED_OPTION(store_error, &limits->tolerance, "tolerance", 0, "X",
			      "Errors that never count (0)"),
		{},
	};

	parse_command_line(
		argc, argv, known, "A B",
		"Compare the dumps in A with the dumps or .npy files in the reference B, and name the "
		"first operator whose inputs agree and whose outputs do not.\v"
		"Exits with 1 if a tensor diverges, nothing pairs, or a file cannot be read.");
	if (compare.source.json + is_stdout(compare.csv) + is_stdout(compare.html) > 1)
		return fail_usage(argv[0], "only one of --json, --csv and --html can go to stdout");
	status = open_source(&compare.source);
	if (!status)
		status = compare_trees(&compare);
	return close_source(&compare.source) | status;
}
