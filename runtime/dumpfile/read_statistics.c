// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Reading an operator's statistics file, as CANN or npuq wrote it or a spreadsheet saved it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "dumpfile/csv.h"
#include "dumpfile/reader.h"
#include "dumpfile/stats_csv.h"

#define MAX_BYTES (16 << 20)
#define MAX_LINES 65536
#define MAX_CELLS 32
#define CLUTTER " \""

struct table {
	char separator[2];
	/* Where in a line each column is. Past its end, a cell is empty. */
	size_t places[STATS_COLUMNS];
	size_t width;
	/* The line that is being read. */
	const char *cells[MAX_CELLS + 1];
};

/* A spreadsheet may put its locale's separator after the first title. Returns 0 without that. */
static char find_separator(struct npuq_bytes file)
{
	struct npuq_text text = text_of_file(file);
	size_t length = strlen(npuq_stats_titles[STATS_ROLE]);
	char start[32] = "";
	const char *at;

	memcpy(start, text.data, text.length < sizeof(start) ? text.length : sizeof(start) - 1);
	at = start + strspn(start, CLUTTER);
	if (strncasecmp(at, npuq_stats_titles[STATS_ROLE], length) != 0)
		return 0;
	at += length + strspn(at + length, CLUTTER);
	return *at;
}

bool npuq_is_statistics(struct npuq_bytes file)
{
	return find_separator(file);
}

/* Returns how many cells there are, or one more than may be. */
static size_t split_line(struct table *table, char *line)
{
	size_t count = 0;

	for (; line && count < MAX_CELLS; count++) {
		char *cell = strsep(&line, table->separator), *end = cell + strlen(cell);

		while (end > cell && strchr(CLUTTER, end[-1]))
			*--end = '\0';
		table->cells[count] = cell + strspn(cell, CLUTTER);
	}
	for (size_t i = count; i <= MAX_CELLS; i++)
		table->cells[i] = "";
	return count + (line != NULL);
}

static int read_titles(struct table *table, char *line)
{
	table->width = split_line(table, line);
	if (table->width > MAX_CELLS)
		return npuq_damaged("more than %d columns", MAX_CELLS);
	for (enum stats_column column = 0; column < STATS_COLUMNS; column++) {
		size_t place = 0;

		while (place < MAX_CELLS &&
		       strcasecmp(table->cells[place], npuq_stats_titles[column]) != 0)
			place++;
		if (place == MAX_CELLS && column >= STATS_COUNT)
			return npuq_damaged("there is no column '%s'", npuq_stats_titles[column]);
		table->places[column] = place;
	}
	return 0;
}

static const char *cell_of(const struct table *table, enum stats_column column)
{
	return table->cells[table->places[column]];
}

static int bad_cell(const struct table *table, enum stats_column column)
{
	return npuq_damaged("'%.40s' cannot stand under '%s'", cell_of(table, column),
			    npuq_stats_titles[column]);
}

/* CANN gives up on a tensor with this in each figure. */
static bool is_failure(const char *cell)
{
	return !strcasecmp(cell, "NA");
}

static int read_number(const struct table *table, enum stats_column column, long double *out)
{
	bool real = column <= STATS_AVERAGE || column == STATS_L2NORM;
	const char *cell = cell_of(table, column);
	char *end;

	*out = strtold(cell, &end);
	if (end == cell || *end || (!real && !(*out >= 0 && *out < 0x1p63 && *out == truncl(*out))))
		return bad_cell(table, column);
	return 0;
}

static int read_figures(const struct table *table, struct npuq_recorded_stats *to)
{
	long double figures[STATS_FIGURES] = {};
	int ret = 0;

	for (enum stats_column column = 0; column < STATS_COUNT && !ret; column++) {
		if (!*cell_of(table, column) || is_failure(cell_of(table, column)))
			continue;
		ret = read_number(table, column, &figures[column]);
		to->columns |= 1 << column;
	}
	if (ret || !to->columns)
		return ret;
	ret = read_number(table, STATS_COUNT, &figures[STATS_COUNT]);
	if (ret)
		return ret;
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

static int read_shape(struct npuq_arena *arena, const struct table *table, struct npuq_shape *shape)
{
	const char *next = cell_of(table, STATS_SHAPE);
	int64_t *dims;
	char *end;

	if (!*next || !strcmp(next, "-"))
		return 0;
	shape->dims = dims = npuq_arena_alloc(arena, strlen(next) / 2 + 1, sizeof(*dims));
	if (!dims)
		return npuq_fail_nomem();
	for (errno = 0;; next = end + 1) {
		int64_t size = strtoll(next, &end, 10);

		if (errno || end == next || (*end && *end != 'x' && *end != 'X'))
			return bad_cell(table, STATS_SHAPE);
		dims[shape->rank++] = size;
		if (!*end)
			return 0;
	}
}

static int read_tensor(struct npuq_reader *reader, const struct table *table)
{
	bool input = !strcasecmp(cell_of(table, STATS_ROLE), "Input");
	struct npuq_dump_tensor *to;
	long double index, size;

	if (!input && strcasecmp(cell_of(table, STATS_ROLE), "Output") != 0)
		return bad_cell(table, STATS_ROLE);
	if (read_number(table, STATS_INDEX, &index) || read_number(table, STATS_SIZE, &size))
		return -EBADMSG;
	if (index > UINT32_MAX)
		return bad_cell(table, STATS_INDEX);
	to = npuq_reader_add(reader, input ? NPUQ_INPUT : NPUQ_OUTPUT);
	if (index < to->index || (to > reader->tensors && to->role < to[-1].role))
		return npuq_damaged("the rows are out of order, or of more than one operator");
	to->index = (uint32_t)index;
	to->mark = NPUQ_DUMP_MISSING;
	to->tensor.size = (uint64_t)size;
	/* CANN has no name for its own later types and formats. */
	if (npuq_dtype_parse(cell_of(table, STATS_DTYPE), &to->tensor.dtype))
		to->tensor.dtype = NPUQ_DT_UNDEFINED;
	if (npuq_format_parse(cell_of(table, STATS_FORMAT), &to->tensor.format))
		to->tensor.format = NPUQ_FORMAT_RESERVED;
	return read_shape(&reader->arena, table, &to->tensor.shape);
}

static int read_row(struct npuq_reader *reader, struct table *table, char *line,
		    struct npuq_recorded_stats *recorded)
{
	size_t place = reader->dump.tensor_count, count;
	struct npuq_stats *stats = &recorded[place].stats;
	int ret;

	if (!line[strspn(line, CLUTTER ",;\t")])
		return 0;
	count = split_line(table, line);
	/* CANN may leave the count out of a row of failures. */
	if (count != table->width &&
	    !(count + 1 == table->width && is_failure(table->cells[count - 1])))
		return npuq_damaged("its cells are not the %zu of the heading", table->width);
	ret = read_tensor(reader, table);
	if (!ret)
		ret = read_figures(table, &recorded[place]);
	if (!ret)
		stats->integer = is_integer_type(reader->tensors[place].tensor.dtype) &&
				 is_whole(stats->min) && is_whole(stats->max);
	return ret;
}

/* Makes each line end in LF alone, and counts them. */
static int tidy_lines(char *text, size_t length, size_t *lines)
{
	*lines = 1;
	for (size_t i = 0; i < length; i++) {
		if (!text[i])
			return npuq_damaged("line %zu: damaged: it has a NUL byte", *lines);
		if (text[i] == '\r')
			text[i] = text[i + 1] == '\n' ? ' ' : '\n';
		if (text[i] == '\n' && (*lines)++ > MAX_LINES)
			return npuq_damaged("it has more than %d lines", MAX_LINES);
	}
	return 0;
}

static int read_lines(struct npuq_reader *reader, char *text, struct npuq_recorded_stats *recorded)
{
	struct table table = { .separator = { find_separator(reader->file) } };
	int ret = read_titles(&table, strsep(&text, "\n"));
	size_t line = 1;

	for (; text && !ret; line++)
		ret = read_row(reader, &table, strsep(&text, "\n"), recorded);
	return ret ? npuq_fail(ret, "line %zu: %s", line, npuq_last_error()) : 0;
}

int npuq_read_statistics(struct npuq_reader *reader)
{
	struct npuq_text text = text_without_bom(
		(struct npuq_text){ (const char *)reader->file.data, reader->file.size });
	struct npuq_recorded_stats *recorded;
	locale_t callers;
	size_t lines;
	char *copy;
	int ret;

	if (text.length > MAX_BYTES)
		return npuq_damaged("a statistics file may have %d MiB", MAX_BYTES >> 20);
	copy = npuq_arena_text(&reader->arena, text.data, text.length);
	if (!copy)
		return npuq_fail_nomem();
	ret = tidy_lines(copy, text.length, &lines);
	if (ret)
		return ret;
	reader->heap = recorded = calloc(lines, sizeof(*recorded));
	if (!recorded || npuq_reader_reserve(reader, lines))
		return npuq_fail_nomem();
	reader->dump.container = "statistics";
	reader->dump.recorded = recorded;
	callers = npuq_use_c_locale();
	ret = read_lines(reader, copy, recorded);
	uselocale(callers);
	return ret;
}
