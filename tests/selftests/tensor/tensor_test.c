// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* Decoding, statistics and metrics, against plain scalar arithmetic. */
#include <errno.h>
#include <float.h>
#include <math.h>

#include <kselftest_harness.h>
#include <npuq/values.h>

#include "helpers.h"

/* More than one block of the vector loops, and a remainder. */
#define LONG_COUNT 20011

static struct npuq_tensor row_of(enum npuq_dtype dtype, const void *data, const int64_t *count)
{
	struct npuq_tensor tensor = { dtype, NPUQ_FORMAT_ND, .shape = { count, 1 }, .data = data };

	npuq_tensor_size(dtype, count, 1, &tensor.size);
	return tensor;
}

#define ROW(dtype, data, count) \
	((struct npuq_tensor[]){ row_of(dtype, data, &(const int64_t){ count }) })

static bool same(double a, double b)
{
	return (isnan(a) && isnan(b)) || (a == b && signbit(a) == signbit(b));
}

static bool near(double a, long double b, long double margin)
{
	return fabsl(a - b) <= margin;
}

static double small_float(unsigned int code, int exponent_bits, int mantissa_bits)
{
	int exponent = (int)(code >> mantissa_bits) % (1 << exponent_bits);
	int bias = (1 << (exponent_bits - 1)) - 1;
	double fraction = ldexp(code % (1U << mantissa_bits), -mantissa_bits);
	double size = exponent ? ldexp(1 + fraction, exponent - bias) : ldexp(fraction, 1 - bias);

	return code >> (exponent_bits + mantissa_bits) ? -size : size;
}

static double half(unsigned int code)
{
	if ((code & 0x7c00) != 0x7c00)
		return small_float(code, 5, 10);
	return code & 0x3ff ? NAN : code & 0x8000 ? -INFINITY : INFINITY;
}

static double e5m2(unsigned int code)
{
	return half(code << 8);
}

static double e4m3(unsigned int code)
{
	return (code & 0x7f) == 0x7f ? NAN : small_float(code, 4, 3);
}

static double e8m0(unsigned int code)
{
	return code == 0xff ? NAN : ldexp(1, (int)code - 127);
}

static double hif8(unsigned int code)
{
	static const struct {
		unsigned int prefix;
		int exponent_bits, mantissa_bits;
	} forms[] = { { 3, 4, 1 }, { 2, 3, 2 }, { 1, 2, 3 }, { 1, 1, 3 }, { 1, 0, 3 } };
	double sign = code & 0x80 ? -1 : 1;
	unsigned int rest = code & 0x7f;

	if (!rest)
		return code ? NAN : 0;
	if (rest == 0x6f)
		return sign * INFINITY;
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		int bits = forms[i].exponent_bits, low = forms[i].mantissa_bits;
		int field = (int)(rest >> low) % (1 << bits), top = (1 << bits) / 2;

		if (rest >> (bits + low) == forms[i].prefix)
			return sign * ldexp(1 + ldexp(rest % (1U << low), -low),
					    field >= top ? -field : top + field);
	}
	return sign * ldexp(1, (int)rest - 23);
}

/* The first code that decodes wrongly, or -1. */
static long first_wrong_code(enum npuq_dtype dtype, double (*expected)(unsigned int code))
{
	static uint8_t codes[2 << 16];
	static double values[1 << 16];
	size_t bytes = npuq_dtype_bits(dtype) / 8;
	int64_t count = 1L << 8 * bytes;

	for (uint32_t code = 0; code < count; code++)
		memcpy(codes + code * bytes, &code, bytes);
	if (npuq_tensor_read_values(ROW(dtype, codes, count), NPUQ_ORDER_DEVICE, 0, count, values))
		return 0;
	for (long code = 0; code < count; code++)
		if (!same(values[code], expected(code)))
			return code;
	return -1;
}

TEST(every_code_of_each_narrow_float_decodes)
{
	EXPECT_EQ(-1, first_wrong_code(NPUQ_DT_FLOAT8_E5M2, e5m2));
	EXPECT_EQ(-1, first_wrong_code(NPUQ_DT_FLOAT8_E4M3FN, e4m3));
	EXPECT_EQ(-1, first_wrong_code(NPUQ_DT_FLOAT8_E8M0, e8m0));
	EXPECT_EQ(-1, first_wrong_code(NPUQ_DT_HIFLOAT8, hif8));
	EXPECT_EQ(-1, first_wrong_code(NPUQ_DT_FLOAT16, half));
	EXPECT_TRUE(hif8(0x08) == 1 && hif8(0x10) == 2 && hif8(0x18) == 0.5 && hif8(0x6e) == 32768);
}

static const enum npuq_dtype numeric_types[] = {
	NPUQ_DT_FLOAT,	     NPUQ_DT_FLOAT16,	    NPUQ_DT_BF16,	 NPUQ_DT_DOUBLE,
	NPUQ_DT_FLOAT8_E5M2, NPUQ_DT_FLOAT8_E4M3FN, NPUQ_DT_FLOAT8_E8M0, NPUQ_DT_HIFLOAT8,
	NPUQ_DT_INT8,	     NPUQ_DT_UINT8,	    NPUQ_DT_INT16,	 NPUQ_DT_UINT16,
	NPUQ_DT_INT32,	     NPUQ_DT_UINT32,	    NPUQ_DT_INT64,	 NPUQ_DT_UINT64,
	NPUQ_DT_INT4,	     NPUQ_DT_UINT1,	    NPUQ_DT_FLOAT6_E2M3,
};

static bool stats_match(const struct npuq_tensor *tensor)
{
	static double values[LONG_COUNT];
	long double sum = 0, sizes = 0, squares = 0;
	uint64_t nans = 0, negative = 0, positive = 0;
	size_t count = tensor->shape.dims[0];
	double least = NAN, most = NAN, precision;
	struct npuq_stats stats;
	bool nonfinite;

	if (npuq_tensor_stats(tensor, NPUQ_ORDER_DEVICE, &stats) ||
	    npuq_tensor_has_nonfinite(tensor, &nonfinite) ||
	    npuq_tensor_read_values(tensor, NPUQ_ORDER_DEVICE, 0, count, values))
		return false;
	for (size_t i = 0; i < count; i++) {
		nans += isnan(values[i]) != 0;
		negative += values[i] == -INFINITY;
		positive += values[i] == INFINITY;
		least = isnan(values[i]) ? least : fmin(least, values[i]);
		most = isnan(values[i]) ? most : fmax(most, values[i]);
		sum += values[i];
		sizes += fabs(values[i]);
		squares += (long double)values[i] * values[i];
	}
	if (stats.count != count || stats.nan_count != nans ||
	    stats.negative_inf_count != negative || stats.positive_inf_count != positive ||
	    nonfinite != (nans || negative || positive) ||
	    !same((double)stats.min + 0.0, least + 0.0) ||
	    !same((double)stats.max + 0.0, most + 0.0))
		return false;
	precision = stats.integer || npuq_dtype_bits(tensor->dtype) > 16 ? 1e-12 : 2e-7;
	if (nonfinite)
		return same(stats.mean, (double)sum) && same(stats.l2norm, (double)squares);
	return near(stats.mean, sum / count, precision * sizes / count) &&
	       (near(stats.l2norm, sqrtl(squares), precision * sqrtl(squares)) ||
		sqrtl(squares) > DBL_MAX);
}

TEST(statistics_of_random_bits_are_right_at_any_length_and_alignment)
{
	static const int64_t counts[] = { 1, 7, 31, 32, 33, 1000, 16384, LONG_COUNT };
	static uint8_t bytes[8 * LONG_COUNT + 1];
	uint64_t seed = 1;

	/* The second mask keeps the exponents of most types away from NaN. */
	for (unsigned int mask = 0xff; mask >= 0xbf; mask -= 0x40) {
		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = next_random(&seed) & mask;
		for (size_t i = 0; i < ARRAY_SIZE(numeric_types) * ARRAY_SIZE(counts); i++) {
			enum npuq_dtype dtype = numeric_types[i / ARRAY_SIZE(counts)];
			int64_t count = counts[i % ARRAY_SIZE(counts)];

			EXPECT_TRUE(stats_match(ROW(dtype, bytes + i % 2, count)))
			TH_LOG("%s x %ld", npuq_dtype_name(dtype), count);
		}
	}
}

TEST(nan_and_infinity_count_wherever_they_stand)
{
	static const uint16_t specials[] = { 0x7e00, 0x7c01, 0x7c00, 0xfc00 };
	uint16_t halves[171];

	for (size_t special = 0; special < ARRAY_SIZE(specials); special++) {
		for (size_t place = 0; place < ARRAY_SIZE(halves); place++) {
			for (size_t i = 0; i < ARRAY_SIZE(halves); i++)
				halves[i] = i == place ? specials[special] : 0x3c00 + i;
			ASSERT_TRUE(stats_match(ROW(NPUQ_DT_FLOAT16, halves, ARRAY_SIZE(halves))));
		}
	}
}

/* The first code that counts wrongly when it stands alone in a whole block of @other, or -1. */
static long first_miscounted_code(enum npuq_dtype dtype, double (*value_of)(unsigned int code),
				  uint8_t other)
{
	static uint8_t codes[16384];
	const double others = sizeof(codes) - 1, usual = value_of(other);

	for (size_t code = 0; code < 256; code++) {
		double value = value_of(code), mean = (value + others * usual) / sizeof(codes);
		double norm = sqrt(value * value + others * usual * usual);
		struct npuq_stats stats;

		memset(codes, other, sizeof(codes));
		codes[code * 61] = code;
		if (npuq_tensor_stats(ROW(dtype, codes, sizeof(codes)), NPUQ_ORDER_DEVICE,
				      &stats) ||
		    stats.min != fmin(value, usual) || stats.max != fmax(value, usual) ||
		    stats.nan_count != (isnan(value) != 0) ||
		    stats.negative_inf_count != (value == -INFINITY) ||
		    stats.positive_inf_count != (value == INFINITY))
			return (long)code;
		/* Among zeros nothing is rounded. */
		if (!other && !(same(stats.mean + 0.0, mean + 0.0) && same(stats.l2norm, norm)))
			return (long)code;
	}
	return -1;
}

TEST(every_code_of_an_8_bit_float_counts_exactly)
{
	static const uint8_t others[] = { 0, 0x30, 0xb0 };

	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		EXPECT_EQ(-1, first_miscounted_code(NPUQ_DT_FLOAT8_E5M2, e5m2, others[i]));
		EXPECT_EQ(-1, first_miscounted_code(NPUQ_DT_FLOAT8_E4M3FN, e4m3, others[i]));
		EXPECT_EQ(-1, first_miscounted_code(NPUQ_DT_HIFLOAT8, hif8, others[i]));
	}
}

TEST(whole_blocks_of_8_bit_nan_or_infinity_count_exactly)
{
	static const struct {
		enum npuq_dtype dtype;
		uint8_t code;
	} floods[] = {
		{ NPUQ_DT_FLOAT8_E5M2, 0xfe },	 { NPUQ_DT_FLOAT8_E5M2, 0xfc },
		{ NPUQ_DT_FLOAT8_E4M3FN, 0x7f }, { NPUQ_DT_HIFLOAT8, 0x80 },
		{ NPUQ_DT_HIFLOAT8, 0x6f },
	};
	static uint8_t codes[LONG_COUNT];

	for (size_t i = 0; i < ARRAY_SIZE(floods); i++) {
		memset(codes, floods[i].code, sizeof(codes));
		EXPECT_TRUE(stats_match(ROW(floods[i].dtype, codes, LONG_COUNT)));
		codes[1000] = 0x31;
		EXPECT_TRUE(stats_match(ROW(floods[i].dtype, codes, LONG_COUNT)));
		codes[17000] = 0xb5;
		EXPECT_TRUE(stats_match(ROW(floods[i].dtype, codes, LONG_COUNT)));
	}
}

TEST(extremes_of_64_bit_integers_are_exact)
{
	static uint64_t values[LONG_COUNT];
	struct npuq_stats stats;

	for (size_t i = 0; i < LONG_COUNT; i++)
		values[i] = UINT64_MAX - 1 - i;
	ASSERT_EQ(0, npuq_tensor_stats(ROW(NPUQ_DT_UINT64, values, LONG_COUNT), NPUQ_ORDER_DEVICE,
				       &stats));
	EXPECT_EQ(UINT64_MAX - 1, (uint64_t)stats.max);
	EXPECT_EQ(UINT64_MAX - LONG_COUNT, (uint64_t)stats.min);
}

TEST(the_mean_of_huge_doubles_does_not_overflow)
{
	static const double values[] = { 1e308, 1e308 };
	struct npuq_stats stats;

	ASSERT_EQ(0, npuq_tensor_stats(ROW(NPUQ_DT_DOUBLE, values, 2), NPUQ_ORDER_DEVICE, &stats));
	EXPECT_TRUE(stats.mean == 1e308 && near(stats.l2norm, M_SQRT2 * 1e308, 1e296));
}

TEST(a_histogram_spans_the_finite_values)
{
	static const float values[] = { 0, NAN, 0.9F, 1, 3.5F, -INFINITY, 4, 4 };
	uint64_t bins[4];
	double low, high;

	ASSERT_EQ(0, npuq_tensor_histogram(ROW(NPUQ_DT_FLOAT, values, 8), NPUQ_ORDER_DEVICE, bins,
					   4, &low, &high));
	EXPECT_TRUE(low == 0 && high == 4);
	EXPECT_TRUE(bins[0] == 2 && bins[1] == 1 && bins[2] == 0 && bins[3] == 3);
	ASSERT_EQ(0, npuq_tensor_histogram(ROW(NPUQ_DT_FLOAT, values + 6, 2), NPUQ_ORDER_DEVICE,
					   bins, 4, &low, &high));
	EXPECT_TRUE(low == 4 && high == 4 && bins[0] == 2 && bins[3] == 0);
}

TEST(an_empty_tensor_has_no_extremes)
{
	struct npuq_stats stats;

	ASSERT_EQ(0, npuq_tensor_stats(ROW(NPUQ_DT_FLOAT, NULL, 0), NPUQ_ORDER_DEVICE, &stats));
	EXPECT_TRUE(!stats.count && isnan(stats.min) && isnan(stats.max) && isnan(stats.mean));
}

TEST(nan_in_padding_is_not_an_overflow)
{
	static const int64_t device[] = { 1, 1, 1, 1, 16 }, original[] = { 1, 3, 1, 1 };
	float values[16] = { [3] = NAN };
	const struct npuq_tensor tensor = {
		NPUQ_DT_FLOAT,		NPUQ_FORMAT_NC1HWC0,
		.shape = { device, 5 }, .original_shape = { original, 4 },
		.data = values,		.size = sizeof(values)
	};
	bool found;

	ASSERT_EQ(0, npuq_tensor_has_nonfinite(&tensor, &found));
	EXPECT_FALSE(found);
	values[2] = INFINITY;
	ASSERT_EQ(0, npuq_tensor_has_nonfinite(&tensor, &found));
	EXPECT_TRUE(found);
}

TEST(a_shape_larger_than_the_payload_is_refused)
{
	struct npuq_tensor *tensor = ROW(NPUQ_DT_FLOAT, "1234567", 2);
	struct npuq_stats stats;

	tensor->size = 7;
	EXPECT_EQ(-EINVAL, npuq_tensor_stats(tensor, NPUQ_ORDER_DEVICE, &stats));
}

/* The one layout whose rows are gathered by transposing, taken in pieces that start anywhere. */
TEST(any_range_of_a_converted_tensor_can_be_read)
{
	enum {
		N = 2,
		C = 37,
		HW = 35,
		C1 = 3,
		C0 = 16,
		TOTAL = N * C * HW
	};
	static const int64_t device[] = { N, C1, 5, 7, C0 }, original[] = { N, C, 5, 7 };
	static uint16_t stored[N * C1 * HW * C0], got[TOTAL];
	const struct npuq_tensor tensor = {
		NPUQ_DT_UINT16,		NPUQ_FORMAT_NC1HWC0,
		.shape = { device, 5 }, .original_shape = { original, 4 },
		.data = stored,		.size = sizeof(stored)
	};
	uint64_t seed = 2;

	for (size_t i = 0; i < TOTAL; i++) {
		size_t n = i / HW / C, c = i / HW % C;

		stored[((n * C1 + c / C0) * HW + i % HW) * C0 + c % C0] = i;
	}
	for (int round = 0; round < 200; round++) {
		size_t first = next_random(&seed) % TOTAL,
		       count = next_random(&seed) % (TOTAL - first + 1);

		ASSERT_EQ(0, npuq_tensor_read(&tensor, NPUQ_ORDER_ORIGINAL, first, count, got));
		for (size_t i = 0; i < count; i++)
			ASSERT_EQ(first + i, got[i]);
	}
	EXPECT_EQ(-ERANGE, npuq_tensor_read(&tensor, NPUQ_ORDER_ORIGINAL, 1, TOTAL, got));
}

/* As in a .dbg file. Only the sanitizer sees a misaligned read. */
TEST(shapes_at_odd_addresses_are_converted)
{
	static const int64_t dims[] = { 1, 1, 1, 2, 2, 1, 2, 1, 2 };
	static const enum npuq_format formats[] = { NPUQ_FORMAT_NC1HWC0, NPUQ_FORMAT_FRACTAL_NZ };
	_Alignas(int64_t) char file[1 + sizeof(dims)];
	const npuq_packed_int *odd = memcpy(file + 1, dims, sizeof(dims));

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		struct npuq_tensor tensor = {
			.dtype = NPUQ_DT_INT8,
			.format = formats[i],
			.shape = { odd, 5 },
			.original_format = NPUQ_FORMAT_NCHW,
			.original_shape = { odd + (i ? 1 : 5), 4 },
			.data = "abcd",
			.size = 4,
		};
		struct npuq_view view;

		ASSERT_EQ(0, npuq_tensor_view(&tensor, NPUQ_ORDER_ORIGINAL, &view));
		EXPECT_TRUE(view.converted);
	}
}

TEST(shapes_that_allow_one_group_count_prove_it)
{
	/* Only 32 groups of one kernel each make two matrices of one block. */
	static const int64_t device[] = { 2, 1, 16, 16 }, original[] = { 32, 1, 1, 1 };
	float places[2 * 16 * 16], kernels[32];
	const struct npuq_tensor filter = {
		NPUQ_DT_FLOAT, NPUQ_FORMAT_FRACTAL_Z, NPUQ_GROUPS_UNKNOWN,
		{ device, 4 }, { original, 4 },	      NPUQ_FORMAT_RESERVED,
		places,	       sizeof(places)
	};

	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		places[i] = (float)i;
	ASSERT_EQ(0, npuq_tensor_read(&filter, NPUQ_ORDER_ORIGINAL, 0, 32, kernels));
	for (int i = 0; i < 32; i++)
		EXPECT_EQ(i / 16 * 256 + i % 16 * 17, (int)kernels[i]);
}

TEST(metrics_match_canns_on_its_example)
{
	static const float a[] = { 1, 2, 3, 4, 0.5F }, b[] = { 1, 2.5F, 2, 4, 0 };
	struct npuq_metrics got;

	ASSERT_EQ(0, npuq_tensor_compare(ROW(NPUQ_DT_FLOAT, a, 5), ROW(NPUQ_DT_FLOAT, b, 5),
					 NPUQ_ORDER_ORIGINAL, &got, NULL));
	EXPECT_STREQ("0.975241 1.000000 0.700000 0.234619 0.044061 2.100 1.281 1.900 1.356 "
		     "0.400000 0.547723 0.500000 0.140000",
		     textf("%f %f %f %f %f %.3f %.3f %.3f %.3f %f %f %f %f", got.cosine,
			   got.max_absolute_error, got.accumulated_relative_error,
			   got.relative_distance, got.kl_divergence, got.mean, got.deviation,
			   got.reference_mean, got.reference_deviation, got.mean_absolute_error,
			   got.root_mean_square_error, got.max_relative_error,
			   got.mean_relative_error));
}

TEST(nan_on_both_sides_is_left_out_and_on_one_side_is_not)
{
	static const float a[] = { 1, NAN, -INFINITY, 4 }, b[] = { 1, NAN, -INFINITY, 2 };
	static const float c[] = { 1, NAN, INFINITY, NAN };
	struct npuq_metrics got;

	ASSERT_EQ(0, npuq_tensor_compare(ROW(NPUQ_DT_FLOAT, a, 4), ROW(NPUQ_DT_FLOAT, b, 4),
					 NPUQ_ORDER_ORIGINAL, &got, NULL));
	EXPECT_TRUE(got.count == 2 && got.shared_nonfinite == 2 && !got.lone_nonfinite);
	EXPECT_TRUE(got.mean_absolute_error == 1 && got.deviation == 1.5);
	ASSERT_EQ(0, npuq_tensor_compare(ROW(NPUQ_DT_FLOAT, a, 4), ROW(NPUQ_DT_FLOAT, c, 4),
					 NPUQ_ORDER_ORIGINAL, &got, NULL));
	EXPECT_TRUE(got.lone_nonfinite == 2 && isnan(got.max_absolute_error) && !got.identical);
}

TEST(integers_that_a_double_rounds_alike_still_differ)
{
	static const int64_t a[] = { INT64_MAX, 1 }, b[] = { INT64_MAX - 1, 1 };
	struct npuq_metrics got;

	ASSERT_EQ(0, npuq_tensor_compare(ROW(NPUQ_DT_INT64, a, 2), ROW(NPUQ_DT_INT64, b, 2),
					 NPUQ_ORDER_ORIGINAL, &got, NULL));
	EXPECT_FALSE(got.identical);
}

TEST(type_names_are_read_as_people_write_them)
{
	enum npuq_dtype dtype;

	EXPECT_TRUE(!npuq_dtype_parse(" dt_Float16 ", &dtype) && dtype == NPUQ_DT_FLOAT16);
	EXPECT_TRUE(!npuq_dtype_parse("float32", &dtype) && dtype == NPUQ_DT_FLOAT);
	EXPECT_EQ(-EINVAL, npuq_dtype_parse("float1", &dtype));
}

TEST(sizes_round_up_and_do_not_wrap)
{
	static const int64_t odd[] = { 3, 3 }, huge[] = { 1L << 40, 1L << 40 }, unknown[] = { -1 };
	uint64_t size;

	EXPECT_TRUE(!npuq_tensor_size(NPUQ_DT_INT4, odd, 2, &size) && size == 5);
	EXPECT_EQ(-EOVERFLOW, npuq_tensor_size(NPUQ_DT_INT8, huge, 2, &size));
	EXPECT_EQ(-EINVAL, npuq_tensor_size(NPUQ_DT_INT8, unknown, 1, &size));
}

#ifdef __x86_64__
enum instruction_set {
	SSE2,
	AVX2,
	AVX512,
};

static enum instruction_set newest_set(void)
{
	if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
		return AVX512;
	return __builtin_cpu_supports("avx2") ? AVX2 : SSE2;
}

FIXTURE(instructions){};

FIXTURE_VARIANT(instructions)
{
	enum instruction_set set;
	const char *without;
};

FIXTURE_VARIANT_ADD(instructions, sse2){ SSE2, "-AVX512F,-AVX2" };
FIXTURE_VARIANT_ADD(instructions, avx2){ AVX2, "-AVX512F" };
FIXTURE_VARIANT_ADD(instructions, avx512){ AVX512, "" };

FIXTURE_SETUP(instructions)
{
}

FIXTURE_TEARDOWN(instructions)
{
}

TEST_F(instructions, pass_all_the_other_tests)
{
	struct run_result run;

	if (variant->set > newest_set())
		SKIP(return, "this processor lacks them");
	setenv("GLIBC_TUNABLES", textf("glibc.cpu.hwcaps=%s", variant->without), 1);
	run = run_program(
		(const char *const[]){ program_invocation_name, "-T", _metadata->name, NULL });
	EXPECT_EQ(0, run.status) TH_LOG("%s%s", run.out, run.err);
}
#endif

TEST_HARNESS_MAIN
