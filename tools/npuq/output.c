// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "command.h"

/* A failure is remembered by the file, and told when it is committed. */
static ssize_t write_to_file(void *file, const char *data, size_t size)
{
	npuq_file_write(file, data, size);
	return (ssize_t)size;
}

/* A pipe or a device must be written to, not replaced. */
static int print_in_place(const char *path, int (*print)(FILE *to, void *context), void *context)
{
	FILE *stream = fopen(path, "we");
	int status = stream ? print(stream, context) : EXIT_FAILURE;

	if (!stream || (ferror(stream) | fclose(stream)))
		return fail("cannot write %s: %m", path);
	return status;
}

bool is_stdout(const char *path)
{
	return path && !strcmp(path, "-");
}

int print_to_file(const char *path, int (*print)(FILE *to, void *context), void *context)
{
	struct npuq_file *file;
	struct stat existing;
	FILE *stream;
	int status;

	if (is_stdout(path))
		return print(stdout, context);
	if (!lstat(path, &existing) && !S_ISREG(existing.st_mode))
		return print_in_place(path, print, context);
	if (npuq_file_create(path, NPUQ_FILE_REPLACE, &file))
		return fail_library();
	stream = fopencookie(file, "w", (cookie_io_functions_t){ .write = write_to_file });
	if (!stream) {
		npuq_file_discard(file);
		return fail("out of memory");
	}
	status = print(stream, context);
	fclose(stream);
	return npuq_file_commit(file) ? fail_library() : status;
}

void print_safely(FILE *to, const char *text)
{
	char shown[4 * PATH_MAX];

	fputs(npuq_printable(shown, sizeof(shown), text, strlen(text)), to);
}

int print_json(json_t *json)
{
	int ret = json_dumpf(json, stdout, JSON_INDENT(2));

	json_decref(json);
	if (ret)
		return fail("cannot write JSON: %m");
	putchar('\n');
	return EXIT_SUCCESS;
}

void print_json_line(FILE *to, json_t *json)
{
	json_dumpf(json, to, JSON_ENCODE_ANY);
	json_decref(json);
}
