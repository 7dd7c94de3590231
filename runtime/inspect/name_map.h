/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What a reference calls the operators of a run. Names are in the form that they take in files'. */
#ifndef NPUQ_INSPECT_NAME_MAP_H
#define NPUQ_INSPECT_NAME_MAP_H

#include <npuq/compare.h>

#include "common/table.h"

struct npuq_name_rule {
	const char *tested, *reference;
	bool used;
};

/* All zeros changes no name. */
struct npuq_name_map {
	/* As in the options. */
	struct npuq_name_rule *rules;
	size_t count;
	/* The rules without a '*', by their tested name; and the others, in order. */
	struct npuq_table exact;
	array_of(struct npuq_name_rule *) patterns;
	/* The names that have been given. */
	struct npuq_table given;
	struct npuq_arena arena;
};

/* Fails with -EINVAL for a pair that makes no sense. The caller frees @map either way. */
int npuq_name_map_init(struct npuq_name_map *map, const struct npuq_compare_opts *opts);
void npuq_name_map_free(struct npuq_name_map *map);

/* Points *@name at the reference's name for it, if there is a rule. That lasts as long as @map. */
int npuq_name_map_apply(struct npuq_name_map *map, const char **name);

/* If *@name has been given to another operator, points it at one that no reference has. */
int npuq_name_map_give_way(struct npuq_name_map *map, const char **name);

#endif
