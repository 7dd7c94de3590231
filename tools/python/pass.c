// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Beginning a call of a watched model. By then Python's caches are cold, and each line is dear. */
#include "layer.h"

#include <structmember.h>

static PyObject *tensor_type, *to_dlpack, *is_grad_enabled, *tracing_state, *is_autocasting,
	*is_neg;

/* Older releases can only be asked about one kind of device. */
static PyObject *find_autocast_query(PyObject *torch)
{
	const char *any = "_is_any_autocast_enabled";

	return PyObject_GetAttrString(torch, PyObject_HasAttrString(torch, any) ?
						     any :
						     "is_autocast_cpu_enabled");
}

static int import_torch(void)
{
	PyObject *torch = PyImport_ImportModule("torch._C");
	PyObject *package = torch ? PyImport_ImportModule("torch") : NULL;

	tensor_type = package ? PyObject_GetAttrString(package, "Tensor") : NULL;
	to_dlpack = tensor_type ? PyObject_GetAttrString(package, "to_dlpack") : NULL;
	is_grad_enabled = to_dlpack ? PyObject_GetAttrString(package, "is_grad_enabled") : NULL;
	tracing_state =
		is_grad_enabled ? PyObject_GetAttrString(torch, "_get_tracing_state") : NULL;
	is_autocasting = tracing_state ? find_autocast_query(torch) : NULL;
	is_neg = is_autocasting ? PyObject_GetAttrString(tensor_type, "is_neg") : NULL;
	Py_XDECREF(package);
	Py_XDECREF(torch);
	return is_neg ? 0 : -1;
}

/* Takes over @result, and says whether it is @expected. */
static bool gives(PyObject *result, PyObject *expected)
{
	Py_XDECREF(result);
	return result == expected;
}

/* Null, perhaps with an exception, unless argument @index is plain. */
static PyObject *plain_capsule(PyObject *args, Py_ssize_t index, struct npuq_tensor_desc *desc)
{
	PyObject *tensor = PyTuple_GET_ITEM(args, index), *capsule;
	struct tensor_view view;

	for (Py_ssize_t earlier = 0; earlier < index; earlier++)
		if (PyTuple_GET_ITEM(args, earlier) == tensor)
			return NULL;
	if ((PyObject *)Py_TYPE(tensor) != tensor_type ||
	    !gives(PyObject_CallOneArg(is_neg, tensor), Py_False))
		return NULL;
	capsule = PyObject_CallOneArg(to_dlpack, tensor);
	if (capsule && !view_capsule(capsule, &view)) {
		release_view(&view);
		*desc = view.desc;
		/* The others may be waiting to be conjugated. */
		if (view.contiguous && desc->dtype != NPUQ_DT_COMPLEX32 &&
		    desc->dtype != NPUQ_DT_COMPLEX64 && desc->dtype != NPUQ_DT_COMPLEX128)
			return capsule;
	}
	Py_XDECREF(capsule);
	return NULL;
}

/* A tuple of the arguments' capsules if the call has a @shape. Else null, perhaps with an exception. */
static PyObject *plain_inputs(PyObject *args, PyObject *kwargs, struct call_shape *shape)
{
	PyObject *inputs;

	shape->count = PyTuple_GET_SIZE(args);
	if ((kwargs && PyDict_GET_SIZE(kwargs)) || shape->count > MOST_PLAIN_ARGUMENTS ||
	    (!is_neg && import_torch()) || !gives(PyObject_CallNoArgs(tracing_state), Py_None) ||
	    !gives(PyObject_CallNoArgs(is_autocasting), Py_False))
		return NULL;
	shape->with_gradients = gives(PyObject_CallNoArgs(is_grad_enabled), Py_True);
	inputs = PyTuple_New(shape->count);
	for (Py_ssize_t i = 0; inputs && i < shape->count; i++) {
		PyObject *capsule = plain_capsule(args, i, &shape->descs[i]);

		if (!capsule || PyTuple_SetItem(inputs, i, capsule))
			Py_CLEAR(inputs);
	}
	return inputs;
}

static bool is_known(const struct known_call *known, const struct call_shape *shape)
{
	if (!known || known->shape.count != shape->count ||
	    known->shape.with_gradients != shape->with_gradients)
		return false;
	for (Py_ssize_t i = 0; i < shape->count; i++)
		if (!is_same_desc(&known->shape.descs[i], &shape->descs[i]))
			return false;
	return known->pid == getpid();
}

void free_known_call(struct known_call *known)
{
	if (!known)
		return;
	Py_DECREF(known->run);
	Py_DECREF(known->run_handle);
	Py_DECREF(known->json);
	PyMem_Free(known);
}

static void remember(struct layer *layer, struct known_call call)
{
	struct known_call *former = layer->known;

	layer->known = PyMem_Malloc(sizeof(call));
	if (layer->known) {
		*layer->known = call;
		Py_INCREF(call.run);
		Py_INCREF(call.run_handle);
		Py_INCREF(call.json);
	}
	free_known_call(former);
}

static void free_pass(struct pass *pass)
{
	Py_XDECREF(pass->op);
	Py_XDECREF(pass->run);
	Py_XDECREF(pass->failure);
	PyObject_Free(pass);
}

static PyMemberDef members[] = {
	{ "run", T_OBJECT, offsetof(struct pass, run), READONLY },
	{ "op", T_OBJECT, offsetof(struct pass, op), READONLY },
	{ "step", T_ULONGLONG, offsetof(struct pass, step), READONLY },
	{ "operand_count", T_UINT, offsetof(struct pass, operand_count), READONLY },
	{ "dump_kind", T_INT, offsetof(struct pass, dump_kind), READONLY },
	{ "failure", T_OBJECT, offsetof(struct pass, failure) },
	{},
};

static PyTypeObject pass_type = {
	PyVarObject_HEAD_INIT(NULL, 0) "npuq._core.Pass",
	.tp_basicsize = sizeof(struct pass),
	.tp_itemsize = sizeof(uint32_t),
	.tp_dealloc = (destructor)free_pass,
	.tp_members = members,
};

static int open_model(struct pass *pass, struct handle *run, PyObject *inputs, PyObject *json)
{
	struct npuq_op_opts opts = { sizeof(opts), { .whole_model = true }, .synchronous = true };
	PyObject *workspaces = PyTuple_Pack(1, json);
	struct operands operands;

	if (workspaces && !start_operands(&operands, run->parent)) {
		if (!add_operands(&operands, inputs, NPUQ_INPUT, OPERAND_KEEP | OPERAND_LENIENT) &&
		    !add_operands(&operands, workspaces, NPUQ_WORKSPACE, OPERAND_KEEP)) {
			npuq_run_set_step(run->run, pass->step);
			pass->dump_kind = npuq_run_dump_kind(run->run, &opts);
			pass->operand_count = operands.count;
			pass->op = (struct handle *)open_op(run, &opts, pass->step, &operands);
		}
		Py_DECREF(operands.held);
	}
	Py_XDECREF(workspaces);
	return pass->op ? 0 : -1;
}

/* @call is a copy, since another thread may replace the layer's while the inputs are copied. */
static PyObject *open_pass(struct layer *layer, struct known_call call, PyObject *inputs)
{
	struct handle *run = as_handle(call.run_handle, &run_kind);
	PyObject *step = run ? PyIter_Next(layer->steps) : NULL;
	struct pass *pass =
		step ? (struct pass *)PyType_GenericAlloc(&pass_type, layer->layer_count) : NULL;

	if (pass) {
		pass->step = PyLong_AsUnsignedLongLong(step);
		pass->run = Py_NewRef(call.run);
		Py_INCREF(run);
		if (open_model(pass, run, inputs, call.json))
			Py_CLEAR(pass);
		Py_DECREF(run);
	}
	Py_XDECREF(step);
	return (PyObject *)pass;
}

/* Unless @shape is null, the description is kept for it. */
static PyObject *describe_and_open(struct layer *layer, PyObject *args, PyObject *kwargs,
				   const struct call_shape *shape)
{
	PyObject *described = PyObject_CallMethod(layer->watch, "describe_call", "OOO", layer, args,
						  kwargs ?: Py_None);
	struct known_call call = { .pid = getpid() };
	PyObject *inputs, *pass = NULL;

	if (!described || described == Py_None)
		return described;
	if (PyArg_ParseTuple(described, "OOO!S", &call.run, &call.run_handle, &PyTuple_Type,
			     &inputs, &call.json))
		pass = open_pass(layer, call, inputs);
	if (pass && shape) {
		call.shape = *shape;
		remember(layer, call);
	}
	Py_DECREF(described);
	return pass;
}

PyObject *begin_pass(struct layer *layer, PyObject *args, PyObject *kwargs)
{
	struct call_shape shape;
	PyObject *inputs = plain_inputs(args, kwargs, &shape), *pass;

	if (!inputs && PyErr_Occurred()) {
		if (!PyErr_ExceptionMatches(PyExc_Exception))
			return NULL;
		PyErr_Clear();
	}
	if (inputs && is_known(layer->known, &shape))
		pass = open_pass(layer, *layer->known, inputs);
	else
		pass = describe_and_open(layer, args, kwargs, inputs ? &shape : NULL);
	Py_XDECREF(inputs);
	return pass;
}

MODULE_PART(.types = { &pass_type });
