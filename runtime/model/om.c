// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* From a compiled model's messages to the generator's graph. */
#include "common/protobuf.h"
#include "common/text.h"
#include "model/damage.h"
#include "model/dbg.h"
#include "model/om.h"
#include "model/om_tensor.h"
#include "model/resolve.h"

/* Two bytes can ask for a whole node, so what a partition may take once decoded is capped. */
#define MAX_GROWTH 32
#define ALLOWANCE (64 << 20)

/* The arena holds the messages and the graph, which points into them. */
struct loader {
	struct npuq_arena arena;
	struct om_contents contents;
	/* The root's, which serves the other parts too. */
	struct om_dictionary dictionary;
};

static int unpack(struct loader *loader, const ProtobufCMessageDescriptor *type, const char *what,
		  const uint8_t *data, size_t size, ProtobufCMessage **out)
{
	int ret = npuq_protobuf_unpack(&loader->arena, ALLOWANCE + MAX_GROWTH * size, type,
				       (struct npuq_bytes){ data, size }, out);

	if (ret == -E2BIG)
		return npuq_fail(-EBADMSG, "%s has more entries than a model of %zu bytes can",
				 what, size);
	if (ret != -EBADMSG)
		return ret;
	return npuq_fail(-EBADMSG, "%s is damaged or encrypted: its %zu bytes are not protobuf",
			 what, size);
}

static int read_sources(struct loader *loader, const Npuq__Om__Node *from,
			struct npuq_graph_node *node)
{
	struct npuq_graph_source *sources =
		arena_new(&loader->arena, struct npuq_graph_source, from->n_sources);

	if (!sources)
		return -ENOMEM;
	for (size_t i = 0; i < from->n_sources; i++) {
		struct npuq_text text = om_text(from->sources[i]);

		if (!text.length || !memchr(text.data, ':', text.length))
			continue;
		if (!npuq_split_source(text, &sources[i]) || !sources[i].node.length)
			return npuq_fail(-EBADMSG, "its source '%.*s' is not a name and a port",
					 TEXT_ARGS(text));
	}
	node->sources = sources;
	node->source_count = from->n_sources;
	return 0;
}

static int read_texts(struct loader *loader, const ProtobufCBinaryData *from, size_t count,
		      const struct npuq_text **out, size_t *out_count)
{
	struct npuq_text *texts = arena_new(&loader->arena, struct npuq_text, count);

	if (!texts)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		texts[i] = om_text(from[i]);
	*out = texts;
	*out_count = count;
	return 0;
}

static int read_ports(struct loader *loader, const Npuq__Om__Node *from,
		      struct npuq_graph_node *node)
{
	size_t inputs = from->n_inputs, count = inputs + from->n_outputs;
	struct npuq_graph_port *ports = arena_new(&loader->arena, struct npuq_graph_port, count);
	int ret = 0;

	if (!ports)
		return -ENOMEM;
	for (size_t i = 0; !ret && i < count; i++) {
		const Npuq__Om__Tensor *tensor =
			i < inputs ? from->inputs[i] : from->outputs[i - inputs];

		ret = npuq_om_read_port(&loader->dictionary, tensor, &ports[i]);
	}
	for (size_t i = 0; i < inputs && i < from->n_constant_inputs; i++)
		ports[i].constant = from->constant_inputs[i];
	node->inputs.ports = ports;
	node->inputs.count = inputs;
	node->outputs.ports = ports + inputs;
	node->outputs.count = from->n_outputs;
	return ret;
}

static int read_weight_size(struct loader *loader, ProtobufCBinaryData packed, uint64_t *out)
{
	const Npuq__Om__Tensor *tensor;
	ProtobufCMessage *message;
	struct om_values values;
	int ret;

	ret = unpack(loader, &npuq__om__constant__descriptor, "its value", packed.data, packed.len,
		     &message);
	if (ret)
		return ret;
	tensor = ((Npuq__Om__Constant *)message)->tensor;
	if (!tensor)
		return 0;
	ret = npuq_om_read_values(&loader->dictionary, tensor->attributes, tensor->n_attributes,
				  &values);
	*out = om_number_or(values.of[OM_WEIGHT_SIZE], tensor->weight_size);
	return ret;
}

static int read_node(struct loader *loader, const Npuq__Om__Node *from,
		     struct npuq_graph_node *node)
{
	struct om_values values;
	const Npuq__Om__Value *const *of = values.of;
	int64_t parent_input;
	int ret;

	ret = npuq_om_read_values(&loader->dictionary, from->attributes, from->n_attributes,
				  &values);
	if (ret)
		return ret;
	parent_input = om_number_or(of[OM_PARENT_INPUT], -1);
	*node = (struct npuq_graph_node){
		.name = om_text(from->name),
		.type = om_text(from->type),
		.id = from->id,
		.stream_id = from->stream_id,
		.inputs.addresses = om_ints(from->input_addresses, from->n_input_addresses),
		.inputs.memory_types = om_ints_of(of[OM_INPUT_MEMORY_TYPES]),
		.outputs.addresses = om_ints(from->output_addresses, from->n_output_addresses),
		.outputs.memory_types = om_ints_of(of[OM_OUTPUT_MEMORY_TYPES]),
		.workspace_sizes = om_ints(from->workspace_sizes, from->n_workspace_sizes),
		.workspace_offsets = om_ints(from->workspace_offsets, from->n_workspace_offsets),
		.workspace_types = om_ints_of(of[OM_WORKSPACE_TYPES]),
		.multi_op = om_flag_of(of[OM_MULTI_OP]),
		.l1_subgraph = om_text_of(of[OM_L1_SUBGRAPH]),
		.parent_input = (uint64_t)parent_input <= INT32_MAX ? parent_input : -1,
	};
	ret = read_ports(loader, from, node);
	if (!ret)
		ret = read_sources(loader, from, node);
	if (!ret)
		ret = read_texts(loader, from->subgraphs, from->n_subgraphs, &node->subgraphs,
				 &node->subgraph_count);
	if (!ret && of[OM_ORIGINAL_NAMES])
		ret = read_texts(loader, of[OM_ORIGINAL_NAMES]->list->texts,
				 of[OM_ORIGINAL_NAMES]->list->n_texts, &node->original_names,
				 &node->original_name_count);
	if (!ret && of[OM_CONSTANT])
		ret = read_weight_size(loader, of[OM_CONSTANT]->constant, &node->weight_size);
	return ret;
}

static int read_graph(struct loader *loader, const Npuq__Om__Graph *from, struct npuq_graph *graph)
{
	struct npuq_graph_node *nodes =
		arena_new(&loader->arena, struct npuq_graph_node, from->n_nodes);

	if (!nodes)
		return -ENOMEM;
	for (size_t i = 0; i < from->n_nodes; i++) {
		int ret = read_node(loader, from->nodes[i], &nodes[i]);

		if (ret)
			return npuq_fail(ret, "operator '%.*s': %s",
					 TEXT_ARGS(om_text(from->nodes[i]->name)),
					 npuq_last_error());
	}
	*graph = (struct npuq_graph){ om_text(from->name), nodes, from->n_nodes };
	return 0;
}

static int read_graphs(struct loader *loader, const uint8_t *data, size_t size, bool root,
		       struct npuq_graph_model *model)
{
	const Npuq__Om__Model *from;
	ProtobufCMessage *message;
	struct npuq_graph *graphs;
	int ret;

	ret = unpack(loader, &npuq__om__model__descriptor, "the graph", data, size, &message);
	if (ret)
		return ret;
	from = (Npuq__Om__Model *)message;
	if (!from->n_graphs)
		return npuq_fail(-EBADMSG, "the graph partition holds no graph");
	graphs = arena_new(&loader->arena, struct npuq_graph, from->n_graphs);
	if (!graphs)
		return -ENOMEM;
	if (root)
		ret = npuq_om_read_dictionary(from, &loader->dictionary);
	for (size_t i = 0; !ret && i < from->n_graphs; i++)
		ret = read_graph(loader, from->graphs[i], &graphs[i]);
	model->name = om_text(from->name);
	model->graphs = graphs;
	model->graph_count = from->n_graphs;
	return ret;
}

/* An absent message stands for zeros, and 0 is a real id. */
static uint32_t node_id_of(const Npuq__Om__Task *task)
{
	const Npuq__Om__Context *context = NULL;

	if (task->kind == NPUQ_KIND_DSA && task->dsa)
		return task->dsa->node_id;
	if (task->kind == NPUQ_KIND_KERNEL && task->kernel)
		context = task->kernel->context;
	else if (task->kind == NPUQ_KIND_KERNEL_EX)
		context = task->extended;
	else if (task->kind == NPUQ_KIND_ALL_KERNEL && task->with_handle)
		context = task->with_handle->context;
	if (!context)
		return 0;
	if (!context->node_id && context->n_original_node_ids)
		return context->original_node_ids[0];
	return context->node_id;
}

static int read_tasks(struct loader *loader, const uint8_t *data, size_t size,
		      struct npuq_graph_model *model)
{
	struct npuq_graph_task *tasks;
	const Npuq__Om__Tasks *from;
	ProtobufCMessage *message;
	int ret;

	ret = unpack(loader, &npuq__om__tasks__descriptor, "the task list", data, size, &message);
	if (ret)
		return ret;
	from = (Npuq__Om__Tasks *)message;
	if (loader->contents.may_be_kirin && size && !from->n_tasks && !from->stream_count)
		return npuq_fail(-EBADMSG, "the task list has neither tasks nor streams");
	tasks = arena_new(&loader->arena, struct npuq_graph_task, from->n_tasks);
	if (!tasks)
		return -ENOMEM;
	for (size_t i = 0; i < from->n_tasks; i++) {
		const Npuq__Om__Task *task = from->tasks[i];

		tasks[i].kind = task->kind;
		tasks[i].node_id = node_id_of(task);
		tasks[i].block_dim = task->kernel ? task->kernel->block_dim : 0;
	}
	model->tasks = tasks;
	model->task_count = from->n_tasks;
	return 0;
}

static int in_partition(int error, struct om_partition partition)
{
	return error == -EBADMSG ? damaged(partition.offset, "%s", npuq_last_error()) : error;
}

static int read_part(struct loader *loader, struct npuq_bytes file, const struct om_part *part,
		     struct npuq_graph_model *model)
{
	int ret = read_graphs(loader, file.data + part->graph.offset, part->graph.size,
			      part == loader->contents.parts.items, model);

	if (ret)
		return in_partition(ret, part->graph);
	ret = read_tasks(loader, file.data + part->tasks.offset, part->tasks.size, model);
	/* Kirin's first kinds have the same numbers as CANN's, and the same graph. */
	if (loader->contents.may_be_kirin && ret == -EBADMSG)
		return npuq_fail(
			-EOPNOTSUPP,
			"offset %zu: the task list is not in CANN's encoding: unless the file is corrupt, it is " OM_KIRIN,
			part->tasks.offset);
	return in_partition(ret, part->tasks);
}

static int generate(struct loader *loader, struct npuq_bytes file, struct npuq_dbg **out)
{
	size_t count = loader->contents.parts.count;
	struct npuq_graph_model *models = arena_new(&loader->arena, struct npuq_graph_model, count);
	int ret = models ? 0 : -ENOMEM;

	for (size_t i = 0; !ret && i < count; i++)
		ret = read_part(loader, file, &loader->contents.parts.items[i], &models[i]);
	if (ret)
		return ret;
	return loader->contents.dynamic ? npuq_dbg_generate_dynamic(models, count, out) :
					  npuq_dbg_generate(models, out);
}

int npuq_om_generate(struct npuq_bytes file, struct npuq_dbg **out)
{
	struct loader loader = { .dictionary.arena = &loader.arena };
	int ret;

	ret = npuq_om_find_contents(file, &loader.contents);
	if (!ret)
		ret = generate(&loader, file, out);
	array_free(&loader.contents.parts);
	npuq_arena_free(&loader.arena);
	return ret;
}
