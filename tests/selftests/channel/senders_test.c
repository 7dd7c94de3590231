// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Many senders and one receiver. One thread runs them all, so a sender stalls by not being run. */
#include <kselftest_harness.h>

#include "channel/channel_helpers.h"

#define CAMERAS 6
#define NO_CAMERA CAMERAS

FIXTURE(senders)
{
	struct host cameras[CAMERAS], to;
	bool stalled[CAMERAS];
	struct npuq_endpoint_opts opts;
	const char *url;
};

FOR_EACH_TRANSPORT(senders);

FIXTURE_SETUP(senders)
{
	prepare_transport_or_skip(variant->transport);
	record_log();
	self->opts = endpoint_opts(variant->transport);
	self->opts.silence_ns = 3600000 * MS;
	self->url = url_for(variant->transport, "127.0.0.1", 0);
}

FIXTURE_TEARDOWN(senders)
{
	for (int i = 0; i < CAMERAS; i++)
		close_end(&self->cameras[i]);
	close_end(&self->to);
	end_test();
}

typedef FIXTURE_DATA(senders) site;

static bool run_all(site *self)
{
	for (int i = 0; i < CAMERAS; i++)
		if (!self->stalled[i])
			must(run_both(&self->cameras[i], NULL));
	return true;
}

#define all_until(condition) run_until(&self->to, NULL, run_all(self) && (condition))

static const char *name_of(int camera)
{
	return textf("camera%d", camera);
}

static void listen_for(site *self, uint32_t senders)
{
	open_end(&self->to, self->opts, NPUQ_RECEIVER, self->url,
		 OPTS(npuq_channel_opts, .senders = senders));
	self->url = textf("%s", npuq_channel_url(self->to.channel));
}

static void start(site *self, int camera, uint64_t size)
{
	struct host *host = &self->cameras[camera];

	if (!host->group)
		*host = new_host(size);
	open_end(host, self->opts, NPUQ_SENDER, self->url,
		 OPTS(npuq_channel_opts, .name = name_of(camera)));
}

static void link_cameras(site *self, int count, uint64_t size)
{
	for (int i = 0; i < count; i++) {
		start(self, i, size);
		all_until(channel_stats(self->cameras[i].channel).window);
	}
}

static void put(site *self, int camera, struct npuq_mbuf *message)
{
	npuq_mbuf_head(message)->data_label = camera;
	must(npuq_enqueue(self->cameras[camera].queue, message, 0));
}

static void shoot(site *self, int camera, size_t size)
{
	put(self, camera, patterned_mbuf(self->cameras[camera].group, size, camera));
}

static void end(site *self, int camera)
{
	put(self, camera, end_of_stream(self->cameras[camera].group));
}

static void flush(site *self, int camera)
{
	all_until(!stats_of(self->cameras[camera].queue).length);
}

/* Lets the receiver do all that it can, as it would beside a slow consumer. */
static void settle(site *self)
{
	for (int quiet = 0; quiet < 50 && run_all(self); quiet++)
		if (!npuq_endpoint_run(self->to.endpoint, 0))
			quiet = 0;
}

static struct npuq_mbuf *next(site *self)
{
	struct npuq_mbuf *message;

	all_until(!npuq_dequeue(self->to.queue, 0, &message));
	return message;
}

/* Whose the next frame is, or NO_CAMERA for the end of the stream. */
static uint32_t next_camera(site *self)
{
	struct npuq_mbuf *frame = next(self);
	uint32_t camera = npuq_mbuf_head(frame)->data_label;

	require(has_pattern(npuq_mbuf_data(frame), npuq_mbuf_length(frame), camera));
	if (is_end_of_stream(frame))
		camera = NO_CAMERA;
	npuq_mbuf_free(frame);
	return camera;
}

TEST_F(senders, each_arrives_once_and_in_order_as_they_come_and_go)
{
	uint64_t made[4] = {}, received[4] = {}, seed = 1;

	self->to = new_host(4 * MIB, .depth = 8);
	listen_for(self, 0);
	for (int i = 0; i < 4; i++)
		start(self, i, 16 * MIB);
	for (int total = 0; total < 4 * 60; total++) {
		struct npuq_mbuf *message;
		uint32_t camera;

		for (int i = 0; i < 4; i++)
			while (made[i] < 60 && made[i] < received[i] + 12)
				put(self, i, varied_message(self->cameras[i].group, ++made[i]));
		if (total % 40 == 39) {
			camera = next_random(&seed) % 4;
			close_end(&self->cameras[camera]);
			start(self, camera, 0);
		}
		if (total % 100 == 99) {
			close_end(&self->to);
			listen_for(self, 0);
		}
		message = next(self);
		camera = npuq_mbuf_head(message)->data_label;
		check_varied_message(message, ++received[camera]);
	}
	for (int i = 0; i < 4; i++) {
		flush(self, i);
		EXPECT_EQ(60, sender_status(self->to.group, name_of(i)).enqueued);
		EXPECT_STREQ("127.0.0.1", sender_status(self->to.group, name_of(i)).address);
	}
	EXPECT_TRUE(is_empty(self->to.group));
	EXPECT_FALSE(was_logged("in doubt"));
}

TEST_F(senders, take_turns_at_a_full_queue_whatever_their_sizes)
{
	static const size_t sizes[] = { 8, 8, 300 * KIB };
	unsigned int counts[3] = {};

	self->to = new_host(16 * MIB, .depth = 2);
	listen_for(self, 0);
	link_cameras(self, 3, 64 * MIB);
	for (int i = 0; i < 3; i++)
		for (int number = 0; number < (i == 2 ? 30 : 100); number++)
			shoot(self, i, sizes[i]);
	for (int total = 0; total < 60; total++) {
		all_until(stats_of(self->to.queue).full);
		settle(self);
		counts[next_camera(self)]++;
	}
	for (int i = 0; i < 3; i++)
		EXPECT_GE(counts[i], 10);
}

TEST_F(senders, small_messages_do_not_keep_memory_from_a_large_one)
{
	int before = 0;

	self->to = new_host(MIB, .depth = 1000);
	listen_for(self, 0);
	link_cameras(self, 2, 64 * MIB);
	for (int i = 0; i < 100; i++)
		shoot(self, 0, 100 * KIB);
	all_until(RECEIVER.waits_for_memory);
	shoot(self, 1, 800 * KIB);
	for (settle(self); next_camera(self) == 0; settle(self))
		before++;
	EXPECT_LT(before, 20);
}

/* Lets @camera send only the start of its frame. */
static void stall_within(site *self, int camera, size_t size)
{
	uint64_t started = RECEIVER.started;

	shoot(self, camera, size);
	run_until(&self->cameras[camera], &self->to, RECEIVER.started > started);
	self->stalled[camera] = true;
}

TEST_F_TIMEOUT(senders, stalled_4k_frames_leave_the_group_to_the_others, 200)
{
	const size_t frame = (size_t)3840 * 2160 * 3;
	unsigned int seen = 0;

	if (variant->transport == UCX_SHM || getenv("NPUQ_GUEST"))
		SKIP(return, "over shared memory nothing stalls halfway, and a guest is too small");
	self->to = new_host(0);
	listen_for(self, 0);
	link_cameras(self, CAMERAS, 32 * MIB);
	for (int i = 1; i < CAMERAS; i++)
		stall_within(self, i, frame);
	EXPECT_LE(status_of(self->to.group).bytes_in_use, 64 * MIB);
	shoot(self, 0, frame);
	EXPECT_EQ(0, next_camera(self));
	/* UCX cannot be made to let go in the middle of one of its transfers. */
	all_until(variant->transport == UCX_TCP || !status_of(self->to.group).mbufs_in_use);

	memset(self->stalled, 0, sizeof(self->stalled));
	for (int i = 1; i < CAMERAS; i++)
		seen |= 1U << next_camera(self);
	EXPECT_EQ((1U << CAMERAS) - 2, seen);
	EXPECT_EQ(0, RECEIVER.link_failures);
	EXPECT_TRUE(is_empty(self->to.group));
}

TEST_F(senders, a_stalled_frame_that_fills_the_group_gives_way)
{
	if (variant->transport == UCX_SHM)
		SKIP(return, "over shared memory nothing stalls halfway");
	self->to = new_host(24 * MIB);
	listen_for(self, 0);
	link_cameras(self, 1, 32 * MIB);
	stall_within(self, 0, 22 * MIB);
	start(self, 1, 32 * MIB);
	shoot(self, 1, 6 * MIB);
	EXPECT_EQ(1, next_camera(self));
	self->stalled[0] = false;
	EXPECT_EQ(0, next_camera(self));
	flush(self, 0);
	EXPECT_TRUE(is_empty(self->to.group));
}

TEST_F(senders, a_refused_one_holds_up_no_other)
{
	self->to = new_host(MIB);
	listen_for(self, 0);
	link_cameras(self, 2, 16 * MIB);
	shoot(self, 0, 2 * MIB);
	EXPECT_EQ(-EMSGSIZE, run_until_refused(&self->cameras[0], &self->to));
	shoot(self, 1, 8);
	EXPECT_EQ(1, next_camera(self));
}

TEST_F(senders, only_the_last_end_of_stream_ends_the_queues)
{
	struct npuq_mbuf *last_frame;

	self->to = new_host(MIB);
	listen_for(self, 0);
	link_cameras(self, 3, MIB);
	end(self, 0);
	last_frame = patterned_mbuf(self->cameras[1].group, 8, 1);
	npuq_mbuf_head(last_frame)->flow_flags = NPUQ_FLOW_EOS;
	put(self, 1, last_frame);
	flush(self, 0);
	EXPECT_EQ(1, next_camera(self));
	EXPECT_TRUE(sender_status(self->to.group, "camera0").ended);
	EXPECT_FALSE(sender_status(self->to.group, "camera2").ended);

	/* A camera that starts again is waited for again. */
	shoot(self, 0, 8);
	EXPECT_EQ(0, next_camera(self));
	end(self, 2);
	flush(self, 2);
	EXPECT_EQ(0, stats_of(self->to.queue).length);
	end(self, 0);
	EXPECT_EQ(NO_CAMERA, next_camera(self));
	EXPECT_EQ(3, stats_of(self->to.queue).enqueued);
}

TEST_F(senders, an_end_waits_for_a_sender_that_has_just_lost_its_link)
{
	self->to = new_host(MIB);
	listen_for(self, 0);
	link_cameras(self, 2, MIB);
	close_end(&self->cameras[1]);
	all_until(RECEIVER.senders == 1);
	end(self, 0);
	all_until(RECEIVER.in_flight);
	shoot(self, 1, 8);
	start(self, 1, 0);
	EXPECT_EQ(1, next_camera(self));
	flush(self, 0);
	EXPECT_EQ(0, stats_of(self->to.queue).length);
}

TEST_F(senders, an_end_outlasts_its_sender_and_one_that_stays_away)
{
	self->to = new_host(MIB);
	listen_for(self, 0);
	link_cameras(self, 2, MIB);
	close_end(&self->cameras[1]);
	close_end(&self->to);
	self->opts.silence_ns = (getenv("NPUQ_GUEST") ? 5000 : 700) * MS;
	listen_for(self, 0);
	end(self, 0);
	all_until(RECEIVER.started);
	close_end(&self->cameras[0]);
	EXPECT_EQ(NO_CAMERA, next_camera(self));
}

TEST_F(senders, a_given_number_of_them_must_end_each_stream)
{
	self->to = new_host(MIB);
	listen_for(self, 2);
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < 2; i++) {
			start(self, i, MIB);
			shoot(self, i, 8);
			end(self, i);
			EXPECT_EQ(i, next_camera(self));
			flush(self, i);
			EXPECT_EQ(i, stats_of(self->to.queue).length);
			close_end(&self->cameras[i]);
		}
		EXPECT_EQ(NO_CAMERA, next_camera(self));
	}
}

TEST_F(senders, two_may_have_one_name)
{
	self->to = new_host(MIB);
	listen_for(self, 0);
	link_cameras(self, 1, MIB);
	self->cameras[1] = new_host(MIB);
	open_end(&self->cameras[1], self->opts, NPUQ_SENDER, self->url,
		 OPTS(npuq_channel_opts, .name = "camera0"));
	for (uint32_t i = 0; i < 4; i++) {
		shoot(self, i % 2, 8);
		EXPECT_EQ(i % 2, next_camera(self));
	}
	EXPECT_EQ(2, RECEIVER.links);
	EXPECT_FALSE(was_logged("in doubt"));
}

TEST_F(senders, two_of_one_name_that_end_in_turn_both_count)
{
	self->to = new_host(MIB);
	listen_for(self, 2);
	for (int i = 0; i < 2; i++) {
		self->cameras[i] = new_host(MIB);
		open_end(&self->cameras[i], self->opts, NPUQ_SENDER, self->url,
			 OPTS(npuq_channel_opts, .name = "camera"));
		end(self, i);
		flush(self, i);
		close_end(&self->cameras[i]);
		all_until(!RECEIVER.senders);
		ASSERT_EQ(i, stats_of(self->to.queue).length);
	}
	EXPECT_EQ(NO_CAMERA, next_camera(self));
}

TEST_HARNESS_MAIN
