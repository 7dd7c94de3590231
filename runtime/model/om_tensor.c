// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "common/error.h"
#include "common/text.h"
#include "model/om_tensor.h"
#include "model/resolve.h"
#include "tensor/types.h"

#define LAST_STORED_DTYPE 41
#define SIZE_CALC_ALWAYS_EMPTY 1

static enum npuq_dtype dtype_of(const Npuq__Om__Tensor *tensor, const Npuq__Om__Value *attribute)
{
	if (!attribute)
		return tensor->dtype <= LAST_STORED_DTYPE ? npuq_dtype_from_dump(tensor->dtype) :
							    NPUQ_DT_UNDEFINED;
	switch (attribute->number) {
	case 13:
		return NPUQ_DT_DUAL;
	case NPUQ_DT_DUAL_SUB_INT8 ... NPUQ_DT_QUINT16:
	case NPUQ_DT_COMPLEX32:
		return attribute->number;
	default:
		return NPUQ_DT_UNDEFINED;
	}
}

static enum npuq_dtype dtype_named(struct npuq_text text)
{
	if (!text_skip(&text, "DT_") || !text.length)
		return NPUQ_DT_UNDEFINED;
	if (text_is(text, "FLOAT32"))
		return NPUQ_DT_FLOAT;
	for (enum npuq_dtype dtype = 0; dtype <= NPUQ_DT_HIFLOAT4_SCALE; dtype++) {
		const char *name = dtype == NPUQ_DT_BF16 ? "BFLOAT16" : npuq_dtype_name(dtype);

		if (text_equal(text, text_of(name)))
			return dtype;
	}
	return NPUQ_DT_UNDEFINED;
}

/* How a model spells @format, or null if CANN's loader would not know it. */
static const char *layout_name(enum npuq_format format)
{
	const char *name = npuq_format_name(format);

	switch ((unsigned int)format) {
	case 15:
		return name + strlen("FRACTAL_");
	case 20 ... 24:
		return name + strlen("HASHTABLE_");
	case 28:
		return NULL;
	case NPUQ_FORMAT_RESERVED:
		return "FORMAT_RESERVED";
	default:
		return name;
	}
}

/* A layout is a name and perhaps ":groups", which has the form of a source. */
static enum npuq_format format_named(struct npuq_text text)
{
	struct npuq_graph_source layout = { text };

	npuq_split_source(text, &layout);
	for (enum npuq_format format = 0; layout.node.length && format <= UINT8_MAX; format++)
		if (text_equal(layout.node, text_of(layout_name(format))))
			return format | (uint16_t)layout.port << 8;
	return NPUQ_FORMAT_RESERVED;
}

static struct npuq_shape as_shape(struct npuq_ints dims)
{
	return (struct npuq_shape){ dims.items, dims.count };
}

static struct npuq_original original_of(const struct om_values *values)
{
	struct npuq_original original = {
		.name = om_text_of(values->of[OM_ORIGIN_NAME]),
		.output_index = om_number_or(values->of[OM_ORIGIN_OUTPUT_INDEX], -1),
		.dtype = dtype_named(om_text_of(values->of[OM_ORIGIN_DATA_TYPE])),
		.format = NPUQ_FORMAT_ND,
		.shape = as_shape(om_ints_of(values->of[OM_ORIGIN_SHAPE])),
	};

	if (values->of[OM_ORIGIN_FORMAT_NUMBER])
		original.format = values->of[OM_ORIGIN_FORMAT_NUMBER]->number;
	else if (values->of[OM_ORIGIN_FORMAT])
		original.format = format_named(om_text_of(values->of[OM_ORIGIN_FORMAT]));
	return original;
}

/* Each row is a low and a high end. Any other row bounds nothing. */
static int read_bounds(struct npuq_arena *arena, const Npuq__Om__Rows *range,
		       struct npuq_shape *out)
{
	int64_t *bounds = arena_new(arena, int64_t, range->n_rows);

	if (!bounds)
		return -ENOMEM;
	for (size_t i = 0; i < range->n_rows; i++)
		bounds[i] = range->rows[i]->n_items == 2 ? range->rows[i]->items[1] : -1;
	*out = (struct npuq_shape){ bounds, range->n_rows };
	return 0;
}

int npuq_om_read_port(const struct om_dictionary *dictionary, const Npuq__Om__Tensor *tensor,
		      struct npuq_graph_port *port)
{
	struct om_values values;
	const Npuq__Om__Value *const *of = values.of;
	int ret;

	ret = npuq_om_read_values(dictionary, tensor->attributes, tensor->n_attributes, &values);
	if (ret)
		return ret;
	*port = (struct npuq_graph_port){
		.dtype = dtype_of(tensor, of[OM_DATA_TYPE]),
		.format = of[OM_FORMAT] ? of[OM_FORMAT]->number :
					  format_named(om_text(tensor->layout)),
		.planned_size = om_number_or(of[OM_SIZE], tensor->size),
		.has_original = true,
		.original = original_of(&values),
		.no_tiling = om_flag_of(of[OM_NO_TILING]),
		.max_shape = as_shape(om_ints_of(of[OM_MAX_SHAPE])),
		.has_size = of[OM_INPUT_ORIGIN_SIZE],
		.size = om_number_or(of[OM_INPUT_ORIGIN_SIZE], 0),
		.no_storage = om_flag_of(of[OM_NULL_OUTPUT]) ||
			      om_number_or(of[OM_SIZE_CALC_TYPE], 0) == SIZE_CALC_ALWAYS_EMPTY,
	};
	if (tensor->shape)
		port->shape = as_shape(om_ints(tensor->shape->items, tensor->shape->n_items));
	if (!of[OM_SHAPE_RANGE])
		return 0;
	return read_bounds(dictionary->arena, of[OM_SHAPE_RANGE]->rows, &port->upper_bounds);
}
