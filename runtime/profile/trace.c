// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include "common/error.h"
#include "profile/trace.h"

const struct npuq_span_format npuq_span_formats[] = {
	[NPUQ_SPAN_OPERATOR] = { "operator",
				 "operator",
				 { "operator", "type", "model" },
				 "step",
				 "stream",
				 "task" },
	[NPUQ_SPAN_ENQUEUE] = { "enqueue", "queue", { "queue" }, "position" },
	[NPUQ_SPAN_DEQUEUE] = { "dequeue", "queue", { "queue" }, "position" },
	[NPUQ_SPAN_PEEK] = { "peek", "queue", { "queue" }, "position" },
	[NPUQ_SPAN_READ_AHEAD] = { "read-ahead", "queue", { "queue" }, "position" },
	[NPUQ_SPAN_CHANNEL_ALLOCATE] = { "channel-allocate",
					 "channel",
					 { "queue", NULL, "url" },
					 "position",
					 "link" },
	[NPUQ_SPAN_CHANNEL_TRANSFER] = { "channel-transfer",
					 "channel",
					 { "queue", NULL, "url" },
					 "position",
					 "link" },
	[NPUQ_SPAN_CHANNEL_ENQUEUE] = { "channel-enqueue",
					"channel",
					{ "queue", NULL, "url" },
					"position",
					"link" },
	[NPUQ_SPAN_CALL] = { "call", "call", { "queue" } },
	[NPUQ_SPAN_WAITING] = { "waiting", "call", { "queue" }, "position" },
	[NPUQ_SPAN_WORK] = { "work", "call", { "queue" }, "position" },
	[NPUQ_SPAN_TRIGGER] = { "trigger",
				"trigger",
				{ "operator", "cause", "model" },
				"error_code",
				"stream",
				"task" },
	[NPUQ_SPAN_LOSS] = { "loss", "loss", {}, "count" },
};

const char *npuq_outcome_name(int outcome)
{
	switch (outcome) {
	case 0:
		return "ok";
	case NPUQ_OUTCOME_KILLED:
		return "killed";
	case NPUQ_OUTCOME_UNFINISHED:
		return "unfinished";
	default:
		return strerrorname_np(-outcome) ?: "EIO";
	}
}

uint32_t npuq_trace_index(struct npuq_trace *trace, struct npuq_table *table, struct npuq_text key)
{
	const struct npuq_table_entry *entry = npuq_table_intern(table, key);

	trace->broken |= !entry;
	return entry ? entry->value : 0;
}

uint32_t npuq_trace_add_label(struct npuq_trace *trace,
			      const struct npuq_text parts[NPUQ_LABEL_PARTS], uint64_t name_id)
{
	struct npuq_trace_label label = { name_id };

	for (unsigned int part = 0; part < NPUQ_LABEL_PARTS; part++)
		label.parts[part] = npuq_trace_index(trace, &trace->texts, parts[part]);
	return npuq_trace_index(trace, &trace->labels, npuq_key(label));
}

uint32_t npuq_trace_add_recording(struct npuq_trace *trace, struct npuq_text host,
				  struct npuq_text group, int64_t clock_shift_ns)
{
	struct npuq_trace_recording recording = { .clock_shift_ns = clock_shift_ns };
	uint32_t index = trace->recordings.count;

	recording.host = npuq_trace_index(trace, &trace->texts, host);
	recording.group = npuq_trace_index(trace, &trace->texts, group);
	trace->broken |= array_push(&trace->recordings, recording) != 0;
	return index;
}

void npuq_trace_add_span(struct npuq_trace *trace, const struct npuq_shm_span *span)
{
	trace->broken |= array_push(&trace->spans, *span) != 0;
}

static int by_time(const void *left, const void *right)
{
	const struct npuq_shm_span *a = left, *b = right;

	return ORDER(a->begin, b->begin) ?: ORDER(b->end, a->end);
}

int npuq_trace_finish(struct npuq_trace *trace)
{
	if (trace->broken)
		return npuq_fail_nomem();
	array_sort(&trace->spans, by_time);
	return 0;
}

void npuq_trace_free(struct npuq_trace *trace)
{
	if (!trace)
		return;
	npuq_table_free(&trace->texts);
	array_free(&trace->recordings);
	npuq_table_free(&trace->processes);
	npuq_table_free(&trace->threads);
	npuq_table_free(&trace->labels);
	array_free(&trace->spans);
	npuq_arena_free(&trace->summaries);
	free(trace);
}
