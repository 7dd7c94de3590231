// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* libacl_rt.so: callbacks, contexts and copies. */
#include <stdlib.h>
#include <string.h>

#include "models.h"

#define DEVICE_TO_HOST 2

int aclrtSetExceptionInfoCallback(callback_fn callback)
{
	if (!fake_device.register_status)
		fake_device.slot = callback;
	return fake_device.register_status;
}

#ifdef SEVERAL_CALLBACKS
int aclrtExceptionInfoCallbackRegister(callback_fn callback)
{
	if (!fake_device.register_status)
		fake_device.registered = callback;
	return fake_device.register_status;
}

int aclrtExceptionInfoCallbackUnregister(callback_fn callback)
{
	if (fake_device.registered == callback)
		fake_device.registered = NULL;
	return 0;
}
#endif

#ifndef ONE_SLOT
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

int aclInit(const char *settings)
{
	return 0;
}

int aclrtSynchronizeStream(void *stream)
{
	return fake_device.work();
}

int aclrtSynchronizeStreamWithTimeout(void *stream, int32_t timeout_ms)
{
	return fake_device.work();
}

int aclrtSynchronizeDevice(void)
{
	return fake_device.work();
}

void *aclGetDataBufferAddr(const struct aclTensorDesc *buffer)
{
	return (void *)((uintptr_t)buffer | DEVICE_BIT);
}

size_t aclGetDataBufferSizeV2(const struct aclTensorDesc *buffer)
{
	return buffer->size;
}

int aclrtGetDevice(int32_t *device)
{
	*device = FAULT_DEVICE;
	return fake_has_context ? 0 : NO_CONTEXT;
}

int aclrtSetDevice(int32_t device)
{
	if (device != FAULT_DEVICE)
		return INVALID_PARAMETER;
	fake_device.users++;
	fake_has_context = true;
	return 0;
}

int aclrtResetDevice(int32_t device)
{
	fake_device.users--;
	fake_has_context = false;
	return 0;
}

int aclrtGetCurrentContext(void **context)
{
	if (!fake_has_context)
		return NO_CONTEXT;
	*context = &fake_device;
	return 0;
}

int aclrtMemcpy(void *to, size_t room, const void *from, size_t size, int kind)
{
	const struct aclTensorDesc *desc =
		(const struct aclTensorDesc *)((uintptr_t)from ^ DEVICE_BIT);

	if (!fake_has_context)
		return NO_CONTEXT;
	if (kind != DEVICE_TO_HOST || size > room)
		return INVALID_PARAMETER;
	/* A device would hand over a neighbour's bytes, and say nothing. */
	if (size > desc->size)
		abort();
	if (fake_device.before_copy)
		fake_device.before_copy();
	if (!desc->copy_status)
		memcpy(to, desc->bytes, size);
	return desc->copy_status;
}
