// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* From what a program wants to send to an mbuf. */
#include "core.h"

/* From here on a copy is worth handing the GIL over for. */
#define LONG_COPY 65536
#define USUAL_TENSORS 4

static PyObject *mapping_class;

/* A message before it has an mbuf. */
struct draft {
	struct wait wait;
	struct npuq_message_tensor *tensors;
	/* Where their bytes come from. Those without an owner are left unwritten. */
	struct tensor_view *views;
	unsigned int count;
	/* These keep the names and the metadata's text. */
	PyObject *items;
	PyObject *encoded_meta;
	const char *meta;
	struct npuq_message_tensor usual_tensors[USUAL_TENSORS];
	struct tensor_view usual_views[USUAL_TENSORS];
};

/* Describes one of a message's tensors from what the program gave for it. */
typedef int (*describe_fn)(PyObject *given, struct tensor_view *view);

static int try_alloc(struct wait *wait, int64_t timeout_ns)
{
	struct draft *draft = (struct draft *)wait;

	return npuq_message_alloc(wait->handle->group, draft->tensors, draft->count, draft->meta,
				  timeout_ns, &wait->mbuf);
}

static int start_draft(struct draft *draft, PyObject *meta)
{
	static PyObject *encode;

	draft->tensors = draft->usual_tensors;
	draft->views = draft->usual_views;
	draft->count = 0;
	draft->items = draft->encoded_meta = NULL;
	draft->meta = NULL;
	if (meta == Py_None)
		return 0;
	draft->encoded_meta = call_helper(&encode, "encode_meta", meta);
	draft->meta = draft->encoded_meta ? PyUnicode_AsUTF8(draft->encoded_meta) : NULL;
	return draft->meta ? 0 : -1;
}

static void end_draft(struct draft *draft)
{
	while (draft->count)
		release_view(&draft->views[--draft->count]);
	if (draft->tensors != draft->usual_tensors) {
		PyMem_Free(draft->tensors);
		PyMem_Free(draft->views);
	}
	Py_XDECREF(draft->items);
	Py_XDECREF(draft->encoded_meta);
}

static int make_room(struct draft *draft, size_t count)
{
	if (count <= USUAL_TENSORS)
		return 0;
	draft->tensors = PyMem_Calloc(count, sizeof(*draft->tensors));
	draft->views = PyMem_Calloc(count, sizeof(*draft->views));
	if (draft->tensors && draft->views)
		return 0;
	PyErr_NoMemory();
	return -1;
}

/* Counts the view that was just filled in. */
static void add_tensor(struct draft *draft, const char *name)
{
	draft->tensors[draft->count] =
		(struct npuq_message_tensor){ name, draft->views[draft->count].desc };
	draft->count++;
}

/* Says which tensor the exception is about, if it is one of the plain ones that npuq raises. */
static void name_in_error(PyObject *name)
{
	PyObject *class, *error, *traceback;

	PyErr_Fetch(&class, &error, &traceback);
	if (class != PyExc_TypeError && class != PyExc_ValueError && class != PyExc_BufferError) {
		PyErr_Restore(class, error, traceback);
		return;
	}
	PyErr_NormalizeException(&class, &error, &traceback);
	PyErr_Format(class, "tensor %R: %S", name, error);
	Py_DECREF(class);
	Py_XDECREF(error);
	Py_XDECREF(traceback);
}

static int add_items(struct draft *draft, PyObject *mapping, describe_fn describe)
{
	draft->items = PyMapping_Items(mapping);
	if (!draft->items || make_room(draft, PyList_GET_SIZE(draft->items)))
		return -1;
	for (Py_ssize_t i = 0; i < PyList_GET_SIZE(draft->items); i++) {
		PyObject *item = PyList_GET_ITEM(draft->items, i), *key, *given;
		const char *name;

		if (!PyArg_UnpackTuple(item, "items", 2, 2, &key, &given))
			return -1;
		name = name_of(key);
		if (!name)
			return -1;
		if (describe(given, &draft->views[draft->count])) {
			name_in_error(key);
			return -1;
		}
		add_tensor(draft, name);
	}
	return 0;
}

static int add_contents(struct draft *draft, struct block *block)
{
	const struct npuq_message *contents = contents_of(block);

	if (!contents || make_room(draft, contents->count))
		return -1;
	for (unsigned int i = 0; i < contents->count; i++) {
		view_in_block(block, &contents->tensors[i], &draft->views[i]);
		add_tensor(draft, contents->tensors[i].name);
	}
	if (draft->meta || !contents->has_meta)
		return 0;
	return raise_if_failed(npuq_message_meta(contents, &draft->meta));
}

/* 1, 0, or -1 with an exception. */
static int is_mapping(PyObject *object)
{
	if (PyDict_Check(object) || is_array(object) || PyBytes_Check(object))
		return PyDict_Check(object);
	return PyObject_IsInstance(object, mapping_class);
}

static int add_value(struct draft *draft, PyObject *value)
{
	int ret = is_mapping(value);

	if (ret)
		return ret < 0 ? -1 : add_items(draft, value, view_tensor);
	ret = view_tensor(value, draft->views);
	if (!ret)
		add_tensor(draft, NULL);
	return ret;
}

/* The mbuf, with the bytes of the views in it; or null with an exception. */
static struct npuq_mbuf *allocate(struct draft *draft, struct handle *group, int64_t *left_ns)
{
	PyThreadState *thread;
	size_t size = 0;

	draft->wait = (struct wait){ try_alloc, group, *left_ns };
	if (run_wait(&draft->wait))
		return NULL;
	*left_ns = draft->wait.left_ns;
	for (unsigned int i = 0; i < draft->count; i++)
		size += draft->views[i].owner ? draft->views[i].size : 0;
	thread = size >= LONG_COPY ? PyEval_SaveThread() : NULL;
	for (unsigned int i = 0; i < draft->count; i++)
		if (draft->views[i].owner)
			copy_view(&draft->views[i], draft->tensors[i].data);
	if (thread)
		PyEval_RestoreThread(thread);
	return draft->wait.mbuf;
}

static struct npuq_mbuf *copy_block(struct handle *group, struct block *block, PyObject *meta,
				    int64_t *left_ns)
{
	struct npuq_mbuf *mbuf = NULL;
	struct draft draft;

	Py_INCREF(block);
	if (!start_draft(&draft, meta) && !add_contents(&draft, block))
		mbuf = allocate(&draft, group, left_ns);
	/* This fails only if another thread has given the original away meanwhile. */
	if (mbuf)
		npuq_flow_copy(mbuf, block->mbuf);
	end_draft(&draft);
	Py_DECREF(block);
	return mbuf;
}

struct npuq_mbuf *copy_value(struct handle *group, PyObject *value, PyObject *meta,
			     int64_t *left_ns)
{
	struct npuq_mbuf *mbuf = NULL;
	struct draft draft;

	if (Py_IS_TYPE(value, &message_type)) {
		struct block *block = block_of(value);

		if (meta == Py_None && block && block->meta)
			meta = block->meta;
		return block ? copy_block(group, block, meta, left_ns) : NULL;
	}
	if (!start_draft(&draft, meta) && !add_value(&draft, value))
		mbuf = allocate(&draft, group, left_ns);
	end_draft(&draft);
	return mbuf;
}

struct npuq_mbuf *copy_value_after(struct wait *turn, uint64_t *size, PyObject *value,
				   PyObject *meta)
{
	struct npuq_mbuf *mbuf = NULL;
	struct draft draft;

	if (!start_draft(&draft, meta) && !add_value(&draft, value)) {
		for (unsigned int i = 0; i < draft.count; i++)
			*size += draft.views[i].size;
		if (!run_wait(turn))
			mbuf = allocate(&draft, turn->handle->parent, &turn->left_ns);
	}
	end_draft(&draft);
	return mbuf;
}

static int describe_shape(PyObject *shape, PyObject *dtype, struct tensor_view *view)
{
	PyObject *dims = PySequence_Check(shape) ? PySequence_Tuple(shape) : PyTuple_Pack(1, shape);
	Py_ssize_t rank = dims ? PyTuple_GET_SIZE(dims) : 0;
	int64_t numbers[NPUQ_MAX_RANK];
	enum npuq_dtype number;

	for (Py_ssize_t i = 0; i < Py_MIN(rank, NPUQ_MAX_RANK) && !PyErr_Occurred(); i++)
		numbers[i] = PyNumber_AsSsize_t(PyTuple_GET_ITEM(dims, i), PyExc_OverflowError);
	Py_XDECREF(dims);
	view->owner = NULL;
	if (PyErr_Occurred() || parse_dtype(dtype, &number))
		return -1;
	return describe_tensor(number, numbers, rank, &view->desc, &view->size);
}

static int describe_pair(PyObject *pair, struct tensor_view *view)
{
	if ((PyTuple_Check(pair) || PyList_Check(pair)) && PySequence_Fast_GET_SIZE(pair) == 2 &&
	    !PyIndex_Check(PySequence_Fast_GET_ITEM(pair, 1))) {
		PyObject *fixed = PySequence_Tuple(pair);
		int ret = fixed ? describe_shape(PyTuple_GET_ITEM(fixed, 0),
						 PyTuple_GET_ITEM(fixed, 1), view) :
				  -1;

		Py_XDECREF(fixed);
		return ret;
	}
	PyErr_Format(PyExc_TypeError, "expected (shape, dtype), not %s", Py_TYPE(pair)->tp_name);
	return -1;
}

static int add_shapes(struct draft *draft, PyObject *shape, PyObject *dtype)
{
	int ret = PyTuple_Check(shape) || PyLong_Check(shape) ? 0 : is_mapping(shape);

	if (ret)
		return ret < 0 ? -1 : add_items(draft, shape, describe_pair);
	ret = describe_shape(shape, dtype, draft->views);
	if (!ret)
		add_tensor(draft, NULL);
	return ret;
}

/* Of a group, a shape or a mapping, a dtype, metadata and a timeout. */
static PyObject *alloc(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct npuq_mbuf *mbuf = NULL;
	struct wait wait = {};
	struct draft draft;

	if (start_wait(&wait, &group_kind, args, count, 5))
		return NULL;
	if (!start_draft(&draft, args[3]) && !add_shapes(&draft, args[1], args[2]))
		mbuf = allocate(&draft, wait.handle, &wait.left_ns);
	end_draft(&draft);
	return mbuf ? new_message(wait.handle, mbuf) : NULL;
}

/* Of a group, a value, metadata and a timeout. */
static PyObject *copy(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct npuq_mbuf *mbuf = NULL;
	struct wait wait = {};

	if (!start_wait(&wait, &group_kind, args, count, 4))
		mbuf = copy_value(wait.handle, args[1], args[2], &wait.left_ns);
	return mbuf ? new_message(wait.handle, mbuf) : NULL;
}

/* The metadata that the message should have instead of its own, or None. Borrowed. */
static PyObject *new_meta(struct block *block, PyObject *given)
{
	PyObject *stored;
	int same;

	if (given != Py_None || !block->meta)
		return given;
	/* The program may have changed the dict that it was given. */
	stored = decode_meta(block);
	same = stored ? PyObject_RichCompareBool(stored, block->meta, Py_EQ) : -1;
	Py_XDECREF(stored);
	return same < 0 ? NULL : same ? Py_None : block->meta;
}

/* Null unless @value is a message whose mbuf is the program's to hand over. */
static struct block *own_block(PyObject *value)
{
	struct block *block =
		Py_IS_TYPE(value, &message_type) ? ((struct message *)value)->block : NULL;

	return block && !block->lent && !block->moved ? block : NULL;
}

/* Of a value: whether sending it takes it from the program, and whether that needs a copy. */
static PyObject *how_sent(PyObject *module, PyObject *value)
{
	struct block *block = own_block(value);
	PyObject *meta;

	if (!block)
		return PyTuple_Pack(2, Py_False, Py_True);
	Py_INCREF(block);
	meta = new_meta(block, Py_None);
	Py_DECREF(block);
	return meta ? PyTuple_Pack(2, Py_True, meta == Py_None ? Py_False : Py_True) : NULL;
}

int begin_outgoing(struct outgoing *outgoing, struct handle *group, PyObject *value, PyObject *meta,
		   int64_t *left_ns)
{
	struct message *message = (struct message *)value;
	struct block *block = own_block(value);

	*outgoing = (struct outgoing){};
	if (!block) {
		outgoing->mbuf = copy_value(group, value, meta, left_ns);
		return outgoing->mbuf ? 0 : -1;
	}
	outgoing->message = (struct message *)Py_NewRef(message);
	take_from_message(message, &outgoing->taken);
	meta = new_meta(block, meta);
	if (meta && meta != Py_None)
		outgoing->mbuf = copy_block(group, block, meta, left_ns);
	/* An operator's mbuf is for the library to refuse. */
	else if (meta && (block->open_ops || !keep_data_if_viewed(block)))
		outgoing->mbuf = block->mbuf;
	return outgoing->mbuf ? 0 : end_outgoing(outgoing, false);
}

int end_outgoing(struct outgoing *outgoing, bool sent)
{
	struct block *block = outgoing->taken.block;
	bool is_copy = !block || outgoing->mbuf != block->mbuf;
	int ret = sent ? 0 : -1;

	if (!sent && is_copy)
		npuq_mbuf_free(outgoing->mbuf);
	if (!block)
		return ret;
	if (sent && !is_copy)
		block->mbuf = NULL;
	if (sent)
		ret = lock_and_drop(&outgoing->taken);
	else
		give_to_message(outgoing->message, &outgoing->taken);
	Py_DECREF(outgoing->message);
	return ret;
}

static int find_mapping_class(PyObject *module)
{
	PyObject *abc = PyImport_ImportModule("collections.abc");

	mapping_class = abc ? PyObject_GetAttrString(abc, "Mapping") : NULL;
	Py_XDECREF(abc);
	return mapping_class ? 0 : -1;
}

static PyMethodDef functions[] = {
	{ "alloc", METHOD(alloc), METH_FASTCALL },
	{ "copy", METHOD(copy), METH_FASTCALL },
	{ "how_sent", how_sent, METH_O },
	{},
};

MODULE_PART(.functions = functions, .prepare = find_mapping_class);
