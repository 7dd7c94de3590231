/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Making dumps, and reading what the command says of them. */
#ifndef NPUQ_SELFTESTS_DUMP_HELPERS_H
#define NPUQ_SELFTESTS_DUMP_HELPERS_H

#include <npuq.h>

#include "helpers.h"

#define DUMP_TIME 1700000000000000

/* A row of floats, which must outlast it. */
struct npuq_dump_tensor float_row(enum npuq_role role, const float *values, size_t count);

#define FLOATS(role, ...)                               \
	float_row(role, (const float[]){ __VA_ARGS__ }, \
		  sizeof((const float[]){ __VA_ARGS__ }) / sizeof(float))
#define INPUT(...) FLOATS(NPUQ_INPUT, __VA_ARGS__)
#define OUTPUT(...) FLOATS(NPUQ_OUTPUT, __VA_ARGS__)

/* Two pixels of three channels in NC1HWC0, and their shapes. */
struct npuq_dump_tensor blocked_image(enum npuq_role role, bool with_original);
extern const int64_t image_blocked[5], image_nhwc[4];

/* Writes @name under the scratch folder, and returns its path. */
const char *save_bytes(const char *name, const void *data, size_t size);

/* Writes into @folder under the scratch folder, and returns the file's path. */
const char *save_dump(const char *folder, enum npuq_dump_naming naming,
		      const struct npuq_dump *dump);

/* The same for an operator of type Op, dumped later than any before it. */
const char *save_tensors(const char *folder, const char *op_name,
			 const struct npuq_dump_tensor *tensors, size_t count);

#define SAVE_OP(folder, op_name, ...)                                                   \
	save_tensors(folder, op_name, (const struct npuq_dump_tensor[]){ __VA_ARGS__ }, \
		     sizeof((const struct npuq_dump_tensor[]){ __VA_ARGS__ }) /         \
			     sizeof(struct npuq_dump_tensor))

#endif
