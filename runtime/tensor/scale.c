// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <string.h>
#include <sys/param.h>

#include "common/util.h"
#include "tensor/scale.h"

/* A bin's number is a double's exponent and the first two bits of its mantissa. */
#define BIN_SHIFT 50
/* A mask's magnitudes are this large, this close together, and this far above all the others. */
#define LEAST_MASK 64
#define MASK_BINS ((size_t)3 * NPUQ_BINS_PER_OCTAVE)
#define MASK_GAP NPUQ_BINS_PER_OCTAVE
/* Up to this multiple of the median, no value is an outlier. */
#define LEAST_FENCE 16
/* The neighbours that are sampled together, and how many values are decoded at once. */
#define RUN 4
#define PIECE 256
#define FEWEST_SAMPLES 32
/* A group of small values has this many, and this share of all. Tinier ones may be mere residue. */
#define FEWEST_SMALL 4
#define SMALL_SHARE 64
#define LEAST_SMALL 0x1p-10

static size_t bin_of(double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	return (bits & INT64_MAX) >> BIN_SHIFT;
}

static double middle_of(size_t bin)
{
	uint64_t bits = (uint64_t)bin << BIN_SHIFT | 1ULL << (BIN_SHIFT - 1);
	double value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

/* The bins are cleared as they come into use: a small tensor must not pay for all of them. */
void npuq_magnitudes_init(struct npuq_magnitudes *magnitudes)
{
	magnitudes->low = magnitudes->end = bin_of(1);
	magnitudes->count = magnitudes->zeros = 0;
}

void npuq_magnitudes_add(struct npuq_magnitudes *magnitudes, const double *values, size_t count)
{
	size_t low = magnitudes->low, end = magnitudes->end, zeros = 0, added = 0;
	uint32_t *bins = magnitudes->bins;

	for (size_t i = 0; i < count; i++) {
		size_t bin = bin_of(values[i]);

		if (bin - low >= end - low) {
			zeros += !bin;
			if (!bin || !isfinite(values[i]))
				continue;
			while (bin < low)
				bins[--low] = 0;
			while (bin >= end)
				bins[end++] = 0;
		}
		bins[bin]++;
		added++;
	}
	magnitudes->low = low;
	magnitudes->end = end;
	magnitudes->zeros += zeros;
	magnitudes->count += added;
}

double npuq_magnitudes_at(const struct npuq_magnitudes *magnitudes, uint64_t rank)
{
	size_t bin = magnitudes->low;

	for (; bin + 1 < magnitudes->end && rank >= magnitudes->bins[bin]; bin++)
		rank -= magnitudes->bins[bin];
	return middle_of(bin);
}

/* Takes the largest magnitudes out if they are a mask's, however many they are. */
static bool remove_mask(struct npuq_magnitudes *magnitudes, double *mask_floor)
{
	size_t top = 0, bottom = 0;
	uint64_t count = 0;

	for (size_t bin = magnitudes->end; bin-- > magnitudes->low;) {
		if (count && bottom - bin > MASK_GAP)
			break;
		if (!magnitudes->bins[bin])
			continue;
		top = MAX(top, bin);
		bottom = bin;
		count += magnitudes->bins[bin];
		if (middle_of(bin) < LEAST_MASK || top - bin > MASK_BINS)
			return false;
	}
	if (!count || (count == magnitudes->count && !magnitudes->zeros))
		return false;
	magnitudes->end = bottom;
	magnitudes->count -= count;
	*mask_floor = middle_of(bottom - MASK_GAP / 2);
	return true;
}

static uint64_t count_between(const struct npuq_magnitudes *magnitudes, size_t first, size_t end)
{
	uint64_t count = 0;

	for (size_t bin = first; bin < MIN(end, magnitudes->end); bin++)
		count += magnitudes->bins[bin];
	return count;
}

/*
 * Where large values are small by chance, the next two octaves hold three times as many. A group in
 * its own right has few there. An activation's tail is none either: it spreads over many octaves.
 */
static void find_small_group(const struct npuq_magnitudes *magnitudes, struct npuq_scale *scale)
{
	double large = npuq_magnitudes_at(magnitudes, magnitudes->count * 7 / 8);
	uint64_t below = 0;

	if (large < NPUQ_LEAST_LARGE)
		return;
	for (size_t bin = magnitudes->low; middle_of(bin) < large / 8; bin++) {
		size_t next = bin + 1, octave = NPUQ_BINS_PER_OCTAVE;
		uint64_t count;
		double median;

		below += magnitudes->bins[bin];
		if (below < MAX(FEWEST_SMALL, magnitudes->count / SMALL_SHARE) ||
		    3 * count_between(magnitudes, next, next + 2 * octave) > below)
			continue;
		count = below + count_between(magnitudes, next, next + octave);
		median = npuq_magnitudes_at(magnitudes, count / 2);
		if (median < LEAST_SMALL || npuq_magnitudes_at(magnitudes, count / 4) < median / 8)
			continue;
		scale->small_median = median;
		scale->small_ceiling = middle_of(next + octave);
		return;
	}
}

/* Outliers lie far above the median, measured by how far the small values lie below it. */
static struct npuq_scale scale_of(struct npuq_magnitudes *magnitudes)
{
	struct npuq_scale scale = { .mask_floor = INFINITY };
	double spread, fence, sum = 0, count = 0;

	while (remove_mask(magnitudes, &scale.mask_floor))
		;
	if (!magnitudes->count) {
		/* Zeros and a mask are added to scores, whose unit is 1. */
		scale.median = scale.mean = isfinite(scale.mask_floor);
		return scale;
	}
	scale.median = npuq_magnitudes_at(magnitudes, (magnitudes->count - 1) / 2);
	spread = scale.median / npuq_magnitudes_at(magnitudes, magnitudes->count / 4);
	fence = scale.median * MAX(LEAST_FENCE, spread * spread * spread);
	for (size_t bin = magnitudes->low; bin < magnitudes->end && middle_of(bin) <= fence;
	     bin++) {
		sum += middle_of(bin) * magnitudes->bins[bin];
		count += magnitudes->bins[bin];
	}
	scale.mean = sum / count;
	find_small_group(magnitudes, &scale);
	return scale;
}

static void add_elements(const struct npuq_plan *plan, const uint8_t *elements, size_t count,
			 struct npuq_magnitudes *magnitudes)
{
	double values[2 * PIECE];

	count *= plan->values_per_element;
	npuq_kernels()->to_doubles(plan->encoding, elements, count, values);
	npuq_magnitudes_add(magnitudes, values, count);
}

static void add_samples(const struct npuq_plan *plan, uint64_t samples,
			struct npuq_magnitudes *magnitudes)
{
	uint64_t total = plan->view.elements;
	uint8_t piece[2 * sizeof(double) * PIECE];

	/* Counting stops before a bin can overflow. */
	for (uint64_t done = 0; done < MIN(samples, total) && magnitudes->count < INT32_MAX;
	     done += PIECE) {
		size_t count = MIN(MIN(samples, total) - done, PIECE);

		if (samples >= total)
			npuq_plan_gather(plan, done, count, piece);
		for (size_t i = 0; i < count && samples < total; i += RUN)
			npuq_plan_gather(plan, npuq_sample_place((done + i) / RUN, total - RUN),
					 RUN, piece + i * plan->element_bytes);
		add_elements(plan, piece, count, magnitudes);
	}
}

struct npuq_scale npuq_plan_scale(const struct npuq_plan *plan, uint64_t samples)
{
	struct npuq_magnitudes magnitudes;
	struct npuq_scale scale;

	for (;; samples *= 16) {
		npuq_magnitudes_init(&magnitudes);
		add_samples(plan, samples, &magnitudes);
		scale = scale_of(&magnitudes);
		/* Where all that was seen is huge, it may all be a mask. */
		if (samples >= plan->view.elements ||
		    (magnitudes.count >= FEWEST_SAMPLES &&
		     (scale.median < LEAST_MASK ||
		      npuq_magnitudes_at(&magnitudes, 0) < scale.median / 8)))
			return scale;
	}
}

static bool is_lowest(double value)
{
	return value <= -0.99e9 || fabs(value / -65504 - 1) < 0.01;
}

bool npuq_both_masked(double value, double reference)
{
	return is_lowest(reference) && (is_lowest(value) || fabs(value / -1e4 - 1) < 0.02);
}

size_t npuq_clear_unlike_masks(double *values, double *references, size_t count, double fill)
{
	size_t unlike = 0;

	for (size_t i = 0; i < count; i++) {
		bool differ = values[i] != references[i];

		/* A double's lowest is cleared in any case, since its square overflows. */
		if (values[i] > NPUQ_HIGHEST_FILL ||
		    (!differ && (values[i] > -1e150 || isinf(values[i]))) ||
		    !npuq_both_masked(values[i], references[i]))
			continue;
		unlike += differ;
		values[i] = references[i] = fill;
	}
	return unlike;
}
