// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Messages, their flow info, and the blocks that keep their memory for as long as an array needs it. */
#include "core.h"

static struct block *new_block(struct handle *group, struct npuq_mbuf *mbuf, struct block *first)
{
	struct block *block = PyObject_New(struct block, &block_type);

	if (block) {
		block->mbuf = mbuf;
		block->group = (struct handle *)Py_NewRef(group);
		block->first = (struct block *)Py_XNewRef(first);
		block->open_ops = 0;
		block->kept = NULL;
		block->kept_count = 0;
		block->range = (struct array_range){};
	}
	return block;
}

static void free_block(struct block *block)
{
	untrack_range(&block->range);
	/* In a forked child the mbuf is the parent's, and freeing it would draw a warning. */
	if (block->mbuf && !block->first && npuq_mbuf_data(block->mbuf))
		npuq_mbuf_free(block->mbuf);
	while (block->kept_count)
		npuq_mbuf_release_data(block->kept[--block->kept_count]);
	PyMem_Free(block->kept);
	Py_XDECREF(block->first);
	Py_DECREF(block->group);
	PyObject_Free(block);
}

int keep_data(struct block *block)
{
	unsigned int count = npuq_mbuf_chain_count(block->mbuf);

	block->kept = block->kept ?: PyMem_Calloc(count, sizeof(struct npuq_mbuf *));
	if (!block->kept) {
		PyErr_NoMemory();
		return -1;
	}
	for (; block->kept_count < count; block->kept_count++) {
		struct npuq_mbuf **part = &block->kept[block->kept_count];

		if (raise_if_failed(npuq_mbuf_chain_get(block->mbuf, block->kept_count, part)) ||
		    raise_if_failed(npuq_mbuf_keep_data(*part)))
			return -1;
	}
	return 0;
}

static int get_buffer(struct block *block, Py_buffer *view, int flags)
{
	void *data = npuq_mbuf_data(block->mbuf);

	if (!data) {
		view->obj = raise_error(-EBADF);
		return -1;
	}
	track_range(&block->range, data, npuq_mbuf_length(block->mbuf));
	return PyBuffer_FillInfo(view, (PyObject *)block, data, npuq_mbuf_length(block->mbuf),
				 false, flags);
}

PyTypeObject block_type = {
	PyVarObject_HEAD_INIT(NULL, 0) "npuq._core.Block",
	.tp_basicsize = sizeof(struct block),
	.tp_dealloc = (destructor)free_block,
	.tp_as_buffer = &(PyBufferProcs){ (getbufferproc)get_buffer },
};

PyObject *new_message(struct handle *group, struct npuq_mbuf *mbuf)
{
	struct block *block = new_block(group, mbuf, NULL);
	struct message *message = block ? PyObject_New(struct message, &message_type) : NULL;

	if (message) {
		message->block = block;
		message->array = NULL;
	} else if (block) {
		Py_DECREF(block);
	} else {
		npuq_mbuf_free(mbuf);
	}
	return (PyObject *)message;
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

static PyObject *close_message(struct message *message, PyObject *unused)
{
	Py_CLEAR(message->array);
	Py_CLEAR(message->block);
	Py_RETURN_NONE;
}

static void free_message(struct message *message)
{
	Py_XDECREF(message->array);
	Py_XDECREF(message->block);
	PyObject_Free(message);
}

static PyObject *enter_message(PyObject *message, PyObject *unused)
{
	return Py_NewRef(message);
}

static PyObject *view_block(struct block *block)
{
	struct npuq_tensor_desc desc;
	int ret = npuq_flow_get_tensor(block->mbuf, &desc);

	if (ret && ret != -ENODATA)
		return raise_error(ret);
	if (ret || !numpy_dtype(desc.dtype))
		desc = (struct npuq_tensor_desc){
			NPUQ_DT_UINT8, .shape = { 1, { npuq_mbuf_length(block->mbuf) } }
		};
	return new_array(desc.dtype, (struct npuq_shape){ desc.shape.dims, desc.shape.rank },
			 (PyObject *)block);
}

/* Making an object may run a finalizer or another thread, which may close or send the message. */
static PyObject *view_first(struct message *message, struct block *block)
{
	PyObject *array;

	if (message->array)
		return Py_NewRef(message->array);
	Py_INCREF(block);
	array = view_block(block);
	if (message->block && !message->array)
		message->array = Py_XNewRef(array);
	Py_DECREF(block);
	return array;
}

static PyObject *get_array(struct message *message, void *unused)
{
	struct block *block = block_of((PyObject *)message);

	if (block && npuq_mbuf_chain_count(block->mbuf) > 1)
		return PyErr_Format(PyExc_ValueError,
				    "the message is a chain of mbufs; use its arrays");
	return block ? view_first(message, block) : NULL;
}

static PyObject *view_part(struct block *first, unsigned int index)
{
	struct npuq_mbuf *mbuf;
	struct block *part;
	PyObject *array;
	int ret = npuq_mbuf_chain_get(first->mbuf, index, &mbuf);

	if (ret)
		return raise_error(ret);
	part = new_block(first->group, mbuf, first);
	array = part ? view_block(part) : NULL;
	Py_XDECREF(part);
	return array;
}

static PyObject *get_arrays(struct message *message, void *unused)
{
	struct block *block = (struct block *)Py_XNewRef(block_of((PyObject *)message));
	unsigned int count = block ? Py_MAX(npuq_mbuf_chain_count(block->mbuf), 1) : 0;
	PyObject *arrays = block ? PyList_New(count) : NULL;

	for (unsigned int i = 0; arrays && i < count; i++) {
		PyObject *array = i ? view_part(block, i) : view_first(message, block);

		if (!array || PyList_SetItem(arrays, i, array))
			Py_CLEAR(arrays);
	}
	Py_XDECREF(block);
	return arrays;
}

static PyObject *get_tensor(PyObject *message, void *unused)
{
	struct block *block = block_of(message);
	struct npuq_tensor_desc desc;
	int ret;

	if (!block)
		return NULL;
	ret = npuq_flow_get_tensor(block->mbuf, &desc);
	if (ret)
		return ret == -ENODATA ? Py_NewRef(Py_None) : raise_error(ret);
	return Py_BuildValue("ssN", npuq_dtype_name(desc.dtype) ?: "?",
			     npuq_format_name(desc.format) ?: "?",
			     shape_tuple((struct npuq_shape){ desc.shape.dims, desc.shape.rank }));
}

static PyObject *get_transaction_id(PyObject *message, void *unused)
{
	struct block *block = block_of(message);

	return block ? PyLong_FromUnsignedLongLong(npuq_flow_transaction_id(block->mbuf)) : NULL;
}

static PyObject *get_eos(PyObject *message, void *unused)
{
	struct block *block = block_of(message);
	struct npuq_flow flow;

	if (!block || raise_if_failed(npuq_flow_get(block->mbuf, &flow)))
		return NULL;
	return PyBool_FromLong(flow.flags & NPUQ_FLOW_EOS);
}

static PyObject *copy_flow_from(PyObject *message, PyObject *source)
{
	struct block *to = block_of(message), *from = to ? block_of(source) : NULL;

	if (!from || raise_if_failed(npuq_flow_copy(to->mbuf, from->mbuf)))
		return NULL;
	Py_RETURN_NONE;
}

static PyMethodDef message_methods[] = {
	{ "copy_flow_from", copy_flow_from, METH_O,
	  "Takes the flow info and transaction id of another message." },
	{ "close", METHOD(close_message), METH_NOARGS, "Frees the mbuf, once no array uses it." },
	{ "__enter__", enter_message, METH_NOARGS },
	{ "__exit__", METHOD(close_message), METH_VARARGS },
	{},
};

static PyGetSetDef message_attributes[] = {
	{ "array", (getter)get_array, NULL,
	  "The data, in place; flat bytes if it has no type that numpy knows." },
	{ "arrays", (getter)get_arrays, NULL, "An array for each mbuf of a chain." },
	{ "tensor", get_tensor, NULL, "The description's type, layout and shape, or None." },
	{ "transaction_id", get_transaction_id, NULL,
	  "0 until the message has been through a queue." },
	{ "eos", get_eos, NULL, "Whether the sequence ends here." },
	{},
};

PyTypeObject message_type = {
	PyVarObject_HEAD_INIT(NULL, 0) "npuq.Message",
	.tp_doc = "An mbuf, from Group.alloc(), Group.copy() or Queue.recv().",
	.tp_basicsize = sizeof(struct message),
	.tp_dealloc = (destructor)free_message,
	.tp_methods = message_methods,
	.tp_getset = message_attributes,
};

static PyObject *get_flow(PyObject *module, PyObject *message)
{
	struct block *block = block_of(message);
	char user_data[NPUQ_USER_DATA_SIZE];
	struct npuq_flow flow;

	if (!block || raise_if_failed(npuq_flow_get(block->mbuf, &flow)) ||
	    raise_if_failed(npuq_flow_get_user_data(block->mbuf, user_data, sizeof(user_data), 0)))
		return NULL;
	return Py_BuildValue("KKNNNy#", flow.start_time, flow.end_time,
			     PyBool_FromLong(flow.flags & NPUQ_FLOW_EOS),
			     PyBool_FromLong(flow.flags & NPUQ_FLOW_SEG),
			     PyBool_FromLong(flow.null_data), user_data,
			     (Py_ssize_t)sizeof(user_data));
}

static PyObject *set_flow(PyObject *module, PyObject *args)
{
	char padded[NPUQ_USER_DATA_SIZE] = {};
	struct npuq_flow flow, old;
	int eos, seg, null_data, ret;
	const char *user_data;
	struct block *block;
	PyObject *message;
	Py_ssize_t size;

	if (!PyArg_ParseTuple(args, "OO&O&pppy#", &message, to_u64, &flow.start_time, to_u64,
			      &flow.end_time, &eos, &seg, &null_data, &user_data, &size))
		return NULL;
	if (size > NPUQ_USER_DATA_SIZE)
		return PyErr_Format(PyExc_ValueError, "user_data holds %d bytes, not %zd",
				    NPUQ_USER_DATA_SIZE, size);
	block = block_of(message);
	if (!block || raise_if_failed(npuq_flow_get(block->mbuf, &old)))
		return NULL;
	memcpy(padded, user_data, size);
	flow.null_data = null_data;
	flow.flags = (old.flags & ~(NPUQ_FLOW_EOS | NPUQ_FLOW_SEG)) | (eos ? NPUQ_FLOW_EOS : 0) |
		     (seg ? NPUQ_FLOW_SEG : 0);
	ret = npuq_flow_set(block->mbuf, &flow);
	if (!ret)
		ret = npuq_flow_set_user_data(block->mbuf, padded, sizeof(padded), 0);
	return ret ? raise_error(ret) : Py_NewRef(Py_None);
}

static PyMethodDef functions[] = { { "get_flow", get_flow, METH_O },
				   { "set_flow", set_flow, METH_VARARGS },
				   {} };

MODULE_PART(.functions = functions, .types = { &block_type, &message_type });
