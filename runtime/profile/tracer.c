// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Reading spans and triggers out of a group. span.h has the protocol. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include <npuq/collect.h>

#include "common/error.h"
#include "common/text.h"
#include "core/tracing.h"
#include "profile/trace.h"
#include "status/open_ops.h"

#define DEFAULT_MAX_SPANS (1U << 20)
#define MAX_SPANS (1U << 30)
#define MAX_LABELS (1U << 24)
#define NAP_NS 1000000
#define SHORT_NAP_NS 100000
/* How late, at worst, a death shows where no module and no sleeper notices it. */
#define REAP_INTERVAL_NS 20000000
#define CLOCK_SOURCE "/sys/devices/system/clocksource/clocksource0/current_clocksource"

/* One moment by two clocks. */
struct moment {
	uint64_t ticks;
	uint64_t ns;
};

struct npuq_tracer {
	struct npuq_group *group;
	struct npuq_shm *shm;
	struct npuq_shm_tracing *tracing;
	uint64_t session;
	uint64_t max_spans;
	/* Until the stop, its spans have the session's ticks and the members' label numbers. */
	struct npuq_trace *trace;
	/* From a number less the first, to one more than the trace's index. */
	array_of(uint32_t) labels;
	uint32_t first_label;
	/* Each chunk's lease at the last look. */
	uint64_t *leases;
	uint64_t lost;
	uint64_t last_firing;
	array_of(struct npuq_shm_firing) firings;
	/* No label names the first, so a trigger has to find them here. */
	struct npuq_open_op *open_at_start;
	struct npuq_open_op *open_at_stop;
	uint64_t reaped_at;
	struct moment start;
	struct moment stop;
	uint64_t wall_start;
};

/* The kernel keeps time by the counter only if it is steady, and the same on every processor. */
static bool counter_is_sound(void)
{
	FILE *file = fopen(CLOCK_SOURCE, "re");
	char source[8] = "";

	if (!file)
		return false;
	if (!fgets(source, sizeof(source), file))
		source[0] = '\0';
	fclose(file);
	return !strcmp(source, "tsc\n");
}

/* The quickest of a few readings, since one may be interrupted. */
static struct moment read_clocks(uint64_t session)
{
	uint64_t shortest = UINT64_MAX;
	struct moment best = {};

	for (unsigned int try = 0; try < 5; try++) {
		uint64_t before = npuq_now(), ticks = npuq_ticks(session),
			 took = npuq_now() - before;

		if (took < shortest)
			best = (struct moment){ ticks, before + took / 2 };
		shortest = npuq_min(shortest, took);
	}
	return best;
}

static uint32_t add_thread(struct npuq_trace *trace, uint32_t member, uint32_t pid, uint32_t tid,
			   const char name[NPUQ_MEMBER_NAME_SIZE])
{
	struct npuq_text command = { name, strnlen(name, NPUQ_MEMBER_NAME_SIZE) };
	struct npuq_trace_process process = { 0, member, pid,
					      npuq_trace_index(trace, &trace->texts, command) };
	struct npuq_trace_thread thread = {
		npuq_trace_index(trace, &trace->processes, npuq_key(process)), tid
	};

	return npuq_trace_index(trace, &trace->threads, npuq_key(thread));
}

static uint32_t add_main_thread(struct npuq_tracer *tracer, uint32_t member)
{
	struct npuq_shm_member entry = *npuq_shm_member(tracer->shm, member);

	return add_thread(tracer->trace, member, entry.pid, entry.pid, entry.name);
}

static uint32_t add_label(struct npuq_trace *trace, const struct npuq_text given[NPUQ_LABEL_PARTS])
{
	struct npuq_text parts[] = { given[0], given[1], given[2] };

	if (!parts[NPUQ_LABEL_NAME].length)
		parts[NPUQ_LABEL_NAME] = parts[NPUQ_LABEL_TYPE] = NPUQ_TEXT(NPUQ_UNKNOWN_NAME);
	return npuq_trace_add_label(trace, parts, npuq_name_id(parts[NPUQ_LABEL_NAME]));
}

/* Returns how many of the @left places after @record its text takes. */
static uint32_t take_label(struct npuq_tracer *tracer, const struct npuq_shm_span *record,
			   uint32_t left)
{
	uint32_t offset = record->label - tracer->first_label;
	struct npuq_text parts[NPUQ_LABEL_PARTS];
	size_t size = 0;

	for (unsigned int part = 0; part < NPUQ_LABEL_PARTS; part++) {
		parts[part].data = (const char *)(record + 1) + size;
		parts[part].length = record->text_lengths[part];
		size += parts[part].length;
		if (size > left * sizeof(*record))
			return left;
	}
	/* Its spans are kept, without their names. */
	if (offset >= MAX_LABELS)
		return DIV_ROUND_UP(size, sizeof(*record));
	while (tracer->labels.count <= offset) {
		if (array_push(&tracer->labels, 0)) {
			tracer->trace->broken = true;
			return left;
		}
	}
	tracer->labels.items[offset] = add_label(tracer->trace, parts) + 1;
	return DIV_ROUND_UP(size, sizeof(*record));
}

static void take_spans(struct npuq_tracer *tracer, struct npuq_shm_chunk *copy, uint32_t count)
{
	uint32_t thread = add_thread(tracer->trace, copy->lease >> NPUQ_LEASE_MEMBER_SHIFT,
				     copy->pid, copy->tid, copy->member_name);

	for (uint32_t i = 0; i < count; i++) {
		struct npuq_shm_span *span = &copy->spans[i];

		span->thread = thread;
		if (span->kind == NPUQ_SPAN_LABEL)
			i += take_label(tracer, span, count - i - 1);
		else if (!npuq_span_is_instant(span))
			npuq_trace_add_span(tracer->trace, span);
	}
}

/* A chunk that is still being filled is left alone until the @last look. */
static bool take_chunk(struct npuq_tracer *tracer, uint32_t index, bool last)
{
	struct npuq_shm_chunk *chunk = &tracer->shm->chunks[index], copy;
	uint64_t lease = npuq_observe(&chunk->lease), before = tracer->leases[index];
	uint32_t count = npuq_min(lease & NPUQ_LEASE_COUNT_MASK, NPUQ_CHUNK_SPANS);
	bool busy = lease & NPUQ_LEASE_BUSY &&
		    npuq_shm_is_alive(tracer->shm, lease >> NPUQ_LEASE_MEMBER_SHIFT);

	tracer->leases[index] = lease;
	if (!lease || (!last && (busy || (count < NPUQ_CHUNK_SPANS && lease != before))))
		return false;
	memcpy(&copy, chunk, offsetof(struct npuq_shm_chunk, spans) + count * sizeof(*copy.spans));
	copy.lease = lease;
	if (!busy && !npuq_cas(&chunk->lease, lease, 0) && !last)
		return false;
	if (count && copy.session == tracer->session)
		take_spans(tracer, &copy, count);
	return true;
}

/* Returns how many were overwritten before they could be read. */
static uint64_t take_firings(struct npuq_tracer *tracer)
{
	uint64_t last = npuq_observe(&tracer->tracing->last_firing),
		 news = last - tracer->last_firing;
	uint64_t left = npuq_min(news, NPUQ_FIRINGS), missed = news - left;

	tracer->last_firing = last;
	for (; left; left--) {
		uint64_t number = last - left + 1;
		const struct npuq_shm_firing *firing =
			&tracer->tracing->firings[number % NPUQ_FIRINGS];
		struct npuq_shm_firing copy = *firing;

		smp_rmb();
		if (READ_ONCE(firing->number) != number)
			missed++;
		else if (array_push(&tracer->firings, copy))
			tracer->trace->broken = true;
	}
	return missed;
}

/* Returns how many chunks it took. */
static uint32_t look(struct npuq_tracer *tracer, bool last)
{
	uint64_t lost = READ_ONCE(tracer->tracing->lost);
	struct npuq_shm_span loss = { .kind = NPUQ_SPAN_LOSS };
	uint32_t taken = 0;

	for (uint32_t index = 0; index < tracer->shm->chunk_count; index++)
		taken += take_chunk(tracer, index, last);
	loss.position = lost - tracer->lost + take_firings(tracer);
	tracer->lost = lost;
	if (loss.position) {
		loss.begin = loss.end = npuq_ticks(tracer->session);
		loss.thread = add_main_thread(tracer, tracer->shm->member);
		npuq_trace_add_span(tracer->trace, &loss);
	}
	return taken;
}

static void destroy(struct npuq_tracer *tracer)
{
	if (tracer->group->open)
		npuq_tracing_release(tracer->shm, tracer->shm->slot);
	npuq_group_put(tracer->group);
	npuq_trace_free(tracer->trace);
	array_free(&tracer->labels);
	array_free(&tracer->firings);
	npuq_open_ops_free(tracer->open_at_start);
	npuq_open_ops_free(tracer->open_at_stop);
	free(tracer->leases);
	free(tracer);
}

static int switch_on(struct npuq_tracer *tracer)
{
	struct npuq_shm_tracing *tracing = tracer->tracing;
	struct utsname host;

	tracer->trace = calloc(1, sizeof(*tracer->trace));
	tracer->leases = calloc(tracer->shm->chunk_count, sizeof(*tracer->leases));
	if (!tracer->trace || !tracer->leases || uname(&host) ||
	    npuq_open_ops_list(tracer->shm, 0, &tracer->open_at_start))
		return npuq_fail_nomem();
	npuq_trace_add_recording(tracer->trace, text_of(host.nodename),
				 text_of(tracer->group->name), 0);
	tracer->session = ++tracing->last_session << 1 | counter_is_sound();
	tracer->first_label = READ_ONCE(tracing->last_label);
	tracer->last_firing = READ_ONCE(tracing->last_firing);
	WRITE_ONCE(tracing->lost, 0);
	/* Frees what an earlier tracer left. */
	look(tracer, true);
	tracer->start = read_clocks(tracer->session);
	tracer->wall_start = npuq_wall_time() - (npuq_now() - tracer->start.ns);
	npuq_publish(&tracing->session, tracer->session);
	return 0;
}

int npuq_tracer_start(struct npuq_group *group, const struct npuq_tracer_opts *opts,
		      struct npuq_tracer **out)
{
	struct npuq_shm *shm = npuq_shm_of(group);
	struct npuq_tracer_opts ours;
	struct npuq_tracer *tracer;
	uint64_t other;
	int ret = npuq_group_check(group);

	if (!ret)
		ret = npuq_copy_opts(&ours, sizeof(ours), opts);
	if (ret)
		return ret;
	if (ours.max_spans > MAX_SPANS)
		return npuq_fail(-EINVAL, "a trace has at most %u spans", MAX_SPANS);
	tracer = malloc(sizeof(*tracer));
	if (!tracer)
		return npuq_fail_nomem();
	npuq_backend_reap(&group->membership);
	other = cmpxchg(&shm->header->tracing.tracer, 0, shm->member);
	if (other) {
		free(tracer);
		return npuq_fail(-EBUSY, "pid %u is tracing group '%s' already",
				 npuq_shm_member(shm, other)->pid, group->name);
	}
	npuq_group_get(group);
	*tracer = (struct npuq_tracer){ group, shm, &shm->header->tracing,
					.max_spans = ours.max_spans ?: DEFAULT_MAX_SPANS };
	ret = switch_on(tracer);
	if (ret)
		destroy(tracer);
	else
		*out = tracer;
	return ret;
}

static bool is_full(const struct npuq_tracer *tracer)
{
	return tracer->trace->spans.count + tracer->firings.count >= tracer->max_spans;
}

static void switch_off(struct npuq_tracer *tracer)
{
	if (tracer->stop.ns)
		return;
	npuq_backend_reap(&tracer->group->membership);
	npuq_publish(&tracer->tracing->session, 0);
	/* From here on no operator's end is written, so none is both ended and unfinished. */
	tracer->trace->broken |=
		npuq_open_ops_list(tracer->shm, tracer->session, &tracer->open_at_stop) != 0;
	look(tracer, true);
	tracer->stop = read_clocks(tracer->session);
}

int npuq_tracer_run(struct npuq_tracer *tracer, int64_t timeout_ns)
{
	struct npuq_group *group = tracer->group;
	uint64_t deadline = timeout_ns < 0 ? UINT64_MAX : npuq_now() + timeout_ns;
	int ret = npuq_group_check(group);

	while (!ret) {
		bool hurry = !tracer->stop.ns && look(tracer, false) > tracer->shm->chunk_count / 8;
		uint64_t now = npuq_now();
		int64_t nap;

		if (tracer->trace->broken)
			return npuq_fail_nomem();
		if (is_full(tracer)) {
			switch_off(tracer);
			return npuq_fail(-ENOSPC, "the trace has its limit of %" PRIu64 " spans",
					 tracer->max_spans);
		}
		if (npuq_shm_is_removed(tracer->shm))
			return npuq_group_removed(group);
		if (now >= deadline)
			break;
		if (now - tracer->reaped_at >= REAP_INTERVAL_NS) {
			npuq_backend_reap(&group->membership);
			tracer->reaped_at = now;
		}
		nap = (int64_t)npuq_min(hurry ? SHORT_NAP_NS : NAP_NS, deadline - now);
		if (npuq_sleep_on(group, -1, nap) || group->watches.cancelled)
			ret = npuq_fail(group->watches.cancelled ? -ECANCELED : -EINTR,
					"tracing was interrupted");
	}
	return ret;
}

/* Nanoseconds since 1970, within the session. */
static uint64_t time_at(const struct npuq_tracer *tracer, uint64_t ticks)
{
	struct moment start = tracer->start, stop = tracer->stop;

	if (ticks <= start.ticks || stop.ticks <= start.ticks)
		return tracer->wall_start;
	return tracer->wall_start + (unsigned __int128)(npuq_min(ticks, stop.ticks) - start.ticks) *
					    (stop.ns - start.ns) / (stop.ticks - start.ticks);
}

/* One more than the trace's index, or 0. */
static uint32_t find_label(const struct npuq_tracer *tracer, uint32_t number)
{
	uint32_t offset = number - tracer->first_label;

	if (!number || offset >= tracer->labels.count)
		return 0;
	return tracer->labels.items[offset];
}

static const struct npuq_open_op *find_open_at_start(const struct npuq_tracer *tracer,
						     uint32_t member,
						     const struct npuq_shm_span *span)
{
	const struct npuq_open_op *op = tracer->open_at_start;

	while (op && (op->member != member || op->span.stream != span->stream ||
		      op->span.task != span->task || op->span.position != span->position))
		op = op->next;
	return op;
}

/* Else the operator's span has been written already, or it began after the stop. */
static bool is_open_in_trace(const struct npuq_tracer *tracer, uint32_t member,
			     const struct npuq_shm_span *span)
{
	return span->begin || find_open_at_start(tracer, member, span);
}

static uint32_t label_of_fired(struct npuq_tracer *tracer, const struct npuq_shm_firing *firing)
{
	const struct npuq_open_op *op = find_open_at_start(tracer, firing->member, &firing->op);
	uint32_t found = find_label(tracer, firing->op.label);

	if (found)
		return found - 1;
	return add_label(tracer->trace, op ? op->parts : (struct npuq_text[NPUQ_LABEL_PARTS]){});
}

static void add_firing(struct npuq_tracer *tracer, const struct npuq_shm_firing *firing)
{
	struct npuq_trace *trace = tracer->trace;
	struct npuq_text parts[NPUQ_LABEL_PARTS] = {};
	struct npuq_shm_span span = firing->op;

	span.thread =
		add_thread(trace, firing->member, firing->pid, firing->pid, firing->member_name);
	span.begin = time_at(tracer, span.begin);
	span.end = npuq_max(npuq_min(firing->wall_time, time_at(tracer, UINT64_MAX)), span.begin);
	if (firing->has_op) {
		span.label = label_of_fired(tracer, firing);
		for (unsigned int part = 0; !trace->broken && part < NPUQ_LABEL_PARTS; part++)
			parts[part] =
				npuq_trace_text(trace, npuq_label_of(trace, &span)->parts[part]);
	}
	if (firing->has_op && firing->cause == NPUQ_CAUSE_DEATH &&
	    is_open_in_trace(tracer, firing->member, &firing->op)) {
		span.kind = NPUQ_SPAN_OPERATOR;
		span.outcome = NPUQ_OUTCOME_KILLED;
		npuq_trace_add_span(trace, &span);
	}
	if (firing->op_name[0])
		parts[NPUQ_LABEL_NAME] =
			(struct npuq_text){ firing->op_name,
					    strnlen(firing->op_name, sizeof(firing->op_name)) };
	parts[NPUQ_LABEL_TYPE] = text_of(npuq_cause_name(firing->cause));
	span.kind = NPUQ_SPAN_TRIGGER;
	span.label = npuq_trace_add_label(trace, parts, 0);
	span.begin = span.end;
	span.position = firing->error_code;
	npuq_trace_add_span(trace, &span);
}

static void add_unfinished(struct npuq_tracer *tracer, const struct npuq_open_op *op)
{
	struct npuq_shm_span span = op->span;

	if (!is_open_in_trace(tracer, op->member, &span))
		return;
	span.begin = time_at(tracer, span.begin);
	span.end = time_at(tracer, UINT64_MAX);
	span.label = add_label(tracer->trace, op->parts);
	span.thread = add_main_thread(tracer, op->member);
	span.outcome = NPUQ_OUTCOME_UNFINISHED;
	npuq_trace_add_span(tracer->trace, &span);
}

static void settle_spans(struct npuq_tracer *tracer)
{
	uint32_t unknown = add_label(tracer->trace, (struct npuq_text[NPUQ_LABEL_PARTS]){});

	for (size_t i = 0; i < tracer->trace->spans.count; i++) {
		struct npuq_shm_span *span = &tracer->trace->spans.items[i];
		uint32_t found = find_label(tracer, span->label);

		span->begin = time_at(tracer, span->begin);
		span->end = npuq_max(time_at(tracer, span->end), span->begin);
		span->label = found ? found - 1 : unknown;
	}
	for (size_t i = 0; i < tracer->firings.count; i++)
		add_firing(tracer, &tracer->firings.items[i]);
	for (const struct npuq_open_op *op = tracer->open_at_stop; op; op = op->next)
		add_unfinished(tracer, op);
}

int npuq_tracer_stop(struct npuq_tracer *tracer, struct npuq_trace **out)
{
	int ret = npuq_group_check(tracer->group);

	if (!ret && out) {
		switch_off(tracer);
		settle_spans(tracer);
		ret = npuq_trace_finish(tracer->trace);
	}
	if (!ret && out) {
		*out = tracer->trace;
		tracer->trace = NULL;
	}
	destroy(tracer);
	return ret;
}
