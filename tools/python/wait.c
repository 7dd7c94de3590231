// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Calls that wait: without the GIL, and until a signal or a close(). */
#include "core.h"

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

int check_not_shared(const struct handle *handle)
{
	if (!handle->in_use)
		return 0;
	PyErr_SetString(PyExc_RuntimeError,
			"an exclusive queue is for one thread at a time, and one is waiting on it");
	return -1;
}

int run_wait(struct wait *wait)
{
	int64_t start = wait->left_ns > 0 ? now_ns() : 0;
	struct waker *waker;
	int ret;

	if (check_not_shared(wait->handle))
		return -1;
	ret = wait->slow ? -EAGAIN : wait->call(wait, 0);
	if ((!wait->left_ns && !wait->slow) || (ret != -EAGAIN && ret != -ENOLCK))
		return raise_if_wait_failed(wait, ret);
	waker = take_waker(wait->handle);
	if (!waker)
		return -1;
	wait->handle->in_use = wait->handle->exclusive;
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
	wait->handle->in_use = false;
	spend_time(wait, start);
	return_waker(waker);
	return ret ? -1 : 0;
}

int start_wait(struct wait *wait, const struct handle_kind *kind, PyObject *const *args,
	       Py_ssize_t count, Py_ssize_t wanted)
{
	if (count != wanted) {
		PyErr_Format(PyExc_TypeError, "expected %zd arguments", wanted);
		return -1;
	}
	wait->handle = as_handle(args[0], kind);
	return wait->handle && to_ns(args[count - 1], &wait->left_ns) ? 0 : -1;
}
