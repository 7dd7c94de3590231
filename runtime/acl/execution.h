/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Brackets around the executions of a program under "npuq run". Every call is thread-safe. */
#ifndef NPUQ_ACL_EXECUTION_H
#define NPUQ_ACL_EXECUTION_H

#include <npuq/run.h>
#include <npuq/tensor.h>

#include "acl/calls.h"

/* The rest of a record is for the operator's own tensors. */
#define ACL_MOST_INPUTS (NPUQ_MAX_TENSORS - 16)

struct npuq_acl_execution;

/* One execution of a loaded model. */
struct npuq_acl_launch {
	const struct npuq_acl_calls *acl;
	struct npuq_group *group;
	/* Null if its file could not be read. */
	struct npuq_model *model;
	uint32_t model_id;
	uint64_t step;
	bool copies_inputs;
	/* NPUQ_DT_UNDEFINED where the model does not tell. */
	struct npuq_tensor_desc descs[ACL_MOST_INPUTS];
};

/* The last two arguments, and the next three calls, are as in struct npuq_acl_watcher. */
int npuq_acl_execution_begin(const struct npuq_acl_launch *launch,
			     const struct aclmdlDataset *inputs, struct aclrtStream *const *stream,
			     struct npuq_acl_execution **out);
void npuq_acl_execution_return(struct npuq_acl_execution *execution, int status);
uint64_t npuq_acl_executions_mark(void);
void npuq_acl_executions_finish(const struct npuq_acl_calls *acl, struct aclrtStream *const *stream,
				uint64_t mark);

/* Lets go of a model that is being unloaded. */
void npuq_acl_executions_forget(uint32_t model_id);

#endif
