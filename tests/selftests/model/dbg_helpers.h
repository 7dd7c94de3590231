/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the tests of debug info share. */
#ifndef NPUQ_SELFTESTS_DBG_HELPERS_H
#define NPUQ_SELFTESTS_DBG_HELPERS_H

#include <npuq.h>

#include "helpers.h"

/* Seeded debug info with every field in use: any bytes in names, any numbers, any rank. */
struct npuq_dbg *random_dbg(uint64_t seed, uint32_t op_count);

/* Operator @index of @dbg, until the next call. */
const struct npuq_dbg_op *op_at(const struct npuq_dbg *dbg, uint32_t index);

/* These last until the test ends. A shape reads as "2x3". */
const char *string_of(struct npuq_text text);
const char *shape_string(struct npuq_shape shape);

/* Saves bytes in the scratch folder and returns the path. */
const char *scratch_file(const char *name, const void *data, size_t size);

bool same_bytes(struct npuq_bytes a, struct npuq_bytes b);

/* Whether decoding @dbg and encoding it again gives @expected. */
bool encodes_as(const struct npuq_dbg *dbg, struct npuq_bytes expected);

/* Starts keeping the library's latest notice, which is empty until there is one. */
void catch_warnings(void);
const char *last_warning(void);

#endif
