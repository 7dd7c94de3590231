/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef NPUQ_BENCH_DISTANCE_H
#define NPUQ_BENCH_DISTANCE_H

#include <stdbool.h>

/* Whether the first two processors pass a line as quickly as two that share a cache. */
bool processors_are_near(void);

#endif
