// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/host.h"
#include "common/util.h"
#include "core/port.h"

#define CGROUPS "/sys/fs/cgroup"

/* The two versions of cgroups. In the second, no hierarchy is named for a controller. */
static const struct memory_files {
	const char *controller, *limit, *usage, *active_cache, *inactive_cache;
} memory_files[] = {
	{ "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file ",
	  "total_inactive_file " },
	{ "", "memory.max", "memory.current", "active_file ", "inactive_file " },
};

/* The rest of the first line of a file that has @part, anywhere or only at its start; else null. */
static const char *find_line(const char *folder, const char *name, const char *part, bool anywhere,
			     char line[PATH_MAX])
{
	const char *found = NULL;
	FILE *file;

	if (snprintf(line, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
		return NULL;
	file = fopen(line, "re");
	if (!file)
		return NULL;
	while (!found && fgets(line, PATH_MAX, file)) {
		line[strcspn(line, "\n")] = '\0';
		found = strstr(line, part);
		if (!anywhere && found != line)
			found = NULL;
	}
	fclose(file);
	return found ? found + strlen(part) : NULL;
}

static uint64_t number_after(const char *folder, const char *name, const char *key,
			     uint64_t otherwise)
{
	char line[PATH_MAX], *end;
	const char *text = find_line(folder, name, key, false, line);
	uint64_t number;

	if (!text)
		return otherwise;
	number = strtoull(text, &end, 10);
	return end == text ? otherwise : number;
}

/* @process is its folder in /proc. */
static bool find_cgroup(const char *process, const char *controller, char folder[PATH_MAX])
{
	char line[PATH_MAX], part[16];
	const char *path;

	snprintf(part, sizeof(part), ":%s:", controller);
	path = find_line(process, "cgroup", part, true, line);
	return path && snprintf(folder, PATH_MAX, CGROUPS "/%s%s", controller, path) < PATH_MAX;
}

/* The others must still be able to allocate a little. */
static uint64_t less_margin(uint64_t available, uint64_t total)
{
	return available - npuq_min(available, npuq_spared_bytes(total));
}

static uint64_t spare_in_cgroup(const char *folder, const struct memory_files *files)
{
	uint64_t limit = number_after(folder, files->limit, "", UINT64_MAX), used, cache;

	/* The first version has a huge number for no limit. */
	if (limit > INT64_MAX / 2)
		return UINT64_MAX;
	used = number_after(folder, files->usage, "", 0);
	cache = number_after(folder, "memory.stat", files->active_cache, 0) +
		number_after(folder, "memory.stat", files->inactive_cache, 0) +
		number_after(folder, "memory.stat", "slab_reclaimable ", 0);
	return less_margin(limit + cache - npuq_min(used, limit + cache), limit);
}

uint64_t npuq_spare_memory(void)
{
	uint64_t spare =
		less_margin(number_after("/proc", "meminfo", "MemAvailable:", UINT64_MAX) << 10,
			    number_after("/proc", "meminfo", "MemTotal:", 0) << 10);
	char folder[PATH_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(memory_files); i++) {
		if (!find_cgroup("/proc/self", memory_files[i].controller, folder))
			continue;
		/* Parents limit it too. A container may have only its own, mounted as the root. */
		for (; strlen(folder) > strlen(CGROUPS); *strrchr(folder, '/') = '\0')
			spare = npuq_min(spare, spare_in_cgroup(folder, &memory_files[i]));
	}
	return spare;
}

bool npuq_is_frozen(pid_t pid)
{
	char process[32], folder[PATH_MAX], line[PATH_MAX];

	snprintf(process, sizeof(process), "/proc/%d", pid);
	return (find_cgroup(process, "", folder) &&
		find_line(folder, "cgroup.events", "frozen 1", false, line)) ||
	       (find_cgroup(process, "freezer", folder) &&
		find_line(folder, "freezer.state", "FROZEN", false, line));
}
