// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The calls of exclusive readers and writers, whose positions survive a kill. */
#include "core.h"

struct positioned {
	struct wait wait;
	uint64_t position;
};

static int try_enqueue_at(struct wait *wait, int64_t timeout_ns)
{
	return npuq_enqueue_at(wait->handle->queue, wait->mbuf,
			       ((struct positioned *)wait)->position, timeout_ns);
}

static int try_read_ahead(struct wait *wait, int64_t timeout_ns)
{
	return npuq_queue_read_ahead(wait->handle->queue, timeout_ns, &wait->mbuf,
				     &((struct positioned *)wait)->position);
}

/* Of a queue, a value, metadata, a position and a timeout. */
static PyObject *send_at(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct positioned call = { { try_enqueue_at } };

	if (start_wait(&call.wait, &queue_kind, args, count, 5) || !to_u64(args[3], &call.position))
		return NULL;
	return send_by(&call.wait, args[1], args[2]);
}

/* Of a queue and a timeout. */
static PyObject *read_ahead(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct positioned call = { { try_read_ahead } };
	struct handle *queue;
	PyObject *pair;

	if (start_wait(&call.wait, &queue_kind, args, count, 2))
		return NULL;
	queue = call.wait.handle;
	queue->lent = queue->lent ?: PyList_New(0);
	if (!queue->lent || run_wait(&call.wait))
		return NULL;
	pair = Py_BuildValue("KN", call.position, new_lent_message(queue->parent, call.wait.mbuf));
	if (pair && PyList_Append(queue->lent, pair))
		Py_CLEAR(pair);
	return pair;
}

static uint64_t position_of(PyObject *pair)
{
	return PyLong_AsUnsignedLongLong(PyTuple_GET_ITEM(pair, 0));
}

int recall_up_to(struct handle *queue, uint64_t position)
{
	int ret = 0;

	while (!ret && queue->lent && PyList_GET_SIZE(queue->lent)) {
		PyObject *pair = PyList_GET_ITEM(queue->lent, 0);

		if (position_of(pair) > position)
			break;
		/* Recalling may let another thread at the list. */
		Py_INCREF(pair);
		ret = PySequence_DelItem(queue->lent, 0) ?:
							   recall_message(PyTuple_GET_ITEM(pair, 1));
		Py_DECREF(pair);
	}
	return ret;
}

/* A position that the library is about to refuse must close no message. */
static int recall_consumed(struct handle *queue, uint64_t position)
{
	Py_ssize_t lent = queue->lent ? PyList_GET_SIZE(queue->lent) : 0;
	struct npuq_queue_stats stats = { sizeof(stats) };

	if (!lent)
		return 0;
	if (position <= position_of(PyList_GET_ITEM(queue->lent, lent - 1)))
		return recall_up_to(queue, position);
	if (raise_if_failed(npuq_queue_stats(queue->queue, &stats)))
		return -1;
	return position <= stats.enqueued ? recall_up_to(queue, position) : 0;
}

static PyObject *consume(PyObject *module, PyObject *args)
{
	struct handle *queue;
	uint64_t position;
	PyObject *object;

	if (!PyArg_ParseTuple(args, "OO&", &object, to_u64, &position))
		return NULL;
	queue = as_handle(object, &queue_kind);
	if (!queue || check_not_shared(queue) || recall_consumed(queue, position) ||
	    check_not_shared(queue) || raise_if_failed(npuq_queue_consume(queue->queue, position)))
		return NULL;
	Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
	{ "send_at", METHOD(send_at), METH_FASTCALL },
	{ "read_ahead", METHOD(read_ahead), METH_FASTCALL },
	{ "consume", consume, METH_VARARGS },
	{},
};

MODULE_PART(.functions = functions);
