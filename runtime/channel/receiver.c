// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The receiving end. A message and its position go into the queue in one step. */
#include <inttypes.h>
#include <stdlib.h>

#include "channel/channel.h"
#include "channel/swap.h"
#include "queue/mbuf.h"

/* An acknowledgement costs as much as a message, so a busy receiver lets them gather. */
#define ACK_DELAY_NS 500000
/* Not through a lull, though: the sender's kernel may be holding the end of a burst for one. */
#define ACK_LULL_NS 30000
#define ACKS_PER_WINDOW 2
#define BYTES_PER_ACK (512 << 10)
/* After a body this large another is likely, and little of it should land in the inbox. */
#define LARGE_BODY (32 << 10)
/* How long half a chain waits in the group for memory, and then between tries to put it back. */
#define SWAP_NS (50 * NPUQ_MS)
#define FRAME_FLAGS (NPUQ_FRAME_MBUF | NPUQ_FRAME_MORE | NPUQ_FRAME_ID | NPUQ_FRAME_HEAD)

enum note {
	/* The sender's queue, or 0 while the others are being changed. */
	NOTE_ORIGIN,
	NOTE_PAIRING,
	/* Every message after this one has come here. */
	NOTE_START,
};

enum hold {
	NOT_HELD,
	HELD_FOR_ROOM,
	HELD_FOR_MEMORY,
};

struct receiver {
	struct npuq_channel channel;
	/* The writer's position, less the position in the sender's queue. */
	uint64_t offset;
	enum hold hold;
	/* From the first try, so that it takes in the waits for room and memory. */
	struct npuq_timing allocation;

	/* The message that is coming in, and when it was announced. */
	bool announced;
	uint64_t announced_at;
	struct npuq_mbuf *message;
	uint64_t message_size;
	uint32_t message_mbufs;
	/* Has the message instead, after a long wait for memory; and when to move it either way. */
	struct npuq_swapped_chain *swapped;
	uint64_t swap_at;
	/* Its latest mbuf: where the rest of the body goes, and whether another follows. */
	uint8_t *body;
	uint64_t body_left;
	bool more;
	bool large;
	uint64_t last_id;

	uint64_t acked;
	uint64_t unacked_bytes;
	uint64_t ack_at;
	/* Its kind is 0 unless the sender is to be refused. */
	struct npuq_reply refusal;
};

static struct receiver *receiver_of(struct npuq_channel *channel)
{
	return container_of(channel, struct receiver, channel);
}

/* The position is kept as the checkpoint, since any other exclusive writer moves the writer's. */
static int init(struct npuq_channel *channel)
{
	if (npuq_channel_notes(channel)[NOTE_ORIGIN])
		channel->stats.position =
			npuq_ring_stopped_checkpoint(&channel->queue->ring, NPUQ_PRODUCERS);
	return 0;
}

static uint64_t in_flight(struct npuq_channel *channel)
{
	return receiver_of(channel)->announced;
}

static uint64_t drain_target(struct npuq_channel *channel)
{
	return channel->stats.position + in_flight(channel);
}

/* Each reply has a position, up to which the sender lets go: a removed group must make none. */
static void reply(struct npuq_channel *channel, struct npuq_reply answer)
{
	if (npuq_group_is_removed(channel->endpoint->group))
		channel->loop->moved = true;
	else
		npuq_link_reply(channel->link, answer);
}

static void acknowledge(struct receiver *receiver)
{
	struct npuq_channel *channel = &receiver->channel;
	uint64_t position = channel->stats.position, queued = npuq_channel_queued(channel);
	bool all_ours = queued <= position - npuq_channel_notes(channel)[NOTE_START];

	reply(channel, (struct npuq_reply){ .kind = NPUQ_REPLY_ACK,
					    .position = position,
					    .value = all_ours ? position - queued : 0 });
	receiver->acked = position;
	receiver->unacked_bytes = 0;
	receiver->ack_at = 0;
}

static void forget_message(struct receiver *receiver)
{
	receiver->announced = false;
	receiver->message = NULL;
	receiver->message_size = 0;
	receiver->message_mbufs = 0;
	receiver->body_left = 0;
}

static void abandon_message(struct receiver *receiver)
{
	receiver->channel.stats.interrupted += receiver->announced;
	if (!receiver->channel.loop->inherited)
		npuq_mbuf_free(receiver->message);
	free(receiver->swapped);
	receiver->swapped = NULL;
	forget_message(receiver);
	receiver->hold = NOT_HELD;
}

static void drop_link(struct npuq_channel *channel)
{
	struct receiver *receiver = receiver_of(channel);

	if (npuq_link_can_send(channel->link) && !channel->loop->inherited)
		acknowledge(receiver);
	/* First, since the transport may be writing to the message. */
	npuq_link_destroy(channel->link);
	abandon_message(receiver);
	receiver->refusal.kind = 0;
}

bool npuq_receiver_is_free_for(struct npuq_channel *channel, uint64_t origin)
{
	/* A queue has one exclusive reader, so its new link means that the old one is dead. */
	return !channel->link || channel->link->refused ||
	       origin == npuq_channel_notes(channel)[NOTE_ORIGIN];
}

static void report_doubt(struct npuq_channel *channel)
{
	struct npuq_channel_stats *stats = &channel->stats;

	stats->peer_changes++;
	stats->maybe_lost = (struct npuq_positions){ stats->position + 1, UINT64_MAX };
	npuq_channel_log(
		channel, NPUQ_LOG_WARNING,
		"the sender's queue is not the one before; in doubt: any messages that the old one had from %" PRIu64
		" on, which never came",
		stats->maybe_lost.first);
}

/* Each store leaves notes that a successor can go on from. */
static void resume_from_hello(struct receiver *receiver, const struct npuq_hello *hello)
{
	struct npuq_channel *channel = &receiver->channel;
	__u64 *notes = npuq_channel_notes(channel);
	bool known = notes[NOTE_ORIGIN] == hello->origin;

	if (!known) {
		if (notes[NOTE_ORIGIN])
			report_doubt(channel);
		npuq_publish(&notes[NOTE_ORIGIN], 0);
		npuq_publish(&notes[NOTE_PAIRING], npuq_unique_id());
	} else if (hello->consumed > channel->stats.position) {
		npuq_channel_log(channel, NPUQ_LOG_WARNING,
				 "messages %" PRIu64 " to %" PRIu64
				 " will not come: they have left the sender's queue another way",
				 channel->stats.position + 1, hello->consumed);
	}
	if (!known || hello->consumed > channel->stats.position) {
		npuq_publish(&notes[NOTE_START], hello->consumed);
		channel->stats.position = hello->consumed;
	}
	receiver->offset = npuq_ring_start_checkpoint(&channel->queue->ring, NPUQ_PRODUCERS,
						      channel->stats.position);
	npuq_publish(&notes[NOTE_ORIGIN], hello->origin);
}

void npuq_receiver_welcome(struct npuq_channel *channel, struct npuq_link *link,
			   const struct npuq_hello *hello)
{
	struct receiver *receiver = receiver_of(channel);
	uint32_t window = npuq_min(hello->depth, channel->depth);

	if (channel->link) {
		npuq_set_error(-ECONNRESET, "the sender has made a new one");
		npuq_channel_lose_link(channel);
	}
	resume_from_hello(receiver, hello);
	channel->link = link;
	receiver->acked = channel->stats.position;
	receiver->last_id = 0;
	npuq_link_start_heartbeats(link, hello->silence_ms);
	reply(channel, (struct npuq_reply){ .kind = NPUQ_REPLY_WELCOME,
					    .window = window,
					    .position = channel->stats.position,
					    .value = npuq_channel_notes(channel)[NOTE_PAIRING] });
	npuq_channel_linked(channel, window);
}

static int refuse(struct receiver *receiver, enum npuq_reply_kind kind, uint64_t value)
{
	struct npuq_channel *channel = &receiver->channel;

	receiver->refusal = (struct npuq_reply){ .kind = kind,
						 .position = channel->stats.position,
						 .value = value };
	npuq_explain_refusal(&receiver->refusal, &(struct npuq_hello){});
	npuq_channel_log(channel, NPUQ_LOG_WARNING, "%s; the sender keeps it", npuq_last_error());
	channel->stats.refusals++;
	channel->link->refused = true;
	abandon_message(receiver);
	return -EAGAIN;
}

static int hold(struct receiver *receiver, enum hold reason)
{
	struct npuq_channel_stats *stats = &receiver->channel.stats;

	if (receiver->hold != reason)
		++*(reason == HELD_FOR_ROOM ? &stats->waits_for_room : &stats->waits_for_memory);
	receiver->hold = reason;
	return -EAGAIN;
}

/* Whether the inbox has all that comes before the body. */
static bool has_frame_start(const struct npuq_link *link, uint64_t word)
{
	size_t size = sizeof(word), buffered = npuq_link_buffered(link);
	uint32_t mask;

	if (word & NPUQ_FRAME_ID)
		size += sizeof(uint64_t);
	if (word & NPUQ_FRAME_HEAD) {
		if (buffered < size + sizeof(mask))
			return false;
		memcpy(&mask, link->inbox + link->start + size, sizeof(mask));
		size += sizeof(mask) + __builtin_popcount(mask) * sizeof(uint64_t);
	}
	return buffered >= size;
}

static void read_head(struct npuq_link *link, struct npuq_head *head)
{
	uint32_t mask;

	npuq_link_read(link, &mask, sizeof(mask));
	for (; mask; mask &= mask - 1)
		npuq_link_read(link, (uint8_t *)head + __builtin_ctz(mask) * sizeof(uint64_t),
			       sizeof(uint64_t));
}

static void trace_allocation(struct receiver *receiver, uint64_t id, uint64_t length, int outcome)
{
	npuq_channel_span(&receiver->channel, receiver->allocation,
			  (struct npuq_shm_span){ .kind = NPUQ_SPAN_CHANNEL_ALLOCATE,
						  .transaction_id = id,
						  .bytes = length,
						  .position = receiver->channel.stats.position + 1,
						  .outcome = outcome });
}

/* What an mbuf takes of the group. */
static uint64_t footprint(const struct npuq_shm *shm, uint64_t length)
{
	uint64_t room = npuq_align(length ?: 1, NPUQ_LINE);

	return room <= shm->max_cached_size ? npuq_class_size(npuq_size_class(room)) : room;
}

static int wait_for_memory(struct receiver *receiver)
{
	struct npuq_loop *loop = receiver->channel.loop;

	if (receiver->hold != HELD_FOR_MEMORY)
		receiver->swap_at = loop->now + SWAP_NS;
	if (receiver->message && npuq_loop_is_due(loop, receiver->swap_at)) {
		receiver->swapped =
			npuq_swap_out(receiver->channel.endpoint->group, receiver->message);
		if (receiver->swapped)
			receiver->message = NULL;
		loop->moved |= !!receiver->swapped;
	}
	return hold(receiver, HELD_FOR_MEMORY);
}

/* By the clock, since each failure frees memory, and so would end a wait for that. */
static int swap_in_message(struct receiver *receiver, uint64_t length, struct npuq_mbuf **mbuf)
{
	struct npuq_loop *loop = receiver->channel.loop;

	while (npuq_loop_is_due(loop, receiver->swap_at)) {
		if (!npuq_swap_in(receiver->swapped, length, &receiver->message, mbuf)) {
			free(receiver->swapped);
			receiver->swapped = NULL;
			return 0;
		}
		receiver->swap_at = loop->now + SWAP_NS;
	}
	return -EAGAIN;
}

static int allocate(struct receiver *receiver, uint64_t length, struct npuq_mbuf **mbuf)
{
	struct npuq_group *group = receiver->channel.endpoint->group;
	const struct npuq_shm_geometry *shape = &npuq_shm_of(group)->geometry;
	uint64_t size = receiver->message_size + footprint(npuq_shm_of(group), length);
	int ret;

	if (npuq_is_traced(npuq_shm_of(group)) && !receiver->hold)
		receiver->allocation = npuq_span_begin(npuq_shm_of(group));
	if (size > shape->size || receiver->message_mbufs == shape->max_mbufs) {
		trace_allocation(receiver, 0, length, -EMSGSIZE);
		return refuse(receiver, NPUQ_REPLY_TOO_LARGE, size > shape->size ? shape->size : 0);
	}
	if (npuq_ring_is_blocked(&receiver->channel.queue->ring))
		return hold(receiver, HELD_FOR_ROOM);
	ret = unlikely(receiver->swapped) ? swap_in_message(receiver, length, mbuf) :
					    npuq_mbuf_alloc(group, length, 0, mbuf);
	if (ret)
		return ret == -EAGAIN ? wait_for_memory(receiver) : ret;
	receiver->hold = NOT_HELD;
	receiver->message_size = size;
	receiver->message_mbufs++;
	return 0;
}

/* Gives the next frame an mbuf. -EAGAIN if bytes, room or memory are lacking. */
static int begin_frame(struct receiver *receiver)
{
	struct npuq_channel *channel = &receiver->channel;
	struct npuq_shm *shm = channel->queue->ring.shm;
	struct npuq_link *link = channel->link;
	struct npuq_shm_mbuf *entry;
	struct npuq_mbuf *mbuf = NULL;
	uint64_t word, length;
	uint8_t flags;
	int ret;

	for (;; link->start += sizeof(word)) {
		if (npuq_link_buffered(link) < sizeof(word))
			return -EAGAIN;
		memcpy(&word, link->inbox + link->start, sizeof(word));
		if (likely(word))
			break;
	}
	flags = word;
	length = word >> NPUQ_FRAME_FLAG_BITS;
	if (flags & ~FRAME_FLAGS || !(flags & NPUQ_FRAME_MBUF) ||
	    (flags & NPUQ_FRAME_ID && flags & NPUQ_FRAME_HEAD))
		return npuq_fail(-EBADMSG, "the sender sent a frame with the flags %#x", flags);
	if (receiver->message_mbufs == NPUQ_MAX_CHAIN)
		return npuq_fail(-EBADMSG, "a chain has at most %d mbufs", NPUQ_MAX_CHAIN);
	if (!has_frame_start(link, word))
		return -EAGAIN;
	if (!receiver->announced) {
		receiver->announced = true;
		receiver->announced_at = channel->loop->now;
		channel->stats.started++;
	}
	ret = allocate(receiver, length, &mbuf);
	if (ret)
		return ret;

	entry = npuq_shm_mbuf(shm, npuq_handle_index(npuq_handle_of(mbuf)));
	link->start += sizeof(word);
	if (flags & NPUQ_FRAME_HEAD)
		read_head(link, npuq_shm_head(shm, entry));
	else if (flags & NPUQ_FRAME_ID)
		npuq_link_read(link, &entry->transaction_id, sizeof(entry->transaction_id));
	else
		entry->transaction_id = receiver->last_id + 1;
	receiver->last_id = *npuq_shm_transaction_id(shm, entry);
	if (npuq_is_traced(shm))
		trace_allocation(receiver, receiver->last_id, length, 0);
	receiver->body = npuq_data_of(shm, entry);
	receiver->body_left = length;
	receiver->more = flags & NPUQ_FRAME_MORE;
	receiver->large = length >= LARGE_BODY;
	channel->stats.mbufs++;
	channel->stats.bytes += length;
	if (likely(!receiver->message)) {
		receiver->message = mbuf;
		return 0;
	}
	ret = npuq_mbuf_append(receiver->message, mbuf);
	if (ret)
		npuq_mbuf_free(mbuf);
	return ret;
}

static int enqueue(struct receiver *receiver)
{
	return npuq_enqueue_at(receiver->channel.queue, receiver->message,
			       receiver->channel.stats.position + 1 + receiver->offset, 0);
}

static int enqueue_traced(struct receiver *receiver)
{
	struct npuq_shm_span span = { .kind = NPUQ_SPAN_CHANNEL_ENQUEUE,
				      .position = receiver->channel.stats.position + 1 };
	struct npuq_shm *shm = receiver->channel.queue->ring.shm;
	struct npuq_timing timing = npuq_span_begin(shm);

	npuq_span_describe(&span, shm,
			   npuq_shm_mbuf(shm,
					 npuq_handle_index(npuq_handle_of(receiver->message))));
	span.outcome = enqueue(receiver);
	if (span.outcome != -EAGAIN)
		npuq_channel_span(&receiver->channel, timing, span);
	return span.outcome;
}

static int deliver(struct receiver *receiver)
{
	struct npuq_channel *channel = &receiver->channel;
	int ret = npuq_is_traced(channel->queue->ring.shm) ? enqueue_traced(receiver) :
							     enqueue(receiver);

	/* The queue's share has shrunk since the message was begun. */
	if (unlikely(ret == -EAGAIN))
		return hold(receiver, HELD_FOR_ROOM);
	if (unlikely(ret == -EPROTO))
		return refuse(receiver, NPUQ_REPLY_CUSTOM_ID, 0);
	if (unlikely(ret))
		return npuq_fail_in(-EIO, "cannot enqueue");
	receiver->hold = NOT_HELD;
	receiver->unacked_bytes += receiver->message_size;
	channel->stats.position++;
	npuq_channel_count(channel, 1, channel->loop->now - receiver->announced_at);
	forget_message(receiver);
	return 0;
}

static void fill_body(struct receiver *receiver, size_t size)
{
	receiver->body += size;
	receiver->body_left -= size;
}

/* Uses the inbox up, as far as there is room. Ends with -EAGAIN unless the link is broken. */
static int read_frames(struct receiver *receiver)
{
	struct npuq_link *link = receiver->channel.link;
	int ret = 0;

	while (!ret) {
		if (receiver->body_left) {
			size_t size = npuq_min(receiver->body_left, npuq_link_buffered(link));

			npuq_link_read(link, receiver->body, size);
			fill_body(receiver, size);
			if (receiver->body_left)
				return -EAGAIN;
		}
		ret = receiver->message && !receiver->more ? deliver(receiver) :
							     begin_frame(receiver);
	}
	return ret;
}

static bool owes_ack(struct receiver *receiver)
{
	struct npuq_channel *channel = &receiver->channel;
	uint64_t unacked = channel->stats.position - receiver->acked;

	if (!unacked)
		return npuq_link_owes_heartbeat(channel->link);
	if (!receiver->ack_at)
		receiver->ack_at = channel->loop->now + ACK_DELAY_NS;
	return unacked * ACKS_PER_WINDOW >= channel->stats.window ||
	       receiver->unacked_bytes >= BYTES_PER_ACK ||
	       channel->loop->turn == NPUQ_TURN_BEFORE_SLEEP || channel->draining ||
	       npuq_loop_is_due(channel->loop,
				npuq_min(receiver->ack_at, channel->link->heard_at + ACK_LULL_NS));
}

static int receive(struct receiver *receiver)
{
	static const char *const troubles[] = {
		[NOT_HELD] = "has been arriving",
		[HELD_FOR_ROOM] = "has waited for room in the queue",
		[HELD_FOR_MEMORY] = "has waited for memory in the group",
	};
	struct npuq_channel *channel = &receiver->channel;
	struct npuq_link *link = channel->link;
	uint64_t mbufs = channel->stats.mbufs;
	enum hold was = receiver->hold;
	int ret;

	if (was && !receiver->swapped && channel->loop->turn == NPUQ_TURN_BEFORE_SLEEP)
		npuq_endpoint_arm(channel->endpoint, was == HELD_FOR_ROOM ?
							     &channel->queue_watch :
							     &channel->endpoint->memory_watch);
	ret = read_frames(receiver);
	if (ret != -EAGAIN)
		return ret;
	channel->loop->moved |= mbufs != channel->stats.mbufs || was != receiver->hold;
	if (receiver->announced)
		npuq_channel_report_slow(channel, channel->stats.position + 1,
					 receiver->announced_at, troubles[receiver->hold]);
	/* Nothing is read while a message is held, so the sender cannot be blamed for silence. */
	if (was || receiver->hold)
		link->heard_at = channel->loop->now;
	if (receiver->hold && link->stream->hung_up)
		return npuq_fail(-ECONNRESET, "the peer has gone");
	if (!link->refused && npuq_link_can_send(link) && owes_ack(receiver))
		acknowledge(receiver);
	return 0;
}

static void step(struct npuq_channel *channel)
{
	struct receiver *receiver = receiver_of(channel);
	struct npuq_link *link = channel->link;
	size_t size, direct;
	int ret = 0;

	if (!link)
		return;
	if (unlikely(npuq_shm_is_removed(channel->queue->ring.shm))) {
		npuq_set_error(-EIDRM, "the group was removed, so the sender keeps its messages");
		npuq_channel_lose_link(channel);
		return;
	}
	size = npuq_link_collect(link, &direct);
	channel->stats.transfers += size > 0;
	channel->stats.wire_bytes += size;
	if (direct)
		fill_body(receiver, direct);
	if (!link->refused)
		ret = receive(receiver);
	if (link->refused)
		link->start = link->end;
	if (receiver->refusal.kind && npuq_link_can_send(link)) {
		reply(channel, receiver->refusal);
		receiver->refusal.kind = 0;
	}
	if (!ret && !receiver->hold)
		npuq_link_post_receive(link, receiver->body, receiver->body_left,
				       receiver->large ? NPUQ_MAX_FRAME_START : NPUQ_INBOX_SIZE);
	if (ret || npuq_link_check(link))
		npuq_channel_lose_link(channel);
}

const struct npuq_role_ops npuq_receiver_ops = {
	.size = sizeof(struct receiver),
	.use = NPUQ_EXCLUSIVE_WRITER,
	.side = NPUQ_PRODUCERS,
	.init = init,
	.step = step,
	.unlink = drop_link,
	.drain_target = drain_target,
	.in_flight = in_flight,
};
