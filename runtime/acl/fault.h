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
	/* The codes that were logged instead of recorded, by npuq_acl_code_bit(). */
	uint64_t noticed;
};

/*
 * From inside the exception callback: fires a trigger with whatever can be learnt of @info, if that
 * is an operator's fault. A failure is logged.
 */
void npuq_acl_handle_exception(struct npuq_acl_hook *hook, const struct aclrtExceptionInfo *info);

#endif
