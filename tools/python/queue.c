// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Groups and queues. */
#include "core.h"

static int try_enqueue(struct wait *wait, int64_t timeout_ns)
{
	return npuq_enqueue(wait->handle->queue, wait->mbuf, timeout_ns);
}

static int try_dequeue(struct wait *wait, int64_t timeout_ns)
{
	return npuq_dequeue(wait->handle->queue, timeout_ns, &wait->mbuf);
}

/* Of a queue, a value, metadata and a timeout. */
static PyObject *send_value(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct wait wait = { try_enqueue };
	struct outgoing outgoing;

	if (start_wait(&wait, &queue_kind, args, count, 4) ||
	    begin_outgoing(&outgoing, wait.handle->parent, args[1], args[2], &wait.left_ns))
		return NULL;
	wait.mbuf = outgoing.mbuf;
	return end_outgoing(&outgoing, !run_wait(&wait)) ? NULL : Py_NewRef(Py_None);
}

/* Of a queue and a timeout. */
static PyObject *receive(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct wait wait = { try_dequeue };

	if (start_wait(&wait, &queue_kind, args, count, 2) || run_wait(&wait))
		return NULL;
	return new_message(wait.handle->parent, wait.mbuf);
}

static void release_group(struct handle *handle)
{
	npuq_group_close(handle->group);
}

static void release_queue(struct handle *handle)
{
	npuq_queue_close(handle->queue);
}

const struct handle_kind group_kind = { "group", release_group };
const struct handle_kind queue_kind = { "queue", release_queue };

static PyObject *open_group(PyObject *module, PyObject *args)
{
	struct npuq_group_opts opts = { sizeof(opts) };
	struct handle *group;
	PyThreadState *thread;
	const char *name;
	int create, ret;

	if (!PyArg_ParseTuple(args, "zO&O&py", &name, to_u64, &opts.size, to_u32, &opts.mode,
			      &create, &opts.member))
		return NULL;
	opts.flags = create ? 0 : NPUQ_OPEN_EXISTING;
	group = new_handle(&group_kind, NULL);
	if (!group)
		return NULL;
	thread = PyEval_SaveThread();
	ret = npuq_group_open(name, &opts, &group->group);
	PyEval_RestoreThread(thread);
	return handle_or_error(group, ret);
}

static PyObject *remove_group(PyObject *module, PyObject *args)
{
	const char *name;
	int ret;

	if (!PyArg_ParseTuple(args, "z", &name))
		return NULL;
	ret = npuq_group_remove(name);
	return ret ? raise_error(ret) : Py_NewRef(Py_None);
}

static PyObject *open_queue(PyObject *module, PyObject *args)
{
	struct npuq_queue_opts opts = { sizeof(opts) };
	struct handle *group, *queue;
	int overwrite, hangup;
	PyObject *object;
	const char *name;
	int64_t max_age;

	if (!PyArg_ParseTuple(args, "OsO&pO&p", &object, &name, to_u32, &opts.depth, &overwrite,
			      to_ns, &max_age, &hangup))
		return NULL;
	opts.policy = overwrite ? NPUQ_QUEUE_OVERWRITE : 0;
	opts.use = hangup ? NPUQ_HANGUP : 0;
	opts.max_age_ns = Py_MAX(max_age, 0);
	group = as_handle(object, &group_kind);
	queue = group ? new_handle(&queue_kind, group) : NULL;
	return queue ? handle_or_error(queue,
				       npuq_queue_open(group->group, name, &opts, &queue->queue)) :
		       NULL;
}

static PyObject *fd_or_error(int fd)
{
	return fd < 0 ? raise_error(fd) : PyLong_FromLong(fd);
}

static PyObject *memory_fd(PyObject *module, PyObject *object)
{
	struct handle *group = as_handle(object, &group_kind);

	return group ? fd_or_error(npuq_group_memory_fd(group->group)) : NULL;
}

static PyObject *readable_fd(PyObject *module, PyObject *object)
{
	struct handle *queue = as_handle(object, &queue_kind);

	return queue ? fd_or_error(npuq_queue_readable_fd(queue->queue)) : NULL;
}

static PyObject *writable_fd(PyObject *module, PyObject *object)
{
	struct handle *queue = as_handle(object, &queue_kind);

	return queue ? fd_or_error(npuq_queue_writable_fd(queue->queue)) : NULL;
}

static PyMethodDef functions[] = {
	{ "open_group", open_group, METH_VARARGS },
	{ "remove_group", remove_group, METH_VARARGS },
	{ "open_queue", open_queue, METH_VARARGS },
	{ "send", METHOD(send_value), METH_FASTCALL },
	{ "recv", METHOD(receive), METH_FASTCALL },
	{ "memory_fd", memory_fd, METH_O },
	{ "readable_fd", readable_fd, METH_O },
	{ "writable_fd", writable_fd, METH_O },
	{},
};

MODULE_PART(.functions = functions);
