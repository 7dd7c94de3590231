// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * What stands in for the call of a watched layer. All that a layer costs while nothing happens is
 * here: it opens an operator inside its model's. The rest is up to these methods of the watch:
 *
 * enter_model(layer, args, kwargs) -> None to just call, or an Op, its handle and its step
 * enter_layer(model_op, layer, call, args, kwargs) -> the Op of a layer that is being dumped, or None
 * leave(op, result)
 * fail(model_op, error)
 * note_failure(model_op, error, layer, call, args, kwargs)
 */
#include "op.h"

#include <structmember.h>

#define PASS_CAPSULE "npuq.pass"

struct layer {
	PyObject ob_base;
	PyObject *watch;
	/* The watch's context variable, which has the pass that is under way. */
	PyObject *current;
	PyObject *module;
	PyObject *attribute;
	PyObject *inner;
	/* None for the model itself. */
	PyObject *name;
	const char *name_text;
	uint32_t index;
	uint32_t layer_count;
};

/* One call of a model. */
struct pass {
	/* What enter_model() gave, which keeps the next two. Null once the pass is over. */
	PyObject *entered;
	PyObject *op;
	struct handle *handle;
	uint64_t step;
	/* By layer: how often it has been called. */
	uint32_t calls[];
};

struct raised {
	PyObject *type, *error, *traceback;
};

static struct raised take_raised(void)
{
	struct raised raised;

	PyErr_Fetch(&raised.type, &raised.error, &raised.traceback);
	PyErr_NormalizeException(&raised.type, &raised.error, &raised.traceback);
	if (raised.traceback)
		PyException_SetTraceback(raised.error, raised.traceback);
	return raised;
}

/* Whatever became of the @report about it, the model's own exception goes on. */
static PyObject *raise_again(struct raised raised, PyObject *report)
{
	if (!report)
		PyErr_WriteUnraisable(NULL);
	Py_XDECREF(report);
	PyErr_Restore(raised.type, raised.error, raised.traceback);
	return NULL;
}

/* Ends @op with the layer's @result, which it takes over and passes on. */
static PyObject *leave(struct layer *layer, PyObject *op, PyObject *result)
{
	PyObject *done = PyObject_CallMethod(layer->watch, "leave", "OO", op, result);

	if (!done)
		Py_CLEAR(result);
	Py_XDECREF(done);
	return result;
}

static PyObject *call_dumped(struct layer *layer, struct pass *pass, uint32_t call, PyObject *args,
			     PyObject *kwargs)
{
	PyObject *op = PyObject_CallMethod(layer->watch, "enter_layer", "OOIOO", pass->op, layer,
					   call, args, kwargs ?: Py_None);
	PyObject *result = op ? PyObject_Call(layer->inner, args, kwargs) : NULL;

	if (result && op != Py_None)
		result = leave(layer, op, result);
	/* One that has not ended is cancelled by this. */
	Py_XDECREF(op);
	return result;
}

static PyObject *call_as_op(struct layer *layer, struct pass *pass, PyObject *args,
			    PyObject *kwargs)
{
	const struct npuq_op_opts opts = {
		sizeof(opts),
		{ .task = pass->calls[layer->index]++, .name = layer->name_text },
		.in_model = &pass->handle->op,
	};
	/* Another thread that shares the pass may end it meanwhile. */
	PyObject *entered = Py_NewRef(pass->entered), *result;
	struct npuq_run *run = pass->handle->parent->run;
	struct raised raised;
	struct npuq_op op;

	npuq_run_set_step(run, pass->step);
	if (npuq_run_dump_kind(run, &opts) != NPUQ_DUMP_OFF) {
		result = call_dumped(layer, pass, opts.task.task, args, kwargs);
	} else if (npuq_op_open(run, &opts, &op)) {
		/* With too many open, a record names the layer around this one. */
		result = PyObject_Call(layer->inner, args, kwargs);
	} else {
		result = PyObject_Call(layer->inner, args, kwargs);
		(result ? npuq_op_end : npuq_op_cancel)(&op);
	}
	if (!result) {
		raised = take_raised();
		raise_again(raised, PyObject_CallMethod(layer->watch, "note_failure", "OOOIOO",
							pass->op, raised.error, layer,
							opts.task.task, args, kwargs ?: Py_None));
	}
	Py_DECREF(entered);
	return result;
}

static PyObject *call_inside(struct layer *layer, struct pass *pass, PyObject *args,
			     PyObject *kwargs)
{
	if (layer->name_text)
		return call_as_op(layer, pass, args, kwargs);
	return PyObject_Call(layer->inner, args, kwargs);
}

static void free_pass(PyObject *capsule)
{
	PyMem_Free(PyCapsule_GetPointer(capsule, PASS_CAPSULE));
}

/* Calls the layer with @pass as the one under way. It takes over @pass. */
static PyObject *call_in_pass(struct layer *layer, struct pass *pass, PyObject *args,
			      PyObject *kwargs)
{
	PyObject *capsule = PyCapsule_New(pass, PASS_CAPSULE, free_pass), *token, *result = NULL;

	if (!capsule) {
		PyMem_Free(pass);
		return NULL;
	}
	token = PyContextVar_Set(layer->current, capsule);
	if (token) {
		struct raised raised;

		result = call_inside(layer, pass, args, kwargs);
		PyErr_Fetch(&raised.type, &raised.error, &raised.traceback);
		if (PyContextVar_Reset(layer->current, token))
			PyErr_Clear();
		PyErr_Restore(raised.type, raised.error, raised.traceback);
		Py_DECREF(token);
	}
	/* A task or a thread that the model started may have a copy of the context. */
	pass->entered = NULL;
	Py_DECREF(capsule);
	return result;
}

static PyObject *call_entered(struct layer *layer, PyObject *entered, PyObject *args,
			      PyObject *kwargs)
{
	PyObject *op, *handle, *result;
	struct raised raised;
	struct pass *pass;
	uint64_t step;

	if (!PyArg_ParseTuple(entered, "OO!O&", &op, &handle_type, &handle, to_u64, &step))
		return NULL;
	pass = PyMem_Calloc(1, sizeof(*pass) + layer->layer_count * sizeof(*pass->calls));
	if (!pass)
		return PyErr_NoMemory();
	*pass = (struct pass){ entered, op, (struct handle *)handle, step };
	result = call_in_pass(layer, pass, args, kwargs);
	if (result)
		return leave(layer, op, result);
	raised = take_raised();
	return raise_again(raised,
			   PyObject_CallMethod(layer->watch, "fail", "OO", op, raised.error));
}

static PyObject *call_outermost(struct layer *layer, PyObject *args, PyObject *kwargs)
{
	PyObject *entered = PyObject_CallMethod(layer->watch, "enter_model", "OOO", layer, args,
						kwargs ?: Py_None);
	PyObject *result;

	if (!entered)
		return NULL;
	if (entered == Py_None)
		result = PyObject_Call(layer->inner, args, kwargs);
	else
		result = call_entered(layer, entered, args, kwargs);
	Py_DECREF(entered);
	return result;
}

static PyObject *call_layer(struct layer *layer, PyObject *args, PyObject *kwargs)
{
	PyObject *capsule, *result;
	struct pass *pass;

	if (PyContextVar_Get(layer->current, NULL, &capsule))
		return NULL;
	pass = capsule ? PyCapsule_GetPointer(capsule, PASS_CAPSULE) : NULL;
	if (!pass || !pass->entered)
		result = call_outermost(layer, args, kwargs);
	else
		result = call_inside(layer, pass, args, kwargs);
	Py_XDECREF(capsule);
	return result;
}

static PyObject *new_layer(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
	struct layer given = {}, *layer;

	if (!PyArg_ParseTuple(args, "OO!OUOOO&O&", &given.watch, &PyContextVar_Type, &given.current,
			      &given.module, &given.attribute, &given.inner, &given.name, to_u32,
			      &given.index, to_u32, &given.layer_count) ||
	    !PyArg_Parse(given.name, "z", &given.name_text))
		return NULL;
	if (given.index >= given.layer_count)
		return PyErr_Format(PyExc_ValueError, "the index is past the count of layers");
	layer = PyObject_GC_New(struct layer, type);
	if (!layer)
		return NULL;
	given.ob_base = layer->ob_base;
	*layer = given;
	Py_INCREF(layer->watch);
	Py_INCREF(layer->current);
	Py_INCREF(layer->module);
	Py_INCREF(layer->attribute);
	Py_INCREF(layer->inner);
	Py_INCREF(layer->name);
	PyObject_GC_Track(layer);
	return (PyObject *)layer;
}

/* Every cycle passes through the module's dict, which is where the collector breaks it. */
static int visit_layer(struct layer *layer, visitproc visit, void *arg)
{
	Py_VISIT(layer->watch);
	Py_VISIT(layer->module);
	Py_VISIT(layer->inner);
	return 0;
}

static void free_layer(struct layer *layer)
{
	PyObject_GC_UnTrack(layer);
	Py_DECREF(layer->watch);
	Py_DECREF(layer->current);
	Py_DECREF(layer->module);
	Py_DECREF(layer->attribute);
	Py_DECREF(layer->inner);
	Py_DECREF(layer->name);
	PyObject_GC_Del(layer);
}

/* A copy of the model, saved or not, gets its class's method back, and needs no npuq. */
static PyObject *reduce_layer(struct layer *layer, PyObject *unused)
{
	return Py_BuildValue("O(OO)", PyDict_GetItemString(PyEval_GetBuiltins(), "getattr"),
			     layer->module, layer->attribute);
}

static PyMethodDef methods[] = { { "__reduce__", METHOD(reduce_layer), METH_NOARGS }, {} };

static PyMemberDef members[] = {
	{ "name", T_OBJECT, offsetof(struct layer, name), READONLY },
	{ "watch", T_OBJECT, offsetof(struct layer, watch), READONLY },
	{},
};

static PyTypeObject layer_type = {
	PyVarObject_HEAD_INIT(NULL, 0) "npuq._core.Layer",
	.tp_basicsize = sizeof(struct layer),
	.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
	.tp_new = new_layer,
	.tp_call = (ternaryfunc)call_layer,
	.tp_traverse = (traverseproc)visit_layer,
	.tp_dealloc = (destructor)free_layer,
	.tp_methods = methods,
	.tp_members = members,
};

MODULE_PART(.types = { &layer_type });
