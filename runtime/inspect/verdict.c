// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The verdict on one pair of tensors. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/error.h"
#include "inspect/verdict.h"

#define print_to(array, ...) snprintf(array, sizeof(array), __VA_ARGS__)

const char *npuq_verdict_name(enum npuq_verdict verdict)
{
	static const char *const names[] = { "identical", "agrees", "diverges", "skipped",
					     "unpaired" };

	return (size_t)verdict < ARRAY_SIZE(names) ? names[verdict] : "unknown";
}

static void add_note(struct npuq_row_text *text, const char *first, const char *second)
{
	size_t length = strlen(text->note);

	snprintf(text->note + length, sizeof(text->note) - length, "%s%s%s", length ? "; " : "",
		 first, second);
}

static void print_shape(struct npuq_row_text *text, const struct npuq_view *view)
{
	const int64_t flat = (int64_t)view->elements;
	struct npuq_shape shape = view->shape.rank ? view->shape : (struct npuq_shape){ &flat, 1 };
	size_t length = 0, room = sizeof(text->shape) - sizeof(",9223372036854775807]");

	for (size_t i = 0; i < shape.rank && length < room; i++)
		length += sprintf(text->shape + length, "%c%" PRId64, i ? ',' : '[', shape.dims[i]);
	memcpy(text->shape + length, "]", 2);
}

/* Indexes, counts and masks are right or wrong, however large they are. */
static bool is_discrete(enum npuq_dtype dtype)
{
	return dtype == NPUQ_DT_BOOL || dtype == NPUQ_DT_INT32 || dtype == NPUQ_DT_UINT32 ||
	       dtype == NPUQ_DT_INT64 || dtype == NPUQ_DT_UINT64;
}

/* The tests are so worded that NaN fails them. */
static enum npuq_verdict apply_limits(const struct npuq_thresholds *limits,
				      const struct npuq_metrics *metrics, bool discrete,
				      struct npuq_row_text *text)
{
	/* The metric of that name is 0 for a reference of zeros, which would pass anything. */
	double distance = metrics->root_mean_square_error * sqrt((double)metrics->count) /
			  metrics->reference_norm;
	double peak_error = metrics->max_absolute_error / metrics->reference_peak;

	if (metrics->identical)
		return NPUQ_IDENTICAL;
	if (metrics->lone_nonfinite)
		print_to(text->breach,
			 "NaN or infinity on one side only, in %" PRIu64 " of %" PRIu64 " values",
			 metrics->lone_nonfinite, metrics->count + metrics->shared_nonfinite);
	else if (limits->tolerance > 0 && metrics->max_absolute_error <= limits->tolerance)
		return NPUQ_AGREES;
	else if (discrete)
		print_to(text->breach, "values that must be equal differ");
	else if (!metrics->reference_peak)
		print_to(text->breach, "the reference is all zeros, but values reach %.3g",
			 metrics->max_absolute_error);
	else if (!(distance <= limits->max_distance))
		print_to(text->breach, "relative distance %.3g is above %g", distance,
			 limits->max_distance);
	else if (!(peak_error <= limits->max_peak_error))
		print_to(text->breach, "peak error %.3g is above %g", peak_error,
			 limits->max_peak_error);
	else if (!(metrics->cosine >= limits->min_cosine))
		print_to(text->breach, "cosine %.6f is below %g", metrics->cosine,
			 limits->min_cosine);
	return *text->breach ? NPUQ_DIVERGES : NPUQ_AGREES;
}

/* CANN's tool leaves nothing out, so NaN or infinity on both sides spoils its figures. */
static void make_nan(struct npuq_metrics *metrics)
{
	metrics->cosine = metrics->relative_distance = metrics->kl_divergence = NAN;
	metrics->max_absolute_error = metrics->mean_absolute_error = NAN;
	metrics->root_mean_square_error = NAN;
	metrics->accumulated_relative_error = metrics->max_relative_error = NAN;
	metrics->mean_relative_error = NAN;
	metrics->mean = metrics->deviation = NAN;
	metrics->reference_mean = metrics->reference_deviation = NAN;
}

static int measure(const struct npuq_tensor *tested, const struct npuq_tensor *reference,
		   enum npuq_order order, struct npuq_metrics *metrics, struct npuq_view *view)
{
	if (order == NPUQ_ORDER_DEVICE && tested->format != reference->format)
		return npuq_fail(-EINVAL, "the layouts differ, %s against %s",
				 npuq_format_name(tested->format) ?: "unknown",
				 npuq_format_name(reference->format) ?: "unknown");
	return npuq_tensor_compare(tested, reference, order, metrics, view);
}

static void note_mark(struct npuq_row_text *text, const char *whose, enum npuq_dump_mark mark)
{
	if (mark != NPUQ_DUMP_INTACT)
		add_note(text, whose,
			 mark == NPUQ_DUMP_MISSING ? " is missing from its dump" :
						     " may have changed while it was dumped");
}

void npuq_judge(const struct npuq_comparison *comparison, const struct npuq_dump_tensor *tested,
		const struct npuq_dump_tensor *reference, bool either_is_npy,
		struct npuq_compare_row *row, struct npuq_row_text *text)
{
	enum npuq_order order = either_is_npy ? NPUQ_ORDER_ORIGINAL : comparison->order;
	struct npuq_view view;
	bool discrete;

	*text->shape = *text->breach = *text->note = '\0';
	note_mark(text, "the tensor", tested->mark);
	note_mark(text, "the reference", reference->mark);
	if (tested->mark == NPUQ_DUMP_MISSING || reference->mark == NPUQ_DUMP_MISSING) {
		row->verdict = NPUQ_SKIPPED;
		return;
	}
	if (measure(&tested->tensor, &reference->tensor, order, &row->metrics, &view)) {
		add_note(text, npuq_last_error(), "");
		row->verdict = NPUQ_DIVERGES;
		return;
	}
	discrete = !view.numeric ||
		   (is_discrete(tested->tensor.dtype) && is_discrete(reference->tensor.dtype));
	row->has_metrics = true;
	row->verdict = apply_limits(&comparison->thresholds, &row->metrics, discrete, text);
	print_shape(text, &view);
	if (view.caveat)
		add_note(text, "compared as stored: ", view.caveat);
	if (row->metrics.shared_nonfinite)
		add_note(text, "both sides have NaN or infinity in the same places", "");
	if (row->metrics.shared_nonfinite && comparison->order == NPUQ_ORDER_DEVICE)
		make_nan(&row->metrics);
}
