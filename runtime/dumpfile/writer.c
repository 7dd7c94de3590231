// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/error.h"
#include "common/file.h"
#include "dumpfile/mapping.h"
#include "dumpfile/names.h"
#include "dumpfile/writer.h"

/* How far the time in a name may move on in search of a free one. */
#define MAX_TICKS 100000

/* A synced file is lost with a new folder whose own name never reached the disk. */
static int sync_parents(const char *folder)
{
	char path[PATH_MAX], *slash;
	int ret = 0;

	if (!realpath(folder, path))
		return npuq_fail_errno("%s: %m", folder);
	while (!ret && (slash = strrchr(path, '/'))) {
		int fd;

		*slash = '\0';
		fd = open(*path ? path : "/", O_DIRECTORY | O_CLOEXEC);
		/* A folder that we cannot read, or that cannot sync, is not one that we made. */
		if (fd < 0)
			break;
		if (fsync(fd) && !npuq_is_unsupported(errno) && errno != EROFS)
			ret = npuq_fail_errno("cannot sync %s: %m", path);
		close(fd);
	}
	return ret;
}

int npuq_dump_create(const char *folder, uint32_t flags, const struct npuq_file_attempt *attempt,
		     struct npuq_file **out)
{
	char path[PATH_MAX];
	int ret;

	if (flags & ~NPUQ_FILE_SYNC)
		return npuq_fail(-EINVAL, "a dump takes no flag but NPUQ_FILE_SYNC");
	if (!*folder)
		return npuq_fail(-EINVAL, "the dump folder's name is empty");
	snprintf(path, sizeof(path), "%s/(a new dump)", folder);
	ret = npuq_file_begin(path, flags | NPUQ_FILE_PRIVATE, attempt, out);
	if (ret != -ENOENT)
		return ret;
	ret = npuq_make_folders(folder);
	if (!ret && (flags & NPUQ_FILE_SYNC))
		ret = sync_parents(folder);
	if (ret)
		return ret;
	return npuq_file_begin(path, flags | NPUQ_FILE_PRIVATE, attempt, out);
}

static int publish(struct npuq_file *file, const char *folder, const char *name, char **path)
{
	char *whole = NULL;
	int ret;

	if (path && asprintf(&whole, "%s/%s", folder, name) < 0)
		return npuq_fail_nomem();
	ret = npuq_file_publish(file, name);
	if (ret)
		free(whole);
	else if (path)
		*path = whole;
	return ret;
}

int npuq_dump_commit(struct npuq_file *file, const char *folder, enum npuq_dump_naming naming,
		     const struct npuq_dump *dump, uint32_t flags, char **path)
{
	int ret = -EEXIST;

	for (unsigned int ticks = 0; ret == -EEXIST && ticks < MAX_TICKS; ticks++) {
		char *name = npuq_dump_file_name(naming, dump, ticks), hash[24];

		ret = name ? publish(file, folder, name, path) : npuq_fail_nomem();
		if (name && ret == -ENAMETOOLONG) {
			snprintf(hash, sizeof(hash), "%" PRIu64,
				 npuq_dump_name_hash(naming, folder, name));
			/* The line comes first, so that no file is ever without its name. */
			ret = npuq_mapping_add(folder, hash, name, flags);
			if (!ret)
				ret = publish(file, folder, hash, path);
		}
		free(name);
	}
	npuq_file_discard(file);
	return ret;
}

static int write_payloads(struct npuq_file *file, const struct npuq_dump *dump)
{
	static const enum npuq_role order[] = { NPUQ_INPUT, NPUQ_OUTPUT, NPUQ_L1_BUFFER,
						NPUQ_WORKSPACE };
	int ret = 0;

	for (const enum npuq_role *role = order; role < order + ARRAY_SIZE(order); role++) {
		for (size_t i = 0; !ret && i < dump->tensor_count; i++) {
			const struct npuq_dump_tensor *each = &dump->tensors[i];

			if (each->role != *role || each->mark == NPUQ_DUMP_MISSING)
				continue;
			if (each->tensor.size && !each->tensor.data)
				return npuq_fail(
					-EINVAL,
					"tensor %zu has no data, but is not marked missing", i);
			ret = npuq_file_write(file, each->tensor.data, each->tensor.size);
		}
	}
	return ret;
}

int npuq_dump_write(const char *folder, enum npuq_dump_naming naming, const struct npuq_dump *dump,
		    uint32_t flags, char **path)
{
	struct npuq_file *file = NULL;
	uint8_t *header;
	size_t size;
	int ret;

	if (naming > NPUQ_DUMP_NAME_CUSTOM || naming == NPUQ_DUMP_NAME_STATISTICS)
		return npuq_fail(-EINVAL, "%d is not a naming for a dump of tensors", naming);
	ret = npuq_dump_encode_header(dump, naming, &header, &size);
	if (ret)
		return ret;
	ret = npuq_dump_create(folder, flags, NULL, &file);
	if (!ret)
		ret = npuq_file_write(file, header, size);
	if (!ret)
		ret = write_payloads(file, dump);
	free(header);
	if (!ret)
		return npuq_dump_commit(file, folder, naming, dump, flags, path);
	npuq_file_discard(file);
	return ret;
}
