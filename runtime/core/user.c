// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The host's clock, from inside a time namespace. The module has no need of this file. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "port.h"

#define OFFSET_LABEL "monotonic"

__s64 npuq_clock_offset;

/* Between unshare() and fork(), the offsets that Linux shows are not yet this process's. */
static bool shows_own_offsets(void)
{
	struct stat own, childrens;

	return !stat("/proc/self/ns/time", &own) &&
	       !stat("/proc/self/ns/time_for_children", &childrens) &&
	       own.st_ino == childrens.st_ino;
}

void npuq_clock_calibrate(void)
{
	FILE *file = shows_own_offsets() ? fopen("/proc/self/timens_offsets", "re") : NULL;
	char line[80], *rest;

	if (!file)
		return;
	if (fgets(line, sizeof(line), file) && !strncmp(line, OFFSET_LABEL, strlen(OFFSET_LABEL))) {
		__s64 seconds = strtoll(line + strlen(OFFSET_LABEL), &rest, 10);

		WRITE_ONCE(npuq_clock_offset, seconds * 1000000000 + strtoll(rest, NULL, 10));
	}
	fclose(file);
}
