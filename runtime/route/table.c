// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "route/table.h"

#define FORMAT_VERSION 1

/* The bytes are a header, the records, and then each record's names, terminated. */
struct header {
	uint32_t version;
	uint32_t count;
};

struct record {
	uint32_t owner;
	uint32_t flags;
	uint32_t source_count;
	uint32_t destination_count;
	int64_t gap_timeout_ns;
	uint64_t id_stride;
};

void npuq_route_table_fini(struct npuq_route_table *table)
{
	free(table->entries);
	free(table->names);
	free(table->bytes);
	*table = (struct npuq_route_table){};
}

static size_t put(char *bytes, size_t at, const void *data, size_t size)
{
	if (bytes)
		memcpy(bytes + at, data, size);
	return at + size;
}

static size_t put_names(char *bytes, size_t at, const char *const *names, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		at = put(bytes, at, names[i], strlen(names[i]) + 1);
	return at;
}

size_t npuq_route_table_encode(const struct npuq_route_table *table, char *bytes)
{
	struct header header = { FORMAT_VERSION, table->count };
	size_t at = put(bytes, 0, &header, sizeof(header));
	size_t end = at + table->count * sizeof(struct record);

	for (uint32_t i = 0; i < table->count; i++) {
		const struct npuq_route *route = &table->entries[i].route;
		struct record record = { table->entries[i].owner, route->flags,
					 route->source_count,	  route->destination_count,
					 route->gap_timeout_ns,	  route->id_stride };

		at = put(bytes, at, &record, sizeof(record));
		end = put_names(bytes, end, route->sources, route->source_count);
		end = put_names(bytes, end, route->destinations, route->destination_count);
	}
	return end;
}

static bool decode_entries(struct npuq_route_table *table, const char *end)
{
	const struct record *record = (struct record *)(table->bytes + sizeof(struct header));
	const char *text = (const char *)(record + table->count);
	const char **name = table->names;

	for (uint32_t i = 0; i < table->count; i++, record++) {
		uint64_t count = (uint64_t)record->source_count + record->destination_count;
		const char **first = name;

		if (!record->source_count || !record->destination_count)
			return false;
		while (count--) {
			size_t length = strnlen(text, end - text);

			if (!length || text + length == end)
				return false;
			*name++ = text;
			text += length + 1;
		}
		table->entries[i].owner = record->owner;
		table->entries[i].route = (struct npuq_route){
			.struct_size = sizeof(struct npuq_route),
			.sources = first,
			.destinations = first + record->source_count,
			.source_count = record->source_count,
			.destination_count = record->destination_count,
			.flags = record->flags,
			.gap_timeout_ns = record->gap_timeout_ns,
			.id_stride = record->id_stride,
		};
	}
	return text == end;
}

int npuq_route_table_decode(char *bytes, size_t size, struct npuq_route_table *table)
{
	const struct header *header = (struct header *)bytes;

	*table = (struct npuq_route_table){ .bytes = bytes };
	if (size >= sizeof(*header) && header->version == FORMAT_VERSION && header->count &&
	    header->count <= (size - sizeof(*header)) / sizeof(struct record)) {
		table->count = header->count;
		table->entries = calloc(table->count, sizeof(*table->entries));
		/* A name takes at least two bytes. */
		table->names = calloc(size / 2, sizeof(*table->names));
		if (!table->entries || !table->names) {
			npuq_route_table_fini(table);
			return npuq_fail_nomem();
		}
		if (decode_entries(table, bytes + size))
			return 0;
	}
	npuq_route_table_fini(table);
	return npuq_fail(-EBADMSG, "it holds something other than routes of format %d",
			 FORMAT_VERSION);
}

int npuq_compare_queue_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool same_names(const char *const *a, const char *const *b, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		if (strcmp(a[i], b[i]))
			return false;
	return true;
}

bool npuq_route_same_sources(const struct npuq_route *a, const struct npuq_route *b)
{
	return a->source_count == b->source_count && a->gap_timeout_ns == b->gap_timeout_ns &&
	       a->id_stride == b->id_stride && same_names(a->sources, b->sources, a->source_count);
}

static bool same_route(const struct npuq_route *a, const struct npuq_route *b)
{
	return npuq_route_same_sources(a, b) && a->destination_count == b->destination_count &&
	       same_names(a->destinations, b->destinations, a->destination_count);
}

static int compare_entries(const void *a, const void *b)
{
	const struct npuq_route *first = &((const struct npuq_route_entry *)a)->route;
	const struct npuq_route *second = &((const struct npuq_route_entry *)b)->route;

	return strcmp(first->sources[0], second->sources[0]) ?:
		       strcmp(first->destinations[0], second->destinations[0]);
}

static void drop_repeats(struct npuq_route_table *table)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < table->count; i++) {
		struct npuq_route_entry *entry = &table->entries[i];

		if (!kept || !same_route(&table->entries[kept - 1].route, &entry->route))
			table->entries[kept++] = *entry;
		/* A route that was bound to last does, even if it is also a router's own. */
		else if (!entry->owner)
			table->entries[kept - 1].owner = 0;
	}
	table->count = kept;
}

/* A source, or merged set, with all its routes. */
struct node {
	const struct npuq_route_entry *entries;
	uint32_t count;
	enum {
		UNSEEN,
		ON_PATH,
		CLEARED
	} mark;
};

/* The name comes first, for npuq_compare_queue_names(). */
struct source {
	const char *name;
	struct node *node;
};

struct graph {
	struct node *nodes;
	uint32_t node_count;
	struct source *sources;
	size_t source_count;
	/* Room for all destinations' names. */
	const char **scratch;
};

static int build_graph(const struct npuq_route_table *table, struct graph *graph)
{
	struct node *node = NULL;

	for (uint32_t i = 0; i < table->count; i++) {
		const struct npuq_route *route = &table->entries[i].route;

		if (!node || !npuq_route_same_sources(&node->entries->route, route)) {
			node = &graph->nodes[graph->node_count++];
			node->entries = &table->entries[i];
			for (uint32_t j = 0; j < route->source_count; j++)
				graph->sources[graph->source_count++] =
					(struct source){ route->sources[j], node };
		}
		node->count++;
	}
	qsort(graph->sources, graph->source_count, sizeof(*graph->sources),
	      npuq_compare_queue_names);
	for (size_t i = 1; i < graph->source_count; i++)
		if (!strcmp(graph->sources[i - 1].name, graph->sources[i].name))
			return npuq_fail(
				-EEXIST,
				"queue '%s' would be taken in two ways: all its routes must merge the same queues alike, or none",
				graph->sources[i].name);
	return 0;
}

static int check_destinations(const struct node *node, const char **names)
{
	size_t count = 0;

	for (uint32_t i = 0; i < node->count; i++)
		for (uint32_t j = 0; j < node->entries[i].route.destination_count; j++)
			names[count++] = node->entries[i].route.destinations[j];
	qsort(names, count, sizeof(*names), npuq_compare_queue_names);
	for (size_t i = 1; i < count; i++)
		if (!strcmp(names[i - 1], names[i]))
			return npuq_fail(-EEXIST, "queue '%s' would have two routes to queue '%s'",
					 node->entries->route.sources[0], names[i]);
	return 0;
}

/* Goes at most NPUQ_MAX_ROUTES deep. */
static int check_cycles(const struct graph *graph, struct node *node)
{
	if (node->mark == CLEARED)
		return 0;
	node->mark = ON_PATH;
	for (uint32_t i = 0; i < node->count; i++) {
		const struct npuq_route *route = &node->entries[i].route;

		for (uint32_t j = 0; j < route->destination_count; j++) {
			const struct source *next = bsearch(&route->destinations[j], graph->sources,
							    graph->source_count, sizeof(*next),
							    npuq_compare_queue_names);

			if (next && next->node->mark == ON_PATH)
				return npuq_fail(
					-ELOOP,
					"that would make a cycle: messages of queue '%s' would come back to it from queue '%s'",
					next->name,
					next->node == node ? next->name : route->sources[0]);
			if (next && check_cycles(graph, next->node))
				return -ELOOP;
		}
	}
	node->mark = CLEARED;
	return 0;
}

int npuq_route_table_normalize(struct npuq_route_table *table)
{
	struct graph graph = {};
	size_t size;
	int ret;

	if (!table->count)
		return 0;
	qsort(table->entries, table->count, sizeof(*table->entries), compare_entries);
	drop_repeats(table);
	size = npuq_route_table_encode(table, NULL);
	if (table->count > NPUQ_MAX_ROUTES || size > NPUQ_MAX_TABLE_SIZE)
		return npuq_fail(-E2BIG,
				 "a group has at most %d routes, in %d KiB with their names",
				 NPUQ_MAX_ROUTES, NPUQ_MAX_TABLE_SIZE >> 10);
	graph.nodes = calloc(table->count, sizeof(*graph.nodes));
	graph.sources = calloc(size / 2, sizeof(*graph.sources));
	graph.scratch = calloc(size / 2, sizeof(*graph.scratch));
	if (graph.nodes && graph.sources && graph.scratch)
		ret = build_graph(table, &graph);
	else
		ret = npuq_fail_nomem();
	for (uint32_t i = 0; !ret && i < graph.node_count; i++) {
		ret = check_destinations(&graph.nodes[i], graph.scratch);
		if (!ret)
			ret = check_cycles(&graph, &graph.nodes[i]);
	}
	free(graph.nodes);
	free(graph.sources);
	free(graph.scratch);
	return ret;
}
