// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <string.h>

#include "acl/calls.h"
#include "acl/symbol.h"
#include "common/error.h"

#define CALL(field) offsetof(struct npuq_acl_calls, field)

static const struct {
	const char *name;
	size_t offset;
	bool optional;
} symbols[] = {
	{ "rtRegTaskFailCallbackByModule", CALL(name_callback), true },
	{ "aclrtExceptionInfoCallbackRegister", CALL(add_callback), true },
	{ "aclrtExceptionInfoCallbackUnregister", CALL(remove_callback), true },
	{ "aclrtSetExceptionInfoCallback", CALL(set_callback), true },
	{ "aclrtGetDeviceIdFromExceptionInfo", CALL(device_id) },
	{ "aclrtGetStreamIdFromExceptionInfo", CALL(stream_id) },
	{ "aclrtGetTaskIdFromExceptionInfo", CALL(task_id) },
	{ "aclrtGetErrorCodeFromExceptionInfo", CALL(error_code), true },
	{ "aclmdlCreateAndGetOpDesc", CALL(look_up) },
	{ "aclGetTensorDescByIndex", CALL(desc_at) },
	{ "aclDestroyTensorDesc", CALL(destroy_descs) },
	{ "aclGetTensorDescAddress", CALL(address) },
	{ "aclGetTensorDescSize", CALL(size) },
	{ "aclGetTensorDescNumDims", CALL(rank) },
	{ "aclGetTensorDescDimV2", CALL(dim) },
	{ "aclGetTensorDescType", CALL(dtype) },
	{ "aclGetTensorDescFormat", CALL(format) },
	{ "aclrtMemcpy", CALL(copy) },
	{ "aclrtGetCurrentContext", CALL(context) },
	{ "aclrtSetDevice", CALL(set_device) },
	{ "aclrtResetDevice", CALL(reset_device) },
};

static int refuse(const char *name)
{
	return npuq_fail(-ENOSYS, "this process has not loaded AscendCL, or its release lacks %s()",
			 name);
}

int npuq_acl_find_calls(struct npuq_acl_calls *calls)
{
	for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
		void *symbol =
			npuq_acl_symbol(symbols[i].name) ?: dlsym(RTLD_DEFAULT, symbols[i].name);

		if (!symbol && !symbols[i].optional)
			return refuse(symbols[i].name);
		memcpy((char *)calls + symbols[i].offset, &symbol, sizeof(symbol));
	}
	if (!calls->remove_callback)
		calls->add_callback = NULL;
	if (!calls->name_callback && !calls->add_callback && !calls->set_callback)
		return refuse("aclrtSetExceptionInfoCallback");
	return 0;
}
