// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What npuq.Flow reads and stores. */
#include "core.h"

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
	if (!block || check_writable(block) || raise_if_failed(npuq_flow_get(block->mbuf, &old)))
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

MODULE_PART(.functions = functions);
