// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Taking a dump's name apart. */
#include <stdlib.h>
#include <string.h>

#include "dumpfile/names.h"

#define DIGITS "0123456789"
#define MICROSECOND_DIGITS 16
#define LOCAL_TIME_DIGITS 17
/* The most that come before the time: kernel, stream, task, core type and core. */
#define MAX_FIELDS 5

bool npuq_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), needed = strlen(suffix);

	return length >= needed && !strcasecmp(text + length - needed, suffix);
}

static bool is_number(const char *text)
{
	return *text && !text[strspn(text, DIGITS)];
}

/* Cuts off ".<role>.<index>", and a shape after it. */
static bool cut_tensor(char *name, struct npuq_name_fields *fields)
{
	for (char *dot = name + strlen(name); (dot = memrchr(name, '.', dot - name));) {
		for (enum npuq_role role = NPUQ_INPUT; role <= NPUQ_OUTPUT; role++) {
			const char *word = npuq_role_name(role);
			size_t length = strlen(word);

			if (strncasecmp(dot + 1, word, length) || dot[1 + length] != '.')
				continue;
			fields->role = role;
			fields->index = strtoul(dot + 1 + length + 1, NULL, 10);
			*dot = '\0';
			return true;
		}
	}
	return false;
}

static void cut_time(char *name, struct npuq_name_fields *fields)
{
	for (char *dot = name + strlen(name); (dot = memrchr(name, '.', dot - name));) {
		size_t digits = strspn(dot + 1, DIGITS);

		if (digits != MICROSECOND_DIGITS && digits != LOCAL_TIME_DIGITS)
			continue;
		fields->time = strtoull(dot + 1, NULL, 10);
		fields->exception = digits == LOCAL_TIME_DIGITS;
		fields->slice = dot + 1 + digits;
		*dot = '\0';
		return;
	}
}

static void cut_operator(char *name, struct npuq_name_fields *fields)
{
	char *parts[MAX_FIELDS] = {};
	size_t count = 0;

	while (name && count < MAX_FIELDS)
		parts[count++] = strsep(&name, ".");
	if (count < 3)
		return;
	fields->has_ids = true;
	fields->task_id = strtoul(parts[2], NULL, 10);
	if (count == MAX_FIELDS || !strcmp(parts[0], "exception_info")) {
		fields->stream_id = strtoul(parts[1], NULL, 10);
		fields->exception = true;
		return;
	}
	fields->op_type = parts[0];
	fields->op_name = parts[1];
	if (count > 3)
		fields->stream_id = strtoul(parts[3], NULL, 10);
}

void npuq_dump_parse_name(char *name, struct npuq_name_fields *fields)
{
	bool names_tensor = false;
	char *dot;

	*fields = (struct npuq_name_fields){
		.op_type = "",
		.op_name = name,
		.slice = "",
		.npy = npuq_ends_with(name, NPUQ_NPY_SUFFIX),
		.role = NPUQ_OUTPUT,
	};
	if (fields->npy) {
		name[strlen(name) - strlen(NPUQ_NPY_SUFFIX)] = '\0';
		names_tensor = cut_tensor(name, fields);
	}
	cut_time(name, fields);
	if (fields->time && (names_tensor || !fields->npy)) {
		cut_operator(name, fields);
		return;
	}
	/* Frameworks save a reference as <op name>.<output>.<time>.npy. */
	dot = strrchr(name, '.');
	if (fields->npy && !names_tensor && dot && is_number(dot + 1)) {
		fields->index = strtoul(dot + 1, NULL, 10);
		*dot = '\0';
	}
	npuq_dump_sanitise(name);
}
