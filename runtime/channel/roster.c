// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <stdio.h>

#include "channel/roster.h"

/* Senders that were started together, or were waiting for the receiver, have all linked by then. */
#define GATHERING_NS (NPUQ_LONGEST_RETRY_NS * 3 / 2)

static struct npuq_sender_entry *end_of(struct npuq_roster *roster)
{
	return roster->entries + NPUQ_MAX_SENDERS;
}

/* The last receiver may have died just after it enqueued a message for @entry. */
static void recover(struct npuq_roster_handle *handle, struct npuq_sender_entry *entry)
{
	npuq_publish(&entry->enqueued,
		     npuq_ring_stopped_checkpoint(&handle->channel->queue->ring, NPUQ_PRODUCERS));
	if (npuq_entry_has_ended(entry) && entry->next_round > handle->roster->round)
		npuq_publish(&handle->roster->round, entry->next_round);
	handle->channel->stats.position = npuq_entry_position(entry);
}

int npuq_roster_open(struct npuq_roster_handle *handle, struct npuq_channel *channel,
		     uint32_t expected)
{
	struct npuq_ring *ring = &channel->queue->ring;
	int ret = npuq_patiently(ring->shm, npuq_ring_make_annex(ring, sizeof(struct npuq_roster)));
	struct npuq_roster *roster = npuq_ring_annex(ring, sizeof(*roster));
	uint64_t counted, now = npuq_now();

	if (!roster)
		return npuq_group_fail(channel->queue->group, ret ?: -ENOBUFS,
				       "keep track of a receiver's senders");
	*handle = (struct npuq_roster_handle){ channel, roster, .expected = expected,
					       .opened_at = now, .grown_at = now };
	counted = READ_ONCE(roster->counted);
	if (counted && counted <= NPUQ_MAX_SENDERS)
		recover(handle, &roster->entries[counted - 1]);
	for (struct npuq_sender_entry *entry = roster->entries; entry < end_of(roster); entry++)
		if (entry->linked)
			npuq_entry_set_linked(entry, false);
	return 0;
}

void npuq_entry_set_linked(struct npuq_sender_entry *entry, bool linked)
{
	WRITE_ONCE(entry->since, npuq_now());
	WRITE_ONCE(entry->linked, linked);
}

void npuq_entry_skip(struct npuq_sender_entry *entry, uint64_t count)
{
	npuq_publish(&entry->unbroken_from, npuq_entry_position(entry) + count);
	npuq_publish(&entry->dropped, entry->dropped + count);
}

/* Whether it has had the time to link again, and has not. */
static bool is_gone(struct npuq_roster_handle *handle, const struct npuq_sender_entry *entry)
{
	struct npuq_channel *channel = handle->channel;

	return !entry->linked &&
	       npuq_loop_is_due(channel->loop, npuq_max(entry->since, handle->opened_at) +
						       channel->endpoint->silence_ns);
}

static void stop_counting(struct npuq_roster_handle *handle)
{
	npuq_publish(&handle->roster->counted, 0);
	handle->counted = NULL;
}

/* An unused entry, or else that of the sender which has been gone for longest. */
static struct npuq_sender_entry *find_place(struct npuq_roster_handle *handle)
{
	struct npuq_roster *roster = handle->roster;
	struct npuq_sender_entry *oldest = NULL;

	for (struct npuq_sender_entry *entry = roster->entries; entry < end_of(roster); entry++) {
		if (!entry->origin)
			return entry;
		if (is_gone(handle, entry) && (!oldest || entry->since < oldest->since))
			oldest = entry;
	}
	if (oldest)
		npuq_channel_log(handle->channel, NPUQ_LOG_WARNING,
				 "forgets sender %s, to make room for a new one", oldest->name);
	return oldest;
}

static void mark_replaced(struct npuq_roster_handle *handle, const char *name)
{
	struct npuq_channel_stats *stats = &handle->channel->stats;
	struct npuq_roster *roster = handle->roster;

	for (struct npuq_sender_entry *entry = roster->entries; entry < end_of(roster); entry++) {
		if (!entry->origin || entry->linked || entry->replaced ||
		    strncmp(entry->name, name, sizeof(entry->name)) != 0)
			continue;
		stats->peer_changes++;
		stats->maybe_lost =
			(struct npuq_positions){ npuq_entry_position(entry) + 1, UINT64_MAX };
		npuq_channel_log(
			handle->channel, NPUQ_LOG_WARNING,
			"the queue of sender %s is not the one before; in doubt: any messages that the old one had from %" PRIu64
			" on, which never came",
			name, stats->maybe_lost.first);
		WRITE_ONCE(entry->replaced, true);
	}
}

static struct npuq_sender_entry *add(struct npuq_roster_handle *handle,
				     const struct npuq_hello *hello, const char *name)
{
	struct npuq_sender_entry *entry = find_place(handle);

	if (!entry)
		return NULL;
	mark_replaced(handle, name);
	stop_counting(handle);
	npuq_publish(&entry->origin, 0);
	/* No part of the new entry may pass for the old sender's. */
	smp_mb();
	*entry = (struct npuq_sender_entry){ .pairing = npuq_unique_id(),
					     .passed_over = hello->consumed,
					     .unbroken_from = hello->consumed };
	npuq_publish(&entry->origin, hello->origin);
	handle->grown_at = handle->channel->loop->now;
	return entry;
}

static struct npuq_sender_entry *find(struct npuq_roster *roster, uint64_t origin)
{
	for (struct npuq_sender_entry *entry = roster->entries; entry < end_of(roster); entry++)
		if (entry->origin == origin)
			return entry;
	return NULL;
}

struct npuq_sender_entry *npuq_roster_admit(struct npuq_roster_handle *handle,
					    const struct npuq_hello *hello, const char *address)
{
	struct npuq_sender_entry *entry = find(handle->roster, hello->origin);
	char name[NPUQ_SENDER_NAME_SIZE] = "";
	uint64_t position;

	npuq_printable(name, sizeof(name), hello->name, strnlen(hello->name, sizeof(hello->name)));
	if (!entry)
		entry = add(handle, hello, name);
	if (!entry)
		return NULL;
	memcpy(entry->name, name, sizeof(name));
	snprintf(entry->address, sizeof(entry->address), "%s", address);
	WRITE_ONCE(entry->replaced, false);
	position = npuq_entry_position(entry);
	if (hello->consumed <= position)
		return entry;
	if (!(hello->flags & NPUQ_HELLO_DROPS))
		npuq_channel_log(
			handle->channel, NPUQ_LOG_WARNING,
			"messages %" PRIu64 " to %" PRIu64
			" will not come: they have left the queue of sender %s another way",
			position + 1, hello->consumed, name);
	handle->channel->stats.dropped += hello->consumed - position;
	npuq_entry_skip(entry, hello->consumed - position);
	return entry;
}

/* The checkpoint counts for one sender at a time. It stands still while another writer enqueues. */
static void count_for(struct npuq_roster_handle *handle, struct npuq_sender_entry *entry)
{
	stop_counting(handle);
	handle->offset = npuq_ring_start_checkpoint(&handle->channel->queue->ring, NPUQ_PRODUCERS,
						    entry->enqueued);
	npuq_publish(&handle->roster->counted, entry - handle->roster->entries + 1);
	handle->counted = entry;
}

int npuq_roster_enqueue(struct npuq_roster_handle *handle, struct npuq_sender_entry *entry,
			struct npuq_mbuf *message)
{
	uint64_t count = entry->enqueued + 1;
	int ret;

	if (unlikely(handle->counted != entry))
		count_for(handle, entry);
	ret = npuq_enqueue_at(handle->channel->queue, message, handle->offset + count, 0);
	if (likely(!ret))
		npuq_publish(&entry->enqueued, count);
	return ret;
}

enum npuq_ending npuq_roster_judge_end(struct npuq_roster_handle *handle,
				       struct npuq_sender_entry *entry)
{
	struct npuq_channel *channel = handle->channel;
	uint64_t gathering_ns = npuq_min(GATHERING_NS, channel->endpoint->silence_ns);
	struct npuq_roster *roster = handle->roster;
	uint32_t ended = 1;
	bool awaited = false;

	for (struct npuq_sender_entry *other = roster->entries; other < end_of(roster); other++) {
		if (!other->origin || other == entry)
			continue;
		/* An end counts even if a namesake has come since, which may be another camera. */
		if (npuq_entry_has_ended(other))
			ended += other->ended_round == roster->round;
		else if (other->linked)
			return NPUQ_END_OF_SENDER;
		else if (!other->replaced)
			awaited |= !is_gone(handle, other);
	}
	if (handle->expected)
		return ended < handle->expected ? NPUQ_END_OF_SENDER : NPUQ_END_OF_QUEUE;
	if (awaited || !npuq_loop_is_due(channel->loop, handle->grown_at + gathering_ns))
		return NPUQ_END_UNDECIDED;
	return NPUQ_END_OF_QUEUE;
}
