// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded
/*
 * An end runs one instruction at a time, and is killed after each write that its successor could
 * see. One sender's queue keeps everything, and the other's drops.
 */
#include <kselftest_harness.h>

#include "channel/channel_helpers.h"
#include "channel/notes.h"
#include "core/step_helpers.h"
#include "queue/queue.h"
#include "route/fingerprint.h"

enum end {
	KEEPING,
	DROPPING,
	RECEIVING,
	ENDS
};

#define SENT 2
#define KEPT 1
/* Large enough for a sender to take a reference to it, and slow to copy in steps. */
#define LARGE 5000
/* Once the time for trying every write is up. */
#define HURRIED_STRIDE 13
/* The other ends work this seldom, since the stepped one takes so long to give them work. */
#define STEPS_PER_TURN 300

FIXTURE(steps)
{
	struct host hosts[ENDS];
	const char *url;
};

FIXTURE_VARIANT(steps)
{
	enum end victim;
};

FIXTURE_VARIANT_ADD(steps, keeping_sender){ KEEPING };
FIXTURE_VARIANT_ADD(steps, dropping_sender){ DROPPING };
FIXTURE_VARIANT_ADD(steps, receiver){ RECEIVING };

typedef FIXTURE_DATA(steps) scene;

static void open_own_end(scene *self, enum end end)
{
	struct npuq_endpoint_opts opts = endpoint_opts(PLAIN);

	opts.silence_ns = opts.slow_ns = 3600000 * MS;
	open_end(&self->hosts[end], opts, end == RECEIVING ? NPUQ_RECEIVER : NPUQ_SENDER, self->url,
		 OPTS(npuq_channel_opts, .name = end == DROPPING ? "dropping" : NULL,
		      .senders = 2));
}

FIXTURE_SETUP(steps)
{
	enter_own_network();
	record_log();
	self->hosts[KEEPING] = new_host(MIB);
	self->hosts[DROPPING] = new_host(MIB, .depth = KEPT, .policy = NPUQ_QUEUE_OVERWRITE);
	self->hosts[RECEIVING] = new_host(MIB);
	self->url = LOOPBACK;
	open_own_end(self, RECEIVING);
	self->url = textf("%s", npuq_channel_url(self->hosts[RECEIVING].channel));
	close_end(&self->hosts[RECEIVING]);
}

FIXTURE_TEARDOWN(steps)
{
	for (enum end end = 0; end < ENDS; end++)
		close_end(&self->hosts[end]);
	end_test();
}

static bool run_senders(scene *self)
{
	return !must(run_both(&self->hosts[KEEPING], &self->hosts[DROPPING]));
}

#define all_until(condition) \
	run_until(&self->hosts[RECEIVING], NULL, run_senders(self) && (condition))

static uint64_t fingerprint(struct npuq_queue *queue)
{
	struct npuq_shm_queue *shared = queue->ring.queue;
	struct npuq_shm *shm = queue->ring.shm;
	uint64_t sum = route_fingerprint((struct npuq_queue *[]){ queue, NULL }) + shared->cursor;

	sum = mix_words(sum, shared->sides, sizeof(shared->sides));
	sum = mix_words(sum, shared->marks, sizeof(shared->marks));
	if (!shared->annex)
		return sum;
	return mix_words(sum, npuq_shm_at(shm, npuq_shm_block(shm, shared->annex)->offset, 0),
			 offsetof(struct npuq_roster, entries[2]));
}

static bool is_linked(struct host *host, enum end end)
{
	return !host->channel || (end == RECEIVING ? channel_stats(host->channel).senders == 2 :
						     channel_stats(host->channel).window > 0);
}

static _Noreturn void be_victim(scene *self, enum end end, struct child parent)
{
	uint64_t messages[] = { SENT + 1, KEPT + 1, SENT + KEPT + 2 };
	struct host *host = &self->hosts[end];

	must(npuq_group_open(host->name, NULL, &host->group));
	open_own_end(self, end);
	run_until(host, NULL, is_linked(host, end));
	tell(parent, 0);
	hear(parent);
	begin_steps();
	while (channel_stats(host->channel).completed < messages[end])
		npuq_endpoint_run(host->endpoint, 0);
	end_steps();
}

static void queue_streams(scene *self, enum end victim)
{
	for (enum end end = KEEPING; end <= DROPPING; end++) {
		struct host *host = &self->hosts[end];

		for (uint64_t number = 1; number <= SENT; number++) {
			struct npuq_mbuf *message =
				new_mbuf(host->group, victim == DROPPING ? LARGE : 8);

			*(uint64_t *)npuq_mbuf_data(message) = end * 100ULL + number;
			must(npuq_enqueue(host->queue, message, 0));
		}
		must(npuq_enqueue(host->queue, end_of_stream(host->group), 0));
	}
}

/* Returns whether it had that many @changes to make. */
static bool kill_after(scene *self, enum end victim, unsigned int changes)
{
	struct npuq_queue *queue = self->hosts[victim].queue;
	struct child child = fork_child();
	uint64_t before;

	if (!child.pid)
		be_victim(self, victim, child);
	for (enum end end = ENDS; end--;)
		if (end != victim)
			open_own_end(self, end);
	all_until(polls_readable(child.socket, 0) && is_linked(&self->hosts[KEEPING], KEEPING) &&
		  is_linked(&self->hosts[DROPPING], DROPPING));
	hear(child);
	queue_streams(self, victim);
	tell(child, 0);
	stop_signal(child);
	before = fingerprint(queue);
	for (unsigned int steps = 0; changes && step(child); steps++) {
		uint64_t now = fingerprint(queue);

		changes -= now != before;
		before = now;
		if (steps % STEPS_PER_TURN == 0 && run_senders(self))
			must(run_both(&self->hosts[RECEIVING], NULL));
	}
	kill_child(child);
	return !changes;
}

static void check_streams(scene *self)
{
	uint64_t expected[] = { 1, DROPPING * 100 + SENT - KEPT + 1 };
	struct host *to = &self->hosts[RECEIVING];
	struct npuq_mbuf *message;

	all_until(!stats_of(self->hosts[KEEPING].queue).length &&
		  !stats_of(self->hosts[DROPPING].queue).length);
	for (int i = 0; i < SENT + KEPT; i++) {
		uint64_t number = receive_number(to->queue);

		require(number == expected[number / 100]++);
	}
	must(npuq_dequeue(to->queue, 0, &message));
	require(is_end_of_stream(message));
	npuq_mbuf_free(message);
	for (enum end end = 0; end < ENDS; end++)
		require(is_empty(self->hosts[end].group));
}

TEST_F_TIMEOUT(steps, a_kill_after_any_write_loses_and_repeats_nothing, 300)
{
	int64_t deadline = now_ns() + time_allowed(4000 * MS);
	unsigned int changes = 0, kills = 0;

	NEED_PTRACE();
	for (bool more = true; more; changes += now_ns() < deadline ? 1 : HURRIED_STRIDE) {
		more = kill_after(self, variant->victim, changes);
		open_own_end(self, variant->victim);
		check_streams(self);
		kills++;
		ASSERT_EQ(kills * (SENT - KEPT),
			  sender_status(self->hosts[RECEIVING].group, "dropping").dropped);
		for (enum end end = 0; end < ENDS; end++)
			close_end(&self->hosts[end]);
	}
	EXPECT_GT(changes, 8);
	EXPECT_FALSE(was_logged("in doubt"));
}

TEST_HARNESS_MAIN
