// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded kernel
/*
 * Messages of mixed sizes and lifetimes pass through several processes, while members and threads
 * come and go. Memory, descriptors and the largest possible allocation must stay level.
 */
#include <pthread.h>
#include <stdatomic.h>

#include <kselftest_harness.h>

#include "queue/group_helpers.h"

#define SIZE (128 * MIB)
#define PRODUCERS 2
#define WORKERS 6
#define BURST 250
#define SAMPLES 60
#define KEPT_PER_LEVEL 4
#define MAX_LEVELS 24
#define RESIDENT "RssAnon:"
#define SECOND (1000 * MS)

GROUP_FIXTURE(soak, SIZE)

static uint64_t seconds, rate;

static struct shared {
	_Atomic uint64_t sent, received, bytes, visits;
	_Atomic bool finish;
} * shared;

struct worker {
	void (*work)(struct worker *worker);
	uint64_t seed;
	struct npuq_group *group;
	struct npuq_queue *in, *out;
	struct child child;
};

static uint64_t setting(const char *name, uint64_t otherwise)
{
	const char *text = getenv(name);

	return text ? strtoull(text, NULL, 10) : otherwise;
}

/* Every power of two up to 256 KiB is as likely. One in 500 is too large to be cached. */
static size_t pick_size(uint64_t *seed)
{
	uint64_t choice = next_random(seed);
	size_t limit = choice % 500 ? (size_t)16 << (choice >> 32) % 15 : 6 * MIB;

	return (limit / 2 + next_random(seed) % (limit / 2)) & ~7UL;
}

/* A stamp in every page and at the end shows whether two blocks have overlapped. */
static struct npuq_mbuf *make_part(struct worker *worker)
{
	size_t size = pick_size(&worker->seed);
	struct npuq_mbuf *mbuf = new_mbuf(worker->group, size);
	uint64_t *words = npuq_mbuf_data(mbuf), stamp = next_random(&worker->seed);

	for (size_t at = 0; at < size; at += 4 * KIB)
		words[at / 8] = stamp;
	words[size / 8 - 1] = stamp;
	shared->bytes += size;
	return mbuf;
}

static void check_and_free(struct npuq_mbuf *message)
{
	struct npuq_mbuf *part;

	for (unsigned int i = 0; message && !npuq_mbuf_chain_get(message, i, &part); i++) {
		const uint64_t *words = npuq_mbuf_data(part);
		size_t size = npuq_mbuf_length(part);

		for (size_t at = 0; at < size; at += 4 * KIB)
			require(words[at / 8] == words[size / 8 - 1]);
	}
	npuq_mbuf_free(message);
}

static void produce(struct worker *worker)
{
	while (!shared->finish) {
		int64_t due = now_ns() + (rate ? SECOND * BURST * PRODUCERS / rate : 0);

		for (int i = 0; i < BURST; i++)
			must(npuq_enqueue(worker->in, make_part(worker), PATIENCE));
		shared->sent += BURST;
		if (due > now_ns())
			sleep_ns(due - now_ns());
	}
}

/* Null once the producers have ended and all that they sent has arrived. */
static struct npuq_mbuf *receive(struct npuq_queue *queue)
{
	struct npuq_mbuf *mbuf;
	int ret = npuq_dequeue(queue, PATIENCE, &mbuf);

	require(!ret || ret == -EPIPE);
	return ret ? NULL : mbuf;
}

static void relay(struct worker *worker)
{
	struct npuq_mbuf *mbuf, *next;

	while ((mbuf = receive(worker->in))) {
		switch (next_random(&worker->seed) % 8) {
		case 0:
			must(npuq_mbuf_append(mbuf, make_part(worker)));
			break;
		case 1:
			must(npuq_mbuf_ref(mbuf, &next));
			npuq_mbuf_free(mbuf);
			mbuf = next;
			break;
		case 2:
			check_and_free(mbuf);
			mbuf = make_part(worker);
			break;
		}
		must(npuq_enqueue(worker->out, mbuf, PATIENCE));
	}
}

/* Each level keeps its messages twice as long as the last, up to about a hundredth of the run. */
static void consume(struct worker *worker)
{
	struct npuq_mbuf *kept[MAX_LEVELS * KEPT_PER_LEVEL] = {}, *mbuf;
	uint64_t longest = seconds * (rate ?: 100000) / (200UL * KEPT_PER_LEVEL) + 1;
	int levels = 64 - __builtin_clzll(longest % (1 << (MAX_LEVELS - 1)) | 1);

	while ((mbuf = receive(worker->out))) {
		int level = __builtin_ctzll(next_random(&worker->seed) | 1ULL << (levels - 1));
		size_t at = (size_t)level * KEPT_PER_LEVEL +
			    next_random(&worker->seed) % KEPT_PER_LEVEL;

		check_and_free(kept[at]);
		kept[at] = mbuf;
		shared->received++;
	}
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
		check_and_free(kept[i]);
}

/* A short-lived thread, with a queue, an operator and a record of its own. */
static void *visit_once(void *argument)
{
	struct worker *worker = argument;
	struct npuq_queue *queue = open_queue(worker->group, "brief");
	struct npuq_operand operand = { NPUQ_INPUT, make_part(worker) };
	struct npuq_record *record;
	struct npuq_run *run;
	struct npuq_op op;

	must(npuq_enqueue(queue, make_part(worker), 0));
	close_queue(queue);
	must(npuq_queue_remove(worker->group, "brief"));
	must(npuq_run_open(worker->group, NULL, NULL, &run));
	must(npuq_op_begin(run, &(struct npuq_task){}, &operand, 1, &op));
	check_and_free(operand.mbuf);
	must(npuq_trigger(worker->group, OPTS(npuq_trigger_opts, .op = &op)));
	must(npuq_op_end(&op));
	npuq_run_close(run);
	must(npuq_record_next(worker->group, PATIENCE, &record));
	must(npuq_record_acknowledge(worker->group, record));
	return NULL;
}

/* Every other visit is as a new member, which leaves with an mbuf in its hands. */
static void visit(struct worker *worker)
{
	struct npuq_group *lasting = worker->group;
	pthread_t thread;

	while (!shared->finish) {
		worker->group = shared->visits++ % 2 ? join_group() : lasting;
		require(!pthread_create(&thread, NULL, visit_once, worker));
		pthread_join(thread, NULL);
		if (worker->group != lasting) {
			make_part(worker);
			close_group(worker->group);
		}
		sleep_ns(seconds < 60 ? 10 * MS : 100 * MS);
	}
	worker->group = lasting;
}

static void start(struct worker *worker, uint64_t seed)
{
	worker->child = fork_child();
	if (worker->child.pid) {
		hear(worker->child);
		return;
	}
	worker->seed = seed;
	worker->group = join_group();
	worker->in = open_queue(worker->group, "in", .depth = 64,
				.use = worker->work == produce ? NPUQ_PRODUCER : NPUQ_HANGUP);
	worker->out = open_queue(worker->group, "out", .depth = 64,
				 .use = worker->work == relay ? NPUQ_PRODUCER : NPUQ_HANGUP);
	tell(worker->child, 0);
	worker->work(worker);
	close_group(worker->group);
	_exit(0);
}

/* The group's own pages are left out: they are all reserved when it is made. */
static uint64_t private_kib(pid_t pid)
{
	FILE *file = fopen(textf("/proc/%d/status", pid), "re");
	uint64_t kib = 0;
	char line[256];

	require(file);
	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, RESIDENT, strlen(RESIDENT)))
			kib = strtoull(line + strlen(RESIDENT), NULL, 10);
	fclose(file);
	require(kib);
	return kib;
}

static uint64_t largest_kib(struct npuq_group *group)
{
	uint64_t found = 0;

	for (uint64_t step = SIZE / 2; step >= SIZE / 256; step /= 2) {
		struct npuq_mbuf *mbuf;

		if (!npuq_mbuf_alloc(group, found + step, 0, &mbuf)) {
			npuq_mbuf_free(mbuf);
			found += step;
		}
	}
	return found / KIB;
}

static int compare_numbers(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

struct trend {
	uint64_t early, late;
};

/* The medians of the first and the last third. */
static struct trend trend_of(const char *name, uint64_t *samples)
{
	size_t third = SAMPLES / 3;
	struct trend trend;

	qsort(samples, third, sizeof(*samples), compare_numbers);
	qsort(samples + 2 * third, third, sizeof(*samples), compare_numbers);
	trend = (struct trend){ samples[third / 2], samples[2 * third + third / 2] };
	dprintf(STDERR_FILENO, "# %s: %lu early, %lu late\n", name, trend.early, trend.late);
	return trend;
}

struct samples {
	uint64_t memory[SAMPLES], descriptors[SAMPLES], largest[SAMPLES];
};

/* Runs for the seconds that are set, and checks what a run of any length must show. */
static void run_soak(struct __test_metadata *_metadata, struct npuq_group *group,
		     struct samples *samples)
{
	struct worker workers[WORKERS] = { { produce }, { produce }, { relay },
					   { consume }, { consume }, { visit } };
	struct trend trend;

	rate = setting("NPUQ_SOAK_RATE", 0);
	shared = shared_memory(sizeof(*shared));
	for (int i = 0; i < WORKERS; i++)
		start(&workers[i], i + 1);
	for (int at = 0; at < SAMPLES; at++) {
		sleep_ns(seconds * SECOND / SAMPLES);
		for (int i = 0; i < WORKERS; i++) {
			samples->memory[at] += private_kib(workers[i].child.pid);
			samples->descriptors[at] += count_descriptors(workers[i].child.pid);
		}
		samples->largest[at] = largest_kib(group);
		if (seconds >= SAMPLES)
			TH_LOG("%lu messages, %lu KiB private, %lu descriptors, largest %lu KiB",
			       shared->received, samples->memory[at], samples->descriptors[at],
			       samples->largest[at]);
	}
	shared->finish = true;
	for (int i = 0; i < WORKERS; i++)
		ASSERT_EQ(0, wait_child(workers[i].child));
	TH_LOG("%lu messages, %lu MiB allocated, %lu visits", shared->received, shared->bytes / MIB,
	       shared->visits);
	EXPECT_TRUE(shared->sent && shared->sent == shared->received);
	EXPECT_TRUE(is_empty(group));

	trend = trend_of("descriptors", samples->descriptors);
	/* A visit that is under way has about 15. */
	EXPECT_LE(trend.late, trend.early + 32);
}

TEST_F(soak, a_short_run_loses_no_message_mbuf_or_descriptor)
{
	seconds = 2;
	run_soak(_metadata, self->group, &(struct samples){});
}

TEST_F_TIMEOUT(soak, memory_stays_level_and_fragmentation_does_not_creep, 30 * 24 * 3600)
{
	struct samples samples = {};
	struct trend trend;

	seconds = setting("NPUQ_SOAK_SECONDS", 0);
	if (seconds < SAMPLES)
		SKIP(return, "a run under %d s is all warm-up: see make check-soak", SAMPLES);
	run_soak(_metadata, self->group, &samples);
	trend = trend_of("private KiB", samples.memory);
	EXPECT_LE(trend.late, trend.early + 128);
	trend = trend_of("largest KiB", samples.largest);
	EXPECT_GE(trend.late, trend.early * 2 / 3);
	EXPECT_GE(trend.late, SIZE / 8 / KIB);
}

/* Looking for the largest allocation empties the caches, so the tests above could miss this. */
TEST_F(soak, caches_do_not_scatter_lasting_mbufs_over_the_whole_group)
{
	struct npuq_queue *in = open_queue(self->group, "q"), *out = open_queue(join_group(), "q");
	struct npuq_mbuf *kept[256] = {}, *mbuf;
	uint64_t seed = 1;

	for (int i = 0; i < 30000; i++) {
		size_t at = __builtin_ctzll(next_random(&seed) | 1 << 7) * 32UL +
			    next_random(&seed) % 32;

		mbuf = new_mbuf(self->group, next_random(&seed) % (128 * KIB));
		ASSERT_EQ(0, npuq_enqueue(in, mbuf, 0));
		npuq_mbuf_free(kept[at]);
		ASSERT_EQ(0, npuq_dequeue(out, 0, &kept[at]));
	}
	EXPECT_EQ(0, npuq_mbuf_alloc(self->group, SIZE / 3, 0, &mbuf));
}

TEST_HARNESS_MAIN
