// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* The rules that turn a graph into debug info. Each case changes one small model. */
#include <kselftest_harness.h>

#include "model/dbg_helpers.h"

enum {
	DATA,
	WEIGHT,
	CONV,
	RELU,
	OUTPUT,
	NODES
};
enum {
	INNER_DATA,
	INNER_OP,
	INNER_NODES
};

#define CONV_ID 7
#define INNER_ID 100
#define DEPTH 2

/*
 * data, weight -> conv -> relu -> out, where conv is the only task. Graph 1 is in no node yet, and
 * graph 2 is in its second node; each is a Data node that feeds one operator.
 */
FIXTURE(model)
{
	struct npuq_graph_port plain[2], inputs[3], outputs[2];
	struct npuq_graph_source sources[4], from_conv, from_relu, from_inner;
	struct npuq_graph_node nodes[NODES], inner[DEPTH][INNER_NODES], *conv;
	struct npuq_text graph_names[1 + DEPTH];
	struct npuq_graph graphs[1 + DEPTH];
	struct npuq_graph_task tasks[6];
	struct npuq_graph_model model;
	struct npuq_dbg *dbg;
};

typedef FIXTURE_DATA(model) test_model;

static struct npuq_text text(const char *string)
{
	return (struct npuq_text){ string, strlen(string) };
}

/* The fixture outlasts a case's compound literals. */
static struct npuq_ints kept(struct npuq_ints list)
{
	static int64_t pool[1 << 16];
	static size_t used;

	if (list.count > ARRAY_SIZE(pool) - used)
		abort();
	used += list.count;
	list.items = memcpy(pool + used - list.count, list.items, list.count * sizeof(*pool));
	return list;
}

#define ints(...) \
	kept((struct npuq_ints){ (const int64_t[]){ __VA_ARGS__ }, NPUQ_SHAPE(__VA_ARGS__).rank })
#define dims(...) ((struct npuq_shape){ ints(__VA_ARGS__).items, NPUQ_SHAPE(__VA_ARGS__).rank })

static struct npuq_graph_node make_node(test_model *self, const char *name, const char *type,
					const struct npuq_graph_source *source)
{
	return (struct npuq_graph_node){
		.name = text(name),
		.type = text(type),
		.inputs = { self->plain, source != NULL },
		.outputs = { self->plain, 1 },
		.sources = source,
		.source_count = source != NULL,
	};
}

FIXTURE_SETUP(model)
{
	static const int64_t dims[] = { 2, 3 };
	const struct npuq_graph_port port = { NPUQ_DT_FLOAT16, NPUQ_FORMAT_ND, { dims, 2 }, 64 };

	self->plain[0] = self->plain[1] = self->outputs[0] = self->outputs[1] = port;
	self->inputs[0] = self->inputs[1] = self->inputs[2] = port;
	self->sources[0].node = text("data");
	self->sources[1].node = text("weight");
	self->from_conv.node = text("conv");
	self->from_relu.node = text("relu");
	self->from_inner.node = text("argument");
	self->nodes[DATA] = make_node(self, "data", "Data", NULL);
	self->nodes[WEIGHT] = make_node(self, "weight", "Const", NULL);
	self->nodes[CONV] = make_node(self, "conv", "Conv2D", self->sources);
	self->nodes[RELU] = make_node(self, "relu", "Relu", &self->from_conv);
	self->nodes[OUTPUT] = make_node(self, "out", "NetOutput", &self->from_relu);
	self->conv = &self->nodes[CONV];
	self->conv->id = CONV_ID;
	self->conv->inputs = (struct npuq_graph_side){ self->inputs, 2 };
	self->conv->outputs = (struct npuq_graph_side){ self->outputs, 1 };
	self->conv->source_count = 2;
	self->graphs[0] = (struct npuq_graph){ text("root"), self->nodes, NODES };
	for (int i = 0; i < DEPTH; i++) {
		self->inner[i][INNER_DATA] = make_node(self, "argument", "Data", NULL);
		self->inner[i][INNER_OP] = make_node(self, "step", "Case", &self->from_inner);
		self->inner[i][INNER_OP].id = INNER_ID + i;
		self->graph_names[1 + i] = text(textf("branch%d", i));
		self->graphs[1 + i] = (struct npuq_graph){ self->graph_names[1 + i], self->inner[i],
							   INNER_NODES };
	}
	self->inner[0][INNER_OP].subgraphs = &self->graph_names[2];
	self->inner[0][INNER_OP].subgraph_count = 1;
	self->tasks[0].node_id = CONV_ID;
	self->model =
		(struct npuq_graph_model){ text("m"), self->graphs, 1 + DEPTH, self->tasks, 1 };
}

FIXTURE_TEARDOWN(model)
{
	npuq_dbg_close(self->dbg);
}

static int try_generate(test_model *self)
{
	npuq_dbg_close(self->dbg);
	self->dbg = NULL;
	return npuq_dbg_generate(&self->model, &self->dbg);
}

/* The first entry. */
static const struct npuq_dbg_op *generate(test_model *self)
{
	if (try_generate(self)) {
		fprintf(stderr, "%s\n", npuq_last_error());
		abort();
	}
	return op_at(self->dbg, 0);
}

#define EXPECT_REFUSAL(cause)                           \
	do {                                            \
		EXPECT_EQ(-EINVAL, try_generate(self)); \
		EXPECT_HAS(npuq_last_error(), cause);   \
	} while (0)

/* Puts the sub-graphs in conv, after an empty name, and makes the innermost operator the task. */
static void nest(test_model *self, int32_t parent_input)
{
	self->conv->subgraphs = self->graph_names;
	self->conv->subgraph_count = 2;
	self->inner[0][INNER_DATA].parent_input = parent_input;
	self->tasks[0].node_id = INNER_ID + 1;
}

TEST_F(model, kernel_tasks_are_numbered_and_others_passed_over)
{
	static const enum npuq_task_kind kinds[] = { NPUQ_KIND_DSA,	   1,  NPUQ_KIND_KERNEL_EX,
						     NPUQ_KIND_ALL_KERNEL, 19, NPUQ_KIND_KERNEL };
	static const enum npuq_task_type types[] = { NPUQ_TASK_DSA, NPUQ_TASK_AICPU,
						     NPUQ_TASK_AICORE, NPUQ_TASK_AICORE };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		self->tasks[i] = (struct npuq_graph_task){ kinds[i], CONV_ID };
	self->tasks[1].node_id = 999;
	self->tasks[5].block_dim = 32;
	self->model.task_count = ARRAY_SIZE(kinds);
	self->conv->stream_id = 3;
	generate(self);
	ASSERT_EQ(ARRAY_SIZE(types), npuq_dbg_op_count(self->dbg));
	for (uint32_t i = 0; i < ARRAY_SIZE(types); i++) {
		const struct npuq_dbg_op *op = op_at(self->dbg, i);

		EXPECT_EQ(i, op->task_id);
		EXPECT_EQ(types[i], op->task_type);
		EXPECT_EQ(i == 3 ? 32 : 0, op->block_dim);
		EXPECT_EQ(0, op->stream_id);
		EXPECT_EQ(3, op->logical_stream_id);
	}
	/* Unlike CANN's, the numbering starts again for a second model. */
	EXPECT_EQ(0, generate(self)->task_id);
}

TEST_F(model, warns_of_kernels_that_get_no_entry)
{
	self->tasks[0].kind = 28;
	catch_warnings();
	ASSERT_EQ(0, try_generate(self));
	EXPECT_EQ(0, npuq_dbg_op_count(self->dbg));
	EXPECT_HAS(last_warning(), "1 of the model's tasks");
}

TEST_F(model, a_task_must_name_one_reachable_operator)
{
	self->tasks[0].node_id = INNER_ID;
	EXPECT_REFUSAL("task 0: no operator has id 100");
	self->tasks[0].node_id = self->nodes[RELU].id = CONV_ID;
	EXPECT_REFUSAL("more than one operator has id 7");
}

TEST_F(model, the_neighbour_gives_the_address_type)
{
	static const char *const io[] = { "Data", "AippData", "AnnData", "QueueData", "NetOutput" };

	EXPECT_EQ(NPUQ_ADDRESS_WEIGHT, generate(self)->inputs[1].address_type);
	EXPECT_EQ(NPUQ_ADDRESS_WORK, generate(self)->outputs[0].address_type);
	self->nodes[DATA].type = text("Constant");
	EXPECT_EQ(NPUQ_ADDRESS_WEIGHT, generate(self)->inputs[0].address_type);
	for (size_t i = 0; i < ARRAY_SIZE(io); i++) {
		self->nodes[DATA].type = text(io[i]);
		EXPECT_EQ(NPUQ_ADDRESS_MODEL_IO, generate(self)->inputs[0].address_type);
	}
}

TEST_F(model, only_the_first_consumer_counts)
{
	struct npuq_graph_node relu = self->nodes[RELU];

	self->from_relu = self->from_conv;
	EXPECT_EQ(NPUQ_ADDRESS_WORK, generate(self)->outputs[0].address_type);
	self->nodes[RELU] = self->nodes[OUTPUT];
	self->nodes[OUTPUT] = relu;
	EXPECT_EQ(NPUQ_ADDRESS_MODEL_IO, generate(self)->outputs[0].address_type);
}

TEST_F(model, a_control_edge_takes_no_input_and_consumes_nothing)
{
	self->sources[2] = self->sources[1];
	self->sources[1] = (struct npuq_graph_source){ text("data"), NPUQ_CONTROL_PORT };
	self->conv->source_count = 3;
	self->from_conv.port = NPUQ_CONTROL_PORT;
	EXPECT_EQ(NPUQ_ADDRESS_WEIGHT, generate(self)->inputs[1].address_type);
	EXPECT_EQ(0, generate(self)->output_count);
}

TEST_F(model, refuses_an_edge_that_leads_nowhere)
{
	self->sources[1].port = 1;
	EXPECT_REFUSAL("operator 'conv': its source 'weight' has no output 1");
	self->sources[1] = self->from_inner;
	EXPECT_REFUSAL("'argument' is no node of the graph");
	self->sources[1] = self->sources[0];
	self->conv->inputs.count = 1;
	EXPECT_REFUSAL("feeds input 1, which it does not have");
}

TEST_F(model, a_shared_name_means_the_last_node)
{
	self->nodes[WEIGHT].name = self->sources[1].node = text("data");
	catch_warnings();
	EXPECT_EQ(NPUQ_ADDRESS_WEIGHT, generate(self)->inputs[0].address_type);
	EXPECT_HAS(last_warning(), "several operators are named 'data'");
}

TEST_F(model, inputs_are_followed_out_of_nested_subgraphs)
{
	nest(self, 1);
	EXPECT_EQ(NPUQ_ADDRESS_WEIGHT, generate(self)->inputs[0].address_type);
	self->nodes[WEIGHT].type = text("Mul");
	EXPECT_EQ(NPUQ_ADDRESS_WORK, generate(self)->inputs[0].address_type);
	nest(self, 0);
	EXPECT_EQ(NPUQ_ADDRESS_MODEL_IO, generate(self)->inputs[0].address_type);
}

TEST_F(model, inputs_are_not_followed_out_of_a_loop)
{
	static const char *const loops[] = { "While", "_While", "StatelessWhile" };

	nest(self, 1);
	for (size_t i = 0; i < ARRAY_SIZE(loops); i++) {
		self->conv->type = text(loops[i]);
		EXPECT_EQ(NPUQ_ADDRESS_MODEL_IO, generate(self)->inputs[0].address_type);
	}
}

TEST_F(model, refuses_an_input_that_cannot_be_followed)
{
	nest(self, -1);
	EXPECT_REFUSAL("input 0: its source 'argument' cannot be followed");
	nest(self, 2);
	EXPECT_REFUSAL("cannot be followed");
	nest(self, 1);
	self->conv->source_count = 1;
	EXPECT_REFUSAL("cannot be followed");
}

TEST_F(model, refuses_missing_and_cyclic_subgraphs)
{
	nest(self, 0);
	self->model.graph_count = 2;
	EXPECT_REFUSAL("its sub-graph 'branch1' is missing");
	self->inner[0][INNER_OP].subgraphs = &self->graph_names[1];
	EXPECT_REFUSAL("its sub-graph 'branch0' is in a cycle");
}

TEST_F(model, an_unused_input_takes_a_port_but_no_position)
{
	const struct npuq_dbg_op *op;

	self->inputs[1] =
		(struct npuq_graph_port){ NPUQ_DT_UNDEFINED, NPUQ_FORMAT_RESERVED, {}, 1000 };
	self->sources[2] = self->sources[1];
	self->sources[1] = (struct npuq_graph_source){};
	self->conv->source_count = self->conv->inputs.count = 3;
	self->conv->inputs.addresses = ints(512, 1024);
	self->conv->task_offsets = ints(8);
	op = generate(self);
	ASSERT_EQ(2, op->input_count);
	EXPECT_EQ(1024, op->inputs[1].address);
	EXPECT_EQ(NPUQ_ADDRESS_WEIGHT, op->inputs[1].address_type);
	EXPECT_EQ(8, op->inputs[0].offset);
	EXPECT_EQ(0, op->inputs[1].offset);
	EXPECT_EQ(8, op->outputs[0].offset);
	EXPECT_EQ(128, op->memory->input);
}

TEST_F(model, unconnected_tensors_are_skipped_but_summed)
{
	const struct npuq_dbg_op *op;

	self->sources[0] = (struct npuq_graph_source){};
	self->from_conv.port = 1;
	self->conv->inputs.addresses = ints(1, 2);
	self->conv->outputs = (struct npuq_graph_side){ self->outputs, 2, ints(3, 4) };
	op = generate(self);
	ASSERT_EQ(1, op->input_count);
	ASSERT_EQ(1, op->output_count);
	EXPECT_EQ(2, op->inputs[0].address);
	EXPECT_EQ(4, op->outputs[0].address);
	EXPECT_EQ(256, op->memory->total);
}

TEST_F(model, an_output_without_storage_is_skipped)
{
	self->outputs[0].no_storage = true;
	EXPECT_EQ(0, generate(self)->output_count);
}

TEST_F(model, tensors_on_the_chip_become_a_buffer_for_each_side)
{
	const struct npuq_dbg_op *op;

	self->conv->inputs.memory_types = ints(NPUQ_MEMORY_L1, NPUQ_MEMORY_UB);
	self->conv->outputs.memory_types = ints(2);
	op = generate(self);
	EXPECT_EQ(0, op->input_count);
	EXPECT_EQ(1, op->output_count);
	EXPECT_EQ(1, op->buffer_count);
	self->conv->outputs.memory_types = ints(NPUQ_MEMORY_L1);
	self->outputs[0].no_storage = true;
	op = generate(self);
	ASSERT_EQ(2, op->buffer_count);
	EXPECT_EQ(2134016, op->buffers[1].size);
}

TEST_F(model, refuses_lists_of_the_wrong_length)
{
	self->conv->outputs.addresses = ints(0, 0);
	EXPECT_REFUSAL("operator 'conv': it has 2 output addresses for 1 tensors");
	self->conv->inputs.memory_types = ints(0);
	EXPECT_REFUSAL("it has 1 input memory types for 2 tensors");
}

TEST_F(model, an_operator_may_have_no_tensors)
{
	self->conv->inputs.count = self->conv->outputs.count = self->conv->source_count = 0;
	self->nodes[RELU].source_count = 0;
	EXPECT_EQ(0, generate(self)->input_count);
	EXPECT_EQ(1, generate(self)->memory_count);
}

TEST_F(model, formats_lose_their_upper_bits)
{
	const struct npuq_dbg_tensor *output;

	self->outputs[0].format = 0x05002004;
	EXPECT_EQ(NPUQ_FORMAT_FRACTAL_Z, generate(self)->outputs[0].original.format);
	self->outputs[0].has_original = true;
	self->outputs[0].original = (struct npuq_original){ text("y"), 2, NPUQ_DT_FLOAT, 0x301 };
	output = generate(self)->outputs;
	EXPECT_EQ(NPUQ_FORMAT_FRACTAL_Z, output->format);
	EXPECT_EQ(NPUQ_FORMAT_NHWC, output->original.format);
	EXPECT_EQ(2, output->original.output_index);
	EXPECT_EQ(0, output->original.shape.rank);
}

TEST_F(model, sizes_follow_type_and_shape)
{
	const struct {
		enum npuq_dtype dtype;
		struct npuq_shape shape;
		uint64_t size;
	} cases[] = {
		{ NPUQ_DT_DOUBLE, {}, 8 },
		{ NPUQ_DT_INT4, dims(3), 2 },
		{ NPUQ_DT_FLOAT6_E3M2, dims(11), 9 },
		{ NPUQ_DT_STRING, dims(3), 48 },
		{ NPUQ_DT_UNDEFINED, dims(4, 0, -1), 0 },
		{ NPUQ_DT_INT8, dims(2, 2, 2, 2, 2, 2, 2, 2, 2, 2), 1024 },
		{ NPUQ_DT_INT8, dims(INT64_MAX), INT64_MAX },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		self->inputs[0].dtype = cases[i].dtype;
		self->inputs[0].shape = cases[i].shape;
		EXPECT_EQ(cases[i].size, generate(self)->inputs[0].size);
		EXPECT_EQ(cases[i].shape.rank, generate(self)->inputs[0].shape.rank);
	}
}

TEST_F(model, refuses_a_listed_tensor_without_a_size)
{
	self->outputs[0].shape = dims(-1, 0);
	EXPECT_REFUSAL("operator 'conv': output 0: dimension 0 is -1");
	self->outputs[0].shape = dims(1LL << 32, 1LL << 31);
	EXPECT_EQ(-EOVERFLOW, try_generate(self));
	self->outputs[0].shape = dims(1LL << 62);
	EXPECT_EQ(-EOVERFLOW, try_generate(self));
	self->outputs[0].dtype = NPUQ_DT_UNDEFINED;
	EXPECT_REFUSAL("no size is defined for data type 28");
	self->outputs[0].no_storage = true;
	EXPECT_EQ(0, try_generate(self));
}

TEST_F(model, only_some_formats_have_a_size)
{
	static const char sized[] = "#####.......###.#..#.....#########..###....############..";

	for (size_t format = 0; sized[format]; format++) {
		self->inputs[0].format = format;
		EXPECT_EQ(sized[format] == '#' ? 0 : -EINVAL, try_generate(self));
	}
}

TEST_F(model, an_input_may_state_its_size)
{
	self->inputs[0].has_size = self->outputs[0].has_size = true;
	self->inputs[0].size = self->outputs[0].size = 150528;
	self->inputs[0].shape = dims(-1);
	EXPECT_EQ(150528, generate(self)->inputs[0].size);
	EXPECT_EQ(12, generate(self)->outputs[0].size);
}

TEST_F(model, an_untiled_tensor_is_sized_by_its_limits)
{
	struct npuq_graph_port *port = &self->outputs[0];

	port->no_tiling = true;
	port->upper_bounds = dims(10, 99);
	EXPECT_EQ(12, generate(self)->outputs[0].size);
	port->shape = dims(-1, 3);
	EXPECT_EQ(60, generate(self)->outputs[0].size);
	port->max_shape = dims(5, 5);
	EXPECT_EQ(50, generate(self)->outputs[0].size);
	EXPECT_STREQ("-1x3", shape_string(generate(self)->outputs[0].shape));
	port->max_shape = dims(5);
	EXPECT_REFUSAL("its shape has 2 dimensions, but its limits have 1");
}

TEST_F(model, one_log_workspace_lists_them_all)
{
	self->conv->workspace_sizes = ints(100, 20);
	self->conv->workspace_types = ints(1);
	EXPECT_EQ(0, generate(self)->workspace_count);
	self->conv->workspace_types = ints(1, 1, 0);
	ASSERT_EQ(2, generate(self)->workspace_count);
	EXPECT_EQ(20, generate(self)->workspaces[1].size);
}

TEST_F(model, memory_sums_the_planned_sizes)
{
	const struct npuq_dbg_memory expected = { 1064, 64, 1000, 120, 2248 };

	self->inputs[1].constant = true;
	self->inputs[1].planned_size = 1000;
	self->conv->weight_size = 77;
	self->conv->workspace_sizes = ints(100, 20);
	self->conv->workspace_offsets = ints(0, 512);
	EXPECT_EQ(0, memcmp(&expected, generate(self)->memory, sizeof(expected)));
	self->conv->workspace_offsets.count = 1;
	EXPECT_EQ(0, generate(self)->memory->workspace);
	self->conv->type = text("Constant");
	EXPECT_EQ(77, generate(self)->memory->weight);
}

#define RANDOM_NODES 30
#define RANDOM_PORTS 3
#define below(limit) ((int64_t)(next_random(seed) % (limit)))

struct random_node {
	struct npuq_graph_port ports[RANDOM_PORTS];
	struct npuq_graph_source sources[RANDOM_PORTS];
};

/* Returns how many inputs the node should list. */
static size_t make_random_node(uint64_t *seed, uint32_t id, struct random_node *parts,
			       struct npuq_graph_node *node)
{
	static const char *const types[] = { "Data", "Const", "Conv2D", "NetOutput" };
	int64_t memory_types[RANDOM_PORTS];
	size_t inputs = below(RANDOM_PORTS + 1), listed = 0;

	for (size_t i = 0; i < RANDOM_PORTS; i++) {
		parts->ports[i] = (struct npuq_graph_port){ .dtype = below(5) };
		parts->ports[i].shape = dims(below(9), 3, 1000);
		parts->ports[i].shape.rank = below(4);
		parts->ports[i].planned_size = below(1 << 20);
		parts->sources[i] = (struct npuq_graph_source){ .port = below(RANDOM_PORTS) };
		if (below(4))
			parts->sources[i].node = text(textf("n%d", (int)below(RANDOM_NODES)));
		memory_types[i] = below(5) ? 0 : NPUQ_MEMORY_L1;
		listed += i < inputs && parts->sources[i].node.length && !memory_types[i];
	}
	*node = (struct npuq_graph_node){
		.name = text(textf("n%u", id)),
		.type = text(types[below(ARRAY_SIZE(types))]),
		.id = id,
		.inputs = { parts->ports,
			    inputs,
			    {},
			    kept((struct npuq_ints){ memory_types, inputs }) },
		.outputs = { parts->ports, RANDOM_PORTS },
		.sources = parts->sources,
		.source_count = inputs,
	};
	node->workspace_sizes = ints(below(4096));
	node->workspace_types = ints(below(2));
	return listed;
}

TEST(random_graphs_survive_encode_decode_encode)
{
	for (uint64_t round = 0; round < 50; round++) {
		struct random_node parts[RANDOM_NODES];
		struct npuq_graph_node nodes[RANDOM_NODES];
		struct npuq_graph_task tasks[RANDOM_NODES];
		const struct npuq_graph graph = { {}, nodes, RANDOM_NODES };
		const struct npuq_graph_model model = { text("m"), &graph, 1, tasks, RANDOM_NODES };
		size_t listed[RANDOM_NODES];
		uint64_t seed = round;
		struct npuq_dbg *dbg;

		for (uint32_t id = 0; id < RANDOM_NODES; id++) {
			listed[id] = make_random_node(&seed, id, &parts[id], &nodes[id]);
			tasks[id] = (struct npuq_graph_task){ .node_id = next_random(&seed) %
									 RANDOM_NODES };
		}
		ASSERT_EQ(0, npuq_dbg_generate(&model, &dbg));
		for (uint32_t i = 0; i < RANDOM_NODES; i++)
			EXPECT_EQ(listed[tasks[i].node_id], op_at(dbg, i)->input_count);
		EXPECT_TRUE(encodes_as(dbg, npuq_dbg_bytes(dbg)));
		npuq_dbg_close(dbg);
	}
}

TEST_HARNESS_MAIN
