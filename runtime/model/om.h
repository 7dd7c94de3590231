/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Compiled models (.om). */
#ifndef NPUQ_MODEL_OM_H
#define NPUQ_MODEL_OM_H

#include <npuq/graph.h>

#define OM_MAGIC "IMOD"

struct om_partition {
	size_t offset;
	size_t size;
};

/* A partition that is absent lies at offset 0. */
struct om_contents {
	struct om_partition graph;
	struct om_partition tasks;
};

/* Reads only the header and the partition table. */
int npuq_om_find_contents(struct npuq_bytes file, struct om_contents *out);

/* Reads those and the two partitions, and so never the weights. */
int npuq_om_generate(struct npuq_bytes file, struct npuq_dbg **out);

#endif
