// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Writing a framework's tensors as dumps with no group, and finding in dumps what to run it on. */
#include "op.h"

/* A tensor as it was, which a layer that works in place can no longer change. */
struct snapshot {
	PyVarObject ob_base;
	struct npuq_tensor_desc desc;
	char data[];
};

static PyTypeObject snapshot_type = {
	PyVarObject_HEAD_INIT(NULL, 0) "npuq._core.Snapshot",
	.tp_basicsize = sizeof(struct snapshot),
	.tp_itemsize = 1,
};

static bool is_snapshot_of(PyObject *object, const struct tensor_view *view)
{
	const struct snapshot *snapshot = (struct snapshot *)object;

	return Py_IS_TYPE(object, &snapshot_type) && view->contiguous &&
	       is_same_desc(&snapshot->desc, &view->desc) &&
	       !memcmp(snapshot->data, view->data, view->size);
}

static PyObject *new_snapshot(const struct tensor_view *view)
{
	struct snapshot *snapshot = PyObject_NewVar(struct snapshot, &snapshot_type, view->size);

	if (snapshot) {
		snapshot->desc = view->desc;
		copy_out(view, snapshot->data);
	}
	return (PyObject *)snapshot;
}

/* One layer's output is mostly the next one's input, so the last snapshot may do. None for no tensor. */
static PyObject *take_snapshot(PyObject *module, PyObject *args)
{
	PyObject *object, *last, *snapshot;
	struct tensor_view view;

	if (!PyArg_ParseTuple(args, "OO", &object, &last))
		return NULL;
	if (object == Py_None || view_tensor(object, &view)) {
		if (object != Py_None && !PyErr_ExceptionMatches(PyExc_Exception))
			return NULL;
		PyErr_Clear();
		Py_RETURN_NONE;
	}
	snapshot = is_snapshot_of(last, &view) ? Py_NewRef(last) : new_snapshot(&view);
	release_view(&view);
	return snapshot;
}

static int describe_snapshots(PyObject *snapshots, enum npuq_role role,
			      struct npuq_dump_tensor *tensors)
{
	for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(snapshots); i++) {
		const struct snapshot *each = (struct snapshot *)PyTuple_GET_ITEM(snapshots, i);
		struct npuq_tensor *tensor = &tensors[i].tensor;

		tensors[i] = (struct npuq_dump_tensor){
			role,
			NPUQ_DUMP_MISSING,
			{ NPUQ_DT_UNDEFINED, NPUQ_FORMAT_ND,
			  .original_format = NPUQ_FORMAT_RESERVED },
			.original_dtype = NPUQ_DT_UNDEFINED,
		};
		if ((PyObject *)each == Py_None)
			continue;
		if (!Py_IS_TYPE(each, &snapshot_type)) {
			PyErr_SetString(PyExc_TypeError, "expected a snapshot");
			return -1;
		}
		tensors[i].mark = NPUQ_DUMP_INTACT;
		tensor->dtype = each->desc.dtype;
		tensor->shape = (struct npuq_shape){ each->desc.shape.dims, each->desc.shape.rank };
		tensor->data = each->data;
		tensor->size = Py_SIZE(each);
	}
	return 0;
}

static PyObject *write_dump(PyObject *module, PyObject *args)
{
	struct npuq_dump_tensor *tensors;
	PyObject *inputs, *outputs;
	struct npuq_dump dump = {};
	const char *folder;
	int ret;

	if (!PyArg_ParseTuple(args, "yssO&O&O!O!", &folder, &dump.op_name, &dump.op_type, to_u32,
			      &dump.task_id, to_u64, &dump.time_us, &PyTuple_Type, &inputs,
			      &PyTuple_Type, &outputs))
		return NULL;
	dump.tensor_count = PyTuple_GET_SIZE(inputs) + PyTuple_GET_SIZE(outputs);
	dump.tensors = tensors = PyMem_Calloc(dump.tensor_count, sizeof(*tensors));
	if (!tensors)
		return PyErr_NoMemory();
	ret = describe_snapshots(inputs, NPUQ_INPUT, tensors);
	if (!ret)
		ret = describe_snapshots(outputs, NPUQ_OUTPUT, tensors + PyTuple_GET_SIZE(inputs));
	if (!ret) {
		PyThreadState *thread = PyEval_SaveThread();

		ret = npuq_dump_write(folder, NPUQ_DUMP_NAME_DATA, &dump, 0, NULL);
		PyEval_RestoreThread(thread);
		raise_if_failed(ret);
	}
	PyMem_Free(tensors);
	return ret ? NULL : Py_NewRef(Py_None);
}

/* Their paths below the root, in the order of execution. */
static PyObject *list_dumps(PyObject *module, PyObject *args)
{
	struct npuq_dump_tree *tree;
	const char *root;
	PyObject *paths;

	if (!PyArg_ParseTuple(args, "y", &root) ||
	    raise_if_failed(npuq_dump_tree_open(root, NULL, &tree)))
		return NULL;
	paths = PyList_New(npuq_dump_tree_count(tree));
	for (size_t i = 0; paths && i < npuq_dump_tree_count(tree); i++) {
		PyObject *path =
			PyUnicode_DecodeFSDefault(npuq_dump_tree_entry(tree, i)->relative_path);

		if (!path || PyList_SetItem(paths, i, path))
			Py_CLEAR(paths);
	}
	npuq_dump_tree_close(tree);
	return paths;
}

/* The role, whether it is the model's, and the bytes or None. */
static PyObject *read_bytes(const struct npuq_dump_tensor *each)
{
	PyObject *bytes =
		each->mark == NPUQ_DUMP_MISSING ?
			Py_NewRef(Py_None) :
			PyByteArray_FromStringAndSize(each->tensor.data, each->tensor.size);

	return Py_BuildValue("sNN", npuq_role_name(each->role), PyBool_FromLong(each->of_model),
			     bytes);
}

static PyObject *read_dump_bytes(PyObject *module, PyObject *args)
{
	PyObject *tensors, *result = NULL;
	struct npuq_dump *dump;
	const char *path;

	if (!PyArg_ParseTuple(args, "y", &path) || raise_if_failed(npuq_dump_open(path, &dump)))
		return NULL;
	tensors = PyList_New(dump->tensor_count);
	for (size_t i = 0; tensors && i < dump->tensor_count; i++) {
		PyObject *tensor = read_bytes(&dump->tensors[i]);

		if (!tensor || PyList_SetItem(tensors, i, tensor))
			Py_CLEAR(tensors);
	}
	if (tensors)
		result = Py_BuildValue("yN", dump->dfx_message, tensors);
	npuq_dump_close(dump);
	return result;
}

static PyMethodDef functions[] = {
	{ "take_snapshot", take_snapshot, METH_VARARGS },
	{ "write_dump", write_dump, METH_VARARGS },
	{ "list_dumps", list_dumps, METH_VARARGS },
	{ "read_dump_bytes", read_dump_bytes, METH_VARARGS },
	{},
};

MODULE_PART(.functions = functions, .types = { &snapshot_type });
