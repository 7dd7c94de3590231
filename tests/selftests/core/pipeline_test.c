// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/* Random acyclic pipelines with every default, started in any order and killed, all drain. */
#include <math.h>
#include <poll.h>
#include <stdatomic.h>

#include <kselftest_harness.h>

#include "queue/group_helpers.h"

#define MOST_STAGES 6
#define MOST_EDGES (2 * MOST_STAGES)
#define SMALLEST 100
#define LARGEST ((size_t)3840 * 2160 * 3)
#define MESSAGES 40
/* An edge needs a message in each end's hands and one in its queue. This fits two of the largest. */
#define MOST_BYTES (2 * LARGEST + 4 * MIB)

struct edge {
	unsigned int from, to;
	size_t size;
	/* Each message is of any size up to that. */
	bool varies;
	bool overwrites;
	/* It overwrites, and nobody reads it. */
	bool unread;
};

/* Shared with the stages. */
struct pipeline {
	unsigned int stage_count, edge_count;
	struct edge edges[MOST_EDGES];
	int64_t pauses_ns[MOST_STAGES];
	/* Messages that each has dealt with, and whether it has one in hand. */
	atomic_uint done[MOST_STAGES];
	atomic_bool busy[MOST_STAGES];
};

struct stage {
	struct pipeline *pipeline;
	unsigned int index;
	struct npuq_group *group;
	struct npuq_run *run;
	struct npuq_queue *queues[MOST_EDGES];
	uint64_t seed;
};

static size_t size_up_to(uint64_t *seed, size_t most)
{
	double share = (double)(next_random(seed) % 1001) / 1000;

	return (size_t)(SMALLEST * pow((double)most / SMALLEST, share));
}

static void add_edge(struct pipeline *pipeline, uint64_t *seed, size_t *left, unsigned int from,
		     unsigned int to)
{
	size_t most = *left < LARGEST ? *left : LARGEST;
	struct edge edge = { from, to, next_random(seed) % 3 ? size_up_to(seed, most) : most,
			     next_random(seed) % 4 == 0 };

	edge.unread = to == MOST_STAGES;
	edge.overwrites = edge.unread || next_random(seed) % 8 == 0;
	*left = *left > edge.size + SMALLEST ? *left - edge.size : SMALLEST;
	pipeline->edges[pipeline->edge_count++] = edge;
}

static struct pipeline *random_pipeline(uint64_t *seed)
{
	struct pipeline *pipeline = shared_memory(sizeof(*pipeline));
	size_t left = MOST_BYTES;

	pipeline->stage_count = 2 + next_random(seed) % (MOST_STAGES - 1);
	for (unsigned int stage = 0; stage < pipeline->stage_count; stage++) {
		pipeline->pauses_ns[stage] =
			next_random(seed) % 2 ? (int64_t)(next_random(seed) % MS) : 0;
		if (stage)
			add_edge(pipeline, seed, &left,
				 next_random(seed) % 3 ? stage - 1 : next_random(seed) % stage,
				 stage);
		if (stage > 1 && next_random(seed) % 4 == 0)
			add_edge(pipeline, seed, &left, next_random(seed) % stage, stage);
	}
	if (next_random(seed) % 3 == 0)
		add_edge(pipeline, seed, &left, next_random(seed) % pipeline->stage_count,
			 MOST_STAGES);
	return pipeline;
}

static struct npuq_queue *open_edge(struct npuq_group *group, const struct pipeline *pipeline,
				    unsigned int index)
{
	return open_queue(group, textf("%u", index),
			  .policy = pipeline->edges[index].overwrites ? NPUQ_QUEUE_OVERWRITE : 0);
}

/* A message starts and ends with its size. */
static void check_message(struct npuq_mbuf *mbuf)
{
	size_t size = npuq_mbuf_length(mbuf);
	const char *data = npuq_mbuf_data(mbuf);

	require(!memcmp(data, &size, sizeof(size)) &&
		!memcmp(data + size - sizeof(size), &size, sizeof(size)));
}

static void send_result(struct stage *stage, unsigned int index, struct npuq_mbuf *input)
{
	const struct edge *edge = &stage->pipeline->edges[index];
	size_t size = edge->varies ? size_up_to(&stage->seed, edge->size) : edge->size;
	struct npuq_operand operands[] = { { NPUQ_OUTPUT }, { NPUQ_INPUT, input } };
	struct npuq_op op;
	char *data;

	must(npuq_mbuf_alloc(stage->group, size, NPUQ_FOREVER, &operands[0].mbuf));
	must(npuq_op_begin(stage->run, &(struct npuq_task){}, operands, input ? 2 : 1, &op));
	data = npuq_mbuf_data(operands[0].mbuf);
	memcpy(data, &size, sizeof(size));
	memcpy(data + size - sizeof(size), &size, sizeof(size));
	sleep_ns(stage->pipeline->pauses_ns[stage->index]);
	must(npuq_op_end(&op));
	must(npuq_enqueue(stage->queues[index], operands[0].mbuf, NPUQ_FOREVER));
}

static void pass_on(struct stage *stage, struct npuq_mbuf *input)
{
	struct pipeline *pipeline = stage->pipeline;

	if (input)
		check_message(input);
	for (unsigned int i = 0; i < pipeline->edge_count; i++)
		if (pipeline->edges[i].from == stage->index)
			send_result(stage, i, input);
	npuq_mbuf_free(input);
	pipeline->done[stage->index]++;
}

static _Noreturn void run_stage(struct stage *stage)
{
	struct pipeline *pipeline = stage->pipeline;
	struct pollfd inputs[MOST_EDGES];

	stage->group = join_group();
	must(npuq_run_open(stage->group, NULL, NULL, &stage->run));
	for (unsigned int i = 0; i < pipeline->edge_count; i++) {
		bool reads = pipeline->edges[i].to == stage->index;

		if (reads || pipeline->edges[i].from == stage->index)
			stage->queues[i] = open_edge(stage->group, pipeline, i);
		inputs[i] = (struct pollfd){ reads ? npuq_queue_readable_fd(stage->queues[i]) : -1,
					     POLLIN };
	}
	while (!stage->index && pipeline->done[0] < MESSAGES)
		pass_on(stage, NULL);
	for (;;) {
		pipeline->busy[stage->index] = false;
		poll(inputs, pipeline->edge_count, -1);
		pipeline->busy[stage->index] = true;
		for (unsigned int i = 0; i < pipeline->edge_count; i++) {
			struct npuq_mbuf *input;

			while (inputs[i].revents && !npuq_dequeue(stage->queues[i], 0, &input))
				pass_on(stage, input);
		}
	}
}

static struct child start_stage(struct pipeline *pipeline, unsigned int index, uint64_t seed)
{
	struct child child = fork_child();

	if (!child.pid)
		run_stage(&(struct stage){ pipeline, index, .seed = seed });
	return child;
}

static unsigned int progress_of(const struct pipeline *pipeline)
{
	unsigned int sum = 0;

	for (unsigned int stage = 0; stage < pipeline->stage_count; stage++)
		sum += pipeline->done[stage];
	return sum;
}

/* Edges are in the order of their readers, so a message cannot slip past this look. */
static bool has_drained(const struct pipeline *pipeline, struct npuq_queue *const *queues)
{
	if (pipeline->done[0] < MESSAGES)
		return false;
	for (unsigned int i = 0; i < pipeline->edge_count; i++) {
		const struct edge *edge = &pipeline->edges[i];

		if (!edge->unread && (stats_of(queues[i]).length || pipeline->busy[edge->to]))
			return false;
	}
	return true;
}

/* As a stage that takes seconds to load would find things. */
static void wait_for_standstill(const struct pipeline *pipeline)
{
	unsigned int before;

	do {
		before = progress_of(pipeline);
		sleep_ns(10 * MS);
	} while (progress_of(pipeline) != before);
}

static bool drains(uint64_t seed)
{
	struct pipeline *pipeline = random_pipeline(&seed);
	struct npuq_group *group = create_group(0);
	struct child stages[MOST_STAGES] = {};
	struct npuq_queue *queues[MOST_EDGES];
	unsigned int kills = next_random(&seed) % 2 ? 0 : next_random(&seed) % 8, before = 0;
	int64_t deadline = 0;

	require(pipeline->stage_count > 1);
	for (unsigned int started = 0; started < pipeline->stage_count; started++) {
		unsigned int stage = next_random(&seed) % pipeline->stage_count;

		while (stages[stage].pid)
			stage = (stage + 1) % pipeline->stage_count;
		if (next_random(&seed) % 2)
			wait_for_standstill(pipeline);
		stages[stage] = start_stage(pipeline, stage, seed);
	}
	for (unsigned int i = 0; i < pipeline->edge_count; i++)
		queues[i] = open_edge(group, pipeline, i);
	while (!has_drained(pipeline, queues)) {
		unsigned int victim = next_random(&seed) % pipeline->stage_count;

		if (!deadline || progress_of(pipeline) != before)
			deadline = now_ns() + PATIENCE;
		before = progress_of(pipeline);
		if (now_ns() > deadline) {
			fputs(run_npuq("status").out, stderr);
			return false;
		}
		sleep_ns(3 * MS);
		if (kills) {
			kills--;
			kill_child(stages[victim]);
			stages[victim] = start_stage(pipeline, victim, seed);
		}
	}
	return true;
}

FIXTURE(pipelines){};

FIXTURE_SETUP(pipelines)
{
}

FIXTURE_TEARDOWN(pipelines)
{
	end_test();
}

TEST_F_TIMEOUT(pipelines, every_one_drains, 600)
{
	uint64_t count = is_deep() ? 400 : 30;

	if (getenv("NPUQ_GUEST"))
		count /= 6;
	for (uint64_t seed = 1; seed <= count; seed++) {
		EXPECT_TRUE(drains(seed)) TH_LOG("seed %lu", seed);
		end_test();
	}
}

TEST_HARNESS_MAIN
