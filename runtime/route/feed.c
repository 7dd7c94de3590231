// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include "common/error.h"
#include "route/deal.h"
#include "route/feed.h"
#include "route/notes.h"

#define MESSAGES_PER_TURN 1024
/* Every free would end a wait for memory, so the feed looks again after a while instead. */
#define SHORTAGE_RETRY_NS 1000000
#define LOCK_RETRY_NS 50000
#define LONGEST_RETRY_NS 100000000
#define SHOWN_LACK_NS 20000000
#define REFUSAL_RETRY_NS 1000000000
#define END_IS_LAST (1ULL << 16)
#define END_POSITION_SHIFT 17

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
	return (int)((const struct npuq_relay_target *)a)->queue->ring.id -
	       (int)((const struct npuq_relay_target *)b)->queue->ring.id;
}

/* An end of stream also goes to the destinations that the key does not choose. */
static void choose_targets(struct npuq_feed *feed, uint64_t key, uint64_t deal, bool ends_stream)
{
	const struct npuq_route_port *output = feed->outputs;
	struct npuq_relay_target *target = feed->targets;

	for (uint32_t i = 0; i < feed->entry_count; i++) {
		uint32_t count = feed->entries[i].route.destination_count, chosen = key % count;

		*target++ = (struct npuq_relay_target){
			output[chosen].queue, deal && count > 1 ? npuq_deal_among(deal, count) : 0
		};
		for (uint32_t j = 0; ends_stream && j < count; j++)
			if (j != chosen)
				*target++ = (struct npuq_relay_target){ output[j].queue,
									.only_end = true };
		output += count;
	}
	feed->target_count = target - feed->targets;
	if (feed->target_count > 1)
		qsort(feed->targets, feed->target_count, sizeof(*feed->targets), compare_ids);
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
	feed->targets = calloc(count, sizeof(*feed->targets));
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
	choose_targets(feed, 0, 0, false);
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

static struct npuq_route_notes *first_notes(struct npuq_feed *feed)
{
	return npuq_route_notes(&feed->inputs->port.queue->ring);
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
	uint64_t highest = first_notes(feed)->highest_id;
	uint64_t before = id >= highest ? highest : first_notes(feed)->last_id;

	return id > before && id - before > feed->entries->route.id_stride;
}

/*
 * The furthest that the merge has got with the dealer of @deal; 0 if it is new. The sources' notes
 * make one table. Once that is full, a newcomer shares a place.
 */
static __u64 *merged_deal(struct npuq_feed *feed, uint64_t deal)
{
	for (uint32_t i = 0; i < feed->input_count; i++) {
		__u64 *merged = npuq_route_notes(&feed->inputs[i].port.queue->ring)->merged_deals;

		for (uint32_t j = 0; j < NPUQ_MERGED_DEALERS; j++)
			if (!merged[j] || npuq_deal_same_dealer(merged[j], deal))
				return &merged[j];
	}
	return &first_notes(feed)->merged_deals[npuq_deal_dealer(deal) % NPUQ_MERGED_DEALERS];
}

/* 1 if @deal is the next of its dealer's, more if some are missing, and below 0 if it is late. */
static int32_t deals_ahead(struct npuq_feed *feed, uint64_t deal)
{
	uint64_t merged = *merged_deal(feed, deal);

	/* The numbers of a dealer that was at work before the merge may have wrapped. */
	if (!npuq_deal_same_dealer(merged, deal))
		return (int32_t)npuq_min((uint32_t)deal, INT32_MAX);
	return npuq_deal_distance(deal, merged);
}

/* Whether something that should come before @input's message has not. */
static bool skips(struct npuq_feed *feed, const struct npuq_feed_input *input)
{
	uint64_t id = input->front.transaction_id;
	int32_t ahead;

	if (!input->deal)
		return skips_ids(feed, id);
	ahead = deals_ahead(feed, input->deal);
	/* A stride is one of ids, so it excuses only the messages that had the ids between. */
	return ahead > 1 && ((uint64_t)ahead > feed->entries->route.id_stride ||
			     id - first_notes(feed)->last_id != (uint64_t)ahead);
}

/* Of two inputs, either of which may be null, the one whose message comes first. */
static struct npuq_feed_input *lower(struct npuq_feed_input *a, struct npuq_feed_input *b)
{
	if (!a || !b)
		return a ?: b;
	if (npuq_deal_same_dealer(a->deal, b->deal))
		return npuq_deal_distance(b->deal, a->deal) < 0 ? b : a;
	return b->front.transaction_id < a->front.transaction_id ? b : a;
}

/* Ids choose between dealers, and may pass over an earlier message of the chosen one's. */
static struct npuq_feed_input *first_of_dealer(struct npuq_feed *feed,
					       struct npuq_feed_input *chosen)
{
	for (uint32_t i = 0; chosen && chosen->deal && i < feed->input_count; i++)
		if (npuq_deal_same_dealer(feed->inputs[i].deal, chosen->deal))
			chosen = lower(chosen, &feed->inputs[i]);
	return chosen;
}

static __u64 *ends_of(const struct npuq_feed_input *input)
{
	return &npuq_route_notes(&input->port.queue->ring)->ends;
}

/* Whether @input has ended more streams than some other source has. */
static bool has_ended(const struct npuq_feed *feed, const struct npuq_feed_input *input)
{
	for (uint32_t i = 0; i < feed->input_count; i++)
		if ((int16_t)(*ends_of(input) - *ends_of(&feed->inputs[i])) > 0)
			return true;
	return false;
}

/*
 * Only the last source to end ends the merged stream. Each has a word with the position of its latest
 * end, whether that was the last, and a count, so that a successor decides as this router did.
 */
static void merge_end(struct npuq_feed *feed, struct npuq_feed_input *input)
{
	uint64_t word = *ends_of(input), place = (input->front.position + 1) << END_POSITION_SHIFT;
	uint16_t count = word + 1;

	if ((word ^ place) >> END_POSITION_SHIFT) {
		word = place | END_IS_LAST | count;
		for (uint32_t i = 0; i < feed->input_count; i++)
			if (&feed->inputs[i] != input &&
			    (int16_t)(count - *ends_of(&feed->inputs[i])) > 0)
				word &= ~END_IS_LAST;
		npuq_publish(ends_of(input), word);
	}
	input->front.ends_stream = word & END_IS_LAST;
}

/* The input whose message goes next, or null. A message with a route label never waits. */
static struct npuq_feed_input *merge(struct npuq_feed *feed)
{
	struct npuq_feed_input *lowest = NULL, *due = NULL, *labelled = NULL, *ending = NULL;
	bool all_there = true;

	for (uint32_t i = 0; i < feed->input_count; i++) {
		struct npuq_feed_input *input = &feed->inputs[i];

		input->deal = 0;
		if (!look(input)) {
			all_there = all_there && *ends_of(input) && has_ended(feed, input);
			continue;
		}
		if (!input->front.route_label && !input->front.is_bare_end)
			input->deal = npuq_deal_collect(&input->front, feed->input_count);
		/* First, so that all destinations see one order. */
		if (npuq_relay_has_begun(input->port.queue, &input->front))
			return input;
		if (input->front.is_bare_end)
			ending = input;
		else if (input->front.route_label)
			labelled = lower(labelled, input);
		else
			lowest = lower(lowest, input);
		if (input->deal && !skips(feed, input))
			due = lower(due, input);
	}
	if (ending)
		return ending;
	if (!lowest)
		feed->gap_deadline = 0;
	else if (!skips(feed, lowest))
		due = lowest;
	/* One dealer's gap must not hold up another, whose next message may stand in its way. */
	if (due || labelled || !lowest)
		return lower(first_of_dealer(feed, due), labelled);
	lowest = first_of_dealer(feed, lowest);
	return all_there || has_waited_enough(feed, lowest) ? lowest : NULL;
}

/* Before the message is passed on, so that a successor takes it as due. */
static void note_turn(struct npuq_feed *feed, const struct npuq_feed_input *input)
{
	uint64_t id = input->front.transaction_id;
	int32_t ahead = input->deal ? deals_ahead(feed, input->deal) : 0;
	struct npuq_route_notes *notes = first_notes(feed);

	notes->gaps += skips(feed, input);
	notes->late += input->deal ? ahead < 0 && id != notes->last_id : id < notes->last_id;
	if (ahead > 0)
		npuq_publish(merged_deal(feed, input->deal), input->deal);
	notes->last_id = id;
	notes->highest_id = npuq_max(notes->highest_id, id);
	feed->gap_deadline = 0;
}

/* Returns whether @input's message is to be passed on. */
static bool take_turn(struct npuq_feed *feed, struct npuq_feed_input *input)
{
	const struct npuq_front *front = &input->front;

	if (front->ends_stream)
		merge_end(feed, input);
	if (front->is_bare_end && !front->ends_stream)
		return false;
	/* A worker's own end has an id from its own queue, which says nothing of the order. */
	if (front->is_bare_end ? front->transaction_id == first_notes(feed)->highest_id + 1 :
				 !front->route_label)
		note_turn(feed, input);
	return true;
}

/* Neither a message with a route label nor a bare end waits for its turn in a merge, or gets one. */
static void deal_out(struct npuq_feed *feed, const struct npuq_feed_input *input)
{
	const struct npuq_front *front = &input->front;
	uint64_t deal = 0;

	for (uint32_t i = 0; !front->route_label && !front->is_bare_end && i < feed->input_count;
	     i++)
		deal = npuq_deal_add_source(deal, feed->inputs[i].port.queue,
					    &feed->inputs[i] == input ? front : NULL);
	choose_targets(feed, front->transaction_id + front->route_label, deal, front->ends_stream);
}

/* For queries. A moment's contention is not worth their notice. */
static void show_lack(struct npuq_feed *feed, int error)
{
	__u64 *lack = &first_notes(feed)->lack;
	bool lasts = feed->lacking_since && npuq_now() - feed->lacking_since > SHOWN_LACK_NS;

	if (*lack || lasts)
		WRITE_ONCE(*lack, lasts ? -error : 0);
}

/* Nothing wakes the feed for these, and a stopped member may keep the lock for hours. */
static void back_off(struct npuq_feed *feed, uint64_t shortest_ns)
{
	uint64_t now = npuq_now();

	feed->lacking_since = feed->lacking_since ?: now;
	feed->retry_time =
		now + npuq_min(shortest_ns + (now - feed->lacking_since) / 2, LONGEST_RETRY_NS);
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
	} else if (error == -ENOBUFS || error == -ENOLCK) {
		back_off(feed, error == -ENOLCK ? LOCK_RETRY_NS : SHORTAGE_RETRY_NS);
	} else {
		feed->retry_time = npuq_now();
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
	int ret = 0;

	/* Each try for the lock spins, which would slow the other feeds and keep the router awake. */
	if (feed->lacking_since && npuq_now() < feed->retry_time &&
	    READ_ONCE(npuq_shm_of(feed->group)->header->lock))
		return 0;
	feed->full = NULL;
	feed->retry_time = 0;
	for (moved = 0; feed->inputs && moved < MESSAGES_PER_TURN; moved++) {
		struct npuq_feed_input *input = merges ? merge(feed) : feed->inputs;
		struct npuq_queue *stuck;
		bool passes;

		if (merges ? !input : !look(input))
			break;
		/* After the look: a message that was sent after a change must follow it. */
		if (unlikely(npuq_route_store_version(store) != version))
			break;
		passes = !merges || take_turn(feed, input);
		if (passes && feed->has_hash)
			deal_out(feed, input);
		ret = npuq_relay_pass(input->port.queue, &input->front, feed->targets,
				      passes ? feed->target_count : 0, &stuck);
		if (ret) {
			hold_up(feed, ret, stuck);
			break;
		}
		feed->lacking_since = 0;
	}
	if (ret != -ENOLCK && ret != -ENOBUFS)
		feed->lacking_since = 0;
	if (feed->inputs)
		show_lack(feed, ret);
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
