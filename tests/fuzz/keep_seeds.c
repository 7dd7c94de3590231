// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Preloaded into the selftests, this keeps each input that they give a parser, as
 * a file in $NPUQ_SEEDS/TARGET. So the seeds are what npuq's writers and its tests make.
 */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <npuq.h>

#define MAX_SEED 8192
#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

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

int npuq_dbg_load(const char *path, struct npuq_dbg **out)
{
	return keep_file(REAL(npuq_dbg_load)(path, out), path, "dbg");
}

int npuq_dump_open(const char *path, struct npuq_dump **out)
{
	int ret = keep_file(REAL(npuq_dump_open)(path, out), path, "dump");

	for (size_t i = 0; !ret && i < (*out)->tensor_count; i++) {
		const struct npuq_tensor *tensor = &(*out)->tensors[i].tensor;
		char npy[PATH_MAX];

		snprintf(npy, sizeof(npy), "%s/npy/%d-%zu", getenv("NPUQ_SEEDS"), tensor->dtype,
			 tensor->shape.rank);
		if (tensor->data && tensor->size < MAX_SEED / 8)
			npuq_tensor_save_npy(tensor, NPUQ_ORDER_DEVICE, npy, 0);
	}
	return ret;
}

int npuq_dump_config_load(const char *path, const struct npuq_dump_config **out)
{
	return keep_file(REAL(npuq_dump_config_load)(path, out), path, "config");
}

int npuq_dump_config_parse(const char *json, size_t size, const struct npuq_dump_config **out)
{
	keep("config", json, size);
	return REAL(npuq_dump_config_parse)(json, size, out);
}

void npuq_dbg_close(struct npuq_dbg *dbg)
{
	char *json = NULL;
	size_t size = 0;

	if (dbg && npuq_dbg_bytes(dbg).size <= MAX_SEED) {
		FILE *text = open_memstream(&json, &size);

		keep("dbg", npuq_dbg_bytes(dbg).data, npuq_dbg_bytes(dbg).size);
		npuq_dbg_print_json(dbg, NULL, 0, text);
		fclose(text);
		keep("json", json, size);
		free(json);
	}
	REAL(npuq_dbg_close)(dbg);
}

int npuq_dump_config_from_options(const struct npuq_option *options, size_t count,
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
	return REAL(npuq_dump_config_from_options)(options, count, out);
}
