// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "common/error.h"
#include "common/text.h"
#include "model/resolve.h"

#define MAX_PORT_DIGITS 9

struct resolver {
	const struct npuq_graph_model *model;
	struct resolved_model *resolved;
	struct npuq_table graphs_by_name;
	/* For each graph, the node that holds it. */
	const struct resolved_node **parents;
	/* The graphs reached so far, each after the one that holds it. */
	uint32_t *reached;
	size_t reached_count;
};

/* One graph's nodes. */
struct scope {
	struct resolved_node *nodes;
	struct npuq_table by_name;
	bool warned;
};

bool npuq_split_source(struct npuq_text text, struct npuq_graph_source *out)
{
	const char *colon = text.length ? memrchr(text.data, ':', text.length) : NULL;
	const char *digits, *end;
	int32_t port = 0;

	if (!colon)
		return false;
	end = text.data + text.length;
	digits = colon + 1 < end && colon[1] == '-' ? colon + 2 : colon + 1;
	if (digits == end || end - digits > MAX_PORT_DIGITS)
		return false;
	for (const char *digit = digits; digit < end; digit++) {
		if (*digit < '0' || *digit > '9')
			return false;
		port = 10 * port + (*digit - '0');
	}
	*out = (struct npuq_graph_source){ { text.data, colon - text.data },
					   colon[1] == '-' ? -port : port };
	return true;
}

static int add_node(struct resolved_model *resolved, const struct npuq_graph_node *node)
{
	struct resolved_node *added = &resolved->nodes[resolved->node_count];

	added->node = node;
	added->producers =
		arena_new(&resolved->arena, const struct resolved_node *, node->inputs.count);
	added->consumers =
		arena_new(&resolved->arena, const struct npuq_graph_node *, node->outputs.count);
	if (!added->producers || !added->consumers)
		return -ENOMEM;
	return npuq_table_add(&resolved->by_id, npuq_key(node->id), resolved->node_count++);
}

static int find_producer(struct scope *scope, const struct npuq_graph_source *source,
			 struct resolved_node **out)
{
	uint32_t found[2];
	size_t count = npuq_table_find(&scope->by_name, source->node, found, ARRAY_SIZE(found));

	if (!count)
		return npuq_fail(-EINVAL, "its source '%.*s' is no node of the graph",
				 TEXT_ARGS(source->node));
	if (count > 1 && !scope->warned)
		npuq_log(NPUQ_LOG_WARNING,
			 "several operators are named '%.*s'; edges lead to the last",
			 TEXT_ARGS(source->node));
	scope->warned |= count > 1;
	*out = &scope->nodes[found[0]];
	if (source->port != NPUQ_CONTROL_PORT &&
	    (source->port < 0 || (size_t)source->port >= (*out)->node->outputs.count))
		return npuq_fail(-EINVAL, "its source '%.*s' has no output %d",
				 TEXT_ARGS(source->node), source->port);
	return 0;
}

static int resolve_sources(struct scope *scope, struct resolved_node *consumer)
{
	const struct npuq_graph_node *node = consumer->node;
	size_t input = 0;

	for (size_t i = 0; i < node->source_count; i++) {
		const struct npuq_graph_source *source = &node->sources[i];
		struct resolved_node *producer;
		int ret;

		if (!source->node.length) {
			input++;
			continue;
		}
		ret = find_producer(scope, source, &producer);
		if (ret)
			return ret;
		if (source->port == NPUQ_CONTROL_PORT)
			continue;
		if (input >= node->inputs.count)
			return npuq_fail(-EINVAL, "'%.*s' feeds input %zu, which it does not have",
					 TEXT_ARGS(source->node), input);
		consumer->producers[input++] = producer;
		if (!producer->consumers[source->port])
			producer->consumers[source->port] = node;
	}
	return 0;
}

/* A loop's body gets new data on each round, so its Data nodes stand for themselves. */
static bool is_loop(struct npuq_text type)
{
	return text_is(type, "While") || text_is(type, "_While") || text_is(type, "StatelessWhile");
}

static const struct npuq_graph_node *origin_of(const struct npuq_graph_node *node,
					       const struct resolved_node *parent)
{
	const struct resolved_node *outside;

	if (!parent || !text_is(node->type, "Data") || is_loop(parent->node->type))
		return node;
	if (node->parent_input < 0 || (size_t)node->parent_input >= parent->node->inputs.count)
		return NULL;
	outside = parent->producers[node->parent_input];
	return outside ? outside->origin : NULL;
}

static int reach_subgraphs(struct resolver *resolver, const struct resolved_node *parent)
{
	for (size_t i = 0; i < parent->node->subgraph_count; i++) {
		struct npuq_text name = parent->node->subgraphs[i];
		uint32_t found[2];
		size_t count;

		if (!name.length)
			continue;
		count = npuq_table_find(&resolver->graphs_by_name, name, found, ARRAY_SIZE(found));
		if (!count && resolver->resolved->partial)
			continue;
		if (count != 1)
			return npuq_fail(-EINVAL, "its sub-graph '%.*s' is %s", TEXT_ARGS(name),
					 count ? "defined more than once" :
						 "missing, or is the root");
		if (resolver->parents[found[0]] == parent)
			continue;
		if (resolver->parents[found[0]])
			return npuq_fail(-EINVAL,
					 "its sub-graph '%.*s' is in a cycle, or in two nodes",
					 TEXT_ARGS(name));
		resolver->parents[found[0]] = parent;
		resolver->reached[resolver->reached_count++] = found[0];
	}
	return 0;
}

static int resolve_graph(struct resolver *resolver, uint32_t number)
{
	const struct npuq_graph *graph = &resolver->model->graphs[number];
	struct resolved_node *nodes = resolver->resolved->nodes + resolver->resolved->node_count;
	struct scope scope = { nodes };
	int ret = 0;

	for (size_t i = 0; !ret && i < graph->node_count; i++)
		ret = add_node(resolver->resolved, &graph->nodes[i]);
	/* Backwards, so that the last node of a name is the one found, as in CANN's loader. */
	for (size_t i = graph->node_count; !ret && i--;)
		ret = npuq_table_add(&scope.by_name, graph->nodes[i].name, i);
	if (!ret)
		ret = npuq_table_link(&scope.by_name);
	for (size_t i = 0; !ret && i < graph->node_count; i++) {
		nodes[i].parent = resolver->parents[number];
		nodes[i].origin = origin_of(&graph->nodes[i], nodes[i].parent);
		ret = resolve_sources(&scope, &nodes[i]);
		if (!ret)
			ret = reach_subgraphs(resolver, &nodes[i]);
		if (ret)
			npuq_set_error(ret, "operator '%.*s': %s", TEXT_ARGS(graph->nodes[i].name),
				       npuq_last_error());
	}
	npuq_table_free(&scope.by_name);
	return ret;
}

int npuq_model_resolve(const struct npuq_graph_model *model, struct resolved_model *resolved)
{
	struct resolver resolver = { model, resolved, .reached_count = model->graph_count > 0 };
	size_t node_count = 0;
	int ret = 0;

	for (size_t i = 0; i < model->graph_count; i++)
		node_count += model->graphs[i].node_count;
	resolved->nodes = arena_new(&resolved->arena, struct resolved_node, node_count);
	resolver.parents =
		arena_new(&resolved->arena, const struct resolved_node *, model->graph_count);
	resolver.reached = arena_new(&resolved->arena, uint32_t, model->graph_count);
	if (!resolved->nodes || !resolver.parents || !resolver.reached)
		return -ENOMEM;

	for (size_t i = 1; !ret && i < model->graph_count; i++)
		ret = npuq_table_add(&resolver.graphs_by_name, model->graphs[i].name, i);
	if (!ret)
		ret = npuq_table_link(&resolver.graphs_by_name);
	for (size_t i = 0; !ret && i < resolver.reached_count; i++)
		ret = resolve_graph(&resolver, resolver.reached[i]);
	npuq_table_free(&resolver.graphs_by_name);
	if (ret)
		return ret;
	return npuq_table_link(&resolved->by_id);
}

void npuq_resolved_model_free(struct resolved_model *resolved)
{
	npuq_table_free(&resolved->by_id);
	npuq_arena_free(&resolved->arena);
}

int npuq_model_find_node(const struct resolved_model *resolved, uint32_t id,
			 const struct resolved_node **out)
{
	uint32_t found[2];
	size_t count = npuq_table_find(&resolved->by_id, npuq_key(id), found, ARRAY_SIZE(found));

	/* A sub-graph that was compiled apart has ids of its own, and the outer graph comes first. */
	if (!count || (count > 1 && !resolved->partial))
		return npuq_fail(-EINVAL, "%s operator has id %u", count ? "more than one" : "no",
				 id);
	*out = &resolved->nodes[found[0]];
	return 0;
}

int npuq_model_number_nodes(const struct resolved_model *resolved, struct npuq_table *by_name)
{
	const struct resolved_node *nodes = resolved->nodes;
	/* First how many nodes lie inside each; then the number for the next of those. */
	uint32_t *inside = calloc(resolved->node_count + 1, sizeof(*inside)), outermost = 0;
	int ret = 0;

	if (!inside)
		return npuq_fail_nomem();
	for (size_t i = resolved->node_count; i--;)
		if (nodes[i].parent)
			inside[nodes[i].parent - nodes] += 1 + inside[i];
	for (size_t i = 0; !ret && i < resolved->node_count; i++) {
		uint32_t *next = nodes[i].parent ? &inside[nodes[i].parent - nodes] : &outermost;
		uint32_t number = *next;

		*next += 1 + inside[i];
		inside[i] = number + 1;
		ret = npuq_table_add(by_name, nodes[i].node->name, number);
	}
	free(inside);
	return ret ? ret : npuq_table_link(by_name);
}
