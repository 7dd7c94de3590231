// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Reading trace files. Jansson is given one event at a time, since a tree of all is too large. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include <jansson.h>

#include "common/error.h"
#include "common/text.h"
#include "profile/arrows.h"

/* Times stay below it, so that their sums and differences fit. */
#define END_OF_TIME (1ULL << 62)
#define LAST_ERRNO 133

struct reader {
	struct npuq_trace *trace;
	struct npuq_text file;
	size_t at;
	bool started;
	uint64_t start;
	/* Keyed by the file's numbers. Each value is the trace's index. */
	struct npuq_table recordings;
	struct npuq_table processes;
	struct npuq_table threads;
	/* The first field of this event that was missing or wrong. */
	const char *bad_key;
};

static void reject(struct reader *reader, const char *key)
{
	reader->bad_key = reader->bad_key ?: key;
}

/* Large numbers come as strings. A null @key gives 0. */
static uint64_t get_number(struct reader *reader, const json_t *object, const char *key)
{
	const json_t *value = key ? json_object_get(object, key) : NULL;
	const char *digits = json_string_value(value);
	uint64_t number;
	char *end;

	if (!key || json_is_integer(value))
		return json_integer_value(value);
	if (digits && *digits) {
		errno = 0;
		number = strtoull(digits, &end, 10);
		if (!errno && !*end)
			return number;
	}
	reject(reader, key);
	return 0;
}

/* A null @key gives empty text. */
static struct npuq_text get_text(struct reader *reader, const json_t *object, const char *key)
{
	const json_t *value = key ? json_object_get(object, key) : NULL;

	if (key && !json_is_string(value))
		reject(reader, key);
	return (struct npuq_text){ json_string_value(value), json_string_length(value) };
}

/* @since, and as many microseconds more as the field says. */
static uint64_t get_time(struct reader *reader, const json_t *object, const char *key,
			 uint64_t since)
{
	const json_t *value = json_object_get(object, key);
	double ns = json_number_value(value) * 1000;

	if (json_is_number(value) && ns >= 0 && ns + (double)since < (double)END_OF_TIME)
		return since + llround(ns);
	reject(reader, key);
	return since;
}

/* What an earlier event has said that the field's number stands for. */
static uint32_t get_known(struct reader *reader, const json_t *object, const char *key,
			  const struct npuq_table *known)
{
	uint64_t number = get_number(reader, object, key);
	uint32_t index = 0;

	if (!npuq_table_find(known, npuq_key(number), &index, 1))
		reject(reader, key);
	return index;
}

static void remember(struct reader *reader, struct npuq_table *known, uint64_t number,
		     uint32_t index)
{
	struct npuq_table_entry *entry = npuq_table_intern(known, npuq_key(number));

	reader->trace->broken |= !entry;
	if (entry)
		entry->value = index;
}

static int read_start(struct reader *reader, const json_t *args)
{
	uint64_t version = get_number(reader, args, "version");

	if (version > NPUQ_TRACE_VERSION)
		return npuq_fail(-EPROTONOSUPPORT,
				 "the trace has version %" PRIu64 ", and this npuq reads up to %d",
				 version, NPUQ_TRACE_VERSION);
	reader->started = true;
	reader->start = get_number(reader, args, "start_ns");
	return 0;
}

static int read_recording(struct reader *reader, const json_t *args)
{
	struct npuq_text host = get_text(reader, args, "host"),
			 group = get_text(reader, args, "group");
	uint64_t number = get_number(reader, args, "recording");
	int64_t shift = get_number(reader, args, "clock_shift_ns");

	if (reader->trace->recordings.count == NPUQ_MAX_RECORDINGS)
		return npuq_fail(-E2BIG, "a trace has at most %d recordings", NPUQ_MAX_RECORDINGS);
	remember(reader, &reader->recordings, number,
		 npuq_trace_add_recording(reader->trace, host, group, shift));
	return 0;
}

static void read_process(struct reader *reader, const json_t *event, const json_t *args)
{
	struct npuq_trace *trace = reader->trace;
	struct npuq_trace_process process = {
		.recording = get_known(reader, args, "recording", &reader->recordings),
		.member = get_number(reader, args, "member"),
		.pid = get_number(reader, args, "os_pid"),
		.command =
			npuq_trace_index(trace, &trace->texts, get_text(reader, args, "command")),
	};

	remember(reader, &reader->processes, get_number(reader, event, "pid"),
		 npuq_trace_index(trace, &trace->processes, npuq_key(process)));
}

static void read_thread(struct reader *reader, const json_t *event, const json_t *args)
{
	struct npuq_trace *trace = reader->trace;
	struct npuq_trace_thread thread = {
		.process = get_known(reader, event, "pid", &reader->processes),
		.tid = get_number(reader, args, "os_tid"),
	};

	remember(reader, &reader->threads, get_number(reader, event, "tid"),
		 npuq_trace_index(trace, &trace->threads, npuq_key(thread)));
}

/* One that this release does not know is still no success. */
static int outcome_named(struct npuq_text name)
{
	for (int error = 0; error <= LAST_ERRNO; error++)
		if (text_equal(name, text_of(npuq_outcome_name(-error))))
			return -error;
	return -EIO;
}

static void read_span(struct reader *reader, const json_t *event, const json_t *args,
		      enum npuq_span_kind kind)
{
	const struct npuq_span_format *format = &npuq_span_formats[kind];
	struct npuq_text parts[NPUQ_LABEL_PARTS];
	struct npuq_shm_span span = { .kind = kind };

	span.thread = get_known(reader, event, "tid", &reader->threads);
	span.begin = span.end = get_time(reader, event, "ts", reader->start);
	span.position = get_number(reader, args, format->position);
	span.stream = get_number(reader, args, format->stream);
	span.task = get_number(reader, args, format->task);
	if (kind != NPUQ_SPAN_LOSS)
		span.transaction_id = get_number(reader, args, "transaction_id");
	if (!npuq_span_is_instant(&span)) {
		span.end = get_time(reader, event, "dur", span.begin);
		span.bytes = get_number(reader, args, "bytes");
		span.outcome = outcome_named(get_text(reader, args, "outcome"));
	}
	for (unsigned int part = 0; part < NPUQ_LABEL_PARTS; part++)
		parts[part] = get_text(reader, args, format->parts[part]);
	span.label =
		npuq_trace_add_label(reader->trace, parts,
				     get_number(reader, args,
						kind == NPUQ_SPAN_OPERATOR ? "name_id" : NULL));
	npuq_trace_add_span(reader->trace, &span);
}

/* Arrows are worked out again, and events that this release does not know are passed over. */
static int read_event(struct reader *reader, const json_t *event)
{
	const json_t *args = json_object_get(event, "args");
	const char *name = json_string_value(json_object_get(event, "name")) ?: "";
	const char *kind = json_string_value(json_object_get(args, "kind"));
	int ret = 0;

	if (!reader->started && strcmp(name, "npuq_trace"))
		return npuq_fail(-EBADMSG, "this is not a trace of npuq's");
	if (!reader->started)
		ret = read_start(reader, args);
	for (enum npuq_span_kind each = 0; kind && each < NPUQ_SPAN_KINDS; each++)
		if (!strcmp(kind, npuq_span_formats[each].kind))
			read_span(reader, event, args, each);
	if (!kind && !strcmp(name, "npuq_recording"))
		ret = read_recording(reader, args);
	else if (!kind && !strcmp(name, "process_name"))
		read_process(reader, event, args);
	else if (!kind && !strcmp(name, "thread_name"))
		read_thread(reader, event, args);
	if (reader->bad_key)
		return npuq_fail(-EBADMSG, "the event's \"%s\" is missing or wrong",
				 reader->bad_key);
	return reader->trace->broken ? npuq_fail_nomem() : ret;
}

static void skip_spaces(struct reader *reader)
{
	while (reader->at < reader->file.length &&
	       isspace((unsigned char)reader->file.data[reader->at]))
		reader->at++;
}

static bool accept(struct reader *reader, char mark)
{
	skip_spaces(reader);
	if (reader->at == reader->file.length || reader->file.data[reader->at] != mark)
		return false;
	reader->at++;
	return true;
}

static int expect(struct reader *reader, char mark)
{
	if (accept(reader, mark))
		return 0;
	if (reader->at == reader->file.length)
		return npuq_fail(-EBADMSG, "the file ends too soon");
	return npuq_fail(-EBADMSG, "'%c' should be here", mark);
}

static int read_value(struct reader *reader, json_t **out)
{
	json_error_t error;

	skip_spaces(reader);
	*out = json_loadb(reader->file.data + reader->at, reader->file.length - reader->at,
			  JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &error);
	reader->at = npuq_min(reader->at + (unsigned int)error.position, reader->file.length);
	return *out ? 0 : npuq_fail(-EBADMSG, "%s", error.text);
}

static int read_events(struct reader *reader)
{
	int ret = expect(reader, '[');

	if (ret || accept(reader, ']'))
		return ret;
	do {
		json_t *event;

		ret = read_value(reader, &event);
		if (!ret)
			ret = read_event(reader, event);
		json_decref(event);
		if (ret)
			return ret;
	} while (accept(reader, ','));
	return expect(reader, ']');
}

static int read_member(struct reader *reader)
{
	json_t *key, *value = NULL;
	int ret = read_value(reader, &key);

	if (!ret)
		ret = expect(reader, ':');
	if (!ret && !strcmp(json_string_value(key) ?: "", "traceEvents"))
		ret = read_events(reader);
	else if (!ret)
		ret = read_value(reader, &value);
	json_decref(value);
	json_decref(key);
	return ret;
}

static int read_document(struct reader *reader)
{
	int ret;

	if (!accept(reader, '{') || accept(reader, '}'))
		return npuq_fail(-EBADMSG, "this is not a trace of npuq's");
	do
		ret = read_member(reader);
	while (!ret && accept(reader, ','));
	if (!ret)
		ret = expect(reader, '}');
	if (ret)
		return ret;
	if (!reader->started)
		return npuq_fail(-EBADMSG, "this is not a trace of npuq's");
	skip_spaces(reader);
	return reader->at < reader->file.length ? npuq_fail(-EBADMSG, "text follows the trace") : 0;
}

static int read_file(struct npuq_trace *trace, const char *path)
{
	struct reader reader = { trace };
	struct npuq_bytes bytes;
	size_t line = 1;
	int ret = npuq_file_map(path, &bytes);

	if (ret)
		return ret;
	reader.file = text_of_file(bytes);
	ret = read_document(&reader);
	if (ret) {
		for (size_t at = 0; at < reader.at; at++)
			line += reader.file.data[at] == '\n';
		npuq_set_error(ret, "%s: line %zu: %s", path, line, npuq_last_error());
	}
	npuq_table_free(&reader.recordings);
	npuq_table_free(&reader.processes);
	npuq_table_free(&reader.threads);
	npuq_file_unmap(&bytes);
	return ret;
}

int npuq_trace_load(const char *const *paths, unsigned int count, struct npuq_trace **out)
{
	struct npuq_trace *trace = calloc(1, sizeof(*trace));
	int ret = trace ? 0 : npuq_fail_nomem();

	for (unsigned int i = 0; !ret && i < count; i++)
		ret = read_file(trace, paths[i]);
	if (!ret && count > 1)
		ret = npuq_trace_align(trace);
	if (!ret)
		ret = npuq_trace_finish(trace);
	if (ret)
		npuq_trace_free(trace);
	else
		*out = trace;
	return ret;
}
