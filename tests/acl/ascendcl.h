/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A stand-in for AscendCL: a device on which one operator faults, in the way a test sets. */
#ifndef NPUQ_TESTS_ASCENDCL_H
#define NPUQ_TESTS_ASCENDCL_H

#include <npuq/acl.h>

#define FAULT_DEVICE 2
#define FAULT_STREAM 61
/* Also the id that the models' files give to another operator. */
#define FAULT_TASK 1
#define FAULT_CODE 507015
#define NO_ID 0xffffffffU
#define MOST_DESCS 80

#define INVALID_PARAMETER 100000
#define NO_CONTEXT 107002

typedef void (*callback_fn)(struct aclrtExceptionInfo *info);

struct aclrtExceptionInfo {
	uint32_t task, stream, device, code;
};

struct aclTensorDesc {
	int dtype;
	int format;
	size_t rank;
	int64_t dims[12];
	/* How many bytes there really are. aclGetTensorDescSize() does not look at it. */
	size_t size;
	/* Callers get an address that only aclrtMemcpy() can read. */
	const void *bytes;
	int copy_status;
};

/* Flipping it turns a description into its tensor's address on the device, and back. */
#define DEVICE_BIT (1ULL << 62)

enum fake_thread {
	/* The application's, which has a context. */
	CALLING_THREAD,
	/* The runtime's own, with 128 KiB of stack. Only the newer chips give it a context. */
	THREAD_WITH_CONTEXT,
	THREAD_WITHOUT_CONTEXT,
};

struct fake_device {
	struct aclrtExceptionInfo fault;
	enum fake_thread reporter;
	const char *op_name;
	struct aclTensorDesc inputs[MOST_DESCS], outputs[MOST_DESCS];
	size_t input_count, output_count;
	int lookup_status;
	int register_status;
	/* Arrays of descriptions that were given out and not destroyed. */
	int live_descs;
	/* Calls of aclrtSetDevice() that were not undone. */
	int users;
	/* Called before each copy. */
	void (*before_copy)(void);
	callback_fn slot, registered, named;
	bool slot_comes_last;
	/* Runs the model up to the fault, calls the callbacks, and returns the fault's code. */
	int (*execute)(void);
	/* What running a loaded model comes to. */
	int (*work)(void);
};

extern struct fake_device fake_device;
extern __thread bool fake_has_context;

#endif
