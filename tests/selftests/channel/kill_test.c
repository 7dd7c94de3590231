// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* The command, as users run it, and as it is killed. */
#include <inttypes.h>
#include <jansson.h>
#include <kselftest_harness.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>

#include "channel/channel_helpers.h"

FIXTURE(command)
{
	struct host from, to;
	const char *url, *sender_log, *receiver_log;
	struct child sender, receiver;
};

FOR_EACH_TRANSPORT(command);

FIXTURE_SETUP(command)
{
	const char *text;

	prepare_transport_or_skip(variant->transport);
	self->from = new_host(8 * MIB, .depth = 32);
	self->to = new_host(8 * MIB, .depth = 24);
	self->sender_log = scratch_path("sender");
	self->receiver_log = scratch_path("receiver");
	self->receiver = start_channel(&self->to, NPUQ_RECEIVER, variant->transport,
				       url_for(variant->transport, "127.0.0.1", 0),
				       self->receiver_log, NULL);
	wait_until(strchr(text = text_of_file(self->receiver_log), '\n'));
	self->url = url_for(variant->transport, "127.0.0.1", port_of(text));
}

FIXTURE_TEARDOWN(command)
{
	if (!__test_passed(_metadata) && self->url)
		fprintf(stderr, "%s%s", text_of_file(self->sender_log),
			text_of_file(self->receiver_log));
	end_test();
}

static int terminate(struct child child)
{
	kill(child.pid, SIGTERM);
	return wait_child(child);
}

TEST_F(command, carries_files_from_send_to_recv)
{
	const char *in = scratch_path("in"), *out = scratch_path("out");
	json_t *report;

	must(npuq_file_save(in, 0, "hello", 5));
	EXPECT_EQ(0, run_npuq("send", "-g", self->from.name, "q", in, in).status);
	self->sender = start_channel(&self->from, NPUQ_SENDER, variant->transport, self->url,
				     self->sender_log, (const char *[]){ "--json", NULL });
	EXPECT_EQ(0, run_npuq("recv", "-g", self->to.name, "q", "--count=2", "--timeout=20s",
			      "--out", out)
			     .status);
	EXPECT_STREQ("hello", text_of_file(textf("%s/000000000002.bin", out)));
	EXPECT_EQ(0, terminate(self->sender));
	EXPECT_EQ(0, terminate(self->receiver));
	EXPECT_HAS(text_of_file(self->receiver_log), "2 messages delivered, 0 in the queue");
	report = json_loads(strchr(text_of_file(self->sender_log), '{'), JSON_DISABLE_EOF_CHECK,
			    NULL);
	EXPECT_EQ(2, json_integer_value(json_object_get(report, "completed")));
	EXPECT_EQ(10, json_integer_value(json_object_get(report, "bytes")));
	json_decref(report);
}

TEST_F(command, a_refused_sender_fails_and_says_why)
{
	self->sender = start_channel(&self->from, NPUQ_SENDER, variant->transport, self->url,
				     self->sender_log, (const char *[]){ "--tag=3", NULL });
	EXPECT_EQ(1, wait_child(self->sender));
	EXPECT_HAS(text_of_file(self->sender_log), "wrong tag");
	EXPECT_NE(NULL, strstr(text_of_file(self->sender_log), ": refused; 0 messages delivered"));
	EXPECT_EQ(0, terminate(self->receiver));
}

/* Returns the queue of the next group of that name. Deletes the files instead, where it can. */
static struct npuq_queue *replace_group(struct host *host, bool by_deletion)
{
	struct npuq_group *next;

	if (by_deletion && !uses_module(host->group) && getenv("NPUQ_DIR"))
		delete_group_files(host->name, "");
	else
		must(npuq_group_remove(host->name));
	must(npuq_group_open(host->name, OPTS(npuq_group_opts, .size = MIB), &next));
	setenv("NPUQ_GROUP", host->name, 1);
	host->group = join_group();
	npuq_group_close(next);
	return open_queue(host->group, "q");
}

TEST_F(command, both_ends_follow_their_groups_and_lose_nothing)
{
	struct npuq_queue *in = self->from.queue, *out = self->to.queue;

	self->sender = start_channel(&self->from, NPUQ_SENDER, variant->transport, self->url,
				     self->sender_log, NULL);
	for (uint64_t round = 0; round < 5; round++) {
		if (round % 2)
			out = replace_group(&self->to, round > 2);
		else if (round)
			in = replace_group(&self->from, round > 2);
		send_number(self->from.group, in, round);
		EXPECT_EQ(round, receive_number(out));
		wait_until(!stats_of(in).length);
	}
	EXPECT_EQ(0, terminate(self->sender));
	EXPECT_EQ(0, terminate(self->receiver));
}

TEST_F(command, a_sender_passes_on_what_its_removed_group_has)
{
	self->sender = start_channel(&self->from, NPUQ_SENDER, variant->transport, self->url,
				     self->sender_log, (const char *[]){ "--drain=20s", NULL });
	for (uint64_t number = 0; number < 40; number++)
		send_number(self->from.group, self->from.queue, number);
	replace_group(&self->from, false);
	for (uint64_t number = 0; number < 40; number++)
		EXPECT_EQ(number, receive_number(self->to.queue));
}

/* For this process and its later children only. */
static bool set_hosts_file(const char *text)
{
	const char *path = scratch_path(textf("hosts%" PRId64, now_ns()));

	must(npuq_file_save(path, 0, text, strlen(text)));
	return !mount(path, "/etc/hosts", NULL, MS_BIND, NULL);
}

TEST_F(command, a_sender_follows_a_name_to_its_new_address)
{
	if (variant->transport != PLAIN || unshare(CLONE_NEWNS) ||
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    !set_hosts_file("127.0.0.2 receiver\n"))
		SKIP(return, "needs plain TCP, and a hosts file of its own");
	self->sender = start_channel(&self->from, NPUQ_SENDER, PLAIN,
				     url_for(PLAIN, "receiver", port_of(self->url)),
				     self->sender_log, NULL);
	wait_until(strstr(text_of_file(self->sender_log), "still trying to link"));
	ASSERT_TRUE(set_hosts_file("127.0.0.1 receiver\n"));
	send_number(self->from.group, self->from.queue, 7);
	EXPECT_EQ(7, receive_number(self->to.queue));
}

TEST_F_TIMEOUT(command, kills_at_random_lose_and_repeat_nothing, 120)
{
	volatile uint64_t *received = shared_memory(sizeof(*received));
	struct child producer = start_producer(&self->from, UINT64_MAX, 0);
	struct child consumer = start_consumer(&self->to, UINT64_MAX, received);
	int kills = getenv("NPUQ_GUEST") ? 4 : 24;
	uint64_t seed = 6;

	self->sender = start_channel(&self->from, NPUQ_SENDER, variant->transport, self->url,
				     self->sender_log, NULL);
	for (int i = 0; i < kills; i++) {
		bool sender = i < 2 ? i == 0 : next_random(&seed) % 2 == 0;
		struct child *victim = sender ? &self->sender : &self->receiver;
		uint64_t goal = *received + 40 + next_random(&seed) % 100;

		wait_until(*received >= goal);
		kill_child(*victim);
		*victim = start_channel(sender ? &self->from : &self->to,
					sender ? NPUQ_SENDER : NPUQ_RECEIVER, variant->transport,
					self->url, sender ? self->sender_log : self->receiver_log,
					NULL);
	}
	kill_child(producer);
	wait_until(*received == stats_of(self->from.queue).enqueued);
	wait_until(!stats_of(self->from.queue).length);
	EXPECT_EQ(*received, stats_of(self->to.queue).enqueued);
	EXPECT_EQ(NULL, strstr(text_of_file(self->sender_log), "in doubt"));
	EXPECT_EQ(NULL, strstr(text_of_file(self->receiver_log), "in doubt"));
	kill_child(consumer);
	kill_child(self->sender);
	kill_child(self->receiver);
	EXPECT_TRUE(is_empty(self->from.group));
	EXPECT_TRUE(is_empty(self->to.group));
}

#define CAMERAS 3
/* The last camera's queue drops. */
#define LOSSY (CAMERAS - 1)

static struct child start_camera(const struct host *host, enum transport transport, const char *url,
				 const char *log, uint64_t camera)
{
	return start_channel(host, NPUQ_SENDER, transport, url, log,
			     (const char *[]){ textf("--name=camera%" PRIu64, camera), NULL });
}

struct tally {
	uint64_t made[CAMERAS], last[CAMERAS], received[CAMERAS], total;
};

static void feed(struct host *cameras, struct tally *tally)
{
	for (uint32_t camera = 0; camera < CAMERAS; camera++) {
		struct npuq_mbuf *message;

		if (camera != LOSSY && stats_of(cameras[camera].queue).full)
			continue;
		message = varied_message(cameras[camera].group, ++tally->made[camera]);
		npuq_mbuf_head(message)->data_label = camera;
		must(npuq_enqueue(cameras[camera].queue, message, PATIENCE));
	}
}

/* Returns whether the stream has ended. */
static bool take(struct npuq_queue *queue, struct tally *tally)
{
	struct npuq_mbuf *message;

	while (!npuq_dequeue(queue, 0, &message)) {
		uint64_t number = npuq_flow_transaction_id(message);
		uint32_t camera = npuq_mbuf_head(message)->data_label;

		if (is_end_of_stream(message)) {
			npuq_mbuf_free(message);
			return true;
		}
		require(camera == LOSSY ? number > tally->last[camera] :
					  number == tally->last[camera] + 1);
		check_varied_message(message, number);
		tally->last[camera] = number;
		tally->received[camera]++;
		tally->total++;
	}
	return false;
}

TEST_F_TIMEOUT(command, many_senders_and_their_receiver_are_killed_at_random, 120)
{
	int kills = getenv("NPUQ_GUEST") ? 4 : 16;
	struct npuq_sender_status lossy;
	struct child senders[CAMERAS];
	struct host cameras[CAMERAS];
	struct tally tally = {};
	uint64_t seed = 3;

	for (int i = 0; i < CAMERAS; i++) {
		cameras[i] = new_host(8 * MIB, .depth = i == LOSSY ? 2 : 16,
				      .policy = i == LOSSY ? NPUQ_QUEUE_OVERWRITE : 0);
		senders[i] = start_camera(&cameras[i], variant->transport, self->url,
					  self->sender_log, i);
	}
	wait_until(sender_status(self->to.group, "camera0").linked &&
		   sender_status(self->to.group, "camera1").linked &&
		   sender_status(self->to.group, "camera2").linked);
	for (int i = 0; i < kills; i++) {
		uint64_t goal = tally.total + 20 + next_random(&seed) % 60;
		int victim = i <= CAMERAS ? i : (int)(next_random(&seed) % (CAMERAS + 1));

		wait_until((require(!take(self->to.queue, &tally)), feed(cameras, &tally),
			    tally.total >= goal));
		kill_child(victim < CAMERAS ? senders[victim] : self->receiver);
		if (victim < CAMERAS)
			senders[victim] = start_camera(&cameras[victim], variant->transport,
						       self->url, self->sender_log, victim);
		else
			self->receiver = start_channel(&self->to, NPUQ_RECEIVER, variant->transport,
						       self->url, self->receiver_log, NULL);
	}
	for (int i = 0; i < CAMERAS; i++) {
		wait_until((require(!take(self->to.queue, &tally)),
			    !stats_of(cameras[i].queue).length));
		must(npuq_enqueue(cameras[i].queue, end_of_stream(cameras[i].group), 0));
	}
	wait_until(take(self->to.queue, &tally));
	for (int i = 0; i < CAMERAS; i++) {
		EXPECT_EQ(tally.made[i], tally.last[i]);
		wait_until(!stats_of(cameras[i].queue).length);
		kill_child(senders[i]);
		EXPECT_TRUE(is_empty(cameras[i].group));
	}
	lossy = sender_status(self->to.group, "camera2");
	EXPECT_EQ(tally.made[LOSSY], tally.received[LOSSY] + lossy.dropped);
	EXPECT_EQ(tally.total + 1, stats_of(self->to.queue).enqueued);
	EXPECT_EQ(NULL, strstr(text_of_file(self->sender_log), "in doubt"));
	EXPECT_EQ(NULL, strstr(text_of_file(self->receiver_log), "in doubt"));
}

TEST_HARNESS_MAIN
