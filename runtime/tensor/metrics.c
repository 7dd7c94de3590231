// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Comparing two tensors: one pass for the sums and extremes, and one for what depends on those. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/error.h"
#include "common/parallel.h"
#include "tensor/locate.h"
#include "tensor/types.h"

/* The values decoded at once. Both sides' doubles stay in the first-level cache. */
#define PIECE 1024
/* Each thread that converts layouts holds two slabs. */
#define MAX_CONVERTING_THREADS 16

/* Enough to tell whether the error is worth locating. */
#define SCALE_SAMPLES 64

/* The results for one slab. They are added up in order, so threads cannot change the outcome. */
struct part {
	struct npuq_pair_sums sums;
	struct npuq_pair_spread spread;
	uint64_t shared_nonfinite, lone_nonfinite, unlike_masks;
	bool cleared_masks, bytes_differ;
	bool out_of_memory;
};

struct comparison {
	const struct npuq_kernels *kernels;
	struct npuq_plan plans[2];
	size_t slab_elements;
	struct part *parts;
	/* A double cannot tell all their values apart. */
	bool long_integers;
	bool may_have_masks;
	/* At most what npuq_locate_error() would measure errors against. */
	double least_size;
	bool second_pass;
	struct npuq_side_frame frames[2];
};

static const struct part empty_part = {
	.sums.a = { .min = INFINITY, .max = -INFINITY },
	.sums.b = { .min = INFINITY, .max = -INFINITY },
};

static double larger(double a, double b)
{
	return a > b ? a : b;
}

static void add_side(struct npuq_side_sums *total, const struct npuq_side_sums *more)
{
	total->sum += more->sum;
	total->squares += more->squares;
	total->min = -larger(-total->min, -more->min);
	total->max = larger(total->max, more->max);
}

static void add_sums(struct npuq_pair_sums *total, const struct npuq_pair_sums *more)
{
	add_side(&total->a, &more->a);
	add_side(&total->b, &more->b);
	total->products += more->products;
	total->errors += more->errors;
	total->squared_errors += more->squared_errors;
	total->max_error = larger(total->max_error, more->max_error);
	total->relative_errors += more->relative_errors;
	total->max_relative_error = larger(total->max_relative_error, more->max_relative_error);
	total->squared_robust_errors += more->squared_robust_errors;
	total->max_robust_error = larger(total->max_robust_error, more->max_robust_error);
}

static void add_spread(struct npuq_pair_spread *total, const struct npuq_pair_spread *more)
{
	total->a.squared_deviations += more->a.squared_deviations;
	total->a.weights += more->a.weights;
	total->b.squared_deviations += more->b.squared_deviations;
	total->b.weights += more->b.weights;
	total->log_ratios += more->log_ratios;
}

/* Closes up the places where both are NaN or the same infinity. Returns how many are left. */
static size_t drop_shared_nonfinite(double *a, double *b, size_t count, uint64_t *lone)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		if (!isfinite(a[i]) || !isfinite(b[i])) {
			if (a[i] == b[i] || (isnan(a[i]) && isnan(b[i])))
				continue;
			++*lone;
		}
		a[kept] = a[i];
		b[kept++] = b[i];
	}
	return kept;
}

static void sum_piece(const struct comparison *comparison, double *a, double *b, size_t count,
		      struct part *part)
{
	struct npuq_pair_sums sums;

	comparison->kernels->sum_pairs(a, b, count, comparison->least_size, &sums);
	if (comparison->may_have_masks && sums.a.min <= NPUQ_HIGHEST_FILL &&
	    (sums.max_error >= 1 || isinf(sums.b.squares))) {
		part->cleared_masks = true;
		part->unlike_masks += npuq_clear_unlike_masks(a, b, count, 0);
		comparison->kernels->sum_pairs(a, b, count, comparison->least_size, &sums);
	}
	if (!isfinite(sums.errors)) {
		size_t kept = drop_shared_nonfinite(a, b, count, &part->lone_nonfinite);

		part->shared_nonfinite += count - kept;
		comparison->kernels->sum_pairs(a, b, kept, comparison->least_size, &sums);
	}
	add_sums(&part->sums, &sums);
}

static void spread_piece(const struct comparison *comparison, double *a, double *b, size_t count,
			 struct part *part)
{
	struct npuq_pair_spread spread;
	uint64_t counted_before = 0;

	if (part->cleared_masks)
		npuq_clear_unlike_masks(a, b, count, 0);
	if (part->shared_nonfinite)
		count = drop_shared_nonfinite(a, b, count, &counted_before);
	comparison->kernels->spread_pairs(a, b, count, comparison->frames, &spread);
	add_spread(&part->spread, &spread);
}

static void compare_values(const struct comparison *comparison, const uint8_t *const data[2],
			   size_t count, struct part *part)
{
	_Alignas(64) double values[2][PIECE];

	for (size_t done = 0; done < count; done += PIECE) {
		size_t length = MIN(count - done, PIECE);

		for (size_t side = 0; side < 2; side++) {
			enum npuq_encoding encoding = comparison->plans[side].encoding;

			comparison->kernels->to_doubles(
				encoding, data[side] + done * npuq_encoding_bytes(encoding), length,
				values[side]);
		}
		if (comparison->second_pass)
			spread_piece(comparison, values[0], values[1], length, part);
		else
			sum_piece(comparison, values[0], values[1], length, part);
	}
	if (comparison->long_integers && !comparison->second_pass)
		part->bytes_differ = memcmp(data[0], data[1], count * sizeof(int64_t)) != 0;
}

static void compare_slab(void *context, size_t index)
{
	const struct comparison *comparison = context;
	const struct npuq_plan *plans = comparison->plans;
	uint64_t first = index * comparison->slab_elements, left = plans->view.elements - first;
	size_t count = MIN(left, comparison->slab_elements);
	struct part part = comparison->parts[index];
	void *copies[2] = {};
	const uint8_t *const data[2] = {
		npuq_plan_fetch(&plans[0], first, count, &copies[0]),
		npuq_plan_fetch(&plans[1], first, count, &copies[1]),
	};

	if (data[0] && data[1])
		compare_values(comparison, data, count * plans->values_per_element, &part);
	else
		part.out_of_memory = true;
	comparison->parts[index] = part;
	free(copies[0]);
	free(copies[1]);
}

static struct part run_pass(struct comparison *comparison, size_t slabs)
{
	bool direct = npuq_plan_is_direct(&comparison->plans[0]) &&
		      npuq_plan_is_direct(&comparison->plans[1]);
	struct part total = empty_part;

	npuq_parallel(slabs, direct ? NPUQ_ALL_CORES : MAX_CONVERTING_THREADS, compare_slab,
		      comparison);
	for (size_t i = 0; i < slabs; i++) {
		const struct part *part = &comparison->parts[i];

		add_sums(&total.sums, &part->sums);
		add_spread(&total.spread, &part->spread);
		total.shared_nonfinite += part->shared_nonfinite;
		total.lone_nonfinite += part->lone_nonfinite;
		total.unlike_masks += part->unlike_masks;
		total.cleared_masks |= part->cleared_masks;
		total.bytes_differ |= part->bytes_differ;
		total.out_of_memory |= part->out_of_memory;
	}
	return total;
}

/* Weights run from 0 to 1, unless all the values are the same. */
static struct npuq_side_frame frame_of(const struct npuq_side_sums *side, double count)
{
	bool constant = !(side->max > side->min);

	return (struct npuq_side_frame){
		.mean = side->sum / count,
		.origin = constant ? 0 : side->min,
		.scale = constant ? 1 : 1 / (side->max - side->min),
	};
}

static double cosine_of(const struct npuq_pair_sums *sums, uint64_t count)
{
	double norms = sqrt(sums->a.squares) * sqrt(sums->b.squares), cosine;

	if (!sums->errors || (count == 1 && isfinite(sums->errors)))
		return 1;
	cosine = sums->products / norms;
	return cosine > 1 ? 1 : cosine;
}

static double kl_divergence_of(const struct part *total)
{
	const struct npuq_pair_spread *spread = &total->spread;
	double divergence =
		spread->log_ratios / spread->a.weights + log(spread->b.weights / spread->a.weights);

	if (total->lone_nonfinite)
		return NAN;
	return !total->sums.errors || divergence < NPUQ_EPSILON ? 0 : divergence;
}

static struct npuq_metrics metrics_of(const struct part *total, uint64_t count)
{
	const struct npuq_pair_sums *sums = &total->sums;
	double divisor = count ? (double)count : 1, reference_norm = sqrt(sums->b.squares);

	return (struct npuq_metrics){
		.cosine = cosine_of(sums, count),
		.max_absolute_error = isnan(sums->errors) ? NAN : sums->max_error,
		.accumulated_relative_error = sums->relative_errors,
		.relative_distance = reference_norm <= NPUQ_EPSILON ?
					     0 :
					     sqrt(sums->squared_errors) / reference_norm,
		.kl_divergence = kl_divergence_of(total),
		.mean = sums->a.sum / divisor,
		.deviation = sqrt(total->spread.a.squared_deviations / divisor),
		.reference_mean = sums->b.sum / divisor,
		.reference_deviation = sqrt(total->spread.b.squared_deviations / divisor),
		.mean_absolute_error = sums->errors / divisor,
		.root_mean_square_error = sqrt(sums->squared_errors / divisor),
		.max_relative_error = isnan(sums->relative_errors) ? NAN : sums->max_relative_error,
		.mean_relative_error = sums->relative_errors / divisor,
		.norm = sqrt(sums->a.squares),
		.reference_norm = reference_norm,
		.reference_peak = larger(0, larger(-sums->b.min, sums->b.max)),
		.robust_distance = sqrt(sums->squared_robust_errors / divisor),
		.largest_robust_error = sums->max_robust_error,
		.count = count,
		.shared_nonfinite = total->shared_nonfinite,
		.lone_nonfinite = total->lone_nonfinite,
		.unlike_masks = total->unlike_masks,
		.of_probabilities = sums->b.min >= 0 && sums->b.max <= 1,
		.identical = !sums->errors && !total->unlike_masks && !total->bytes_differ,
	};
}

static int run_passes(struct comparison *comparison, struct npuq_metrics *out,
		      struct npuq_pair_survey *survey)
{
	const struct npuq_plan *plans = comparison->plans;
	size_t widest = plans[plans[0].element_bytes < plans[1].element_bytes].element_bytes, slabs;
	struct part only, total;
	uint64_t count;

	comparison->slab_elements = NPUQ_SLAB_BYTES / widest;
	slabs = DIV_ROUND_UP(plans->view.elements, comparison->slab_elements);
	comparison->parts = slabs > 1 ? calloc(slabs, sizeof(only)) : &only;
	if (!comparison->parts)
		return npuq_fail_nomem();
	for (size_t i = 0; i < slabs; i++)
		comparison->parts[i] = empty_part;

	total = run_pass(comparison, slabs);
	count = plans->view.values - total.shared_nonfinite;
	comparison->frames[0] = frame_of(&total.sums.a, (double)count);
	comparison->frames[1] = frame_of(&total.sums.b, (double)count);
	comparison->second_pass = true;
	total = run_pass(comparison, slabs);

	if (slabs > 1)
		free(comparison->parts);
	comparison->parts = NULL;
	if (total.out_of_memory)
		return npuq_fail_nomem();
	*out = metrics_of(&total, count);
	out->typical_size = comparison->least_size;
	*survey = (struct npuq_pair_survey){ { total.sums.a.min, total.sums.b.min },
					     { total.sums.a.max, total.sums.b.max },
					     total.cleared_masks };
	return 0;
}

bool npuq_same_shape(struct npuq_shape a, struct npuq_shape b)
{
	size_t i = 0, j = 0;

	for (; a.rank && b.rank; i++, j++) {
		while (i < a.rank && a.dims[i] == 1)
			i++;
		while (j < b.rank && b.dims[j] == 1)
			j++;
		if (i == a.rank || j == b.rank)
			return i == a.rank && j == b.rank;
		if (a.dims[i] != b.dims[j])
			return false;
	}
	return true;
}

/* Makes @plan again with @other's view as the original, if that is known and @tensor fits it. */
static bool follow(const struct npuq_tensor *tensor, struct npuq_plan *plan,
		   const struct npuq_tensor *guide, const struct npuq_plan *other)
{
	struct npuq_tensor guided = *tensor;
	struct npuq_plan attempt;

	if (other->view.caveat || !other->view.shape.rank)
		return false;
	if (guided.groups == NPUQ_GROUPS_UNKNOWN && npuq_format_has_groups(guide->format))
		guided.groups = npuq_tensor_groups(guide);
	guided.original_shape = other->view.shape;
	if (npuq_format_letters(other->view.format))
		guided.original_format = other->view.format;
	if (npuq_plan_make(&guided, NPUQ_ORDER_ORIGINAL, &attempt) || attempt.view.caveat ||
	    !npuq_same_shape(attempt.view.shape, other->view.shape))
		return false;
	/* A recorded shape may be permuted, but never cut down to fit. */
	if (!plan->view.caveat && attempt.view.elements != plan->view.elements)
		return false;
	*plan = attempt;
	return true;
}

static bool in_one_order(const struct npuq_view *a, const struct npuq_view *b)
{
	bool both_named = npuq_format_letters(a->format) && npuq_format_letters(b->format);

	return !a->caveat && !b->caveat && npuq_same_shape(a->shape, b->shape) &&
	       (a->format == b->format || !both_named);
}

/* A device layout saved as it was, to a .npy file say, keeps its shape but is called ND. */
static bool stored_alike(const struct npuq_view *a, const struct npuq_view *b)
{
	return a->format == b->format ||
	       ((a->format == NPUQ_FORMAT_ND || b->format == NPUQ_FORMAT_ND) &&
		a->shape.rank == b->shape.rank && npuq_same_shape(a->shape, b->shape));
}

static bool same_axes(const struct npuq_plan *a, const struct npuq_plan *b)
{
	return a->axis_count == b->axis_count &&
	       !memcmp(a->axes, b->axes, a->axis_count * sizeof(*a->axes)) &&
	       !a->grouping.kernels_per_group && !b->grouping.kernels_per_group;
}

static int plan_both(const struct npuq_tensor *tensor, const struct npuq_tensor *reference,
		     enum npuq_order order, struct npuq_plan plans[2])
{
	struct npuq_view *a = &plans[0].view, *b = &plans[1].view;
	int ret;

	ret = npuq_plan_make(tensor, order, &plans[0]);
	if (ret)
		return ret;
	ret = npuq_plan_make(reference, order, &plans[1]);
	if (ret)
		return npuq_fail_in(ret, "the reference");
	if (order == NPUQ_ORDER_ORIGINAL && !in_one_order(a, b) &&
	    !follow(tensor, &plans[0], reference, &plans[1]))
		follow(reference, &plans[1], tensor, &plans[0]);

	/* Bytes without a type are read, and exported, as INT8. */
	if (plans[0].dtype == NPUQ_DT_INT8 && plans[1].dtype == NPUQ_DT_INT8)
		a->numeric = b->numeric = a->numeric && b->numeric;
	if (a->numeric != b->numeric || plans[0].values_per_element != plans[1].values_per_element)
		return npuq_fail(-EINVAL, "type %s cannot be compared with %s",
				 npuq_dtype_name(tensor->dtype) ?: "unknown",
				 npuq_dtype_name(reference->dtype) ?: "unknown");
	if ((a->caveat || b->caveat) && !stored_alike(a, b))
		return npuq_fail(-EINVAL, "the layouts differ, %s against %s, and %s",
				 npuq_format_name(a->format) ?: "unknown",
				 npuq_format_name(b->format) ?: "unknown", a->caveat ?: b->caveat);
	if (a->elements != b->elements)
		return npuq_fail(-EINVAL, "the lengths differ, %" PRIu64 " against %" PRIu64,
				 a->elements, b->elements);
	return 0;
}

/* What fits in one slab is converted once, instead of in each pass. */
static void convert_in_advance(struct npuq_plan *plan, void **copy)
{
	if (!plan->view.elements ||
	    plan->view.elements > NPUQ_SLAB_BYTES / 2 / plan->element_bytes ||
	    !npuq_plan_fetch(plan, 0, plan->view.elements, copy) || !*copy)
		return;
	plan->data = *copy;
	plan->axis_count = 0;
	plan->packed_bits = 0;
}

/* Without a layout to move them, as in 1x6 against 6x1, even dimensions of 1 have their places. */
static bool shapes_differ(const struct npuq_view *a, const struct npuq_view *b)
{
	if (a->format == b->format && a->shape.rank && a->shape.rank == b->shape.rank)
		return memcmp(a->shape.dims, b->shape.dims, a->shape.rank * sizeof(int64_t)) != 0;
	return !npuq_same_shape(a->shape, b->shape);
}

static int sum_up(const struct npuq_plan in_order[2], enum npuq_order order,
		  struct npuq_metrics *out, struct npuq_pair_survey *survey)
{
	struct comparison comparison = { npuq_kernels(), { in_order[0], in_order[1] } };
	struct npuq_plan *plans = comparison.plans;
	struct npuq_scale scale;
	void *copies[2] = {};
	int ret;

	if (same_axes(&plans[0], &plans[1]) &&
	    plans[0].device_elements == plans[1].device_elements) {
		npuq_plan_ignore_order(&plans[0]);
		npuq_plan_ignore_order(&plans[1]);
	}
	comparison.long_integers =
		plans[0].encoding >= NPUQ_I64 && plans[0].encoding == plans[1].encoding;
	convert_in_advance(&plans[0], &copies[0]);
	convert_in_advance(&plans[1], &copies[1]);
	scale = npuq_plan_scale(&plans[1], SCALE_SAMPLES);
	comparison.least_size = npuq_least_size(plans, scale.median, scale.mean);
	comparison.may_have_masks = order == NPUQ_ORDER_ORIGINAL && scale.mean < NPUQ_LARGE_VALUE &&
				    !npuq_encoding_is_integer(plans[0].encoding) &&
				    !npuq_encoding_is_integer(plans[1].encoding);
	ret = run_passes(&comparison, out, survey);
	free(copies[0]);
	free(copies[1]);
	return ret;
}

int npuq_tensor_compare(const struct npuq_tensor *tensor, const struct npuq_tensor *reference,
			enum npuq_order order, struct npuq_metrics *out, struct npuq_view *view)
{
	struct npuq_pair_survey survey;
	struct npuq_plan plans[2];
	int ret;

	ret = plan_both(tensor, reference, order, plans);
	if (!ret)
		ret = sum_up(plans, order, out, &survey);
	if (!ret && npuq_worth_locating(plans, out))
		ret = npuq_locate_error(plans, &survey, out, NULL);
	if (ret)
		return ret;
	out->shapes_differ = shapes_differ(&plans[0].view, &plans[1].view);
	if (view)
		*view = plans[0].view;
	return 0;
}

int npuq_tensor_picture(const struct npuq_tensor *tensor, const struct npuq_tensor *reference,
			enum npuq_order order, struct npuq_picture *out)
{
	struct npuq_pair_survey survey;
	struct npuq_metrics metrics;
	struct npuq_plan plans[2];
	int ret;

	ret = plan_both(tensor, reference, order, plans);
	if (!ret && !plans->view.values)
		return npuq_fail(-EINVAL, "the tensor is empty");
	if (!ret)
		ret = sum_up(plans, order, &metrics, &survey);
	return ret ? ret : npuq_locate_error(plans, &survey, &metrics, out);
}
