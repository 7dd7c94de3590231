/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* mapping.csv: the names that a folder's files would have had, were they not too long. */
#ifndef NPUQ_DUMPFILE_MAPPING_H
#define NPUQ_DUMPFILE_MAPPING_H

#include <npuq/base.h>

#include "common/array.h"

#define NPUQ_MAPPING_NAME "mapping.csv"

/* Appends one line. Several threads or processes may do so at once. */
int npuq_mapping_add(const char *folder, const char *short_name, const char *long_name,
		     uint32_t flags);

struct npuq_mapping_line {
	const char *short_name, *long_name;
};

/* All zeros, but for @folder, is a mapping that is read when it is first needed. */
struct npuq_mapping {
	const char *folder;
	bool loaded;
	char *text;
	array_of(struct npuq_mapping_line) lines;
};

/*
 * Gives the name that the file @name stands for, which the caller frees; or null if @name is not a
 * hash. A hash that the mapping lacks is logged, and gives null too.
 */
int npuq_mapping_resolve(struct npuq_mapping *mapping, const char *name, char **out);
void npuq_mapping_free(struct npuq_mapping *mapping);

#endif
