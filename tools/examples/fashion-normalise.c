// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The second stage: one operator, which turns bytes into floats from 0 to 1. */
#include "fashion.h"

static void run_operator(struct npuq_run *run, struct npuq_mbuf *in, struct npuq_mbuf *out)
{
	const struct npuq_operand operands[] = { { NPUQ_INPUT, in }, { NPUQ_OUTPUT, out } };
	struct npuq_op op;

	must(npuq_op_begin(run, &(struct npuq_task){ .name = "normalise" }, operands, 2, &op));
	normalise(npuq_mbuf_data(in), npuq_mbuf_data(out));
	must(npuq_op_end(&op));
}

int main(void)
{
	struct npuq_queue *input, *output;
	struct npuq_dbg_builder *builder;
	struct npuq_mbuf *in, *out;
	struct npuq_group *group;
	struct npuq_run *run;

	must(npuq_group_open(NULL, NULL, &group));
	must(npuq_queue_open(group, "raw", NULL, &input));
	must(npuq_queue_open(group, "normalised", NULL, &output));
	must(npuq_dbg_builder_create("preprocess", &builder));
	npuq_dbg_builder_add_kernel(builder, "normalise", "RealDiv", &raw_image, 1, &image, 1);
	run = start_run(group, builder);

	for (;;) {
		must(npuq_dequeue(input, NPUQ_FOREVER, &in));
		if (is_last(in))
			break;
		must(npuq_mbuf_alloc(group, PIXELS * sizeof(float), NPUQ_FOREVER, &out));
		must(npuq_flow_copy(out, in));
		must(npuq_flow_set_tensor(out, &image));
		npuq_run_set_step(run, npuq_flow_transaction_id(in) - 1);
		run_operator(run, in, out);
		npuq_mbuf_free(in);
		must(npuq_enqueue(output, out, NPUQ_FOREVER));
	}
	must(npuq_enqueue(output, in, NPUQ_FOREVER));

	npuq_run_close(run);
	npuq_queue_close(input);
	npuq_queue_close(output);
	npuq_group_close(group);
	return 0;
}
