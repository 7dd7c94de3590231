/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_MODEL_DAMAGE_H
#define NPUQ_MODEL_DAMAGE_H

#include "common/error.h"

/* Fails for what is wrong at @offset in a binary file. */
#define damaged(offset, format, ...) \
	npuq_fail(-EBADMSG, "offset %zu: " format, (size_t)(offset), ##__VA_ARGS__)

#endif
