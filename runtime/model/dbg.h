/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_MODEL_DBG_H
#define NPUQ_MODEL_DBG_H

#include <npuq/graph.h>

#include "common/array.h"
#include "model/layout.h"

/* Each opens bytes and takes them over, whether or not it succeeds. */
int npuq_dbg_adopt_buffer(npuq_byte_array buffer, struct npuq_dbg **out);
int npuq_dbg_adopt_mapping(struct npuq_bytes mapping, struct npuq_dbg **out);

/*
 * npuq_dbg_generate() for a dynamic-shape model: its root, and then its compiled sub-graphs. Tasks
 * take the order of their operators in the root, and a tensor of unknown shape has size 0.
 */
int npuq_dbg_generate_dynamic(const struct npuq_graph_model *parts, size_t count,
			      struct npuq_dbg **out);
void npuq_dbg_mark_dynamic(struct npuq_dbg *dbg);

/* The ids in the file of the operator at @index, which must exist. */
struct dbg_ids npuq_dbg_op_ids(const struct npuq_dbg *dbg, uint32_t index);

/* As npuq_dbg_builder_create(), for a name that may hold any byte. */
int npuq_dbg_builder_start(struct npuq_text model_name, struct npuq_dbg_builder **out);

/* Makes npuq_dbg_builder_finish() fail with @error, if nonzero, and its sentence. Returns it. */
int npuq_dbg_builder_note(struct npuq_dbg_builder *builder, int error);

uint32_t npuq_dbg_builder_count(const struct npuq_dbg_builder *builder);

#endif
