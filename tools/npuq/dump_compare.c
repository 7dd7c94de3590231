// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <math.h>
#include <string.h>

#include "dump.h"

/* After the first divergence nearly everything diverges, and the rest would scroll it away. */
#define NOTABLE_ROWS_SHOWN 10
#define RANKED_SHOWN 5
#define ROW_START "%6s %-9s %-9s "
#define MAX_IGNORED_TYPES 256
#define BOM "\xef\xbb\xbf"

struct compare {
	struct dump_source source;
	const char *csv, *html, *map_path;
	bool all;
	struct npuq_thresholds thresholds;
	struct npuq_compare_opts opts;
	/* What the options point at. */
	char *ignored_types[MAX_IGNORED_TYPES];
	json_t *map;
	struct npuq_name_pair *pairs;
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

static void print_row_start(const struct npuq_compare_row *row)
{
	char op[24], tensor[24] = "-";

	snprintf(op, sizeof(op), "%zu", row->op);
	if (row->has_tensor)
		snprintf(tensor, sizeof(tensor), "%s.%u", npuq_role_name(row->role), row->index);
	printf(ROW_START, op, npuq_verdict_name(row->verdict), tensor);
}

static void print_operator(const struct npuq_compare_row *row, struct variety variety)
{
	const struct npuq_dump_entry *entry = npuq_row_entry(row);

	print_safely(stdout, row->op_name);
	if (variety.devices && entry->device >= 0)
		printf(", device %lld", (long long)entry->device);
	if (variety.models && *entry->model) {
		fputs(", model ", stdout);
		print_safely(stdout, entry->model);
	}
	if (entry->step >= 0)
		printf(", step %lld", (long long)entry->step);
}

static void print_row(const struct npuq_compare_row *row, struct variety variety)
{
	/* The figures do not show these causes. */
	bool explain = !*row->note && (!row->has_metrics || row->metrics.shapes_differ);
	const char *remark = explain ? row->breach : row->note;
	char cells[4][32] = { "-", "-", "-", "-" };

	if (row->has_metrics) {
		snprintf(cells[0], sizeof(*cells), "%.6f",
			 isnan(row->metrics.cosine) ? NAN : row->metrics.cosine);
		snprintf(cells[1], sizeof(*cells), "%.3g", fabs(row->metrics.relative_distance));
		snprintf(cells[2], sizeof(*cells), "%.3g", fabs(row->metrics.max_absolute_error));
	}
	if (row->verdict <= NPUQ_DIVERGES)
		snprintf(cells[3], sizeof(*cells), "%.3g", row->error);
	print_row_start(row);
	printf("%9s %10s %10s %10s  ", cells[0], cells[1], cells[2], cells[3]);
	print_operator(row, variety);
	if (*remark)
		printf(" (%s)", remark);
	putchar('\n');
}

static void print_ranking(const struct npuq_comparison *result, struct variety variety, bool all)
{
	for (size_t i = 0; i < result->ranking_count && (all || i < RANKED_SHOWN); i++) {
		const struct npuq_compare_row *row = result->ranking[i];

		if (!i)
			printf("\n" ROW_START "%9s %10s %10s  OPERATOR\n", "#", "VERDICT", "TENSOR",
			       "ADDS", "ERROR", "FED");
		print_row_start(row);
		printf("%9.3g %10.3g %10.3g  ", row->added_error, row->error, row->inherited_error);
		print_operator(row, variety);
		putchar('\n');
	}
}

/* What diverges comes first, so that no number of unpaired rows can bury it. */
static void print_rows(const struct npuq_comparison *result, struct variety variety, bool all)
{
	size_t shown = 0, hidden = 0;

	for (int pass = 0; pass < (all ? 1 : 2); pass++) {
		size_t notable = 0;

		for (const struct npuq_compare_row *row = result->rows;
		     row < result->rows + result->row_count; row++) {
			if (!all && ((row->verdict == NPUQ_DIVERGES) == pass ||
				     (row->verdict <= NPUQ_AGREES && !*row->note)))
				continue;
			if (!all && ++notable > NOTABLE_ROWS_SHOWN) {
				hidden++;
				continue;
			}
			if (!shown++)
				printf("\n" ROW_START "%9s %10s %10s %10s  OPERATOR\n", "#",
				       "VERDICT", "TENSOR", "COSINE", "DISTANCE", "MAX ERROR",
				       "ERROR");
			print_row(row, variety);
		}
	}
	if (hidden)
		printf("%zu more diverge or have a remark; --all lists every tensor.\n", hidden);
}

static void print_text(const struct compare *compare)
{
	const struct npuq_comparison *result = compare->result;
	struct variety variety = variety_of(result);

	fputs(result->summary, stdout);
	if (result->ordered || result->culprit)
		print_ranking(result, variety, compare->all);
	print_rows(result, variety, compare->all);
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
	int status;

	compare->opts.order = compare->source.order;
	status = npuq_compare(compare->source.trees[0], compare->source.trees[1], &compare->opts,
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

static void store_types(struct argp_state *state, const char *text,
			const struct command_option *option)
{
	struct compare *compare = option->to;
	size_t *count = &compare->opts.ignored_type_count;

	for (size_t length; *(text += strspn(text, ", ")); text += length) {
		length = strcspn(text, ", ");
		if (*count == MAX_IGNORED_TYPES)
			argp_error(state, "at most %d types may be ignored", MAX_IGNORED_TYPES);
		compare->ignored_types[*count] = strndup(text, length);
		if (!compare->ignored_types[(*count)++])
			argp_failure(state, EXIT_FAILURE, ENOMEM, "--ignore-types");
	}
}

static int parse_map(struct compare *compare, struct npuq_bytes file)
{
	const char *path = compare->map_path, *name;
	size_t skip =
		file.size >= strlen(BOM) && !memcmp(file.data, BOM, strlen(BOM)) ? strlen(BOM) : 0;
	json_error_t error;
	json_t *value;

	compare->map = json_loadb(file.size ? (const char *)file.data + skip : "", file.size - skip,
				  JSON_REJECT_DUPLICATES, &error);
	if (!compare->map)
		return fail("%s: line %d: %s", path, error.line, error.text);
	if (!json_is_object(compare->map))
		return fail(
			"%s: a name map is an object, as in {\"run's name\": \"reference's name\"}",
			path);
	compare->opts.name_map = compare->pairs =
		calloc(json_object_size(compare->map) + 1, sizeof(*compare->pairs));
	if (!compare->pairs)
		return fail("%s: %m", path);
	json_object_foreach(compare->map, name, value) {
		if (!json_is_string(value))
			return fail("%s: what '%s' maps to is not a string", path, name);
		compare->pairs[compare->opts.name_map_count++] =
			(struct npuq_name_pair){ name, json_string_value(value) };
	}
	return EXIT_SUCCESS;
}

static int load_map(struct compare *compare)
{
	struct npuq_bytes file;
	int status;

	if (npuq_file_map(compare->map_path, &file))
		return fail_library();
	status = parse_map(compare, file);
	npuq_file_unmap(&file);
	return status;
}

static void free_options(struct compare *compare)
{
	for (size_t i = 0; i < compare->opts.ignored_type_count; i++)
		free(compare->ignored_types[i]);
	free(compare->pairs);
	json_decref(compare->map);
}

int dump_compare(int argc, char **argv)
{
	struct compare compare = {
		.source = { .with_npy = true, .with_statistics = true },
		.thresholds = NPUQ_DEFAULT_THRESHOLDS,
		.opts = { sizeof(compare.opts), .thresholds = &compare.thresholds,
			  .ignored_types = (const char *const *)compare.ignored_types },
	};
	struct npuq_thresholds *limits = &compare.thresholds;
	int status;
	const struct command_option known[] = {
		TEXT_OPTION(&compare.csv, "csv", 0, "FILE", "Write CANN's table of ten metrics"),
		TEXT_OPTION(&compare.html, "html", 0, "FILE",
			    "Write a page that shows the culprit, a plot and a table"),
		FLAG_OPTION(&compare.all, "all", 0, "List every tensor"),
		TEXT_OPTION(&compare.map_path, "map", 0, "FILE",
			    "A JSON object that gives B's name for operators of A"),
		PARSED_OPTION(store_types, &compare, "ignore-types", 0, "TYPES",
			      "Leave out operators of these types, as in Cast,TransData"),
		FLAG_OPTION(&compare.opts.partial, "partial", 0,
			    "Pass however little was compared"),
		FLAG_OPTION(&compare.opts.any_shape, "any-shape", 0,
			    "Compare tensors of one length whatever their shapes"),
		SOURCE_OPTIONS(&compare.source),
		ARGUMENT(&compare.source.paths[1], DUMP_IS_MISSING),
		{ .help.doc = "Thresholds:" },
		PARSED_OPTION(store_cosine, &limits->min_cosine, "min-cosine", 0, "X",
			      "Cosine similarity (0.99)"),
		PARSED_OPTION(
			store_error, &limits->max_distance, "max-distance", 0, "X",
			"Norm of the difference, over B's norm; also sets the limits on robust errors and statistics (0.05)"),
		PARSED_OPTION(store_error, &limits->max_peak_error, "max-peak-error", 0, "X",
			      "Largest error, over B's largest magnitude (0.1)"),
		PARSED_OPTION(store_error, &limits->tolerance, "tolerance", 0, "X",
			      "Errors that never count (0)"),
		{},
	};

	parse_command_line(
		argc, argv, known, "A B",
		"Compare the dumps, arrays or statistics in A with those in the reference B, and name "
		"the operator that adds the most error.\v"
		"Exits with 1 if a tensor diverges, too little was compared, or a file cannot be read.");
	if (compare.source.json + is_stdout(compare.csv) + is_stdout(compare.html) > 1)
		return fail_usage(argv[0], "only one of --json, --csv and --html can go to stdout");
	status = compare.map_path ? load_map(&compare) : EXIT_SUCCESS;
	if (!status)
		status = open_source(&compare.source);
	if (!status)
		status = compare_trees(&compare);
	free_options(&compare);
	return close_source(&compare.source) | status;
}
