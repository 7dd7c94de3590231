// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* One tensor of a message, as a buffer for numpy and through DLPack for any framework. */
#include "core.h"

#include "dlpack.h"

PyObject *export_tensor(struct block *block, const struct npuq_message_tensor *tensor)
{
	struct exported *exported = PyObject_New(struct exported, &exported_type);

	if (exported) {
		exported->block = (struct block *)Py_NewRef(block);
		exported->tensor = tensor;
		exported->range = (struct array_range){};
		if (!block->moved)
			track_range(&exported->range, tensor->data, tensor->size);
	}
	return (PyObject *)exported;
}

static void free_exported(struct exported *exported)
{
	untrack_range(&exported->range);
	Py_DECREF(exported->block);
	PyObject_Free(exported);
}

static int get_buffer(struct exported *exported, Py_buffer *view, int flags)
{
	return PyBuffer_FillInfo(view, (PyObject *)exported, exported->tensor->data,
				 exported->tensor->size, exported->block->read_only, flags);
}

static PyObject *dlpack_device(PyObject *exported, PyObject *unused)
{
	return Py_BuildValue("ii", DLPACK_CPU, 0);
}

static PyObject *capsule_of_copy(struct npuq_message_tensor tensor, bool versioned)
{
	PyObject *copy = PyByteArray_FromStringAndSize(tensor.data, tensor.size), *capsule;

	if (!copy)
		return NULL;
	tensor.data = PyByteArray_AS_STRING(copy);
	capsule = new_capsule(&tensor, copy, versioned, DLPACK_IS_COPY);
	Py_DECREF(copy);
	return capsule;
}

static PyObject *dlpack(struct exported *exported, PyObject *args, PyObject *keywords)
{
	static char *names[] = { "stream", "max_version", "dl_device", "copy", NULL };
	PyObject *stream, *version = Py_None, *device = Py_None;
	int major = 0, device_type = DLPACK_CPU, unused, copy = false;

	if (!PyArg_ParseTupleAndKeywords(args, keywords, "|$OOOp", names, &stream, &version,
					 &device, &copy) ||
	    (version != Py_None && !PyArg_Parse(version, "(ii)", &major, &unused)) ||
	    (device != Py_None && !PyArg_Parse(device, "(ii)", &device_type, &unused)))
		return NULL;
	if (device_type != DLPACK_CPU)
		return PyErr_Format(PyExc_BufferError, "a message is in the host's memory");
	if (copy)
		return capsule_of_copy(*exported->tensor, major >= DLPACK_MAJOR);
	/* An older capsule cannot say read-only. To refuse it would leave PyTorch 1 no way in. */
	return new_capsule(exported->tensor, (PyObject *)exported, major >= DLPACK_MAJOR,
			   exported->block->read_only ? DLPACK_READ_ONLY : 0);
}

static PyMethodDef methods[] = {
	{ "__dlpack__", METHOD(dlpack), METH_VARARGS | METH_KEYWORDS },
	{ "__dlpack_device__", dlpack_device, METH_NOARGS },
	{},
};

PyTypeObject exported_type = {
	PyVarObject_HEAD_INIT(NULL, 0) "npuq._core.ExportedTensor",
	.tp_doc = "From Message.dlpack(), for a framework's from_dlpack().",
	.tp_basicsize = sizeof(struct exported),
	.tp_dealloc = (destructor)free_exported,
	.tp_as_buffer = &(PyBufferProcs){ (getbufferproc)get_buffer },
	.tp_methods = methods,
};

MODULE_PART(.types = { &exported_type });
