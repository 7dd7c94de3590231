/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A model that this member has copied into the group. */
#ifndef NPUQ_EXCEPTION_MODEL_H
#define NPUQ_EXCEPTION_MODEL_H

#include <npuq/run.h>

#include "model/registered.h"
#include "queue/group.h"

struct npuq_model {
	struct npuq_model_info info;
	struct npuq_group *group;
	struct npuq_shm_mbuf *mbuf;
	/* The program's, and one for each run. */
	atomic_uint references;
	/* One for each operator and one for the whole model, once it has been traced. */
	struct npuq_label *_Atomic labels;
};

#endif
