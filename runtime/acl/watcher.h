/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the library that "npuq run" preloads tells libnpuq of a program's calls to AscendCL. */
#ifndef NPUQ_ACL_WATCHER_H
#define NPUQ_ACL_WATCHER_H

#include "acl/calls.h"

struct aclmdlConfigHandle;
struct npuq_acl_execution;

/* Any thread may call these. They log their failures, since the program goes on regardless. */
struct npuq_acl_watcher {
	void (*initialized)(void);
	/* False if the callback is still to be given to AscendCL. */
	bool (*chain_callback)(acl_callback_fn callback);

	void (*loaded_file)(uint32_t id, const char *path);
	void (*loaded_bytes)(uint32_t id, struct npuq_bytes bytes);
	void (*configured)(const struct aclmdlConfigHandle *config, int option, const void *value);
	void (*loaded_config)(uint32_t id, const struct aclmdlConfigHandle *config);
	void (*destroying_config)(const struct aclmdlConfigHandle *config);
	void (*unloading)(uint32_t id);

	/* @stream is null unless the execution is only queued. The result may be null. */
	struct npuq_acl_execution *(*executing)(uint32_t id, const struct aclmdlDataset *inputs,
						struct aclrtStream *const *stream);
	void (*executed)(struct npuq_acl_execution *execution, int status);
	/* Gives a mark, since what is queued during the wait is not waited for. */
	uint64_t (*synchronizing)(void);
	/* A null @stream stands for all of the calling thread's context. */
	void (*synchronized)(struct aclrtStream *const *stream, uint64_t mark);
};

#endif
