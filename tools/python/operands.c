// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Messages, arrays and tensors as an operator's operands. */
#include "op.h"

/* Below this, a copy takes less time than getting the GIL back may. */
#define COPY_WITHOUT_GIL_FROM (1 << 20)

int start_operands(struct operands *operands, struct handle *group)
{
	operands->group = group;
	operands->count = 0;
	operands->held = PyList_New(0);
	return operands->held ? 0 : -1;
}

/* Takes over @owner, which may be null after a failure. */
static int hold(struct operands *operands, PyObject *owner)
{
	int ret = owner ? PyList_Append(operands->held, owner) : -1;

	Py_XDECREF(owner);
	return ret;
}

/* The block of a message that this member still has, if @view lies in its mbuf. */
static struct block *find_block(struct handle *group, const struct tensor_view *view,
				uint64_t *offset)
{
	struct array_range *range = view->contiguous ? find_range(view->data, view->size) : NULL;
	struct block *block;

	if (!range)
		return NULL;
	block = ((struct exported *)((char *)range - offsetof(struct exported, range)))->block;
	if (!block->mbuf || block->group != group)
		return NULL;
	*offset = (uintptr_t)view->data - (uintptr_t)npuq_mbuf_data(block->mbuf);
	return *offset < npuq_mbuf_length(block->mbuf) ? block : NULL;
}

void copy_out(const struct tensor_view *view, void *to)
{
	PyThreadState *thread = view->size < COPY_WITHOUT_GIL_FROM ? NULL : PyEval_SaveThread();

	copy_view(view, to);
	if (thread)
		PyEval_RestoreThread(thread);
}

static int copy_to_process(struct operands *operands, const struct tensor_view *view,
			   struct npuq_operand *operand)
{
	PyObject *bytes = PyBytes_FromStringAndSize(NULL, view->size);

	if (bytes) {
		copy_out(view, PyBytes_AS_STRING(bytes));
		operand->pointer = PyBytes_AS_STRING(bytes);
	}
	return hold(operands, bytes);
}

/* An operator neither waits nor fails for want of room for its evidence. */
static int copy_to_group(struct operands *operands, const struct tensor_view *view,
			 struct npuq_operand *operand)
{
	if (npuq_mbuf_alloc(operands->group->group, view->size, 0, &operand->mbuf)) {
		operand->mbuf = NULL;
		if (PyErr_WarnEx(PyExc_RuntimeWarning,
				 "npuq: the group has no room for a copy of an input, so a death "
				 "would not leave it; raise the group's size",
				 1))
			return -1;
		return copy_to_process(operands, view, operand);
	}
	copy_out(view, npuq_mbuf_data(operand->mbuf));
	return hold(operands, (PyObject *)new_block(operands->group, operand->mbuf, false));
}

static int place_view(struct operands *operands, const struct tensor_view *view,
		      enum operand_flags flags, struct npuq_operand *operand)
{
	struct block *block;
	uint64_t offset;

	operand->size = view->size;
	if (!view->size) {
		operand->pointer = "";
		return 0;
	}
	if (!(flags & OPERAND_KEEP)) {
		if (!view->contiguous)
			return copy_to_process(operands, view, operand);
		operand->pointer = view->data;
		return hold(operands, Py_NewRef(view->owner));
	}
	block = find_block(operands->group, view, &offset);
	if (!block)
		return copy_to_group(operands, view, operand);
	operand->mbuf = block->mbuf;
	operand->offset = offset;
	return hold(operands, Py_NewRef(block));
}

static int add_operand(struct operands *operands, PyObject *object, enum npuq_role role,
		       enum operand_flags flags)
{
	struct npuq_tensor_desc *desc = &operands->descs[operands->count];
	struct npuq_operand *operand = &operands->list[operands->count++];
	struct tensor_view view;
	struct block *block;
	int ret;

	*operand = (struct npuq_operand){ role };
	desc->dtype = NPUQ_DT_UNDEFINED;
	if (object == Py_None)
		return 0;
	if (Py_IS_TYPE(object, &message_type)) {
		block = block_of(object);
		operand->mbuf = block ? block->mbuf : NULL;
		return hold(operands, Py_XNewRef(block));
	}
	if (view_tensor(object, &view)) {
		if (!(flags & OPERAND_LENIENT) || !PyErr_ExceptionMatches(PyExc_Exception))
			return -1;
		PyErr_Clear();
		return 0;
	}
	*desc = view.desc;
	ret = place_view(operands, &view, flags, operand);
	release_view(&view);
	return ret;
}

int add_operands(struct operands *operands, PyObject *objects, enum npuq_role role,
		 enum operand_flags flags)
{
	if (PyTuple_GET_SIZE(objects) > NPUQ_MAX_TENSORS - operands->count) {
		PyObject *error = Py_BuildValue("is", E2BIG,
						"an operator has at most " Py_STRINGIFY(
							NPUQ_MAX_TENSORS) " operands");

		if (error)
			PyErr_SetObject(PyExc_OSError, error);
		Py_XDECREF(error);
		return -1;
	}
	for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(objects); i++)
		if (add_operand(operands, PyTuple_GET_ITEM(objects, i), role, flags))
			return -1;
	return 0;
}
