// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The tensor is taken as rows along its last axis. A value's robust error is its error over the
 * largest of: the reference's magnitude there, the tensor's typical one, and a share of its row's
 * and its column's. The last two allow for a large channel's errors where it happens to be near 0.
 *
 * Many large values make all of those large, so a group of small ones is also judged by itself. A
 * few of its members are large values near 0, with errors to match; a geometric mean bears with them.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/error.h"
#include "common/util.h"
#include "tensor/locate.h"

#define SCALE_SAMPLES 2048
#define NOISE_SAMPLES 1024
#define SAMPLED_ROWS 16
#define LINE_SHARE 0.5
/* A flat tensor, or one whose rows are longer than the longest, is folded to the other width. */
#define LONGEST_ROW 32768
#define FOLDED_ROW 256
#define TILE_ROWS 8
#define TILE_COLUMNS 4
/* A smaller patch counts as if it had this many values, so that chance does not single it out. */
#define FEWEST_VALUES 32
/* Two slabs and the rows below stay within the limit on the heap. */
#define SLAB_BYTES (NPUQ_SLAB_BYTES / 2)
/* Below this, rounding to FLOAT16 is off by more than 1/256. */
#define LEAST_HALF 0x1p-17
/* Quantised integers are often off by one. */
#define LEAST_INTEGER 128
/* The bits of a double that a BF16 lacks, and the noise where both sides are that coarse. */
#define BEYOND_BF16 ((1ULL << 45) - 1)
#define BF16_NOISE 0x1p-11
/* Added to each small value's error, so that exact ones do not bring a geometric mean to 0. */
#define SMALL_ERROR_BASE 0.01
/* A patch is judged by its small values if it has this many, and they are a quarter of it. */
#define FEWEST_SMALL 8

struct small_errors {
	double logarithms;
	uint64_t count;
};

struct search {
	const struct npuq_kernels *kernels;
	const struct npuq_plan *plans;
	bool has_unlike_masks, of_probabilities;
	struct npuq_scale scale;
	struct npuq_error_frame frame;
	/* In values; and the rows in the last two axes. */
	uint64_t total, width, height, plane_height;
	bool folded;
	/* Each has a row's length. The last two are sums of squared errors. */
	double *values[2], *errors, *column_sizes, *band, *columns;
	uint64_t band_start;
	double plane;
	/* The arrays have a row's length, and are null unless there is a group of small values. */
	struct small_errors *small_band, *small_columns, small_total;
	struct npuq_error_sums sums;
	/* The mean square error of the worst patch. */
	double worst_patch;
	struct npuq_magnitudes noise;
	uint64_t next_sample, bits_used;
	struct npuq_metrics *metrics;
	struct npuq_picture *picture;
};

double npuq_least_size(const struct npuq_plan plans[2], double size, double reference_peak)
{
	for (size_t side = 0; side < 2; side++) {
		if (plans[side].encoding == NPUQ_F16)
			reference_peak = 1;
		if (npuq_encoding_is_integer(plans[side].encoding))
			size = MAX(size, LEAST_INTEGER);
	}
	return MAX(MAX(size, LEAST_HALF * MIN(reference_peak, 1)), 0x1p-1000);
}

/*
 * Probabilities span many octaves, and the small ones are as exact as the large. But each is off by
 * as much as its score, and the sharper they are, the larger the scores were.
 */
static void choose_frame(struct search *search, const struct npuq_pair_survey *survey)
{
	struct npuq_scale scale = npuq_plan_scale(&search->plans[1], SCALE_SAMPLES);
	double peak = MAX(-survey->min[1], survey->max[1]), size;

	search->scale = scale;
	search->of_probabilities = search->metrics->of_probabilities;
	/* After an activation most values may be tiny, and yet have errors like the others'. */
	size = MAX(MIN(scale.mean, 1.5 * scale.median), scale.mean / 2.5);
	size = npuq_least_size(search->plans, search->of_probabilities ? scale.median : size, peak);
	search->frame = (struct npuq_error_frame){ size, size, 1, scale.mask_floor };
	if (search->of_probabilities && scale.mean > size) {
		double sharpness = MIN(log(scale.mean / size), 10);

		search->frame.weight = 1 / (1 + sharpness / 2 + sharpness * sharpness / 6);
	}
}

static void choose_rows(struct search *search)
{
	const struct npuq_view *view = &search->plans[0].view;
	uint64_t last[2] = { 1, 1 };

	for (size_t i = 0; i < view->shape.rank; i++) {
		if (view->shape.dims[i] > 1) {
			last[0] = last[1];
			last[1] = view->shape.dims[i];
		}
	}
	search->total = view->values;
	search->width = last[1] * search->plans->values_per_element;
	search->folded = last[0] == 1 || search->width > LONGEST_ROW;
	if (search->folded)
		search->width = MIN(search->total, FOLDED_ROW);
	search->height = DIV_ROUND_UP(search->total, search->width);
	search->plane_height = search->folded ? search->height : last[0];
}

/* The geometric mean, over a few rows, so that an outlier row does not carry its columns along. */
static void size_columns(struct search *search)
{
	const struct npuq_plan *plan = &search->plans[1];
	uint64_t whole_rows = search->total / search->width;
	size_t elements = search->width / plan->values_per_element;
	double least = search->frame.typical, *sizes = search->column_sizes;

	if (search->folded || search->of_probabilities)
		return;
	for (size_t i = 0; i < search->width; i++)
		sizes[i] = 1;
	for (uint64_t sample = 0; sample < SAMPLED_ROWS; sample++) {
		npuq_plan_gather(plan, npuq_sample_place(sample, whole_rows) * elements, elements,
				 search->errors);
		search->kernels->to_doubles(plan->encoding, search->errors, search->width,
					    search->values[1]);
		for (size_t i = 0; i < search->width; i++) {
			double size = fabs(search->values[1][i]);

			size = size < search->frame.mask_floor ? MAX(size, least) : least;
			sizes[i] *= MIN(size / least, 1e18);
		}
	}
	for (size_t i = 0; i < search->width; i++)
		sizes[i] = LINE_SHARE * least * pow(sizes[i], 1.0 / SAMPLED_ROWS);
}

static void weigh_patch(struct search *search, enum npuq_patch patch, uint64_t first,
			double squares, uint64_t count)
{
	double mean = squares / (double)MAX(count, FEWEST_VALUES);

	if (mean > search->worst_patch) {
		search->worst_patch = mean;
		search->metrics->patch = patch;
		search->metrics->patch_place = first;
	}
}

static void add_small(struct small_errors *total, struct small_errors more)
{
	total->logarithms += more.logarithms;
	total->count += more.count;
}

static double mean_of_small(struct small_errors small)
{
	return SMALL_ERROR_BASE * expm1(small.logarithms / (double)MAX(small.count, 1));
}

/* It counts half, since a patch's limit is half that of the whole. */
static void weigh_small_patch(struct search *search, enum npuq_patch patch, uint64_t first,
			      struct small_errors small, uint64_t count)
{
	if (small.count >= MAX(FEWEST_SMALL, count / 4))
		weigh_patch(search, patch, first, pow(mean_of_small(small) / 2, 2) * FEWEST_VALUES,
			    FEWEST_VALUES);
}

static void search_small_values(struct search *search, uint64_t first, size_t count)
{
	const double *a = search->values[0], *b = search->values[1];
	double least = npuq_least_size(search->plans, search->scale.small_median, 1);
	struct small_errors row = {};

	for (size_t i = 0; i < count; i++) {
		struct small_errors one = { .count = 1 };
		double size = fabs(b[i]), error;

		if (!(size > 0 && size < search->scale.small_ceiling))
			continue;
		error = fmin(fabs(a[i] - b[i]) / MAX(size, least), NPUQ_GROSS_ERROR);
		one.logarithms = log(1 + error / SMALL_ERROR_BASE);
		add_small(&row, one);
		add_small(&search->small_band[i], one);
	}
	add_small(&search->small_total, row);
	weigh_small_patch(search, search->folded ? NPUQ_PATCH_TILE : NPUQ_PATCH_ROW, first, row,
			  count);
}

static void end_small_band(struct search *search)
{
	for (size_t left = 0; left < search->width; left += TILE_COLUMNS) {
		struct small_errors tile = {};

		for (size_t i = left; i < left + TILE_COLUMNS; i++) {
			add_small(&tile, search->small_band[i]);
			add_small(&search->small_columns[i], search->small_band[i]);
			search->small_band[i] = (struct small_errors){};
		}
		weigh_small_patch(search, NPUQ_PATCH_TILE,
				  search->band_start * search->width + left, tile,
				  (uint64_t)TILE_ROWS * TILE_COLUMNS);
	}
}

/* A band is a row of tiles. It ends before row number @end. */
static void end_band(struct search *search, uint64_t end)
{
	if (search->small_band)
		end_small_band(search);
	for (size_t left = 0; left < search->width; left += TILE_COLUMNS) {
		double squares = 0;

#pragma GCC unroll 4
		for (size_t i = left; i < left + TILE_COLUMNS; i++) {
			squares += search->band[i];
			search->columns[i] += search->band[i];
			search->band[i] = 0;
		}
		if (squares > search->worst_patch * FEWEST_VALUES)
			weigh_patch(search, NPUQ_PATCH_TILE,
				    search->band_start * search->width + left, squares,
				    (uint64_t)TILE_ROWS * TILE_COLUMNS);
	}
	search->band_start = end;
}

/* Small values are left out, since zeros are often exact. */
static void sample_noise(struct search *search, uint64_t first, size_t count)
{
	uint64_t stride = search->total / NOISE_SAMPLES;

	while (search->next_sample < first + count) {
		size_t i = search->next_sample - first;
		double size = fabs(search->values[1][i]);
		uint64_t bits[2];

		search->next_sample += 1 + npuq_sample_place(search->next_sample, 2 * stride);
		if (!(size >= search->frame.typical / 2 && size < search->frame.mask_floor))
			continue;
		npuq_magnitudes_add(&search->noise, &search->errors[i], 1);
		memcpy(&bits[0], &search->values[0][i], sizeof(*bits));
		memcpy(&bits[1], &search->values[1][i], sizeof(*bits));
		search->bits_used |= bits[0] | bits[1];
	}
}

static void frame_picture(const struct search *search, const struct npuq_pair_survey *survey)
{
	struct npuq_picture *picture = search->picture;
	double reach = 12 * MAX(search->scale.mean, search->frame.typical);

	*picture = (struct npuq_picture){
		.width = search->width,
		.height = search->height,
		.columns = MIN(search->width, NPUQ_PICTURE_COLUMNS),
		.rows = MIN(search->height, NPUQ_PICTURE_ROWS),
		.low = MAX(MIN(survey->min[0], survey->min[1]), -reach),
		.high = MIN(MAX(survey->max[0], survey->max[1]), reach),
	};
	if (!(picture->low < picture->high)) {
		picture->low = -reach;
		picture->high = reach;
	}
}

static void draw_row(const struct search *search, uint64_t row, size_t count)
{
	struct npuq_picture *picture = search->picture;
	float *cells = picture->cells[row * picture->rows / search->height];

	for (size_t i = 0; i < count; i++) {
		float *cell = &cells[i * picture->columns / search->width];

		*cell = MAX(*cell, (float)search->errors[i]);
		for (size_t side = 0; side < 2; side++) {
			double value = search->values[side][i];
			double bin = (value - picture->low) / (picture->high - picture->low) *
				     NPUQ_PICTURE_BINS;

			if (!isnan(bin) && fabs(value) < search->frame.mask_floor)
				picture->bins[side]
					     [(size_t)MAX(0, MIN(bin, NPUQ_PICTURE_BINS - 1))]++;
		}
	}
}

static void add_row_sums(struct search *search, uint64_t first, const struct npuq_error_sums *row)
{
	struct npuq_error_sums *sums = &search->sums;

	sums->squares += row->squares;
	sums->unmasked += row->unmasked;
	sums->offsets += row->offsets;
	search->plane += row->squares;
	if (row->largest <= sums->largest)
		return;
	sums->largest = row->largest;
	search->metrics->largest_place = first;
	for (size_t i = 0; search->errors[i] < row->largest; i++)
		search->metrics->largest_place++;
}

static void search_row(struct search *search, uint64_t row, size_t count)
{
	double *a = search->values[0], *b = search->values[1];
	uint64_t first = row * search->width, next = row + 1;
	struct npuq_error_frame frame = search->frame;
	bool plane_ends = next % search->plane_height == 0;
	struct npuq_error_sums sums;

	if (search->has_unlike_masks)
		npuq_clear_unlike_masks(a, b, count, -INFINITY);
	if (!search->of_probabilities)
		frame.least =
			MAX(frame.least, LINE_SHARE * search->kernels->size_row(b, count, &frame));
	search->kernels->weigh_errors(a, b, search->column_sizes, count, &frame, search->errors,
				      search->band, &sums);
	add_row_sums(search, first, &sums);
	sample_noise(search, first, count);
	if (search->small_band)
		search_small_values(search, first, count);
	if (search->picture)
		draw_row(search, row, count);
	if (next - search->band_start == TILE_ROWS || plane_ends)
		end_band(search, next);
	/* A row's noise is all of one origin, and so strays further than a tile's. */
	weigh_patch(search, search->folded ? NPUQ_PATCH_TILE : NPUQ_PATCH_ROW, first,
		    sums.squares / 2, count);
	if (plane_ends && search->plane_height < search->height) {
		weigh_patch(search, NPUQ_PATCH_PLANE, (next - search->plane_height) * search->width,
			    search->plane, search->plane_height * search->width);
		search->plane = 0;
	}
}

static int search_rows(struct search *search)
{
	const struct npuq_plan *plans = search->plans;
	size_t parts = plans->values_per_element;
	size_t widest = MAX(plans[0].element_bytes, plans[1].element_bytes);
	uint64_t slab = SLAB_BYTES / widest * parts / search->width * search->width;
	void *copies[2] = {};
	int ret = 0;

	for (uint64_t first = 0; first < search->total && !ret; first += slab) {
		size_t count = MIN(search->total - first, slab);
		const uint8_t *const data[2] = {
			npuq_plan_fetch(&plans[0], first / parts, count / parts, &copies[0]),
			npuq_plan_fetch(&plans[1], first / parts, count / parts, &copies[1]),
		};

		if (!data[0] || !data[1])
			ret = npuq_fail_nomem();
		for (size_t done = 0; done < count && !ret; done += search->width) {
			size_t length = MIN(count - done, search->width);

			for (size_t side = 0; side < 2; side++)
				search->kernels->to_doubles(
					plans[side].encoding,
					data[side] +
						done * npuq_encoding_bytes(plans[side].encoding),
					length, search->values[side]);
			search_row(search, (first + done) / search->width, length);
		}
	}
	free(copies[0]);
	free(copies[1]);
	return ret;
}

static void conclude(struct search *search)
{
	const struct npuq_magnitudes *noise = &search->noise;
	const struct npuq_error_sums *sums = &search->sums;
	uint64_t quarter = (noise->count + noise->zeros) / 4;
	struct npuq_metrics *metrics = search->metrics;
	double unmasked = MAX(sums->unmasked, 1);

	for (size_t i = 0; i < search->width && !search->folded; i++) {
		weigh_patch(search, NPUQ_PATCH_COLUMN, i, search->columns[i], search->height);
		if (search->small_columns)
			weigh_small_patch(search, NPUQ_PATCH_COLUMN, i, search->small_columns[i],
					  search->height);
	}
	metrics->typical_size = search->frame.typical;
	metrics->robust_distance =
		MAX(sqrt(sums->squares / unmasked), mean_of_small(search->small_total));
	metrics->largest_robust_error = sums->largest;
	metrics->patch_error = sqrt(search->worst_patch);
	metrics->offset =
		sums->offsets / unmasked / MAX(search->scale.median, search->frame.typical / 3);
	metrics->noise = 0;
	if (noise->count && quarter >= noise->zeros)
		metrics->noise = npuq_magnitudes_at(noise, quarter - noise->zeros);
	if (!(search->bits_used & BEYOND_BF16))
		metrics->noise = MAX(metrics->noise, BF16_NOISE);
}

bool npuq_worth_locating(const struct npuq_plan plans[2], const struct npuq_metrics *metrics)
{
	if (metrics->largest_robust_error > NPUQ_NEGLIGIBLE_ERROR || metrics->lone_nonfinite)
		return true;
	return metrics->max_relative_error > NPUQ_NEGLIGIBLE_ERROR &&
	       metrics->reference_peak >= NPUQ_LEAST_LARGE &&
	       npuq_plan_scale(&plans[1], SCALE_SAMPLES).small_ceiling > 0;
}

int npuq_locate_error(const struct npuq_plan plans[2], const struct npuq_pair_survey *survey,
		      struct npuq_metrics *metrics, struct npuq_picture *picture)
{
	struct search search = { npuq_kernels(), plans, survey->has_unlike_masks,
				 .metrics = metrics, .picture = picture };
	double **const rows[] = { &search.values[0],	&search.values[1], &search.errors,
				  &search.column_sizes, &search.band,	   &search.columns };
	double *memory;
	size_t room;
	int ret;

	choose_rows(&search);
	room = roundup(search.width, NPUQ_ROW_PADDING);
	memory = calloc(ARRAY_SIZE(rows) * room, sizeof(*memory));
	if (!memory)
		return npuq_fail_nomem();
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		*rows[i] = memory + i * room;
	choose_frame(&search, survey);
	if (search.scale.small_ceiling > 0) {
		search.small_band = calloc(2 * room, sizeof(*search.small_band));
		if (!search.small_band) {
			free(memory);
			return npuq_fail_nomem();
		}
		search.small_columns = search.small_band + room;
	}
	size_columns(&search);
	npuq_magnitudes_init(&search.noise);
	if (picture)
		frame_picture(&search, survey);
	ret = search_rows(&search);
	conclude(&search);
	free(search.small_band);
	free(memory);
	return ret;
}
