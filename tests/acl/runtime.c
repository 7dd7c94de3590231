// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* libruntime.so: the device, and the calling of callbacks. */
#include <pthread.h>
#include <stdlib.h>

#include "ascendcl.h"

#define SMALL_STACK (128 << 10)

__thread bool fake_has_context;

static void call(callback_fn callback)
{
	struct aclrtExceptionInfo info = fake_device.fault;

	if (callback)
		callback(&info);
}

static void *report(void *unused)
{
	bool has_context = fake_device.reporter != THREAD_WITHOUT_CONTEXT;

	fake_has_context = has_context;
	if (!fake_device.slot_comes_last)
		call(fake_device.slot);
	call(fake_device.registered);
	call(fake_device.named);
	if (fake_device.slot_comes_last)
		call(fake_device.slot);
	/* A callback must leave the thread as it found it. */
	if (fake_has_context != has_context)
		abort();
	return NULL;
}

static int execute(void)
{
	pthread_attr_t attributes;
	pthread_t thread;

	if (fake_device.reporter == CALLING_THREAD) {
		report(NULL);
		return (int)fake_device.fault.code;
	}
	pthread_attr_init(&attributes);
	if (pthread_attr_setstacksize(&attributes, SMALL_STACK) ||
	    pthread_create(&thread, &attributes, report, NULL) || pthread_join(thread, NULL))
		abort();
	pthread_attr_destroy(&attributes);
	return (int)fake_device.fault.code;
}

struct fake_device fake_device = { { FAULT_TASK, FAULT_STREAM, FAULT_DEVICE, FAULT_CODE },
				   .execute = execute };

#ifndef ONE_SLOT
int rtRegTaskFailCallbackByModule(const char *name, callback_fn callback)
{
	if (!name)
		return INVALID_PARAMETER;
	if (!fake_device.register_status)
		fake_device.named = callback;
	return fake_device.register_status;
}
#endif
