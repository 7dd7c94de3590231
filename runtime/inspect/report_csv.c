// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A comparison as the table of CANN's tool, in which "NaN" means not applicable. */
#include <inttypes.h>
#include <limits.h>
#include <math.h>

#include "dumpfile/csv.h"
#include "inspect/findings.h"
#include "inspect/report.h"
#include "inspect/tree.h"
#include "tensor/kernels.h"
#include "tensor/types.h"

#define NOT_APPLICABLE ",NaN"
#define METRICS 10

struct layout {
	/* A side that is all .npy files has no column for addresses. */
	bool tested_addresses, reference_addresses;
	/* CANN compares one step at a time. Rows from more need a column to tell them apart. */
	bool places;
};

static bool is_dump(const struct npuq_dump_entry *entry)
{
	return entry && !container_of(entry, struct npuq_tree_file, entry)->fields.npy;
}

static struct layout choose_layout(const struct npuq_comparison *comparison)
{
	const struct npuq_compare_row *rows = comparison->rows;
	struct layout layout = {};

	for (size_t i = 0; i < comparison->row_count; i++) {
		layout.tested_addresses |= is_dump(rows[i].tested.entry);
		layout.reference_addresses |= is_dump(rows[i].reference.entry);
		if (rows[i].tested.entry)
			layout.places |=
				npuq_order_places(rows[i].tested.entry, rows->tested.entry) != 0;
	}
	return layout;
}

static void print_text(FILE *to, const char *text)
{
	putc_unlocked(',', to);
	npuq_csv_text(to, text);
}

static void print_side(FILE *to, const struct npuq_compared_side *side, bool addresses)
{
	print_text(to, side->entry ? side->entry->op_name : "*");
	print_text(to,
		   side->dtype == NPUQ_DT_UNDEFINED ? "NaN" : npuq_dtype_numpy_name(side->dtype));
	if (addresses && side->address)
		fprintf(to, ",%" PRIu64, side->address);
	else if (addresses)
		fputs_unlocked(NOT_APPLICABLE, to);
}

/*
 * As printf's %.3f or %.6f, which would take a sixth of a comparison of small tensors, except that
 * a NaN's sign is an accident and is left out.
 */
static void print_fixed(FILE *to, const char *before, double value, int decimals)
{
	double scaled = fabs(value) * (decimals == 3 ? 1e3 : 1e6), rounded = rint(scaled);
	char text[32], *start = text + sizeof(text);
	uint64_t digits;

	fputs_unlocked(before, to);
	/* Near a tie, the product's own rounding could tip the last digit. */
	if (!(scaled < 1e12) || fabs(scaled - rounded) > 0.499) {
		fprintf(to, "%.*f", decimals, isnan(value) ? NAN : value);
		return;
	}
	for (digits = (uint64_t)rounded; digits || decimals >= 0; digits /= 10) {
		*--start = (char)('0' + digits % 10);
		if (!--decimals)
			*--start = '.';
	}
	if (signbit(value))
		*--start = '-';
	fwrite_unlocked(start, 1, text + sizeof(text) - start, to);
}

static void print_moment(FILE *to, const char *before, double value)
{
	print_fixed(to, before, fabs(value) < 0.001 ? 0 : value, 3);
}

static void print_cosine(FILE *to, const struct npuq_metrics *metrics)
{
	double smaller = fmin(metrics->norm, metrics->reference_norm);
	bool ordinary =
		!metrics->lone_nonfinite && !metrics->shared_nonfinite && metrics->count != 1;

	if (ordinary && fmax(metrics->norm, metrics->reference_norm) <= NPUQ_EPSILON)
		fputs_unlocked(",1.0", to);
	else if (ordinary && smaller <= NPUQ_EPSILON * NPUQ_EPSILON)
		fputs_unlocked(NOT_APPLICABLE, to);
	else
		print_fixed(to, ",", metrics->cosine, 6);
}

static void print_metrics(FILE *to, const struct npuq_compare_row *row, enum npuq_order order)
{
	const struct npuq_metrics *metrics = &row->metrics;
	bool cosine_only = order == NPUQ_ORDER_DEVICE && row->tested.dtype == NPUQ_DT_BOOL &&
			   row->reference.dtype == NPUQ_DT_BOOL;

	if (row->has_metrics)
		print_cosine(to, metrics);
	if (!row->has_metrics || cosine_only) {
		for (int i = row->has_metrics; i < METRICS; i++)
			fputs_unlocked(NOT_APPLICABLE, to);
		return;
	}
	print_fixed(to, ",", metrics->max_absolute_error, 6);
	print_fixed(to, ",", metrics->accumulated_relative_error, 6);
	print_fixed(to, ",", metrics->relative_distance, 6);
	print_fixed(to, ",", metrics->kl_divergence, 6);
	print_moment(to, ",\"(", metrics->mean);
	print_moment(to, ";", metrics->deviation);
	print_moment(to, "),(", metrics->reference_mean);
	print_moment(to, ";", metrics->reference_deviation);
	print_fixed(to, ")\",", metrics->mean_absolute_error, 6);
	print_fixed(to, ",", metrics->root_mean_square_error, 6);
	print_fixed(to, ",", metrics->max_relative_error, 6);
	print_fixed(to, ",", metrics->mean_relative_error, 6);
}

static void print_row(FILE *to, const struct npuq_compare_row *row, struct layout layout,
		      enum npuq_order order)
{
	const struct npuq_dump_entry *entry = npuq_row_entry(row);
	char text[PATH_MAX];

	fprintf(to, "%zu", row->op);
	print_text(to, *entry->op_type ? entry->op_type : "NaN");
	print_side(to, &row->tested, layout.tested_addresses);
	print_side(to, &row->reference, layout.reference_addresses);
	if (row->has_tensor)
		snprintf(text, sizeof(text), "%.4000s:%s:%u", entry->op_name,
			 npuq_role_name(row->role), row->index);
	print_text(to, row->has_tensor ? text : "NaN");
	print_text(to, *row->shape ? row->shape : "NaN");
	print_metrics(to, row, order);
	/* The columns do not show these causes. */
	print_text(to, !*row->note && (!row->has_metrics || row->metrics.shapes_differ) ?
			       row->breach :
			       row->note);
	if (layout.places)
		print_text(to, npuq_place_text(text, sizeof(text), entry));
	fputs_unlocked("\r\n", to);
}

void npuq_report_csv(const struct npuq_comparison *comparison, FILE *to)
{
	struct layout layout = choose_layout(comparison);

	flockfile(to);
	fprintf(to,
		"Index,OpType,NPUDump,DataType%s,GroundTruth,DataType%s,TensorIndex,Shape,"
		"CosineSimilarity,MaxAbsoluteError,AccumulatedRelativeError,"
		"RelativeEuclideanDistance,KullbackLeiblerDivergence,StandardDeviation,"
		"MeanAbsoluteError,RootMeanSquareError,MaxRelativeError,MeanRelativeError,"
		"CompareFailReason%s\r\n",
		layout.tested_addresses ? ",Address" : "",
		layout.reference_addresses ? ",Address" : "", layout.places ? ",Place" : "");
	for (size_t i = 0; i < comparison->row_count; i++)
		print_row(to, &comparison->rows[i], layout, comparison->order);
	funlockfile(to);
}
