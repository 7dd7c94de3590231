// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Reading the JSON form. An unknown key is refused, since a misspelt one would lose its value. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include <jansson.h>

#include "common/error.h"
#include "common/text.h"
#include "model/dbg.h"
#include "model/json_form.h"
#include "model/resolve.h"

#define LAST_NAMED_NUMBER 31

static int read_object(struct form_object object, json_t *json);

static bool spells(const char *typed, const char *word)
{
	return text_is_word(text_trimmed(text_of(typed)), word);
}

/* A string that is fit to compare with words, or null. */
static const char *word_of(const json_t *json)
{
	const char *word = json_string_value(json);

	return word && strlen(word) == json_string_length(json) ? word : NULL;
}

static int not_a(const json_t *json, const char *wanted)
{
	char *shown = json_dumps(json, JSON_ENCODE_ANY);

	npuq_set_error(-EINVAL, "%.60s is not %s", shown ?: "this", wanted);
	free(shown);
	return -EINVAL;
}

/* Quotes let a number be hexadecimal, or larger than JSON readers can hold. */
static bool parse_quoted(const json_t *json, bool *negative, uint64_t *magnitude)
{
	struct npuq_text text = text_trimmed(
		(struct npuq_text){ json_string_value(json), json_string_length(json) });
	const char *digits = text.data + (text.data[0] == '-');
	char *end;

	*negative = digits != text.data;
	errno = 0;
	*magnitude = strtoull(digits, &end, strncasecmp(digits, "0x", 2) ? 10 : 16);
	return isdigit((unsigned char)*digits) && !errno && end == text.data + text.length;
}

static bool parse_whole(const json_t *json, bool *negative, uint64_t *magnitude)
{
	double real = json_real_value(json);
	int64_t number = json_integer_value(json);

	if (json_is_string(json))
		return parse_quoted(json, negative, magnitude);
	if (json_is_real(json) && fabs(real) < 0x1p53 && real == trunc(real))
		number = (int64_t)real;
	else if (!json_is_integer(json))
		return false;
	*negative = number < 0;
	*magnitude = *negative ? -(uint64_t)number : (uint64_t)number;
	return true;
}

/* Stores the low @size bytes of a number from @min, which is not above 0, to @max. */
static int read_number(const json_t *json, int64_t min, uint64_t max, void *out, size_t size)
{
	uint64_t magnitude, number;
	char wanted[80];
	bool negative;

	if (parse_whole(json, &negative, &magnitude) &&
	    magnitude <= (negative ? -(uint64_t)min : max)) {
		number = negative ? -magnitude : magnitude;
		memcpy(out, &number, size);
		return 0;
	}
	snprintf(wanted, sizeof(wanted), "a whole number from %" PRId64 " to %" PRIu64, min, max);
	return not_a(json, wanted);
}

static int read_bool(const json_t *json, bool *out)
{
	const char *word = word_of(json);

	*out = json_is_true(json) || spells(word, "true");
	if (*out || json_is_false(json) || spells(word, "false"))
		return 0;
	return read_number(json, 0, 1, out, sizeof(*out)) ? not_a(json, "true or false") : 0;
}

/* Bytes that are not UTF-8 come as a list of numbers. */
static int read_text(struct npuq_arena *arena, const json_t *json, struct npuq_text *out)
{
	size_t length = json_array_size(json);
	char *bytes;
	int ret = 0;

	if (json_is_string(json)) {
		*out = (struct npuq_text){ json_string_value(json), json_string_length(json) };
		return 0;
	}
	if (!json_is_array(json))
		return not_a(json, "a string");
	bytes = arena_new(arena, char, length);
	if (!bytes)
		return -ENOMEM;
	for (size_t i = 0; !ret && i < length; i++)
		ret = read_number(json_array_get(json, i), 0, UINT8_MAX, &bytes[i], 1);
	*out = (struct npuq_text){ bytes, length };
	return ret ? not_a(json, "a string") : 0;
}

static int read_ints(struct npuq_arena *arena, const json_t *json, struct npuq_ints *out)
{
	size_t count = json_array_size(json);
	int64_t *items;
	int ret = 0;

	if (!json_is_array(json))
		return not_a(json, "a list of numbers");
	items = arena_new(arena, int64_t, count);
	if (!items)
		return -ENOMEM;
	for (size_t i = 0; !ret && i < count; i++)
		ret = read_number(json_array_get(json, i), INT64_MIN, INT64_MAX, &items[i],
				  sizeof(*items));
	*out = (struct npuq_ints){ items, count };
	return ret;
}

static int read_shape(struct npuq_arena *arena, const json_t *json, struct npuq_shape *out)
{
	struct npuq_ints dims = {};
	int ret = read_ints(arena, json, &dims);

	*out = (struct npuq_shape){ dims.items, dims.count };
	return ret;
}

static int read_named(const struct form_names *names, const json_t *json, uint32_t *out)
{
	const char *typed = word_of(json);
	char wanted[128] = "a number or one of";
	uint64_t magnitude;
	bool negative;

	if (!typed || parse_quoted(json, &negative, &magnitude))
		return read_number(json, 0, UINT32_MAX, out, sizeof(*out));
	if (names->parse)
		return names->parse(typed, out);
	for (*out = 0; *out <= LAST_NAMED_NUMBER; ++*out)
		if (names->name_of(*out) && spells(typed, names->name_of(*out)))
			return 0;
	for (uint32_t i = 0; i <= LAST_NAMED_NUMBER; i++)
		if (names->name_of(i))
			snprintf(wanted + strlen(wanted), sizeof(wanted) - strlen(wanted), " %s",
				 names->name_of(i));
	return not_a(json, wanted);
}

static int read_source(struct npuq_arena *arena, const json_t *json,
		       struct npuq_graph_source *source)
{
	int ret = read_text(arena, json, &source->node);

	if (!ret)
		npuq_split_source(source->node, source);
	return ret;
}

static int read_value(struct npuq_arena *arena, const struct form_field *field, json_t *json,
		      size_t position, void *out)
{
	switch (field->type) {
	case FORM_TEXT:
		return read_text(arena, json, out);
	case FORM_BOOL:
		return read_bool(json, out);
	case FORM_U32:
		return read_number(json, 0, UINT32_MAX, out, sizeof(uint32_t));
	case FORM_I32:
		return read_number(json, INT32_MIN, INT32_MAX, out, sizeof(int32_t));
	case FORM_U64:
		return read_number(json, 0, UINT64_MAX, out, sizeof(uint64_t));
	case FORM_INTS:
		return read_ints(arena, json, out);
	case FORM_SHAPE:
		return read_shape(arena, json, out);
	case FORM_NAMED:
		return read_named(field->names, json, out);
	case FORM_SOURCE:
		return read_source(arena, json, out);
	default:
		return read_object((struct form_object){ field->form, out, 0, position, arena },
				   json);
	}
}

static int read_list(const struct form_object *object, const struct form_field *field, json_t *json)
{
	size_t count = json_is_array(json) ? json_array_size(json) : 1;
	size_t size = npuq_form_item_size(field);
	char *items = npuq_arena_alloc(object->arena, count, size);

	if (!items)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		json_t *item = json_is_array(json) ? json_array_get(json, i) : json;
		int ret = read_value(object->arena, field, item, i, items + i * size);

		if (ret)
			return npuq_fail(ret, "%s[%zu]: %s", field->key, i, npuq_last_error());
	}
	memcpy((char *)object->data + field->offset, &items, sizeof(items));
	memcpy((char *)object->data + field->count_offset, &count, sizeof(count));
	return 0;
}

static int unknown_key(const struct form *form, const char *key)
{
	npuq_set_error(-EINVAL, "unknown key '%.60s'; the keys here are", key);
	for (size_t i = 0; i < form->field_count; i++)
		npuq_set_error(-EINVAL, "%s %s", npuq_last_error(), form->fields[i].key);
	return -EINVAL;
}

static int read_member(struct form_object *object, const char *key, json_t *json)
{
	const struct form *form = object->form;
	const struct form_field *field;
	size_t number = 0;
	int ret;

	while (number < form->field_count && !spells(key, form->fields[number].key))
		number++;
	if (number == form->field_count)
		return unknown_key(form, key);
	field = &form->fields[number];
	if (json_is_null(json))
		return 0;
	if (object->given >> number & 1)
		return npuq_fail(-EINVAL, "'%s' is given twice", field->key);
	object->given |= 1U << number;
	if (field->count_offset)
		return read_list(object, field, json);
	ret = read_value(object->arena, field, json, 0, (char *)object->data + field->offset);
	return ret ? npuq_fail_in(ret, field->key) : 0;
}

static int read_object(struct form_object object, json_t *json)
{
	const struct form *form = object.form;
	const char *key;
	json_t *value;

	if (!json_is_object(json))
		return not_a(json, "an object");
	json_object_foreach(json, key, value) {
		int ret = read_member(&object, key, value);

		if (ret)
			return ret;
	}
	for (size_t i = 0; i < form->field_count; i++)
		if (form->fields[i].required && !(object.given >> i & 1))
			return npuq_fail(-EINVAL, "'%s' is missing", form->fields[i].key);
	return form->complete ? form->complete(&object) : 0;
}

static int build(const struct form_document *document, struct npuq_dbg **out)
{
	struct npuq_dbg_builder *builder;
	int ret;

	if (!document->ops)
		return npuq_dbg_generate(&document->model, out);
	ret = npuq_dbg_builder_start(document->model.name, &builder);
	if (ret)
		return ret;
	for (size_t i = 0; !ret && i < document->op_count; i++)
		ret = npuq_dbg_builder_add(builder, &document->ops[i]);
	return npuq_dbg_builder_finish(builder, out);
}

bool npuq_dbg_starts_like_json(struct npuq_bytes file)
{
	struct npuq_text text = text_trimmed(text_of_file(file));

	return text.length && text.data[0] == '{';
}

int npuq_dbg_read_json(struct npuq_bytes file, struct npuq_dbg **out)
{
	struct npuq_text text = text_of_file(file);
	struct form_document document = {};
	struct npuq_arena arena = {};
	json_error_t error;
	json_t *json;
	int ret;

	json = json_loadb(text.data, text.length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
	if (!json)
		return npuq_fail(-EBADMSG, "line %d, column %d: not valid JSON: %s", error.line,
				 error.column, error.text);
	ret = read_object((struct form_object){ &npuq_document_form, &document, .arena = &arena },
			  json);
	if (!ret)
		ret = build(&document, out);
	npuq_arena_free(&arena);
	json_decref(json);
	return ret;
}
