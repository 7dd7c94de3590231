/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A model's graphs with their edges followed: what lies at the other end of each port. */
#ifndef NPUQ_MODEL_RESOLVE_H
#define NPUQ_MODEL_RESOLVE_H

#include <npuq/graph.h>

#include "common/arena.h"
#include "common/table.h"

struct resolved_node {
	const struct npuq_graph_node *node;
	/* For each input, its producer or null. */
	const struct resolved_node **producers;
	/* For each output, its first consumer or null. */
	const struct npuq_graph_node **consumers;
	/* Where its outputs really come from: itself, or beyond sub-graph borders; null if lost. */
	const struct npuq_graph_node *origin;
	/* The node whose sub-graph it is in, or null. */
	const struct resolved_node *parent;
};

/* All zeros is empty. */
struct resolved_model {
	/* Set beforehand for a part of a dynamic-shape model, whose sub-graphs may be other parts. */
	bool partial;
	struct npuq_arena arena;
	/* Each comes after its parent. */
	struct resolved_node *nodes;
	size_t node_count;
	struct npuq_table by_id;
};

/* Splits "node:port" at its last colon. Returns false if no port number follows one. */
bool npuq_split_source(struct npuq_text text, struct npuq_graph_source *out);

/* @model must outlast @resolved, which the caller frees whether or not this succeeds. */
int npuq_model_resolve(const struct npuq_graph_model *model, struct resolved_model *resolved);
void npuq_resolved_model_free(struct resolved_model *resolved);

int npuq_model_find_node(const struct resolved_model *resolved, uint32_t id,
			 const struct resolved_node **out);

/* Fills @by_name with the nodes' places in the order of execution, sub-graphs included. */
int npuq_model_number_nodes(const struct resolved_model *resolved, struct npuq_table *by_name);

#endif
