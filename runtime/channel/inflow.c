// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <stdlib.h>

#include <npuq/flow.h>

#include "channel/inbox.h"
#include "channel/inflow.h"

/* An acknowledgement costs as much as a message, so a busy receiver lets them gather. */
#define ACK_DELAY_NS 500000
/* Not through a lull, though: the sender's kernel may be holding the end of a burst for one. */
#define ACK_LULL_NS 30000
#define ACKS_PER_WINDOW 2
#define BYTES_PER_ACK (512 << 10)
/* After a body this large another is likely, and little of it should land in the inbox. */
#define LARGE_BODY (32 << 10)
/* How long half a chain waits in the group for memory, and then between tries to put it back. */
#define MEMORY_WAIT_NS (50 * NPUQ_MS)
/* Among several senders, unfinished messages get this fraction of the group, each for so long. */
#define ARRIVING_DIVISOR 4
#define SLOW_ARRIVAL_NS (250 * NPUQ_MS)
/* For this long after a slow message, a sender's messages arrive aside. */
#define SLOW_SPELL_NS (10 * NPUQ_SECOND)

static uint64_t position_of(const struct npuq_inflow *inflow)
{
	return npuq_entry_position(inflow->sender);
}

/* Each reply has a position, up to which the sender lets go: a removed group must make none. */
static void reply(struct npuq_inflow *inflow, struct npuq_reply answer)
{
	answer.position = position_of(inflow);
	if (npuq_group_is_removed(inflow->arrival.group))
		inflow->channel->loop->moved = true;
	else
		npuq_link_reply(inflow->link, answer);
	inflow->acked = answer.position;
}

static void acknowledge(struct npuq_inflow *inflow)
{
	/* For all we know, every message in the queue is this sender's. */
	uint64_t position = position_of(inflow), queued = npuq_channel_queued(inflow->channel);
	bool is_known = queued + inflow->sender->unbroken_from <= position;

	reply(inflow, (struct npuq_reply){ .kind = NPUQ_REPLY_ACK,
					   .value = is_known ? position - queued : 0 });
	inflow->unacked_bytes = 0;
	inflow->ack_at = 0;
}

struct npuq_inflow *npuq_inflow_create(struct npuq_intake *intake, struct npuq_sender_entry *sender,
				       struct npuq_link *link, const struct npuq_hello *hello)
{
	struct npuq_channel *channel = intake->roster.channel;
	struct npuq_inflow *inflow = malloc(sizeof(*inflow));

	if (!inflow)
		return NULL;
	*inflow = (struct npuq_inflow){ .channel = channel,
					.intake = intake,
					.sender = sender,
					.link = link,
					.window = npuq_min(hello->depth, channel->depth),
					.arrival.group = channel->endpoint->group };
	npuq_entry_set_linked(sender, true);
	npuq_link_start_heartbeats(link, hello->silence_ms);
	reply(inflow, (struct npuq_reply){ .kind = NPUQ_REPLY_WELCOME,
					   .window = inflow->window,
					   .value = sender->pairing });
	return inflow;
}

static void forget_message(struct npuq_inflow *inflow)
{
	npuq_arrival_clear(&inflow->arrival);
	inflow->announced = 0;
	inflow->ends = false;
	inflow->hold = NPUQ_NOT_HELD;
}

static void abandon_message(struct npuq_inflow *inflow)
{
	inflow->channel->stats.interrupted += !!inflow->announced;
	forget_message(inflow);
}

static void count_arriving(struct npuq_inflow *inflow)
{
	inflow->intake->arriving -= inflow->arriving;
	inflow->arriving = inflow->arrival.chain ? inflow->arrival.size : 0;
	inflow->intake->arriving += inflow->arriving;
}

void npuq_inflow_destroy(struct npuq_inflow *inflow)
{
	if (inflow->channel->loop->inherited) {
		inflow->arrival.chain = NULL;
	} else {
		npuq_entry_set_linked(inflow->sender, false);
		if (npuq_link_can_send(inflow->link))
			acknowledge(inflow);
	}
	/* First, since the transport may be writing to the message. */
	npuq_link_destroy(inflow->link);
	abandon_message(inflow);
	count_arriving(inflow);
	free(inflow);
}

static int refuse(struct npuq_inflow *inflow, enum npuq_reply_kind kind, uint64_t value)
{
	inflow->refusal = (struct npuq_reply){ .kind = kind,
					       .position = position_of(inflow),
					       .value = value };
	npuq_explain_refusal(&inflow->refusal, &(struct npuq_hello){});
	npuq_channel_log(inflow->channel, NPUQ_LOG_WARNING, "%s; sender %s keeps it",
			 npuq_last_error(), inflow->sender->name);
	inflow->channel->stats.refusals++;
	inflow->link->refused = true;
	abandon_message(inflow);
	return -EAGAIN;
}

static int hold(struct npuq_inflow *inflow, enum npuq_hold reason)
{
	struct npuq_channel_stats *stats = &inflow->channel->stats;

	if (inflow->hold != reason) {
		stats->waits_for_room += reason == NPUQ_HELD_FOR_ROOM;
		stats->waits_for_memory += reason == NPUQ_HELD_FOR_MEMORY;
		inflow->move_at = inflow->channel->loop->now + MEMORY_WAIT_NS;
	}
	inflow->hold = reason;
	return -EAGAIN;
}

static void trace(struct npuq_inflow *inflow, struct npuq_timing timing, struct npuq_shm_span span)
{
	span.stream = inflow->sender->origin;
	npuq_channel_span(inflow->channel, timing, span);
}

static void trace_allocation(struct npuq_inflow *inflow, uint64_t id, uint64_t length, int outcome)
{
	trace(inflow, inflow->allocation,
	      (struct npuq_shm_span){ .kind = NPUQ_SPAN_CHANNEL_ALLOCATE,
				      .transaction_id = id,
				      .bytes = length,
				      .position = position_of(inflow) + 1,
				      .outcome = outcome });
}

/* Room that comes within a step is for the senders that have already been refused it. */
static bool lacks_room(struct npuq_inflow *inflow)
{
	return inflow->intake->holds & NPUQ_HELD_FOR_ROOM ||
	       npuq_ring_is_blocked(&inflow->channel->queue->ring);
}

/* A queue of a given depth may take all memory, and small messages would keep it from a large one. */
static bool must_leave_memory(struct npuq_inflow *inflow)
{
	struct npuq_channel *channel = inflow->channel;

	if (likely(!(inflow->intake->holds & NPUQ_HELD_FOR_MEMORY)) ||
	    npuq_ring_has_share(&channel->queue->ring) || !npuq_channel_queued(channel))
		return false;
	/* Nothing wakes us when the queue gets empty. */
	return !npuq_loop_is_due(channel->loop, channel->loop->now + MEMORY_WAIT_NS);
}

/* For a message that will take @size of the group, with a next part of @length. */
static bool belongs_aside(struct npuq_inflow *inflow, uint64_t size, uint64_t length)
{
	uint64_t others = inflow->intake->arriving - inflow->arriving;
	struct npuq_channel *channel = inflow->channel;

	if (likely(channel->stats.senders == 1) || inflow->arrival.aside ||
	    length <= npuq_link_buffered(inflow->link))
		return false;
	return (inflow->slow_at && channel->loop->now < inflow->slow_at + SLOW_SPELL_NS) ||
	       (others &&
		others + size > channel->queue->ring.shm->geometry.size / ARRIVING_DIVISOR);
}

static int add_part(struct npuq_inflow *inflow, uint64_t length)
{
	struct npuq_arrival *arrival = &inflow->arrival;
	struct npuq_shm *shm = npuq_shm_of(arrival->group);
	uint64_t size = arrival->size + npuq_footprint(shm, length), most = shm->geometry.size;
	struct npuq_loop *loop = inflow->channel->loop;
	int ret = 0;

	if (npuq_is_traced(shm) && !inflow->hold)
		inflow->allocation = npuq_span_begin(shm);
	if (size > most || arrival->parts == shm->geometry.max_mbufs) {
		trace_allocation(inflow, 0, length, -EMSGSIZE);
		return refuse(inflow, NPUQ_REPLY_TOO_LARGE, size > most ? most : 0);
	}
	if (!arrival->parts) {
		if (lacks_room(inflow))
			return hold(inflow, NPUQ_HELD_FOR_ROOM);
		if (must_leave_memory(inflow))
			return hold(inflow, NPUQ_HELD_FOR_MEMORY);
		inflow->begun_at = loop->now;
	}
	/* The start of a chain could itself be what is in the way, of its rest or of another. */
	if (belongs_aside(inflow, size, length) ||
	    (arrival->chain && inflow->hold && npuq_loop_is_due(loop, inflow->move_at)))
		ret = npuq_arrival_set_aside(arrival);
	if (likely(!ret))
		ret = npuq_arrival_add(arrival, length);
	if (unlikely(ret))
		return ret == -EAGAIN ? hold(inflow, NPUQ_HELD_FOR_MEMORY) : ret;
	inflow->hold = NPUQ_NOT_HELD;
	return 0;
}

/* Passes heartbeats and skips, and finds the first word of the next mbuf. */
static int find_frame(struct npuq_inflow *inflow, uint64_t *word)
{
	struct npuq_link *link = inflow->link;

	for (;; link->start += sizeof(*word)) {
		if (npuq_link_buffered(link) < sizeof(*word))
			return -EAGAIN;
		memcpy(word, link->inbox + link->start, sizeof(*word));
		if ((uint8_t)*word == NPUQ_FRAME_SKIP && !inflow->announced) {
			npuq_entry_skip(inflow->sender, *word >> NPUQ_FRAME_FLAG_BITS);
			inflow->channel->stats.dropped += *word >> NPUQ_FRAME_FLAG_BITS;
			/* The sender is waiting to hear of its message, and not of this. */
			inflow->acked += *word >> NPUQ_FRAME_FLAG_BITS;
		} else if (likely(*word)) {
			return 0;
		}
	}
}

static void describe_part(struct npuq_inflow *inflow, uint8_t flags)
{
	struct npuq_arrival *arrival = &inflow->arrival;
	struct npuq_head *head = NULL;

	if (flags & NPUQ_FRAME_HEAD || !arrival->mbuf)
		head = npuq_arrival_head(arrival);
	inflow->last_id = npuq_read_frame_start(inflow->link, flags, inflow->last_id, head);
	inflow->more = flags & NPUQ_FRAME_MORE;
	inflow->large = arrival->body_left >= LARGE_BODY;
	if (!head) {
		arrival->mbuf->transaction_id = inflow->last_id;
	} else if (arrival->parts == 1) {
		inflow->ends = head->flow_flags & NPUQ_FLOW_EOS;
		inflow->only_ends =
			!inflow->more && (head->data_flags & NPUQ_DATA_NULL || !arrival->body_left);
	}
}

/* Gives the next frame its memory. -EAGAIN if bytes, room or memory are lacking. */
static int begin_frame(struct npuq_inflow *inflow)
{
	struct npuq_channel *channel = inflow->channel;
	uint64_t word, length;
	uint8_t flags;
	int ret = find_frame(inflow, &word);

	if (ret)
		return ret;
	flags = word;
	length = word >> NPUQ_FRAME_FLAG_BITS;
	if (!npuq_is_mbuf_frame(flags))
		return npuq_fail(-EBADMSG, "it sent a frame with the flags %#x", flags);
	if (inflow->arrival.parts == NPUQ_MAX_CHAIN)
		return npuq_fail(-EBADMSG, "a chain has at most %d mbufs", NPUQ_MAX_CHAIN);
	if (!npuq_has_frame(inflow->link, word, 0))
		return -EAGAIN;
	if (!inflow->announced) {
		inflow->announced = ++channel->stats.started;
		inflow->announced_at = channel->loop->now;
	}
	ret = add_part(inflow, length);
	if (ret)
		return ret;

	describe_part(inflow, flags);
	if (npuq_is_traced(channel->queue->ring.shm))
		trace_allocation(inflow, inflow->last_id, length, 0);
	channel->stats.mbufs++;
	channel->stats.bytes += length;
	return 0;
}

static int place(struct npuq_inflow *inflow)
{
	struct npuq_loop *loop = inflow->channel->loop;
	bool by_clock = inflow->arrival.parts > 1 && inflow->hold == NPUQ_HELD_FOR_MEMORY;
	int ret;

	if (lacks_room(inflow))
		return hold(inflow, NPUQ_HELD_FOR_ROOM);
	/* A chain's failure frees memory, and so would itself end a wait for that. */
	if (must_leave_memory(inflow) || (by_clock && !npuq_loop_is_due(loop, inflow->move_at)))
		return hold(inflow, NPUQ_HELD_FOR_MEMORY);
	ret = npuq_arrival_place(&inflow->arrival);
	if (ret != -EAGAIN)
		return ret;
	inflow->move_at = loop->now + MEMORY_WAIT_NS;
	loop->moved |= by_clock;
	return hold(inflow, NPUQ_HELD_FOR_MEMORY);
}

static int enqueue_traced(struct npuq_inflow *inflow)
{
	struct npuq_shm_span span = { .kind = NPUQ_SPAN_CHANNEL_ENQUEUE,
				      .position = position_of(inflow) + 1 };
	struct npuq_arrival *arrival = &inflow->arrival;
	struct npuq_shm *shm = npuq_shm_of(arrival->group);
	struct npuq_timing timing = npuq_span_begin(shm);

	npuq_span_describe(&span, shm, npuq_mbuf_owned(arrival->group, arrival->chain));
	span.outcome = npuq_roster_enqueue(&inflow->intake->roster, inflow->sender, arrival->chain);
	if (span.outcome != -EAGAIN)
		trace(inflow, timing, span);
	return span.outcome;
}

static int enqueue(struct npuq_inflow *inflow)
{
	int ret;

	if (unlikely(inflow->intake->holds & NPUQ_HELD_FOR_ROOM))
		ret = -EAGAIN;
	else if (npuq_is_traced(inflow->channel->queue->ring.shm))
		ret = enqueue_traced(inflow);
	else
		ret = npuq_roster_enqueue(&inflow->intake->roster, inflow->sender,
					  inflow->arrival.chain);
	if (unlikely(ret == -EAGAIN))
		return hold(inflow, NPUQ_HELD_FOR_ROOM);
	if (unlikely(ret == -EPROTO))
		return refuse(inflow, NPUQ_REPLY_CUSTOM_ID, 0);
	if (unlikely(ret))
		return npuq_fail_in(-EIO, "cannot enqueue");
	inflow->arrival.chain = NULL;
	return 0;
}

/* Only the last sender's end reaches the consumers. The data of another's does, without the flag. */
static int deliver_end(struct npuq_inflow *inflow)
{
	struct npuq_roster_handle *roster = &inflow->intake->roster;
	struct npuq_sender_entry *sender = inflow->sender;
	enum npuq_ending ending = npuq_roster_judge_end(roster, sender);
	struct npuq_head *head = npuq_mbuf_head(inflow->arrival.chain);
	bool is_last = ending == NPUQ_END_OF_QUEUE;
	int ret = 0;

	if (ending == NPUQ_END_UNDECIDED)
		return hold(inflow, NPUQ_HELD_FOR_OTHERS);
	/* These count only once the position has got there. */
	npuq_publish(&sender->ended_round, roster->roster->round);
	npuq_publish(&sender->next_round, roster->roster->round + is_last);
	npuq_publish(&sender->ended_at, position_of(inflow) + 1);
	head->flow_flags = (head->flow_flags & ~NPUQ_FLOW_EOS) | (is_last ? NPUQ_FLOW_EOS : 0);
	if (is_last || !inflow->only_ends) {
		ret = enqueue(inflow);
	} else {
		npuq_publish(&sender->unbroken_from, sender->ended_at);
		npuq_publish(&sender->passed_over, sender->passed_over + 1);
	}
	if (ret)
		return ret;
	npuq_publish(&roster->roster->round, sender->next_round);
	npuq_channel_log(inflow->channel, NPUQ_LOG_INFO, "sender %s has ended its stream%s",
			 sender->name, is_last ? "" : ", and the queue's goes on for the others");
	return 0;
}

static int deliver(struct npuq_inflow *inflow)
{
	struct npuq_channel *channel = inflow->channel;
	int ret = unlikely(inflow->arrival.aside) ? place(inflow) : 0;

	if (likely(!ret))
		ret = unlikely(inflow->ends) ? deliver_end(inflow) : enqueue(inflow);
	if (unlikely(ret))
		return ret;
	inflow->unacked_bytes += inflow->arrival.size;
	npuq_channel_count(channel, 1, channel->loop->now - inflow->announced_at);
	forget_message(inflow);
	return 0;
}

/* The usual small message: one mbuf, all in the inbox, and nothing in its way. Else changes nothing. */
static __always_inline bool take_whole(struct npuq_inflow *inflow, struct npuq_shm *shm)
{
	struct npuq_link *link = inflow->link;
	size_t start = link->start;
	struct npuq_shm_mbuf *mbuf;
	struct npuq_mbuf *message;
	uint64_t word, length, id;

	if (npuq_link_buffered(link) < sizeof(word))
		return false;
	memcpy(&word, link->inbox + start, sizeof(word));
	length = word >> NPUQ_FRAME_FLAG_BITS;
	if (word & NPUQ_FRAME_MORE || !npuq_is_mbuf_frame(word) || length >= LARGE_BODY ||
	    !npuq_has_frame(link, word, length) ||
	    npuq_ring_is_blocked(&inflow->channel->queue->ring) ||
	    npuq_mbuf_alloc(inflow->arrival.group, length, 0, &message))
		return false;
	mbuf = npuq_shm_mbuf(shm, npuq_handle_index(npuq_handle_of(message)));
	id = npuq_read_frame_start(link, word, inflow->last_id,
				   word & NPUQ_FRAME_HEAD ? npuq_shm_head(shm, mbuf) : NULL);
	mbuf->transaction_id = id;
	npuq_link_read(link, npuq_data_of(shm, mbuf), length);
	if (npuq_ends_stream(shm, mbuf) ||
	    npuq_roster_enqueue(&inflow->intake->roster, inflow->sender, message)) {
		npuq_mbuf_free(message);
		link->start = start;
		return false;
	}
	inflow->last_id = id;
	inflow->unacked_bytes += length;
	inflow->channel->stats.bytes += length;
	return true;
}

static void take_whole_messages(struct npuq_inflow *inflow)
{
	struct npuq_channel *channel = inflow->channel;
	struct npuq_shm *shm = channel->queue->ring.shm;
	uint64_t count = 0;

	if (inflow->announced || inflow->intake->holds || npuq_is_traced(shm))
		return;
	while (take_whole(inflow, shm))
		count++;
	if (!count)
		return;
	inflow->large = false;
	channel->stats.started += count;
	channel->stats.mbufs += count;
	npuq_channel_count(channel, count, 0);
}

/* Uses the inbox up, as far as there is room. Ends with -EAGAIN unless the link is broken. */
static int read_frames(struct npuq_inflow *inflow)
{
	struct npuq_arrival *arrival = &inflow->arrival;
	struct npuq_link *link = inflow->link;
	int ret = 0;

	while (!ret && (npuq_link_buffered(link) || inflow->announced)) {
		take_whole_messages(inflow);
		if (arrival->body_left) {
			size_t size = npuq_min(arrival->body_left, npuq_link_buffered(link));

			npuq_link_read(link, arrival->body, size);
			npuq_arrival_fill(arrival, size);
			if (arrival->body_left)
				return -EAGAIN;
		}
		ret = arrival->parts && !inflow->more ? deliver(inflow) : begin_frame(inflow);
	}
	return ret ?: -EAGAIN;
}

/* A sender that is slow or has stalled must not keep memory from the others. */
static int give_way(struct npuq_inflow *inflow)
{
	struct npuq_loop *loop = inflow->channel->loop;

	if (!inflow->arrival.parts || inflow->hold || inflow->channel->stats.senders == 1 ||
	    !npuq_loop_is_due(loop, inflow->begun_at + SLOW_ARRIVAL_NS))
		return 0;
	inflow->slow_at = loop->now;
	if (inflow->arrival.aside)
		return 0;
	if (npuq_link_withdraw_receive(inflow->link))
		return npuq_arrival_set_aside(&inflow->arrival);
	if (inflow->intake->last_holds & NPUQ_HELD_FOR_MEMORY && !inflow->link->stream->received &&
	    npuq_loop_is_due(loop, inflow->link->heard_at + SLOW_ARRIVAL_NS))
		return npuq_fail(-ETIMEDOUT, "it has stalled with memory that others need");
	return 0;
}

static bool owes_ack(struct npuq_inflow *inflow)
{
	uint64_t unacked = position_of(inflow) - inflow->acked;
	struct npuq_channel *channel = inflow->channel;

	if (!unacked)
		return npuq_link_owes_heartbeat(inflow->link);
	if (!inflow->ack_at)
		inflow->ack_at = channel->loop->now + ACK_DELAY_NS;
	return unacked * ACKS_PER_WINDOW >= inflow->window ||
	       inflow->unacked_bytes >= BYTES_PER_ACK ||
	       channel->loop->turn == NPUQ_TURN_BEFORE_SLEEP || channel->draining ||
	       npuq_loop_is_due(channel->loop,
				npuq_min(inflow->ack_at, inflow->link->heard_at + ACK_LULL_NS));
}

static int receive(struct npuq_inflow *inflow)
{
	static const char *const troubles[] = {
		[NPUQ_NOT_HELD] = "has been arriving",
		[NPUQ_HELD_FOR_ROOM] = "has waited for room in the queue",
		[NPUQ_HELD_FOR_MEMORY] = "has waited for memory in the group",
	};
	struct npuq_channel *channel = inflow->channel;
	uint64_t mbufs = channel->stats.mbufs;
	struct npuq_link *link = inflow->link;
	enum npuq_hold was = inflow->hold;
	int ret = read_frames(inflow);

	if (ret != -EAGAIN)
		return ret;
	channel->loop->moved |= mbufs != channel->stats.mbufs || was != inflow->hold;
	if (inflow->announced && inflow->hold != NPUQ_HELD_FOR_OTHERS)
		npuq_channel_report_slow(channel, inflow->sender->name, position_of(inflow) + 1,
					 inflow->announced_at, troubles[inflow->hold]);
	/* Nothing is read while a message is held, so the sender cannot be blamed for silence. */
	if (was || inflow->hold)
		link->heard_at = channel->loop->now;
	if (inflow->hold && inflow->hold != NPUQ_HELD_FOR_OTHERS && link->stream->hung_up)
		return npuq_fail(-ECONNRESET, "the peer has gone");
	if (!link->refused && npuq_link_can_send(link) && owes_ack(inflow))
		acknowledge(inflow);
	return give_way(inflow);
}

int npuq_inflow_step(struct npuq_inflow *inflow)
{
	struct npuq_channel_stats *stats = &inflow->channel->stats;
	struct npuq_link *link = inflow->link;
	size_t direct, size = npuq_link_collect(link, &direct);
	int ret = 0;

	stats->transfers += size > 0;
	stats->wire_bytes += size;
	if (direct)
		npuq_arrival_fill(&inflow->arrival, direct);
	if (!link->refused)
		ret = receive(inflow);
	if (link->refused)
		link->start = link->end;
	if (inflow->refusal.kind && npuq_link_can_send(link)) {
		reply(inflow, inflow->refusal);
		inflow->refusal.kind = 0;
	}
	count_arriving(inflow);
	inflow->intake->holds |= inflow->hold;
	/* The wait for others is short, and the end of stream counts even if its sender has left. */
	if (ret || inflow->hold == NPUQ_HELD_FOR_OTHERS)
		return ret;
	if (!inflow->hold)
		npuq_link_post_receive(link, inflow->arrival.body, inflow->arrival.body_left,
				       inflow->large ? NPUQ_MAX_FRAME_START : NPUQ_INBOX_SIZE);
	return npuq_link_check(link);
}
