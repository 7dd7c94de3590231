/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What tests of the module share, most of it for changing a guest's settings. */
#ifndef NPUQ_SELFTESTS_GUEST_H
#define NPUQ_SELFTESTS_GUEST_H

#include <npuq/group.h>
#include <stdint.h>
#include <stdlib.h>

#define PARAMETERS "/sys/module/npuq/parameters/"
#define GROUP_LIST "/proc/driver/npuq"
#define TRACING "/sys/kernel/tracing/"
#define CGROUP "/sys/fs/cgroup/npuq/"

#define ONLY_IN_A_GUEST()                                                     \
	do {                                                                  \
		if (!getenv("NPUQ_GUEST"))                                    \
			SKIP(return, "it would change this host's settings"); \
	} while (0)

void write_setting(const char *path, const char *text);
const char *read_setting(const char *path);

/* Makes CGROUP, with a memory controller. The test removes it. */
void make_cgroup(void);
uint64_t bytes_in_cgroup(void);

/* Creates a group through the library, and leaves it. 0 or a negative errno. */
int create_and_leave(const char *name, uint64_t size);
unsigned int count_members(struct npuq_group *group);

#endif
