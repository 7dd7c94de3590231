// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <linux/cred.h>
#include <linux/fs.h>
#include <linux/irq_work.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "kmod/npuq_driver.h"
#include "test_driver.h"

#define MAX_TIMES 1000

struct context {
	struct npuq_client *client;
	struct npuq_client_mbuf dma;
	struct page *pinned;
	u8 *pinned_byte;
	struct irq_work dma_done;
	int freed;
};

struct interrupt {
	struct irq_work work;
	kuid_t owner;
	struct test_driver_fault fault;
	bool overflow;
	int result;
};

static void handle_interrupt(struct irq_work *work)
{
	struct interrupt *interrupt = container_of(work, struct interrupt, work);
	const struct test_driver_fault *fault = &interrupt->fault;
	struct npuq_exception exception = {
		.device = fault->device,
		.stream = fault->stream,
		.task = fault->task,
		.error_code = fault->error_code,
		.data = fault->registers,
		.data_size = sizeof(fault->registers),
	};

	WARN_ON(!(preempt_count() & HARDIRQ_MASK));
	if (interrupt->overflow) {
		interrupt->result =
			npuq_report_overflow(interrupt->owner, fault->device, fault->stream,
					     fault->task, fault->error_code);
		return;
	}
	for (u32 i = 0; i < min_t(u32, fault->times, MAX_TIMES); i++)
		interrupt->result = npuq_report_exception(interrupt->owner, &exception);
}

static int raise_fault(const void __user *argument, bool overflow)
{
	struct interrupt interrupt = { .owner = current_fsuid(), .overflow = overflow };

	if (copy_from_user(&interrupt.fault, argument, sizeof(interrupt.fault)))
		return -EFAULT;
	init_irq_work(&interrupt.work, handle_interrupt);
	irq_work_queue(&interrupt.work);
	irq_work_sync(&interrupt.work);
	return interrupt.result;
}

static int invert(struct npuq_client *client)
{
	int input = npuq_client_queue_open(client, "to_device");
	int output = npuq_client_queue_open(client, "from_device");
	struct npuq_client_mbuf in, out;
	int ret;

	if (input < 0 || output < 0)
		return min(input, output);
	ret = npuq_client_wait(client, NPUQ_EVENT_READABLE(input), 10 * HZ);
	if (ret < 0)
		return ret;
	if (!ret)
		return -ETIMEDOUT;
	ret = npuq_client_dequeue(client, input, &in);
	if (ret)
		return ret;
	ret = npuq_client_alloc(client, in.length, &out);
	if (ret)
		return ret;
	for (u64 i = 0; i < min(in.length, out.size); i++)
		((u8 *)out.data)[i] = ~((u8 *)in.data)[i];
	out.head->transaction_id = in.head->transaction_id;
	ret = npuq_client_free(client, &in);
	if (ret)
		return ret;
	return npuq_client_enqueue(client, output, &out);
}

static int end_dma(struct context *context)
{
	u8 *page, first;
	int ret;

	if (!context->dma.data)
		return -EINVAL;
	page = page_address(vmalloc_to_page(context->dma.data));
	first = page[offset_in_page(context->dma.data)];
	ret = npuq_client_free(context->client, &context->dma);
	if (ret)
		return ret;
	return first;
}

static void handle_dma_done(struct irq_work *work)
{
	struct context *context = container_of(work, struct context, dma_done);

	context->freed = npuq_client_free_atomic(context->client, &context->dma);
}

static int end_dma_atomic(struct context *context)
{
	init_irq_work(&context->dma_done, handle_dma_done);
	irq_work_queue(&context->dma_done);
	irq_work_sync(&context->dma_done);
	return context->freed;
}

static int give_back(struct npuq_client *client)
{
	struct npuq_client_mbuf leased;
	int alone = npuq_client_lease(client, npuq_client_queue_open(client, "to_device"), &leased);

	if (alone < 0)
		return alone;
	return npuq_client_give_back(client, &leased) ?: 1000 * alone + (int)leased.deliveries;
}

static int pin(struct context *context, unsigned long address)
{
	if (context->pinned)
		return -EBUSY;
	if (pin_user_pages_fast(address & PAGE_MASK, 1, FOLL_WRITE | FOLL_LONGTERM,
				&context->pinned) != 1)
		return -EFAULT;
	context->pinned_byte = page_address(context->pinned) + offset_in_page(address);
	return *context->pinned_byte;
}

static int unpin(struct context *context)
{
	u8 byte;

	if (!context->pinned)
		return -EINVAL;
	byte = *context->pinned_byte;
	memset(page_address(context->pinned), 0xdd, PAGE_SIZE);
	unpin_user_pages_dirty_lock(&context->pinned, 1, true);
	context->pinned = NULL;
	return byte;
}

static int attach(struct context *context, int fd)
{
	struct npuq_client *client = context->client ? ERR_PTR(-EISCONN) : npuq_client_open(fd);

	if (!IS_ERR(client))
		context->client = client;
	return PTR_ERR_OR_ZERO(client);
}

static long test_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	struct context *context = file->private_data;

	if (command == TEST_DRIVER_FAULT || command == TEST_DRIVER_OVERFLOW)
		return raise_fault((const void __user *)argument, command == TEST_DRIVER_OVERFLOW);
	if (command == TEST_DRIVER_PIN)
		return pin(context, argument);
	if (command == TEST_DRIVER_UNPIN)
		return unpin(context);
	if (command == TEST_DRIVER_ATTACH)
		return attach(context, argument);
	if (!context->client)
		return -ENOTCONN;
	switch (command) {
	case TEST_DRIVER_INVERT:
		return invert(context->client);
	case TEST_DRIVER_START_DMA:
		return npuq_client_ref(context->client, argument, &context->dma);
	case TEST_DRIVER_END_DMA:
		return end_dma(context);
	case TEST_DRIVER_END_DMA_ATOMIC:
		return end_dma_atomic(context);
	case TEST_DRIVER_GIVE_BACK:
		return give_back(context->client);
	default:
		return -ENOTTY;
	}
}

static int test_open(struct inode *inode, struct file *file)
{
	file->private_data = kzalloc(sizeof(struct context), GFP_KERNEL);
	return file->private_data ? 0 : -ENOMEM;
}

static int test_release(struct inode *inode, struct file *file)
{
	struct context *context = file->private_data;

	if (context->client)
		npuq_client_close(context->client);
	if (context->pinned)
		unpin_user_page(context->pinned);
	kfree(context);
	return 0;
}

static const struct file_operations test_operations = {
	.owner = THIS_MODULE,
	.open = test_open,
	.release = test_release,
	.unlocked_ioctl = test_ioctl,
};

static struct miscdevice test_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "npuq_test",
	.fops = &test_operations,
};
module_misc_device(test_device);

MODULE_DESCRIPTION("A stand-in for an NPU driver, for npuq's selftests");
MODULE_LICENSE("Dual MIT/GPL");
