// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>

#include "acl/execution.h"
#include "common/array.h"
#include "common/error.h"
#include "exception/run.h"

/* For one stream. A program that waits on events never tells that the older ones have ended. */
#define MOST_QUEUED 8
#define RECENT_EXECUTIONS 4

enum state {
	IDLE,
	/* It belongs to a thread that is inside AscendCL. */
	CALLING,
	QUEUED,
};

/* Each has a run to itself, which a later execution of the model uses again. */
struct npuq_acl_execution {
	enum state state;
	struct npuq_run *run;
	struct npuq_op op;
	struct npuq_operand inputs[ACL_MOST_INPUTS];
	unsigned int input_count;
	/* Each context has its own null stream. */
	struct aclrtContext *context;
	struct aclrtStream *stream;
	uint64_t queued_at;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static array_of(struct npuq_acl_execution *) executions;
static _Atomic uint64_t queued_so_far;

/* The parent's runs are of no use, and one of its threads may have been changing the list. */
static void start_anew(void)
{
	pthread_mutex_init(&lock, NULL);
	memset(&executions, 0, sizeof(executions));
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, start_anew);
}

/* Under the lock, as are the next four. */
static void finish(struct npuq_acl_execution *execution)
{
	if (execution->op.run)
		npuq_op_cancel(&execution->op);
	execution->op.run = NULL;
	for (unsigned int i = 0; i < execution->input_count; i++)
		npuq_mbuf_free(execution->inputs[i].mbuf);
	execution->input_count = 0;
	execution->state = IDLE;
}

/* With a null @model_id, of any model. */
static void close_idle(const uint32_t *model_id)
{
	for (size_t i = executions.count; i--;) {
		struct npuq_acl_execution *execution = executions.items[i];

		if (execution->state != IDLE ||
		    (model_id && execution->run->entry->model_id != *model_id))
			continue;
		executions.items[i] = executions.items[--executions.count];
		npuq_run_close(execution->run);
		free(execution);
	}
}

static int take_idle(const struct npuq_acl_launch *launch, uint32_t device, bool queued,
		     struct npuq_acl_execution **out)
{
	struct npuq_run_opts opts = { sizeof(opts), .model_id = launch->model_id, .device = device,
				      .max_open = RECENT_EXECUTIONS };
	struct npuq_acl_execution *execution;
	int ret;

	for (size_t i = 0; i < executions.count; i++) {
		const struct npuq_run *run = executions.items[i]->run;

		*out = executions.items[i];
		if ((*out)->state == IDLE && run->model == launch->model && run->queued == queued &&
		    run->entry->model_id == launch->model_id && run->entry->device == device)
			return 0;
	}
	execution = array_reserve(&executions, 1) ? NULL : calloc(1, sizeof(*execution));
	if (!execution)
		return npuq_fail_nomem();
	ret = npuq_run_open(launch->group, launch->model, &opts, &execution->run);
	if (ret == -ENFILE) {
		close_idle(NULL);
		ret = npuq_run_open(launch->group, launch->model, &opts, &execution->run);
	}
	if (ret) {
		free(execution);
		return ret;
	}
	execution->run->queued = queued;
	*out = executions.items[executions.count++] = execution;
	return 0;
}

static bool is_repeat(const struct npuq_acl_execution *a, const struct npuq_acl_execution *b)
{
	bool same = a->run->entry->model_id == b->run->entry->model_id &&
		    a->input_count == b->input_count;

	for (unsigned int i = 0; same && i < a->input_count; i++)
		same = a->inputs[i].device_address == b->inputs[i].device_address;
	return same;
}

/* It stands for earlier executions on the same buffers, and may push out its stream's oldest. */
static void enqueue(struct npuq_acl_execution *newest)
{
	struct npuq_acl_execution *oldest = NULL;
	unsigned int count = 0;

	for (size_t i = 0; i < executions.count; i++) {
		struct npuq_acl_execution *each = executions.items[i];

		if (each->state != QUEUED || each->stream != newest->stream ||
		    each->context != newest->context)
			continue;
		if (is_repeat(each, newest))
			finish(each);
		else if (!count++ || each->queued_at < oldest->queued_at)
			oldest = each;
	}
	if (count >= MOST_QUEUED)
		finish(oldest);
	newest->queued_at = ++queued_so_far;
	newest->state = QUEUED;
}

/* An input that cannot be copied now stays on the device, and is read at a fault. */
static void copy_input(const struct npuq_acl_launch *launch, struct npuq_operand *input)
{
	struct npuq_mbuf *copy;

	if (!input->device_address || !input->size ||
	    npuq_mbuf_alloc(launch->group, input->size, 0, &copy))
		return;
	if (launch->acl->copy(npuq_mbuf_data(copy), input->size,
			      (const void *)(uintptr_t)input->device_address, input->size,
			      ACL_DEVICE_TO_HOST))
		npuq_mbuf_free(copy);
	else
		*input = (struct npuq_operand){ NPUQ_INPUT, copy, .size = input->size };
}

/* A buffer of another size, as with a dynamic batch or image preprocessing, is kept as bytes. */
static bool fills(const struct npuq_tensor_desc *desc, uint64_t buffer_size)
{
	uint64_t size;

	return desc->dtype != NPUQ_DT_UNDEFINED &&
	       !npuq_tensor_size(desc->dtype, desc->shape.dims, desc->shape.rank, &size) &&
	       size == buffer_size;
}

static int open_bracket(struct npuq_acl_execution *execution, const struct npuq_acl_launch *launch,
			const struct aclmdlDataset *inputs)
{
	const struct npuq_acl_calls *acl = launch->acl;
	struct npuq_tensor_desc descs[ACL_MOST_INPUTS];
	size_t count = inputs ? acl->buffer_count(inputs) : 0;
	struct npuq_op_opts opts = { sizeof(opts), .task.whole_model = true,
				     .operands = execution->inputs, .descs = descs,
				     .count = npuq_min(count, ACL_MOST_INPUTS) };

	for (unsigned int i = 0; i < opts.count; i++) {
		const struct aclDataBuffer *buffer = acl->buffer_at(inputs, i);
		struct npuq_operand *input = &execution->inputs[execution->input_count++];

		*input = (struct npuq_operand){ NPUQ_INPUT };
		if (buffer) {
			input->device_address = (uintptr_t)acl->buffer_address(buffer);
			input->size = acl->buffer_size(buffer);
		}
		descs[i] = launch->descs[i];
		if (!fills(&descs[i], input->size))
			descs[i].dtype = NPUQ_DT_UNDEFINED;
		/* What is ahead in the stream may not have written a queued one's inputs yet. */
		if (launch->copies_inputs && !execution->run->queued)
			copy_input(launch, input);
	}
	npuq_run_set_step(execution->run, launch->step);
	return npuq_op_open(execution->run, &opts, &execution->op);
}

int npuq_acl_execution_begin(const struct npuq_acl_launch *launch,
			     const struct aclmdlDataset *inputs, struct aclrtStream *const *stream,
			     struct npuq_acl_execution **out)
{
	struct npuq_acl_execution *execution;
	int32_t device;
	int ret = launch->acl->current_device(&device);

	if (ret)
		return npuq_fail(-EIO, "aclrtGetDevice() gave status %d", ret);
	pthread_mutex_lock(&lock);
	ret = take_idle(launch, device, stream, &execution);
	if (!ret)
		execution->state = CALLING;
	pthread_mutex_unlock(&lock);
	if (ret)
		return ret;
	if (stream) {
		execution->stream = *stream;
		launch->acl->context(&execution->context);
	}
	ret = open_bracket(execution, launch, inputs);
	if (ret)
		npuq_acl_execution_return(execution, ret);
	else
		*out = execution;
	return ret;
}

void npuq_acl_execution_return(struct npuq_acl_execution *execution, int status)
{
	if (!execution)
		return;
	if (!status && !execution->run->queued) {
		npuq_op_end(&execution->op);
		execution->op.run = NULL;
	}
	pthread_mutex_lock(&lock);
	if (!status && execution->run->queued)
		enqueue(execution);
	else
		finish(execution);
	pthread_mutex_unlock(&lock);
}

uint64_t npuq_acl_executions_mark(void)
{
	return queued_so_far;
}

void npuq_acl_executions_finish(const struct npuq_acl_calls *acl, struct aclrtStream *const *stream,
				uint64_t mark)
{
	bool whole_context = !stream, any_context = stream && *stream;
	struct aclrtContext *context = NULL;

	if (!any_context)
		acl->context(&context);
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < executions.count; i++) {
		struct npuq_acl_execution *each = executions.items[i];

		if (each->state == QUEUED && each->queued_at <= mark &&
		    (whole_context || each->stream == *stream) &&
		    (any_context || each->context == context))
			finish(each);
	}
	pthread_mutex_unlock(&lock);
}

/* With a null @model_id, of any model. */
static void drop_queued(const uint32_t *model_id)
{
	for (size_t i = 0; i < executions.count; i++) {
		struct npuq_acl_execution *each = executions.items[i];

		if (each->state == QUEUED && (!model_id || each->run->entry->model_id == *model_id))
			finish(each);
	}
}

void npuq_acl_executions_forget(uint32_t model_id)
{
	pthread_mutex_lock(&lock);
	drop_queued(&model_id);
	close_idle(&model_id);
	pthread_mutex_unlock(&lock);
}

/* Else an orderly exit would pass for a death. exit() may come from a handler, under the lock. */
static __attribute__((destructor)) void drop_queued_at_exit(void)
{
	if (pthread_mutex_trylock(&lock))
		return;
	drop_queued(NULL);
	pthread_mutex_unlock(&lock);
}
