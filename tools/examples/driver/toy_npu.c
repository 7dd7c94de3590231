// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* An accelerator's driver to start from. A timer stands for the hardware and its interrupt. */
#include <linux/cred.h>
#include <linux/fs.h>
#include <linux/hrtimer.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "kmod/npuq_driver.h"
#include "toy_npu.h"

#define TASK_NS (100 * NSEC_PER_USEC)
#define DMA_ALIGNMENT 512

enum stage {
	NEEDS_REQUEST,
	NEEDS_OUTPUT,
	/* Only now does the interrupt touch the task. */
	RUNNING,
	DONE,
};

/* One for each open file. It runs one task at a time. */
struct toy_stream {
	u32 id;
	kuid_t owner;
	struct work_struct work;
	struct hrtimer hardware;

	struct mutex lock;
	/* Null unless it is started. */
	struct npuq_client *client;
	u32 requests, results;

	enum stage stage;
	struct npuq_client_mbuf input, output;
};

static atomic_t last_stream;

/* The program can write the bytes at any time, so nothing here may depend on their staying put. */
static u32 compute(const u8 *input, u8 *output, u64 length)
{
	u8 largest = 0;

	for (u64 i = 0; i < length; i++)
		largest = max_t(u8, largest, input[i]);
	if (!largest)
		return TOY_NPU_DIVIDED_BY_ZERO;
	for (u64 i = 0; i < length; i++)
		output[i] = input[i] * U8_MAX / largest;
	return 0;
}

static enum hrtimer_restart handle_interrupt(struct hrtimer *hardware)
{
	struct toy_stream *stream = container_of(hardware, struct toy_stream, hardware);
	struct npuq_client_mbuf *input = &stream->input, *output = &stream->output;
	u64 length = input->length;
	u32 status = compute(input->data, output->data, length);
	struct toy_npu_request request;

	memcpy(&request, input->head->user_data, sizeof(request));
	/* Before the result, so that the program is still inside the operator. */
	if (status)
		npuq_report_exception(stream->owner, &(struct npuq_exception){
							     .device = TOY_NPU_ID,
							     .stream = stream->id,
							     .task = request.task,
							     .error_code = status,
							     .data = &length,
							     .data_size = sizeof(length),
						     });
	memcpy(output->head->user_data, input->head->user_data, NPUQ_USER_DATA_SIZE);
	output->head->return_code = status;
	output->length = status ? 0 : length;
	/* Pairs with advance(). */
	smp_store_release(&stream->stage, DONE);
	queue_work(system_unbound_wq, &stream->work);
	return HRTIMER_NORESTART;
}

/* On lease, so that it is delivered again if the stream stops before its result is out. */
static bool take_request(struct toy_stream *stream)
{
	int ret = npuq_client_lease(stream->client, stream->requests, &stream->input);

	if (ret < 0)
		return false;
	if (stream->input.length <= TOY_NPU_MAX_BYTES)
		return true;
	npuq_client_fail(stream->client, &stream->input, "too large for the toy NPU");
	/* There may be more behind it. */
	queue_work(system_unbound_wq, &stream->work);
	return false;
}

/* Goes on until it has to wait. A call that fails has the work queued when it is worth repeating. */
static void advance(struct toy_stream *stream)
{
	struct npuq_client *client = stream->client;
	/* Pairs with handle_interrupt(). */
	enum stage stage = smp_load_acquire(&stream->stage);

	if (stage == RUNNING)
		return;
	if (stage == DONE &&
	    !npuq_client_finish(client, &stream->input, &stream->output, stream->results))
		stage = NEEDS_REQUEST;
	if (stage == NEEDS_REQUEST && take_request(stream))
		stage = NEEDS_OUTPUT;
	if (stage == NEEDS_OUTPUT && !npuq_client_alloc_aligned(client, stream->input.length,
								DMA_ALIGNMENT, &stream->output))
		stage = RUNNING;
	stream->stage = stage;
	if (stage == RUNNING)
		hrtimer_start(&stream->hardware, TASK_NS, HRTIMER_MODE_REL);
}

/* The hardware first, since closing the client gives up the mbufs that it works on. */
static void stop(struct toy_stream *stream)
{
	hrtimer_cancel(&stream->hardware);
	if (stream->client)
		npuq_client_close(stream->client);
	stream->client = NULL;
	stream->stage = NEEDS_REQUEST;
}

static void serve(struct work_struct *work)
{
	struct toy_stream *stream = container_of(work, struct toy_stream, work);

	mutex_lock(&stream->lock);
	if (stream->client && !npuq_client_check(stream->client))
		advance(stream);
	else
		stop(stream);
	mutex_unlock(&stream->lock);
}

static int open_queues(struct toy_stream *stream)
{
	int requests = npuq_client_queue_open(stream->client, TOY_NPU_REQUESTS);
	int results = npuq_client_queue_open(stream->client, TOY_NPU_RESULTS);
	const u32 events[] = { NPUQ_EVENT_READABLE(requests), NPUQ_EVENT_WRITABLE(results),
			       NPUQ_EVENT_MEMORY, NPUQ_CLIENT_ENDINGS };
	int ret = min3(requests, results, 0);

	stream->requests = requests;
	stream->results = results;
	for (size_t i = 0; !ret && i < ARRAY_SIZE(events); i++)
		ret = npuq_client_watch(stream->client, events[i], &stream->work);
	return ret;
}

static int start(struct toy_stream *stream, int group_fd)
{
	struct npuq_client *client = stream->client ? ERR_PTR(-EBUSY) : npuq_client_open(group_fd);
	int ret;

	if (IS_ERR(client))
		return PTR_ERR(client);
	stream->client = client;
	stream->owner = current_fsuid();
	ret = open_queues(stream);
	if (ret)
		stop(stream);
	return ret ? ret : (int)stream->id;
}

static long toy_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	struct toy_stream *stream = file->private_data;
	int ret;

	if (command != TOY_NPU_START)
		return -ENOTTY;
	mutex_lock(&stream->lock);
	ret = start(stream, argument);
	mutex_unlock(&stream->lock);
	return ret;
}

static int toy_open(struct inode *inode, struct file *file)
{
	struct toy_stream *stream = kzalloc(sizeof(*stream), GFP_KERNEL_ACCOUNT);

	if (!stream)
		return -ENOMEM;
	stream->id = atomic_inc_return(&last_stream) & INT_MAX;
	mutex_init(&stream->lock);
	INIT_WORK(&stream->work, serve);
	hrtimer_init(&stream->hardware, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
	stream->hardware.function = handle_interrupt;
	file->private_data = stream;
	return 0;
}

static int toy_release(struct inode *inode, struct file *file)
{
	struct toy_stream *stream = file->private_data;

	mutex_lock(&stream->lock);
	stop(stream);
	mutex_unlock(&stream->lock);
	/* Nothing queues it any more. */
	cancel_work_sync(&stream->work);
	kfree(stream);
	return 0;
}

static const struct file_operations toy_operations = {
	.owner = THIS_MODULE,
	.open = toy_open,
	.release = toy_release,
	.unlocked_ioctl = toy_ioctl,
};

static struct miscdevice toy_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "toy_npu",
	.fops = &toy_operations,
};
module_misc_device(toy_device);

MODULE_DESCRIPTION("An example of an accelerator's driver on npuq");
MODULE_LICENSE("Dual MIT/GPL");
