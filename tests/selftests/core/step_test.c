// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Members stopped and killed between two chosen instructions, which chance would seldom find. */
#include <dlfcn.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include <kselftest_harness.h>

#include "core/step_helpers.h"
#include "exception/trigger_helpers.h"

#define BOTH (NPUQ_PRODUCER | NPUQ_CONSUMER)
#define STEPPED(name) TEST_F_TIMEOUT(stepped, name, 3600)

GROUP_FIXTURE(stepped, MIB)

struct victim {
	struct npuq_group *group;
	struct npuq_queue *queue;
	struct npuq_run *run;
};

struct scenario {
	uint32_t use;
	void (*act)(struct victim *victim);
	/* These may be null. The victim runs the first before it acts, and then the test the second. */
	void (*prepare)(struct victim *victim);
	void (*disturb)(struct npuq_group *group);
};

/* How many calls of the scenario have returned, where that decides what must remain. It is shared. */
static volatile uint64_t *progress;

/* Returns with the victim stopped just before it acts. */
static struct child start_victim(const struct scenario *scenario)
{
	struct victim victim;
	struct child child;

	if (!progress)
		progress = shared_memory(sizeof(*progress));
	child = fork_child();
	if (child.pid) {
		stop_signal(child);
		return child;
	}
	victim.group = join_group();
	/* Steps are slow, so what only a first call does is got out of the way. */
	victim.queue = open_queue(victim.group, "rehearsal", .use = scenario->use);
	victim.run = open_conv_net(victim.group, OPTS(npuq_run_opts, .max_open = 1));
	send_number(victim.group, victim.queue, 7);
	if (scenario->prepare)
		scenario->prepare(&victim);
	scenario->act(&victim);
	while (stats_of(victim.queue).length)
		receive_number(victim.queue);
	close_queue(victim.queue);
	victim.queue = open_queue(victim.group, "q", .use = scenario->use);
	if (scenario->prepare)
		scenario->prepare(&victim);
	*progress = 0;
	begin_steps();
	scenario->act(&victim);
	end_steps();
}

/* What a kill left. */
struct remains {
	uint64_t lost;
	uint64_t queued;
	uint64_t writer_position;
	uint64_t triggered;
	uint64_t died_in_operator;
};

/* Whatever was counted when the victim died, an empty group gives a queue and a record their all. */
static void check_shares(struct npuq_group *group)
{
	struct npuq_queue *queue = open_queue(group, "drops", .policy = NPUQ_QUEUE_OVERWRITE);
	struct npuq_operand half = { NPUQ_INPUT };
	struct npuq_record *record;
	struct npuq_mbuf *mbuf;
	struct npuq_run *run;
	struct npuq_op op;

	while (!npuq_dequeue(queue, 0, &mbuf))
		npuq_mbuf_free(mbuf);
	for (int i = 0; i < 5; i++)
		must(npuq_enqueue(queue, new_mbuf(group, 80 * KIB), 0));
	require(stats_of(queue).length == 3);
	close_queue(queue);
	must(npuq_queue_remove(group, "drops"));

	half.mbuf = new_mbuf(group, MIB / 2);
	must(npuq_run_open(group, NULL, NULL, &run));
	must(npuq_op_begin(run, &(struct npuq_task){}, &half, 1, &op));
	must(npuq_trigger_member(group, npuq_group_member(group), 0));
	must(npuq_record_next(group, 0, &record));
	require(record->tensor_count == 1 && !record->tensors_not_kept);
	must(npuq_record_acknowledge(group, record));
	npuq_run_close(run);
	npuq_mbuf_free(half.mbuf);
}

/* Checks and frees whatever is in the queue and the records, which must leave the group empty. */
static struct remains clean_up(struct npuq_group *group)
{
	struct npuq_queue *queue = open_queue(group, "q");
	struct remains remains = { .lost = status_of(group).mbufs_lost,
				   .writer_position = stats_of(queue).writer_position };
	struct npuq_record *record;

	for (; stats_of(queue).length; remains.queued++)
		require(receive_number(queue) == 7);
	while (!npuq_record_next(group, 0, &record)) {
		require(has_pattern(npuq_record_bytes(group, record->tensors[0].bytes), TENSOR_SIZE,
				    INPUT_PATTERN));
		remains.triggered += record->cause == NPUQ_CAUSE_REQUEST;
		remains.died_in_operator += record->cause == NPUQ_CAUSE_DEATH;
		must(npuq_record_acknowledge(group, record));
	}
	require(!stats_of(queue).producers.exclusive && !stats_of(queue).producers.members);
	close_queue(queue);
	must(npuq_queue_remove(group, "q"));
	check_shares(group);
	require(is_empty(group));
	return remains;
}

/* In a new group each time, so that the victim takes the same path. */
static struct child set_up(const struct scenario *scenario, struct npuq_group **group)
{
	struct child child;

	end_test();
	*group = create_group(MIB);
	child = start_victim(scenario);
	if (scenario->disturb)
		scenario->disturb(*group);
	return child;
}

struct trial {
	struct kill_scene scene;
	struct scenario scenario;
	bool (*is_right)(struct remains remains);
	struct npuq_group *group;
};

static struct child start_trial(struct kill_scene *scene)
{
	struct trial *trial = (struct trial *)scene;

	return set_up(&trial->scenario, &trial->group);
}

static bool judge_trial(struct kill_scene *scene)
{
	struct trial *trial = (struct trial *)scene;
	struct remains remains = clean_up(trial->group);

	if (trial->is_right(remains))
		return true;
	fprintf(stderr, "# %lu lost, %lu queued, %lu records\n", remains.lost, remains.queued,
		remains.triggered + remains.died_in_operator);
	return false;
}

static bool survives_kills(struct scenario scenario, bool (*is_right)(struct remains remains))
{
	struct trial trial = { { start_trial, judge_trial }, scenario, is_right };

	return holds_after_any_kill(&trial.scene);
}

static void send_and_receive(struct victim *victim)
{
	send_number(victim->group, victim->queue, 7);
	receive_number(victim->queue);
}

static bool is_in_one_place(struct remains remains)
{
	return remains.lost + remains.queued <= 1;
}

STEPPED(a_kill_on_the_data_path_leaves_the_message_in_one_place)
{
	NEED_PTRACE();
	EXPECT_TRUE(survives_kills((struct scenario){ BOTH, send_and_receive }, is_in_one_place));
}

static void send_with_position(struct victim *victim)
{
	must(npuq_enqueue_at(victim->queue, numbered_mbuf(victim->group, 7), 500, 0));
}

static bool position_follows_message(struct remains remains)
{
	return is_in_one_place(remains) && remains.writer_position == 500 * remains.queued;
}

STEPPED(a_kill_never_parts_the_writers_position_from_its_message)
{
	NEED_PTRACE();
	EXPECT_TRUE(survives_kills((struct scenario){ NPUQ_EXCLUSIVE_WRITER, send_with_position },
				   position_follows_message));
}

static void share_a_chain(struct victim *victim)
{
	struct npuq_mbuf *chain = numbered_mbuf(victim->group, 7), *copy;

	must(npuq_mbuf_append(chain, new_mbuf(victim->group, MIB / 4)));
	must(npuq_enqueue(victim->queue, chain, 0));
	must(npuq_queue_peek(victim->queue, 0, &copy, NULL));
	receive_number(victim->queue);
	npuq_mbuf_free(copy);
}

static bool is_within_four_mbufs(struct remains remains)
{
	return remains.queued <= 1 && remains.lost <= 4;
}

STEPPED(a_kill_under_the_lock_leaks_nothing)
{
	NEED_PTRACE();
	EXPECT_TRUE(survives_kills((struct scenario){ BOTH, share_a_chain }, is_within_four_mbufs));
}

static void keep_sent_data(struct victim *victim)
{
	struct npuq_mbuf *mbuf = numbered_mbuf(victim->group, 7);

	must(npuq_mbuf_keep_data(mbuf));
	must(npuq_enqueue(victim->queue, mbuf, 0));
	receive_number(victim->queue);
	must(npuq_mbuf_release_data(mbuf));
}

STEPPED(a_kill_while_keeping_data_leaks_nothing)
{
	NEED_PTRACE();
	EXPECT_TRUE(
		survives_kills((struct scenario){ BOTH, keep_sent_data }, is_within_four_mbufs));
}

static void run_an_operator(struct victim *victim)
{
	struct running_op running;

	running = begin_task(victim->group, victim->run, CONV_TASK);
	*progress = 1;
	npuq_mbuf_free(running.input);
	*progress = 2;
	must(npuq_op_end(&running.op));
	*progress = 3;
	npuq_mbuf_free(running.output);
}

static bool is_recorded_while_open(struct remains remains)
{
	if (*progress == 1)
		return remains.died_in_operator == 1 && !remains.lost;
	return remains.died_in_operator <= (*progress < 3) && remains.lost <= 2;
}

STEPPED(a_kill_around_an_operator_leaves_right_bytes_or_no_record)
{
	NEED_PTRACE();
	EXPECT_TRUE(
		survives_kills((struct scenario){ 0, run_an_operator }, is_recorded_while_open));
}

static void fire_a_trigger(struct victim *victim)
{
	struct npuq_trigger_tensor tensor = {
		{ NPUQ_INPUT, patterned_mbuf(victim->group, TENSOR_SIZE, INPUT_PATTERN) }
	};

	must(npuq_trigger(victim->group, OPTS(npuq_trigger_opts, .run = victim->run,
					      .tensors = &tensor, .tensor_count = 1)));
	*progress = 1;
	npuq_mbuf_free(tensor.operand.mbuf);
}

/* The rehearsal has left one too. */
static bool has_the_record_once_fired(struct remains remains)
{
	return remains.triggered >= 1 + *progress && remains.triggered <= 2;
}

STEPPED(a_kill_in_a_trigger_leaves_a_whole_record_or_none)
{
	NEED_PTRACE();
	EXPECT_TRUE(
		survives_kills((struct scenario){ 0, fire_a_trigger }, has_the_record_once_fired));
}

static void acknowledge(struct victim *victim)
{
	struct npuq_record *record;

	must(npuq_record_next(victim->group, 0, &record));
	*progress = 1;
	must(npuq_record_acknowledge(victim->group, record));
}

static bool keeps_the_record_until_acknowledged(struct remains remains)
{
	return remains.triggered == 1 || (!remains.triggered && *progress);
}

STEPPED(a_killed_collector_leaves_the_record_to_the_next)
{
	NEED_PTRACE();
	EXPECT_TRUE(survives_kills((struct scenario){ 0, acknowledge, fire_a_trigger },
				   keeps_the_record_until_acknowledged));
}

/* The third takes the queue past its share, so the fourth drops the first. The end drops nothing. */
static void overfill(struct victim *victim)
{
	struct npuq_queue *queue =
		open_queue(victim->group, "drops", .policy = NPUQ_QUEUE_OVERWRITE);
	struct npuq_mbuf *end = new_mbuf(victim->group, 0);

	for (int i = 0; i < 4; i++)
		must(npuq_enqueue(queue, new_mbuf(victim->group, 80 * KIB), 0));
	must(npuq_flow_set(end, &(struct npuq_flow){ .flags = NPUQ_FLOW_EOS }));
	must(npuq_enqueue(queue, end, 0));
}

/* The end, the message being sent, and the one being dropped. */
static bool lost_only_those_in_hand(struct remains remains)
{
	return remains.lost <= 3;
}

STEPPED(a_kill_while_dropping_for_the_share_leaves_the_next_producer_its_share)
{
	NEED_PTRACE();
	EXPECT_TRUE(survives_kills((struct scenario){ 0, overfill }, lost_only_those_in_hand));
}

/* The second tensor is more than records may hold. */
static void record_too_much(struct victim *victim)
{
	struct npuq_operand operands[] = {
		{ NPUQ_INPUT, patterned_mbuf(victim->group, TENSOR_SIZE, INPUT_PATTERN) },
		{ NPUQ_OUTPUT, new_mbuf(victim->group, 3 * MIB / 4) },
	};
	struct npuq_op op;

	must(npuq_op_begin(victim->run, &(struct npuq_task){}, operands, 2, &op));
	must(npuq_trigger_member(victim->group, npuq_group_member(victim->group), 0));
	*progress = 1;
	must(npuq_op_end(&op));
	npuq_mbuf_free(operands[0].mbuf);
	npuq_mbuf_free(operands[1].mbuf);
}

STEPPED(a_kill_while_a_record_lets_a_tensor_go_leaves_the_counts_right)
{
	NEED_PTRACE();
	EXPECT_TRUE(
		survives_kills((struct scenario){ 0, record_too_much }, has_the_record_once_fired));
}

static void join_and_leave(struct victim *victim)
{
	struct npuq_group *group = join_group();
	struct npuq_queue *queue = open_queue(group, "q", .use = NPUQ_EXCLUSIVE_WRITER);

	new_mbuf(group, 8);
	close_queue(queue);
	close_group(group);
}

STEPPED(a_kill_while_joining_or_leaving_leaks_nothing)
{
	NEED_PTRACE();
	EXPECT_TRUE(survives_kills((struct scenario){ 0, join_and_leave }, is_in_one_place));
}

static void do_nothing(struct victim *victim)
{
}

static void use_the_data_path(struct victim *victim)
{
	for (int i = 0; i < 1000; i++) {
		send_and_receive(victim);
		run_an_operator(victim);
	}
}

static int count_system_call_stops(void (*act)(struct victim *victim))
{
	struct child child = start_victim(&(struct scenario){ BOTH, act });
	int count = 0;

	while (!ptrace(PTRACE_SYSCALL, child.pid, NULL, NULL) && stop_signal(child) == SIGTRAP)
		count++;
	kill_child(child);
	return count;
}

STEPPED(the_data_path_and_operators_make_no_system_call)
{
	int own;

	NEED_PTRACE();
	own = count_system_call_stops(do_nothing);
	EXPECT_LT(0, own);
	EXPECT_EQ(own, count_system_call_stops(use_the_data_path));
}

static void send_one(struct victim *victim)
{
	send_number(victim->group, victim->queue, 7);
}

static void receive_one(struct victim *victim)
{
	receive_number(victim->queue);
}

/* Another member, asleep in @act until the queue lets it finish. */
static struct child start_sleeper(void (*act)(struct victim *victim))
{
	struct child child = fork_child();
	struct victim sleeper;

	if (child.pid) {
		hear(child);
		wait_until_asleep(child.pid);
		return child;
	}
	sleeper.group = join_group();
	sleeper.queue = open_queue(sleeper.group, "q");
	tell(child, 0);
	act(&sleeper);
	_exit(0);
}

/* With a depth of 1, no later message makes up for the wake-up that the victim owes. */
STEPPED(a_producer_stopped_before_its_wake_up_blocks_no_other)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .depth = 1, .use = NPUQ_PRODUCER);
	struct npuq_mbuf *mbuf = numbered_mbuf(self->group, 7);
	struct child victim, sleeper;

	NEED_PTRACE();
	victim = start_victim(&(struct scenario){ NPUQ_PRODUCER, send_one });
	sleeper = start_sleeper(receive_one);
	while (!stats_of(queue).enqueued)
		ASSERT_TRUE(step(victim));
	ASSERT_EQ(0, npuq_enqueue(queue, mbuf, PATIENCE / 2));
	EXPECT_EQ(0, wait_child(sleeper));
}

STEPPED(a_consumer_stopped_before_its_wake_up_blocks_no_other)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .depth = 1, .use = NPUQ_CONSUMER);
	struct child victim, sleeper;
	struct npuq_mbuf *mbuf;

	NEED_PTRACE();
	send_number(self->group, queue, 7);
	victim = start_victim(&(struct scenario){ NPUQ_CONSUMER, receive_one });
	sleeper = start_sleeper(send_one);
	while (!stats_of(queue).dequeued)
		ASSERT_TRUE(step(victim));
	ASSERT_EQ(0, npuq_dequeue(queue, PATIENCE / 2, &mbuf));
	EXPECT_EQ(0, wait_child(sleeper));
}

STEPPED(a_producer_killed_before_its_wake_up_leaves_nobody_asleep)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct child victim, sleeper;

	NEED_PTRACE();
	victim = start_victim(&(struct scenario){ NPUQ_PRODUCER, send_one });
	sleeper = start_sleeper(receive_one);
	while (!stats_of(queue).enqueued)
		ASSERT_TRUE(step(victim));
	kill_child(victim);
	EXPECT_EQ(0, wait_child(sleeper));
}

static void take_the_lock(struct victim *victim)
{
	npuq_mbuf_free(new_mbuf(victim->group, MIB / 4));
}

/* The victim of take_the_lock() has the lock when its mbuf shows. */
static void *step_until_allocated(struct npuq_group *group, struct child victim)
{
	uint64_t before = status_of(group).mbufs_in_use;

	while (status_of(group).mbufs_in_use == before)
		require(step(victim));
	return next_instruction(victim);
}

static struct child stop_with_the_lock(struct npuq_group *group)
{
	struct child victim = start_victim(&(struct scenario){ .act = take_the_lock });

	step_until_allocated(group, victim);
	return victim;
}

STEPPED(a_member_stopped_with_the_lock_holds_up_only_the_allocator)
{
	struct npuq_queue *queue = open_queue(self->group, "q");
	struct npuq_mbuf *large = new_mbuf(self->group, MIB / 4), *mbuf;
	struct child victim;

	NEED_PTRACE();
	victim = stop_with_the_lock(self->group);
	ASSERT_EQ(-ENOLCK, npuq_mbuf_alloc(self->group, MIB / 4, 0, &mbuf));
	EXPECT_HAS(npuq_last_error(), textf("pid %d is stopped", victim.pid));
	EXPECT_EQ(0, npuq_enqueue(queue, large, 0));
	EXPECT_EQ(0, npuq_dequeue(queue, 0, &large));
	EXPECT_EQ(0, npuq_mbuf_free_batch(&large, 1));
	kill_child(victim);
	EXPECT_TRUE(is_empty(self->group));
}

STEPPED(status_names_a_member_stopped_with_the_lock_and_what_it_holds_up)
{
	struct npuq_queue *source = open_queue(self->group, "source");
	struct npuq_mbuf *large = new_mbuf(self->group, MIB / 8);
	struct npuq_route route = { sizeof(route), (const char *const[]){ "source" },
				    (const char *const[]){ "next" }, 1, 1 };
	struct npuq_router *router;
	struct child victim;
	const char *out;

	NEED_PTRACE();
	open_queue(self->group, "next");
	must(npuq_router_open(self->group, &route, &router));
	npuq_router_run(router, 0);
	victim = stop_with_the_lock(self->group);
	must(npuq_mbuf_keep_data(large));
	must(npuq_enqueue(source, large, 0));
	must(npuq_mbuf_release_data(large));
	npuq_router_run(router, MS);
	out = run_npuq("status").out;
	EXPECT_HAS(out, textf("pid %d (step_test), is stopped while it holds the group's lock",
			      victim.pid));
	EXPECT_HAS(out, "STUCK: queue 'source'");
	kill_child(victim);
	npuq_router_close(router);
}

static void load_up(struct victim *victim)
{
	static bool rehearsed;

	if (rehearsed) {
		send_with_position(victim);
		begin_task(victim->group, victim->run, CONV_TASK);
		must(npuq_mbuf_append(new_mbuf(victim->group, 8), new_mbuf(victim->group, 8)));
	}
	rehearsed = true;
}

/* Kills a queue's exclusive writer inside an operator, with a chain and the lock in its hands. */
static void kill_another(struct npuq_group *group)
{
	static struct point with_the_lock;
	struct child child =
		start_victim(&(struct scenario){ NPUQ_EXCLUSIVE_WRITER, take_the_lock, load_up });
	uint64_t before = status_of(group).mbufs_in_use;

	if (with_the_lock.instruction)
		require(run_to(child, with_the_lock));
	else
		with_the_lock.instruction = step_until_allocated(group, child);
	require(status_of(group).mbufs_in_use > before);
	kill_child(child);
}

static void recover(struct victim *victim)
{
	status_of(victim->group);
}

/* An interrupted recovery may record an operator again, or count both parts of the chain again. */
static bool is_recovered(struct remains remains)
{
	return remains.queued == 1 && remains.writer_position == 500 &&
	       remains.died_in_operator >= 1 && remains.died_in_operator <= 2 &&
	       remains.lost >= 2 && remains.lost <= 4;
}

STEPPED(a_kill_during_recovery_leaves_it_to_the_next)
{
	NEED_PTRACE();
	if (uses_module(self->group))
		SKIP(return, "the module does the recovery");
	EXPECT_TRUE(survives_kills((struct scenario){ .act = recover, .disturb = kill_another },
				   is_recovered));
}

/* Cleaning up after a death inside an operator needs the lock, which is busy for a moment. */
STEPPED(a_restarted_stage_waits_for_the_cleaning_after_the_last)
{
	struct child holder, stage, restarted;
	struct npuq_group *group;
	struct npuq_queue *queue;

	NEED_PTRACE();
	stage = fork_child();
	if (!stage.pid) {
		group = join_group();
		open_queue(group, "in", .use = NPUQ_EXCLUSIVE_READER);
		begin_task(group, open_conv_net(group, NULL), CONV_TASK);
		tell_and_stay(stage, 0);
	}
	hear(stage);
	restarted = fork_child();
	if (!restarted.pid) {
		struct npuq_mbuf *mbuf;

		queue = open_queue(join_group(), "in");
		tell(restarted, 0);
		hear(restarted);
		tell_and_stay(restarted, -npuq_dequeue(queue, 0, &mbuf));
	}
	hear(restarted);
	holder = stop_with_the_lock(self->group);
	kill_child(stage);
	tell(restarted, 0);
	sleep_ns(30 * MS);
	kill_child(holder);
	EXPECT_EQ(EAGAIN, hear(restarted));
}

TEST_HARNESS_MAIN
