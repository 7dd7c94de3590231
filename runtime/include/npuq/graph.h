/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Generating debug info from a model's graph, by the rules of CANN's compiler. A field left at zero
 * means that the model says nothing of it; for a list or a shape, that is a null pointer.
 */
#ifndef NPUQ_GRAPH_H
#define NPUQ_GRAPH_H

#include <npuq/model.h>

struct npuq_ints {
	const int64_t *items;
	size_t count;
};

/* A tensor in either kind of on-chip memory is not listed, and earns its operator a buffer. */
#define NPUQ_MEMORY_UB 0x8000
#define NPUQ_MEMORY_L1 0x10000

/* An input or output. An input that is UNDEFINED and RESERVED is an optional one, left unused. */
struct npuq_graph_port {
	enum npuq_dtype dtype;
	enum npuq_format format;
	struct npuq_shape shape;
	/* What the memory planner set aside, which is what the memory sums count. */
	uint64_t planned_size;
	/* Without one, the tensor is its own original. */
	bool has_original;
	struct npuq_original original;
	/* An unknown shape is then sized by @max_shape, or else by each dimension's bound. */
	bool no_tiling;
	struct npuq_shape max_shape;
	struct npuq_shape upper_bounds;
	/* For inputs: a weight; and a size to list in place of the shape's, as after AIPP. */
	bool constant;
	bool has_size;
	uint64_t size;
	/* For outputs: it takes no memory, and is not listed. */
	bool no_storage;
};

#define NPUQ_CONTROL_PORT (-1)

/* An output of a node in the same graph. With no node, it leaves an input unconnected. */
struct npuq_graph_source {
	struct npuq_text node;
	int32_t port;
};

/* A node's inputs, or its outputs. The lists have an item for each port that is in use. */
struct npuq_graph_side {
	const struct npuq_graph_port *ports;
	size_t count;
	struct npuq_ints addresses;
	struct npuq_ints memory_types;
};

struct npuq_graph_node {
	struct npuq_text name;
	struct npuq_text type;
	/* What tasks call it by. One that a task names must be unique in the model. */
	uint32_t id;
	uint32_t stream_id;
	struct npuq_graph_side inputs;
	struct npuq_graph_side outputs;
	/* What feeds each input, in order. Control edges may stand anywhere, and take no input. */
	const struct npuq_graph_source *sources;
	size_t source_count;
	/* The offset of input i, and of output i too. */
	struct npuq_ints task_offsets;
	struct npuq_ints workspace_sizes;
	struct npuq_ints workspace_offsets;
	/* If any is 0, a log, all the workspaces are listed. */
	struct npuq_ints workspace_types;
	/* For a Const or Constant node. */
	uint64_t weight_size;
	bool multi_op;
	struct npuq_text l1_subgraph;
	const struct npuq_text *original_names;
	size_t original_name_count;
	/* The names of the graphs inside this node. */
	const struct npuq_text *subgraphs;
	size_t subgraph_count;
	/* For a Data node in a sub-graph: the input of the enclosing node that it stands for. */
	int32_t parent_input;
};

struct npuq_graph {
	struct npuq_text name;
	const struct npuq_graph_node *nodes;
	size_t node_count;
};

/* The kinds that get an entry. A task of any other number is passed over. */
enum npuq_task_kind {
	NPUQ_KIND_KERNEL = 0,
	NPUQ_KIND_KERNEL_EX = 5,
	NPUQ_KIND_ALL_KERNEL = 26,
	NPUQ_KIND_DSA = 30,
};

struct npuq_graph_task {
	enum npuq_task_kind kind;
	uint32_t node_id;
	uint32_t block_dim;
};

struct npuq_graph_model {
	struct npuq_text name;
	/* The first is the root. Only those that can be reached from it count. */
	const struct npuq_graph *graphs;
	size_t graph_count;
	const struct npuq_graph_task *tasks;
	size_t task_count;
};

/*
 * Keeps nothing of @model. Fails with -EINVAL, or -EOVERFLOW for a tensor's size, naming the node
 * at fault. The caller closes @out.
 */
NPUQ_API int npuq_dbg_generate(const struct npuq_graph_model *model, struct npuq_dbg **out);

/*
 * Gets debug info from a compiled model (.om), its JSON form or a .dbg file, told apart by content.
 * Fails as above, with -EBADMSG for a damaged or foreign file, and with -EOPNOTSUPP for a model
 * that is encrypted, a flow, a bundle or Kirin's. The caller closes @out.
 */
NPUQ_API int npuq_dbg_load(const char *path, struct npuq_dbg **out);

#endif
