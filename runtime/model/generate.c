// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* From a graph and its tasks to operator descriptions, as CANN's compiler does it. */
#include "common/error.h"
#include "common/text.h"
#include "model/dbg.h"
#include "model/resolve.h"
#include "model/size.h"

/* 2 x 1042 x 1024: not the 2 MiB that the chip has, but what CANN writes. */
#define L1_BUFFER_SIZE 2134016
#define LOG_WORKSPACE 0

struct generator {
	struct resolved_model resolved;
	struct npuq_dbg_builder *builder;
	/* Used afresh for each task. */
	array_of(struct npuq_dbg_tensor) tensors;
	array_of(struct npuq_dbg_area) workspaces;
	array_of(int64_t) bounded_shape;
};

/* What one side of a node adds to its description. */
struct side_summary {
	size_t listed;
	bool needs_buffer;
	uint64_t planned_size;
	uint64_t constant_size;
};

static bool is_constant(struct npuq_text type)
{
	return text_is(type, "Const") || text_is(type, "Constant");
}

static enum npuq_address_type address_type_beside(const struct npuq_graph_node *neighbour)
{
	struct npuq_text type = neighbour->type;

	if (text_is(type, "Data") || text_is(type, "AippData") || text_is(type, "AnnData") ||
	    text_is(type, "QueueData") || text_is(type, "NetOutput"))
		return NPUQ_ADDRESS_MODEL_IO;
	return is_constant(type) ? NPUQ_ADDRESS_WEIGHT : NPUQ_ADDRESS_WORK;
}

static int64_t item_or_zero(struct npuq_ints list, size_t i)
{
	return i < list.count ? list.items[i] : 0;
}

static bool is_unknown(struct npuq_shape shape)
{
	for (size_t i = 0; i < shape.rank; i++)
		if (shape.dims[i] < 0)
			return true;
	return false;
}

static int largest_shape(struct generator *generator, const struct npuq_graph_port *port,
			 struct npuq_shape *out)
{
	struct npuq_shape limits = port->max_shape.dims ? port->max_shape : port->upper_bounds;
	int64_t *dims;

	if (limits.rank != port->shape.rank)
		return npuq_fail(-EINVAL, "its shape has %zu dimensions, but its limits have %zu",
				 port->shape.rank, limits.rank);
	*out = limits;
	if (port->max_shape.dims)
		return 0;
	if (array_reserve(&generator->bounded_shape, limits.rank))
		return -ENOMEM;
	dims = generator->bounded_shape.items;
	for (size_t i = 0; i < limits.rank; i++)
		dims[i] = port->shape.dims[i] < 0 ? limits.dims[i] : port->shape.dims[i];
	out->dims = dims;
	return 0;
}

static int size_of_port(struct generator *generator, const struct npuq_graph_port *port,
			uint64_t *out)
{
	struct npuq_shape shape = port->shape;
	int ret = 0;

	if (port->no_tiling && is_unknown(shape))
		ret = largest_shape(generator, port, &shape);
	if (ret)
		return ret;
	return npuq_dbg_tensor_size(port->dtype, port->format, shape, out);
}

static bool is_unused(const struct npuq_graph_port *port, bool input)
{
	return input && port->dtype == NPUQ_DT_UNDEFINED && port->format == NPUQ_FORMAT_RESERVED;
}

static int check_lists(const struct npuq_graph_side *side, bool input)
{
	const char *which = input ? "input" : "output";
	size_t used = 0;

	for (size_t i = 0; i < side->count; i++)
		used += !is_unused(&side->ports[i], input);
	if (used && side->addresses.items && side->addresses.count != used)
		return npuq_fail(-EINVAL, "it has %zu %s addresses for %zu tensors",
				 side->addresses.count, which, used);
	if (used && side->memory_types.items && side->memory_types.count != used)
		return npuq_fail(-EINVAL, "it has %zu %s memory types for %zu tensors",
				 side->memory_types.count, which, used);
	return 0;
}

static bool is_connected(const struct resolved_node *resolved, bool input, size_t number)
{
	return input ? resolved->producers[number] != NULL : resolved->consumers[number] != NULL;
}

/* @number counts every port, and @position only those in use. */
static int list_tensor(struct generator *generator, const struct resolved_node *resolved,
		       bool input, size_t number, size_t position)
{
	const struct npuq_graph_side *side =
		input ? &resolved->node->inputs : &resolved->node->outputs;
	const struct npuq_graph_node *neighbour =
		input ? resolved->producers[number]->origin : resolved->consumers[number];
	const struct npuq_graph_port *port = &side->ports[number];
	struct npuq_dbg_tensor *tensor;

	if (!neighbour)
		return npuq_fail(-EINVAL,
				 "its source '%.*s' cannot be followed out of the sub-graph",
				 TEXT_ARGS(resolved->producers[number]->node->name));
	if (array_reserve(&generator->tensors, 1))
		return -ENOMEM;
	tensor = &generator->tensors.items[generator->tensors.count++];
	*tensor = (struct npuq_dbg_tensor){
		.dtype = port->dtype,
		.format = NPUQ_FORMAT_PRIMARY(port->format),
		.shape = port->shape,
		.size = port->size,
		.address_type = address_type_beside(neighbour),
		.address = item_or_zero(side->addresses, position),
		.offset = item_or_zero(resolved->node->task_offsets, position),
		.original = { {}, -1, port->dtype, port->format, port->shape },
	};
	if (port->has_original)
		tensor->original = port->original;
	tensor->original.format = NPUQ_FORMAT_PRIMARY(tensor->original.format);
	return input && port->has_size ? 0 : size_of_port(generator, port, &tensor->size);
}

static int list_side(struct generator *generator, const struct resolved_node *resolved, bool input,
		     struct side_summary *summary)
{
	const struct npuq_graph_side *side =
		input ? &resolved->node->inputs : &resolved->node->outputs;
	size_t position = 0;
	int ret;

	ret = check_lists(side, input);
	for (size_t number = 0; !ret && number < side->count; number++) {
		const struct npuq_graph_port *port = &side->ports[number];
		int64_t memory_type = item_or_zero(side->memory_types, position);

		if (is_unused(port, input))
			continue;
		summary->planned_size += port->planned_size;
		summary->constant_size += port->constant ? port->planned_size : 0;
		if (memory_type == NPUQ_MEMORY_L1 || memory_type == NPUQ_MEMORY_UB) {
			summary->needs_buffer = true;
		} else if ((input || !port->no_storage) && is_connected(resolved, input, number)) {
			ret = list_tensor(generator, resolved, input, number, position);
			summary->listed++;
		}
		if (ret)
			npuq_set_error(ret, "%s %zu: %s", input ? "input" : "output", number,
				       npuq_last_error());
		position++;
	}
	return ret;
}

static bool has_log_workspace(const struct npuq_graph_node *node)
{
	for (size_t i = 0; i < node->workspace_types.count; i++)
		if (node->workspace_types.items[i] == LOG_WORKSPACE)
			return true;
	return false;
}

static int list_workspaces(struct generator *generator, const struct npuq_graph_node *node,
			   struct npuq_dbg_op *op)
{
	struct npuq_ints sizes = node->workspace_sizes;

	if (!sizes.count || !has_log_workspace(node))
		return 0;
	if (array_reserve(&generator->workspaces, sizes.count))
		return -ENOMEM;
	for (size_t i = 0; i < sizes.count; i++)
		generator->workspaces.items[i] = (struct npuq_dbg_area){ .size = sizes.items[i] };
	op->workspaces = generator->workspaces.items;
	op->workspace_count = sizes.count;
	return 0;
}

static struct npuq_dbg_memory sum_memory(const struct npuq_graph_node *node,
					 const struct side_summary *inputs,
					 const struct side_summary *outputs)
{
	struct npuq_ints sizes = node->workspace_sizes, offsets = node->workspace_offsets;
	struct npuq_dbg_memory memory = {
		.input = inputs->planned_size,
		.output = outputs->planned_size,
		.weight = is_constant(node->type) ? node->weight_size : inputs->constant_size,
	};

	if (!offsets.items || offsets.count == sizes.count)
		for (size_t i = 0; i < sizes.count; i++)
			memory.workspace += sizes.items[i];
	memory.total = dbg_memory_total(&memory);
	return memory;
}

static int add_entry(struct generator *generator, const struct resolved_node *resolved,
		     enum npuq_task_type task_type, uint32_t block_dim)
{
	static const struct npuq_dbg_area buffers[] = { { .size = L1_BUFFER_SIZE },
							{ .size = L1_BUFFER_SIZE } };
	const struct npuq_graph_node *node = resolved->node;
	struct side_summary inputs = {}, outputs = {};
	struct npuq_dbg_memory memory;
	struct npuq_dbg_op op = {
		.name = node->name,
		.type = node->type,
		.task_id = npuq_dbg_builder_count(generator->builder),
		.logical_stream_id = node->stream_id,
		.task_type = task_type,
		.block_dim = block_dim,
		.multi_op = node->multi_op,
		.l1_subgraph = node->l1_subgraph,
		.original_names = node->original_names,
		.original_name_count = node->original_name_count,
		.buffers = buffers,
		.memory = &memory,
		.memory_count = 1,
	};
	int ret;

	generator->tensors.count = 0;
	ret = list_side(generator, resolved, true, &inputs);
	if (!ret)
		ret = list_side(generator, resolved, false, &outputs);
	if (!ret)
		ret = list_workspaces(generator, node, &op);
	if (ret)
		return npuq_fail(ret, "operator '%.*s': %s", TEXT_ARGS(node->name),
				 npuq_last_error());
	op.inputs = generator->tensors.items;
	op.input_count = inputs.listed;
	op.outputs = op.inputs + inputs.listed;
	op.output_count = outputs.listed;
	op.buffer_count = inputs.needs_buffer + outputs.needs_buffer;
	memory = sum_memory(node, &inputs, &outputs);
	return npuq_dbg_builder_add(generator->builder, &op);
}

static int add_task(struct generator *generator, const struct npuq_graph_task *task, size_t number)
{
	const struct resolved_node *resolved;
	enum npuq_task_type type;
	int ret;

	switch (task->kind) {
	case NPUQ_KIND_KERNEL:
	case NPUQ_KIND_ALL_KERNEL:
		type = NPUQ_TASK_AICORE;
		break;
	case NPUQ_KIND_KERNEL_EX:
		type = NPUQ_TASK_AICPU;
		break;
	case NPUQ_KIND_DSA:
		type = NPUQ_TASK_DSA;
		break;
	default:
		return 0;
	}
	ret = npuq_model_find_node(&generator->resolved, task->node_id, &resolved);
	if (ret)
		return npuq_fail(ret, "the model's task %zu: %s", number, npuq_last_error());
	return add_entry(generator, resolved, type, task->block_dim);
}

/* FFTS, vector, super and fused kernels can fault, so a user should know that they are absent. */
static void warn_of_unlisted_kernels(const struct npuq_graph_model *model)
{
	static const uint32_t kinds[] = { 28, 29, 39, 40, 44, 47 };
	size_t count = 0;

	for (size_t i = 0; i < model->task_count; i++)
		for (size_t k = 0; k < ARRAY_SIZE(kinds); k++)
			count += model->tasks[i].kind == kinds[k];
	if (count)
		npuq_log(NPUQ_LOG_WARNING,
			 "%zu of the model's tasks run kernels of a kind that a .dbg cannot list",
			 count);
}

int npuq_dbg_generate(const struct npuq_graph_model *model, struct npuq_dbg **out)
{
	struct generator generator = {};
	int ret;

	ret = npuq_model_resolve(model, &generator.resolved);
	if (!ret)
		ret = array_reserve(&generator.tensors, 0);
	if (!ret)
		ret = npuq_dbg_builder_start(model->name, &generator.builder);
	for (size_t i = 0; !ret && i < model->task_count; i++)
		ret = add_task(&generator, &model->tasks[i], i);
	array_free(&generator.bounded_shape);
	array_free(&generator.workspaces);
	array_free(&generator.tensors);
	npuq_resolved_model_free(&generator.resolved);
	if (ret) {
		npuq_dbg_builder_discard(generator.builder);
		return ret;
	}
	warn_of_unlisted_kernels(model);
	return npuq_dbg_builder_finish(generator.builder, out);
}
