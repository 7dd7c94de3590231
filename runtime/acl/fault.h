/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_ACL_FAULT_H
#define NPUQ_ACL_FAULT_H

#include "acl/calls.h"
#include "common/array.h"
#include "exception/model.h"

struct npuq_acl_hook {
	struct npuq_acl_calls calls;
	/* Null unless attached. */
	struct npuq_group *group;
	array_of(struct npuq_model *) models;
};

/* From inside the exception callback: fires a trigger with whatever can be learnt of @info. */
int npuq_acl_record_fault(const struct npuq_acl_hook *hook, const struct aclrtExceptionInfo *info);

#endif
