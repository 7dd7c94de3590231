// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The extension module, its errors, and its handles. */
#include "core.h"

static PyObject *group_removed;
static struct module_part *parts;

static PyObject *raise_os_error(PyObject *class, int code, PyObject *sentence)
{
	/* Calling OSError itself picks the subclass, such as TimeoutError. */
	PyObject *error = PyObject_CallFunction(class, "iN", code, sentence);

	if (error)
		PyErr_SetObject((PyObject *)Py_TYPE(error), error);
	Py_XDECREF(error);
	return NULL;
}

PyObject *raise_error_as(PyObject *class, int error)
{
	return raise_os_error(class, -error, PyUnicode_FromFormat("%s", npuq_last_error()));
}

PyObject *raise_error(int error)
{
	return raise_error_as(error == -EIDRM ? group_removed : PyExc_OSError, error);
}

int raise_if_failed(int ret)
{
	if (ret)
		raise_error(ret);
	return ret ? -1 : 0;
}

PyObject *raise_closed(const char *what)
{
	return raise_os_error(PyExc_OSError, EBADF, PyUnicode_FromFormat("the %s is closed", what));
}

int to_u64(PyObject *object, uint64_t *out)
{
	PyObject *number = PyNumber_Index(object);

	if (number)
		*out = PyLong_AsUnsignedLongLong(number);
	Py_XDECREF(number);
	return !PyErr_Occurred();
}

int to_u32(PyObject *object, uint32_t *out)
{
	uint64_t wide = 0;

	if (to_u64(object, &wide) && wide > UINT32_MAX)
		PyErr_Format(PyExc_OverflowError, "%R does not fit in 32 bits", object);
	*out = wide;
	return !PyErr_Occurred();
}

int to_ns(PyObject *object, int64_t *out)
{
	double ns;

	*out = NPUQ_FOREVER;
	if (object == Py_None)
		return true;
	ns = ceil(PyFloat_AsDouble(object) * 1e9);
	if (ns >= 0)
		*out = ns < (double)INT64_MAX ? (int64_t)ns : INT64_MAX;
	else if (!PyErr_Occurred())
		PyErr_Format(PyExc_ValueError, "a time is None or at least 0 seconds, not %R",
			     object);
	return ns >= 0;
}

int to_path(PyObject *object, const char **out)
{
	*out = NULL;
	return object == Py_None || PyArg_Parse(object, "y", out);
}

int to_group(PyObject *object, struct handle **out)
{
	*out = as_handle(object, &group_kind);
	return !!*out;
}

struct handle *new_handle(const struct handle_kind *kind, struct handle *parent)
{
	struct handle *handle = (struct handle *)PyType_GenericAlloc(&handle_type, 0);

	if (handle) {
		handle->kind = kind;
		handle->parent = (struct handle *)Py_XNewRef(parent);
	}
	return handle;
}

struct handle *as_handle(PyObject *object, const struct handle_kind *kind)
{
	struct handle *handle = (struct handle *)object;

	if (object == Py_None)
		return (struct handle *)raise_closed(kind->name);
	if (!Py_IS_TYPE(object, &handle_type) || handle->kind != kind)
		return (struct handle *)PyErr_Format(PyExc_TypeError, "expected a %s", kind->name);
	for (const struct handle *each = handle; each; each = each->parent)
		if (each->closed)
			return (struct handle *)raise_closed(each->kind->name);
	return handle;
}

PyObject *handle_or_error(struct handle *handle, int ret)
{
	if (!ret)
		return (PyObject *)handle;
	if (!PyErr_Occurred())
		raise_error(ret);
	Py_DECREF(handle);
	return NULL;
}

static void free_handle(struct handle *handle)
{
	handle->kind->release(handle);
	Py_XDECREF(handle->parent);
	Py_TYPE(handle)->tp_free(handle);
}

static PyObject *close_handle(struct handle *handle, PyObject *unused)
{
	handle->closed = true;
	wake_waits_on(handle);
	Py_RETURN_NONE;
}

static PyMethodDef handle_methods[] = { { "close", METHOD(close_handle), METH_NOARGS }, {} };

PyTypeObject handle_type = {
	PyVarObject_HEAD_INIT(NULL, 0) "npuq._core.Handle",
	.tp_basicsize = sizeof(struct handle),
	.tp_dealloc = (destructor)free_handle,
	.tp_methods = handle_methods,
};

/* Not through Python: a thread of the library's may log while a close that holds the GIL waits. */
static void print_warning(enum npuq_log_level level, const char *message)
{
	if (level == NPUQ_LOG_WARNING)
		fprintf(stderr, "npuq: %s\n", message);
}

void register_part(struct module_part *part)
{
	part->next = parts;
	parts = part;
}

static int add_parts(PyObject *module)
{
	for (const struct module_part *part = parts; part; part = part->next) {
		if (part->functions && PyModule_AddFunctions(module, part->functions))
			return -1;
		for (size_t i = 0; i < Py_ARRAY_LENGTH(part->types); i++)
			if (part->types[i] && PyModule_AddType(module, part->types[i]))
				return -1;
		if (part->prepare && part->prepare(module))
			return -1;
	}
	return 0;
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
	static PyModuleDef definition = { PyModuleDef_HEAD_INIT, "npuq._core", .m_size = -1 };
	PyObject *module = PyModule_Create(&definition);

	if (!module)
		return NULL;
	group_removed = PyErr_NewExceptionWithDoc(
		"npuq.GroupRemoved",
		"The group was removed, or its files were deleted. Open it again.", PyExc_OSError,
		NULL);
	if (!group_removed || PyModule_AddType(module, (PyTypeObject *)group_removed) ||
	    import_numpy() || follow_forks() || prepare_wakers() ||
	    PyModule_AddType(module, &handle_type) || add_parts(module) ||
	    PyModule_AddStringConstant(module, "version", npuq_version())) {
		Py_DECREF(module);
		return NULL;
	}
	npuq_set_log(print_warning);
	return module;
}
