/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Recording what a group's members do, and the trace file. Documentation/profiling.md describes
 * the spans and the format. One thread uses a tracer or a trace at a time.
 */
#ifndef NPUQ_TRACE_H
#define NPUQ_TRACE_H

#include <stdio.h>

#include <npuq/group.h>
#include <npuq/model.h>

struct npuq_tracer;
struct npuq_trace;

struct npuq_tracer_opts {
	size_t struct_size;
	/* Tracing ends once it has this many spans, of 64 bytes each. Default 2^20; at most 2^30. */
	uint64_t max_spans;
};

/*
 * Switches tracing on for every member, until the tracer stops or this member leaves or dies.
 * -EBUSY if the group has a tracer.
 */
NPUQ_API int npuq_tracer_start(struct npuq_group *group, const struct npuq_tracer_opts *opts,
			       struct npuq_tracer **out);

/*
 * Takes spans out of the group for @timeout_ns, and returns 0. While nobody does, they fill their
 * space and later ones are lost. -ENOSPC at max_spans; otherwise it fails as any wait does.
 */
NPUQ_API int npuq_tracer_run(struct npuq_tracer *tracer, int64_t timeout_ns);

/*
 * Switches tracing off, and frees @tracer whether or not it succeeds. The caller frees @out, which
 * may be null if the trace is not wanted.
 */
NPUQ_API int npuq_tracer_stop(struct npuq_tracer *tracer, struct npuq_trace **out);

/*
 * Reads trace files as one trace. Where messages crossed between two, and their clocks disagree
 * with that, the later file's times are shifted. -EBADMSG for a damaged file or one that is not
 * npuq's, -EPROTONOSUPPORT for a later version, and -E2BIG past 256 recordings in all.
 */
NPUQ_API int npuq_trace_load(const char *const *paths, unsigned int count, struct npuq_trace **out);

/* Writes the trace file to @to, and flushes that. */
NPUQ_API int npuq_trace_print(const struct npuq_trace *trace, FILE *to);

/* @trace may be null. */
NPUQ_API void npuq_trace_free(struct npuq_trace *trace);

/* The spans of one operator, or of one kind on one queue. */
struct npuq_span_times {
	const struct npuq_span_times *next;
	/* As in the file: "operator", "enqueue" and so on. */
	const char *kind;
	struct npuq_text name;
	struct npuq_text type;
	/* An operator's model, or a channel's URL. */
	struct npuq_text scope;
	/* Spans with any outcome but "ok". The other figures leave them out. */
	uint64_t failed;
	uint64_t count;
	uint64_t bytes;
	uint64_t total_ns;
	/* By nearest rank. */
	uint64_t p50_ns;
	uint64_t p90_ns;
	uint64_t p99_ns;
	uint64_t max_ns;
};

/* What one tracer recorded. */
struct npuq_recording {
	const struct npuq_recording *next;
	struct npuq_text host;
	struct npuq_text group;
	uint64_t spans;
	uint64_t lost;
	uint64_t triggers;
	/* What merging has added to its times. */
	int64_t clock_shift_ns;
};

struct npuq_trace_summary {
	/* From the first span's begin to the last one's end. */
	uint64_t duration_ns;
	const struct npuq_recording *recordings;
	/* Operators first; within a kind, the longest total first. */
	const struct npuq_span_times *times;
};

/* @out lasts as long as @trace. */
NPUQ_API int npuq_trace_summarise(struct npuq_trace *trace, const struct npuq_trace_summary **out);

#endif
