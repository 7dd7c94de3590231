// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

#include "dump.h"

#define ROW_FORMAT "%-9s %-9s %-16s %12s %12s %12s %8s %8s  "
#define INFINITY_COLUMNS (NPUQ_STATS_NEGATIVE_INF | NPUQ_STATS_POSITIVE_INF)
#define COUNT_COLUMNS (NPUQ_STATS_NAN | INFINITY_COLUMNS)

/* The first tensor, in the order of execution, that has NaN or infinity. */
struct first_nonfinite {
	pthread_mutex_t lock;
	size_t index;
	char *sentence;
	json_t *json;
};

struct stats {
	struct dump_source source;
	const char *csv;
	uint32_t columns;
	struct first_nonfinite first;
	/* The tensors whose values, or figures, were looked at. */
	_Atomic(size_t) examined;
	/* Whether a tensor was missing or untyped. */
	_Atomic(bool) unexamined;
	/* Whether a statistics file lacked a count of NaN or of infinities. */
	_Atomic(bool) uncounted;
};

static const struct npuq_dump_entry *entry_at(const struct stats *stats, size_t index)
{
	return npuq_dump_tree_entry(stats->source.trees[0], index);
}

static uint64_t count_infinities(const struct npuq_stats *stats)
{
	return stats->negative_inf_count + stats->positive_inf_count;
}

/* A statistics file without the counts may still show it in the other figures. */
static bool has_nonfinite(const struct summary *summary)
{
	const struct npuq_stats *stats = &summary->stats;

	return stats->nan_count || count_infinities(stats) ||
	       ((summary->lacking & COUNT_COLUMNS) &&
		(!(isfinite(stats->min) && isfinite(stats->max) && isfinite(stats->mean)) ||
		 isnan(stats->l2norm)));
}

/* A tensor's figures as text, with "-" for each that is not known. */
struct cells {
	char min[32], max[32], mean[32], nans[32], infinities[32];
};

static void print_extreme(char *cell, size_t size, const struct npuq_stats *stats,
			  long double value)
{
	if (stats->integer)
		snprintf(cell, size, "%.0Lf", value);
	else
		snprintf(cell, size, "%g", (double)value);
}

static struct cells cells_of(const struct summary *summary)
{
	const struct npuq_stats *stats = &summary->stats;
	struct cells cells = { "-", "-", "-", "-", "-" };

	if (!summary->has_stats)
		return cells;
	if (!(summary->lacking & NPUQ_STATS_MIN))
		print_extreme(cells.min, sizeof(cells.min), stats, stats->min);
	if (!(summary->lacking & NPUQ_STATS_MAX))
		print_extreme(cells.max, sizeof(cells.max), stats, stats->max);
	if (!(summary->lacking & NPUQ_STATS_AVG))
		snprintf(cells.mean, sizeof(cells.mean), "%g", stats->mean);
	if (!(summary->lacking & NPUQ_STATS_NAN))
		snprintf(cells.nans, sizeof(cells.nans), "%" PRIu64, stats->nan_count);
	if (!(summary->lacking & INFINITY_COLUMNS))
		snprintf(cells.infinities, sizeof(cells.infinities), "%" PRIu64,
			 count_infinities(stats));
	return cells;
}

/* Files that have no place in the order are listed before the rest. */
static bool is_surely_first(const struct stats *stats)
{
	return entry_at(stats, stats->first.index)->ordered ||
	       npuq_dump_tree_count(stats->source.trees[0]) == 1;
}

static void consider_as_first(struct stats *stats, size_t index, const struct npuq_dump *dump,
			      const struct npuq_dump_tensor *each, const struct summary *summary)
{
	const struct npuq_dump_entry *entry = entry_at(stats, index);
	struct first_nonfinite *first = &stats->first;
	const char *mark = mark_name(each->mark);
	char counts[64] = "not counted";

	if (!has_nonfinite(summary))
		return;
	if (!(summary->lacking & COUNT_COLUMNS))
		snprintf(counts, sizeof(counts), "%" PRIu64 " NaN, %" PRIu64 " infinite",
			 summary->stats.nan_count, count_infinities(&summary->stats));
	pthread_mutex_lock(&first->lock);
	if (index < first->index) {
		first->index = index;
		free(first->sentence);
		if (asprintf(&first->sentence, "%s%s%s, %s %u%s%s: %s, in %s", dump->op_type,
			     *dump->op_type ? " " : "", dump->op_name, npuq_role_name(each->role),
			     each->index, mark ? ", which " : "", mark ?: "", counts,
			     entry->relative_path) < 0)
			first->sentence = NULL;
		json_decref(first->json);
		first->json = describe_file(entry, dump);
		json_object_set_new(first->json, "tensor", describe_tensor(each, summary));
		json_object_set_new(first->json, "order_known",
				    json_boolean(is_surely_first(stats)));
	}
	pthread_mutex_unlock(&first->lock);
}

static void print_row(FILE *to, const struct npuq_dump *dump, const struct npuq_dump_tensor *each,
		      const struct summary *summary)
{
	struct cells cells = cells_of(summary);
	char name[24];

	snprintf(name, sizeof(name), "%s.%u", npuq_role_name(each->role), each->index);
	fprintf(to, ROW_FORMAT, name, npuq_dtype_name(each->tensor.dtype) ?: "?",
		summary->view.shape.rank || summary->view.elements == 1 ?
			shape_text(summary->view.shape).text :
			"-",
		cells.min, cells.max, cells.mean, cells.nans, cells.infinities);
	print_safely(to, dump->op_name);
	if (each->mark)
		fprintf(to, " (%s)", mark_name(each->mark));
	if (summary->view.caveat)
		fputs(" (padding included)", to);
	if (dump->recorded)
		fputs(" (as recorded)", to);
	putc('\n', to);
}

static int folder_length(const struct npuq_dump_entry *entry)
{
	return (int)(basename(entry->relative_path) - entry->relative_path);
}

/* The folder tells device, model and step. */
static void print_folder_if_new(FILE *to, const struct stats *stats, size_t index)
{
	const struct npuq_dump_entry *entry = entry_at(stats, index);
	const struct npuq_dump_entry *before = index ? entry_at(stats, index - 1) : NULL;
	int length = folder_length(entry);
	char shown[1024];

	if (before ? folder_length(before) != length ||
			     strncmp(before->relative_path, entry->relative_path, length) :
		     length)
		fprintf(to, "%s:\n",
			length ? npuq_printable(shown, sizeof(shown), entry->relative_path,
						length - 1) :
				 ".");
}

/* The reader marks it missing for want of its bytes, which were never meant to be there. */
static void take_recorded(const struct npuq_recorded_stats *recorded, struct npuq_dump_tensor *each,
			  struct summary *summary)
{
	each->mark = NPUQ_DUMP_INTACT;
	*summary = (struct summary){
		.view = { each->tensor.format, each->tensor.shape, recorded->stats.count,
			  .numeric = recorded->columns },
		.has_stats = recorded->columns && recorded->stats.count,
	};
	if (summary->has_stats) {
		summary->stats = recorded->stats;
		summary->lacking = ~recorded->columns;
	}
}

static int print_dump(FILE *to, void *context, size_t index, const struct npuq_dump *dump)
{
	struct stats *stats = context;
	bool overflow = !strcmp(dump->op_type, NPUQ_OVERFLOW_OP_TYPE);
	json_t *json = NULL, *tensors = NULL;
	struct summary summary;
	int ret = 0;

	if (stats->source.json) {
		json = describe_file(entry_at(stats, index), dump);
		json_object_set_new(json, "tensors", tensors = json_array());
	} else {
		print_folder_if_new(to, stats, index);
	}
	for (size_t i = 0; i < dump->tensor_count && !overflow; i++) {
		struct npuq_dump_tensor each = dump->tensors[i];

		if (each.role > NPUQ_OUTPUT)
			break;
		if (dump->recorded)
			take_recorded(&dump->recorded[i], &each, &summary);
		else if (summarise(&each, stats->source.order, &summary))
			ret = -EIO;
		stats->examined += summary.has_stats;
		if (!summary.view.numeric)
			stats->unexamined = true;
		if ((summary.lacking & COUNT_COLUMNS) && !has_nonfinite(&summary))
			stats->uncounted = true;
		consider_as_first(stats, index, dump, &each, &summary);
		if (json)
			json_array_append_new(tensors, describe_tensor(&each, &summary));
		else
			print_row(to, dump, &each, &summary);
	}
	if (json)
		print_json_line(to, json);
	else if (overflow)
		fputs("An overflow was reported here; 'npuq dump show' has the details.\n", to);
	return ret;
}

/* Finding nothing means nothing if there was nothing to look at. A failure has told its own cause. */
static int check_examined(const struct stats *stats, int status)
{
	if (stats->examined || status)
		return status;
	fflush(stdout);
	return fail(
		"%s: no tensor could be read as numbers, so nothing is known of NaN or infinity",
		stats->source.paths[0]);
}

static int print_report(struct stats *stats)
{
	struct npuq_dump_tree *tree = stats->source.trees[0];
	struct first_nonfinite *first = &stats->first;
	int status;

	if (stats->source.json) {
		fputs("{\"dumps\": [\n", stdout);
		status = print_in_order(tree, print_dump, stats, ",\n", stdout);
		fputs("\n], \"first_nonfinite\": ", stdout);
		print_json_line(stdout, json_incref(first->json) ?: json_null());
		printf(", \"examined\": %zu}\n", (size_t)stats->examined);
		return check_examined(stats, status);
	}
	printf(ROW_FORMAT "OPERATOR\n", "TENSOR", "TYPE", "SHAPE", "MIN", "MAX", "MEAN", "NAN",
	       "INF");
	fflush(stdout);
	status = print_in_order(tree, print_dump, stats, "", stdout);
	if (!stats->examined)
		return check_examined(stats, status);
	if (first->index == SIZE_MAX) {
		printf("\nNo NaN or infinity%s%s.\n",
		       status || stats->unexamined ?
			       " in the tensors that could be read as numbers" :
			       "",
		       stats->uncounted ? ", though some statistics files do not count them" : "");
		return status;
	}
	fputs(is_surely_first(stats) ?
		      "\nFirst NaN or infinity: " :
		      "\nThe order of execution is not known, so this may not be the first.\nNaN or infinity: ",
	      stdout);
	print_safely(stdout, first->sentence ?: "out of memory");
	putchar('\n');
	return status;
}

/* A single file gives exactly CANN's table; a tree's has a last column that names the file. */
static bool is_tree(const struct stats *stats)
{
	return strcmp(entry_at(stats, 0)->path, stats->source.paths[0]) != 0;
}

static int print_csv_rows(FILE *to, void *context, size_t index, const struct npuq_dump *dump)
{
	const struct stats *stats = context;

	return npuq_dump_print_stats(to, dump, stats->columns,
				     is_tree(stats) ? entry_at(stats, index)->relative_path : NULL);
}

static int print_csv(FILE *to, void *context)
{
	struct stats *stats = context;

	npuq_dump_print_stats_header(to, stats->columns, is_tree(stats));
	return print_in_order(stats->source.trees[0], print_csv_rows, stats, "", to);
}

int dump_stats(int argc, char **argv)
{
	struct stats stats = {
		.first = { .lock = PTHREAD_MUTEX_INITIALIZER, .index = SIZE_MAX },
	};
	bool l2norm = false;
	int status;
	const struct command_option known[] = {
		TEXT_OPTION(&stats.csv, "csv", 0, "FILE",
			    "Write CANN's statistics table too; with -, print it alone"),
		FLAG_OPTION(&l2norm, "l2norm", 0, "Add the l2norm column to that table"),
		SOURCE_OPTIONS(&stats.source),
		{},
	};

	parse_command_line(
		argc, argv, known, "PATH",
		"List each tensor's statistics in the order of execution, and name the first "
		"operator with NaN or infinity. Files of statistics (CANN's, MindSpore's and msprobe's), .npy and .npz are read too, except with --csv.");
	if (stats.source.json && is_stdout(stats.csv))
		return fail_usage(argv[0], "only one of --json and --csv can go to stdout");
	if (l2norm && !stats.csv)
		return fail_usage(argv[0], "--l2norm needs --csv; --json always has that figure");
	stats.columns = NPUQ_STATS_DEFAULT | (l2norm ? NPUQ_STATS_L2NORM : 0);
	stats.source.with_statistics = stats.source.with_npy = !stats.csv;
	status = open_source(&stats.source);
	if (!status) {
		if (stats.csv)
			status = print_to_file(stats.csv, print_csv, &stats);
		if (!is_stdout(stats.csv))
			status |= print_report(&stats);
	}
	free(stats.first.sentence);
	json_decref(stats.first.json);
	return close_source(&stats.source) | status;
}
