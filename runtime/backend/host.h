/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What /proc and the cgroups say of memory and of processes. What cannot be read does not count. */
#ifndef NPUQ_BACKEND_HOST_H
#define NPUQ_BACKEND_HOST_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The bytes that this process can take without swapping, and without waking the OOM killer. */
uint64_t npuq_spare_memory(void);

/* Whether a cgroup's freezer has stopped @pid, as "docker pause" does. */
bool npuq_is_frozen(pid_t pid);

#endif
