// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <string.h>

#include "acl/calls.h"
#include "acl/symbol.h"
#include "common/error.h"

#define CALL(field) offsetof(struct npuq_acl_calls, field)

static const struct {
	const char *name;
	size_t offset;
	enum npuq_acl_need need;
} symbols[] = {
	{ "rtRegTaskFailCallbackByModule", CALL(name_callback), ACL_OPTIONAL },
	{ "aclrtExceptionInfoCallbackRegister", CALL(add_callback), ACL_OPTIONAL },
	{ "aclrtExceptionInfoCallbackUnregister", CALL(remove_callback), ACL_OPTIONAL },
	{ "aclrtSetExceptionInfoCallback", CALL(set_callback), ACL_OPTIONAL },
	{ "aclrtGetDeviceIdFromExceptionInfo", CALL(device_id) },
	{ "aclrtGetStreamIdFromExceptionInfo", CALL(stream_id) },
	{ "aclrtGetTaskIdFromExceptionInfo", CALL(task_id) },
	{ "aclrtGetErrorCodeFromExceptionInfo", CALL(error_code), ACL_OPTIONAL },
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
	{ "aclrtGetDevice", CALL(current_device), ACL_FOR_RUN },
	{ "aclmdlGetDatasetNumBuffers", CALL(buffer_count), ACL_FOR_RUN },
	{ "aclmdlGetDatasetBuffer", CALL(buffer_at), ACL_FOR_RUN },
	{ "aclGetDataBufferAddr", CALL(buffer_address), ACL_FOR_RUN },
	{ "aclGetDataBufferSizeV2", CALL(buffer_size), ACL_FOR_RUN },
	{ "aclmdlCreateDesc", CALL(create_model_desc), ACL_OPTIONAL },
	{ "aclmdlDestroyDesc", CALL(destroy_model_desc), ACL_OPTIONAL },
	{ "aclmdlGetDesc", CALL(describe_model), ACL_OPTIONAL },
	{ "aclmdlGetNumInputs", CALL(input_count), ACL_OPTIONAL },
	{ "aclmdlGetInputDims", CALL(input_dims), ACL_OPTIONAL },
	{ "aclmdlGetInputDataType", CALL(input_dtype), ACL_OPTIONAL },
	{ "aclmdlGetInputFormat", CALL(input_format), ACL_OPTIONAL },
};

static int refuse(const char *name)
{
	return npuq_fail(-ENOSYS, "this process has not loaded AscendCL, or its release lacks %s()",
			 name);
}

int npuq_acl_find_calls(struct npuq_acl_calls *calls, enum npuq_acl_need need)
{
	for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
		void *symbol =
			npuq_acl_symbol(symbols[i].name) ?: dlsym(RTLD_DEFAULT, symbols[i].name);

		if (!symbol && symbols[i].need <= need)
			return refuse(symbols[i].name);
		memcpy((char *)calls + symbols[i].offset, &symbol, sizeof(symbol));
	}
	if (!calls->remove_callback)
		calls->add_callback = NULL;
	if (!calls->destroy_model_desc || !calls->describe_model || !calls->input_count ||
	    !calls->input_dims || !calls->input_dtype || !calls->input_format)
		calls->create_model_desc = NULL;
	if (!calls->name_callback && !calls->add_callback && !calls->set_callback)
		return refuse("aclrtSetExceptionInfoCallback");
	return 0;
}
