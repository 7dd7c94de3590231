// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <string.h>
#include <sys/param.h>

#include "common/error.h"
#include "tensor/plan.h"

/* Outside this range of magnitudes, squares leave the range of a double, or of a float. */
#define SAFE_TO_SQUARE 1e140
#define SAFE_TO_SQUARE_AS_FLOAT 1e15
#define PIECE 1024

static int tally_slab(const struct npuq_plan *plan, const uint8_t *values, size_t count,
		      void *tally)
{
	npuq_kernels()->tally(plan->encoding, values, count, tally);
	return 0;
}

/* Also leaves @plan for more passes that take the values in any order. */
static int tally_tensor(const struct npuq_tensor *tensor, enum npuq_order order,
			struct npuq_plan *plan, struct npuq_tally *tally)
{
	int ret = npuq_plan_make(tensor, order, plan);

	if (ret)
		return ret;
	npuq_plan_ignore_order(plan);
	*tally = NPUQ_EMPTY_TALLY;
	return npuq_plan_scan(plan, tally_slab, tally);
}

/* A scan of the finite values, as doubles. */
struct slow_scan {
	void (*take)(struct slow_scan *scan, const double *values, size_t count);
	long double sum, squares;
	double low, high;
	uint64_t *bins;
	size_t bin_count;
};

static int scan_slowly(const struct npuq_plan *plan, const uint8_t *values, size_t count,
		       void *context)
{
	struct slow_scan *scan = context;
	double piece[PIECE];

	for (size_t done = 0; done < count; done += PIECE) {
		size_t length = MIN(count - done, PIECE), finite = 0;

		npuq_kernels()->to_doubles(plan->encoding,
					   values + done * npuq_encoding_bytes(plan->encoding),
					   length, piece);
		for (size_t i = 0; i < length; i++)
			if (isfinite(piece[i]))
				piece[finite++] = piece[i];
		scan->take(scan, piece, finite);
	}
	return 0;
}

static void add_with_wide_range(struct slow_scan *scan, const double *values, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		scan->sum += values[i];
		scan->squares += (long double)values[i] * values[i];
	}
}

static int find_mean_and_norm(const struct npuq_plan *plan, const struct npuq_tally *tally,
			      struct npuq_stats *stats)
{
	struct slow_scan wide = { .take = add_with_wide_range };
	long double peak = fmaxl(-tally->min, tally->max);
	double safe =
		npuq_encoding_is_folded(plan->encoding) ? SAFE_TO_SQUARE_AS_FLOAT : SAFE_TO_SQUARE;
	int ret = 0;

	if (tally->nans || !stats->count) {
		stats->mean = NAN;
		stats->l2norm = tally->nans ? NAN : 0;
	} else if (tally->negative_infs || tally->positive_infs) {
		stats->mean = !tally->negative_infs ? INFINITY :
			      tally->positive_infs  ? NAN :
						      -INFINITY;
		stats->l2norm = INFINITY;
	} else if (peak > safe || (peak && peak < 1 / safe)) {
		ret = npuq_plan_scan(plan, scan_slowly, &wide);
		stats->mean = (double)(wide.sum / stats->count);
		stats->l2norm = (double)sqrtl(wide.squares);
	} else {
		stats->mean = tally->sum / (double)stats->count;
		stats->l2norm = sqrt(tally->squares);
	}
	return ret;
}

int npuq_tensor_stats(const struct npuq_tensor *tensor, enum npuq_order order,
		      struct npuq_stats *out)
{
	struct npuq_tally tally;
	struct npuq_stats stats;
	struct npuq_plan plan;
	int ret;

	ret = tally_tensor(tensor, order, &plan, &tally);
	if (ret)
		return ret;
	stats = (struct npuq_stats){
		.count = plan.view.values,
		.nan_count = tally.nans,
		.negative_inf_count = tally.negative_infs,
		.positive_inf_count = tally.positive_infs,
		.min = tally.nans < plan.view.values ? tally.min : NAN,
		.max = tally.nans < plan.view.values ? tally.max : NAN,
		.integer = npuq_encoding_is_integer(plan.encoding) ||
			   (plan.dtype >= NPUQ_DT_INT4 && plan.dtype <= NPUQ_DT_UINT2),
	};
	ret = find_mean_and_norm(&plan, &tally, &stats);
	if (!ret)
		*out = stats;
	return ret;
}

static int find_nonfinite(const struct npuq_plan *plan, const uint8_t *values, size_t count,
			  void *context)
{
	return npuq_kernels()->has_nonfinite(plan->encoding, values, count);
}

int npuq_tensor_has_nonfinite(const struct npuq_tensor *tensor, bool *out)
{
	struct npuq_plan plan;
	int ret;

	/* Padding is seldom anything but zeros, so it is worth leaving out only after a find. */
	ret = npuq_plan_make(tensor, NPUQ_ORDER_DEVICE, &plan);
	if (!ret && !plan.packed_bits && !npuq_encoding_is_integer(plan.encoding))
		ret = npuq_plan_scan(&plan, find_nonfinite, NULL);
	if (ret > 0 && !npuq_plan_make(tensor, NPUQ_ORDER_ORIGINAL, &plan) &&
	    plan.view.elements < plan.device_elements)
		ret = npuq_plan_scan(&plan, find_nonfinite, NULL);
	if (ret < 0)
		return ret;
	*out = ret;
	return 0;
}

static void widen_range(struct slow_scan *scan, const double *values, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (values[i] < scan->low)
			scan->low = values[i];
		if (values[i] > scan->high)
			scan->high = values[i];
	}
}

static void add_to_bins(struct slow_scan *scan, const double *values, size_t count)
{
	/* In halves, so that the differences cannot overflow. */
	const double low = scan->low / 2, width = scan->high / 2 - low;
	const double bin_count = (double)scan->bin_count;
	const int64_t last = (int64_t)scan->bin_count - 1;

	if (!(width > 0)) {
		scan->bins[0] += count;
		return;
	}
	for (size_t i = 0; i < count; i++) {
		int64_t place = (int64_t)((values[i] / 2 - low) / width * bin_count);

		scan->bins[MAX(0, MIN(place, last))]++;
	}
}

int npuq_tensor_histogram(const struct npuq_tensor *tensor, enum npuq_order order, uint64_t *bins,
			  size_t count, double *low, double *high)
{
	struct slow_scan scan = { .take = widen_range, .bins = bins, .bin_count = count };
	struct npuq_tally tally;
	struct npuq_plan plan;
	int ret;

	if (!count)
		return npuq_fail(-EINVAL, "a histogram needs at least one bin");
	ret = tally_tensor(tensor, order, &plan, &tally);
	if (ret)
		return ret;
	scan.low = (double)tally.min;
	scan.high = (double)tally.max;
	if (tally.negative_infs || tally.positive_infs) {
		scan.low = INFINITY;
		scan.high = -INFINITY;
		ret = npuq_plan_scan(&plan, scan_slowly, &scan);
	}
	memset(bins, 0, count * sizeof(*bins));
	scan.take = add_to_bins;
	if (!ret)
		ret = npuq_plan_scan(&plan, scan_slowly, &scan);
	if (ret)
		return ret;
	*low = scan.low <= scan.high ? scan.low : NAN;
	*high = scan.low <= scan.high ? scan.high : NAN;
	return 0;
}
