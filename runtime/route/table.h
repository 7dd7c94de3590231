/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A list of routes: its rules, and its form as bytes. */
#ifndef NPUQ_ROUTE_TABLE_H
#define NPUQ_ROUTE_TABLE_H

#include <npuq/route.h>

#define NPUQ_MAX_ROUTES 4096
#define NPUQ_MAX_ROUTE_QUEUES 1000
#define NPUQ_MAX_TABLE_SIZE (256 << 10)

/* One source or a merged set, sorted by name; to one destination or a hashed set. */
struct npuq_route_entry {
	struct npuq_route route;
	/* The member id of the router whose own route this is, or 0. */
	uint32_t owner;
};

/* Sorted by first source, so that the routes of a source are neighbours. */
struct npuq_route_table {
	struct npuq_route_entry *entries;
	uint32_t count;
	/* What the entries point into, if they were decoded. */
	const char **names;
	char *bytes;
};

void npuq_route_table_fini(struct npuq_route_table *table);

/* Takes @bytes, which came from malloc(), even if it fails. */
int npuq_route_table_decode(char *bytes, size_t size, struct npuq_route_table *table);
/* Returns the size, and with null @bytes does only that. */
size_t npuq_route_table_encode(const struct npuq_route_table *table, char *bytes);

/* Sorts the table, makes one of routes that are the same, and fails as binding does. */
int npuq_route_table_normalize(struct npuq_route_table *table);

/* Whether both take the same sources in the same way. */
bool npuq_route_same_sources(const struct npuq_route *a, const struct npuq_route *b);

/* For qsort() and bsearch() on an array of names. */
int npuq_compare_queue_names(const void *a, const void *b);

#endif
