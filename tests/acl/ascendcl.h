/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A stand-in for libascendcl.so: a device on which one operator faults, in the way a test sets. */
#ifndef NPUQ_TESTS_ASCENDCL_H
#define NPUQ_TESTS_ASCENDCL_H

#include <npuq/acl.h>

#define FAULT_DEVICE 2
#define FAULT_STREAM 61
/* Also the id that the models' files give to another operator. */
#define FAULT_TASK 1
#define FAULT_CODE 507015
#define MOST_DESCS 80

struct aclTensorDesc {
	int dtype;
	int format;
	size_t rank;
	int64_t dims[12];
	size_t size;
	/* Callers get an address that only aclrtMemcpy() can read. */
	const void *bytes;
	int copy_status;
};

struct fake_device {
	const char *op_name;
	struct aclTensorDesc inputs[MOST_DESCS], outputs[MOST_DESCS];
	size_t input_count, output_count;
	int lookup_status;
	int register_status;
	/* Arrays of descriptions that were given out and not destroyed. */
	int live_descs;
	/* Called before each copy. */
	void (*before_copy)(void);
	void (*slot)(struct aclrtExceptionInfo *info);
	void (*registered)(struct aclrtExceptionInfo *info);
	/* Runs the model up to the fault, calls the callbacks, and returns FAULT_CODE. */
	int (*execute)(void);
};

extern struct fake_device fake_device;

#endif
