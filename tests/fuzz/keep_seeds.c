// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Linked into some selftests and the command, this keeps each input that they give a parser, as a
 * file in $NPUQ_SEEDS/TARGET. So the seeds are what npuq's writers and its tests make.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <npuq-command.h>
#include <npuq.h>

#include "dumpfile/run_file.h"

#define MAX_SEED 8192

/* fuzz.mk gives the linker a --wrap for each line that uses this. */
#define WRAP(function)                                                     \
	__typeof__(function) real_##function __asm__("__real_" #function), \
		wrap_##function __asm__("__wrap_" #function)

WRAP(npuq_dbg_load);
WRAP(npuq_dump_open);
WRAP(npuq_reader_open);
WRAP(npuq_run_file_open);
WRAP(npuq_dump_config_load);
WRAP(npuq_dump_config_parse);
WRAP(npuq_dbg_close);
WRAP(npuq_dump_config_from_options);

static void keep(const char *target, const void *data, size_t size)
{
	char path[PATH_MAX];
	FILE *file;

	if (!size || size > MAX_SEED)
		return;
	snprintf(path, sizeof(path), "%s/%s/%llx", getenv("NPUQ_SEEDS"), target,
		 (unsigned long long)XXH3_64bits(data, size));
	file = fopen(path, "wxe");
	if (file) {
		fwrite(data, 1, size, file);
		fclose(file);
	}
}

/* Only a file that was accepted, which is therefore no FIFO that would block. */
static int keep_file(int result, const char *path, const char *target)
{
	FILE *file = result ? NULL : fopen(path, "re");
	char data[MAX_SEED + 1] = "";
	size_t size;

	if (!file)
		return result;
	size = fread(data, 1, sizeof(data), file);
	fclose(file);
	if (!strncmp(data, "IMOD", 4))
		target = "om";
	else if (!strncmp(data, "\x93NUMPY", 6))
		target = "npy";
	else if (data[0] == '{' && !strcmp(target, "dbg"))
		target = "json";
	keep(target, data, size);
	return result;
}

int wrap_npuq_dbg_load(const char *path, struct npuq_dbg **out)
{
	return keep_file(real_npuq_dbg_load(path, out), path, "dbg");
}

static void keep_tensors(const struct npuq_dump *dump)
{
	for (size_t i = 0; i < dump->tensor_count; i++) {
		const struct npuq_tensor *tensor = &dump->tensors[i].tensor;
		char npy[PATH_MAX];

		snprintf(npy, sizeof(npy), "%s/npy/%d-%zu", getenv("NPUQ_SEEDS"), tensor->dtype,
			 tensor->shape.rank);
		if (tensor->data && tensor->size < MAX_SEED / 8)
			npuq_tensor_save_npy(tensor, NPUQ_ORDER_DEVICE, npy, 0);
	}
}

int wrap_npuq_dump_open(const char *path, struct npuq_dump **out)
{
	int ret = keep_file(real_npuq_dump_open(path, out), path, "dump");

	if (!ret)
		keep_tensors(*out);
	return ret;
}

/* The command opens the files of a tree with this. */
int wrap_npuq_reader_open(const char *path, const struct npuq_name_fields *name,
			  struct npuq_reader **out)
{
	int ret = keep_file(real_npuq_reader_open(path, name, out), path, "dump");

	if (!ret)
		keep_tensors(&(*out)->dump);
	return ret;
}

int wrap_npuq_run_file_open(struct npuq_run_file *file)
{
	return keep_file(real_npuq_run_file_open(file), file->path, "run_file");
}

int wrap_npuq_dump_config_load(const char *path, const struct npuq_dump_config **out)
{
	return keep_file(real_npuq_dump_config_load(path, out), path, "config");
}

int wrap_npuq_dump_config_parse(const char *json, size_t size, const struct npuq_dump_config **out)
{
	keep("config", json, size);
	return real_npuq_dump_config_parse(json, size, out);
}

void wrap_npuq_dbg_close(struct npuq_dbg *dbg)
{
	/* Printing builds a copy to check itself, and closes it. */
	static _Thread_local bool printing;
	char *json = NULL;
	size_t size = 0;

	if (dbg && !printing && npuq_dbg_bytes(dbg).size <= MAX_SEED) {
		FILE *text = open_memstream(&json, &size);

		keep("dbg", npuq_dbg_bytes(dbg).data, npuq_dbg_bytes(dbg).size);
		printing = true;
		npuq_dbg_print_json(dbg, NULL, 0, text);
		printing = false;
		fclose(text);
		keep("json", json, size);
		free(json);
	}
	real_npuq_dbg_close(dbg);
}

int wrap_npuq_dump_config_from_options(const struct npuq_option *options, size_t count,
				       const struct npuq_dump_config **out)
{
	char *lines = NULL;
	size_t size = 0;
	FILE *text = open_memstream(&lines, &size);

	for (size_t i = 0; i < count; i++)
		fprintf(text, "%s\n%s\n", options[i].name ?: "", options[i].value ?: "");
	fclose(text);
	keep("options", lines, size);
	free(lines);
	return real_npuq_dump_config_from_options(options, count, out);
}
