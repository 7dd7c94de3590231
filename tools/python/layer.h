/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Watched PyTorch models. All that a layer costs while nothing happens is in C, and so is the usual
 * call of a model. The rest is up to these methods of npuq.torch.Watch:
 *
 * describe_call(layer, args, kwargs) -> a Run, its handle, the inputs and the call's JSON; or None
 * enter_layer(pass, layer, call, args, kwargs) -> the Op of a layer that is being dumped
 * leave(op or pass, result), for one that is being dumped
 * note_failure(pass, error, layer, call, args, kwargs)
 * fail(pass, error)
 * give_up(error), for an error of npuq's own, after which the model goes on
 */
#ifndef NPUQ_PYTHON_LAYER_H
#define NPUQ_PYTHON_LAYER_H

#include "op.h"

#define MOST_PLAIN_ARGUMENTS 4

/* A call whose arguments are only different tensors, each in C order in the host's memory. */
struct call_shape {
	Py_ssize_t count;
	bool with_gradients;
	struct npuq_tensor_desc descs[MOST_PLAIN_ARGUMENTS];
};

/* What describe_call() last said of such a call, which holds for the next of the same shape. */
struct known_call {
	struct call_shape shape;
	pid_t pid;
	PyObject *run;
	PyObject *run_handle;
	PyObject *json;
};

/* What stands in for the call of a module. */
struct layer {
	PyObject ob_base;
	/* The watch's context variable, which has the pass that is under way. */
	PyObject *current;
	PyObject *inner;
	/* From 1, in the order of the run's operators; 0 for the model itself. */
	uint32_t index;
	uint32_t layer_count;
	PyObject *watch;
	PyObject *steps;
	PyObject *module;
	PyObject *attribute;
	PyObject *name;
	struct known_call *known;
};

/* One call of a model. */
struct pass {
	PyVarObject ob_base;
	struct handle *op;
	unsigned long long step;
	bool over;
	int dump_kind;
	unsigned int operand_count;
	PyObject *run;
	/* The watch's own. */
	PyObject *failure;
	/* By layer: how often it has been called. */
	uint32_t calls[];
};

/* Opens the whole model's operator. Gives a pass, None to go unwatched, or null with an exception. */
PyObject *begin_pass(struct layer *layer, PyObject *args, PyObject *kwargs);

/* @known may be null. */
void free_known_call(struct known_call *known);

#endif
