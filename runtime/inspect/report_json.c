// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A comparison as JSON. */
#include <limits.h>
#include <math.h>
#include <string.h>

#include "common/error.h"
#include "inspect/report.h"

#define JSON_FLAGS (JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(12))

json_t *npuq_text_json(const char *text)
{
	char shown[4 * PATH_MAX];

	return json_string(npuq_printable(shown, sizeof(shown), text, strlen(text)));
}

json_t *npuq_json_real(double value)
{
	if (isfinite(value))
		return json_real(value);
	return json_string(isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
}

static json_t *metrics_json(const struct npuq_metrics *metrics)
{
#define REAL(name) #name, npuq_json_real(metrics->name)
#define COUNT(name) #name, (json_int_t)metrics->name
	return json_pack("{so so so so so so so so so so so so so so so so so so so sI sI sI sI}",
			 REAL(cosine), REAL(max_absolute_error), REAL(accumulated_relative_error),
			 REAL(relative_distance), REAL(kl_divergence), REAL(mean), REAL(deviation),
			 REAL(reference_mean), REAL(reference_deviation), REAL(mean_absolute_error),
			 REAL(root_mean_square_error), REAL(max_relative_error),
			 REAL(mean_relative_error), REAL(typical_size), REAL(robust_distance),
			 REAL(largest_robust_error), REAL(patch_error), REAL(noise), REAL(offset),
			 COUNT(count), COUNT(shared_nonfinite), COUNT(lone_nonfinite),
			 COUNT(unlike_masks));
#undef COUNT
#undef REAL
}

static json_t *figure_json(const struct npuq_recorded_stats *recorded,
			   enum npuq_stats_columns column, double value)
{
	return recorded->columns & column ? npuq_json_real(value) : json_null();
}

static json_t *statistics_json(const struct npuq_recorded_stats *recorded)
{
	const struct npuq_stats *stats = &recorded->stats;

	return json_pack("{so so so so}", "min",
			 figure_json(recorded, NPUQ_STATS_MIN, (double)stats->min), "max",
			 figure_json(recorded, NPUQ_STATS_MAX, (double)stats->max), "mean",
			 figure_json(recorded, NPUQ_STATS_AVG, stats->mean), "l2norm",
			 figure_json(recorded, NPUQ_STATS_L2NORM, stats->l2norm));
}

static json_t *side_json(const struct npuq_compared_side *side)
{
	if (!side->entry)
		return json_null();
	return json_pack("{so ss? so*}", "file", npuq_text_json(side->entry->relative_path),
			 "dtype", npuq_dtype_name(side->dtype), "statistics",
			 side->statistics ? statistics_json(side->statistics) : NULL);
}

json_t *npuq_json_known(int64_t number)
{
	return number < 0 ? json_null() : json_integer(number);
}

json_t *npuq_tensor_name_json(const struct npuq_compare_row *row)
{
	return row->has_tensor ? json_sprintf("%s.%u", npuq_role_name(row->role), row->index) :
				 json_null();
}

static json_t *error_json(const struct npuq_compare_row *row, double error)
{
	return row->verdict <= NPUQ_DIVERGES ? npuq_json_real(error) : json_null();
}

json_t *npuq_row_json(const struct npuq_compare_row *row)
{
	const struct npuq_dump_entry *entry = row ? npuq_row_entry(row) : NULL;

	if (!row)
		return json_null();
	return json_pack("{sI so so so so so so ss ss so so so so so so so so}", "op",
			 (json_int_t)row->op, "op_type", npuq_text_json(entry->op_type), "op_name",
			 npuq_text_json(row->op_name), "device", npuq_json_known(entry->device),
			 "model", npuq_text_json(entry->model), "step",
			 npuq_json_known(entry->step), "tensor", npuq_tensor_name_json(row),
			 "shape", row->shape, "verdict", npuq_verdict_name(row->verdict), "breach",
			 npuq_text_json(row->breach), "note", npuq_text_json(row->note), "tested",
			 side_json(&row->tested), "reference", side_json(&row->reference), "error",
			 error_json(row, row->error), "inherited_error",
			 error_json(row, row->inherited_error), "added_error",
			 error_json(row, row->added_error), "metrics",
			 row->has_metrics ? metrics_json(&row->metrics) : json_null());
}

/* In JSON a "<" stands only inside strings. Escaped, it cannot end the page's script. */
static int write_escaped(const char *text, size_t size, void *to)
{
	for (const char *bracket; (bracket = memchr(text, '<', size));) {
		fwrite(text, 1, bracket - text, to);
		fputs("\\u003c", to);
		size -= bracket + 1 - text;
		text = bracket + 1;
	}
	fwrite(text, 1, size, to);
	return 0;
}

int npuq_print_value(FILE *to, const char *before, json_t *value)
{
	int ret;

	fputs(before, to);
	ret = json_dump_callback(value, write_escaped, to, JSON_FLAGS);
	json_decref(value);
	return ret;
}

static json_t *run_json(const struct npuq_compared_run *run)
{
	return json_pack("{so sI}", "path", npuq_text_json(run->path), "outputs",
			 (json_int_t)run->outputs);
}

int npuq_print_findings(const struct npuq_comparison *comparison, FILE *to)
{
	const struct npuq_thresholds *limits = &comparison->thresholds;
	int failed = 0;

	failed |= npuq_print_value(to, "{\"passed\":", json_boolean(comparison->passed));
	failed |= npuq_print_value(to, ",\n\"inputs\":",
				   json_string(npuq_verdict_name(comparison->inputs)));
	failed |= npuq_print_value(to, ",\n\"culprit\":", npuq_row_json(comparison->culprit));
	failed |= npuq_print_value(to, ",\n\"summary\":", json_string(comparison->summary));
	failed |= npuq_print_value(to, ",\n\"thresholds\":",
				   json_pack("{so so so so}", "min_cosine",
					     npuq_json_real(limits->min_cosine), "max_distance",
					     npuq_json_real(limits->max_distance), "max_peak_error",
					     npuq_json_real(limits->max_peak_error), "tolerance",
					     npuq_json_real(limits->tolerance)));
	failed |= npuq_print_value(to, ",\n\"tested\":", run_json(&comparison->tested));
	failed |= npuq_print_value(to, ",\n\"reference\":", run_json(&comparison->reference));
	fprintf(to, ",\n\"compared_outputs\":%zu", comparison->compared_outputs);
	failed |= npuq_print_value(to, ",\n\"ordered\":", json_boolean(comparison->ordered));
	fputs(",\n\"ranking\":[", to);
	for (size_t i = 0; i < comparison->ranking_count; i++)
		failed |= npuq_print_value(to, i ? ",\n" : "\n",
					   npuq_row_json(comparison->ranking[i]));
	fputs("\n]", to);
	return failed;
}

/* A row at a time, since all of them at once would take many times their size. */
int npuq_report_json(const struct npuq_comparison *comparison, FILE *to)
{
	int failed = npuq_print_findings(comparison, to);

	fputs(",\n\"rows\":[", to);
	for (size_t i = 0; i < comparison->row_count && !failed; i++)
		failed |=
			npuq_print_value(to, i ? ",\n" : "\n", npuq_row_json(&comparison->rows[i]));
	fputs("\n]}\n", to);
	return failed ? npuq_fail_nomem() : 0;
}
