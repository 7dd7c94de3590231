// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Saying in words what each member is doing, and so why a queue does not move. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "backend/host.h"
#include "channel/notes.h"
#include "common/error.h"
#include "core/heap.h"
#include "core/queue.h"
#include "queue/shown.h"
#include "status/open_ops.h"
#include "status/stuck.h"

#define SECOND 1000000000ULL
/* Anything shorter is the ordinary give and take of a pipeline. */
#define PATIENCE_NS SECOND
/* A sleeper that can run wakes well within this. */
#define WAKING_NS (SECOND / 2)
#define MEMBERS_NAMED 4
#define SHOWN_NAME_SIZE 256

_Static_assert(NPUQ_NOTED_URL_SIZE <= NPUQ_LINK_URL_SIZE, "a link's URL is copied whole");

struct sleep {
	uint32_t event;
	uint64_t ns;
};

struct survey {
	struct npuq_shm *shm;
	uint64_t now;
	/* What to say to those that wait for memory. */
	char advice[NPUQ_ADVICE_SIZE];
	/* Null unless it is stopped. */
	const struct npuq_member_status *lock_holder;
	/* By slot. */
	const struct npuq_member_status *members[NPUQ_MAX_MEMBERS];
	const struct npuq_open_op *ops[NPUQ_MAX_MEMBERS];
	/* It cannot get on, or has not for too long. */
	bool held_up[NPUQ_MAX_MEMBERS];
	/* Those who could wake have had the time. */
	bool has_paused;
};

static uint64_t age_of(const struct survey *survey, uint64_t since)
{
	return survey->now - npuq_min(since, survey->now);
}

static void print_name(FILE *to, const char *name, size_t length)
{
	char shown[SHOWN_NAME_SIZE];

	fputs(npuq_printable(shown, sizeof(shown), name, length), to);
}

static void print_member(FILE *to, const struct npuq_member_status *member)
{
	fprintf(to, "pid %u (", member->pid);
	print_name(to, member->name, strlen(member->name));
	fputc(')', to);
}

static void print_for(FILE *to, uint64_t ns)
{
	uint64_t seconds = ns / SECOND;

	if (!seconds)
		fprintf(to, " for %" PRIu64 " ms", ns / 1000000);
	else if (seconds < 120)
		fprintf(to, " for %" PRIu64 " s", seconds);
	else if (seconds < 7200)
		fprintf(to, " for %" PRIu64 " min", seconds / 60);
	else
		fprintf(to, " for %" PRIu64 " h", seconds / 3600);
}

/* In words, or null if it is not. The pid may be another namespace's, so the command must match. */
static const char *how_stopped(const struct npuq_member_status *member)
{
	char path[32], line[64] = "", start[48];
	int length = snprintf(start, sizeof(start), "%u (%s) ", member->pid, member->comm);
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%u/stat", member->pid);
	file = fopen(path, "re");
	if (!file)
		return NULL;
	line[fread(line, 1, sizeof(line) - 1, file)] = '\0';
	fclose(file);
	if (strncmp(line, start, length))
		return NULL;
	if (line[length] == 'T' || line[length] == 't')
		return "is stopped by a signal";
	return npuq_is_frozen(member->pid) ? "is frozen by its cgroup" : NULL;
}

/* Its event is NPUQ_EVENT_RECORDS, which explains nothing, if no thread waits there. */
static struct sleep sleep_at(const struct survey *survey, uint32_t slot, unsigned int index)
{
	const struct npuq_shm_shown_wait *shown = &npuq_shm_member(survey->shm, slot)->waits[index];
	uint64_t since = READ_ONCE(shown->since);

	if (!since || !npuq_shown_lasts(survey->shm, slot, shown))
		return (struct sleep){ NPUQ_EVENT_RECORDS };
	return (struct sleep){ READ_ONCE(shown->event), age_of(survey, since) };
}

static bool is_blocking(struct sleep sleep)
{
	return npuq_event_blocks(sleep.event);
}

static struct sleep most_telling_sleep(const struct survey *survey, uint32_t slot)
{
	struct sleep best = { NPUQ_EVENT_RECORDS };

	for (unsigned int index = 0; index < NPUQ_SHOWN_WAITS; index++) {
		struct sleep sleep = sleep_at(survey, slot, index);

		if (sleep.event != NPUQ_EVENT_RECORDS &&
		    (is_blocking(sleep) == is_blocking(best) ? sleep.ns >= best.ns :
							       is_blocking(sleep)))
			best = sleep;
	}
	return best;
}

/* A sleeper that wakes and still has to wait, as for other workers, arms its event again. */
static bool has_been_woken(struct npuq_shm *shm, uint32_t event)
{
	const struct npuq_shm_wait *wait = npuq_shm_wait_of(shm, event);

	return READ_ONCE(wait->armed) == READ_ONCE(wait->woken) && npuq_shm_is_ready(shm, event);
}

/* Whether a call sleeps on although it was woken for a message. That shows in any namespace. */
static bool oversleeps(struct survey *survey, uint32_t slot)
{
	for (unsigned int index = 0; index < NPUQ_SHOWN_WAITS; index++) {
		const struct npuq_shm_shown_wait *shown =
			&npuq_shm_member(survey->shm, slot)->waits[index];
		struct sleep sleep = sleep_at(survey, slot, index);
		uint64_t since = READ_ONCE(shown->since), head;
		struct timespec pause = npuq_timespec(WAKING_NS);
		struct npuq_ring ring;

		if (is_blocking(sleep) || sleep.ns < PATIENCE_NS || !npuq_shown_is_in_call(shown) ||
		    npuq_ring_load(survey->shm, npuq_event_queue(sleep.event), &ring))
			continue;
		head = npuq_ring_head(&ring);
		if (!has_been_woken(survey->shm, sleep.event))
			continue;
		if (!survey->has_paused)
			TEMP_FAILURE_RETRY(nanosleep(&pause, &pause));
		survey->has_paused = true;
		if (READ_ONCE(shown->since) == since && npuq_ring_head(&ring) == head &&
		    has_been_woken(survey->shm, sleep.event))
			return true;
	}
	return false;
}

static void print_sleep(FILE *to, const struct survey *survey, struct sleep sleep)
{
	const char *queue = npuq_shm_queue(survey->shm, npuq_event_queue(sleep.event))->name;

	if (sleep.event == NPUQ_EVENT_MEMORY) {
		fputs("has waited for memory in the group", to);
	} else if (sleep.event == NPUQ_WAIT_FOR_DUMPS) {
		fputs("has waited for the dump disk", to);
	} else if (npuq_is_reply_event(sleep.event)) {
		fputs("has waited for a reply", to);
	} else {
		fputs(is_blocking(sleep) ? "has waited for room in '" :
					   "has waited for a message in '",
		      to);
		print_name(to, queue, strnlen(queue, NPUQ_QUEUE_NAME_SIZE));
		fputc('\'', to);
	}
	print_for(to, sleep.ns);
	if (sleep.event == NPUQ_EVENT_MEMORY)
		fprintf(to, " (%s)", survey->advice);
}

static void print_op(FILE *to, const struct npuq_open_op *op)
{
	struct npuq_text name = op->parts[NPUQ_LABEL_NAME];

	fputs(op->whole_model ? "has been in model " : "has been in ", to);
	if (name.length)
		print_name(to, name.data, name.length);
	else
		fprintf(to, "task %u of stream %llu", op->span.task, op->span.stream);
	print_for(to, op->age_ns);
}

/* Returns whether the lock's stopped holder is, or holds up, the member in @slot. */
static bool print_lock_trouble(FILE *to, const struct survey *survey, uint32_t slot)
{
	uint64_t since = npuq_shm_refused_since(survey->shm, slot);

	if (survey->lock_holder == survey->members[slot]) {
		fputs("is stopped while it holds the group's lock", to);
		return true;
	}
	if (!survey->lock_holder || !since)
		return false;
	fputs("has waited", to);
	print_for(to, age_of(survey, since));
	fputs(" for the group's lock, which the stopped ", to);
	print_member(to, survey->lock_holder);
	fputs(" holds", to);
	return true;
}

/* Returns whether that holds it up. */
static bool print_activity(FILE *to, struct survey *survey, uint32_t slot)
{
	const struct npuq_open_op *op = survey->ops[slot];
	struct sleep sleep = most_telling_sleep(survey, slot);
	bool blocked = is_blocking(sleep) && sleep.ns >= PATIENCE_NS;
	const char *stopped;

	if (!survey->members[slot]->alive) {
		fputs("has died", to);
		return true;
	}
	if (print_lock_trouble(to, survey, slot))
		return true;
	stopped = how_stopped(survey->members[slot]);
	if (!stopped && oversleeps(survey, slot))
		stopped = "does not wake for its message, so it is frozen or stopped";
	if (stopped)
		fprintf(to, op ? "%s, and " : "%s", stopped);
	if (op && (stopped || (!blocked && sleep.event != NPUQ_WAIT_FOR_DUMPS)))
		print_op(to, op);
	else if (!stopped && sleep.event != NPUQ_EVENT_RECORDS)
		print_sleep(to, survey, sleep);
	else if (!stopped)
		fputs("is alive, and in no operator", to);
	return stopped || blocked || (op && op->age_ns >= PATIENCE_NS);
}

static int describe_member(struct survey *survey, struct npuq_member_status *member)
{
	uint32_t slot = npuq_member_slot(member->id);
	size_t size;
	FILE *to = open_memstream(&member->activity, &size);

	if (!to)
		return -ENOMEM;
	survey->members[slot] = member;
	member->op_age_ns = survey->ops[slot] ? survey->ops[slot]->age_ns : 0;
	survey->held_up[slot] = print_activity(to, survey, slot);
	return fclose(to) || !member->activity ? -ENOMEM : 0;
}

static void read_link(const struct survey *survey, struct npuq_shm_side *side,
		      struct npuq_link_status *link)
{
	const struct npuq_channel_notes *shown = npuq_notes_of(side);

	if (!npuq_side_has_channel(survey->shm, side))
		return;
	memcpy(link->url, shown->url, NPUQ_NOTED_URL_SIZE - 1);
	link->state = npuq_bound(READ_ONCE(shown->state), NPUQ_LINK_REFUSED + 1);
	link->age_ns = age_of(survey, READ_ONCE(shown->since));
}

/* Returns whether that holds the channel up. */
static bool print_link(FILE *to, const struct npuq_link_status *link, enum npuq_side side)
{
	static const char *const states[] = {
		[NPUQ_LINK_UNCONNECTED] = "has had no link",
		[NPUQ_LINK_CONNECTED] = "has had a link",
		[NPUQ_LINK_ABNORMAL] = "has had no link",
		[NPUQ_LINK_STOPPED] = "has had a stopped channel",
		[NPUQ_LINK_REFUSED] = "has been refused a link",
	};

	fprintf(to, "%s %s ", states[link->state], side == NPUQ_CONSUMERS ? "to" : "on");
	print_name(to, link->url, strlen(link->url));
	print_for(to, link->age_ns);
	return link->state != NPUQ_LINK_CONNECTED &&
	       (link->state != NPUQ_LINK_UNCONNECTED || link->age_ns >= PATIENCE_NS);
}

static const char *role_of(enum npuq_side side)
{
	return side == NPUQ_CONSUMERS ? "consumer" : "producer";
}

/* Returns whether the last one died. */
static bool print_absence(FILE *to, const struct npuq_shm_side *side, const char *role)
{
	uint64_t last = READ_ONCE(side->last_to_leave);

	if (!last)
		fprintf(to, "it has had no %s yet", role);
	else
		fprintf(to, "its last %s, pid %" PRIu64 ", has %s", role, last >> 1,
			last & 1 ? "died" : "left");
	return last & 1;
}

/* Returns whether the side can be expected to do nothing. */
static bool print_side(FILE *to, const struct survey *survey, const struct npuq_queue_status *queue,
		       enum npuq_side side_id)
{
	const struct npuq_shm_side *side =
		&npuq_shm_queue(survey->shm, queue->stats.id)->sides[side_id];
	const struct npuq_link_status *link =
		side_id == NPUQ_CONSUMERS ? &queue->sender : &queue->receiver;
	uint32_t slots[NPUQ_MAX_MEMBERS], count = 0;
	bool all_held_up = true;

	for (uint32_t slot = 1; slot < NPUQ_MAX_MEMBERS; slot++) {
		if (!survey->members[slot] || !npuq_members_has(&side->members, slot))
			continue;
		slots[count++] = slot;
		all_held_up &= survey->held_up[slot];
	}
	if (!count)
		return print_absence(to, side, role_of(side_id));
	if (count == 1) {
		fprintf(to, "its only %s, ", role_of(side_id));
		print_member(to, survey->members[*slots]);
		fputs(", ", to);
		if (link->url[0] && !all_held_up)
			return print_link(to, link, side_id);
		fputs(survey->members[*slots]->activity, to);
		return all_held_up;
	}
	fprintf(to, "of its %u %ss,", count, role_of(side_id));
	for (uint32_t i = 0; i < npuq_min(count, MEMBERS_NAMED); i++) {
		fputs(i ? "; " : " ", to);
		print_member(to, survey->members[slots[i]]);
		fprintf(to, " %s", survey->members[slots[i]]->activity);
	}
	if (count > MEMBERS_NAMED)
		fprintf(to, "; and %u more", count - MEMBERS_NAMED);
	return all_held_up;
}

static uint64_t longest_sleep_on(const struct survey *survey, uint32_t event)
{
	uint64_t longest = 0;

	for (uint32_t slot = 1; slot < NPUQ_MAX_MEMBERS; slot++) {
		for (unsigned int index = 0; survey->members[slot] && index < NPUQ_SHOWN_WAITS;
		     index++) {
			struct sleep sleep = sleep_at(survey, slot, index);

			if (sleep.event == event)
				longest = npuq_max(longest, sleep.ns);
		}
	}
	return longest;
}

/* Sets whether it is stuck, and returns whether the words are worth keeping. */
static bool print_why(FILE *to, const struct survey *survey, struct npuq_queue_status *queue)
{
	const struct npuq_queue_stats *stats = &queue->stats;
	bool full = stats->full, drops = stats->policy & NPUQ_QUEUE_OVERWRITE;
	/* The side whose turn it is. */
	enum npuq_side side = stats->length ? NPUQ_CONSUMERS : NPUQ_PRODUCERS;
	bool absent = !(stats->length ? stats->consumers : stats->producers).members, waited_long;
	uint64_t waited;

	if (!stats->length && !stats->consumers.members)
		return false;
	if (full) {
		fputs("full", to);
		if (stats->length < stats->depth)
			fprintf(to, " at its share of the group's memory, with %u of %u",
				stats->length, stats->depth);
		fputs(drops ? ", and dropping the oldest; " : "; ", to);
	} else if (stats->length) {
		fprintf(to, "holds %u of %u; ", stats->length, stats->depth);
	} else {
		fputs("empty; ", to);
	}
	queue->stuck = print_side(to, survey, queue, side);
	waited = longest_sleep_on(survey, npuq_side_event(stats->id, !side));
	waited_long = waited >= PATIENCE_NS && (full || !stats->length);
	if (waited_long && !queue->stuck) {
		fprintf(to, "; a %s has waited", role_of(!side));
		print_for(to, waited);
	}
	queue->stuck |= full && !drops && (absent || waited_long);
	return queue->stuck || full || absent || waited_long;
}

static int explain_queue(const struct survey *survey, struct npuq_queue_status *queue)
{
	struct npuq_shm_side *sides = npuq_shm_queue(survey->shm, queue->stats.id)->sides;
	bool worth_keeping;
	size_t size;
	FILE *to;

	read_link(survey, &sides[NPUQ_CONSUMERS], &queue->sender);
	read_link(survey, &sides[NPUQ_PRODUCERS], &queue->receiver);
	/* These keep the routes, and are not meant to move. */
	if (npuq_is_reserved_name(queue->name))
		return 0;
	to = open_memstream(&queue->why, &size);
	if (!to)
		return -ENOMEM;
	worth_keeping = print_why(to, survey, queue);
	if (fclose(to) || !queue->why)
		return -ENOMEM;
	if (!worth_keeping) {
		free(queue->why);
		queue->why = NULL;
	}
	return 0;
}

/* The oldest, though one of a model's operators says more than the model does. */
static bool says_more(const struct npuq_open_op *op, const struct npuq_open_op *than)
{
	if (!than || op->whole_model != than->whole_model)
		return !than || than->whole_model;
	/* Layers nest, and it is the innermost that is at work. */
	if (op->in_model && op->in_model == than->in_model)
		return op->serial > than->serial;
	return op->age_ns > than->age_ns ||
	       (op->age_ns == than->age_ns && op->serial < than->serial);
}

/* A stop in another namespace shows only in how long others wait. */
static const struct npuq_member_status *find_stopped_lock_holder(const struct survey *survey,
								 const struct npuq_status *status)
{
	const struct npuq_shm_header *header = survey->shm->header;
	uint64_t count = npuq_observe(&header->lock_count), id = npuq_observe(&header->lock);
	const struct npuq_member_status *holder = NULL;
	bool overdue = false;

	for (const struct npuq_member_status *member = status->members; member;
	     member = member->next) {
		uint64_t since = npuq_shm_refused_since(survey->shm, npuq_member_slot(member->id));

		overdue |= since && age_of(survey, since) >= PATIENCE_NS;
		if (member->id == id && member->alive)
			holder = member;
	}
	if (!holder || !(overdue || how_stopped(holder)))
		return NULL;
	return npuq_observe(&header->lock) == id && READ_ONCE(header->lock_count) == count ?
		       holder :
		       NULL;
}

int npuq_status_explain(struct npuq_shm *shm, struct npuq_status *status,
			const struct npuq_usage *usage)
{
	struct survey survey = { shm, npuq_now() };
	struct npuq_open_op *ops;
	int ret = npuq_open_ops_list(shm, 0, &ops);

	if (ret)
		return ret;
	npuq_usage_advise(shm, usage, survey.advice);
	survey.lock_holder = find_stopped_lock_holder(&survey, status);
	status->stopped_lock_holder = survey.lock_holder ? survey.lock_holder->id : 0;
	for (const struct npuq_open_op *op = ops; op; op = op->next)
		if (says_more(op, survey.ops[npuq_member_slot(op->member)]))
			survey.ops[npuq_member_slot(op->member)] = op;
	for (struct npuq_member_status *member = status->members; !ret && member;
	     member = member->next)
		ret = describe_member(&survey, member);
	for (struct npuq_queue_status *queue = status->queues; !ret && queue; queue = queue->next)
		ret = explain_queue(&survey, queue);
	npuq_open_ops_free(ops);
	return ret;
}
