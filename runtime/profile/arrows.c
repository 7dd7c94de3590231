// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Transaction ids repeat wherever there are several first queues, so between processes a message is
 * known by its position in a queue, and by its id only within one.
 */
#include <stdlib.h>

#include "common/error.h"
#include "profile/arrows.h"

#define KIND(name) (1U << NPUQ_SPAN_##name)
#define WAITS_FOR_MESSAGE (KIND(DEQUEUE) | KIND(PEEK) | KIND(READ_AHEAD))

/* Where a message is, as one rule sees it. The number is 0 if the span has no message. */
struct place {
	uint64_t scope;
	uint64_t number;
};

/* An arrow leads to each taker from the last giver before it at the same place. */
struct rule {
	uint32_t givers;
	uint32_t takers;
	struct place (*place_of)(const struct npuq_trace *trace, const struct npuq_shm_span *span);
	/* The times are those of two hosts, so any giver counts as before. */
	bool across_clocks;
};

static struct place in_queue(const struct npuq_trace *trace, const struct npuq_shm_span *span)
{
	uint64_t recording = npuq_recording_of(trace, span);

	return (struct place){ recording << 32 | npuq_label_of(trace, span)->parts[NPUQ_LABEL_NAME],
			       span->position };
}

static struct place on_link(const struct npuq_trace *trace, const struct npuq_shm_span *span)
{
	return (struct place){ span->stream, span->position };
}

static struct place in_process(const struct npuq_trace *trace, const struct npuq_shm_span *span)
{
	return (struct place){ npuq_process_of(trace, span), span->transaction_id };
}

static const struct rule through_queue = {
	.givers = KIND(ENQUEUE),
	.takers = WAITS_FOR_MESSAGE | KIND(CHANNEL_TRANSFER),
	.place_of = in_queue,
};

static const struct rule through_channel = {
	.givers = KIND(CHANNEL_TRANSFER),
	.takers = KIND(CHANNEL_ENQUEUE),
	.place_of = on_link,
	.across_clocks = true,
};

static const struct rule through_process = {
	.givers = WAITS_FOR_MESSAGE | KIND(OPERATOR) | KIND(CHANNEL_ENQUEUE),
	.takers = KIND(OPERATOR) | KIND(ENQUEUE),
	.place_of = in_process,
};

struct visit {
	struct place place;
	uint64_t time;
	uint32_t span;
};

uint64_t npuq_span_arrival(const struct npuq_shm_span *span)
{
	return 1U << span->kind & WAITS_FOR_MESSAGE ? span->end : span->begin;
}

static int compare_places(struct place a, struct place b)
{
	return ORDER(a.scope, b.scope) ?: ORDER(a.number, b.number);
}

static int by_place_and_time(const void *left, const void *right)
{
	const struct visit *a = left, *b = right;

	return compare_places(a->place, b->place) ?:
		       ORDER(a->time, b->time)	  ?:
						    ORDER(a->span, b->span);
}

static size_t list_visits(const struct npuq_trace *trace, const struct rule *rule,
			  struct visit *visits)
{
	size_t count = 0;

	for (size_t index = 0; index < trace->spans.count; index++) {
		const struct npuq_shm_span *span = &trace->spans.items[index];
		uint32_t kind = 1U << span->kind;

		if (!(kind & (rule->givers | rule->takers)))
			continue;
		visits[count] = (struct visit){ rule->place_of(trace, span),
						npuq_span_arrival(span), index };
		if (rule->across_clocks && kind & rule->takers)
			visits[count].time = UINT64_MAX;
		count += visits[count].place.number != 0;
	}
	qsort(visits, count, sizeof(*visits), by_place_and_time);
	return count;
}

static int follow(const struct npuq_trace *trace, const struct rule *rule, npuq_arrow_array *arrows)
{
	struct visit *visits = calloc(trace->spans.count + 1, sizeof(*visits));
	const struct visit *giver = NULL;
	size_t count;
	int ret;

	if (!visits)
		return npuq_fail_nomem();
	count = list_visits(trace, rule, visits);
	ret = array_reserve(arrows, count);
	for (const struct visit *visit = visits; !ret && visit < visits + count; visit++) {
		uint32_t kind = 1U << trace->spans.items[visit->span].kind;

		if (giver && kind & rule->takers && !compare_places(giver->place, visit->place))
			arrows->items[arrows->count++] =
				(struct npuq_arrow){ giver->span, visit->span };
		if (kind & rule->givers)
			giver = visit;
	}
	free(visits);
	return ret;
}

int npuq_trace_arrows(const struct npuq_trace *trace, npuq_arrow_array *arrows)
{
	if (follow(trace, &through_queue, arrows) || follow(trace, &through_channel, arrows))
		return -ENOMEM;
	return follow(trace, &through_process, arrows);
}

/* What may be added to one recording's times, if another's stay. */
struct leeway {
	int64_t least;
	int64_t most;
	bool known;
};

static void narrow(struct leeway *leeway, int64_t least, int64_t most)
{
	if (!leeway->known || least > leeway->least)
		leeway->least = least;
	if (!leeway->known || most < leeway->most)
		leeway->most = most;
	leeway->known = true;
}

/* @leeways has a row for each recording, and in it a column for each other. */
static int measure_leeways(const struct npuq_trace *trace, struct leeway *leeways)
{
	uint32_t count = trace->recordings.count;
	npuq_arrow_array arrows = {};
	int ret = follow(trace, &through_channel, &arrows);

	for (size_t at = 0; !ret && at < arrows.count; at++) {
		const struct npuq_shm_span *sent = &trace->spans.items[arrows.items[at].from];
		const struct npuq_shm_span *came = &trace->spans.items[arrows.items[at].to];
		uint32_t sender = npuq_recording_of(trace, sent),
			 receiver = npuq_recording_of(trace, came);
		int64_t least = sent->begin - came->begin, most = sent->end - came->end;

		if (sent->outcome || came->outcome || sent->begin == sent->end)
			continue;
		narrow(&leeways[receiver * count + sender], least, most);
		narrow(&leeways[sender * count + receiver], -most, -least);
	}
	array_free(&arrows);
	return ret;
}

struct placing {
	/* Given the recordings that have been placed. */
	struct leeway leeway;
	bool placed;
	int64_t shift;
};

/* One that has exchanged messages with a placed one, if any has. */
static struct placing *next_to_place(struct placing *placings, uint32_t count)
{
	struct placing *next = NULL;

	for (struct placing *each = placings; each < placings + count; each++)
		if (!each->placed && (!next || (each->leeway.known && !next->leeway.known)))
			next = each;
	return next;
}

static void choose_shifts(const struct leeway *leeways, struct placing *placings, uint32_t count)
{
	for (struct placing *next; (next = next_to_place(placings, count));) {
		struct leeway leeway = next->leeway;

		next->placed = true;
		if (leeway.least > 0 || leeway.most < 0)
			next->shift = leeway.least / 2 + leeway.most / 2;
		for (uint32_t other = 0; other < count; other++) {
			leeway = leeways[(size_t)other * count + (next - placings)];
			if (leeway.known)
				narrow(&placings[other].leeway,
				       (uint64_t)leeway.least + next->shift,
				       (uint64_t)leeway.most + next->shift);
		}
	}
}

int npuq_trace_align(struct npuq_trace *trace)
{
	uint32_t count = trace->recordings.count;
	struct placing placings[NPUQ_MAX_RECORDINGS] = {};
	struct leeway *leeways;
	int ret;

	if (count < 2)
		return 0;
	leeways = calloc((size_t)count * count, sizeof(*leeways));
	ret = leeways ? measure_leeways(trace, leeways) : npuq_fail_nomem();
	if (!ret)
		choose_shifts(leeways, placings, count);
	free(leeways);
	for (size_t index = 0; index < trace->spans.count; index++) {
		struct npuq_shm_span *span = &trace->spans.items[index];

		span->begin += placings[npuq_recording_of(trace, span)].shift;
		span->end += placings[npuq_recording_of(trace, span)].shift;
	}
	for (uint32_t index = 0; index < count; index++)
		trace->recordings.items[index].clock_shift_ns += (uint64_t)placings[index].shift;
	return ret;
}
