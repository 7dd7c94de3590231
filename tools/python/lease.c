// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Leases, failures, and what a supervisor of workers needs. */
#include "core.h"

#include <signal.h>
#include <sys/prctl.h>

#define MOST_IN_A_BATCH 1024

struct lease {
	PyObject ob_base;
	struct handle *queue;
	/* Null once the lease has ended, and while a thread is ending it. */
	struct npuq_mbuf *mbuf;
	/* Null until it is asked for. */
	PyObject *message;
};

static PyTypeObject lease_type;
static PyObject *request_failed;

PyObject *new_failure(const struct npuq_failure *failure)
{
	static const char *const causes[] = { "unknown", "error", "death", "deadline", "left" };
	const char *cause = causes[failure->cause < Py_ARRAY_LENGTH(causes) ? failure->cause : 0];
	PyObject *text = PyUnicode_FromFormat("%s", failure->text), *error, *fields;

	error = text ? PyObject_CallOneArg(request_failed, text) : NULL;
	fields = Py_BuildValue("{sssIsIsisNsN}", "cause", cause, "deliveries", failure->deliveries,
			       "pid", failure->pid, "signal", failure->signal, "op_name",
			       PyUnicode_FromFormat("%s", failure->op_name), "op_type",
			       PyUnicode_FromFormat("%s", failure->op_type));
	if (error && (!fields || PyObject_SetAttrString(error, "__dict__", fields)))
		Py_CLEAR(error);
	Py_XDECREF(fields);
	Py_XDECREF(text);
	return error;
}

struct batch {
	struct wait wait;
	int64_t max_wait_ns;
	uint32_t count;
	struct npuq_mbuf *mbufs[MOST_IN_A_BATCH];
};

static int try_lease(struct wait *wait, int64_t timeout_ns)
{
	struct batch *batch = (struct batch *)wait;
	int ret = npuq_lease_batch(wait->handle->queue, timeout_ns, batch->max_wait_ns,
				   batch->mbufs, batch->count);

	/* The end of a stream is an empty batch. */
	if (ret < 0 && ret != -ESHUTDOWN)
		return ret;
	batch->count = Py_MAX(ret, 0);
	return 0;
}

static PyObject *list_leases(struct handle *queue, struct npuq_mbuf **mbufs, unsigned int count)
{
	PyObject *list = PyList_New(count);

	for (unsigned int i = 0; i < count; i++) {
		struct lease *lease = list ? PyObject_New(struct lease, &lease_type) : NULL;

		if (!lease) {
			npuq_lease_give_back(queue->queue, mbufs[i]);
			Py_CLEAR(list);
			continue;
		}
		*lease = (struct lease){ lease->ob_base, (struct handle *)Py_NewRef(queue),
					 mbufs[i] };
		PyList_SET_ITEM(list, i, (PyObject *)lease);
	}
	return list;
}

/* Of a queue, a count, the longest wait after the first, and a timeout. */
static PyObject *lease_batch(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct batch batch;

	batch.wait = (struct wait){ try_lease };
	if (start_wait(&batch.wait, &queue_kind, args, count, 4) ||
	    !to_u32(args[1], &batch.count) || !to_ns(args[2], &batch.max_wait_ns))
		return NULL;
	if (!batch.count || batch.count > MOST_IN_A_BATCH)
		return PyErr_Format(PyExc_ValueError, "a batch has 1 to %d messages, not %u",
				    MOST_IN_A_BATCH, batch.count);
	batch.wait.slow = batch.count > 1 && batch.max_wait_ns;
	if (run_wait(&batch.wait))
		return NULL;
	return list_leases(batch.wait.handle, batch.mbufs, batch.count);
}

static int check_open(const struct lease *lease)
{
	if (lease->mbuf)
		return 0;
	raise_closed("lease");
	return -1;
}

/* Takes the mbuf from the lease and its message. The caller puts it back if the lease goes on. */
static struct npuq_mbuf *take_mbuf(struct lease *lease)
{
	struct npuq_mbuf *mbuf = lease->mbuf;

	if (check_open(lease))
		return NULL;
	lease->mbuf = NULL;
	if (lease->message && recall_message(lease->message)) {
		lease->mbuf = mbuf;
		return NULL;
	}
	Py_CLEAR(lease->message);
	return mbuf;
}

struct finishing {
	struct wait wait;
	struct npuq_queue *queue;
	struct npuq_mbuf *leased;
	struct npuq_queue *output;
};

static int try_finish(struct wait *wait, int64_t timeout_ns)
{
	struct finishing *finishing = (struct finishing *)wait;

	return npuq_lease_finish(finishing->queue, finishing->leased, wait->mbuf, finishing->output,
				 timeout_ns);
}

/* Takes over the reference to @result, whose views of the request would make that slow to free. */
static PyObject *finish_with(struct lease *lease, PyObject *result, PyObject *output,
			     PyObject *meta, PyObject *timeout)
{
	struct finishing finishing = { { try_finish, lease->queue->parent }, lease->queue->queue };
	struct outgoing outgoing = {};
	bool has_result = result != Py_None || meta != Py_None;
	int ret = check_open(lease) || !to_ns(timeout, &finishing.wait.left_ns);

	if (!ret && output != Py_None) {
		finishing.wait.handle = as_handle(output, &queue_kind);
		finishing.output = finishing.wait.handle ? finishing.wait.handle->queue : NULL;
		ret = !finishing.output;
	}
	if (!ret && has_result && result == Py_None)
		Py_SETREF(result, PyDict_New());
	if (!ret && has_result)
		ret = !result || begin_outgoing(&outgoing, lease->queue->parent, result, meta,
						&finishing.wait.left_ns);
	Py_XDECREF(result);
	if (ret)
		return NULL;
	finishing.wait.mbuf = outgoing.mbuf;
	finishing.leased = take_mbuf(lease);
	ret = !finishing.leased || run_wait(&finishing.wait);
	if (ret && finishing.leased)
		lease->mbuf = finishing.leased;
	return end_outgoing(&outgoing, !ret) ? NULL : Py_NewRef(Py_None);
}

static PyObject *finish(struct lease *lease, PyObject *args, PyObject *keywords)
{
	static char *names[] = { "result", "output", "timeout", "meta", NULL };
	PyObject *result = Py_None, *output = Py_None, *timeout = Py_None, *meta = Py_None;
	PyObject *handle, *outcome;

	if (!PyArg_ParseTupleAndKeywords(args, keywords, "|OOO$O", names, &result, &output,
					 &timeout, &meta))
		return NULL;
	handle = output == Py_None ? Py_NewRef(output) : PyObject_GetAttrString(output, "_handle");
	if (!handle)
		return NULL;
	if (output != Py_None && handle == Py_None)
		outcome = raise_closed("queue");
	else
		outcome = finish_with(lease, Py_NewRef(result), handle, meta, timeout);
	Py_DECREF(handle);
	return outcome;
}

/* Of a lease, a list whose last item it takes out as the result, and a queue or None. */
static PyObject *finish_from(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	PyObject *result;
	Py_ssize_t last;

	if (count != 3 || !Py_IS_TYPE(args[0], &lease_type) || !PyList_Check(args[1]))
		return PyErr_Format(PyExc_TypeError, "expected a lease, a list and a queue");
	last = PyList_GET_SIZE(args[1]) - 1;
	result = Py_XNewRef(PyList_GetItem(args[1], last));
	if (result && PyList_SetSlice(args[1], last, last + 1, NULL))
		Py_CLEAR(result);
	return result ? finish_with((struct lease *)args[0], result, args[2], Py_None, Py_None) :
			NULL;
}

static PyObject *ended(struct lease *lease, struct npuq_mbuf *mbuf, int ret)
{
	if (!ret)
		Py_RETURN_NONE;
	lease->mbuf = mbuf;
	return raise_error(ret);
}

/* @why is text or an exception. */
static PyObject *fail(struct lease *lease, PyObject *why)
{
	static PyObject *explain;
	PyObject *text = call_helper(&explain, "explain_failure", why), *outcome = NULL;
	struct npuq_mbuf *mbuf = text ? take_mbuf(lease) : NULL;

	if (mbuf)
		outcome =
			ended(lease, mbuf,
			      npuq_lease_fail(lease->queue->queue, mbuf, PyBytes_AS_STRING(text)));
	Py_XDECREF(text);
	return outcome;
}

static PyObject *give_back(struct lease *lease, PyObject *unused)
{
	struct npuq_mbuf *mbuf = take_mbuf(lease);

	return mbuf ? ended(lease, mbuf, npuq_lease_give_back(lease->queue->queue, mbuf)) : NULL;
}

static PyObject *abandon(struct lease *lease)
{
	struct npuq_mbuf *mbuf = take_mbuf(lease);

	return mbuf ? ended(lease, mbuf, npuq_lease_abandon(lease->queue->queue, mbuf)) : NULL;
}

static PyObject *renew(struct lease *lease, PyObject *deadline)
{
	int64_t ns;

	if (check_open(lease) || !to_ns(deadline, &ns) ||
	    raise_if_failed(
		    npuq_lease_renew(lease->queue->queue, lease->mbuf, ns < 0 ? 0 : Py_MAX(ns, 1))))
		return NULL;
	Py_RETURN_NONE;
}

static PyObject *get_message(struct lease *lease, void *unused)
{
	if (check_open(lease))
		return NULL;
	if (!lease->message)
		lease->message = new_lent_message(lease->queue->parent, lease->mbuf);
	return Py_XNewRef(lease->message);
}

static PyObject *enter_lease(PyObject *lease, PyObject *unused)
{
	return Py_NewRef(lease);
}

static PyObject *exit_lease(struct lease *lease, PyObject *args)
{
	PyObject *class, *error, *traceback;

	if (!PyArg_UnpackTuple(args, "__exit__", 3, 3, &class, &error, &traceback))
		return NULL;
	if (!lease->mbuf)
		Py_RETURN_NONE;
	if (class == Py_None)
		return finish_with(lease, Py_NewRef(Py_None), Py_None, Py_None, Py_None);
	/* Ctrl-C and an exit say nothing about the message. */
	return PyErr_GivenExceptionMatches(class, PyExc_Exception) ? fail(lease, error) :
								     abandon(lease);
}

static void free_lease(struct lease *lease)
{
	PyObject *class, *error, *traceback;

	/* If this fails, as in a forked child, the lease ends when its member leaves the queue. */
	if (lease->mbuf) {
		PyErr_Fetch(&class, &error, &traceback);
		Py_XDECREF(abandon(lease));
		PyErr_Restore(class, error, traceback);
	}
	Py_XDECREF(lease->message);
	Py_DECREF(lease->queue);
	PyObject_Free(lease);
}

static PyMethodDef lease_methods[] = {
	{ "finish", METHOD(finish), METH_VARARGS | METH_KEYWORDS,
	  "Ends it with a result, which goes to the caller, or else to the queue output." },
	{ "fail", METHOD(fail), METH_O,
	  "Ends it with a text or an exception, for the caller or else the failed queue." },
	{ "give_back", METHOD(give_back), METH_NOARGS,
	  "Has the message delivered again, alone. This delivery does not count." },
	{ "renew", METHOD(renew), METH_O, "Sets its deadline anew, in seconds from now or None." },
	{ "__enter__", enter_lease, METH_NOARGS },
	{ "__exit__", METHOD(exit_lease), METH_VARARGS },
	{},
};

static PyGetSetDef lease_attributes[] = {
	{ "message", (getter)get_message, NULL, "Read-only, and closed when the lease ends." },
	{},
};

static PyTypeObject lease_type = {
	PyVarObject_HEAD_INIT(NULL, 0) "npuq.Lease",
	.tp_doc = "From Queue.lease(). A with block finishes it, or fails it with its exception.\n"
		  "One that is dropped is delivered again, as if its worker had died.",
	.tp_basicsize = sizeof(struct lease),
	.tp_dealloc = (destructor)free_lease,
	.tp_methods = lease_methods,
	.tp_getset = lease_attributes,
};

static PyObject *configure_leases(PyObject *module, PyObject *args)
{
	struct npuq_lease_opts opts = { sizeof(opts) };
	struct handle *queue;
	int64_t deadline_ns;
	PyObject *object;

	if (!PyArg_ParseTuple(args, "OO&O&O&", &object, to_ns, &deadline_ns, to_u32,
			      &opts.max_deliveries, to_u32, &opts.supervisor))
		return NULL;
	opts.deadline_ns = deadline_ns < 0 ? 0 : Py_MAX(deadline_ns, 1);
	queue = as_handle(object, &queue_kind);
	if (!queue || raise_if_failed(npuq_lease_configure(queue->queue, &opts)))
		return NULL;
	Py_RETURN_NONE;
}

static PyObject *track_ends(PyObject *module, PyObject *object)
{
	struct handle *queue = as_handle(object, &queue_kind);

	if (!queue || raise_if_failed(npuq_lease_track_ends(queue->queue)))
		return NULL;
	Py_RETURN_NONE;
}

struct passing {
	/* On the output. */
	struct wait wait;
	struct handle *queue;
};

static int try_pass_end(struct wait *wait, int64_t timeout_ns)
{
	return npuq_lease_pass_end(((struct passing *)wait)->queue->queue, wait->handle->queue,
				   timeout_ns);
}

/* Of an output, the queue that has ended, and a timeout. */
static PyObject *pass_end(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct passing passing = { { try_pass_end } };

	if (start_wait(&passing.wait, &queue_kind, args, count, 3))
		return NULL;
	passing.queue = as_handle(args[1], &queue_kind);
	return passing.queue && !run_wait(&passing.wait) ? Py_NewRef(Py_None) : NULL;
}

struct retrying {
	struct wait wait;
	const char *name;
	uint64_t most;
	uint64_t moved;
};

static int try_retry(struct wait *wait, int64_t timeout_ns)
{
	struct retrying *retrying = (struct retrying *)wait;
	uint64_t moved;
	int ret = npuq_queue_retry(wait->handle->group, retrying->name,
				   retrying->most - retrying->moved, timeout_ns, &moved);

	retrying->moved += moved;
	return ret;
}

static PyObject *retry(PyObject *module, PyObject *args)
{
	struct retrying retrying = { { try_retry, .slow = true } };

	if (!PyArg_ParseTuple(args, "O&sO&O&", to_group, &retrying.wait.handle, &retrying.name,
			      to_u64, &retrying.most, to_ns, &retrying.wait.left_ns) ||
	    run_wait(&retrying.wait))
		return NULL;
	return PyLong_FromUnsignedLongLong(retrying.moved);
}

static PyObject *member_id(PyObject *module, PyObject *object)
{
	struct handle *group;

	return to_group(object, &group) ? PyLong_FromUnsignedLong(npuq_group_member(group->group)) :
					  NULL;
}

static PyObject *is_removed(PyObject *module, PyObject *object)
{
	struct handle *group;

	return to_group(object, &group) ? PyBool_FromLong(npuq_group_is_removed(group->group)) :
					  NULL;
}

static PyObject *time_left(PyObject *module, PyObject *args)
{
	struct handle *group;
	uint32_t member;
	int64_t ns;

	if (!PyArg_ParseTuple(args, "O&O&", to_group, &group, to_u32, &member))
		return NULL;
	ns = npuq_worker_time_left(group->group, member);
	return ns < 0 ? Py_NewRef(Py_None) : PyFloat_FromDouble((double)ns / 1e9);
}

static PyObject *report_exit(PyObject *module, PyObject *args)
{
	struct handle *group;
	uint32_t member;
	int status;

	if (!PyArg_ParseTuple(args, "O&O&i", to_group, &group, to_u32, &member, &status) ||
	    raise_if_failed(npuq_worker_report_exit(group->group, member, status)))
		return NULL;
	Py_RETURN_NONE;
}

static PyObject *die_with_parent(PyObject *module, PyObject *unused)
{
	return prctl(PR_SET_PDEATHSIG, SIGKILL) ? PyErr_SetFromErrno(PyExc_OSError) :
						  Py_NewRef(Py_None);
}

static int add_exception(PyObject *module)
{
	request_failed = PyErr_NewExceptionWithDoc(
		"npuq.RequestFailed",
		"A request has no result. cause is 'error' if its handler raised; or on its last\n"
		"delivery the worker met its 'death', passed its 'deadline', or 'left'. Of deliveries,\n"
		"pid, signal, op_name and op_type, what is unknown is 0 or empty.",
		NULL, NULL);
	return request_failed ? PyModule_AddType(module, (PyTypeObject *)request_failed) : -1;
}

static PyMethodDef functions[] = {
	{ "lease_batch", METHOD(lease_batch), METH_FASTCALL },
	{ "finish_from", METHOD(finish_from), METH_FASTCALL },
	{ "configure_leases", configure_leases, METH_VARARGS },
	{ "track_ends", track_ends, METH_O },
	{ "pass_end", METHOD(pass_end), METH_FASTCALL },
	{ "retry", retry, METH_VARARGS },
	{ "member_id", member_id, METH_O },
	{ "is_removed", is_removed, METH_O },
	{ "time_left", time_left, METH_VARARGS },
	{ "report_exit", report_exit, METH_VARARGS },
	{ "die_with_parent", die_with_parent, METH_NOARGS },
	{},
};

MODULE_PART(.functions = functions, .types = { &lease_type }, .prepare = add_exception);
