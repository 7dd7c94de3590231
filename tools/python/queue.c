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

PyObject *send_by(struct wait *wait, PyObject *value, PyObject *meta)
{
	struct outgoing outgoing;

	if (begin_outgoing(&outgoing, wait->handle->parent, value, meta, &wait->left_ns))
		return NULL;
	wait->mbuf = outgoing.mbuf;
	return end_outgoing(&outgoing, !run_wait(wait)) ? NULL : Py_NewRef(Py_None);
}

/* Of a queue, a value, metadata and a timeout. */
static PyObject *send_value(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct wait wait = { try_enqueue };

	return start_wait(&wait, &queue_kind, args, count, 4) ? NULL :
								send_by(&wait, args[1], args[2]);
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
	PyObject *type, *value, *traceback;

	PyErr_Fetch(&type, &value, &traceback);
	/* It fails in a forked child, whose arrays are copies. */
	while (recall_up_to(handle, UINT64_MAX))
		PyErr_Clear();
	PyErr_Restore(type, value, traceback);
	Py_XDECREF(handle->lent);
	npuq_queue_close(handle->queue);
}

const struct handle_kind group_kind = { "group", release_group };
const struct handle_kind queue_kind = { "queue", release_queue };

static PyObject *open_group(PyObject *module, PyObject *args)
{
	struct npuq_group_opts opts = { sizeof(opts) };
	struct handle *group;
	const char *name;
	int create;

	if (!PyArg_ParseTuple(args, "zO&O&py", &name, to_u64, &opts.size, to_u32, &opts.mode,
			      &create, &opts.member))
		return NULL;
	opts.flags = create ? 0 : NPUQ_OPEN_EXISTING;
	group = new_handle(&group_kind, NULL);
	if (!group)
		return NULL;
	return handle_or_error(group, WITHOUT_GIL(npuq_group_open(name, &opts, &group->group)));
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

/* Adds to @use what a role, which may be null, asks for. */
static int read_role(const char *role, bool exclusive, uint32_t *use)
{
	if (role && !strcmp(role, "producer"))
		*use |= exclusive ? NPUQ_EXCLUSIVE_WRITER : NPUQ_PRODUCER;
	else if (role && !strcmp(role, "consumer"))
		*use |= exclusive ? NPUQ_EXCLUSIVE_READER : NPUQ_CONSUMER;
	else if (role)
		PyErr_Format(PyExc_ValueError, "a role is 'producer' or 'consumer', not '%s'",
			     role);
	else if (exclusive)
		PyErr_Format(PyExc_ValueError, "exclusive needs a role: 'producer' or 'consumer'");
	return PyErr_Occurred() ? -1 : 0;
}

static PyObject *open_queue(PyObject *module, PyObject *args)
{
	struct npuq_queue_opts opts = { sizeof(opts) };
	int overwrite, hangup, exclusive;
	struct handle *group, *queue;
	const char *name, *role;
	int64_t max_age;

	if (!PyArg_ParseTuple(args, "O&sO&pO&pzp", to_group, &group, &name, to_u32, &opts.depth,
			      &overwrite, to_ns, &max_age, &hangup, &role, &exclusive))
		return NULL;
	opts.policy = overwrite ? NPUQ_QUEUE_OVERWRITE : 0;
	opts.use = hangup ? NPUQ_HANGUP : 0;
	opts.max_age_ns = Py_MAX(max_age, 0);
	queue = read_role(role, exclusive, &opts.use) ? NULL : new_handle(&queue_kind, group);
	if (!queue)
		return NULL;
	queue->exclusive = exclusive;
	return handle_or_error(queue, WITHOUT_GIL(npuq_queue_open(group->group, name, &opts,
								  &queue->queue)));
}

static PyObject *remove_queue(PyObject *module, PyObject *args)
{
	struct handle *group;
	const char *name;

	if (!PyArg_ParseTuple(args, "O&s", to_group, &group, &name) ||
	    raise_if_failed(WITHOUT_GIL(npuq_queue_remove(group->group, name))))
		return NULL;
	Py_RETURN_NONE;
}

PyObject *fd_or_error(int fd)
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

	return queue && !check_not_shared(queue) ?
		       fd_or_error(npuq_queue_readable_fd(queue->queue)) :
		       NULL;
}

static PyObject *writable_fd(PyObject *module, PyObject *object)
{
	struct handle *queue = as_handle(object, &queue_kind);

	return queue && !check_not_shared(queue) ?
		       fd_or_error(npuq_queue_writable_fd(queue->queue)) :
		       NULL;
}

static PyMethodDef functions[] = {
	{ "open_group", open_group, METH_VARARGS },
	{ "remove_group", remove_group, METH_VARARGS },
	{ "open_queue", open_queue, METH_VARARGS },
	{ "remove_queue", remove_queue, METH_VARARGS },
	{ "send", METHOD(send_value), METH_FASTCALL },
	{ "recv", METHOD(receive), METH_FASTCALL },
	{ "memory_fd", memory_fd, METH_O },
	{ "readable_fd", readable_fd, METH_O },
	{ "writable_fd", writable_fd, METH_O },
	{},
};

MODULE_PART(.functions = functions);
