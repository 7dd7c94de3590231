/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A model in the group: a struct npuq_shm_model, its bindings, and its .dbg. */
#ifndef NPUQ_EXCEPTION_MODEL_H
#define NPUQ_EXCEPTION_MODEL_H

#include <npuq/run.h>

#include "queue/group.h"

/* It reads the .dbg in place, so it must not outlast the bytes. */
struct npuq_model_info {
	struct npuq_dbg *dbg;
	struct npuq_binding *binding;
};

struct npuq_model {
	struct npuq_model_info info;
	struct npuq_group *group;
	struct npuq_shm_mbuf *mbuf;
	/* The program's, and one for each run. */
	atomic_uint references;
	/* One for each operator and one for the whole model, once it has been traced. */
	struct npuq_label *_Atomic labels;
};

int npuq_model_info_read(struct npuq_bytes bytes, struct npuq_model_info *info);
void npuq_model_info_close(struct npuq_model_info *info);

#endif
