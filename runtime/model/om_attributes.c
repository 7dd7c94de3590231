// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>

#include "common/error.h"
#include "common/text.h"
#include "model/om_attributes.h"

#define KEY_BASE 127

/* The lists are numbered as in the file. */
enum value_type {
	TYPE_TEXTS = 1,
	TYPE_INTS = 2,
	TYPE_FLAGS = 4,
	TYPE_ANY_LIST = 0x100,
	TYPE_TEXT,
	TYPE_NUMBER,
	TYPE_FLAG,
	TYPE_CONSTANT,
	TYPE_ROWS,
};

#define KNOWN(name, type)                        \
	{                                        \
		{ name, sizeof(name) - 1 }, type \
	}

static const struct {
	struct npuq_text name;
	enum value_type type;
} known[OM_ATTRIBUTES] = {
	[OM_DATA_TYPE] = KNOWN("__tensor_desc_data_type__", TYPE_NUMBER),
	[OM_FORMAT] = KNOWN("format_for_int", TYPE_NUMBER),
	[OM_ORIGIN_SHAPE] = KNOWN("origin_shape", TYPE_ANY_LIST),
	[OM_ORIGIN_FORMAT_NUMBER] = KNOWN("origin_format_for_int", TYPE_NUMBER),
	[OM_ORIGIN_FORMAT] = KNOWN("origin_format", TYPE_TEXT),
	[OM_ORIGIN_DATA_TYPE] = KNOWN("origin_data_type", TYPE_TEXT),
	[OM_SIZE] = KNOWN("size", TYPE_NUMBER),
	[OM_WEIGHT_SIZE] = KNOWN("weight_size", TYPE_NUMBER),
	[OM_COMPRESS_VERSION] = KNOWN("om_compress_version", TYPE_NUMBER),
	[OM_CODED_NAMES] = KNOWN("attr_name_enum", TYPE_TEXTS),
	[OM_CODED_IS_TEXT] = KNOWN("attrs_use_string_value", TYPE_FLAGS),
	[OM_CODED_TEXTS] = KNOWN("attr_value_enum", TYPE_TEXTS),
	[OM_MULTI_OP] = KNOWN("_datadump_is_multiop", TYPE_FLAG),
	[OM_PARENT_INPUT] = KNOWN("_parent_node_index", TYPE_NUMBER),
	[OM_L1_SUBGRAPH] = KNOWN("_L1_fusion_sub_graph_no", TYPE_TEXT),
	[OM_ORIGINAL_NAMES] = KNOWN("_datadump_original_op_names", TYPE_TEXTS),
	[OM_INPUT_MEMORY_TYPES] = KNOWN("_input_memory_type", TYPE_INTS),
	[OM_OUTPUT_MEMORY_TYPES] = KNOWN("_output_memory_type", TYPE_INTS),
	[OM_WORKSPACE_TYPES] = KNOWN("_aicpu_workspace_type", TYPE_INTS),
	[OM_CONSTANT] = KNOWN("value", TYPE_CONSTANT),
	[OM_NULL_OUTPUT] = KNOWN("_is_null_output", TYPE_FLAG),
	[OM_NO_TILING] = KNOWN("_tensor_no_tiling_mem_type", TYPE_FLAG),
	[OM_SIZE_CALC_TYPE] = KNOWN("_memory_size_calc_type", TYPE_NUMBER),
	[OM_INPUT_ORIGIN_SIZE] = KNOWN("input_origin_size", TYPE_NUMBER),
	[OM_ORIGIN_OUTPUT_INDEX] = KNOWN("_datadump_origin_output_index", TYPE_NUMBER),
	[OM_ORIGIN_NAME] = KNOWN("_datadump_origin_name", TYPE_TEXT),
	[OM_MAX_SHAPE] = KNOWN("_tensor_max_shape", TYPE_INTS),
	[OM_SHAPE_RANGE] = KNOWN("shape_range", TYPE_ROWS),
};

static enum om_attribute attribute_named(ProtobufCBinaryData name, enum om_attribute from)
{
	while (from < OM_ATTRIBUTES && !text_equal(known[from].name, om_text(name)))
		from++;
	return from;
}

static bool has_type(const Npuq__Om__Value *value, enum value_type type)
{
	switch (value->kind_case) {
	case NPUQ__OM__VALUE__KIND_LIST:
		return type == TYPE_ANY_LIST ||
		       (type < TYPE_ANY_LIST && value->list->kind == (int32_t)type);
	case NPUQ__OM__VALUE__KIND_TEXT:
		return type == TYPE_TEXT;
	case NPUQ__OM__VALUE__KIND_NUMBER:
		return type == TYPE_NUMBER;
	case NPUQ__OM__VALUE__KIND_FLAG:
		return type == TYPE_FLAG;
	case NPUQ__OM__VALUE__KIND_CONSTANT:
		return type == TYPE_CONSTANT;
	case NPUQ__OM__VALUE__KIND_ROWS:
		return type == TYPE_ROWS;
	default:
		return false;
	}
}

/* After its NUL, a coded key is digits, the lowest first, each stored plus one. */
static int decode_key(const struct om_dictionary *dictionary, ProtobufCBinaryData key, size_t *out)
{
	bool valid = key.len > 1;
	uint64_t number = 0;

	for (size_t i = key.len - 1; valid && i > 0; i--) {
		number = number * KEY_BASE + key.data[i] - 1;
		valid = key.data[i] && key.data[i] <= KEY_BASE && number < dictionary->name_count;
	}
	if (!valid)
		return npuq_fail(-EBADMSG, "an attribute's name is not among the dictionary's %zu",
				 dictionary->name_count);
	*out = number;
	return 0;
}

static int look_up_text(const struct om_dictionary *dictionary, int64_t number,
			ProtobufCBinaryData *out)
{
	if ((uint64_t)number >= dictionary->text_count)
		return npuq_fail(-EBADMSG,
				 "an attribute is string %" PRId64 " of a dictionary of %zu",
				 number, dictionary->text_count);
	*out = dictionary->texts[number];
	return 0;
}

/* Turns a number, or a list of them, into the text that it stands for. */
static int decode_value(const struct om_dictionary *dictionary, Npuq__Om__Value *value)
{
	Npuq__Om__List *list;
	int ret = 0;

	if (has_type(value, TYPE_NUMBER)) {
		value->kind_case = NPUQ__OM__VALUE__KIND_TEXT;
		return look_up_text(dictionary, value->number, &value->text);
	}
	if (!has_type(value, TYPE_INTS))
		return 0;
	list = value->list;
	list->kind = TYPE_TEXTS;
	list->n_texts = list->n_ints;
	list->texts = arena_new(dictionary->arena, ProtobufCBinaryData, list->n_ints);
	if (!list->texts)
		return -ENOMEM;
	for (size_t i = 0; !ret && i < list->n_ints; i++)
		ret = look_up_text(dictionary, list->ints[i], &list->texts[i]);
	return ret;
}

static int read_value(const struct om_dictionary *dictionary, Npuq__Om__Attribute *attribute,
		      struct om_values *values)
{
	enum om_attribute which;
	size_t name;
	int ret;

	if (dictionary->in_use && attribute->key.len && !attribute->key.data[0]) {
		ret = decode_key(dictionary, attribute->key, &name);
		if (!ret && attribute->value && dictionary->is_text[name])
			ret = decode_value(dictionary, attribute->value);
		if (ret)
			return ret;
		which = dictionary->attributes[name];
	} else {
		which = attribute_named(attribute->key, 0);
	}
	if (which < OM_ATTRIBUTES && attribute->value &&
	    has_type(attribute->value, known[which].type))
		values->of[which] = attribute->value;
	return 0;
}

int npuq_om_read_values(const struct om_dictionary *dictionary,
			Npuq__Om__Attribute *const *attributes, size_t count, struct om_values *out)
{
	int ret = 0;

	*out = (struct om_values){};
	for (size_t i = 0; !ret && i < count; i++)
		ret = read_value(dictionary, attributes[i], out);
	return ret;
}

static const Npuq__Om__List *list_or_empty(const Npuq__Om__Value *value)
{
	static const Npuq__Om__List empty = NPUQ__OM__LIST__INIT;

	return value ? value->list : &empty;
}

int npuq_om_read_dictionary(const Npuq__Om__Model *model, struct om_dictionary *dictionary)
{
	const Npuq__Om__List *names, *is_text, *texts;
	enum om_attribute *attributes;
	struct om_values values;
	int ret;

	ret = npuq_om_read_values(dictionary, model->attributes, model->n_attributes, &values);
	if (ret || !values.of[OM_COMPRESS_VERSION])
		return ret;
	names = list_or_empty(values.of[OM_CODED_NAMES]);
	is_text = list_or_empty(values.of[OM_CODED_IS_TEXT]);
	texts = list_or_empty(values.of[OM_CODED_TEXTS]);
	if (names->n_texts != is_text->n_flags)
		return npuq_fail(-EBADMSG, "the attribute dictionary has %zu names but %zu flags",
				 names->n_texts, is_text->n_flags);
	attributes = arena_new(dictionary->arena, enum om_attribute, names->n_texts);
	if (!attributes)
		return -ENOMEM;
	for (size_t i = 0; i < names->n_texts; i++)
		attributes[i] = attribute_named(names->texts[i], OM_FIRST_CODED);
	dictionary->in_use = true;
	dictionary->name_count = names->n_texts;
	dictionary->attributes = attributes;
	dictionary->is_text = is_text->flags;
	dictionary->texts = texts->texts;
	dictionary->text_count = texts->n_texts;
	return 0;
}
