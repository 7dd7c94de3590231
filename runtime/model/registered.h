/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Reading a registered model: a struct npuq_shm_model, its bindings, and its .dbg. */
#ifndef NPUQ_MODEL_REGISTERED_H
#define NPUQ_MODEL_REGISTERED_H

#include <npuq/model.h>

/* It reads the .dbg in place, so it must not outlast the bytes. */
struct npuq_model_info {
	struct npuq_dbg *dbg;
	struct npuq_binding *binding;
};

int npuq_model_info_read(struct npuq_bytes bytes, struct npuq_model_info *info);
void npuq_model_info_close(struct npuq_model_info *info);

#endif
