// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Spans, from the calls that make them to the file. */
#include <pthread.h>

#include <kselftest_harness.h>

#include "channel/channel_helpers.h"
#include "exception/trigger_helpers.h"
#include "profile/trace_helpers.h"
#include "queue/group.h"
#include "route/route_helpers.h"

#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })
/* More than a small group has room for. */
#define FLOOD 10000

GROUP_FIXTURE(trace, MIB)

static void pass_numbers(struct npuq_group *group, struct npuq_queue *queue, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		send_number(group, queue, i);
		receive_number(queue);
	}
}

TEST_F(trace, has_only_what_happens_while_it_is_on)
{
	struct npuq_queue *queue = open_queue(self->group, "q");

	for (int session = 0; session < 2; session++) {
		struct npuq_tracer *tracer;
		json_t *events;

		pass_numbers(self->group, queue, 3);
		tracer = start_tracer(self->group);
		pass_numbers(self->group, queue, 2);
		events = events_of(tracer);
		EXPECT_EQ(2, count_events(events, "enqueue q"));
		EXPECT_EQ(2, count_events(events, "dequeue q"));
		EXPECT_EQ(4 + 5 * session,
			  event_number(event_named(events, "enqueue q", 0), "transaction_id"));
	}
}

TEST_F(trace, a_queue_span_has_its_messages_own_id_and_bytes)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .policy = NPUQ_QUEUE_CUSTOM_IDS);
	struct npuq_tracer *tracer = start_tracer(self->group);
	struct npuq_mbuf *chain = new_mbuf(self->group, 100);
	json_t *events;

	must(npuq_mbuf_append(chain, new_mbuf(self->group, 23)));
	must(npuq_flow_set_transaction_id(chain, 70));
	must(npuq_enqueue(queue, chain, 0));
	send_number(self->group, queue, 0);
	must(npuq_dequeue(queue, 0, &chain));
	receive_number(queue);
	send_id(self->group, queue, UINT64_MAX - 1);
	events = events_of(tracer);
	for (const char *const *name = NAMES("enqueue q", "dequeue q"); *name; name++) {
		EXPECT_EQ(70, event_number(event_named(events, *name, 0), "transaction_id"));
		EXPECT_EQ(123, event_number(event_named(events, *name, 0), "bytes"));
		EXPECT_STREQ("ok", event_text(event_named(events, *name, 0), "outcome"));
		EXPECT_EQ(71, event_number(event_named(events, *name, 1), "transaction_id"));
		EXPECT_EQ(2, event_number(event_named(events, *name, 1), "position"));
	}
	EXPECT_STREQ("18446744073709551614",
		     event_text(event_named(events, "enqueue q", 2), "transaction_id"));
}

TEST_F(trace, a_wait_that_fails_is_a_span_and_a_poll_is_not)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct npuq_tracer *tracer = start_tracer(self->group);
	int64_t start = now_ns(), took;
	struct npuq_mbuf *mbuf;
	json_t *events;

	EXPECT_EQ(-EAGAIN, npuq_dequeue(queue, 0, &mbuf));
	EXPECT_EQ(-ETIMEDOUT, npuq_dequeue(queue, 20 * MS, &mbuf));
	took = now_ns() - start;
	events = events_of(tracer);
	ASSERT_EQ(1, count_events(events, "dequeue q"));
	EXPECT_STREQ("ETIMEDOUT", event_text(event_named(events, "dequeue q", 0), "outcome"));
	EXPECT_GE(event_ns(event_named(events, "dequeue q", 0), "dur"), 19 * MS);
	EXPECT_LE(event_ns(event_named(events, "dequeue q", 0), "dur"), took + MS);
}

TEST_F(trace, an_arrow_reaches_a_process_that_was_asleep_before)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct child child = fork_child();
	struct npuq_tracer *tracer;
	json_t *events;

	if (!child.pid) {
		queue = open_queue(join_group(), "q", .use = NPUQ_CONSUMER);
		tell(child, 0);
		_exit(receive_number(queue));
	}
	hear(child);
	wait_until_asleep(child.pid);
	tracer = start_tracer(self->group);
	send_number(self->group, queue, 5);
	ASSERT_EQ(5, wait_child(child));
	events = events_of(tracer);
	EXPECT_STREQ("enqueue q > dequeue q",
		     follow_arrows(events, event_named(events, "enqueue q", 0)));
	EXPECT_EQ(child.pid, event_number(event_named(events, "dequeue q", 0), "pid"));
}

TEST_F(trace, arrows_keep_apart_messages_with_the_same_id)
{
	struct npuq_queue *a = open_queue(self->group, "a"), *b = open_queue(self->group, "b");
	struct npuq_tracer *tracer = start_tracer(self->group);
	json_t *events;

	send_number(self->group, a, 0);
	send_number(self->group, b, 0);
	receive_number(a);
	receive_number(b);
	events = events_of(tracer);
	EXPECT_STREQ("enqueue a > dequeue a",
		     follow_arrows(events, event_named(events, "enqueue a", 0)));
	EXPECT_STREQ("enqueue b > dequeue b",
		     follow_arrows(events, event_named(events, "enqueue b", 0)));
}

TEST_F(trace, an_arrow_follows_a_route)
{
	struct npuq_queue *a = open_queue(self->group, "a"), *b = open_queue(self->group, "b");
	struct child router = fork_router(ROUTE("a", "b"));
	struct npuq_tracer *tracer;
	json_t *events;

	hear(router);
	tracer = start_tracer(self->group);
	send_number(self->group, a, 0);
	receive_number(b);
	/* By the time that it passes another on, it has written its spans of the first. */
	send_number(self->group, a, 1);
	receive_number(b);
	events = events_of(tracer);
	EXPECT_STREQ("enqueue a > dequeue a > enqueue b > dequeue b",
		     follow_arrows(events, event_named(events, "enqueue a", 0)));
}

TEST_F(trace, an_operator_has_its_names_task_and_bytes)
{
	struct npuq_run *run = open_conv_net(self->group, NULL);
	struct npuq_tracer *tracer = start_tracer(self->group);
	struct running_op running;
	struct npuq_op whole;
	json_t *events, *conv;

	npuq_run_set_step(run, 9);
	must(npuq_op_begin(run, &(struct npuq_task){ .whole_model = true }, NULL, 0, &whole));
	running = begin_task(self->group, run, CONV_TASK);
	must(npuq_op_end(&running.op));
	begin_task(self->group, run, 999);
	must(npuq_op_end(&whole));
	npuq_run_close(run);
	events = events_of(tracer);
	conv = event_named(events, "conv", 0);
	EXPECT_STREQ("Conv2D", event_text(conv, "type"));
	EXPECT_STREQ("net", event_text(conv, "model"));
	EXPECT_EQ(npuq_name_id(NPUQ_TEXT("conv")), strtoull(event_text(conv, "name_id"), NULL, 10));
	EXPECT_EQ(9, event_number(conv, "step"));
	EXPECT_EQ(BOUND_STREAM, event_number(conv, "stream"));
	EXPECT_EQ(CONV_TASK, event_number(conv, "task"));
	EXPECT_EQ(2 * TENSOR_SIZE, event_number(conv, "bytes"));
	EXPECT_STREQ("ModelExecute", event_text(event_named(events, "net", 0), "type"));
	EXPECT_STREQ("ECANCELED", event_text(event_named(events, NPUQ_UNKNOWN_NAME, 0), "outcome"));
}

TEST_F(trace, operators_that_overlap_get_rows_of_their_own)
{
	struct npuq_run *run = open_named_ops(self->group, NAMES("op"));
	struct npuq_tracer *tracer = start_tracer(self->group);
	struct npuq_op ops[3];
	json_t *events;

	for (unsigned int i = 0; i < 30; i++) {
		if (i >= 3)
			must(npuq_op_end(&ops[i % 3]));
		ops[i % 3] = begin_named(run, "op");
	}
	npuq_run_close(run);
	events = events_of(tracer);
	EXPECT_EQ(30, count_events(events, "op"));
	EXPECT_NE(event_number(event_named(events, "op", 0), "tid"),
		  event_number(event_named(events, "op", 1), "tid"));
	EXPECT_EQ(event_number(event_named(events, "op", 0), "tid"),
		  event_number(event_named(events, "op", 3), "tid"));
}

TEST_F(trace, names_stay_text_and_stay_distinct)
{
	char twins[2][129] = {}, longest[5000] = {};
	const char *const *names =
		NAMES("a\"b\\\n\t\303\251", "bad\xff", twins[0], twins[1], "x_MemSet", longest);
	struct npuq_queue *queue = open_queue(self->group, "q\"\n\xfe");
	struct npuq_tracer *tracer = start_tracer(self->group);
	struct npuq_run *run;
	const char *path;
	json_t *events;

	for (unsigned int i = 0; i < 2 * 128; i++)
		twins[i / 128][i % 128] = 'a' + __builtin_parity(i);
	memset(longest, 'n', sizeof(longest) - 1);
	run = open_named_ops(self->group, names);
	for (const char *const *name = names; *name; name++)
		run_named(run, *name);
	npuq_run_close(run);
	pass_numbers(self->group, queue, 1);
	path = save_trace(tracer, "trace.json");
	ASSERT_EQ(0, run_npuq("trace", "merge", "-o", path, path).status);
	events = read_trace(path);
	EXPECT_EQ(1, count_events(events, names[0]));
	EXPECT_EQ(1, count_events(events, "bad\\xff"));
	EXPECT_EQ(1, count_events(events, "enqueue q\"\\x0a\\xfe"));
	EXPECT_STREQ(event_text(event_named(events, twins[0], 0), "name_id"),
		     event_text(event_named(events, twins[1], 0), "name_id"));
	EXPECT_STREQ("x", event_text(event_named(events, "x_MemSet", 0), "owner"));
	EXPECT_EQ(1, count_events(events, textf("%.3968s", longest)));
	EXPECT_HAS(run_npuq("trace", "show", path).out, "a\"b\\\\x0a\\x09");
}

TEST_F(trace, spans_outlive_a_killed_process)
{
	struct npuq_tracer *tracer = start_tracer(self->group);
	struct child child = fork_child();
	json_t *events;

	if (!child.pid) {
		struct npuq_run *run = open_named_ops(join_group(), NAMES("first", "second"));

		run_named(run, "first");
		begin_named(run, "second");
		tell_and_stay(child, 0);
	}
	hear(child);
	kill_child(child);
	wait_until(status_of(self->group).records_pending);
	events = events_of(tracer);
	EXPECT_STREQ("ok", event_text(event_named(events, "first", 0), "outcome"));
	EXPECT_STREQ("killed", event_text(event_named(events, "second", 0), "outcome"));
	EXPECT_GE(event_ns(event_named(events, "second", 0), "ts"),
		  event_ns(event_named(events, "first", 0), "ts"));
	EXPECT_STREQ("second", event_text(event_named(events, "trigger: death", 0), "operator"));
	EXPECT_EQ(child.pid, event_number(event_named(events, "trigger: death", 0), "pid"));
}

TEST_F(trace, shows_an_operator_that_hung_before_it_began)
{
	struct child child = start_inside_conv(0);
	json_t *events = events_of(start_tracer(self->group));
	struct npuq_tracer *tracer;

	EXPECT_STREQ("unfinished", event_text(event_named(events, "conv", 0), "outcome"));
	tracer = start_tracer(self->group);
	kill_child(child);
	wait_until(status_of(self->group).records_pending);
	events = events_of(tracer);
	EXPECT_EQ(1, count_events(events, "conv"));
	EXPECT_STREQ("killed", event_text(event_named(events, "conv", 0), "outcome"));
}

TEST_F(trace, marks_triggers_and_counts_those_that_it_misses)
{
	struct npuq_tracer *tracer = start_tracer(self->group);
	json_t *events;

	for (unsigned int i = 0; i < 70; i++)
		npuq_trigger(self->group,
			     OPTS(npuq_trigger_opts, .error_code = i, .task.name = "mine"));
	events = events_of(tracer);
	EXPECT_EQ(64, count_events(events, "trigger: request"));
	EXPECT_EQ(6, event_number(event_named(events, "spans lost", 0), "count"));
	EXPECT_STREQ("mine", event_text(event_named(events, "trigger: request", 0), "operator"));
	EXPECT_EQ(69, event_number(event_named(events, "trigger: request", 63), "error_code"));
}

TEST_F(trace, every_span_is_kept_or_counted_as_lost)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct npuq_tracer *tracer = start_tracer(self->group);
	struct npuq_recording counts;

	pass_numbers(self->group, queue, FLOOD / 2);
	must(npuq_tracer_run(tracer, 0));
	pass_numbers(self->group, queue, FLOOD / 2);
	counts = count_trace(tracer);
	EXPECT_GT(counts.lost, 0);
	EXPECT_GT(counts.spans, FLOOD);
	EXPECT_EQ(2 * FLOOD, counts.spans + counts.lost);
}

static void *run_operators(void *group)
{
	struct npuq_run *run;

	must(npuq_run_open(group, NULL, NULL, &run));
	for (unsigned int i = 0; i < 100; i++)
		run_named(run, NULL);
	npuq_run_close(run);
	return NULL;
}

TEST_F(trace, threads_that_come_and_go_use_no_room_up)
{
	struct npuq_tracer *tracer = start_tracer(self->group);
	struct npuq_recording counts;
	pthread_t threads[4];

	for (unsigned int round = 0; round < 50; round++) {
		for (unsigned int i = 0; i < 4; i++)
			ASSERT_EQ(0, pthread_create(&threads[i], NULL, run_operators, self->group));
		for (unsigned int i = 0; i < 4; i++)
			do
				must(npuq_tracer_run(tracer, 0));
			while (pthread_tryjoin_np(threads[i], NULL));
	}
	counts = count_trace(tracer);
	EXPECT_EQ(0, counts.lost);
	EXPECT_EQ(50 * 4 * 100, counts.spans);
}

TEST_F(trace, ends_at_its_limit)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct npuq_tracer *tracer;

	EXPECT_EQ(-EINVAL,
		  npuq_tracer_start(self->group, OPTS(npuq_tracer_opts, .max_spans = -1), &tracer));
	must(npuq_tracer_start(self->group, OPTS(npuq_tracer_opts, .max_spans = 100), &tracer));
	pass_numbers(self->group, queue, 50);
	EXPECT_EQ(-ENOSPC, npuq_tracer_run(tracer, PATIENCE));
	EXPECT_EQ(0, status_of(self->group).tracer);
	pass_numbers(self->group, queue, 50);
	EXPECT_EQ(100, count_trace(tracer).spans);
}

static struct child fork_tracer(bool reading)
{
	struct child child = fork_child();

	if (!child.pid) {
		struct npuq_tracer *tracer = start_tracer(join_group());

		if (!reading)
			tell_and_stay(child, 0);
		tell(child, 0);
		_exit(npuq_tracer_run(tracer, NPUQ_FOREVER));
	}
	hear(child);
	return child;
}

TEST_F(trace, a_group_has_one_tracer_until_that_dies)
{
	struct child child = fork_tracer(false);
	struct npuq_tracer *tracer;

	EXPECT_EQ(-EBUSY, npuq_tracer_start(self->group, NULL, &tracer));
	EXPECT_HAS(npuq_last_error(), textf("pid %d", child.pid));
	pass_numbers(self->group, open_queue(self->group, "q"), 10);
	kill_child(child);
	wait_until(!status_of(self->group).tracer);
	EXPECT_EQ(0, count_trace(start_tracer(self->group)).spans);
}

TEST_F(trace, a_busy_member_finds_out_by_itself_that_the_tracer_is_dead)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct npuq_shm_tracing *tracing = &npuq_shm_of(self->group)->header->tracing;

	kill_child(fork_tracer(false));
	pass_numbers(self->group, queue, FLOOD / 2);
	/* Any call that asks would clean up after the dead itself. */
	wait_until(!READ_ONCE(tracing->session));
}

TEST_F(trace, a_tracer_fails_cleanly_once_its_group_is_closed)
{
	struct npuq_group *other = join_group();
	struct npuq_tracer *tracer = start_tracer(other);
	struct npuq_trace *trace;

	npuq_group_cancel(other);
	EXPECT_EQ(-ECANCELED, npuq_tracer_run(tracer, NPUQ_FOREVER));
	close_group(other);
	EXPECT_EQ(0, status_of(self->group).tracer);
	EXPECT_EQ(-EBADF, npuq_tracer_run(tracer, 0));
	EXPECT_EQ(-EBADF, npuq_tracer_stop(tracer, &trace));
}

TEST_F_TIMEOUT(trace, kills_at_random_leave_all_the_room, 120)
{
	struct npuq_queue *queue = open_queue(self->group, "mine");
	struct npuq_tracer *tracer;
	uint64_t seed = 7;

	for (unsigned int round = 0; round < 20; round++) {
		struct child reader = fork_tracer(true), writer = fork_child();

		if (!writer.pid) {
			struct npuq_group *group = join_group();
			struct npuq_run *run = open_named_ops(group, NAMES("op"));

			tell(writer, 0);
			for (;;)
				run_named(run, "op");
		}
		hear(writer);
		sleep_ns(next_random(&seed) % (2 * MS));
		kill_child(round % 2 ? reader : writer);
		kill_child(round % 2 ? writer : reader);
		wait_until(!status_of(self->group).tracer);
	}
	wait_until(status_of(self->group).members_died == 40);
	tracer = start_tracer(self->group);
	pass_numbers(self->group, queue, FLOOD / 2);
	/* The queue's name takes two places. */
	EXPECT_EQ(npuq_shm_of(self->group)->chunk_count * NPUQ_CHUNK_SPANS - 2,
		  count_trace(tracer).spans);
}

TEST_F(trace, spans_are_kept_when_it_has_no_room_for_their_names)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct npuq_tracer *tracer = start_tracer(self->group);

	npuq_shm_of(self->group)->header->tracing.last_label += 1U << 24;
	pass_numbers(self->group, queue, 5);
	EXPECT_EQ(10, count_trace(tracer).spans);
}

TEST_F(trace, scribbled_chunks_still_give_a_file)
{
	struct npuq_shm *shm = npuq_shm_of(self->group);
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct npuq_tracer *tracer = start_tracer(self->group);
	uint64_t seed = 3;

	pass_numbers(self->group, queue, 300);
	for (unsigned int i = 0; i < 4000; i++)
		((uint8_t *)shm->chunks)[next_random(&seed) % (10 * sizeof(*shm->chunks))] =
			next_random(&seed) % 2 ? 0xff : 1;
	EXPECT_EQ(0, run_npuq("trace", "show", save_trace(tracer, "trace.json")).status);
}

TEST_F(trace, a_message_is_followed_across_a_channel)
{
	const char *obstacle = prepare_transport(PLAIN), *sent, *came, *merged;
	struct npuq_tracer *tracers[2];
	struct host from, to;
	json_t *events, *span;

	if (obstacle)
		SKIP(return, "%s", obstacle);
	from = new_host(MIB);
	to = new_host(MIB);
	open_end(&to, endpoint_opts(PLAIN), NPUQ_RECEIVER, LOOPBACK, NULL);
	open_end(&from, endpoint_opts(PLAIN), NPUQ_SENDER, npuq_channel_url(to.channel), NULL);
	tracers[0] = start_tracer(from.group);
	tracers[1] = start_tracer(to.group);
	send_number(from.group, from.queue, 0);
	must(npuq_enqueue(from.queue, new_mbuf(from.group, 5000), 0));
	run_until(&from, &to, channel_stats(from.channel).completed == 2);
	receive_number(to.queue);
	sent = save_trace(tracers[0], "sent.json");
	came = save_trace(tracers[1], "came.json");
	merged = scratch_path("merged.json");
	ASSERT_EQ(0, run_npuq("trace", "merge", "-o", merged, sent, came).status);
	events = read_trace(merged);
	EXPECT_STREQ("enqueue q > channel-transfer q > channel-enqueue q > enqueue q > dequeue q",
		     follow_arrows(events, event_named(events, "enqueue q", 0)));
	for (const char *const *name =
		     NAMES("channel-allocate q", "channel-transfer q", "channel-enqueue q");
	     *name; name++) {
		span = event_named(events, *name, 1);
		EXPECT_EQ(2, event_number(span, "transaction_id"));
		EXPECT_EQ(5000, event_number(span, "bytes"));
		EXPECT_STREQ("ok", event_text(span, "outcome"));
		EXPECT_STREQ(npuq_channel_url(to.channel), event_text(span, "url"));
	}
	close_end(&from);
	close_end(&to);
}

TEST_HARNESS_MAIN
