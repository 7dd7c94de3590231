// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Dump settings, and getting dumps and records onto the disk. */
#include "core.h"

/* From a path as bytes, JSON as a str, or None. */
static int read_config(PyObject *settings, const struct npuq_dump_config **config)
{
	const char *text;
	int ret;

	if (settings == Py_None)
		return 0;
	if (!PyArg_Parse(settings, PyBytes_Check(settings) ? "y" : "s", &text))
		return -1;
	ret = PyBytes_Check(settings) ? WITHOUT_GIL(npuq_dump_config_load(text, config)) :
					npuq_dump_config_parse(text, strlen(text), config);
	return raise_if_failed(ret);
}

static PyObject *configure_dumps(PyObject *module, PyObject *settings)
{
	const struct npuq_dump_config *config = NULL;
	int ret;

	if (read_config(settings, &config))
		return NULL;
	ret = raise_if_failed(WITHOUT_GIL(npuq_dump_set_override(config)));
	npuq_dump_config_free(config);
	return ret ? NULL : Py_NewRef(Py_None);
}

static PyObject *apply_dump_config(PyObject *module, PyObject *args)
{
	const struct npuq_dump_config *config = NULL;
	struct handle *group;
	PyObject *settings;
	int ret;

	if (!PyArg_ParseTuple(args, "O&O", to_group, &group, &settings) ||
	    read_config(settings, &config))
		return NULL;
	ret = raise_if_failed(WITHOUT_GIL(npuq_dump_apply(group->group, config)));
	for (const char *const *note = config && !ret ? config->notes : NULL; note && *note; note++)
		PySys_FormatStderr("npuq: %s\n", *note);
	npuq_dump_config_free(config);
	return ret ? NULL : Py_NewRef(Py_None);
}

static PyObject *flush_dumps(PyObject *module, PyObject *unused)
{
	struct npuq_dump_counters counters = { sizeof(counters) };

	if (raise_if_failed(WITHOUT_GIL(npuq_dump_flush(&counters))))
		return NULL;
	return Py_BuildValue("{sKsKsKsK}", "written", counters.written, "dropped", counters.dropped,
			     "failed", counters.failed, "waits", counters.waits);
}

struct collection {
	struct wait wait;
	struct npuq_collect_opts opts;
	struct npuq_collected *collected;
};

static int try_collect(struct wait *wait, int64_t timeout_ns)
{
	struct collection *collection = (struct collection *)wait;

	return npuq_collect(wait->handle->group, &collection->opts, timeout_ns,
			    &collection->collected);
}

static int to_level(PyObject *object, enum npuq_exception_level *level)
{
	const char *name;

	if (!PyArg_Parse(object, "z", &name))
		return false;
	if (!name)
		return true;
	for (*level = NPUQ_EXCEPTION_DETAIL; *level; --*level)
		if (!strcmp(name, npuq_exception_level_name(*level)))
			return true;
	PyErr_Format(PyExc_ValueError, "a level is 'brief', 'norm' or 'detail', not %R", object);
	return false;
}

/* Of a group, a folder, a level and a timeout. */
static PyObject *collect(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct collection collection = { { try_collect, .slow = true },
					 { sizeof(collection.opts) } };
	json_t *json;

	if (start_wait(&collection.wait, &group_kind, args, count, 4) ||
	    !to_path(args[1], &collection.opts.folder) ||
	    !to_level(args[2], &collection.opts.level) || run_wait(&collection.wait))
		return NULL;
	json = collected_json(collection.collected);
	npuq_collected_free(collection.collected);
	return from_json(json);
}

static PyMethodDef functions[] = {
	{ "configure_dumps", configure_dumps, METH_O },
	{ "apply_dump_config", apply_dump_config, METH_VARARGS },
	{ "flush_dumps", flush_dumps, METH_NOARGS },
	{ "collect", METHOD(collect), METH_FASTCALL },
	{},
};

MODULE_PART(.functions = functions);
