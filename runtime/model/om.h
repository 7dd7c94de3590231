/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Compiled models (.om). */
#ifndef NPUQ_MODEL_OM_H
#define NPUQ_MODEL_OM_H

#include <npuq/graph.h>

#include "common/array.h"

#define OM_MAGIC "IMOD"
#define OM_KIRIN "a Kirin (HiAI) model, for the NPU of a phone and not for CANN"

struct om_partition {
	size_t offset;
	size_t size;
};

/* A partition that is absent lies at offset 0. */
struct om_part {
	struct om_partition graph;
	struct om_partition tasks;
};

struct om_contents {
	/* The root comes first. Only a dynamic-shape model has more: its compiled sub-graphs. */
	array_of(struct om_part) parts;
	bool dynamic;
	/* Kirin's models have the same header as CANN's first. */
	bool may_be_kirin;
};

/* Reads only the header and the partition tables. The caller frees the parts either way. */
int npuq_om_find_contents(struct npuq_bytes file, struct om_contents *out);

/* Reads those and each part's two partitions, and so never the weights. */
int npuq_om_generate(struct npuq_bytes file, struct npuq_dbg **out);

#endif
