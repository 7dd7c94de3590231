/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The calls of AscendCL's that the hook makes, found in the running process. */
#ifndef NPUQ_ACL_CALLS_H
#define NPUQ_ACL_CALLS_H

#include <npuq/acl.h>

#define ACL_DEVICE_TO_HOST 2

struct aclTensorDesc;
struct aclrtContext;

typedef void (*acl_callback_fn)(struct aclrtExceptionInfo *info);

/* An int result is a status, 0 for success, except for a type or format. */
struct npuq_acl_calls {
	/* Any of these ways to register may be null, but not all. A null callback frees a name. */
	int (*name_callback)(const char *name, acl_callback_fn callback);
	int (*add_callback)(acl_callback_fn callback);
	int (*remove_callback)(acl_callback_fn callback);
	int (*set_callback)(acl_callback_fn callback);

	uint32_t (*device_id)(const struct aclrtExceptionInfo *info);
	uint32_t (*stream_id)(const struct aclrtExceptionInfo *info);
	uint32_t (*task_id)(const struct aclrtExceptionInfo *info);
	/* May be null. */
	uint32_t (*error_code)(const struct aclrtExceptionInfo *info);

	int (*look_up)(uint32_t device, uint32_t stream, uint32_t task, char *name,
		       size_t name_size, struct aclTensorDesc **inputs, size_t *input_count,
		       struct aclTensorDesc **outputs, size_t *output_count);
	struct aclTensorDesc *(*desc_at)(struct aclTensorDesc *descs, size_t index);
	void (*destroy_descs)(const struct aclTensorDesc *descs);
	void *(*address)(const struct aclTensorDesc *desc);
	size_t (*size)(const struct aclTensorDesc *desc);
	size_t (*rank)(const struct aclTensorDesc *desc);
	int (*dim)(const struct aclTensorDesc *desc, size_t index, int64_t *dim);
	int (*dtype)(const struct aclTensorDesc *desc);
	int (*format)(const struct aclTensorDesc *desc);
	int (*copy)(void *to, size_t room, const void *from, size_t size, int kind);

	int (*context)(struct aclrtContext **out);
	/* The device counts its users. Setting it also gives the calling thread a context. */
	int (*set_device)(int32_t device);
	int (*reset_device)(int32_t device);
};

/* Fails with -ENOSYS, naming a call that is missing. Loads no library, but keeps AscendCL loaded. */
int npuq_acl_find_calls(struct npuq_acl_calls *calls);

#endif
