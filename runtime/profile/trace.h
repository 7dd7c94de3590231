/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A trace in memory, as a tracer or a file fills it. */
#ifndef NPUQ_PROFILE_TRACE_H
#define NPUQ_PROFILE_TRACE_H

#include <npuq/names.h>
#include <npuq/trace.h>

#include "common/table.h"
#include "queue/span.h"

#define NPUQ_TRACE_VERSION 1
#define NPUQ_MAX_RECORDINGS 256

/* The outcomes of operators that did not end. */
#define NPUQ_OUTCOME_KILLED (-EOWNERDEAD)
#define NPUQ_OUTCOME_UNFINISHED (-EINPROGRESS)

/* In these four, a number that stands for text, a recording or a process is an index. */
struct npuq_trace_recording {
	uint32_t host;
	uint32_t group;
	int64_t clock_shift_ns;
};

struct npuq_trace_process {
	uint32_t recording;
	uint32_t member;
	uint32_t pid;
	uint32_t command;
};

struct npuq_trace_thread {
	uint32_t process;
	uint32_t tid;
};

struct npuq_trace_label {
	/* Kept, since a file has a name that is not UTF-8 only in escaped form. */
	uint64_t name_id;
	uint32_t parts[NPUQ_LABEL_PARTS];
	uint32_t zero;
};

struct npuq_trace {
	struct npuq_table texts;
	array_of(struct npuq_trace_recording) recordings;
	struct npuq_table processes;
	struct npuq_table threads;
	struct npuq_table labels;
	/* Their labels and threads are indexes, and their times nanoseconds since 1970. */
	array_of(struct npuq_shm_span) spans;
	/* Memory ran out, and some index is wrong. */
	bool broken;
	struct npuq_arena summaries;
};

/* What the file calls a kind of span and its fields. A null key leaves the field out. */
struct npuq_span_format {
	const char *kind;
	const char *category;
	const char *parts[NPUQ_LABEL_PARTS];
	const char *position;
	const char *stream;
	const char *task;
};

extern const struct npuq_span_format npuq_span_formats[NPUQ_SPAN_KINDS];

/* Such as "ok" or "ETIMEDOUT". */
const char *npuq_outcome_name(int outcome);

/* These give an index, or else break the trace. */
uint32_t npuq_trace_index(struct npuq_trace *trace, struct npuq_table *table, struct npuq_text key);
uint32_t npuq_trace_add_label(struct npuq_trace *trace,
			      const struct npuq_text parts[NPUQ_LABEL_PARTS], uint64_t name_id);
uint32_t npuq_trace_add_recording(struct npuq_trace *trace, struct npuq_text host,
				  struct npuq_text group, int64_t clock_shift_ns);
void npuq_trace_add_span(struct npuq_trace *trace, const struct npuq_shm_span *span);

/* Puts the spans in the order of their begins, the longer first. -ENOMEM if the trace is broken. */
int npuq_trace_finish(struct npuq_trace *trace);

#define npuq_trace_item(trace, table, type, index) \
	((const struct type *)(trace)->table.entries.items[index].key.data)

static inline struct npuq_text npuq_trace_text(const struct npuq_trace *trace, uint32_t index)
{
	return trace->texts.entries.items[index].key;
}

static inline const struct npuq_trace_label *npuq_label_of(const struct npuq_trace *trace,
							   const struct npuq_shm_span *span)
{
	return npuq_trace_item(trace, labels, npuq_trace_label, span->label);
}

static inline uint32_t npuq_process_of(const struct npuq_trace *trace,
				       const struct npuq_shm_span *span)
{
	return npuq_trace_item(trace, threads, npuq_trace_thread, span->thread)->process;
}

static inline uint32_t npuq_recording_of(const struct npuq_trace *trace,
					 const struct npuq_shm_span *span)
{
	return npuq_trace_item(trace, processes, npuq_trace_process, npuq_process_of(trace, span))
		->recording;
}

static inline bool npuq_span_is_instant(const struct npuq_shm_span *span)
{
	return span->kind >= NPUQ_SPAN_TRIGGER;
}

#endif
