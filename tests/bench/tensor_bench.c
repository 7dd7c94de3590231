// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Statistics and layout conversion in memory, on one core, beside numpy and the memory's speed. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <npuq.h>

#include "bench.h"

#define LARGE ((size_t)256 << 20)
#define SMALL ((size_t)4 << 10)
#define SPOILT_EVERY ((size_t)16 << 10)
#define NUMPY "/usr/bin/python3", "tests/bench/tensor_numpy.py"
#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define DIMS(...)                                                                           \
	{                                                                                   \
		(const int64_t[]){ __VA_ARGS__ }, COUNT(((const int64_t[]){ __VA_ARGS__ })) \
	}

static uint8_t *source, *target;

/* With huge pages, as numpy asks for them. */
static uint8_t *allocate(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	madvise(memory, size, MADV_HUGEPAGE);
	return memset(memory, 1, size);
}

/* The mask keeps every type's exponent from NaN. The set bit keeps it from the subnormals. */
static void fill_source(void)
{
	uint64_t state = 1;

	for (size_t i = 0; i < LARGE; i += sizeof(state)) {
		uint64_t bits;

		state = state * 6364136223846793005 + 1442695040888963407;
		bits = ((state ^ state >> 29) & 0xbfbfbfbfbfbfbfbf) | 0x2020202020202020;
		memcpy(source + i, &bits, sizeof(bits));
	}
}

static double gigabytes_a_second(size_t bytes, uint64_t start)
{
	return (double)bytes / 1e9 / bench_seconds_since(start);
}

struct stats_case {
	const char *name;
	enum npuq_dtype dtype;
	/* Null for a type that numpy lacks. */
	const char *numpy_type;
	size_t size;
	/* If not 0, the code for NaN, which then stands once in each SPOILT_EVERY bytes. */
	uint8_t nan;
};

static double npuq_stats(const struct bench_row *row, const struct bench_contender *self)
{
	const struct stats_case *work = row->data;
	int64_t count = (int64_t)(work->size * 8 / npuq_dtype_bits(work->dtype));
	const struct npuq_tensor tensor = { work->dtype, NPUQ_FORMAT_ND, .shape = { &count, 1 },
					    .data = source, .size = work->size };
	uint64_t start = bench_now_ns();
	struct npuq_stats stats;

	for (size_t done = 0; done < LARGE; done += work->size)
		if (npuq_tensor_stats(&tensor, NPUQ_ORDER_ORIGINAL, &stats) ||
		    stats.nan_count != (work->nan ? work->size / SPOILT_EVERY : 0) ||
		    stats.count != (uint64_t)count ||
		    !(work->nan ? stats.min < stats.max :
				  stats.min < stats.mean && stats.mean < stats.max))
			errx(1, "wrong statistics");
	return gigabytes_a_second(LARGE, start);
}

static double numpy_stats(const struct bench_row *row, const struct bench_contender *self)
{
	const struct stats_case *work = row->data;
	char size[32];

	snprintf(size, sizeof(size), "%zu", work->size);
	return (double)work->size / 1e9 /
	       bench_program_figure((const char *const[]){ NUMPY, "stats", work->numpy_type, size,
							   work->size == SMALL ? "2000" : "1",
							   NULL });
}

/* The C library's fastest loop that only reads: it looks for a byte that is not there. */
static double plain_read(const struct bench_row *row, const struct bench_contender *self)
{
	uint64_t start = bench_now_ns();

	if (memchr(source, 0xff, LARGE))
		errx(1, "the source has changed");
	return gigabytes_a_second(LARGE, start);
}

static void run_stats(const struct stats_case *work)
{
	const struct bench_contender npuq = { "npuq", npuq_stats };
	char name[64], title[96];
	struct bench_row row = { name, title, "GB/s", .data = work };

	snprintf(title, sizeof(title), "All statistics on %s of %s%s",
		 work->size == SMALL ? "4 KiB" : "256 MiB", npuq_dtype_name(work->dtype),
		 work->nan ? ", with a NaN in every 16 KiB" : "");
	for (size_t i = 0; work->nan && i < LARGE; i += SPOILT_EVERY)
		source[i] = work->nan;
	row.contenders[0] = npuq;
	if (work->numpy_type) {
		snprintf(name, sizeof(name), "stats-%s", work->name);
		row.target = 10;
		row.rounds = 3;
		row.contenders[1] = (struct bench_contender){ "numpy", numpy_stats };
		bench_run(&row);
	}
	if (work->size == LARGE) {
		snprintf(name, sizeof(name), "read-%s", work->name);
		row.target = 0.7;
		row.rounds = 9;
		row.contenders[1] = (struct bench_contender){ "read", plain_read };
		bench_run(&row);
	}
	if (work->nan)
		fill_source();
}

struct layout_case {
	const char *name, *title;
	struct npuq_tensor tensor;
	/* The same conversion as numpy does it: a shape, and the order to take its axes in. */
	const char *numpy_type, *numpy_shape, *numpy_axes;
};

static size_t size_of(const struct npuq_tensor *tensor)
{
	uint64_t size;

	if (npuq_tensor_size(tensor->dtype, tensor->shape.dims, tensor->shape.rank, &size))
		errx(1, "%s", npuq_last_error());
	return size;
}

static size_t repeats_for(size_t size)
{
	return LARGE / 2 / size ?: 1;
}

static uint64_t sum_bytes(const uint8_t *bytes, size_t size)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < size; i++)
		sum += bytes[i];
	return sum;
}

static double npuq_layout(const struct bench_row *row, const struct bench_contender *self)
{
	struct npuq_tensor tensor = ((const struct layout_case *)row->data)->tensor;
	size_t size = size_of(&tensor), repeats = repeats_for(size);
	uint64_t start;
	double rate;

	tensor.data = source;
	tensor.size = size;
	memset(target, 0, size);
	start = bench_now_ns();
	for (size_t i = 0; i < repeats; i++)
		if (npuq_tensor_read(&tensor, NPUQ_ORDER_ORIGINAL, 0,
				     size * 8 / npuq_dtype_bits(tensor.dtype), target))
			errx(1, "%s", npuq_last_error());
	rate = gigabytes_a_second(size * repeats, start);
	if (sum_bytes(target, size) != sum_bytes(source, size) || !memcmp(target, source, size))
		errx(1, "the result is not a rearrangement");
	return rate;
}

static double numpy_layout(const struct bench_row *row, const struct bench_contender *self)
{
	const struct layout_case *work = row->data;
	size_t size = size_of(&work->tensor);
	char repeats[32];

	snprintf(repeats, sizeof(repeats), "%zu", repeats_for(size));
	return (double)size / 1e9 /
	       bench_program_figure((const char *const[]){ NUMPY, "layout", work->numpy_type,
							   work->numpy_shape, work->numpy_axes,
							   repeats, NULL });
}

static double plain_copy(const struct bench_row *row, const struct bench_contender *self)
{
	size_t size = size_of(&((const struct layout_case *)row->data)->tensor);
	uint64_t start = bench_now_ns();

	for (size_t i = 0; i < repeats_for(size); i++)
		bench_keep(memcpy(target, source, size));
	return gigabytes_a_second(size * repeats_for(size), start);
}

static void run_layout(const struct layout_case *work)
{
	bench_run(&(const struct bench_row){
		work->name, work->title, "GB/s", .target = 2, .data = work,
		.contenders = { { "npuq", npuq_layout },
				{ "numpy", numpy_layout },
				{ "memcpy", plain_copy, .aside = true } } });
}

static const struct stats_case stats_cases[] = {
	{ "fp32", NPUQ_DT_FLOAT, "f4", LARGE },
	{ "fp16", NPUQ_DT_FLOAT16, "f2", LARGE },
	{ "bf16", NPUQ_DT_BF16, NULL, LARGE },
	{ "fp64", NPUQ_DT_DOUBLE, "f8", LARGE },
	{ "int8", NPUQ_DT_INT8, "i1", LARGE },
	{ "int32", NPUQ_DT_INT32, "i4", LARGE },
	{ "int64", NPUQ_DT_INT64, "i8", LARGE },
	{ "e4m3", NPUQ_DT_FLOAT8_E4M3FN, NULL, LARGE },
	{ "e5m2", NPUQ_DT_FLOAT8_E5M2, NULL, LARGE },
	{ "hif8", NPUQ_DT_HIFLOAT8, NULL, LARGE },
	{ "e4m3-nan", NPUQ_DT_FLOAT8_E4M3FN, NULL, LARGE, 0x7f },
	{ "e5m2-nan", NPUQ_DT_FLOAT8_E5M2, NULL, LARGE, 0x7f },
	{ "hif8-nan", NPUQ_DT_HIFLOAT8, NULL, LARGE, 0x80 },
	{ "small", NPUQ_DT_FLOAT16, "f2", SMALL },
};

static const struct layout_case layout_cases[] = {
	{ "nc1hwc0",
	  "NC1HWC0 to NCHW, 49 MiB of FLOAT16",
	  { NPUQ_DT_FLOAT16, NPUQ_FORMAT_NC1HWC0, 0, DIMS(32, 16, 56, 56, 16),
	    DIMS(32, 256, 56, 56) },
	  "f2",
	  "32x16x3136x16",
	  "0132" },
	{ "nc1hwc0-small",
	  "NC1HWC0 to NCHW, 49 KiB of FLOAT16",
	  { NPUQ_DT_FLOAT16, NPUQ_FORMAT_NC1HWC0, 0, DIMS(1, 32, 7, 7, 16), DIMS(1, 512, 7, 7) },
	  "f2",
	  "1x32x49x16",
	  "0132" },
	{ "nc1hwc0-fp32",
	  "NC1HWC0 to NCHW, 64 MiB of FLOAT",
	  { NPUQ_DT_FLOAT, NPUQ_FORMAT_NC1HWC0, 0, DIMS(4, 4, 256, 256, 16),
	    DIMS(4, 64, 256, 256) },
	  "f4",
	  "4x4x65536x16",
	  "0132" },
	{ "nc1hwc0-int8",
	  "NC1HWC0 to NCHW, 25 MiB of INT8",
	  { NPUQ_DT_INT8, NPUQ_FORMAT_NC1HWC0, 0, DIMS(32, 8, 56, 56, 32), DIMS(32, 256, 56, 56) },
	  "i1",
	  "32x8x3136x32",
	  "0132" },
	{ "nhwc",
	  "NC1HWC0 to NHWC, 49 MiB of FLOAT16",
	  { NPUQ_DT_FLOAT16, NPUQ_FORMAT_NC1HWC0, 0, DIMS(32, 16, 56, 56, 16),
	    DIMS(32, 56, 56, 256), NPUQ_FORMAT_NHWC },
	  "f2",
	  "32x16x3136x16",
	  "0213" },
	{ "nz",
	  "FRACTAL_NZ to ND, 32 MiB of FLOAT16",
	  { NPUQ_DT_FLOAT16, NPUQ_FORMAT_FRACTAL_NZ, 0, DIMS(256, 256, 16, 16), DIMS(4096, 4096) },
	  "f2",
	  "256x4096x16",
	  "102" },
	{ "fractal-z",
	  "FRACTAL_Z to NCHW, 4.5 MiB of FLOAT16",
	  { NPUQ_DT_FLOAT16, NPUQ_FORMAT_FRACTAL_Z, 0, DIMS(288, 32, 16, 16),
	    DIMS(512, 512, 3, 3) },
	  "f2",
	  "32x9x512x16",
	  "2031" },
};

int main(int argc, char **argv)
{
	bench_init(argc, argv);
	source = allocate(LARGE);
	target = allocate(LARGE);
	fill_source();
	for (size_t i = 0; i < COUNT(stats_cases); i++)
		run_stats(&stats_cases[i]);
	for (size_t i = 0; i < COUNT(layout_cases); i++)
		run_layout(&layout_cases[i]);
	return 0;
}
