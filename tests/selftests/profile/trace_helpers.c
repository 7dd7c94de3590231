// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <math.h>
#include <string.h>

#include "profile/trace_helpers.h"

struct npuq_tracer *start_tracer(struct npuq_group *group)
{
	struct npuq_tracer *tracer;

	must(npuq_tracer_start(group, NULL, &tracer));
	return tracer;
}

const char *save_trace(struct npuq_tracer *tracer, const char *name)
{
	const char *path = scratch_path(name);
	FILE *file = fopen(path, "we");
	struct npuq_trace *trace;

	require(file);
	must(npuq_tracer_stop(tracer, &trace));
	must(npuq_trace_print(trace, file));
	npuq_trace_free(trace);
	fclose(file);
	return path;
}

struct npuq_recording count_trace(struct npuq_tracer *tracer)
{
	const struct npuq_trace_summary *summary;
	struct npuq_recording counts;
	struct npuq_trace *trace;

	must(npuq_tracer_stop(tracer, &trace));
	must(npuq_trace_summarise(trace, &summary));
	counts = *summary->recordings;
	counts.host = counts.group = (struct npuq_text){};
	npuq_trace_free(trace);
	return counts;
}

static json_t *keep(json_t *json)
{
	static json_t *kept;

	if (!kept)
		kept = json_array();
	require(json && !json_array_append_new(kept, json));
	return json;
}

json_t *lasting_json(const char *text)
{
	return keep(json_loads(text, 0, NULL));
}

/* In the event, or else in its arguments. */
static const json_t *field(const json_t *event, const char *key)
{
	return json_object_get(event, key) ?: json_object_get(json_object_get(event, "args"), key);
}

int64_t event_number(const json_t *event, const char *key)
{
	require(json_is_integer(field(event, key)));
	return json_integer_value(field(event, key));
}

const char *event_text(const json_t *event, const char *key)
{
	return json_string_value(field(event, key)) ?: "(none)";
}

int64_t event_ns(const json_t *event, const char *key)
{
	require(json_is_number(field(event, key)));
	return llround(json_number_value(field(event, key)) * 1000);
}

static bool has_phase(const json_t *event, const char *phase)
{
	return !strcmp(event_text(event, "ph"), phase);
}

static int64_t end_of(const json_t *span)
{
	return event_ns(span, "ts") + event_ns(span, "dur");
}

static bool is_span_in_row_of(const json_t *span, const json_t *event)
{
	return event_number(span, "tid") == event_number(event, "tid") && has_phase(span, "X");
}

/* The innermost span that the end of an arrow lies in. */
static json_t *span_around(const json_t *events, const json_t *end)
{
	json_t *found = NULL, *span;
	size_t index;

	json_array_foreach(events, index, span)
		if (is_span_in_row_of(span, end) && event_ns(span, "ts") <= event_ns(end, "ts") &&
		    event_ns(end, "ts") <= end_of(span))
			found = span;
	require(found && event_number(found, "pid") == event_number(end, "pid"));
	return found;
}

static void check_nesting(const json_t *events, size_t index)
{
	const json_t *span = json_array_get(events, index);

	require(event_ns(span, "ts") >= 0 && event_ns(span, "dur") >= 0);
	while (index--) {
		const json_t *earlier = json_array_get(events, index);

		if (is_span_in_row_of(earlier, span))
			require(end_of(earlier) <= event_ns(span, "ts") ||
				end_of(earlier) >= end_of(span));
	}
}

json_t *read_trace(const char *path)
{
	json_t *events = json_object_get(keep(json_load_file(path, 0, NULL)), "traceEvents"),
	       *event;
	size_t index;

	require(json_array_size(events));
	json_array_foreach(events, index, event) {
		const json_t *finish = json_array_get(events, index + 1);

		if (has_phase(event, "X"))
			check_nesting(events, index);
		if (!has_phase(event, "s"))
			continue;
		require(has_phase(finish, "f") &&
			event_number(finish, "id") == event_number(event, "id"));
		require(event_ns(finish, "ts") >= event_ns(event, "ts"));
		require(span_around(events, event) != span_around(events, finish));
	}
	return events;
}

static bool is_named(const json_t *event, const char *name)
{
	return !has_phase(event, "M") && !strcmp(event_text(event, "name"), name);
}

json_t *event_named(const json_t *events, const char *name, size_t skipped)
{
	json_t *event;
	size_t index;

	json_array_foreach(events, index, event)
		if (is_named(event, name) && !skipped--)
			return event;
	give_up(__FILE__, __LINE__, name, 0);
}

size_t count_events(const json_t *events, const char *name)
{
	size_t index, count = 0;
	json_t *event;

	json_array_foreach(events, index, event)
		count += is_named(event, name);
	return count;
}

const char *follow_arrows(const json_t *events, const json_t *span)
{
	json_t *event;
	size_t index;

	json_array_foreach(events, index, event)
		if (has_phase(event, "s") && is_span_in_row_of(span, event) &&
		    span_around(events, event) == span)
			return textf("%s > %s", event_text(span, "name"),
				     follow_arrows(events,
						   span_around(events,
							       json_array_get(events, index + 1))));
	return event_text(span, "name");
}

struct npuq_run *open_named_ops(struct npuq_group *group, const char *const *names)
{
	struct npuq_dbg_builder *builder;
	struct npuq_model *model;
	struct npuq_dbg *dbg;
	struct npuq_run *run;

	must(npuq_dbg_builder_create("net", &builder));
	for (; *names; names++)
		must(npuq_dbg_builder_add_kernel(builder, *names, "Relu", NULL, 0, NULL, 0));
	must(npuq_dbg_builder_finish(builder, &dbg));
	must(npuq_model_register(group, dbg, NULL, &model));
	must(npuq_run_open(group, model, NULL, &run));
	npuq_model_close(model);
	npuq_dbg_close(dbg);
	return run;
}

struct npuq_op begin_named(struct npuq_run *run, const char *name)
{
	struct npuq_op op;

	must(npuq_op_begin(run, &(struct npuq_task){ .name = name }, NULL, 0, &op));
	return op;
}

void run_named(struct npuq_run *run, const char *name)
{
	struct npuq_op op = begin_named(run, name);

	must(npuq_op_end(&op));
}
