// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <errno.h>
#include <inttypes.h>
#include <langinfo.h>
#include <locale.h>
#include <string.h>
#include <time.h>

#include "dump.h"

#define BINS 24
#define BAR_HEIGHTS 8
#define FIRST_VALUES 8
#define FIRST_BYTES 16
#define LOG_BYTES 4096

struct show {
	struct dump_source source;
	/* The bars of a histogram, lowest first. */
	const char *const *bars;
};

struct details {
	struct summary summary;
	double values[FIRST_VALUES];
	size_t value_count;
	/* Both NaN if no value is finite. */
	double low, high;
	uint64_t bins[BINS];
};

static int examine(const struct npuq_dump_tensor *each, enum npuq_order order, struct details *out)
{
	int ret = summarise(each, order, &out->summary);
	uint64_t values = out->summary.view.values;

	if (!out->summary.has_stats)
		return ret;
	out->value_count = values < FIRST_VALUES ? values : FIRST_VALUES;
	ret = npuq_tensor_read_values(&each->tensor, order, 0, out->value_count, out->values);
	if (!ret)
		ret = npuq_tensor_histogram(&each->tensor, order, out->bins, BINS, &out->low,
					    &out->high);
	out->summary.has_stats = !ret;
	return ret;
}

/* Returns null unless @each is a sound overflow report. The caller frees the text. */
static char *overflow_json(const struct npuq_dump *dump, const struct npuq_dump_tensor *each,
			   int *ret)
{
	char *json = NULL;

	if (!strcmp(dump->op_type, NPUQ_OVERFLOW_OP_TYPE) && each->role == NPUQ_OUTPUT &&
	    each->mark != NPUQ_DUMP_MISSING)
		*ret = npuq_overflow_decode(each->tensor.data, each->tensor.size, &json);
	return json;
}

static void print_lines(FILE *to, const char *text, size_t length)
{
	char shown[4 * LOG_BYTES + 1];

	while (length) {
		const char *end = memchr(text, '\n', length);
		size_t line = end ? (size_t)(end - text) : length;

		fprintf(to, "    %s\n", npuq_printable(shown, sizeof(shown), text, line));
		line += end != NULL;
		text += line;
		length -= line;
	}
}

/* A bin with anything in it gets at least the lowest bar. */
static void print_histogram(FILE *to, const struct show *show, const struct details *details)
{
	uint64_t fullest = 1;

	for (size_t i = 0; i < BINS; i++)
		if (details->bins[i] > fullest)
			fullest = details->bins[i];
	fprintf(to, "    %g |", details->low);
	for (size_t i = 0; i < BINS; i++)
		fputs(details->bins[i] ?
			      show->bars[(details->bins[i] * BAR_HEIGHTS - 1) / fullest] :
			      " ",
		      to);
	fprintf(to, "| %g\n", details->high);
}

static void print_values(FILE *to, const struct show *show, const struct details *details)
{
	const struct npuq_stats *stats = &details->summary.stats;
	int digits = stats->integer ? 20 : 6;

	fputs("    values", to);
	for (size_t i = 0; i < details->value_count; i++)
		fprintf(to, " %.*g", stats->integer ? 16 : digits, details->values[i]);
	fprintf(to, "%s\n    min %.*Lg, max %.*Lg, mean %g",
		stats->count > FIRST_VALUES ? " ..." : "", digits, stats->min, digits, stats->max,
		stats->mean);
	if (stats->nan_count || stats->negative_inf_count || stats->positive_inf_count)
		fprintf(to, "; %" PRIu64 " NaN, %" PRIu64 " -inf, %" PRIu64 " +inf",
			stats->nan_count, stats->negative_inf_count, stats->positive_inf_count);
	putc('\n', to);
	if (details->low < details->high)
		print_histogram(to, show, details);
}

/* A workspace may hold an operator's log, padded with zeros. */
static bool print_as_log(FILE *to, const struct npuq_tensor *tensor)
{
	const uint8_t *bytes = tensor->data;
	char text[LOG_BYTES];
	size_t length = 0;

	for (size_t i = 0; i < tensor->size && i < LOG_BYTES; i++) {
		if (bytes[i] > '~' || (bytes[i] && bytes[i] < '\t'))
			return false;
		if (bytes[i])
			text[length++] = (char)bytes[i];
	}
	if (!memchr(text, '\n', length))
		return false;
	print_lines(to, text, length);
	return true;
}

static void print_bytes(FILE *to, const struct npuq_dump_tensor *each)
{
	const struct npuq_tensor *tensor = &each->tensor;

	if (each->role == NPUQ_WORKSPACE && print_as_log(to, tensor))
		return;
	fputs("    bytes", to);
	for (size_t i = 0; i < tensor->size && i < FIRST_BYTES; i++)
		fprintf(to, " %02x", ((const uint8_t *)tensor->data)[i]);
	fputs(tensor->size > FIRST_BYTES ? " ...\n" : "\n", to);
}

static void print_description(FILE *to, const struct npuq_dump_tensor *each,
			      const struct npuq_view *view)
{
	const struct npuq_tensor *tensor = &each->tensor;
	bool typed = tensor->dtype != NPUQ_DT_UNDEFINED;

	fprintf(to, "  %s %u:", npuq_role_name(each->role), each->index);
	if (*each->name) {
		fputs(" \"", to);
		print_safely(to, each->name);
		fputs("\",", to);
	}
	if (typed)
		fprintf(to, " %s %s", npuq_dtype_name(tensor->dtype) ?: "?",
			npuq_format_name(tensor->format) ?: "?");
	else
		fputs(" untyped", to);
	if (tensor->shape.rank || (typed && view->elements == 1))
		fprintf(to, " %s", shape_text(tensor->shape).text);
	if (view->converted)
		fprintf(to, ", originally %s %s", npuq_format_name(view->format),
			shape_text(view->shape).text);
	fprintf(to, ", %" PRIu64 " bytes", tensor->size);
	if (each->address)
		fprintf(to, " at %#" PRIx64, each->address);
	if (each->arg_index || each->input_type)
		fprintf(to, ", argument %u", each->arg_index);
	if (each->part)
		fprintf(to, ", part %u of the chain at %s %u", each->part,
			npuq_role_name(each->role), each->part_of);
	if (*each->original_name) {
		fprintf(to, ", output %d of ", (int)each->original_index);
		print_safely(to, each->original_name);
	}
	putc('\n', to);
	if (each->of_model)
		fputs("    THE MODEL'S: it belongs to the whole model, not to this operator\n", to);
	if (each->mark == NPUQ_DUMP_MISSING)
		fputs("    MISSING: it was out of reach, and the dump has none of its bytes\n", to);
	if (each->mark == NPUQ_DUMP_MAY_HAVE_CHANGED)
		fputs("    MAY HAVE CHANGED: its owner could still write it while it was dumped\n",
		      to);
	if (view->caveat)
		fprintf(to, "    in the device's layout, padding included: %s\n", view->caveat);
}

static int print_tensor(FILE *to, const struct show *show, const struct npuq_dump *dump,
			const struct npuq_dump_tensor *each)
{
	struct details details;
	int ret = examine(each, show->source.order, &details);
	char *overflow = overflow_json(dump, each, &ret);

	print_description(to, each, &details.summary.view);
	if (ret)
		fprintf(to, "    %s\n", npuq_last_error());
	else if (overflow)
		print_lines(to, overflow, strlen(overflow));
	else if (details.summary.has_stats)
		print_values(to, show, &details);
	else if (each->mark != NPUQ_DUMP_MISSING && !details.summary.view.numeric &&
		 each->tensor.size)
		print_bytes(to, each);
	free(overflow);
	return ret;
}

static void print_heading(FILE *to, const struct npuq_dump_entry *entry,
			  const struct npuq_dump *dump)
{
	time_t seconds = (time_t)(dump->time_us / 1000000);
	struct tm local;
	char when[64];

	print_safely(to, entry->path);
	fputs("\n  operator ", to);
	print_safely(to, dump->op_name);
	if (*dump->op_type) {
		fputs(", type ", to);
		print_safely(to, dump->op_type);
	}
	fprintf(to, "\n  task %u, stream %u, ", dump->task_id, dump->stream_id);
	if (seconds && localtime_r(&seconds, &local) &&
	    strftime(when, sizeof(when), "%F %T", &local))
		fprintf(to, "%s.%06" PRIu64 ", ", when, dump->time_us % 1000000);
	fprintf(to, "%s container\n", dump->container);
	for (size_t i = 0; i < dump->attr_count; i++) {
		fputs("  attribute ", to);
		print_safely(to, dump->attrs[i].name);
		fputs(": ", to);
		print_safely(to, dump->attrs[i].value);
		putc('\n', to);
	}
	if (*dump->dfx_message) {
		fputs("  message:\n", to);
		print_lines(to, dump->dfx_message, strlen(dump->dfx_message));
	}
}

static int print_text(FILE *to, void *context, size_t index, const struct npuq_dump *dump)
{
	const struct show *show = context;
	int ret = 0;

	print_heading(to, npuq_dump_tree_entry(show->source.trees[0], index), dump);
	for (size_t i = 0; i < dump->tensor_count; i++)
		if (print_tensor(to, show, dump, &dump->tensors[i]))
			ret = -EIO;
	return ret;
}

static json_t *json_details(const struct details *details)
{
	json_t *values = json_array(), *counts = json_array();

	for (size_t i = 0; i < details->value_count; i++)
		json_array_append_new(values, npuq_json_real(details->values[i]));
	for (size_t i = 0; i < BINS; i++)
		json_array_append_new(counts, json_integer((json_int_t)details->bins[i]));
	return json_pack("{so s{so so so}}", "values", values, "histogram", "low",
			 npuq_json_real(details->low), "high", npuq_json_real(details->high),
			 "counts", counts);
}

static int add_json_tensor(json_t *tensors, const struct show *show, const struct npuq_dump *dump,
			   const struct npuq_dump_tensor *each)
{
	struct details details;
	int ret = examine(each, show->source.order, &details);
	char *overflow = overflow_json(dump, each, &ret);
	json_t *json = describe_tensor(each, &details.summary);

	json_object_update_new(json, json_pack("{so sI so so sI sI}", "original_name",
					       json_c_string(each->original_name), "original_index",
					       (json_int_t)(int32_t)each->original_index, "address",
					       json_sprintf("0x%" PRIx64, each->address), "offset",
					       json_sprintf("0x%" PRIx64, each->offset),
					       "arg_index", (json_int_t)each->arg_index,
					       "input_type", (json_int_t)each->input_type));
	json_object_set_new(json, "of_model", json_boolean(each->of_model));
	if (*each->name)
		json_object_set_new(json, "name", json_c_string(each->name));
	if (each->part)
		json_object_update_new(json, json_pack("{si sI}", "part", each->part, "part_of",
						       (json_int_t)each->part_of));
	if (overflow)
		json_object_set_new(json, "overflow", json_loads(overflow, 0, NULL));
	else if (details.summary.has_stats)
		json_object_update_new(json, json_details(&details));
	json_array_append_new(tensors, json);
	free(overflow);
	return ret;
}

static int print_as_json(FILE *to, void *context, size_t index, const struct npuq_dump *dump)
{
	const struct show *show = context;
	json_t *json = describe_file(npuq_dump_tree_entry(show->source.trees[0], index), dump);
	json_t *attrs = json_array(), *tensors = json_array();
	int ret = 0;

	for (size_t i = 0; i < dump->attr_count; i++)
		json_array_append_new(attrs, json_pack("{so so}", "name",
						       json_c_string(dump->attrs[i].name), "value",
						       json_c_string(dump->attrs[i].value)));
	for (size_t i = 0; i < dump->tensor_count; i++)
		if (add_json_tensor(tensors, show, dump, &dump->tensors[i]))
			ret = -EIO;
	json_object_update_new(json, json_pack("{ss so so so}", "container", dump->container,
					       "dfx_message", json_c_string(dump->dfx_message),
					       "attrs", attrs, "tensors", tensors));
	print_json_line(to, json);
	return ret;
}

static const char *const *choose_bars(void)
{
	static const char *const blocks[BAR_HEIGHTS] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	static const char *const plain[BAR_HEIGHTS] = { "_", ".", ":", "-", "=", "+", "*", "#" };
	locale_t users = newlocale(LC_CTYPE_MASK, "", NULL);
	bool utf8 = users && !strcmp(nl_langinfo_l(CODESET, users), "UTF-8");

	if (users)
		freelocale(users);
	return utf8 ? blocks : plain;
}

int dump_show(int argc, char **argv)
{
	struct show show = { .bars = choose_bars() };
	struct dump_source *source = &show.source;
	int status;
	const struct command_option known[] = {
		SOURCE_OPTIONS(source),
		{},
	};

	parse_command_line(argc, argv, known, "PATH",
			   "Describe a dump, or each dump under a folder.");
	status = open_source(source);
	if (!status && source->json) {
		fputs("{\"dumps\": [\n", stdout);
		status = print_in_order(source->trees[0], print_as_json, &show, ",\n", stdout);
		fputs("\n]}\n", stdout);
	} else if (!status) {
		status = print_in_order(source->trees[0], print_text, &show, "\n", stdout);
	}
	return close_source(source) | status;
}
