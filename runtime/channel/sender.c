// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The sending end. A message stays in the queue until the receiver has enqueued it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "channel/channel.h"
#include "channel/snapshot.h"
#include "core/chain.h"
#include "queue/cache.h"
#include "queue/mbuf.h"
#include "queue/relay.h"

#define BYTES_PER_SEND (8 << 20)
/* What is under way from a queue that drops grows stale, so it is kept to two sends of this. */
#define FRESH_BYTES_PER_SEND (1 << 20)
#define FIRST_RETRY_NS (5 * NPUQ_MS)
/* A slow name server holds the other channels up, so it gets only this fraction of the time. */
#define LOOKUP_TIME_DIVISOR 20

/* A message that has been begun, and not acknowledged. */
struct flight {
	uint64_t position;
	uint64_t begun_at;
};

struct sender {
	struct npuq_channel channel;
	/* Null without a connection. It is there during the handshake too. */
	struct npuq_link *link;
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
	/* The position of the last end of stream, which a receiver may keep waiting. */
	uint64_t end_position;
	bool out_of_credit;
	/* A ring, whose flights from first up to next count. They outlast a link, until the next. */
	struct flight *flights;
	uint64_t first, next;
	/* The same for a tracer, and written only while there is one. */
	struct npuq_timing *timings;

	/* For a queue that drops: next, as it was after each of the last two sends. */
	bool drops;
	uint64_t earlier_send, latest_send;
	/* The reference copies that the posted send, or the rest of its last message, reads from. */
	struct npuq_shm_mbuf *copies[NPUQ_MAX_PIECES];
	unsigned int copy_count;
	struct npuq_message_snapshot snapshot;

	struct npuq_outbox outbox;
};

static struct sender *sender_of(struct npuq_channel *channel)
{
	return container_of(channel, struct sender, channel);
}

static struct npuq_ring *ring_of(struct sender *sender)
{
	return &sender->channel.queue->ring;
}

static struct flight *flight_at(struct sender *sender, uint64_t number)
{
	return &sender->flights[number & ring_of(sender)->mask];
}

/* How many of the flights are of messages up to @position. */
static uint64_t flights_up_to(struct sender *sender, uint64_t position)
{
	uint64_t number = sender->first;

	while (number < sender->next && flight_at(sender, number)->position <= position)
		number++;
	return number - sender->first;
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
	uint64_t sent = channel->notes->sent;

	stats->maybe_repeated =
		after(npuq_ring_stopped_checkpoint(&channel->queue->ring, NPUQ_CONSUMERS),
		      npuq_min(stats->position, sent));
	if (stats->maybe_repeated.first)
		npuq_channel_log(channel, NPUQ_LOG_WARNING,
				 "in doubt: another reader took messages %" PRIu64 " to %" PRIu64
				 ", which may have reached the receiver too",
				 stats->maybe_repeated.first, stats->maybe_repeated.last);
}

static int init_hello(struct sender *sender, const char *name)
{
	struct npuq_channel *channel = &sender->channel;
	struct npuq_hello *hello = &sender->hello;
	struct utsname host = {};

	*hello = (struct npuq_hello){
		.preamble = { NPUQ_WIRE_MAGIC, NPUQ_WIRE_VERSION },
		.sender_rank = channel->endpoint->rank,
		.receiver_rank = channel->peer_rank,
		.tag = channel->tag,
		.depth = channel->depth,
		.silence_ms = channel->endpoint->silence_ns / NPUQ_MS,
		.flags = sender->drops ? NPUQ_HELLO_DROPS : 0,
		.origin = channel->notes->origin,
	};
	if (!name || !*name) {
		uname(&host);
		snprintf(hello->name, sizeof(hello->name), "%.31s/%.31s/%.31s", host.nodename,
			 channel->endpoint->group->name, channel->queue->name);
	} else if (snprintf(hello->name, sizeof(hello->name), "%s", name) >=
		   NPUQ_SENDER_NAME_SIZE) {
		return npuq_fail(-ENAMETOOLONG, "a sender's name has at most %d bytes",
				 NPUQ_SENDER_NAME_SIZE - 1);
	}
	return 0;
}

static int init(struct npuq_channel *channel, const struct npuq_channel_opts *opts)
{
	struct sender *sender = sender_of(channel);
	struct npuq_ring *ring = ring_of(sender);
	int ret;

	sender->flights = calloc(ring->mask + 1, sizeof(*sender->flights));
	sender->timings = calloc(ring->mask + 1, sizeof(*sender->timings));
	if (!sender->flights || !sender->timings)
		return npuq_fail_nomem();
	if (!channel->notes->origin)
		npuq_publish(&channel->notes->origin, npuq_unique_id());
	sender->drops = npuq_policy_drops(ring->policy, ring->max_age_ns);
	ret = init_hello(sender, opts->name);
	if (ret)
		return ret;
	sender->read = sender->begun = channel->stats.position = npuq_ring_head(ring);
	if (!sender->drops)
		report_other_reader(channel);
	npuq_ring_start_checkpoint(ring, NPUQ_CONSUMERS, channel->stats.position);
	return 0;
}

static void fini(struct npuq_channel *channel)
{
	free(sender_of(channel)->flights);
	free(sender_of(channel)->timings);
}

static uint64_t in_flight(struct sender *sender)
{
	return sender->channel.stats.state == NPUQ_LINK_CONNECTED ? sender->next - sender->first :
								    0;
}

/* How many unacknowledged messages up to @position the queue has dropped before they were sent. */
static uint64_t dropped_up_to(struct sender *sender, uint64_t position)
{
	uint64_t acked = sender->channel.stats.position;

	position = npuq_min(position, npuq_ring_head(ring_of(sender)));
	return position > acked ? position - acked - flights_up_to(sender, position) : 0;
}

static uint64_t drain_target(struct npuq_channel *channel)
{
	return npuq_ring_tail(&channel->queue->ring);
}

static uint64_t left_up_to(struct npuq_channel *channel, uint64_t target)
{
	return target - npuq_min(target, channel->stats.position) -
	       dropped_up_to(sender_of(channel), target);
}

static void add_stats(struct npuq_channel *channel, struct npuq_channel_stats *stats)
{
	stats->last_position = drain_target(channel);
	stats->in_flight = in_flight(sender_of(channel));
	stats->dropped += dropped_up_to(sender_of(channel), UINT64_MAX);
}

/* Ends the spans of the first @count flights. */
static void trace_transfers(struct sender *sender, uint64_t count, int outcome)
{
	struct npuq_ring *ring = ring_of(sender);

	if (!sender->channel.endpoint->group->open || !npuq_is_traced(ring->shm))
		return;
	for (uint64_t number = sender->first; number < sender->first + count; number++) {
		struct npuq_shm_span span = { .kind = NPUQ_SPAN_CHANNEL_TRANSFER,
					      .stream = sender->hello.origin,
					      .position = flight_at(sender, number)->position,
					      .outcome = outcome };
		struct npuq_shm_mbuf *message = npuq_ring_waiting_at(ring, span.position - 1);

		if (message)
			npuq_span_describe(&span, ring->shm, message);
		npuq_channel_span(&sender->channel, sender->timings[number & ring->mask], span);
	}
}

/* For when no send is posted. A message that is partly sent keeps its copy, which is the last. */
static void free_copies(struct sender *sender)
{
	unsigned int kept = sender->part && sender->copy_count;

	for (unsigned int i = 0; i < sender->copy_count - kept; i++)
		npuq_shm_free(ring_of(sender)->shm, npuq_cache_of(sender->channel.queue->group),
			      sender->copies[i]);
	if (kept)
		sender->copies[0] = sender->copies[sender->copy_count - 1];
	sender->copy_count = kept;
}

static void drop_link(struct npuq_channel *channel)
{
	struct sender *sender = sender_of(channel);

	if (!sender->link)
		return;
	sender->link->stream->out_count = 0;
	npuq_link_destroy(sender->link);
	sender->link = NULL;
	channel->stats.interrupted += in_flight(sender);
	trace_transfers(sender, in_flight(sender), -ECONNRESET);
	sender->part = NULL;
	if (sender->drops && channel->endpoint->group->open) {
		free_copies(sender);
		WRITE_ONCE(ring_of(sender)->queue->cursor, 0);
	}
}

/* The cause is the current sentence. */
static void lose_link(struct npuq_channel *channel)
{
	bool was_linked = channel->stats.state == NPUQ_LINK_CONNECTED;

	/* Each attempt fails in the same way while a peer is down, so only a change is told. */
	if (strncmp(channel->trouble, npuq_last_error(), sizeof(channel->trouble) - 1) != 0) {
		snprintf(channel->trouble, sizeof(channel->trouble), "%s", npuq_last_error());
		npuq_channel_log(channel, was_linked ? NPUQ_LOG_WARNING : NPUQ_LOG_INFO, "%s: %s",
				 was_linked ? "the link is lost" : "still trying to link",
				 channel->trouble);
	}
	channel->stats.link_failures++;
	channel->loop->moved = true;
	drop_link(channel);
	if (was_linked)
		npuq_channel_unlinked(channel);
}

/* A receiver that starts again in a container often has its name at another address. */
static const struct addrinfo *choose_address(struct sender *sender)
{
	struct npuq_channel *channel = &sender->channel;
	uint64_t start = channel->loop->now;

	if (sender->next_address)
		return sender->next_address;
	if (sender->retry_ns == NPUQ_LONGEST_RETRY_NS && start >= sender->lookup_at) {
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
	sender->retry_ns = npuq_min(2 * sender->retry_ns ?: FIRST_RETRY_NS, NPUQ_LONGEST_RETRY_NS);
	sender->retry_at = channel->loop->now + sender->retry_ns;
	ret = npuq_tcp_connect(&endpoint->tcp, to, &socket);
	if (!ret)
		ret = npuq_link_create(endpoint, &channel->address, false, socket, &sender->link);
	if (ret < 0)
		return npuq_fail(ret, "%m");
	sender->hello.consumed = channel->stats.position;
	sender->outbox.pieces[0] = (struct iovec){ &sender->hello, sizeof(sender->hello) };
	npuq_link_send(sender->link, sender->outbox.pieces, 1);
	return 0;
}

/* A queue that drops would rather lose what may have arrived than send it again. */
static void report_doubt(struct sender *sender)
{
	struct npuq_channel *channel = &sender->channel;
	struct npuq_channel_stats *stats = &channel->stats;
	const struct npuq_channel_notes *notes = channel->notes;
	uint64_t gone;

	if (sender->drops)
		npuq_discard_up_to(channel->queue, notes->sent);
	gone = npuq_min(npuq_ring_head(ring_of(sender)), notes->sent);
	stats->peer_changes++;
	stats->maybe_lost = after(notes->taken, gone);
	stats->maybe_repeated = after(gone, notes->sent);
	npuq_channel_log(
		channel, NPUQ_LOG_WARNING,
		"the receiver's queue is not the one before, or has forgotten this sender%s",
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

/* The receiver has got to @position: the first @arrived flights came, and the rest never left. */
static int settle(struct sender *sender, uint64_t position, uint64_t arrived)
{
	struct npuq_channel_stats *stats = &sender->channel.stats;

	/* What a first welcome adds is an earlier sender's work. */
	if (sender->drops && stats->links)
		stats->dropped += position - stats->position - arrived;
	stats->position = position;
	sender->first += arrived;
	return npuq_queue_consume(sender->channel.queue, position);
}

static int take_welcome(struct sender *sender, const struct npuq_reply *reply)
{
	struct npuq_channel *channel = &sender->channel;
	struct npuq_channel_notes *notes = channel->notes;
	uint64_t position = channel->stats.position;
	int ret;

	if (!reply->window || reply->window > channel->depth || reply->position < position)
		return npuq_fail(-EBADMSG, "the receiver's welcome is malformed");
	if (reply->position > npuq_max(position, notes->sent))
		return npuq_fail(-ERANGE,
				 "the receiver claims message %" PRIu64 ", which was never sent",
				 reply->position);
	if (notes->pairing != reply->value) {
		if (notes->pairing)
			report_doubt(sender);
		npuq_publish(&notes->taken, position);
		npuq_publish(&notes->pairing, reply->value);
	}
	ret = settle(sender, reply->position, flights_up_to(sender, reply->position));
	if (ret)
		return ret;
	sender->next = sender->earlier_send = sender->latest_send = sender->first;
	sender->begun = reply->position;
	sender->read = npuq_max(sender->read, reply->position);
	sender->outbox.last_id = 0;
	npuq_link_start_heartbeats(sender->link, reply->silence_ms);
	npuq_channel_linked(channel, reply->window);
	npuq_channel_log(channel, NPUQ_LOG_INFO,
			 "linked after %.3f s; the next message is %" PRIu64,
			 (double)channel->stats.link_time_ns / NPUQ_SECOND, reply->position + 1);
	return 0;
}

/* Messages that left together have the same time, and are counted together. */
static void count_completed(struct sender *sender, uint64_t count)
{
	for (uint64_t from = sender->first, to = from + count; from < to;) {
		uint64_t time = flight_at(sender, from)->begun_at, first = from;

		while (from < to && flight_at(sender, from)->begun_at == time)
			from++;
		npuq_channel_count(&sender->channel, from - first,
				   sender->channel.loop->now - time);
	}
}

static int complete_up_to(struct sender *sender, uint64_t position)
{
	uint64_t acked = sender->channel.stats.position, arrived;

	if (position < acked || position > sender->begun - !!sender->part)
		return npuq_fail(-EBADMSG,
				 "the receiver acknowledged message %" PRIu64 " out of turn",
				 position);
	arrived = sender->drops ? flights_up_to(sender, position) : position - acked;
	count_completed(sender, arrived);
	trace_transfers(sender, arrived, 0);
	return settle(sender, position, arrived);
}

static int take_reply(struct sender *sender, const struct npuq_reply *reply)
{
	struct npuq_channel *channel = &sender->channel;
	__u64 *taken = &channel->notes->taken;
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
	struct npuq_link *link = sender->link;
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

static __always_inline void put_frame(struct sender *sender, struct npuq_frame frame)
{
	if (frame.head && frame.head->flow_flags & NPUQ_FLOW_EOS)
		sender->end_position = sender->begun;
	npuq_outbox_put_frame(&sender->outbox, frame);
	sender->channel.stats.mbufs++;
	sender->channel.stats.bytes += frame.length;
}

/* Frames sender->part, and moves that on. */
static void put_part(struct sender *sender)
{
	struct npuq_shm *shm = ring_of(sender)->shm;
	struct npuq_shm_mbuf *mbuf = sender->part;

	sender->part = mbuf->next ? npuq_chain_next(shm, mbuf) : NULL;
	put_frame(sender, (struct npuq_frame){ npuq_data_of(shm, mbuf), mbuf->length,
					       *npuq_shm_transaction_id(shm, mbuf),
					       mbuf->has_head ? npuq_shm_head(shm, mbuf) : NULL,
					       sender->part });
}

static bool has_credit(const struct sender *sender)
{
	return sender->next - sender->first < sender->channel.stats.window &&
	       sender->first >= sender->earlier_send;
}

static __always_inline void add_flight(struct sender *sender, uint64_t position)
{
	struct npuq_ring *ring = ring_of(sender);

	if (npuq_is_traced(ring->shm))
		sender->timings[sender->next & ring->mask] = npuq_span_begin(ring->shm);
	*flight_at(sender, sender->next++) = (struct flight){ position, sender->channel.loop->now };
	sender->begun = position;
	sender->channel.stats.started++;
}

/* Sets sender->part to the next message, if there is one. */
static bool begin_next(struct sender *sender)
{
	__u64 position;

	if (sender->begun < sender->read) {
		sender->part = npuq_ring_waiting_at(ring_of(sender), sender->begun);
	} else {
		sender->part = npuq_ring_read_ahead(ring_of(sender), &position);
		sender->read += !!sender->part;
	}
	if (sender->part)
		add_flight(sender, sender->begun + 1);
	return sender->part;
}

/* The same for a queue that drops, except that a small message is framed at once. */
static bool begin_fresh(struct sender *sender)
{
	struct npuq_message_snapshot *snapshot = &sender->snapshot;
	struct npuq_loop *loop = sender->channel.loop;
	uint64_t skipped;
	int ret;

	if (sender->copy_count == ARRAY_SIZE(sender->copies))
		return false;
	ret = npuq_snapshot_next(sender->channel.queue, sender->begun, snapshot);
	loop->moved |= ret == -ESTALE;
	/* Nothing wakes us for the lock, or for an mbuf. */
	if (ret == -ENOLCK || ret == -ENOBUFS)
		npuq_loop_is_due(loop, loop->now + FIRST_RETRY_NS);
	if (ret)
		return false;
	skipped = snapshot->position - 1 - sender->begun;
	if (skipped)
		npuq_outbox_put_word(&sender->outbox,
				     skipped << NPUQ_FRAME_FLAG_BITS | NPUQ_FRAME_SKIP);
	add_flight(sender, snapshot->position);
	if (snapshot->copy)
		sender->part = sender->copies[sender->copy_count++] = snapshot->copy;
	else
		put_frame(sender, snapshot->frame);
	return true;
}

static void fill_outbox(struct sender *sender)
{
	size_t most = sender->drops ? FRESH_BYTES_PER_SEND : BYTES_PER_SEND;
	struct npuq_outbox *outbox = &sender->outbox;
	uint64_t next = sender->next;

	if (sender->copy_count)
		free_copies(sender);
	npuq_outbox_clear(outbox);
	while (npuq_outbox_has_space(outbox) && outbox->direct_bytes < most) {
		if (!sender->part && !(has_credit(sender) &&
				       (sender->drops ? begin_fresh(sender) : begin_next(sender))))
			break;
		if (sender->part)
			put_part(sender);
	}
	if (sender->drops && sender->next != next) {
		sender->earlier_send = sender->latest_send;
		sender->latest_send = sender->next;
	}
}

static void send_batch(struct sender *sender)
{
	struct npuq_channel *channel = &sender->channel;
	struct npuq_outbox *outbox = &sender->outbox;
	bool blocked;

	if (channel->loop->turn == NPUQ_TURN_BEFORE_SLEEP && has_credit(sender))
		npuq_endpoint_arm(channel->endpoint, &channel->queue_watch);
	fill_outbox(sender);
	blocked = !has_credit(sender);
	channel->stats.waits_for_credit += blocked && !sender->out_of_credit;
	sender->out_of_credit = blocked;

	if (!npuq_outbox_size(outbox)) {
		if (!npuq_link_owes_heartbeat(sender->link))
			return;
		npuq_outbox_put_word(outbox, 0);
	}
	npuq_outbox_end_piece(outbox);
	if (sender->begun > channel->notes->sent && in_flight(sender))
		npuq_publish(&channel->notes->sent, sender->begun);
	channel->stats.transfers++;
	channel->stats.wire_bytes += npuq_outbox_size(outbox);
	npuq_link_send(sender->link, outbox->pieces, outbox->piece_count);
}

/* Whether trying again would only meet the same answer. */
static bool is_final(int error)
{
	return error == -EKEYREJECTED || error == -EPROTONOSUPPORT || error == -ENXIO ||
	       error == -EMSGSIZE || error == -EPROTO || error == -ERANGE || error == -EUSERS;
}

static void step(struct npuq_channel *channel)
{
	struct sender *sender = sender_of(channel);
	struct flight *oldest;
	int ret = 0;

	if (!sender->link && !npuq_loop_is_due(channel->loop, sender->retry_at))
		return;
	if (!sender->link)
		ret = connect_to_receiver(sender);
	if (!ret)
		ret = read_replies(sender);
	if (is_final(ret))
		npuq_channel_refused(channel, ret);
	else if (ret)
		lose_link(channel);
	if (ret || channel->stats.state != NPUQ_LINK_CONNECTED)
		return;
	if (npuq_link_can_send(sender->link))
		send_batch(sender);
	oldest = flight_at(sender, sender->first);
	if (in_flight(sender) && oldest->position != sender->end_position)
		npuq_channel_report_slow(channel, NULL, oldest->position, oldest->begun_at,
					 "has gone unacknowledged");
}

const struct npuq_role_ops npuq_sender_ops = {
	.size = sizeof(struct sender),
	.side = NPUQ_CONSUMERS,
	.open_queue = npuq_relay_open,
	.init = init,
	.fini = fini,
	.step = step,
	.unlink = drop_link,
	.drain_target = drain_target,
	.left_up_to = left_up_to,
	.add_stats = add_stats,
};
