// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The interpreter does not free what a daemon thread, a cycle or a framework still refers to, so it
 * may end with groups open. They cannot be closed under such a thread, and must not count as dead.
 */
#include "core.h"

/* Python has room for 32 of these. Without one, such an exit merely counts as a death. */
static int follow_exit(PyObject *module)
{
	Py_AtExit(npuq_announce_exit);
	return 0;
}

MODULE_PART(.prepare = follow_exit);
