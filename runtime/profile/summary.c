// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A trace in figures. */
#include <stdlib.h>

#include "common/error.h"
#include "profile/trace.h"

struct sample {
	/* The kind above the label. */
	uint64_t subject;
	uint64_t ns;
	uint64_t bytes;
	bool failed;
};

struct row {
	struct npuq_span_times times;
	uint64_t subject;
};

static int by_subject_and_length(const void *left, const void *right)
{
	const struct sample *a = left, *b = right;

	return ORDER(a->subject, b->subject) ?: ORDER(a->failed, b->failed) ?: ORDER(a->ns, b->ns);
}

static int by_kind_and_total(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return ORDER(a->subject >> 32, b->subject >> 32)	   ?:
		       ORDER(b->times.total_ns, a->times.total_ns) ?:
								     ORDER(a->subject, b->subject);
}

static uint64_t percentile(const struct sample *sorted, uint64_t count, unsigned int percent)
{
	return count ? sorted[DIV_ROUND_UP(count * percent, 100) - 1].ns : 0;
}

/* Sums up the samples that have the first one's subject, and returns how many do. */
static size_t fill_row(const struct npuq_trace *trace, const struct sample *samples, size_t left,
		       struct row *row)
{
	const uint32_t *parts =
		npuq_trace_item(trace, labels, npuq_trace_label, (uint32_t)samples->subject)->parts;
	struct npuq_span_times *times = &row->times;

	row->subject = samples->subject;
	times->kind = npuq_span_formats[row->subject >> 32].kind;
	times->name = npuq_trace_text(trace, parts[NPUQ_LABEL_NAME]);
	times->type = npuq_trace_text(trace, parts[NPUQ_LABEL_TYPE]);
	times->scope = npuq_trace_text(trace, parts[NPUQ_LABEL_SCOPE]);
	for (size_t i = 0; i < left && samples[i].subject == row->subject; i++) {
		times->failed += samples[i].failed;
		if (samples[i].failed)
			continue;
		times->count++;
		times->bytes += samples[i].bytes;
		times->total_ns += samples[i].ns;
	}
	times->p50_ns = percentile(samples, times->count, 50);
	times->p90_ns = percentile(samples, times->count, 90);
	times->p99_ns = percentile(samples, times->count, 99);
	times->max_ns = percentile(samples, times->count, 100);
	return times->count + times->failed;
}

static int list_times(struct npuq_trace *trace, struct sample *samples, size_t count,
		      struct npuq_trace_summary *summary)
{
	size_t row_count = 0;
	struct row *rows;

	qsort(samples, count, sizeof(*samples), by_subject_and_length);
	for (size_t i = 0; i < count; i++)
		row_count += !i || samples[i].subject != samples[i - 1].subject;
	rows = arena_new(&trace->summaries, struct row, row_count);
	if (!rows)
		return -ENOMEM;
	for (size_t row = 0, done = 0; done < count; row++)
		done += fill_row(trace, samples + done, count - done, &rows[row]);
	qsort(rows, row_count, sizeof(*rows), by_kind_and_total);
	while (row_count--) {
		rows[row_count].times.next = summary->times;
		summary->times = &rows[row_count].times;
	}
	return 0;
}

/* Counts each span for its recording, and returns how many became samples. */
static size_t take_samples(const struct npuq_trace *trace, struct npuq_recording *recordings,
			   struct npuq_trace_summary *summary, struct sample *samples)
{
	const struct npuq_shm_span *spans = trace->spans.items;
	size_t count = 0;

	for (size_t index = 0; index < trace->spans.count; index++) {
		const struct npuq_shm_span *span = &spans[index];
		struct npuq_recording *recording = &recordings[npuq_recording_of(trace, span)];

		summary->duration_ns = npuq_max(summary->duration_ns, span->end - spans->begin);
		recording->triggers += span->kind == NPUQ_SPAN_TRIGGER;
		recording->lost += span->kind == NPUQ_SPAN_LOSS ? span->position : 0;
		if (npuq_span_is_instant(span))
			continue;
		recording->spans++;
		samples[count++] =
			(struct sample){ (uint64_t)span->kind << 32 | span->label,
					 span->end - span->begin, span->bytes, span->outcome };
	}
	return count;
}

int npuq_trace_summarise(struct npuq_trace *trace, const struct npuq_trace_summary **out)
{
	uint32_t left = trace->recordings.count;
	struct npuq_trace_summary *summary =
		arena_new(&trace->summaries, struct npuq_trace_summary, 1);
	struct npuq_recording *recordings =
		arena_new(&trace->summaries, struct npuq_recording, left);
	struct sample *samples = calloc(trace->spans.count + 1, sizeof(*samples));
	int ret = summary && recordings && samples ? 0 : npuq_fail_nomem();

	while (!ret && left--) {
		const struct npuq_trace_recording *kept = &trace->recordings.items[left];

		recordings[left] = (struct npuq_recording){
			.next = summary->recordings,
			.host = npuq_trace_text(trace, kept->host),
			.group = npuq_trace_text(trace, kept->group),
			.clock_shift_ns = kept->clock_shift_ns,
		};
		summary->recordings = &recordings[left];
	}
	if (!ret)
		ret = list_times(trace, samples, take_samples(trace, recordings, summary, samples),
				 summary);
	free(samples);
	if (!ret)
		*out = summary;
	return ret;
}
