// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What stands in for the call of a watched layer: it opens an operator inside its model's. */
#include "layer.h"

#include <structmember.h>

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

/* An error of npuq's own becomes a warning. False if there is still an exception, as for Ctrl-C. */
static bool give_up(struct layer *layer)
{
	struct raised raised;
	PyObject *done;

	if (!PyErr_ExceptionMatches(PyExc_Exception))
		return false;
	raised = take_raised();
	done = PyObject_CallMethod(layer->watch, "give_up", "(O)", raised.error);
	Py_XDECREF(raised.type);
	Py_XDECREF(raised.error);
	Py_XDECREF(raised.traceback);
	Py_XDECREF(done);
	return done;
}

/* Passes on the layer's @result, which it takes over, once its operator has been @ended. */
static PyObject *pass_on(struct layer *layer, PyObject *ended, PyObject *result)
{
	if (!ended && !give_up(layer))
		Py_CLEAR(result);
	Py_XDECREF(ended);
	return result;
}

static PyObject *leave(struct layer *layer, PyObject *dumped, PyObject *result)
{
	return pass_on(layer, PyObject_CallMethod(layer->watch, "leave", "OO", dumped, result),
		       result);
}

static PyObject *call_dumped(struct layer *layer, struct pass *pass, uint32_t call, PyObject *args,
			     PyObject *kwargs)
{
	PyObject *op = PyObject_CallMethod(layer->watch, "enter_layer", "OOIOO", pass, layer, call,
					   args, kwargs ?: Py_None);
	PyObject *result = op || give_up(layer) ? PyObject_Call(layer->inner, args, kwargs) : NULL;

	if (result && op)
		result = leave(layer, op, result);
	/* One that has not ended is cancelled by this. */
	Py_XDECREF(op);
	return result;
}

static PyObject *call_as_op(struct layer *layer, struct pass *pass, PyObject *args,
			    PyObject *kwargs)
{
	const struct npuq_op_opts opts = { sizeof(opts),
					   { .task = pass->calls[layer->index]++ },
					   .in_model = &pass->op->op,
					   .op_number = layer->index };
	struct npuq_run *run = pass->op->parent->run;
	struct raised raised;
	struct npuq_op op;
	PyObject *result;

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
	if (result || pass->over)
		return result;
	raised = take_raised();
	return raise_again(raised, PyObject_CallMethod(layer->watch, "note_failure", "OOOIOO", pass,
						       raised.error, layer, opts.task.task, args,
						       kwargs ?: Py_None));
}

static PyObject *call_inside(struct layer *layer, struct pass *pass, PyObject *args,
			     PyObject *kwargs)
{
	if (layer->index)
		return call_as_op(layer, pass, args, kwargs);
	return PyObject_Call(layer->inner, args, kwargs);
}

static PyObject *call_in_pass(struct layer *layer, struct pass *pass, PyObject *args,
			      PyObject *kwargs)
{
	PyObject *token = PyContextVar_Set(layer->current, (PyObject *)pass), *result;
	struct raised raised;

	if (!token)
		return NULL;
	result = call_inside(layer, pass, args, kwargs);
	/* A task or a thread that the model started may have a copy of the context. */
	pass->over = true;
	PyErr_Fetch(&raised.type, &raised.error, &raised.traceback);
	if (PyContextVar_Reset(layer->current, token))
		PyErr_Clear();
	PyErr_Restore(raised.type, raised.error, raised.traceback);
	Py_DECREF(token);
	return result;
}

static PyObject *end_pass(struct layer *layer, struct pass *pass, PyObject *result)
{
	struct raised raised;

	if (result && pass->dump_kind != NPUQ_DUMP_OFF)
		return leave(layer, (PyObject *)pass, result);
	if (result)
		return pass_on(layer, finish_op(pass->op, NULL), result);
	raised = take_raised();
	return raise_again(raised,
			   PyObject_CallMethod(layer->watch, "fail", "OO", pass, raised.error));
}

static PyObject *call_outermost(struct layer *layer, PyObject *args, PyObject *kwargs)
{
	PyObject *begun = begin_pass(layer, args, kwargs), *result;
	struct pass *pass = (struct pass *)begun;

	if (!begun && !give_up(layer))
		return NULL;
	if (!begun || begun == Py_None) {
		result = PyObject_Call(layer->inner, args, kwargs);
	} else {
		result = end_pass(layer, pass, call_in_pass(layer, pass, args, kwargs));
		/* The exception's frames may refer to the pass. */
		Py_CLEAR(pass->failure);
	}
	Py_XDECREF(begun);
	return result;
}

static PyObject *call_layer(struct layer *layer, PyObject *args, PyObject *kwargs)
{
	PyObject *pass, *result;

	if (PyContextVar_Get(layer->current, NULL, &pass))
		return NULL;
	if (pass && !((struct pass *)pass)->over)
		result = call_inside(layer, (struct pass *)pass, args, kwargs);
	else
		result = call_outermost(layer, args, kwargs);
	Py_XDECREF(pass);
	return result;
}

static PyObject *new_layer(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
	struct layer given = {}, *layer;

	if (!PyArg_ParseTuple(args, "OO!OOUOOO&O&", &given.watch, &PyContextVar_Type,
			      &given.current, &given.steps, &given.module, &given.attribute,
			      &given.inner, &given.name, to_u32, &given.index, to_u32,
			      &given.layer_count))
		return NULL;
	if (given.index >= given.layer_count || !PyIter_Check(given.steps))
		return PyErr_Format(PyExc_ValueError, "a layer needs an index and an iterator");
	layer = PyObject_GC_New(struct layer, type);
	if (!layer)
		return NULL;
	given.ob_base = layer->ob_base;
	*layer = given;
	Py_INCREF(layer->watch);
	Py_INCREF(layer->current);
	Py_INCREF(layer->steps);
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
	free_known_call(layer->known);
	Py_DECREF(layer->steps);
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
	{ "inner", T_OBJECT, offsetof(struct layer, inner), READONLY },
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

/*
 * torch.compile traces the __call__ that it finds in a type's dict, and Python itself goes by the
 * type's slot. So a layer can be left out of a graph without costing a frame of Python elsewhere.
 */
static PyObject *set_traced_call(PyObject *module, PyObject *function)
{
	if (PyDict_SetItemString(layer_type.tp_dict, "__call__", function))
		return NULL;
	PyType_Modified(&layer_type);
	Py_RETURN_NONE;
}

static PyMethodDef functions[] = { { "set_traced_call", set_traced_call, METH_O }, {} };

MODULE_PART(.functions = functions, .types = { &layer_type });
