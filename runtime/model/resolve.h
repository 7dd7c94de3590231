/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A model's graphs with their edges followed: what lies at the other end of each port. */
#ifndef NPUQ_MODEL_RESOLVE_H
#define NPUQ_MODEL_RESOLVE_H

#include <npuq/graph.h>

#include "common/arena.h"
#include "common/table.h"

struct linked_node {
	const struct npuq_graph_node *node;
	/* For each input, its producer or null. */
	const struct linked_node **producers;
	/* For each output, its first consumer or null. */
	const struct npuq_graph_node **consumers;
	/* Where its outputs really come from: itself, or beyond sub-graph borders; null if lost. */
	const struct npuq_graph_node *origin;
};

/* All zeros is empty. */
struct linked_model {
	struct npuq_arena arena;
	struct linked_node *nodes;
	size_t node_count;
	struct npuq_table by_id;
};

/* @model must outlast @linked, which the caller frees whether or not this succeeds. */
int npuq_model_link(const struct npuq_graph_model *model, struct linked_model *linked);
void npuq_model_unlink(struct linked_model *linked);

int npuq_model_find_node(const struct linked_model *linked, uint32_t id,
			 const struct linked_node **out);

#endif
