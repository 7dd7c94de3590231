// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A comparison as a page: report.html, with as much of the comparison as a browser can bear. */
#include <string.h>
#include <sys/param.h>

#include "common/error.h"
#include "inspect/report.h"

#define DATA_MARK "@COMPARISON@"
/* Up to this many rows, all are given in full. */
#define FULL_ROWS 5000
/* Past that, these are: those around the first in the ranking, and the first that do not agree. */
#define NEIGHBOURS 500
#define TROUBLED_ROWS 1000
/* Of the other operators, each has a brief row; or each few have, if that would take more bytes. */
#define BRIEF_BYTES (10 << 20)
#define BRIEF_OVERHEAD 64
#define PICTURES 5

extern const char npuq_report_html[] __attribute__((visibility("hidden")));
__asm__(".pushsection .rodata\n"
	"npuq_report_html: .incbin \"runtime/inspect/report.html\"\n"
	".byte 0\n"
	".popsection");

struct page {
	const struct npuq_comparison *comparison;
	FILE *to;
	/* By row: whether it is given in full. */
	bool *full;
	int failed;
};

static void choose_full_rows(struct page *page)
{
	const struct npuq_comparison *comparison = page->comparison;
	size_t centre = comparison->ranking_count ? comparison->ranking[0] - comparison->rows : 0;
	size_t troubled = 0;

	for (size_t i = 0; i < comparison->row_count; i++)
		page->full[i] =
			comparison->row_count <= FULL_ROWS ||
			(i + NEIGHBOURS > centre && i < centre + NEIGHBOURS) ||
			(comparison->rows[i].verdict > NPUQ_AGREES && troubled++ < TROUBLED_ROWS);
	for (size_t i = 0; i < comparison->ranking_count; i++)
		page->full[comparison->ranking[i] - comparison->rows] = true;
}

static void print_full_rows(struct page *page)
{
	const char *before = "\n";

	fputs(",\n\"rows\":[", page->to);
	for (size_t i = 0; i < page->comparison->row_count; i++) {
		if (!page->full[i])
			continue;
		page->failed |= npuq_print_value(page->to, before,
						 npuq_row_json(&page->comparison->rows[i]));
		before = ",\n";
	}
	fputs("\n]", page->to);
}

/* Rounded for the page. */
static json_t *short_json(double value)
{
	char text[32];

	snprintf(text, sizeof(text), "%.3g", value);
	return npuq_json_real(strtod(text, NULL));
}

static json_t *brief_json(const struct npuq_compare_row *row)
{
	const struct npuq_dump_entry *entry = npuq_row_entry(row);

	return json_pack("[I o o o o i o]", (json_int_t)row->op, npuq_text_json(row->op_name),
			 npuq_text_json(entry->op_type), npuq_json_known(entry->step),
			 npuq_tensor_name_json(row), row->verdict, short_json(row->error));
}

/* Escaped for the page, a byte takes up to six. */
static size_t escaped_length(const char *text)
{
	size_t length = 0;

	for (; *text; text++)
		length += *text < ' ' || *text > '~' || strchr("<\"\\", *text) ? 6 : 1;
	return length;
}

static size_t operators_per_brief_row(const struct npuq_comparison *comparison)
{
	size_t bytes = 0;

	for (const struct npuq_compare_row *row = comparison->rows;
	     row < comparison->rows + comparison->row_count; row++)
		if (row == comparison->rows || row->op != row[-1].op)
			bytes += BRIEF_OVERHEAD + escaped_length(row->op_name) +
				 escaped_length(npuq_row_entry(row)->op_type);
	return bytes / BRIEF_BYTES + 1;
}

static bool is_worse(const struct npuq_compare_row *row, const struct npuq_compare_row *than)
{
	if (!than)
		return true;
	if ((row->verdict == NPUQ_DIVERGES) != (than->verdict == NPUQ_DIVERGES))
		return row->verdict == NPUQ_DIVERGES;
	return row->error >= than->error;
}

static void print_brief_rows(struct page *page)
{
	const struct npuq_comparison *comparison = page->comparison;
	const struct npuq_compare_row *rows = comparison->rows, *worst = NULL;
	size_t share = operators_per_brief_row(comparison);
	const char *before = "\n";

	fprintf(page->to,
		",\n\"row_count\":%zu,\n\"operators_per_brief_row\":%zu,\n\"brief_rows\":[",
		comparison->row_count, share);
	for (size_t i = 0; i < comparison->row_count; i++) {
		if (!page->full[i] && is_worse(&rows[i], worst))
			worst = &rows[i];
		if (!worst ||
		    (i + 1 < comparison->row_count && rows[i + 1].op / share == rows[i].op / share))
			continue;
		page->failed |= npuq_print_value(page->to, before, brief_json(worst));
		before = ",\n";
		worst = NULL;
	}
	fputs("\n]", page->to);
}

static json_t *bins_json(const uint64_t bins[NPUQ_PICTURE_BINS])
{
	json_t *list = json_array();

	for (size_t i = 0; i < NPUQ_PICTURE_BINS; i++)
		json_array_append_new(list, json_integer((json_int_t)bins[i]));
	return list;
}

static json_t *picture_json(const struct npuq_picture *picture)
{
	json_t *cells = json_array();

	for (size_t row = 0; row < picture->rows; row++)
		for (size_t column = 0; column < picture->columns; column++)
			json_array_append_new(cells, short_json(picture->cells[row][column]));
	return json_pack("{sI sI sI so so so so so}", "width", (json_int_t)picture->width, "height",
			 (json_int_t)picture->height, "columns", (json_int_t)picture->columns,
			 "cells", cells, "low", npuq_json_real(picture->low), "high",
			 npuq_json_real(picture->high), "tested", bins_json(picture->bins[0]),
			 "reference", bins_json(picture->bins[1]));
}

static void print_pictures(struct page *page)
{
	const struct npuq_comparison *comparison = page->comparison;
	struct npuq_picture picture;

	fputs(",\n\"pictures\":[", page->to);
	for (size_t i = 0; i < MIN(comparison->ranking_count, PICTURES); i++) {
		const struct npuq_compare_row *row = comparison->ranking[i];
		bool drawn = row->has_metrics && !npuq_row_picture(comparison, row, &picture);

		page->failed |= npuq_print_value(page->to, i ? ",\n" : "\n",
						 drawn ? picture_json(&picture) : json_null());
	}
	fputs("\n]", page->to);
}

int npuq_report_page(const struct npuq_comparison *comparison, FILE *to)
{
	const char *mark = strstr(npuq_report_html, DATA_MARK);
	struct page page = { comparison, to, calloc(comparison->row_count + 1, sizeof(bool)) };

	if (!page.full)
		return npuq_fail_nomem();
	choose_full_rows(&page);
	fwrite(npuq_report_html, 1, mark - npuq_report_html, to);
	page.failed = npuq_print_findings(comparison, to);
	print_full_rows(&page);
	print_brief_rows(&page);
	print_pictures(&page);
	fprintf(to, "}%s", mark + strlen(DATA_MARK));
	free(page.full);
	return page.failed ? npuq_fail_nomem() : 0;
}
