// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Groups, queues, and the calls that wait. */
#include "core.h"

/* From here on a copy is worth handing the GIL over for. */
#define LONG_COPY 65536

/* One call of the library's that may wait. */
struct wait {
	int (*call)(struct wait *wait, int64_t timeout_ns);
	struct handle *handle;
	/* What is left of the caller's timeout. */
	int64_t left_ns;
	struct npuq_mbuf *mbuf;
	size_t size;
};

static int try_alloc(struct wait *wait, int64_t timeout_ns)
{
	return npuq_mbuf_alloc(wait->handle->group, wait->size, timeout_ns, &wait->mbuf);
}

static int try_enqueue(struct wait *wait, int64_t timeout_ns)
{
	return npuq_enqueue(wait->handle->queue, wait->mbuf, timeout_ns);
}

static int try_dequeue(struct wait *wait, int64_t timeout_ns)
{
	return npuq_dequeue(wait->handle->queue, timeout_ns, &wait->mbuf);
}

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Takes the time since @start off the timeout, and returns the time that it is now. */
static int64_t spend_time(struct wait *wait, int64_t start)
{
	int64_t now = now_ns();

	/* The last nanosecond stays, for the library to report the timeout in its own words. */
	if (wait->left_ns > 0)
		wait->left_ns = Py_MAX(wait->left_ns - (now - start), 1);
	return now;
}

static int call_without_gil(struct wait *wait, const struct waker *waker)
{
	PyThreadState *thread;
	int ret;

	npuq_interrupt_on(waker_fd(waker));
	thread = PyEval_SaveThread();
	ret = wait->call(wait, wait->left_ns);
	PyEval_RestoreThread(thread);
	npuq_interrupt_on(-1);
	return ret;
}

/* Programs expect one kind of exception when their time is up, whatever was in the way. */
static int raise_if_wait_failed(const struct wait *wait, int ret)
{
	if (ret != -ENOLCK)
		return raise_if_failed(ret);
	raise_error_as(wait->left_ns ? PyExc_TimeoutError : PyExc_BlockingIOError, ret);
	return -1;
}

/* Returns 0, or -1 with an exception. The GIL is kept if there is no need to wait. */
static int run_wait(struct wait *wait)
{
	int64_t start = wait->left_ns > 0 ? now_ns() : 0;
	int ret = wait->call(wait, 0);
	struct waker *waker;

	if (!wait->left_ns || (ret != -EAGAIN && ret != -ENOLCK))
		return raise_if_wait_failed(wait, ret);
	waker = take_waker(wait->handle);
	if (!waker)
		return -1;
	/* What happens after these checks reaches the waker. */
	while (!PyErr_CheckSignals() && as_handle((PyObject *)wait->handle, wait->handle->kind)) {
		start = spend_time(wait, start);
		ret = call_without_gil(wait, waker);
		if (ret != -EINTR) {
			raise_if_wait_failed(wait, ret);
			break;
		}
		quiet_waker(waker);
	}
	spend_time(wait, start);
	return_waker(waker);
	return ret ? -1 : 0;
}

/* Every call that waits takes a handle first and a timeout last. */
static int start_wait(struct wait *wait, const struct handle_kind *kind, PyObject *const *args,
		      Py_ssize_t count, Py_ssize_t wanted)
{
	if (count != wanted) {
		PyErr_Format(PyExc_TypeError, "expected %zd arguments", wanted);
		return -1;
	}
	wait->handle = as_handle(args[0], kind);
	return wait->handle && to_ns(args[count - 1], &wait->left_ns) ? 0 : -1;
}

static int alloc_tensor(struct wait *wait, const struct npuq_tensor_desc *desc)
{
	if (run_wait(wait))
		return -1;
	if (!raise_if_failed(npuq_flow_set_tensor(wait->mbuf, desc)))
		return 0;
	npuq_mbuf_free(wait->mbuf);
	return -1;
}

/* Returns the rank, which may be too high for all of it to be stored, or -1 with an exception. */
static Py_ssize_t read_shape(PyObject *given, Py_ssize_t shape[NPUQ_MAX_RANK])
{
	PyObject *dims = PySequence_Check(given) ? PySequence_Tuple(given) : PyTuple_Pack(1, given);
	Py_ssize_t rank = dims ? PyTuple_GET_SIZE(dims) : -1;

	for (Py_ssize_t i = 0; i < Py_MIN(rank, NPUQ_MAX_RANK); i++) {
		shape[i] = PyNumber_AsSsize_t(PyTuple_GET_ITEM(dims, i), PyExc_OverflowError);
		if (shape[i] == -1 && PyErr_Occurred())
			rank = -1;
	}
	Py_XDECREF(dims);
	return rank;
}

/* Of a group, a shape, a dtype and a timeout. */
static PyObject *alloc(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct wait wait = { try_alloc };
	Py_ssize_t shape[NPUQ_MAX_RANK], rank;
	struct npuq_tensor_desc desc;

	if (start_wait(&wait, &group_kind, args, count, 4))
		return NULL;
	rank = read_shape(args[1], shape);
	if (rank < 0 || describe_array(args[2], shape, rank, &desc, &wait.size) ||
	    alloc_tensor(&wait, &desc))
		return NULL;
	return new_message(wait.handle, wait.mbuf);
}

static int alloc_copy(struct wait *wait, PyObject *array, PyObject *dtype)
{
	struct npuq_tensor_desc desc;
	PyThreadState *thread;
	Py_buffer view;
	int ret;

	if (PyObject_GetBuffer(array, &view, PyBUF_ND))
		return -1;
	ret = describe_array(dtype, view.shape, view.ndim, &desc, &wait->size);
	if (!ret)
		ret = alloc_tensor(wait, &desc);
	if (!ret) {
		thread = wait->size >= LONG_COPY ? PyEval_SaveThread() : NULL;
		memcpy(npuq_mbuf_data(wait->mbuf), view.buf, Py_MIN(wait->size, (size_t)view.len));
		if (thread)
			PyEval_RestoreThread(thread);
	}
	PyBuffer_Release(&view);
	return ret;
}

/* Of a group, an array in C order, its dtype and a timeout. */
static PyObject *copy(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct wait wait = { try_alloc };

	if (start_wait(&wait, &group_kind, args, count, 4) || alloc_copy(&wait, args[1], args[2]))
		return NULL;
	return new_message(wait.handle, wait.mbuf);
}

/* The same, but of a queue. */
static PyObject *send_copy(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct wait sending = { try_enqueue }, allocating;

	if (start_wait(&sending, &queue_kind, args, count, 4))
		return NULL;
	allocating = (struct wait){ try_alloc, sending.handle->parent, sending.left_ns };
	if (alloc_copy(&allocating, args[1], args[2]))
		return NULL;
	sending.mbuf = allocating.mbuf;
	sending.left_ns = allocating.left_ns;
	if (!run_wait(&sending))
		Py_RETURN_NONE;
	npuq_mbuf_free(sending.mbuf);
	return NULL;
}

static int enqueue_block(struct wait *wait, struct block *block)
{
	/* Arrays may outlive the sending. An operator's mbuf is for the library to refuse. */
	if (Py_REFCNT(block) > 1 && !block->open_ops && keep_data(block))
		return -1;
	wait->mbuf = block->mbuf;
	if (run_wait(wait))
		return -1;
	block->mbuf = NULL;
	return 0;
}

/* Of a queue, a message and a timeout. */
static PyObject *send_message(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct wait wait = { try_enqueue };
	struct block *block =
		start_wait(&wait, &queue_kind, args, count, 3) ? NULL : block_of(args[1]);
	struct message *message;
	PyObject *array, *result;

	if (!block)
		return NULL;
	/* While the GIL is released, other threads find the message gone. */
	message = (struct message *)args[1];
	array = message->array;
	message->array = NULL;
	message->block = NULL;
	if (array && Py_REFCNT(array) == 1)
		Py_CLEAR(array);
	if (enqueue_block(&wait, block)) {
		message->array = array;
		message->block = block;
		return NULL;
	}
	result = array ? PyObject_CallMethod(array, "setflags", "O", Py_False) : Py_NewRef(Py_None);
	Py_XDECREF(array);
	Py_DECREF(block);
	return result;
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
	{ "alloc", METHOD(alloc), METH_FASTCALL },
	{ "copy", METHOD(copy), METH_FASTCALL },
	{ "send_copy", METHOD(send_copy), METH_FASTCALL },
	{ "send", METHOD(send_message), METH_FASTCALL },
	{ "recv", METHOD(receive), METH_FASTCALL },
	{ "memory_fd", memory_fd, METH_O },
	{ "readable_fd", readable_fd, METH_O },
	{ "writable_fd", writable_fd, METH_O },
	{},
};

MODULE_PART(.functions = functions);
