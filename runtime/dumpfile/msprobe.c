// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * "data" has a member for each call, in the order in which the calls ended. Each holds its arguments
 * and results as the program nested them. A tensor among those is an object with a dtype and a shape.
 */
#include <jansson.h>
#include <math.h>

#include "common/text.h"
#include "dumpfile/msprobe.h"
#include "dumpfile/reader.h"

#define UNCOUNTED (NPUQ_STATS_NAN | NPUQ_STATS_NEGATIVE_INF | NPUQ_STATS_POSITIVE_INF)
#define EXTREMES (NPUQ_STATS_MAX | NPUQ_STATS_MIN)

/* Python writes these bare. JSON has no such words, so Jansson is given them as strings. */
static const struct {
	const char *bare, *quoted;
	double value;
} nonfinite[] = {
	{ "NaN", "\"nan\"", NAN },
	{ "Infinity", "\"inf\"", INFINITY },
	{ "-Infinity", "\"-inf\"", -INFINITY },
};

struct feed {
	struct npuq_text rest;
	/* What is left of a quoted word. */
	const char *pending;
	bool in_string, escaped;
};

static char next_byte(struct feed *feed)
{
	char byte;

	for (size_t i = 0; !feed->in_string && !*feed->pending && i < ARRAY_SIZE(nonfinite); i++)
		if (*feed->rest.data == *nonfinite[i].bare &&
		    text_skip(&feed->rest, nonfinite[i].bare))
			feed->pending = nonfinite[i].quoted;
	if (*feed->pending)
		return *feed->pending++;
	byte = *feed->rest.data++;
	feed->rest.length--;
	feed->in_string ^= byte == '"' && !feed->escaped;
	feed->escaped = byte == '\\' && !feed->escaped;
	return byte;
}

static size_t fill_buffer(void *buffer, size_t room, void *context)
{
	struct feed *feed = context;
	size_t length = 0;

	while (length < room && (feed->rest.length || *feed->pending))
		((char *)buffer)[length++] = next_byte(feed);
	return length;
}

struct call {
	struct npuq_arena *arena;
	npuq_stats_rows *rows;
	const char *name, *type;
	/* Of a module's forward call: its path in the model. */
	const char *module;
	uint32_t counts[NPUQ_OUTPUT + 1];
};

/* Returns 1 if @tensor has the figure, and 0 if not. */
static int read_figure(const json_t *tensor, const char *key, double *out)
{
	const json_t *value = json_object_get(tensor, key);
	const char *word = json_string_value(value);

	if (!value || json_is_null(value))
		return 0;
	if (json_is_number(value) || json_is_boolean(value)) {
		*out = json_is_true(value) ? 1 : json_number_value(value);
		return 1;
	}
	for (size_t i = 0; word && i < ARRAY_SIZE(nonfinite); i++) {
		struct npuq_text quoted = text_of(nonfinite[i].quoted);

		if (!strcasecmp(word, nonfinite[i].bare) ||
		    text_is_word((struct npuq_text){ quoted.data + 1, quoted.length - 2 }, word)) {
			*out = nonfinite[i].value;
			return 1;
		}
	}
	return npuq_damaged("its %s is not a number", key);
}

static int read_figures(const json_t *tensor, struct npuq_recorded_stats *to)
{
	double max = 0, min = 0, mean = 0, norm = 0;
	const struct {
		const char *key;
		enum npuq_stats_columns column;
		double *value;
	} figures[] = {
		{ "Max", NPUQ_STATS_MAX, &max },
		{ "Min", NPUQ_STATS_MIN, &min },
		{ "Mean", NPUQ_STATS_AVG, &mean },
		{ "Norm", NPUQ_STATS_L2NORM, &norm },
	};

	for (size_t i = 0; i < ARRAY_SIZE(figures); i++) {
		int found = read_figure(tensor, figures[i].key, figures[i].value);

		if (found < 0)
			return found;
		to->columns |= found ? figures[i].column : 0;
	}
	/* NaN carries into the extremes, so finite ones show that every value is. */
	if ((to->columns & EXTREMES) == EXTREMES && isfinite(max) && isfinite(min) &&
	    !isnan(mean) && !isnan(norm)) {
		to->columns |= UNCOUNTED;
		/* The sums are in the tensor's own type, and may have overflowed. */
		to->columns &= ~((isinf(mean) ? NPUQ_STATS_AVG : 0) |
				 (isinf(norm) ? NPUQ_STATS_L2NORM : 0));
		mean = isinf(mean) ? 0 : mean;
		norm = isinf(norm) ? 0 : norm;
	}
	to->stats = (struct npuq_stats){ .min = min, .max = max, .mean = mean, .l2norm = norm };
	return 0;
}

static int read_shape(struct npuq_arena *arena, const json_t *list, struct npuq_shape *shape)
{
	int64_t *dims = arena_new(arena, int64_t, json_array_size(list));
	const json_t *item;
	size_t i;

	if (!dims)
		return npuq_fail_nomem();
	if (!json_is_array(list))
		return npuq_damaged("its shape is not a list of sizes");
	json_array_foreach(list, i, item) {
		double size = json_is_number(item) ? json_number_value(item) : -1;

		if (size < 0 || size >= 0x1p63 || size != trunc(size))
			return npuq_damaged("its shape is not a list of sizes");
		dims[i] = (int64_t)size;
	}
	*shape = (struct npuq_shape){ dims, json_array_size(list) };
	return 0;
}

/* Such as "torch.bfloat16", or MindSpore's "BFloat16". */
static enum npuq_dtype dtype_named(const char *name)
{
	const char *dot = strrchr(name, '.');
	enum npuq_dtype dtype;

	return npuq_dtype_parse(dot ? dot + 1 : name, &dtype) ? NPUQ_DT_UNDEFINED : dtype;
}

static int add_tensor(struct call *call, enum npuq_role role, const json_t *from)
{
	struct npuq_stats_row row;
	struct npuq_tensor *tensor = &row.tensor.tensor;
	int ret;

	npuq_stats_row_init(&row, role, call->counts[role]++);
	row.op_name = call->name;
	row.op_type = call->type;
	if (role == NPUQ_OUTPUT && call->module) {
		row.tensor.original_name = call->module;
		row.tensor.original_index = row.tensor.index;
	}
	tensor->dtype = dtype_named(json_string_value(json_object_get(from, "dtype")));
	ret = read_shape(call->arena, json_object_get(from, "shape"), &tensor->shape);
	if (!ret)
		ret = read_figures(from, &row.recorded);
	if (ret)
		return npuq_fail_in_tensor(ret, &row.tensor);
	if (npuq_tensor_size(tensor->dtype, tensor->shape.dims, tensor->shape.rank, &tensor->size))
		tensor->size = 0;
	npuq_stats_row_finish(&row);
	return array_push(call->rows, row);
}

/* Jansson bounds the depth. */
static int add_tensors(struct call *call, enum npuq_role role, json_t *value)
{
	const char *key;
	json_t *inner;
	int ret = 0;
	size_t i;

	if (json_is_string(json_object_get(value, "dtype")) && json_object_get(value, "shape"))
		return add_tensor(call, role, value);
	json_object_foreach(value, key, inner) {
		if (!ret)
			ret = add_tensors(call, role, inner);
	}
	json_array_foreach(value, i, inner) {
		if (!ret)
			ret = add_tensors(call, role, inner);
	}
	return ret;
}

static struct npuq_text cut_last_part(struct npuq_text *name)
{
	const char *dot = memrchr(name->data, '.', name->length), *end = name->data + name->length;

	if (!dot)
		return (struct npuq_text){};
	name->length = dot - name->data;
	return (struct npuq_text){ dot + 1, end - dot - 1 };
}

/*
 * A function's call is <kind>.<function>.<count>.<direction>. A module's is
 * Module.<path>.<class>.<direction>.<count>, or in MindSpore Cell.<path> and so on.
 */
static int read_name(struct call *call, const char *key)
{
	struct npuq_text name = text_of(key), path = name, type, direction;
	bool module = text_skip(&path, "Module.") || text_skip(&path, "Cell.");

	call->name = npuq_arena_text(call->arena, name.data, name.length);
	direction = cut_last_part(&path);
	if (!module || (direction.length && isdigit((unsigned char)*direction.data)))
		direction = cut_last_part(&path);
	type = cut_last_part(&path);
	if (!type.length)
		type = path;
	call->type = npuq_arena_text(call->arena, type.data, type.length);
	if (module && text_is(direction, "forward")) {
		call->module = npuq_arena_text(call->arena, path.data, path.length);
		if (!call->module)
			return npuq_fail_nomem();
	}
	return call->name && call->type ? 0 : npuq_fail_nomem();
}

static int add_call(struct call *call, const char *key, json_t *parts)
{
	static const char *const inputs[] = { "input_args", "input", "input_kwargs", "parameters" };
	int ret = read_name(call, key);

	if (!ret && !json_is_object(parts))
		return npuq_damaged("not an object");
	/* The gradients of a module's parameters are a call of their own, with a member for each. */
	if (!ret && strstr(key, ".parameters_grad"))
		return add_tensors(call, NPUQ_OUTPUT, parts);
	for (size_t i = 0; !ret && i < ARRAY_SIZE(inputs); i++)
		ret = add_tensors(call, NPUQ_INPUT, json_object_get(parts, inputs[i]));
	return ret ? ret : add_tensors(call, NPUQ_OUTPUT, json_object_get(parts, "output"));
}

static int add_calls(json_t *calls, struct npuq_arena *arena, npuq_stats_rows *rows)
{
	const char *key;
	json_t *parts;

	if (!json_is_object(calls))
		return npuq_damaged("not msprobe's dump.json: it has no object 'data'");
	json_object_foreach(calls, key, parts) {
		int ret = add_call(&(struct call){ arena, rows }, key, parts);

		if (ret)
			return npuq_fail(ret, "'%.200s': %s", key, npuq_last_error());
	}
	return 0;
}

/* msprobe writes "task" first and "data" last. */
static bool is_reordered(json_t *root)
{
	bool after_data = false;
	const char *key;
	json_t *value;

	json_object_foreach(root, key, value) {
		if (after_data && !strcmp(key, "task"))
			return true;
		after_data |= !strcmp(key, "data");
	}
	return false;
}

int npuq_msprobe_read(struct npuq_bytes file, struct npuq_arena *arena, npuq_stats_rows *rows,
		      bool *reordered)
{
	/* The program's own arguments are in it too: integers of any size, and any text. */
	const size_t flags = JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL;
	struct feed feed = { text_of_file(file), "" };
	json_error_t error;
	json_t *root = json_load_callback(fill_buffer, &feed, flags, &error);
	int ret;

	if (!root)
		return npuq_damaged("line %d: not valid JSON: %s", error.line, error.text);
	ret = add_calls(json_object_get(root, "data"), arena, rows);
	*reordered = is_reordered(root);
	json_decref(root);
	return ret;
}
