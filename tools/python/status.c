// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Status and statistics, in the forms that the command prints with --json. */
#include "core.h"

PyObject *from_json(json_t *json)
{
	char *text = json_dumps(json, JSON_COMPACT);
	PyObject *module = text ? PyImport_ImportModule("json") : PyErr_NoMemory();
	PyObject *result = module ? PyObject_CallMethod(module, "loads", "s", text) : NULL;

	Py_XDECREF(module);
	free(text);
	json_decref(json);
	return result;
}

static PyObject *group_status(PyObject *module, PyObject *object)
{
	struct handle *group = as_handle(object, &group_kind);
	struct npuq_status *status;
	json_t *json;
	int ret;

	if (!group)
		return NULL;
	ret = WITHOUT_GIL(npuq_group_status(group->group, &status));
	if (ret)
		return raise_error(ret);
	json = status_json(status, 0);
	npuq_status_free(status);
	return from_json(json);
}

static PyObject *queue_stats(PyObject *module, PyObject *object)
{
	struct handle *queue = as_handle(object, &queue_kind);
	struct npuq_queue_stats stats = { sizeof(stats) };

	if (!queue || raise_if_failed(npuq_queue_stats(queue->queue, &stats)))
		return NULL;
	return from_json(queue_stats_json(&stats));
}

static PyMethodDef functions[] = {
	{ "group_status", group_status, METH_O },
	{ "queue_stats", queue_stats, METH_O },
	{},
};

MODULE_PART(.functions = functions);
