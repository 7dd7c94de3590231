// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Moving several messages in one call. */
#include "core.h"

/* Past this, a larger batch saves next to nothing. */
#define MOST_AT_ONCE 256

struct batch {
	struct wait wait;
	struct npuq_mbuf *mbufs[MOST_AT_ONCE];
	unsigned int count;
	unsigned int moved;
};

static int note_moved(struct batch *batch, int ret)
{
	batch->moved = Py_MAX(ret, 0);
	return Py_MIN(ret, 0);
}

static int try_enqueue(struct wait *wait, int64_t timeout_ns)
{
	struct batch *batch = (struct batch *)wait;

	return note_moved(batch, npuq_enqueue_batch(wait->handle->queue, batch->mbufs, batch->count,
						    timeout_ns));
}

static int try_dequeue(struct wait *wait, int64_t timeout_ns)
{
	struct batch *batch = (struct batch *)wait;

	return note_moved(batch, npuq_dequeue_batch(wait->handle->queue, timeout_ns, batch->mbufs,
						    batch->count));
}

/* A copy that waited its turn would hold memory, and be made again if the queue had no room. */
static bool goes_without_copy(PyObject *value)
{
	struct block *block =
		Py_IS_TYPE(value, &message_type) ? ((struct message *)value)->block : NULL;

	return block && !block->lent && !block->meta;
}

/* Sends at least the first of @values. Returns how many, or -1 with an exception. */
static int send_some(struct batch *batch, PyObject *const *values, Py_ssize_t count)
{
	struct outgoing outgoing[MOST_AT_ONCE];
	struct wait *wait = &batch->wait;
	int ret;

	batch->count = batch->moved = 0;
	do {
		ret = begin_outgoing(&outgoing[batch->count], wait->handle->parent,
				     values[batch->count], Py_None, &wait->left_ns);
		if (ret)
			break;
		batch->mbufs[batch->count] = outgoing[batch->count].mbuf;
	} while (++batch->count < Py_MIN(count, MOST_AT_ONCE) &&
		 goes_without_copy(values[batch->count]));
	if (!ret)
		ret = run_wait(wait);
	for (unsigned int i = 0; i < batch->count; i++)
		if (end_outgoing(&outgoing[i], i < batch->moved) && i < batch->moved)
			ret = -1;
	return ret ?: (int)batch->moved;
}

/* Of a queue, values and a timeout. */
static PyObject *send_batch(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct batch batch = { { try_enqueue } };
	Py_ssize_t sent = 0;
	PyObject *values;
	int ret = 0;

	if (start_wait(&batch.wait, &queue_kind, args, count, 3))
		return NULL;
	values = PySequence_Tuple(args[1]);
	if (!values)
		return NULL;
	for (; ret >= 0 && sent < PyTuple_GET_SIZE(values); sent += Py_MAX(ret, 0))
		ret = send_some(&batch, PySequence_Fast_ITEMS(values) + sent,
				PyTuple_GET_SIZE(values) - sent);
	Py_DECREF(values);
	if (ret < 0 && sent && batch.wait.left_ns >= 0 &&
	    (PyErr_ExceptionMatches(PyExc_TimeoutError) ||
	     PyErr_ExceptionMatches(PyExc_BlockingIOError)))
		PyErr_Clear();
	return PyErr_Occurred() ? NULL : PyLong_FromSsize_t(sent);
}

/* Of a queue, the most messages and a timeout. */
static PyObject *receive_batch(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct batch batch = { { try_dequeue } };
	PyObject *messages;

	if (start_wait(&batch.wait, &queue_kind, args, count, 3) || !to_u32(args[1], &batch.count))
		return NULL;
	if (!batch.count)
		return PyErr_Format(PyExc_ValueError, "a batch has at least one message");
	batch.count = Py_MIN(batch.count, MOST_AT_ONCE);
	if (run_wait(&batch.wait))
		return NULL;
	messages = PyList_New(batch.moved);
	for (unsigned int i = 0; i < batch.moved; i++) {
		PyObject *message =
			messages ? new_message(batch.wait.handle->parent, batch.mbufs[i]) : NULL;

		if (!messages)
			npuq_mbuf_free(batch.mbufs[i]);
		else if (!message || PyList_SetItem(messages, i, message))
			Py_CLEAR(messages);
	}
	return messages;
}

static PyMethodDef functions[] = {
	{ "send_batch", METHOD(send_batch), METH_FASTCALL },
	{ "recv_batch", METHOD(receive_batch), METH_FASTCALL },
	{},
};

MODULE_PART(.functions = functions);
