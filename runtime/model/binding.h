/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Taking a binding somewhere else. */
#ifndef NPUQ_MODEL_BINDING_H
#define NPUQ_MODEL_BINDING_H

#include <npuq/model.h>

struct npuq_bound_ids {
	uint32_t stream;
	uint32_t task;
	uint32_t op;
};

/* Stores the first @room bound ids in @out, and returns how many there are in all. */
size_t npuq_binding_list(const struct npuq_binding *binding, struct npuq_bound_ids *out,
			 size_t room);

#endif
