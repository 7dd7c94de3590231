// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What a span adds to a call, beside an LTTng-UST event; and how interning grows. */
#include <err.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <npuq.h>

#include "bench.h"

#define BURSTS 63
/* So short that most are not preempted, and that none is lost however late the tracer is. */
#define BURST_SPANS 2000
#define BASELINE_TRIES 64
#define NAME_SIZE 64
#define PEER_SCRIPT "tests/bench/trace_lttng.sh"

#define STRING(number) #number
#define TEXT_OF(macro) STRING(macro)

#define must(call) ((call) ? errx(1, "%s: %s", #call, npuq_last_error()) : (void)0)

/* Makes BURST_SPANS calls that would each be a span. */
struct work {
	void (*burst)(void);
};

static struct npuq_group *group;
static struct npuq_queue *queue;
static struct npuq_run *run;
static struct npuq_mbuf *mbuf;
static char *peer_program;

static void run_operators(void)
{
	const struct npuq_operand operands[] = { { NPUQ_INPUT, mbuf }, { NPUQ_OUTPUT, mbuf } };
	struct npuq_op op;

	for (unsigned int i = 0; i < BURST_SPANS; i++) {
		must(npuq_op_begin(run, &(struct npuq_task){}, operands, 2, &op));
		must(npuq_op_end(&op));
	}
}

static void move_messages(void)
{
	for (unsigned int i = 0; i < BURST_SPANS / 2; i++) {
		must(npuq_enqueue(queue, mbuf, NPUQ_FOREVER));
		must(npuq_dequeue(queue, NPUQ_FOREVER, &mbuf));
	}
}

static void pass_turn(int socket)
{
	char byte = 0;

	if (write(socket, &byte, 1) != 1 || read(socket, &byte, 1) != 1)
		errx(1, "the tracer has gone");
}

/* Reads spans all along, and answers each byte once it has caught up. */
static _Noreturn void be_the_tracer(int socket)
{
	const struct npuq_trace_summary *summary;
	struct npuq_tracer *tracer;
	struct npuq_trace *trace;
	char byte;

	must(npuq_group_open(NULL, NULL, &group));
	must(npuq_tracer_start(group, NULL, &tracer));
	for (;;) {
		bool asked = poll(&(struct pollfd){ socket, POLLIN }, 1, 0);

		must(npuq_tracer_run(tracer, 1000000));
		if (asked && (read(socket, &byte, 1) != 1 || write(socket, &byte, 1) != 1))
			break;
	}
	must(npuq_tracer_stop(tracer, &trace));
	must(npuq_trace_summarise(trace, &summary));
	npuq_group_close(group);
	_exit(summary->recordings->spans != (uint64_t)BURSTS * BURST_SPANS ||
	      summary->recordings->lost);
}

/* A call's nanoseconds in the median burst. @socket is the tracer's, or -1. */
static double time_bursts(const struct work *work, int socket)
{
	double costs[BURSTS];

	for (unsigned int burst = 0; burst < BURSTS; burst++) {
		uint64_t start;

		if (socket >= 0)
			pass_turn(socket);
		start = bench_now_ns();
		work->burst();
		costs[burst] = (double)(bench_now_ns() - start) / BURST_SPANS;
	}
	return bench_median(costs, BURSTS);
}

static double measure_untraced(const struct bench_row *row, const struct bench_contender *self)
{
	return time_bursts(row->data, -1);
}

/* The best of many, since a slow spell would flatter the span that it is subtracted from. */
static double lowest_untraced(const struct work *work)
{
	double lowest = INFINITY;

	for (unsigned int try = 0; try < BASELINE_TRIES; try++)
		lowest = fmin(lowest, time_bursts(work, -1));
	return lowest;
}

static double measure_span(const struct bench_row *row, const struct bench_contender *self)
{
	double untraced = lowest_untraced(row->data), traced;
	int sockets[2], status;
	pid_t tracer;

	fflush(stdout);
	tracer = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) ? -1 : fork();
	if (tracer < 0)
		err(1, "cannot start the tracer");
	close(sockets[tracer ? 0 : 1]);
	if (!tracer)
		be_the_tracer(sockets[0]);
	traced = time_bursts(row->data, sockets[1]);
	close(sockets[1]);
	if (waitpid(tracer, &status, 0) < 0 || status)
		errx(1, "the tracer did not get every span");
	return traced - untraced;
}

static double measure_lttng(const struct bench_row *row, const struct bench_contender *self)
{
	return bench_program_figure((const char *const[]){
		"sh", PEER_SCRIPT, peer_program, TEXT_OF(BURSTS), TEXT_OF(BURST_SPANS), NULL });
}

static void open_model(void)
{
	const struct npuq_tensor_desc tensor = { NPUQ_DT_FLOAT, NPUQ_FORMAT_ND, { 1, { 16 } } };
	struct npuq_dbg_builder *builder;
	struct npuq_binding *binding;
	struct npuq_model *model;
	struct npuq_dbg *dbg;

	must(npuq_dbg_builder_create("net", &builder));
	must(npuq_dbg_builder_add_kernel(builder, "act", "Relu", &tensor, 1, &tensor, 1));
	must(npuq_dbg_builder_finish(builder, &dbg));
	must(npuq_binding_create(dbg, &binding));
	must(npuq_binding_bind_file_ids(binding));
	must(npuq_model_register(group, dbg, binding, &model));
	must(npuq_run_open(group, model, NULL, &run));
	npuq_model_close(model);
	npuq_binding_destroy(binding);
	npuq_dbg_close(dbg);
}

static void bench_span(const char *name, const char *title, const struct work *work)
{
	bench_run(&(struct bench_row){
		.name = name,
		.title = title,
		.unit = "ns",
		.lower_is_better = true,
		.target = 0.5,
		.data = work,
		.contenders = { { "npuq", measure_span },
				{ "lttng", measure_lttng },
				{ "untraced call", measure_untraced, .aside = true } },
	});
}

/* Nanoseconds for each node of a list, all with different names. */
static double measure_interning(const struct bench_row *row, const struct bench_contender *self)
{
	uint32_t count = *(const uint32_t *)self->data;
	struct npuq_node_names *rows = malloc(count * sizeof(*rows));
	struct npuq_node_text *nodes = malloc(count * sizeof(*nodes));
	char *text = malloc((size_t)count * NAME_SIZE);
	struct npuq_names *names;
	uint64_t start, took;

	if (!rows || !nodes || !text)
		err(1, "cannot make the nodes");
	memset(rows, 1, count * sizeof(*rows));
	for (uint32_t i = 0; i < count; i++) {
		char *name = text + (size_t)i * NAME_SIZE;
		int length =
			snprintf(name, NAME_SIZE, "model/layer.%u/attention/MatMul_%u", i / 64, i);

		nodes[i] = (struct npuq_node_text){ { name, length }, NPUQ_TEXT("MatMulV2") };
	}
	start = bench_now_ns();
	must(npuq_names_create(&names));
	must(npuq_names_intern_nodes(names, nodes, count, rows));
	took = bench_now_ns() - start;
	for (uint32_t i = 0; i < count; i++)
		if (rows[i].name->index != i + 1 ||
		    strcmp(rows[i].name->text.data, nodes[i].name.data))
			errx(1, "node %u has the wrong name", i);
	npuq_names_destroy(names);
	free(rows);
	free(nodes);
	free(text);
	return (double)took / count;
}

int main(int argc, char **argv)
{
	char name[NPUQ_GROUP_NAME_SIZE];

	bench_init(argc, argv);
	snprintf(name, sizeof(name), "trace-bench-%d", getpid());
	if (asprintf(&peer_program, "%.*slttng", (int)(strlen(argv[0]) - strlen("bench")),
		     argv[0]) < 0 ||
	    setenv("NPUQ_GROUP", name, 1))
		err(1, "cannot start");
	must(npuq_group_open(NULL, NULL, &group));
	must(npuq_queue_open(group, "q", NULL, &queue));
	must(npuq_mbuf_alloc(group, 64, 0, &mbuf));
	open_model();
	bench_span("operator", "what a span adds to an operator's begin and end",
		   &(struct work){ run_operators });
	bench_span("queue", "what a span adds to an enqueue or a dequeue",
		   &(struct work){ move_messages });
	npuq_run_close(run);
	npuq_queue_close(queue);
	npuq_group_close(group);
	must(npuq_group_remove(NULL));

	bench_run(&(struct bench_row){
		.name = "names",
		.title = "interning a node list, for each node",
		.unit = "ns",
		.lower_is_better = true,
		.target = 1.5,
		.contenders = { { "1M nodes", measure_interning, &(uint32_t){ 1000000 } },
				{ "100K nodes", measure_interning, &(uint32_t){ 100000 } },
				{ "4M nodes", measure_interning, &(uint32_t){ 4000000 },
				  .aside = true } },
	});
	return 0;
}
