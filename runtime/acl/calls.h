/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The calls of AscendCL's that the hook makes, found in the running process. */
#ifndef NPUQ_ACL_CALLS_H
#define NPUQ_ACL_CALLS_H

#include <npuq/acl.h>

#define ACL_DEVICE_TO_HOST 2

struct aclTensorDesc;
struct aclrtContext;
struct aclrtStream;
struct aclDataBuffer;
struct aclmdlDataset;
struct aclmdlDesc;

struct aclmdlIODims {
	char name[128];
	size_t rank;
	int64_t dims[128];
};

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

	/* These may be null, unless they were found for "npuq run". */
	int (*current_device)(int32_t *out);
	size_t (*buffer_count)(const struct aclmdlDataset *set);
	struct aclDataBuffer *(*buffer_at)(const struct aclmdlDataset *set, size_t index);
	void *(*buffer_address)(const struct aclDataBuffer *buffer);
	size_t (*buffer_size)(const struct aclDataBuffer *buffer);

	/* If the first is null, inputs are kept without their types and shapes. */
	struct aclmdlDesc *(*create_model_desc)(void);
	int (*destroy_model_desc)(struct aclmdlDesc *model);
	int (*describe_model)(struct aclmdlDesc *model, uint32_t id);
	size_t (*input_count)(const struct aclmdlDesc *model);
	int (*input_dims)(const struct aclmdlDesc *model, size_t index, struct aclmdlIODims *out);
	int (*input_dtype)(const struct aclmdlDesc *model, size_t index);
	int (*input_format)(const struct aclmdlDesc *model, size_t index);
};

/* Who needs a call. Each needs those of the one before, too. */
enum npuq_acl_need {
	ACL_FOR_HOOK,
	ACL_FOR_RUN,
	ACL_OPTIONAL
};

/* Fails with -ENOSYS, naming a call that is missing. Loads no library, but keeps AscendCL loaded. */
int npuq_acl_find_calls(struct npuq_acl_calls *calls, enum npuq_acl_need need);

#endif
