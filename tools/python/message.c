// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq.Message. */
#include "core.h"

/* The two places of a tensor among a message's arrays. */
enum array_kind {
	TYPED,
	FLAT,
	ARRAY_KINDS
};

static PyObject *wrap_block(struct block *block)
{
	struct message *message = block ? PyObject_New(struct message, &message_type) : NULL;

	if (message) {
		message->block = block;
		message->arrays = NULL;
	} else {
		Py_XDECREF(block);
	}
	return (PyObject *)message;
}

PyObject *new_message(struct handle *group, struct npuq_mbuf *mbuf)
{
	return wrap_block(new_block(group, mbuf, false));
}

PyObject *new_lent_message(struct handle *group, struct npuq_mbuf *mbuf)
{
	return wrap_block(new_block(group, mbuf, true));
}

struct block *block_of(PyObject *object)
{
	if (!Py_IS_TYPE(object, &message_type))
		return (struct block *)PyErr_Format(PyExc_TypeError,
						    "expected an npuq.Message, not %s",
						    Py_TYPE(object)->tp_name);
	if (!((struct message *)object)->block)
		raise_closed("message has been sent, or");
	return ((struct message *)object)->block;
}

static size_t count_places(const struct taken *taken)
{
	return taken->arrays ? (size_t)taken->block->contents->count * ARRAY_KINDS : 0;
}

void take_from_message(struct message *message, struct taken *taken)
{
	*taken = (struct taken){ message->block, message->arrays };
	message->block = NULL;
	message->arrays = NULL;
	/* Only the arrays that the program still has need the data kept. */
	for (size_t i = 0; i < count_places(taken); i++)
		if (taken->arrays[i] && Py_REFCNT(taken->arrays[i]) == 1)
			Py_CLEAR(taken->arrays[i]);
}

void give_to_message(struct message *message, struct taken *taken)
{
	message->block = taken->block;
	message->arrays = taken->arrays;
}

static void drop(struct taken *taken)
{
	for (size_t i = 0; i < count_places(taken); i++)
		Py_XDECREF(taken->arrays[i]);
	PyMem_Free(taken->arrays);
	Py_XDECREF(taken->block);
}

int lock_and_drop(struct taken *taken)
{
	int ret = 0;

	taken->block->read_only = true;
	for (size_t i = 0; !ret && i < count_places(taken); i++) {
		PyObject *result;

		if (!taken->arrays[i])
			continue;
		result = PyObject_CallMethod(taken->arrays[i], "setflags", "O", Py_False);
		ret = result ? 0 : -1;
		Py_XDECREF(result);
	}
	drop(taken);
	return ret;
}

int recall_message(PyObject *object)
{
	struct message *message = (struct message *)object;
	struct taken taken;

	if (!message->block)
		return 0;
	take_from_message(message, &taken);
	if (keep_data_if_viewed(taken.block)) {
		give_to_message(message, &taken);
		return -1;
	}
	taken.block->mbuf = NULL;
	drop(&taken);
	return 0;
}

static PyObject *close_message(struct message *message, PyObject *unused)
{
	struct taken taken;

	/* A lender has yet to find the views. */
	if (!message->block || message->block->lent)
		Py_RETURN_NONE;
	take_from_message(message, &taken);
	drop(&taken);
	Py_RETURN_NONE;
}

static void free_message(struct message *message)
{
	drop(&(struct taken){ message->block, message->arrays });
	PyObject_Free(message);
}

static PyObject *enter_message(PyObject *message, PyObject *unused)
{
	return Py_NewRef(message);
}

static const struct npuq_message *contents_of_message(struct message *message)
{
	struct block *block = block_of((PyObject *)message);

	return block ? contents_of(block) : NULL;
}

/* Making an object may run a finalizer or another thread, which may close or send the message. */
struct reading {
	struct message *message;
	/* So this is a reference of its own. */
	struct block *block;
};

typedef PyObject *(*read_fn)(struct reading from, const struct npuq_message_tensor *tensor);

static PyObject *array_at(struct reading from, const struct npuq_message_tensor *tensor,
			  enum array_kind kind)
{
	const struct npuq_message *contents = from.block->contents;
	size_t place = (tensor - contents->tensors) * ARRAY_KINDS + kind;
	struct message *message = from.message;
	const int64_t size = tensor->size;
	PyObject *exported, *array;

	if (message->arrays && message->arrays[place])
		return Py_NewRef(message->arrays[place]);
	exported = export_tensor(from.block, tensor);
	if (!exported)
		return NULL;
	array = kind == FLAT ? new_array(NPUQ_DT_UINT8, (struct npuq_shape){ &size, 1 }, exported) :
			       array_of(tensor, exported);
	Py_DECREF(exported);
	if (message->block && !message->arrays)
		message->arrays = PyMem_Calloc(contents->count, ARRAY_KINDS * sizeof(PyObject *));
	if (message->arrays && !message->arrays[place])
		message->arrays[place] = Py_XNewRef(array);
	return array;
}

static PyObject *typed_array(struct reading from, const struct npuq_message_tensor *tensor)
{
	return array_at(from, tensor, TYPED);
}

static PyObject *typed_or_flat(struct reading from, const struct npuq_message_tensor *tensor)
{
	return array_at(from, tensor, numpy_dtype(tensor->desc.dtype) ? TYPED : FLAT);
}

static PyObject *name_string(struct reading from, const struct npuq_message_tensor *tensor)
{
	return PyUnicode_FromString(tensor->name);
}

static PyObject *named_array(struct reading from, const struct npuq_message_tensor *tensor)
{
	return Py_BuildValue("sN", tensor->name, typed_array(from, tensor));
}

static PyObject *for_dlpack(struct reading from, const struct npuq_message_tensor *tensor)
{
	return export_tensor(from.block, tensor);
}

static PyObject *read_one(struct message *message, PyObject *name, read_fn read)
{
	struct reading from = { message,
				(struct block *)Py_XNewRef(block_of((PyObject *)message)) };
	const struct npuq_message_tensor *tensor =
		from.block ? find_tensor(from.block, name) : NULL;
	PyObject *result = tensor ? read(from, tensor) : NULL;

	Py_XDECREF(from.block);
	return result;
}

static PyObject *read_all(struct message *message, read_fn read)
{
	struct reading from = { message,
				(struct block *)Py_XNewRef(block_of((PyObject *)message)) };
	const struct npuq_message *contents = from.block ? contents_of(from.block) : NULL;
	PyObject *list = contents ? PyList_New(contents->count) : NULL;

	for (unsigned int i = 0; list && i < contents->count; i++) {
		PyObject *item = read(from, &contents->tensors[i]);

		if (!item || PyList_SetItem(list, i, item))
			Py_CLEAR(list);
	}
	Py_XDECREF(from.block);
	return list;
}

static PyObject *get_array(struct message *message, void *unused)
{
	return read_one(message, Py_None, typed_or_flat);
}

static PyObject *get_arrays(struct message *message, void *unused)
{
	return read_all(message, typed_or_flat);
}

static PyObject *get_item(struct message *message, PyObject *name)
{
	return read_one(message, name, typed_array);
}

static int contains(struct message *message, PyObject *name)
{
	const struct npuq_message *contents = contents_of_message(message);
	const char *text = contents ? name_of(name) : NULL;

	return text ? npuq_message_find(contents, text) != NULL : -1;
}

static PyObject *get_or_default(struct message *message, PyObject *args)
{
	PyObject *name, *otherwise = Py_None;
	int found = PyArg_ParseTuple(args, "O|O", &name, &otherwise) ? contains(message, name) : -1;

	if (found < 0)
		return NULL;
	return found ? get_item(message, name) : Py_NewRef(otherwise);
}

static Py_ssize_t count_tensors(struct message *message)
{
	const struct npuq_message *contents = contents_of_message(message);

	return contents ? (Py_ssize_t)contents->count : -1;
}

/* Also one without tensors, or a closed one: programs test for None this way. */
static int is_true(PyObject *message)
{
	return true;
}

static PyObject *keys(struct message *message, PyObject *unused)
{
	return read_all(message, name_string);
}

static PyObject *values(struct message *message, PyObject *unused)
{
	return read_all(message, typed_array);
}

static PyObject *items(struct message *message, PyObject *unused)
{
	return read_all(message, named_array);
}

static PyObject *iterate(struct message *message)
{
	PyObject *names = keys(message, NULL), *iterator = names ? PyObject_GetIter(names) : NULL;

	Py_XDECREF(names);
	return iterator;
}

static PyObject *dlpack(struct message *message, PyObject *args, PyObject *keywords)
{
	static char *names[] = { "name", NULL };
	PyObject *name = Py_None;

	if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O", names, &name))
		return NULL;
	return read_one(message, name, for_dlpack);
}

static PyObject *get_meta(PyObject *message, void *unused)
{
	struct block *block = (struct block *)Py_XNewRef(block_of(message));
	PyObject *meta = NULL;

	if (block && !block->meta)
		meta = decode_meta(block);
	if (block && !block->meta)
		block->meta = Py_XNewRef(meta);
	Py_XSETREF(meta, block ? Py_XNewRef(block->meta) : NULL);
	Py_XDECREF(block);
	return meta;
}

static PyObject *get_tensor(PyObject *message, void *unused)
{
	struct block *block = block_of(message);
	struct npuq_tensor_desc desc;
	int ret = -ENODATA;

	if (!block)
		return NULL;
	if (!block->moved) {
		ret = npuq_flow_get_tensor(block->mbuf, &desc);
	} else if (block->contents->count == 1) {
		desc = block->contents->tensors->desc;
		ret = 0;
	}
	if (ret)
		return ret == -ENODATA ? Py_NewRef(Py_None) : raise_error(ret);
	return Py_BuildValue("ssN", npuq_dtype_name(desc.dtype) ?: "?",
			     npuq_format_name(desc.format) ?: "?",
			     shape_tuple((struct npuq_shape){ desc.shape.dims, desc.shape.rank }));
}

static PyObject *get_transaction_id(PyObject *message, void *unused)
{
	struct block *block = block_of(message);

	if (!block)
		return NULL;
	return PyLong_FromUnsignedLongLong(block->moved ? block->transaction_id :
							  npuq_flow_transaction_id(block->mbuf));
}

static PyObject *get_deliveries(PyObject *message, void *unused)
{
	struct block *block = block_of(message);

	return block ? PyLong_FromLong(npuq_lease_deliveries(block->mbuf)) : NULL;
}

static PyObject *get_failure(PyObject *message, void *unused)
{
	struct npuq_failure failure = { sizeof(failure) };
	struct block *block = block_of(message);

	if (!block)
		return NULL;
	return npuq_mbuf_failure(block->mbuf, &failure) ? Py_NewRef(Py_None) :
							  new_failure(&failure);
}

static PyObject *get_eos(PyObject *message, void *unused)
{
	struct block *block = block_of(message);
	struct npuq_flow flow = {};

	if (!block || (!block->moved && raise_if_failed(npuq_flow_get(block->mbuf, &flow))))
		return NULL;
	return PyBool_FromLong(flow.flags & NPUQ_FLOW_EOS);
}

static PyObject *copy_flow_from(PyObject *message, PyObject *source)
{
	struct block *to = block_of(message), *from = to ? block_of(source) : NULL;

	if (!from || check_writable(to) || raise_if_failed(npuq_flow_copy(to->mbuf, from->mbuf)))
		return NULL;
	Py_RETURN_NONE;
}

static PyMethodDef message_methods[] = {
	{ "keys", METHOD(keys), METH_NOARGS,
	  "The tensors' names, in order. A lone one's is empty." },
	{ "values", METHOD(values), METH_NOARGS, "Their arrays." },
	{ "items", METHOD(items), METH_NOARGS, "Both, in pairs." },
	{ "get", METHOD(get_or_default), METH_VARARGS, "A tensor's array, or else a default." },
	{ "dlpack", METHOD(dlpack), METH_VARARGS | METH_KEYWORDS,
	  "A tensor of any type, in place, for from_dlpack(). A lone one needs no name." },
	{ "copy_flow_from", copy_flow_from, METH_O,
	  "Takes the flow info and transaction id of another message." },
	{ "close", METHOD(close_message), METH_NOARGS, "Frees the mbuf, once no array uses it." },
	{ "__enter__", enter_message, METH_NOARGS },
	{ "__exit__", METHOD(close_message), METH_VARARGS },
	{},
};

static PyGetSetDef message_attributes[] = {
	{ "array", (getter)get_array, NULL,
	  "The only tensor, in place; flat bytes if it has no type that numpy knows." },
	{ "arrays", (getter)get_arrays, NULL,
	  "The same for each tensor, or each mbuf of a chain." },
	{ "meta", get_meta, NULL, "The metadata: a dict, which is empty if there is none." },
	{ "tensor", get_tensor, NULL, "The only tensor's type, layout and shape, or None." },
	{ "transaction_id", get_transaction_id, NULL,
	  "0 until the message has been through a queue." },
	{ "deliveries", get_deliveries, NULL, "Of a leased message, counting this one. Else 0." },
	{ "failure", get_failure, NULL, "Of one from a failed queue, a RequestFailed. Else None." },
	{ "eos", get_eos, NULL, "Whether the sequence ends here." },
	{},
};

PyTypeObject message_type = {
	PyVarObject_HEAD_INIT(NULL, 0) "npuq.Message",
	.tp_doc =
		"Tensors by name, and metadata. From Group.alloc(), Group.copy() or Queue.recv().",
	.tp_basicsize = sizeof(struct message),
	.tp_dealloc = (destructor)free_message,
	.tp_as_number = &(PyNumberMethods){ .nb_bool = is_true },
	.tp_as_sequence = &(PySequenceMethods){ .sq_contains = (objobjproc)contains },
	.tp_as_mapping = &(PyMappingMethods){ (lenfunc)count_tensors, (binaryfunc)get_item },
	.tp_iter = (getiterfunc)iterate,
	.tp_methods = message_methods,
	.tp_getset = message_attributes,
};

MODULE_PART(.types = { &message_type });
