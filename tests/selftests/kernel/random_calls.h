/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Calls of the module that are mostly right, and sometimes wrong in one field. */
#ifndef NPUQ_SELFTESTS_RANDOM_CALLS_H
#define NPUQ_SELFTESTS_RANDOM_CALLS_H

#include "raw.h"

#define OPERATION_COUNT (_IOC_NR(NPUQ_IOCTL_LEASE_CONFIGURE) + 1)
#define KNOWN_HANDLES 16
#define KNOWN_QUEUES 4

struct counts {
	uint64_t calls;
	uint64_t successes[OPERATION_COUNT];
};

/* One thread's. */
struct caller {
	struct raw raw;
	uint64_t seed;
	uint64_t handles[KNOWN_HANDLES];
	union {
		struct npuq_record record;
		/* The most that a spoiled size can have the kernel write. */
		char room[1 << 20];
	};
	/* The stand-in driver's descriptor. */
	int driver;
	struct counts *counts;
	bool scribbled;
};

/* Aborts if a result is none that the ABI has, or a record shows a kernel address. */
void call_at_random(struct caller *caller);

/* Means nothing in a group that was scribbled on. */
bool has_kernel_address(const void *bytes, size_t size);

#endif
