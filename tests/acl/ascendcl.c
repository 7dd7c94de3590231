// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* With OLD_RELEASE it has one slot for a callback, and does not tell the error code. */
#include <string.h>

#include "ascendcl.h"

#define INVALID_PARAMETER 100000
#define DEVICE_TO_HOST 2
#define DEVICE_BIT (1ULL << 62)

struct aclrtExceptionInfo {
	uint32_t task, stream, device, code;
};

static int execute(void)
{
	struct aclrtExceptionInfo info = { FAULT_TASK, FAULT_STREAM, FAULT_DEVICE, FAULT_CODE };

	if (fake_device.slot)
		fake_device.slot(&info);
	if (fake_device.registered)
		fake_device.registered(&info);
	return FAULT_CODE;
}

struct fake_device fake_device = { .execute = execute };

int aclrtSetExceptionInfoCallback(void (*callback)(struct aclrtExceptionInfo *))
{
	if (!fake_device.register_status)
		fake_device.slot = callback;
	return fake_device.register_status;
}

#ifndef OLD_RELEASE
int aclrtExceptionInfoCallbackRegister(void (*callback)(struct aclrtExceptionInfo *))
{
	if (!fake_device.register_status)
		fake_device.registered = callback;
	return fake_device.register_status;
}

int aclrtExceptionInfoCallbackUnregister(void (*callback)(struct aclrtExceptionInfo *))
{
	if (fake_device.registered == callback)
		fake_device.registered = NULL;
	return 0;
}

uint32_t aclrtGetErrorCodeFromExceptionInfo(const struct aclrtExceptionInfo *info)
{
	return info->code;
}
#endif

uint32_t aclrtGetDeviceIdFromExceptionInfo(const struct aclrtExceptionInfo *info)
{
	return info->device;
}

uint32_t aclrtGetStreamIdFromExceptionInfo(const struct aclrtExceptionInfo *info)
{
	return info->stream;
}

uint32_t aclrtGetTaskIdFromExceptionInfo(const struct aclrtExceptionInfo *info)
{
	return info->task;
}

int aclmdlCreateAndGetOpDesc(uint32_t device, uint32_t stream, uint32_t task, char *name,
			     size_t name_size, struct aclTensorDesc **inputs, size_t *input_count,
			     struct aclTensorDesc **outputs, size_t *output_count)
{
	if (fake_device.lookup_status)
		return fake_device.lookup_status;
	if (device != FAULT_DEVICE || stream != FAULT_STREAM || task != FAULT_TASK ||
	    name_size <= strlen(fake_device.op_name) || !fake_device.input_count ||
	    !fake_device.output_count)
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

size_t aclGetTensorDescSize(const struct aclTensorDesc *desc)
{
	return desc->size;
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

int aclrtMemcpy(void *to, size_t room, const void *from, size_t size, int kind)
{
	const struct aclTensorDesc *desc =
		(const struct aclTensorDesc *)((uintptr_t)from ^ DEVICE_BIT);

	if (kind != DEVICE_TO_HOST || size > room || size > desc->size)
		return INVALID_PARAMETER;
	if (fake_device.before_copy)
		fake_device.before_copy();
	if (!desc->copy_status)
		memcpy(to, desc->bytes, size);
	return desc->copy_status;
}
