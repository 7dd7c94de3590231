// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The interpreter does not free what a daemon thread, a cycle or a framework still refers to, so it
 * may end with groups open. They cannot be closed under such a thread, and must not count as dead.
 */
#include "core.h"

static PyObject *announce_exit(PyObject *module, PyObject *unused)
{
	npuq_announce_exit();
	Py_RETURN_NONE;
}

/* Python has room for 32 of these. Without one, such an exit merely counts as a death. */
static int follow_exit(PyObject *module)
{
	Py_AtExit(npuq_announce_exit);
	return 0;
}

static PyMethodDef functions[] = { { "announce_exit", announce_exit, METH_NOARGS }, {} };

MODULE_PART(.functions = functions, .prepare = follow_exit);
