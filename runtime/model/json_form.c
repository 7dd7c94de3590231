// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <string.h>

#include "common/error.h"
#include "model/json_form.h"
#include "model/size.h"

/* These speak of members of whichever struct OWNER names. */
#define FIELD(key, type, member, ...)                                     \
	{                                                                 \
		key, FORM_##type, offsetof(OWNER, member), 0, __VA_ARGS__ \
	}
#define PLAIN(member, type, ...) FIELD(#member, type, member, __VA_ARGS__)
#define LIST(key, type, member, count, ...)                                                    \
	{                                                                                      \
		key, FORM_##type, offsetof(OWNER, member), offsetof(OWNER, count), __VA_ARGS__ \
	}
#define FORM(fields, complete)                                      \
	{                                                           \
		sizeof(OWNER), fields, ARRAY_SIZE(fields), complete \
	}

static const char *dtype_name(uint32_t number)
{
	return npuq_dtype_name(number);
}

static int parse_dtype(const char *name, uint32_t *out)
{
	return npuq_dtype_parse(name, (enum npuq_dtype *)out);
}

/* A name would lose the upper bits of a whole format word. */
static const char *format_name(uint32_t number)
{
	return number == NPUQ_FORMAT_PRIMARY(number) ? npuq_format_name(number) : NULL;
}

static int parse_format(const char *name, uint32_t *out)
{
	return npuq_format_parse(name, (enum npuq_format *)out);
}

static const char *address_type_name(uint32_t number)
{
	return npuq_address_type_name(number);
}

static const char *task_type_name(uint32_t number)
{
	return npuq_task_type_name(number);
}

static const char *task_kind_name(uint32_t number)
{
	static const char *const names[] = {
		[NPUQ_KIND_KERNEL] = "KERNEL",
		[NPUQ_KIND_KERNEL_EX] = "KERNEL_EX",
		[NPUQ_KIND_ALL_KERNEL] = "ALL_KERNEL",
		[NPUQ_KIND_DSA] = "DSA",
	};

	return number < ARRAY_SIZE(names) ? names[number] : NULL;
}

static const struct form_names dtypes = { dtype_name, parse_dtype };
static const struct form_names formats = { format_name, parse_format };
static const struct form_names address_types = { address_type_name };
static const struct form_names task_types = { task_type_name };
static const struct form_names task_kinds = { task_kind_name };

static bool given(const struct form_object *object, const char *key)
{
	for (size_t i = 0; i < object->form->field_count; i++)
		if (!strcmp(object->form->fields[i].key, key))
			return object->given >> i & 1;
	return false;
}

/* clang-format off */
#define TENSOR_FIELDS							\
	PLAIN(dtype, NAMED, .names = &dtypes, .required = true),	\
	PLAIN(format, NAMED, .names = &formats),			\
	PLAIN(shape, SHAPE, .required = true)

#define PLACE_FIELDS							\
	PLAIN(size, U64),						\
	PLAIN(address_type, NAMED, .names = &address_types),		\
	PLAIN(address, U64),						\
	PLAIN(offset, U64),						\
	FIELD("original_shape", SHAPE, original.shape)

#define ORIGINAL_FIELDS							\
	FIELD("original_dtype", NAMED, original.dtype, .names = &dtypes), \
	FIELD("original_format", NAMED, original.format, .names = &formats), \
	FIELD("original_name", TEXT, original.name),			\
	FIELD("original_index", I32, original.output_index)

#define OPERATOR_FIELDS							\
	PLAIN(name, TEXT, .required = true),				\
	PLAIN(type, TEXT),						\
	LIST("original_names", TEXT, original_names, original_name_count), \
	PLAIN(multi_op, BOOL),						\
	PLAIN(l1_subgraph, TEXT),					\
	PLAIN(stream_id, U32)
/* clang-format on */

static void complete_original(const struct form_object *object, enum npuq_dtype dtype,
			      enum npuq_format format, struct npuq_shape shape,
			      struct npuq_original *original)
{
	if (!given(object, "original_index"))
		original->output_index = -1;
	if (!given(object, "original_dtype"))
		original->dtype = dtype;
	if (!given(object, "original_format"))
		original->format = format;
	if (!given(object, "original_shape"))
		original->shape = shape;
}

static int complete_tensor(const struct form_object *object)
{
	struct npuq_dbg_tensor *tensor = object->data;

	if (!given(object, "format"))
		tensor->format = NPUQ_FORMAT_ND;
	if (!given(object, "address_type"))
		tensor->address_type = NPUQ_ADDRESS_WORK;
	complete_original(object, tensor->dtype, tensor->format, tensor->shape, &tensor->original);
	if (given(object, "size"))
		return 0;
	return npuq_dbg_tensor_size(tensor->dtype, tensor->format, tensor->shape, &tensor->size);
}

#define OWNER struct npuq_dbg_tensor
static const struct form_field input_fields[] = { TENSOR_FIELDS, PLACE_FIELDS };
static const struct form_field output_fields[] = { TENSOR_FIELDS, PLACE_FIELDS, ORIGINAL_FIELDS };
static const struct form input_form = FORM(input_fields, complete_tensor);
static const struct form output_form = FORM(output_fields, complete_tensor);
#undef OWNER

#define OWNER struct npuq_dbg_area
static const struct form_field area_fields[] = {
	PLAIN(type, U32),
	PLAIN(address, U64),
	PLAIN(size, U64, .required = true),
};
static const struct form area_form = FORM(area_fields, NULL);
#undef OWNER

static int complete_memory(const struct form_object *object)
{
	struct npuq_dbg_memory *memory = object->data;

	if (!given(object, "total"))
		memory->total = dbg_memory_total(memory);
	return 0;
}

#define OWNER struct npuq_dbg_memory
static const struct form_field memory_fields[] = {
	PLAIN(input, U64),     PLAIN(output, U64), PLAIN(weight, U64),
	PLAIN(workspace, U64), PLAIN(total, U64),
};
static const struct form memory_form = FORM(memory_fields, complete_memory);
#undef OWNER

static int complete_op(const struct form_object *object)
{
	struct npuq_dbg_op *op = object->data;
	struct npuq_dbg_memory *memory;

	if (!given(object, "task_id"))
		op->task_id = object->position;
	if (!given(object, "block_dim"))
		op->block_dim = 1;
	if (given(object, "memory"))
		return 0;
	memory = arena_new(object->arena, struct npuq_dbg_memory, 1);
	if (!memory)
		return -ENOMEM;
	*memory = npuq_dbg_plain_memory(op);
	op->memory = memory;
	op->memory_count = 1;
	return 0;
}

#define OWNER struct npuq_dbg_op
static const struct form_field op_fields[] = {
	OPERATOR_FIELDS,
	PLAIN(task_id, U32),
	PLAIN(logical_stream_id, U32),
	PLAIN(task_type, NAMED, .names = &task_types),
	PLAIN(block_dim, U32),
	LIST("inputs", OBJECT, inputs, input_count, .form = &input_form),
	LIST("outputs", OBJECT, outputs, output_count, .form = &output_form),
	LIST("workspaces", OBJECT, workspaces, workspace_count, .form = &area_form),
	LIST("buffers", OBJECT, buffers, buffer_count, .form = &area_form),
	LIST("memory", OBJECT, memory, memory_count, .form = &memory_form, .mostly_single = true),
};
const struct form npuq_op_form = FORM(op_fields, complete_op);
#undef OWNER

static int complete_port(const struct form_object *object)
{
	struct npuq_graph_port *port = object->data;

	if (!given(object, "format"))
		port->format = NPUQ_FORMAT_ND;
	complete_original(object, port->dtype, port->format, port->shape, &port->original);
	port->has_original = true;
	port->has_size = given(object, "size");
	return 0;
}

/* clang-format off */
#define PORT_FIELDS							\
	TENSOR_FIELDS,							\
	FIELD("original_shape", SHAPE, original.shape),			\
	PLAIN(planned_size, U64),					\
	PLAIN(no_tiling, BOOL),						\
	PLAIN(max_shape, SHAPE),						\
	PLAIN(upper_bounds, SHAPE)
/* clang-format on */

#define OWNER struct npuq_graph_port
static const struct form_field input_port_fields[] = {
	PORT_FIELDS,
	PLAIN(size, U64),
	PLAIN(constant, BOOL),
};
static const struct form_field output_port_fields[] = {
	PORT_FIELDS,
	ORIGINAL_FIELDS,
	PLAIN(no_storage, BOOL),
};
static const struct form input_port_form = FORM(input_port_fields, complete_port);
static const struct form output_port_form = FORM(output_port_fields, complete_port);
#undef OWNER

static int complete_node(const struct form_object *object)
{
	struct npuq_graph_node *node = object->data;

	if (!given(object, "id"))
		node->id = UINT32_MAX;
	if (!given(object, "parent_input"))
		node->parent_input = -1;
	return 0;
}

#define OWNER struct npuq_graph_node
static const struct form_field node_fields[] = {
	OPERATOR_FIELDS,
	PLAIN(id, U32),
	LIST("sources", SOURCE, sources, source_count),
	LIST("inputs", OBJECT, inputs.ports, inputs.count, .form = &input_port_form),
	LIST("outputs", OBJECT, outputs.ports, outputs.count, .form = &output_port_form),
	FIELD("input_addresses", INTS, inputs.addresses),
	FIELD("output_addresses", INTS, outputs.addresses),
	FIELD("input_memory_types", INTS, inputs.memory_types),
	FIELD("output_memory_types", INTS, outputs.memory_types),
	PLAIN(task_offsets, INTS),
	PLAIN(workspace_sizes, INTS),
	PLAIN(workspace_offsets, INTS),
	PLAIN(workspace_types, INTS),
	PLAIN(weight_size, U64),
	LIST("subgraphs", TEXT, subgraphs, subgraph_count),
	PLAIN(parent_input, I32),
};
static const struct form node_form = FORM(node_fields, complete_node);
#undef OWNER

#define OWNER struct npuq_graph
static const struct form_field graph_fields[] = {
	PLAIN(name, TEXT),
	LIST("nodes", OBJECT, nodes, node_count, .form = &node_form, .required = true),
};
static const struct form graph_form = FORM(graph_fields, NULL);
#undef OWNER

#define OWNER struct npuq_graph_task
static const struct form_field task_fields[] = {
	PLAIN(kind, NAMED, .names = &task_kinds),
	PLAIN(node_id, U32, .required = true),
	PLAIN(block_dim, U32),
};
static const struct form task_form = FORM(task_fields, NULL);
#undef OWNER

static int complete_document(const struct form_object *object)
{
	bool graphs = given(object, "graphs");

	if (given(object, "operators") == graphs || given(object, "tasks") != graphs)
		return npuq_fail(-EINVAL, "give either 'operators', or both 'graphs' and 'tasks'");
	return 0;
}

#define OWNER struct form_document
static const struct form_field document_fields[] = {
	FIELD("name", TEXT, model.name, .required = true),
	LIST("operators", OBJECT, ops, op_count, .form = &npuq_op_form),
	LIST("graphs", OBJECT, model.graphs, model.graph_count, .form = &graph_form),
	LIST("tasks", OBJECT, model.tasks, model.task_count, .form = &task_form),
};
const struct form npuq_document_form = FORM(document_fields, complete_document);
#undef OWNER

size_t npuq_form_item_size(const struct form_field *field)
{
	if (field->type == FORM_OBJECT)
		return field->form->size;
	return field->type == FORM_SOURCE ? sizeof(struct npuq_graph_source) :
					    sizeof(struct npuq_text);
}
