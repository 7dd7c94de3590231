// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Many members at once, killed and stopped at random. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include <kselftest_harness.h>

#include "queue/group_helpers.h"

#define SIZE MIB
#define PRODUCERS 3
#define WORKERS 6
#define MAX_MESSAGES (1 << 26)
#define ROUNDS (is_deep() ? 10000 : 400)
#define STRESS(name) TEST_F_TIMEOUT(stress, name, 3600)

GROUP_FIXTURE(stress, SIZE)

/* What the workers tell the test. It is shared, so it survives their kills. */
static struct shared {
	/* Each producer's last number that it tried, and whether enqueue had returned for each. */
	_Atomic uint64_t tried[PRODUCERS];
	_Atomic uint8_t accepted[PRODUCERS][MAX_MESSAGES];
	_Atomic uint8_t received[PRODUCERS][MAX_MESSAGES];
	_Atomic uint64_t progress[WORKERS + 2];
	_Atomic bool finish;
} * shared;

struct worker {
	void (*work)(struct worker *worker);
	unsigned int index;
	uint64_t seed;
	uint64_t quota;
	struct npuq_group *group;
	struct npuq_queue *queue;
	struct child child;
};

static void start(struct worker *worker)
{
	worker->seed = next_random(&worker->seed) + worker->index;
	worker->child = fork_child();
	if (worker->child.pid)
		return;
	worker->group = join_group();
	worker->queue = open_queue(worker->group, "q");
	tell(worker->child, 0);
	worker->work(worker);
	close_group(worker->group);
	_exit(0);
}

static void start_all(struct worker *workers, unsigned int count)
{
	shared = shared_memory(sizeof(*shared));
	for (unsigned int i = 0; i < count; i++) {
		workers[i].index = i;
		start(&workers[i]);
	}
}

static struct npuq_mbuf *make_part(struct worker *worker, uint64_t number)
{
	uint64_t choice = next_random(&worker->seed);
	size_t size = 16 + (choice % 64 ? choice % 300 : choice % (SIZE / 12));
	struct npuq_mbuf *mbuf = new_mbuf(worker->group, size);
	char *data = npuq_mbuf_data(mbuf);

	memcpy(data, &number, sizeof(number));
	memcpy(data + size - sizeof(number), &number, sizeof(number));
	return mbuf;
}

/* Each part of a message has the message's number at both ends. */
static uint64_t check_message(struct npuq_mbuf *message)
{
	uint64_t number = number_in(message);
	struct npuq_mbuf *part;

	for (unsigned int i = 0; !npuq_mbuf_chain_get(message, i, &part); i++)
		require(number_in(part) == number &&
			!memcmp((char *)npuq_mbuf_data(part) + npuq_mbuf_length(part) - 8, &number,
				8));
	return number;
}

/* Mixed sizes, chains and reference copies, which take the allocator's lock. */
static struct npuq_mbuf *make_message(struct worker *worker, uint64_t number)
{
	struct npuq_mbuf *mbuf = make_part(worker, number), *copy;
	uint64_t choice = next_random(&worker->seed);

	if (choice % 5 == 0)
		must(npuq_mbuf_append(mbuf, make_part(worker, number)));
	if (choice % 7)
		return mbuf;
	must(npuq_mbuf_ref(mbuf, &copy));
	npuq_mbuf_free(mbuf);
	return copy;
}

static void produce(struct worker *worker)
{
	unsigned int index = worker->index;

	while (!shared->finish && shared->tried[index] < (worker->quota ?: MAX_MESSAGES - 1)) {
		uint64_t number = ++shared->tried[index];

		must(npuq_enqueue(worker->queue, make_message(worker, number * PRODUCERS + index),
				  PATIENCE));
		shared->accepted[index][number] = true;
	}
	require(worker->quota || shared->finish);
}

/* Each consumer must see each producer's messages in order. */
static void consume(struct worker *worker)
{
	uint64_t last[PRODUCERS] = {}, number;
	struct npuq_mbuf *mbuf;

	for (;;) {
		bool finish = shared->finish;
		int ret = npuq_dequeue(worker->queue, 20 * MS, &mbuf);

		if (ret == -ETIMEDOUT && finish)
			return;
		if (ret == -ETIMEDOUT)
			continue;
		must(ret);
		number = check_message(mbuf);
		require(number > last[number % PRODUCERS]);
		last[number % PRODUCERS] = number;
		require(!shared->received[number % PRODUCERS][number / PRODUCERS]++);
		npuq_mbuf_free(mbuf);
	}
}

static void peek(struct worker *worker)
{
	struct npuq_mbuf *copy;
	int ret = npuq_queue_peek(worker->queue, 0, &copy, NULL);

	require(!ret || ret == -EAGAIN || ret == -ENOLCK);
	if (!ret) {
		check_message(copy);
		npuq_mbuf_free(copy);
	}
}

static void run_operator(struct worker *worker)
{
	struct npuq_operand operand = { NPUQ_INPUT, patterned_mbuf(worker->group, 200, 1) };
	struct npuq_run *run;
	struct npuq_op op;
	int ret;

	must(npuq_run_open(worker->group, NULL, OPTS(npuq_run_opts, .max_open = 2), &run));
	must(npuq_op_begin(run, &(struct npuq_task){}, &operand, 1, &op));
	npuq_mbuf_free(operand.mbuf);
	ret = npuq_trigger(worker->group, OPTS(npuq_trigger_opts, .op = &op));
	require(!ret || ret == -ENOSPC);
	must(npuq_op_end(&op));
	npuq_run_close(run);
}

/* Returns false if there was no record. */
static bool check_record(struct npuq_group *group)
{
	struct npuq_record *record;

	if (npuq_record_next(group, 0, &record))
		return false;
	require(record->tensor_count == 1 && record->tensors[0].bytes.size == 200);
	require(has_pattern(npuq_record_bytes(group, record->tensors[0].bytes), 200, 1));
	must(npuq_record_acknowledge(group, record));
	return true;
}

/* All the other things that take the lock. */
static void meddle(struct worker *worker)
{
	const char *name = textf("own-%u", worker->index);

	while (!shared->finish) {
		struct npuq_queue *own = open_queue(worker->group, name);
		int ret;

		must(npuq_enqueue(own, make_message(worker, 0), PATIENCE));
		close_queue(own);
		/* It may still count as open in the killed process that this one replaces. */
		while ((ret = npuq_queue_remove(worker->group, name)) == -EBUSY)
			sleep_ns(MS);
		must(ret);
		for (int i = 0; i < 20; i++)
			peek(worker);
		run_operator(worker);
		check_record(worker->group);
	}
}

static bool goes_on(int round, int64_t started)
{
	if (round < ROUNDS && now_ns() - started < time_allowed(1500 * MS))
		return true;
	fprintf(stderr, "# %d rounds\n", round);
	return false;
}

static struct worker *pick_victim(struct worker *workers, unsigned int count, uint64_t *seed)
{
	sleep_ns(next_random(seed) % (3 * MS));
	return &workers[next_random(seed) % count];
}

/* Half the victims are known to be at work. The others may still be joining, or cleaning up. */
static void kill_and_restart(struct worker *worker, uint64_t *seed)
{
	kill_child(worker->child);
	start(worker);
	if (next_random(seed) % 2)
		hear(worker->child);
}

/* How many accepted messages nobody received. */
static uint64_t count_missing(void)
{
	uint64_t missing = 0;

	for (int producer = 0; producer < PRODUCERS; producer++)
		for (uint64_t number = 1; number <= shared->tried[producer]; number++)
			missing += shared->accepted[producer][number] &&
				   !shared->received[producer][number];
	return missing;
}

static uint64_t count_received(void)
{
	uint64_t count = 0;

	for (int producer = 0; producer < PRODUCERS; producer++)
		for (uint64_t number = 1; number <= shared->tried[producer]; number++)
			count += shared->received[producer][number];
	return count;
}

static void *work_in_thread(void *argument)
{
	struct worker *worker = argument;

	worker->work(worker);
	return NULL;
}

#define QUOTA 5000

STRESS(threads_that_share_a_handle_get_each_message_once_and_in_order)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .depth = 5);
	struct worker workers[WORKERS];
	pthread_t threads[WORKERS];

	shared = shared_memory(sizeof(*shared));
	for (unsigned int i = 0; i < WORKERS; i++) {
		workers[i] = (struct worker){
			i < PRODUCERS ? produce : consume, i, i, QUOTA, self->group, queue
		};
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, work_in_thread, &workers[i]));
	}
	for (int i = 0; i < WORKERS; i++) {
		shared->finish = i >= PRODUCERS;
		pthread_join(threads[i], NULL);
	}
	EXPECT_EQ(PRODUCERS * QUOTA, count_received());
	EXPECT_TRUE(is_empty(self->group));
}

static void keep_peeking(struct worker *worker)
{
	while (!shared->finish)
		peek(worker);
}

static void keep_running_operators(struct worker *worker)
{
	struct npuq_run *run;
	struct npuq_op op;

	must(npuq_run_open(worker->group, NULL, OPTS(npuq_run_opts, .max_open = 2), &run));
	for (uint32_t task = 0; !shared->finish; task++) {
		struct npuq_operand operand = { NPUQ_INPUT,
						patterned_mbuf(worker->group, 200, task) };

		must(npuq_op_begin(run, &(struct npuq_task){ .task = task }, &operand, 1, &op));
		npuq_mbuf_free(operand.mbuf);
		must(npuq_op_end(&op));
	}
	npuq_run_close(run);
}

/* However soon the operator ends, whatever is pinned must be that task's. */
static void keep_triggering(struct worker *worker)
{
	struct npuq_record *record;

	while (!shared->finish) {
		must(npuq_trigger_member(worker->group, npuq_group_member(worker->group), 0));
		while (!npuq_record_next(worker->group, 0, &record)) {
			const void *bytes =
				npuq_record_bytes(worker->group, record->tensors[0].bytes);

			require(!bytes || has_pattern(bytes, 200, record->op.task));
			must(npuq_record_acknowledge(worker->group, record));
		}
		status_of(worker->group);
	}
}

STRESS(threads_pin_only_what_they_asked_for_while_others_reuse_it)
{
	struct worker workers[] = { { produce },
				    { consume },
				    { keep_peeking },
				    { keep_running_operators },
				    { keep_triggering } };
	struct npuq_queue *queue = open_queue(self->group, "q", .depth = 5);
	pthread_t threads[ARRAY_SIZE(workers)];

	shared = shared_memory(sizeof(*shared));
	for (size_t i = 0; i < ARRAY_SIZE(workers); i++) {
		workers[i] = (struct worker){ workers[i].work, i, i, 0, self->group, queue };
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, work_in_thread, &workers[i]));
	}
	sleep_ns((is_deep() ? 5000 : 500) * MS);
	shared->finish = true;
	for (size_t i = 0; i < ARRAY_SIZE(workers); i++)
		pthread_join(threads[i], NULL);
	consume(&workers[1]);
	EXPECT_LT(0, count_received());
	EXPECT_EQ(0, count_missing());
	EXPECT_TRUE(is_empty(self->group));
}

/* Producers come first, so that the consumers can be left to empty the queue. */
static void finish_all(struct worker *workers, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		shared->finish = !workers[i].quota;
		require(!wait_child(workers[i].child));
	}
}

STRESS(processes_get_each_message_once_or_it_is_counted_as_dropped)
{
	static const uint32_t policies[] = { 0, NPUQ_QUEUE_OVERWRITE };

	for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
		struct npuq_group *group = create_group(SIZE);
		struct npuq_queue *queue =
			open_queue(group, "q", .depth = 64, .policy = policies[i]);
		struct worker workers[WORKERS] = { [0 ... PRODUCERS - 1] = { produce,
									     .quota = QUOTA },
						   [PRODUCERS... WORKERS - 1] = { consume } };

		start_all(workers, WORKERS);
		finish_all(workers, WORKERS);
		EXPECT_EQ(count_missing(), stats_of(queue).overwritten);
		EXPECT_EQ(count_received(), stats_of(queue).dequeued);
		EXPECT_EQ(PRODUCERS * QUOTA, stats_of(queue).enqueued);
		EXPECT_TRUE(is_empty(group));
	}
}

/* With producers first. Returns how many kills hit a consumer. */
static uint64_t kill_at_random(struct worker *workers, unsigned int count, struct worker *drain)
{
	uint64_t seed = 1, consumers = 0;
	int64_t started;

	start_all(workers, count);
	started = now_ns();
	for (int round = 0; goes_on(round, started); round++) {
		struct worker *victim = pick_victim(workers, count, &seed);

		consumers += victim->work == consume;
		kill_and_restart(victim, &seed);
	}
	/* This one stays until the others have ended, so that no producer is left waiting. */
	shared->finish = true;
	for (unsigned int i = 0; i < count; i++) {
		siginfo_t ended = {};

		do {
			consume(drain);
			waitid(P_PID, workers[i].child.pid, &ended, WEXITED | WNOHANG | WNOWAIT);
		} while (!ended.si_pid);
		require(!wait_child(workers[i].child));
	}
	consume(drain);
	return consumers;
}

STRESS(killed_producers_lose_no_message_that_was_accepted)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .depth = 16);
	struct worker workers[PRODUCERS + 1] = {
		{ produce }, { produce }, { produce }, { consume }
	};
	uint64_t seed = 2;
	int64_t started;

	start_all(workers, ARRAY_SIZE(workers));
	started = now_ns();
	for (int round = 0; goes_on(round, started); round++)
		kill_and_restart(pick_victim(workers, PRODUCERS, &seed), &seed);
	for (int i = 0; i < PRODUCERS; i++)
		kill_child(workers[i].child);
	finish_all(&workers[PRODUCERS], 1);
	EXPECT_EQ(0, count_missing());
	EXPECT_LT(0, count_received());
	EXPECT_EQ(stats_of(queue).enqueued, count_received());
	EXPECT_TRUE(is_empty(self->group));
}

STRESS(killing_anyone_at_any_time_blocks_nobody_and_leaks_nothing)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .depth = 16);
	struct worker workers[] = { { produce }, { produce }, { produce }, { consume },
				    { consume }, { meddle },  { meddle } };
	uint64_t consumers_killed =
		kill_at_random(workers, ARRAY_SIZE(workers), &(struct worker){ .queue = queue });
	uint64_t missing = stats_of(queue).enqueued - count_received();

	/* A consumer can take only the message in its hands with it, and that is counted. */
	EXPECT_LT(0, count_received());
	EXPECT_LE(count_missing(), missing);
	EXPECT_LE(missing, consumers_killed);
	EXPECT_LE(missing, status_of(self->group).mbufs_lost);
	while (check_record(self->group))
		;
	npuq_queue_remove(self->group, "own-5");
	npuq_queue_remove(self->group, "own-6");
	EXPECT_TRUE(is_empty(self->group));
}

/* Takes messages from the queue and puts them back, so that it never needs the allocator. */
static void circulate(struct worker *worker)
{
	struct npuq_mbuf *mbuf;

	for (;;) {
		must(npuq_dequeue(worker->queue, NPUQ_FOREVER, &mbuf));
		must(npuq_enqueue(worker->queue, mbuf, NPUQ_FOREVER));
		shared->progress[worker->index]++;
	}
}

static void hog_the_lock(struct worker *worker)
{
	for (;;)
		npuq_mbuf_free(new_mbuf(worker->group, SIZE / 8));
}

static bool makes_progress(unsigned int index)
{
	uint64_t before = shared->progress[index];
	int64_t deadline = now_ns() + PATIENCE;

	while (shared->progress[index] - before < 3 && now_ns() < deadline)
		sleep_ns(MS / 10);
	return shared->progress[index] - before >= 3;
}

STRESS(a_stopped_member_blocks_no_enqueue_dequeue_or_free)
{
	struct npuq_queue *queue = open_queue(self->group, "q", .depth = 8);
	struct worker workers[] = { { circulate }, { circulate }, { circulate }, { hog_the_lock } };
	uint64_t seed = 3, seen = 0;
	int64_t started;

	for (int i = 0; i < 8; i++)
		send_number(self->group, queue, i);
	start_all(workers, ARRAY_SIZE(workers));
	for (size_t i = 0; i < ARRAY_SIZE(workers); i++)
		hear(workers[i].child);
	started = now_ns();
	for (int round = 0; goes_on(round, started); round++) {
		struct npuq_mbuf *large = new_mbuf(self->group, SIZE / 8);
		struct worker *spared = pick_victim(workers, 3, &seed);

		for (size_t i = 0; i < ARRAY_SIZE(workers); i++)
			if (&workers[i] != spared)
				stop_child(workers[i].child);
		ASSERT_EQ(0, npuq_mbuf_free_batch(&large, 1));
		ASSERT_TRUE(makes_progress(spared->index));
		for (size_t i = 0; i < ARRAY_SIZE(workers); i++)
			resume_child(workers[i].child);
	}
	for (size_t i = 0; i < ARRAY_SIZE(workers); i++)
		kill_child(workers[i].child);
	while (stats_of(queue).length) {
		uint64_t bit = 1 << receive_number(queue);

		ASSERT_EQ(0, seen & bit);
		seen |= bit;
	}
	EXPECT_LE(5, __builtin_popcountll(seen));
	EXPECT_TRUE(is_empty(self->group));
}

/* Doubles each number. Its writer's position is the last input that it has answered. */
static void relay(struct worker *worker)
{
	struct npuq_queue *in = open_queue(worker->group, "in", .use = NPUQ_EXCLUSIVE_READER);
	struct npuq_queue *out = open_queue(worker->group, "q", .use = NPUQ_EXCLUSIVE_WRITER);
	struct npuq_mbuf *mbuf, *answer;
	struct npuq_run *run;
	struct npuq_op op;
	uint64_t position;

	/* With an operator open, cleaning up after this process has to wait for the lock. */
	must(npuq_run_open(worker->group, NULL, NULL, &run));
	must(npuq_op_begin(run, &(struct npuq_task){}, NULL, 0, &op));
	must(npuq_queue_consume(in, stats_of(out).writer_position));
	for (;;) {
		must(npuq_queue_read_ahead(in, NPUQ_FOREVER, &mbuf, &position));
		answer = numbered_mbuf(worker->group, 2 * number_in(mbuf));
		must(npuq_flow_copy(answer, mbuf));
		must(npuq_enqueue_at(out, answer, position, NPUQ_FOREVER));
		if (next_random(&worker->seed) % 2 || position % 4 == 0)
			must(npuq_queue_consume(in, position));
	}
}

static void count_up(struct worker *worker)
{
	struct npuq_queue *in = open_queue(worker->group, "in", .use = NPUQ_EXCLUSIVE_WRITER);

	for (uint64_t number = stats_of(in).writer_position + 1;; number++)
		send_number(worker->group, in, number);
}

static void expect_doubles(struct worker *worker)
{
	struct npuq_mbuf *mbuf;

	for (uint64_t number = 1;; shared->progress[worker->index] = number++) {
		must(npuq_dequeue(worker->queue, NPUQ_FOREVER, &mbuf));
		require(number_in(mbuf) == 2 * number && npuq_flow_transaction_id(mbuf) == number);
		npuq_mbuf_free(mbuf);
	}
}

STRESS(exclusive_stages_resume_after_kills_with_no_loss_or_duplicate)
{
	struct worker workers[] = { { count_up }, { relay }, { expect_doubles }, { hog_the_lock } };
	uint64_t seed = 5;
	int64_t started;

	start_all(workers, ARRAY_SIZE(workers));
	started = now_ns();
	for (int round = 0; goes_on(round, started); round++)
		kill_and_restart(pick_victim(workers, 2, &seed), &seed);
	EXPECT_TRUE(makes_progress(2));
	for (size_t i = 0; i < ARRAY_SIZE(workers); i++)
		kill_child(workers[i].child);
	EXPECT_EQ(0, npuq_queue_remove(self->group, "in"));
	EXPECT_EQ(0, npuq_queue_remove(self->group, "q"));
	EXPECT_TRUE(is_empty(self->group));
}

TEST_HARNESS_MAIN
