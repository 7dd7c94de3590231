// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* From a queue in one group to a queue in another, and back. */
#include <errno.h>
#include <npuq.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "contenders.h"
#include "queue/play.h"

#define KEY_FILE "/tmp/key"
/* As ZeroMQ's high-water marks are. */
#define SMALL_DEPTH 4096
#define LARGE_DEPTH 4
#define MAX_BATCH 1024

static struct npuq_group *group;
static struct npuq_queue *outgoing, *incoming;
static struct npuq_endpoint *endpoint;
static struct npuq_channel *sender, *receiver;
static struct npuq_mbuf *batch[MAX_BATCH];
static unsigned int batch_size, batched;
static volatile struct {
	bool linked[SIDES];
	bool finished;
} * progress;

INLINE int must(int result)
{
	if (result < 0)
		errx(1, "%s", npuq_last_error());
	return result;
}

INLINE struct npuq_mbuf *make_message(const struct job *job, uint64_t number)
{
	struct npuq_mbuf *mbuf;

	must(endpoint ? npuq_endpoint_alloc(endpoint, job->size, NPUQ_FOREVER, &mbuf) :
			npuq_mbuf_alloc(group, job->size, NPUQ_FOREVER, &mbuf));
	write_payload(job, npuq_mbuf_data(mbuf), number);
	return mbuf;
}

INLINE uint64_t use_message(const struct job *job, struct npuq_mbuf *mbuf)
{
	uint64_t number = read_payload(job, npuq_mbuf_data(mbuf));

	if (npuq_mbuf_length(mbuf) != job->size)
		errx(1, "message %" PRIu64 " has the wrong length", number);
	npuq_mbuf_free(mbuf);
	return number;
}

static void flush(void)
{
	for (unsigned int sent = 0; sent < batched;)
		sent += must(npuq_channel_send_batch(sender, batch + sent, batched - sent,
						     NPUQ_FOREVER));
	batched = 0;
}

INLINE void send_on_channel(const struct job *job, uint64_t number)
{
	batch[batched++] = make_message(job, number);
	if (batched == batch_size || number & LAST)
		flush();
}

INLINE uint64_t receive_on_channel(const struct job *job)
{
	struct npuq_mbuf *mbuf;
	int result;

	if (batched)
		flush();
	do
		result = npuq_channel_receive(receiver, job->spin ? 0 : NPUQ_FOREVER, &mbuf);
	while (result == -EAGAIN);
	must(result);
	return use_message(job, mbuf);
}

INLINE void send_on_queue(const struct job *job, uint64_t number)
{
	must(npuq_enqueue(outgoing, make_message(job, number), NPUQ_FOREVER));
}

INLINE uint64_t receive_on_queue(const struct job *job)
{
	struct npuq_mbuf *mbuf;

	must(npuq_dequeue(incoming, NPUQ_FOREVER, &mbuf));
	return use_message(job, mbuf);
}

static void prepare(const struct job *job)
{
	char key[NPUQ_KEY_TEXT_SIZE];

	prepare_network(job);
	progress = shared_memory(sizeof(*progress));
	setenv("NPUQ_BACKEND", "embedded", 1);
	unsetenv("NPUQ_DIR");
	must(npuq_key_generate(key));
	must(npuq_file_save(KEY_FILE, NPUQ_FILE_PRIVATE, key, strlen(key)));
}

static void open_queues(enum side side, uint32_t depth)
{
	/* It is quicker to make than the default one. */
	const struct npuq_group_opts small_group = { sizeof(small_group), .size = 32 << 20,
						     .max_mbufs = 1 << 15 };
	const struct npuq_queue_opts opts = { .struct_size = sizeof(opts), .depth = depth };

	must(npuq_group_open(side == CLIENT ? "client" : "server", depth ? &small_group : NULL,
			     &group));
	must(npuq_queue_open(group, "out", &opts, &outgoing));
	must(npuq_queue_open(group, "in", &opts, &incoming));
}

static void open_endpoint(enum carrier carrier)
{
	struct npuq_endpoint_opts opts = { sizeof(opts) };

	if (carrier == TCP_ENCRYPTED)
		opts.key_file = KEY_FILE;
	else
		opts.flags = NPUQ_PLAINTEXT;
	must(npuq_endpoint_open(group, &opts, &endpoint));
}

static bool is_linked(void)
{
	struct npuq_endpoint_stats stats = { sizeof(stats) };

	must(npuq_endpoint_stats(endpoint, &stats));
	return !stats.unlinked;
}

static void open_channels(enum carrier carrier, enum side side)
{
	const char *scheme = carrier == TCP || carrier == TCP_ENCRYPTED ? "tcp" : "ucx";
	char url[32];

	open_endpoint(carrier);
	snprintf(url, sizeof(url), "%s://127.0.0.1:%d", scheme, 7000 + !side);
	must(npuq_channel_open(endpoint, NPUQ_RECEIVER, "in", url, NULL, &receiver));
	snprintf(url, sizeof(url), "%s://127.0.0.1:%d", scheme, 7000 + side);
	must(npuq_channel_open(endpoint, NPUQ_SENDER, "out", url, NULL, &sender));
}

/* Until both sides' links are up, each needs the other to keep working. */
static void link_up(enum side side)
{
	while (!progress->linked[CLIENT] || !progress->linked[SERVER]) {
		npuq_endpoint_run(endpoint, 0);
		progress->linked[side] = is_linked();
	}
}

static void carry_until_finished(void)
{
	flush();
	while (!progress->finished)
		npuq_endpoint_run(endpoint, WARM_UP_NS);
}

static double run_in_process(const struct job *job, enum side side, uint32_t depth, bool batching)
{
	double figure;

	batch_size = batching && job->size == SMALL_SIZE ? (depth ?: NPUQ_DEFAULT_DEPTH) / 4 : 1;
	open_queues(side, depth);
	open_channels(carrier_of(job), side);
	link_up(side);
	figure = play(job, side, send_on_channel, receive_on_channel);
	/* The server's last reply may still be on its way. */
	if (side == CLIENT)
		progress->finished = true;
	carry_until_finished();
	return figure;
}

static uint32_t tuned_depth(const struct job *job)
{
	return job->size == SMALL_SIZE ? SMALL_DEPTH : LARGE_DEPTH;
}

static double run_tuned(const struct job *job, enum side side)
{
	return run_in_process(job, side, tuned_depth(job), true);
}

static double run_default_depth(const struct job *job, enum side side)
{
	return run_in_process(job, side, 0, true);
}

static double run_single(const struct job *job, enum side side)
{
	return run_in_process(job, side, tuned_depth(job), false);
}

/* The channels have processes of their own, as with the command, on their stages' processors. */
static double run_apart(const struct job *job, enum side side)
{
	bool carrying = fork_dependent();
	double figure;

	open_queues(side, tuned_depth(job));
	if (carrying) {
		open_channels(carrier_of(job), side);
		carry_until_finished();
		_exit(0);
	}
	figure = play(job, side, send_on_queue, receive_on_queue);
	meet();
	progress->finished = true;
	wait(NULL);
	return figure;
}

void load_ucx_transport(void)
{
	char name[32];

	snprintf(name, sizeof(name), "channel-bench-%d", getpid());
	must(npuq_group_open(name, NULL, &group));
	must(npuq_group_remove(name));
	open_endpoint(UCX_OVER_TCP);
	/* It connects only once the endpoint runs. */
	must(npuq_channel_open(endpoint, NPUQ_SENDER, "out", "ucx://127.0.0.1:1", NULL, &sender));
	npuq_endpoint_close(endpoint);
	endpoint = NULL;
	npuq_group_close(group);
}

const struct transport npuq_transport = { prepare, run_tuned };
const struct transport default_transport = { prepare, run_default_depth };
const struct transport single_transport = { prepare, run_single };
const struct transport apart_transport = { prepare, run_apart };
