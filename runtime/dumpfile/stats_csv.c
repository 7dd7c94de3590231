// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* CANN's statistics file: a row for each input and output of an operator. */
#include <inttypes.h>
#include <stdlib.h>

#include <npuq/values.h>

#include "common/error.h"
#include "dumpfile/csv.h"
#include "dumpfile/stats_csv.h"
#include "dumpfile/writer.h"

const char *const npuq_stats_titles[STATS_COLUMNS] = {
	"Max Value",	      "Min Value", "Avg Value", "Nan Count",	"Negative Inf Count",
	"Positive Inf Count", "l2norm",	   "Count",	"Input/Output", "Index",
	"Data Size",	      "Data Type", "Format",	"Shape",
};

/* The figures from left to right. Count moves to the front of any other choice. */
static size_t arrange(uint32_t columns, enum stats_column order[STATS_FIGURES])
{
	enum stats_column after_count = columns == NPUQ_STATS_DEFAULT ? STATS_NANS : STATS_MAXIMUM;
	size_t count = 0;

	for (enum stats_column column = 0; column < STATS_COUNT; column++) {
		if (column == after_count)
			order[count++] = STATS_COUNT;
		if (columns >> column & 1)
			order[count++] = column;
	}
	return count;
}

void npuq_dump_print_stats_header(FILE *to, uint32_t columns, bool file)
{
	enum stats_column order[STATS_FIGURES];
	size_t count = arrange(columns, order);

	for (enum stats_column column = STATS_ROLE; column < STATS_COLUMNS; column++)
		fprintf(to, "%s%s", column == STATS_ROLE ? "" : ",", npuq_stats_titles[column]);
	for (size_t i = 0; i < count; i++)
		fprintf(to, ",%s", npuq_stats_titles[order[i]]);
	fputs(file ? ",File\n" : "\n", to);
}

static void print_cell(FILE *to, const struct npuq_stats *stats, enum stats_column column)
{
	const long double values[STATS_FIGURES] = {
		stats->max,
		stats->min,
		stats->mean,
		stats->nan_count,
		stats->negative_inf_count,
		stats->positive_inf_count,
		stats->l2norm,
		stats->count,
	};
	int reals = NPUQ_STATS_AVG | NPUQ_STATS_L2NORM;

	if (!stats->integer)
		reals |= NPUQ_STATS_MAX | NPUQ_STATS_MIN;
	if (reals >> column & 1)
		fprintf(to, "%g", (double)values[column]);
	else
		fprintf(to, "%.0Lf", values[column]);
}

static void print_description(FILE *to, const struct npuq_dump_tensor *each, size_t index)
{
	const struct npuq_tensor *tensor = &each->tensor;

	fprintf(to, "%s,%zu,%" PRIu64 ",DT_%s,%s,", each->role == NPUQ_INPUT ? "Input" : "Output",
		index, tensor->size, npuq_dtype_name(tensor->dtype) ?: "UNDEFINED",
		npuq_format_name(tensor->format) ?: "-");
	for (size_t i = 0; i < tensor->shape.rank; i++)
		fprintf(to, "%s%" PRId64, i ? "x" : "", tensor->shape.dims[i]);
	if (!tensor->shape.rank)
		putc('-', to);
}

/* The row is whole even if the tensor is damaged. */
static int print_row(FILE *to, const struct npuq_dump_tensor *each, size_t index, uint32_t columns,
		     const char *file)
{
	enum stats_column order[STATS_FIGURES];
	size_t count = arrange(columns, order);
	struct npuq_view view = {};
	struct npuq_stats stats;
	int ret = 0;

	if (each->mark != NPUQ_DUMP_MISSING)
		ret = npuq_tensor_view(&each->tensor, NPUQ_ORDER_DEVICE, &view);
	if (view.numeric)
		ret = npuq_tensor_stats(&each->tensor, NPUQ_ORDER_DEVICE, &stats);
	print_description(to, each, index);
	for (size_t i = 0; i < count; i++) {
		putc(',', to);
		if (!ret && view.numeric)
			print_cell(to, &stats, order[i]);
	}
	if (file) {
		putc(',', to);
		npuq_csv_text(to, file);
	}
	putc('\n', to);
	return ret ? npuq_fail(ret, "%s %zu: %s", npuq_role_name(each->role), index,
			       npuq_last_error()) :
		     0;
}

int npuq_dump_print_stats(FILE *to, const struct npuq_dump *dump, uint32_t columns,
			  const char *file)
{
	locale_t callers = npuq_use_c_locale();
	int ret = 0;

	for (enum npuq_role role = NPUQ_INPUT; role <= NPUQ_OUTPUT; role++) {
		for (size_t i = 0, index = 0; i < dump->tensor_count; i++) {
			int error;

			if (dump->tensors[i].role != role)
				continue;
			error = print_row(to, &dump->tensors[i], index++, columns, file);
			if (error)
				ret = error;
		}
	}
	uselocale(callers);
	return ret;
}

int npuq_dump_encode_stats(const struct npuq_dump *dump, uint32_t columns, uint8_t **out,
			   size_t *size)
{
	char *text = NULL;
	FILE *memory = open_memstream(&text, size);
	int ret;

	if (!memory)
		return npuq_fail_nomem();
	npuq_dump_print_stats_header(memory, columns, false);
	ret = npuq_dump_print_stats(memory, dump, columns, NULL);
	if (ferror(memory) | fclose(memory))
		ret = npuq_fail_nomem();
	if (ret)
		free(text);
	else
		*out = (uint8_t *)text;
	return ret;
}

int npuq_dump_write_stats(const char *folder, const struct npuq_dump *dump, uint32_t columns,
			  uint32_t flags, char **path)
{
	struct npuq_file *file;
	uint8_t *text;
	size_t size;
	int ret = npuq_dump_encode_stats(dump, columns, &text, &size);

	if (ret)
		return ret;
	ret = npuq_dump_create(folder, flags, NULL, &file);
	if (!ret) {
		npuq_file_write(file, text, size);
		ret = npuq_dump_commit(file, folder, NPUQ_DUMP_NAME_STATISTICS, dump, flags, path);
	}
	free(text);
	return ret;
}
