// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The blocks that keep a message's memory for as long as an array needs it. */
#include "core.h"

#define TENSOR_ALIGNMENT 64

struct block *new_block(struct handle *group, struct npuq_mbuf *mbuf, bool lent)
{
	struct block *block = PyObject_New(struct block, &block_type);

	if (block)
		*block = (struct block){ block->ob_base, mbuf, (struct handle *)Py_NewRef(group),
					 .lent = lent, .read_only = lent };
	else if (!lent)
		npuq_mbuf_free(mbuf);
	return block;
}

static void free_block(struct block *block)
{
	/* In a forked child the mbuf is the parent's, and freeing it would draw a warning. */
	if (block->mbuf && !block->lent && npuq_mbuf_data(block->mbuf))
		npuq_mbuf_free(block->mbuf);
	while (block->kept_count)
		npuq_mbuf_release_data(block->kept[--block->kept_count]);
	PyMem_Free(block->kept);
	free(block->moved);
	block->group->replies_held -= block->held_as_reply;
	npuq_message_close(block->contents);
	Py_XDECREF(block->meta);
	Py_DECREF(block->group);
	PyObject_Free(block);
}

int check_writable(const struct block *block)
{
	if (!block->read_only)
		return 0;
	PyErr_SetString(PyExc_ValueError, "the message is read-only");
	return -1;
}

int keep_data_if_viewed(struct block *block)
{
	unsigned int count;

	if (Py_REFCNT(block) == 1)
		return 0;
	count = npuq_mbuf_chain_count(block->mbuf);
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

const struct npuq_message *contents_of(struct block *block)
{
	if (!block->contents)
		raise_if_failed(npuq_message_open(block->mbuf, &block->contents));
	/* A forked child has the description, but not the data. */
	else if (!block->moved && !npuq_mbuf_data(block->mbuf))
		return (const struct npuq_message *)raise_error(-EBADF);
	return block->contents;
}

static size_t padded(size_t size)
{
	return (size + TENSOR_ALIGNMENT - 1) / TENSOR_ALIGNMENT * TENSOR_ALIGNMENT;
}

int move_out_of_group(struct block *block)
{
	const struct npuq_message *contents = contents_of(block);
	size_t size = TENSOR_ALIGNMENT;
	char *to;

	if (!contents)
		return -1;
	for (unsigned int i = 0; i < contents->count; i++)
		size += padded(contents->tensors[i].size);
	to = block->moved = aligned_alloc(TENSOR_ALIGNMENT, size);
	if (!to) {
		PyErr_NoMemory();
		return -1;
	}
	for (unsigned int i = 0; i < contents->count; i++) {
		/* The description is this block's own copy. */
		struct npuq_message_tensor *tensor =
			(struct npuq_message_tensor *)&contents->tensors[i];

		tensor->data = memcpy(to, tensor->data, tensor->size);
		to += padded(tensor->size);
	}
	block->transaction_id = npuq_flow_transaction_id(block->mbuf);
	npuq_mbuf_free(block->mbuf);
	block->mbuf = NULL;
	return 0;
}

const char *name_of(PyObject *name)
{
	const char *text;
	Py_ssize_t length;

	if (!PyUnicode_Check(name))
		return (const char *)PyErr_Format(PyExc_TypeError,
						  "a tensor's name is a str, not %s",
						  Py_TYPE(name)->tp_name);
	text = PyUnicode_AsUTF8AndSize(name, &length);
	if (text && strlen(text) != (size_t)length)
		return (const char *)PyErr_Format(PyExc_ValueError, "the name %R has a null in it",
						  name);
	return text;
}

const struct npuq_message_tensor *find_tensor(struct block *block, PyObject *name)
{
	const struct npuq_message *contents = contents_of(block);
	const struct npuq_message_tensor *tensor;
	const char *text = NULL;

	if (!contents || (name != Py_None && !(text = name_of(name))))
		return NULL;
	tensor = npuq_message_find(contents, text);
	if (tensor)
		return tensor;
	if (text)
		PyErr_SetObject(PyExc_KeyError, name);
	else if (npuq_mbuf_chain_count(block->mbuf) > 1)
		PyErr_SetString(PyExc_ValueError,
				"the message is a chain of mbufs; use its arrays");
	else
		PyErr_Format(PyExc_ValueError, "the message has %u tensors; take one by its name",
			     contents->count);
	return NULL;
}

PyObject *decode_meta(struct block *block)
{
	static PyObject *decode;
	const struct npuq_message *contents = contents_of(block);
	PyObject *text, *meta;
	const char *json;

	if (contents && !contents->has_meta)
		return PyDict_New();
	if (!contents || raise_if_failed(npuq_message_meta(contents, &json)))
		return NULL;
	text = PyUnicode_FromString(json);
	meta = text ? call_helper(&decode, "decode_meta", text) : NULL;
	Py_XDECREF(text);
	return meta;
}

PyTypeObject block_type = {
	PyVarObject_HEAD_INIT(NULL, 0) "npuq._core.Block",
	.tp_basicsize = sizeof(struct block),
	.tp_dealloc = (destructor)free_block,
};

MODULE_PART(.types = { &block_type });
