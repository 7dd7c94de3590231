// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What the subcommands of "npuq dump" print alike. */
#include <inttypes.h>

#include "dump.h"

struct page {
	char *text;
	size_t size;
};

struct pages {
	struct page *all;
	int (*print)(FILE *to, void *context, size_t index, const struct npuq_dump *dump);
	void *context;
	_Atomic(bool) out_of_memory;
};

static int print_page(void *context, size_t index, const struct npuq_dump *dump)
{
	struct pages *pages = context;
	FILE *memory = open_memstream(&pages->all[index].text, &pages->all[index].size);
	int ret = memory ? pages->print(memory, pages->context, index, dump) : 0;

	if (!memory || (ferror(memory) | fclose(memory)))
		pages->out_of_memory = true;
	return ret;
}

int print_in_order(struct npuq_dump_tree *tree,
		   int (*print)(FILE *to, void *context, size_t index,
				const struct npuq_dump *dump),
		   void *context, const char *separator, FILE *to)
{
	size_t count = npuq_dump_tree_count(tree);
	struct pages pages = { calloc(count, sizeof(*pages.all)), print, context };
	const char *before = "";
	int ret;

	if (!pages.all)
		return fail("out of memory");
	ret = npuq_dump_tree_visit(tree, print_page, &pages);
	end_progress();
	for (size_t i = 0; i < count; i++) {
		if (pages.all[i].text && pages.all[i].size) {
			fputs(before, to);
			fwrite(pages.all[i].text, 1, pages.all[i].size, to);
			before = separator;
		}
		free(pages.all[i].text);
	}
	free(pages.all);
	if (pages.out_of_memory)
		return fail("out of memory");
	return ret ? EXIT_FAILURE : EXIT_SUCCESS;
}

struct shape_text shape_text(struct npuq_shape shape)
{
	struct shape_text result = { "scalar" };
	size_t length = 0;

	for (size_t i = 0; i < shape.rank && length < sizeof(result.text); i++)
		length += snprintf(result.text + length, sizeof(result.text) - length, "%s%" PRId64,
				   i ? "x" : "", shape.dims[i]);
	return result;
}

const char *mark_name(enum npuq_dump_mark mark)
{
	if (mark == NPUQ_DUMP_INTACT)
		return NULL;
	return mark == NPUQ_DUMP_MISSING ? "missing" : "may have changed";
}

int summarise(const struct npuq_dump_tensor *each, enum npuq_order order, struct summary *summary)
{
	int ret;

	*summary = (struct summary){ .view = { each->tensor.format, each->tensor.shape } };
	if (each->mark == NPUQ_DUMP_MISSING)
		return 0;
	ret = npuq_tensor_view(&each->tensor, order, &summary->view);
	if (ret || !summary->view.numeric || !summary->view.values)
		return ret;
	ret = npuq_tensor_stats(&each->tensor, order, &summary->stats);
	summary->has_stats = !ret;
	return ret;
}

json_t *describe_file(const struct npuq_dump_entry *entry, const struct npuq_dump *dump)
{
	return json_pack("{so so so so so so sI sI so}", "file", json_c_string(entry->path),
			 "op_type", json_c_string(dump->op_type), "op_name",
			 json_c_string(dump->op_name), "device", npuq_json_known(entry->device),
			 "model", json_c_string(entry->model), "step", npuq_json_known(entry->step),
			 "task_id", (json_int_t)dump->task_id, "stream_id",
			 (json_int_t)dump->stream_id, "time_us",
			 npuq_json_known((int64_t)dump->time_us));
}

static json_t *json_shape(struct npuq_shape shape)
{
	json_t *array = json_array();

	for (size_t i = 0; i < shape.rank; i++)
		json_array_append_new(array, json_integer(shape.dims[i]));
	return array;
}

static json_t *json_extreme(const struct npuq_stats *stats, long double value)
{
	return stats->integer && value <= INT64_MAX ? json_integer((json_int_t)value) :
						      npuq_json_real((double)value);
}

static json_t *json_stats(const struct summary *summary)
{
	const struct npuq_stats *stats = &summary->stats;

#define FIGURE(column, json) (summary->lacking & NPUQ_STATS_##column ? json_null() : (json))
	return json_pack("{so so so so so so so so}", "count", json_count(stats->count), "min",
			 FIGURE(MIN, json_extreme(stats, stats->min)), "max",
			 FIGURE(MAX, json_extreme(stats, stats->max)), "mean",
			 FIGURE(AVG, npuq_json_real(stats->mean)), "l2norm",
			 FIGURE(L2NORM, npuq_json_real(stats->l2norm)), "nan",
			 FIGURE(NAN, json_count(stats->nan_count)), "negative_inf",
			 FIGURE(NEGATIVE_INF, json_count(stats->negative_inf_count)),
			 "positive_inf",
			 FIGURE(POSITIVE_INF, json_count(stats->positive_inf_count)));
#undef FIGURE
}

json_t *describe_tensor(const struct npuq_dump_tensor *each, const struct summary *summary)
{
	const struct npuq_tensor *tensor = &each->tensor;
	bool knows_format = tensor->original_format != NPUQ_FORMAT_RESERVED;

	return json_pack("{ss sI ss? ss? so ss? so so ss? so}", "role", npuq_role_name(each->role),
			 "index", (json_int_t)each->index, "dtype", npuq_dtype_name(tensor->dtype),
			 "format", npuq_format_name(tensor->format), "shape",
			 json_shape(tensor->shape), "original_format",
			 knows_format ? npuq_format_name(tensor->original_format) : NULL,
			 "original_shape", json_shape(tensor->original_shape), "size",
			 npuq_json_known((int64_t)tensor->size), "mark", mark_name(each->mark),
			 "stats", summary->has_stats ? json_stats(summary) : json_null());
}
