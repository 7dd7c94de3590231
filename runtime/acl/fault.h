/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_ACL_FAULT_H
#define NPUQ_ACL_FAULT_H

#include "acl/calls.h"
#include "exception/model.h"

struct npuq_acl_hook {
	struct npuq_acl_calls calls;
	/* Null unless attached. */
	struct npuq_group *group;
	struct npuq_model **models;
	size_t model_count;
};

/* From inside the exception callback: fires a trigger with whatever can be learnt of @info. */
int npuq_acl_record_fault(const struct npuq_acl_hook *hook, const struct aclrtExceptionInfo *info);

#endif
