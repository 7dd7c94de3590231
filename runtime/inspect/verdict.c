// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The verdict on one pair of tensors. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "common/error.h"
#include "inspect/verdict.h"
#include "tensor/locate.h"

/* The limits on a patch's error and on any one value's: in max_distance, and in the noise. */
#define PATCH_SHARE 0.5
#define VALUE_SHARE 2
#define PATCH_NOISES 45
#define VALUE_NOISES 130
/* A smaller max_distance does not tighten them: such errors are not even located. */
#define LEAST_DISTANCE (4 * NPUQ_NEGLIGIBLE_ERROR)

const char *npuq_verdict_name(enum npuq_verdict verdict)
{
	static const char *const names[] = { "identical", "agrees", "diverges", "skipped",
					     "unpaired" };

	return (size_t)verdict < ARRAY_SIZE(names) ? names[verdict] : "unknown";
}

void npuq_add_note(struct npuq_row_text *text, const char *first, const char *second)
{
	size_t length = strlen(text->note);

	snprintf(text->note + length, sizeof(text->note) - length, "%s%s%s", length ? "; " : "",
		 first, second);
}

void npuq_print_shape(char text[NPUQ_SHAPE_TEXT], const struct npuq_view *view)
{
	const int64_t flat = (int64_t)view->elements;
	struct npuq_shape shape = view->shape.rank ? view->shape : (struct npuq_shape){ &flat, 1 };
	size_t length = 0, room = NPUQ_SHAPE_TEXT - sizeof(",9223372036854775807]");

	for (size_t i = 0; i < shape.rank && length < room; i++)
		length += sprintf(text + length, "%c%" PRId64, i ? ',' : '[', shape.dims[i]);
	memcpy(text + length, "]", 2);
}

bool npuq_is_discrete(enum npuq_dtype dtype)
{
	return dtype == NPUQ_DT_BOOL || dtype == NPUQ_DT_INT32 || dtype == NPUQ_DT_UINT32 ||
	       dtype == NPUQ_DT_INT64 || dtype == NPUQ_DT_UINT64;
}

/* Such as "[0,5,:,:]", with a colon for each axis that @patch spans. */
static const char *place_text(char text[NPUQ_SHAPE_TEXT], const struct npuq_view *view,
			      uint64_t place, enum npuq_patch patch)
{
	size_t rank = view->shape.rank, from_end = 0;
	char *start = text + NPUQ_SHAPE_TEXT - sizeof("]"), index[24];

	memcpy(start, "]", sizeof("]"));
	place /= view->values / view->elements;
	if (!rank || rank > NPUQ_MAX_RANK) {
		snprintf(text, NPUQ_SHAPE_TEXT, "[%" PRIu64 "]", place);
		return text;
	}
	while (rank--) {
		uint64_t size = view->shape.dims[rank];
		bool spanned = size > 1 && ((patch == NPUQ_PATCH_COLUMN && from_end) ||
					    (patch == NPUQ_PATCH_ROW && !from_end) ||
					    (patch == NPUQ_PATCH_PLANE && from_end < 2));
		int length = spanned ? print_to(index, ",:") :
				       print_to(index, ",%" PRIu64, place % size);

		start = memcpy(start - length, index, length);
		place /= size;
		from_end += size > 1;
	}
	*start = '[';
	return start;
}

/* Rounding spreads over a tensor, so a part of it is also held against the noise in the rest. */
static void apply_robust_limits(double max_distance, const struct npuq_metrics *metrics,
				const struct npuq_view *view, struct npuq_row_text *text)
{
	double least = MAX(max_distance, LEAST_DISTANCE);
	double patch_limit = MAX(PATCH_SHARE * least, PATCH_NOISES * metrics->noise);
	double value_limit = MAX(VALUE_SHARE * least, VALUE_NOISES * metrics->noise);
	char place[NPUQ_SHAPE_TEXT];

	if (!(metrics->patch_error <= patch_limit))
		print_to(text->breach, "robust error %.3g %s%s is above %.3g", metrics->patch_error,
			 metrics->patch == NPUQ_PATCH_TILE ? "in the tile at " : "in ",
			 place_text(place, view, metrics->patch_place, metrics->patch),
			 patch_limit);
	else if (!(metrics->robust_distance <= max_distance))
		print_to(text->breach, "robust distance %.3g is above %g", metrics->robust_distance,
			 max_distance);
	else if (!(metrics->largest_robust_error <= value_limit))
		print_to(text->breach, "robust error %.3g at %s is above %.3g",
			 metrics->largest_robust_error,
			 place_text(place, view, metrics->largest_place, NPUQ_PATCH_NONE),
			 value_limit);
	else if (!(fabs(metrics->offset) <= least))
		print_to(text->breach, "offset %.3g is beyond %g", metrics->offset, least);
}

/* The tests are so worded that NaN fails them. */
static enum npuq_verdict apply_limits(const struct npuq_thresholds *limits,
				      const struct npuq_metrics *metrics, bool discrete,
				      const struct npuq_view *view, struct npuq_row_text *text)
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
	else if (metrics->unlike_masks && !limits->max_distance)
		print_to(text->breach, "the masks' values differ");
	else if ((limits->tolerance > 0 || metrics->unlike_masks) &&
		 metrics->max_absolute_error <= limits->tolerance)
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
	else
		apply_robust_limits(limits->max_distance, metrics, view, text);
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

void npuq_reject_shapes(const struct npuq_view *reference, struct npuq_compare_row *row,
			struct npuq_row_text *text)
{
	char shape[NPUQ_SHAPE_TEXT];

	npuq_print_shape(shape, reference);
	print_to(text->breach, "the shapes differ, %.120s against %.120s", text->shape, shape);
	row->verdict = NPUQ_DIVERGES;
	row->error = NPUQ_GROSS_ERROR;
}

void npuq_judge_values(const struct npuq_compare_opts *opts, const struct npuq_tensor *tested,
		       const struct npuq_tensor *reference, enum npuq_order order,
		       struct npuq_compare_row *row, struct npuq_row_text *text)
{
	struct npuq_metrics *metrics = &row->metrics;
	struct npuq_view view, other;
	bool discrete;

	if (measure(tested, reference, order, metrics, &view)) {
		npuq_add_note(text, npuq_last_error(), "");
		row->verdict = NPUQ_DIVERGES;
		row->error = NPUQ_GROSS_ERROR;
		return;
	}
	discrete = !view.numeric || npuq_is_discrete(tested->dtype) ||
		   npuq_is_discrete(reference->dtype);
	row->has_metrics = true;
	row->verdict = apply_limits(opts->thresholds, metrics, discrete, &view, text);
	row->error = metrics->robust_distance;
	if (row->verdict == NPUQ_DIVERGES && (discrete || metrics->lone_nonfinite))
		row->error = NPUQ_GROSS_ERROR;
	npuq_print_shape(text->shape, &view);
	if (metrics->shapes_differ && !opts->any_shape) {
		other = view;
		npuq_tensor_view(reference, order, &other);
		npuq_reject_shapes(&other, row, text);
	}
	if (view.caveat || (metrics->shapes_differ && opts->any_shape))
		npuq_add_note(text, "compared as stored: ", view.caveat ?: "the shapes differ");
	if (metrics->unlike_masks)
		npuq_add_note(text, "both sides are masked, with different values", "");
	if (metrics->shared_nonfinite)
		npuq_add_note(text, "both sides have NaN or infinity in the same places", "");
	if (metrics->shared_nonfinite && opts->order == NPUQ_ORDER_DEVICE)
		make_nan(metrics);
}

enum npuq_order npuq_order_for(enum npuq_order wanted, const struct npuq_loaded_tensor *a,
			       const struct npuq_loaded_tensor *b)
{
	return a->file->fields.npy || b->file->fields.npy ? NPUQ_ORDER_ORIGINAL : wanted;
}
