// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Ending a wait from outside. A signal may come just before the sleep, or go to another thread, so
 * the library also watches a pipe. Python's own handler writes to that, and so does a close().
 */
#include "core.h"

#include <fcntl.h>

/* A signal is written as its number. */
#define CLOSED 0

struct waker {
	struct waker *next;
	/* Both -1 until it is first taken in this process. */
	int read_fd;
	int write_fd;
	/* What its wait is on, or null if it is not in use. */
	struct handle *handle;
	/* It stands in for the descriptor that signals were written to, which may be -1. */
	bool takes_signals;
	int displaced_fd;
};

static PyObject *set_wakeup_fd;

/* The GIL guards these two. The list only grows, to the most waits there have been at once. */
static struct waker *wakers;
/* A handler may wait too, inside this one's wait. */
static struct waker *outermost;

/* False in any thread but the main one, which alone runs handlers. Leaves an exception as it is. */
static bool redirect_signals(int fd, int *previous_fd)
{
	PyObject *type, *value, *traceback, *previous;
	bool redirected;

	PyErr_Fetch(&type, &value, &traceback);
	previous = PyObject_CallFunction(set_wakeup_fd, "i", fd);
	redirected = previous;
	*previous_fd = previous ? (int)PyLong_AsLong(previous) : -1;
	Py_XDECREF(previous);
	PyErr_Restore(type, value, traceback);
	return redirected;
}

static int open_pipe(struct waker *waker)
{
	int fds[2];

	if (pipe2(fds, O_CLOEXEC | O_NONBLOCK)) {
		PyErr_SetFromErrno(PyExc_OSError);
		return -1;
	}
	waker->read_fd = fds[0];
	waker->write_fd = fds[1];
	return 0;
}

struct waker *take_waker(struct handle *handle)
{
	struct waker *waker = wakers;

	while (waker && waker->handle)
		waker = waker->next;
	if (!waker) {
		waker = malloc(sizeof(*waker));
		if (!waker)
			return (struct waker *)PyErr_NoMemory();
		*waker = (struct waker){ wakers, -1, -1 };
		wakers = waker;
	}
	if (waker->read_fd < 0 && open_pipe(waker))
		return NULL;
	waker->handle = handle;
	waker->takes_signals = redirect_signals(waker->write_fd, &waker->displaced_fd);
	if (waker->takes_signals && !outermost)
		outermost = waker;
	return waker;
}

int waker_fd(const struct waker *waker)
{
	return waker->read_fd;
}

/* A full pipe is readable already. */
static void write_byte(int fd, char byte)
{
	while (write(fd, &byte, 1) < 0 && errno == EINTR)
		;
}

void quiet_waker(struct waker *waker)
{
	char byte;

	/* That is how asyncio hears of its signals. */
	while (read(waker->read_fd, &byte, 1) > 0)
		if (byte != CLOSED && waker->takes_signals && waker->displaced_fd >= 0)
			write_byte(waker->displaced_fd, byte);
}

void return_waker(struct waker *waker)
{
	int current_fd;

	/* If a handler has set its own meanwhile, that one stays. */
	if (waker->takes_signals && redirect_signals(waker->displaced_fd, &current_fd) &&
	    current_fd != waker->write_fd)
		redirect_signals(current_fd, &current_fd);
	if (outermost == waker)
		outermost = NULL;
	quiet_waker(waker);
	waker->handle = NULL;
}

void wake_waits_on(const struct handle *closed)
{
	for (const struct waker *waker = wakers; waker; waker = waker->next)
		if (waker->handle && waker->write_fd >= 0 &&
		    (waker->handle == closed || waker->handle->parent == closed))
			write_byte(waker->write_fd, CLOSED);
}

static PyObject *forget_parents_pipes(PyObject *self, PyObject *unused)
{
	int ours;

	if (outermost)
		redirect_signals(outermost->displaced_fd, &ours);
	outermost = NULL;
	for (struct waker *waker = wakers; waker; waker = waker->next) {
		if (waker->read_fd >= 0) {
			close(waker->read_fd);
			close(waker->write_fd);
		}
		*waker = (struct waker){ waker->next, -1, -1, waker->handle };
	}
	Py_RETURN_NONE;
}

int prepare_wakers(void)
{
	PyObject *module = PyImport_ImportModule("signal");

	set_wakeup_fd = module ? PyObject_GetAttrString(module, "set_wakeup_fd") : NULL;
	Py_XDECREF(module);
	return set_wakeup_fd ? 0 : -1;
}

static PyMethodDef functions[] = { { "forget_parents_pipes", forget_parents_pipes, METH_NOARGS },
				   {} };

MODULE_PART(.functions = functions);
