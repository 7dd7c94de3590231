// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Runs and operator brackets. The GIL makes sure that one thread begins operators at a time. */
#include "op.h"

static void release_run(struct handle *handle)
{
	npuq_run_close(handle->run);
}

static void count_open_op(PyObject *held, int change)
{
	for (Py_ssize_t i = 0; i < PyList_GET_SIZE(held); i++)
		if (Py_IS_TYPE(PyList_GET_ITEM(held, i), &block_type))
			((struct block *)PyList_GET_ITEM(held, i))->open_ops += change;
}

/* Nobody has said that it finished, unless it has ended already. */
static void release_op(struct handle *handle)
{
	if (!handle->held)
		return;
	if (handle->op.run)
		npuq_op_cancel(&handle->op);
	count_open_op(handle->held, -1);
	Py_CLEAR(handle->held);
}

const struct handle_kind run_kind = { "run", release_run };
const struct handle_kind op_kind = { "operator", release_op };

/* Their tensors are left for the messages to describe. Returns as the library does. */
static int build_model(const char *name, PyObject *operators, struct npuq_dbg **dbg)
{
	struct npuq_dbg_builder *builder;
	PyObject *op_name, *op_type;
	Py_ssize_t at = 0;
	int ret = npuq_dbg_builder_create(name, &builder);

	if (ret)
		return ret;
	while (PyDict_Next(operators, &at, &op_name, &op_type)) {
		const char *texts[2];

		if (!PyArg_Parse(op_name, "s", &texts[0]) ||
		    !PyArg_Parse(op_type, "s", &texts[1])) {
			npuq_dbg_builder_discard(builder);
			return -EINVAL;
		}
		npuq_dbg_builder_add_kernel(builder, texts[0], texts[1], NULL, 0, NULL, 0);
	}
	return npuq_dbg_builder_finish(builder, dbg);
}

/* @operators is a dict, which makes @model a name, or None, which makes it a path. */
static PyObject *open_run(PyObject *module, PyObject *args)
{
	struct npuq_run_opts opts = { sizeof(opts) };
	struct npuq_model *registered = NULL;
	struct handle *group, *run;
	PyObject *object, *operators;
	struct npuq_dbg *dbg = NULL;
	const char *model;
	int64_t deadline;
	int ret;

	if (!PyArg_ParseTuple(args, "OyOzO&O&O&O&", &object, &model, &operators, &opts.model_file,
			      to_u64, &opts.session, to_u32, &opts.device, to_ns, &deadline, to_u32,
			      &opts.max_open))
		return NULL;
	opts.deadline_ns = Py_MAX(deadline, 0);
	group = as_handle(object, &group_kind);
	run = group ? new_handle(&run_kind, group) : NULL;
	if (!run)
		return NULL;
	ret = operators == Py_None ? npuq_dbg_load(model, &dbg) :
				     build_model(model, operators, &dbg);
	if (!ret)
		ret = npuq_model_register(group->group, dbg, NULL, &registered);
	if (!ret)
		ret = npuq_run_open(group->group, registered, &opts, &run->run);
	npuq_model_close(registered);
	npuq_dbg_close(dbg);
	return handle_or_error(run, ret);
}

/* The name, or None for the whole model, the type or None, the task and the step. */
static struct handle *parse_subject(PyObject *object, PyObject *subject, struct npuq_op_opts *opts,
				    uint64_t *step)
{
	if (!PyArg_Parse(subject, "(zzO&O&)", &opts->task.name, &opts->type, to_u32,
			 &opts->task.task, to_u64, step))
		return NULL;
	opts->task.whole_model = !opts->task.name;
	return as_handle(object, &run_kind);
}

static PyObject *dump_kind(PyObject *module, PyObject *args)
{
	struct npuq_op_opts opts = { sizeof(opts) };
	PyObject *object, *subject;
	struct handle *run;
	uint64_t step;

	if (!PyArg_ParseTuple(args, "OO!", &object, &PyTuple_Type, &subject))
		return NULL;
	run = parse_subject(object, subject, &opts, &step);
	if (!run)
		return NULL;
	npuq_run_set_step(run->run, step);
	return PyLong_FromLong(npuq_run_dump_kind(run->run, &opts));
}

PyObject *open_op(struct handle *run, struct npuq_op_opts *opts, uint64_t step,
		  const struct operands *operands)
{
	struct handle *op = new_handle(&op_kind, run);
	int ret;

	if (!op)
		return NULL;
	opts->operands = operands->list;
	opts->descs = operands->descs;
	opts->count = operands->count;
	npuq_run_set_step(run->run, step);
	ret = npuq_op_open(run->run, opts, &op->op);
	if (!ret) {
		op->held = Py_NewRef(operands->held);
		count_open_op(op->held, 1);
	}
	return handle_or_error(op, ret);
}

static PyObject *begin_op(PyObject *module, PyObject *args)
{
	PyObject *object, *subject, *outer, *inputs, *outputs, *result = NULL;
	struct npuq_op_opts opts = { sizeof(opts) };
	struct handle *run, *model = NULL;
	int synchronous;
	struct operands operands;
	enum operand_flags flags;
	uint64_t step;

	if (!PyArg_ParseTuple(args, "OO!OO!O!p", &object, &PyTuple_Type, &subject, &outer,
			      &PyTuple_Type, &inputs, &PyTuple_Type, &outputs, &synchronous))
		return NULL;
	run = parse_subject(object, subject, &opts, &step);
	if (!run || (outer != Py_None && !(model = as_handle(outer, &op_kind))) ||
	    start_operands(&operands, run->parent))
		return NULL;
	opts.in_model = model ? &model->op : NULL;
	opts.synchronous = synchronous;
	/* A layer's tensors are in no record, and are no reason for its model to fail. */
	flags = model ? OPERAND_LENIENT : OPERAND_KEEP;
	if (!add_operands(&operands, inputs, NPUQ_INPUT, flags) &&
	    !add_operands(&operands, outputs, NPUQ_OUTPUT, flags))
		result = open_op(run, &opts, step, &operands);
	Py_DECREF(operands.held);
	return result;
}

/* An operator can be ended even if its run has been closed, and in a forked child. */
static struct handle *as_open_op(PyObject *object)
{
	struct handle *op = (struct handle *)object;

	if (Py_IS_TYPE(object, &handle_type) && op->kind == &op_kind && op->held)
		return op;
	return (struct handle *)raise_closed(op_kind.name);
}

PyObject *finish_op(struct handle *op, PyObject *outputs)
{
	struct operands operands;
	int ret;

	if (start_operands(&operands, op->parent->parent))
		return NULL;
	ret = outputs ? add_operands(&operands, outputs, NPUQ_OUTPUT, OPERAND_LENIENT) : 0;
	if (!ret) {
		ret = npuq_op_end_with(&op->op, operands.list, operands.descs, operands.count);
		ret = ret == -EBADF ? 0 : raise_if_failed(ret);
		op->op.run = NULL;
	}
	release_op(op);
	if (ret)
		Py_CLEAR(operands.held);
	return operands.held;
}

static PyObject *end_op(PyObject *module, PyObject *args)
{
	PyObject *object, *outputs;
	struct handle *op;

	if (!PyArg_ParseTuple(args, "OO!", &object, &PyTuple_Type, &outputs))
		return NULL;
	op = as_open_op(object);
	return op ? finish_op(op, outputs) : NULL;
}

static PyObject *cancel_op(PyObject *module, PyObject *object)
{
	struct handle *op = as_open_op(object);

	if (!op)
		return NULL;
	release_op(op);
	Py_RETURN_NONE;
}

static int fire(struct handle *op, struct npuq_trigger_opts opts, const struct operands *operands)
{
	struct npuq_trigger_tensor tensors[NPUQ_MAX_TENSORS];

	for (unsigned int i = 0; i < operands->count; i++)
		tensors[i] = (struct npuq_trigger_tensor){
			operands->list[i],
			operands->descs[i].dtype == NPUQ_DT_UNDEFINED ? NULL : &operands->descs[i]
		};
	opts.op = &op->op;
	opts.tensors = tensors;
	opts.tensor_count = operands->count;
	opts.in_model = opts.task.name;
	return raise_if_failed(npuq_trigger(operands->group->group, &opts));
}

/* With a name, the tensors are those of that call of that operator, inside the whole model. */
static PyObject *trigger(PyObject *module, PyObject *args)
{
	struct npuq_trigger_opts opts = { sizeof(opts) };
	PyObject *object, *inputs, *outputs;
	struct operands operands;
	struct handle *op;
	int exception, ret;

	if (!PyArg_ParseTuple(args, "OO&zpzO&O!O!", &object, to_u32, &opts.error_code, &opts.note,
			      &exception, &opts.task.name, to_u32, &opts.task.task, &PyTuple_Type,
			      &inputs, &PyTuple_Type, &outputs))
		return NULL;
	opts.exception = exception;
	op = exception ? as_open_op(object) : as_handle(object, &op_kind);
	if (!op || start_operands(&operands, op->parent->parent))
		return NULL;
	ret = add_operands(&operands, inputs, NPUQ_INPUT, OPERAND_LENIENT) ||
	      add_operands(&operands, outputs, NPUQ_OUTPUT, OPERAND_LENIENT) ||
	      fire(op, opts, &operands);
	Py_DECREF(operands.held);
	return ret ? NULL : Py_NewRef(Py_None);
}

static int add_constants(PyObject *module)
{
	if (PyModule_AddIntConstant(module, "MAX_TENSORS", NPUQ_MAX_TENSORS))
		return -1;
	return PyModule_AddIntConstant(module, "DUMP_WATCHER", NPUQ_DUMP_WATCHER);
}

static PyMethodDef functions[] = {
	{ "open_run", open_run, METH_VARARGS },
	{ "dump_kind", dump_kind, METH_VARARGS },
	{ "begin_op", begin_op, METH_VARARGS },
	{ "end_op", end_op, METH_VARARGS },
	{ "cancel_op", cancel_op, METH_O },
	{ "trigger", trigger, METH_VARARGS },
	{},
};

MODULE_PART(.functions = functions, .prepare = add_constants);
