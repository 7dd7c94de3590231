// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Workers, callers and those who clean up after them, killed at every instruction. */
#include <kselftest_harness.h>

#include "core/step_helpers.h"
#include "queue/lease_helpers.h"

#define REQUESTS 2
#define STEPPED(name) TEST_F_TIMEOUT(stepped, name, 3600)

GROUP_FIXTURE(stepped, MIB)

/* What a process has open. */
struct side {
	struct npuq_group *group;
	struct npuq_queue *queue;
	struct npuq_queue *output;
	struct npuq_client *client;
	struct npuq_call *calls[REQUESTS];
};

struct scene {
	struct kill_scene scene;
	/* The test runs the first and the last, and the victim the second. */
	void (*prepare)(struct side *test);
	void (*act)(struct side *victim);
	bool (*is_right)(struct side *test);
	/* Unless null, the test runs it once the victim has joined. */
	void (*disturb)(struct side *test);
	struct side test;
};

static struct side open_side(struct npuq_group *group)
{
	struct side side = { group, open_queue(group, "q", .use = NPUQ_CONSUMER),
			     open_queue(group, "out", .use = NPUQ_PRODUCER) };

	must(npuq_client_open(group, "q", &side.client));
	/* Steps are slow, so what only a first allocation does is got out of the way. */
	npuq_mbuf_free(new_mbuf(group, 8));
	return side;
}

static void close_side(struct side *side)
{
	for (int i = 0; i < REQUESTS; i++)
		npuq_call_close(side->calls[i]);
	npuq_client_close(side->client);
	*side = (struct side){};
	end_test();
}

static struct child start(struct kill_scene *base)
{
	struct scene *scene = (struct scene *)base;
	struct side victim;
	struct child child;

	close_side(&scene->test);
	scene->test = open_side(create_group(MIB));
	scene->prepare(&scene->test);
	child = fork_child();
	if (child.pid) {
		stop_signal(child);
		if (scene->disturb)
			scene->disturb(&scene->test);
		return child;
	}
	victim = open_side(join_group());
	begin_steps();
	scene->act(&victim);
	end_steps();
}

static bool holds(struct kill_scene *base)
{
	struct scene *scene = (struct scene *)base;

	status_of(scene->test.group);
	return scene->is_right(&scene->test) && is_empty(scene->test.group);
}

static bool survives_kills(struct scene scene)
{
	bool survives;

	scene.scene = (struct kill_scene){ start, holds };
	survives = holds_after_any_kill(&scene.scene);
	close_side(&scene.test);
	return survives;
}

/* The second is a chain, which is freed in several steps. */
static struct npuq_mbuf *new_request(struct npuq_group *group, uint64_t number)
{
	struct npuq_mbuf *request = numbered_mbuf(group, number);

	if (number == 2)
		must(npuq_mbuf_append(request, new_mbuf(group, 8)));
	return request;
}

static void send_requests(struct side *test)
{
	struct npuq_queue *queue = open_queue(test->group, "q");

	for (uint64_t number = 1; number <= REQUESTS; number++)
		must(npuq_enqueue(queue, new_request(test->group, number), 0));
}

static void work(struct side *side)
{
	struct npuq_mbuf *batch[REQUESTS];
	int count;

	while ((count = npuq_lease_batch(side->queue, 0, 0, batch, REQUESTS)) > 0) {
		for (int i = 0; i < count; i++) {
			uint64_t number = number_in(batch[i]);

			require(npuq_mbuf_chain_count(batch[i]) == number);
			must(npuq_lease_finish(side->queue, batch[i],
					       numbered_mbuf(side->group, number), side->output,
					       0));
		}
	}
}

/* Whether @queue has each number once, with that as its id, and no more. */
static bool has_each_once(struct npuq_queue *queue)
{
	struct npuq_mbuf *mbuf;
	uint64_t seen = 0;

	while (!npuq_dequeue(queue, 0, &mbuf)) {
		require(npuq_flow_transaction_id(mbuf) == number_in(mbuf));
		seen += 1ULL << 8 * (number_in(mbuf) - 1);
		npuq_mbuf_free(mbuf);
	}
	return seen == 0x101;
}

static bool gives_one_result_each(struct side *test)
{
	work(test);
	return has_each_once(test->output);
}

STEPPED(a_killed_worker_gives_exactly_one_result)
{
	NEED_PTRACE();
	EXPECT_TRUE(
		survives_kills((struct scene){ {}, send_requests, work, gives_one_result_each }));
}

static void send_only_an_end(struct side *test)
{
	send_end(test->group, open_queue(test->group, "q"));
}

static void pass_the_end(struct side *side)
{
	must(npuq_lease_track_ends(side->queue));
	if (npuq_lease(side->queue, 0, &(struct npuq_mbuf *){ NULL }) == -ESHUTDOWN)
		must(npuq_lease_pass_end(side->queue, side->output, 0));
}

static bool a_newcomer_leaves_one_end(struct side *test)
{
	struct npuq_mbuf *end;

	test->queue = open_queue(test->group, "q");
	pass_the_end(test);
	must(npuq_dequeue(test->output, 0, &end));
	npuq_mbuf_free(end);
	return stats_of(test->output).enqueued == 1;
}

STEPPED(a_killed_worker_passes_on_exactly_one_end)
{
	NEED_PTRACE();
	EXPECT_TRUE(survives_kills(
		(struct scene){ {}, send_only_an_end, pass_the_end, a_newcomer_leaves_one_end }));
}

static void make_calls(struct side *side)
{
	for (uint64_t i = 0; i < REQUESTS; i++) {
		must(npuq_call_open(side->client, OPTS(npuq_call_opts, .tag = i + 1), 0,
				    &side->calls[i]));
		must(npuq_call_send(side->calls[i], new_request(side->group, i + 1), 0));
	}
}

static bool answers_each_call(struct side *side)
{
	work(side);
	for (uint64_t i = 0; i < REQUESTS; i++) {
		struct npuq_mbuf *reply;

		if (npuq_call_wait(side->calls[i], 0, &reply, NULL) || number_in(reply) != i + 1)
			return false;
		npuq_mbuf_free(reply);
	}
	return !stats_of(side->output).enqueued;
}

STEPPED(a_killed_worker_gives_exactly_one_reply)
{
	NEED_PTRACE();
	EXPECT_TRUE(survives_kills((struct scene){ {}, make_calls, work, answers_each_call }));
}

static void nothing(struct side *side)
{
}

/* It takes one reply, and gives up on the other. */
static void call_itself(struct side *victim)
{
	struct npuq_mbuf *reply;

	make_calls(victim);
	work(victim);
	must(npuq_call_wait(victim->calls[0], 0, &reply, NULL));
	npuq_call_close(victim->calls[1]);
}

static bool leaves_no_work(struct side *test)
{
	return npuq_lease(test->queue, 0, &(struct npuq_mbuf *){ NULL }) == -EAGAIN;
}

STEPPED(a_killed_caller_leaks_nothing)
{
	NEED_PTRACE();
	EXPECT_TRUE(survives_kills((struct scene){ {}, nothing, call_itself, leaves_no_work }));
}

static void fail_all(struct side *side)
{
	struct npuq_mbuf *leased;

	while (!npuq_lease(side->queue, 0, &leased))
		must(npuq_lease_fail(side->queue, leased, "no"));
}

static bool sets_each_aside_once(struct side *test)
{
	fail_all(test);
	return has_each_once(open_queue(test->group, "q.failed"));
}

STEPPED(a_kill_while_failing_sets_each_message_aside_once)
{
	NEED_PTRACE();
	EXPECT_TRUE(survives_kills(
		(struct scene){ {}, send_requests, fail_all, sets_each_aside_once }));
}

static void fail_requests(struct side *test)
{
	send_requests(test);
	fail_all(test);
}

static void retry(struct side *side)
{
	must(npuq_queue_retry(side->group, "q", REQUESTS, 0, &(uint64_t){ 0 }));
}

static bool retries_each_once(struct side *test)
{
	retry(test);
	return gives_one_result_each(test);
}

STEPPED(a_kill_while_retrying_sends_each_message_back_once)
{
	NEED_PTRACE();
	EXPECT_TRUE(survives_kills((struct scene){ {}, fail_requests, retry, retries_each_once }));
}

static void kill_a_last_worker(struct side *test)
{
	kill_child(start_holder(REQUESTS, OPTS(npuq_lease_opts, .max_deliveries = 1)));
}

static void clean_up(struct side *victim)
{
	stats_of(victim->queue);
}

static bool fails_each_call(struct side *test)
{
	struct npuq_record *record;
	unsigned int records = 0;

	for (int i = 0; i < REQUESTS; i++)
		if (npuq_call_wait(test->calls[i], 0, &(struct npuq_mbuf *){ NULL }, NULL) !=
		    -EREMOTEIO)
			return false;
	for (; !npuq_record_next(test->group, 0, &record); records++)
		must(npuq_record_acknowledge(test->group, record));
	return records >= REQUESTS && has_each_once(open_queue(test->group, "q.failed"));
}

STEPPED(a_kill_while_cleaning_up_after_a_worker_loses_nothing)
{
	NEED_PTRACE();
	if (uses_module(self->group))
		SKIP(return, "the kernel cleans up");
	EXPECT_TRUE(survives_kills(
		(struct scene){ {}, make_calls, clean_up, fails_each_call, kill_a_last_worker }));
}

static void end_the_stream(struct side *test)
{
	send_end(test->group, open_queue(test->group, "q"));
}

static void take_the_end(struct side *victim)
{
	must(npuq_dequeue(victim->queue, 0, &(struct npuq_mbuf *){ NULL }));
}

static bool ends_once(struct side *test)
{
	return npuq_lease(test->queue, 0, &(struct npuq_mbuf *){ NULL }) == -ESHUTDOWN &&
	       leaves_no_work(test);
}

STEPPED(an_end_of_stream_outlives_the_consumer_that_takes_it)
{
	NEED_PTRACE();
	EXPECT_TRUE(survives_kills((struct scene){ {}, end_the_stream, take_the_end, ends_once }));
	EXPECT_TRUE(survives_kills((struct scene){ {}, end_the_stream, work, ends_once }));
}

TEST_HARNESS_MAIN
