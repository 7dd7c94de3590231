/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The kernel's small idioms, for user space. */
#ifndef NPUQ_COMMON_UTIL_H
#define NPUQ_COMMON_UTIL_H

#include "core/port.h"

/* The tests' harness has these two as well. */
#ifndef __printf
#define __printf(string, first) __attribute__((format(printf, string, first)))
#endif
#ifndef ARRAY_SIZE
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#endif

#define DIV_ROUND_UP(n, d) (((n) + (d)-1) / (d))
#define ALIGN(n, to) (DIV_ROUND_UP(n, to) * (to))
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* For comparators: -1, 0 or 1. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

#endif
