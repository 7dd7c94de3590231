// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The sending end. A message stays in the queue until the receiver has enqueued it. */
#include <inttypes.h>
#include <stdlib.h>

#include "channel/channel.h"
#include "core/chain.h"
#include "queue/mbuf.h"

#define STAGE_SIZE (60 << 10)
/* A larger body is sent from where it lies. */
#define LARGEST_COPIED 4096
#define BYTES_PER_SEND (8 << 20)
#define FIRST_RETRY_NS (5 * NPUQ_MS)
#define LAST_RETRY_NS (500 * NPUQ_MS)
/* A slow name server holds the other channels up, so it gets only this fraction of the time. */
#define LOOKUP_TIME_DIVISOR 20

enum note {
	/* Tells this queue from every other, earlier ones of its name included. */
	NOTE_ORIGIN,
	/* What the last receiver called its dealings with this queue. */
	NOTE_PAIRING,
	/* No later message has left this host. */
	NOTE_SENT,
	/* The receiver's consumers have taken all messages up to this one. */
	NOTE_TAKEN,
};

struct sender {
	struct npuq_channel channel;
	struct npuq_hello hello;
	const struct addrinfo *next_address;
	uint64_t retry_at;
	uint64_t retry_ns;
	uint64_t lookup_at;

	/* Positions: the last message that was read ahead, and the last begun on this link. */
	uint64_t read;
	uint64_t begun;
	/* The rest of that message's chain, if it did not fit in one send. */
	struct npuq_shm_mbuf *part;
	uint64_t last_id;
	bool out_of_credit;
	/* When each unacknowledged message was begun, by its slot in the ring. */
	uint64_t *begun_at;
	/* The same for a tracer, and written only while there is one. */
	struct npuq_timing *timings;

	/* One send: pieces of the stage, and large bodies between them. */
	struct iovec pieces[NPUQ_MAX_PIECES];
	uint8_t stage[STAGE_SIZE];
};

/* A send that is being put together. */
struct batch {
	uint8_t *piece_start;
	uint8_t *end;
	unsigned int pieces;
	size_t direct_bytes;
};

static struct sender *sender_of(struct npuq_channel *channel)
{
	return container_of(channel, struct sender, channel);
}

static struct npuq_ring *ring_of(struct sender *sender)
{
	return &sender->channel.queue->ring;
}

static struct npuq_positions after(uint64_t before, uint64_t last)
{
	return last > before ? (struct npuq_positions){ before + 1, last } :
			       (struct npuq_positions){};
}

/* What another reader took after it was sent may now be on both hosts. */
static void report_other_reader(struct npuq_channel *channel)
{
	struct npuq_channel_stats *stats = &channel->stats;
	uint64_t sent = npuq_channel_notes(channel)[NOTE_SENT];

	stats->maybe_repeated =
		after(npuq_ring_stopped_checkpoint(&channel->queue->ring, NPUQ_CONSUMERS),
		      npuq_min(stats->position, sent));
	if (stats->maybe_repeated.first)
		npuq_channel_log(channel, NPUQ_LOG_WARNING,
				 "in doubt: another reader took messages %" PRIu64 " to %" PRIu64
				 ", which may have reached the receiver too",
				 stats->maybe_repeated.first, stats->maybe_repeated.last);
}

static int init(struct npuq_channel *channel)
{
	struct sender *sender = sender_of(channel);
	__u64 *notes = npuq_channel_notes(channel);

	sender->begun_at = calloc(ring_of(sender)->mask + 1, sizeof(*sender->begun_at));
	sender->timings = calloc(ring_of(sender)->mask + 1, sizeof(*sender->timings));
	if (!sender->begun_at || !sender->timings)
		return npuq_fail_nomem();
	if (!notes[NOTE_ORIGIN])
		npuq_publish(&notes[NOTE_ORIGIN], npuq_unique_id());
	sender->read = sender->begun = channel->stats.position = npuq_ring_head(ring_of(sender));
	report_other_reader(channel);
	npuq_ring_start_checkpoint(ring_of(sender), NPUQ_CONSUMERS, channel->stats.position);
	return 0;
}

static void fini(struct npuq_channel *channel)
{
	free(sender_of(channel)->begun_at);
	free(sender_of(channel)->timings);
}

static uint64_t drain_target(struct npuq_channel *channel)
{
	return npuq_ring_tail(&channel->queue->ring);
}

static uint64_t in_flight(struct npuq_channel *channel)
{
	return sender_of(channel)->begun - channel->stats.position;
}

/* Ends the spans of the unacknowledged messages up to @last. */
static void trace_transfers(struct sender *sender, uint64_t last, int outcome)
{
	struct npuq_ring *ring = ring_of(sender);

	if (!sender->channel.endpoint->group->open || !npuq_is_traced(ring->shm))
		return;
	for (uint64_t at = sender->channel.stats.position; at < last; at++) {
		struct npuq_shm_span span = { .kind = NPUQ_SPAN_CHANNEL_TRANSFER,
					      .position = at + 1,
					      .outcome = outcome };
		struct npuq_shm_mbuf *message = npuq_ring_waiting_at(ring, at);

		if (message)
			npuq_span_describe(&span, ring->shm, message);
		npuq_channel_span(&sender->channel, sender->timings[at & ring->mask], span);
	}
}

static void drop_link(struct npuq_channel *channel)
{
	struct sender *sender = sender_of(channel);

	channel->link->stream->out_count = 0;
	npuq_link_destroy(channel->link);
	channel->stats.interrupted += in_flight(channel);
	trace_transfers(sender, sender->begun, -ECONNRESET);
	sender->begun = channel->stats.position;
	sender->part = NULL;
}

/* A receiver that starts again in a container often has its name at another address. */
static const struct addrinfo *choose_address(struct sender *sender)
{
	struct npuq_channel *channel = &sender->channel;
	uint64_t start = channel->loop->now;

	if (sender->next_address)
		return sender->next_address;
	if (sender->retry_ns == LAST_RETRY_NS && start >= sender->lookup_at) {
		npuq_address_look_up(&channel->address);
		sender->lookup_at = start + (npuq_now() - start) * LOOKUP_TIME_DIVISOR;
	}
	return channel->address.found;
}

static int connect_to_receiver(struct sender *sender)
{
	struct npuq_channel *channel = &sender->channel;
	struct npuq_endpoint *endpoint = channel->endpoint;
	const struct addrinfo *to = choose_address(sender);
	struct npuq_stream *socket;
	int ret;

	sender->next_address = to->ai_next;
	sender->retry_ns = npuq_min(2 * sender->retry_ns ?: FIRST_RETRY_NS, LAST_RETRY_NS);
	sender->retry_at = channel->loop->now + sender->retry_ns;
	ret = npuq_tcp_connect(&endpoint->tcp, to, &socket);
	if (!ret)
		ret = npuq_link_create(endpoint, &channel->address, false, socket, &channel->link);
	if (ret < 0)
		return npuq_fail(ret, "%m");
	sender->hello = (struct npuq_hello){
		.preamble = { NPUQ_WIRE_MAGIC, NPUQ_WIRE_VERSION },
		.sender_rank = endpoint->rank,
		.receiver_rank = channel->peer_rank,
		.tag = channel->tag,
		.depth = channel->depth,
		.silence_ms = endpoint->silence_ns / NPUQ_MS,
		.origin = npuq_channel_notes(channel)[NOTE_ORIGIN],
		.consumed = channel->stats.position,
	};
	sender->pieces[0] = (struct iovec){ &sender->hello, sizeof(sender->hello) };
	npuq_link_send(channel->link, sender->pieces, 1);
	return 0;
}

static void report_doubt(struct npuq_channel *channel)
{
	struct npuq_channel_stats *stats = &channel->stats;
	const __u64 *notes = npuq_channel_notes(channel);

	stats->peer_changes++;
	stats->maybe_lost = after(notes[NOTE_TAKEN], npuq_min(stats->position, notes[NOTE_SENT]));
	stats->maybe_repeated = after(stats->position, notes[NOTE_SENT]);
	npuq_channel_log(channel, NPUQ_LOG_WARNING, "the receiver's queue is not the one before%s",
			 stats->maybe_lost.first || stats->maybe_repeated.first ?
				 "" :
				 "; no message is in doubt");
	if (stats->maybe_lost.first)
		npuq_channel_log(channel, NPUQ_LOG_WARNING,
				 "in doubt: messages %" PRIu64 " to %" PRIu64
				 " reached the old queue, and may have been lost with it",
				 stats->maybe_lost.first, stats->maybe_lost.last);
	if (stats->maybe_repeated.first)
		npuq_channel_log(channel, NPUQ_LOG_WARNING,
				 "in doubt: messages %" PRIu64 " to %" PRIu64
				 " may have reached the old queue, and are sent again",
				 stats->maybe_repeated.first, stats->maybe_repeated.last);
}

static int take_welcome(struct sender *sender, const struct npuq_reply *reply)
{
	struct npuq_channel *channel = &sender->channel;
	__u64 *notes = npuq_channel_notes(channel);
	uint64_t position = channel->stats.position;
	int ret;

	if (!reply->window || reply->window > channel->depth || reply->position < position)
		return npuq_fail(-EBADMSG, "the receiver's welcome is malformed");
	if (reply->position > npuq_max(position, notes[NOTE_SENT]))
		return npuq_fail(-ERANGE,
				 "the receiver claims message %" PRIu64 ", which was never sent",
				 reply->position);
	if (notes[NOTE_PAIRING] != reply->value) {
		if (notes[NOTE_PAIRING])
			report_doubt(channel);
		npuq_publish(&notes[NOTE_TAKEN], position);
		npuq_publish(&notes[NOTE_PAIRING], reply->value);
	}
	ret = npuq_queue_consume(channel->queue, reply->position);
	if (ret)
		return ret;
	sender->begun = channel->stats.position = reply->position;
	sender->read = npuq_max(sender->read, reply->position);
	sender->last_id = 0;
	npuq_link_start_heartbeats(channel->link, reply->silence_ms);
	npuq_channel_linked(channel, reply->window);
	return 0;
}

/* Messages that left together have the same time, and are counted together. */
static void count_completed(struct sender *sender, uint64_t from, uint64_t to)
{
	uint64_t mask = ring_of(sender)->mask;

	while (from < to) {
		uint64_t time = sender->begun_at[from & mask], first = from;

		while (from < to && sender->begun_at[from & mask] == time)
			from++;
		npuq_channel_count(&sender->channel, from - first,
				   sender->channel.loop->now - time);
	}
}

static int complete_up_to(struct sender *sender, uint64_t position)
{
	struct npuq_channel *channel = &sender->channel;

	if (position < channel->stats.position || position > sender->begun - !!sender->part)
		return npuq_fail(-EBADMSG,
				 "the receiver acknowledged message %" PRIu64 " out of turn",
				 position);
	count_completed(sender, channel->stats.position, position);
	trace_transfers(sender, position, 0);
	channel->stats.position = position;
	return npuq_queue_consume(channel->queue, position);
}

static int take_reply(struct sender *sender, const struct npuq_reply *reply)
{
	struct npuq_channel *channel = &sender->channel;
	__u64 *taken = &npuq_channel_notes(channel)[NOTE_TAKEN];
	int ret;

	if (channel->stats.state != NPUQ_LINK_CONNECTED)
		return reply->kind == NPUQ_REPLY_WELCOME ?
			       take_welcome(sender, reply) :
			       npuq_explain_refusal(reply, &sender->hello);
	ret = complete_up_to(sender, reply->position);
	if (ret)
		return ret;
	if (reply->kind != NPUQ_REPLY_ACK)
		return npuq_explain_refusal(reply, &sender->hello);
	if (reply->value > *taken && reply->value <= reply->position)
		npuq_publish(taken, reply->value);
	sender->retry_ns = 0;
	return 0;
}

static int read_replies(struct sender *sender)
{
	struct npuq_link *link = sender->channel.link;
	struct npuq_reply reply;
	int ret;

	npuq_link_collect(link, NULL);
	while (!(ret = npuq_link_check_greeting(link, sizeof(reply)))) {
		npuq_link_read(link, &reply, sizeof(reply));
		ret = take_reply(sender, &reply);
		if (ret)
			return ret;
	}
	if (ret != -EAGAIN)
		return ret;
	npuq_link_post_receive(link, NULL, 0, NPUQ_INBOX_SIZE);
	return npuq_link_check(link);
}

static __always_inline void put(struct batch *batch, const void *data, size_t size)
{
	memcpy(batch->end, data, size);
	batch->end += size;
}

/* A bit for each word that is not zero, then those words. */
static void put_head(struct batch *batch, const struct npuq_head *head)
{
	uint64_t words[NPUQ_HEAD_WORDS];
	uint8_t *mask_place = batch->end;
	uint32_t mask = 0;

	memcpy(words, head, sizeof(words));
	batch->end += sizeof(mask);
	for (unsigned int i = 0; i < NPUQ_HEAD_WORDS; i++) {
		if (words[i]) {
			mask |= 1U << i;
			put(batch, &words[i], sizeof(words[i]));
		}
	}
	memcpy(mask_place, &mask, sizeof(mask));
}

static void end_piece(struct sender *sender, struct batch *batch)
{
	if (batch->end > batch->piece_start)
		sender->pieces[batch->pieces++] =
			(struct iovec){ batch->piece_start, batch->end - batch->piece_start };
	batch->piece_start = batch->end;
}

/* Frames sender->part, and moves that on. */
static void put_frame(struct sender *sender, struct batch *batch)
{
	struct npuq_shm *shm = ring_of(sender)->shm;
	struct npuq_shm_mbuf *mbuf = sender->part;
	uint64_t length = mbuf->length, id = *npuq_shm_transaction_id(shm, mbuf);
	uint64_t word = length << NPUQ_FRAME_FLAG_BITS | NPUQ_FRAME_MBUF;

	sender->part = mbuf->next ? npuq_chain_next(shm, mbuf) : NULL;
	if (sender->part)
		word |= NPUQ_FRAME_MORE;
	if (mbuf->has_head)
		word |= NPUQ_FRAME_HEAD;
	else if (id != sender->last_id + 1)
		word |= NPUQ_FRAME_ID;
	sender->last_id = id;

	put(batch, &word, sizeof(word));
	if (word & NPUQ_FRAME_HEAD)
		put_head(batch, npuq_shm_head(shm, mbuf));
	else if (word & NPUQ_FRAME_ID)
		put(batch, &id, sizeof(id));
	if (length <= LARGEST_COPIED) {
		put(batch, npuq_data_of(shm, mbuf), length);
	} else {
		end_piece(sender, batch);
		sender->pieces[batch->pieces++] = (struct iovec){ npuq_data_of(shm, mbuf), length };
		batch->direct_bytes += length;
	}
	sender->channel.stats.mbufs++;
	sender->channel.stats.bytes += length;
}

static bool has_space(const struct sender *sender, const struct batch *batch)
{
	return batch->end + NPUQ_MAX_FRAME_START + LARGEST_COPIED <= sender->stage + STAGE_SIZE &&
	       batch->pieces + 2 <= NPUQ_MAX_PIECES && batch->direct_bytes < BYTES_PER_SEND;
}

static bool has_credit(struct sender *sender)
{
	return in_flight(&sender->channel) < sender->channel.stats.window;
}

/* Sets sender->part to the next message, if there is one. */
static bool begin_message(struct sender *sender)
{
	struct npuq_ring *ring = ring_of(sender);
	uint64_t begun = sender->begun;
	__u64 position;

	if (begun < sender->read) {
		sender->part = npuq_ring_waiting_at(ring, begun);
	} else {
		sender->part = npuq_ring_read_ahead(ring, &position);
		sender->read += !!sender->part;
	}
	if (!sender->part)
		return false;
	sender->begun_at[begun & ring->mask] = sender->channel.loop->now;
	if (npuq_is_traced(ring->shm))
		sender->timings[begun & ring->mask] = npuq_span_begin(ring->shm);
	sender->begun++;
	sender->channel.stats.started++;
	return true;
}

static void send_batch(struct sender *sender)
{
	struct npuq_channel *channel = &sender->channel;
	struct batch batch = { sender->stage, sender->stage };
	__u64 *sent = &npuq_channel_notes(channel)[NOTE_SENT];
	bool blocked;

	if (channel->loop->turn == NPUQ_TURN_BEFORE_SLEEP && has_credit(sender))
		npuq_endpoint_arm(channel->endpoint, &channel->queue_watch);
	while (has_space(sender, &batch) &&
	       (sender->part || (has_credit(sender) && begin_message(sender))))
		put_frame(sender, &batch);
	blocked = !has_credit(sender);
	channel->stats.waits_for_credit += blocked && !sender->out_of_credit;
	sender->out_of_credit = blocked;

	if (batch.end == sender->stage) {
		if (!npuq_link_owes_heartbeat(channel->link))
			return;
		put(&batch, &(uint64_t){ 0 }, sizeof(uint64_t));
	}
	end_piece(sender, &batch);
	if (sender->begun > *sent && in_flight(channel))
		npuq_publish(sent, sender->begun);
	channel->stats.transfers++;
	channel->stats.wire_bytes += batch.end - sender->stage + batch.direct_bytes;
	npuq_link_send(channel->link, sender->pieces, batch.pieces);
}

/* Whether trying again would only meet the same answer. */
static bool is_final(int error)
{
	return error == -EKEYREJECTED || error == -EPROTONOSUPPORT || error == -ENXIO ||
	       error == -EMSGSIZE || error == -EPROTO || error == -ERANGE;
}

static void step(struct npuq_channel *channel)
{
	struct sender *sender = sender_of(channel);
	uint64_t position;
	int ret = 0;

	if (!channel->link && !npuq_loop_is_due(channel->loop, sender->retry_at))
		return;
	if (!channel->link)
		ret = connect_to_receiver(sender);
	if (!ret)
		ret = read_replies(sender);
	if (is_final(ret))
		npuq_channel_refused(channel, ret);
	else if (ret)
		npuq_channel_lose_link(channel);
	if (channel->stats.state != NPUQ_LINK_CONNECTED)
		return;
	if (npuq_link_can_send(channel->link))
		send_batch(sender);
	position = channel->stats.position;
	if (in_flight(channel))
		npuq_channel_report_slow(channel, position + 1,
					 sender->begun_at[position & ring_of(sender)->mask],
					 "has gone unacknowledged");
}

const struct npuq_role_ops npuq_sender_ops = {
	.size = sizeof(struct sender),
	.use = NPUQ_EXCLUSIVE_READER,
	.side = NPUQ_CONSUMERS,
	.init = init,
	.fini = fini,
	.step = step,
	.unlink = drop_link,
	.drain_target = drain_target,
	.in_flight = in_flight,
};
