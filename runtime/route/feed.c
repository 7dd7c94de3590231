// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include "common/error.h"
#include "route/feed.h"

#define MESSAGES_PER_TURN 1024
/* Every free would end a wait for memory, so the feed looks again after a while instead. */
#define SHORTAGE_RETRY_NS 1000000
#define LOCK_RETRY_NS 50000
#define REFUSAL_RETRY_NS 1000000000

static void close_outputs(struct npuq_feed *feed)
{
	for (uint32_t i = 0; i < feed->output_count; i++)
		npuq_route_port_close(feed->waiter, &feed->outputs[i]);
	free(feed->outputs);
	free(feed->targets);
}

void npuq_feed_stop(struct npuq_feed *feed)
{
	close_outputs(feed);
	for (uint32_t i = 0; i < feed->input_count; i++)
		npuq_route_port_close(feed->waiter, &feed->inputs[i].port);
	free(feed->inputs);
	*feed = (struct npuq_feed){ feed->group, feed->waiter, feed->entries, feed->entry_count,
				    .error = feed->error };
}

static int open_inputs(struct npuq_feed *feed)
{
	const struct npuq_route *route = &feed->entries->route;
	int ret = 0;

	feed->inputs = calloc(route->source_count, sizeof(*feed->inputs));
	if (!feed->inputs)
		return npuq_fail_nomem();
	feed->input_count = route->source_count;
	for (uint32_t i = 0; !ret && i < feed->input_count; i++) {
		feed->inputs[i].port.side = NPUQ_CONSUMERS;
		feed->inputs[i].is_empty = true;
		ret = npuq_relay_open(feed->group, route->sources[i], &feed->inputs[i].port.queue);
	}
	return ret;
}

static int compare_ids(const void *a, const void *b)
{
	return (int)(*(struct npuq_queue *const *)a)->ring.id -
	       (int)(*(struct npuq_queue *const *)b)->ring.id;
}

static void choose_targets(struct npuq_feed *feed, uint64_t key)
{
	const struct npuq_route_port *output = feed->outputs;

	for (uint32_t i = 0; i < feed->entry_count; i++) {
		uint32_t count = feed->entries[i].route.destination_count;

		feed->targets[i] = output[key % count].queue;
		output += count;
	}
	if (feed->entry_count > 1)
		qsort(feed->targets, feed->entry_count, sizeof(struct npuq_queue *), compare_ids);
}

static int open_outputs(struct npuq_feed *feed)
{
	struct npuq_queue_opts opts = { sizeof(opts), .use = NPUQ_PRODUCER };
	uint32_t count = feed->entries->route.destination_count;

	for (uint32_t i = 1; i < feed->entry_count; i++)
		count += feed->entries[i].route.destination_count;
	feed->has_hash = count > feed->entry_count;
	feed->output_count = 0;
	feed->outputs = calloc(count, sizeof(*feed->outputs));
	feed->targets = calloc(count, sizeof(struct npuq_queue *));
	if (!feed->outputs || !feed->targets)
		return npuq_fail_nomem();
	for (uint32_t i = 0; i < feed->entry_count; i++) {
		const struct npuq_route *route = &feed->entries[i].route;

		for (uint32_t j = 0; j < route->destination_count; j++) {
			struct npuq_route_port *port = &feed->outputs[feed->output_count++];
			int ret = npuq_queue_open(feed->group, route->destinations[j], &opts,
						  &port->queue);

			if (ret)
				return ret;
			port->side = NPUQ_PRODUCERS;
		}
	}
	choose_targets(feed, 0);
	return 0;
}

int npuq_feed_start(struct npuq_feed *feed)
{
	/* Closed last, so that a destination that stays never sees its producer go. */
	struct npuq_feed before = *feed;
	int ret = feed->inputs ? 0 : open_inputs(feed);

	if (!ret) {
		ret = open_outputs(feed);
		close_outputs(&before);
	}
	feed->full = NULL;
	feed->retry_time = 0;
	if (ret)
		npuq_feed_stop(feed);
	return ret;
}

void npuq_feed_warn(struct npuq_feed *feed, int error)
{
	if (error != feed->error)
		npuq_log(NPUQ_LOG_WARNING, "messages wait in queue '%s': %s",
			 feed->entries->route.sources[0], npuq_last_error());
	feed->error = error;
}

static bool look(struct npuq_feed_input *input)
{
	input->is_empty = !npuq_relay_look(input->port.queue, &input->front);
	return !input->is_empty;
}

static __u64 *merge_notes(struct npuq_feed *feed)
{
	return feed->inputs->port.queue->ring.queue->relay.notes;
}

/*
 * Every message that is there when a gap begins has waited long enough when it ends, so a source
 * that stays silent costs one timeout for all of them, and not one each.
 */
static bool has_waited_enough(struct npuq_feed *feed, const struct npuq_feed_input *lowest)
{
	int64_t timeout_ns = feed->entries->route.gap_timeout_ns;

	if (lowest->front.position < lowest->overdue)
		return true;
	if (timeout_ns < 0)
		return false;
	if (!feed->gap_deadline) {
		for (uint32_t i = 0; i < feed->input_count; i++)
			feed->inputs[i].waiting = npuq_ring_tail(&feed->inputs[i].port.queue->ring);
		feed->gap_deadline = npuq_now() + timeout_ns;
	}
	if (npuq_now() < feed->gap_deadline)
		return false;
	for (uint32_t i = 0; i < feed->input_count; i++)
		feed->inputs[i].overdue = feed->inputs[i].waiting;
	return true;
}

/* Ids may go on from the highest after a late message, or from the last if they have restarted. */
static bool skips_ids(struct npuq_feed *feed, uint64_t id)
{
	uint64_t highest = merge_notes(feed)[NPUQ_MERGE_HIGHEST_ID];
	uint64_t before = id >= highest ? highest : merge_notes(feed)[NPUQ_MERGE_LAST_ID];

	return id > before && id - before > feed->entries->route.id_stride;
}

/* Of two inputs, either of which may be null, the one with the lower id. */
static struct npuq_feed_input *lower(struct npuq_feed_input *a, struct npuq_feed_input *b)
{
	return !a || (b && b->front.transaction_id < a->front.transaction_id) ? b : a;
}

/* The input whose message goes next, or null. A message with a route label never waits. */
static struct npuq_feed_input *merge(struct npuq_feed *feed)
{
	struct npuq_feed_input *lowest = NULL, *lamailboxed = NULL;
	bool all_there = true;

	for (uint32_t i = 0; i < feed->input_count; i++) {
		struct npuq_feed_input *input = &feed->inputs[i];

		if (!look(input))
			all_there = false;
		/* First, so that all destinations see one order. */
		else if (npuq_relay_has_begun(input->port.queue, &input->front))
			return input;
		else if (input->front.route_label)
			lamailboxed = lower(lamailboxed, input);
		else
			lowest = lower(lowest, input);
	}
	if (!lowest)
		feed->gap_deadline = 0;
	if (!lowest || !skips_ids(feed, lowest->front.transaction_id))
		return lower(lowest, lamailboxed);
	if (lamailboxed)
		return lamailboxed;
	return all_there || has_waited_enough(feed, lowest) ? lowest : NULL;
}

/* Before the message is passed on, so that a successor takes it as due. */
static void note_id(struct npuq_feed *feed, uint64_t id)
{
	__u64 *notes = merge_notes(feed);

	notes[NPUQ_MERGE_GAPS] += skips_ids(feed, id);
	notes[NPUQ_MERGE_LATE] += id < notes[NPUQ_MERGE_LAST_ID];
	notes[NPUQ_MERGE_LAST_ID] = id;
	notes[NPUQ_MERGE_HIGHEST_ID] = npuq_max(notes[NPUQ_MERGE_HIGHEST_ID], id);
	feed->gap_deadline = 0;
}

static void hold_up(struct npuq_feed *feed, int error, struct npuq_queue *stuck)
{
	if (error == -EAGAIN) {
		feed->full = stuck;
	} else if (error == -EPROTO) {
		npuq_set_error(error, "queue '%s' does not allow their custom transaction ids",
			       stuck->name);
		npuq_feed_warn(feed, error);
		feed->retry_time = npuq_now() + REFUSAL_RETRY_NS;
	} else if (error == -ENOBUFS) {
		feed->retry_time = npuq_now() + SHORTAGE_RETRY_NS;
	} else {
		feed->retry_time = npuq_now() + (error == -ENOLCK ? LOCK_RETRY_NS : 0);
	}
}

/* Once a turn, since a sleeper that is woken for every message takes the router's processor. */
static void wake_peers(struct npuq_feed *feed)
{
	for (uint32_t i = 0; i < feed->output_count; i++)
		npuq_pay_owed_wake_up(&feed->outputs[i].queue->ring, NPUQ_CONSUMERS);
	for (uint32_t i = 0; i < feed->input_count; i++)
		npuq_pay_owed_wake_up(&feed->inputs[i].port.queue->ring, NPUQ_PRODUCERS);
}

unsigned int npuq_feed_pump(struct npuq_feed *feed, struct npuq_queue *store, uint64_t version)
{
	bool merges = feed->input_count > 1;
	unsigned int moved;

	feed->full = NULL;
	feed->retry_time = 0;
	for (moved = 0; feed->inputs && moved < MESSAGES_PER_TURN; moved++) {
		struct npuq_feed_input *input = merges ? merge(feed) : feed->inputs;
		struct npuq_queue *stuck;
		int ret;

		if (merges ? !input : !look(input))
			break;
		/* After the look: a message that was sent after a change must follow it. */
		if (unlikely(npuq_route_store_version(store) != version))
			break;
		if (merges && !input->front.route_label)
			note_id(feed, input->front.transaction_id);
		if (feed->has_hash)
			choose_targets(feed,
				       input->front.transaction_id + input->front.route_label);
		ret = npuq_relay_pass(input->port.queue, &input->front, feed->targets,
				      feed->entry_count, &stuck);
		if (ret) {
			hold_up(feed, ret, stuck);
			break;
		}
	}
	/* A message that is held up may have reached some of its destinations. */
	if (moved || feed->full || feed->retry_time)
		wake_peers(feed);
	return moved;
}

void npuq_feed_wait(struct npuq_feed *feed)
{
	if (feed->retry_time) {
		npuq_route_wait_until(feed->waiter, feed->retry_time);
	} else if (feed->full) {
		for (uint32_t i = 0; i < feed->output_count; i++)
			if (feed->outputs[i].queue == feed->full)
				npuq_route_wait_for(feed->waiter, &feed->outputs[i]);
	} else {
		for (uint32_t i = 0; i < feed->input_count; i++)
			if (feed->inputs[i].is_empty)
				npuq_route_wait_for(feed->waiter, &feed->inputs[i].port);
		npuq_route_wait_until(feed->waiter, feed->gap_deadline ?: NPUQ_NEVER);
	}
}
