// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/error.h"
#include "tensor/plan.h"
#include "tensor/types.h"

/* CANN pads a scalar to this. A longer tensor of rank 0 is one whose shape was not recorded. */
#define MAX_SCALAR_BYTES 64

static bool has_known_shape(const struct npuq_tensor *tensor)
{
	for (size_t i = 0; i < tensor->shape.rank; i++)
		if (tensor->shape.dims[i] < 0)
			return false;
	return tensor->shape.rank || (tensor->size && tensor->size <= MAX_SCALAR_BYTES);
}

static int count_elements(const struct npuq_tensor *tensor, struct npuq_view *view)
{
	uint64_t needed;
	int ret;

	if (!view->numeric || !has_known_shape(tensor)) {
		view->elements = view->numeric ? tensor->size * 8 / npuq_dtype_bits(tensor->dtype) :
						 tensor->size;
		return 0;
	}
	ret = npuq_tensor_size(tensor->dtype, tensor->shape.dims, tensor->shape.rank, &needed);
	if (ret)
		return npuq_fail(-EINVAL, "%s", npuq_last_error());
	if (needed > tensor->size)
		return npuq_fail(-EINVAL,
				 "the shape needs %" PRIu64 " bytes, but the tensor has %" PRIu64,
				 needed, tensor->size);
	view->shape = tensor->shape;
	view->elements = 1;
	for (size_t i = 0; i < tensor->shape.rank; i++)
		view->elements *= tensor->shape.dims[i];
	return 0;
}

int npuq_plan_make(const struct npuq_tensor *tensor, enum npuq_order order, struct npuq_plan *plan)
{
	bool numeric = npuq_dtype_storage(tensor->dtype).values;
	int ret;

	if (tensor->size && !tensor->data)
		return npuq_fail(-EINVAL, "the tensor's data is missing");
	plan->view = (struct npuq_view){ .format = NPUQ_FORMAT_PRIMARY(tensor->format),
					 .numeric = numeric };
	ret = count_elements(tensor, &plan->view);
	if (ret)
		return ret;
	plan->data = tensor->data;
	plan->dtype = numeric ? tensor->dtype : NPUQ_DT_INT8;
	plan->encoding = npuq_dtype_storage(plan->dtype).encoding;
	plan->values_per_element = npuq_dtype_storage(plan->dtype).values;
	plan->element_bytes = npuq_encoding_bytes(plan->encoding) * plan->values_per_element;
	plan->packed_bits = npuq_dtype_bits(plan->dtype) % 8;
	plan->device_elements = plan->view.elements;
	plan->axis_count = 0;
	plan->grouping = (struct npuq_grouping){};
	if (order == NPUQ_ORDER_ORIGINAL && plan->view.shape.rank && plan->view.elements)
		npuq_plan_restore_layout(tensor, plan);
	plan->view.values = plan->view.elements * plan->values_per_element;
	return 0;
}

void npuq_plan_ignore_order(struct npuq_plan *plan)
{
	if (plan->view.elements == plan->device_elements)
		plan->axis_count = 0;
}

const uint8_t *npuq_plan_fetch(const struct npuq_plan *plan, uint64_t first, size_t count,
			       void **copy)
{
	if (npuq_plan_is_direct(plan))
		return plan->data + first * plan->element_bytes;
	if (!*copy)
		*copy = malloc(count * plan->element_bytes);
	if (*copy)
		npuq_plan_gather(plan, first, count, *copy);
	return *copy;
}

int npuq_plan_scan(const struct npuq_plan *plan,
		   int (*visit)(const struct npuq_plan *plan, const uint8_t *values, size_t count,
				void *context),
		   void *context)
{
	size_t slab = NPUQ_SLAB_BYTES / plan->element_bytes;
	uint64_t total = plan->view.elements;
	void *copy = NULL;
	int ret = 0;

	for (uint64_t first = 0; first < total && !ret; first += slab) {
		size_t count = MIN(total - first, slab);
		const uint8_t *values = npuq_plan_fetch(plan, first, count, &copy);

		ret = values ? visit(plan, values, count * plan->values_per_element, context) :
			       npuq_fail_nomem();
	}
	free(copy);
	return ret;
}

int npuq_tensor_view(const struct npuq_tensor *tensor, enum npuq_order order, struct npuq_view *out)
{
	struct npuq_plan plan;
	int ret = npuq_plan_make(tensor, order, &plan);

	if (!ret)
		*out = plan.view;
	return ret;
}

static int check_range(uint64_t first, size_t count, uint64_t total)
{
	if (first > total || count > total - first)
		return npuq_fail(-ERANGE, "cannot read %zu from place %" PRIu64 " of %" PRIu64,
				 count, first, total);
	return 0;
}

int npuq_tensor_read(const struct npuq_tensor *tensor, enum npuq_order order, uint64_t first,
		     size_t count, void *out)
{
	struct npuq_plan plan;
	int ret;

	ret = npuq_plan_make(tensor, order, &plan);
	if (!ret)
		ret = check_range(first, count, plan.view.elements);
	if (!ret && count)
		npuq_plan_gather(&plan, first, count, out);
	return ret;
}

int npuq_tensor_read_values(const struct npuq_tensor *tensor, enum npuq_order order, uint64_t first,
			    size_t count, double *out)
{
	struct npuq_plan plan;
	uint8_t piece[16384];
	int ret;

	ret = npuq_plan_make(tensor, order, &plan);
	if (!ret)
		ret = check_range(first, count, plan.view.values);
	while (!ret && count) {
		size_t bytes = npuq_encoding_bytes(plan.encoding), parts = plan.values_per_element;
		size_t skip = first % parts, room = sizeof(piece) / bytes - skip;
		size_t take = MIN(count, room);

		npuq_plan_gather(&plan, first / parts, DIV_ROUND_UP(skip + take, parts), piece);
		npuq_kernels()->to_doubles(plan.encoding, piece + skip * bytes, take, out);
		first += take;
		count -= take;
		out += take;
	}
	return ret;
}
