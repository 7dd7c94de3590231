// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* libacl_mdl.so: models, their operators, and descriptions of tensors. */
#include <string.h>

#include <npuq/tensor.h>

#include "ascendcl.h"

int aclmdlCreateAndGetOpDesc(uint32_t device, uint32_t stream, uint32_t task, char *name,
			     size_t name_size, struct aclTensorDesc **inputs, size_t *input_count,
			     struct aclTensorDesc **outputs, size_t *output_count)
{
	if (fake_device.lookup_status)
		return fake_device.lookup_status;
	if (device != fake_device.fault.device || stream != fake_device.fault.stream ||
	    task != fake_device.fault.task || name_size <= strlen(fake_device.op_name) ||
	    !fake_device.input_count || !fake_device.output_count)
		return INVALID_PARAMETER;
	memcpy(name, fake_device.op_name, strlen(fake_device.op_name) + 1);
	*inputs = fake_device.inputs;
	*input_count = fake_device.input_count;
	*outputs = fake_device.outputs;
	*output_count = fake_device.output_count;
	fake_device.live_descs += 2;
	return 0;
}

void aclDestroyTensorDesc(const struct aclTensorDesc *descs)
{
	fake_device.live_descs--;
}

struct aclTensorDesc *aclGetTensorDescByIndex(struct aclTensorDesc *descs, size_t index)
{
	return &descs[index];
}

void *aclGetTensorDescAddress(const struct aclTensorDesc *desc)
{
	return desc->bytes ? (void *)((uintptr_t)desc | DEVICE_BIT) : NULL;
}

/* Whole bytes, and 8 for a type that it does not list. */
static size_t element_size(int dtype)
{
	switch (dtype) {
	case NPUQ_DT_STRING:
		return 0;
	case NPUQ_DT_INT4:
	case NPUQ_DT_UINT1:
	case NPUQ_DT_INT8:
	case NPUQ_DT_UINT8:
		return 1;
	case NPUQ_DT_FLOAT16:
		return 2;
	case NPUQ_DT_FLOAT:
	case NPUQ_DT_INT32:
		return 4;
	default:
		return 8;
	}
}

size_t aclGetTensorDescSize(const struct aclTensorDesc *desc)
{
	size_t size = element_size(desc->dtype);

	for (size_t i = 0; i < desc->rank; i++)
		size *= desc->dims[i];
	return size;
}

size_t aclGetTensorDescNumDims(const struct aclTensorDesc *desc)
{
	return desc->rank;
}

int aclGetTensorDescDimV2(const struct aclTensorDesc *desc, size_t index, int64_t *dim)
{
	if (index >= desc->rank)
		return INVALID_PARAMETER;
	*dim = desc->dims[index];
	return 0;
}

int aclGetTensorDescType(const struct aclTensorDesc *desc)
{
	return desc->dtype;
}

int aclGetTensorDescFormat(const struct aclTensorDesc *desc)
{
	return desc->format;
}
