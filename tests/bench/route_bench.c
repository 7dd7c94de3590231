// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Messages a second from a producer, through a router, to one or more consumers, beside ZeroMQ's
 * proxy. Each is a process of its own, and none is pinned.
 */
#include <err.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <npuq.h>
#include <zmq.h>

#include "bench.h"

#define MAX_CONSUMERS 3
#define WARM_UP_NS 50000000
#define MEASURED_NS 200000000
#define ROUND_TIMEOUT_MS 10000
/* Of each message, this many words are written and checked. */
#define WORDS 8
#define GROUP "route-bench"

struct job {
	size_t size;
	unsigned int consumers;
	/* For each queue, and for each of ZeroMQ's high-water marks. 0 leaves the defaults. */
	int depth;
};

/* None of them returns. */
struct roles {
	void (*produce)(const struct job *job);
	void (*forward)(const struct job *job);
	void (*consume)(const struct job *job, unsigned int index);
};

static const char *const outputs[MAX_CONSUMERS] = { "out0", "out1", "out2" };

static void write_number(uint64_t *words, uint64_t number)
{
	for (int i = 0; i < WORDS; i++)
		words[i] = number + i;
}

struct meter {
	uint64_t received;
	uint64_t first_ns;
	uint64_t warm_ns;
	uint64_t warm_count;
	bool reported;
};

/* Each consumer writes its millions of messages a second here, once. */
static int rates[2];

/* Checks the next message, and reports the rate once enough have come. */
static void count(struct meter *meter, const uint64_t *words, bool has_right_size)
{
	uint64_t now;

	for (int i = 0; i < WORDS; i++)
		if (!has_right_size || words[i] != meter->received + i)
			errx(1, "a message is wrong, or out of order");
	if (meter->received++ % 64)
		return;
	now = bench_now_ns();
	meter->first_ns = meter->first_ns ?: now;
	if (!meter->warm_ns && now - meter->first_ns >= WARM_UP_NS) {
		meter->warm_ns = now;
		meter->warm_count = meter->received;
	} else if (meter->warm_ns && now - meter->warm_ns >= MEASURED_NS && !meter->reported) {
		double rate = 1e3 * (double)(meter->received - meter->warm_count) /
			      (double)(now - meter->warm_ns);

		meter->reported = write(rates[1], &rate, sizeof(rate)) > 0;
	}
}

static void check_npuq(int ret)
{
	if (ret < 0)
		errx(1, "%s", npuq_last_error());
}

static struct npuq_queue *open_queue(const struct job *job, const char *name,
				     struct npuq_group **group)
{
	struct npuq_queue_opts opts = { sizeof(opts), .depth = job->depth };
	struct npuq_queue *queue;

	check_npuq(npuq_group_open(GROUP, NULL, group));
	check_npuq(npuq_queue_open(*group, name, &opts, &queue));
	return queue;
}

static void produce_npuq(const struct job *job)
{
	struct npuq_group *group;
	struct npuq_queue *queue = open_queue(job, "in", &group);
	struct npuq_mbuf *mbuf;

	for (uint64_t number = 0;; number++) {
		check_npuq(npuq_mbuf_alloc(group, job->size, NPUQ_FOREVER, &mbuf));
		write_number(npuq_mbuf_data(mbuf), number);
		check_npuq(npuq_enqueue(queue, mbuf, NPUQ_FOREVER));
	}
}

static void forward_npuq(const struct job *job)
{
	const char *input = "in";
	struct npuq_route route = { sizeof(route),	&input, outputs, 1, job->consumers,
				    .depth = job->depth };
	struct npuq_router *router;
	struct npuq_group *group;

	check_npuq(npuq_group_open(GROUP, NULL, &group));
	check_npuq(npuq_router_open(group, &route, &router));
	for (;;)
		check_npuq(npuq_router_run(router, NPUQ_FOREVER));
}

static void consume_npuq(const struct job *job, unsigned int index)
{
	struct npuq_group *group;
	struct npuq_queue *queue = open_queue(job, outputs[index], &group);
	struct meter meter = {};
	struct npuq_mbuf *mbuf;

	for (;;) {
		check_npuq(npuq_dequeue(queue, NPUQ_FOREVER, &mbuf));
		count(&meter, npuq_mbuf_data(mbuf), npuq_mbuf_length(mbuf) == job->size);
		npuq_mbuf_free(mbuf);
	}
}

static void check_zeromq(bool succeeded)
{
	if (!succeeded)
		errx(1, "ZeroMQ: %s", zmq_strerror(zmq_errno()));
}

static void *open_socket(const struct job *job, int type, const char *name,
			 int (*attach)(void *socket, const char *endpoint))
{
	static void *context;
	char endpoint[256];
	int retry_ms = 1;
	void *socket;

	context = context ?: zmq_ctx_new();
	socket = zmq_socket(context, type);
	snprintf(endpoint, sizeof(endpoint), "ipc://%s/%s", getenv("TMPDIR") ?: "/tmp", name);
	check_zeromq(socket);
	if (job->depth)
		check_zeromq(!zmq_setsockopt(socket, ZMQ_SNDHWM, &job->depth, sizeof(int)) &&
			     !zmq_setsockopt(socket, ZMQ_RCVHWM, &job->depth, sizeof(int)));
	check_zeromq(!zmq_setsockopt(socket, ZMQ_RECONNECT_IVL, &retry_ms, sizeof(int)) &&
		     !attach(socket, endpoint));
	return socket;
}

static void produce_zeromq(const struct job *job)
{
	void *socket = open_socket(job, ZMQ_PUSH, "in", zmq_connect);
	zmq_msg_t message;

	for (uint64_t number = 0;; number++) {
		check_zeromq(!zmq_msg_init_size(&message, job->size));
		write_number(zmq_msg_data(&message), number);
		check_zeromq(zmq_msg_send(&message, socket, 0) >= 0);
	}
}

/* It never drops, and tells of every subscriber. */
static int bind_publisher(void *socket, const char *endpoint)
{
	int on = 1;

	return zmq_setsockopt(socket, ZMQ_XPUB_NODROP, &on, sizeof(on)) ||
	       zmq_setsockopt(socket, ZMQ_XPUB_VERBOSE, &on, sizeof(on)) ||
	       zmq_bind(socket, endpoint);
}

static void *open_publisher(const struct job *job)
{
	void *socket = open_socket(job, ZMQ_XPUB, "out", bind_publisher);
	char subscription[2];

	for (unsigned int i = 0; i < job->consumers; i++)
		check_zeromq(zmq_recv(socket, subscription, sizeof(subscription), 0) >= 0);
	return socket;
}

static void forward_zeromq(const struct job *job)
{
	void *out = job->consumers > 1 ? open_publisher(job) :
					 open_socket(job, ZMQ_PUSH, "out", zmq_bind);

	check_zeromq(!zmq_proxy(open_socket(job, ZMQ_PULL, "in", zmq_bind), out, NULL));
}

static void consume_zeromq(const struct job *job, unsigned int index)
{
	void *socket =
		open_socket(job, job->consumers > 1 ? ZMQ_SUB : ZMQ_PULL, "out", zmq_connect);
	struct meter meter = {};
	zmq_msg_t message;

	if (job->consumers > 1)
		check_zeromq(!zmq_setsockopt(socket, ZMQ_SUBSCRIBE, "", 0));
	zmq_msg_init(&message);
	for (;;) {
		check_zeromq(zmq_msg_recv(&message, socket, 0) >= 0);
		count(&meter, zmq_msg_data(&message), zmq_msg_size(&message) == job->size);
	}
}

static pid_t fork_role(const struct job *job, const struct roles *roles, unsigned int role)
{
	pid_t pid = fork();

	if (pid < 0)
		err(1, "fork");
	if (pid)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (role < job->consumers)
		roles->consume(job, role);
	else if (role == job->consumers)
		roles->forward(job);
	else
		roles->produce(job);
	_exit(1);
}

/* The slowest consumer's rate. */
static double measure(const struct bench_row *row, const struct bench_contender *self)
{
	const struct job *job = row->data;
	unsigned int roles = job->consumers + 2;
	pid_t pids[MAX_CONSUMERS + 2];
	double slowest = 0, rate;
	bool failed = false;

	if (pipe(rates))
		err(1, "pipe");
	for (unsigned int i = 0; i < roles; i++)
		pids[i] = fork_role(job, self->data, i);
	for (unsigned int i = 0; !failed && i < job->consumers; i++) {
		failed = poll(&(struct pollfd){ rates[0], POLLIN }, 1, ROUND_TIMEOUT_MS) != 1 ||
			 read(rates[0], &rate, sizeof(rate)) != sizeof(rate);
		if (!failed && (!i || rate < slowest))
			slowest = rate;
	}
	/* Consumers first, so that none of them sees what the others' end does to the stream. */
	for (unsigned int i = 0; i < roles; i++) {
		int status;

		kill(pids[i], SIGKILL);
		failed |= waitpid(pids[i], &status, 0) < 0 || !WIFSIGNALED(status) ||
			  WTERMSIG(status) != SIGKILL;
	}
	close(rates[0]);
	close(rates[1]);
	npuq_group_remove(GROUP);
	if (failed)
		errx(1, "%s: %s failed or hung", row->name, self->name);
	return slowest;
}

static void run(const char *name, const char *title, struct job job)
{
	static const struct roles npuq = { produce_npuq, forward_npuq, consume_npuq };
	static const struct roles zeromq = { produce_zeromq, forward_zeromq, consume_zeromq };

	bench_run(&(struct bench_row){
		.name = name,
		.title = title,
		.unit = "M/s",
		.target = 2,
		.data = &job,
		.contenders = { { "npuq", measure, &npuq }, { "zeromq", measure, &zeromq } },
	});
}

int main(int argc, char **argv)
{
	bench_init(argc, argv);
	bench_sort_rounds_by_distance();
	run("small", "64 B through a route, one to one", (struct job){ 64, 1, 4096 });
	run("defaults", "The same, each at its default depth", (struct job){ 64, 1 });
	run("medium", "4 KiB through a route, one to one", (struct job){ 4096, 1, 4096 });
	run("large", "1 MiB through a route, one to one", (struct job){ 1 << 20, 1, 64 });
	run("fan", "64 B through a route, one to three", (struct job){ 64, 3, 4096 });
	run("large-fan", "1 MiB through a route, one to three", (struct job){ 1 << 20, 3, 64 });
	return 0;
}
