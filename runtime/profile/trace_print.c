// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Writing Chrome's trace JSON. Millions of events make it a stream, with names quoted once each. */
#include <inttypes.h>
#include <stdlib.h>

#include <jansson.h>

#include "common/error.h"
#include "profile/arrows.h"
#include "profile/names.h"

/* Above any pid or tid that Linux gives out. */
#define FIRST_SPARE_ID (1U << 22)
#define MAX_NESTING 8
#define ENCLOSING_KINDS                                                                      \
	(1U << NPUQ_SPAN_OPERATOR | 1U << NPUQ_SPAN_CHANNEL_ENQUEUE | 1U << NPUQ_SPAN_CALL | \
	 1U << NPUQ_SPAN_WORK)
/* Up to here a double, which is what JavaScript reads, is exact. */
#define LARGEST_NUMBER (1ULL << 53)

struct lane {
	uint64_t busy_until;
	uint32_t id;
};

/* The events of one row must nest, so a thread's spans that overlap spill into more lanes. */
struct row {
	uint32_t id;
	uint32_t depth;
	const struct npuq_shm_span *open[MAX_NESTING];
	/* A heap, with the lane that is free soonest on top. */
	array_of(struct lane) lanes;
};

struct printer {
	const struct npuq_trace *trace;
	FILE *to;
	uint64_t start;
	struct npuq_arena arena;
	/* By index: each text as the inside of a JSON string, and each label's origin or null. */
	const char **texts;
	const char **origins;
	/* A viewer knows a thread by its tid alone, so no pid or tid of the file is used twice. */
	struct npuq_table ids;
	uint32_t next_spare_id;
	uint32_t *pids;
	struct row *rows;
	uint32_t *tids_by_span;
	bool failed;
};

static const char *quote(struct printer *printer, struct npuq_text text)
{
	json_t *string = json_stringn(text.data, text.length);
	size_t room = 6 * text.length + sizeof("\"\"");
	char *quoted = npuq_arena_alloc(&printer->arena, 1, room);
	size_t length = 0;

	if (quoted && !string)
		string = json_string(npuq_printable(quoted, room, text.data, text.length));
	if (quoted && string)
		length = json_dumpb(string, quoted, room, JSON_ENCODE_ANY);
	json_decref(string);
	printer->failed |= !length;
	if (!length)
		return "";
	quoted[length - 1] = '\0';
	return quoted + 1;
}

static uint32_t claim_id(struct printer *printer, uint32_t wanted)
{
	for (;; wanted = 0) {
		uint32_t id = wanted && wanted < FIRST_SPARE_ID ? wanted : printer->next_spare_id++;
		uint32_t count = printer->ids.entries.count;
		const struct npuq_table_entry *entry =
			npuq_table_intern(&printer->ids, npuq_key(id));

		printer->failed |= !entry;
		if (!entry || entry->value == count)
			return id;
	}
}

static void print_recordings(struct printer *printer)
{
	for (uint32_t index = 0; index < printer->trace->recordings.count; index++) {
		struct npuq_trace_recording recording = printer->trace->recordings.items[index];

		fprintf(printer->to,
			",\n{\"ph\":\"M\",\"name\":\"npuq_recording\",\"pid\":0,\"tid\":0,\"args\":{\"recording\":%u,\"host\":\"%s\",\"group\":\"%s\",\"clock_shift_ns\":\"%" PRId64
			"\"}}",
			index, printer->texts[recording.host], printer->texts[recording.group],
			recording.clock_shift_ns);
	}
}

static void print_process(struct printer *printer, uint32_t index)
{
	const struct npuq_trace *trace = printer->trace;
	const struct npuq_trace_process *process =
		npuq_trace_item(trace, processes, npuq_trace_process, index);
	struct npuq_trace_recording recording = trace->recordings.items[process->recording];
	const char *command = printer->texts[process->command];

	printer->pids[index] = claim_id(printer, process->pid);
	fprintf(printer->to,
		",\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%u,\"tid\":%u,\"args\":{\"name\":\"%s",
		printer->pids[index], printer->pids[index], command);
	if (trace->recordings.count > 1)
		fprintf(printer->to, " (%s, %s)", printer->texts[recording.host],
			printer->texts[recording.group]);
	fprintf(printer->to, "\",\"command\":\"%s\",\"recording\":%u,\"member\":%u,\"os_pid\":%u}}",
		command, process->recording, process->member, process->pid);
}

/* Lane 0 is the thread's own row. Returns the tid in the file. */
static uint32_t print_lane(struct printer *printer, uint32_t index, size_t lane)
{
	const struct npuq_trace *trace = printer->trace;
	const struct npuq_trace_thread *thread =
		npuq_trace_item(trace, threads, npuq_trace_thread, index);
	uint32_t pid = printer->pids[thread->process], id = pid;

	if (lane ||
	    thread->tid !=
		    npuq_trace_item(trace, processes, npuq_trace_process, thread->process)->pid)
		id = claim_id(printer, lane ? 0 : thread->tid);
	fprintf(printer->to,
		",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%u,\"tid\":%u,\"args\":{\"name\":\"thread %u",
		pid, id, thread->tid);
	if (lane)
		fprintf(printer->to, ", overlap %zu", lane);
	fprintf(printer->to, "\",\"os_tid\":%u}}", thread->tid);
	return id;
}

static bool fits_in_row(struct row *row, const struct npuq_shm_span *span)
{
	const struct npuq_shm_span *outer;

	while (row->depth && row->open[row->depth - 1]->end <= span->begin)
		row->depth--;
	outer = row->depth ? row->open[row->depth - 1] : NULL;
	if (outer && (row->depth == MAX_NESTING || outer->end < span->end ||
		      !(1U << outer->kind & ENCLOSING_KINDS)))
		return false;
	row->open[row->depth++] = span;
	return true;
}

/* Puts @lane in the heap, whose place @at is vacant. */
static void place_lane(struct row *row, size_t at, struct lane lane)
{
	struct lane *heap = row->lanes.items;
	size_t count = row->lanes.count;

	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && heap[child + 1].busy_until < heap[child].busy_until;
		heap[at] = heap[child];
	}
	for (; at && heap[(at - 1) / 2].busy_until > lane.busy_until; at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = lane;
}

/* Returns the tid in the file. */
static uint32_t choose_lane(struct printer *printer, const struct npuq_shm_span *span)
{
	struct row *row = &printer->rows[span->thread];
	const struct lane *soonest = row->lanes.items;
	size_t count = row->lanes.count;
	struct lane lane = { span->end };

	if (npuq_span_is_instant(span) || fits_in_row(row, span))
		return row->id;
	if (count && soonest->busy_until <= span->begin) {
		lane.id = soonest->id;
		place_lane(row, 0, lane);
	} else if (!array_push(&row->lanes, lane)) {
		lane.id = print_lane(printer, span->thread, count + 1);
		place_lane(row, count, lane);
	} else {
		printer->failed = true;
	}
	return lane.id;
}

static void print_time(FILE *to, const char *key, uint64_t ns)
{
	fprintf(to, ",\"%s\":%" PRIu64 ".%03u", key, ns / 1000, (unsigned int)(ns % 1000));
}

static void print_number(FILE *to, const char *key, uint64_t number)
{
	if (key)
		fprintf(to,
			number > LARGEST_NUMBER ? ",\"%s\":\"%" PRIu64 "\"" : ",\"%s\":%" PRIu64,
			key, number);
}

static void print_where(struct printer *printer, size_t index, uint64_t time)
{
	const struct npuq_shm_span *span = &printer->trace->spans.items[index];

	fprintf(printer->to, ",\"pid\":%u,\"tid\":%u",
		printer->pids[npuq_process_of(printer->trace, span)], printer->tids_by_span[index]);
	print_time(printer->to, "ts", time - printer->start);
}

static void print_arguments(struct printer *printer, const struct npuq_shm_span *span)
{
	const struct npuq_trace_label *label = npuq_label_of(printer->trace, span);
	const struct npuq_span_format *format = &npuq_span_formats[span->kind];
	FILE *to = printer->to;

	fprintf(to, ",\"args\":{\"kind\":\"%s\"", format->kind);
	for (unsigned int part = 0; part < NPUQ_LABEL_PARTS; part++)
		if (format->parts[part])
			fprintf(to, ",\"%s\":\"%s\"", format->parts[part],
				printer->texts[label->parts[part]]);
	if (span->kind == NPUQ_SPAN_OPERATOR)
		fprintf(to, ",\"name_id\":\"%" PRIu64 "\"", label->name_id);
	if (span->kind == NPUQ_SPAN_OPERATOR && printer->origins[span->label])
		fprintf(to, ",\"owner\":\"%s\"", printer->origins[span->label]);
	print_number(to, format->position, span->position);
	print_number(to, format->stream, span->stream);
	print_number(to, format->task, span->task);
	if (span->kind != NPUQ_SPAN_LOSS)
		print_number(to, "transaction_id", span->transaction_id);
	if (!npuq_span_is_instant(span)) {
		print_number(to, "bytes", span->bytes);
		fprintf(to, ",\"outcome\":\"%s\"", npuq_outcome_name(span->outcome));
	}
	fputs("}}", to);
}

static void print_span(struct printer *printer, size_t index)
{
	const struct npuq_shm_span *span = &printer->trace->spans.items[index];
	const uint32_t *parts = npuq_label_of(printer->trace, span)->parts;
	const struct npuq_span_format *format = &npuq_span_formats[span->kind];
	const char *name = printer->texts[parts[NPUQ_LABEL_NAME]];
	FILE *to = printer->to;

	printer->tids_by_span[index] = choose_lane(printer, span);
	fprintf(to, ",\n{\"cat\":\"%s\",", format->category);
	if (span->kind == NPUQ_SPAN_LOSS)
		fputs("\"ph\":\"i\",\"s\":\"g\",\"name\":\"spans lost\"", to);
	else if (span->kind == NPUQ_SPAN_TRIGGER)
		fprintf(to, "\"ph\":\"i\",\"s\":\"p\",\"name\":\"trigger: %s\"",
			printer->texts[parts[NPUQ_LABEL_TYPE]]);
	else if (span->kind == NPUQ_SPAN_OPERATOR)
		fprintf(to, "\"ph\":\"X\",\"name\":\"%s\"", name);
	else
		fprintf(to, "\"ph\":\"X\",\"name\":\"%s %s\"", format->kind, name);
	print_where(printer, index, span->begin);
	if (!npuq_span_is_instant(span))
		print_time(to, "dur", span->end - span->begin);
	print_arguments(printer, span);
}

/* Each end belongs to the span that it lies in, so that is never at the span's very end. */
static void print_arrow(struct printer *printer, struct npuq_arrow arrow, size_t id)
{
	const struct npuq_shm_span *from = &printer->trace->spans.items[arrow.from];
	const struct npuq_shm_span *to = &printer->trace->spans.items[arrow.to];
	uint64_t arrival = npuq_span_arrival(to);

	fprintf(printer->to, ",\n{\"cat\":\"message\",\"ph\":\"s\",\"name\":\"message\",\"id\":%zu",
		id);
	print_where(printer, arrow.from, from->begin);
	fprintf(printer->to,
		"},\n{\"cat\":\"message\",\"ph\":\"f\",\"bp\":\"e\",\"name\":\"message\",\"id\":%zu",
		id);
	print_where(printer, arrow.to, arrival - (arrival > to->begin));
	fputc('}', printer->to);
}

static int prepare(struct printer *printer)
{
	const struct npuq_trace *trace = printer->trace;
	struct npuq_arena *arena = &printer->arena;

	printer->texts = arena_new(arena, const char *, trace->texts.entries.count);
	printer->origins = arena_new(arena, const char *, trace->labels.entries.count);
	printer->pids = arena_new(arena, uint32_t, trace->processes.entries.count);
	printer->rows = arena_new(arena, struct row, trace->threads.entries.count);
	printer->tids_by_span = arena_new(arena, uint32_t, trace->spans.count);
	if (!printer->texts || !printer->origins || !printer->pids || !printer->rows ||
	    !printer->tids_by_span)
		return -ENOMEM;
	for (uint32_t index = 0; index < trace->texts.entries.count; index++)
		printer->texts[index] = quote(printer, npuq_trace_text(trace, index));
	for (uint32_t index = 0; index < trace->labels.entries.count; index++) {
		const uint32_t *parts =
			npuq_trace_item(trace, labels, npuq_trace_label, index)->parts;
		struct npuq_text origin =
			npuq_name_origin(npuq_trace_text(trace, parts[NPUQ_LABEL_NAME]));

		if (origin.length)
			printer->origins[index] = quote(printer, origin);
	}
	if (trace->spans.count)
		printer->start = trace->spans.items[0].begin;
	return 0;
}

static void print_events(struct printer *printer, const npuq_arrow_array *arrows)
{
	const struct npuq_trace *trace = printer->trace;

	fprintf(printer->to,
		"{\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"npuq_trace\",\"pid\":0,\"tid\":0,\"args\":{\"version\":%d,\"start_ns\":\"%" PRIu64
		"\"}}",
		NPUQ_TRACE_VERSION, printer->start);
	print_recordings(printer);
	for (uint32_t index = 0; index < trace->processes.entries.count; index++)
		print_process(printer, index);
	for (uint32_t index = 0; index < trace->threads.entries.count; index++)
		printer->rows[index].id = print_lane(printer, index, 0);
	for (size_t index = 0; index < trace->spans.count; index++)
		print_span(printer, index);
	for (size_t index = 0; index < arrows->count; index++)
		print_arrow(printer, arrows->items[index], index + 1);
	fputs("\n],\"displayTimeUnit\":\"ns\"}\n", printer->to);
	for (uint32_t index = 0; index < trace->threads.entries.count; index++)
		array_free(&printer->rows[index].lanes);
}

int npuq_trace_print(const struct npuq_trace *trace, FILE *to)
{
	struct printer printer = { trace, to, .next_spare_id = FIRST_SPARE_ID };
	npuq_arrow_array arrows = {};
	int ret = 0;

	if (npuq_trace_arrows(trace, &arrows) || prepare(&printer)) {
		ret = -ENOMEM;
	} else {
		print_events(&printer, &arrows);
		if (fflush(to) || ferror(to))
			ret = npuq_fail_errno("cannot write the trace: %m");
		else if (printer.failed)
			ret = npuq_fail_nomem();
	}
	array_free(&arrows);
	npuq_table_free(&printer.ids);
	npuq_arena_free(&printer.arena);
	return ret;
}
