// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The verdict on a pair of tensors from their statistics. */
#include <inttypes.h>
#include <sys/param.h>

#include "common/error.h"
#include "inspect/verdict.h"
#include "tensor/scale.h"

#define ALL_COLUMNS (NPUQ_STATS_DEFAULT | NPUQ_STATS_L2NORM)
#define SUMS (NPUQ_STATS_AVG | NPUQ_STATS_L2NORM)
#define SIZES (NPUQ_STATS_MAX | NPUQ_STATS_MIN | SUMS)
/* Files give six digits. */
#define PRINTING_ERROR 1e-5
/* A range stands in for a missing norm. It is about this many deviations. */
#define DEVIATIONS_IN_RANGE 8

struct hearing {
	const struct npuq_thresholds *limits;
	bool discrete;
	/* The figures that both sides give, and that mean something. */
	uint32_t columns;
	struct npuq_stats a, b;
	struct npuq_compare_row *row;
	struct npuq_row_text *text;
};

/* A tensor is taken as the file of statistics took the other: as stored, if the layouts are alike. */
static int take_figures(const struct npuq_loaded_tensor *loaded, const struct npuq_tensor *other,
			struct npuq_recorded_stats *figures, struct npuq_view *view)
{
	const struct npuq_tensor *tensor = &loaded->tensor->tensor;
	enum npuq_order order = NPUQ_FORMAT_PRIMARY(tensor->format) == other->format ?
					NPUQ_ORDER_DEVICE :
					NPUQ_ORDER_ORIGINAL;
	int ret;

	if (loaded->recorded) {
		*figures = *loaded->recorded;
		*view = (struct npuq_view){ tensor->format, tensor->shape, figures->stats.count };
		return 0;
	}
	ret = npuq_tensor_view(tensor, order, view);
	if (!ret)
		ret = npuq_tensor_stats(tensor, order, &figures->stats);
	figures->columns = !ret && view->numeric ? ALL_COLUMNS : 0;
	return ret;
}

static bool is_plain(enum npuq_format format)
{
	return format == NPUQ_FORMAT_ND || format == NPUQ_FORMAT_RESERVED ||
	       npuq_format_letters(format);
}

static bool layouts_differ(const struct npuq_view *a, const struct npuq_view *b)
{
	return a->format != b->format &&
	       (!is_plain(a->format) || !is_plain(b->format) ||
		(npuq_format_letters(a->format) && npuq_format_letters(b->format)));
}

/* Adds the zeros that the other side's layout is padded with. */
static void pad(struct npuq_stats *stats, uint64_t count)
{
	stats->mean *= (double)stats->count / (double)count;
	stats->min = MIN(stats->min, 0);
	stats->max = MAX(stats->max, 0);
	stats->count = count;
}

static void hear_count(struct hearing *hearing, enum npuq_stats_columns column, const char *name,
		       uint64_t count, uint64_t reference)
{
	if (!(hearing->columns & column) || count == reference ||
	    hearing->row->error >= NPUQ_GROSS_ERROR)
		return;
	print_to(hearing->text->breach, "%s in %" PRIu64 " values, against %" PRIu64, name, count,
		 reference);
	hearing->row->error = NPUQ_GROSS_ERROR;
}

/* The difference is measured against the reference's figure, or against @least if that is larger. */
static void hear_figure(struct hearing *hearing, enum npuq_stats_columns column, const char *name,
			long double value, long double reference, double least)
{
	double difference = (double)fabsl(value - reference), limit = hearing->limits->max_distance;
	double error = difference / MAX((double)fabsl(reference), least);

	if (!(hearing->columns & column) || value == reference ||
	    (isnan(value) && isnan(reference)) || difference <= hearing->limits->tolerance)
		return;
	if (error <= PRINTING_ERROR && !(hearing->discrete && !(column & SUMS)))
		return;
	if (hearing->discrete || !(error < NPUQ_GROSS_ERROR))
		error = NPUQ_GROSS_ERROR;
	if (error <= hearing->row->error)
		return;
	hearing->row->error = error;
	if (error > limit || error >= NPUQ_GROSS_ERROR)
		print_to(hearing->text->breach, "%s %.7Lg against %.7Lg", name, value, reference);
}

static bool has_mask(const struct hearing *hearing)
{
	const struct npuq_stats *a = &hearing->a, *b = &hearing->b;

	return !hearing->discrete && (~hearing->columns & (NPUQ_STATS_MIN | NPUQ_STATS_MAX)) == 0 &&
	       b->min <= NPUQ_HIGHEST_FILL && fabsl(b->max) < NPUQ_LARGE_VALUE &&
	       a->min <= NPUQ_HIGHEST_FILL;
}

/* Tensors' extremes pass over NaN, where a file that does not count NaN has it for an extreme. */
static void spread_nan(struct npuq_stats *stats)
{
	if (stats->nan_count || isnan(stats->min) || isnan(stats->max))
		stats->min = stats->max = stats->mean = stats->l2norm = NAN;
}

/*
 * An extreme near 0 is as far off as any value, and so is measured against the mean. The mean is
 * measured against the values' size.
 */
static void hear_figures(struct hearing *hearing)
{
	struct npuq_stats *a = &hearing->a, *b = &hearing->b;
	double root = sqrt((double)b->count), size = 0, least = fabs(b->mean);

	if (!(hearing->columns & NPUQ_STATS_NAN)) {
		spread_nan(a);
		spread_nan(b);
	}
	if (hearing->columns & NPUQ_STATS_L2NORM)
		size = b->l2norm / root;
	else if (!(~hearing->columns & (NPUQ_STATS_MIN | NPUQ_STATS_MAX)))
		size = (double)(b->max - b->min) / DEVIATIONS_IN_RANGE;
	if (!(hearing->columns & NPUQ_STATS_AVG))
		least = size;
	if (has_mask(hearing)) {
		npuq_add_note(hearing->text, "a mask outweighs all but the maximum", "");
		if (a->min != b->min && npuq_both_masked((double)a->min, (double)b->min))
			hearing->columns &= ~(NPUQ_STATS_MIN | SUMS | NPUQ_STATS_NEGATIVE_INF);
		least = 1;
	}
	least = isfinite(least) ? least : 0;
	hear_count(hearing, NPUQ_STATS_NAN, "NaN", a->nan_count, b->nan_count);
	hear_count(hearing, NPUQ_STATS_POSITIVE_INF, "infinity", a->positive_inf_count,
		   b->positive_inf_count);
	hear_count(hearing, NPUQ_STATS_NEGATIVE_INF, "minus infinity", a->negative_inf_count,
		   b->negative_inf_count);
	hear_figure(hearing, NPUQ_STATS_MAX, "maximum", a->max, b->max, least);
	hear_figure(hearing, NPUQ_STATS_MIN, "minimum", a->min, b->min, least);
	hear_figure(hearing, NPUQ_STATS_AVG, "mean", a->mean, b->mean, isfinite(size) ? size : 0);
	hear_figure(hearing, NPUQ_STATS_L2NORM, "root mean square", a->l2norm / root,
		    b->l2norm / root, 0);
}

void npuq_judge_statistics(const struct npuq_compare_opts *opts,
			   const struct npuq_loaded_tensor *tested,
			   const struct npuq_loaded_tensor *reference, struct npuq_compare_row *row,
			   struct npuq_row_text *text)
{
	const struct npuq_tensor *a = &tested->tensor->tensor, *b = &reference->tensor->tensor;
	struct hearing hearing = { opts->thresholds,
				   npuq_is_discrete(a->dtype) && npuq_is_discrete(b->dtype),
				   .row = row, .text = text };
	struct npuq_view views[2];
	bool padded;

	if (take_figures(tested, b, &text->stats[0], &views[0]) ||
	    take_figures(reference, a, &text->stats[1], &views[1])) {
		npuq_add_note(text, npuq_last_error(), "");
		row->verdict = NPUQ_DIVERGES;
		row->error = NPUQ_GROSS_ERROR;
		return;
	}
	row->tested.statistics = &text->stats[0];
	row->reference.statistics = &text->stats[1];
	hearing.columns = text->stats[0].columns & text->stats[1].columns;
	hearing.a = text->stats[0].stats;
	hearing.b = text->stats[1].stats;
	npuq_print_shape(text->shape, &views[0]);
	padded = hearing.a.count != hearing.b.count && layouts_differ(&views[0], &views[1]) &&
		 !is_plain(views[hearing.a.count < hearing.b.count].format);
	if ((hearing.columns && hearing.a.count != hearing.b.count && !padded) ||
	    (!opts->any_shape && !layouts_differ(&views[0], &views[1]) &&
	     !npuq_same_shape(views[0].shape, views[1].shape))) {
		npuq_reject_shapes(&views[1], row, text);
		return;
	}
	if (padded) {
		pad(&hearing.a, MAX(hearing.a.count, hearing.b.count));
		pad(&hearing.b, hearing.a.count);
	}
	hear_figures(&hearing);
	if (*text->breach)
		row->verdict = NPUQ_DIVERGES;
	else if (hearing.columns & SIZES)
		row->verdict = NPUQ_AGREES;
	else
		npuq_add_note(text, "the statistics have no figure of the values in common", "");
}
