// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Printing the JSON form, an operator a line, so that memory does not grow with the model. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <jansson.h>

#include "common/error.h"
#include "model/dbg.h"
#include "model/json_form.h"

/* Readers that hold numbers as doubles would round anything larger. */
#define LARGEST_EXACT ((int64_t)1 << 53)

static json_t *object_json(const struct form *form, const char *data);

/* Null stands for a lack of memory, and spreads. */
static json_t *append(json_t *array, json_t *item)
{
	if (!json_array_append_new(array, item))
		return array;
	json_decref(array);
	return NULL;
}

static json_t *text_json(struct npuq_text text)
{
	json_t *json = json_stringn(text.length ? text.data : "", text.length);

	if (json)
		return json;
	json = json_array();
	for (size_t i = 0; i < text.length; i++)
		json = append(json, json_integer((uint8_t)text.data[i]));
	return json;
}

static json_t *u64_json(uint64_t number)
{
	return number > LARGEST_EXACT ? json_sprintf("%#" PRIx64, number) : json_integer(number);
}

static json_t *shape_json(const struct npuq_shape *shape)
{
	json_t *json = json_array();

	for (size_t i = 0; i < shape->rank; i++) {
		int64_t number = shape->dims[i];
		bool exact = number >= -LARGEST_EXACT && number <= LARGEST_EXACT;

		json = append(json,
			      exact ? json_integer(number) : json_sprintf("%" PRId64, number));
	}
	return json;
}

static json_t *named_json(const struct form_names *names, uint32_t number)
{
	const char *name = names->name_of(number);

	return name ? json_string(name) : json_integer(number);
}

/* Only operators are printed, so the types that only graphs have do not come here. */
static json_t *value_json(const struct form_field *field, const void *value)
{
	switch (field->type) {
	case FORM_TEXT:
		return text_json(*(const struct npuq_text *)value);
	case FORM_BOOL:
		return json_boolean(*(const bool *)value);
	case FORM_U32:
		return json_integer(*(const uint32_t *)value);
	case FORM_I32:
		return json_integer(*(const int32_t *)value);
	case FORM_U64:
		return u64_json(*(const uint64_t *)value);
	case FORM_SHAPE:
		return shape_json(value);
	case FORM_NAMED:
		return named_json(field->names, *(const uint32_t *)value);
	default:
		return object_json(field->form, value);
	}
}

static json_t *member_json(const struct form_field *field, const char *data)
{
	const char *items;
	size_t count;
	json_t *json;

	if (!field->count_offset)
		return value_json(field, data + field->offset);
	memcpy(&items, data + field->offset, sizeof(items));
	memcpy(&count, data + field->count_offset, sizeof(count));
	if (field->mostly_single && count == 1)
		return value_json(field, items);
	json = json_array();
	for (size_t i = 0; i < count; i++)
		json = append(json, value_json(field, items + i * npuq_form_item_size(field)));
	return json;
}

static json_t *object_json(const struct form *form, const char *data)
{
	json_t *json = json_object();

	for (size_t i = 0; i < form->field_count; i++) {
		const struct form_field *field = &form->fields[i];

		if (json_object_set_new_nocheck(json, field->key, member_json(field, data))) {
			json_decref(json);
			return NULL;
		}
	}
	return json;
}

/* Releases @json. */
static int print(const char *before, json_t *json, FILE *to)
{
	char *text = json_dumps(json, JSON_ENCODE_ANY);
	int ret = text ? 0 : npuq_fail_nomem();

	if (text && fprintf(to, "%s%s", before, text) < 0)
		ret = npuq_fail_errno("cannot write JSON: %m");
	free(text);
	json_decref(json);
	return ret;
}

static void warn_if_lossy(const struct npuq_dbg *dbg, struct npuq_dbg_builder *builder)
{
	struct npuq_bytes file = npuq_dbg_bytes(dbg);
	struct npuq_dbg *again = NULL;

	if (npuq_dbg_builder_finish(builder, &again) || npuq_dbg_bytes(again).size != file.size ||
	    memcmp(npuq_dbg_bytes(again).data, file.data, file.size) != 0)
		npuq_log(
			NPUQ_LOG_WARNING,
			"this JSON will not build the same bytes: the file has records or padding that npuq does not write");
	npuq_dbg_close(again);
}

int npuq_dbg_print_json(const struct npuq_dbg *dbg, const uint32_t *ops, size_t count, FILE *to)
{
	struct npuq_dbg_builder *check = NULL;
	int ret = 0;

	if (!ops) {
		count = npuq_dbg_op_count(dbg);
		ret = npuq_dbg_builder_start(npuq_dbg_model_name(dbg), &check);
	}
	if (!ret)
		ret = print("{\n  \"name\": ", text_json(npuq_dbg_model_name(dbg)), to);
	if (!ret)
		fputs(",\n  \"operators\": [", to);
	for (size_t i = 0; !ret && i < count; i++) {
		struct npuq_dbg_op *op;

		ret = npuq_dbg_op_read(dbg, ops ? ops[i] : i, &op);
		if (ret)
			break;
		if (check)
			npuq_dbg_builder_add(check, op);
		ret = print(i ? ",\n    " : "\n    ", object_json(&npuq_op_form, (char *)op), to);
		npuq_dbg_op_free(op);
	}
	if (!ret && (fputs("\n  ]\n}\n", to) < 0 || fflush(to) || ferror(to)))
		ret = npuq_fail_errno("cannot write JSON: %m");
	if (!ret && check)
		warn_if_lossy(dbg, check);
	else
		npuq_dbg_builder_discard(check);
	return ret;
}
