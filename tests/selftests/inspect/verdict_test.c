// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* The verdict on one pair: errors that large values hide, shapes, and statistics. */
#include <float.h>
#include <math.h>

#include <kselftest_harness.h>

#include "dumpfile/dump_helpers.h"

#define SIDE 64
#define ALL_FIGURES (NPUQ_STATS_DEFAULT | NPUQ_STATS_L2NORM)

static float a[SIDE][SIDE], b[SIDE][SIDE];
static const int64_t square[] = { SIDE, SIDE };

/* Nearly normal, with a deviation of 1. */
static float noise(void)
{
	return (float)(2 * (drand48() + drand48() + drand48()) - 3);
}

/* The two are as far apart as after some layers in FLOAT16. */
static void fill(void)
{
	for (int row = 0; row < SIDE; row++)
		for (int column = 0; column < SIDE; column++) {
			b[row][column] = noise();
			a[row][column] = b[row][column] + noise() / 1000;
		}
}

static struct npuq_dump_tensor matrix(float values[SIDE][SIDE])
{
	return (struct npuq_dump_tensor){
		NPUQ_OUTPUT,
		.tensor = { NPUQ_DT_FLOAT, NPUQ_FORMAT_ND, .shape = { square, 2 },
			    .original_format = NPUQ_FORMAT_RESERVED, .data = values,
			    .size = sizeof(a) },
	};
}

static struct npuq_dump_tensor shaped(struct npuq_dump_tensor tensor, struct npuq_shape shape)
{
	tensor.tensor.shape = shape;
	return tensor;
}

static const char *save_statistics(struct npuq_dump_tensor tensor, uint32_t columns)
{
	static unsigned int count;
	const char *folder = scratch_path(textf("statistics%u", count++));
	const struct npuq_dump dump = { "op", "Op", .time_us = DUMP_TIME, &tensor, 1 };

	return npuq_dump_write_stats(folder, &dump, columns, 0, NULL) ? npuq_last_error() : folder;
}

#define compare(...) run_npuq("dump", "compare", __VA_ARGS__)
#define values_of(tensor) SAVE_OP("values", "op", tensor)
#define compare_matrices() compare(values_of(matrix(a)), values_of(matrix(b)))
#define compare_statistics(tested, reference, columns) \
	compare(save_statistics(tested, columns), save_statistics(reference, columns))

#define EXPECT_BREACH(result, text)                    \
	do {                                           \
		struct run_result breached = (result); \
		EXPECT_EQ(1, breached.status);         \
		EXPECT_HAS(breached.out, text);        \
	} while (0)

TEST(no_mask_hides_an_error_however_much_it_covers)
{
	static const float fills[] = { -100, -1e4F, -65504, -1e9F, -FLT_MAX, -INFINITY, 1e9F };

	for (size_t i = 0; i < ARRAY_SIZE(fills); i++) {
		for (int visible = 1; visible < SIDE; visible *= 6) {
			fill();
			for (int row = 0; row < SIDE; row++)
				for (int column = 0; column < SIDE; column++)
					if (column >= visible)
						a[row][column] = b[row][column] = fills[i];
			EXPECT_EQ(0, compare_matrices().status) TH_LOG("%g, %d", fills[i], visible);
			for (int row = 0; row < SIDE; row++)
				a[row][0] *= 1.1F;
			EXPECT_EQ(1, compare_matrices().status) TH_LOG("%g, %d", fills[i], visible);
		}
	}
}

TEST(masks_may_be_filled_differently_but_not_placed_differently)
{
	static const float fills[] = { -1e4F, -65504, -INFINITY };

	for (size_t i = 0; i < ARRAY_SIZE(fills); i++) {
		fill();
		for (int row = 0; row < SIDE; row++)
			for (int column = 0; column < SIDE; column++) {
				if (column > row) {
					a[row][column] = fills[i];
					b[row][column] = -FLT_MAX;
				}
			}
		EXPECT_EQ(0, compare_matrices().status);
		EXPECT_HAS(compare_matrices().out, "masked, with different values");
		a[9][9] = fills[i];
		EXPECT_EQ(1, compare_matrices().status);
	}
}

TEST(a_bare_mask_may_be_filled_differently)
{
	EXPECT_EQ(0, compare(values_of(OUTPUT(0, -65504)), values_of(OUTPUT(0, -FLT_MAX))).status);
	EXPECT_EQ(1, compare(values_of(OUTPUT(0, -65504)), values_of(OUTPUT(0, -FLT_MAX)),
			     "--max-distance", "0")
			     .status);
	EXPECT_EQ(1, compare(values_of(OUTPUT(1, -65504)), values_of(OUTPUT(0, -FLT_MAX))).status);
}

TEST(an_overflow_is_not_taken_for_a_mask)
{
	fill();
	b[3][3] = -1e5F;
	a[3][3] = -INFINITY;
	EXPECT_BREACH(compare_matrices(), "NaN or infinity on one side only");
}

TEST(an_outlier_channel_may_have_errors_of_its_own_size_and_hides_none)
{
	for (int by_row = 0; by_row < 2; by_row++) {
		fill();
		for (int row = 0; row < SIDE; row++)
			for (int column = 0; column < SIDE; column++) {
				if ((by_row ? row : column) == 7) {
					a[row][column] *= 1e4F;
					b[row][column] *= 1e4F;
				}
			}
		b[7][7] = 0;
		a[7][7] = 10;
		EXPECT_EQ(0, compare_matrices().status);
		for (int row = 0; row < SIDE; row++)
			a[row][20] += 0.07F;
		EXPECT_BREACH(compare_matrices(), " in [:,20] is above");
	}
}

enum large_values {
	LARGE_COLUMNS,
	LARGE_ROWS,
	SCATTERED_BIASES,
	CAUSAL_BIASES,
	LARGE_KINDS
};

static bool is_large(enum large_values kind, int row, int column)
{
	if (kind == SCATTERED_BIASES)
		return drand48() < 0.9;
	if (kind == CAUSAL_BIASES)
		return column > row / 2;
	return (kind == LARGE_ROWS ? row : column) % 4;
}

/* Most values are large, with errors to match. The others are multiplied by @gain. */
static void fill_mostly_large(enum large_values kind, float large, float gain)
{
	fill();
	for (int row = 0; row < SIDE; row++)
		for (int column = 0; column < SIDE; column++) {
			if (!is_large(kind, row, column)) {
				a[row][column] *= gain;
				continue;
			}
			b[row][column] =
				large *
				(kind >= SCATTERED_BIASES ? -powf(100, (float)drand48()) : noise());
			a[row][column] = b[row][column] + large * noise() / 250;
		}
}

TEST(a_majority_of_large_values_hides_no_error_in_the_rest)
{
	static const float sizes[] = { 100, 1e4F, 1e8F };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		for (enum large_values kind = 0; kind < LARGE_KINDS; kind++) {
			fill_mostly_large(kind, sizes[i], 1);
			EXPECT_EQ(0, compare_matrices().status) TH_LOG("%g, %d", sizes[i], kind);
			fill_mostly_large(kind, sizes[i], 1.1F);
			EXPECT_EQ(1, compare_matrices().status) TH_LOG("%g, %d", sizes[i], kind);
		}
	}
	fill_mostly_large(LARGE_COLUMNS, 1e4F, 1);
	for (int row = 0; row < SIDE; row++)
		a[row][20] += 0.1F;
	EXPECT_BREACH(compare_matrices(), "robust error");
}

TEST(a_wrong_tile_or_value_is_located)
{
	fill();
	for (int row = 0; row < SIDE; row++)
		for (int column = 0; column < SIDE; column++)
			if (row / 8 == 2 && column / 4 == 3)
				a[row][column] += 0.07F;
	EXPECT_BREACH(compare_matrices(), "in the tile at [16,12] is above");
	fill();
	b[5][6] = 0;
	a[5][6] = 0.1F;
	EXPECT_BREACH(compare_matrices(), " at [5,6] is above");
}

TEST(rounding_to_bf16_agrees_with_floats_and_with_other_rounding)
{
	fill();
	for (int side = 0; side < 2; side++) {
		for (int row = 0; row < SIDE; row++)
			for (int column = 0; column < SIDE; column++) {
				float *value = side ? &b[row][column] : &a[row][column];
				int exponent;

				*value = frexpf(*value, &exponent);
				*value = ldexpf(rintf(*value * 256), exponent - 8);
			}
		EXPECT_EQ(0, compare_matrices().status);
	}
}

TEST(indexes_must_be_equal_even_if_one_side_has_them_as_floats)
{
	static const int32_t indexes[] = { 1000, 2000 };
	struct npuq_dump_tensor tensor = OUTPUT(0, 0);

	tensor.tensor.dtype = NPUQ_DT_INT32;
	tensor.tensor.data = indexes;
	EXPECT_EQ(0, compare(values_of(tensor), values_of(OUTPUT(1000, 2000))).status);
	EXPECT_BREACH(compare(values_of(tensor), values_of(OUTPUT(1000, 2001))), "must be equal");
	EXPECT_BREACH(compare(values_of(OUTPUT(1000, 2001)), values_of(tensor)), "must be equal");
}

TEST(shapes_must_be_the_same_but_for_added_ones)
{
	const struct npuq_dump_tensor six = OUTPUT(1, 2, 3, 4, 5, 6);
	const char *wide = values_of(shaped(six, NPUQ_SHAPE(2, 3)));
	const char *tall = values_of(shaped(six, NPUQ_SHAPE(3, 2)));

	EXPECT_BREACH(compare(wide, tall), "the shapes differ, [2,3] against [3,2]");
	EXPECT_EQ(0, compare(wide, tall, "--any-shape").status);
	EXPECT_EQ(1, compare(wide, values_of(shaped(six, NPUQ_SHAPE(6)))).status);
	EXPECT_EQ(0, compare(wide, values_of(shaped(six, NPUQ_SHAPE(1, 2, 3, 1)))).status);
	EXPECT_EQ(1, compare(values_of(shaped(six, NPUQ_SHAPE(1, 6))),
			     values_of(shaped(six, NPUQ_SHAPE(6, 1))))
			     .status);
	EXPECT_BREACH(compare_statistics(shaped(six, NPUQ_SHAPE(2, 3)),
					 shaped(six, NPUQ_SHAPE(3, 2)), ALL_FIGURES),
		      "the shapes differ");
}

TEST(statistics_let_rounding_through_and_say_what_they_miss)
{
	fill();
	EXPECT_EQ(0, compare_statistics(matrix(a), matrix(b), ALL_FIGURES).status);
	EXPECT_HAS(compare_statistics(matrix(a), matrix(b), ALL_FIGURES).out,
		   "compared by statistics, which miss");
}

TEST(each_statistic_can_tell_a_difference)
{
	EXPECT_BREACH(compare_statistics(OUTPUT(-1, 0, 2), OUTPUT(-1, 0, 1), NPUQ_STATS_MAX),
		      "maximum 2 against 1");
	EXPECT_BREACH(compare_statistics(OUTPUT(-2, 0, 1), OUTPUT(-1, 0, 1), NPUQ_STATS_MIN),
		      "minimum -2 against -1");
	EXPECT_BREACH(compare_statistics(OUTPUT(-1, 0.75F, 1), OUTPUT(-1, 0, 1),
					 NPUQ_STATS_DEFAULT),
		      "mean 0.25 against 0");
	EXPECT_BREACH(compare_statistics(OUTPUT(-1, 1, -1, 1), OUTPUT(-1, 0, 0, 1), ALL_FIGURES),
		      "root mean square 1 against 0.7");
	EXPECT_BREACH(compare_statistics(OUTPUT(1, NAN, NAN), OUTPUT(1, 1, NAN), ALL_FIGURES),
		      "NaN in 2 values, against 1");
	EXPECT_BREACH(compare_statistics(OUTPUT(1, NAN), OUTPUT(1, 1), NPUQ_STATS_AVG), "mean nan");
	EXPECT_BREACH(compare_statistics(OUTPUT(-FLT_MAX, 2), OUTPUT(-FLT_MAX, 1), ALL_FIGURES),
		      "maximum 2 against 1");
}

TEST(statistics_without_a_figure_in_common_do_not_pass)
{
	EXPECT_EQ(1, compare(save_statistics(OUTPUT(1), NPUQ_STATS_MAX),
			     save_statistics(OUTPUT(1), NPUQ_STATS_MIN))
			     .status);
	EXPECT_EQ(1, compare_statistics(OUTPUT(1), OUTPUT(5), NPUQ_STATS_NAN).status);
}

TEST(statistics_are_held_against_tensors_with_or_without_padding)
{
	static const int64_t blocked[] = { 1, 1, 1, 1, 16 };
	struct npuq_dump_tensor padded =
		shaped(OUTPUT(1, 2, 3, [15] = 0), (struct npuq_shape){ blocked, 5 });
	const char *statistics;

	padded.tensor.format = NPUQ_FORMAT_NC1HWC0;
	statistics = save_statistics(padded, ALL_FIGURES);
	SAVE_OP("padded", "op", padded);
	SAVE_OP("right", "op", OUTPUT(1, 2, 3));
	SAVE_OP("wrong", "op", OUTPUT(1, 3, 3));
	EXPECT_EQ(0, compare(statistics, scratch_path("padded")).status);
	EXPECT_EQ(0, compare(statistics, scratch_path("right")).status);
	EXPECT_EQ(0, compare(scratch_path("right"), statistics).status);
	EXPECT_EQ(1, compare(statistics, scratch_path("wrong")).status);
	EXPECT_EQ(1, compare(scratch_path("wrong"), statistics).status);
}

TEST_HARNESS_MAIN
