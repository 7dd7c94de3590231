// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Runs and operator brackets. The GIL makes sure that one thread begins operators at a time. */
#include "core.h"

static void release_run(struct handle *handle)
{
	npuq_run_close(handle->run);
}

static void release_op(struct handle *handle)
{
	if (!handle->blocks)
		return;
	npuq_op_end(&handle->op);
	for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(handle->blocks); i++)
		((struct block *)PyTuple_GET_ITEM(handle->blocks, i))->open_ops--;
	Py_CLEAR(handle->blocks);
}

static const struct handle_kind run_kind = { "run", release_run };
static const struct handle_kind op_kind = { "operator", release_op };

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

	if (!PyArg_ParseTuple(args, "OyOzO&O&O&", &object, &model, &operators, &opts.model_file,
			      to_u64, &opts.session, to_u32, &opts.device, to_ns, &deadline))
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

static PyObject *blocks_of(PyObject *messages)
{
	PyObject *blocks = PyTuple_New(PyTuple_GET_SIZE(messages));

	for (Py_ssize_t i = 0; blocks && i < PyTuple_GET_SIZE(messages); i++) {
		struct block *block = block_of(PyTuple_GET_ITEM(messages, i));

		if (!block || PyTuple_SetItem(blocks, i, Py_NewRef(block)))
			Py_CLEAR(blocks);
	}
	return blocks;
}

static int begin(struct handle *op, const struct npuq_task *task, PyObject *blocks,
		 Py_ssize_t input_count)
{
	struct npuq_operand operands[NPUQ_MAX_TENSORS];
	Py_ssize_t count = PyTuple_GET_SIZE(blocks);
	int ret;

	for (Py_ssize_t i = 0; i < Py_MIN(count, NPUQ_MAX_TENSORS); i++)
		operands[i] = (struct npuq_operand){
			i < input_count ? NPUQ_INPUT : NPUQ_OUTPUT,
			((struct block *)PyTuple_GET_ITEM(blocks, i))->mbuf
		};
	ret = npuq_op_begin(op->parent->run, task, count ? operands : NULL, count, &op->op);
	if (ret)
		return ret;
	for (Py_ssize_t i = 0; i < count; i++)
		((struct block *)PyTuple_GET_ITEM(blocks, i))->open_ops++;
	op->blocks = Py_NewRef(blocks);
	return 0;
}

static PyObject *begin_op(PyObject *module, PyObject *args)
{
	PyObject *object, *messages, *blocks, *result = NULL;
	struct npuq_task task = {};
	struct handle *run, *op;
	Py_ssize_t input_count;
	uint64_t step;

	if (!PyArg_ParseTuple(args, "OzO&O!n", &object, &task.name, to_u64, &step, &PyTuple_Type,
			      &messages, &input_count))
		return NULL;
	task.whole_model = !task.name;
	run = as_handle(object, &run_kind);
	blocks = run ? blocks_of(messages) : NULL;
	op = blocks ? new_handle(&op_kind, run) : NULL;
	if (op) {
		npuq_run_set_step(run->run, step);
		result = handle_or_error(op, begin(op, &task, blocks, input_count));
	}
	Py_XDECREF(blocks);
	return result;
}

static PyObject *trigger(PyObject *module, PyObject *args)
{
	struct npuq_trigger_opts opts = { sizeof(opts) };
	struct handle *op;
	PyObject *object;
	int ret;

	if (!PyArg_ParseTuple(args, "OO&z", &object, to_u32, &opts.error_code, &opts.note))
		return NULL;
	op = as_handle(object, &op_kind);
	if (!op)
		return NULL;
	opts.op = &op->op;
	ret = npuq_trigger(op->parent->parent->group, &opts);
	return ret ? raise_error(ret) : Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
	{ "open_run", open_run, METH_VARARGS },
	{ "begin_op", begin_op, METH_VARARGS },
	{ "trigger", trigger, METH_VARARGS },
	{},
};

MODULE_PART(.functions = functions);
