// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A table of statistics, as its writer left it or a spreadsheet saved it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "dumpfile/csv.h"
#include "dumpfile/reader.h"
#include "dumpfile/stats_csv.h"
#include "dumpfile/stats_table.h"

#define MAX_CELLS 32
#define CLUTTER " \""
/* A spreadsheet puts its locale's. */
#define SEPARATORS ",;\t|"

/* Those that a table of many operators has besides enum stats_column. */
enum {
	OP_TYPE = STATS_COLUMNS,
	OP_NAME,
	TASK_ID,
	STREAM_ID,
	TIMESTAMP,
	ALL_COLUMNS
};

static const char *const mindspore_titles[ALL_COLUMNS] = {
	[STATS_L2NORM] = "L2Norm Value", [STATS_ROLE] = "IO",	    [STATS_INDEX] = "Slot",
	[OP_TYPE] = "Op Type",		 [OP_NAME] = "Op Name",	    [TASK_ID] = "Task ID",
	[STREAM_ID] = "Stream ID",	 [TIMESTAMP] = "Timestamp",
};

struct table {
	struct npuq_arena *arena;
	char separator;
	/* Where in a line each column is. One that is absent has an empty cell past the last. */
	size_t places[ALL_COLUMNS];
	const char *titles[MAX_CELLS + 1];
	size_t width;
	/* The line that is being read. */
	const char *cells[MAX_CELLS + 1];
};

struct npuq_text npuq_stats_table_heading(struct npuq_bytes file)
{
	struct npuq_text text = text_of_file(file);
	char start[NPUQ_SNIFF_SIZE] = "";
	const char *from, *title;

	memcpy(start, text.data, text.length < sizeof(start) ? text.length : sizeof(start) - 1);
	title = strcasestr(start, npuq_stats_titles[STATS_SIZE]);
	if (!title)
		return (struct npuq_text){};
	for (from = title; from > start && !strchr("\r\n", from[-1]);)
		from--;
	if (strcspn(from, SEPARATORS) >= strcspn(from, "\r\n"))
		return (struct npuq_text){};
	return (struct npuq_text){ text.data + (from - start), strcspn(from, "\r\n") };
}

/* Cuts the next cell off @line, which becomes null after the last. */
static char *take_cell(char **line, char separator)
{
	char *cell = *line, *end = cell;

	for (bool quoted = false; *end && (quoted || *end != separator); end++)
		quoted ^= *end == '"';
	*line = *end ? end + 1 : NULL;
	*end = '\0';
	while (end > cell && strchr(CLUTTER, end[-1]))
		*--end = '\0';
	return cell + strspn(cell, CLUTTER);
}

/* Returns how many cells there are, or one more than may be. */
static size_t split_line(struct table *table, char *line)
{
	size_t count = 0;

	while (line && count < MAX_CELLS)
		table->cells[count++] = take_cell(&line, table->separator);
	for (size_t i = count; i <= MAX_CELLS; i++)
		table->cells[i] = "";
	return count + (line != NULL);
}

static bool is_title(const char *cell, unsigned int column)
{
	return (column < STATS_COLUMNS && !strcasecmp(cell, npuq_stats_titles[column])) ||
	       (mindspore_titles[column] && !strcasecmp(cell, mindspore_titles[column]));
}

static int read_titles(struct table *table, char *line)
{
	static const enum stats_column needed[] = { STATS_ROLE, STATS_INDEX, STATS_SIZE,
						    STATS_DTYPE, STATS_SHAPE };

	table->separator = line[strcspn(line, SEPARATORS)];
	table->width = split_line(table, line);
	if (table->width > MAX_CELLS)
		return npuq_damaged("more than %d columns", MAX_CELLS);
	memcpy(table->titles, table->cells, sizeof(table->titles));
	for (unsigned int column = 0; column < ALL_COLUMNS; column++) {
		size_t place = 0;

		while (place < MAX_CELLS && !is_title(table->cells[place], column))
			place++;
		table->places[column] = place;
	}
	for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
		if (table->places[needed[i]] == MAX_CELLS)
			return npuq_damaged("there is no column '%s'",
					    npuq_stats_titles[needed[i]]);
	return 0;
}

static const char *cell_of(const struct table *table, unsigned int column)
{
	return table->cells[table->places[column]];
}

static int bad_cell(const struct table *table, unsigned int column)
{
	return npuq_damaged("'%.40s' cannot stand under '%s'", cell_of(table, column),
			    table->titles[table->places[column]]);
}

/* CANN gives up on a tensor with this in each figure. */
static bool is_failure(const char *cell)
{
	return !strcasecmp(cell, "NA");
}

static bool has_figure(const struct table *table, unsigned int column)
{
	const char *cell = cell_of(table, column);

	return *cell && !is_failure(cell) && strcasecmp(cell, "null") != 0;
}

/* A figure that is left out stays as it is. */
static int read_number(const struct table *table, unsigned int column, long double *out)
{
	bool real = column <= STATS_AVERAGE || column == STATS_L2NORM;
	const char *cell = cell_of(table, column);
	char *end;

	if (!has_figure(table, column) && column != STATS_INDEX && column != STATS_SIZE)
		return 0;
	if (real && (!strcasecmp(cell, "true") || !strcasecmp(cell, "false"))) {
		*out = !strcasecmp(cell, "true");
		return 0;
	}
	*out = strtold(cell, &end);
	if (end == cell || *end || (!real && !(*out >= 0 && *out < 0x1p63 && *out == truncl(*out))))
		return bad_cell(table, column);
	return 0;
}

static int read_figures(const struct table *table, struct npuq_recorded_stats *to)
{
	long double figures[STATS_FIGURES] = {};

	for (enum stats_column column = 0; column < STATS_COUNT; column++) {
		if (read_number(table, column, &figures[column]))
			return -EBADMSG;
		to->columns |= has_figure(table, column) << column;
	}
	if (to->columns && read_number(table, STATS_COUNT, &figures[STATS_COUNT]))
		return -EBADMSG;
	to->stats = (struct npuq_stats){
		.count = (uint64_t)figures[STATS_COUNT],
		.nan_count = (uint64_t)figures[STATS_NANS],
		.negative_inf_count = (uint64_t)figures[STATS_NEGATIVE_INFS],
		.positive_inf_count = (uint64_t)figures[STATS_POSITIVE_INFS],
		.min = figures[STATS_MINIMUM],
		.max = figures[STATS_MAXIMUM],
		.mean = (double)figures[STATS_AVERAGE],
		.l2norm = (double)figures[STATS_L2NORM],
	};
	return 0;
}

static bool is_whole(long double value)
{
	return value >= INT64_MIN && value <= UINT64_MAX && value == truncl(value);
}

static bool is_integer_type(enum npuq_dtype dtype)
{
	struct npuq_stats of_nothing;

	return dtype != NPUQ_DT_UNDEFINED &&
	       !npuq_tensor_stats(&(struct npuq_tensor){ dtype }, NPUQ_ORDER_DEVICE, &of_nothing) &&
	       of_nothing.integer;
}

void npuq_stats_row_init(struct npuq_stats_row *row, enum npuq_role role, uint32_t index)
{
	*row = (struct npuq_stats_row){ "", "", .tensor = npuq_blank_tensor(role, index) };
	row->tensor.mark = NPUQ_DUMP_MISSING;
}

void npuq_stats_row_finish(struct npuq_stats_row *row)
{
	const struct npuq_tensor *tensor = &row->tensor.tensor;
	struct npuq_stats *stats = &row->recorded.stats;

	/* As many as there would be bytes. A shape that has no size leaves the figures unused. */
	if (row->recorded.columns && !stats->count &&
	    npuq_tensor_size(NPUQ_DT_INT8, tensor->shape.dims, tensor->shape.rank, &stats->count))
		row->recorded = (struct npuq_recorded_stats){};
	stats->integer =
		is_integer_type(tensor->dtype) && is_whole(stats->min) && is_whole(stats->max);
}

/* CANN writes 2x3, or - for a scalar; MindSpore (2,3), or (). */
static int read_shape(const struct table *table, struct npuq_shape *shape)
{
	const char *next = cell_of(table, STATS_SHAPE);
	bool tuple = *next == '(';
	const char *last = tuple ? ")" : "";
	int64_t *dims;
	char *end;

	next += tuple;
	if (!strcmp(next, last) || !strcmp(next, "-"))
		return 0;
	shape->dims = dims = arena_new(table->arena, int64_t, strlen(next) / 2 + 1);
	if (!dims)
		return npuq_fail_nomem();
	for (errno = 0;; next = end + 1) {
		int64_t size = strtoll(next, &end, 10);

		if (errno || end == next)
			return bad_cell(table, STATS_SHAPE);
		dims[shape->rank++] = size;
		if (!strcmp(end, last) || (tuple && !strcmp(end, ",)")))
			return 0;
		if (!*end || !strchr(tuple ? "," : "xX", *end))
			return bad_cell(table, STATS_SHAPE);
	}
}

static int read_tensor(const struct table *table, struct npuq_stats_row *row)
{
	bool input = !strcasecmp(cell_of(table, STATS_ROLE), "Input");
	struct npuq_tensor *to = &row->tensor.tensor;
	long double index, size;

	if (!input && strcasecmp(cell_of(table, STATS_ROLE), "Output") != 0)
		return bad_cell(table, STATS_ROLE);
	if (read_number(table, STATS_INDEX, &index) || read_number(table, STATS_SIZE, &size))
		return -EBADMSG;
	if (index > UINT32_MAX)
		return bad_cell(table, STATS_INDEX);
	npuq_stats_row_init(row, input ? NPUQ_INPUT : NPUQ_OUTPUT, (uint32_t)index);
	to->size = (uint64_t)size;
	/* CANN has no name for its own later types and formats. */
	if (npuq_dtype_parse(cell_of(table, STATS_DTYPE), &to->dtype))
		to->dtype = NPUQ_DT_UNDEFINED;
	if (*cell_of(table, STATS_FORMAT) &&
	    npuq_format_parse(cell_of(table, STATS_FORMAT), &to->format))
		to->format = NPUQ_FORMAT_RESERVED;
	return read_shape(table, &to->shape);
}

static int read_operator(const struct table *table, struct npuq_stats_row *row)
{
	long double task = 0, stream = 0, time = 0;

	if (read_number(table, TASK_ID, &task) || read_number(table, STREAM_ID, &stream) ||
	    read_number(table, TIMESTAMP, &time))
		return -EBADMSG;
	row->op_type = cell_of(table, OP_TYPE);
	row->op_name = cell_of(table, OP_NAME);
	row->task_id = (uint32_t)(uint64_t)task;
	row->stream_id = (uint32_t)(uint64_t)stream;
	row->time_us = (uint64_t)time;
	return table->places[OP_NAME] < MAX_CELLS && !*row->op_name ? bad_cell(table, OP_NAME) : 0;
}

/* CANN may leave the count out of a row of failures, and MindSpore ends a row with a comma. */
static bool has_right_width(const struct table *table, size_t count)
{
	if (count == table->width + 1)
		return count <= MAX_CELLS && !*table->cells[count - 1];
	return count == table->width ||
	       (count + 1 == table->width && is_failure(table->cells[count - 1]));
}

static int read_row(struct table *table, char *line, uint32_t number, npuq_stats_rows *rows)
{
	struct npuq_stats_row row;
	size_t count;
	int ret;

	if (!line[strspn(line, CLUTTER SEPARATORS)])
		return 0;
	count = split_line(table, line);
	/* Tables that were joined, or appended to, have their titles again. */
	if (is_title(cell_of(table, STATS_SIZE), STATS_SIZE) && count == table->width) {
		for (size_t i = 0; i < count; i++)
			if (strcasecmp(table->cells[i], table->titles[i]) != 0)
				return npuq_damaged("a second heading, with other columns");
		return 0;
	}
	if (!has_right_width(table, count))
		return npuq_damaged("its cells are not the %zu of the heading", table->width);
	ret = read_tensor(table, &row);
	if (!ret)
		ret = read_operator(table, &row);
	if (!ret)
		ret = read_figures(table, &row.recorded);
	if (ret)
		return ret;
	npuq_stats_row_finish(&row);
	row.line = number;
	return array_push(rows, row);
}

/* Makes each line end in LF alone. */
static int tidy_lines(char *text, size_t length, size_t max_lines)
{
	size_t lines = 1;

	for (size_t i = 0; i < length; i++) {
		if (!text[i])
			return npuq_damaged("line %zu: damaged: it has a NUL byte", lines);
		if (text[i] == '\r')
			text[i] = text[i + 1] == '\n' ? ' ' : '\n';
		if (text[i] == '\n' && lines++ > max_lines)
			return npuq_damaged("it has more than %zu lines", max_lines);
	}
	return 0;
}

static int read_lines(struct table *table, char *text, const char *heading, npuq_stats_rows *rows)
{
	uint32_t number = 0;
	int ret = 0;

	while (text && !ret) {
		char *line = strsep(&text, "\n");

		number++;
		if (line == heading)
			ret = read_titles(table, line);
		else if (line > heading)
			ret = read_row(table, line, number, rows);
	}
	return ret ? npuq_fail(ret, "line %u: %s", number, npuq_last_error()) : 0;
}

int npuq_stats_table_read(struct npuq_bytes file, size_t max_lines, struct npuq_arena *arena,
			  npuq_stats_rows *rows)
{
	struct npuq_text text = text_of_file(file), heading = npuq_stats_table_heading(file);
	struct table table = { arena };
	locale_t callers;
	char *copy;
	int ret;

	if (!heading.length)
		return npuq_damaged("not a table of statistics: it has no column '%s' in UTF-8",
				    npuq_stats_titles[STATS_SIZE]);
	copy = npuq_arena_text(arena, text.data, text.length);
	if (!copy)
		return npuq_fail_nomem();
	ret = tidy_lines(copy, text.length, max_lines);
	if (ret)
		return ret;
	callers = npuq_use_c_locale();
	ret = read_lines(&table, copy, copy + (heading.data - text.data), rows);
	uselocale(callers);
	return ret;
}
