// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A comparison as JSON, by itself or inside the page that shows it. */
#include <limits.h>
#include <math.h>
#include <string.h>

#include <jansson.h>

#include "common/error.h"
#include "dumpfile/csv.h"
#include "inspect/report.h"

#define DATA_MARK "@COMPARISON@"
#define JSON_FLAGS (JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(12))

extern const char npuq_report_page[] __attribute__((visibility("hidden")));
__asm__(".pushsection .rodata\n"
	"npuq_report_page: .incbin \"runtime/inspect/report.html\"\n"
	".byte 0\n"
	".popsection");

static json_t *text_json(const char *text)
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
	return json_pack("{so so so so so so so so so so so so so sI sI sI}", REAL(cosine),
			 REAL(max_absolute_error), REAL(accumulated_relative_error),
			 REAL(relative_distance), REAL(kl_divergence), REAL(mean), REAL(deviation),
			 REAL(reference_mean), REAL(reference_deviation), REAL(mean_absolute_error),
			 REAL(root_mean_square_error), REAL(max_relative_error),
			 REAL(mean_relative_error), COUNT(count), COUNT(shared_nonfinite),
			 COUNT(lone_nonfinite));
#undef COUNT
#undef REAL
}

static json_t *side_json(const struct npuq_compared_side *side)
{
	if (!side->entry)
		return json_null();
	return json_pack("{so ss?}", "file", text_json(side->entry->relative_path), "dtype",
			 npuq_dtype_name(side->dtype));
}

json_t *npuq_json_known(int64_t number)
{
	return number < 0 ? json_null() : json_integer(number);
}

static json_t *row_json(const struct npuq_compare_row *row)
{
	const struct npuq_dump_entry *entry = row ? npuq_row_entry(row) : NULL;

	if (!row)
		return json_null();
	return json_pack("{sI so so so so so so ss ss so so so so so}", "op", (json_int_t)row->op,
			 "op_type", text_json(entry->op_type), "op_name", text_json(row->op_name),
			 "device", npuq_json_known(entry->device), "model", text_json(entry->model),
			 "step", npuq_json_known(entry->step), "tensor",
			 row->has_tensor ?
				 json_sprintf("%s.%u", npuq_role_name(row->role), row->index) :
				 json_null(),
			 "shape", row->shape, "verdict", npuq_verdict_name(row->verdict), "breach",
			 text_json(row->breach), "note", text_json(row->note), "tested",
			 side_json(&row->tested), "reference", side_json(&row->reference),
			 "metrics", row->has_metrics ? metrics_json(&row->metrics) : json_null());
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

/* Releases @value. */
static int print_value(FILE *to, const char *before, json_t *value)
{
	int ret;

	fputs(before, to);
	ret = json_dump_callback(value, write_escaped, to, JSON_FLAGS);
	json_decref(value);
	return ret;
}

/* A row at a time, since all of them at once would take many times their size. */
static int print_json(const struct npuq_comparison *comparison, FILE *to)
{
	const struct npuq_thresholds *limits = &comparison->thresholds;
	int failed = 0;

	failed |= print_value(to, "{\"passed\":", json_boolean(comparison->passed));
	failed |= print_value(to,
			      ",\n\"inputs\":", json_string(npuq_verdict_name(comparison->inputs)));
	failed |= print_value(to, ",\n\"culprit\":", row_json(comparison->culprit));
	failed |= print_value(to, ",\n\"summary\":", json_string(comparison->summary));
	failed |= print_value(to, ",\n\"thresholds\":",
			      json_pack("{so so so so}", "min_cosine",
					npuq_json_real(limits->min_cosine), "max_distance",
					npuq_json_real(limits->max_distance), "max_peak_error",
					npuq_json_real(limits->max_peak_error), "tolerance",
					npuq_json_real(limits->tolerance)));
	fputs(",\n\"rows\":[", to);
	for (size_t i = 0; i < comparison->row_count && !failed; i++)
		failed |= print_value(to, i ? ",\n" : "\n", row_json(&comparison->rows[i]));
	fputs("\n]}\n", to);
	return failed ? npuq_fail_nomem() : 0;
}

static int print_page(const struct npuq_comparison *comparison, FILE *to)
{
	const char *mark = strstr(npuq_report_page, DATA_MARK);
	int ret;

	fwrite(npuq_report_page, 1, mark - npuq_report_page, to);
	ret = print_json(comparison, to);
	fputs(mark + strlen(DATA_MARK), to);
	return ret;
}

int npuq_comparison_print(const struct npuq_comparison *comparison, enum npuq_report_format format,
			  FILE *to)
{
	locale_t callers = npuq_use_c_locale();
	int ret = 0;

	if (format == NPUQ_REPORT_CSV)
		npuq_report_csv(comparison, to);
	else if (format == NPUQ_REPORT_JSON)
		ret = print_json(comparison, to);
	else if (format == NPUQ_REPORT_HTML)
		ret = print_page(comparison, to);
	else
		ret = npuq_fail(-EINVAL, "%d is not a format for reports", format);
	uselocale(callers);
	return ret;
}
