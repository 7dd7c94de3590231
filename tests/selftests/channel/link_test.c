// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Handshakes, and peers that do not keep to the protocol. The bytes here are the documented ones. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <kselftest_harness.h>
#include <netinet/tcp.h>

#include "channel/channel_helpers.h"

#define MAGIC 0x7175706e
#define VERSION 2

struct hello {
	uint32_t magic, version, sender_rank, receiver_rank, tag, depth, silence_ms, flags;
	uint64_t origin, consumed;
	char name[96];
};

struct reply {
	uint32_t magic, version, kind, window, silence_ms, reserved;
	uint64_t position, value;
};

static const struct hello good_hello = { MAGIC, VERSION, .depth = 8, .silence_ms = 60000,
					 .origin = 5 };

PAIR_FIXTURE(link, new_host(MIB), new_host(MIB));

#define says(text) strstr(npuq_last_error(), text)

static const char *listen_with(pair *self, struct npuq_endpoint_opts opts)
{
	open_end(&self->to, opts, NPUQ_RECEIVER, LOOPBACK, NULL);
	return npuq_channel_url(self->to.channel);
}

static int refusal_of(pair *self, struct npuq_endpoint_opts opts, const char *url,
		      const struct npuq_channel_opts *channel)
{
	close_end(&self->from);
	send_number(self->from.group, self->from.queue, 1);
	open_end(&self->from, opts, NPUQ_SENDER, url, channel);
	return run_until_refused(&self->from, &self->to);
}

static bool carries_a_message(pair *self, enum transport transport)
{
	send_number(self->from.group, self->from.queue, 42);
	open_end(&self->from, endpoint_opts(transport), NPUQ_SENDER,
		 npuq_channel_url(self->to.channel), NULL);
	until(!channel_stats(self->from.channel).queued);
	return receive_number(self->to.queue) == 42;
}

static struct sockaddr_in loopback(unsigned int port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
}

static int dial(const char *url)
{
	struct sockaddr_in to = loopback(port_of(url));
	int fd = must(socket(AF_INET, SOCK_STREAM, 0));

	must(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)));
	must(connect(fd, (struct sockaddr *)&to, sizeof(to)));
	return fd;
}

static void say(int fd, const void *bytes, size_t size)
{
	require(send(fd, bytes, size, MSG_NOSIGNAL) == (ssize_t)size);
}

static void await_bytes(pair *self, int fd, void *to, size_t size)
{
	until(recv(fd, to, size, MSG_DONTWAIT | MSG_PEEK) == (ssize_t)size);
	require(recv(fd, to, size, 0) == (ssize_t)size);
}

static struct reply await_reply(pair *self, int fd)
{
	struct reply reply;

	await_bytes(self, fd, &reply, sizeof(reply));
	return reply;
}

static int pose_as(pair *self, uint64_t origin, uint32_t reply_kind)
{
	int fd = dial(npuq_channel_url(self->to.channel));
	struct hello hello = good_hello;

	hello.origin = origin;
	snprintf(hello.name, sizeof(hello.name), "\033[%" PRIu64, origin);
	say(fd, &hello, sizeof(hello));
	require(await_reply(self, fd).kind == reply_kind);
	return fd;
}

static int pose_as_sender(pair *self)
{
	return pose_as(self, good_hello.origin, 1);
}

/* Returns the socket, with the hello read. */
static int pose_as_receiver(pair *self)
{
	int listening = must(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0)), fd;
	struct sockaddr_in at = loopback(0);
	socklen_t size = sizeof(at);
	struct hello hello;

	must(bind(listening, (struct sockaddr *)&at, size));
	must(listen(listening, 8));
	must(getsockname(listening, (struct sockaddr *)&at, &size));
	open_end(&self->from, endpoint_opts(PLAIN), NPUQ_SENDER,
		 url_for(PLAIN, "127.0.0.1", ntohs(at.sin_port)), NULL);
	until((fd = accept(listening, NULL, NULL)) >= 0);
	await_bytes(self, fd, &hello, sizeof(hello));
	require(hello.magic == MAGIC && hello.version == VERSION && hello.origin);
	return fd;
}

TEST_F(link, a_wrong_key_is_refused_at_both_ends)
{
	const char *url = listen_with(self, endpoint_opts(TLS));

	EXPECT_EQ(-EKEYREJECTED,
		  refusal_of(self, *OPTS(npuq_endpoint_opts, .key_file = new_key_file()), url,
			     NULL));
	EXPECT_NE(NULL, says("wrong key: the two ends' keys differ"));
	EXPECT_TRUE(was_logged("turned 127.0.0.1 away: wrong key"));
	EXPECT_EQ(-EKEYREJECTED, refusal_of(self, endpoint_opts(PLAIN), url, NULL));
	EXPECT_NE(NULL, says("this end is in plaintext"));
	EXPECT_EQ(0, stats_of(self->to.queue).enqueued);
	EXPECT_EQ(2, endpoint_stats(self->to.endpoint).turned_away);
}

TEST_F(link, a_sender_with_a_key_does_not_fall_back_to_plaintext)
{
	const char *url = listen_with(self, endpoint_opts(PLAIN));

	EXPECT_EQ(-EKEYREJECTED, refusal_of(self, endpoint_opts(TLS), url, NULL));
	EXPECT_NE(NULL, says("the peer is in plaintext"));
	EXPECT_EQ(0, stats_of(self->to.queue).enqueued);
}

TEST_F(link, a_wrong_tag_or_rank_says_which)
{
	struct npuq_endpoint_opts opts = endpoint_opts(PLAIN);
	const char *url = listen_with(self, opts);

	EXPECT_EQ(-ENXIO, refusal_of(self, opts, url, OPTS(npuq_channel_opts, .tag = 7)));
	EXPECT_NE(NULL, says("wrong tag: the receiver has no channel with tag 7"));
	EXPECT_EQ(-ENXIO, refusal_of(self, opts, url, OPTS(npuq_channel_opts, .peer_rank = 3)));
	EXPECT_NE(NULL, says("the receiver has rank 0, and the sender expects 3"));
	opts.rank = 2;
	EXPECT_EQ(-ENXIO, refusal_of(self, opts, url, NULL));
	EXPECT_NE(NULL, says("the sender has rank 2, and the receiver expects 0"));
	EXPECT_EQ(0, run_both(&self->from, &self->to));
	EXPECT_EQ(-ENXIO, npuq_channel_send(self->from.channel, new_mbuf(self->from.group, 1), 0));
}

TEST_F(link, a_wrong_transport_says_so)
{
	const char *obstacle = prepare_transport(UCX_TCP), *url;

	if (obstacle)
		SKIP(return, "%s", obstacle);
	url = url_for(UCX_TCP, "127.0.0.1", port_of(listen_with(self, endpoint_opts(PLAIN))));
	EXPECT_EQ(-EPROTONOSUPPORT, refusal_of(self, endpoint_opts(PLAIN), url, NULL));
	EXPECT_NE(NULL, says("wrong transport"));
	EXPECT_TRUE(was_logged("wrong transport"));
}

TEST_F(link, a_receiver_answers_another_version_with_its_own)
{
	int fd = dial(listen_with(self, endpoint_opts(PLAIN)));
	struct reply reply;

	say(fd, (uint32_t[]){ MAGIC, 1 }, 8);
	reply = await_reply(self, fd);
	EXPECT_EQ(VERSION, reply.version);
	EXPECT_EQ(5, reply.kind);
	EXPECT_TRUE(was_logged("wrong version: the peer speaks 1, and this end 2"));
}

TEST_F(link, a_sender_refuses_another_version)
{
	say(pose_as_receiver(self), (uint32_t[]){ MAGIC, 9 }, 8);
	EXPECT_EQ(-EPROTONOSUPPORT, run_until_refused(&self->from, NULL));
	EXPECT_NE(NULL, says("wrong version: the peer speaks 9"));
}

TEST_F(link, a_sender_frees_nothing_that_it_has_not_sent)
{
	send_number(self->from.group, self->from.queue, 1);
	say(pose_as_receiver(self), &(struct reply){ MAGIC, VERSION, 1, 8, 60000, .position = 1 },
	    sizeof(struct reply));
	EXPECT_EQ(-ERANGE, run_until_refused(&self->from, NULL));
	close_end(&self->from);

	say(pose_as_receiver(self),
	    (struct reply[]){ { MAGIC, VERSION, 1, 8, 60000 },
			      { MAGIC, VERSION, 2, .position = 2 } },
	    2 * sizeof(struct reply));
	until(was_logged("acknowledged message 2 out of turn"));
	EXPECT_EQ(1, stats_of(self->from.queue).length);
}

TEST_F(link, frames_may_come_a_byte_at_a_time)
{
	static const uint8_t frames[] = {
		/* clang-format off */
		0, 0, 0, 0, 0, 0, 0, 0,
		7, 2, 0, 0, 0, 0, 0, 0,  99, 0, 0, 0, 0, 0, 0, 0,  'h', 'i',
		9, 1, 0, 0, 0, 0, 0, 0,  2, 0, 0, 0,  1, 2, 3, 4, 5, 6, 7, 8,  '!',
		/* clang-format on */
	};
	struct npuq_mbuf *message, *second;
	int fd;

	listen_with(self, endpoint_opts(PLAIN));
	fd = pose_as_sender(self);
	for (size_t i = 0; i < sizeof(frames); i++) {
		ASSERT_EQ(0, stats_of(self->to.queue).enqueued);
		say(fd, &frames[i], 1);
		until(channel_stats(self->to.channel).wire_bytes == i + 1);
	}
	must(npuq_dequeue(self->to.queue, 0, &message));
	must(npuq_mbuf_chain_get(message, 1, &second));
	EXPECT_EQ(99, npuq_flow_transaction_id(message));
	EXPECT_EQ(0, memcmp("hi", npuq_mbuf_data(message), 2));
	EXPECT_EQ('!', *(char *)npuq_mbuf_data(second));
	EXPECT_EQ(8, npuq_mbuf_head(second)->user_data[15]);
	EXPECT_EQ(1, await_reply(self, fd).position);
}

TEST_F(link, a_small_message_costs_eight_bytes_more)
{
	uint8_t frame[16];
	int fd = pose_as_receiver(self);

	send_number(self->from.group, self->from.queue, 'x');
	say(fd, &(struct reply){ MAGIC, VERSION, 1, 8, 60000 }, sizeof(struct reply));
	await_bytes(self, fd, frame, sizeof(frame));
	EXPECT_EQ(0, memcmp(frame, (uint8_t[16]){ 1, 8, [8] = 'x' }, sizeof(frame)));
}

TEST_F(link, an_absurd_size_is_refused_and_holds_up_nobody)
{
	int fd;

	listen_with(self, endpoint_opts(PLAIN));
	fd = pose_as_sender(self);
	say(fd, &(uint64_t){ ~0ULL << 8 | 1 }, 8);
	EXPECT_EQ(9, await_reply(self, fd).kind);
	EXPECT_TRUE(carries_a_message(self, PLAIN));
	EXPECT_TRUE(is_empty(self->to.group));
}

TEST_F(link, a_bad_frame_or_an_endless_chain_cuts_the_link_and_leaks_nothing)
{
	uint64_t chain[129];

	for (size_t i = 0; i < 129; i++)
		chain[i] = 3;
	listen_with(self, endpoint_opts(PLAIN));
	say(pose_as_sender(self), (uint64_t[]){ 3, 0x81 }, 16);
	until(was_logged("a frame with the flags 0x81"));
	say(pose_as_sender(self), chain, sizeof(chain));
	until(was_logged("a chain has at most 128"));
	EXPECT_TRUE(is_empty(self->to.group));
	EXPECT_TRUE(carries_a_message(self, PLAIN));
}

TEST_F(link, stalled_handshakes_hold_up_nobody)
{
	struct npuq_endpoint_opts opts = endpoint_opts(TLS);

	opts.silence_ns = 3600000 * MS;
	listen_with(self, opts);
	for (int i = 0; i < 140; i++) {
		say(dial(npuq_channel_url(self->to.channel)), "\x16\x03", i % 3);
		must(run_both(&self->to, NULL));
	}
	EXPECT_TRUE(carries_a_message(self, TLS));
	EXPECT_EQ(140 + 1 - 128, endpoint_stats(self->to.endpoint).turned_away);
}

TEST_F(link, a_stalled_or_absurd_ucx_greeting_holds_up_nobody)
{
	const char *obstacle = prepare_transport(UCX_TCP), *url;

	if (obstacle)
		SKIP(return, "%s", obstacle);
	open_end(&self->to, endpoint_opts(UCX_TCP), NPUQ_RECEIVER, "ucx://127.0.0.1:0", NULL);
	url = npuq_channel_url(self->to.channel);
	say(dial(url), "nucx\2\0\0\0", 8);
	say(dial(url), "nucx\2\0\0\0\0\0\0\0\0\0\0\1", 16);
	until(was_logged("UCX address has an impossible size"));
	EXPECT_TRUE(carries_a_message(self, UCX_TCP));
}

TEST_F(link, a_stalled_handshake_is_cut)
{
	struct npuq_endpoint_opts opts = endpoint_opts(PLAIN);
	char byte;
	int fd;

	opts.silence_ns = 30 * MS;
	fd = dial(listen_with(self, opts));
	say(fd, &good_hello, 20);
	until(!recv(fd, &byte, 1, MSG_DONTWAIT));
	EXPECT_TRUE(was_logged("the handshake did not end within 0.03 s"));
}

TEST_F(link, a_skip_moves_the_position_but_not_within_a_message)
{
	int fd;

	listen_with(self, endpoint_opts(PLAIN));
	fd = pose_as_sender(self);
	say(fd, (uint64_t[]){ 7 << 8 | 16, 1 }, 16);
	EXPECT_EQ(8, await_reply(self, fd).position);
	EXPECT_EQ(7, RECEIVER.dropped);
	say(fd, (uint64_t[]){ 3, 1 << 8 | 16 }, 16);
	until(was_logged("sender \\x1b[5: it sent a frame with the flags 0x10"));
	EXPECT_EQ(1, stats_of(self->to.queue).enqueued);
}

TEST_F(link, a_sender_beyond_the_limit_is_refused)
{
	struct npuq_endpoint_opts opts = endpoint_opts(PLAIN);
	const char *url;
	int fd = -1;

	opts.silence_ns = 3600000 * MS;
	url = listen_with(self, opts);
	for (uint64_t origin = 1; origin <= NPUQ_MAX_SENDERS; origin++)
		fd = pose_as(self, origin, 1);
	EXPECT_EQ(-EUSERS, refusal_of(self, opts, url, NULL));
	EXPECT_NE(NULL, says("the receiver is linked to its limit of 256 senders"));
	EXPECT_EQ(1, SENDER.queued);
	/* One that has only just gone keeps its place, and a known one may always link again. */
	close(fd);
	until(RECEIVER.senders == NPUQ_MAX_SENDERS - 1);
	pose_as(self, 1000, 3);
	pose_as(self, NPUQ_MAX_SENDERS, 1);
	pose_as(self, 1, 1);
	EXPECT_EQ(NPUQ_MAX_SENDERS, RECEIVER.senders);
}

TEST_F(link, the_sender_that_has_been_gone_longest_is_forgotten_and_learns_of_it)
{
	struct npuq_endpoint_opts opts = endpoint_opts(PLAIN);
	const char *url = textf("%s", listen_with(self, opts));

	ASSERT_TRUE(carries_a_message(self, PLAIN));
	send_number(self->from.group, self->from.queue, 43);
	until(RECEIVER.position == 2);
	close_end(&self->from);
	until(!RECEIVER.senders);
	for (uint64_t origin = 1; origin < NPUQ_MAX_SENDERS; origin++)
		close(pose_as(self, origin, 1));
	EXPECT_FALSE(sender_status(self->to.group, "\\x1b[1").linked);
	close_end(&self->to);
	opts.silence_ns = 500 * MS;
	open_end(&self->to, opts, NPUQ_RECEIVER, url, NULL);
	sleep_ns(500 * MS);
	record_log();
	pose_as(self, 1000, 1);
	EXPECT_TRUE(was_logged(textf("/%s/q, to make room", self->from.name)));

	open_end(&self->from, opts, NPUQ_SENDER, url, NULL);
	until(SENDER.peer_changes);
	EXPECT_TRUE(was_logged("forgets sender \\x1b[1,"));
	EXPECT_TRUE(was_logged("or has forgotten this sender"));
	EXPECT_EQ(2, SENDER.maybe_repeated.first);
	EXPECT_EQ(2, SENDER.maybe_repeated.last);
}

TEST_F(link, a_sender_does_not_link_to_itself)
{
	FILE *range =
		enter_own_network() ? fopen("/proc/sys/net/ipv4/ip_local_port_range", "we") : NULL;

	if (!range)
		SKIP(return, "the range of local ports cannot be set");
	ASSERT_TRUE(fputs("40000 40000", range) >= 0 && !fclose(range));
	open_end(&self->from, endpoint_opts(PLAIN), NPUQ_SENDER, "tcp://127.0.0.1:40000", NULL);
	until(channel_stats(self->from.channel).link_failures);
	EXPECT_TRUE(was_logged("Connection refused"));
}

TEST_F(link, heartbeats_keep_an_idle_link_at_the_stricter_ends_pace)
{
	struct npuq_endpoint_opts opts = endpoint_opts(PLAIN);
	int64_t end;

	opts.silence_ns = 600 * MS;
	listen_with(self, opts);
	ASSERT_TRUE(carries_a_message(self, PLAIN));
	for (end = now_ns() + 1000 * MS; now_ns() < end; sleep_ns(5 * MS))
		must(run_both(&self->from, &self->to));
	EXPECT_FALSE(was_logged("the link is lost"));
}

TEST_HARNESS_MAIN
