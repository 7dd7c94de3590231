// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A dump's tensors as arrays. */
#include "core.h"

static PyObject *text(const char *bytes)
{
	return PyUnicode_DecodeUTF8(bytes, strlen(bytes), "backslashreplace");
}

/* A type that numpy lacks is read as doubles, and one without numbers as its bytes. */
static PyObject *read_array(const struct npuq_tensor *tensor, enum npuq_order order,
			    const struct npuq_view *view)
{
	bool widened = view->numeric && !numpy_dtype(tensor->dtype);
	enum npuq_dtype dtype = view->numeric ? tensor->dtype : NPUQ_DT_INT8;
	const int64_t flat = view->elements;
	PyThreadState *thread;
	PyObject *array;
	Py_buffer out;
	int ret;

	if (widened)
		dtype = view->values == view->elements ? NPUQ_DT_DOUBLE : NPUQ_DT_COMPLEX128;
	array = new_array(dtype, view->shape.rank ? view->shape : (struct npuq_shape){ &flat, 1 },
			  Py_None);
	if (!array || PyObject_GetBuffer(array, &out, PyBUF_WRITABLE)) {
		Py_XDECREF(array);
		return NULL;
	}
	thread = PyEval_SaveThread();
	ret = widened ? npuq_tensor_read_values(tensor, order, 0, view->values, out.buf) :
			npuq_tensor_read(tensor, order, 0, view->elements, out.buf);
	PyEval_RestoreThread(thread);
	PyBuffer_Release(&out);
	if (!ret)
		return array;
	Py_DECREF(array);
	return raise_error(ret);
}

/* The role, and then the fields of npuq.Tensor. */
static PyObject *read_tensor(const struct npuq_dump_tensor *each, enum npuq_order order)
{
	struct npuq_view view = { each->tensor.format };
	bool missing = each->mark == NPUQ_DUMP_MISSING;
	int ret = missing ? 0 : npuq_tensor_view(&each->tensor, order, &view);
	PyObject *array;

	if (ret)
		return raise_error(ret);
	array = missing ? Py_NewRef(Py_None) : read_array(&each->tensor, order, &view);
	return Py_BuildValue("s(NssNNNN)", npuq_role_name(each->role), array,
			     npuq_dtype_name(each->tensor.dtype) ?: "?",
			     npuq_format_name(view.format) ?: "?", text(each->original_name ?: ""),
			     PyBool_FromLong(each->mark == NPUQ_DUMP_MAY_HAVE_CHANGED),
			     PyBool_FromLong(each->of_model), text(each->name));
}

static PyObject *load_dump(PyObject *module, PyObject *args)
{
	PyObject *tensors, *result = NULL;
	struct npuq_dump *dump;
	const char *path;
	int raw, ret;

	if (!PyArg_ParseTuple(args, "yp", &path, &raw))
		return NULL;
	ret = npuq_dump_open(path, &dump);
	if (ret)
		return raise_error(ret);
	tensors = PyList_New(dump->tensor_count);
	for (size_t i = 0; tensors && i < dump->tensor_count; i++) {
		PyObject *tensor = read_tensor(&dump->tensors[i],
					       raw ? NPUQ_ORDER_DEVICE : NPUQ_ORDER_ORIGINAL);

		if (!tensor || PyList_SetItem(tensors, i, tensor))
			Py_CLEAR(tensors);
	}
	if (tensors)
		result = Py_BuildValue("NNNN", text(dump->op_name), text(dump->op_type),
				       text(dump->dfx_message), tensors);
	npuq_dump_close(dump);
	return result;
}

static PyObject *finish_dumps(PyObject *module, PyObject *unused)
{
	PyThreadState *thread = PyEval_SaveThread();

	npuq_dump_finish();
	PyEval_RestoreThread(thread);
	Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
	{ "load_dump", load_dump, METH_VARARGS },
	{ "finish_dumps", finish_dumps, METH_NOARGS },
	{},
};

MODULE_PART(.functions = functions);
