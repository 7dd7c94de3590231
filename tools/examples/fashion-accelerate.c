// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Runs an operator on driver/toy_npu.c, whose fault at an all-black image ends in a dump. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "driver/toy_npu.h"
#include "fashion.h"

#define IMAGES 100
/* The step at which the camera gives nothing. */
#define BLACK_IMAGE 42

static struct npuq_group *group;
static struct npuq_queue *requests, *results;
static struct npuq_run *run;
static struct npuq_task task;

static void load_model(void)
{
	struct npuq_dbg_builder *builder;
	struct npuq_binding *binding;
	struct npuq_model *model;
	struct npuq_dbg *dbg;

	must(npuq_dbg_builder_create("enhance", &builder));
	npuq_dbg_builder_add_kernel(builder, "stretch_contrast", "RealDiv", &raw_image, 1, NULL, 0);
	must(npuq_dbg_builder_finish(builder, &dbg));
	/* The driver knows only a stream and a task. This gives them the operator's name. */
	must(npuq_binding_create(dbg, &binding));
	must(npuq_binding_bind(binding, task.stream, task.task, 0));
	must(npuq_model_register(group, dbg, binding, &model));
	must(npuq_run_open(group, model,
			   &(struct npuq_run_opts){ sizeof(struct npuq_run_opts),
						    .device = TOY_NPU_ID },
			   &run));
	npuq_model_close(model);
	npuq_binding_destroy(binding);
	npuq_dbg_close(dbg);
}

/* Returns the device's status. */
static int stretch_contrast(struct npuq_mbuf *input)
{
	struct toy_npu_request header = { task.task };
	struct npuq_mbuf *request, *result;
	struct npuq_op op;
	int status;

	must(npuq_mbuf_ref(input, &request));
	must(npuq_flow_set_user_data(request, &header, sizeof(header), 0));
	must(npuq_op_begin(run, &task, &(struct npuq_operand){ NPUQ_INPUT, input }, 1, &op));
	must(npuq_enqueue(requests, request, NPUQ_FOREVER));
	must(npuq_dequeue(results, NPUQ_FOREVER, &result));
	must(npuq_op_end(&op));
	status = npuq_mbuf_head(result)->return_code;
	if (!status && !memchr(npuq_mbuf_data(result), UINT8_MAX, PIXELS))
		errx(1, "the device's result has no white");
	npuq_mbuf_free(result);
	return status;
}

int main(int argc, char **argv)
{
	int device, stream, faults = 0;
	gzFile images;

	if (argc != 2)
		errx(2, "usage: fashion-accelerate DATASET");
	images = open_data(argv[1], "t10k", false);
	must(npuq_group_open(NULL, NULL, &group));
	must(npuq_queue_open(group, TOY_NPU_REQUESTS, NULL, &requests));
	must(npuq_queue_open(group, TOY_NPU_RESULTS, NULL, &results));
	device = open(TOY_NPU_DEVICE, O_RDWR | O_CLOEXEC);
	stream = device < 0 ? -1 : ioctl(device, TOY_NPU_START, npuq_group_device_fd(group));
	if (stream < 0)
		err(1, TOY_NPU_DEVICE);
	task.stream = stream;
	must(npuq_stream_register(group, TOY_NPU_ID, task.stream));
	load_model();

	for (int step = 0; step < IMAGES; step++) {
		struct npuq_mbuf *input;

		must(npuq_mbuf_alloc(group, PIXELS, NPUQ_FOREVER, &input));
		if (gzread(images, npuq_mbuf_data(input), PIXELS) != PIXELS)
			errx(1, "%s has too few images", argv[1]);
		if (step == BLACK_IMAGE)
			memset(npuq_mbuf_data(input), 0, PIXELS);
		npuq_run_set_step(run, step);
		faults += !!stretch_contrast(input);
		npuq_mbuf_free(input);
	}
	printf("The device enhanced %d images, and faulted on %d\n", IMAGES - faults, faults);

	close(device);
	gzclose(images);
	npuq_run_close(run);
	npuq_queue_close(requests);
	npuq_queue_close(results);
	npuq_group_close(group);
	return 0;
}
