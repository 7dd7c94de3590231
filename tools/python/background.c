// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Running a router or an endpoint without the GIL, until another thread wants a turn. */
#include "core.h"

static int work(struct wait *wait, int64_t timeout_ns)
{
	struct handle *handle = wait->handle;
	int ret = 0;

	/* One that always has work never sleeps, and so would not hear of its waker. */
	while (ret >= 0 && !handle->interrupted)
		ret = handle->kind->work(handle);
	return Py_MIN(ret, 0);
}

static struct handle *as_worker(PyObject *object)
{
	struct handle *handle = (struct handle *)object;

	if (Py_IS_TYPE(object, &handle_type) && handle->kind->work)
		return handle;
	return (struct handle *)PyErr_Format(PyExc_TypeError, "expected a router or an endpoint");
}

static PyObject *work_until_interrupted(PyObject *module, PyObject *object)
{
	struct wait wait = { work, as_worker(object), NPUQ_FOREVER, .slow = true };

	if (!wait.handle || run_wait(&wait))
		return NULL;
	wait.handle->interrupted = false;
	Py_RETURN_NONE;
}

static PyObject *interrupt(PyObject *module, PyObject *object)
{
	struct handle *handle = as_worker(object);

	if (!handle)
		return NULL;
	handle->interrupted = true;
	wake_waits_on(handle);
	Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
	{ "work_until_interrupted", work_until_interrupted, METH_O },
	{ "interrupt", interrupt, METH_O },
	{},
};

MODULE_PART(.functions = functions);
