// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The third stage: scores each image, and sends its best class on. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fashion.h"

static struct npuq_group *group;
static struct npuq_run *run;
static struct npuq_mbuf *weights;
/* The transaction id of the image at which to hang, like a stuck device, or 0. */
static uint64_t hang_at;
/* The id from which dense forgets its bias: a regression for npuq dump compare to find. */
static uint64_t regress_at = UINT64_MAX;

static void load_model(const char *path)
{
	const struct npuq_tensor_desc inputs[] = {
		image,
		{ NPUQ_DT_FLOAT, NPUQ_FORMAT_ND, { 2, { CLASSES, PIXELS + 1 } } },
	};
	const struct npuq_tensor_desc scores = { NPUQ_DT_FLOAT,
						 NPUQ_FORMAT_ND,
						 { 1, { CLASSES } } };
	const struct npuq_tensor_desc label = { NPUQ_DT_INT32, NPUQ_FORMAT_ND, { 1, { 1 } } };
	struct npuq_dbg_builder *builder;
	struct npuq_bytes file;

	must(npuq_file_map(path, &file));
	if (file.size != sizeof(weights_t))
		errx(1, "%s is not what fashion-train writes", path);
	must(npuq_mbuf_alloc(group, file.size, NPUQ_FOREVER, &weights));
	memcpy(npuq_mbuf_data(weights), file.data, file.size);
	npuq_file_unmap(&file);

	must(npuq_dbg_builder_create("classifier", &builder));
	npuq_dbg_builder_add_kernel(builder, "dense", "MatMul", inputs, 2, &scores, 1);
	npuq_dbg_builder_add_kernel(builder, "best_class", "ArgMax", &scores, 1, &label, 1);
	run = start_run(group, builder);
}

static void dense(struct npuq_mbuf *in, struct npuq_mbuf *out)
{
	const struct npuq_operand operands[] = { { NPUQ_INPUT, in },
						 { NPUQ_INPUT, weights },
						 { NPUQ_OUTPUT, out } };
	const float *pixels = npuq_mbuf_data(in), *row = npuq_mbuf_data(weights);
	float *scores = npuq_mbuf_data(out);
	struct npuq_op op;

	must(npuq_op_begin(run, &(struct npuq_task){ .task = 0, .name = "dense" }, operands, 3,
			   &op));
	for (int label = 0; label < CLASSES; label++, row += PIXELS + 1) {
		float sum = npuq_flow_transaction_id(in) < regress_at ? row[PIXELS] : 0;

		for (size_t i = 0; i < PIXELS; i++)
			sum += row[i] * pixels[i];
		scores[label] = sum;
	}
	if (npuq_flow_transaction_id(in) == hang_at) {
		dprintf(STDOUT_FILENO, "%d\n", getpid());
		pause();
	}
	must(npuq_op_end(&op));
}

static void best_class(struct npuq_mbuf *in, struct npuq_mbuf *out)
{
	const struct npuq_operand operands[] = { { NPUQ_INPUT, in }, { NPUQ_OUTPUT, out } };
	const float *scores = npuq_mbuf_data(in);
	int32_t *best = npuq_mbuf_data(out);
	struct npuq_op op;

	must(npuq_op_begin(run, &(struct npuq_task){ .task = 1, .name = "best_class" }, operands, 2,
			   &op));
	*best = 0;
	for (int label = 1; label < CLASSES; label++)
		if (scores[label] > scores[*best])
			*best = label;
	must(npuq_op_end(&op));
}

/* Frees @in, and gives its result the same flow info. */
static struct npuq_mbuf *apply(void (*compute)(struct npuq_mbuf *, struct npuq_mbuf *),
			       struct npuq_mbuf *in, size_t size)
{
	struct npuq_mbuf *out;

	must(npuq_mbuf_alloc(group, size, NPUQ_FOREVER, &out));
	must(npuq_flow_copy(out, in));
	compute(in, out);
	npuq_mbuf_free(in);
	return out;
}

int main(int argc, char **argv)
{
	const char *regression = getenv("FASHION_REGRESS_AT");
	struct npuq_queue *input, *output;
	struct npuq_mbuf *mbuf;
	struct npuq_flow flow;

	if (argc < 2)
		errx(2, "usage: fashion-classify WEIGHTS [HANG_AT]");
	hang_at = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
	if (regression)
		regress_at = strtoull(regression, NULL, 10);
	must(npuq_group_open(NULL, NULL, &group));
	must(npuq_queue_open(group, "normalised", NULL, &input));
	must(npuq_queue_open(group, "results", NULL, &output));
	load_model(argv[1]);

	for (;;) {
		must(npuq_dequeue(input, NPUQ_FOREVER, &mbuf));
		if (is_last(mbuf))
			break;
		npuq_run_set_step(run, npuq_flow_transaction_id(mbuf) - 1);
		mbuf = apply(dense, mbuf, CLASSES * sizeof(float));
		mbuf = apply(best_class, mbuf, sizeof(int32_t));
		must(npuq_flow_get(mbuf, &flow));
		flow.end_time = now_ns();
		must(npuq_flow_set(mbuf, &flow));
		must(npuq_enqueue(output, mbuf, NPUQ_FOREVER));
	}
	must(npuq_enqueue(output, mbuf, NPUQ_FOREVER));

	npuq_run_close(run);
	npuq_queue_close(input);
	npuq_queue_close(output);
	npuq_group_close(group);
	return 0;
}
