/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Reading traces as a viewer would. What these return lasts until the test ends. */
#ifndef NPUQ_SELFTESTS_TRACE_HELPERS_H
#define NPUQ_SELFTESTS_TRACE_HELPERS_H

#include <jansson.h>

#include "queue/group_helpers.h"

struct npuq_tracer *start_tracer(struct npuq_group *group);

/* Stops the tracer, writes its trace to the scratch file @name, and returns that path. */
const char *save_trace(struct npuq_tracer *tracer, const char *name);

/* Stops the tracer, and gives only the counts. */
struct npuq_recording count_trace(struct npuq_tracer *tracer);

/*
 * A file's events. It aborts unless the spans of each row nest, and each arrow leads from within a
 * span to within another, and not back in time.
 */
json_t *read_trace(const char *path);

#define events_of(tracer) read_trace(save_trace(tracer, "trace.json"))

/* The span or mark called @name that comes after @skipped others. It aborts if there is none. */
json_t *event_named(const json_t *events, const char *name, size_t skipped);
size_t count_events(const json_t *events, const char *name);

int64_t event_number(const json_t *event, const char *key);
const char *event_text(const json_t *event, const char *key);
int64_t event_ns(const json_t *event, const char *key);

/* The names of the spans that arrows lead through from @span on, as in "a > b > c". */
const char *follow_arrows(const json_t *events, const json_t *span);

/* Parses text that must be JSON. */
json_t *lasting_json(const char *text);

/* A run of the model "net", whose operators have these names and the type "Relu". Null ends them. */
struct npuq_run *open_named_ops(struct npuq_group *group, const char *const *names);
struct npuq_op begin_named(struct npuq_run *run, const char *name);
void run_named(struct npuq_run *run, const char *name);

#endif
