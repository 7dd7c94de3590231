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

/* A task that gets an entry. */
struct kernel {
	const struct resolved_node *resolved;
	enum npuq_task_type type;
	uint32_t block_dim;
	/* In a dynamic-shape model: its operator's place in the root, then its own in the file. */
	uint32_t place, number;
};

struct generator {
	bool dynamic;
	array_of(struct kernel) kernels;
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

/* What is not known until the model runs is planned as -1 bytes. */
static uint64_t known_size(const struct generator *generator, uint64_t size)
{
	return generator->dynamic && size > INT64_MAX ? 0 : size;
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

	if (generator->dynamic && npuq_shape_is_unknown(shape)) {
		*out = 0;
		return 0;
	}
	if (port->no_tiling && npuq_shape_is_unknown(shape))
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

	/* Addresses that are given out at run time are listed in part, or not at all. */
	ret = generator->dynamic ? 0 : check_lists(side, input);
	for (size_t number = 0; !ret && number < side->count; number++) {
		const struct npuq_graph_port *port = &side->ports[number];
		int64_t memory_type = item_or_zero(side->memory_types, position);
		uint64_t planned_size = known_size(generator, port->planned_size);

		if (is_unused(port, input))
			continue;
		summary->planned_size += planned_size;
		summary->constant_size += port->constant ? planned_size : 0;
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
		generator->workspaces.items[i] =
			(struct npuq_dbg_area){ .size = known_size(generator, sizes.items[i]) };
	op->workspaces = generator->workspaces.items;
	op->workspace_count = sizes.count;
	return 0;
}

static struct npuq_dbg_memory sum_memory(const struct generator *generator,
					 const struct npuq_graph_node *node,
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
			memory.workspace += known_size(generator, sizes.items[i]);
	memory.total = dbg_memory_total(&memory);
	return memory;
}

static int add_entry(struct generator *generator, const struct kernel *kernel)
{
	static const struct npuq_dbg_area buffers[] = { { .size = L1_BUFFER_SIZE },
							{ .size = L1_BUFFER_SIZE } };
	const struct resolved_node *resolved = kernel->resolved;
	const struct npuq_graph_node *node = resolved->node;
	struct side_summary inputs = {}, outputs = {};
	struct npuq_dbg_memory memory;
	struct npuq_dbg_op op = {
		.name = node->name,
		.type = node->type,
		.task_id = npuq_dbg_builder_count(generator->builder),
		.logical_stream_id = node->stream_id,
		.task_type = kernel->type,
		.block_dim = kernel->block_dim,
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
	memory = sum_memory(generator, node, &inputs, &outputs);
	return npuq_dbg_builder_add(generator->builder, &op);
}

static int add_task(struct generator *generator, const struct resolved_model *model,
		    const struct npuq_graph_task *task, size_t number)
{
	struct kernel kernel = { .block_dim = task->block_dim, .number = generator->kernels.count };
	int ret;

	switch (task->kind) {
	case NPUQ_KIND_KERNEL:
	case NPUQ_KIND_ALL_KERNEL:
		kernel.type = NPUQ_TASK_AICORE;
		break;
	case NPUQ_KIND_KERNEL_EX:
		kernel.type = NPUQ_TASK_AICPU;
		break;
	case NPUQ_KIND_DSA:
		kernel.type = NPUQ_TASK_DSA;
		break;
	default:
		return 0;
	}
	ret = npuq_model_find_node(model, task->node_id, &kernel.resolved);
	if (ret)
		return npuq_fail(ret, "the model's task %zu: %s", number, npuq_last_error());
	return array_push(&generator->kernels, kernel);
}

static int by_place(const void *left, const void *right)
{
	const struct kernel *a = left, *b = right;

	return a->place != b->place ? ORDER(a->place, b->place) : ORDER(a->number, b->number);
}

/* The parts lie in the file in the order of their names. */
static int sort_kernels(struct generator *generator, const struct resolved_model *root)
{
	struct npuq_table places = {};
	int ret = npuq_model_number_nodes(root, &places);

	for (size_t i = 0; !ret && i < generator->kernels.count; i++) {
		struct kernel *kernel = &generator->kernels.items[i];

		if (!npuq_table_find(&places, kernel->resolved->node->name, &kernel->place, 1))
			kernel->place = UINT32_MAX;
	}
	npuq_table_free(&places);
	array_sort(&generator->kernels, by_place);
	return ret;
}

/* FFTS, vector, super and fused kernels can fault, so a user should know that they are absent. */
static void warn_of_unlisted_kernels(const struct npuq_graph_model *parts, size_t part_count)
{
	static const uint32_t kinds[] = { 28, 29, 39, 40, 44, 47 };
	size_t count = 0;

	for (const struct npuq_graph_model *part = parts; part < parts + part_count; part++)
		for (size_t i = 0; i < part->task_count; i++)
			for (size_t k = 0; k < ARRAY_SIZE(kinds); k++)
				count += part->tasks[i].kind == kinds[k];
	if (count)
		npuq_log(NPUQ_LOG_WARNING,
			 "%zu of the model's tasks run kernels of a kind that a .dbg cannot list",
			 count);
}

static int list_kernels(struct generator *generator, const struct npuq_graph_model *parts,
			struct resolved_model *resolved, size_t count)
{
	int ret = 0;

	for (size_t part = 0; !ret && part < count; part++) {
		resolved[part].partial = generator->dynamic;
		ret = npuq_model_resolve(&parts[part], &resolved[part]);
		for (size_t i = 0; !ret && i < parts[part].task_count; i++)
			ret = add_task(generator, &resolved[part], &parts[part].tasks[i], i);
	}
	return !ret && generator->dynamic ? sort_kernels(generator, resolved) : ret;
}

static int generate(const struct npuq_graph_model *parts, size_t count, bool dynamic,
		    struct npuq_dbg **out)
{
	struct resolved_model *resolved = calloc(count, sizeof(*resolved));
	struct generator generator = { dynamic };
	int ret;

	if (!resolved)
		return npuq_fail_nomem();
	ret = list_kernels(&generator, parts, resolved, count);
	if (!ret)
		ret = array_reserve(&generator.tensors, 0);
	if (!ret)
		ret = npuq_dbg_builder_start(parts->name, &generator.builder);
	for (size_t i = 0; !ret && i < generator.kernels.count; i++)
		ret = add_entry(&generator, &generator.kernels.items[i]);
	array_free(&generator.bounded_shape);
	array_free(&generator.workspaces);
	array_free(&generator.tensors);
	array_free(&generator.kernels);
	for (size_t i = 0; i < count; i++)
		npuq_resolved_model_free(&resolved[i]);
	free(resolved);
	if (ret) {
		npuq_dbg_builder_discard(generator.builder);
		return ret;
	}
	warn_of_unlisted_kernels(parts, count);
	return npuq_dbg_builder_finish(generator.builder, out);
}

int npuq_dbg_generate(const struct npuq_graph_model *model, struct npuq_dbg **out)
{
	return generate(model, 1, false, out);
}

int npuq_dbg_generate_dynamic(const struct npuq_graph_model *parts, size_t count,
			      struct npuq_dbg **out)
{
	int ret = generate(parts, count, true, out);

	if (!ret)
		npuq_dbg_mark_dynamic(*out);
	return ret;
}
