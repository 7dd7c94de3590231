// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The message that tells a device-side dumper what to dump. */
#include <stdlib.h>
#include <string.h>

#include "common/arena.h"
#include "common/text.h"
#include "config/config.h"
#include "dumpfile/names.h"
#include "config/op_mapping.pb-c.h"
#include "tensor/types.h"

/* As proto3 has it, zero and empty values are left out. */
#define SET(message, field, value) ((message)->field = (value), (message)->has_##field = !!(value))
#define SET_TEXT(message, field, text)                                                      \
	((message)->field = (ProtobufCBinaryData){ (text).length, (uint8_t *)(text).data }, \
	 (message)->has_##field = !!(text).length)

struct encoder {
	const struct npuq_dump_config *config;
	const struct npuq_dbg *dbg;
	struct npuq_op_mapping_opts opts;
	struct npuq_arena arena;
	bool out_of_memory;
};

static void *make(struct encoder *encoder, size_t count, size_t size)
{
	void *memory = npuq_arena_alloc(&encoder->arena, count, size);

	encoder->out_of_memory |= !memory;
	return memory;
}

static void *copy(struct encoder *encoder, const void *items, size_t count, size_t size)
{
	void *memory = make(encoder, count, size);

	return memory && count ? memcpy(memory, items, count * size) : memory;
}

static Npuq__Mapping__Shape *encode_shape(struct encoder *encoder, struct npuq_shape dims)
{
	Npuq__Mapping__Shape shape = NPUQ__MAPPING__SHAPE__INIT;

	shape.n_dims = dims.rank;
	shape.dims = copy(encoder, dims.dims, dims.rank, sizeof(int64_t));
	return copy(encoder, &shape, 1, sizeof(shape));
}

#define ENCODE_TENSOR(encoder, message, tensor)                                              \
	do {                                                                                 \
		SET(message, dtype, npuq_dtype_to_dump((tensor)->dtype));                    \
		SET(message, format, (tensor)->format);                                      \
		SET(message, address, (tensor)->address);                                    \
		SET(message, size, (tensor)->size);                                          \
		SET(message, address_type, (tensor)->address_type);                          \
		SET(message, offset, (tensor)->offset);                                      \
		(message)->shape = encode_shape(encoder, (tensor)->shape);                   \
		(message)->original_shape = encode_shape(encoder, (tensor)->original.shape); \
	} while (0)

static void encode_inputs(struct encoder *encoder, Npuq__Mapping__Task *task,
			  const struct npuq_dbg_op *op, uint64_t dropped)
{
	task->inputs = make(encoder, op->input_count, sizeof(void *));
	for (size_t i = 0; task->inputs && i < op->input_count; i++) {
		Npuq__Mapping__Input input = NPUQ__MAPPING__INPUT__INIT;

		if (npuq_is_dropped(dropped, i))
			continue;
		ENCODE_TENSOR(encoder, &input, &op->inputs[i]);
		task->inputs[task->n_inputs++] = copy(encoder, &input, 1, sizeof(input));
	}
}

static void encode_outputs(struct encoder *encoder, Npuq__Mapping__Task *task,
			   const struct npuq_dbg_op *op, uint64_t dropped)
{
	task->outputs = make(encoder, op->output_count, sizeof(void *));
	for (size_t i = 0; task->outputs && i < op->output_count; i++) {
		const struct npuq_original *original = &op->outputs[i].original;
		Npuq__Mapping__Output output = NPUQ__MAPPING__OUTPUT__INIT;

		if (npuq_is_dropped(dropped, i))
			continue;
		ENCODE_TENSOR(encoder, &output, &op->outputs[i]);
		SET_TEXT(&output, original_name, original->name);
		SET(&output, original_index, original->output_index);
		SET(&output, original_dtype, original->dtype);
		SET(&output, original_format, original->format);
		task->outputs[task->n_outputs++] = copy(encoder, &output, 1, sizeof(output));
	}
}

static Npuq__Mapping__Area **encode_areas(struct encoder *encoder,
					  const struct npuq_dbg_area *areas, size_t count)
{
	Npuq__Mapping__Area **list = make(encoder, count, sizeof(void *));

	for (size_t i = 0; list && i < count; i++) {
		Npuq__Mapping__Area area = NPUQ__MAPPING__AREA__INIT;

		SET(&area, type, areas[i].type);
		SET(&area, address, areas[i].address);
		SET(&area, size, areas[i].size);
		list[i] = copy(encoder, &area, 1, sizeof(area));
	}
	return list;
}

static Npuq__Mapping__Task *encode_task(struct encoder *encoder, uint32_t index,
					struct npuq_dbg_op op,
					const struct npuq_dump_choice *choice)
{
	struct npuq_dbg_tensor *inputs = copy(encoder, op.inputs, op.input_count, sizeof(*inputs));
	struct npuq_dbg_tensor *outputs =
		copy(encoder, op.outputs, op.output_count, sizeof(*outputs));
	Npuq__Mapping__Task task = NPUQ__MAPPING__TASK__INIT;
	Npuq__Mapping__Op names = NPUQ__MAPPING__OP__INIT;

	if (!inputs || !outputs)
		return NULL;
	op.inputs = inputs;
	op.outputs = outputs;
	if (encoder->opts.place)
		encoder->opts.place(encoder->opts.context, index, &op, inputs, outputs);
	SET_TEXT(&names, name, op.name);
	SET_TEXT(&names, type, op.type);
	task.op = copy(encoder, &names, 1, sizeof(names));
	SET(&task, task_id, op.task_id);
	SET(&task, stream_id, op.stream_id);
	SET(&task, task_type, op.task_type);
	if (encoder->config->inputs)
		encode_inputs(encoder, &task, &op, choice->dropped_inputs);
	if (encoder->config->outputs)
		encode_outputs(encoder, &task, &op, choice->dropped_outputs);
	task.buffers = encode_areas(encoder, op.buffers, op.buffer_count);
	task.n_buffers = op.buffer_count;
	task.workspaces = encode_areas(encoder, op.workspaces, op.workspace_count);
	task.n_workspaces = op.workspace_count;
	return copy(encoder, &task, 1, sizeof(task));
}

static int encode_tasks(struct encoder *encoder, Npuq__Mapping__Model *model)
{
	const struct npuq_dump_selection *selection;
	int ret;

	ret = npuq_dump_select(encoder->config, encoder->dbg, encoder->opts.file_name, &selection);
	if (ret)
		return ret;
	model->tasks = make(encoder, selection->op_count, sizeof(void *));
	for (uint32_t i = 0; model->tasks && i < selection->op_count; i++) {
		struct npuq_dbg_op *op;

		if (!selection->ops[i].selected)
			continue;
		ret = npuq_dbg_op_read(encoder->dbg, i, &op);
		if (ret)
			break;
		model->tasks[model->n_tasks++] = encode_task(encoder, i, *op, &selection->ops[i]);
		npuq_dbg_op_free(op);
	}
	npuq_dump_selection_free(selection);
	return ret;
}

static int encode_model(struct encoder *encoder, uint8_t **bytes, size_t *size)
{
	const struct npuq_op_mapping_opts *opts = &encoder->opts;
	Npuq__Mapping__Model model = NPUQ__MAPPING__MODEL__INIT;
	char root[PATH_MAX + 32], name[NAME_MAX + 1];
	uint8_t *packed;
	int ret;

	snprintf(root, sizeof(root), "%s/%u/", encoder->config->root, opts->device);
	npuq_model_folder_name(name, npuq_dbg_model_name(encoder->dbg));
	ret = opts->unload ? 0 : encode_tasks(encoder, &model);
	if (ret)
		return ret;
	SET_TEXT(&model, root, text_of(root));
	SET_TEXT(&model, name, text_of(name));
	SET_TEXT(&model, steps, text_of(encoder->config->steps));
	model.id = opts->model_id;
	model.has_id = true;
	SET(&model, step_id_address, opts->step_id_address);
	SET(&model, iterations_per_loop_address, opts->iterations_per_loop_address);
	SET(&model, loop_cond_address, opts->loop_cond_address);
	SET(&model, load, !opts->unload);
	SET(&model, statistics, encoder->config->statistics != 0);
	packed = encoder->out_of_memory ? NULL :
					  malloc(npuq__mapping__model__get_packed_size(&model));
	if (!packed)
		return npuq_fail_nomem();
	*size = npuq__mapping__model__pack(&model, packed);
	*bytes = packed;
	return 0;
}

int npuq_dump_op_mapping(const struct npuq_dump_config *config, const struct npuq_dbg *dbg,
			 const struct npuq_op_mapping_opts *opts, uint8_t **bytes, size_t *size)
{
	struct encoder encoder = { config, dbg };
	int ret;

	ret = npuq_copy_opts(&encoder.opts, sizeof(encoder.opts), opts);
	if (ret)
		return ret;
	if (!config->root || config->kind == NPUQ_DUMP_WATCHER)
		return refuse("an op mapping needs data or overflow settings that are in force");
	ret = encode_model(&encoder, bytes, size);
	npuq_arena_free(&encoder.arena);
	return ret;
}
