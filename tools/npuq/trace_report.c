// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A trace's figures, as a table or JSON. */
#include <inttypes.h>
#include <string.h>

#include "trace.h"

#define SHOWN_NAME_SIZE 1024

static json_t *json_of_text(struct npuq_text text)
{
	return json_text(text.data, text.length);
}

static uint64_t mean_ns(const struct npuq_span_times *times)
{
	return times->count ? times->total_ns / times->count : 0;
}

static json_t *times_json(const struct npuq_span_times *times)
{
	return json_pack("{ss so so so so so so so so so so so so}", "kind", times->kind, "name",
			 json_of_text(times->name), "type", json_of_text(times->type), "scope",
			 json_of_text(times->scope), "count", json_count(times->count), "failed",
			 json_count(times->failed), "bytes", json_count(times->bytes), "total_ns",
			 json_count(times->total_ns), "mean_ns", json_count(mean_ns(times)),
			 "p50_ns", json_count(times->p50_ns), "p90_ns", json_count(times->p90_ns),
			 "p99_ns", json_count(times->p99_ns), "max_ns", json_count(times->max_ns));
}

static json_t *recording_json(const struct npuq_recording *recording)
{
	return json_pack("{so so so so so sI}", "host", json_of_text(recording->host), "group",
			 json_of_text(recording->group), "spans", json_count(recording->spans),
			 "lost", json_count(recording->lost), "triggers",
			 json_count(recording->triggers), "clock_shift_ns",
			 (json_int_t)recording->clock_shift_ns);
}

static json_t *summary_json(const struct npuq_trace_summary *summary)
{
	json_t *recordings = json_array(), *list = json_array();

	for (const struct npuq_recording *each = summary->recordings; each; each = each->next)
		json_array_append_new(recordings, recording_json(each));
	for (const struct npuq_span_times *times = summary->times; times; times = times->next)
		json_array_append_new(list, times_json(times));
	return json_pack("{so so so}", "duration_ns", json_count(summary->duration_ns),
			 "recordings", recordings, "times", list);
}

static void print_text(const char *before, struct npuq_text text)
{
	char shown[SHOWN_NAME_SIZE];

	if (text.length)
		printf("%s%s", before,
		       npuq_printable(shown, sizeof(shown), text.data, text.length));
}

/* Three figures and a unit. */
static void print_duration(uint64_t ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	double value = (double)ns;
	size_t unit = 0;

	for (; value >= 999.5 && unit < 3; unit++)
		value /= 1000;
	printf(" %5.*f %-2s", unit ? (value < 9.995) + (value < 99.95) : 0, value, units[unit]);
}

static bool is_operator(const struct npuq_span_times *times)
{
	return !strcmp(times->kind, "operator");
}

static void print_times(const struct npuq_span_times *times)
{
	const uint64_t durations[] = { times->total_ns, mean_ns(times), times->p50_ns,
				       times->p90_ns,	times->p99_ns,	times->max_ns };

	printf("%8" PRIu64, times->count);
	for (size_t i = 0; i < sizeof(durations) / sizeof(*durations); i++)
		print_duration(durations[i]);
	if (!is_operator(times))
		printf("  %s", times->kind);
	print_text(is_operator(times) ? "  " : " ", times->name);
	print_text(", ", times->type);
	print_text(is_operator(times) ? ", in " : ", ", times->scope);
	if (times->failed)
		printf(" (and %" PRIu64 " that did not succeed)", times->failed);
	putchar('\n');
}

static void print_summary(const struct npuq_trace_summary *summary)
{
	const struct npuq_span_times *last = NULL;

	for (const struct npuq_recording *each = summary->recordings; each; each = each->next) {
		print_text("group ", each->group);
		print_text(" on ", each->host);
		printf(": %" PRIu64 " spans, %" PRIu64 " lost, %" PRIu64 " trigger%s", each->spans,
		       each->lost, each->triggers, each->triggers == 1 ? "" : "s");
		if (each->clock_shift_ns)
			printf("; clock shifted by %+.6f s", (double)each->clock_shift_ns / 1e9);
		putchar('\n');
	}
	for (const struct npuq_span_times *times = summary->times; times; times = times->next) {
		if (!last || is_operator(last) != is_operator(times))
			printf("\n%8s %8s %8s %8s %8s %8s %8s  %s\n", "COUNT", "TOTAL", "MEAN",
			       "P50", "P90", "P99", "MAX",
			       is_operator(times) ? "OPERATOR" : "QUEUE OR CHANNEL");
		print_times(times);
		last = times;
	}
}

static int print_trace(FILE *to, void *trace)
{
	return npuq_trace_print(trace, to) ? fail_library() : EXIT_SUCCESS;
}

static int print_figures(struct npuq_trace *trace, bool quiet, bool json)
{
	const struct npuq_trace_summary *summary;
	uint64_t lost = 0;

	if (npuq_trace_summarise(trace, &summary))
		return fail_library();
	for (const struct npuq_recording *each = summary->recordings; each; each = each->next)
		lost += each->lost;
	if (lost)
		fprintf(stderr,
			"npuq: warning: %" PRIu64
			" spans were lost, since they came faster than they were read; a larger group has room for more\n",
			lost);
	if (!quiet && json)
		return print_json(summary_json(summary));
	if (!quiet)
		print_summary(summary);
	return EXIT_SUCCESS;
}

int report_trace(struct npuq_trace *trace, const char *path, bool json)
{
	int status = path ? print_to_file(path, print_trace, trace) : EXIT_SUCCESS;

	if (!status)
		status = print_figures(trace, is_stdout(path), json);
	npuq_trace_free(trace);
	return status;
}
