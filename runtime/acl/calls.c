// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <dlfcn.h>
#include <string.h>

#include "acl/calls.h"
#include "common/error.h"

#define CALL(field) offsetof(struct npuq_acl_calls, field)

static const struct {
	const char *name;
	size_t offset;
	bool optional;
} symbols[] = {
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
};

/*
 * A plug-in's libraries are loaded with RTLD_LOCAL, out of the default search's sight. The calls must
 * outlast the plug-in; what the default search finds, the loader keeps by itself.
 */
static void *find_symbol(const char *name)
{
	static const char *const libraries[] = { "libascendcl.so", "libacl_rt.so",
						 "libacl_mdl.so" };
	void *symbol = dlsym(RTLD_DEFAULT, name);

	for (size_t i = 0; !symbol && i < ARRAY_SIZE(libraries); i++) {
		void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);

		if (library) {
			symbol = dlsym(library, name);
			dlclose(library);
		}
	}
	return symbol;
}

static int refuse(const char *name)
{
	return npuq_fail(-ENOSYS, "this process has not loaded AscendCL, or its release lacks %s()",
			 name);
}

int npuq_acl_find_calls(struct npuq_acl_calls *calls)
{
	for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
		void *symbol = find_symbol(symbols[i].name);

		if (!symbol && !symbols[i].optional)
			return refuse(symbols[i].name);
		memcpy((char *)calls + symbols[i].offset, &symbol, sizeof(symbol));
	}
	if (!calls->remove_callback)
		calls->add_callback = NULL;
	return calls->add_callback || calls->set_callback ? 0 : refuse(symbols[0].name);
}
