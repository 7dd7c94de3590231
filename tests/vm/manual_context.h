/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the examples in Documentation/drivers.md take for granted. */
#ifndef NPUQ_TESTS_MANUAL_CONTEXT_H
#define NPUQ_TESTS_MANUAL_CONTEXT_H

#include "../../kmod/npuq_driver.h"

struct example_npu {
	u32 id;
	struct npuq_client *client;
	struct work_struct work;
};

struct example_task {
	kuid_t owner;
	u32 stream;
	u32 id;
};

extern struct example_npu *npu;
extern struct example_task *task;
extern u32 status, registers[16];

#endif
