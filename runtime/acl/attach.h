/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The hook as "npuq run" attaches it. It gives way to a program that brings a group or callback. */
#ifndef NPUQ_ACL_ATTACH_H
#define NPUQ_ACL_ATTACH_H

#include <npuq/run.h>

#include "acl/calls.h"

/* Does nothing if the program has attached already. */
int npuq_acl_attach_for_run(struct npuq_group *group);

/* Has the hook call @callback after recording. False if the hook is not the run's. */
bool npuq_acl_chain_callback(acl_callback_fn callback);

/* Attaches a model, and gives a reference to it; or null, if the hook is not the run's. */
int npuq_acl_add_model(const struct npuq_dbg *dbg, struct npuq_model **out);

/* The caller still closes its reference. */
void npuq_acl_remove_model(struct npuq_model *model);

#endif
