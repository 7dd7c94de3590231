// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Messages from numpy's files. */
#include <stdlib.h>

#include "common/error.h"
#include "tensor/npz.h"

static int describe(const struct npuq_npz_array *array, struct npuq_message_tensor *to)
{
	const struct npuq_tensor *tensor = &array->npy.tensor;

	if (tensor->shape.rank > NPUQ_MAX_RANK)
		return npuq_fail(-ENOTSUP,
				 "array '%.200s' has %zu dimensions, and a tensor up to %d",
				 array->name, tensor->shape.rank, NPUQ_MAX_RANK);
	if (array->npy.unread)
		return npuq_fail(-ENOTSUP, "%zu bytes follow array '%.200s'", array->npy.unread,
				 array->name);
	*to = (struct npuq_message_tensor){
		array->name, { tensor->dtype, tensor->format, { tensor->shape.rank } }
	};
	memcpy(to->desc.shape.dims, tensor->shape.dims, tensor->shape.rank * sizeof(int64_t));
	return 0;
}

static int copy_arrays(struct npuq_group *group, const struct npuq_npz *npz, int64_t timeout_ns,
		       struct npuq_mbuf **out)
{
	struct npuq_message_tensor *tensors = calloc(npz->count + 1, sizeof(*tensors));
	int ret = tensors ? 0 : npuq_fail_nomem();

	for (size_t i = 0; !ret && i < npz->count; i++)
		ret = describe(&npz->arrays[i], &tensors[i]);
	if (!ret)
		ret = npuq_message_alloc(group, tensors, npz->count, npz->meta, timeout_ns, out);
	for (size_t i = 0; !ret && i < npz->count; i++)
		memcpy(tensors[i].data, npz->arrays[i].npy.tensor.data, tensors[i].size);
	free(tensors);
	return ret;
}

int npuq_message_from_numpy(struct npuq_group *group, struct npuq_bytes file, int64_t timeout_ns,
			    struct npuq_mbuf **out)
{
	struct npuq_npz_array only = { "" };
	struct npuq_npz npz = { &only, 1 };
	struct npuq_arena arena = {};
	int ret;

	if (npuq_is_npz(file))
		ret = npuq_npz_parse(file, &arena, &npz);
	else if (npuq_is_npy(file))
		ret = npuq_npy_parse(file, &only.npy);
	else
		ret = npuq_fail(-EBADMSG, "not a .npy or .npz file");
	if (!ret)
		ret = copy_arrays(group, &npz, timeout_ns, out);
	free(only.npy.copy);
	npuq_arena_free(&arena);
	return ret;
}
