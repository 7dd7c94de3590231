// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The device's layouts, each told as the axes of the original tensor. */
#include <assert.h>
#include <string.h>
#include <sys/param.h>

#include "common/util.h"
#include "tensor/plan.h"
#include "tensor/types.h"

/* FRACTAL_NZ under other numbers, which name the block size. */
#define FIRST_NZ_VARIANT 50
#define LAST_NZ_VARIANT 54
#define MAX_GROUPS NPUQ_FORMAT_GROUPS(UINT32_MAX)

enum letter {
	N,
	C,
	D,
	H,
	W,
	LETTERS
};

static const char letter_names[] = "NCDHW";

const char *npuq_format_letters(enum npuq_format format)
{
	const char *name = npuq_format_name(format);
	size_t length = name ? strspn(name, letter_names) : 0;

	return length >= 4 && !name[length] ? name : NULL;
}

static enum letter letter_of(char name)
{
	return strchr(letter_names, name) - letter_names;
}

static struct npuq_axis plain_axis(uint64_t size, uint64_t step)
{
	return (struct npuq_axis){ .size = size, .step = step, .block = size };
}

/* Lays the axes named in @order row-major, the last one @step apart. Returns the whole extent. */
static uint64_t nest(struct npuq_axis *axes, const char *order, uint64_t step)
{
	for (size_t i = strlen(order); i--;) {
		struct npuq_axis *axis = &axes[letter_of(order[i])];

		*axis = plain_axis(axis->size, step);
		step *= axis->size;
	}
	return step;
}

static void split_channels(struct npuq_axis *axes, uint64_t c0, uint64_t step, uint64_t block_step)
{
	axes[C] = (struct npuq_axis){ axes[C].size, step, c0, block_step };
}

static bool shape_is(struct npuq_shape shape, const uint64_t *dims, size_t rank)
{
	return shape.rank == rank && !memcmp(shape.dims, dims, rank * sizeof(*dims));
}

#define SHAPE_IS(shape, ...)                               \
	shape_is(shape, (const uint64_t[]){ __VA_ARGS__ }, \
		 ARRAY_SIZE(((const uint64_t[]){ __VA_ARGS__ })))

/*
 * Each of the following takes @axes with only their sizes set, and fills in the steps if the
 * device's shape is the one that those sizes lead to.
 */
static bool fit_channel_blocks(struct npuq_shape shape, struct npuq_axis *axes)
{
	uint64_t c0 = shape.dims[shape.rank - 1], c1 = DIV_ROUND_UP(axes[C].size, c0), plane;
	uint64_t n = axes[N].size, d = axes[D].size, h = axes[H].size, w = axes[W].size;

	if (!SHAPE_IS(shape, n, d, c1, h, w, c0) && !(d == 1 && SHAPE_IS(shape, n, c1, h, w, c0)))
		return false;
	plane = nest(axes, "HW", c0);
	split_channels(axes, c0, 1, plane);
	nest(axes, "ND", c1 * plane);
	return true;
}

static bool fit_diagonal_blocks(struct npuq_shape shape, struct npuq_axis *axes)
{
	uint64_t c0 = shape.dims[shape.rank - 1];

	if (axes[D].size != 1 || !SHAPE_IS(shape, DIV_ROUND_UP(axes[C].size, c0), axes[H].size,
					   axes[W].size, axes[N].size, c0, c0))
		return false;
	split_channels(axes, c0, c0 + 1, nest(axes, "DHWN", c0 * c0));
	return true;
}

static uint64_t gcd(uint64_t a, uint64_t b)
{
	return b ? gcd(b, a % b) : a;
}

/* How many runs of @length it takes to end on a boundary of @block. */
static uint64_t runs_to_align(uint64_t length, uint64_t block)
{
	uint64_t common = gcd(length, block);

	assert(common);
	return block / common;
}

/* As many groups share a matrix as it takes to fill whole blocks in both directions. */
static uint64_t groups_per_matrix(uint64_t groups, uint64_t channels, uint64_t c0, uint64_t kernels,
				  uint64_t n0)
{
	uint64_t for_channels = runs_to_align(channels, c0);
	uint64_t for_both = for_channels * runs_to_align(for_channels * kernels, n0);

	return for_both < groups ? for_both : groups;
}

static bool fit_fractal_z(struct npuq_shape shape, uint64_t groups, struct npuq_axis *axes,
			  struct npuq_grouping *grouping)
{
	uint64_t n0, c0, kernels = axes[N].size / groups, shared, c1, n1, plane, matrix;

	if (shape.rank != 4 || axes[N].size % groups)
		return false;
	n0 = shape.dims[2];
	c0 = shape.dims[3];
	shared = groups_per_matrix(groups, axes[C].size, c0, kernels, n0);
	assert(shared);
	c1 = DIV_ROUND_UP(shared * axes[C].size, c0);
	n1 = DIV_ROUND_UP(shared * kernels, n0);
	if (!SHAPE_IS(shape,
		      DIV_ROUND_UP(groups, shared) * axes[D].size * c1 * axes[H].size *
			      axes[W].size,
		      n1, n0, c0))
		return false;
	nest(axes, "N", c0);
	plane = nest(axes, "HW", n1 * n0 * c0);
	split_channels(axes, c0, 1, plane);
	matrix = nest(axes, "D", c1 * plane);
	if (groups > 1)
		*grouping = (struct npuq_grouping){ kernels, shared, matrix };
	return true;
}

static bool fit_plain(const char *order, struct npuq_shape shape, struct npuq_axis *axes)
{
	uint64_t sizes[LETTERS];
	size_t rank = strlen(order);

	for (size_t i = 0; i < rank; i++)
		sizes[i] = axes[letter_of(order[i])].size;
	nest(axes, order, 1);
	return shape_is(shape, sizes, rank) && (rank == LETTERS || axes[D].size == 1);
}

static bool fit_device_shape(const struct npuq_tensor *tensor, struct npuq_axis *axes,
			     struct npuq_grouping *grouping)
{
	switch (NPUQ_FORMAT_PRIMARY(tensor->format)) {
	case NPUQ_FORMAT_NC1HWC0:
	case NPUQ_FORMAT_NC1HWC0_C04:
	case NPUQ_FORMAT_NDC1HWC0:
		return fit_channel_blocks(tensor->shape, axes);
	case NPUQ_FORMAT_C1HWNCOC0:
		return fit_diagonal_blocks(tensor->shape, axes);
	case NPUQ_FORMAT_FRACTAL_Z:
	case NPUQ_FORMAT_FRACTAL_Z_3D:
		return fit_fractal_z(tensor->shape, npuq_tensor_groups(tensor) ?: 1, axes,
				     grouping);
	default:
		return fit_plain(npuq_format_letters(tensor->format), tensor->shape, axes);
	}
}

/* Tries the original shape as those axes of @format that @chosen has a bit for. */
static bool try_axes(const struct npuq_tensor *tensor, enum npuq_format format, unsigned int chosen,
		     struct npuq_plan *plan)
{
	const char *order = npuq_format_letters(format);
	const npuq_packed_int *dim = tensor->original_shape.dims;
	struct npuq_axis axes[LETTERS];

	for (size_t i = 0; i < LETTERS; i++)
		axes[i] = plain_axis(1, 0);
	for (size_t i = 0; order[i]; i++)
		if (chosen >> i & 1)
			axes[letter_of(order[i])].size = *dim++;
	if (!fit_device_shape(tensor, axes, &plan->grouping))
		return false;
	for (size_t i = 0; order[i]; i++)
		plan->axes[plan->axis_count++] = axes[letter_of(order[i])];
	plan->grouping.kernel_axis = strchr(order, 'N') - order;
	plan->grouping.channel_axis = strchr(order, 'C') - order;
	plan->view.format = format;
	return true;
}

/* The compiler fills a shape of lower rank, such as a bias's, with ones. */
static bool try_format(const struct npuq_tensor *tensor, enum npuq_format format, bool lower_rank,
		       struct npuq_plan *plan)
{
	const char *order = npuq_format_letters(format);
	unsigned int all = order ? (1U << strlen(order)) - 1 : 0;

	for (unsigned int chosen = lower_rank ? 1 : all; all && chosen <= all; chosen++)
		if ((size_t)__builtin_popcount(chosen) == tensor->original_shape.rank &&
		    try_axes(tensor, format, chosen, plan))
			return true;
	return false;
}

/* Without a recorded format that fits, the shapes decide; in a tie, the commoner format. */
static bool fit_letters(const struct npuq_tensor *tensor, struct npuq_plan *plan)
{
	static const enum npuq_format guesses[] = {
		NPUQ_FORMAT_NCHW,  NPUQ_FORMAT_NHWC,  NPUQ_FORMAT_HWCN,
		NPUQ_FORMAT_NCDHW, NPUQ_FORMAT_NDHWC, NPUQ_FORMAT_DHWCN,
	};
	bool lower_rank = plan->view.format == NPUQ_FORMAT_NC1HWC0;

	if (try_format(tensor, NPUQ_FORMAT_PRIMARY(tensor->original_format), true, plan))
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(guesses); i++)
		if (try_format(tensor, guesses[i], lower_rank, plan))
			return true;
	return false;
}

static bool divides_a_dimension(uint32_t groups, struct npuq_shape shape)
{
	for (size_t i = 0; i < shape.rank; i++)
		if (shape.dims[i] % groups == 0)
			return true;
	return false;
}

/* Groups of few channels fill the same blocks as no groups do, but in other places. */
static bool fit_unknown_groups(const struct npuq_tensor *tensor, struct npuq_plan *plan)
{
	struct npuq_tensor tried = *tensor;
	uint32_t found = 0;
	int64_t longest = 0;

	if (tensor->original_shape.rank > LETTERS)
		return false;
	for (size_t i = 0; i < tensor->original_shape.rank; i++)
		longest = MAX(longest, tensor->original_shape.dims[i]);
	for (tried.groups = 1; tried.groups <= MIN(longest, MAX_GROUPS); tried.groups++) {
		struct npuq_plan attempt;

		if (!divides_a_dimension(tried.groups, tensor->original_shape))
			continue;
		attempt = *plan;
		if (!fit_letters(&tried, &attempt))
			continue;
		if (found) {
			plan->view.caveat = "the group count is not recorded, and several fit";
			return false;
		}
		found = tried.groups;
	}
	tried.groups = found;
	return found && fit_letters(&tried, plan);
}

static uint64_t product(const npuq_packed_int *dims, size_t rank)
{
	uint64_t result = 1;

	while (rank--)
		result *= dims[rank];
	return result;
}

/* A batch of matrices of m rows and k columns, in tiles that run down (NZ) or across (ZZ). */
static bool fit_matrices(const struct npuq_tensor *tensor, bool down, struct npuq_plan *plan)
{
	struct npuq_shape original = tensor->original_shape, shape = tensor->shape;
	size_t batch_rank = original.rank > 2 ? original.rank - 2 : 0;
	uint64_t batch = product(original.dims, batch_rank), k = original.dims[original.rank - 1];
	uint64_t m = original.rank > 1 ? original.dims[original.rank - 2] : 1, m1, k1, m0, k0;
	const npuq_packed_int *tiles;

	if (shape.rank < 4)
		return false;
	tiles = shape.dims + shape.rank - 4;
	m1 = tiles[down];
	k1 = tiles[!down];
	m0 = tiles[2];
	k0 = tiles[3];
	if (batch != product(shape.dims, shape.rank - 4) || m > m1 * m0 || k > k1 * k0)
		return false;
	plan->axes[0] = plain_axis(batch, m1 * m0 * k1 * k0);
	plan->axes[1] = (struct npuq_axis){ m, k0, m0, (down ? 1 : k1) * m0 * k0 };
	plan->axes[2] = (struct npuq_axis){ k, 1, k0, (down ? m1 : 1) * m0 * k0 };
	plan->axis_count = 3;
	plan->view.format = npuq_format_letters(tensor->original_format) ?
				    NPUQ_FORMAT_PRIMARY(tensor->original_format) :
				    NPUQ_FORMAT_ND;
	return true;
}

enum family {
	PLAIN,
	LETTER_BLOCKS,
	MATRIX_TILES,
	UNKNOWN_BLOCKS
};

static enum family family_of(enum npuq_format format)
{
	const char *name = npuq_format_name(format) ?: "";

	switch (format) {
	case NPUQ_FORMAT_NC1HWC0:
	case NPUQ_FORMAT_NC1HWC0_C04:
	case NPUQ_FORMAT_NDC1HWC0:
	case NPUQ_FORMAT_C1HWNCOC0:
	case NPUQ_FORMAT_FRACTAL_Z:
	case NPUQ_FORMAT_FRACTAL_Z_3D:
		return LETTER_BLOCKS;
	case NPUQ_FORMAT_FRACTAL_NZ:
	case NPUQ_FORMAT_FRACTAL_ZZ:
		return MATRIX_TILES;
	default:
		if (format >= FIRST_NZ_VARIANT && format <= LAST_NZ_VARIANT)
			return MATRIX_TILES;
		return strstr(name, "FRACTAL") || strstr(name, "C0") ? UNKNOWN_BLOCKS : PLAIN;
	}
}

/* The original's elements, or 0 if they are unknown or more than the payload has. */
static uint64_t original_elements(struct npuq_shape shape, uint64_t limit)
{
	uint64_t elements = shape.rank != 0;

	for (size_t i = 0; i < shape.rank; i++)
		if (shape.dims[i] < 0 || __builtin_mul_overflow(elements, shape.dims[i], &elements))
			return 0;
	return elements <= limit ? elements : 0;
}

static bool fit_blocks(const struct npuq_tensor *tensor, enum family family, struct npuq_plan *plan)
{
	if (family == MATRIX_TILES)
		return fit_matrices(tensor, plan->view.format != NPUQ_FORMAT_FRACTAL_ZZ, plan);
	if (tensor->groups == NPUQ_GROUPS_UNKNOWN && npuq_format_has_groups(tensor->format))
		return fit_unknown_groups(tensor, plan);
	return fit_letters(tensor, plan);
}

void npuq_plan_simplify(struct npuq_plan *plan)
{
	size_t kept = 0;

	if (plan->grouping.kernels_per_group)
		return;
	for (size_t i = 0; i < plan->axis_count; i++) {
		struct npuq_axis axis = plan->axes[i], *outer = plan->axes + (kept ? kept - 1 : 0);

		if (axis.size == 1)
			continue;
		if (axis.block > axis.size || axis.block_step == axis.block * axis.step)
			axis.block = axis.size;
		if (kept && axis.block == axis.size && outer->block == outer->size &&
		    outer->step == axis.step * axis.size) {
			axis.block = axis.size *= outer->size;
			kept--;
		}
		plan->axes[kept++] = axis;
	}
	if (kept == 1 && plan->axes[0].step == 1 && plan->axes[0].block == plan->axes[0].size)
		kept = 0;
	plan->axis_count = kept;
}

void npuq_plan_restore_layout(const struct npuq_tensor *tensor, struct npuq_plan *plan)
{
	enum npuq_format format = plan->view.format;
	enum npuq_format original = NPUQ_FORMAT_PRIMARY(tensor->original_format);
	uint64_t elements = original_elements(tensor->original_shape, plan->device_elements);
	enum family family = family_of(format);
	bool fits;

	if (family == PLAIN) {
		fits = elements && original != format && npuq_format_letters(format) &&
		       try_format(tensor, original, false, plan);
	} else if (family == UNKNOWN_BLOCKS) {
		plan->view.caveat = "npuq cannot convert this layout";
		return;
	} else {
		fits = elements && fit_blocks(tensor, family, plan);
		if (!fits && !plan->view.caveat)
			plan->view.caveat = tensor->original_shape.rank ?
						    "the original shape does not fit the device's" :
						    "the original shape is not recorded";
	}
	if (!fits)
		return;
	plan->view.shape = tensor->original_shape;
	plan->view.elements = elements;
	plan->view.converted = true;
	npuq_plan_simplify(plan);
}
