/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The attributes of a compiled model, whose names and strings may be coded by a dictionary. */
#ifndef NPUQ_MODEL_OM_ATTRIBUTES_H
#define NPUQ_MODEL_OM_ATTRIBUTES_H

#include <npuq/model.h>

#include "common/arena.h"
#include "model/om.pb-c.h"

enum om_attribute {
	/* Read from plain keys only: coded copies of these exist, and can be stale. */
	OM_DATA_TYPE,
	OM_FORMAT,
	OM_ORIGIN_SHAPE,
	OM_ORIGIN_FORMAT_NUMBER,
	OM_ORIGIN_FORMAT,
	OM_ORIGIN_DATA_TYPE,
	OM_SIZE,
	OM_WEIGHT_SIZE,
	OM_COMPRESS_VERSION,
	OM_CODED_NAMES,
	OM_CODED_IS_TEXT,
	OM_CODED_TEXTS,

	OM_FIRST_CODED,
	OM_MULTI_OP = OM_FIRST_CODED,
	OM_PARENT_INPUT,
	OM_L1_SUBGRAPH,
	OM_ORIGINAL_NAMES,
	OM_INPUT_MEMORY_TYPES,
	OM_OUTPUT_MEMORY_TYPES,
	OM_WORKSPACE_TYPES,
	OM_CONSTANT,
	OM_NULL_OUTPUT,
	OM_NO_TILING,
	OM_SIZE_CALC_TYPE,
	OM_INPUT_ORIGIN_SIZE,
	OM_ORIGIN_OUTPUT_INDEX,
	OM_ORIGIN_NAME,
	OM_MAX_SHAPE,
	OM_SHAPE_RANGE,

	OM_ATTRIBUTES,
};

/* All zeros, but for the arena, codes nothing. */
struct om_dictionary {
	struct npuq_arena *arena;
	bool in_use;
	size_t name_count;
	/* For each name: which attribute it is, or OM_ATTRIBUTES; and whether its value is coded. */
	const enum om_attribute *attributes;
	const protobuf_c_boolean *is_text;
	const ProtobufCBinaryData *texts;
	size_t text_count;
};

/* Decoded values. One that is absent, or not of its attribute's type, is null. */
struct om_values {
	const Npuq__Om__Value *of[OM_ATTRIBUTES];
};

int npuq_om_read_dictionary(const Npuq__Om__Model *model, struct om_dictionary *dictionary);
int npuq_om_read_values(const struct om_dictionary *dictionary,
			Npuq__Om__Attribute *const *attributes, size_t count,
			struct om_values *out);

static inline struct npuq_text om_text(ProtobufCBinaryData bytes)
{
	return (struct npuq_text){ (const char *)bytes.data, bytes.len };
}

#endif
