/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* mapping.csv: the names that a folder's files would have had, were they not too long. */
#ifndef NPUQ_DUMP_MAPPING_H
#define NPUQ_DUMP_MAPPING_H

#include <npuq/file.h>

#define NPUQ_MAPPING_NAME "mapping.csv"

/* Appends one line. Several threads or processes may do so at once. */
int npuq_mapping_add(const char *folder, const char *short_name, const char *long_name,
		     enum npuq_file_flags flags);

#endif
